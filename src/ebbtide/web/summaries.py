"""How an Application or a set stands, by its own status. Pure."""

from collections.abc import Iterable

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER
from ebbtide.argo.sets.applicationset import ROUTINE_CONDITIONS
from ebbtide.argo.status import listed
from ebbtide.controller.refreshes.policy import SUPERSEDED
from ebbtide.controller.store import MANAGER
from ebbtide.health import State
from ebbtide.model.applications import listed_ref
from ebbtide.model.objects import Obj, number, ref_of, table, tables, terminating, text
from ebbtide.model.refs import Ref, some
from ebbtide.sources.urls import shown
from ebbtide.web.picture import Node, Remark, Subject, remarks

_FAILED = ("Failed", "Error")
# What each condition is about, in the words of the page.
_TOPICS = {
    "ComparisonError": "Source",
    "InvalidSpecError": "Spec",
    "SyncError": "Sync",
    "DeletionError": "Deletion",
}
_MOST_CAUSES = 3


def health_of(app: Obj) -> str:
    return "Terminating" if terminating(app) else text(app, "status.health.status") or "Unknown"


def sync_of(app: Obj) -> str:
    return "Syncing" if app.get("operation") else text(app, "status.sync.status") or "Unknown"


def health_in(app: Obj, resource: Obj) -> str:
    """Argo CD 3 stores no object's health, so there only a healthy Application vouches for its objects."""
    unstored = text(app, "status.resourceHealthSource") and health_of(app) != State.HEALTHY
    return text(resource, "health.status") or (State.UNKNOWN if unstored else State.HEALTHY).value


def failures_of(obj: Obj) -> list[str]:
    """Why an Application's source, sync or health is failing, or a set's generation."""
    found = {
        text(each, "message"): _TOPICS.get(name, "Error")
        for name, each in _conditions(obj)
        if "Error" in name
    }
    state = table(obj, "status.operationState")
    if sync_has_failed(obj):
        results = tables(state, "syncResult.resources")
        refused = (each for each in results if each.get("status") == "SyncFailed")
        message = text(state, "message") or "it failed"
        if state.get("phase") == "Running" and not state.get("finishedAt"):  # The message is the retry's.
            message = f"it has failed, and retry {number(state, 'retryCount')} is under way: {message}"
        more = [
            f"{listed_ref(each)}: {text(each, 'message')}"
            for each in refused
            if text(each, "message") not in message
        ]
        if not any(message in said for said in found):
            found["; ".join([message, *more[:_MOST_CAUSES]])] = "Sync"
    failures = [f"{topic}: {message}" for message, topic in found.items()]
    if "template" not in table(obj, "spec") and health_of(obj) == State.DEGRADED:
        sick = (
            each for each in tables(obj, "status.resources") if text(each, "health.status") == State.DEGRADED
        )
        failures.append(degraded((listed_ref(each), text(each, "health.message")) for each in sick))
    return failures


def degraded(objects: Iterable[tuple[Ref, str]]) -> str:
    causes = [f"{ref} is degraded" + (message and f": {message}") for ref, message in objects]
    return f"Health: {some(causes, _MOST_CAUSES) or 'it is degraded, and its own page shows which object is'}"


def sync_has_failed(app: Obj) -> bool:
    """A sync that is being retried has. One that failed is history once another revision is in sync."""
    state = table(app, "status.operationState")
    if state.get("phase") == "Running":
        return number(state, "retryCount") > 0
    if state.get("phase") not in _FAILED or SUPERSEDED in tables(state, "operation.info"):
        return False
    sync, tried = table(app, "status.sync"), listed(state.get("syncResult"), "revision")
    return sync.get("status") != "Synced" or tried == listed(sync, "revision")


def _conditions(obj: Obj) -> list[tuple[str, Obj]]:
    """Those that hold and call for attention, each with its type."""
    holding = (each for each in tables(obj, "status.conditions") if each.get("status", "True") == "True")
    return [(text(each, "type"), each) for each in holding if text(each, "type") not in ROUTINE_CONDITIONS]


def remarks_of(obj: Obj) -> list[Remark]:
    """What its status says that is no failure: warnings, and an operation that is running."""
    found = []
    for name, each in _conditions(obj):
        if "Error" not in name:
            found += remarks("warning" if "Warning" in name else "progress", [text(each, "message")])
    state = table(obj, "status.operationState")
    if state.get("phase") in ("Running", "Terminating") and not sync_has_failed(obj):
        found += remarks("progress", [text(state, "message")])
    return found


def news_of(obj: Obj) -> list[Remark]:
    return remarks("error", failures_of(obj)) + remarks_of(obj)


def foreign_write(obj: Obj, field: str = "reconciledAt") -> str:
    """When its status was last written, if that field of it is another controller's than Ebbtide's."""
    writers = (each for each in tables(obj, "metadata.managedFields") if each.get("manager") != MANAGER)
    owners = (each for each in writers if f"f:{field}" in table(each, "fieldsV1.f:status"))
    return max((text(each, "time") for each in owners), default="")


def is_local(application: Application) -> bool:
    return (
        application.destination.name == LOCAL_NAME
        or application.destination.server.rstrip("/") == LOCAL_SERVER
    )


def node_of(app: Obj) -> Node:
    ref = ref_of(app)
    node = Node.of(ref, health_of(app).lower())
    node.sync, node.link = sync_of(app), str(Subject("application", ref.namespace, ref.name))
    return node


def destination_of(application: Application) -> str:
    place = application.destination
    cluster = place.name or shown(place.server).replace(LOCAL_SERVER, LOCAL_NAME)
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
