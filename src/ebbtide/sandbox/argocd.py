"""The real Argo CD, run beside the sandbox's control plane."""

import secrets
import socket
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ebbtide.argo.install import manifests
from ebbtide.model.objects import Obj, ref_of
from ebbtide.sandbox.control_plane import LOOPBACK, ControlPlane, free_port
from ebbtide.sandbox.credentials import write_private
from ebbtide.sandbox.processes import Processes

NAMESPACE = "argocd"
ADMIN_SECRET = "argocd-initial-admin-secret"
PROGRAMS = ("argocd", "redis-server", "helm3", "kustomize")

REDIS = "redis-server"
REPO_SERVER = "argocd-repo-server"
APPLICATION_CONTROLLER = "argocd-application-controller"
SET_CONTROLLER = "argocd-applicationset-controller"
API_SERVER = "argocd-server"
NOTIFICATIONS = "argocd-notifications"  # It runs only when it is named.
CONTROLLERS = (APPLICATION_CONTROLLER, SET_CONTROLLER)
PARTS = (REDIS, REPO_SERVER, *CONTROLLERS, API_SERVER)

_SETTINGS = ("cm", "rbac-cm", "cmd-params-cm", "ssh-known-hosts-cm", "tls-certs-cm", "gpg-keys-cm")
_FOLDERS = ("TLS_DATA_PATH", "SSH_DATA_PATH", "GPG_DATA_PATH", "PLUGINSOCKFILEPATH")
# Dex and the commit server do not run. Left unset, their addresses are names that Argo CD would look up.
_NOWHERE = f"{LOOPBACK}:1"


class Parts:
    """How to run each part of Argo CD in a folder of its own, so that they find each other on loopback."""

    def __init__(self, folder: Path, programs: Mapping[str, Path]) -> None:
        self.folder = folder
        self.program = programs["argocd"]
        self.redis_password = secrets.token_urlsafe()
        self._programs = programs
        self._ports = {part: free_port() for part in (*PARTS, NOTIFICATIONS)}

    def address(self, part: str) -> str:
        """Where a part listens, as HOST:PORT."""
        return f"{LOOPBACK}:{self._ports[part]}"

    def make_folders(self) -> None:
        for name in ("bin", "tmp", *_FOLDERS):
            (self.folder / name.lower()).mkdir(parents=True)
        for name, program in (("helm", "helm3"), ("kustomize", "kustomize"), ("argocd", "argocd")):
            (self.folder / "bin" / name).symlink_to(self._programs[program])

    def _listens(self, part: str) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._ports[part])) == 0

    def _redis_config(self) -> Path:
        lines = (f"bind {LOOPBACK}", f"port {self._ports[REDIS]}", f"requirepass {self.redis_password}")
        return write_private(self.folder / "redis.conf", "\n".join((*lines, 'save ""')))

    def command(self, part: str) -> list[str | Path]:
        if part == REDIS:
            return [self._programs[REDIS], self._redis_config()]
        port, redis, repo_server = self._ports[part], self.address(REDIS), self.address(REPO_SERVER)
        listener = {"address": LOOPBACK, "port": port, "metrics-address": LOOPBACK, "metrics-port": 0}
        client = {"namespace": NAMESPACE, "repo-server-plaintext": "true"}
        flags: dict[str, dict[str, object]] = {
            REPO_SERVER: {**listener, "redis": redis, "disable-tls": "true"},
            APPLICATION_CONTROLLER: {
                **client,
                "redis": redis,
                "repo-server": repo_server,
                "commit-server": _NOWHERE,
                # This controller has no flag for the address, and serves its metrics on every interface.
                "metrics-port": port,
            },
            SET_CONTROLLER: {
                **client,
                "argocd-repo-server": repo_server,
                "enable-progressive-syncs": "true",
                "metrics-addr": 0,
                "probe-addr": 0,
                "webhook-addr": self.address(part),
            },
            NOTIFICATIONS: {
                "namespace": NAMESPACE,
                "argocd-repo-server": repo_server,
                "argocd-repo-server-plaintext": "true",
                "metrics-port": port,  # On every interface too.
            },
            API_SERVER: {
                **listener,
                **client,
                "redis": redis,
                "repo-server": repo_server,
                "dex-server": _NOWHERE,
                "insecure": "true",
            },
        }
        return [self.program, *(f"--{flag}={value}" for flag, value in flags[part].items())]

    def environment(self, part: str) -> dict[str, str]:
        """The variables that the part needs, besides KUBECONFIG."""
        return {
            "ARGOCD_BINARY_NAME": part,
            # So that the destination `in-cluster` means the sandbox.
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "REDIS_PASSWORD": self.redis_password,
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder / "tmp"),
            "PATH": Processes.path_with(self.folder / "bin"),
            # A socket's path may not pass about 100 bytes, so this one is in the abstract namespace.
            "ARGOCD_ASK_PASS_SOCK": f"@ebbtide-askpass-{self._ports[REPO_SERVER]}",
            "ARGOCD_GPG_ENABLED": "false",
            **{f"ARGOCD_{name}": str(self.folder / name.lower()) for name in _FOLDERS},
        }


class ArgoCD(Parts):
    """The real Argo CD, as processes on this machine. Its settings and Applications are in `namespace`."""

    namespace = NAMESPACE

    def __init__(
        self,
        folder: Path,
        programs: Mapping[str, Path],
        plane: ControlPlane,
        processes: Processes,
        wait: Callable[[str, Callable[[], bool]], None],
    ) -> None:
        super().__init__(folder, programs)
        self._plane = plane
        self._processes = processes
        self._wait = wait

    @property
    def url(self) -> str:
        """The address of Argo CD's API."""
        return f"http://{self.address(API_SERVER)}"

    def install(self) -> None:
        """Make Argo CD's folders, and the objects that it expects to find in the cluster."""
        self.make_folders()
        for obj in _objects():
            self._wait("kube-apiserver", partial(self._create, obj))

    def start(self, *parts: str, environment: Mapping[str, str] | None = None) -> None:
        """Start these parts, and wait until they listen. `environment` adds to Argo CD's variables."""
        for part in parts:
            kubeconfig = self._plane.kubeconfig("admin", self.folder / f"{part}.kubeconfig")
            variables = {**self.environment(part), "KUBECONFIG": str(kubeconfig), **(environment or {})}
            self._processes.start(part, self.command(part), variables)
        for part in parts:
            self._wait(part, partial(self._listens, part))

    def stop(self, *parts: str) -> None:
        for part in parts:
            self._processes.stop(part)

    def _create(self, obj: Obj) -> bool:
        ref = ref_of(obj)
        root = f"/apis/{obj['apiVersion']}" if ref.kind.group else "/api/v1"
        scope = f"/namespaces/{ref.namespace}" if ref.namespace else ""
        return self._plane.ask("POST", f"{root}{scope}/{ref.kind.name.lower()}s", obj) in (201, 409)


def _objects() -> list[Obj]:
    def settings(kind: str, name: str) -> Obj:
        labels = {"app.kubernetes.io/part-of": "argocd"}
        metadata = {"name": f"argocd-{name}", "namespace": NAMESPACE, "labels": labels}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata}

    shared = ("CustomResourceDefinition", "Namespace", "AppProject")
    return [
        *(obj for obj in manifests(NAMESPACE) if obj["kind"] in shared),
        *(settings("ConfigMap", name) for name in _SETTINGS),
        settings("Secret", "secret") | {"stringData": {"server.secretkey": secrets.token_urlsafe()}},
    ]
