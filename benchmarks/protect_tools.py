"""The real Argo CD's deletions under `ebbtide protect`, beside `ebbtide delete` of the same objects.

Argo CD's time runs from the request to delete its Applications until they have gone. `ebbtide delete` is
timed as a whole command, with no webhook registered. Argo CD's own time to react is its time for as many
Applications and objects, with no webhook, where every object is a ConfigMap and so goes at once. That leaves
out whatever the cluster takes over finalizers and Namespaces, which `ebbtide delete` has paid for already.
"""

import os
import statistics
import time
from contextlib import nullcontext, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import yaml
from speed_rig import run

from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, REDIS, REPO_SERVER
from support.argocd import running_argocd
from support.command import COMMAND
from support.hard_deletions import CRD, DELETIONS, ask_to_delete, install
from support.objects import config_map, only, without
from support.protecting import Protect
from support.repositories import GitServer
from support.waiting import unique

_SETTLING = 2  # Seconds, so that no deletion pays for the installation before it.


class ProtectedToolsBench:
    """Each public method is a section."""

    def __init__(self, stack, options, judge):
        self._stack, self._rounds, self._judge = stack, options.rounds, judge

    def protected(self):
        """Argo CD's deletions under ebbtide protect, against ebbtide delete"""
        self._scratch = Path(self._stack.enter_context(TemporaryDirectory(prefix="ebbtide-bench-")))
        # An installed package has its bytecode, and `ebbtide delete` must not pay for compiling itself.
        self._stack.enter_context(patch.dict(os.environ, PYTHONPYCACHEPREFIX=str(self._scratch / "bytecode")))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        self._git = self._stack.enter_context(GitServer())
        parts = (REDIS, REPO_SERVER, APPLICATION_CONTROLLER)
        with running_argocd(self._scratch / "sandbox", parts) as self._argocd:
            for shape in DELETIONS:
                rounds = [self._round(shape) for _ in range(self._rounds)]
                protected, own, reaction = map(statistics.median, zip(*rounds, strict=True))
                name = shape.__name__.replace("_", " ").capitalize()
                print(f"  {name}: ebbtide delete takes {own:.2f} s, and Argo CD {reaction:.2f} s to react")
                self._judge(f"{name}, under protect", protected, "s", most=round(2 * own + reaction, 2))

    def _round(self, shape):
        with redirect_stdout(StringIO()):  # `Protect` prints its log.
            protected = self._by_argocd(shape(unique("d")), Protect(self._argocd.kube, self._scratch))
        return protected, self._by_ebbtide(shape(unique("d"))), self._by_argocd(inert(shape(unique("d"))))

    def _by_argocd(self, deletion, protect=None):
        argocd = self._argocd
        install(argocd, self._git, deletion)
        with protect or nullcontext():
            time.sleep(_SETTLING)
            began = time.monotonic()
            ask_to_delete(argocd, deletion)
            while any(map(argocd.get, deletion.apps)):
                if time.monotonic() - began > 100:
                    raise TimeoutError(f"Argo CD left {deletion.left(argocd.kube)}")
                time.sleep(0.03)
            took = time.monotonic() - began
        self._check(deletion)
        return took

    def _by_ebbtide(self, deletion):
        """As one app, and without its CRDs, since Argo CD leaves those too."""
        kube, file = self._argocd.kube, self._scratch / "app.yaml"
        deletion.prepare(kube)
        kube.apply(only(deletion.manifests, CRD))
        file.write_text(yaml.safe_dump_all(without(deletion.manifests, CRD)))
        where = [deletion.name, "--kubeconfig", kube.sandbox.kubeconfig, "--timeout", 100]
        run(*COMMAND, "sync", *where, "-f", file)
        deletion.wait_provisioned(kube)
        kube.sandbox.refresh_garbage_collector()
        time.sleep(_SETTLING)
        took = run(*COMMAND, "delete", *where, "--yes").seconds
        self._check(deletion)
        return took

    def _check(self, deletion):
        left = deletion.left(self._argocd.kube)
        assert not left, f"the deletion left {left}"


def inert(deletion):
    """As many Applications and objects, each of them a ConfigMap."""
    apps = {
        name: [
            config_map(deletion.name, f"{name}-{number}") for number in range(len(without(manifests, CRD)))
        ]
        for name, manifests in deletion.apps.items()
    }
    return deletion._replace(apps=apps, provisions=0)
