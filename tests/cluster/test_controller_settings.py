"""argocd-cm, reloaded live."""

from functools import partial
from pathlib import Path

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.applications import App, traffic
from support.changing import edited
from support.controller import COMPARISONS, Controller
from support.driver import annotated, uid, wave
from support.kube import documents
from support.objects import config_map, deployment, manifest, service

LARGE_INSTALLATION = Path(__file__).parents[3] / "shared" / "cases" / "argocd-cm.yaml"
TRACKING_ID, INSTALLATION_ID = "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id"
BY_DATA = 'return {status = obj.data.key == "open" and "Healthy" or "Progressing", message = obj.data.key}'


@pytest.fixture
def deploy(controller, repository, namespace):
    return partial(App, controller, repository, namespace)


def test_each_tracking_method_marks_and_finds_its_objects(deploy, controller, kube, namespace):
    kept = config_map(namespace, "kept")

    def marks():
        metadata = kube.get(kept)["metadata"]
        return metadata.get("labels", {}) | metadata.get("annotations", {})

    app = deploy([kept, config_map(namespace, "extra-0")])
    app.settled()
    made, tracking = uid(kube.get(kept)), {TRACKING_ID: f"{app.name}:/ConfigMap:{namespace}/kept"}
    assert marks() == tracking

    label = {"example.com/app": app.name}
    for step, (method, expected) in enumerate([("annotation+label", tracking | label), ("label", label)], 1):
        key = {"application.instanceLabelKey": "example.com/app"}
        controller.configure(**{"application.resourceTrackingMethod": method}, **key)
        app.until(lambda expected=expected: marks() == expected)
        app.commit([kept, config_map(namespace, f"extra-{step}")])
        app.settled()
        assert app.value(f"extra-{step - 1}") is None
    assert uid(kube.get(kept)) == made

    def stamped(name, installation):
        ids = {
            TRACKING_ID: f"second-{namespace}:/ConfigMap:{namespace}/{name}",
            INSTALLATION_ID: installation,
        }
        return annotated(config_map(namespace, name), ids)

    kube.apply([stamped("ours", "east"), stamped("theirs", "west")])
    controller.configure(installationID="east")
    second = deploy([config_map(namespace, "new")], name=f"second-{namespace}")
    second.until(lambda: second.value("ours") is None)
    second.settled()
    assert second.value("theirs")
    assert kube.get("ConfigMap", namespace, "new")["metadata"]["annotations"][INSTALLATION_ID] == "east"


def test_lua_health_shows_in_status_and_gates_waves(repository, kube, namespace, tmp_path):
    for kind, script in {"ConfigMap": BY_DATA, "Service": 'return {status = "Suspended"}'}.items():
        (tmp_path / "checks" / kind).mkdir(parents=True)
        (tmp_path / "checks" / kind / "health.lua").write_text(script)
    with Controller(kube, tmp_path, "--health-scripts", str(tmp_path / "checks")) as controller:
        objects = [config_map(namespace, "gate", key="shut"), wave(1, service(namespace, "after"))]
        app = App(controller, repository, namespace, objects)
        app.says("shut")
        app.until(lambda: app.resources()["gate"]["health"] == {"status": "Progressing", "message": "shut"})
        assert not kube.exists("Service", namespace, "after")

        controller.configure(**{"resource.customizations.health.ConfigMap": BY_DATA.replace("open", "shut")})
        app.settled(health="Suspended")
        controller.configure(**{"resource.customizations.health.ConfigMap": "error('broken')"})
        app.settled(health="Unknown")
        assert "broken" in app.resources()["gate"]["health"]["message"]


def test_ignored_differences_ignored_updates_and_exclusions(deploy, controller, kube, namespace):
    def pair(name, version):
        return [config_map(namespace, name, key="declared", version=version)]

    ignore = [{"kind": "ConfigMap", "jqPathExpressions": [".data.key"]}]
    respect = {"automated": {"selfHeal": True}, "syncOptions": ["RespectIgnoreDifferences=true"]}
    apps = {
        "plain": deploy(pair("plain", "1"), ignoreDifferences=ignore),
        "respected": deploy(pair("respected", "1"), ignoreDifferences=ignore, policy=respect),
    }
    for name, app in apps.items():
        app.settled()
        app.tamper(name)
        assert app.refresh()["sync"]["status"] == "Synced"
        assert app.value(name) == "by hand"
        app.commit(pair(name, "2"))
    for app in apps.values():
        app.settled()
    assert [app.value(name) for name, app in apps.items()] == ["declared", "by hand"]

    controller.configure(
        **{
            "resource.customizations.ignoreResourceUpdates.ConfigMap": "jsonPointers: [/data, /metadata]",
            "resource.customizations.health.ConfigMap": BY_DATA,
            "resource.exclusions": "[{kinds: [Service]}]",
        }
    )
    watched = config_map(namespace, "watched", key="open")
    watched["metadata"]["finalizers"] = ["example.com/hold"]
    app = deploy([watched, service(namespace, "excluded")], policy={"automated": {}})
    app.settled()
    assert f"Service/{namespace}/excluded" in app.warns("ExcludedResourceWarning")
    assert not kube.exists("Service", namespace, "excluded")

    def unnoticed():
        mark, compared = kube.mark(), controller.count(COMPARISONS)
        with controller.counting(1, "argocd_cluster_events_total", kind="ConfigMap"):
            kube.patch(watched, {"data": {"noise": kube.unique()}})
        controller.wait_polls(2)
        return not traffic(kube, mark) and controller.count(COMPARISONS) == compared

    kube.wait_until(unnoticed)
    app.tamper("watched", "shut")
    app.settled("OutOfSync", "Progressing")
    kube.delete(watched)
    app.until(lambda: app.resources()["watched"]["health"]["message"] != "shut")
    kube.patch(watched, {"metadata": {"finalizers": None}})
    app.settled("OutOfSync", "Missing")


@pytest.mark.skipif(not LARGE_INSTALLATION.exists(), reason="../shared/cases/argocd-cm.yaml is absent")
def test_the_settings_of_a_large_installation_take_effect(deploy, controller, kube, namespace):
    (settings,) = documents(LARGE_INSTALLATION.read_text())
    controller.configure(**settings["data"])
    queues = definition(custom_resource("example.com", "Queue"))
    kube.apply([queues])
    queue = manifest("example.com/v1", "Queue", namespace, "jobs", spec={"size": 1})
    web = edited(deployment(namespace, "web"), {"spec.replicas": 1})
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1"}}
    endpoints = manifest("v1", "Endpoints", namespace, "excluded")
    app = deploy([queue, web, endpoints, annotated(service(namespace, "web"), {"tags": "a"})])
    app.settled(health="Progressing")
    assert app.resources()["jobs"]["health"]["message"] == "no conditions yet"
    assert "Endpoints" in app.warns("ExcludedResourceWarning")
    assert kube.get(web)["metadata"]["labels"] == {"argocd.argoproj.io/instance": app.name}

    for ready, health in (("False", "Degraded"), ("True", "Healthy")):
        conditions = [{"type": "Ready", "status": ready, "reason": "Tested"}]
        kube.patch(queue, {"status": {"conditions": conditions}}, subresource="status")
        app.settled(health=health)

    containers = [{"name": "main", "resources": {"limits": {"cpu": "2"}}}]
    change = {"spec": {"replicas": 0, "template": {"spec": {"containers": containers}}}}
    kube.patch(web, change, type="strategic")
    assert app.refresh()["sync"]["status"] == "Synced"
    assert kube.get(web)["spec"]["replicas"] == 0

    def complaints():
        """An update is put through the settings' jq expressions, unless a refresh is due anyway."""
        kube.patch("Service", namespace, "web", {"metadata": {"annotations": {"other": kube.unique()}}})
        return [each for each in controller.logs() if "ignores nothing" in each["message"]]

    kube.wait_until(complaints)
    app.refresh()
    assert len(complaints()) == 1
    kube.discard([queue, queues])


def test_declared_rules_come_from_a_config_map(deploy, controller, kube, namespace):
    def declare(rule):
        kube.apply([config_map(controller.namespace, "ebbtide-rules", ours=f"rules: [{rule}]")])

    app = deploy([config_map(namespace, "left"), config_map(namespace, "taken")])
    app.settled()
    declare("{objects: {kind: ConfigMap, name: left}, leaf: true}")
    controller.wait_condition(app.name, "ebbtide-rules/ours:1")
    controller.delete(app.name, wait=False)
    controller.wait_condition(app.name, "DeletionError")
    declare("{objects: {kind: ConfigMap, name: left}, leave: true}")
    kube.wait_until(lambda: not controller.kube.list("Application.argoproj.io", controller.namespace))
    assert [kube.exists("ConfigMap", namespace, name) for name in ("left", "taken")] == [True, False]
