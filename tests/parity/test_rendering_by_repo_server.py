"""With --repo-server, Ebbtide asks for what the real Argo CD asks for."""

from functools import partial

import pytest

from parity import test_rendering_differences as differences
from parity import test_rendering_repositories as repositories
from parity.rendering import cases, renderer
from parity.rendering.generator import generated
from parity.rendering.renderer import require_agreement, settings
from parity.test_rendering_repositories import add, servers  # noqa: F401
from support.repo_server import RepoServer

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module", autouse=True)
def _through_a_repo_server(argocd):
    """One of its own, since from a shared cache a wrong request could get Argo CD's answer."""
    trust = {"ARGOCD_TLS_DATA_PATH": str(argocd.parts.folder / "tls_data_path")}
    with RepoServer(environment=trust) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(renderer, "resolver_on", partial(renderer.resolver_on, repo_server=server.address))
        yield


@pytest.mark.parametrize(
    "kind", ["DIRECTORIES", "JSONNET", "HELM", "KUSTOMIZE", "TYPES_AND_OVERRIDES", "SEVERAL_SOURCES"]
)
def test_written_sources(argocd, repository, kind):
    require_agreement(argocd, repository, getattr(cases, kind))


def test_kustomize_with_build_options(argocd, repository):
    with settings(argocd, cases.BUILD_OPTIONS):
        require_agreement(argocd, repository, cases.WITH_BUILD_OPTIONS)


def test_generated_sources(argocd, repository):
    require_agreement(argocd, repository, {f"seed-{seed}": generated(seed) for seed in range(100)})


def test_files_that_ebbtides_own_renderer_reads_otherwise(argocd, repository):
    names = ("unreadable-manifests", "misread-manifests", "malformed-patterns", "harmless-files", "helm-4")
    inputs = (each for name in names for each in differences.INPUTS[name])
    made = {f"case-{n}": case._replace(expected=argo) for n, (case, argo, _) in enumerate(inputs)}
    require_agreement(argocd, repository, made)


def test_a_tracking_label(argocd, repository):
    with settings(argocd, {"application.resourceTrackingMethod": "label"}):
        require_agreement(argocd, repository, {"folder": renderer.Case(cases.A, {}, "a", reconciled=True)})


test_revisions_in_git = repositories.test_revisions_in_git
test_chart_repositories = repositories.test_chart_repositories
test_registries = repositories.test_registries
