"""Sources in git render as they do under the real Argo CD."""

import pytest

from parity.rendering import cases
from parity.rendering.generator import generated
from parity.rendering.renderer import REFUSED, require_agreement, settings

pytestmark = pytest.mark.usefixtures("tools")


@pytest.mark.parametrize(
    "kind",
    [
        "DIRECTORIES",
        "JSONNET",
        "HELM",
        "KUSTOMIZE",
        "TYPES_AND_OVERRIDES",
        pytest.param("SEVERAL_SOURCES", marks=pytest.mark.thorough),
    ],
)
def test_written_sources(argocd, repository, kind):
    require_agreement(argocd, repository, getattr(cases, kind))


@pytest.mark.thorough
def test_kustomize_with_build_options(argocd, repository):
    with settings(argocd, cases.BUILD_OPTIONS):
        require_agreement(argocd, repository, cases.WITH_BUILD_OPTIONS)


@pytest.mark.parametrize(
    "seeds",
    [range(8), *(pytest.param(range(n, n + 50), marks=pytest.mark.thorough) for n in range(8, 408, 50))],
    ids=str,
)
def test_generated_sources(argocd, repository, seeds):
    made = {f"seed-{seed}": generated(seed) for seed in seeds}
    results = require_agreement(argocd, repository, made)
    assert sum(each.argo == REFUSED for each in results.values()) < len(seeds) / 3
