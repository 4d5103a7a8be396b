"""How etcd, kube-apiserver and kube-controller-manager are configured and known to be up."""

import http.client
import json
import random
import secrets
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from ebbtide.model.errors import EbbtideError
from ebbtide.sandbox.credentials import write_certificate, write_kubeconfig, write_private

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
LOOPBACK = "127.0.0.1"
# Some systems' OpenSSL offers P-384 first, with which a handshake costs four times as much.
QUICK_CURVE = "prime256v1"

# etcd has no authentication, so it listens on sockets in a private directory. It insists on host:port names.
_ETCD_CLIENTS = "unix://etcd-clients:0"
_ETCD_PEERS = "unix://etcd-peers:0"

_USERS = {"admin": "admin", "controller-manager": "system:kube-controller-manager", "node": "sandbox-node"}

# What a lean cluster goes without: a fifth of the kinds, each of which every look around the cluster lists.
_RARE_APIS = (
    "certificates.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1",
    "resource.k8s.io/v1",
    "storage.k8s.io/v1/csinodes",
    "storage.k8s.io/v1/csistoragecapacities",
    "storage.k8s.io/v1/volumeattachments",
    "storage.k8s.io/v1/volumeattributesclasses",
)
_THEIR_CONTROLLERS = (
    "certificatesigningrequest-approving",
    "certificatesigningrequest-cleaner",
    "resourceclaim",
    "volumeattributesclass-protection",
)

_AUDIT_POLICY: dict[str, Any] = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "None", "users": [_USERS["controller-manager"]], "verbs": ["get", "list", "watch"]},
        # A deletion's body holds its preconditions and whether it is a dry run.
        {"level": "Request", "verbs": ["delete", "deletecollection"]},
        {"level": "Metadata"},
    ],
}
# Tests ask for the version to learn how far the log has been written.
_WITHOUT_READS = [
    {"level": "Metadata", "nonResourceURLs": ["/version"]},
    {"level": "None", "verbs": ["get", "list", "watch"]},
]


def free_port() -> int:
    """Not an ephemeral one, which an outgoing connection could take before its program listens."""
    for port in random.SystemRandom().sample(range(10_000, 30_000), 100):
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise EbbtideError(f"cannot listen on {LOOPBACK}")


class ControlPlane:
    """Writes the three programs' files into `private`, which must be their working directory."""

    def __init__(
        self,
        private: Path,
        service_range: str,
        audit_log: Path | None,
        lean: bool = False,
        reads: bool = True,
    ) -> None:
        self._private = private
        self._service_range = service_range
        self._audit_log = audit_log
        self._lean = lean
        self._policy = _AUDIT_POLICY | {"rules": ([] if reads else _WITHOUT_READS) + _AUDIT_POLICY["rules"]}
        self._port = free_port()
        self.server = f"https://{LOOPBACK}:{self._port}"
        self.authority, self._key = write_certificate(private / "server", LOOPBACK)
        _, self._signing_key = write_certificate(private / "accounts", LOOPBACK)
        self._tls = ssl.create_default_context(cafile=self.authority)
        self._tls.set_ecdh_curve(QUICK_CURVE)
        self._tokens = {user: secrets.token_urlsafe() for user in _USERS}

    def kubeconfig(self, user: str, path: Path | None = None) -> Path:
        path = path or self._private / f"{user}.kubeconfig"
        return write_kubeconfig(path, self.server, self.authority, self._tokens[user])

    def flags(self, program: str) -> list[str]:
        flags = dict(zip(PROGRAMS, (self._etcd, self._api_server, self._controller_manager), strict=True))
        return [f"--{flag}={value}" for flag, value in flags[program]().items()]

    def ask(self, method: str, path: str, body: Any = None) -> int:
        """The status of one request as the administrator, or 0 if nothing answers."""
        connection = http.client.HTTPSConnection(LOOPBACK, self._port, timeout=5, context=self._tls)
        headers = {
            "Authorization": f"Bearer {self._tokens['admin']}",
            "Content-Type": "application/json",
            "User-Agent": "sandbox",
        }
        try:
            connection.request(method, path, body and json.dumps(body), headers)
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return 0
        finally:
            connection.close()

    def _etcd(self) -> dict[str, object]:
        return {
            "data-dir": "etcd",
            "listen-client-urls": _ETCD_CLIENTS,
            "advertise-client-urls": _ETCD_CLIENTS,
            "listen-peer-urls": _ETCD_PEERS,
            "initial-advertise-peer-urls": _ETCD_PEERS,
            "initial-cluster": f"default={_ETCD_PEERS}",
            "unsafe-no-fsync": "true",
            # Thousands of apps can write the default of 2 GiB between two compactions.
            "quota-backend-bytes": 8 << 30,
            # A lone member still waits out an election before it serves.
            "heartbeat-interval": 20,
            "election-timeout": 100,
        }

    def _api_server(self) -> dict[str, object]:
        tokens = "".join(
            f"{self._tokens[user]},{name},{user},system:masters\n" for user, name in _USERS.items()
        )
        flags: dict[str, object] = {
            "etcd-servers": _ETCD_CLIENTS,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": self._service_range,
            "tls-cert-file": self.authority,
            "tls-private-key-file": self._key,
            "token-auth-file": write_private(self._private / "tokens.csv", tokens),
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self._signing_key,
            "service-account-signing-key-file": self._signing_key,
            "allow-privileged": "true",
            # Only the node lifecycle controller, which is off, would lift the taint that this plugin sets.
            "disable-admission-plugins": "TaintNodesByCondition",
            "profiling": "false",
        }
        if self._lean:
            flags |= {
                "runtime-config": ",".join(f"{api}=false" for api in _RARE_APIS),
                "enable-priority-and-fairness": "false",
            }
        if self._audit_log:
            flags |= {
                "audit-policy-file": write_private(self._private / "audit.json", json.dumps(self._policy)),
                "audit-log-path": self._audit_log,
                "audit-log-maxsize": 100_000,  # In megabytes: never rotate under a reader.
            }
        return flags

    def _controller_manager(self) -> dict[str, object]:
        # These expect a kubelet's heartbeats and mounts.
        off = ["node-lifecycle", "pod-garbage-collector", "persistentvolume-attach-detach"]
        if self._lean:
            off += _THEIR_CONTROLLERS
        return {
            "kubeconfig": self.kubeconfig("controller-manager"),
            "controllers": ",".join(["*", *(f"-{name}-controller" for name in off)]),
            "leader-elect": "false",
            "secure-port": 0,
            "root-ca-file": self.authority,
            "service-account-private-key-file": self._signing_key,
            "kube-api-qps": 1000,
            "kube-api-burst": 2000,
            "concurrent-namespace-syncs": 30,
            "pvclaimbinder-sync-period": "1s",
            "flex-volume-plugin-dir": self._private / "flex",
        }
