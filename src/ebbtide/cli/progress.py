"""Showing an operation as it runs: as plain lines, live in a terminal, or as JSON."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ebbtide.cli.terminal import paint, warn
from ebbtide.model.app import Delete, Request
from ebbtide.model.events import (
    NO_STATUS,
    Event,
    Failed,
    Finished,
    Planned,
    Skipped,
    Started,
    Waiting,
    Warned,
)
from ebbtide.model.plan import Action, Plan, Step

# In seconds: when a wait becomes worth a line, and when it becomes worth advice.
_NOTABLE = 1.0
_WORRYING = 15.0
_COLOURS = {"created": "green", "updated": "yellow", "deleted": "red", "failed": "red", "waiting": "cyan"}


class Progress:
    """One line for each thing done, and for each wait that lasts."""

    def __init__(self, began: float) -> None:
        self.began = began
        self.plan: Plan | None = None
        self.ended: set[str] = set()
        self.waits: dict[str, tuple[Step | None, str, float]] = {}  # By step: the reason, and since when.
        self._outcomes: Counter[str] = Counter()
        self._unchanged = 0
        self._said: dict[str, str] = {}

    def show(self, event: Event) -> None:
        match event:
            case Planned(plan):
                if self.plan is None and plan.notes:
                    self.write("\n".join(f"{paint('note:', 'cyan')} {paint(note)}" for note in plan.notes))
                if not self.ended:
                    self._unchanged = plan.unchanged
                self.plan = plan
                self.waits.pop("", None)
            case Started():
                self.waits.pop("", None)
            case Waiting(step, reason):
                key = step.id if step else ""
                self.waits[key] = (
                    step,
                    reason,
                    self.waits[key][2] if key in self.waits else time.monotonic(),
                )
            case Finished(step, outcome):
                self._end(step)
                if (
                    step.ref
                    and outcome != NO_STATUS
                    and not step.incidental
                    and (step.action is not Action.AWAIT_GONE or step.id in self._said)
                ):
                    self._outcomes[outcome] += step.action.writes
                    self.write(line(outcome, str(step.ref)))
            case Failed(step, reason):
                self._end(step)
                self.write(line("failed", str(step.ref or step), reason))
            case Skipped(step, reason):
                self._end(step)
                if step.action.writes and not step.incidental:
                    self.write(line("skipped", str(step.ref), reason))
            case Warned(message):
                self.warn(message)

    def _end(self, step: Step) -> None:
        self.ended.add(step.id)
        self.waits.pop(step.id, None)

    def lasting_waits(self) -> Iterator[tuple[str, str, float]]:
        for key, (step, reason, since) in self.waits.items():
            if (seconds := time.monotonic() - since) >= _NOTABLE:
                advice = (
                    step.work.hint
                    if step and seconds >= _WORRYING and step.action is not Action.APPLY
                    else ""
                )
                subject = f"{step.ref}: {reason}" if step else f"for {reason}"
                yield key, f"{subject}; {advice}" if advice else subject, seconds

    def tick(self) -> None:
        for key, text, _ in self.lasting_waits():
            if self._said.get(key) != text:
                self._said[key] = text
                self.write(line("waiting", text))

    def write(self, text: str) -> None:
        click.echo(text)

    def warn(self, message: str) -> None:
        with self.paused():
            warn(message)

    @contextmanager
    def paused(self) -> Iterator[None]:
        yield

    def close(self, request: Request, succeeded: bool) -> None:
        for note in self.plan.kept if self.plan and succeeded else ():
            if self.plan and note not in self.plan.withheld:
                click.echo(line("kept", str(note.ref), note.reason))
        if succeeded:
            counts = {**self._outcomes, "unchanged": self._unchanged}
            tally = ", ".join(f"{number} {outcome}" for outcome, number in counts.items() if number)
            state = "is deleted" if isinstance(request, Delete) else "is synced"
            if tally or not isinstance(request, Delete):
                took = f"{tally or 'nothing to do'}, in {time.monotonic() - self.began:.1f} s"
                click.echo(paint(f"{request.app} {state}: {took}", bold=True))


def line(outcome: str, subject: str, detail: str = "") -> str:
    said = f"{paint(f'{outcome:<8}', _COLOURS.get(outcome, ''))} {paint(subject)}"
    return (f"{said}: {paint(detail)}" if detail else said).replace("\n", " ")


class JsonProgress(Progress):
    """Each event as one line of JSON."""

    def show(self, event: Event) -> None:
        fields: dict[str, Any] = {"event": type(event).__name__.lower()}
        for name in event.__slots__:
            value = getattr(event, name)
            if isinstance(value, Step):
                fields |= {
                    "step": value.id,
                    "action": value.action.value,
                    "object": value.ref and value.ref.to_dict(),
                }
            else:
                fields[name] = value.to_dict() if isinstance(value, Plan) else value
        click.echo(json.dumps(fields))

    def close(self, request: Request, succeeded: bool) -> None:
        click.echo(json.dumps({"event": "ended", "succeeded": succeeded}))
