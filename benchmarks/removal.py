"""What removing one app costs among many, against the same cluster when it was empty.

    python benchmarks/removal.py [APPS] [ROUNDS]

Every app has four objects in one namespace, an Application and a record. The engine runs as it does in the
controller, on an indexed cache. Each time is from the start of planning until the operation has ended.
"""

import asyncio
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ebbtide.argo.install.objects import manifests
from ebbtide.engine import records
from ebbtide.kube import connect
from ebbtide.model.app import Delete, Sync
from ebbtide.model.finalizers import RESOURCES_FINALIZER
from ebbtide.model.kinds import DEPLOYMENT
from ebbtide.model.objects import ref_of
from ebbtide.model.record import Record
from ebbtide.sandbox import Sandbox
from support.indexing import application, four_objects, index, run
from support.kube import Kube
from support.objects import manifest, namespace_object, only
from support.planning import finalized


async def fill(client, count):
    discovery, numbers = await client.discover(), iter(range(count))

    async def work():
        for name in (f"app-{number}" for number in numbers):
            objects = four_objects("fleet", name)
            app = application(name, objects, "fleet", "argocd")
            for obj in objects:
                obj["metadata"] |= app.stamp(ref_of(obj))
            source = {"repoURL": "https://example.com/fleet.git", "path": f"apps/{name}"}
            spec = {"project": "default", "source": source, "destination": {"name": "in-cluster"}}
            parent = manifest("argoproj.io/v1alpha1", "Application", "argocd", name, spec=spec)
            for obj in (*objects, finalized(parent, RESOURCES_FINALIZER)):
                await client.create(discovery.find(ref_of(obj).kind), obj)
            await records.write(client, app, Record(objects=tuple(map(ref_of, objects))))

    await asyncio.gather(*(work() for _ in range(8)))
    # Until Kubernetes' own controllers have caught up, they would be what is measured.
    deployments = discovery.find(DEPLOYMENT)
    while not all(each["status"] for each in await client.list(deployments, "fleet")):
        await asyncio.sleep(10)


async def measure(kubeconfig, rounds):
    """The medians, in seconds by the clock and of Ebbtide's own processor time."""
    whole = application("probe", four_objects("fleet", "probe"), "fleet", "argocd")
    empty = application("probe", [], "fleet", "argocd")
    requests = {"drop": Delete(empty), "prune": Sync(empty, prune=True, allow_empty=True)}
    runs = {name: [] for name in requests}
    async with connect(kubeconfig) as client:
        await index(client)
        for _ in range(rounds):
            for name, request in requests.items():
                await run(client, Sync(whole, wait=False))
                began = time.monotonic(), time.process_time()
                await run(client, request)
                runs[name].append((time.monotonic() - began[0], time.process_time() - began[1]))
    return {name: [*map(statistics.median, zip(*found, strict=True))] for name, found in runs.items()}


async def compare(kubeconfig, count, rounds):
    before = await measure(kubeconfig, rounds)
    async with connect(kubeconfig) as client:
        await fill(client, count)
    for name, (clock, processor) in (await measure(kubeconfig, rounds)).items():
        alone, alone_processor = before[name]
        print(
            f"{name:<6}{alone:6.3f} s alone, {clock:6.3f} s among {count}: {clock / alone:4.2f}x"
            f"   (processor {alone_processor:.3f} s and {processor:.3f} s)"
        )


def main(count=10_000, rounds=9):
    with Sandbox() as sandbox, closing(Kube(sandbox)) as kube:
        kube.apply(
            [*only(manifests(), "CustomResourceDefinition"), *map(namespace_object, ("argocd", "fleet"))]
        )
        asyncio.run(compare(sandbox.kubeconfig, count, rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
