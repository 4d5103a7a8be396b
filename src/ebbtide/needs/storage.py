"""Pod to claim to volume to class, and on to the driver."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, annotation, dig, labels_of, table, text, texts, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import has_labels, selects
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import claim_names, is_history

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def needs(index: ObjectIndex) -> Iterator[Need]:
    for ref, template in index.templates.items():
        # A finished Pod counts too: Kubernetes protects a claim for as long as a Pod names it.
        if not is_history(index, ref):
            for name in claim_names(template):
                claim = kinds.CLAIM.ref(ref.namespace, name)
                yield Need(ref, claim, "claim", Strength.STORAGE, "mounts", holds=True)
    for ref, obj in index.of(kinds.STATEFUL_SET):
        for name in texts(obj, "spec.volumeClaimTemplates.spec.storageClassName"):
            yield Need(ref, kinds.STORAGE_CLASS.ref("", name), "class", Strength.CONFIG, "claims storage of")
    for claim, owner in _named_after_stateful_sets(index).items():
        yield Need(owner, claim, "stateful-claim", Strength.STORAGE, "mounts", Up.NOTHING, holds=True)
    for ref, obj in index.of(kinds.CLAIM):
        if volume := volume_of(index, ref):
            yield Need(ref, volume, "volume", Strength.STORAGE, "is bound to", holds=True)
        elif (selector := dig(obj, "spec.selector")) is not None:
            for volume, candidate in index.of(kinds.VOLUME):
                if selects(selector, labels_of(candidate)):
                    yield Need(ref, volume, "volume", Strength.STORAGE, "may bind")
        if storage_class := class_of(index, obj):
            yield Need(ref, storage_class, "class", Strength.CONFIG, "is of")
    for ref, obj in index.of(kinds.VOLUME):
        name = text(obj, "spec.storageClassName")
        yield Need(ref, kinds.STORAGE_CLASS.ref("", name), "class", Strength.CONFIG, "is of")
        if driver := text(obj, "spec.csi.driver"):
            yield Need(ref, kinds.CSI_DRIVER.ref("", driver), "driver", Strength.CONFIG, "is mounted by")
            for plugin in index.memoised(_node_plugins).get(driver, ()):
                yield Need(ref, plugin, "driver", Strength.CONFIG, "is unmounted by", Up.NOTHING)


def volume_of(index: ObjectIndex, claim: Ref) -> Ref | None:
    """The volume that the claim names, or else one that is reserved for it."""
    if name := text(index.objects[claim], "spec.volumeName"):
        return kinds.VOLUME.ref("", name)
    return index.memoised(_reserved).get(claim)


def reserved_for(volume: Obj) -> Ref:
    return kinds.CLAIM.ref(text(volume, "spec.claimRef.namespace"), text(volume, "spec.claimRef.name"))


def destroyed_with_claim(volume: Obj) -> bool:
    return text(volume, "spec.persistentVolumeReclaimPolicy") in ("Delete", "Recycle")


def goes_with_claim(volume: Obj) -> bool:
    """Whether something can be relied on to delete the volume once its claim has gone."""
    provisioned = annotation(volume, "pv.kubernetes.io/provisioned-by")
    return text(volume, "spec.persistentVolumeReclaimPolicy") == "Delete" and bool(provisioned)


def class_of(index: ObjectIndex, claim: Obj) -> Ref | None:
    name = dig(claim, "spec.storageClassName")
    if name is None:
        defaults = (
            ref for ref, obj in index.of(kinds.STORAGE_CLASS) if annotation(obj, _DEFAULT_CLASS) == "true"
        )
        return next(defaults, None)
    return kinds.STORAGE_CLASS.ref("", str(name)) if name else None


def stateful_claims(index: ObjectIndex) -> dict[Ref, Ref]:
    """Claims that a StatefulSet made, and that StatefulSet. Their names and labels tell."""
    return {
        claim: owner
        for claim, owner in _named_after_stateful_sets(index).items()
        if has_labels(
            labels_of(index.objects[claim]), table(index.objects[owner], "spec.selector.matchLabels")
        )
    }


def _named_after_stateful_sets(index: ObjectIndex) -> dict[Ref, Ref]:
    by_stem = {
        (ref.namespace, f"{template}-{ref.name}"): ref
        for ref, obj in index.of(kinds.STATEFUL_SET)
        for template in texts(obj, "spec.volumeClaimTemplates.metadata.name")
    }
    found = {}
    for ref, _ in index.of(kinds.CLAIM):
        stem, _, ordinal = ref.name.rpartition("-")
        if ordinal.isdigit() and (ref.namespace, stem) in by_stem:
            found[ref] = by_stem[ref.namespace, stem]
    return found


def _reserved(index: ObjectIndex) -> dict[Ref, Ref]:
    found = {}
    for ref, obj in index.of(kinds.VOLUME):
        claim = reserved_for(obj)
        # A volume that remembers an earlier claim of the same name is released, not reserved.
        if text(obj, "spec.claimRef.uid") in ("", uid_of(index.objects.get(claim, {}))):
            found[claim] = ref
    return found


def _node_plugins(index: ObjectIndex) -> dict[str, list[Ref]]:
    """DaemonSets by the driver they serve. They need no rights, but each has a socket named after it."""
    found = defaultdict(list)
    for ref, _ in index.of(kinds.DAEMON_SET):
        for path in texts(index.templates[ref], "spec.volumes.hostPath.path"):
            found[path.partition("/plugins/")[2].partition("/")[0]].append(ref)
    return found
