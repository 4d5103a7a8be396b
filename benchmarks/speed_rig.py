"""Taking one tool through the life of an app: measuring each step, and checking that it was done."""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from speed_workloads import KINDS, with_one_change, write_chart

from ebbtide.kube import Client, load_credentials
from ebbtide.kube.transport import MAX_IN_FLIGHT
from ebbtide.model.objects import kind_of
from ebbtide.sandbox import Sandbox, binaries
from support.command import COMMAND
from support.kube import Kube
from support.objects import namespace_object

STEPS = FIRST, SAME, CHANGED, DELETE = "First sync", "Nothing changed", "One object changed", "Delete"
FLOOR = "floor"

# Each tool's program, how it syncs, and how it deletes.
TOOLS = {
    "Ebbtide": ("ebbtide", "sync app -f FILE --prune --no-wait", "delete app --yes"),
    "kubectl": ("kubectl", "apply --server-side -f FILE", "delete --wait=false -f FILE"),
    "Ebbtide, waiting": ("ebbtide", "sync app -f FILE --prune", "delete app --yes"),
    # As it comes, Helm holds itself to five requests a second while it waits, and takes minutes.
    "Helm": ("helm", "upgrade --install app CHART --wait --qps 10000", "uninstall app --wait --qps 10000"),
}

# Linux counts a parent's memory towards its child's peak, so a small process starts each command.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
began = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    processor: float  # Its own seconds on the processor.
    mebibytes: float
    server: float = 0  # The API server's seconds on the processor meanwhile.
    requests: float = 0
    writes: float = 0


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def run(*command):
    """What a whole process costs, from its start to its exit. It must succeed."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    ended = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert ended.returncode == 0, f"{command} failed:\n{ended.stderr}"
    return Cost(*map(float, ended.stdout.split()))


class App(NamedTuple):
    manifests: list
    file: Path


@contextmanager
def open_rig(scratch):
    with (
        Sandbox(audit=True) as sandbox,
        closing(Kube(sandbox)) as kube,
        closing(Floor(sandbox.kubeconfig)) as floor,
    ):
        os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
        yield Rig(kube, floor, scratch)


class Rig:
    def __init__(self, kube, floor, scratch):
        self.kube, self.floor, self._scratch = kube, floor, scratch
        self._numbers = count()

    def app(self, manifests):
        """The app before and after its one change."""
        return [
            App(each, write_chart(self._scratch / f"chart-{next(self._numbers)}", each))
            for each in (manifests, with_one_change(manifests))
        ]

    def namespace(self):
        name = f"bench-{next(self._numbers)}"
        self.kube.create(namespace_object(name))
        return name

    def life(self, tool, versions, steps=STEPS, before_deleting=lambda: None):
        """The cost of each step, in a new namespace."""
        namespace, costs, uids = self.namespace(), {}, None
        for step in steps:
            app = versions[step in (CHANGED, DELETE) and CHANGED in steps]
            if step == DELETE:
                before_deleting()
            self.settle()
            mark, before = self.kube.mark(), self._busy("kube-apiserver")
            cost = self._perform(tool, step, app, namespace)
            server = self._busy("kube-apiserver") - before
            agent = tool.partition(",")[0].lower()
            asked = [
                request for request in self.kube.requests(mark) if request.agent.lower().startswith(agent)
            ]
            asked = asked[MAX_IN_FLIGHT:] if tool == FLOOR else asked  # Those opened its connections.
            written = [request for request in asked if request.changes]
            costs[step] = cost._replace(server=server, requests=len(asked), writes=len(written))
            uids = self._check(tool, step, app, namespace, uids)
            if agent == "ebbtide" and step in (SAME, CHANGED):
                touched = [request for request in written if request.name.startswith("service-")]
                assert len(touched) == (step == CHANGED), f"{tool} wrote {touched}"
        return costs

    def settle(self):
        """Wait until the control plane has caught up, so that no tool pays for the one before it."""
        parts = ("kube-apiserver", "kube-controller-manager")
        for _ in range(600):
            before = self._busy(*parts)
            time.sleep(0.2)
            if self._busy(*parts) - before < 0.025:
                return

    def _busy(self, *parts):
        stats = (Path(f"/proc/{self.kube.sandbox.pids[part]}/stat").read_text() for part in parts)
        ticks = (int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:13])
        return sum(ticks) / os.sysconf("SC_CLK_TCK")

    def _perform(self, tool, step, app, namespace):
        if tool == FLOOR:
            return self.floor.perform(step, app.manifests, namespace)
        program, sync, delete = TOOLS[tool]
        arguments = (delete if step == DELETE else sync).split()
        paths = {"FILE": app.file, "CHART": app.file.parents[1]}
        start = COMMAND if program == "ebbtide" else [binaries.fetch(program)[program]]
        return run(*start, *(paths.get(word, word) for word in arguments), "--namespace", namespace)

    def _check(self, tool, step, app, namespace, uids):
        """The cluster holds just what it should, and a later sync has kept the objects of the first."""
        live = {
            (kind, obj["metadata"]["name"]): obj
            for kind in KINDS
            for obj in self.kube.list(kind, namespace)
            if obj["metadata"]["name"].startswith("service-")
        }
        wanted = (
            {} if step == DELETE else {(obj["kind"], obj["metadata"]["name"]): obj for obj in app.manifests}
        )
        assert live.keys() == wanted.keys(), f"{tool}, {step}: wrong are {live.keys() ^ wanted.keys()}"
        for key, obj in wanted.items():
            assert obj["kind"] != "ConfigMap" or live[key]["data"] == obj["data"], f"{tool}: {key} differs"
        found = {obj["metadata"]["uid"] for obj in live.values()}
        assert step in (FIRST, DELETE) or found == uids, f"{tool}, {step}: objects were replaced"
        if step == DELETE and tool.startswith("Ebbtide"):
            assert not self.kube.list("ReplicaSet", namespace), "Ebbtide left descendants behind"
        return found


class Floor:
    """The bare requests, from this process, over connections that are already open, 32 at a time."""

    def __init__(self, kubeconfig):
        self._runner = asyncio.Runner()
        self._client = Client(load_credentials(kubeconfig), user_agent=FLOOR)
        self._discovery = self._runner.run(self._client.discover())

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()

    def perform(self, step, manifests, namespace):
        self._all(self._client.version() for _ in range(MAX_IN_FLIGHT))
        began, before = time.monotonic(), time.process_time()
        if step == DELETE:
            self._all(
                self._client.delete(self._of(obj), namespace, obj["metadata"]["name"]) for obj in manifests
            )
        else:
            if step != FIRST:
                self._all(self._client.list(each, namespace) for each in set(map(self._of, manifests)))
            self.apply({FIRST: manifests, SAME: [], CHANGED: manifests[-1:]}[step], namespace)
        return Cost(time.monotonic() - began, time.process_time() - before, 0)

    def apply(self, manifests, namespace):
        placed = (obj | {"metadata": obj["metadata"] | {"namespace": namespace}} for obj in manifests)
        self._all(self._client.apply(self._of(obj), obj, manager=FLOOR) for obj in placed)

    def _of(self, obj):
        return self._discovery.find(kind_of(obj))

    def _all(self, calls):
        async def together():
            await asyncio.gather(*calls)

        self._runner.run(together())
