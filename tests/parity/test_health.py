"""The health of single objects, beside what Argo CD's own program says of them. No cluster is needed."""

import json
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebbtide.lua import fetching, library
from ebbtide.lua.verdicts import health_of
from ebbtide.sandbox import binaries
from parity.twins import Results

VERSIONS = {
    "apps/v1": "Deployment StatefulSet DaemonSet ReplicaSet",
    "batch/v1": "Job CronJob",
    "v1": "Pod PersistentVolumeClaim Service ReplicationController Node Namespace",
    "networking.k8s.io/v1": "Ingress",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "policy/v1": "PodDisruptionBudget",
    "apiregistration.k8s.io/v1": "APIService",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "argoproj.io/v1alpha1": "Workflow Application Rollout",
    "cert-manager.io/v1": "Certificate",
    "gateway.networking.k8s.io/v1": "HTTPRoute",
    "kafka.strimzi.io/v1beta2": "KafkaTopic",
    "s3.aws.upbound.io/v1": "Bucket",
    "example.com/v1": "Queue",
}
EARLY, LATE = "2025-01-01T00:00:00Z", "2025-01-02T00:00:00Z"


def conditions(written):
    """Each is written Type=Status, then perhaps /Reason."""
    found = re.findall(r"(\w+)=(\w+)/?(\w*)", written)
    return [{"type": name, "status": status, "reason": why, "message": why} for name, status, why in found]


def live(kind, written="", spec=None, metadata=None, **status):
    """An object at generation 2."""
    return {
        "apiVersion": next(version for version, kinds in VERSIONS.items() if kind in kinds.split()),
        "kind": kind,
        "metadata": {"name": "a", "generation": 2} | (metadata or {}),
        "spec": spec or {},
        "status": status | ({"conditions": conditions(written)} if written else {}),
    }


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Gives the two states of each object. Ebbtide starts with no fetched checks."""
    monkeypatch.setenv("EBBTIDE_HEALTH_CACHE", str(tmp_path))
    settings = tmp_path / "argocd-cm.json"
    settings.write_text(
        json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}})
    )
    command = [binaries.fetch("argocd")["argocd"], "admin", "settings", "--argocd-cm-path", settings]

    def by_argo(obj):
        done = subprocess.run(
            [*command, "resource-overrides", "health", "/dev/stdin"],
            input=json.dumps(obj),
            capture_output=True,
            text=True,
        )
        if "Health script is not configured" in done.stdout:
            return None
        assert done.stdout.startswith("STATUS: "), (obj, done)
        return done.stdout.split()[1]

    def both(objects):
        with ThreadPoolExecutor(4) as pool:
            theirs = list(pool.map(by_argo, objects))
        ours = [health and health.state.value for health in map(health_of, objects)]
        return list(map(Results, theirs, ours))

    return both


def assert_agreed(judge, objects):
    results = judge(objects)
    assert [
        (obj, result) for obj, result in zip(objects, results, strict=True) if result.argo != result.ebbtide
    ] == []
    return [result.argo for result in results]


def test_the_intended_differences(judge):
    ready = {"phase": "Running", "spec": {"restartPolicy": "Never"}}
    asking = {"annotations": {"argocd.argoproj.io/ignore-restart-policy": "true"}}
    installing = "NamesAccepted=True Established=False"
    cases = [
        ("resumed-job", live("Job", "Suspended=False", {"suspend": False}), "Healthy", "Progressing"),
        ("resumed-job", live("Job", "Suspended=True", {"suspend": False}), "Suspended", "Progressing"),
        ("new-crd", live("CustomResourceDefinition", f"{installing}/Installing"), "Degraded", "Progressing"),
        (
            "new-autoscaler",
            live("HorizontalPodAutoscaler", "AbleToScale=False/FailedGetScale"),
            "Degraded",
            "Progressing",
        ),
        (
            "stale-disruption-budget",
            live("PodDisruptionBudget", "DisruptionAllowed=False/SyncFailed", observedGeneration=1),
            "Degraded",
            "Progressing",
        ),
        ("nothing-reported-yet", live("Pod"), "Unknown", "Progressing"),
        ("nothing-reported-yet", live("PersistentVolumeClaim"), "Unknown", "Progressing"),
        ("nothing-reported-yet", live("CronJob") | {"status": None}, "Progressing", "Healthy"),
        ("replication-controller", live("ReplicationController", observedGeneration=2), None, "Progressing"),
        (
            "ignore-restart-policy",
            live("Pod", "Ready=True", metadata=asking, **ready),
            "Progressing",
            "Healthy",
        ),
        ("kinds-without-a-script", live("Queue", phase="Failed"), None, "Degraded"),
        ("children-have-health", live("Application", health={"status": "Degraded"}), None, "Degraded"),
    ]
    for (name, _, argo, ebbtide), results in zip(cases, judge([case[1] for case in cases]), strict=True):
        results.differ(name, argo=argo, ebbtide=ebbtide)


def test_objects_that_are_easily_misjudged(judge):
    objects = [
        live("HorizontalPodAutoscaler", "AbleToScale=True ScalingActive=False/FailedGetResourceMetric"),
        live("Node", "Ready=False"),
        live("Namespace", phase="Active"),
        live("Queue", metadata={"deletionTimestamp": EARLY}),
        live("Rollout", "Available=True", phase="Degraded", observedGeneration="2"),
        live("KafkaTopic", "NotReady=True/InvalidConfiguration"),
        live("Certificate", "Ready=False/Failed"),
        live("Certificate", "Issuing=True Ready=False/Failed"),
        live("HTTPRoute", parents=[{"parentRef": {"name": "a"}, "conditions": conditions("Accepted=False")}]),
    ]
    assert assert_agreed(judge, objects) == [
        "Healthy",
        None,
        None,
        "Progressing",
        *["Degraded"] * 3,
        "Progressing",
        "Degraded",
    ]


def test_the_fetched_checks_give_what_conventions_cannot(judge):
    objects = [live("Certificate"), live("Certificate", "Ready=False"), live("Bucket", "Synced=False")]
    assert all(results.argo != results.ebbtide for results in judge(objects))
    library.store(fetching.from_program(binaries.fetch("argocd")["argocd"]))
    assert assert_agreed(judge, objects) == ["Progressing", "Degraded", "Degraded"]


def generated(rng):
    """One object of each built-in kind, with a status that its controller could write."""

    def pick(*choices):
        return rng.choice(choices)

    def counts(*fields):
        return {"observedGeneration": pick(1, 2, 2, 2, 2)} | {
            field: pick(0, 1, 2, 2, 2, 2) for field in fields
        }

    def strategy(**rolling):
        return pick(
            {"type": "OnDelete"},
            {"type": "RollingUpdate"},
            {"type": "RollingUpdate", "rollingUpdate": rolling},
        )

    def container():
        waiting = pick("ContainerCreating", "ErrImagePull", "CrashLoopBackOff", "CreateContainerConfigError")
        state = pick({"running": {}}, {"running": {}}, {"waiting": {"reason": waiting}})
        return {"name": "c", "state": state, "lastState": pick({}, {}, {"terminated": {"exitCode": 1}})}

    sized = {"replicas": pick(0, 1, 2, 2)}
    balancer = {"loadBalancer": pick({}, {"ingress": [{"ip": "192.0.2.1"}]})}
    runs = {"lastScheduleTime": pick(EARLY, LATE), "lastSuccessfulTime": pick(EARLY, LATE), "active": [{}]}
    return [
        live(
            "Deployment",
            pick("", "Progressing=True", "ReplicaFailure=True", "Progressing=False/ProgressDeadlineExceeded"),
            sized | {"paused": rng.random() < 0.1},
            **counts("replicas", "updatedReplicas", "availableReplicas"),
        ),
        live(
            "StatefulSet",
            spec=sized | {"updateStrategy": strategy(partition=pick(0, 1, 3))},
            currentRevision="a",
            updateRevision=pick("a", "b"),
            **counts("readyReplicas", "updatedReplicas"),
        ),
        live(
            "DaemonSet",
            spec={"updateStrategy": strategy()},
            **counts("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"),
        ),
        live(
            "ReplicaSet",
            pick("", "ReplicaFailure=True", "ReplicaFailure=False"),
            sized,
            **counts("availableReplicas"),
        ),
        live("Job", pick("", "Complete=True", "FailureTarget=True", "Failed=True", "Suspended=True")),
        live(
            "CronJob",
            spec={"suspend": rng.random() < 0.2},
            **{key: runs[key] for key in runs if rng.random() < 0.7},
        ),
        live(
            "Pod",
            pick("", "Ready=True", "Ready=False"),
            {"restartPolicy": pick("Always", "Always", "OnFailure", "Never")},
            phase=(
                phase := pick("Pending", "Running", "Running", "Running", "Succeeded", "Failed", "Unknown")
            ),
            containerStatuses=[container() for _ in range(0 if phase == "Succeeded" else pick(1, 2))],
        ),
        live("PersistentVolumeClaim", phase=pick("Pending", "Bound", "Lost")),
        live("Service", spec={"type": pick("ClusterIP", "LoadBalancer")}, **balancer),
        live("Ingress", **balancer),
        live(
            "HorizontalPodAutoscaler",
            pick("", "AbleToScale=False/FailedUpdateScale", "AbleToScale=False/Backoff", "AbleToScale=True")
            + pick("", " ScalingActive=True", " ScalingActive=False/InvalidSelector")
            + pick("", " ScalingLimited=True", " ScalingLimited=False"),
        ),
        live(
            "PodDisruptionBudget",
            pick(
                "",
                *(
                    f"DisruptionAllowed={each}"
                    for each in ("True", "False/InsufficientPods", "False/SyncFailed")
                ),
            ),
            observedGeneration=2,
        ),
        live("APIService", pick("", "Available=True", "Available=False/MissingEndpoints")),
        live(
            "CustomResourceDefinition",
            pick(
                "",
                "NamesAccepted=False Established=False/NotAccepted",
                *(
                    f"Established=True {each}"
                    for each in ("", "NonStructuralSchema=True", "Terminating=True")
                ),
            ),
        ),
        live("Workflow", phase=pick("", "Pending", "Running", "Succeeded", "Failed", "Error", "Odd")),
    ]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 30))]
)
def test_generated_statuses_of_built_in_kinds(judge, seed):
    assert len(set(assert_agreed(judge, generated(random.Random(seed))))) > 1
