"""A check's report and a move's events, for a terminal."""

from collections import Counter
from collections.abc import Iterator

import click

from ebbtide.cli.terminal import paint, warn
from ebbtide.migration.progress import Event
from ebbtide.migration.verdicts import Outcome, Report, Verdict
from ebbtide.model.refs import some

_MOST_CHANGES = 20
_WORDS = {
    Outcome.SILENT: ("moves silently", "green"),
    Outcome.CHANGES: ("would change", "yellow"),
    Outcome.BLOCKED: ("cannot move", "red"),
}
_LABELS = {
    "done": ("done", "green"),
    "planned": ("would", "yellow"),
    "waiting": ("wait", ""),
    "next": ("next", "cyan"),
}
_INDENT = " " * 18


def report(found: Report) -> str:
    lines = [line for verdict in found.verdicts for line in _verdict(verdict)]
    differences = [f"{said}: {some(names, 3)}" for said, names in found.differences.items()]
    for heading, items in (
        ("In the way", found.obstacles),
        ("Settings that would be ignored", found.ignored),
        ("Differences that apply here", differences),
    ):
        if items:
            lines += ["", paint(heading, bold=True), *(f"  {paint(each)}" for each in items)]
    counts = Counter(each.outcome for each in found.verdicts)
    totals = (
        f"{counts[Outcome.SILENT]} would move silently, {counts[Outcome.CHANGES]} would change objects, "
        f"and {counts[Outcome.BLOCKED]} cannot move."
    )
    return "\n".join(
        [*lines, "", paint(totals if counts else "There are no Applications.", bold=True)]
    ).lstrip()


def _verdict(verdict: Verdict) -> Iterator[str]:
    words, colour = _WORDS[verdict.outcome]
    when = (
        "" if verdict.outcome is not Outcome.CHANGES else "at once" if verdict.at_once else "at its next sync"
    )
    remarks = "; ".join(filter(None, (when, verdict.note)))
    yield f"{paint(f'{words:<14}', colour)}  {paint(str(verdict))}" + (
        remarks and paint(f" ({remarks})", dim=True)
    )
    details = [verdict.reason, f"To move it: {verdict.remedy}"] if verdict.reason else list(verdict.changes)
    if len(details) > _MOST_CHANGES:
        details[_MOST_CHANGES:] = [f"and {len(details) - _MOST_CHANGES} more, which -o json lists"]
    yield from (_INDENT + paint(each).replace("\n", "\n" + _INDENT) for each in details)


def show(event: Event) -> None:
    if event.type == "warning":
        warn(event.message)
    else:
        label, colour = _LABELS[event.type]
        message = f"for {event.message}" if event.type == "waiting" else event.message
        click.echo(f"{paint(f'{label:<5}', colour)}  {paint(message)}")
