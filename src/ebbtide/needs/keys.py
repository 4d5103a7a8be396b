"""Index keys, by which the objects that may be party to a need are found without reading them all.

A key may find too much, since the rules judge what it finds. It must never find too little.
"""

from collections.abc import Iterator
from itertools import starmap
from sys import intern

from ebbtide.model import kinds
from ebbtide.model.objects import (
    Obj,
    annotation,
    dig,
    labels_of,
    owner_uids,
    table,
    tables,
    text,
    texts,
    uid_of,
)
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs import backends, made, pods, rbac, references, storage
from ebbtide.needs.addresses import services_named
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.declared import DELETE_AFTER, DEPENDS_ON, named_in
from ebbtide.needs.index import template_of
from ebbtide.needs.marks import lease_holder_names

ANY = "*"  # As a namespace, or as a resource.

_WORKLOAD_NAMES = frozenset(kind.name for kind in kinds.WORKLOADS)


def by_owner(uid: str) -> str:
    return intern(f"owner {uid}")


def by_namespace(namespace: str) -> str:
    return intern(f"namespace {namespace}")


def by_kind(kind: Kind, namespace: str) -> str:
    return intern(f"kind {kind.group}/{kind.name} {namespace}")


def by_mention(namespace: str, name: str) -> str:
    """What names an object of that name, of whatever kind, as seen from that namespace."""
    return intern(f"names {namespace}/{name}")


def by_claim(uid: str) -> str:
    """The volume that is bound to the claim."""
    return intern(f"claim {uid}")


def by_subject(name: str) -> str:
    """The bindings of an RBAC user or group."""
    return intern(f"binds {name}")


def by_writable(namespace: str, resource: str) -> str:
    """The roles that allow writing the resource, in whatever API group."""
    return intern(f"writes {namespace}/{resource}")


def by_pod_label(namespace: str, key: str, value: object) -> str:
    """The workloads whose Pods have the label, less those that another workload runs."""
    return intern(f"label {namespace}/{key}={value}")


def by_role_label(key: str, value: object) -> str:
    """The ClusterRoles that have the label, by which another may aggregate them."""
    return intern(f"role label {key}={value}")


def by_finalized(kind: Kind) -> str:
    """The objects of the kind that cannot go without a controller."""
    return intern(f"finalized {kind.group}/{kind.name}")


def by_made_for(namespace: str, name: str) -> str:
    """What a controller may have made for a resource of that name or UID, or has that name or UID itself."""
    return intern(f"made {namespace}/{name}")


def need_keys(ref: Ref, obj: Obj) -> list[str]:
    kind, here = ref.kind, ref.namespace
    keys = [by_namespace(here), by_kind(kind, here), *map(by_owner, owner_uids(obj))]
    keys += [by_mention(namespace, name) for namespace, name in names_in(ref, obj)]
    if awaits_controller(ref, obj):
        keys.append(by_finalized(kind))
    if kind not in kinds.CONFIG and made.may_be_made(ref, obj):
        keys += [by_made_for(*each) for each in (*made.within_name(ref), *names_in(ref, obj))]
        values = (value.rpartition("/")[2] for _, value in made.tags_of(obj))
        keys += [by_made_for(ANY, each) for each in (uid_of(obj), *made.uids_in(obj), *values)]
    if kind in kinds.WORKLOADS:
        if _WORKLOAD_NAMES.isdisjoint(texts(obj, "metadata.ownerReferences.kind")):
            keys += [by_pod_label(here, *label) for label in labels_of(template_of(ref, obj)).items()]
    elif kind in kinds.RBAC:
        keys += starmap(by_role_label, labels_of(obj).items() if kind == kinds.CLUSTER_ROLE else ())
        keys += map(by_subject, rbac.subjects_of(ref, obj))
        keys += [by_writable(here, each) for each in resources_allowed(obj, "create", "update", "patch")]
    elif kind == kinds.VOLUME and (uid := text(obj, "spec.claimRef.uid")):
        keys.append(by_claim(uid))
    return keys


def names_in(ref: Ref, obj: Obj) -> Iterator[tuple[str, str]]:
    """The namespace and name of all that the object names. It may also mean a cluster-scoped namesake."""
    here = ref.namespace
    if template := template_of(ref, obj):
        yield from ((here, name) for name in pods.names_in(ref, template))
        if _WORKLOAD_NAMES.isdisjoint(texts(obj, "metadata.ownerReferences.kind")):
            yield from (service[1:] for service in services_named(ref, template))
    elif ref.kind == kinds.LEASE:
        yield from ((here, name) for name in lease_holder_names(obj))
    elif ref.kind in rbac.BINDINGS:
        yield here, rbac.role_of(ref, obj).name
    elif ref.kind in kinds.REGISTRATIONS or ref.kind == kinds.CRD:
        yield from (service[1:] for service, _ in backends.services_called(ref, obj))
    elif ref.kind == kinds.ENDPOINT_SLICE:
        yield backends.service_of(ref, obj)[1:]
    elif ref.kind == kinds.SECRET and (account := annotation(obj, "kubernetes.io/service-account.name")):
        yield here, account
    elif ref.kind == kinds.VOLUME:
        yield storage.reserved_for(obj)[1:]
    for namespace, name in references.names_in(ref, obj):
        yield namespace or here or ANY, name
    for key in table(obj, "metadata.annotations").keys() & (DEPENDS_ON, DELETE_AFTER):
        yield from (named[1:] for named in named_in(obj, key)[0])


def resources_allowed(role: Obj, *verbs: str) -> set[str]:
    """The resources on which, or on whose subresources, the role allows one of the verbs."""
    if dig(role, "aggregationRule") and not role.get("rules"):  # Kubernetes has yet to copy its parts' rules.
        return {ANY}
    return {
        resource.partition("/")[0]
        for rule in tables(role, "rules")
        if not {ANY, *verbs}.isdisjoint(texts(rule, "verbs"))
        for resource in texts(rule, "resources")
    }
