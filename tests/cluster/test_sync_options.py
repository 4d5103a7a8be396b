"""Argo CD's sync options, on the app and on the object. Recreation has tests of its own."""

import pytest

from support.driver import ARGO, Driver, annotated, options, uid
from support.objects import config_map, deployment, manifest, only, pod, service
from support.operators import instance, operator


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


def test_prune_and_delete_on_the_object(app, kube, namespace):
    def marked(prefix):
        spellings = {
            "plain": "",
            "no-prune": "Prune=false",
            "no-delete": "Delete=false",
            "loose": " validate=TRUE , prune = False,DELETE=false, ",
            "typo": "Prun=false,Delet=false",
            "bad-value": "Prune=flase,Delete=no",
        }
        return [options(text, config_map(namespace, f"{prefix}-{name}")) for name, text in spellings.items()]

    by_hand = config_map(namespace, "old-by-hand")
    run = app.sync([*marked("old"), *marked("new"), by_hand])
    assert "did you mean Prune" in run.text
    assert "flase" in run.text
    kube.patch(by_hand, {"metadata": {"annotations": {f"{ARGO}sync-options": "Prune=false"}}})

    run = app.sync(marked("new"), "--prune")
    assert sorted(run.story) == ["-configmaps/old-no-delete", "-configmaps/old-plain"]
    assert "old-no-prune" in run.text
    app.delete()
    kept = {f"{prefix}-{name}" for prefix in ("old", "new") for name in ("loose", "typo", "bad-value")}
    assert app.names("ConfigMap") == kept | {"new-no-delete"}


def test_prune_and_delete_on_the_app_give_way_to_the_object(app, namespace):
    staying = [config_map(namespace, "stays"), options("Delete=true", config_map(namespace, "deletable"))]
    extra = [config_map(namespace, "extra"), options("Prune=true", config_map(namespace, "prunable"))]
    app.sync(staying + extra)
    run = app.sync(staying, "--prune", "-o", "prune=false", "--sync-option", "Delete=false")
    assert run.story == ["-configmaps/prunable"]
    # The record remembers the app's options.
    assert app.delete().story == ["-configmaps/deletable"]


@pytest.mark.parametrize("level", ["object", "app"])
def test_confirm_refuses_before_any_write_until_confirmed(app, namespace, level):
    both = "Prune=confirm,Delete=confirm"
    flags = ["-o", both] if level == "app" else []
    first, second = (options("" if flags else both, config_map(namespace, n)) for n in ("first", "second"))
    app.sync([first, second, config_map(namespace, "plain")], *flags)
    source = [second, config_map(namespace, "new")]

    refused = app.sync(source, "--prune", "--yes", *flags, code=1)
    assert refused.writes == []
    assert "first" in refused.text
    assert "--confirm-deletion" in refused.text
    app.sync(source, "--prune", "--confirm-deletion", *flags)
    assert app.names("ConfigMap") == {"second", "new"}

    refused = app.delete(code=1)
    assert refused.writes == []
    assert "second" in refused.text
    app.delete("--confirm-deletion")
    assert not app.names("ConfigMap")


def test_a_misspelt_option_on_the_app_warns_with_the_nearest_name(app, namespace):
    main = config_map(namespace, "main")
    app.sync([main, config_map(namespace, "extra")])
    run = app.sync([main], "--prune", "-o", "CreateNamspace=true", "-o", "Prunee=false")
    assert "CreateNamespace" in run.text
    assert run.story == []


def test_prune_last_on_the_app_keeps_extras_when_the_sync_fails(app, namespace):
    app.sync([service(namespace, "old")])
    broken = pod(namespace, "broken", restart="Never", fail=True)
    assert app.sync([broken], "--prune", "-o", "PruneLast=true", code=1).deleted == []


@pytest.mark.parametrize("policy", ["foreground", "background", "orphan"])
def test_prune_propagation_policy(app, kube, namespace, policy):
    main = config_map(namespace, "main")
    app.sync([main, deployment(namespace, "web", terminate_after=1)])
    app.sync([main], "--prune", "-o", f"PrunePropagationPolicy={policy}")
    assert not app.names("Deployment")
    if policy == "orphan":
        (running,) = kube.list("Pod", namespace)
        (orphan,) = kube.list("ReplicaSet", namespace)
        # With no owner, the garbage collector has no reason to come for it later.
        assert not {"ownerReferences", "deletionTimestamp"} & orphan["metadata"].keys()
        assert kube.exists(running) and not kube.terminating(running)
    elif policy == "foreground":
        assert not app.names("Pod") | app.names("ReplicaSet")
    else:
        kube.wait_until(lambda: not app.names("Pod"))


@pytest.mark.parametrize("level", ["object", "app"])
def test_replace_is_in_place_and_only_when_something_differs(app, kube, namespace, level):
    flags = ["-o", "Replace=true"] if level == "app" else []

    def source(value, port):
        objects = [config_map(namespace, "settings", key=value), service(namespace, "web", port)]
        return objects if flags else [options("Replace=true", obj) for obj in objects]

    app.sync(source("1", 80), *flags)
    before = [kube.get(obj) for obj in source("1", 80)]
    assert app.sync(source("1", 80), *flags).story == []

    kube.patch(before[0], {"data": {"by-hand": "x"}})
    shown = [each for step in app.plan(source("2", 81), *flags)["steps"] for each in step["diff"]]
    assert [each for each in shown if not each["new"]] == [
        {"path": "data.by-hand", "old": '"x"', "new": None}
    ]
    assert app.sync(source("2", 81), *flags).deleted == []
    settings, web = after = [kube.get(obj) for obj in before]
    assert list(map(uid, after)) == list(map(uid, before))
    assert settings["data"] == {"key": "2"}
    assert [port["port"] for port in web["spec"]["ports"]] == [81]
    assert web["spec"]["clusterIP"] == before[1]["spec"]["clusterIP"]
    assert app.sync(source("2", 81), *flags).story == []


def test_neither_force_nor_replace_alone_recreates(app, kube, namespace):
    def source(value):
        return [
            options(f"{name}=true", config_map(namespace, name.lower(), key=value) | {"immutable": True})
            for name in ("Force", "Replace")
        ]

    app.sync(source("1"))
    run = app.sync(source("2"), code=1)
    assert run.deleted == []
    assert "Recreate=true" in run.text
    assert [kube.get(obj)["data"] for obj in source("1")] == [{"key": "1"}] * 2


@pytest.mark.parametrize(("option", "operation"), [("true", "Apply"), ("false", "Update")])
def test_either_way_of_applying_takes_a_contested_field(app, kube, namespace, option, operation):
    kube.apply(config_map(namespace, "contested", key="theirs"), manager="someone")
    contested = options(f"ServerSideApply={option}", config_map(namespace, "contested", key="ours"))
    run = app.sync([contested], "-o", "ServerSideApply=true", "-o", "ApplyOutOfSyncOnly=true")
    assert "option" not in run.text
    live = kube.get(contested)
    assert live["data"] == {"key": "ours"}
    assert {entry["operation"] for entry in live["metadata"]["managedFields"]} == {operation}
    assert app.sync([contested], "-o", "ApplyOutOfSyncOnly=false").story == []


def test_validate_false_lets_an_unknown_field_through(app, kube, namespace):
    def odd(name):
        return config_map(namespace, name) | {"colour": "red"}

    assert "colour" in app.sync([odd("strict")], code=1).text
    app.sync([options("Validate=false", odd("by-object"))])
    app.sync([odd("by-app")], "-o", "Validate=false")
    assert app.names("ConfigMap") == {"by-object", "by-app"}
    assert app.sync([odd("by-app")], "-o", "Validate=false").story == []


@pytest.mark.parametrize("level", ["object", "app"])
def test_skip_dry_run_waits_for_a_kind_that_comes_from_elsewhere(app, kube, namespace, level):
    name, option = kube.unique("late"), "SkipDryRunOnMissingResource=true"
    (crd,) = only(operator(name), "CustomResourceDefinition")
    widget = options(option if level == "object" else "", instance(name, "a", namespace=namespace))
    flags = ["-o", option] if level == "app" else []
    sync = app.start_sync([config_map(namespace, "main"), widget], *flags)
    sync.reaches(lambda: app.names("ConfigMap"))
    kube.apply(crd)
    sync.finish()
    assert kube.exists(widget)
    kube.delete(crd)


def test_create_namespace_makes_one_that_is_not_the_apps(ebbtide, kube):
    app = Driver(ebbtide, kube, kube.unique("made"))
    source = [config_map("", "main")]
    assert "CreateNamespace=true" in app.sync(source, code=1).text
    assert not kube.exists("Namespace", app.namespace)
    app.sync(source, "-o", "CreateNamespace=true")
    assert app.names("ConfigMap") == {"main"}
    assert app.sync(source, "--prune", "-o", "CreateNamespace=true").story == []
    assert app.delete().story == ["-configmaps/main"]
    kube.delete("Namespace", app.namespace)


def test_fail_on_shared_resource_refuses_and_names_the_other_app(app, ebbtide, kube, namespace):
    shared = config_map(namespace, "shared")
    Driver(ebbtide, kube, namespace, "rival").sync([shared])
    run = app.sync([shared, config_map(namespace, "mine")], "-o", "FailOnSharedResource=true", code=1)
    assert "rival" in run.text
    assert run.writes == []


def test_respect_ignore_differences(app, kube, namespace, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "rules: [{objects: {kind: Deployment}, ignoreDifferences: {jsonPointers: [/spec/replicas]}}]"
    )
    respect = ["-o", "RespectIgnoreDifferences=true"]

    def sync(release, *flags):
        web = annotated(deployment(namespace, "web"), {"release": release})
        web["spec"]["replicas"] = 1
        run = app.sync([web], "--rules", rules, "--no-wait", *flags)
        return run.applied, kube.get(web)["spec"]["replicas"]

    assert sync("1", *respect) == (["deployments/web"], 1)
    kube.patch("Deployment", namespace, "web", {"spec": {"replicas": 2}}, subresource="scale")
    assert sync("1") == ([], 2)
    assert sync("2", *respect) == (["deployments/web"], 2)
    assert sync("2", *respect) == ([], 2)
    assert sync("3") == (["deployments/web"], 1)


def test_ignore_extraneous_excuses_an_extra_but_leaves_it_prunable(app, namespace):
    main = config_map(namespace, "main")
    quiet = annotated(config_map(namespace, "quiet"), {f"{ARGO}compare-options": "IgnoreExtraneous"})
    app.sync([main, quiet, manifest("v1", "ServiceAccount", namespace, "loud")])
    (advice,) = (line for line in app.sync([main]).text.splitlines() if "--prune" in line)
    assert "loud" in advice
    assert sorted(app.sync([main], "--prune").deleted) == ["configmaps/quiet", "serviceaccounts/loud"]
