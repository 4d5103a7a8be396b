"""Holds as Kubernetes Events, one for each object. Replicas, `protect status` and `why` read them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from ebbtide.kube import Client
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, annotation, kind_of, labels_of, terminating, text, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.resources import EVENTS
from ebbtide.plan.holding.holds import OWN_LABEL
from ebbtide.tasks import gather

NAME = OWN_LABEL[1]

_USER = "ebbtide.dev/requested-by"
_LONGEST_MESSAGE = 1024  # Bytes. The API server takes no longer one.


class State(StrEnum):
    """The Event's reason."""

    HELD = "DeletionHeld"
    WARNED = "DeletionWouldBeHeld"
    LIFTED = "HoldLifted"


class Report(NamedTuple):
    ref: Ref
    api_version: str
    uid: str
    state: State
    holder: Ref
    holder_version: str
    message: str
    user: str
    at: str = ""  # When it was last written.

    def to_dict(self) -> Obj:
        about = {"object": self.ref.to_dict(), "holder": self.holder.to_dict()}
        return about | {"reason": self.message, "requestedBy": self.user, "lastSeen": self.at}


async def write(client: Client, report: Report, *, namespace_is_leaving: bool) -> None:
    """An Event lasts an hour from its last write, unless the cluster is set otherwise."""
    now = datetime.now(UTC)
    # Nothing can be created in a Namespace that is being deleted.
    namespace = (not namespace_is_leaving and report.ref.namespace) or "default"
    changing = {"lastTimestamp": now.strftime("%Y-%m-%dT%H:%M:%SZ"), "reason": report.state.value}
    event = changing | {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": f"{NAME}.{report.uid}",
            "namespace": namespace,
            "labels": dict([OWN_LABEL]),
            "annotations": {_USER: report.user},
        },
        "involvedObject": _reference(report.ref, report.api_version) | {"uid": report.uid},
        "related": _reference(report.holder, report.holder_version),
        "type": "Normal" if report.state is State.LIFTED else "Warning",
        "message": report.message.encode()[:_LONGEST_MESSAGE].decode(errors="ignore"),
        "source": {"component": NAME},
        # Only an Event with these may be in another namespace than its object.
        "eventTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "reportingComponent": NAME,
        "reportingInstance": NAME,
        "action": "Delete",
    }
    await client.apply(EVENTS, event, manager=NAME)


async def read(client: Client, namespace: str = "", uid: str = "") -> list[Report]:
    """The latest report on each object, less the holds on what has been deleted since."""
    fields = f"metadata.name={NAME}.{uid}" if uid else ""
    events = await client.list(EVENTS, namespace, labels="=".join(OWN_LABEL), fields=fields)
    latest = latest_reports(events)
    discovery = await client.discover() if latest else None

    async def stands(report: Report) -> bool:
        if report.state is not State.HELD:
            return report.state is State.WARNED
        resource = discovery.find(report.ref.kind) if discovery else None
        return resource is not None and await _is_there(client, resource, report)

    reports = sorted(latest.values())
    return [each for each, kept in zip(reports, await gather(map(stands, reports)), strict=True) if kept]


def latest_reports(events: Iterable[Obj]) -> dict[str, Report]:
    """By the UID of the object. Others' Events are passed over."""
    own = (each for each in events if OWN_LABEL in labels_of(each).items())
    known = (each for each in own if text(each, "reason") in tuple(State))
    return {r.uid: r for r in map(_report, sorted(known, key=lambda each: text(each, "eventTime")))}


async def _is_there(client: Client, resource: Resource, report: Report) -> bool:
    if client.cache.covers(*report.ref[:2]):  # The webhook itself has no right to `get`.
        entry = client.cache.get(report.ref)
        return entry is not None and entry.uid == report.uid and not terminating(entry.decode() or {})
    with tolerating(403):
        live = await client.get(resource, *report.ref[1:], metadata_only=True)
        return live is not None and uid_of(live) == report.uid and not terminating(live)
    return True


def _reference(ref: Ref, api_version: str) -> Obj:
    return {"apiVersion": api_version, "kind": ref.kind.name, "namespace": ref.namespace, "name": ref.name}


def _report(event: Obj) -> Report:
    about, holder = event.get("involvedObject", {}), event.get("related", {})
    return Report(
        kind_of(about).ref(text(about, "namespace"), text(about, "name")),
        text(about, "apiVersion"),
        text(about, "uid"),
        State(event["reason"]),
        kind_of(holder).ref(text(holder, "namespace"), text(holder, "name")),
        text(holder, "apiVersion"),
        text(event, "message"),
        annotation(event, _USER),
        text(event, "lastTimestamp"),
    )
