"""Worker processes: started when needed, reused, and replaced when a script ends one."""

import asyncio
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

import msgspec

from ebbtide import confine
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj

WORKERS = 4
CPU_SECONDS = 1.0

_MEMORY = 256 * confine.MIB
_LONGEST_REPLY = 16 * confine.MIB
_PATIENCE = 60.0  # On the wall clock, for a worker that gets no CPU time at all.
# In seconds. A worker takes 20 MiB, and longer to start than most scripts take to end.
_WORTH_WAITING = 0.25
_SPARE_FOR = 10.0


class ScriptError(EbbtideError):
    """A script gave no answer. The message completes "the script ..."."""


class Runaway(ScriptError):
    """A script was stopped at a limit."""


class Pool:
    def __init__(self) -> None:
        self._room = asyncio.Semaphore(WORKERS)
        self._starting = asyncio.Lock()
        self._workers: set[Process] = set()
        self._idle: list[Process] = []
        self._freed = asyncio.Event()
        self._retiring: asyncio.Task[None] | None = None
        self._closed = False

    async def run(self, language: str, source: str, obj: Obj) -> Any:
        try:
            job = msgspec.json.encode([language, source, obj]) + b"\n"
        except (TypeError, ValueError, RecursionError, msgspec.EncodeError):
            raise ScriptError("cannot be given an object that is not JSON") from None
        async with self._room:
            worker = await self._take()
            reply = await self._ask(worker, job)
            self._idle.append(worker)
            self._freed.set()
            return reply

    async def close(self) -> None:
        self._closed = True
        async with self._starting:
            if self._retiring:
                self._retiring.cancel()
            await asyncio.gather(*map(self._stop, list(self._workers)))

    async def _take(self) -> Process:
        async with self._starting:
            if self._workers and not self._idle:
                self._freed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_WORTH_WAITING):
                        await self._freed.wait()
            return self._idle_worker() or await self._start()

    async def _retire_spares(self) -> None:
        while len(self._workers) > 1:
            await asyncio.sleep(_SPARE_FOR)
            if len(self._idle) > 1:
                await self._stop(self._idle.pop(0))

    def _idle_worker(self) -> Process | None:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
            self._workers.discard(worker)
        return None

    async def _start(self) -> Process:
        if self._closed:
            raise ScriptError("was not run, as Ebbtide is stopping")
        command = [sys.executable, "-I", "-m", "ebbtide.argo.scripting.worker", str(CPU_SECONDS)]
        try:
            worker = await asyncio.create_subprocess_exec(
                *confine.limited(command, memory=_MEMORY),
                env={**confine.bare_environment("/"), "TZ": "UTC"},
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                limit=_LONGEST_REPLY,
                start_new_session=True,
            )
            self._workers.add(worker)
            if self._retiring is None or self._retiring.done():
                self._retiring = asyncio.create_task(self._retire_spares())
            await self._ask(worker, b"")
        except (OSError, Runaway):
            raise ScriptError("was not run, as no worker process could be started") from None
        return worker

    async def _ask(self, worker: Process, job: bytes) -> Any:
        assert worker.stdin and worker.stdout
        try:
            async with asyncio.timeout(_PATIENCE):
                worker.stdin.write(job)
                if line := await worker.stdout.readline():
                    return msgspec.json.decode(line)
                status = await worker.wait()
        except TimeoutError:
            status = -signal.SIGPROF
        except ValueError:  # The reply is too long.
            status = 1
        except asyncio.CancelledError:
            await self._stop(worker)
            raise
        await self._stop(worker)
        if self._closed:
            raise ScriptError("was not finished, as Ebbtide is stopping")
        timed_out = status == -signal.SIGPROF
        raise Runaway(f"ran for more than {CPU_SECONDS:g} s" if timed_out else "ran out of memory")

    async def _stop(self, worker: Process) -> None:
        with suppress(ProcessLookupError):
            worker.kill()
        if worker.stdin:
            worker.stdin.close()
        await worker.wait()
        self._workers.discard(worker)
