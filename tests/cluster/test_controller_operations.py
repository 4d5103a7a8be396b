"""Syncs that are asked for through an Application's `operation`."""

from datetime import UTC, datetime
from functools import partial

import pytest

from support.applications import App, results
from support.driver import hook, options, uid, wave
from support.objects import config_map, pod, service

APPROVED = "argocd.argoproj.io/deletion-approved"


@pytest.fixture
def deploy(controller, repository, namespace):
    return partial(App, controller, repository, namespace, policy=None)


def test_dry_runs_selections_overrides_and_rollback(deploy, kube, namespace):
    def version(value, *names):
        return [config_map(namespace, name, key=value) for name in names]

    app = deploy(version("1", "a", "b", "c"), revisionHistoryLimit=3)
    first = app.revision

    def values():
        return [app.value(name) for name in "abc"]

    assert results(app.sync(dryRun=True)) == dict.fromkeys("abc", "Synced")
    assert values() == [None] * 3
    app.sync(resources=[{"kind": "ConfigMap", "name": "b"}])
    assert values() == [None, "1", None]
    assert "history" not in app.status

    app.sync()
    second = app.commit({"app.yaml": version("2", "a", "b"), "other/app.yaml": version("other", "a")})
    assert results(app.sync(prune=True, dryRun=True))["c"] == "Pruned"
    app.sync(prune=True, resources=[{"kind": "ConfigMap", "namespace": namespace, "name": "a"}])
    assert values() == ["2", "1", "1"]
    assert results(app.sync())["c"] == "PruneSkipped"
    app.sync(prune=True)
    assert values() == ["2", "2", None]
    assert app.status["sync"]["status"] == "Synced"

    past = app.status["history"][0]
    assert app.sync(revision=past["revision"], source=past["source"])["syncResult"]["revision"] == first
    assert values() == ["1", "1", "1"]
    assert (app.status["sync"]["status"], app.status["sync"]["revision"]) == ("OutOfSync", second)
    app.sync(source=app.source | {"path": "other"})
    assert values() == ["other", "1", "1"]
    history = [(each["id"], each["revision"], each["source"]["path"]) for each in app.status["history"]]
    assert history == [(2, second, "."), (3, first, "."), (4, second, "other")]
    assert app.status["history"][-1]["initiatedBy"] == {"username": "tester"}

    for sync, words in [
        ({"dryrun": True}, "did you mean dryRun?"),
        ({"prune": "false"}, "must be true or false"),
        ({"resources": [{"name": "a"}]}, "needs a kind and a name"),
        ({"manifests": ["{}"]}, "--redis"),
        ({"revision": "no-such-branch"}, "no-such-branch"),
    ]:
        state = app.sync(**sync)
        assert state["phase"] in ("Error", "Failed")
        assert words in state["message"]
    assert values() == ["other", "1", "1"]


def test_hooks_run_unless_the_strategy_or_a_selection_skips_them(deploy, kube, namespace):
    pre, post = (
        hook("PreSync", pod(namespace, "pre", restart="Never")),
        hook("PostSync", config_map(namespace, "post")),
    )
    alarm = hook("SyncFail", config_map(namespace, "alarm"))
    app = deploy([pre, post, alarm, config_map(namespace, "plain")])

    app.sync(syncStrategy={"apply": {}})
    app.sync(resources=[{"kind": "ConfigMap", "name": "plain"}])
    assert app.value("plain")
    assert kube.remaining([pre, post, alarm]) == []

    entries = app.sync(syncStrategy={"hook": {}})["syncResult"]["resources"]
    hooks = {each["name"]: (each["hookType"], each["hookPhase"]) for each in entries if "hookType" in each}
    assert hooks == {"pre": ("PreSync", "Succeeded"), "post": ("PostSync", "Succeeded")}
    assert kube.remaining([pre, post, alarm]) == ["Pod/pre", "ConfigMap/post"]
    app.settled()

    failing = hook("PreSync", pod(namespace, "pre", restart="Never", fail=True))
    app.commit([failing, alarm, config_map(namespace, "plain", key="next")])
    state = app.sync()
    ended = {each["name"]: each["hookPhase"] for each in state["syncResult"]["resources"]}
    assert (state["phase"], ended) == ("Failed", {"pre": "Failed", "alarm": "Succeeded"})
    assert (app.value("plain"), app.value("alarm")) == ("value", "value")


def test_an_operation_is_terminated_retried_or_confirmed(deploy, kube, namespace):
    waiting = deploy(
        [pod(namespace, "gate", never_ready=True), wave(1, config_map(namespace, "after"))],
        policy={"automated": {"selfHeal": True}},
    )
    pinned, refreshing = (deploy([service(namespace, name, port=99999)]) for name in ("pinned", "refreshing"))
    precious = options("Prune=confirm", config_map(namespace, "precious"))
    careful = deploy([precious, config_map(namespace, "other")], policy={"automated": {"prune": True}})
    careful.annotate(APPROVED, "2020-01-01T00:00:00Z")
    careful.settled()
    careful.commit([config_map(namespace, "other")])

    retry, broken = {"limit": -1, "backoff": {"duration": "1s", "factor": 1}}, pinned.revision
    pinned.start(retry=retry)
    refreshing.start(retry=retry | {"refresh": True})
    for name, app in (("pinned", pinned), ("refreshing", refreshing)):
        app.says("99999")
        app.commit([service(namespace, name)])
    count = pinned.state["retryCount"]
    assert refreshing.ended()["phase"] == "Succeeded"
    pinned.until(lambda: pinned.state["retryCount"] > count + 1)
    assert pinned.state["syncResult"]["revision"] == broken

    waiting.says("waiting for Pod")
    for app in (waiting, pinned):
        app.patch({"status": {"operationState": {"phase": "Terminating"}}})
        state = app.ended()
        assert (state["phase"], state["message"]) == ("Failed", "Operation terminated")
    waiting.warns("SyncError")
    assert "operation" not in waiting.obj
    assert waiting.value("after") is None

    assert careful.says("confirm-deletion")["phase"] == "Running"
    assert careful.resources()["precious"]["requiresDeletionConfirmation"]
    assert kube.exists(precious)
    careful.annotate(APPROVED, datetime.now(UTC).isoformat())
    careful.settled()
    assert not kube.exists(precious)


def test_a_refresh_finds_a_commit_and_a_hard_one_renders_again(tools, deploy, controller, kube, namespace):
    controller.configure(**{"timeout.reconciliation": "0"})
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dice}, data: {key: x{{ randAlpha 20 }}}}"
    chart = {"Chart.yaml": [{"apiVersion": "v2", "name": "dice", "version": "1.0.0"}]}
    app = deploy(chart | {"templates/dice.yaml": template})
    app.sync()
    first, made = app.revision, uid(kube.get("ConfigMap", namespace, "dice"))

    assert app.refresh()["sync"]["status"] == "Synced"
    assert app.refresh("hard")["sync"]["status"] == "OutOfSync"
    second = app.commit({"README.md": "news"})
    controller.look_again(app.name)
    assert app.status["sync"]["revision"] == first
    assert app.refresh()["sync"]["revision"] == second
    assert uid(kube.get("ConfigMap", namespace, "dice")) == made


def test_a_namespace_is_created_and_its_metadata_kept(controller, repository, kube):
    namespace = kube.unique("made")
    policy = {"automated": {}, "retry": {"limit": 0}, "managedNamespaceMetadata": {"labels": {"tier": "1"}}}
    app = App(controller, repository, namespace, [config_map(namespace, "settings")], policy=policy)
    app.warns("SyncError")

    def labels():
        return kube.get("Namespace", namespace)["metadata"]["labels"]

    app.patch({"spec": {"syncPolicy": {"syncOptions": ["CreateNamespace=true"]}}})
    app.settled()
    assert labels()["tier"] == "1"
    assert list(app.resources()) == ["settings"]

    app.patch({"spec": {"syncPolicy": {"managedNamespaceMetadata": {"labels": {"tier": None, "team": "a"}}}}})
    app.until(lambda: "team" in labels())
    assert "tier" not in labels()
    app.settled()
    controller.delete(app.name)
    assert not kube.terminating("Namespace", namespace)
    kube.delete("Namespace", namespace)
