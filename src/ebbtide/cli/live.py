"""Progress in a terminal: finished steps scroll by, above a live account of what is awaited."""

import shutil
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import click

from ebbtide.cli.progress import Progress
from ebbtide.cli.terminal import paint, plain
from ebbtide.model.app import Request

_MOST_WAITS = 8
_LINE_UP, _ERASE_BELOW = "\x1b[A", "\r\x1b[J"
# With wrapping off, a line of wide characters still takes one row, and so can be erased.
_WRAP_OFF, _WRAP_ON = "\x1b[?7l", "\x1b[?7h"


class LiveProgress(Progress):
    def __init__(self, began: float) -> None:
        super().__init__(began)
        self._lines: list[str] = []  # Drawn in batches, since a redraw for each would slow a large sync.
        self._spinner = cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
        self._rows_drawn, self._is_paused = 0, False

    def write(self, text: str) -> None:
        self._lines.append(text)

    def tick(self) -> None:
        if not self._is_paused:
            self._draw(self._account())

    def _account(self) -> list[str]:
        width, height = shutil.get_terminal_size()
        steps = [step.id for step in self.plan.steps if step.ref] if self.plan else []
        tally = f"{len(self.ended)} of {len(self.ended.union(steps))} steps"
        rows = [f"{next(self._spinner)} {tally}, {time.monotonic() - self.began:.0f} s"]
        waits = [f"  waiting {seconds:.0f} s  {plain(text)}" for _, text, seconds in self.lasting_waits()]
        for wait in waits[:_MOST_WAITS]:
            rows += (
                paint(row, "cyan") for row in textwrap.wrap(wait, max(width, 20), subsequent_indent="    ")
            )
        rows += [paint(f"  and {len(waits) - _MOST_WAITS} more", dim=True)] * (len(waits) > _MOST_WAITS)
        return rows[: max(height - 1, 1)]  # A row that has scrolled off the screen cannot be erased.

    def _draw(self, account: list[str]) -> None:
        erasing = _LINE_UP * self._rows_drawn + _ERASE_BELOW if self._rows_drawn else ""
        finished, live = ("".join(f"{row}\n" for row in rows) for rows in (self._lines, account))
        click.echo(erasing + finished + (live and _WRAP_OFF + live + _WRAP_ON), nl=False)
        self._lines, self._rows_drawn = [], len(account)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._draw([])
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def close(self, request: Request, succeeded: bool) -> None:
        self._draw([])
        super().close(request, succeeded)
