"""Flux: a Kustomization lists its objects in its status, and a HelmRelease drives a Helm release.

Once suspended, either lets go of its finalizer and deletes nothing.
"""

import re

from ebbtide.inventories import helm
from ebbtide.inventories.owner import PAUSER, Owner, Tool, field_switch, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model.errors import EbbtideError
from ebbtide.model.kinds import HELM_RELEASE
from ebbtide.model.objects import Obj, annotation, dig, labels_of, ref_of, tables, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.plan.changing.fields import managers

_GROUP = "kustomize.toolkit.fluxcd.io"
KUSTOMIZATION = Kind(_GROUP, "Kustomization")
_HELM_CHART = Kind("source.toolkit.fluxcd.io", "HelmChart")
_TOOLS = {KUSTOMIZATION: "flux", HELM_RELEASE: "helmrelease"}

_ENTRY = re.compile(r"([^_/]*)_([^/]+)_([^_/]*)_([^_/]+)")
_KEEP = {f"{_GROUP}/prune": "disabled", f"{_GROUP}/reconcile": "disabled", f"{_GROUP}/ssa": "ignore"}


def entries_of(kustomization: Obj) -> list[Ref]:
    inventory = dig(kustomization, "status.inventory") or {}
    entries = (inventory.get("entries") or []) if isinstance(inventory, dict) else None
    if not isinstance(entries, list):  # An inventory taken for empty would leave every object behind.
        raise _damaged(kustomization, "its entries are not a list")
    found = []
    for entry in entries:
        if not (parts := _ENTRY.fullmatch(text(entry, "id"))):
            raise _damaged(kustomization, f"the entry {text(entry, 'id')!r} is not NAMESPACE_NAME_GROUP_KIND")
        namespace, name, group, kind = parts.groups()
        found.append(Kind(group, kind).ref(namespace, name.replace("__", ":")))
    return found


def _damaged(kustomization: Obj, why: str) -> EbbtideError:
    return EbbtideError(
        f"the inventory of {ref_of(kustomization)} is damaged: {why}; "
        "have Flux reconcile it, or list the objects with -f"
    )


def _applied_by(obj: Obj) -> Ref:
    labels = labels_of(obj)
    return KUSTOMIZATION.ref(
        str(labels.get(f"{_GROUP}/namespace", "")), str(labels.get(f"{_GROUP}/name", ""))
    )


def _owner(place: Place, obj: Obj) -> Owner:
    ref = ref_of(obj)
    tool, title = _TOOLS[ref.kind], f"{ref.kind.name} {ref.namespace}/{ref.name}"
    needed = tuple(
        instance_of(tool, text(each, "namespace") or ref.namespace, text(each, "name"))
        for each in tables(obj, "spec.dependsOn")
    )
    instance = instance_of(tool, ref.namespace, ref.name)
    return Owner(place, instance, title, ref.namespace, keeps=keeps, records=[obj], depends_on=needed)


async def _kustomization(place: Place, obj: Obj) -> Owner:
    owner = _owner(place, obj)
    owner.bears = lambda _, member: _applied_by(member) == owner.head
    if dig(obj, "status.inventory") is None and text(obj, "status.lastAppliedRevision"):
        raise _damaged(obj, "it has been applied, yet status.inventory is missing")
    owner.admit(await place.live(entries_of(obj), owner.title))
    return owner


async def _helm_release(place: Place, obj: Obj) -> Owner:
    owner = _owner(place, obj)
    owner.children = list(filter(None, [await helm.named(place, *helm.stored_by(obj))]))
    for release in owner.children if dig(obj, "spec.uninstall.disableHooks") is True else ():
        release.hooks = []
    # Flux leaves the chart of a suspended release behind.
    namespace, _, name = text(obj, "status.helmChart").partition("/")
    if name == "-".join(ref_of(obj)[1:]) and (chart := await place.get(_HELM_CHART.ref(namespace, name))):
        owner.records.insert(0, chart)
    return owner


def _prunes(obj: Obj) -> bool:
    policy = text(obj, "spec.deletionPolicy") or "MirrorPrune"
    return dig(obj, "spec.prune") is True if policy == "MirrorPrune" else policy != "Orphan"


async def named(place: Place, namespace: str, name: str) -> Owner | None:
    ref = KUSTOMIZATION.ref(namespace, name)
    if (obj := await place.get(ref)) is None:
        return None
    if dig(obj, "spec.kubeConfig"):
        raise EbbtideError(f"{ref} applies to another cluster by spec.kubeConfig, which is not supported")
    if text(obj, "spec.deletionPolicy") == "Orphan":
        raise EbbtideError(f"{ref} has deletionPolicy Orphan, so its objects are to stay; change that first")
    owner = await _kustomization(place, obj)
    if not _prunes(obj):
        owner.notes.append(f"{owner.title} does not prune, but it is named outright, so its objects go")
    return owner


async def within(parent: Owner, ref: Ref, _: Obj) -> Owner | None:
    if (obj := await parent.place.get(ref)) is None:
        return None
    if dig(obj, "spec.kubeConfig"):
        parent.warnings.append(f"{ref} applies to another cluster, so its objects are left to Flux")
    elif dig(obj, "spec.suspend") is True and PAUSER not in managers(obj):
        flag = (
            f"--helm {'/'.join(helm.stored_by(obj))}"
            if ref.kind == HELM_RELEASE
            else f"--flux {ref.namespace}/{ref.name}"
        )
        parent.notes.append(f"{ref} is suspended, so its objects stay, as under Flux; {flag} would take them")
    elif text(obj, "spec.uninstall.deletionPropagation") == "orphan":
        raise EbbtideError(
            f"{ref} has uninstall.deletionPropagation orphan, which is not supported; change that first"
        )
    elif ref.kind == HELM_RELEASE:
        if dig(obj, "spec.uninstall.keepHistory") is True:
            parent.warnings.append(
                f"the history of {ref} goes too, since uninstall.keepHistory is not supported"
            )
        return await _helm_release(parent.place, obj)
    elif _prunes(obj):
        return await _kustomization(parent.place, obj)
    else:
        parent.notes.append(
            f"the objects of {ref} stay, as under Flux; --flux {ref.namespace}/{ref.name} would take them"
        )
    return None


def keeps(obj: Obj) -> str:
    for key, value in _KEEP.items():
        if value in (annotation(obj, key).strip().lower(), str(labels_of(obj).get(key, "")).lower()):
            return f"{key} is {value}"
    return ""


async def appliers(place: Place, ref: Ref, obj: Obj) -> list[Obj]:
    marked = _applied_by(obj)
    if not (marked.namespace and marked.name) or (kustomization := await place.get(marked)) is None:
        return []
    # Operators copy labels to what they make, so only the inventory can confirm them.
    listed = place.visit.once((place, marked), lambda: frozenset(entries_of(kustomization)))
    return [kustomization] if ref in listed else []


TOOL = Tool(
    "Flux Kustomization",
    "flux-system",
    named,
    within,
    lambda ref, _: ref.kind in _TOOLS,
    keeps,
    appliers,
    dict.fromkeys(_TOOLS, field_switch("suspend")),
)
