"""The real Argo CD on a sandbox."""

import http.client
import json
import os
from base64 import b64decode
from contextlib import closing, contextmanager
from functools import cached_property
from unittest.mock import patch

from ebbtide.sandbox import Sandbox, argocd, binaries
from support.installation import Installation
from support.kube import Kube
from support.operators import IMAGES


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


class RealArgoCD(Installation):
    """`parts` starts and stops its processes. Their logs are in the sandbox's `logs` folder."""

    def __init__(self, kube):
        self.parts = kube.sandbox.argocd
        super().__init__(kube, self.parts.namespace)

    def api(self, path, body=None):
        """The status and JSON of its API server's answer to the administrator. A body makes it a POST."""
        return self._ask(path, body, {"Authorization": f"Bearer {self._token}"})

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
