"""Helm: a release is its revisions, each a Secret or ConfigMap that holds the rendered manifests."""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterator

import msgspec

from ebbtide.inventories.owner import Owner, Tool, instance_of
from ebbtide.inventories.place import Place
from ebbtide.model import kinds
from ebbtide.model.annotations import (
    HELM_HOOK,
    HELM_RELEASE_NAME,
    HELM_RELEASE_NAMESPACE,
    HELM_WEIGHT,
    helm_keeps,
)
from ebbtide.model.errors import ClusterError, EbbtideError, InputError, Origin
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, annotation, kind_of, labels_of, ref_of, table, tables, text
from ebbtide.model.refs import Ref
from ebbtide.plan.removing.targets import HELM_KEEPS
from ebbtide.sources import documents

_PREFIX = "sh.helm.release.v1."
_GZIP = b"\x1f\x8b\x08"
_MOST_UNPACKED = 64 * 1024 * 1024
_DELETE_EVENTS = ("pre-delete", "post-delete")
# By status, the delete hooks that `helm uninstall` has already seen through.
_SPENT = {"uninstalling": ("pre-delete",), "uninstalled": _DELETE_EVENTS}


class _Hook(msgspec.Struct):
    manifest: str
    events: list[str] | None = None
    weight: int = 0


class _Info(msgspec.Struct):
    status: str = "unknown"


class Revision(msgspec.Struct):
    name: str
    namespace: str
    info: _Info
    manifest: str = ""
    hooks: list[_Hook] | None = None

    def __repr__(self) -> str:  # Manifests may be Secrets.
        return f"Revision({self.name})"


def decode(stored: Obj) -> Revision:
    """No error quotes the content, which may hold Secrets."""
    ref = ref_of(stored)
    try:
        packed = base64.b64decode(text(stored, "data.release"), validate=True)
        packed = base64.b64decode(packed) if ref.kind == kinds.SECRET else packed
        if packed.startswith(_GZIP):
            unpacker = zlib.decompressobj(wbits=31)
            packed = unpacker.decompress(packed, _MOST_UNPACKED)
            if not unpacker.eof:
                raise _damaged(ref, "it is cut short, or unpacks to over 64 MiB")
        return msgspec.json.decode(packed, type=Revision)
    except (ValueError, RecursionError, zlib.error, msgspec.DecodeError):
        raise _damaged(ref, "its key `release` is not a release in base64, gzip and JSON") from None


def _damaged(ref: Ref, why: str) -> EbbtideError:
    return EbbtideError(f"Helm's record {ref} is damaged: {why}; restore it, or list the objects with -f")


def objects_in(manifest: str, stored: Ref) -> Iterator[Obj]:
    try:
        found = documents(manifest.encode(), str(stored))
    except InputError as error:
        line = (error.problems[0].origin or Origin("")).line
        raise _damaged(stored, f"line {line} of a manifest is not valid YAML") from None
    for value, origin in found:
        for obj in (
            tables(value, "items") if text(value, "kind").endswith("List") and "items" in value else [value]
        ):
            name = text(obj, "metadata.name") or text(obj, "metadata.generateName")
            if not (name and text(obj, "apiVersion") and text(obj, "kind")):
                raise _damaged(stored, f"the object at line {origin.line} lacks an apiVersion, kind or name")
            yield obj


def _number(stored: Obj) -> int:
    number = ref_of(stored).name.rpartition(".v")[2]
    if not number.isdecimal():
        raise _damaged(ref_of(stored), "its name does not end in a revision number")
    return int(number)


def is_record(ref: Ref, obj: Obj) -> bool:
    return ref.kind in kinds.CONFIG and ref.name.startswith(_PREFIX) and labels_of(obj).get("owner") == "helm"


async def history(place: Place, namespace: str, name: str) -> list[Obj]:
    """Oldest first, as metadata. Helm's own variable says which storage to look in first."""
    first, second = kinds.SECRET, kinds.CONFIG_MAP
    if os.environ.get("HELM_DRIVER", "").strip().lower() in ("configmap", "configmaps"):
        first, second = second, first
    for kind in (first, second):
        found = await place.select(kind, namespace, f"owner=helm,name={name}", metadata_only=True)
        if found := [obj for obj in found if is_record(ref_of(obj), obj)]:
            return sorted(found, key=_number)
    return []


async def named(place: Place, namespace: str, name: str) -> Owner | None:
    stored_revisions = await history(place, namespace, name)
    if not stored_revisions:
        return None
    # An upgrade that failed, or is pending, leaves objects of each revision since the last good one.
    revisions: dict[Ref, Revision] = {}
    for ref in map(ref_of, reversed(stored_revisions)):
        if (stored := await place.get(ref)) is None:
            raise ClusterError(f"{ref} went while it was being read; is Helm at work on the release?")
        revisions[ref] = decode(stored)
        if revisions[ref].name != name:
            raise _damaged(ref, "it holds another release")
        if revisions[ref].info.status in ("deployed", "uninstalled"):
            break
    head, latest = next(iter(revisions.items()))

    def bears(_: Ref, obj: Obj) -> bool:
        return release_of(obj) == (latest.namespace, name)

    title = f"Helm release {namespace}/{name}"
    owner = Owner(
        place, instance_of("helm", namespace, name), title, namespace, bears=bears, records=stored_revisions
    )
    owner.keeps = keeps
    entries = {
        _located(place, obj, revision): obj
        for ref, revision in reversed(revisions.items())
        for obj in objects_in(revision.manifest, ref)
    }
    owner.admit(await place.live(entries, title))
    # Helm reads its policy from the manifest, whatever has become of the live annotation.
    owner.kept = {ref: HELM_KEEPS for ref in owner.members if helm_keeps(entries[ref])}
    owner.hooks = list(delete_hooks(latest, head))
    if latest.info.status.startswith("pending-"):
        owner.warnings.append(
            f"{title} is {latest.info.status}: make sure that no helm is still at work on it"
        )
    homes = {
        labels_of(obj).get(f"{kinds.HELM_RELEASE.group}/namespace") for obj in owner.members.values()
    } - {None}
    owner.driven_by = [
        each
        for each in await place.everywhere(
            kinds.HELM_RELEASE, str(min(homes, key=str, default=namespace)), sure=bool(homes)
        )
        if stored_by(each) == (namespace, name) and not table(each, "spec.kubeConfig")
    ]
    return owner


def release_of(obj: Obj) -> tuple[str, str] | None:
    """The namespace and name of the release whose marks the object bears."""
    marks = annotation(obj, HELM_RELEASE_NAMESPACE), annotation(obj, HELM_RELEASE_NAME)
    return marks if all(marks) and labels_of(obj).get("app.kubernetes.io/managed-by") == "Helm" else None


def stored_by(helm_release: Obj) -> tuple[str, str]:
    """The namespace and name under which Flux has Helm store a HelmRelease."""
    ref, target = ref_of(helm_release), text(helm_release, "spec.targetNamespace")
    name = text(helm_release, "spec.releaseName") or "-".join(filter(None, (target, ref.name)))
    if len(name) > 53:
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    installed = [text(each, "name") for each in tables(helm_release, "status.history")]
    storage = text(helm_release, "status.storageNamespace") or text(helm_release, "spec.storageNamespace")
    return storage or ref.namespace, next(filter(None, installed), name)


def _located(place: Place, obj: Obj, revision: Revision) -> Ref:
    namespace = text(obj, "metadata.namespace") or revision.namespace
    return place.locate(kind_of(obj), namespace, text(obj, "metadata.name"))


def delete_hooks(revision: Revision, stored: Ref) -> Iterator[Manifest]:
    """The delete hooks as Helm understood them, to which annotations for Argo CD mean nothing."""
    due = [event for event in _DELETE_EVENTS if event not in _SPENT.get(revision.info.status, ())]
    for hook in revision.hooks or ():
        events = [event for event in due if event in (hook.events or ())]
        for obj in objects_in(hook.manifest, stored) if events else ():
            annotations = {
                key: value
                for key, value in table(obj, "metadata.annotations").items()
                if not str(key).startswith("argocd.argoproj.io/")
            }
            annotations |= {HELM_HOOK: ",".join(events), HELM_WEIGHT: str(hook.weight)}
            namespace = text(obj, "metadata.namespace") or revision.namespace
            metadata = {**obj["metadata"], "namespace": namespace, "annotations": annotations}
            yield Manifest({**obj, "metadata": metadata}, Origin(str(stored)))


async def within(parent: Owner, ref: Ref, obj: Obj) -> Owner | None:
    return await named(parent.place, ref.namespace, str(labels_of(obj).get("name", "")))


def keeps(obj: Obj) -> str:
    return HELM_KEEPS if helm_keeps(obj) else ""


TOOL = Tool("Helm release", "", named, within, is_record, keeps)
