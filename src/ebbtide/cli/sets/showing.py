"""ApplicationSets as text."""

import click

from ebbtide.argo.application import SET_RESOURCE
from ebbtide.argo.sets.applicationset import ROUTINE_CONDITIONS, ApplicationSet
from ebbtide.argo.sets.removal import UNCONFIRMED
from ebbtide.cli.applications import views
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import Followed, address, on_cluster, served, with_each, within
from ebbtide.cli.tables import tabulate
from ebbtide.kube import Client
from ebbtide.model.objects import Obj, tables, text


def followed(client: Client, scope: Scope) -> list[Followed]:
    addresses = dict.fromkeys(address(name, scope) for name in scope.names)
    return [Followed(client, namespace, name, SET_RESOURCE) for namespace, name in addresses]


def show_all(scope: Scope, output: str) -> None:
    sets = on_cluster(scope, lambda client: within(scope.timeout, served(client, scope, SET_RESOURCE)))
    rows = [
        (
            views.name(obj),
            text(obj, "spec.template.spec.project"),
            str(len(tables(obj, "status.resources"))),
            text(obj, "status.health.status") or "Unknown",
            _deletion_order(obj),
            ",".join(text(each, "type") for each in _notable(obj)) or "<none>",
        )
        for obj in sets
    ]
    if output == "wide":
        click.echo(tabulate(("NAME", "PROJECT", "APPS", "HEALTH", "DELETION", "CONDITIONS"), rows))
    elif output != "name":
        click.echo(views.data(sets, output))
    elif sets:
        click.echo("\n".join(map(views.name, sets)))


def show(scope: Scope, output: str) -> None:
    async def act(appset: Followed) -> None:
        click.echo(_described(appset.obj) if output == "wide" else views.data(appset.obj, output))

    raise SystemExit(on_cluster(scope, lambda client: with_each(followed(client, scope), scope.timeout, act)))


def _described(obj: Obj) -> str:
    appset = ApplicationSet(obj)
    generators = [name for each in tables(obj, "spec.generators") for name in each if name != "selector"]
    summary = {
        "Name": views.name(obj),
        "Project": text(obj, "spec.template.spec.project"),
        "Generators": ", ".join(generators),
        "Policy": appset.policy + (", preserving resources" if appset.preserves_resources else ""),
        "Rollout": "RollingSync" if appset.strategy.rolling else "AllAtOnce",
        "Deletion Order": _deletion_order(obj),
        "Health Status": text(obj, "status.health.status") or "Unknown",
        "Deleting Since": text(obj, "metadata.deletionTimestamp"),
    }
    conditions = [
        (text(each, "type"), text(each, "lastTransitionTime"), views.line(text(each, "message")))
        for each in _notable(obj)
    ]
    entries = {text(each, "application"): each for each in tables(obj, "status.applicationStatus")}
    apps = [
        (
            text(each, "name"),
            text(each, "status") or "Unknown",
            text(each, "health.status") or "Unknown",
            *(text(entries.get(text(each, "name")), key) for key in ("step", "status")),
            "awaits confirmation"
            if text(each, "health.message") == UNCONFIRMED
            else "leaving" * ("requiresPruning" in each),
        )
        for each in tables(obj, "status.resources")
    ]
    rollout = ("STEP", "ROLLOUT") if entries else ("", "")
    sections = [views.fields(summary.items())]
    sections += [tabulate(("CONDITION", "SINCE", "MESSAGE"), conditions)] if conditions else []
    sections += [tabulate(("APPLICATION", "STATUS", "HEALTH", *rollout, ""), apps)] if apps else []
    return "\n\n".join(sections)


def _deletion_order(obj: Obj) -> str:
    strategy = ApplicationSet(obj).strategy
    return "Invalid" if strategy.deletion_problems else strategy.order.value or "Inferred"


def _notable(obj: Obj) -> list[Obj]:
    conditions = tables(obj, "status.conditions")
    return [
        each
        for each in conditions
        if each.get("status") == "True" and each.get("type") not in ROUTINE_CONDITIONS
    ]
