"""An operation survives a restart, and ends by saying what really happened."""

import signal
from contextlib import closing

import pytest

from support.applications import App
from support.changing import FORCE, bound_pair, edited, marked
from support.controller import Controller
from support.driver import uid
from support.hooks import NEVER_READY, let_finish, runs
from support.kube import EBBTIDE, Kube
from support.objects import config_map, deployment, job
from support.planning import annotated

NO_RETRY = {"automated": {"prune": True, "selfHeal": True}, "retry": {"limit": 0}}


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("resuming")) as running:
        yield running


def restart(controller, how):
    controller.stop(how)
    for lease in controller.kube.list("Lease", controller.namespace):  # They would take seconds to lapse.
        controller.kube.delete(lease)
    controller.start()


def expiring(obj):
    return edited(obj, {"spec.ttlSecondsAfterFinished": 0})


def with_hooks(namespace):
    """One Job is gone by the time that the next is running, and the third runs on each sync."""
    return [
        annotated(expiring(job(namespace, "migrate")), hook="PreSync"),
        marked(job(namespace, "forced"), FORCE),
        annotated(job(namespace, "check", never_ready=True), hook="PostSync"),
    ]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_restarted_controller_neither_repeats_nor_cuts_off_a_hook(
    controller, repository, kube, namespace, how
):
    mark = kube.mark()
    app = App(controller, repository, namespace, with_hooks(namespace))
    state = app.says("Job/" + namespace + "/check")
    assert {each["name"]: each.get("hookPhase") for each in state["syncResult"]["resources"]}[
        "check"
    ] == "Running"
    kube.wait_gone("Job", namespace, "migrate")
    restart(controller, how)
    controller.wait_until(app.name, lambda: any("resumed" in each["message"] for each in app.events()))
    let_finish(kube, namespace, "check")
    assert app.ended()["phase"] == "Succeeded" and runs(kube, mark) == ["migrate", "forced", "check"]
    controller.delete(app.name)


def test_the_hooks_that_another_controller_started_for_the_operation_are_adopted(
    controller, repository, kube, namespace
):
    done = annotated(job(namespace, "migrate"), hook="PreSync")
    running = annotated(job(namespace, "check", never_ready=True), hook="PreSync", sync_wave=1)
    running["metadata"]["generateName"] = running["metadata"].pop("name") + "-"
    app = App(controller, repository, namespace, [done, running, config_map(namespace, "main")])
    app.says(f"Job/{namespace}/check")
    controller.stop(signal.SIGKILL)
    # Such a controller leaves no record, marks no run, and generates names in its own way.
    for record in kube.list("Secret", controller.namespace, labels=f"ebbtide.dev/app={app.name}"):
        kube.delete(record)
    kube.patch(done, {"metadata": {"annotations": {"ebbtide.dev/hook-run": None}}})
    (run,) = [each for each in kube.list("Job", namespace) if each["metadata"]["name"] != "migrate"]
    kube.patch(run, {"metadata": {"annotations": {"ebbtide.dev/hook-run": None}}})
    mark = kube.mark()
    restart(controller, signal.SIGKILL)
    kube.wait_until(lambda: "Secret" in controller.records(app.name))
    assert not kube.exists("ConfigMap", namespace, "main")
    let_finish(kube, namespace, "check")
    assert app.ended()["phase"] == "Succeeded" and runs(kube, mark) == []
    assert len(kube.list("Job", namespace)) == 2
    controller.delete(app.name)


def test_a_command_resumes_its_hooks_and_a_later_sync_runs_them_again(app, kube, namespace):
    mark, manifests = kube.mark(), with_hooks(namespace)
    syncing = app.start(manifests)
    kube.wait_until(lambda: kube.exists("Job", namespace, "check"))
    app.kill(syncing)
    let_finish(kube, namespace, "check")
    app.install(manifests)
    assert runs(kube, mark) == ["migrate", "forced", "check"]
    app.install(manifests, "--no-wait")
    assert runs(kube, mark) == ["migrate", "forced", "check"] * 2


@pytest.mark.parametrize("fails", [False, True])
def test_a_hook_that_ended_and_expired_while_nothing_ran_is_not_repeated(app, kube, namespace, fails):
    mark = kube.mark()
    manifests = [
        annotated(expiring(job(namespace, "migrate", never_ready=True)), hook="PreSync"),
        config_map(namespace, "c"),
    ]
    syncing = app.start(manifests)
    (pod,) = kube.wait_until(lambda: kube.list("Pod", namespace))
    kube.wait_until(lambda: len([w for w in kube.writes(mark, agent=EBBTIDE) if w.resource == "secrets"]) > 1)
    app.kill(syncing)
    kube.patch(
        pod,
        {"metadata": {"annotations": {NEVER_READY: None, "sandbox.ebbtide.dev/fail": str(fails).lower()}}},
    )
    kube.wait_gone("Job", namespace, "migrate")
    app.install(manifests, code=int(fails))
    assert runs(kube, mark) == ["migrate"] and kube.exists(manifests[1]) is not fails


def test_the_controller_fails_with_a_post_sync_hook_and_runs_sync_fail(
    controller, repository, kube, namespace
):
    hooks = [
        annotated(job(namespace, "check", fail=True), hook="PostSync"),
        annotated(job(namespace, "alarm"), hook="SyncFail"),
    ]
    app = App(controller, repository, namespace, [config_map(namespace, "c"), *hooks], policy=NO_RETRY)
    state = app.ended()
    phases = {
        each["name"]: (each.get("hookType"), each["hookPhase"]) for each in state["syncResult"]["resources"]
    }
    assert state["phase"] == "Failed" and "history" not in app.status
    assert (phases["check"], phases["alarm"]) == (("PostSync", "Failed"), ("SyncFail", "Succeeded"))
    controller.delete(app.name)


def test_a_job_that_its_ttl_removed_is_no_drift(controller, repository, kube, namespace):
    mark = kube.mark()
    done, failed = expiring(job(namespace, "done")), expiring(job(namespace, "failed", fail=True))
    cut = expiring(job(namespace, "cut", never_ready=True))
    app = App(controller, repository, namespace, [done, failed, cut], policy=NO_RETRY)
    app.until(lambda: sum("its TTL" in str(each.get("health")) for each in app.resources().values()) == 2)
    app.settled(health="Degraded")
    assert app.resources()["done"]["health"]["status"] == "Healthy"

    kube.delete(cut)  # It had not finished, so this is drift.
    kube.wait_until(lambda: runs(kube, mark).count("cut") == 2)
    app.commit([edited(done, {"spec.backoffLimit": 1})])
    app.until(lambda: len(app.resources()) == 1)
    app.settled()
    assert sorted(runs(kube, mark)) == ["cut", "cut", "done", "done", "failed"]
    controller.delete(app.name)


def test_a_command_does_not_run_an_expired_job_again(app, ebbtide, kube, namespace):
    manifests = [expiring(job(namespace, "once"))]
    app.install(manifests)
    kube.wait_gone(manifests[0])
    assert not app.install(manifests).writes
    assert ebbtide("status", app.name, "-n", namespace, "-o", "json").json()["health"] == "Healthy"


def slow_to_stop(namespace, disk):
    return [
        *bound_pair(namespace, disk=disk),
        deployment(namespace, "reader", claims=["data"], terminate_after=30),
    ]


def replicas(kube, namespace):
    return kube.get("Deployment", namespace, "reader")["spec"]["replicas"]


@pytest.mark.parametrize("how", ["reverted", "terminated", "killed, and its source broken"])
def test_a_stopped_workload_is_started_again(controller, repository, kube, namespace, how):
    old = slow_to_stop(namespace, "old")
    app = App(controller, repository, namespace, old, policy={"automated": {}, "retry": {"limit": 0}})
    app.settled()
    claim = uid(kube.get(old[1]))
    app.commit(slow_to_stop(namespace, "new"))
    kube.wait_until(lambda: replicas(kube, namespace) == 0)
    status = app.refresh()
    assert (status["sync"]["status"], status["health"]["status"]) == ("OutOfSync", "Progressing")
    if how == "reverted":
        app.commit(old)
    elif how == "terminated":
        app.patch({"status": {"operationState": {"phase": "Terminating"}}})
    else:
        controller.stop(signal.SIGKILL)
        app.patch({"spec": {"source": {"path": "absent"}}, "operation": None})
        restart(controller, signal.SIGKILL)
    kube.wait_until(lambda: replicas(kube, namespace) == 1)
    assert uid(kube.get(old[1])) == claim and not kube.terminating(old[1])
    app.patch({"metadata": {"finalizers": None}})
    controller.delete(app.name)
    kube.discard(old[:1])


@pytest.mark.parametrize("how", ["SIGTERM", "kill"])
def test_a_command_that_is_cut_short_leaves_nothing_stopped_unsaid(app, ebbtide, kube, namespace, how):
    old = slow_to_stop(namespace, "old")
    app.install(old)
    syncing = app.start(slow_to_stop(namespace, "new"))
    kube.wait_until(lambda: replicas(kube, namespace) == 0)
    if how == "SIGTERM":
        syncing.terminate()
        assert syncing.wait(30) == 1
    else:
        app.kill(syncing)
        assert ebbtide("status", app.name, "-n", namespace, "-o", "json").json()["health"] != "Healthy"
        app.install(old, "--no-wait")
    assert replicas(kube, namespace) == 1
