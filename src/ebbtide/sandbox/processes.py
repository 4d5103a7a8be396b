"""Child processes that cannot outlive their parent."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ebbtide.model.errors import EbbtideError

# Leads the children's process group. Its input closes when this process ends, however that happens.
_WATCHDOG = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]

# Collecting garbage less often saves the API server processor time, at the price of some memory.
_GO_TUNING = {"GOGC": "200"}


def child_environment() -> dict[str, str]:
    """This process's environment, less whatever could lead a child to another host or cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and not name.startswith(("KUBE", "ETCD_", "ARGOCD_", "REDIS_"))
    }


class Processes:
    """Named processes in a group of their own, so that Ctrl-C leaves their stopping to us."""

    def __init__(self, directory: Path, logs: Path) -> None:
        self._directory = directory
        self._logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self._running.items()}

    @staticmethod
    def path_with(folder: Path) -> str:
        """A child's PATH, with this folder first."""
        return os.pathsep.join((str(folder), os.environ.get("PATH", os.defpath)))

    def start(
        self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> None:
        with self._log(name).open("ab") as log:
            try:
                self._running[name] = subprocess.Popen(
                    command,
                    cwd=self._directory,
                    env=_GO_TUNING | child_environment() | dict(environment or {}),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._watchdog.pid,
                )
            except OSError as error:
                raise EbbtideError(f"The sandbox cannot run {command[0]}: {error.strerror}.") from error

    def check(self) -> None:
        for name, process in self._running.items():
            if (code := process.poll()) is not None:
                raise EbbtideError(f"The sandbox's {name} stopped with status {code}.\n{self.tail(name)}")

    def tail(self, name: str) -> str:
        lines = self._log(name).read_text(encoding="utf-8", errors="replace").splitlines()
        return "\n".join(["Its log ends:", *(f"  {line}" for line in lines[-8:])])

    def stop(self, name: str, grace: float = 0) -> None:
        if (process := self._running.pop(name, None)) is None:
            return
        process.terminate()
        try:
            process.wait(grace)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def close(self) -> None:
        for name in reversed(list(self._running)):
            self.stop(name)
        self._watchdog.communicate()

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"
