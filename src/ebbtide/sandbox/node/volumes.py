"""What a Pod's volumes need before it can be scheduled, and before it can start."""

from collections.abc import Iterator

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import (
    Obj,
    annotation,
    dig,
    labels_of,
    table,
    tables,
    terminating,
    text,
    texts,
    uid_of,
)
from ebbtide.model.resources import CLAIMS, CONFIG_MAPS, SECRETS, STORAGE_CLASSES, VOLUMES
from ebbtide.model.selectors import selects
from ebbtide.plan.changing.quantities import amount
from ebbtide.sandbox.cluster import Cluster
from ebbtide.sandbox.node import NAME
from ebbtide.sandbox.node.hints import Obstacle

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def config_sources(volume: Obj) -> Iterator[tuple[Resource, str, bool]]:
    """Each ConfigMap and Secret that a volume mounts: its resource, its name, and whether it is optional."""
    for source in (volume, *tables(volume, "projected.sources")):
        for field, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS)):
            if reference := table(source, field):
                name = reference.get("name") or reference.get("secretName", "")
                yield resource, name, reference.get("optional", False)


async def missing_config(cluster: Cluster, pod: Obj) -> Obstacle | None:
    for volume in tables(pod, "spec.volumes"):
        for resource, name, optional in config_sources(volume):
            if not optional and not await cluster.get(resource, text(pod, "metadata.namespace"), name):
                return Obstacle(f'{resource.kind} "{name}" not found', [(resource, name)])
    return None


async def unbound_claim(cluster: Cluster, pod: Obj) -> Obstacle | None:
    """Also does the scheduler's part for claims that wait for their first consumer."""
    names = texts(pod, "spec.volumes.persistentVolumeClaim.claimName") + [
        f"{text(pod, 'metadata.name')}-{volume['name']}"
        for volume in tables(pod, "spec.volumes")
        if "ephemeral" in volume
    ]
    unbound = []
    for name in names:
        claim = await cluster.get(CLAIMS, text(pod, "metadata.namespace"), name)
        if claim is None or terminating(claim):
            state = "is being deleted" if claim else "not found"
            return Obstacle(f'PersistentVolumeClaim "{name}" {state}', [(CLAIMS, name)])
        if text(claim, "status.phase") != "Bound":
            unbound.append(claim)
    for claim in unbound:
        await _consume(cluster, claim)
    if not unbound:
        return None
    name = text(unbound[0], "metadata.name")
    topics = [(CLAIMS, name), (VOLUMES, ""), (STORAGE_CLASSES, "")]
    return Obstacle(f'PersistentVolumeClaim "{name}" is not bound', topics)


async def _consume(cluster: Cluster, claim: Obj) -> None:
    class_name = text(claim, "spec.storageClassName")
    if not class_name or text(claim, "spec.volumeName") or annotation(claim, SELECTED_NODE):
        return
    storage_class = await cluster.get(STORAGE_CLASSES, "", class_name)
    if text(storage_class, "volumeBindingMode") != "WaitForFirstConsumer":
        return
    volumes = [volume for volume in await cluster.list(VOLUMES) if fits(volume, claim)]
    if any(dig(volume, "spec.claimRef") for volume in volumes):
        return  # The volume controller completes a binding that one side already names.
    if volumes:
        smallest = min(volumes, key=lambda volume: amount(text(volume, "spec.capacity.storage")))
        metadata = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
        await cluster.amend(VOLUMES, smallest, {"metadata": metadata, "spec": {"claimRef": claim_ref(claim)}})
    elif text(storage_class, "provisioner") != "kubernetes.io/no-provisioner":
        await cluster.amend(CLAIMS, claim, {"metadata": {"annotations": {SELECTED_NODE: NAME}}})


def claim_ref(claim: Obj) -> Obj:
    identity = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}


def fits(volume: Obj, claim: Obj) -> bool:
    """Whether the volume suits the claim, and is free or reserved for it."""
    if (
        terminating(volume)
        or amount(text(volume, "spec.capacity.storage"))
        < amount(text(claim, "spec.resources.requests.storage"))
        or text(volume, "spec.volumeMode") != text(claim, "spec.volumeMode")
        or not set(texts(claim, "spec.accessModes")) <= set(texts(volume, "spec.accessModes"))
    ):
        return False
    if holder := table(volume, "spec.claimRef"):
        named = all(holder.get(field) == claim["metadata"][field] for field in ("namespace", "name"))
        return named and holder.get("uid") in (None, uid_of(claim))
    same_class = text(volume, "spec.storageClassName") == text(claim, "spec.storageClassName")
    return same_class and selects(table(claim, "spec.selector"), labels_of(volume))
