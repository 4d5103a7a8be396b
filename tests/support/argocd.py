"""The real Argo CD on a sandbox."""

import http.client
import json
import os
import socket
import subprocess
import threading
import time
from base64 import b64decode
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from unittest.mock import patch

from ebbtide.sandbox import Sandbox, argocd, binaries
from ebbtide.sandbox.processes import child_environment
from support.installation import REFRESH, Installation
from support.kube import Kube
from support.operators import IMAGES
from support.waiting import unique


def pinned_argocd():
    """A context in which a sandbox finds the pinned Argo CD, whatever else is on PATH."""
    pinned = [str(path.parent) for path in binaries.fetch("argocd", "kustomize").values()]
    return patch.dict(os.environ, PATH=os.pathsep.join([*pinned, os.environ["PATH"]]))


@contextmanager
def running_argocd(folder, parts=argocd.PARTS):
    """A fresh lean cluster with these parts of Argo CD."""
    with (
        pinned_argocd(),
        Sandbox(folder, audit=True, images=IMAGES, lean=True, argocd=parts) as sandbox,
        closing(Kube(sandbox)) as kube,
    ):
        yield RealArgoCD(kube)


class UnderArgoCD(Installation):
    """Argo CD writes its own replies into its cache, and so can lose a request that came meanwhile."""

    def wait_until(self, name, predicate):
        asked_at = time.monotonic()

        def asking_again():
            nonlocal asked_at
            if time.monotonic() - asked_at > 10:
                asked_at, obj = time.monotonic(), self.get(name) or {"metadata": {}}
                unbegun = "operation" in obj and not obj.get("status", {}).get("operationState")
                if unbegun or REFRESH in obj["metadata"].get("annotations", {}):
                    self.annotate(name, {"example.com/asked-again": unique()})
            return predicate()

        return super().wait_until(name, asking_again)


class RealArgoCD(UnderArgoCD):
    """`parts` starts and stops its processes. Their logs are in the sandbox's `logs` folder."""

    def __init__(self, kube):
        self.parts = kube.sandbox.argocd
        super().__init__(kube, self.parts.namespace)

    def api(self, path, body=None):
        """The status and JSON of its API server's answer to the administrator. A body makes it a POST."""
        return self._ask(path, body, {"Authorization": f"Bearer {self._token}"})

    def cli(self, *arguments, code=0):
        """What the real `argocd` command prints for the administrator. With `code=None`, any end will do."""
        server = ["--server", self.parts.address(argocd.API_SERVER), "--plaintext"]
        environment = {"HOME": str(self.parts.folder), "ARGOCD_AUTH_TOKEN": self._token}
        done = subprocess.run(
            [self.parts.program, *map(str, arguments), *server],
            env=child_environment() | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done.stdout + done.stderr * bool(done.returncode)

    @contextmanager
    def stream(self, path):
        """A list that grows with the results of one of the streams that the web UI follows."""
        results, headers = [], {"Authorization": f"Bearer {self._token}", "Accept": "text/event-stream"}

        def follow():
            with suppress(OSError, http.client.HTTPException):
                for line in server.getresponse():
                    if line.startswith(b"data: "):
                        results.append(json.loads(line[6:]).get("result"))

        with closing(http.client.HTTPConnection(self.parts.address(argocd.API_SERVER))) as server:
            server.request("GET", path, headers=headers)
            connection, follower = server.sock, threading.Thread(target=follow)
            follower.start()
            try:
                yield results
            finally:
                connection.shutdown(socket.SHUT_RDWR)
                follower.join()

    @cached_property
    def _token(self):
        secret = self.kube.wait_until(
            lambda: self.kube.get("Secret", self.namespace, argocd.ADMIN_SECRET), "the admin's password"
        )
        login = {"username": "admin", "password": b64decode(secret["data"]["password"]).decode()}
        return self.kube.wait_until(lambda: self._ask("/api/v1/session", login, {})[1].get("token"))

    def _ask(self, path, body, headers):
        with closing(http.client.HTTPConnection(self.parts.address(argocd.API_SERVER), timeout=90)) as server:
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            server.request(method, path, content, {"Content-Type": "application/json", **headers})
            response = server.getresponse()
            return response.status, json.load(response)
