"""What `plan`, `sync`, `delete`, `status` and `list` do.

They load, plan and run through the public API. Asking about data loss and showing a changed plan use the
engine's own calls.
"""

import asyncio
import json
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import click

import ebbtide
from ebbtide.cli import plan_graph, plan_text, startup, tables
from ebbtide.cli.flags import Flags
from ebbtide.cli.loading import ChartTarget, load_app
from ebbtide.cli.progress import JsonProgress, Progress
from ebbtide.cli.terminal import ask, can_ask
from ebbtide.engine.approval import PlanChanged, confirming_data
from ebbtide.model.app import Request
from ebbtide.model.refs import some
from ebbtide.sources import is_chart

T = TypeVar("T")


def show_plan(flags: Flags, *, deleting: bool, offline: bool) -> ebbtide.Plan:
    request = _request(flags, deleting=deleting, offline=offline)
    plan = (
        ebbtide.plan_offline(request)
        if offline
        else _on_cluster(flags, lambda cluster: cluster.plan(request))
    )
    views = {"text": plan_text.render, **plan_graph.VIEWS}
    click.echo(views[flags.output](plan) if flags.output in views else json.dumps(plan.to_dict(), indent=2))
    if plan.refusals and flags.output != "text":
        raise ebbtide.OperationError(plan.refusals)
    return plan


def carry_out(flags: Flags, *, deleting: bool) -> None:
    request = _request(flags, deleting=deleting, offline=False)
    _on_cluster(flags, lambda cluster: operate(cluster, request, flags), bounded=False)


async def operate(cluster: "ebbtide.Cluster", request: Request, flags: Flags) -> None:
    began = time.monotonic()
    plan = await within(flags.timeout, cluster.plan(request))
    remaining = flags.timeout and max(flags.timeout - (time.monotonic() - began), 0.001)
    asking, confirmed = not flags.yes and can_ask("-" in flags.sources), flags.confirm_deletion
    withholds = bool(plan.withheld_data)
    if asking and withholds:
        plan = await within(remaining, cluster.plan(confirming_data(request, plan)))
    shown = asking and bool(plan.deletions) and not plan.refusals
    if shown:
        click.echo(plan_text.render(plan) + "\n", err=flags.output == "json")
        if not await ask(plan_text.question(plan)):
            rest = "; with --yes, the sync goes ahead and keeps that data" if withholds else ""
            raise ebbtide.EbbtideError(f"not confirmed, so nothing was changed{rest}")
        confirmed, began = True, time.monotonic()
    async with open_progress(flags.output, request, began) as progress:
        approve = partial(approve_more, progress, asking)
        events = cluster.run(
            plan, timeout=remaining, confirm_deletion=confirmed, approve=approve, as_shown=shown
        )
        try:
            async with aclosing(events):
                async for event in events:
                    progress.show(event)
        except PlanChanged as change:
            with progress.paused():
                click.echo(f"\n{plan_text.render(change.plan)}\n", err=flags.output == "json")
            raise


async def approve_more(progress: Progress, asking: bool, more: Sequence[ebbtide.Ref]) -> bool:
    if not asking:
        return True
    with progress.paused():
        return await ask(f"The cluster has changed. Also delete {some(more)}?")


def show_status(flags: Flags) -> None:
    startup.import_http_without_authorities()
    status = _on_cluster(flags, lambda cluster: cluster.status(flags.name, flags.namespace or ""))
    click.echo(json.dumps(status.to_dict(), indent=2) if flags.output == "json" else tables.status(status))


def show_apps(flags: Flags) -> None:
    startup.import_http_without_authorities()
    apps = _on_cluster(flags, lambda cluster: cluster.apps(flags.namespace or ""))
    click.echo(
        json.dumps([app.to_dict() for app in apps], indent=2) if flags.output == "json" else tables.apps(apps)
    )


def _request(flags: Flags, *, deleting: bool, offline: bool) -> Request:
    """Sources are read outside the event loop, where Ctrl-C interrupts a pipe or Helm at once."""
    namespace = flags.namespace
    renders = not offline and any(map(is_chart, flags.sources))
    if not offline and not renders:
        startup.import_http_without_authorities()
    if not offline and not namespace:
        namespace = _on_cluster(flags, _default_namespace)
    target = _on_cluster(flags, ChartTarget.of) if renders else ChartTarget()
    app = load_app(flags, namespace or "default", target)
    return ebbtide.Delete(app) if deleting else sync_of(app, flags)


def sync_of(app: ebbtide.App, flags: Flags) -> ebbtide.Sync:
    return ebbtide.Sync(app, prune=flags.prune, wait=not flags.no_wait, allow_empty=flags.allow_empty)


async def _default_namespace(cluster: "ebbtide.Cluster") -> str:
    return cluster.namespace


def _on_cluster(flags: Flags, use: Callable[["ebbtide.Cluster"], Awaitable[T]], *, bounded: bool = True) -> T:
    async def connected() -> T:
        async with ebbtide.connect(flags.kubeconfig, flags.context) as cluster:
            return await within(flags.timeout if bounded else None, use(cluster))

    return interruptibly(connected)


class Interrupted(ebbtide.EbbtideError):
    """Ctrl-C or SIGTERM stopped the command."""


def interruptibly(work: Callable[[], Awaitable[T]]) -> T:
    # Not the task's result, whose repr Python 3.11 makes as it restores SIGINT: a large plan's is slow.
    results: list[T] = []

    async def stoppable() -> None:
        task = asyncio.current_task()
        assert task is not None
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        results.append(await work())

    startup.shrink_tls_buffers()
    try:
        asyncio.run(stoppable())
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise Interrupted("interrupted; the same command carries on from here") from None
    return results[0]


def until_stopped(serve: Callable[[], Awaitable[None]]) -> None:
    """For a server, to which SIGINT or SIGTERM is the ordinary end."""
    with suppress(Interrupted):
        interruptibly(serve)


async def within(seconds: float | None, reading: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await reading
    except TimeoutError:
        raise ebbtide.ClusterError(f"timed out after {seconds:g} s while reading the cluster") from None


@asynccontextmanager
async def open_progress(output: str, request: Request, began: float) -> AsyncIterator[Progress]:
    progress = JsonProgress(began) if output == "json" else Progress(began)
    if output == "text" and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from ebbtide.cli.live import LiveProgress

        progress = LiveProgress(began)

    async def tick() -> None:
        while True:
            await asyncio.sleep(0.1)
            progress.tick()

    ticking, succeeded = asyncio.create_task(tick()), False
    try:
        yield progress
        succeeded = True
    finally:
        ticking.cancel()
        progress.close(request, succeeded)
