"""A plan as text."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from ebbtide.cli.terminal import paint
from ebbtide.model import kinds
from ebbtide.model.plan import Difference, Note, Plan, Step
from ebbtide.model.refs import some

_SAME_RULE = 3  # Waits of one rule that are spelt out for one step. JSON has them all.
_WIDEST_VALUE = 300
_COLOURS = {
    "create": "green",
    "update": "yellow",
    "run": "cyan",
    "delete": "red",
    "stop": "red",
    "start": "green",
}
_ROUTINE = {kinds.CONTROLLER_REVISION, kinds.ENDPOINT_SLICE, kinds.JOB, kinds.POD, kinds.REPLICA_SET}
_INDENT = " " * 18


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def verb(step: Step) -> str:
    return step.verb or step.action.value


def render(plan: Plan) -> str:
    lines = [paint(f"Plan for {', '.join(plan.apps)}: {summary(plan)}", bold=True)]
    lines += _section("Data that is destroyed", plan.data_loss)
    if steps := list(_step_lines(plan)):
        lines += ["", *steps]
    lines += _section("Goes with its Namespace or CRD", plan.swept)
    lines += _section("Kept", tuple(note for note in plan.kept if note not in plan.withheld))
    lines += _section("Needs confirmation", plan.to_confirm)
    for label, colour, messages in (
        ("note", "cyan", plan.notes),
        ("warning", "yellow", plan.warnings + plan.closing_warnings),
        ("refused", "red", plan.refusals),
    ):
        if messages:
            lines += [
                "",
                *(f"{paint(f'{label}:', colour, bold=True)} {paint(message)}" for message in messages),
            ]
    return "\n".join(lines)


def question(plan: Plan) -> str:
    claims = some(dict.fromkeys(ref for ref, _ in plan.data_loss))
    return f"Delete {count(len(plan.deletions), 'object')}{f', and the data of {claims}' if claims else ''}?"


def summary(plan: Plan) -> str:
    counts = Counter(verb(step) for step in plan.steps if step.action.writes and not step.incidental)
    parts = [f"{number} to {name}" for name, number in counts.items()] or ["no changes"]
    return ", ".join(
        parts
        + [f"{n} {label}" for n, label in ((plan.unchanged, "unchanged"), (len(plan.kept), "kept")) if n]
    )


def _step_lines(plan: Plan) -> Iterator[str]:
    """Steps with one number can run together."""
    shown = [step for step in plan.steps if not _is_routine(step)]
    number, stage = 0, None
    for step in shown:
        if step.ref is None:
            yield paint(f"     -- {step.why} --", dim=True)
            continue
        number, stage = number + (step.stage != stage), step.stage
        name, why = verb(step), step.why
        line = f"{number:>3}  {paint(f'{name:<11}', _COLOURS.get(name, ''))}  {paint(str(step.ref))}"
        yield line + (paint(f"  ({why})", dim=True) if why else "")
        if step.refusal:
            yield _INDENT + paint(f"will fail: {step.refusal}", "red")
        yield from (_INDENT + paint(reason, dim=True) for reason in _reasons(step))
        yield from (_INDENT + line for difference in step.diff for line in difference_lines(difference))


def _is_routine(step: Step) -> bool:
    """What Kubernetes makes for every workload or Service shows only in its root's `await gone`."""
    descends = step.incidental and step.work.owners and step.after
    return bool(descends and step.ref and step.ref.kind in _ROUTINE)


def _reasons(step: Step) -> Iterator[str]:
    waits = sorted(
        {(wait.rule, wait.reason) for wait in step.after if wait.rule not in ("structure", "wave")}
    )
    for _, alike in groupby(waits, key=lambda wait: wait[0]):
        reasons = [reason for _, reason in alike]
        yield from (f"waits: {reason}" for reason in reasons[:_SAME_RULE])
        if len(reasons) > _SAME_RULE:
            yield f"       and {len(reasons) - _SAME_RULE} more like it"


def difference_lines(difference: Difference) -> Iterator[str]:
    path, old, new = difference
    # Long values often differ only far in, so what they start with alike is left out.
    alike = next(
        (i for i, (a, b) in enumerate(zip(old or "", new or "", strict=False)) if a != b),
        min(len(old or ""), len(new or "")),
    )
    start = max(alike - 40, 0) if max(len(old or ""), len(new or "")) > _WIDEST_VALUE else 0
    for sign, colour, value in (("-", "red", old), ("+", "green", new)):
        if value is not None:
            part = ("..." if start else "") + value[start : start + _WIDEST_VALUE]
            yield paint(f"{sign} {path}: {part}{'...' if len(value) > start + _WIDEST_VALUE else ''}", colour)


def _section(title: str, notes: tuple[Note, ...]) -> list[str]:
    lines = [f"  {paint(str(ref))}{paint(f'  ({reason})', dim=True)}" for ref, reason in notes]
    return ["", paint(f"{title}:", bold=True), *lines] if notes else []
