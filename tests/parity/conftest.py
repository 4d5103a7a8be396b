"""The clusters that the comparisons share. Use unique names in them, and undo any change of settings."""

import os
from contextlib import ExitStack, closing

import pytest

from ebbtide.sandbox import Sandbox, binaries
from parity.scenarios import playing
from parity.twins import Twins
from support.argocd import running_argocd
from support.controller import Controller
from support.kube import Kube
from support.operators import IMAGES


@pytest.fixture(scope="package")
def argocd(tmp_path_factory):
    """The real Argo CD, on a cluster of its own."""
    with running_argocd(tmp_path_factory.mktemp("argocd")) as running:
        yield running


@pytest.fixture(scope="package")
def twins(argocd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ebbtide")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for program in binaries.fetch("helm3", "kustomize").values():
            patch.setenv("PATH", str(program.parent), prepend=os.pathsep)
        sandbox = stack.enter_context(Sandbox(folder / "sandbox", audit=True, images=IMAGES, lean=True))
        kube = stack.enter_context(closing(Kube(sandbox)))
        # As under Argo CD, a test asks for the refresh that finds its commit.
        settings = {"timeout.reconciliation": "180s"}
        controller = Controller(kube, folder, settings=settings, namespace=argocd.namespace)
        yield Twins(argocd, stack.enter_context(controller))


@pytest.fixture(scope="module")
def played(request, twins, git):
    """The results of this file's scenarios, by test. They mostly wait, so several are played at a time."""
    mine = [item for item in request.session.items if item.module is request.module]
    with playing(twins, git, [item for item in mine if not item.get_closest_marker("skip")]) as results:
        yield results
