"""A sync that Argo CD began ends under Ebbtide: nothing runs twice, and nothing hangs."""

import pytest

from ebbtide.model.finalizers import RUNNING_HOOK_FINALIZER
from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, REDIS, REPO_SERVER
from support.argocd import running_argocd
from support.changing import edited
from support.controller import Controller
from support.driver import ARGO, annotated, hook, options
from support.installation import AUTOMATED
from support.kube import EBBTIDE
from support.objects import config_map, job, namespace_object

NEVER_READY = "sandbox.ebbtide.dev/never-ready"
FORCE = "Replace=true,Force=true"
EXPIRING = {"spec.ttlSecondsAfterFinished": 0}
FAILING = ("fail", "post-fail", "fails-later")


def slow(ns, name="slow", **more):
    return job(ns, name, never_ready=True, **more)


def generated(obj):
    metadata = dict(obj["metadata"])
    return obj | {"metadata": {"generateName": metadata.pop("name") + "-", **metadata}}


def later(obj):
    return annotated(obj, {f"{ARGO}sync-wave": "1"})


# Each is handed over while its Job `slow` runs.
APPS = {
    "named": [hook("PreSync", slow("named"))],
    "cleared": [hook("PreSync", slow("cleared"), "HookSucceeded")],
    "generated": [generated(hook("PreSync", slow("generated")))],
    "generated-cleared": [generated(hook("PreSync", slow("generated-cleared"), "HookSucceeded"))],
    "forced": [options(FORCE, slow("forced")), later(config_map("forced", "later"))],
    "forced-expired": [
        options(FORCE, edited(job("forced-expired", "first"), {"spec.ttlSecondsAfterFinished": 15})),
        hook("PostSync", slow("forced-expired")),
    ],
    "twice": [hook("PreSync,PostSync", slow("twice"))],
    "expired": [
        hook("PreSync", edited(job("expired", "first"), EXPIRING)),
        hook("PostSync", edited(slow("expired"), EXPIRING)),
    ],
    "fail": [hook("PreSync", job("fail", "bad", fail=True), "HookFailed"), hook("SyncFail", slow("fail"))],
    "post-fail": [hook("PostSync", job("post-fail", "bad", fail=True)), hook("SyncFail", slow("post-fail"))],
    "fails-later": [generated(hook("PreSync", slow("fails-later"), "HookFailed"))],
}
LEFT = {
    **{name: ["slow"] for name in ("named", "generated", "forced", "forced-expired", "twice", "fail")},
    **{name: [] for name in ("cleared", "generated-cleared", "expired", "fails-later")},
    "post-fail": ["bad", "slow"],
}


@pytest.fixture
def argocd(tmp_path):
    """A cluster of the test's own, since its Argo CD is stopped."""
    with running_argocd(tmp_path / "argocd", (REDIS, REPO_SERVER, APPLICATION_CONTROLLER)) as running:
        yield running


def held_pods(kube, ns):
    return [p for p in kube.list("Pod", ns) if NEVER_READY in p["metadata"].get("annotations", {})]


def let_run(kube, ns):
    for pod in kube.wait_until(lambda: held_pods(kube, ns)):
        kube.patch(pod, {"metadata": {"annotations": {NEVER_READY: None}}})


def hooks_of(status):
    results = status.get("operationState", {}).get("syncResult", {}).get("resources", ())
    return {(r["name"], r["syncPhase"]): r["hookPhase"] for r in results if r["kind"] == "Job"}


def jobs_in(kube, ns):
    return sorted(each["spec"]["template"]["metadata"]["labels"]["app"] for each in kube.list("Job", ns))


@pytest.mark.thorough
def test_a_sync_that_argo_cd_began_is_finished_and_not_repeated(argocd, repository, tmp_path):
    kube = argocd.kube
    kube.apply([namespace_object(name) for name in APPS])
    repository.commit({f"{name}/app.yaml": [*each, config_map(name, "rest")] for name, each in APPS.items()})
    for name in APPS:
        argocd.deploy(repository, name, name, path=name, policy=AUTOMATED | {"retry": {"limit": 0}})
    let_run(kube, "twice")
    argocd.wait_until("twice", lambda: ("slow", "PostSync") in hooks_of(argocd.status("twice")))
    for name in APPS:
        argocd.wait_until(
            name, lambda n=name: held_pods(kube, n) and "Running" in hooks_of(argocd.status(n)).values()
        )
    kube.wait_gone("Job", "expired", "first")
    kube.wait_gone("Job", "forced-expired", "first")
    kube.wait_gone("Job", "fail", "bad")
    argocd.parts.stop(APPLICATION_CONTROLLER)
    begun = {name: hooks_of(argocd.status(name)) for name in APPS}
    (run,) = kube.list("Job", "generated")
    copy = edited(job("generated", "slow-copy"), {"metadata.annotations": run["metadata"]["annotations"]})
    copy["metadata"]["generateName"] = "slow-"
    kube.create(copy)

    mark = kube.mark()
    settings = {"timeout.reconciliation": "180s"}
    with Controller(kube, tmp_path, settings=settings, namespace=argocd.namespace) as ebbtide:
        for name in APPS:
            ebbtide.wait_until(
                name,
                lambda n=name: (
                    f"waiting for Job/{n}/slow" in ebbtide.status(n)["operationState"]["message"]
                    or n == "forced"
                ),
            )
        ebbtide.stop()  # What it has adopted outlasts its own restart.
        ebbtide.start()
        (failing,) = held_pods(kube, "fails-later")
        kube.delete(failing)
        for name in APPS.keys() - {"fails-later"}:
            let_run(kube, name)
        ended = {name: ebbtide.wait_operation(name) for name in APPS}

        assert {name: state["phase"] for name, state in ended.items()} == {
            name: "Failed" if name in FAILING else "Succeeded" for name in APPS
        }
        writes = kube.writes(mark, agent=EBBTIDE)
        assert [w for w in writes if w.resource == "jobs" and w.code == 201] == []
        for name in APPS.keys() - {"forced", "forced-expired"}:
            end = "Failed" if name == "fails-later" else "Succeeded"
            expected = {key: end if phase == "Running" else phase for key, phase in begun[name].items()}
            assert hooks_of({"operationState": ended[name]}) == expected, name
        for name, left in LEFT.items():
            left = [*left, *["slow-copy"] * (name == "generated")]
            ebbtide.wait_until(name, lambda n=name, left=left: jobs_in(kube, n) == left)
        assert [
            j for j in kube.list("Job") if RUNNING_HOOK_FINALIZER in j["metadata"].get("finalizers", ())
        ] == []
        listed = [each["name"] for each in ebbtide.refresh("generated")["resources"] if each["kind"] == "Job"]
        assert listed == [run["metadata"]["name"]]

        # A later sync is not held up by a run that Argo CD's finalizer keeps from going.
        kube.patch("Job", "named", "slow", {"metadata": {"finalizers": [RUNNING_HOOK_FINALIZER]}})
        kube.delete("Job", "named", "slow")
        repository.commit(
            {"named/app.yaml": [hook("PreSync", job("named", "slow")), config_map("named", "rest")]}
        )
        assert ebbtide.sync("named")["phase"] == "Succeeded"

        for name in APPS:
            ebbtide.delete(name, wait=False)
        ebbtide.wait_gone(*APPS)
        assert [each["metadata"]["name"] for each in kube.list("Job")] == ["slow-copy"]
