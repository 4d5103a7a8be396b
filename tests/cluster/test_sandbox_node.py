"""The stand-in node treats Pods as a scheduler and a kubelet would."""

from ipaddress import ip_address, ip_network

import pytest

from ebbtide.model.objects import every, text
from support.kube import condition
from support.objects import claim, config_map, deployment, job, pod, secret, storage_class, volume
from support.signs import node_catches_up, storage_catches_up, wait_event


def wait_for_text(kube, obj, path, expected):
    kube.wait_until(lambda: expected in str(every(kube.get(obj), path)), f"{expected} in {path}")


@pytest.mark.parametrize(
    ("kind", "count"),
    [("Deployment", "availableReplicas"), ("StatefulSet", "readyReplicas"), ("DaemonSet", "numberReady")],
)
def test_workloads_come_up_and_go_away(kube, namespace, kind, count):
    workload = kube.create(deployment(namespace, "web", kind=kind))
    wait_for_text(kube, workload, f"status.{count}", "1")
    (running,) = kube.list("Pod", namespace)
    assert ip_address(running["status"]["podIP"]) in ip_network("192.0.2.0/24")
    kube.delete(workload)
    kube.wait_gone(running)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, "Complete"),
        ({"complete_after": 0.3}, "Complete"),
        ({"fail": True}, "Failed"),
        ({"fail": True, "restart": "OnFailure"}, "Failed"),
    ],
)
def test_jobs_finish(kube, namespace, options, outcome):
    kube.wait_condition(kube.create(job(namespace, "once", **options)), condition=outcome)


def test_a_pod_waits_for_mounted_config_but_not_for_optional_config_or_variables(kube, namespace):
    web = pod(namespace, "web", config_maps=["settings"])
    web["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "absent"}}]
    web["spec"]["volumes"] += [
        {"name": "optional", "secret": {"secretName": "absent", "optional": True}},
        {"name": "projected", "projected": {"sources": [{"secret": {"name": "token"}}]}},
    ]
    kube.create(web)
    wait_for_text(kube, web, "status.containerStatuses", 'ConfigMap "settings" not found')
    kube.create(config_map(namespace, "settings"))
    wait_for_text(kube, web, "status.containerStatuses", 'Secret "token" not found')
    kube.create(secret(namespace, "token"))
    kube.wait_condition(web)


def test_the_first_consumer_binds_the_smallest_volume_that_fits_and_then_protects_its_claim(kube, namespace):
    volumes = [volume(f"{namespace}-{size.lower()}", namespace, size) for size in ("1Gi", "3G", "10Gi")]
    shared = kube.apply([storage_class(namespace), *volumes])
    data = kube.create(claim(namespace, "data", namespace, "2Gi"))
    wait_event(kube, data, "WaitForFirstConsumer")
    assert kube.get(data)["status"]["phase"] == "Pending"
    web = kube.wait_condition(kube.create(pod(namespace, "web", claims=["data"])))
    assert kube.get(data)["spec"]["volumeName"] == f"{namespace}-3g"

    kube.delete(data)
    storage_catches_up(kube)
    assert kube.terminating(data)
    kube.delete(web)
    kube.wait_gone(data)
    kube.discard(shared)


def test_a_pod_is_not_scheduled_until_its_claim_and_volume_come(kube, namespace):
    web = kube.create(pod(namespace, "web", claims=["data"]))
    wait_for_text(kube, web, "status.conditions", '"data" not found')
    shared = kube.apply([storage_class(namespace), claim(namespace, "data", namespace)])
    wait_for_text(kube, web, "status.conditions", '"data" is not bound')
    assert not text(kube.get(web), "spec.nodeName")
    shared += kube.apply(volume(namespace, namespace))
    kube.wait_condition(web)
    kube.discard(shared)


@pytest.mark.parametrize(
    ("annotation", "value", "shown"),
    [
        ("never-ready", "true", "running"),
        ("ready-after", "600", "running"),
        ("fail", "true", "CrashLoopBackOff"),
        ("ready-afer", "1", "ready-afer is not an annotation"),
    ],
)
def test_an_annotation_holds_a_pod_back_until_it_is_removed(kube, namespace, annotation, value, shown):
    web = kube.create(pod(namespace, "web", **{annotation: value}))
    wait_for_text(kube, web, "status.containerStatuses.state", shown)
    node_catches_up(kube)
    assert condition(kube.get(web), "Ready") == "False"
    kube.patch(web, {"metadata": {"annotations": None}})
    kube.wait_condition(web)


def test_a_pod_can_be_slow_to_terminate(kube, namespace):
    lingering = pod(namespace, "web", terminate_after=600)
    lingering["spec"]["terminationGracePeriodSeconds"] = 600
    web = kube.wait_condition(kube.create(lingering))
    kube.delete(web)
    node_catches_up(kube)
    assert kube.terminating(web)
    kube.patch(web, {"metadata": {"annotations": {"sandbox.ebbtide.dev/terminate-after": "0.1"}}})
    kube.wait_gone(web)


def test_a_command_in_a_manifest_is_never_run(kube, namespace, tmp_path):
    once = pod(namespace, "once", restart="Never")
    once["spec"]["containers"][0]["command"] = ["touch", str(tmp_path / "ran")]
    wait_for_text(kube, kube.create(once), "status.phase", "Succeeded")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("sample", "shown"), [("runtime", "ErrImagePull"), ("operator", "CrashLoopBackOff")])
def test_an_unknown_sample_or_one_without_its_arguments_fails(kube, namespace, sample, shown):
    broken = kube.create(pod(namespace, "broken", image=f"ebbtide.dev/samples/{sample}"))
    wait_for_text(kube, broken, "status.containerStatuses.state", shown)
