"""Owners that no tool keeps a record of: what some manifests name, and a whole Namespace."""

import hashlib
from collections.abc import Sequence

from ebbtide.inventories import helm
from ebbtide.inventories.owner import Owner, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError, InputError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, labels_of, ref_of, text, uid_of, version_of
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref, some
from ebbtide.plan.goals.discovery import explain_unknown, find_loosely
from ebbtide.plan.goals.hooks import runs_on_deletion
from ebbtide.plan.removing.targets import SYSTEM_NAMESPACES


def _of(owner: Owner, members: dict[Ref, Obj]) -> Owner:
    """With no marks to go by, each member is that very object."""
    owner.members = members
    owner.bears = lambda ref, obj: ref in members and uid_of(obj) == uid_of(members[ref])
    return owner


def source_instance(namespace: str, manifests: Sequence[Manifest]) -> str:
    """By names alone, which stay the same when a CRD has gone between two runs."""
    names = sorted(f"{text(each.body, 'kind')} {text(each.body, 'metadata.name')}" for each in manifests)
    return instance_of("source", namespace, hashlib.sha256("\n".join(names).encode()).hexdigest()[:8])


async def source(place: Place, namespace: str, manifests: Sequence[Manifest]) -> Owner:
    hooks = [each for each in manifests if runs_on_deletion(each.body)]
    entries, problems, unserved = [], [], set()
    for body, origin in ((each.body, each.origin) for each in manifests if not runs_on_deletion(each.body)):
        kind = kind_of(body)
        if resource := find_loosely(place.discovery, kind, version_of(body)) or place.discovery.find(kind):
            kind = resource.kind
        elif kind.built_in:
            problems.append(Problem(explain_unknown(place.discovery, kind, version_of(body)), origin))
        else:
            unserved.add(kind)
        if name := text(body, "metadata.name"):
            entries.append(place.locate(kind, text(body, "metadata.namespace") or namespace, name))
    if problems:
        raise InputError(problems)
    instance = source_instance(namespace, manifests)
    owner = _of(Owner(place, instance, "the source", namespace), await place.live(entries, "the source"))
    if unserved:
        owner.notes.append(f"the cluster does not serve {some(sorted(unserved))}, so it has none to delete")
    # With nothing left and nothing begun, this is a run after the last, and the hooks have already run.
    owner.hooks, owner.hooks_need_members = hooks, True
    for ref, obj in owner.members.items() if not place.visit.options.on("TakeOver") else ():
        if (release := helm.release_of(obj)) and await helm.history(place, *release):
            owner.shared[ref] = {instance_of("helm", *release): f"Helm release {'/'.join(release)}"}
    return owner


async def whole_namespace(place: Place, name: str) -> Owner | None:
    ref = kinds.NAMESPACE.ref("", name)
    if name in SYSTEM_NAMESPACES:
        raise EbbtideError(f"{ref} is one of Kubernetes' own Namespaces, which are never deleted")
    if (obj := await place.get(ref)) is None:
        return None
    owner = _of(Owner(place, instance_of("namespace", name, name), str(ref), name), {ref: obj})
    owner.options = ("Purge=true", "TakeOver=true")
    found = await place.scan({name}, place.every_kind_in([name]), owner.title, everywhere=False)
    owner.sweeps = {each: content for each, content in found.items() if each.namespace == name}
    if apps := [
        labels_of(content)[APP_LABEL]
        for content in owner.sweeps.values()
        if ref_of(content) == kinds.SECRET.ref(name, f"ebbtide.app.{labels_of(content).get(APP_LABEL)}")
    ]:
        raise EbbtideError(f"{ref} holds the record of app {some(apps)}; `ebbtide delete` that first")
    return owner
