"""Provisions and deletes volumes, by the protocol of the CSI external-provisioner."""

import argparse
import asyncio
from pathlib import Path

from ebbtide.model.objects import Obj, annotation, terminating, text, texts, uid_of
from ebbtide.model.resources import CLAIMS, STORAGE_CLASSES, VOLUMES
from ebbtide.sandbox.cluster import NotYet
from ebbtide.sandbox.node.volumes import SELECTED_NODE, claim_ref
from ebbtide.sandbox.samples.runtime import Sample

FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


class CsiDriver(Sample):
    name = "sample-csi-driver"

    def begin(self) -> None:
        self.reconcile(CLAIMS, self.provision)
        self.reconcile(VOLUMES, self.reclaim)

    async def provision(self, claim: Obj) -> None:
        driver = self.options.driver
        wanted = annotation(claim, "volume.kubernetes.io/storage-provisioner") == driver
        if not wanted or terminating(claim) or text(claim, "spec.volumeName"):
            return
        storage_class = await self.cluster.get(STORAGE_CLASSES, "", text(claim, "spec.storageClassName"))
        if storage_class is None:
            raise NotYet("its StorageClass is missing")
        if storage_class["volumeBindingMode"] == "WaitForFirstConsumer" and not annotation(
            claim, SELECTED_NODE
        ):
            return
        self.reach_pool()
        name = f"pvc-{uid_of(claim)}"
        disk = f"Disk/{claim['metadata']['namespace']}/{claim['metadata']['name']}/{uid_of(claim)[:8]}"
        policy = storage_class["reclaimPolicy"]
        finalizers = [FINALIZER] if policy == "Delete" else []
        volume = {
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: driver}, "finalizers": finalizers},
            "spec": {
                "accessModes": claim["spec"]["accessModes"],
                "capacity": {"storage": text(claim, "spec.resources.requests.storage")},
                "claimRef": claim_ref(claim),
                "csi": {"driver": driver, "volumeHandle": disk},
                "persistentVolumeReclaimPolicy": policy,
                "storageClassName": text(claim, "spec.storageClassName"),
                "volumeMode": text(claim, "spec.volumeMode"),
            },
        }
        self.cloud.create(disk)
        await self.cluster.ensure(VOLUMES, volume)

    async def reclaim(self, volume: Obj) -> None:
        if annotation(volume, PROVISIONED_BY) != self.options.driver:
            return
        if text(volume, "spec.persistentVolumeReclaimPolicy") != "Delete":
            await self.release(VOLUMES, volume, FINALIZER)
        elif text(volume, "status.phase") != "Released":
            if not terminating(volume):
                await self.hold(VOLUMES, volume, FINALIZER)
        elif FINALIZER in texts(volume, "metadata.finalizers") or not terminating(volume):
            await asyncio.sleep(self.options.cleanup_seconds)
            name = volume["metadata"]["name"]
            if await self.cluster.get(VOLUMES, "", name):
                self.reach_pool()
                self.cloud.delete(text(volume, "spec.csi.volumeHandle"))
                await self.cluster.delete(VOLUMES, volume)
            if left := await self.cluster.get(VOLUMES, "", name):
                await self.release(VOLUMES, left, FINALIZER)

    def reach_pool(self) -> None:
        """Disks live in the cloud resource that the mounted connection Secret names."""
        if self.options.pool_volume:
            pool = Path("volumes", Path(self.options.pool_volume).name, "id").read_text(encoding="utf-8")
            if not self.cloud.exists(pool):
                raise NotYet(f"{pool} does not exist in the cloud")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", required=True)
    parser.add_argument("--pool-volume", help="the Pod's volume that holds a connection Secret")
    CsiDriver.main(parser)
