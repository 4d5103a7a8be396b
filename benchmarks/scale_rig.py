"""A fresh sandbox under Ebbtide's controller or the real Argo CD, and measuring what happens on it."""

import subprocess
import sys
import time
from contextlib import closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scale_watch import ApplicationWatch
from usage import mebibytes, processor_seconds, wait_quiet

from ebbtide.sandbox import Sandbox, argocd
from support.argocd import RealArgoCD, pinned_argocd
from support.argocd_server import RESOURCES, TREE, health, redis_of, stored
from support.controller import Controller, github_push
from support.kube import Kube
from support.objects import secret
from support.repositories import GitServer

PROGRESS_SECONDS = 15
WEBHOOK_SECRET = "benchmark"
ARGOCD_AT_ITS_BEST = {
    "ARGOCD_APPLICATION_CONTROLLER_STATUS_PROCESSORS": "50",
    "ARGOCD_APPLICATION_CONTROLLER_OPERATION_PROCESSORS": "25",
    "ARGOCD_K8S_CLIENT_QPS": "1000",
    "ARGOCD_K8S_CLIENT_BURST": "2000",
}


class Cost(NamedTuple):
    seconds: float
    processor: float  # The tool's own seconds, with those of the processes that it starts.


class FreshController(Controller):
    """Not forked from a warm process, so that its memory is all its own."""

    def __init__(self, kube, folder, profile):
        super().__init__(kube, folder, settings={"timeout.reconciliation": "180s"}, namespace="argocd")
        kube.apply(secret(self.namespace, "argocd-secret", **{"webhook.github.secret": WEBHOOK_SECRET}))
        self._profiler = ["-m", "cProfile", "-o", profile] if profile else []

    @cached_property
    def _listener(self):
        return super()._listener  # Found in the log, which is long by the time of a timed webhook.

    def _launch(self, arguments):
        with self.log_file.open("a") as log:
            return subprocess.Popen(
                [sys.executable, *self._profiler, "-m", "ebbtide", *arguments], stderr=log
            )


@contextmanager
def under_ebbtide(limit, profile=None, audit=False, redis=False):
    with (
        TemporaryDirectory() as folder,
        pinned_argocd() if redis else nullcontext(),
        Sandbox(audit=audit, argocd=[argocd.REDIS] * redis) as sandbox,
        closing(Kube(sandbox)) as kube,
    ):
        controller = FreshController(kube, Path(folder), profile)
        if redis:
            kube.apply(secret(controller.namespace, "argocd-redis", auth=sandbox.argocd.redis_password))
            controller.flags = ("--redis", sandbox.argocd.address(argocd.REDIS))
        controller.start()
        try:
            controller.http("/healthz")
            with _rig(controller, [controller.pid], limit) as rig:
                yield rig
        except BaseException:
            print(f"  The controller's log ends:\n{controller.log_file.read_text()[-2000:]}")
            raise
        finally:
            controller.stop()


@contextmanager
def under_argocd(limit):
    services = (argocd.REDIS, argocd.REPO_SERVER)
    with pinned_argocd(), Sandbox(argocd=services) as sandbox, closing(Kube(sandbox)) as kube:
        sandbox.argocd.start(*argocd.CONTROLLERS, environment=ARGOCD_AT_ITS_BEST)
        pids = [sandbox.pids[part] for part in (*services, *argocd.CONTROLLERS)]
        with _rig(RealArgoCD(kube), pids, limit) as rig:
            yield rig


@contextmanager
def _rig(tool, pids, limit):
    sandbox = tool.kube.sandbox
    sandbox.refresh_garbage_collector()  # It deletes a set's apps for Argo CD, so it must know their kind.
    with GitServer() as git, closing(ApplicationWatch(sandbox.kubeconfig, tool.namespace)) as watch:
        yield Rig(tool, pids, git, watch, limit)


class Rig:
    def __init__(self, tool, pids, git, watch, limit):
        self.tool, self.kube, self.git, self.watch = tool, tool.kube, git, watch
        self._pids, self._limit = pids, limit

    def processor(self):
        return processor_seconds(*self._pids)

    def memory(self, field="VmRSS"):
        return sum(mebibytes(pid, field) for pid in self._pids)

    def wait_quiet(self, limit=30):
        wait_quiet(*{*self._pids, *self.kube.sandbox.pids.values()}, limit=limit)

    def push(self, repository):
        assert self.tool.http("/api/webhook", *github_push(repository, WEBHOOK_SECRET))[0] == 200

    def measure(self, action, done, settling=30):
        """The time until `done()`. Processor time includes what the tool still does after that."""
        self.wait_quiet(settling)
        began, before = time.monotonic(), self.processor()
        action()
        while not self.watch.wait(done, min(PROGRESS_SECONDS, self._limit)):
            self._show_progress(time.monotonic() - began, self.processor() - before)
            if time.monotonic() - began > self._limit:
                raise TimeoutError(f"the limit of {self._limit:.0f} s has passed")
        seconds = time.monotonic() - began
        self.wait_quiet(settling)
        return Cost(seconds, self.processor() - before)

    def until_redis_shows(self, names):
        """Until each of those apps has its managed resources, and a tree with a healthy Deployment."""
        began, before, behind = time.monotonic(), self.processor(), list(names)
        with closing(redis_of(self.kube.sandbox.argocd)) as redis:
            while behind:
                tree, resources = (stored(redis, key + behind[-1]) for key in (TREE, RESOURCES))
                if resources and "Healthy" in map(health, tree["nodes"] if tree else ()):
                    behind.pop()
                elif time.monotonic() - began > self._limit:
                    raise TimeoutError(f"Redis lacks {behind[-1]}")
                else:
                    time.sleep(0.1)
        return Cost(time.monotonic() - began, self.processor() - before)

    def idle(self, seconds):
        began, before = time.monotonic(), self.processor()
        while (left := began + seconds - time.monotonic()) > 0:
            time.sleep(min(left, PROGRESS_SECONDS))
            self._show_progress(time.monotonic() - began, self.processor() - before)
        return Cost(time.monotonic() - began, self.processor() - before)

    def _show_progress(self, seconds, processor):
        """Fails if a process has died."""
        self.tool.check()
        self.kube.sandbox.check()
        pids = self.kube.sandbox.pids
        others = ", ".join(
            f"{part} {processor_seconds(pids[part]):.0f}"
            for part in ("kube-apiserver", "etcd", "kube-controller-manager")
        )
        print(
            f"  {seconds:5.0f} s: {len(self.watch.ready):,} of {len(self.watch.present):,} apps ready;"
            f" processor {processor:.0f} s; {self.memory():.0f} MiB, at most {self.memory('VmHWM'):.0f}"
            f" (since they started: {others}, benchmark {time.process_time():.0f} s)"
        )
