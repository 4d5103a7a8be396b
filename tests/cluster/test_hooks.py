"""Argo CD's hooks and Helm's."""

import pytest

from ebbtide.engine import records
from support.driver import Driver, annotated, hook, options, owned_by, uid, wave
from support.objects import config_map, deployment, disposable, job, manifest, pod, secret, service
from support.waiting import TIME_OUTS


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


def task(namespace, name, **node):
    """A Pod that runs once, which is quicker than a Job."""
    return pod(namespace, name, restart="Never", **node)


def helm(phases, obj, **more):
    named = {f"helm.sh/hook-{key.replace('_', '-')}": str(value) for key, value in more.items()}
    return annotated(obj, {"helm.sh/hook": phases, **named})


def generated(obj):
    obj["metadata"]["generateName"] = obj["metadata"].pop("name") + "-"
    return obj


def test_phases_run_in_order_and_again_on_every_sync(app, kube, namespace):
    manifests = [
        wave(-9, hook("PostSync", task(namespace, "post"))),
        wave(1, config_map(namespace, "after-sync-hook")),
        hook("Sync", task(namespace, "during", complete_after=0.3)),
        wave(-5, deployment(namespace, "web", ready_after=0.3)),
        wave(9, hook("PreSync", job(namespace, "pre"))),
        wave(8, hook("PreSync", config_map(namespace, "pre-first"))),
        hook("PreSync, PostSync", config_map(namespace, "twice")),
        hook("SyncFail", config_map(namespace, "on-failure")),
        hook("PreDelete", config_map(namespace, "on-delete")),
        hook("Skip", config_map(namespace, "skipped")),
    ]
    run = app.sync(manifests)
    assert run.in_order("+configmaps/twice", "+configmaps/pre-first", "+jobs/pre", "+deployments/web"), run
    assert run.in_order("+pods/post", "+configmaps/twice"), run
    assert run.settled_before("jobs/pre", "+deployments/web"), run
    assert run.settled_before("deployments/web", "+pods/during"), run
    assert run.settled_before("pods/during", "+configmaps/after-sync-hook"), run
    assert run.in_order("+configmaps/after-sync-hook", "+pods/post"), run
    assert app.names("ConfigMap") == {"after-sync-hook", "pre-first", "twice"}

    first = kube.get("Job", namespace, "pre")
    again = app.sync(manifests, "--prune", "-o", "ApplyOutOfSyncOnly=true")
    hooks = {"jobs/pre", "pods/during", "pods/post", "configmaps/pre-first", "configmaps/twice"}
    assert set(again.applied) == hooks
    assert uid(kube.get("Job", namespace, "pre")) != uid(first)
    assert len(kube.list("Pod", namespace, labels="app=pre")) == 1

    app.delete()
    assert [kind for kind in ("Job", "Pod", "ConfigMap", "Deployment") if app.names(kind)] == []


def test_post_sync_waits_for_health_and_for_prunes(app, kube, namespace):
    old = manifest("v1", "ServiceAccount", namespace, "old")
    app.sync([options("PruneLast=true", old)])
    post = hook("PostSync", config_map(namespace, "post"))
    sync = app.start_sync([pod(namespace, "web", never_ready=True), post], "--prune", "--no-wait")
    sync.reaches(lambda: app.names("Pod"))
    sync.rests_on("web")
    assert not kube.exists(post)
    app.let_run("web")
    assert sync.finish().in_order("-serviceaccounts/old", "+configmaps/post")


@pytest.mark.parametrize(
    ("failing", "reached"), [("PreSync", set()), ("Sync", {"main"}), ("PostSync", {"main", "later"})]
)
def test_a_failed_hook_stops_the_sync_and_runs_sync_fail(app, kube, namespace, failing, reached):
    manifests = [
        hook(failing, task(namespace, "broken", fail=True)),
        config_map(namespace, "main"),
        wave(1, config_map(namespace, "later")),
        wave(1, hook("PostSync", config_map(namespace, "post"))),
        hook("SyncFail", task(namespace, "alert", complete_after=0.5)),
    ]
    assert "broken" in app.sync(manifests, code=1).text
    assert app.names("ConfigMap") == reached
    assert kube.get("Pod", namespace, "alert")["status"]["phase"] == "Succeeded"
    assert kube.get("Pod", namespace, "broken")["status"]["phase"] == "Failed"


def test_a_sync_fail_hook_gets_what_it_needs_though_its_wave_never_came(app, kube, namespace):
    manifests = [
        hook("PreSync", task(namespace, "broken", fail=True)),
        secret(namespace, "pager"),
        hook("SyncFail", task(namespace, "alert", secrets=["pager"])),
    ]
    app.sync(manifests, code=1)
    assert kube.get("Pod", namespace, "alert")["status"]["phase"] == "Succeeded"


def test_delete_policies(app, kube, namespace):
    def hooks(**outcome):
        return [
            hook("PreSync", config_map(namespace, "shared"), "HookSucceeded"),
            wave(1, hook("PreSync", task(namespace, "user", config_maps=["shared"]))),
            hook("PostSync", task(namespace, "if-passed", **outcome), "HookSucceeded"),
            hook("PostSync", task(namespace, "if-failed", **outcome), "HookFailed"),
            hook("PostSync", task(namespace, "either", **outcome), "HookSucceeded, HookFailed"),
            helm("post-install", task(namespace, "helms", **outcome), delete_policy="hook-succeeded"),
        ]

    def staying():
        return {
            p["metadata"]["name"]
            for p in kube.list("Pod", namespace)
            if "deletionTimestamp" not in p["metadata"]
        }

    run = app.sync([config_map(namespace, "main"), *hooks()])
    assert run.settled_before("pods/user", "-configmaps/shared"), run
    assert (staying(), app.names("ConfigMap")) == ({"user", "if-failed"}, {"main"})

    app.sync([config_map(namespace, "main", changed="yes"), *hooks(fail=True)], code=1)
    assert staying() == {"user", "if-passed", "helms"}


def test_generate_name_makes_a_new_object_for_each_run_and_delete_takes_them_all(app, namespace):
    manifests = [
        config_map(namespace, "main"),
        generated(hook("PreSync", task(namespace, "migrate"))),
        generated(hook("PostSync", config_map(namespace, "tidy"), "HookSucceeded")),
        generated(hook("PreDelete", task(namespace, "farewell"))),
    ]
    app.sync(manifests)
    (first,) = app.names("Pod")
    assert first.startswith("migrate-")
    app.sync(manifests)
    (second,) = app.names("Pod") - {first}
    assert second.startswith("migrate-")
    assert app.names("ConfigMap") == {"main"}
    assert any(name.startswith("pods/farewell-") for name in app.delete().applied)
    assert not app.names("Pod")


def test_the_runs_that_an_unfinished_sync_left_go_by_their_own_outcome(app, kube, namespace):
    def hooks(**outcome):
        return [
            generated(hook("PreSync", task(namespace, "db"))),
            generated(hook("PreSync", task(namespace, "db-passes"), "HookSucceeded")),
            generated(wave(1, hook("PreSync", task(namespace, "db-fails", **outcome), "HookSucceeded"))),
        ]

    app.sync(hooks(fail=True), code=1)
    left = app.names("Pod")
    assert len(left) == 3
    app.sync(hooks())
    (kept,) = left & app.names("Pod")
    assert kept.startswith("db-fails-")
    (stored,) = kube.list("Secret", namespace)
    assert {ref.name for ref in records.decode(stored).leftovers} == app.names("Pod")


def test_a_hook_that_deletes_itself_on_finishing_counts_as_done(app, namespace):
    brief = hook("PreSync", job(namespace, "brief"))
    brief["spec"]["ttlSecondsAfterFinished"] = 0
    app.sync([brief, config_map(namespace, "main")])
    assert app.names("ConfigMap") == {"main"}


def test_a_hook_does_not_replace_another_apps_object(app, ebbtide, kube, namespace):
    Driver(ebbtide, kube, namespace, "other").sync([config_map(namespace, "taken")])
    run = app.sync([hook("PreSync", config_map(namespace, "taken", mine="now"))], code=1)
    assert "taken" in run.text
    assert run.writes == []


def test_a_misspelt_phase_is_never_applied_as_an_ordinary_object(app, namespace):
    run = app.sync([config_map(namespace, "main"), hook("PreDelet", task(namespace, "wipe"))], code=None)
    assert "PreDelete" in run.text
    assert not app.names("Pod")


def test_helm_hooks_run_by_weight_and_only_when_there_is_cause(app, namespace):
    def chart(setting="1", script="1", **check):
        return [
            config_map(namespace, "main", setting=setting),
            helm("pre-install,pre-upgrade", config_map(namespace, "a-heavy", script=script), weight=10),
            helm("pre-install,pre-upgrade", config_map(namespace, "b-light"), weight=-2),
            helm("post-install,post-upgrade", task(namespace, "check", **check)),
            helm("crd-install", config_map(namespace, "ordinary")),
            helm("test", config_map(namespace, "test")),
            helm("pre-rollback", config_map(namespace, "rollback")),
        ]

    hooks = ["configmaps/b-light", "configmaps/a-heavy", "pods/check"]
    first = app.sync(chart())
    assert first.in_order("+configmaps/b-light", "+configmaps/a-heavy", "+configmaps/main", "+pods/check")
    assert app.names("ConfigMap") == {"main", "a-heavy", "b-light", "ordinary"}
    assert app.sync(chart(), "--prune").story == []
    assert app.sync(chart("2")).applied == [*hooks[:2], "configmaps/main", hooks[2]]
    assert app.sync(chart("2", "2")).applied == hooks

    # The last sync applied everything but did not finish, so the same source runs its hook again.
    app.sync(chart("2", "2", fail=True), code=1)
    assert "pods/check" in app.sync(chart("2", "2", fail=True), code=1).applied


def test_an_argo_hook_overrides_helms_on_the_same_object(app, namespace):
    both = hook("PostSync", helm("pre-install", config_map(namespace, "both")))
    assert app.sync([both, config_map(namespace, "main")]).story == ["+configmaps/main", "+configmaps/both"]


def test_delete_hooks_run_with_no_source_at_hand_and_leave_nothing(app, kube, namespace):
    manifests = [
        deployment(namespace, "web", terminate_after=0.5),
        manifest("v1", "ServiceAccount", namespace, "janitor"),
        secret(namespace, "credentials"),
        hook("PreDelete", job(namespace, "backup", account="janitor")),
        helm("pre-delete", secret(namespace, "helm-pre", token="hunter2-hunter2"), weight=-1),
        hook("PostDelete", task(namespace, "sweep", account="janitor", secrets=["credentials"])),
        helm("post-delete", config_map(namespace, "helm-post")),
    ]
    assert set(app.sync(manifests).applied) == {
        "deployments/web",
        "serviceaccounts/janitor",
        "secrets/credentials",
    }
    (web,) = app.names("Pod")
    assert "hunter2" not in str(app.plan(None))
    run = app.delete()
    assert run.in_order("+secrets/helm-pre", "+jobs/backup", "-deployments/web", "+configmaps/helm-post"), run
    assert run.settled_before("jobs/backup", "-deployments/web"), run
    pods = [(write.verb, write.name) for write in run.everyones if write.resource == "pods"]
    assert ("delete", web) not in pods[[name for _, name in pods].index("sweep") :], pods
    assert run.settled_before("pods/sweep", "-secrets/credentials"), run
    assert kube.remaining(manifests) == []
    assert not app.names("Pod")
    assert not app.recorded


def test_a_failed_pre_delete_hook_keeps_the_app_until_it_is_mended(app, kube, namespace):
    main = config_map(namespace, "main")
    app.sync([main, hook("PreDelete", task(namespace, "backup", fail=True))])
    assert "backup" in app.delete(code=1).text
    assert kube.exists(main)
    assert "pods/backup" in app.delete(code=1).applied
    app.sync([main, hook("PreDelete", task(namespace, "backup"))])
    app.delete()
    assert not app.names("Pod") | app.names("ConfigMap")


def test_a_resumed_delete_does_not_repeat_a_finished_pre_delete_hook(app, kube, namespace):
    main = config_map(namespace, "main")
    app.sync([main, hook("PreDelete", task(namespace, "backup")), hook("PostDelete", task(namespace, "end"))])
    app.hold(main)
    for seconds in TIME_OUTS:
        assert "pods/end" not in app.delete("--timeout", seconds, code=1).applied
        if kube.terminating(main):
            break
    assert kube.terminating(main)
    app.release(main)
    assert app.delete().applied == ["pods/end"]
    assert not app.names("Pod")


def test_helms_keep_policy_survives_prune_and_delete(app, namespace):
    def keep(name, policy="keep"):
        return annotated(config_map(namespace, name), {"helm.sh/resource-policy": policy})

    staying = [keep("declared"), config_map(namespace, "plain")]
    app.sync([*staying, keep("dropped"), keep("shouted", " Keep ")])
    run = app.sync(staying, "--prune")
    assert run.deleted == []
    assert "dropped" in run.text
    app.delete()
    assert app.names("ConfigMap") == {"declared", "dropped", "shouted"}


def test_no_wait_clears_hooks_away_without_waiting_for_health(app, kube, namespace):
    check = hook("PreSync", config_map(namespace, "check"), "HookSucceeded")
    beside = hook("Sync", task(namespace, "beside"), "HookSucceeded")
    run = app.sync([check, beside, pod(namespace, "slow", never_ready=True)], "--no-wait")
    assert run.in_order("+pods/slow", "-configmaps/check")
    assert run.settled_before("pods/beside", "-pods/beside")
    assert (app.names("Pod"), app.names("ConfigMap")) == ({"slow"}, set())


def test_a_failed_sync_deletes_a_hooks_claim_only_if_it_made_that_claim(app, kube, namespace):
    (data, disk), (scratch, spare) = disposable(namespace, "data"), disposable(namespace, "scratch")
    policy = {"delete_policy": "before-hook-creation,hook-failed"}
    data, scratch = (helm("pre-install,pre-upgrade", each, **policy) for each in (data, scratch))
    kube.apply(disk)
    app.sync([data, config_map(namespace, "main")])
    before = uid(kube.get(data))
    user = helm("pre-upgrade", task(namespace, "user", never_ready=True))
    failing = app.start_sync([data, scratch, user, service(namespace, "typo", 99999)])
    failing.reaches(lambda: kube.exists(scratch))
    kube.apply(spare)  # As a provisioner would.
    app.let_run("user")
    run = failing.finish(1)
    assert run.deleted == ["persistentvolumeclaims/scratch"] and uid(kube.get(data)) == before
    assert f"PersistentVolumeClaim/{namespace}/data stays: deleting this hook would destroy" in run.text
    kube.discard([data, disk, spare])


def test_a_hook_does_not_take_along_what_it_has_come_to_own(app, ebbtide, kube, namespace):
    theirs = config_map(namespace, "theirs")
    Driver(ebbtide, kube, namespace, "other").sync([theirs])
    manifests = [hook("PreSync", job(namespace, "setup", never_ready=True), "HookSucceeded")]
    syncing = app.start_sync(manifests)
    syncing.reaches(lambda: app.names("Job"))
    kube.patch(theirs, owned_by(kube.get("Job", namespace, "setup"), {"metadata": {}}))
    app.let_run("setup")
    run = syncing.finish()
    assert run.deleted == [] and f"ConfigMap/{namespace}/theirs is to stay" in run.text
    run = app.sync(manifests, code=1)
    assert run.writes == [] and "cannot run again" in run.text and kube.exists(theirs)
