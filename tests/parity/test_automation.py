"""Automated sync and operations under both tools."""

import pytest

from parity.app import marked
from parity.scenarios import agreed, differs
from support.installation import AUTOMATED
from support.objects import config_map, deployment, job, service

pytestmark = pytest.mark.thorough

PLAIN = config_map("", "plain")
NO_RETRY = {**AUTOMATED, "retry": {"limit": 0}}


def unmoved(app, view):
    """What `view` gives once the tool has twice had the chance to act."""
    for _ in range(2):
        app.refresh()
        app.wait(lambda: "operation" not in app.side.get(app.name))
    return view()


@agreed(({"key": "value"}, 1))
def test_self_healing_makes_no_history(app):
    app.commit([PLAIN], policy=AUTOMATED)
    app.settled()
    app.kube.patch("ConfigMap", app.name, "plain", {"data": {"key": "drifted"}})
    app.wait(lambda: app.state.get("operation", {}).get("sync", {}).get("resources"))
    app.outcome()
    history = app.settled()["history"]
    return app.get("ConfigMap", "plain")["data"], len(history)


@agreed(("OutOfSync", {"key": "drifted"}, ["old", "plain"]))
def test_with_neither_pruning_nor_healing(app):
    app.commit([PLAIN, config_map("", "old")], policy={"automated": {}})
    app.settled()
    app.commit([config_map("", "plain", key="new")])
    app.wait(lambda: app.get("ConfigMap", "plain")["data"] == {"key": "new"})
    app.outcome()
    app.kube.patch("ConfigMap", app.name, "plain", {"data": {"key": "drifted"}})
    data = unmoved(app, lambda: app.get("ConfigMap", "plain")["data"])
    return app.status["sync"]["status"], data, app.names("ConfigMap")


@agreed((["SyncError"], ["plain"]))
def test_an_empty_source_is_not_pruned(app):
    app.commit([PLAIN], policy=AUTOMATED)
    app.settled()
    app.commit([])
    return unmoved(app, app.conditions), app.names("ConfigMap")


@agreed(("Unknown", ["ComparisonError"], ["plain"]))
def test_a_broken_source(app):
    app.commit([PLAIN], policy=AUTOMATED)
    app.settled()
    app.commit("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n")
    return app.status["sync"]["status"], app.conditions(), app.names("ConfigMap")


@agreed(["InvalidSpecError"])
def test_a_project_that_does_not_exist(app):
    app.commit([PLAIN], project="absent")
    return app.conditions()


@agreed((["RepeatedResourceWarning"], {"key": "last"}))
def test_an_object_that_is_in_the_source_twice(app):
    app.sync([PLAIN, config_map("", "plain", key="last")])
    return unmoved(app, app.conditions), app.get("ConfigMap", "plain")["data"]


@agreed(("Failed", 2))
def test_retries(app):
    retry = {"limit": 2, "backoff": {"duration": "1s", "factor": 1}}
    return app.sync([service("", "bad", port=99999)], retry=retry), app.state["retryCount"]


@agreed("Failed")
def test_terminating_an_operation(app):
    app.sync([marked(job("", "hook", never_ready=True), hook="PreSync")], stuck=True)
    app.patch({"status": {"operationState": {"phase": "Terminating"}}})
    return app.outcome()


@differs("expired-jobs", argo="OutOfSync", ebbtide="Synced")
def test_a_job_that_its_ttl_removed(app):
    brief = job("", "brief", complete_after=2)
    brief["spec"]["ttlSecondsAfterFinished"] = 1
    app.sync([PLAIN, brief])
    app.kube.wait_gone("Job", app.name, "brief")
    return unmoved(app, lambda: app.status["sync"]["status"])


@differs("a-stuck-sync-gives-way", argo=[], ebbtide=["plain"])
def test_a_commit_that_mends_a_stuck_sync(app):
    later = marked(PLAIN, sync_wave=1)
    app.commit([deployment("", "web", never_ready=True), later], policy=AUTOMATED)
    assert app.outcome(stuck=True) == "Running"
    app.commit([deployment("", "web"), later])
    if app.is_argo:
        app.outcome(stuck=True)
    else:
        app.settled()
    return app.names("ConfigMap")


@differs("new-options-earn-a-new-attempt", argo="Failed", ebbtide="Succeeded")
def test_an_option_that_mends_a_failed_sync(app):
    elsewhere = {"name": "in-cluster", "namespace": f"{app.name}-absent"}
    app.commit([PLAIN], policy=NO_RETRY, destination=elsewhere)
    app.wait(lambda: "SyncError" in app.conditions())
    app.patch({"spec": {"syncPolicy": {"syncOptions": ["CreateNamespace=true"]}}})
    return unmoved(app, app.outcome)


@differs("a-dry-run-is-no-attempt", argo=[], ebbtide=["plain"])
def test_automation_after_a_dry_run(app):
    app.sync([PLAIN], dryRun=True)
    app.patch({"spec": {"syncPolicy": {"automated": {}}}})
    return unmoved(app, lambda: app.names("ConfigMap"))


@differs("no-local-manifests", argo="Succeeded", ebbtide="Error")
def test_an_operation_with_manifests_of_its_own(app):
    local = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "local"}}'
    return app.sync([PLAIN], manifests=[local])


@differs("children-have-health", argo="Healthy", ebbtide="Progressing")
def test_a_parent_of_an_application_that_is_not_ready(app):
    app.repository.commit({"child/app.yaml": [deployment("", "web", never_ready=True)]})
    child = app.side.application(f"{app.name}-child", app.repository, app.name, path="child")
    app.sync([child])
    app.side.wait_settled(child["metadata"]["name"], health="Progressing")
    return app.refresh()["health"]["status"]
