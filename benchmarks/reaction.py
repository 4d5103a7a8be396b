"""How soon the controller acts on a change, beside a bare client that only watches and patches.

Both ends of each time are read from the API server's audit log, except that a webhook's starts as it is sent.
"""

import asyncio
import multiprocessing
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from pathlib import Path

from ebbtide.kube import Changed, connect
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.sandbox import Sandbox
from support.appsets import Set, steps
from support.controller import Controller, github_push
from support.installation import CASCADE
from support.kube import AGENT, EBBTIDE, Kube
from support.objects import config_map, namespace_object, secret
from support.repositories import GitServer, hung_repository

CONFIG_MAPS = Resource(kinds.CONFIG_MAP, "v1", "configmaps", namespaced=True)
OBJECTS, IDLE_SECONDS, SECRET = 10, 10, "benchmark"
SETS = {
    "set": {},
    "set with finalizer": {"strategy": {"deletionOrder": "Custom", "deletionSteps": steps("a b", "c d")}},
    "set, generator hung": {"ignoreApplicationDifferences": [{"jsonPointers": ["/metadata", "/spec"]}]},
}


def echo(kubeconfig):
    """The floor: undo each edit as soon as a watch tells of it."""

    async def follow():
        async with connect(kubeconfig, user_agent="floor") as client:
            async for event in client.watch(CONFIG_MAPS, "floor"):
                if isinstance(event, Changed) and event.obj.get("data") == {"key": "edited"}:
                    await client.patch(CONFIG_MAPS, "floor", "c0", {"data": {"key": "value"}})

    asyncio.run(follow())


def received(request):
    return datetime.fromisoformat(request.received).timestamp()


class Bench:
    def __init__(self, kube, controller, git):
        self.kube, self.controller, self.git = kube, controller, git
        self.times = defaultdict(
            list
        )  # By change, the seconds to the first write and to the first that counts.

    def note(self, change, mark, namespace, agent=EBBTIDE, began=None, counts=bool):
        writes = self.kube.writes(mark)
        began = began or next(received(write) for write in writes if write.agent == AGENT)
        own = [w for w in writes if w.agent.startswith(agent) and w.name != "ebbtide-controller"]
        own = [write for write in own if received(write) > began and counts(write)]
        effect = next(write for write in own if write.namespace == namespace)
        self.times[change].append((received(own[0]) - began, received(effect) - began))

    def quiet(self):
        """Lets the last change's bookkeeping end, so that none of it passes for a reaction."""
        time.sleep(0.7)
        return self.kube.mark()

    def edit(self, namespace, value):
        self.kube.patch("ConfigMap", namespace, "c0", {"data": {"key": "edited"}})
        self.until_it_is(namespace, value)

    def until_it_is(self, namespace, value):
        self.kube.wait_until(lambda: self.kube.get("ConfigMap", namespace, "c0")["data"]["key"] == value)

    def deploy(self, name):
        repository = self.git.repository(name)
        self.kube.apply([namespace_object(name)])
        repository.commit({"app.yaml": [config_map(name, f"c{index}") for index in range(OBJECTS)]})
        self.controller.wait_settled(self.controller.deploy(repository, name, name))
        return repository

    def round(self, name):
        """A new app each time, since healing the same one again is slowed on purpose."""
        repository = self.deploy(name)
        changed = [config_map(name, f"c{index}", key="new") for index in range(OBJECTS)]
        revision = repository.commit({"app.yaml": changed})
        mark, began = self.quiet(), time.time()
        self.controller.http("/api/webhook", *github_push(repository, SECRET))
        self.controller.wait_settled(name, revision)
        self.note("signed webhook", mark, name, began=began)

        mark = self.quiet()
        self.edit(name, "new")
        self.controller.wait_settled(name)
        self.note("hand edit", mark, name)

        mark = self.quiet()
        self.controller.delete(name)
        self.note("deletion", mark, name)

        for change in SETS:
            self.set_round(change, f"{name}-{change.split()[-1]}")

        mark = self.kube.mark()
        self.edit("floor", "value")
        self.note("bare client", mark, "floor", agent="floor")

    def set_round(self, change, name):
        """From deleting a set of four apps to the first that is marked, and to the first object deleted."""
        self.kube.apply([namespace_object(name)])
        tiers = {tier: [config_map(name, tier)] for tier in "abcd"}
        appset = Set.of(self.controller, self.git.repository(name), name, tiers, **SETS[change]).settled(4)
        with hung_repository() as url:
            if "finalizer" in change:
                finalizers = [*appset.obj["metadata"]["finalizers"], CASCADE]
                self.kube.patch(*appset.where, {"metadata": {"finalizers": finalizers}})
            if "hung" in change:
                appset.change(
                    generators=[{"git": {"repoURL": url, "revision": "main", "directories": [{"path": "*"}]}}]
                )
            mark = self.quiet()
            appset.delete()
            appset.wait_gone()
        self.note(change, mark, name, counts=lambda write: write.verb == "delete")

    def idle_writes(self):
        mark = self.quiet()
        time.sleep(IDLE_SECONDS)
        return [write for write in self.kube.writes(mark, agent=EBBTIDE) if write.resource != "leases"]

    def report(self):
        medians = {
            change: [statistics.median(column) for column in zip(*times, strict=True)]
            for change, times in self.times.items()
        }
        floor = medians["bare client"][0]
        print(f"  {'median':<20}{'first write':>22}{'first write to objects':>26}")
        for change, pair in medians.items():
            first, effect = (f"{1000 * seconds:.0f} ms {seconds / floor:6.1f}x" for seconds in pair)
            print(f"  {change:<20}{first:>22}{effect:>26}")
        return medians


def measure_reactions(rounds):
    """By change, the median seconds to the first write, and to the first to the app's objects."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox(audit=True) as sandbox,
        closing(Kube(sandbox)) as kube,
        GitServer() as git,
    ):
        controller = Controller(kube, Path(folder), settings={"timeout.reconciliation": "0"})
        shared = secret(controller.namespace, "argocd-secret", **{"webhook.github.secret": SECRET})
        kube.apply([shared, namespace_object("floor"), config_map("floor", "c0")])
        floor = multiprocessing.get_context("spawn").Process(target=echo, args=[str(sandbox.kubeconfig)])
        floor.start()
        try:
            controller.start()
            bench = Bench(kube, controller, git)
            bench.deploy("resident")
            for index in range(rounds):
                bench.round(f"app-{index}")
            medians = bench.report()
            controller.configure()  # Polling each second, which must write nothing either.
            print(f"  Writes in {IDLE_SECONDS} idle seconds, Leases aside: {len(bench.idle_writes())}")
            return medians
        finally:
            floor.kill()
            controller.stop()
