"""One Pod's life on the node, from scheduling to removal."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress

from ebbtide.model.objects import Obj, dig, number, ref_of, tables, terminating, text, uid_of
from ebbtide.model.resources import PODS
from ebbtide.sandbox.cluster import Cluster, persist
from ebbtide.sandbox.node import NAME, status
from ebbtide.sandbox.node.behaviour import Behaviour, behaviour_of
from ebbtide.sandbox.node.hints import Hints
from ebbtide.sandbox.node.program import Program, command_for
from ebbtide.sandbox.node.settings import Settings
from ebbtide.sandbox.node.volumes import missing_config, unbound_claim
from ebbtide.sandbox.samples import IMAGE_PREFIX, SAMPLES

_KILLED = 137


class PodWorker:
    def __init__(self, pod: Obj, address: str, cluster: Cluster, hints: Hints, settings: Settings) -> None:
        self._pod = pod
        self._address = address
        self._cluster = cluster
        self._hints = hints
        self._settings = settings
        self._label = f"Pod {text(pod, 'metadata.namespace')}/{text(pod, 'metadata.name')}"
        self._program: Program | None = None
        self._gone = False
        self._changed = asyncio.Event()

    def observe(self, pod: Obj, gone: bool) -> None:
        self._pod, self._gone = pod, gone
        self._changed.set()
        self._changed = asyncio.Event()

    async def run(self) -> None:
        life = asyncio.create_task(persist(self._live, self._label))
        try:
            await self._until(lambda: self._gone or terminating(self._pod))
            life.cancel()
            await asyncio.wait([life])
            await self._terminate()
        finally:
            life.cancel()
            if self._program:
                await self._program.stop(grace=0)

    async def _live(self) -> None:
        await self._until(lambda: not dig(self._pod, "spec.schedulingGates"))
        await self._schedule()
        await self._hints.overcome(
            lambda: missing_config(self._cluster, self._pod),
            lambda why: self._report(status.waiting(self._pod, "ContainerCreating", why)),
        )
        if mistake := self._behaviour.mistake:
            await self._report(status.waiting(self._pod, "CreateContainerConfigError", mistake))
            await self._until(lambda: not self._behaviour.mistake)
        for container in tables(self._pod, "spec.containers"):
            image = container["image"]
            if command := command_for(image, self._settings.images):
                return await self._supervise(Program(self._pod, container, command, self._settings))
            if image.startswith(IMAGE_PREFIX):
                why = f"{image} is not a sample; the samples are {', '.join(SAMPLES)}"
                return await self._report(status.waiting(self._pod, "ErrImagePull", why))
        return await self._pretend()

    async def _schedule(self) -> None:
        await self._hints.overcome(
            lambda: unbound_claim(self._cluster, self._pod),
            lambda why: self._report(status.unscheduled(self._pod, why)),
        )
        if not text(self._pod, "spec.nodeName"):
            namespace, name = text(self._pod, "metadata.namespace"), text(self._pod, "metadata.name")
            binding = {"metadata": {"name": name, "uid": uid_of(self._pod)}, "target": {"name": NAME}}
            await self._cluster.post(PODS, namespace, name, "binding", binding)

    async def _pretend(self) -> None:
        """Act as if the containers ran."""
        policy = text(self._pod, "spec.restartPolicy")
        await self._await_readiness()
        if policy != "Always" and self._behaviour.complete_after:
            await self._report(status.running(self._pod, self._address, ready=True))
            await self._dwell(lambda: self._behaviour.complete_after)
        if self._behaviour.fail and policy != "Never":
            await self._crash()
        if policy == "Always":
            await self._report(status.running(self._pod, self._address, ready=True))
        else:
            await self._finish(int(self._behaviour.fail))

    async def _supervise(self, program: Program) -> None:
        """Keep a real process running, as the restart policy asks."""
        policy = text(self._pod, "spec.restartPolicy")
        if self._behaviour.fail:
            if policy == "Never":
                return await self._finish(1)
            await self._crash()
        if self._program:
            await self._program.stop(grace=0)
        self._program = program
        await program.prepare(self._cluster)
        for restarts in itertools.count():
            if await program.start():
                await self._await_readiness()
                await self._report(status.running(self._pod, self._address, ready=True, restarts=restarts))
            code = await program.wait()
            if policy == "Never" or (policy == "OnFailure" and code == 0):
                break
            await self._report(status.crashing(self._pod, restarts + 1))
            await asyncio.sleep(min(0.5 * (restarts + 1), 10))
        return await self._finish(code)

    async def _await_readiness(self) -> None:
        if self._behaviour.never_ready or self._behaviour.ready_after:
            await self._report(status.running(self._pod, self._address, ready=False))
            await self._dwell(
                lambda: math.inf if self._behaviour.never_ready else self._behaviour.ready_after
            )

    async def _crash(self) -> None:
        # Enough restarts at once to use up a Job's default back-off limit.
        await self._report(status.crashing(self._pod, restarts=7))
        await self._until(lambda: not self._behaviour.fail)

    async def _finish(self, code: int) -> None:
        await self._report(status.finished(self._pod, code))

    async def _terminate(self) -> None:
        def grace() -> float:
            return 0 if self._gone else number(self._pod, "metadata.deletionGracePeriodSeconds")

        if self._program:
            await self._program.stop(grace())
        await self._dwell(lambda: min(self._behaviour.terminate_after, grace()))
        await persist(self._remove, self._label)

    async def _remove(self) -> None:
        if self._gone:
            return
        # A Job holds its Pods by a finalizer until they reach a final phase.
        pod = await self._cluster.get(PODS, *ref_of(self._pod)[1:])
        if dig(pod, "metadata.finalizers") and text(pod, "status.phase") not in ("Succeeded", "Failed"):
            await self._finish(_KILLED)
        await self._cluster.delete(PODS, self._pod, grace=0)

    @property
    def _behaviour(self) -> Behaviour:
        return behaviour_of(self._pod)

    async def _report(self, change: Obj) -> None:
        await self._cluster.set_status(PODS, self._pod, change)

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            await self._changed.wait()

    async def _dwell(self, seconds: Callable[[], float]) -> None:
        """Wait out a period that an edit of the Pod may shorten."""
        start = time.monotonic()
        while (left := start + seconds() - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, 3600)):
                    await self._changed.wait()
