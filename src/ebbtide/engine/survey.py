"""The wider reading that any removal calls for: descendants, strangers, and whoever still needs what goes."""

from collections.abc import Collection, Mapping, Sequence, Set
from itertools import starmap

from ebbtide.engine.narrowing import Narrowing, watch_populous
from ebbtide.engine.reader import Reader, read
from ebbtide.kube.listing import Keep
from ebbtide.model import kinds
from ebbtide.model.compaction import Compactor
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import tolerating
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.objects import Obj, every, owner_uids, ref_of, table, tables, text, texts, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.writers import outline
from ebbtide.needs.companions import called_by, finalized_by
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.keys import by_finalized
from ebbtide.needs.pods import config_maps_of
from ebbtide.plan.goals.goal import Goal
from ebbtide.tasks import gather


async def survey(reader: Reader, goals: Sequence[Goal], going: Collection[Ref], *, has_rules: bool) -> None:
    """Read all that is in the namespaces concerned, cluster-scoped, or of a custom kind.

    Built-in kinds in other namespaces are read only when something reaches that far. So is bookkeeping,
    unless the user has declared rules, which may be about anything. Of a populous kind that the cache
    indexes, only the neighbourhood of what goes is read.
    """
    namespaces = {ref.name if ref.kind == kinds.NAMESPACE else ref.namespace for ref in going} - {""}
    resources = [
        r
        for r in reader.discovery.preferred()
        if {"list", "delete"} <= r.verbs and r.kind not in kinds.EVENTS
    ]
    wide = any(not ref.namespace and ref.kind != kinds.NAMESPACE for ref in going)
    runs_things = any(ref.kind in kinds.WORKLOADS or ref.kind == kinds.NAMESPACE for ref in going)
    far_reaching = {kinds.ROLE_BINDING} if runs_things else set()
    if any(ref.kind == kinds.NAMESPACE for ref in going):  # It can own objects in other namespaces.
        far_reaching.add(kinds.CLAIM)

    async def read_crds() -> None:
        if runs_things or any(ref.kind == kinds.SERVICE for ref in going):
            await _read_converted_crds(reader)

    everywhere = {
        r: wide or not r.kind.built_in or r.kind in far_reaching
        for r in resources
        if wide or has_rules or r.kind not in kinds.BOOKKEEPING
    }
    narrowing = Narrowing(reader, goals, going)
    await narrowing.read(everywhere, namespaces, read_crds)
    if not wide and _reaches_further(reader, namespaces, runs_things):
        await narrowing.read(dict.fromkeys(resources, True), namespaces)
    watch_populous(reader, resources, min(namespaces, default=""))
    if owned := _owned_namespaces(reader.objects, set(going), namespaces):
        await survey(reader, goals, [*going, *owned], has_rules=has_rules)
    elif runs_things or any(ref.kind == kinds.SERVICE for ref in going):
        await _read_settings_of_controllers(reader, goals)


async def _read_settings_of_controllers(reader: Reader, goals: Sequence[Goal]) -> None:
    """Lists give only the metadata of ConfigMaps, but those of controllers may have addresses in them."""
    resource, asked = reader.discovery.find(kinds.CONFIG_MAP), set[Ref]()
    if resource is None or not any(starmap(awaits_controller, reader.objects.items())):
        return
    index = ObjectIndex(reader.objects, reader.discovery, tracking=goals[0].app.policy.tracking)
    controllers = sorted({ref for workloads, _ in finalized_by(index) for ref in workloads})
    while unread := {
        ref
        for workload in (*controllers, *called_by(index, controllers))
        for ref in config_maps_of(workload, index.templates.get(workload, {}))
        if ref in reader.objects and "data" not in reader.objects[ref] and ref not in asked
    }:
        asked |= unread
        for ref, found in zip(
            unread, await gather(_try_reading(reader, resource, ref) for ref in unread), strict=True
        ):
            if found and uid_of(found) == uid_of(reader.objects[ref]):
                reader.objects[ref] = reader.objects[ref] | {"data": table(found, "data")}


async def _try_reading(reader: Reader, resource: Resource, ref: Ref) -> Obj | None:
    with tolerating(403):
        return await read(reader.client, resource, ref, cached=reader.cached)
    return None


def _owned_namespaces(objects: Mapping[Ref, Obj], going: Set[Ref], namespaces: Set[str]) -> list[Ref]:
    """Further Namespaces that the garbage collector may take along, whose contents must be read too."""
    owned = [
        r for r, obj in objects.items() if r.kind == kinds.NAMESPACE and r not in going and owner_uids(obj)
    ]
    by_uid = {uid_of(obj): ref for ref, obj in objects.items()} if owned else {}
    groups = {ref.name.partition(".")[2] for ref in going if ref.kind == kinds.CRD}

    def may_go(start: Ref) -> bool:
        line = [start]
        for ref in line:
            owners = [by_uid.get(uid) for uid in owner_uids(objects[ref])]
            if None in owners or ref in going or ref.namespace in namespaces or ref.kind.group in groups:
                return True
            line += [owner for owner in owners if owner and owner not in line]
        return False

    return list(filter(may_go, owned))


def for_removal(earlier: Mapping[Ref, Obj], *, has_rules: bool) -> Keep:
    """A removal asks who wrote an object, but hardly which fields. What has not changed is held only once."""
    compact = Compactor()

    def keep(obj: Obj) -> Obj:
        known, version = earlier.get(ref := ref_of(obj), {}), "metadata.resourceVersion"
        if ref.kind == kinds.APPLICATION and not has_rules:  # Status is most of it, and tells of no need.
            obj.pop("status", None)
        if known.keys() == obj.keys() and text(known, version) == text(obj, version):
            return known
        for entry in tables(obj, "metadata.managedFields") if ref.kind != kinds.CRD else ():
            entry["fieldsV1"] = outline(entry)
        return compact(obj)

    return keep


async def _read_converted_crds(reader: Reader) -> None:
    """Another app's CRD may call a conversion webhook that is going. Its managed fields tell."""
    resource = reader.discovery.find(kinds.CRD)
    calling = [
        ref
        for ref, obj in reader.objects.items()
        if ref.kind == kinds.CRD
        and "spec" not in obj
        and every(obj, "metadata.managedFields.fieldsV1.f:spec.f:conversion.f:webhook")
    ]
    await gather(reader.read_object(resource, ref) for ref in calling if resource)


def _reaches_further(reader: Reader, namespaces: Set[str], runs_things: bool) -> bool:
    """Whether an object here has its controller elsewhere, or a workload here has rights elsewhere."""
    for resource in reader.discovery.preferred():  # The cache knows of those that were left unread.
        if not resource.kind.built_in or resource.kind == kinds.CLAIM:
            if any(reader.population(resource, namespace) for namespace in namespaces):
                return True
        elif any(
            ref.namespace in namespaces for ref in reader.client.cache.find(by_finalized(resource.kind))
        ):
            return True
    for ref, obj in reader.objects.items():
        if ref.namespace in namespaces:
            if not ref.kind.built_in or ref.kind == kinds.CLAIM or added_finalizers(obj):
                return True
        elif (
            runs_things
            and ref.kind in kinds.RBAC
            and not namespaces.isdisjoint(texts(obj, "subjects.namespace"))
        ):
            return True
    return False
