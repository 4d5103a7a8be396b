"""After a plain `lint --fix`, the real Argo CD syncs each example, and deletes it with nothing left.

The examples' names are fixed, so these are played one at a time. `test_lint_deleting.py` has the twins that
hang or leak without the fix.
"""

import shutil

import pytest

from parity.examples import FINE, Example
from support.examples import EXAMPLES
from support.kube import documents
from support.linting import brief, report, save, stateful_set
from support.objects import only, without
from support.waiting import unique

FOLDERS = sorted({str(path.parent.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.yaml")})
# An ApplicationSet's Applications have no waves. That example shows what only Ebbtide can take down.
BEYOND_WAVES = "decommission"
CRD = "CustomResourceDefinition"
QUEUE = stateful_set("shop", "queue", "pooled")
CASES = [
    pytest.param("platform", [QUEUE], id="platform with a StatefulSet"),
    *(
        pytest.param(folder, [], id=folder, marks=pytest.mark.thorough)
        for folder in FOLDERS
        if folder != BEYOND_WAVES
    ),
]


@pytest.mark.parametrize(("folder", "added"), CASES)
def test_nothing_is_left(folder, added, argocd, git, tmp_path, tools):
    source = shutil.copytree(EXAMPLES, tmp_path / "examples") / folder
    if added:
        save(source / "added.yaml", added)
    name, kube = unique("a"), argocd.kube
    report(source, "--fix", "-n", name)
    files = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*.yaml")}
    repository = git.repository(name)
    repository.commit(files)
    objects = [
        obj for path in source.glob("*.yaml") for obj in documents(path.read_text()) if "metadata" in obj
    ]

    def standing():
        volumes = [each["metadata"]["name"] for each in kube.list("PersistentVolume")]
        return {*kube.sandbox.cloud(), *volumes}

    before = standing()
    app = Example(argocd, repository, name, tmp_path, None, True, None)
    try:
        argocd.deploy(repository, name, name, path=f"examples/{folder}", policy=None)
        app.refresh()
        # Argo CD fails a sync if it happens to see a new CRD before that is established.
        assert app.synced(retry={"limit": 3, "backoff": {"duration": "1s"}}) == FINE, app.state
        app.wait(lambda: app.is_settled(name))
        disks = [each for each in standing() - before if each.startswith("Disk/")]
        assert len(disks) == (2 + len(added) if folder == "platform" else 0)

        assert app.deleted() == FINE
        assert standing() - before == set()
        assert [obj for obj in without(objects, CRD) if app.live(obj)] == []
        assert [app.names(kind) for kind in ("Pod", "Deployment", "ConfigMap")] == [[], [], []]
    finally:
        app.discard()
        kube.discard(only(objects, CRD))


def test_lint_does_not_pass_what_waves_cannot_mend(tmp_path):
    root = shutil.copytree(EXAMPLES, tmp_path / "examples").parent
    found = report(
        root / "examples" / BEYOND_WAVES, "--fix", "--repo", f"https://git.example.com/ebbtide.git={root}"
    )
    assert "error controller-goes-first Database/orders Deployment/cloud-provider" in brief(found)
    assert not any(each["fixable"] for each in found["findings"])
