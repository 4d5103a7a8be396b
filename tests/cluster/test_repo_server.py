"""The controller and the commands with --repo-server, against the real repo server and a real plugin."""

from contextlib import closing

import pytest
import yaml

from ebbtide.argo.application import PRE_DELETE_FINALIZER
from support.appsets import Set, send_webhook, set_manifest
from support.controller import Controller
from support.installation import project
from support.kube import EBBTIDE, Kube
from support.objects import config_map, manifest
from support.plugins import GREETER, running_plugin
from support.repo_server import RepoServer, Signer


@pytest.fixture(scope="module")
def signer():
    with Signer() as made:
        yield made


@pytest.fixture(scope="module")
def server(signer):
    with RepoServer(tls=True, signers=[signer]) as running:
        yield running


@pytest.fixture(scope="module")
def controller(sandbox, server, tmp_path_factory):
    settings = {"timeout.reconciliation": "0", "kustomize.path.v5": "/nowhere", "kustomize.enable": "false"}
    with (
        closing(Kube(sandbox)) as kube,
        Controller(kube, tmp_path_factory.mktemp("served"), *server.flags, settings=settings) as running,
    ):
        yield running


def greeting(namespace, name="made"):
    return yaml.safe_dump(config_map(namespace, name, key="GREETING"))


def value(kube, namespace, name):
    return (kube.get("ConfigMap", namespace, name) or {}).get("data", {}).get("key")


def folders(controller, repository, namespace, in_project="default", **generator):
    """A set with an Application for each folder of teams/."""
    git = {"repoURL": repository.url, "revision": "main", "directories": [{"path": "teams/*"}], **generator}
    name = controller.kube.unique("teams")
    body = set_manifest(name, repository.url, namespace, generators=[{"git": git}])
    template = body["spec"]["template"]
    template["metadata"] = {"name": f"{name}-{{{{path.basename}}}}"}
    template["spec"]["source"]["path"], template["spec"]["project"] = "{{path}}", in_project
    return Set(controller, body)


def test_a_named_plugin_is_synced_pushed_to_and_compared(
    controller, server, repository, kube, namespace, ebbtide
):
    commit = repository.commit({"a.tpl": greeting(namespace)})
    plugin = {"name": "named", "env": [{"name": "GREETING", "value": "ahoy"}]}
    source = {"repoURL": repository.url, "path": ".", "targetRevision": "main", "plugin": plugin}
    with running_plugin(server.parts, "named"):
        name = controller.deploy(repository, namespace, source=source)
        status = controller.wait_settled(name, commit)
        assert (status["sourceType"], controller.conditions(name)) == ("Plugin", "")
        assert value(kube, namespace, "made") == "ahoy"

        commit = repository.commit({"a.tpl": greeting(namespace, "renamed")})
        diff = ("app", "diff", name, "-n", controller.namespace)
        assert "--repo-server" in ebbtide(*diff, code=20).err
        assert "renamed" in ebbtide(*diff, *server.flags, code=1).out
        send_webhook(
            controller, "push", {"ref": "refs/heads/main", "repository": {"clone_url": repository.url}}
        )
        controller.wait_settled(name, commit)
    assert [value(kube, namespace, each) for each in ("made", "renamed")] == [None, "ahoy"]
    assert not [each for each in controller.logs() if "argocd-cm" in each["message"]]
    controller.delete(name)


def test_a_discovered_plugin_that_is_down_prunes_nothing(controller, server, repository, kube, namespace):
    repository.commit({"a.tpl": greeting(namespace), "plain.yaml": [config_map(namespace, "plain")]})
    with running_plugin(server.parts, "found", discover="./*.tpl"):
        name = controller.deploy(repository, namespace)
        assert controller.wait_settled(name)["sourceType"] == "Plugin"
    commit = repository.commit({"b.tpl": greeting(namespace, "second")})
    controller.refresh(name)
    assert "no longer finds the config management plugin" in controller.conditions(name)
    assert value(kube, namespace, "made") == "hello" and not kube.exists("ConfigMap", namespace, "plain")

    with running_plugin(server.parts, "found", discover="./*.tpl"):
        controller.refresh(name)
        controller.wait_settled(name, commit)
        assert value(kube, namespace, "second") == "hello"
        commit = repository.commit({"a.tpl": None, "b.tpl": None})  # Now it really needs no plugin.
        controller.refresh(name)
        assert controller.wait_settled(name, commit)["sourceType"] == "Directory"
    assert value(kube, namespace, "made") is None and kube.exists("ConfigMap", namespace, "plain")
    controller.delete(name)


def test_a_repo_server_that_is_down_deletes_nothing(controller, server, repository, kube, namespace):
    repository.commit({f"teams/{each}/a.yaml": [config_map(namespace, each)] for each in ("one", "two")})
    appset = folders(controller, repository, namespace).settled(2)
    repository.commit({"hooked/a.yaml": [config_map(namespace, "hooked")]})
    kube.apply(config_map(namespace, "hooked"))
    hooked = controller.application(kube.unique("hooked"), repository, namespace, path="hooked", policy={})
    hooked["metadata"]["finalizers"].append(PRE_DELETE_FINALIZER)
    repository.commit({"teams/two": None})
    mark = kube.mark()
    server.stop()
    try:
        kube.create(hooked)
        kube.delete(hooked)
        controller.annotate(appset.app("two"), {"argocd.argoproj.io/refresh": "hard"})
        appset.refresh()
        appset.says("ErrorOccurred", "cannot reach the repo server")
        controller.wait_condition(appset.app("two"), "ComparisonError: cannot reach the repo server")
        controller.wait_condition(hooked["metadata"]["name"], "cannot reach the repo server")
        assert set(appset.apps()) == {"one", "two"} and not appset.marked()
        assert not [each for each in kube.writes(mark, agent=EBBTIDE) if each.namespace == namespace]
    finally:
        server.start()
    appset.until(lambda: set(appset.apps()) == {"one"})
    controller.wait_gone(hooked["metadata"]["name"])
    appset.delete()
    appset.wait_gone()


@pytest.mark.parametrize("templated", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_an_unsigned_commit_changes_nothing(controller, signer, repository, kube, namespace, templated):
    name = kube.unique("signed")
    kube.apply(project(controller.namespace, name, signatureKeys=[{"keyID": signer.key_id}]))
    teams = {f"teams/{each}/a.yaml": [config_map(namespace, each, key="1")] for each in ("one", "two")}
    signer.commit(repository, teams)
    in_project = "{{values.project}}" if templated else name
    appset = folders(controller, repository, namespace, in_project, values={"project": name}).settled(2)
    repository.commit({"teams/two": None, "teams/one/a.yaml": [config_map(namespace, "other")]})
    appset.refresh()
    appset.says("ErrorOccurred", "is not signed")
    controller.refresh(appset.app("one"))
    assert "is not signed" in controller.conditions(appset.app("one"))
    assert "is not signed" in controller.sync(appset.app("one"), prune=True)["message"]
    assert set(appset.apps()) == {"one", "two"} and not appset.marked()
    assert [value(kube, namespace, each) for each in ("one", "two")] == ["1", "1"]

    commit = signer.commit(repository, {"README": ""})
    appset.refresh()
    appset.until(lambda: set(appset.apps()) == {"one"})
    controller.refresh(appset.app("one"))
    controller.wait_settled(appset.app("one"), commit)
    appset.delete()
    appset.wait_gone()


@pytest.mark.thorough
def test_no_delete_hook_runs_from_an_unsigned_commit(controller, signer, repository, kube, namespace):
    name = kube.unique("signed")
    kube.apply(project(controller.namespace, name, signatureKeys=[{"keyID": signer.key_id}]))
    hook = manifest(
        "v1", "ConfigMap", namespace, "hook", annotations={"argocd.argoproj.io/hook": "PreDelete"}
    )
    repository.commit({"a.yaml": [hook]})
    app = controller.application(name, repository, namespace, project=name, policy={})
    app["metadata"]["finalizers"].append(PRE_DELETE_FINALIZER)
    mark = kube.mark()

    def written():
        return [each.name for each in kube.writes(mark, agent=EBBTIDE) if each.namespace == namespace]

    kube.create(app)
    kube.delete(app)
    assert "is not signed" in controller.wait_condition(name, "DeletionError") and written() == []
    signer.commit(repository, {"README": ""})
    controller.wait_gone(name)
    assert "hook" in written()


def test_a_password_that_a_plugin_makes_up_is_kept(controller, server, repository, kube, namespace):
    secret = manifest("v1", "Secret", namespace, "db") | {"stringData": {"password": "GREETING"}}
    repository.commit({"a.tpl": yaml.safe_dump(secret)})
    script = f"ARGOCD_ENV_GREETING=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')x; {GREETER}"
    with running_plugin(server.parts, "random", script, discover="./*.tpl"):
        name = controller.deploy(repository, namespace)
        controller.wait_settled(name)
        first = kube.get(secret)["data"]
        commit = repository.commit({"b.tpl": yaml.safe_dump(config_map(namespace, "more"))})
        controller.refresh(name, "hard")
        controller.wait_settled(name, commit)
    assert kube.get(secret)["data"] == first and kube.exists("ConfigMap", namespace, "more")
    controller.delete(name)


@pytest.mark.thorough
def test_commands_that_render_use_it_too(controller, server, repository, kube, namespace, ebbtide, tmp_path):
    repository.commit({"teams/one/a.tpl": greeting(namespace)})
    app = controller.application(kube.unique("direct"), repository, namespace, path="teams/one")
    git = {"repoURL": repository.url, "revision": "main", "directories": [{"path": "teams/*"}]}
    (tmp_path / "app.yaml").write_text(yaml.safe_dump(app))
    appset = set_manifest("set", generators=[{"git": git}])
    appset["spec"]["template"]["metadata"] = {"name": "set-{{path.basename}}"}
    (tmp_path / "set.yaml").write_text(yaml.safe_dump(appset))
    flags = ("-n", controller.namespace, *server.flags)
    with running_plugin(server.parts, "found", discover="./*.tpl"):
        ebbtide("app", "sync", "-f", tmp_path / "app.yaml", *flags)
    assert value(kube, namespace, "made") == "hello"
    for more in ((), ("--offline",)):
        generate = ("appset", "generate", tmp_path / "set.yaml", "-o", "name", *flags, *more)
        assert "set-one" in ebbtide(*generate).out
        assert "cannot reach the repo server" in ebbtide(*generate, "--repo-server=127.0.0.1:1", code=20).err


@pytest.mark.thorough
def test_teardown_runs_a_plugins_delete_hook(server, repository, kube, namespace, ebbtide, tmp_path):
    stopped = Controller(kube, tmp_path)
    hook = manifest(
        "v1", "ConfigMap", namespace, "hook", annotations={"argocd.argoproj.io/hook": "PreDelete"}
    )
    repository.commit({"a.tpl": [hook]})
    source = {"repoURL": repository.url, "path": ".", "plugin": {"name": "named"}}
    app = stopped.application(name := kube.unique("torn"), repository, namespace, source=source)
    app["metadata"]["finalizers"].append(PRE_DELETE_FINALIZER)
    kube.create(app)
    command, mark = ("teardown", "--argocd", f"{stopped.namespace}/{name}", "--yes"), kube.mark()
    assert "--repo-server" in ebbtide(*command, code=1).err and kube.exists(app)
    with running_plugin(server.parts, "named"):
        ebbtide(*command, *server.flags)
    assert "hook" in [each.name for each in kube.writes(mark, agent=EBBTIDE)] and not kube.exists(app)
