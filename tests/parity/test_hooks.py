"""Hooks under both tools."""

import re

import pytest

from parity.app import annotated, generated, marked
from parity.scenarios import agreed, differs
from support.objects import config_map, disposable, job, service

pytestmark = pytest.mark.thorough

PLAIN = config_map("", "plain")


def hook(name, phase, **annotations):
    return marked(config_map("", name), hook=phase, **annotations)


def uid(app, kind, name):
    return app.get(kind, name)["metadata"]["uid"]


@agreed(["early", "pre", "sync", "plain", "post", "late"])
def test_phases_and_waves(app):
    helm = {"helm.sh/hook": "post-install,post-upgrade", "helm.sh/hook-weight": "5"}
    app.sync(
        [
            annotated(config_map("", "late"), helm),
            annotated(config_map("", "test"), {"helm.sh/hook": "test"}),
            hook("post", "PostSync", sync_wave=-9),
            PLAIN,
            hook("sync", "Sync", sync_wave=-1),
            hook("pre", "PreSync", sync_wave=9),
            hook("early", "PreSync"),
            hook("never", "Skip"),
            hook("failure", "SyncFail"),
        ]
    )
    return app.written()


@agreed([["succeeds-and-stays"], ["fails-and-stays"]])
def test_delete_policies(app):
    def ending(name, policy, wave):
        made = job("", name, fail=name.startswith("fails"))
        return marked(made, hook="Sync", hook_delete_policy=policy, sync_wave=wave)

    jobs = [
        ending("succeeds-and-stays", "HookFailed", 0),
        ending("fails-and-stays", "HookSucceeded", 1),
    ]
    app.sync([PLAIN, jobs[0], ending("succeeds", "HookSucceeded", 0)])
    after_success = app.names("Job")
    app.sync([PLAIN, *jobs])
    return [after_success, app.names("Job")]


@differs("helm-hooks-need-a-change", argo=True, ebbtide=False)
def test_a_helm_hook_in_a_sync_that_changes_nothing(app):
    app.sync([PLAIN, annotated(config_map("", "hook"), {"helm.sh/hook": "pre-upgrade"})])
    first = uid(app, "ConfigMap", "hook")
    app.sync()
    return uid(app, "ConfigMap", "hook") != first


@differs("unknown-phases", argo="Succeeded", ebbtide="Failed")
def test_a_misspelt_phase(app):
    return app.sync([PLAIN, hook("hook", "PreSink")])


@differs("generated-names", argo=True, ebbtide=False)
def test_a_generated_name(app):
    app.sync([generated(hook("hook", "PreSync"))])
    (name,) = app.names("ConfigMap")
    return bool(re.fullmatch(rf"hook-{app.revisions[0][:7]}-presync-\d+", name))


@differs("earlier-runs-are-deleted", argo=2, ebbtide=1)
def test_earlier_runs_of_a_hook_with_a_generated_name(app):
    for version in "12":
        app.sync(
            [
                config_map("", "plain", key=version),
                generated(hook("hook", "PreSync", hook_delete_policy="BeforeHookCreation")),
            ]
        )
    return sum(name.startswith("hook") for name in app.names("ConfigMap"))


@differs("hooks-keep-their-data", argo=True, ebbtide=False)
def test_a_claim_that_is_a_hook(app):
    wanted, bound = disposable(app.name, "data")
    app.kube.create(bound)
    app.sync([PLAIN, marked(wanted, hook="PreSync")])
    app.sync(stuck=app.is_argo)
    return any(request.resource == "persistentvolumeclaims" for request in app.requests("delete"))


@differs("no-hook-finalizer", argo=["argocd.argoproj.io/hook-finalizer"], ebbtide=None)
def test_a_running_hook(app):
    app.sync([marked(job("", "hook", never_ready=True), hook="PreSync")], stuck=True)
    return app.wait(lambda: app.get("Job", "hook"))["metadata"].get("finalizers")


@differs("all-hooks-follow-waves", argo=["first", "second"], ebbtide=["first"])
def test_the_waves_of_sync_fail_hooks(app):
    endless = marked(job("", "first", never_ready=True), hook="SyncFail")
    second = marked(job("", "second"), hook="SyncFail", sync_wave=1)
    app.sync([service("", "bad", port=99999), endless, second], stuck=True)
    app.wait(lambda: app.names("Job"))
    return app.names("Job")


@agreed(["pre", "plain", "post"])
def test_delete_hooks(app):
    app.sync([PLAIN, marked(job("", "pre"), hook="PreDelete"), marked(job("", "post"), hook="PostDelete")])
    app.settled()
    app.delete()
    steps = [
        (request.verb == "delete", request.name) for request in app.requests("create", "patch", "delete")
    ]
    wanted = ((False, "pre"), (True, "plain"), (False, "post"))
    return [name for _, name in dict.fromkeys(step for step in steps if step in wanted)]


@differs("post-delete-hooks-go", argo=["post"], ebbtide=[])
def test_a_post_delete_hook_with_no_policy(app):
    app.sync([PLAIN, marked(job("", "post"), hook="PostDelete")])
    app.settled()
    app.delete()
    return app.names("Job")


@agreed(("Synced", "Healthy"))
def test_a_failed_hook_that_left_the_source_is_no_drift(app):
    app.sync([PLAIN, marked(job("", "hook", fail=True), hook="PostSync")])
    app.commit([PLAIN])
    return app.status["sync"]["status"], app.status["health"]["status"]


@differs("removed-hooks-are-pruned", argo=["hook", "plain"], ebbtide=["plain"])
def test_pruning_a_hook_that_left_the_source(app):
    app.sync([PLAIN, hook("hook", "PreSync")])
    app.sync([PLAIN], prune=True)
    return app.names("ConfigMap")
