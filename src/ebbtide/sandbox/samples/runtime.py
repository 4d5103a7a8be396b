"""What every sample operator shares: its start-up, and the loop that keeps finalizers."""

import argparse
import asyncio
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, ref_of, terminating, text, texts
from ebbtide.sandbox.cloud import Cloud
from ebbtide.sandbox.cluster import Cluster, open_cluster, persist

Step = Callable[[Obj], Awaitable[None]]


class Sample(ABC):
    """An operator. Its name is its user agent, and so its field manager."""

    name: str

    def __init__(self, cluster: Cluster, options: argparse.Namespace, tasks: asyncio.TaskGroup) -> None:
        self.cluster = cluster
        self.options = options
        self.cloud = Cloud(Path(os.environ["SANDBOX_CLOUD"]))
        self.namespace = os.environ["POD_NAMESPACE"]
        self._tasks = tasks

    @abstractmethod
    def begin(self) -> None:
        """Spawn the operator's loops."""

    @classmethod
    def main(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--cleanup-seconds", type=float, default=0, help="how long each clean-up takes")
        options = parser.parse_args()

        async def run() -> None:
            async with (
                open_cluster(os.environ["KUBECONFIG"], cls.name) as cluster,
                asyncio.TaskGroup() as tasks,
            ):
                cls(cluster, options, tasks).begin()
                print("up", flush=True)

        asyncio.run(run())

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.create_task(work)

    def reconcile(self, resource: Resource, step: Step, namespace: str = "") -> None:
        """Run a step on each object's live state whenever it changes, until the step succeeds."""
        stale: dict[tuple[str, str], bool] = {}

        async def attempt(key: tuple[str, str]) -> None:
            stale[key] = False
            if obj := await self.cluster.get(resource, *key):
                await step(obj)

        async def work(key: tuple[str, str]) -> None:
            while stale[key]:
                await persist(lambda: attempt(key), str(resource.kind.ref(*key)))
            del stale[key]

        async def follow() -> None:
            async for obj, _ in self.cluster.watch(resource, namespace, metadata_only=True):
                key = text(obj, "metadata.namespace"), text(obj, "metadata.name")
                if key not in stale:
                    self.spawn(work(key))
                stale[key] = True

        self.spawn(follow())

    def finalize(
        self,
        resource: Resource,
        finalizer: str,
        provide: Step,
        clean_up: Step,
        ours: Callable[[Obj], bool] = lambda _: True,
    ) -> None:
        """Hold each object by a finalizer from before it is provided until after it is cleaned up."""

        async def step(obj: Obj) -> None:
            held = finalizer in texts(obj, "metadata.finalizers")
            if ours(obj) and not terminating(obj):
                await provide(await self.hold(resource, obj, finalizer))
            elif held:
                await asyncio.sleep(self.options.cleanup_seconds)
                # Reading again means that rights lost meanwhile stop the clean-up.
                if live := await self.cluster.get(resource, *ref_of(obj)[1:]):
                    await clean_up(live)
                    await self.release(resource, live, finalizer)
                    print(f"{ref_of(obj)}: cleaned up", file=sys.stderr)

        self.reconcile(resource, step)

    async def hold(self, resource: Resource, obj: Obj, finalizer: str) -> Obj:
        present = texts(obj, "metadata.finalizers")
        if finalizer in present:
            return obj
        return await self.cluster.amend(resource, obj, {"metadata": {"finalizers": [*present, finalizer]}})

    async def release(self, resource: Resource, obj: Obj, finalizer: str) -> None:
        present = texts(obj, "metadata.finalizers")
        if finalizer in present:
            present.remove(finalizer)
            await self.cluster.amend(resource, obj, {"metadata": {"finalizers": present}})

    async def report(self, resource: Resource, obj: Obj, obstacle: str = "") -> None:
        """Set the Ready condition, which is false while there is an obstacle."""
        generation = obj["metadata"]["generation"]
        ready = {
            "type": "Ready",
            "status": str(not obstacle),
            "reason": "Waiting" if obstacle else "Provisioned",
            "message": obstacle,
            "observedGeneration": generation,
        }
        if not any(ready.items() <= old.items() for old in obj.get("status", {}).get("conditions", [])):
            ready["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            await self.cluster.set_status(
                resource, obj, {"observedGeneration": generation, "conditions": [ready]}
            )


def owner_reference(obj: Obj) -> Obj:
    identity = {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        **identity,
        "controller": True,
        "blockOwnerDeletion": True,
    }
