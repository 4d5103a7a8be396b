"""Automated sync, driven by commits."""

import signal
from datetime import datetime
from functools import partial
from itertools import pairwise

import pytest

from support.applications import App, is_idle, results, traffic
from support.changing import bound_pair, is_bound
from support.driver import hook, uid, wave
from support.installation import IN_CLUSTER
from support.objects import config_map, deployment, pod, secret, service
from support.repositories import hung_repository


@pytest.fixture
def deploy(controller, repository, namespace):
    return partial(App, controller, repository, namespace)


def refused(namespace, name):
    """An object that renders, and that the server will not have."""
    return service(namespace, name, port=99999)


def test_each_switch_of_the_policy_does_its_own_job(deploy, kube, namespace):
    def pair(prefix, value="1"):
        return [config_map(namespace, f"{prefix}-kept", key=value), service(namespace, f"{prefix}-extra")]

    manual = deploy(pair("manual"), policy=None)
    off = deploy(pair("off"), policy={"automated": {"enabled": False, "prune": True}})
    plain = deploy(pair("plain"), policy={"automated": {}})
    pruning = deploy(pair("pruning"), policy={"automated": {"prune": True}})
    manual.settled("OutOfSync", "Missing")
    off.settled("OutOfSync", "Missing")
    plain.settled()
    pruning.settled()

    plain.commit(pair("plain", "2")[:1])
    pruning.commit(pair("pruning", "2")[:1])
    plain.until(lambda: plain.value("plain-kept") == "2")
    assert results(plain.settled("OutOfSync")["operationState"])["plain-extra"] == "PruneSkipped"
    assert plain.resources()["plain-extra"]["requiresPruning"]
    assert results(pruning.settled()["operationState"])["pruning-extra"] == "Pruned"
    assert [each["metadata"]["name"] for each in kube.list("Service", namespace)] == ["plain-extra"]

    # With no selfHeal drift stays, and a dry run is no excuse to sync it away.
    pruning.tamper("pruning-kept")
    pruning.settled("OutOfSync")
    assert pruning.sync(dryRun=True)["phase"] == "Succeeded"
    assert pruning.refresh()["operationState"]["operation"]["sync"] == {"dryRun": True}
    assert "operation" not in pruning.obj
    assert pruning.value("pruning-kept") == "by hand"

    plain.patch({"spec": {"syncPolicy": {"automated": {"prune": True}}}})
    pruning.commit([])
    plain.settled()
    assert "SyncError" in pruning.warns("allowEmpty")
    assert pruning.value("pruning-kept")
    pruning.patch({"spec": {"syncPolicy": {"automated": {"allowEmpty": True}}}})
    assert "conditions" not in pruning.settled()
    assert [manual.value("manual-kept"), off.value("off-kept"), pruning.value("pruning-kept")] == [None] * 3


def test_healing_touches_only_what_drifted_and_backs_off(deploy, kube, namespace):
    marker = hook("PreSync", config_map(namespace, "marker"))
    app = deploy([config_map(namespace, "fought"), config_map(namespace, "calm"), marker])
    app.settled()
    ran, mark = uid(kube.get(marker)), kube.mark()

    for attempt in (1, 2, 3):
        kube.delete("ConfigMap", namespace, "fought")
        app.until(lambda: app.value("fought") == "value")
        sync = app.settled()["operationState"]["operation"]["sync"]
        assert (sync["autoHealAttemptsCount"], [each["name"] for each in sync["resources"]]) == (
            attempt,
            ["fought"],
        )

    writes = [each for each in kube.writes(mark, agent="ebbtide/") if each.resource == "configmaps"]
    assert [each.name for each in writes if each.namespace == namespace] == ["fought"] * 3
    times = [datetime.fromisoformat(each.received) for each in writes if each.name == "fought"]
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    assert gaps[0] >= 1  # 2 s and 6 s, counted from a time that is in whole seconds.
    assert gaps[1] >= 5
    assert uid(kube.get(marker)) == ran
    assert len(app.status["history"]) == 1


def test_status_and_events_are_as_other_tools_read_them(deploy, controller, kube, namespace):
    app = deploy([wave(1, deployment(namespace, "web")), config_map(namespace, "settings")])
    status = app.settled()

    destination = {"server": IN_CLUSTER, "namespace": namespace}
    compared = {"source": app.source, "destination": destination}
    assert status["sync"] == {"status": "Synced", "revision": app.revision, "comparedTo": compared}
    assert (status["sourceType"], status["controllerNamespace"]) == ("Directory", controller.namespace)
    assert status["summary"] == {"images": ["example.com/idle"]}
    web = {"group": "apps", "version": "v1", "kind": "Deployment", "namespace": namespace, "name": "web"}
    assert app.resources()["web"] == {
        **web,
        "status": "Synced",
        "syncWave": 1,
        "health": {"status": "Healthy"},
    }
    state, (entry,) = status["operationState"], status["history"]
    assert results(state) == {"web": "Synced", "settings": "Synced"}
    assert state["startedAt"] <= state["finishedAt"] <= status["reconciledAt"]
    assert entry == {
        "id": 0,
        "revision": app.revision,
        "source": app.source,
        "deployStartedAt": state["startedAt"],
        "deployedAt": state["finishedAt"],
        "initiatedBy": {"automated": True},
    }

    app.until(lambda: any(event["message"].endswith("-> Healthy") for event in app.events()))
    app.until(lambda: any(event["reason"] == "OperationCompleted" for event in app.events()))
    said = [(event["reason"], event["message"]) for event in app.events()]
    assert said.count(("ResourceUpdated", "Updated sync status: OutOfSync -> Synced")) == 1
    assert [reason for reason, _ in said].count("OperationStarted") == 1

    app.commit([deployment(namespace, "web"), pod(namespace, "broken", restart="Never", fail=True)])
    app.settled(health="Degraded")
    assert app.resources()["broken"]["health"]["status"] == "Degraded"


def test_a_broken_source_deletes_nothing_and_its_fix_goes_through(deploy, git, controller, kube, namespace):
    away = git.repository(kube.unique("away"))
    apps = {name: deploy([config_map(namespace, name)]) for name in ("syntax", "render", "emptied")}
    apps["away"] = App(controller, away, namespace, [config_map(namespace, "away")])
    for app in apps.values():
        app.settled()
    mark = kube.mark()

    apps["syntax"].commit({"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n"})
    apps["render"].commit({"app.yaml": None, "main.jsonnet": "error 'not today'"})
    apps["emptied"].patch({"spec": {"source": {"path": "missing"}}})
    hidden = away.path.rename(away.path.with_suffix(".hidden"))
    for name, words in {
        "syntax": "app.yaml",
        "render": "not today",
        "emptied": "missing",
        "away": "away",
    }.items():
        assert apps[name].warns(words).startswith("ComparisonError")
        assert apps[name].status["sync"]["status"] == "Unknown"
    assert [each for each in traffic(kube, mark) if each.changes and each.namespace == namespace] == []

    mark = kube.mark()
    apps["away"].annotate("example.com/note", "a pass that is no poll")
    controller.wait_polls(3, repo=away.url)
    assert "ComparisonError" in apps["away"].conditions
    assert [each for each in traffic(kube, mark) if each.changes and each.resource != "events"] == []

    hidden.rename(away.path)
    for name, app in apps.items():
        path = "missing/app.yaml" if name == "emptied" else "app.yaml"
        app.commit({"main.jsonnet": None, path: [config_map(namespace, name, key="fixed")]})
    for name, app in apps.items():
        assert "conditions" not in app.settled()
        assert app.value(name) == "fixed"


def test_a_fix_goes_past_a_sync_that_is_stuck_retrying_or_spent(deploy, controller, namespace):
    def waves(**node):
        return [deployment(namespace, "web", **node), wave(1, config_map(namespace, "after"))]

    def policy(**retry):
        return {"automated": {"selfHeal": True}, "retry": retry}

    stuck = deploy(waves(never_ready=True))
    retrying = deploy([refused(namespace, "retrying")], policy=policy(limit=-1, backoff={"duration": "1h"}))
    spent = deploy([refused(namespace, "spent")], policy=policy(limit=2, backoff={"duration": "100ms"}))
    began = stuck.says(f"waiting for Deployment/{namespace}/web")["startedAt"]
    assert retrying.says("retry 1")["phase"] == "Running"
    assert "99999" in spent.warns("SyncError")
    failed = spent.state
    assert (failed["phase"], failed["retryCount"], results(failed)) == ("Failed", 2, {"spent": "SyncFailed"})
    assert spent.refresh()["operationState"] == failed
    assert "operation" not in spent.obj
    spent.until(lambda: any(event["type"] == "Warning" for event in spent.events()))

    unrelated = stuck.commit({"README.md": "This changes no object."})
    stuck.until(lambda: stuck.status["sync"]["revision"] == unrelated)
    controller.wait_polls(2)
    stuck.refresh()
    assert (stuck.state["phase"], stuck.state["startedAt"]) == ("Running", began)
    assert stuck.value("after") is None

    stuck.commit(waves())
    retrying.commit([service(namespace, "retrying")])
    spent.commit([service(namespace, "spent")])
    for app in (stuck, retrying, spent):
        assert [entry["revision"] for entry in app.settled()["history"]] == [app.revision]
    assert stuck.value("after")


def test_a_hung_repository_holds_up_no_other_app_nor_its_own_fix(deploy, repository, namespace):
    with hung_repository() as url:
        hung = [deploy([config_map(namespace, f"hung-{n}")], source={"repoURL": url}) for n in range(5)]
        app = deploy([config_map(namespace, "old")])
        app.settled()
        app.commit([config_map(namespace, "new")])
        app.settled()
        assert app.value("old") is None
        assert not hung[0].status.get("resources")

        hung[0].patch({"spec": {"source": {"repoURL": repository.url}}})
        hung[0].settled()


def test_a_sync_that_is_killed_finishes_on_restart(deploy, controller, kube, namespace):
    before = hook("PreSync", config_map(namespace, "before"))
    app = deploy(
        [before, pod(namespace, "gate", config_maps=["awaited"]), wave(1, config_map(namespace, "after"))]
    )
    began = app.says("waiting for Pod")["startedAt"]
    gate = uid(kube.get("Pod", namespace, "gate"))
    controller.stop(signal.SIGKILL)
    assert app.value("after") is None

    kube.delete("Lease", controller.namespace, "ebbtide-controller")  # Sooner than waiting for it to lapse.
    kube.create(config_map(namespace, "awaited"))
    controller.start()
    status = app.settled()
    assert (app.value("after"), uid(kube.get("Pod", namespace, "gate"))) == ("value", gate)
    assert (status["operationState"]["startedAt"], len(status["history"])) == (began, 1)


def test_an_idle_controller_neither_writes_nor_reads(deploy, controller, kube, namespace):
    apps = [
        deploy([deployment(namespace, "web"), secret(namespace, "token"), service(namespace, "web")]),
        deploy([config_map(namespace, "absent")], policy=None),
        deploy([refused(namespace, "failed")], policy={"automated": {}, "retry": {"limit": 0}}),
    ]
    apps[0].settled()
    apps[1].settled("OutOfSync", "Missing")
    apps[2].warns("SyncError")

    kube.wait_until(lambda: is_idle(controller, polls=5), "a silence of several polls")

    mark = kube.mark()
    controller.look_again(*(app.name for app in apps))
    kube.wait_until(lambda: is_idle(controller, polls=1))
    assert [each for each in traffic(kube, mark) if each.changes] == []


def test_a_bound_volume_is_recreated_by_a_commit(deploy, controller, kube, namespace):
    def version(disk):
        pair = bound_pair(namespace, disk=disk, options="Replace=true,Force=true", waves=(1, 2))
        return [*pair, wave(3, deployment(namespace, "db", claims=["data"]))]

    app = deploy(version("old"))
    app.settled()
    app.commit(version("new"))
    app.settled()
    held, holder, workload = version("new")
    assert kube.get(held)["spec"]["csi"]["volumeHandle"] == "new"
    assert is_bound(kube, held, holder)
    assert kube.get(workload)["status"]["readyReplicas"] == 1
    controller.delete(app.name)
    assert kube.remaining([held, holder, workload]) == []


def test_an_object_moves_between_apps_without_being_recreated(
    deploy, controller, repository, kube, namespace
):
    controller.configure(**{"timeout.reconciliation": "0"})
    moving = config_map(namespace, "moving")

    def commit(*holders):
        files = {f"{n}/app.yaml": [config_map(namespace, n), *[moving] * (n in holders)] for n in "ab"}
        a.revision = b.revision = repository.commit(files)

    def owner():
        return kube.get(moving)["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].partition(":")[0]

    repository.commit(
        {"a/app.yaml": [config_map(namespace, "a"), moving], "b/app.yaml": [config_map(namespace, "b")]}
    )
    a, b = (deploy(None, source={"path": name, "targetRevision": "main"}) for name in "ab")
    a.settled(), b.settled()
    original = uid(kube.get(moving))

    for holder in "ba":  # The first to hear of the commit is the giver, and then the taker.
        commit(holder)
        a.refresh()
        if holder == "a":
            a.warns("SharedResourceWarning")
            b.refresh()
        a.settled(), b.settled()
        assert (owner(), uid(kube.get(moving))) == ({"a": a, "b": b}[holder].name, original)

    commit("a", "b")
    a.refresh(), b.refresh()
    assert "SharedResourceWarning" in b.warns("TakeOver=true")
    assert owner() == a.name
    commit("b")
    b.refresh(), a.refresh()
    a.settled(), b.settled()
    assert (owner(), uid(kube.get(moving))) == (b.name, original)


def test_a_parent_does_not_wait_for_children_that_wait_for_a_person(
    deploy, controller, repository, kube, namespace
):
    repository.commit({"app.yaml": [config_map(namespace, "child")]})
    skipped = {"argocd.argoproj.io/skip-reconcile": "true"}
    manual, ignored, elsewhere = (
        controller.application(kube.unique("child"), repository, namespace, **options)
        for options in ({"policy": None}, {"annotations": skipped}, {})
    )
    elsewhere["metadata"] |= {"namespace": namespace, "finalizers": []}
    parent = deploy([manual, ignored, elsewhere, wave(1, config_map(namespace, "after"))])
    parent.settled()
    assert (parent.value("after"), parent.value("child")) == ("value", None)
