"""Where Ebbtide departs from Argo CD's order on purpose."""

import pytest

from parity.app import marked
from parity.scenarios import agreed, differs
from support.objects import claim, config_map, deployment, manifest, storage_class, volume
from support.operators import instance, operator

pytestmark = pytest.mark.thorough


def after(obj):
    return marked(obj, sync_wave=1)


@differs("inferred-needs", argo=False, ebbtide=True)
def test_an_operator_and_its_resource_are_deleted_together(app):
    running = operator(app.name, namespace=app.name, cleanup_seconds=5)
    app.sync(running)  # In one sync, Argo CD may apply the resource before discovery has its kind.
    app.sync([*running, instance(app.name, "small")], retry={"limit": 3})
    app.wait(lambda: app.kube.get(instance(app.name, "small"))["metadata"].get("finalizers"))
    app.refresh()
    app.side.delete(app.name, wait=False)
    app.wait(lambda: not app.kube.list("Pod", app.name))  # Until then, the operator may yet clean up.
    return app.delete(stuck=app.is_argo)


@differs("waves-yield", argo="Running", ebbtide="Succeeded")
def test_a_workload_needs_config_from_a_later_wave(app):
    return app.sync([deployment("", "web", config_maps=["a"]), after(config_map("", "a"))], stuck=app.is_argo)


@agreed(["Succeeded", "Progressing"])
def test_an_applications_sync_does_not_wait_for_its_last_wave(app):
    return [app.sync([deployment("", "web", never_ready=True)]), app.refresh()["health"]["status"]]


@differs("custom-resources-gate", argo="Succeeded", ebbtide="Running")
def test_a_custom_resource_that_is_not_ready(app):
    running = operator(app.name, namespace=app.name, ready_seconds=600)
    app.sync(running)
    app.settled()
    slow = instance(app.name, "slow")
    return app.sync([*running, slow, after(config_map("", "later"))], stuck=not app.is_argo)


@differs("pending-claims", argo="Running", ebbtide="Succeeded")
def test_a_claim_waits_for_a_consumer_in_a_later_wave(app):
    app.kube.apply([storage_class(app.name), volume(app.name, app.name)])
    objects = [claim("", "data", app.name), after(deployment("", "web", claims=["data"]))]
    return app.sync(objects, stuck=app.is_argo)


@differs("autoscalers-do-not-gate", argo=[], ebbtide=["later"])
def test_an_autoscaler_with_no_metrics(app):
    spec = {
        "maxReplicas": 2,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
    }
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "", "web", spec=spec)
    app.sync([scaler, after(config_map("", "later"))], stuck=app.is_argo)
    return app.names("ConfigMap")


@differs("prunes-have-their-own-waves", argo="Running", ebbtide="Succeeded")
def test_a_claim_leaves_as_its_user_lets_go(app):
    app.kube.apply([volume(app.name, "")])
    app.sync([claim("", "data", "", volumeName=app.name), after(deployment("", "web", claims=["data"]))])
    app.settled()
    return app.sync([after(deployment("", "web"))], prune=True, stuck=app.is_argo)


@differs("a-wave-is-a-number", argo=("Succeeded", ["a"]), ebbtide=("Failed", []))
def test_a_wave_that_is_no_number(app):
    return app.sync([marked(config_map("", "a"), sync_wave="first")]), app.names("ConfigMap")


@differs("a-failure-stops-what-depends-on-it", argo=["other", "web"], ebbtide=["other"])
def test_a_workload_whose_config_was_refused(app):
    objects = [config_map("", "a", **{"bad key": ""}), deployment("", "web", config_maps=["a"])]
    assert app.sync([*objects, deployment("", "other")]) == "Failed"
    return app.names("Deployment")
