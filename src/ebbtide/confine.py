"""Running an untrusted job in a child process: bounded memory, time and output, and none of our secrets."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ebbtide import cache
from ebbtide.model.errors import EbbtideError

MIB = 1024 * 1024

_KEPT_STDERR = 64 * 1024
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", *_PROXIES, *map(str.lower, _PROXIES))

# What any program needs in order to start, find a host and trust it.
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share", "/nix/store"),
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates", "/dev/urandom"),
)

# Go reserves far more address space than it uses, so the limit is on writable memory (RLIMIT_DATA).
# Only Linux enforces that, and only Linux has prctl and Landlock. This runs before every job, so it
# imports as little as it can. The numbers are those of linux/prctl.h and linux/landlock.h.
_LAUNCHER = """
import _signal, os, resource, sys
memory, parent, program, count, *rest = sys.argv[1:]
rules, argv = rest[: int(count)], rest[int(count) :]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if sys.platform == "linux":
    import ctypes, struct
    libc = ctypes.CDLL(None)
    PARENT_DEATH_SIGNAL, NO_NEW_PRIVILEGES, CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 1, 38, 444, 445, 446
    READ, EVERYTHING, ON_A_FILE = 0b1101, (1 << 13) - 1, 0b111
    libc.prctl(PARENT_DEATH_SIGNAL, _signal.SIGKILL, 0, 0, 0)
    if rules and (version := libc.syscall(CREATE_RULESET, None, 0, 1)) > 0:
        if version > 1:
            EVERYTHING |= 1 << 13  # Moving a file between folders, which is otherwise always refused.
        ruleset = libc.syscall(CREATE_RULESET, struct.pack("Q", EVERYTHING), 8, 0)
        for mode, path in ((rule[0], rule[1:]) for rule in rules):
            if os.path.exists(path):
                rights = (READ if mode == "r" else EVERYTHING) & (-1 if os.path.isdir(path) else ON_A_FILE)
                libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
        if libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.syscall(RESTRICT_SELF, ruleset, 0):
            sys.exit("cannot confine the job to its own files")
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = int(memory) if ceiling == resource.RLIM_INFINITY else min(int(memory), ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
if os.getppid() != int(parent):
    sys.exit(1)
for ignored_by_python in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
os.execv(program, argv)
"""


@dataclass(frozen=True, slots=True)
class Fence:
    """The only files that a job may open, besides the system's. It holds where the kernel has Landlock."""

    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()

    def rules(self, program: str) -> list[str]:
        certificates = (os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        readable = (*_SYSTEM, *certificates, program, *self.readable)
        return [f"r{path}" for path in readable if path] + [
            f"w{path}" for path in (os.devnull, *self.writable)
        ]


class JobError(EbbtideError):
    """A job could not be started, or was stopped at a limit."""


@dataclass(frozen=True, slots=True)
class Finished:
    """A negative `status` is the signal that ended the job. `stderr` is the last 64 KiB."""

    status: int
    stdout: bytes = field(repr=False)
    stderr: bytes = field(repr=False)


def limited(argv: Sequence[str], *, memory: int, fence: Fence | None = None) -> list[str]:
    """A command line that runs `argv` in `memory` bytes. Start it from this process, with no shell between.

    The job is killed when the thread that started it ends, so start it from one that lasts.
    """
    program = shutil.which(argv[0]) or argv[0]
    rules = fence.rules(program) if fence else []
    settings = [str(memory), str(os.getpid()), program, str(len(rules)), *rules]
    return [sys.executable, "-I", "-S", "-c", _LAUNCHER, *settings, *argv]


def bare_environment(home: str | os.PathLike[str]) -> dict[str, str]:
    """Enough to find programs and reach the network, with every tool's settings looked for under `home`."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, "HOME": os.fspath(home), "TMPDIR": os.fspath(home), "LC_ALL": "C.UTF-8"}


async def run(
    argv: Sequence[str],
    *,
    environment: Mapping[str, str],
    seconds: float,
    memory: int,
    output: int = 64 * MIB,
    stdin: bytes = b"",
    folder: Path | None = None,
    fence: Fence | None = None,
    name: str = "",
) -> Finished:
    """Runs a job to its end. However this returns, or is cancelled, the job's process group is gone.

    Raises JobError, which calls the job `name`, when it takes over `seconds` or prints over `output` bytes.
    """
    name = name or Path(argv[0]).name
    if not shutil.which(argv[0]):
        raise JobError(f"{name} needs {cache.absent(argv[0])}")
    loop = asyncio.get_running_loop()
    try:
        transport, job = await loop.subprocess_exec(
            lambda: _Job(output),
            *limited(argv, memory=memory, fence=fence),
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise JobError(f"cannot run {name}: {error}") from None
    try:
        job.feed(stdin)
        async with asyncio.timeout(seconds):
            await job.drained.wait()
    except TimeoutError:
        raise JobError(f"{name} did not finish in {seconds:g} seconds") from None
    finally:
        job.kill()
        try:
            await job.exited.wait()
        finally:
            transport.close()
    if len(job.stdout) > output:
        raise JobError(f"{name} printed more than {output / MIB:g} MiB")
    return Finished(transport.get_returncode() or 0, bytes(job.stdout), bytes(job.stderr))


class _Job(asyncio.SubprocessProtocol):
    """Unlike asyncio's streams, this sees the job exit while something that it started holds the pipes."""

    def __init__(self, output: int) -> None:
        self._output = output
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def feed(self, data: bytes) -> None:
        pipe = self._transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(data)
        pipe.close()

    def kill(self) -> None:
        if not self.exited.is_set():  # Afterwards, the number may be another group's.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            del self.stderr[:-_KEPT_STDERR]
        elif len(self.stdout) <= self._output:
            self.stdout += data
            if len(self.stdout) > self._output:
                self.drained.set()

    def process_exited(self) -> None:
        self.kill()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()
