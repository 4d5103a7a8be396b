"""Which Helm renders an Application."""

import pytest

from ebbtide.argo.settings import Settings
from ebbtide.sandbox import binaries
from support.repositories import config_map, names, refusal, render

FILES = {
    "charts/c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "charts/c/values.yaml": "{}",
    "charts/c/templates/a.yaml": [config_map("{{ trunc 2 .Capabilities.HelmVersion.Version }}")],
    "kustomization.yaml": "helmCharts: [{name: c, releaseName: r}]",
    "plain/kustomization.yaml": "resources: [a.yaml]",
    "plain/a.yaml": [config_map("a")],
}
ENABLED = {"kustomize_build_options": "--enable-helm"}


@pytest.fixture
def install(tmp_path, monkeypatch, repo):
    """Leaves git and Kustomize alone on PATH, and gives a function that links a program into a folder."""
    programs = binaries.fetch("helm", "helm3", "kustomize") | binaries.locate("git")
    repo.commit(FILES)
    monkeypatch.setenv("EBBTIDE_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")

    def install(program, place):
        (tmp_path / place).parent.mkdir(exist_ok=True)
        (tmp_path / place).symlink_to(programs[program])

    install("git", "first/git")
    install("kustomize", "first/kustomize")
    return install


def source(repo, path="charts/c", **helm):
    return {"repoURL": repo.url, "path": path, "helm": helm}


@pytest.mark.parametrize("place", ["second/helm", "second/helm3", "bin/helm3"])
async def test_helm_3_is_found_behind_helm_4(repo, repositories, install, place):
    install("helm", "first/helm")
    install("helm3", place)
    assert names(await render(repositories, source(repo), source(repo, "."), **ENABLED)) == ["v3", "v3"]


async def test_the_setting_picks_4_and_a_source_may_pick_for_itself(repo, repositories, install):
    install("helm3", "first/helm")
    install("helm", "bin/helm")
    sources = [source(repo), source(repo, "."), source(repo, version="v3"), source(repo, version="v4")]
    for version, expected in ((3, "v3 v3 v3 v4"), (4, "v4 v4 v3 v4")):
        assert (
            names(await render(repositories, *sources, helm_version=version, **ENABLED)) == expected.split()
        )


@pytest.mark.parametrize(("present", "wanted", "offer"), [("helm", 3, "helm3"), ("helm3", 4, "helm")])
async def test_the_other_version_will_not_do(repo, repositories, install, present, wanted, offer):
    install(present, "first/helm")
    for path in ("charts/c", "."):
        message = await refusal(repositories, source(repo, path), helm_version=wanted, **ENABLED)
        assert f"renders with Helm {wanted}" in message
        assert message.endswith(f"`ebbtide fetch {offer}` fetches it")
    assert names(await render(repositories, source(repo, "plain"), helm_version=wanted, **ENABLED)) == ["a"]


def test_the_setting():
    versions = [Settings.parse(data).helm_version for data in ({}, {"helm.version": " V4\n"})]
    assert versions == [3, 4]
    assert Settings.parse({"helm.version": "5"}).problems == [
        """argocd-cm: helm.version must be "3" or "4", not '5'"""
    ]
