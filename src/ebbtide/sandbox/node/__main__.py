"""The node's process: `python -m ebbtide.sandbox.node SETTINGS`."""

import asyncio
import itertools
import signal
import sys
from pathlib import Path

import msgspec

from ebbtide.model.objects import Obj, uid_of
from ebbtide.model.resources import NODES, PODS
from ebbtide.sandbox.cluster import Cluster, open_cluster, persist
from ebbtide.sandbox.node import NAME
from ebbtide.sandbox.node.hints import Hints
from ebbtide.sandbox.node.pod import PodWorker
from ebbtide.sandbox.node.settings import Settings


async def main(settings: Settings) -> None:
    # Endpoints refuse loopback, so Pods get addresses from a range that is reserved for documentation.
    addresses = itertools.cycle(f"192.0.2.{host}" for host in range(1, 255))
    workers: dict[str, PodWorker] = {}
    async with open_cluster(settings.kubeconfig, "sandbox-node") as cluster, asyncio.TaskGroup() as tasks:
        await persist(lambda: _register(cluster), "registering")
        hints = Hints(cluster, tasks)
        async for pod, gone in cluster.watch(PODS):
            uid = uid_of(pod)
            if uid not in workers:
                workers[uid] = PodWorker(pod, next(addresses), cluster, hints, settings)
                tasks.create_task(workers[uid].run())
            workers[uid].observe(pod, gone)
            if gone:
                del workers[uid]


async def _register(cluster: Cluster) -> None:
    labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    node: Obj = {
        "metadata": {"name": NAME, "labels": labels},
        "status": {"conditions": [{"type": "Ready", "status": "True", "reason": "StandIn"}]},
    }
    await cluster.ensure(NODES, node)


if __name__ == "__main__":
    # asyncio answers an interrupt by cancelling every task, which stops and reaps the operators.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        asyncio.run(main(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Settings)))
    except KeyboardInterrupt:
        sys.exit(0)
