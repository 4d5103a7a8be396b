"""How an Application or a set stands, by its own status. Pure."""

from collections.abc import Iterable

from ebbtide.argo.application import Application
from ebbtide.argo.status import listed
from ebbtide.health import State, worst
from ebbtide.model.objects import Obj, ref_of, tables, terminating, text
from ebbtide.sources.urls import shown
from ebbtide.web.picture import Node, Remark, Subject, remarks

_GOOD_CONDITIONS = ("ParametersGenerated", "ResourcesUpToDate")


def health_of(app: Obj) -> str:
    return "Terminating" if terminating(app) else text(app, "status.health.status") or "Unknown"


def sync_of(app: Obj) -> str:
    return "Syncing" if app.get("operation") else text(app, "status.sync.status") or "Unknown"


def standing_of_set(appset: Obj, apps: Iterable[Obj]) -> tuple[str, str]:
    """A set's health and sync, which are the worst of its Applications'."""
    states = {state.value: state for state in State}
    pairs = [(health_of(app), sync_of(app)) for app in apps]
    healths = [states.get(health, State.PROGRESSING) for health, _ in pairs]
    healths += [State.DEGRADED for remark in conditions_of(appset) if remark.level == "error"]
    syncs = {sync for _, sync in pairs}
    sync = next((each for each in ("Syncing", "OutOfSync", "Unknown") if each in syncs), "Synced")
    return "Terminating" if terminating(appset) else worst(healths).value, sync


def conditions_of(obj: Obj) -> list[Remark]:
    """The conditions that hold and call for attention, and an operation that is running or has failed."""
    found = []
    for each in tables(obj, "status.conditions"):
        name = text(each, "type")
        if each.get("status", "True") == "True" and name not in _GOOD_CONDITIONS:
            level = "error" if "Error" in name else "warning" if "Warning" in name else "progress"
            found += remarks(level, [text(each, "message")])
    phase, message = (text(obj, f"status.operationState.{key}") for key in ("phase", "message"))
    if phase not in ("", "Succeeded"):
        found += remarks("progress" if phase in ("Running", "Terminating") else "error", [message])
    return found


def node_of(app: Obj) -> Node:
    ref = ref_of(app)
    node = Node.of(ref, health_of(app).lower())
    node.sync, node.link = sync_of(app), str(Subject("application", ref.namespace, ref.name))
    return node


def destination_of(application: Application) -> str:
    place = application.destination
    cluster = place.name or shown(place.server).replace("https://kubernetes.default.svc", "in-cluster")
    return " / ".join(filter(None, (cluster, place.namespace)))


def facts_of(application: Application) -> dict[str, str]:
    sources = (
        f"{shown(text(each, 'repoURL'))} {text(each, 'path') or text(each, 'chart')}"
        for each in application.sources
    )
    facts = {
        "Project": application.project,
        "Destination": destination_of(application),
        "Source": "\n".join(sources),
        "Target": ", ".join(text(each, "targetRevision") or "HEAD" for each in application.sources),
        "Revision": short(listed(application.obj.get("status", {}).get("sync"), "revision")),
        "Sync policy": "automated" if application.automated else "manual",
        "Set": application.set_name,
    }
    return {name: value for name, value in facts.items() if value}


def short(revisions: Iterable[str]) -> str:
    return ", ".join(each[:8] if len(each) == 40 else each for each in map(str, revisions))
