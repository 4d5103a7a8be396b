"""What Argo CD's own resources forbid or pause, under a running controller and from the commands."""

import signal
from contextlib import closing, contextmanager

import pytest
import yaml

from ebbtide.argo.application import PRE_DELETE_FINALIZER, SKIP_RECONCILE
from ebbtide.argo.parameters import PARAMETERS
from ebbtide.argo.sets.silence import FINGERPRINTS
from support.applications import App
from support.appsets import Set, cluster_secret, listing, set_manifest
from support.controller import Controller, held, release
from support.installation import CASCADE
from support.kube import EBBTIDE, Kube
from support.objects import config_map, manifest

WAVE = "argocd.argoproj.io/sync-wave"


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("guards")) as running:
        yield running


@pytest.fixture
def command(controller, ebbtide):
    def run(*arguments, code=0):
        return ebbtide(*arguments, "-n", controller.namespace, "--timeout", 60, code=code)

    return run


def written(kube, mark, namespace):
    return [write.name for write in kube.writes(mark, agent=EBBTIDE) if write.namespace == namespace]


def as_file(tmp_path, application):
    metadata = {key: application["metadata"][key] for key in ("name", "namespace")}
    body = {key: application[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    (tmp_path / "app.yaml").write_text(yaml.safe_dump(body))
    return tmp_path / "app.yaml"


def project(controller):
    spec = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    name = controller.kube.unique("project")
    return manifest("argoproj.io/v1alpha1", "AppProject", controller.namespace, name, spec=spec)


def of_folders(controller, repository, namespace, *more, project="default"):
    git = {"repoURL": repository.url, "revision": "main", "directories": [{"path": "teams/*"}]}
    name = controller.kube.unique("set")
    body = set_manifest(name, repository.url, namespace, generators=[{"git": git}, *more])
    template = body["spec"]["template"]
    template["metadata"] = {"name": f"{name}-{{{{path.basename}}}}"}
    template["spec"]["source"]["path"], template["spec"]["project"] = "{{path}}", project
    return Set(controller, body)


@contextmanager
def flags(controller, **data):
    controller.kube.apply(parameters := config_map(controller.namespace, PARAMETERS, **data))
    try:
        yield
    finally:
        controller.kube.delete(parameters)


def test_an_app_that_a_discovered_plugin_rendered_is_left_alone(
    controller, repository, kube, namespace, command, tmp_path
):
    repository.commit({"app.yaml": [config_map(namespace, "db", key="<placeholder>")]})
    kube.apply(config_map(namespace, "db", key="filled in"))
    name, mark = kube.unique("plugin"), kube.mark()
    body = controller.application(name, repository, namespace) | {"status": {"sourceType": "Plugin"}}
    body["metadata"]["finalizers"].append(PRE_DELETE_FINALIZER)
    kube.create(body)
    controller.wait_condition(name, "config management plugin")
    assert "plugin" in command("app", "sync", name, code=1).err
    assert "plugin" in command("app", "diff", name, code=20).err
    assert "plugin" in command("app", "sync", "-f", as_file(tmp_path, body), code=20).err
    assert controller.status(name)["sourceType"] == "Plugin"
    assert controller.status(name)["sync"]["status"] == "Unknown"

    controller.delete(name, wait=False)  # Only the plugin knows its delete hooks.
    assert "plugin" in controller.wait_condition(name, "DeletionError")
    assert written(kube, mark, namespace) == []
    kube.patch(body, {"spec": {"source": {"directory": {"recurse": True}}}})
    controller.wait_gone(name)


def test_a_set_does_not_shed_a_plugin_by_renaming_its_app(controller, repository, kube, namespace):
    appset = Set.of(controller, repository, namespace, {"a": [config_map(namespace, "a")]}).settled(1)
    kube.patch(appset.apps()["a"], {"status": {"sourceType": "Plugin"}})
    controller.wait_condition(appset.app("a"), "plugin")
    appset.change(template={"metadata": {"name": f"{appset.name}-new-{{{{tier}}}}"}})
    appset.says("ErrorOccurred", "a plugin renders its source")
    appset.says("DeletionInProgress", "stays until")
    assert set(appset.apps()) == {"a"} and not appset.marked()
    appset.delete()
    appset.wait_gone()


def test_a_paused_cluster_gets_no_write_and_its_work_goes_on_when_it_is_resumed(
    controller, repository, kube, namespace, command, tmp_path
):
    def pause(value):
        kube.patch(far, {"metadata": {"annotations": {SKIP_RECONCILE: value}}})

    far = cluster_secret(controller.namespace, kube.unique("far"), kube.sandbox)
    kube.apply(far)
    there = {"destination": {"name": far["metadata"]["name"], "namespace": namespace}}
    healing, leaving = (
        App(controller, repository, namespace, [config_map(namespace, n, key="1")], **there) for n in "ab"
    )
    gate, after = held(namespace, "gate"), config_map(namespace, "after")
    after["metadata"]["annotations"] = {WAVE: "1"}
    kube.apply(gate)
    kube.delete(gate)
    running = App(
        controller, repository, namespace, [config_map(namespace, "gate"), after], policy={}, **there
    )
    running.start()
    running.says("gate")
    healing.settled(), leaving.settled()

    pause("true")
    for app in (healing, leaving, running):
        app.warns("ClusterPausedWarning")
    mark = kube.mark()
    healing.tamper("a")
    release(kube, gate)
    controller.delete(leaving.name, wait=False)
    leaving.warns("DeletionInProgress")
    assert "paused" in command("app", "sync", healing.name, code=20).err
    assert "paused" in command("app", "sync", "-f", as_file(tmp_path, healing.obj), code=20).err
    assert "by hand" in command("app", "diff", healing.name, code=1).out
    assert "paused" in command("cluster", "list").out
    assert healing.refresh()["sync"]["status"] == "Unknown" and running.state["phase"] == "Running"
    assert written(kube, mark, namespace) == written(kube, mark, "kube-system") == []

    pause(None)
    assert running.ended()["phase"] == "Succeeded" and kube.exists(after)
    controller.wait_gone(leaving.name)
    healing.until(lambda: healing.value("a") == "1" and not healing.conditions)
    for app in (healing, running):
        controller.delete(app.name)
    kube.delete(far)


@pytest.mark.parametrize("templated", [False, True])
def test_an_unsigned_commit_removes_nothing_of_a_project_that_asks_for_signatures(
    controller, repository, kube, namespace, templated
):
    kube.apply(signed := project(controller))
    name = signed["metadata"]["name"]
    repository.commit({f"teams/{each}/app.yaml": [config_map(namespace, each)] for each in ("one", "two")})
    appset = of_folders(controller, repository, namespace, project=name).settled(2)
    if templated:
        (generator,) = appset.obj["spec"]["generators"]
        generator["git"]["values"] = {"project": name}
        appset.change(generators=[generator], template={"spec": {"project": "{{values.project}}"}})
    kube.patch(signed, {"spec": {"signatureKeys": [{"keyID": "0123456789ABCDEF"}]}})
    appset.says("ErrorOccurred", "cannot verify signatures")
    repository.commit({"teams/two": None, "teams/three/app.yaml": [config_map(namespace, "three")]})
    appset.refresh()
    assert set(appset.apps()) == {"one", "two"}
    assert not any(each.get("requiresPruning") for each in appset.status["resources"])

    kube.patch(signed, {"spec": {"signatureKeys": None}})
    appset.until(lambda: set(appset.apps()) == {"one", "three"})
    appset.delete()
    appset.wait_gone()


@pytest.mark.parametrize("recorded", [True, False])
def test_a_generator_that_falls_silent_deletes_nothing_until_that_is_confirmed(
    controller, repository, kube, namespace, command, recorded
):
    def waits_for(*tiers):
        appset.refresh()
        asking = {
            each["name"] for each in appset.status["resources"] if each.get("requiresDeletionConfirmation")
        }
        assert asking == set(map(appset.app, tiers)) and appset.marked() == set()

    teams = {f"teams/{each}/app.yaml": [config_map(namespace, each)] for each in "ab"}
    repository.commit(teams | {"fixed/app.yaml": [config_map(namespace, "fixed")]})
    fixed = {"list": {"elements": [{"path": "fixed", "path.basename": "fixed"}]}}
    appset = of_folders(controller, repository, namespace, fixed).settled(3)
    repository.commit({"teams": None})
    waits_for("a", "b")
    assert "spec.generators[0].git" in appset.says("DeletionAwaitsConfirmation", "2 of its 3")
    repository.commit(teams)
    waits_for()

    controller.stop(signal.SIGKILL)
    repository.commit({"teams": None})
    if not recorded:
        appset.annotate({FINGERPRINTS: None})
    kube.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{controller.namespace}/leases")
    controller.start()
    waits_for("a", "b")
    command("appset", "confirm-deletion", appset.name, appset.app("a"))
    appset.until(lambda: "a" not in appset.apps())
    waits_for("b")

    repository.commit({"teams/b/app.yaml": teams["teams/b/app.yaml"]})
    waits_for()
    appset.change(generators=listing())  # An edit says what is meant.
    appset.until(lambda: not appset.apps())
    appset.delete()
    appset.wait_gone()


def test_the_flags_that_limit_a_sync(controller, repository, kube, namespace, command, tmp_path):
    kube.apply(gate := held(namespace, "gate"))
    kube.delete(gate)
    app = App(controller, repository, namespace, [config_map(namespace, "gate")], policy={})
    with flags(
        controller, **{"server.sync.replace.allowed": "false", "controller.sync.timeout.seconds": "2"}
    ):
        from_file = ("-f", as_file(tmp_path, app.obj))
        assert "replace.allowed" in command("app", "sync", *from_file, "--replace", code=20).err
        assert "replace.allowed" in app.sync(syncOptions=["Replace=true"])["message"]
        assert app.sync()["phase"] == "Failed"
        app.until(lambda: "OperationTimedOut" in [event["reason"] for event in app.events()])
    release(kube, gate)
    controller.delete(app.name)


def test_a_deleted_project_stays_until_its_last_application_has_gone(controller, repository, kube, namespace):
    used, unused = project(controller), project(controller)
    for each in (used, unused):
        each["metadata"]["finalizers"] = [CASCADE]
    kube.apply([used, unused])
    app = App(
        controller, repository, namespace, [config_map(namespace, "a")], project=used["metadata"]["name"]
    )
    app.settled()
    kube.delete(used)
    kube.delete(unused, wait=True)
    assert kube.exists(used)
    controller.delete(app.name)
    kube.wait_gone(used)
