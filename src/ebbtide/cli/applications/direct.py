"""What the commands do that render an Application here, with no controller."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack

import click

from ebbtide.argo.application import RESOURCE
from ebbtide.cli import plan_text
from ebbtide.cli.actions import operate
from ebbtide.cli.applications import views
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import Followed, chosen, on_cluster, run, with_each, within
from ebbtide.cli.applications.operations import Order, revisions_of
from ebbtide.cli.flags import Flags
from ebbtide.cli.terminal import paint, warn
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.kube import Client
from ebbtide.model.errors import EbbtideError, InputError, OperationError, Origin, Problem
from ebbtide.model.objects import Obj, kind_of, ref_of, text
from ebbtide.plan.comparison import compared
from ebbtide.sources import ChartSettings, read
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


def diff(
    scope: Scope,
    revisions: Mapping[int, str],
    hard_refresh: bool,
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> bool:
    """Whether there is a difference."""
    from ebbtide.controller.standalone import prepared

    lines: list[str] = []

    async def act(app: Followed) -> None:
        app.awaited = "its source and its cluster"
        async with prepared(
            app.obj,
            scope.kubeconfig,
            scope.context,
            scope.namespace,
            revisions=revisions_of(app.obj, revisions) if revisions else (),
            hard=hard_refresh,
            comparing=True,
            allow_local=allow_local,
            repo_server=repo_server,
        ) as (cluster, request):
            plan = await cluster.plan(request)
        lines.extend(_differences(plan))
        if plan.refusals and not lines:
            raise EbbtideError("\n".join(plan.refusals))
        warn(*plan.warnings, *(f"a sync would be refused: {each}" for each in plan.refusals))

    async def compare(client: Client) -> int:
        return await with_each(await chosen(client, scope), scope.timeout, act)

    if code := on_cluster(scope, compare):
        raise SystemExit(code)
    for line in lines:
        click.echo(line)
    return bool(lines)


def sync(
    scope: Scope,
    filename: str,
    order: Order,
    output: str,
    yes: bool,
    confirm_deletion: bool,
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> None:
    from ebbtide.controller.standalone import prepared

    applications = _applications(filename, scope)
    deadline = time.monotonic() + scope.timeout

    def remaining() -> float:
        return scope.timeout and max(deadline - time.monotonic(), 0.001)

    async def once(application: Obj) -> None:
        preparing = prepared(
            application,
            scope.kubeconfig,
            scope.context,
            scope.namespace,
            prune=order.prune,
            options=order.options,
            revisions=revisions_of(application, order.revisions) if order.revisions else (),
            allow_local=allow_local,
            repo_server=repo_server,
        )
        async with AsyncExitStack() as stack:
            cluster, request = await within(remaining(), stack.enter_async_context(preparing))
            if order.dry_run:
                plan = await within(remaining(), cluster.plan(request))
                click.echo(views.data(plan.to_dict(), output) if output == "json" else plan_text.render(plan))
                if plan.refusals:
                    raise OperationError(plan.refusals)
                return
            flags = Flags(
                timeout=remaining() or None,
                sources=[filename],
                output="json" if output == "json" else "text",
                yes=yes,
                confirm_deletion=confirm_deletion,
            )
            await operate(cluster, request, flags)

    try:
        for application in applications:
            run(once(application))
    except OperationError as error:
        if scope.timeout and time.monotonic() >= deadline:  # A timeout has an exit code of its own.
            raise EbbtideError(str(error)) from None
        raise


def _applications(filename: str, scope: Scope) -> list[Obj]:
    found = read([filename], ChartSettings("applications", scope.home))
    problems = [
        Problem(f"{ref_of(each.body)} is not an Application; apply it to the cluster first", each.origin)
        for each in found
        if kind_of(each.body) != RESOURCE.kind
    ]
    if problems or not found:
        raise InputError(problems or [Problem("holds no Application", Origin(filename))])
    for each in found:
        each.body["metadata"]["namespace"] = text(each.body, "metadata.namespace") or scope.home
    return [each.body for each in found]


def _differences(plan: ExecutablePlan) -> Iterator[str]:
    """Just what would leave the Application OutOfSync."""
    diffs = {step.ref: step.diff for step in plan.steps if step.diff}
    for each in compared(plan.context.decision, plan.context.goals[0]):
        if not each.synced:
            verb, colour = (
                ("extra", "red") if each.extra else ("update", "yellow") if each.live else ("create", "green")
            )
            yield paint(f"{verb:<6}  {each.ref}", colour, bold=True)
            lines = (line for one in diffs.get(each.ref, ()) for line in plan_text.difference_lines(one))
            yield from (f"        {line}" for line in lines)
