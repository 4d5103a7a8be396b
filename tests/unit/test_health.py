"""Health, kind by kind."""

import copy
import json
import random

import pytest
import yaml

from ebbtide.health import Health, State, assess, has_check, worst
from ebbtide.model import kinds
from ebbtide.model.refs import Kind

KINDS = {kind.name: kind for kind in vars(kinds).values() if isinstance(kind, Kind)} | {
    "Thing": Kind("example.com", "Thing"),
    "Workflow": Kind("argoproj.io", "Workflow"),
    "Application": Kind("argoproj.io", "Application"),
}


def live(kind, spec="", status="", conditions=""):
    """An object at generation 2. Conditions are written Type=Status, then perhaps /Reason and @generation."""
    obj = {
        "apiVersion": f"{KINDS[kind].group}/v1".lstrip("/"),
        "kind": kind,
        "metadata": {"name": "a", "generation": 2},
        "spec": yaml.safe_load(f"{{{spec}}}"),
        "status": yaml.safe_load(f"{{{status}}}".replace("SEEN", "observedGeneration: 2")),
    }
    for word in conditions.split():
        word, _, generation = word.partition("@")
        word, _, reason = word.partition("/")
        name, _, value = word.partition("=")
        entry = {"type": name, "status": value, "reason": reason}
        if generation:
            entry["observedGeneration"] = int(generation)
        obj["status"].setdefault("conditions", []).append(entry)
    return obj


def rollout(total, updated, available):
    return f"SEEN, replicas: {total}, updatedReplicas: {updated}, availableReplicas: {available}"


def container(state):
    return f"containerStatuses: [{{name: c, {state}}}]"


def parents(*conditions):
    return "parents: [" + ", ".join(f"{{conditions: [{{{each}}}]}}" for each in conditions) + "]"


ACCEPTED = "type: Accepted, status: 'True'"
PULLING = "phase: Pending, " + container("state: {waiting: {reason: ErrImagePull}}")
CRASHED = "phase: Running, " + container("lastState: {terminated: {exitCode: 137, reason: OOMKilled}}")
EXITED = "phase: Failed, " + container("state: {terminated: {exitCode: 1, message: private}}")
LAST_RUN_FAILED = "lastSuccessfulTime: '2025-01-01T00:00:05Z', lastScheduleTime: '2025-01-02T00:00:00Z'"
PARTITION = "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"
ON_DELETE = "updateStrategy: {type: OnDelete}"
REVISING = "SEEN, readyReplicas: 1, currentRevision: a, updateRevision: b"
TWO_NODES = "SEEN, desiredNumberScheduled: 2"
ADDRESS = "loadBalancer: {ingress: [{ip: 192.0.2.1}]}"
DEADLINE = "Progressing=False/ProgressDeadlineExceeded"

# For each kind: spec, status, conditions, and how the verdict begins.
TABLE = {
    "Deployment": [
        ("replicas: 3", rollout(3, 3, 3), "", "Healthy"),
        ("replicas: 0", "SEEN", "", "Healthy"),
        ("replicas: 3", rollout(3, 3, 1), "", "Progressing: 1 of 3 replicas available"),
        ("replicas: 3", rollout(4, 1, 3), "", "Progressing: 1 of 3 replicas updated"),
        ("replicas: 3", rollout(4, 3, 3), "", "Progressing: 1 old replica still running"),
        ("", "SEEN", "ReplicaFailure=True/Quota", "Progressing: 0 of 1 replicas updated: Quota"),
        ("paused: true", "", "", "Suspended"),
        ("", "SEEN", DEADLINE, "Degraded"),
        ("", "observedGeneration: 1", DEADLINE, "Progressing"),
    ],
    "StatefulSet": [
        ("", "SEEN, readyReplicas: 1", "", "Healthy"),
        ("replicas: 2", "SEEN, readyReplicas: 1", "", "Progressing: 1 of 2 replicas ready"),
        (PARTITION, "SEEN, readyReplicas: 3", "", "Progressing: 0 of 1 replicas updated"),
        (PARTITION, "SEEN, readyReplicas: 3, updatedReplicas: 1, updateRevision: b", "", "Healthy"),
        ("", REVISING, "", "Progressing"),
        (ON_DELETE, REVISING, "", "Healthy"),
    ],
    "DaemonSet": [
        ("", "SEEN", "", "Healthy"),
        ("", TWO_NODES, "", "Progressing: 0 of 2 Pods updated"),
        ("", f"{TWO_NODES}, updatedNumberScheduled: 2", "", "Progressing: 0 of 2 Pods available"),
        (ON_DELETE, TWO_NODES, "", "Healthy"),
    ],
    "ReplicaSet": [
        ("", "SEEN, availableReplicas: 1", "", "Healthy"),
        ("", "SEEN", "", "Progressing: 0 of 1 replicas available"),
        ("", "SEEN", "ReplicaFailure=True", "Degraded"),
    ],
    "Job": [
        ("", "", "Complete=True", "Healthy"),
        ("", "failed: 2", "", "Progressing: 0 of 1 completions, 2 failed"),
        ("", "", "Failed=True/BackoffLimitExceeded", "Degraded: failed: BackoffLimitExceeded"),
        ("suspend: true", "", "Suspended=True", "Suspended"),
        ("suspend: false", "", "Suspended=True", "Progressing"),
        ("suspend: false", "", "Suspended=False", "Progressing"),
    ],
    "CronJob": [
        ("", "", "", "Healthy"),
        ("", "lastScheduleTime: '2025-01-02T00:00:00Z'", "", "Healthy"),
        ("", LAST_RUN_FAILED, "", "Degraded"),
        ("", f"{LAST_RUN_FAILED}, active: [{{name: a}}]", "", "Healthy"),
        ("suspend: true", LAST_RUN_FAILED, "", "Healthy"),
    ],
    "Pod": [
        ("", "phase: Running", "Ready=True", "Healthy"),
        ("", "phase: Succeeded", "", "Healthy"),
        (
            "",
            "phase: Pending",
            "PodScheduled=False/Unschedulable",
            "Progressing: not scheduled: Unschedulable",
        ),
        ("", "phase: Running, " + container("ready: false"), "", "Progressing: 0 of 1 containers ready"),
        ("", PULLING, "", "Degraded: container c is in ErrImagePull"),
        ("restartPolicy: Never", PULLING, "", "Progressing: container c is in ErrImagePull"),
        ("restartPolicy: Never", "phase: Running", "Ready=True", "Progressing"),
        ("", CRASHED, "", "Degraded: container c exited with code 137: OOMKilled"),
        ("", CRASHED, "Ready=True", "Healthy"),
        ("", EXITED, "", "Degraded: container c exited with code 1."),
        ("", "phase: Unknown", "", "Unknown"),
    ],
    "PersistentVolumeClaim": [
        ("", "phase: Bound", "", "Healthy"),
        ("", "phase: Pending", "", "Progressing: not yet bound to a volume"),
        ("", "phase: Lost", "", "Degraded"),
        ("", "phase: Other", "", "Unknown"),
    ],
    "Service": [
        ("", "", "", "Healthy"),
        ("type: LoadBalancer", "loadBalancer: {}", "", "Progressing: no address yet"),
        ("type: LoadBalancer", ADDRESS, "", "Healthy"),
    ],
    "Ingress": [("", ADDRESS, "", "Healthy")],
    "HorizontalPodAutoscaler": [
        ("", "", "AbleToScale=True ScalingActive=False/ScalingDisabled", "Healthy"),
        ("", "", "AbleToScale=True ScalingActive=False/FailedGetResourceMetric", "Healthy"),
        ("", "", "ScalingActive=False/FailedGetResourceMetric", "Progressing: cannot scale"),
        ("", "", "AbleToScale=False/FailedGetScale", "Progressing"),
        ("", "", "AbleToScale=False/FailedUpdateScale", "Degraded"),
    ],
    "APIService": [
        ("", "", "Available=True", "Healthy"),
        ("", "", "Available=False/MissingEndpoints", "Progressing: not available: MissingEndpoints"),
    ],
    "CustomResourceDefinition": [
        ("", "", "NamesAccepted=True Established=True", "Healthy"),
        ("", "", "NamesAccepted=True Established=False/Installing", "Progressing"),
        ("", "", "NamesAccepted=True Established=False/InvalidCABundle", "Progressing"),
        ("", "", "NamesAccepted=True Established=False/Other", "Degraded"),
        ("", "", "NamesAccepted=False Established=False", "Degraded"),
        ("", "", "Established=True NonStructuralSchema=True", "Degraded"),
        ("", "", "Established=True Terminating=True", "Progressing"),
    ],
    "PodDisruptionBudget": [
        ("", "SEEN", "DisruptionAllowed=False/InsufficientPods", "Healthy"),
        ("", "SEEN", "DisruptionAllowed=False/SyncFailed", "Degraded"),
        ("", "observedGeneration: 1", "DisruptionAllowed=False/SyncFailed", "Progressing"),
    ],
    "Workflow": [
        ("", "phase: Running", "", "Progressing"),
        ("", "phase: Error, message: why", "", "Degraded: failed: why"),
        ("", "phase: Succeeded", "", "Healthy"),
    ],
    "Application": [
        ("", "", "", "None"),
        ("", "health: {status: Progressing}", "", "Progressing"),
        ("", "health: {status: Healthy}", "", "Healthy"),
    ],
    "ConfigMap": [("", "", "", "None")],
    "Namespace": [("", "phase: Active", "", "None")],
    "PersistentVolume": [("", "phase: Failed", "", "None")],
    "Thing": [
        ("", "", "", "None"),
        ("suspend: true", "phase: Odd, observedGeneration: 5f7b9c, url: a", "", "None"),
        ("", "SEEN", "", "Healthy"),
        ("", "observedGeneration: 1", "Ready=True", "Progressing"),
        ("", "observedGeneration: '1'", "Ready=True", "Progressing"),
        ("", "observedGeneration: 1.0", "Stalled=True", "Progressing"),
        ("", "observedGeneration: '2'", "Ready=True", "Healthy"),
        ("", "observedGeneration: 5f7b9c", "Ready=True", "Healthy"),
        ("", "conditions: [{type: Ready, status: true}]", "", "Healthy"),
        ("", "", "Ready=False/Error", "Progressing: not Ready: Error"),
        ("", "", "Ready=Unknown Available=True", "Progressing"),
        ("", "", "Ready=True@1", "Progressing"),
        ("", "", "Ready=True@2 Stalled=True@1 Odd=False@1", "Healthy"),
        ("", "", "Stalled=True@1", "Progressing"),
        ("", "", "Ready=False Stalled=True/BadSpec", "Degraded: stalled: BadSpec"),
        ("", "", "Ready=True Reconciling=True", "Progressing"),
        ("", "", "Reconciling=False", "Healthy"),
        ("", "", "Available=True Progressing=True Degraded=True", "Progressing"),
        ("", "", "Degraded=True", "Progressing"),
        ("", "", f"Available=True {DEADLINE}", "Degraded"),
        ("", "", "Failed=True", "Degraded"),
        ("", "", "Failed=True Ready=True", "Healthy"),
        ("", "", "Failed=True Reconciling=True", "Progressing"),
        ("", "", "Succeeded=Unknown", "Progressing"),
        ("", "", "Succeeded=False", "Degraded"),
        ("", "", "Ready=True Synced=False", "Progressing: not Synced"),
        ("", "", "Accepted=True Programmed=False", "Progressing: not Programmed"),
        ("", "", "Ready=False Paused=True", "Suspended"),
        ("suspend: true", "observedGeneration: -1", "", "Suspended"),
        # Failure needs a word that says so, from a controller that is no longer at work.
        ("", "", "Ready=False/Failed", "Degraded: not Ready: Failed"),
        ("", "", "Ready=False/InvalidSpec", "Degraded"),
        ("", "", "Ready=False/Failed Issuing=True", "Progressing"),
        ("", "", "Ready=False/BuildFailed Reconciling=True", "Progressing"),
        ("", "", "Ready=False/BuildFailed Reconciling=True Stalled=True", "Degraded"),
        ("", "", "Ready=False/DependencyNotReady", "Progressing"),
        ("", "", "NotReady=True/Refused", "Degraded"),
        ("", "", "NotReady=True/Creating", "Progressing"),
        ("", "", "Complete=True/JobFailed", "Degraded"),
        ("", "", "Accepted=False/Pending", "Progressing"),
        ("", "", "Valid=False", "Degraded: not Valid"),
        # Phases.
        ("", "phase: Degraded, message: why", "Available=True", "Degraded: its phase is Degraded: why"),
        ("", "state: error, message: [why]", "", "Degraded"),
        ("", "status: CREATE_FAILED", "", "Degraded"),
        ("", "phase: Failed", "Reconciling=True", "Progressing"),
        ("", "phase: RetryingAfterError", "", "Progressing"),
        ("", "phase: Provisioning", "", "Progressing"),
        ("", "state: NOT_READY", "", "Progressing"),
        ("", "phase: Ready, health: red", "", "Progressing"),
        ("", "phase: Paused", "", "Suspended"),
        ("", "phase: Running", "", "Healthy"),
        ("", "phase: Cluster in healthy state", "", "Healthy"),
        ("", "state: NoErrors", "", "None"),
        ("", "readyToUse: false", "", "Progressing"),
        # Parents and listeners.
        ("", parents("type: Accepted, status: 'False'"), "", "Degraded: not Accepted"),
        ("", parents(ACCEPTED), "", "Healthy"),
        ("", parents(ACCEPTED, "type: ResolvedRefs, status: 'False'"), "", "Progressing"),
        ("", parents(f"{ACCEPTED}, observedGeneration: 1"), "", "Progressing"),
        ("", parents("type: Accepted, status: 'False', observedGeneration: 1", ACCEPTED), "", "Healthy"),
        ("", "listeners: [{conditions: [{type: Programmed, status: 'False'}]}]", "Programmed=True", "Prog"),
        # Parts hold an object back but never fail it, and Ready=True speaks for them all.
        ("", "phase: Running", "PodsHealthy=False", "Progressing: PodsHealthy is False"),
        ("", "", "ErrorOccurred=True", "Progressing"),
        ("", "", "Exported=False/ExportFailed", "Progressing"),
        ("", "", "Exported=True DNSManaged=False ErrorOccurred=False", "Healthy"),
        ("", "", "Available=True Progressing=True/ReplicaSetUpdated", "Progressing"),
        ("", "", "Available=True Progressing=True/NewReplicaSetAvailable", "Healthy"),
        ("", "job: {state: FAILED}", "", "Progressing: its state is FAILED"),
        ("", "job: {state: FAILED}", "Ready=True PodsHealthy=False", "Healthy"),
        ("", "phase: Running, lastBackup: {state: Failed}, desiredState: Pending", "", "Healthy"),
        ("", "errorMessage: why", "", "Progressing: it reports errorMessage: why"),
        ("replicas: 3", "readyReplicas: 2", "Available=True", "Progressing: 2 of 3 replicas ready"),
        ("replicas: 0", "SEEN, readyReplicas: 0", "", "Healthy"),
        ("", "expectedNodes: 2, availableNodes: 1", "", "Progressing"),
        ("", "racks: {a: {members: 3, readyMembers: 1}}", "", "Progressing"),
        ("", "ready: 1/3", "", "Progressing"),
        ("", "phase: running, active: 1, succeeded: 0", "", "Progressing"),
    ],
}
CASES = [(kind, *row) for kind, rows in TABLE.items() for row in rows]


@pytest.mark.parametrize(("kind", "spec", "status", "conditions", "expected"), CASES)
def test_verdict(kind, spec, status, conditions, expected):
    health = assess(live(kind, spec, status, conditions))
    assert (f"{health.state}: {health.message}." if health else "None").startswith(expected)


@pytest.mark.parametrize("kind", sorted(name for name, kind in KINDS.items() if has_check(kind)))
def test_a_new_object_is_progressing_only_if_a_status_is_sure_to_come(kind):
    health = assess(live(kind, "replicas: 0"))
    expected = {"CronJob": State.HEALTHY, "Service": State.HEALTHY, "Application": None}
    assert (health and health.state) == expected.get(kind, State.PROGRESSING)


@pytest.mark.parametrize(
    ("status", "conditions"),
    [
        ("conditions: []", ""),
        ("phase: ''", ""),
        ("revision: 0", ""),
        ("", "Odd=True"),
        ("", "Running=True/Running"),
    ],
)
def test_a_status_that_says_nothing_either_way_gives_only_a_guess(status, conditions):
    health = assess(live("Thing", "", status, conditions))
    assert (health.state, health.guess) == (State.PROGRESSING, True)


@pytest.mark.parametrize("kind", ["ConfigMap", "Service", "Thing"])
def test_terminating(kind):
    obj = live(kind, conditions="Ready=True")
    obj["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    assert assess(obj) == Health(State.PROGRESSING, "being deleted")


def test_a_pod_may_ask_to_be_judged_as_a_server_unless_it_is_a_hook():
    pod = live("Pod", "restartPolicy: Never", "phase: Running", "Ready=True")
    pod["metadata"]["annotations"] = {"argocd.argoproj.io/ignore-restart-policy": "true"}
    assert assess(pod).state is State.HEALTHY
    pod["metadata"]["annotations"]["argocd.argoproj.io/hook"] = "PreSync"
    assert assess(pod).state is State.PROGRESSING


def test_a_v1_autoscaler_has_its_conditions_in_an_annotation():
    scaler = live("HorizontalPodAutoscaler")
    conditions = json.dumps([{"type": "AbleToScale", "status": "True"}])
    scaler["metadata"]["annotations"] = {"autoscaling.alpha.kubernetes.io/conditions": conditions}
    assert assess(scaler).state is State.HEALTHY


def test_a_namesake_in_another_group_has_no_check():
    assert not has_check(Kind("example.com", "Deployment"))
    assert assess(live("Deployment") | {"apiVersion": "example.com/v1"}) is None


def test_a_controllers_message_becomes_one_short_printable_line():
    obj = live("Thing", conditions="Ready=False")
    obj["status"]["conditions"][0]["message"] = "a\n\x1b[2J" + "b" * 1000
    assert assess(obj).message == "not Ready: a [2J" + "b" * 181 + "..."


def test_worst():
    order = ["Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown"]
    assert worst([]) is State.HEALTHY
    for count in range(1, 7):
        assert worst(State(name) for name in sorted(order[:count])) == order[count - 1]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_malformed_objects_never_raise_and_are_not_changed():
    rng = random.Random(4)
    junk = [None, True, -1, 1.5, float("inf"), "", "x", "9" * 5000, [], [None], [[]], {}, {"type": []}]
    objects = [live(*case[:4]) for case in CASES]
    for _ in range(5000):
        obj = copy.deepcopy(rng.choice(objects))
        for parent, key in rng.sample(list(places(obj)), 2):
            parent[key] = rng.choice(junk)
        before = repr(obj)
        health = assess(obj)
        assert health is None or health.state is State.HEALTHY or health.message
        assert repr(obj) == before


@pytest.mark.parametrize(
    ("spec", "status", "expected"),
    [
        ({"replicas": 0}, {"replicas": 0, "readyReplicas": 0}, None),
        ({}, {"phase": "Running", "failurePolicy": "Ignore", "errorCount": "0"}, "Healthy"),
        ({}, {"phase": "ProvisioningFailed"}, "Degraded"),
        ({}, {"phase": "FailedRetrying"}, "Progressing"),
        ({}, {"phase": "CrashLoopBackOff", "observedGeneration": 1}, "Progressing"),
    ],
)
def test_words_and_zeros_that_could_mislead(spec, status, expected):
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "generation": 1}}
    health = assess(widget | {"spec": spec, "status": status})
    assert (health and health.state) == expected
