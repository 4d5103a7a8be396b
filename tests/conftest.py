"""Fixtures that every test may use."""

import gc
import os
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from xdist.scheduler import LoadFileScheduling

from ebbtide.sandbox import Sandbox, binaries
from support.command import Ebbtide
from support.controller import Controller
from support.handshakes import prefer_a_quick_curve
from support.kube import Kube
from support.operators import IMAGES
from support.repositories import GitServer

PARITY = "tests/parity/"
# These files mostly wait, and would end a run with one worker busy if they did not begin it.
LONGEST = (
    PARITY,
    "tests/cluster/test_sets_platform.py",
    "tests/faults/test_examples.py",
    "tests/cluster/test_inventories.py",
)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Also run the dear tests.")


def pytest_configure():
    os.environ.setdefault("GOGC", "400")  # The API servers are the largest cost.
    # A test that moves HOME must not fetch the programs again.
    os.environ.setdefault("EBBTIDE_CACHE", str(user_cache_path("ebbtide")))
    prefer_a_quick_curve()


class _ByFile(LoadFileScheduling):
    """The comparisons with Argo CD all go to one worker, since they share two clusters."""

    def _split_scope(self, nodeid):
        return PARITY if nodeid.startswith(PARITY) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    shares = config.getvalue("dist") == "loadfile" and not config.getoption("--thorough")
    return _ByFile(config, log) if shares else None


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
    lines = Path(__file__).with_name("thorough.txt").read_text().splitlines()
    slow = tuple(line for line in lines if line.startswith("tests/"))
    kept = tuple(line.removeprefix("!") for line in lines if line.startswith("!"))
    for item in items if not config.getoption("--thorough") else ():
        listed = item.nodeid.startswith(slow) and not item.nodeid.startswith(kept)
        if listed or item.get_closest_marker("thorough"):
            item.add_marker(pytest.mark.skip(reason="`make test-all` runs it"))


def pytest_collection_finish():
    gc.freeze()  # All that is imported by now lasts, and need not be searched for garbage again and again.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _no_real_cluster(monkeypatch, tmp_path_factory):
    """Keep every test, and whatever it starts, away from the clusters of whoever runs it."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_PORT", raising=False)


@pytest.fixture(scope="session", autouse=True)
def _no_fetched_health_checks(tmp_path_factory):
    """Health is judged the same whether or not whoever runs the tests has fetched Argo CD's checks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EBBTIDE_HEALTH_CACHE", str(tmp_path_factory.mktemp("no-health-checks")))
        yield


@pytest.fixture
def tools(monkeypatch):
    """Puts the pinned helm, kustomize and kubectl first on PATH, and gives their paths by name.

    `helm` is Helm 4. Applications find Helm 3 further along.
    """
    programs = binaries.fetch("helm", "helm3", "kustomize", "kubectl")
    folders = os.pathsep.join(str(path.parent) for path in programs.values())
    monkeypatch.setenv("PATH", folders, prepend=os.pathsep)
    return programs


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """One cluster for all the tests of this process. Use unique names in it, and tidy up."""
    yield from _cluster(tmp_path_factory, lean=True)


@pytest.fixture
def kube(sandbox, monkeypatch, _no_real_cluster):
    """A client for the shared cluster. KUBECONFIG names that cluster for the length of the test."""
    yield from _client(sandbox, monkeypatch)


@pytest.fixture
def private_sandbox(tmp_path_factory):
    """A fresh cluster, for a test that breaks it or needs fixed names."""
    yield from _cluster(tmp_path_factory)


@pytest.fixture
def private_kube(private_sandbox, monkeypatch, _no_real_cluster):
    """As `kube`, for the fresh cluster."""
    yield from _client(private_sandbox, monkeypatch)


@pytest.fixture(scope="module")
def module_sandbox(tmp_path_factory):
    """A fresh cluster that the tests of one file share."""
    yield from _cluster(tmp_path_factory)


@pytest.fixture
def module_kube(module_sandbox, monkeypatch, _no_real_cluster):
    """As `kube`, for the file's cluster."""
    yield from _client(module_sandbox, monkeypatch)


@pytest.fixture
def namespace(kube):
    """The name of a new Namespace in the shared cluster, ready for Pods, and deleted afterwards."""
    name, mark = kube.unique("test"), kube.mark()
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    kube.wait_until(lambda: kube.exists("ServiceAccount", name, "default"))
    yield name
    kube.discard_namespace(name, mark)


@pytest.fixture
def ebbtide(tmp_path_factory):
    """The command. Ask for `kube` or `private_kube` too, to give it a cluster."""
    with closing(Ebbtide(tmp_path_factory.mktemp("sources"))) as command:
        yield command


@pytest.fixture(scope="session")
def git():
    with GitServer() as server:
        yield server


@pytest.fixture
def repository(git):
    return git.repository(f"r{uuid.uuid4().hex[:8]}")


@pytest.fixture
def controller(kube, tmp_path):
    with Controller(kube, tmp_path) as running:
        yield running


def _cluster(folders, lean=False):
    with Sandbox(folders.mktemp("sandbox"), audit=True, images=IMAGES, lean=lean) as running:
        yield running


def _client(sandbox, monkeypatch):
    sandbox.check()
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))
    with closing(Kube(sandbox)) as client:
        yield client
    sandbox.check()
