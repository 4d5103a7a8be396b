"""What is kept of each object in the cluster, and under which keys it is found."""

from sys import intern
from typing import NamedTuple

from ebbtide.kube import Entry
from ebbtide.kube.informer import compressed
from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import (
    Obj,
    dig,
    labels_of,
    owner_uids,
    resource_version_of,
    table,
    tables,
    terminating,
    text,
    texts,
    uid_of,
)
from ebbtide.model.refs import Ref
from ebbtide.model.writers import finalizer_writer, outline, status_writers
from ebbtide.needs import keys, rbac
from ebbtide.needs.addresses import services_in
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.index import template_of
from ebbtide.needs.pods import account_of
from ebbtide.needs.storage import goes_with_claim, reserved_for
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.plan.holding.holds import setting_of

AGGREGATING = "aggregating"  # The key of the ClusterRoles that are made of others.

_METADATA = ("name", "namespace", "uid", "labels", "finalizers", "ownerReferences", "deletionTimestamp")
_LONGEST_ANNOTATION = 1024  # Characters. A longer one is a document, and names nothing.
_LONGEST_SETTINGS = 64 * 1024  # Likewise for a value in a ConfigMap, such as a dashboard.


class Note(NamedTuple):
    """What the search for holders goes by, so that it decodes no body."""

    users: tuple[str, ...] = ()  # Keys that find what needs the object without naming it.
    likeness: str = ""  # Of a finalized object. Those with the same one have the same controller.
    subjects: tuple[str, ...] = ()  # The keys of a workload's bindings.
    role: Ref | None = None  # Of a binding.
    writes: frozenset[str] = frozenset()  # The resources that a role allows writing, or a webhook intercepts.
    claim: Ref | None = None  # Of a volume that is deleted with it.
    owned: bool = False
    terminating: bool = False


_PLAIN = Note()


def by_selector(namespace: str, key: str, value: object) -> str:
    """The Services whose selector begins with that label."""
    return intern(f"selects {namespace}/{key}={value}")


def by_name_anywhere(name: str) -> str:
    """What names an object of that name from within a namespace, and so may mean a cluster-scoped one."""
    return intern(f"names {name}")


def by_protected_config(namespace: str) -> str:
    """What asks, in a namespace or as that Namespace, that config stay while Pods use it."""
    return intern(f"protects config {namespace}")


def by_intercepted(resource: str) -> str:
    """The webhook configurations that are asked about the resource, in whatever API group."""
    return intern(f"intercepts {resource}")


def by_claim_stem(namespace: str, stem: str) -> str:
    """The StatefulSets whose claims have that name, before their ordinal."""
    return intern(f"claims {namespace}/{stem}")


def note_of(entry: Entry | None) -> Note:
    return entry.note if entry and isinstance(entry.note, Note) else _PLAIN


def entry_of(ref: Ref, obj: Obj) -> Entry:
    body = _trimmed(ref, obj)
    found = keys.need_keys(ref, body)
    if ref.kind == kinds.CONFIG_MAP:
        found += [keys.by_mention(*service[1:]) for service in services_in(ref, body)]
    elif ref.kind == kinds.SERVICE and (selector := table(body, "spec.selector")):
        found.append(by_selector(ref.namespace, *min(selector.items())))
    elif dig(body, "aggregationRule") and ref.kind == kinds.CLUSTER_ROLE:
        found.append(AGGREGATING)
    elif ref.kind in kinds.WEBHOOKS:
        found += map(by_intercepted, _intercepted(body))
    elif ref.kind == kinds.STATEFUL_SET:
        templates = texts(body, "spec.volumeClaimTemplates.metadata.name")
        found += (by_claim_stem(ref.namespace, f"{each}-{ref.name}") for each in templates)
    elif ref.namespace and ref.kind not in kinds.WORKLOADS:
        found += [by_name_anywhere(name) for _, name in keys.names_in(ref, body)]
    if setting_of(body) == "config":
        found.append(by_protected_config(ref.namespace or ref.name))
    note = _note(ref, body)
    version, unique = resource_version_of(obj), tuple(dict.fromkeys(found))
    return Entry(ref, uid_of(obj), version, compressed(body), unique, None if note == _PLAIN else note)


def _note(ref: Ref, obj: Obj) -> Note:
    note = Note(owned=bool(owner_uids(obj)), terminating=terminating(obj))
    if awaits_controller(ref, obj):
        marks = [(each, finalizer_writer(obj, each)) for each in added_finalizers(obj)]
        volume = [text(obj, path) for path in ("spec.csi.driver", "spec.storageClassName")]
        note = note._replace(likeness=intern(str((marks, status_writers(obj), volume))))
    if ref.kind in kinds.WORKLOADS and not (note.owned and ref.kind in (kinds.POD, kinds.REPLICA_SET)):
        template = template_of(ref, obj)
        services = tuple(by_selector(ref.namespace, *label) for label in labels_of(template).items())
        subjects = tuple(map(keys.by_subject, rbac.subject_names(account_of(ref, template))))
        return note._replace(users=services, subjects=subjects)
    if ref.kind == kinds.CLAIM:
        return note._replace(users=(by_claim_stem(ref.namespace, ref.name.rpartition("-")[0]),))
    if ref.kind == kinds.VOLUME and goes_with_claim(obj):
        return note._replace(claim=reserved_for(obj))
    if ref.kind in rbac.BINDINGS:
        accounts = (each.split(":") for each in rbac.subjects_of(ref, obj))
        users = (keys.by_mention(*parts[2:]) for parts in accounts if len(parts) == 4)
        return note._replace(users=tuple(users), role=rbac.role_of(ref, obj))
    if ref.kind in kinds.RBAC:
        parts = (AGGREGATING,) if ref.kind == kinds.CLUSTER_ROLE and labels_of(obj) else ()
        return note._replace(users=parts, writes=frozenset(keys.resources_allowed(obj, *rbac.WRITE)))
    return note._replace(writes=_intercepted(obj)) if ref.kind in kinds.WEBHOOKS else note


def _intercepted(configuration: Obj) -> frozenset[str]:
    return frozenset(each.partition("/")[0] for each in texts(configuration, "webhooks.rules.resources"))


def _trimmed(ref: Ref, obj: Obj) -> Obj:
    """What the rules read. The rest is large, secret, or changes all the time."""
    metadata = {key: obj["metadata"][key] for key in _METADATA if key in obj["metadata"]}
    metadata["annotations"] = {
        key: value
        for key, value in table(obj, "metadata.annotations").items()
        if key != LAST_APPLIED and len(value) <= _LONGEST_ANNOTATION
    }
    metadata["managedFields"] = [
        {key: entry[key] for key in ("manager", "operation", "subresource") if key in entry}
        | {"fieldsV1": outline(entry)}
        for entry in tables(obj, "metadata.managedFields")
    ]
    body = {key: value for key, value in obj.items() if key not in ("status", "binaryData")} | {
        "metadata": metadata
    }
    match ref.kind:
        case kinds.POD:
            body["status"] = {"phase": text(obj, "status.phase")}
        case kinds.JOB:
            body["status"] = {"conditions": tables(obj, "status.conditions")}
        case kinds.CRD:
            body["spec"] = {"conversion": table(obj, "spec.conversion")}
        case kinds.LEASE:
            body["spec"] = {"holderIdentity": text(obj, "spec.holderIdentity")}
        case kinds.APPLICATION if isinstance(operation := obj.get("operation"), dict):
            # While it syncs, what is out of sync tells a prune that makes way from one that can wait.
            unsynced = [each for each in tables(obj, "status.resources") if each.get("status") == "OutOfSync"]
            compared = {key: dig(obj, f"status.sync.{key}") for key in ("revision", "revisions")}
            body["operation"] = operation | {"outOfSync": unsynced, "compared": compared}
        case kinds.CONFIG_MAP:
            short = {
                key: value for key, value in table(obj, "data").items() if len(value) <= _LONGEST_SETTINGS
            }
            services = dict.fromkeys(services_in(ref, {"data": short}))
            body["data"] = {"addresses": "\n".join(f"{each.name}.{each.namespace}.svc" for each in services)}
    return body
