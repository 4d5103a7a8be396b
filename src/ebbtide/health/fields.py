"""What the plain fields of a custom resource's status say: phases, flags, errors and counts."""

import re
from collections.abc import Iterator

from ebbtide.health import conditions
from ebbtide.health.state import HEALTHY, Health, State, progressing, worst_of
from ebbtide.health.status import explain, one_line
from ebbtide.health.words import meaning, words
from ebbtide.model.objects import Obj, dig, number, table, text

_PHASES = ("phase", "state", "status", "health")
_FLAGS = ("ready", "readyToUse", "healthy")
# A field such as `desiredState` or `lastBackupStatus` does not say how the object stands now.
_NOT_NOW = frozenset({"desired", "target", "last", "previous", "history"})
_DEEPEST = 3
_ERRORS = frozenset({"error", "err", "failure"})
_ABOUT_ERRORS = frozenset({"policy", "count", "threshold", "rate"})
_WANTED = frozenset({"desired", "expected"})
_SERVING = frozenset({"ready", "available", "healthy"})
_REPLICAS = (("ready", "replicas"), ("available", "replicas"))
_FRACTION = re.compile(r"([0-9]{1,9})/([0-9]{1,9})")


def phase(status: Obj) -> Health | None:
    """From the fields that speak for the whole object."""
    flags = (progressing(f"status.{flag} is false") for flag in _FLAGS if status.get(flag) is False)
    return worst_of((*(_read(status, field) for field in _PHASES), *flags))


def doubts(obj: Obj) -> Iterator[str]:
    """Each sign, anywhere in the status, that a part of the object is not ready."""
    status = table(obj, "status")
    for field, value in status.items():
        is_error = _has(field, _ERRORS) and not _has(field, _ABOUT_ERRORS)
        if isinstance(value, str) and value.strip() and _is_current(field) and is_error:
            yield explain(f"it reports {field}", {"message": value})
    yield from _replicas(obj)
    for part in _parts(status, _DEEPEST):
        yield from conditions.doubts(part, obj)
        yield from _phases(part)
        yield from _counts(part)


def is_blank(obj: Obj) -> bool:
    """Whether a controller has laid the status out and has yet to fill it. Unset, a number or enum is 0."""
    status = table(obj, "status")
    unset = any(part.get(field) in ("", 0) for part in _parts(status, _DEEPEST) for field in _PHASES[:2])
    scaled_to_zero = dig(obj, "spec.replicas") == 0
    return unset or (bool(status) and not any(status.values()) and not scaled_to_zero)


def _has(field: str, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint(words(field))


def _is_current(field: str) -> bool:
    return not _has(field, _NOT_NOW)


def _parts(report: Obj, depth: int) -> Iterator[Obj]:
    yield report
    for field, value in report.items() if depth else ():
        if field != "conditions" and _is_current(field):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict):
                    yield from _parts(part, depth - 1)


def _read(report: Obj, field: str) -> Health | None:
    word = report.get(field)
    state = meaning(word) if isinstance(word, str) else None
    if state is None or state is State.HEALTHY:
        return HEALTHY if state else None
    return Health(state, explain(f"its {field} is {word}", report))


def _phases(part: Obj) -> Iterator[str]:
    for field, value in part.items():
        if _is_current(field) and any(word in (*_PHASES, "compliant") for word in words(field)[-1:]):
            health = _read(part, field)
            if health and health.state in (State.PROGRESSING, State.DEGRADED):
                yield health.message
            # A state that is only a number is told from a good one by the reason that comes with it.
            elif type(value) is int and text(part, "reason"):
                yield explain(f"its {field} is {value}", part)


def _replicas(obj: Obj) -> Iterator[str]:
    """The counts that a Deployment or Job has, which other kinds borrow."""
    wanted = number(obj, "spec.replicas", number(obj, "status.replicas"))
    for field, count in table(obj, "status").items():
        if type(count) is int and count < wanted and words(field)[-2:] in _REPLICAS:
            yield f"{count} of {wanted} replicas {words(field)[-2]}"
    if number(obj, "status.active") > 0 and type(dig(obj, "status.succeeded")) is int:  # As in a Job.
        yield f"{number(obj, 'status.active')} still active"
    total, updated = (dig(obj, f"status.{field}") for field in ("replicas", "updatedReplicas"))
    if type(total) is int and total and updated == 0 and not dig(obj, "spec.updateStrategy"):
        yield f"0 of {total} replicas updated"


def _counts(part: Obj) -> Iterator[str]:
    """Counts such as `availableNodes` beside `expectedNodes`, `readyMembers` beside `members`, or `1/3`."""
    counts = {field: value for field, value in part.items() if type(value) is int}
    wanted = min((count for field, count in counts.items() if _has(field, _WANTED)), default=None)
    for field, value in part.items():
        if field in counts and _has(field, _SERVING):
            whole = counts.get("".join(word for word in words(field) if word not in _SERVING), 0)
            if value < (total := whole if wanted is None else wanted):
                yield one_line(f"{field} is {value} of {total}")
        fraction = _FRACTION.fullmatch(value) if isinstance(value, str) else None
        if fraction and int(fraction[1]) < int(fraction[2]) and _has(field, _SERVING | {"replicas"}):
            yield one_line(f"{field} is {value}")
