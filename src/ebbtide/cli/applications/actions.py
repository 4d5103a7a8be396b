"""What the commands do that leave the work to the controller."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import click

from ebbtide.argo.writes import user_of
from ebbtide.cli.applications import operations, reading, views, waiting
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import (
    Followed,
    Gone,
    chosen,
    listed,
    on_cluster,
    served,
    with_each,
    within,
)
from ebbtide.cli.plan_text import count
from ebbtide.cli.terminal import ask, warn
from ebbtide.kube import Client
from ebbtide.model.applications import listed_ref
from ebbtide.model.errors import OperationError
from ebbtide.model.objects import Obj, dig, tables, terminating, text
from ebbtide.model.refs import some
from ebbtide.sources.urls import normalise_url


def show_all(scope: Scope, output: str, repo: str, cluster: str, all_namespaces: bool) -> None:
    def wanted(app: Obj) -> bool:
        repositories = [normalise_url(text(each, "repoURL")) for each in reading.view(app).sources]
        destinations = [normalise_url(text(app, f"spec.destination.{key}")) for key in ("server", "name")]
        return (not repo or normalise_url(repo) in repositories) and (
            not cluster or normalise_url(cluster) in destinations
        )

    def read(client: Client) -> Awaitable[list[Obj]]:
        return within(scope.timeout, listed(client, scope, "") if all_namespaces else served(client, scope))

    apps = list(filter(wanted, on_cluster(scope, read)))
    if output == "name":
        _print("\n".join(map(views.name, apps)))
    else:
        _print(views.applications(apps) if output == "wide" else views.data(apps, output))


def show(
    scope: Scope, output: str, refresh: bool, hard_refresh: bool, show_operation: bool, show_params: bool
) -> None:
    async def act(app: Followed) -> None:
        if refresh or hard_refresh:
            await waiting.refresh(app, hard_refresh)
        _show(app, output, operation=show_operation, parameters=show_params)

    _for_each(scope, act)


def show_history(scope: Scope, output: str) -> None:
    async def act(app: Followed) -> None:
        _print(views.history(app.obj, output))

    _for_each(scope, act)


def sync(scope: Scope, order: operations.Order, output: str, detach: bool) -> None:
    async def act(app: Followed) -> None:
        user = await user_of(app.client)
        if _may_be_paused(app) or (order.resources and not dig(app.obj, "status.resources")):
            await waiting.refresh(app)
        await app.change(lambda obj: operations.sync(obj, order, user))
        if detach:
            _print(f"{app}: sync requested" if output == "wide" else views.data(app.obj, output))
            return
        state = await _see_through(app, output)
        skipped = [
            each for each in tables(state, "syncResult.resources") if each.get("status") == "PruneSkipped"
        ]
        if (
            skipped
            and not (order.dry_run or order.resources)
            and text(app.obj, "status.sync.status") != "Synced"
        ):
            left = some(map(listed_ref, skipped))
            raise OperationError([f"still OutOfSync, with {count(len(skipped), 'object')} to prune: {left}"])

    _for_each(scope, act)


def rollback(scope: Scope, entry: int | None, prune: bool, output: str) -> None:
    async def act(app: Followed) -> None:
        user = await user_of(app.client)
        if _may_be_paused(app):
            await waiting.refresh(app)
        await app.change(lambda obj: operations.rollback(obj, entry, prune, user))
        await _see_through(app, output)

    _for_each(scope, act)


def wait(scope: Scope, wanted: waiting.Until | None, output: str) -> None:
    """With nothing wanted, wait until the Applications have gone."""

    async def act(app: Followed) -> None:
        if wanted is None:
            await waiting.gone(app, _teller())
            _print(f"{app}: deleted" if output == "wide" else "")
        else:
            await waiting.until(app, wanted, _teller())
            _show(app, output, operation=wanted.operation)

    _for_each(scope, act, gone_will_do=wanted is None)


def delete(scope: Scope, cascade: bool, propagation_policy: str | None, yes: bool, wait: bool) -> None:
    async def act(app: Followed) -> None:
        try:
            while True:
                await app.change(lambda obj: operations.finalizers(obj, cascade, propagation_policy))
                if terminating(app.obj) or await app.delete():
                    break
        except Gone:
            pass
        else:
            if pause := reading.view(app.obj).pause_message:
                warn(f"{app}: {pause}")
            if not wait:
                _print(f"{app}: deletion requested")
                return
            await waiting.gone(app, _teller())
        _print(f"{app}: deleted")

    async def confirmed(client: Client) -> int:
        apps = await within(scope.timeout, chosen(client, scope))
        names = ", ".join(map(str, apps))
        if cascade and not yes and not await ask(f"Delete {names}, with every object deployed?"):
            raise OperationError(["not confirmed, so nothing was changed"])
        return await with_each(apps, scope.timeout, act)

    raise SystemExit(on_cluster(scope, confirmed))


def terminate(scope: Scope) -> None:
    async def act(app: Followed) -> None:
        await waiting.started(app, _teller())
        await app.change(operations.terminate)
        _print(f"{app}: operation terminating")

    _for_each(scope, act)


def confirm_deletion(scope: Scope) -> None:
    async def act(app: Followed) -> None:
        await waiting.started(app, _teller())  # An approval from before the start would not count.
        await app.change(lambda obj: operations.confirm_deletion(obj, datetime.now(UTC)))
        _print(f"{app}: deletion confirmed")

    _for_each(scope, act)


def _may_be_paused(app: Followed) -> bool:
    """The app's cluster may have been resumed since the status was written, which a refresh will show."""
    return bool(reading.view(app.obj).pause_message)


def _for_each(
    scope: Scope, act: Callable[[Followed], Awaitable[None]], *, gone_will_do: bool = False
) -> None:
    async def on_all(client: Client) -> int:
        apps = await within(scope.timeout, chosen(client, scope, may_be_none=gone_will_do))
        return await with_each(apps, scope.timeout, act, gone_will_do=gone_will_do)

    raise SystemExit(on_cluster(scope, on_all))


async def _see_through(app: Followed, output: str) -> Obj:
    """Wait for the operation just requested, show the result, and give its state if it succeeded."""
    state = await waiting.outcome(app, _teller())
    phase = text(state, "phase")
    if phase == "Succeeded" and not dig(state, "operation.sync.dryRun"):
        await waiting.refresh(app)
    _show(app, output, operation=True)
    if phase != "Succeeded":
        raise OperationError([f"the operation ended as {phase}: {text(state, 'message')}"])
    return state


def _teller() -> waiting.Tell:
    last = ""

    def tell(app: Followed) -> None:
        nonlocal last
        if (line := views.progress(app.obj)) != last:
            click.echo(last := line, err=True)

    return tell


def _show(app: Followed, output: str, *, operation: bool, parameters: bool = False) -> None:
    if output == "name":
        _print(str(app))
    elif output == "wide":
        _print(views.application(app.obj, operation=operation, parameters=parameters) + "\n")
    else:
        _print(("---\n" if output == "yaml" else "") + views.data(app.obj, output))


def _print(lines: str) -> None:
    if lines:
        click.echo(lines)
