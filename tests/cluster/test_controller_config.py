"""Collecting config in each spelling, under Ebbtide's CRDs and under Argo CD's own."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from support.applications import App, is_idle, results, traffic
from support.controller import Controller
from support.driver import hook
from support.kube import KubeError, documents
from support.objects import config_map, deployment, namespace_object, only, pod, secret, service

ARGO_CD = Path(__file__).parents[3] / "shared" / "installs" / "argo-cd.yaml"

COLLECT = ["ConfigGC=true"]
IN_FIELDS = {
    "switch": {"policy": {"automated": {"pruneUnreferencedConfig": True}}},
    "automated": {"policy": {"automated": {"syncOptions": COLLECT}}},
    "pruning": {"policy": {"automated": {"prune": True}, "syncOptions": ["ConfigGC=false"]}},
}
UNDER_ANY_CRD = {
    "options": {"policy": {"automated": {}, "syncOptions": COLLECT}},
    **{
        key: {"policy": {"automated": {}}, "annotations": {f"ebbtide.dev/{key}": value}}
        for key, value in {
            "prune-unreferenced-config": "true",
            "automated-sync-options": "ConfigGC=true",
            "sync-options": "ConfigGC=true",
        }.items()
    },
}


def collects_in_each_spelling(deploy, kube, namespace, spellings):
    def kept(name):
        return [config_map(namespace, f"{name}-kept")]

    used = {name: secret(namespace, f"{name}-used") for name in spellings}
    unused = {name: config_map(namespace, f"{name}-unused") for name in spellings}
    apps = {name: deploy([*kept(name), used[name], unused[name]], **spellings[name]) for name in spellings}
    users = [pod(namespace, user, secrets=[f"{name}-used" for name in spellings]) for user in ("a", "b")]
    kube.apply(users)
    for app in apps.values():
        app.settled()
    for name, app in apps.items():
        app.commit(kept(name))
    for app in apps.values():
        app.settled()
    assert kube.remaining(unused.values()) == []

    kube.delete(users[0], wait=True)
    for app in apps.values():
        app.catch_up()
    assert len(kube.remaining(used.values())) == len(spellings)
    assert {app.status["sync"]["status"] for app in apps.values()} == {"Synced"}

    kube.delete(users[1])
    for name, app in apps.items():
        app.until(lambda name=name: not kube.exists(used[name]))
        app.settled()
        assert list(app.resources()) == [f"{name}-kept"]


def test_config_stays_while_in_use_and_goes_with_its_last_user(controller, repository, kube, namespace):
    # Ignored updates must not hide that a user has let go.
    ignored = {"resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status, /spec/replicas]"}
    controller.configure(**ignored)
    deploy = partial(App, controller, repository, namespace)
    collects_in_each_spelling(deploy, kube, namespace, IN_FIELDS)

    def release(version, **node):
        web = deployment(namespace, "web", config_maps=[f"settings-{version}"], **node)
        return [config_map(namespace, f"settings-{version}"), web]

    app = deploy([*release(1), service(namespace, "extra")], **IN_FIELDS["switch"])
    app.settled()
    app.commit(release(2, never_ready=True))
    app.says("waiting for Deployment")
    app.until(lambda: app.resources()["settings-1"]["status"] == "Synced")
    assert app.value("settings-1")
    app.commit(release(3))
    app.until(lambda: [app.value(f"settings-{n}") for n in (1, 2, 3)] == [None, None, "value"])
    assert kube.exists("Service", namespace, "extra")


@pytest.mark.skipif(not ARGO_CD.exists(), reason="../shared/installs/argo-cd.yaml is absent")
def test_under_argo_cds_own_crds(private_kube, repository, tmp_path):
    kube, namespace = private_kube, "shop"
    theirs = only(documents(ARGO_CD.read_text()), "CustomResourceDefinition")
    kube.apply([namespace_object(namespace)])
    controller = Controller(kube, tmp_path)
    for definition in theirs:
        if live := kube.get(definition):
            definition["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
            path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{live['metadata']['name']}"
            kube.request("PUT", path, definition)
    probe = controller.application("probe", repository, namespace, unknown=1)
    path = f"/apis/argoproj.io/v1alpha1/namespaces/{controller.namespace}/applications"

    def drops_unknown_fields():
        with suppress(KubeError):  # The old definition's handler answers 503 while it shuts down.
            return "unknown" not in kube.request("POST", path, probe, dryRun="All")["spec"]

    kube.wait_until(drops_unknown_fields)

    with controller:
        deploy = partial(App, controller, repository, namespace)
        began = kube.mark()
        policy = {
            "automated": {"selfHeal": True},
            "syncOptions": ["CreateNamespace=true"],
            "managedNamespaceMetadata": {"labels": {"team": "a"}},
        }
        objects = [
            deployment(namespace, "web"),
            config_map(namespace, "healed"),
            hook("PreSync", config_map(namespace, "pre")),
        ]
        ignored = [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]
        full = deploy(objects, policy=policy, ignoreDifferences=ignored)
        retry = {"limit": 1, "backoff": {"duration": "100ms"}}
        failed = deploy([service(namespace, "bad", port=99999)], policy={"automated": {}, "retry": retry})
        source = {"repoURL": repository.url, "path": ".", "targetRevision": "several"}
        several = deploy([config_map(namespace, "several")], name="several", sources=[source])
        collects_in_each_spelling(deploy, kube, namespace, UNDER_ANY_CRD)

        assert results(full.settled()["operationState"])["pre"] == "Synced"
        full.tamper("healed")
        full.until(lambda: full.value("healed") == "value")
        failed.warns("SyncError")
        assert controller.wait_settled("several")["history"][0]["revisions"] == [several.revision]

        kube.wait_until(lambda: is_idle(controller, polls=3))
        mark = kube.mark()
        controller.look_again(full.name, failed.name, several.name)
        kube.wait_until(lambda: is_idle(controller, polls=2))
        assert [each for each in traffic(kube, mark) if each.verb == "update" or each.changes] == []
        updates = [each for each in traffic(kube, began) if each.resource == "applications"]
        assert {each.code for each in updates} <= {200, 409}
