"""One ApplicationSet of many Applications, up and down, beside the floor: the same writes from a bare client.

    python benchmarks/scale.py [APPS] [CHURN_ROUNDS]

The writes are counted in the API server's audit log. The floor repeats them app by app, 32 at a time.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ebbtide.argo.application import RESOURCE
from ebbtide.kube import Changed, Listed, connect
from ebbtide.model.objects import ref_of, text
from ebbtide.sandbox import Sandbox
from support.appsets import Set, send_webhook, set_manifest
from support.command import COMMAND
from support.controller import Controller
from support.installation import APPLICATION
from support.kube import EBBTIDE, Kube
from support.objects import config_map, deployment, manifest, namespace_object, secret
from support.repositories import GitServer

CHURNING = 25  # Apps that are replaced in each round.


class FreshController(Controller):
    """A process of its own making, so that its memory is all its own."""

    def start(self):
        command = [*COMMAND, "controller", "-n", self.namespace, "--listen", "0", "--cache", str(self._cache)]
        with self.log_file.open("a") as log:
            self._process = subprocess.Popen([*command, "--kubeconfig", self.kubeconfig], stderr=log)

    def memory(self, field):
        """In MiB, with its script workers."""
        pids = [self._process.pid]
        for pid in pids:
            for task in Path(f"/proc/{pid}/task").iterdir():
                pids += (task / "children").read_text().split()
        found = (re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in pids)
        return sum(int(each[1]) for each in found if each) / 1024

    def cpu(self):
        return sum(map(int, Path(f"/proc/{self._process.pid}/stat").read_text().split()[13:15])) / 100


def objects(namespace, name, value="1"):
    workload = deployment(namespace, name, account=name, config_maps=[name])
    workload["spec"]["replicas"] = 0
    account = manifest("v1", "ServiceAccount", namespace, name)
    return [account, secret(namespace, name), config_map(namespace, name, key=value), workload]


async def until(kubeconfig, namespace, wanted, revision=None):
    """Until exactly these Applications are there, all Synced and Healthy."""
    well = {}
    async with connect(kubeconfig, user_agent="benchmark") as client:
        async for event in client.watch(RESOURCE, namespace):
            for app in event.objects if isinstance(event, Listed) else [event.obj]:
                state = (
                    text(app, "status.sync.status"),
                    text(app, "status.health.status"),
                    "operation" in app,
                )
                current = revision in (None, text(app, "status.sync.revision"))
                well[ref_of(app).name] = state == ("Synced", "Healthy", False) and current
                if not isinstance(event, Listed | Changed):
                    del well[ref_of(app).name]
            if len(well) == len(wanted) and all(well.values()) and well.keys() == wanted:
                return


class Floor:
    """Each app's writes in a row, with bodies that the controller wrote."""

    def __init__(self, kube, samples, names):
        self._kubeconfig, self._samples, self._names, self._serial = (
            kube.sandbox.kubeconfig,
            samples,
            names,
            count(),
        )
        kube.apply([namespace_object("floor")])

    async def repeat(self, writes):
        async with connect(self._kubeconfig, user_agent="floor") as client:
            resources = {
                r.plural: r for r in (await client.discover()).preferred() if r.kind.group != "events.k8s.io"
            }
            # An object's own deletion comes last, and its creation first.
            kinds = sorted(
                (each for each in writes if each[1] in self._samples),
                key=lambda each: (each[0] == "delete", each[0] != "create"),
            )
            queue = iter(enumerate(self._names))

            async def work():
                for index, name in queue:
                    for verb, what in kinds:
                        total, apps = writes[verb, what], len(self._names)
                        for _ in range(total * (index + 1) // apps - total * index // apps):
                            await self._write(
                                client, resources[what.replace("records", "secrets")], verb, what, name
                            )

            began = time.monotonic()
            await asyncio.gather(*(work() for _ in range(32)))
            return time.monotonic() - began

    async def _write(self, client, resource, verb, what, name):
        serial = str(next(self._serial))
        name = {"events": f"event-{serial}", "records": f"record-{name}"}.get(what, name)
        metadata = {"name": name, "namespace": "floor", "annotations": {"serial": serial}}
        body = self._samples[what] | {"metadata": metadata}
        if what == "events":
            body["involvedObject"] = body["involvedObject"] | {"namespace": "floor"}
        if verb == "delete":
            await client.delete(resource, "floor", name)
        elif verb == "create":
            await client.create(resource, body)
        elif verb == "update":
            await client.patch(resource, "floor", name, body)
        else:
            await client.apply(resource, body, manager="floor")


class Bench:
    def __init__(self, kube, controller, repository, size):
        self.kube, self.controller, self.repository = kube, controller, repository
        self.names = [f"app-{number}" for number in range(size)]
        kube.apply([namespace_object("fleet")])
        repository.commit({f"{name}/app.yaml": objects("fleet", name) for name in self.names})

    def settle(self, names, revision=None):
        asyncio.run(until(self.kube.sandbox.kubeconfig, self.controller.namespace, set(names), revision))

    def timed(self, action):
        mark, began, cpu = self.kube.mark(), time.monotonic(), self.controller.cpu()
        action()
        seconds, cpu = time.monotonic() - began, self.controller.cpu() - cpu
        requests = [
            each for each in self.kube.requests(mark, agent=EBBTIDE) if not each.name.startswith("ebbtide-")
        ]
        writes = Counter(
            (w.verb, "records" if w.resource == "secrets" and w.name.startswith("ebbtide.") else w.resource)
            for w in requests
            if w.changes
        )
        return seconds, cpu, writes, len(requests)

    def create(self):
        generator = {
            "git": {"repoURL": self.repository.url, "revision": "main", "directories": [{"path": "*"}]}
        }
        body = set_manifest("fleet", self.repository.url, "fleet", generators=[generator])
        body["spec"]["template"]["metadata"] = {"name": "{{path}}"}
        body["spec"]["template"]["spec"]["source"]["path"] = "{{path}}"
        self.appset = Set(self.controller, body)
        self.settle(self.names)

    def delete(self):
        self.appset.delete()
        self.settle([])
        self.appset.wait_gone()

    def push(self, files):
        revision = self.repository.commit(files)
        send_webhook(
            self.controller,
            "push",
            {"ref": "refs/heads/main", "repository": {"clone_url": self.repository.url}},
        )
        self.settle(self.names, revision)

    def fetches(self):
        found = re.search(r'argocd_git_request_total\{.*"fetch"\} (\d+)', self.controller.http("/metrics")[1])
        return int(found[1])

    def one_commit(self):
        mark, before, name = self.kube.mark(), self.fetches(), self.names[0]
        seconds, *_ = self.timed(lambda: self.push({f"{name}/app.yaml": objects("fleet", name, "2")}))
        written = [w.target for w in self.kube.writes(mark, agent=EBBTIDE) if w.namespace == "fleet"]
        print(f"one commit: {self.fetches() - before} fetch, writes to {written}; all new in {seconds:.1f} s")

    def churn(self, rounds):
        """By the set's own generator and template, so that no commit makes the other apps look again."""
        memory = []
        for number in range(rounds):
            names = [f"churn-{number}-{index}" for index in range(CHURNING)]
            other = Set.of(
                self.controller, self.repository_for_churn, "fleet", {n: objects("fleet", n) for n in names}
            )
            self.settle([*self.names, *map(other.app, names)])
            other.delete()
            self.settle(self.names)
            memory.append(round(self.controller.memory("VmRSS")))
        print(f"MiB after each round of making and deleting {CHURNING} more apps: {memory}")

    def samples(self):
        home, name = self.controller.namespace, self.names[1]
        found = {f"{obj['kind'].lower()}s": obj for obj in objects("floor", name)}
        lease = self.kube.get("Lease", home, "ebbtide-controller")
        event = self.kube.request("GET", f"/api/v1/namespaces/{home}/events", limit=1)["items"][0]
        record = self.kube.list("Secret", home, labels=f"ebbtide.dev/app={name}")[0]
        app = self.kube.get(APPLICATION, home, name)
        return found | {
            "applications": app,
            "leases": lease,
            "records": record,
            "events": event | {"apiVersion": "v1", "kind": "Event"},
        }


def main(size=1000, rounds=20):
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox(audit=True) as sandbox,
        closing(Kube(sandbox)) as kube,
        GitServer() as git,
    ):
        controller = FreshController(kube, Path(folder), settings={"timeout.reconciliation": "180s"})
        bench = Bench(kube, controller, git.repository("fleet"), size)
        bench.repository_for_churn = git.repository("churn")
        with controller:
            controller.wait_logged("watching")
            up = bench.timed(bench.create)
            floor = Floor(kube, bench.samples(), bench.names)
            bench.one_commit()
            bench.churn(rounds)
            down, peak = bench.timed(bench.delete), controller.memory("VmHWM")
            controller.log_file.write_text("")
        print(f"{size} apps of four objects; peak memory {peak:.0f} MiB")
        for label, (seconds, cpu, writes, requests) in (("up", up), ("down", down)):
            least = asyncio.run(floor.repeat(writes))
            print(
                f"{label:<5}{seconds:6.1f} s, floor {least:5.1f} s: {seconds / least:.1f}x; CPU {cpu:.0f} s;",
                end=" ",
            )
            print(f"{writes.total()} writes in {requests} requests: {dict(writes)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
