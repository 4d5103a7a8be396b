"""The commands that the manual shows work as they are printed."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ebbtide.argo.install import manifests
from support import inventories as tool
from support.appsets import cluster_secret
from support.objects import config_map, namespace_object, without

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# What each command that runs until it is stopped says once it is up.
SERVERS = {"controller": "listening on", "ui": "http://", "sandbox": "export KUBECONFIG"}
# A page may show a command that finds fault.
FINDINGS = {"ebbtide lint -f examples/operator"}


def commands(page):
    blocks = re.findall(
        r"```(?:sh|console)?\n(.*?)```",
        re.sub(r"```(?!sh\n|console\n)\w+\n.*?```", "", page.read_text(), flags=re.DOTALL),
        re.DOTALL,
    )
    lines = (line.strip().removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [re.split(r" +[#>] ", line)[0] for line in lines if line.startswith("ebbtide ")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The examples, and the folders that the pages make up."""
    here = tmp_path / "here"
    shutil.copytree(ROOT / "examples", here / "examples")
    for name in ("apps", "overlay", "../charts"):
        (here / name).mkdir()
        (here / name / "settings.json").write_text(str(config_map("shop", "settings")).replace("'", '"'))
    (here / "chart" / "templates").mkdir(parents=True)
    (here / "chart" / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    shutil.copy(here / "apps" / "settings.json", here / "chart" / "templates" / "settings.yaml")
    monkeypatch.chdir(here)


def owners(page):
    """What other tools have installed, for the pages that take it down."""
    releases = [tool.revision(namespace, "shop", []) for namespace in ("default", "shop")]
    flux = [
        tool.definition(tool.FLUX, "Kustomization"),
        namespace_object("flux-system"),
        tool.kustomization("flux-system", "infrastructure", []),
    ]
    known = {"README.md": releases, "teardown.md": [*releases, *flux, tool.application("argocd", "shop")]}
    return known.get(page.name, [])


@pytest.mark.usefixtures("folder", "tools")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_every_command_runs(page, ebbtide, module_kube):
    module_kube.apply(
        [*without(manifests(), "Deployment"), namespace_object("shop"), cluster_secret("argocd", "west")]
    )
    module_kube.apply(owners(page))
    for line in commands(page):
        name, *rest = shlex.split(line)[1:]
        if name == "demo":
            continue  # `.ci/check-install` plays it.
        if name not in SERVERS:
            unasked = ["--yes"] if (name, *rest[:1]) == ("cluster", "retire") else []
            ebbtide(name, *rest, *unasked, code=int(line in FINDINGS))
            continue
        process = ebbtide.start(name, *rest, *(["--listen", "0"] if name == "controller" else []))
        assert any(SERVERS[name] in said for said in process.stdout), line
        process.terminate()
        assert process.wait(60) == 0, line
    assert module_kube.sandbox.cloud() == []


def test_the_python_sample(module_kube, monkeypatch):
    monkeypatch.chdir(ROOT)
    before = len(module_kube.sandbox.cloud_log("Widget/widgets/small"))
    sample = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/reference/python-api.md").read_text(), re.DOTALL
    )[1]
    subprocess.run([sys.executable, "-c", sample], check=True)
    assert len(module_kube.sandbox.cloud_log("Widget/widgets/small")) == before + 2  # Made, and cleaned up.
    assert not module_kube.exists("Namespace", "widgets")
