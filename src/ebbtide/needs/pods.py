"""What a Pod, or anything that can start one, takes from other objects."""

import re
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, conditions, number, tables, text, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.index import ObjectIndex

PULLS_IMAGES = "pulls images with"
# Where config is named: the path to the reference, the kind it refers to, and its field with the name.
_IN_CONTAINER = (
    ("env.valueFrom.configMapKeyRef", kinds.CONFIG_MAP, "name"),
    ("env.valueFrom.secretKeyRef", kinds.SECRET, "name"),
    ("envFrom.configMapRef", kinds.CONFIG_MAP, "name"),
    ("envFrom.secretRef", kinds.SECRET, "name"),
)
_IN_VOLUME = (
    ("configMap", kinds.CONFIG_MAP, "name"),
    ("secret", kinds.SECRET, "secretName"),
    ("projected.sources.configMap", kinds.CONFIG_MAP, "name"),
    ("projected.sources.secret", kinds.SECRET, "name"),
    ("csi.nodePublishSecretRef", kinds.SECRET, "name"),
    ("azureFile", kinds.SECRET, "secretName"),
    *(
        (f"{plugin}.secretRef", kinds.SECRET, "name")
        for plugin in ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
    ),
)
_CLASSES = (("spec.priorityClassName", kinds.PRIORITY_CLASS), ("spec.runtimeClassName", kinds.RUNTIME_CLASS))


def needs(index: ObjectIndex) -> Iterator[Need]:
    for ref, template in index.templates.items():
        if is_history(index, ref):
            for kind, name, _, _ in _config(template):
                config = kind.ref(ref.namespace, name)
                yield Need(ref, config, "history", Strength.REFERENCE, "would roll back to", Up.NOTHING)
        elif not has_finished(ref, index.objects[ref]):
            for kind, name, verb, required in _config(template):
                strength = Strength.CONFIG if required else Strength.REFERENCE
                yield Need(ref, kind.ref(ref.namespace, name), "config", strength, verb, holds=True)
            account = account_of(ref, template)
            yield Need(
                ref, account, "account", Strength.RUNS_WITH, "runs as", holds=account.name != "default"
            )
            for path, kind in _CLASSES:
                if name := text(template, path):
                    yield Need(ref, kind.ref("", name), "pod-class", Strength.CONFIG, "runs with", holds=True)


def names_in(ref: Ref, template: Obj) -> list[str]:
    """The names of all that the template takes from other objects."""
    names = [name for _, name, _, _ in _config(template)]
    names += [name for path, _ in _CLASSES if (name := text(template, path))]
    return [*names, *claim_names(template), account_of(ref, template).name]


def config_maps_of(ref: Ref, template: Obj) -> list[Ref]:
    named = (name for kind, name, _, _ in _config(template) if kind == kinds.CONFIG_MAP)
    return [kinds.CONFIG_MAP.ref(ref.namespace, name) for name in dict.fromkeys(named)]


def claim_names(template: Obj) -> list[str]:
    return texts(template, "spec.volumes.persistentVolumeClaim.claimName")


def account_of(ref: Ref, template: Obj) -> Ref:
    name = text(template, "spec.serviceAccountName") or text(template, "spec.serviceAccount")
    return kinds.SERVICE_ACCOUNT.ref(ref.namespace, name or "default")


def containers_of(template: Obj) -> Iterator[Obj]:
    for path in ("spec.initContainers", "spec.containers", "spec.ephemeralContainers"):
        yield from tables(template, path)


def program_names(ref: Ref, template: Obj) -> set[str]:
    """What a workload's field manager may be called. By default that is the name of its program."""
    names = {ref.name, account_of(ref, template).name}
    for container in containers_of(template):
        paths = (*texts(container, "name"), *texts(container, "image"), *texts(container, "command")[:1])
        names.update(map(program_in, paths))
    return names


def program_in(path: str) -> str:
    """The last part of an image's name or a file's, without any version."""
    return re.split("[:@]", path.rpartition("/")[2])[0].lower()


def has_finished(ref: Ref, obj: Obj) -> bool:
    if ref.kind == kinds.POD:
        return text(obj, "status.phase") in ("Succeeded", "Failed")
    return ref.kind == kinds.JOB and any(
        condition.get("type") in ("Complete", "Failed") and condition.get("status") == "True"
        for condition in conditions(obj)
    )


def is_history(index: ObjectIndex, ref: Ref) -> bool:
    """Whether the object is an old template, which starts Pods only after a rollback."""
    obj = index.objects[ref]
    if ref.kind == kinds.REPLICA_SET:
        return bool(tables(obj, "metadata.ownerReferences")) and number(obj, "spec.replicas", 1) == 0
    if ref.kind == kinds.CONTROLLER_REVISION:
        # Below its partition, a StatefulSet goes on starting Pods from its current revision.
        return not any(
            number(index.objects[owner], "spec.updateStrategy.rollingUpdate.partition")
            and text(index.objects[owner], "status.currentRevision") == ref.name
            for owner in index.owners(ref)
        )
    return False


def _config(template: Obj) -> Iterator[tuple[Kind, str, str, bool]]:
    """Each ConfigMap and Secret that a template names: kind, name, verb, and whether it is required."""
    for holders, places, verb in (
        (containers_of(template), _IN_CONTAINER, "reads"),
        (tables(template, "spec.volumes"), _IN_VOLUME, "mounts"),
    ):
        for holder in holders:
            for path, kind, field in places:
                for reference in tables(holder, path) if path.partition(".")[0] in holder else ():
                    yield kind, text(reference, field), verb, reference.get("optional") is not True
    for name in texts(template, "spec.imagePullSecrets.name"):
        yield kinds.SECRET, name, PULLS_IMAGES, True
