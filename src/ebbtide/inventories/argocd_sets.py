"""Argo CD's ApplicationSets, whose Applications name them as owner.

Argo CD has no way to pause a set. But a set whose template cannot be rendered creates, changes and deletes
nothing, so a first line that is not YAML is put into its `templatePatch`.
"""

from dataclasses import replace

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ORDERED_DELETION, PARAMETERS, ApplicationSet
from ebbtide.inventories import argocd
from ebbtide.inventories.owner import Owner, Switch, Tool, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import (
    Obj,
    dig,
    kind_of,
    labels_of,
    owner_uids,
    ref_of,
    table,
    tables,
    text,
    uid_of,
)
from ebbtide.model.refs import Ref

SET = SET_RESOURCE.kind

_FINALIZERS = (*argocd.FINALIZERS, ORDERED_DELETION)
_STOP = "] paused by ebbtide teardown, until this line is removed\n"


async def named(place: Place, namespace: str, name: str) -> Owner | None:
    obj = await place.get(SET.ref(namespace, name))
    return await _owner(place, obj, outright=True) if obj else None


async def within(parent: Owner, ref: Ref, _: Obj) -> Owner | None:
    obj = await parent.place.get(ref)
    return await _owner(parent.place, obj, outright=False) if obj else None


async def _owner(place: Place, obj: Obj, *, outright: bool) -> Owner:
    _, namespace, name = ref_of(obj)
    instance, title = instance_of("argocd-appset", namespace, name), f"ApplicationSet {namespace}/{name}"
    owner = Owner(place, instance, title, namespace, records=[obj], finalizers=_FINALIZERS)
    appset = ApplicationSet(obj)
    if problems := appset.strategy.deletion_problems:
        raise EbbtideError(f"{title} has no valid deletion order: {'; '.join(problems)}")
    owned = [
        each for each in await place.select(argocd.APPLICATION, namespace) if appset.uid in owner_uids(each)
    ]
    if owned and await _keeps_its_applications(place, appset, owned[0]):
        if not outright:
            raise EbbtideError(
                f"{title} is to keep its Applications, which Kubernetes would delete with it; "
                "take it out of its source and delete it with `kubectl delete --cascade=orphan` first, "
                f"or add --argocd-appset {namespace}/{name} to take them too"
            )
        owner.warnings.append(f"{title} would keep its Applications, but it is named outright, so they go")
    by_default = outright and not (
        appset.preserves_resources or dig(obj, "spec.template.metadata.finalizers")
    )
    for each in owned:
        child = await argocd.owner_of(place, each, cascade=by_default or Application(each, "").cascades)
        child.wave = -appset.strategy.deletion_step(labels_of(each))  # The highest wave goes first.
        owner.children.append(child)
    return owner


async def _keeps_its_applications(place: Place, appset: ApplicationSet, application: Obj) -> bool:
    """The controller's own policy may overrule the set's. Without a finalizer, neither counts."""
    if not appset.finalizers:
        return False
    home = await argocd.control_namespace(place, application)
    parameters = table(await place.get(kinds.CONFIG_MAP.ref(home, PARAMETERS)), "data")
    return replace(appset, parameters=parameters).keeps_its_applications


async def appliers(place: Place, ref: Ref, obj: Obj) -> list[Obj]:
    above = [each for each in tables(obj, "metadata.ownerReferences") if kind_of(each) == SET]
    found = [await place.get(SET.ref(ref.namespace, text(each, "name"))) for each in above]
    return [each for each in found if each and uid_of(each) in owner_uids(obj)]


def _pause(obj: Obj) -> Obj:
    patch = text(obj, "spec.templatePatch")
    return {} if patch.startswith(_STOP) else {"spec": {"templatePatch": _STOP + patch}}


def _resume(obj: Obj) -> Obj:
    return {"spec": {"templatePatch": text(obj, "spec.templatePatch").removeprefix(_STOP) or None}}


TOOL = Tool(
    "ApplicationSet",
    argocd.HOME,
    named,
    within,
    lambda ref, _: ref.kind == SET,
    appliers=appliers,
    switches={SET: Switch(_pause, _resume, "a line in spec.templatePatch that stops it generating")},
)
