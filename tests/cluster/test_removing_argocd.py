"""The real Argo CD as the operator being removed, and the naive orders in which that hangs."""

import pytest

from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, NAMESPACE, REPO_SERVER
from support.argocd import UnderArgoCD
from support.argocd_install import cluster_for_argocd, install
from support.kube import EBBTIDE
from support.objects import config_map, job, namespace_object
from support.trial import CRD, Trial, annotated

SHOP = "shop"


@pytest.fixture
def kube(tmp_path, monkeypatch, _no_real_cluster):
    with cluster_for_argocd(tmp_path) as client:
        monkeypatch.setenv("KUBECONFIG", str(client.sandbox.kubeconfig))
        yield client


@pytest.fixture
def argocd(kube):
    return UnderArgoCD(kube, NAMESPACE)


@pytest.fixture
def installed(kube, argocd, ebbtide, repository):
    """Argo CD as one app with its Applications: one with a PostDelete hook, and an app of apps."""
    hooked, parent, child = (
        argocd.application(name, repository, namespace, path=name)
        for name, namespace in (("hooked", SHOP), ("parent", NAMESPACE), ("child", SHOP))
    )
    farewell = annotated(job(SHOP, "farewell"), "argocd.argoproj.io/hook", "PostDelete")
    repository.commit(
        {
            "hooked/app.yaml": [config_map(SHOP, "hooked"), farewell],
            "parent/app.yaml": [child],
            "child/app.yaml": [config_map(SHOP, "child")],
        }
    )
    kube.apply([namespace_object(SHOP)])
    trial = Trial(kube, ebbtide, NAMESPACE)
    trial.sync([*install(), hooked, parent], "--timeout=120")
    kube.sandbox.refresh_garbage_collector()  # Argo CD deletes a child in the foreground.
    argocd.wait_all_settled(hooked, parent, child)
    kube.wait_until(lambda: len(argocd.get("hooked")["metadata"]["finalizers"]) > 1, "the hook's finalizer")
    return trial


def stop(kube, kind, name):
    kube.delete(kind, NAMESPACE, name)
    kube.wait_until(lambda: not kube.list("Pod", NAMESPACE, labels=f"app={name}"), f"{name} to stop")


def test_argo_cd_goes_with_its_applications(kube, argocd, installed):
    mark = kube.mark()
    installed.delete("--timeout=120")
    assert kube.remaining(obj for obj in installed.seen if obj["kind"] != CRD) == []
    assert argocd.get("child") is None
    assert not kube.exists("ConfigMap", SHOP, "hooked")
    assert not kube.exists("ConfigMap", SHOP, "child")
    hooks = [write for write in kube.writes(mark) if write.target == f"jobs/{SHOP}/farewell"]
    assert APPLICATION_CONTROLLER in hooks[0].user, "Argo CD itself must have run the hook"
    resources = [write.resource for write in kube.writes(mark) if write.name]
    assert "applications" not in resources[resources.index("deployments") :]
    own = [write for write in kube.writes(mark, agent=EBBTIDE) if write.resource == "applications"]
    assert {write.verb for write in own} == {"delete"}, "it must strip no finalizer"


def test_applications_are_stuck_once_the_repo_server_or_the_controller_has_gone(kube, argocd, installed):
    stop(kube, "Deployment", REPO_SERVER)
    argocd.delete("hooked", wait=False)
    argocd.wait_condition("hooked", "DeletionError")
    assert "connection refused" in argocd.conditions("hooked")

    stop(kube, "StatefulSet", APPLICATION_CONTROLLER)
    argocd.delete("parent", wait=False)
    assert all(map(argocd.get, ("hooked", "parent", "child")))  # Its Pod has gone, so nobody will act.
    assert kube.exists("ConfigMap", SHOP, "child")
