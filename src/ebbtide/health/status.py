"""Reading the parts of a status that many kinds share."""

import re
from collections.abc import Iterable

from ebbtide.health.state import progressing
from ebbtide.model.objects import Obj, conditions, dig, number, text
from ebbtide.model.refs import printable

MAX_MESSAGE = 200
UNSEEN = progressing("its controller has yet to see the latest spec")


def by_type(found: Iterable[Obj]) -> dict[str, Obj]:
    return {text(entry, "type"): entry for entry in found}


def condition(obj: Obj, name: str) -> Obj:
    """The condition of that type, or an empty one."""
    return by_type(conditions(obj)).get(name, {})


def is_true(condition: Obj) -> bool:
    return condition.get("status") in ("True", "true", True)


def is_false(condition: Obj) -> bool:
    return condition.get("status") in ("False", "false", False)


def explain(summary: str, report: object) -> str:
    """The summary, then the message or reason in a controller's report, as one short printable line."""
    detail = text(report, "message").strip() or text(report, "reason")
    return one_line(f"{summary}: {detail}" if detail else summary)


def one_line(line: str) -> str:
    line = printable(line[: 4 * MAX_MESSAGE])
    return line if len(line) <= MAX_MESSAGE else f"{line[: MAX_MESSAGE - 3]}..."


def observed_generation(report: object) -> int | None:
    """The generation that a status or a condition describes. Some controllers write a string or a hash."""
    seen = dig(report, "observedGeneration")
    if isinstance(seen, str):
        return int(seen) if re.fullmatch(r"-?[0-9]{1,18}", seen) else None
    if isinstance(seen, float):
        return int(seen) if seen.is_integer() else None
    return seen if type(seen) is int else None


def outdated(report: object, obj: Obj) -> bool:
    """Whether a status or a condition says that it describes an earlier spec."""
    seen = observed_generation(report)
    return seen is not None and seen < number(obj, "metadata.generation")


def unseen(obj: Obj) -> bool:
    """For kinds whose controller always writes observedGeneration: whether it has yet to catch up."""
    status = obj.get("status")
    return not status or (observed_generation(status) or 0) < number(obj, "metadata.generation")
