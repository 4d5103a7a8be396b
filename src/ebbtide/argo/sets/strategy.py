"""A set's `strategy`: the steps in which its Applications roll out, and those in which they leave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ebbtide.argo.shapes import misfits
from ebbtide.model.errors import InputError
from ebbtide.model.objects import Obj, annotation, dig, table, tables, text, texts
from ebbtide.model.options import nearest
from ebbtide.model.selectors import selects
from ebbtide.sources import documents

DELETION_ORDER = "ebbtide.dev/deletion-order"
DELETION_STEPS = "ebbtide.dev/deletion-steps"

_STEPS = [{"matchExpressions": [{"key": str, "operator": str, "values": [str]}], "maxUpdate": object}]
_STRATEGY = {"type": str, "rollingSync": {"steps": list}, "deletionOrder": str, "deletionSteps": object}
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_AMOUNT = re.compile(r"([0-9]{1,9})\s*(%?)")


class Order(StrEnum):
    INFERRED = ""
    ALL_AT_ONCE = "AllAtOnce"
    REVERSE = "Reverse"
    CUSTOM = "Custom"


@dataclass(frozen=True, slots=True)
class Step:
    selector: Obj
    most: int | None = None
    in_percent: bool = False

    def capacity(self, size: int) -> int:
        """How many of the step's `size` apps may be under way at once."""
        if self.most is None:
            return size
        return max(size * self.most // 100, 1) if self.in_percent and self.most else self.most


def step_of(steps: Sequence[Step], labels: Obj) -> int:
    """The first step that matches, counted from 1, or 0."""
    return next((number for number, step in enumerate(steps, 1) if selects(step.selector, labels)), 0)


@dataclass(frozen=True, slots=True)
class Strategy:
    """A problem stops what it concerns, and nothing else: no app is rolled out, or none leaves."""

    rolling: bool = False
    steps: tuple[Step, ...] = ()
    order: Order = Order.INFERRED
    deletion_steps: tuple[Step, ...] = ()  # In the order in which they go.
    rollout_problems: tuple[str, ...] = ()
    deletion_problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, appset: Obj) -> "Strategy":
        # A misspelt field could be meant for either direction.
        shared = misfits(dig(appset, "spec.strategy"), _STRATEGY, "spec.strategy").all
        strategy, up, down, warnings = table(appset, "spec.strategy"), list(shared), list(shared), []
        kind = _one_of(text(strategy, "type"), ("AllAtOnce", "RollingSync"), "spec.strategy.type", up)
        faults: list[str] = []
        steps = _steps(dig(strategy, "rollingSync.steps"), "spec.strategy.rollingSync.steps", faults)
        if kind == "RollingSync":
            up += faults
            if not (steps or faults):
                warnings.append("RollingSync has no steps, so its Applications sync on their own")

        path, written = "spec.strategy.deletionOrder", text(strategy, "deletionOrder")
        if override := annotation(appset, DELETION_ORDER).strip():
            path, written = DELETION_ORDER, override
        order = Order(_one_of(written, [each for each in Order if each], path, down))
        custom = _custom_steps(appset, down)
        if order is Order.REVERSE:
            down += faults or ([] if steps else [f"{path} is Reverse, but rollingSync has no steps"])
        if order is Order.CUSTOM and not (custom or down):
            down.append(
                f"{path} is Custom, but there are no deletionSteps; "
                f"Argo CD's own CRD drops that field, so there use the annotation {DELETION_STEPS}"
            )
        if order is not Order.CUSTOM and custom and not down:
            down.append(f"deletionSteps are given, but {path} is not Custom")

        leaving = {Order.REVERSE: steps[::-1], Order.CUSTOM: custom}.get(order, ())
        rolling = bool(up) or (kind == "RollingSync" and bool(steps))
        return cls(rolling, steps, order, leaving, tuple(up), tuple(down), tuple(warnings))

    def deletion_step(self, labels: Obj) -> int:
        """Counted from 1. An app in no step gets 0, and so goes first."""
        if self.order is not Order.REVERSE:
            return step_of(self.deletion_steps, labels)
        number = step_of(self.steps, labels)
        return number and len(self.steps) + 1 - number


def _one_of(written: str, known: Sequence[str], path: str, problems: list[str]) -> str:
    """The known spelling, or the empty string."""
    written = written.strip()
    found = next((each for each in known if each.lower() == written.lower()), "")
    if written and not found:
        advice = f"; did you mean {likely}?" if (likely := nearest(written, known)) else ""
        problems.append(f"{path} must be one of {', '.join(known)}, not {written[:60]!r}{advice}")
    return found


def _custom_steps(appset: Obj, problems: list[str]) -> tuple[Step, ...]:
    path, value = "spec.strategy.deletionSteps", dig(appset, "spec.strategy.deletionSteps")
    if written := annotation(appset, DELETION_STEPS).strip():
        try:
            found = [each for each, _ in documents(written.encode(errors="replace"), DELETION_STEPS)]
        except InputError as error:
            problems += map(str, error.problems)
            return ()
        path, value = DELETION_STEPS, found[0] if len(found) == 1 else found
    if isinstance(value, dict) and value.keys() == {"steps"}:  # As under rollingSync.
        value = value["steps"]
    return _steps(value, path, problems)


def _steps(value: Any, path: str, problems: list[str]) -> tuple[Step, ...]:
    if faults := misfits(value, _STEPS, path).all:
        problems += faults
        return ()
    return tuple(_step(step, f"{path}[{index}]", problems) for index, step in enumerate(value or ()))


def _step(step: Obj, path: str, problems: list[str]) -> Step:
    expressions = []
    for index, each in enumerate(tables(step, "matchExpressions")):
        where, key = f"{path}.matchExpressions[{index}]", text(each, "key").strip()
        operator = _one_of(text(each, "operator"), _OPERATORS, f"{where}.operator", problems)
        if not (key and text(each, "operator").strip()):
            problems.append(f"{where} needs a key and an operator")
        values = [value.strip() for value in texts(each, "values")]
        expressions.append({"key": key, "operator": operator, "values": values})
    selector, written = {"matchExpressions": expressions}, step.get("maxUpdate")
    if amount := _AMOUNT.fullmatch(str(written).strip()):
        return Step(selector, int(amount[1]), bool(amount[2]))
    if written is not None:
        problems.append(f"{path}.maxUpdate must be a whole number or a percentage, such as 2 or 25%")
    return Step(selector)
