"""Where Ebbtide means to render otherwise than Argo CD."""

import pytest

from parity.rendering.cases import HEAD, SHARED, A, directory, helm, kustomize
from parity.rendering.pieces import as_yaml, chart, kustomization
from parity.rendering.renderer import REFUSED, Case, names, render_all
from support.waiting import unique

pytestmark = pytest.mark.usefixtures("tools")

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 100\n"
WITH_ITEMS = "apiVersion: example.com/v1\nkind: Menu\nmetadata: {name: menu}\nitems: null"

# By difference: inputs, with what Argo CD makes of each and what Ebbtide does.
INPUTS = {
    "unreadable-manifests": [
        (Case(A | {"b.yaml": "apiVersion: v1\nmetadata: {name: b}"}), "a", REFUSED),
        (Case(A | {"b.yaml": POINTER}), "a", REFUSED),
        (Case(A | {"b.yaml": b"\0GITCRYPT\0\xff\xfe\x01"}), "a", REFUSED),
        (Case(A | {"b.yaml": b"\x1f\x8b\x08\0\xff\xfe"}), "a", REFUSED),
    ],
    "misread-manifests": [
        (Case({"a.yaml": as_yaml("a") + as_yaml("b")}), "b", REFUSED),
        (Case({"a.yaml": f"{HEAD}...\n{as_yaml('b')}"}), "a", REFUSED),
        (Case({"a.yaml": f"{HEAD}data: {{k: caf\u00e9}}".encode("latin-1")}), "a", REFUSED),
        (Case(A | {"b.yaml": WITH_ITEMS}), "a", "a menu"),
    ],
    "invalid-objects": [
        (Case({"a.yaml": "apiVersion: v1\nkind: ConfigMap"}), "?", REFUSED),
        (Case({"a.yaml": HEAD.replace("a}", "a, labels: {b: 1}}")}), "a", REFUSED),
    ],
    "malformed-patterns": [(Case(A, directory(include="{*.json,")), "", REFUSED)],
    "harmless-files": [
        (Case(A | {SHARED: "# nothing yet\n"}), REFUSED, "a"),
        (Case({"a.yaml": HEAD.replace("a}", "a, annotations: {b: null}}")}), REFUSED, "a"),
        (Case({"HelmChart.yaml": as_yaml("a")}), REFUSED, "a"),
    ],
    "helm-4": [(Case(chart(), helm(version="v4")), REFUSED, "app")],
    "later-fields": [(Case(A | {"b.txt": as_yaml("b")}, directory(disableExtensionFilter=True)), "a", "a b")],
}


def test_files_and_options(argocd, repository):
    inputs = {
        f"{name}-{n}": (name, *each) for name, listed in INPUTS.items() for n, each in enumerate(listed)
    }
    results = render_all(argocd, repository, {key: case for key, (_, case, _, _) in inputs.items()})
    for key, (name, _, argo, ebbtide) in inputs.items():
        results[key].map(names).differ(name, argo=argo, ebbtide=ebbtide)


@pytest.mark.thorough
def test_repositories(argocd, git, repository, tools, tmp_path, monkeypatch):
    inner, outer = git.repository(unique("inner")), git.repository(unique("outer"))
    modules = {".gitmodules": f'[submodule "inner"]\npath = inner\nurl = {inner.url}\n'}
    outer.commit(modules, submodules=["inner"], pinned=inner.commit(A))
    inner.tag("web/1.0.0")
    (tmp_path / "kustomize-v5").symlink_to(tools["kustomize"])
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    prefixed = {"repoURL": inner.url, "path": ".", "targetRevision": "1.x", "tagPrefix": "web/"}
    inputs = {
        "submodules": (Case({}, {"repoURL": outer.url, "path": "inner"}), "a", REFUSED),
        "local-addresses": (Case({}, {"repoURL": f"file://{inner.path}", "path": "."}), "a", REFUSED),
        "later-fields": (Case({}, prefixed), REFUSED, "a"),
        "kustomize-versions": (Case(kustomization(), kustomize(version="v5")), REFUSED, "web"),
    }
    results = render_all(argocd, repository, {name: case for name, (case, _, _) in inputs.items()})
    for name, (_, argo, ebbtide) in inputs.items():
        results[name].map(names).differ(name, argo=argo, ebbtide=ebbtide)


@pytest.mark.thorough
def test_a_generated_password_is_kept(twins, repository):
    name = unique("generated")
    template = (
        "{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {key: {{ randAlpha 9 | b64enc }} }}"
    )
    repository.commit({"Chart.yaml": chart()["Chart.yaml"], "templates/a.yaml": template % name})

    def play(side):
        side.deploy(repository, "default", name, policy=None)
        assert side.sync(name)["phase"] == "Succeeded"
        status = side.refresh(name, "hard")["sync"]["status"]
        side.delete(name)
        return status

    twins.both(play).differ("generated-values", argo="OutOfSync", ebbtide="Synced")
