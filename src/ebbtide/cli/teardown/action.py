"""What `teardown` does: show the plan, ask, show the run, and say what stays paused."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import click

import ebbtide
from ebbtide.cli import plan_text
from ebbtide.cli.actions import approve_more, interruptibly, open_progress, within
from ebbtide.cli.flags import Flags
from ebbtide.cli.terminal import ask, warn
from ebbtide.inventories.finding import Selection
from ebbtide.inventories.teardown import Teardown, visiting
from ebbtide.model.events import Planned, Warned
from ebbtide.model.policy import AppPolicy
from ebbtide.sources import is_chart
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


def tear_down(
    flags: Flags,
    owners: Mapping[str, Sequence[str]],
    namespaces: Sequence[str],
    repo_server: RepoServerAddress | None,
    *,
    dry_run: bool,
    ignore_not_found: bool,
) -> None:
    for chart in filter(is_chart, flags.sources):
        raise ebbtide.EbbtideError(
            f"{chart} is a Helm chart, whose objects depend on the release and its values; "
            "use --helm, or pipe `helm template` to -f -"
        )
    read = ebbtide.load("teardown", *flags.sources, options=flags.options, rules=flags.rules)
    manifests = read.manifests if flags.sources else None
    asked = Selection(
        owners, manifests, namespaces, flags.namespace or "", read.options, read.rules, ignore_not_found
    )

    async def work() -> None:
        began = time.monotonic()
        async with visiting(asked, flags.kubeconfig, flags.context, repo_server) as teardown:
            agreed = False
            try:
                await within(flags.timeout, teardown.prepare())
                remaining = flags.timeout and max(flags.timeout - (time.monotonic() - began), 0.001)
                if dry_run or teardown.plan.refusals:
                    return _show(teardown.plan, flags, dry_run)
                confirmed, agreed = await _confirm(teardown.plan, flags), True
            finally:
                if not agreed:  # What earlier runs paused is named even if this one goes no further.
                    warn(*await teardown.still_paused())
            try:
                await _run(teardown, flags, remaining, confirmed)
            finally:
                await teardown.finish()

    interruptibly(work)


def _render(plan: ebbtide.Plan) -> str:
    return plan_text.render(replace(plan, apps=plan.apps or ("teardown",)))


def _show(plan: ebbtide.Plan, flags: Flags, dry_run: bool) -> None:
    if dry_run:
        click.echo(json.dumps(plan.to_dict(), indent=2) if flags.output == "json" else _render(plan))
    if plan.refusals and dry_run and flags.output == "text":
        raise SystemExit(1)
    if plan.refusals:
        raise ebbtide.OperationError([*plan.refusals, "nothing was changed"])


async def _confirm(plan: ebbtide.Plan, flags: Flags) -> bool:
    """Whether even what is marked Delete=confirm may go. Raises if the user says no."""
    text = flags.output == "text"
    asking = not flags.yes and plan.has_changes
    if asking or (text and plan.has_changes):
        # Warnings follow in the run, unless they are needed for the answer.
        click.echo(
            _render(plan if asking else replace(plan, warnings=(), kept=(), withheld=())) + "\n", err=not text
        )
    if asking and not await ask(plan_text.question(plan)):
        raise ebbtide.EbbtideError("not confirmed, so nothing was changed")
    return asking or flags.confirm_deletion


async def _run(teardown: Teardown, flags: Flags, timeout: float | None, confirmed: bool) -> None:
    plan, text = teardown.plan, flags.output == "text"
    whole = ebbtide.Delete(ebbtide.App("", "", policy=AppPolicy(instance=teardown.title or "what was named")))
    async with open_progress(flags.output, whole, time.monotonic()) as progress:
        approve = partial(approve_more, progress, not flags.yes)
        running = teardown.run(timeout=timeout, confirmed=confirmed, approve=approve)
        try:
            async with aclosing(running) as events:
                async for event in events:
                    if text and isinstance(event, Planned):
                        # The notes have been shown, and the last plan alone would not say all that is kept.
                        notes = () if plan.has_changes else event.plan.notes
                        event = Planned(
                            replace(event.plan, notes=notes, kept=plan.kept, withheld=plan.withheld)
                        )
                    progress.show(event)
        finally:
            for event in await teardown.restore():
                progress.show(event)
            for message in await teardown.still_paused():
                progress.show(Warned(message))
