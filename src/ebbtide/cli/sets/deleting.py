"""The commands that delete sets, and that confirm a set's own deletions."""

from collections.abc import Sequence
from contextlib import suppress

import click

from ebbtide.argo.application import SET_RESOURCE, key_of
from ebbtide.argo.namespaces import home_of
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION, ApplicationSet
from ebbtide.argo.sets.removal import recorded_losses
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import Followed, Gone, on_cluster, with_each, within
from ebbtide.cli.plan_text import count
from ebbtide.cli.sets import departures
from ebbtide.cli.sets.flags import Removal
from ebbtide.cli.sets.showing import followed
from ebbtide.cli.terminal import paint, warn
from ebbtide.controller.standalone import resolver_on
from ebbtide.kube import Client
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.model.objects import Obj, terminating
from ebbtide.model.refs import some
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


def delete(scope: Scope, removal: Removal, cascade: bool, repo_server: RepoServerAddress | None) -> None:
    async def work(client: Client) -> int:
        chosen = followed(client, scope)
        homes = {await home_of(client, each, usual=scope.namespace) for each in {c.namespace for c in chosen}}
        if len(homes) > 1:
            raise click.UsageError("the sets must belong to one controller")
        async with resolver_on(client, homes.pop(), repo_server=repo_server) as resolver:
            control = resolver.control
            keys = {each: key_of(each.namespace, each.name, control.namespace) for each in chosen}
            if missing := [str(each) for each in chosen if keys[each] not in control.sets]:
                raise EbbtideError(
                    f"there is no ApplicationSet {some(missing)} that {control.namespace} serves"
                )
            sets = {key: control.sets[key] for key in keys.values()}
            if kept := [key for key, appset in sets.items() if cascade and appset.keeps_its_applications]:
                warn(f"the policy of {some(kept)} keeps its Applications")
            apps = (app for _, app in sorted(control.applications.items()))
            leaving = [a for a in apps if cascade and a.set_key in sets.keys() - kept and control.set_of(a)]
            question = f"Delete {some(sets)}, " + (
                f"with {count(len(leaving), 'Application')}?" if leaving else "and no Application?"
            )
            if not await departures.may_proceed(resolver, leaving, removal, question):
                return 0

        async def mark(appset: Followed) -> None:
            with suppress(Gone):
                await appset.change(lambda obj: _annotating(departures.with_options(obj, removal)))
            propagation = "Background" if cascade else "Orphan"
            if not (cascade and terminating(appset.obj)):
                uid = sets[keys[appset]].uid
                await client.delete(
                    SET_RESOURCE, appset.namespace, appset.name, uid=uid, propagation=propagation
                )
            if removal.wait:
                appset.awaited = "its Applications to go"
                await departures.until_gone(client, [a for a in leaving if a.set_key == keys[appset]])
                with suppress(Gone):
                    while True:
                        await appset.advance()
            said = f"ApplicationSet {appset}: {'deleted' if removal.wait else 'deletion requested'}"
            click.echo(said, err=removal.output == "json")

        return await with_each(chosen, scope.timeout, mark, gone_will_do=True)

    raise SystemExit(
        on_cluster(
            scope, lambda client: work(client) if removal.wait else within(scope.timeout, work(client))
        )
    )


def confirm(scope: Scope, applications: Sequence[str]) -> None:
    async def act(followed_set: Followed) -> None:
        # What was listed when the command began, even if more is lost before the write.
        listed = recorded_losses(ApplicationSet(followed_set.obj)).unconfirmed
        chosen = {name.strip().lower() for name in applications} or listed
        if strays := chosen - listed:
            raise OperationError([f"the deletion of {some(sorted(strays))} is not waiting for confirmation"])
        if not chosen:
            raise OperationError(["no deletion is waiting for confirmation"])
        await followed_set.change(
            lambda obj: _annotating(
                {CONFIRM_DELETION: ",".join(sorted(chosen | ApplicationSet(obj).approved))}
            )
        )
        click.echo(paint(f"{followed_set}: confirmed the deletion of {', '.join(sorted(chosen))}"))

    raise SystemExit(on_cluster(scope, lambda client: with_each(followed(client, scope), scope.timeout, act)))


def _annotating(annotations: Obj) -> Obj:
    return {"metadata": {"annotations": annotations}} if annotations else {}
