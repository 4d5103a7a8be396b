"""`ebbtide app`: what it writes, and what it makes of a status. Most tests play the controller."""

import subprocess

import pytest
import yaml

from ebbtide.argo.application import DELETION_APPROVED, HOOK_FINALIZERS, REFRESH, RESOURCES_FINALIZER
from ebbtide.argo.install import manifests
from support.kube import EBBTIDE
from support.objects import only
from support.trial import read_until
from support.waiting import TIME_OUTS

SOURCE = {"repoURL": "https://bot:hunter2@git.invalid/shop.git", "path": "deploy", "targetRevision": "main"}
DESTINATION = {"server": "https://kubernetes.default.svc", "namespace": "shop"}
EARLIER, LATER = "2020-01-01T00:00:00Z", "2020-01-01T00:00:09Z"
WEB = {"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"}
CONFIG = {"kind": "ConfigMap", "namespace": "shop", "name": "web"}
SETTLED = {
    "sync": {"status": "Synced", "comparedTo": {"source": SOURCE, "destination": DESTINATION}},
    "health": {"status": "Healthy"},
    "reconciledAt": LATER,
    "operationState": {"phase": "Succeeded", "finishedAt": EARLIER},
    "resources": [WEB | {"status": "Synced", "health": {"status": "Healthy"}}, CONFIG | {"status": "Synced"}],
}


class App:
    def __init__(self, kube, metadata=None, status=None, **spec):
        self.kube, self.name = kube, kube.unique("shop")
        self.manifest = {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": self.name, "namespace": "argocd", **(metadata or {})},
            "spec": {"project": "default", "source": SOURCE, "destination": DESTINATION, **spec},
        }
        kube.create(self.manifest | {"status": SETTLED | (status or {})})

    @property
    def live(self):
        return self.kube.get(self.manifest)

    def set(self, **fields):
        self.kube.patch(self.manifest, fields)

    def requested(self):
        return self.kube.wait_until(lambda: self.live.get("operation"), "an operation")

    def finish(self, phase, **state):
        state |= {"phase": phase, "operation": self.requested(), "finishedAt": LATER}
        self.set(operation=None, status={"operationState": state})

    def refresh(self, **status):
        asked = self.kube.wait_until(
            lambda: self.live["metadata"].get("annotations", {}).get(REFRESH), "a refresh"
        )
        self.set(metadata={"annotations": {REFRESH: None}}, status=status)
        return asked


@pytest.fixture
def kube(kube):
    kube.apply(only(manifests(), "Namespace", "CustomResourceDefinition", "AppProject"))
    return kube


def ends(process, code):
    printed = process.communicate(timeout=60)[0]
    assert process.returncode == code and "Traceback" not in printed, printed
    return printed


def keeps_waiting(app, process):
    """It reports each state and then judges it. To report a second note, it must have kept waiting."""
    for note in (app.kube.unique("note"), app.kube.unique("note")):
        app.set(status={"conditions": [{"type": "NoteWarning", "message": note}]})
        read_until(process, note)


def test_list_and_get(ebbtide, kube):
    labels = {"labels": {"team": kube.unique()}}
    shop = App(kube, labels, {"conditions": [{"type": "SyncError", "message": "no\x1b[2J"}]})
    other = App(kube, labels, project="other")
    selector = f"team={labels['labels']['team']}"
    table = ebbtide("app", "list", "-l", selector).out
    assert len(table.splitlines()) == 3 and "SyncError" in table and "hunter2" not in table
    assert ebbtide("app", "list", "-l", selector, "-p", "other", "-o", "name").out == f"argocd/{other.name}\n"
    shown = ebbtide("app", "get", f"argocd/{shop.name}", "-n", "elsewhere").out
    assert "Deployment" in shown and "no\\x1b[2J" in shown and "hunter2" not in shown
    assert "no such Application" in ebbtide("app", "get", "absent", code=20).err

    getting = ebbtide.start("app", "get", shop.name, "--hard-refresh", "-o", "yaml")
    assert shop.refresh(health={"status": "Degraded"}) == "hard"
    assert yaml.safe_load(ends(getting, 0))["status"]["health"] == {"status": "Degraded"}


@pytest.mark.parametrize(
    "arguments",
    [
        "sync",
        "sync a -o ConfigGV=true",
        "sync a --resource web",
        "delete a",
        "delete a --cascade=flase",
        "nothing",
    ],
)
def test_misuse_exits_1_before_any_cluster_is_asked(ebbtide, arguments):
    assert "Usage:" in ebbtide("app", *arguments.split(), code=1).err


def test_sync_writes_the_operation_that_argo_cd_would(ebbtide, kube):
    policy = {
        "syncOptions": ["Validate=false", "ConfigGC=false"],
        "retry": {"limit": 3, "backoff": {"factor": 3}},
    }
    app = App(kube, syncPolicy=policy)
    flags = "--async --prune=true --force -o configgc=TRUE --revision v2 --retry-backoff-duration 1s"
    ebbtide("app", "sync", app.name, *flags.split(), "--resource", "!:ConfigMap:*")
    operation = app.live["operation"]
    assert operation.pop("initiatedBy")["username"]
    assert operation == {
        "retry": {"limit": 3, "backoff": {"factor": 3, "duration": "1s"}},
        "sync": {
            "prune": True,
            "revision": "v2",
            "syncOptions": ["Validate=false", "ConfigGC=true"],
            "syncStrategy": {"hook": {"force": True}},
            "resources": [WEB],
        },
    }
    assert "already in progress" in ebbtide("app", "sync", app.name, code=20).err


def test_what_cannot_be_synced_as_asked_is_left_alone(ebbtide, kube):
    app = App(kube, syncPolicy={"automated": {}})
    mark = kube.mark()
    assert "automated sync" in ebbtide("app", "sync", app.name, "--revision", "v2", code=20).err
    assert "matches" in ebbtide("app", "sync", app.name, "--resource", ":Secret:web", code=20).err
    assert "automated sync" in ebbtide("app", "rollback", app.name, code=20).err
    assert "no operation" in ebbtide("app", "terminate-op", app.name, code=20).err
    assert kube.writes(mark, agent=EBBTIDE) == []


def test_sync_reports_its_own_operation_and_not_the_last(ebbtide, kube):
    app = App(kube)
    syncing = ebbtide.start("app", "sync", app.name)
    app.finish("Failed", message="a hook failed")
    assert "ended as Failed: a hook failed" in ends(syncing, 1)

    syncing = ebbtide.start("app", "sync", app.name)
    app.finish("Succeeded", syncResult={"resources": [CONFIG | {"status": "PruneSkipped"}]})
    app.refresh(sync={"status": "OutOfSync"})
    assert "1 object to prune: ConfigMap/shop/web" in ends(syncing, 1)

    errors = (ebbtide("app", "sync", App(kube).name, "--timeout", each, code=20).err for each in TIME_OUTS)
    assert any("a controller to start" in error for error in errors)


def test_rollback_syncs_the_source_and_revision_of_an_entry(ebbtide, kube):
    old = SOURCE | {"path": "old"}
    history = [
        {"id": 0, "source": old, "revision": "a" * 40},
        {"id": 1, "source": SOURCE, "revision": "b" * 40},
    ]
    app = App(kube, status={"history": history})
    assert [row.split()[:2] for row in ebbtide("app", "history", app.name).out.splitlines()[1:]] == [
        ["0", "a" * 7],
        ["1", "b" * 7],
    ]
    assert "no entry 7" in ebbtide("app", "rollback", app.name, "7", code=20).err
    rolling = ebbtide.start("app", "rollback", app.name, "--prune")
    expected = {"source": old, "revision": "a" * 40, "prune": True, "syncStrategy": {"apply": {}}}
    assert app.requested()["sync"] == expected
    app.finish("Succeeded")
    app.refresh()
    ends(rolling, 0)


def test_a_running_operation_is_confirmed_and_terminated(ebbtide, kube):
    ahead = "2999-01-01T00:00:00Z"
    app = App(kube, status={"operationState": {"phase": "Running", "startedAt": ahead}})
    app.set(operation={"sync": {}})
    ebbtide("app", "confirm-deletion", app.name)
    ebbtide("app", "terminate-op", app.name)
    assert app.live["metadata"]["annotations"] == {DELETION_APPROVED: ahead}
    assert app.live["status"]["operationState"] == {"phase": "Terminating", "startedAt": ahead}


def test_wait_believes_a_current_status_without_writing(ebbtide, kube):
    app = App(kube)
    mark = kube.mark()
    ebbtide("app", "wait", app.name, "--timeout", "60")
    assert kube.writes(mark, agent=EBBTIDE) == []


def test_wait_doubts_a_status_from_before_an_edit_or_a_sync(ebbtide, kube):
    app = App(kube)
    app.set(spec={"source": {"targetRevision": "v2"}})
    waiting = ebbtide.start("app", "wait", app.name, "--health")
    app.refresh(health={"status": "Progressing"}, sync={"comparedTo": {"source": {"targetRevision": "v2"}}})
    app.set(operation={"sync": {}}, status={"health": {"status": "Healthy"}})
    keeps_waiting(app, waiting)
    app.finish("Succeeded")
    app.refresh(health={"status": "Progressing"})
    keeps_waiting(app, waiting)
    app.set(status={"health": {"status": "Degraded"}})
    assert "turned from Progressing to Degraded" in ends(waiting, 20)
    errors = (ebbtide("app", "wait", "--timeout", each, app.name, code=20).err for each in TIME_OUTS)
    assert any("to be Healthy, not Degraded" in error for error in errors)


def test_wait_for_chosen_objects_ignores_the_rest(ebbtide, kube):
    app = App(kube, status={"health": {"status": "Degraded"}})
    ebbtide(
        "app",
        "wait",
        app.name,
        "--resource",
        "apps:deployment:shop/web",
        "--resource",
        ":*:web",
        "--timeout",
        "60",
    )


def test_delete_adds_the_finalizer_and_waits_for_it(ebbtide, kube):
    app = App(kube)
    deleting = ebbtide.start("app", "delete", app.name, "-y", "-p", "background", "--wait")
    kube.wait_until(lambda: kube.terminating(app.manifest))
    assert app.live["metadata"]["finalizers"] == [f"{RESOURCES_FINALIZER}/background"]
    keeps_waiting(app, deleting)
    app.set(metadata={"finalizers": None})
    assert "deleted" in ends(deleting, 0)
    ebbtide("app", "wait", app.name, "--delete")


def test_without_cascade_hooks_still_run_unless_the_deletion_is_stuck(ebbtide, kube):
    app = App(kube, {"finalizers": [RESOURCES_FINALIZER, *HOOK_FINALIZERS, "example.com/theirs"]})
    ebbtide("app", "delete", "--cascade=false", app.name)
    assert kube.terminating(app.manifest)
    assert app.live["metadata"]["finalizers"] == [*HOOK_FINALIZERS, "example.com/theirs"]
    ebbtide("app", "delete", app.name, "--cascade=false")
    assert app.live["metadata"]["finalizers"] == ["example.com/theirs"]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Commits ConfigMaps, given by name and value, and gives the source that holds them."""
    monkeypatch.setenv("EBBTIDE_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)

    def commit(**values):
        objects = [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}
            for name, value in values.items()
        ]
        (folder / "all.yaml").write_text(yaml.safe_dump_all(objects))
        git = ["git", "-C", folder, "-c", "user.name=tests", "-c", "user.email=tests@example.com"]
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-q", "--no-gpg-sign", "-m", "Change"], check=True)
        return {"repoURL": folder.as_uri(), "path": ".", "targetRevision": "main"}

    return commit


def deploying(kube, source, namespace):
    name = kube.unique("shop")
    return name, {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "project": "default",
            "source": source,
            "destination": DESTINATION | {"namespace": name},
            "syncPolicy": {"syncOptions": ["CreateNamespace=true"]},
        },
    }


def test_a_file_is_synced_with_no_controller_and_diff_sees_what_follows(ebbtide, kube, repository):
    name, application = deploying(kube, repository(a="one", b="one"), "argocd")
    flags = ("--allow-local-repositories", "--timeout", "60")
    ebbtide("app", "sync", "-f", ebbtide.source([application]), *flags)
    assert kube.exists("ConfigMap", name, "b") and not kube.exists(application)

    kube.create(application)
    assert ebbtide("app", "diff", name, *flags).out == ""
    repository(a="two", c="one")
    lines = [line.split() for line in ebbtide("app", "diff", name, *flags, code=1).out.splitlines()]
    for verb, config in (("update", "a"), ("extra", "b"), ("create", "c")):
        assert [verb, f"ConfigMap/{name}/{config}"] in lines
    assert ["+", "data.value:", '"two"'] in lines
    assert "file" in ebbtide("app", "diff", name, code=20).err

    mixed = ebbtide.source([application, *only(manifests(), "AppProject")])
    assert (
        "AppProject/argocd/default is not an Application" in ebbtide("app", "sync", "-f", mixed, code=20).err
    )


def test_the_commands_drive_the_controller(ebbtide, kube, repository):
    kube.apply(only(manifests("live"), "Namespace", "AppProject"))
    ebbtide.start("controller", "-n", "live", "--listen", "0", "--allow-local-repositories")
    name, application = deploying(kube, repository(a="one"), "live")
    kube.create(application)
    flags = (name, "-n", "live", "--timeout", "60")
    ebbtide("app", "sync", *flags)
    ebbtide("app", "wait", *flags)
    repository(b="one")
    assert "1 object to prune" in ebbtide("app", "sync", *flags, code=1).err
    ebbtide("app", "rollback", *flags, "--prune")
    assert kube.exists("ConfigMap", name, "a") and not kube.exists("ConfigMap", name, "b")
    ebbtide("app", "delete", *flags, "--yes", "--wait")
    assert not kube.exists("ConfigMap", name, "a")
