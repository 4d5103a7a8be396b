"""The commands about destination clusters."""

import click

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import (
    ABANDON,
    LOCAL_NAME,
    RETIRE,
    Cluster,
    awaits_decision,
    clusters_in,
    is_abandoned,
    is_retiring,
    pause_of,
)
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.cli.applications import views
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import on_cluster, within
from ebbtide.cli.plan_text import count
from ebbtide.cli.sets import departures
from ebbtide.cli.sets.flags import Removal
from ebbtide.cli.tables import tabulate
from ebbtide.cli.terminal import paint, warn
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.generating import surroundings, tied_to
from ebbtide.controller.standalone import resolver_on
from ebbtide.kube import Client
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, terminating, text, uid_of
from ebbtide.model.refs import some
from ebbtide.model.resources import SECRETS
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


def show_all(scope: Scope, output: str) -> None:
    async def work(client: Client) -> list[Obj]:
        control = ControlPlane(client, scope.home)
        await control.read()
        return [
            {
                "name": cluster.name,
                "server": cluster.server,
                "secret": cluster.secret,
                "applications": len(apps := _applications(control, cluster)),
                "state": _state(_secret(control, cluster), any(map(control.set_of, apps))),
            }
            for cluster in clusters_in(control.secrets)
        ]

    found = on_cluster(scope, lambda client: within(scope.timeout, work(client)))
    rows = [list(map(str, each.values())) for each in found]
    click.echo(
        tabulate(("NAME", "SERVER", "SECRET", "APPS", "STATE"), rows)
        if output == "wide"
        else views.data(found, output)
    )


def retire(scope: Scope, removal: Removal, repo_server: RepoServerAddress | None, *, abandon: bool) -> None:
    async def work(client: Client) -> None:
        async with resolver_on(client, scope.home, repo_server=repo_server) as resolver:
            control = resolver.control
            cluster = _find(control, scope.names[0].strip())
            apps, secret = _applications(control, cluster), _secret(control, cluster)
            apps += [
                app for app in await _tied(resolver, cluster) if app.key not in {each.key for each in apps}
            ]
            leaving = [app for app in apps if (appset := control.set_of(app)) and appset.may_delete]
            if staying := sorted({app.key for app in apps} - {app.key for app in leaving}):
                warn(f"Application {some(staying)} stays: no set generated it, or its set's policy keeps it")
            what = f"{count(len(leaving), 'Application')} of {cluster}"
            if abandon:
                tell(f"The objects of {what} stay, unmanaged: {some(app.key for app in leaving)}")
                going = await departures.is_confirmed(removal, f"Abandon {cluster}?")
            else:
                going = await departures.may_proceed(
                    resolver, leaving, removal, f"Delete {what}, with every object?"
                )
        if not going:
            return
        annotations = {RETIRE: ABANDON if abandon else "true", **departures.with_options(secret, removal)}
        patch = {"metadata": {"uid": uid_of(secret), "annotations": annotations}}
        await client.patch(SECRETS, scope.home, cluster.secret, patch, manager="ebbtide-app")
        if removal.wait:
            await departures.until_gone(client, leaving)
        state = ("abandoned" if abandon else "retired") if removal.wait else "on its way out"
        advice = (
            ""
            if terminating(secret) or staying
            else f"; you can delete the Secret {cluster.secret} at any time"
        )
        if cluster.local:
            advice = f"; keep the Secret {cluster.secret} while sets remain, or it returns as {LOCAL_NAME}"
        tell(f"{cluster} is {state}{advice}")

    def tell(message: str) -> None:
        click.echo(paint(message), err=removal.output == "json")

    on_cluster(scope, lambda client: within(scope.timeout, work(client)))


async def _tied(resolver: Resolver, cluster: Cluster) -> list[Application]:
    """Those that are generated for the cluster, wherever they deploy."""
    control, around, found = resolver.control, surroundings(resolver, Answers()), list[Application]()
    for appset in control.sets.values():
        try:
            names = (await tied_to([cluster.secret], appset, around))[cluster.secret]
        except EbbtideError as error:
            warn(f"{appset} cannot be generated here, and may lose more apps than are shown: {error}")
        else:
            found += [app for name, app in sorted(control.owned_by(appset).items()) if name in names]
    return found


def _find(control: ControlPlane, written: str) -> Cluster:
    known = clusters_in(control.secrets)
    found = [each for each in known if written.rstrip("/") in (each.name, each.server, each.secret)]
    if len(found) > 1:  # A Secret's name is the one spelling that is never shared.
        found = [each for each in found if each.secret == written] or found
    if len(found) > 1:
        raise EbbtideError(
            f"{written} could mean the Secret {' or '.join(each.secret for each in found)}; name one"
        )
    if not found:
        there = f"there are {some(each.name or each.server for each in known)}" if known else "there is none"
        raise EbbtideError(f"no cluster Secret in {control.namespace} is for {written}; {there}")
    return found[0]


def _secret(control: ControlPlane, cluster: Cluster) -> Obj:
    return next(each for each in control.secrets if text(each, "metadata.name") == cluster.secret)


def _applications(control: ControlPlane, cluster: Cluster) -> list[Application]:
    apps = (app for _, app in sorted(control.applications.items()))
    return [app for app in apps if text(control.secret_of(app), "metadata.name") == cluster.secret]


def _state(secret: Obj, has_generated: bool) -> str:
    if awaits_decision(secret):
        return "deleted: retire or abandon it"
    if is_retiring(secret) and not has_generated:
        return "abandoned" if is_abandoned(secret) else "retired"
    return "paused" if pause_of(secret) else "retiring" if is_retiring(secret) else "in use"
