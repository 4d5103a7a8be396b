"""Starting and stopping the sandbox as a whole."""

import errno
import json
import os
import shutil
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Literal, Self

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sandbox import node
from ebbtide.sandbox.argocd import PARTS as ARGOCD_PARTS
from ebbtide.sandbox.argocd import PROGRAMS as ARGOCD_PROGRAMS
from ebbtide.sandbox.argocd import ArgoCD
from ebbtide.sandbox.binaries import locate
from ebbtide.sandbox.cloud import Cloud, CloudEvent
from ebbtide.sandbox.control_plane import LOOPBACK, PROGRAMS, ControlPlane
from ebbtide.sandbox.host_guard import HOST_GUARD, PROBE, PROBE_PATH
from ebbtide.sandbox.node.settings import Settings
from ebbtide.sandbox.processes import Processes

START_SECONDS = 90

_CONTROLLERS = "kube-controller-manager"
_MARKER = ".ebbtide-sandbox"
_RANGE_PORTS = 23_500


class Sandbox:
    """A cluster that runs for the length of a `with` block.

    `directory` must be new, empty or an earlier sandbox's, and keeps the logs afterwards; without one, a
    temporary directory is used and removed. `images` maps further container images to commands.
    A `lean` cluster is cheaper to use, and lacks some APIs that apps seldom touch.
    With `audit="writes"`, the audit log leaves reads out.
    With `argocd`, the real Argo CD runs beside the cluster: all of it, or only the parts that are named.
    """

    directory: Path
    kubeconfig: Path
    server: str
    service_range: str
    audit_log: Path | None
    argocd: ArgoCD

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        audit: bool | Literal["writes"] = False,
        images: Mapping[str, Sequence[str]] | None = None,
        lean: bool = False,
        argocd: bool | Sequence[str] = False,
    ) -> None:
        self._argocd_parts = ARGOCD_PARTS if argocd is True else argocd or ()
        self._chosen = directory
        self._audit = audit
        self._lean = lean
        self._images = {image: list(map(str, command)) for image, command in (images or {}).items()}

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise EbbtideError("The sandbox needs Linux or another Unix. On Windows, run it under WSL.")
        self._programs = locate(*PROGRAMS, *(ARGOCD_PROGRAMS if self._argocd_parts else ()))
        with ExitStack() as stack:
            self.directory = self._claim_directory(stack)
            self.service_range = _claim_service_range(stack)
            self.audit_log = self.directory / "logs" / "audit.log" if self._audit else None
            private = self.directory / "private"
            stack.callback(shutil.rmtree, private, ignore_errors=True)
            reads = self._audit != "writes"
            self._plane = ControlPlane(private, self.service_range, self.audit_log, self._lean, reads)
            self.server = self._plane.server
            self.kubeconfig = self._plane.kubeconfig("admin", self.directory / "kubeconfig")
            self._processes = Processes(private, self.directory / "logs")
            stack.callback(self._processes.close)
            stack.callback(self._processes.stop, "node", grace=5)  # It stops and reaps the operators.
            self._boot()
            if self._argocd_parts:
                folder = private / "argocd"
                self.argocd = ArgoCD(folder, self._programs, self._plane, self._processes, self._await)
                self.argocd.install()
                self.argocd.start(*self._argocd_parts)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def pids(self) -> dict[str, int]:
        """The process id of each part."""
        return self._processes.pids

    def check(self) -> None:
        """Raise if a part has died."""
        self._processes.check()

    def cloud(self, containing: str = "") -> list[str]:
        """What exists in the sample operators' pretend cloud, such as `Widget/shop/a`."""
        return [name for name in Cloud(self.directory / "cloud").resources() if containing in name]

    def cloud_log(self, containing: str = "") -> list[CloudEvent]:
        """Each creation and deletion in the pretend cloud, in order."""
        return [event for event in Cloud(self.directory / "cloud").log() if containing in event.resource]

    def refresh_garbage_collector(self) -> None:
        """Restart the controller manager, whose garbage collector otherwise finds new CRDs every 30 s."""
        self._processes.stop(_CONTROLLERS)
        self._start(_CONTROLLERS)
        self._await_garbage_collector()

    def _boot(self) -> None:
        self._start("etcd")
        self._start("kube-apiserver")
        self._await("kube-apiserver", lambda: self._exists("/readyz"))
        for collection, obj in HOST_GUARD.items():
            self._create(collection, obj)
        self._start(_CONTROLLERS)
        self._start_node()
        self._await("node", lambda: self._exists(f"/api/v1/nodes/{node.NAME}"))
        self._await(_CONTROLLERS, lambda: self._exists("/api/v1/namespaces/default/serviceaccounts/default"))
        self._await_garbage_collector()
        self._await("kube-apiserver", lambda: self._plane.ask("POST", PROBE_PATH, PROBE) == 422)

    def _start(self, program: str) -> None:
        self._processes.start(program, [self._programs[program], *self._plane.flags(program)])

    def _start_node(self) -> None:
        settings = Settings(
            directory=str(self.directory),
            kubeconfig=str(self._plane.kubeconfig("node")),
            server=self.server,
            authority=str(self._plane.authority),
            images=self._images,
        )
        path = self.directory / "private" / "node.json"
        path.write_text(json.dumps(asdict(settings)), encoding="utf-8")
        self._processes.start("node", [sys.executable, "-m", node.__name__, path])

    def _await_garbage_collector(self) -> None:
        """It reports nothing, so leave it an object whose owner is missing."""
        name, folder = f"probe-{uuid.uuid4()}", "/api/v1/namespaces/kube-system/configmaps"
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": f"{name}-owner", "uid": str(uuid.uuid4())}
        probe = {"metadata": {"name": name, "ownerReferences": [owner]}}
        self._create(folder, probe)
        self._await(_CONTROLLERS, lambda: self._plane.ask("GET", f"{folder}/{name}") == 404)

    def _create(self, collection: str, obj: Obj) -> None:
        self._await("kube-apiserver", lambda: self._plane.ask("POST", collection, obj) in (201, 409))

    def _exists(self, path: str) -> bool:
        return self._plane.ask("GET", path) == 200

    def _await(self, part: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise EbbtideError(
                    f"The sandbox's {part} was not ready within {START_SECONDS} seconds.\n"
                    + self._processes.tail(part)
                )
            time.sleep(0.05)

    def _claim_directory(self, stack: ExitStack) -> Path:
        import fcntl

        chosen = self._chosen or stack.enter_context(tempfile.TemporaryDirectory(prefix="ebbtide-sandbox-"))
        directory = Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (as in `cache`)
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if any(directory.iterdir()) and not (directory / _MARKER).exists():
                raise EbbtideError(
                    f"{directory} holds other files. Give the sandbox a new or empty directory."
                )
            fcntl.flock(stack.enter_context((directory / _MARKER).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name in ("private", "logs", "cloud"):
                shutil.rmtree(directory / name, ignore_errors=True)
                (directory / name).mkdir(mode=0o700)
        except BlockingIOError:
            raise EbbtideError(f"Another sandbox is running in {directory}.") from None
        except OSError as error:
            raise EbbtideError(f"The sandbox cannot use {directory}: {error.strerror}.") from error
        return directory


def _claim_service_range(stack: ExitStack) -> str:
    """A part of loopback for Services that no other sandbox has.

    The API server dials webhooks at their ClusterIP, so any range outside loopback would send traffic off
    the machine. A bound port stands for each range: it is exclusive across users, and lapses with its holder.
    """
    claim = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    for octet in range(10, 255):
        try:
            claim.bind((LOOPBACK, _RANGE_PORTS + octet))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return f"127.{octet}.0.0/16"
    raise EbbtideError("Too many sandboxes are running on this machine. Stop one and try again.")
