"""Moving over from Argo CD. What it would have applied is applied under its field manager."""

from support.controller import Controller
from support.driver import annotated, uid
from support.kube import EBBTIDE
from support.objects import config_map, deployment
from support.signs import controller_catches_up

SKIP, MANAGED = "argocd.argoproj.io/skip-reconcile", "ebbtide.dev/managed"


def as_argo_cd(kube, name, manifests):
    for obj in manifests:
        group, metadata = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
        stamp = f"{name}:{group}/{obj['kind']}:{metadata['namespace']}/{metadata['name']}"
        annotated(obj, {"argocd.argoproj.io/tracking-id": stamp})
    return kube.apply(manifests, manager="argocd-controller")


def test_handing_over_and_back(kube, repository, namespace, tmp_path, ebbtide):
    controller = Controller(kube, tmp_path, "--beside-argocd")
    kube.apply([deployment(controller.namespace, "argocd-application-controller", kind="StatefulSet")])
    refusal = ebbtide("controller", "-n", controller.namespace, "--listen", "0", code=1).text
    assert "argocd-application-controller" in refusal and "--beside-argocd" in refusal

    def source(value):
        return [deployment(namespace, "web"), config_map(namespace, "c", key=value)]

    first, name = repository.commit({"app.yaml": source("1")}), kube.unique("app")
    before = as_argo_cd(kube, name, source("1"))
    halves = [{}, {SKIP: "true"}, {MANAGED: "true"}]
    others = [controller.deploy(repository, namespace, annotations=half) for half in halves]
    controller.deploy(repository, namespace, name)
    with controller:
        mark = kube.mark()
        controller.annotate(name, {SKIP: "true", MANAGED: "true"})
        controller.wait_settled(name, first)
        assert [write for write in kube.writes(mark, agent=EBBTIDE) if write.namespace == namespace] == []
        controller.wait_settled(name, repository.commit({"app.yaml": source("2")}))

        controller.annotate(name, {SKIP: None, MANAGED: None})
        controller.wait_logged("no longer this controller's")
        as_argo_cd(kube, name, source("3"))
        controller.delete(name, wait=False)  # The finalizer is Argo CD's to work now.
        controller_catches_up(controller, repository, annotations={SKIP: "true", MANAGED: "true"})
        assert kube.get("ConfigMap", namespace, "c")["data"] == {"key": "3"} and controller.get(name)

    after = [kube.get(obj) for obj in before]
    assert list(map(uid, after)) == list(map(uid, before))
    assert len(kube.list("ReplicaSet", namespace)) == 1
    assert [controller.status(other) for other in others] == [{}, {}, {}]


def test_observing_writes_nothing_and_says_what_it_would_do(kube, repository, namespace, tmp_path):
    controller = Controller(kube, tmp_path, "--observe")
    kube.apply([deployment(controller.namespace, "argocd-application-controller")])
    repository.commit({f"{key}/app.yaml": [config_map(namespace, key, key="new")] for key in "abc"})
    drifted, leaving = (controller.deploy(repository, namespace, path=key) for key in "ab")
    controller.deploy(repository, namespace, path="c", annotations={"argocd.argoproj.io/refresh": "hard"})
    as_argo_cd(kube, drifted, [config_map(namespace, "a", key="old")])
    as_argo_cd(kube, leaving, [config_map(namespace, "b")])
    controller.delete(leaving, wait=False)

    mark = kube.mark()
    with controller:
        assert controller.wait_logged(f"would update ConfigMap/{namespace}/a")["app"] == drifted
        assert controller.wait_logged(f"would delete, in order, ConfigMap/{namespace}/b")["app"] == leaving
        controller.wait_logged(f"would create ConfigMap/{namespace}/c")
    written = kube.writes(mark, agent=EBBTIDE)
    assert written == []
