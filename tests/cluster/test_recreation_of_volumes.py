"""Recreating a bound volume and its claim: down in reverse order, then up, with no data lost."""

import pytest

from support.changing import (
    FORCE,
    RECREATE,
    bound_pair,
    edited,
    is_bound,
    marked,
    ready_pods,
    recreated,
    uids,
)
from support.kube import KubeError
from support.objects import claim, config_map, deployment, job, manifest, pod, volume
from support.operators import csi_driver
from support.signs import storage_catches_up

HOLD = {"metadata": {"finalizers": ["example.com/hold"]}}


def disk_of(kube, held):
    return kube.get(held)["spec"]["csi"]["volumeHandle"]


def scaled(workload, replicas):
    return edited(workload, {"spec.replicas": replicas})


@pytest.mark.parametrize(
    ("waves", "options"),
    [((1, 2), FORCE), ((2, 1), FORCE), ((None, None), RECREATE)],
    ids=["volume-first", "claim-first", "no-waves"],
)
def test_create_update_and_delete_finish_whatever_the_waves(app, kube, namespace, waves, options):
    old, new = (bound_pair(namespace, disk=disk, options=options, waves=waves) for disk in ("old", "new"))
    held, holder = f"persistentvolumes/{namespace}-data", "persistentvolumeclaims/data"
    app.install(old)
    assert is_bound(kube, *old)

    update = app.sync(new)
    assert update.deleted == [holder, held]
    assert update.in_order(f"delete {held}", f"write {held}")
    assert update.in_order(f"delete {held}", f"write {holder}")
    assert disk_of(kube, new[0]) == "new"
    assert is_bound(kube, *new)

    assert app.delete().in_order(f"delete {holder}", f"delete {held}")
    assert kube.remaining(new) == []


def test_twin_deleting_the_volume_before_its_claim_deadlocks(app, kube, namespace):
    """Argo CD's order on update when the volume's wave is first, and on delete when it is last."""
    held, holder = bound_pair(namespace)
    app.beside([held, holder])
    kube.wait_until(lambda: is_bound(kube, held, holder))

    kube.delete(held)
    storage_catches_up(kube)
    assert kube.terminating(held)

    kube.delete(holder)
    kube.wait_gone(held)


def test_twin_deleting_a_mounted_claim_deadlocks(app, kube, namespace):
    held, holder = bound_pair(namespace)
    app.beside([held, holder, deployment(namespace, "web", claims=["data"])])
    kube.wait_until(lambda: ready_pods(kube, namespace, "web"))

    kube.delete(holder)
    storage_catches_up(kube)
    assert kube.terminating(holder)


def test_twin_a_retained_volume_never_binds_to_a_recreated_claim(app, kube, namespace):
    held, holder = bound_pair(namespace)
    app.beside([held, holder])
    kube.wait_until(lambda: is_bound(kube, held, holder))

    kube.delete(holder, wait=True)
    app.beside([holder])
    storage_catches_up(kube)
    assert kube.get(holder)["status"]["phase"] == "Pending"
    assert kube.get(held)["status"]["phase"] == "Released"


def test_workloads_that_mount_the_claim_are_stopped_and_brought_back(app, kube, namespace):
    mounting = {"claims": ["data"]}
    workloads = [
        scaled(deployment(namespace, "counted", terminate_after=1, **mounting), 2),
        deployment(namespace, "autoscaled", **mounting),
        scaled(deployment(namespace, "idle", **mounting), 0),
        deployment(namespace, "stateful", kind="StatefulSet", **mounting),
        deployment(namespace, "agent", kind="DaemonSet", **mounting),
        pod(namespace, "bare", **mounting),
        deployment(namespace, "bystander"),
    ]
    replicas = {
        "counted": 2,
        "autoscaled": 3,
        "idle": 0,
        "stateful": 1,
        "agent": 1,
        "bare": 1,
        "bystander": 1,
    }
    app.install([*bound_pair(namespace), *workloads])
    kube.patch(workloads[1], {"spec": {"replicas": 3}}, subresource="scale", manager="autoscaler")
    kube.wait_until(lambda: len(ready_pods(kube, namespace, "autoscaled")) == 3)
    pods = {name: ready_pods(kube, namespace, name) for name in replicas}
    before = uids(kube, workloads)
    new = bound_pair(namespace, disk="new")

    plan = app.plan_text([*new, *workloads])
    app.sync([*new, *workloads])

    assert plan.writes == []
    assert {name for name in replicas if plan.says(f"/{name}", "down")} == replicas.keys() - {
        "idle",
        "bystander",
    }, plan
    assert disk_of(kube, new[0]) == "new"
    assert is_bound(kube, *new)
    now = {name: ready_pods(kube, namespace, name) for name in replicas}
    assert {name: len(found) for name, found in now.items()} == replicas
    assert {name for name in replicas if now[name] & pods[name]} == {"bystander"}
    assert recreated(kube, workloads, before) <= {"DaemonSet/agent", "Pod/bare"}

    # The count is still the autoscaler's: a later change to the manifest does not reset it.
    workloads[1] = edited(workloads[1], {"spec.minReadySeconds": 0, "metadata.labels.tier": "web"})
    app.install([*new, *workloads])
    assert kube.get(workloads[1])["spec"]["replicas"] == 3


def test_a_stopped_workload_comes_back_as_its_new_manifest_says(app, kube, namespace):
    web = marked(scaled(deployment(namespace, "web", claims=["data"]), 1), wave=-1)
    app.install([*bound_pair(namespace, waves=(1, 2)), web])
    web = edited(web, {"spec.replicas": 2, "spec.template.spec.containers.0.image": "example.com/next"})

    app.sync([*bound_pair(namespace, disk="new", waves=(1, 2)), web])

    assert len(ready_pods(kube, namespace, "web")) == 2
    assert {p["spec"]["containers"][0]["image"] for p in kube.list("Pod", namespace)} == {"example.com/next"}


def test_a_finished_job_and_a_cron_job_do_not_hold_the_claim_for_ever(app, kube, namespace):
    seed = job(namespace, "seed", claims=["data"])
    schedule = {
        "schedule": "0 0 1 1 *",
        "jobTemplate": {"spec": job(namespace, "x", claims=["data"])["spec"]},
    }
    backup = manifest("batch/v1", "CronJob", namespace, "backup", spec=schedule)
    app.install([*bound_pair(namespace), seed, backup])
    new = bound_pair(namespace, disk="new")

    app.sync([*new, seed, backup])

    assert disk_of(kube, new[0]) == "new"
    assert is_bound(kube, *new)
    assert not kube.get(backup)["spec"]["suspend"]
    assert kube.exists(seed)


def test_whatever_may_not_be_moved_is_named_before_anything_is_deleted(app, kube, namespace):
    def version(disk):
        mounted = bound_pair(namespace, "mounted", disk=disk)
        unpermitted = bound_pair(namespace, "unpermitted", disk=disk)[0]
        foreign = bound_pair(namespace, "foreign", disk=disk)[0]
        holder = bound_pair(namespace, "unpermitted", options="")[1]
        web = deployment(namespace, "web", claims=["mounted", "free"])
        return [*mounted, unpermitted, holder, foreign, *bound_pair(namespace, "free", disk=disk), web]

    foreign = bound_pair(namespace, "foreign", options="")
    app.install(version("old"))
    app.beside([foreign[1], pod(namespace, "debugger", claims=["mounted"])])
    kube.wait_until(lambda: is_bound(kube, *foreign) and ready_pods(kube, namespace, "debugger"))

    refused = app.fail(version("new"))

    assert refused.writes == []
    assert refused.says(f"Pod/{namespace}/debugger")
    assert refused.says(f"PersistentVolumeClaim/{namespace}/foreign")
    assert refused.says(f"PersistentVolumeClaim/{namespace}/unpermitted", RECREATE)


def test_a_typo_costs_no_volume_or_claim(app, kube, namespace):
    typos = {
        "mode": (0, {"spec.accessModes": ["ReadWriteOnse"]}),
        "field": (0, {"spec.capacty": {"storage": "2Gi"}, "spec.csi.volumeHandle": "new"}),
        "claim": (1, {"spec.accessModes": ["ReadWriteOnse"]}),
    }
    old = [obj for name in typos for obj in bound_pair(namespace, name, options=FORCE)]
    app.install(old)
    before = uids(kube, old)
    new = []
    for name, (index, change) in typos.items():
        pair = bound_pair(namespace, name, options=FORCE)
        pair[index] = edited(pair[index], change)
        new += pair

    failed = app.fail(new)

    assert failed.deleted == []
    assert uids(kube, old) == before
    assert failed.says("ReadWriteOnse")
    assert failed.says("capacty")


@pytest.mark.parametrize(
    "change",
    [
        {"spec.resources.requests.storage": "20Gi"},
        {"spec.volumeName": "no-such-volume"},
        {"spec.storageClassName": "misspelt"},
        {"spec.accessModes": ["ReadWriteOnse"]},
    ],
    ids=["oversized", "volume-name", "class", "invalid"],
)
def test_a_volume_is_not_recreated_for_a_claim_that_could_never_bind(app, kube, namespace, change):
    old = bound_pair(namespace)
    app.install(old)
    held, holder = bound_pair(namespace, disk="new")

    failed = app.fail([held, edited(holder, change)])

    assert failed.deleted == []
    assert failed.says(f"PersistentVolumeClaim/{namespace}/data")
    assert is_bound(kube, *old)


def test_a_recreated_claim_gets_its_retained_volume_back_ahead_of_a_rival(app, kube, namespace):
    """One claim names its volume and changes its modes. The other was matched to its volume, and grows."""
    modes = ["ReadWriteOnce", "ReadWriteMany"]
    volumes = [
        volume(f"{namespace}-named", namespace, accessModes=modes),
        volume(f"{namespace}-matched", f"{namespace}-matched", "2Gi"),
    ]
    named = marked(claim(namespace, "named", namespace, volumeName=f"{namespace}-named"), RECREATE)
    matched = marked(claim(namespace, "matched", f"{namespace}-matched"), RECREATE)
    app.install([*volumes, named, matched])
    rivals = [claim(namespace, "a-rival", namespace), claim(namespace, "b-rival", f"{namespace}-matched")]
    app.beside(rivals)
    before = uids(kube, [*volumes, named, matched])
    new = [
        *volumes,
        edited(named, {"spec.accessModes": modes}),
        edited(matched, {"spec.resources.requests.storage": "2Gi"}),
    ]

    app.sync(new)

    assert recreated(kube, new, before) == {"PersistentVolumeClaim/named", "PersistentVolumeClaim/matched"}
    assert is_bound(kube, volumes[0], named)
    assert is_bound(kube, volumes[1], matched)
    assert [kube.get(rival)["status"]["phase"] for rival in rivals] == ["Pending", "Pending"]


def test_a_recreated_volume_is_not_lost_to_a_rival_claim(app, kube, namespace):
    slow = marked(job(namespace, "between", complete_after=2), FORCE, wave=2)
    app.install(bound_pair(namespace, waves=(1, 3)))
    app.beside([claim(namespace, "a-rival", namespace)])
    new = bound_pair(namespace, disk="new", waves=(1, 3))

    app.install([*new, slow])

    assert is_bound(kube, *new)


def test_destroying_data_takes_allow_data_loss(app, kube, sandbox, namespace):
    driver = csi_driver(namespace, namespace=namespace, wait=False)
    data = marked(claim(namespace, "data", namespace), FORCE)
    web = deployment(namespace, "web", claims=["data"])
    app.install([*driver, data, web])
    first = kube.get(data)["spec"]["volumeName"]
    data = edited(data, {"spec.accessModes": ["ReadWriteMany"]})

    refused = app.fail([*driver, data, web])
    assert refused.writes == []
    assert refused.says(first, "AllowDataLoss=true")

    allowed = app.sync([*driver, marked(data, f"{FORCE},AllowDataLoss=true"), web])
    assert allowed.says(first, "data")
    assert not kube.exists("PersistentVolume", first)
    assert kube.get(data)["status"]["accessModes"] == ["ReadWriteMany"]
    assert ready_pods(kube, namespace, "web")

    app.delete()
    assert sandbox.cloud(namespace) == []


def test_a_static_volume_with_the_delete_policy_takes_allow_data_loss_too(app, kube, namespace):
    def version(disk, policy):
        held, holder = bound_pair(namespace, disk=disk)
        return [edited(held, {"spec.persistentVolumeReclaimPolicy": policy}), holder]

    app.install(version("old", "Delete"))

    # The live volume's policy decides what deleting its claim does, whatever the new manifest says.
    refused = app.fail(version("new", "Retain"))
    assert refused.deleted == []
    assert refused.says("AllowDataLoss=true")

    app.install(version("old", "Retain"))
    app.sync(version("new", "Retain"))
    assert is_bound(kube, *version("new", "Retain"))


def refuse_real_creation(app, kube, held):
    """Admission that passes the volume in a dry run, and refuses it in earnest."""
    api, name = "admissionregistration.k8s.io/v1", app.namespace
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumes"]}
    allowed = f"request.dryRun || object.spec.csi.volumeHandle != '{held['spec']['csi']['volumeHandle']}'"
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
        "matchConditions": [{"name": "ours", "expression": f"object.metadata.name.startsWith('{name}')"}],
        "validations": [{"expression": allowed, "message": "that disk is out of order"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    app.beside(
        [
            manifest(api, "ValidatingAdmissionPolicy", "", name, spec=policy),
            manifest(api, "ValidatingAdmissionPolicyBinding", "", name, spec=binding),
        ]
    )

    def refuses():
        try:
            kube.delete(kube.create(edited(held, {"metadata.name": kube.unique(name)})))
        except KubeError as error:
            return "out of order" in error.message
        return False

    kube.wait_until(refuses)


def test_a_failed_creation_puts_back_volume_claim_and_workload(app, kube, namespace):
    web = scaled(deployment(namespace, "web", claims=["data"]), 2)
    old, new = bound_pair(namespace, waves=(1, 2)), bound_pair(namespace, disk="broken", waves=(1, 2))
    app.install([*old, web])
    refuse_real_creation(app, kube, new[0])

    failed = app.fail([*new, web])

    assert failed.says("out of order")
    assert failed.says(f"PersistentVolume/{namespace}-data", "put back")
    assert disk_of(kube, old[0]) == "old"
    kube.wait_until(lambda: len(ready_pods(kube, namespace, "web")) == 2, "the Pods to return")
    assert is_bound(kube, *old)
    assert app.sync([*old, web]).deleted == []


@pytest.mark.parametrize("then", ["new", "old"], ids=["rerun", "rolled-back"])
def test_killed_between_the_passes_the_next_run_completes(app, kube, namespace, then):
    workloads = [
        deployment(namespace, "web", claims=["data"]),
        deployment(namespace, "agent", kind="DaemonSet", claims=["data"]),
    ]
    old = bound_pair(namespace)
    app.install([*old, *workloads])
    kube.patch(workloads[0], {"spec": {"replicas": 2}}, subresource="scale", manager="autoscaler")
    kube.patch(old[0], HOLD, type="strategic")

    running = app.start([*bound_pair(namespace, disk="new"), *workloads])
    kube.wait_until(lambda: kube.terminating(old[0]), "the first pass to reach the volume")
    app.kill(running)
    kube.discard([old[0]])
    assert kube.remaining(old) == []
    assert kube.get(workloads[0])["spec"]["replicas"] == 0

    app.sync([*bound_pair(namespace, disk=then), *workloads])

    assert disk_of(kube, old[0]) == then
    assert is_bound(kube, *old)
    assert [len(ready_pods(kube, namespace, name)) for name in ("web", "agent")] == [2, 1]


def test_killed_while_the_old_claim_is_terminating_the_next_run_completes(app, kube, namespace):
    held, holder = bound_pair(namespace)
    rest = [held, deployment(namespace, "web", claims=["data"]), config_map(namespace, "settings")]
    app.install([holder, *rest])
    kube.patch(holder, HOLD, type="strategic")
    holder = edited(holder, {"spec.resources.requests.storage": "2Gi"})
    running = app.start([holder, *rest])
    kube.wait_until(lambda: kube.terminating(holder), "the first pass to reach the claim")
    app.kill(running)

    running = app.start([holder, *rest])
    assert any("example.com/hold" in line for line in running.stdout)
    kube.discard([holder])

    assert running.wait() == 0, running.stdout.read()
    assert kube.get(holder)["spec"]["resources"]["requests"]["storage"] == "2Gi"
    assert is_bound(kube, held, holder)
    assert len(ready_pods(kube, namespace, "web")) == 1
    assert app.install([holder, *rest]).writes == []
