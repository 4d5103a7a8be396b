"""Which Pod, claim or condition holds an object back, from states in the shapes that Kubernetes writes."""

import pytest

from ebbtide.health.blockers import Obstacle, Surroundings
from ebbtide.model.objects import ref_of
from support.objects import claim, deployment, job, manifest, pod
from support.planning import live, uid
from support.why import why

REVISION = "deployment.kubernetes.io/revision"
UNREADY = {"name": "main", "image": "example.com/app:9", "ready": False}


def waiting(reason, message="", field="containerStatuses", **more):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": "Pending", field: [UNREADY | {"state": state} | more]}


def unscheduled(message):
    return {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "message": message}],
    }


def warning(about, reason, message):
    fields = {"type": "Warning", "reason": reason, "message": message, "involvedObject": {"uid": uid(about)}}
    return live(manifest("v1", "Event", "ns", f"{about['metadata']['name']}.{reason}", **fields))


def stateful_set(**spec):
    found = live(deployment("ns", "db", kind="StatefulSet"))
    found["spec"] |= {"replicas": 2, **spec}
    return found | {"status": {"observedGeneration": 1, "updateRevision": "new", "readyReplicas": 1}}


def member(owner, name, status, revision="new", **options):
    found = live(pod("ns", name, **options), owner=owner) | {"status": status}
    found["metadata"]["labels"]["controller-revision-hash"] = revision
    return found


def blocker(obj, *others):
    return Surroundings({ref_of(each): each for each in others}).blocker(obj)


DB = stateful_set()
ENDED = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "its own output"}}
CRASHING = waiting("CrashLoopBackOff", lastState=ENDED) | {"phase": "Running"}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@pytest.mark.parametrize(
    ("status", "obstacle", "words"),
    [
        (CRASHING, Obstacle.CRASHING, "container main exited with code 137: OOMKilled"),
        (waiting("CrashLoopBackOff", field="initContainerStatuses"), Obstacle.CRASHING, "keeps crashing"),
        (waiting("ImagePullBackOff"), Obstacle.IMAGE, "example.com/app:9"),
        (waiting("CreateContainerConfigError", 'secret "key" not found'), Obstacle.MISSING_CONFIG, '"key"'),
        (waiting("RunContainerError", "no such file"), Obstacle.CANNOT_START, "no such file"),
        (unscheduled("0/3 nodes are available: 3 Insufficient cpu."), Obstacle.UNSCHEDULABLE, "Insufficient"),
        ({"phase": "Running", "containerStatuses": [UNREADY]}, Obstacle.NOT_READY, "readiness probe"),
        (waiting("ContainerCreating"), Obstacle.STARTING, "is starting"),
    ],
)
def test_a_pod_says_what_is_wrong_with_it(status, obstacle, words):
    found = blocker(DB, member(DB, "db-0", READY), member(DB, "db-1", status))
    said = found.added_to("1 of 2 replicas ready", ref_of(DB))
    assert found.obstacle is obstacle
    assert "Pod/ns/db-1" in said and words in said and "its own output" not in said


def test_a_volume_that_cannot_be_mounted_shows_only_in_an_event():
    stuck = member(DB, "db-1", waiting("ContainerCreating"))
    event = warning(stuck, "FailedMount", 'MountVolume.SetUp failed for volume "v" : configmap "c" not found')
    assert blocker(DB, stuck, event).obstacle is Obstacle.MISSING_CONFIG


@pytest.mark.parametrize(
    ("message", "named"),
    [("pod has unbound immediate PersistentVolumeClaims", "data"), ("3 Insufficient cpu", "db-0")],
)
def test_a_pending_claim_is_blamed_unless_it_only_waits_for_the_pod(message, named):
    pending = live(claim("ns", "data", "fast")) | {"status": {"phase": "Pending"}}
    assert blocker(DB, pending, member(DB, "db-0", unscheduled(message), claims=["data"])).ref.name == named


def test_a_refusal_of_pods_counts_only_while_no_pod_explains_the_wait():
    event = warning(DB, "FailedCreate", "exceeded quota: pods")
    assert blocker(DB, event, member(DB, "db-0", READY)).obstacle is Obstacle.REFUSED
    assert blocker(DB, event, member(DB, "db-0", waiting("ContainerCreating"))).obstacle is Obstacle.STARTING


def test_deleting_a_pod_is_advised_only_where_it_would_come_back_mended():
    old = member(DB, "db-1", CRASHING, "old")
    assert blocker(DB, old).obstacle is Obstacle.OLD_REVISION
    assert blocker(DB, old, member(DB, "db-2", waiting("ErrImagePull"))).obstacle is Obstacle.IMAGE
    held_back = stateful_set(updateStrategy={"rollingUpdate": {"partition": 2}})
    assert blocker(held_back, old).obstacle is Obstacle.CRASHING


def test_a_deployment_is_held_by_its_new_pods_and_not_by_old_or_evicted_ones():
    web = live(deployment("ns", "web"))
    old, new = (live(deployment("ns", name, kind="ReplicaSet"), owner=web) for name in ("old", "new"))
    for each, revision in ((web, "2"), (old, "1"), (new, "2")):
        each["metadata"]["annotations"] = {REVISION: revision}
    evicted = member(new, "evicted", {"phase": "Failed"})
    pods = [member(old, "a", CRASHING), member(new, "b", waiting("ContainerCreating")), evicted]
    assert blocker(web, old, new, *pods).ref.name == "b"


def test_a_custom_resource_leads_to_the_pod_of_its_job_and_a_loop_of_owners_ends():
    backup = manifest("example.com/v1", "Backup", "ns", "b")
    run = live(job("ns", "run"), owner=backup)
    backup = live(backup, owner=run)
    failed = member(run, "run-x", {"phase": "Failed", "containerStatuses": [UNREADY | {"state": ENDED}]})
    assert blocker(backup, backup, run, failed).obstacle is Obstacle.FAILED
    assert blocker(backup, backup).obstacle is Obstacle.CONDITION


def test_why_names_the_pod_of_a_workload_that_has_ready_ones_too():
    ready = member(DB, "db-0", READY, "old")
    told = why(DB, [ready, member(DB, "db-1", CRASHING, "old")])
    assert told.roots == [("old-revision", "Pod/ns/db-1")]
    assert told.commands == ["kubectl delete pod/db-1 -n ns"]
    assert why(DB, [ready, member(DB, "db-1", waiting("ErrImagePull"))]).roots == [
        ("not-ready", "Pod/ns/db-1")
    ]


def test_why_gives_a_custom_resource_its_condition():
    status = {"conditions": [{"type": "Ready", "status": "False", "message": "the zone is full"}]}
    told = why(manifest("example.com/v1", "Disk", "ns", "d", status=status), [])
    assert told.roots == [("not-ready", "Disk/ns/d")] and "the zone is full" in told.evidence
