"""`ebbtide teardown`, `why` and `app`, run as a user would while the real Argo CD is at work."""

import shlex
import subprocess

import pytest

from parity.app import App, annotated, marked
from parity.examples import after, opted, set_of
from support.appsets import SET, rolling
from support.installation import AUTOMATED
from support.objects import claim, config_map, deployment, job, only, volume
from support.operators import instance, operator
from support.waiting import unique

thorough = pytest.mark.thorough


@pytest.fixture
def app(argocd, git, monkeypatch, _no_real_cluster):
    monkeypatch.setenv("KUBECONFIG", str(argocd.kube.sandbox.kubeconfig))
    name = unique("a")
    return App(argocd, git.repository(name), name, is_argo=True)


@pytest.fixture
def teardown(ebbtide):
    return lambda *flags: ebbtide("teardown", *flags, "--yes", "--timeout", "90")


def with_operator(app):
    widget = instance(app.name, "small")
    parts = operator(app.name, namespace=app.name, cleanup_seconds=2)
    app.kube.apply(only(parts, "CustomResourceDefinition"))  # Argo CD may take a new one for Degraded.
    return [*parts, widget], widget


def finalized(app, widget):
    app.wait(lambda: (app.kube.get(widget) or {}).get("metadata", {}).get("finalizers"))


def children(app, **folders):
    app.repository.commit({f"{name}/app.yaml": objects for name, objects in folders.items()})
    return [
        app.side.application(f"{app.name}-{name}", app.repository, app.name, path=name) for name in folders
    ]


def nothing_returns(app, *gone):
    app.come_to_rest()
    return not app.kube.remaining(gone)


def run_kubectl(tools, line):
    command = shlex.split(line[line.index("kubectl ") :])
    subprocess.run([tools["kubectl"], *command[1:]], check=True, capture_output=True)


def resume_all(tools, result):
    lines = [line for line in result.text.splitlines() if "stays paused" in line]
    for line in dict.fromkeys(lines):
        run_kubectl(tools, line)
    return len(set(lines))


def roots(ebbtide, *what):
    return sorted(
        each["cause"] for each in ebbtide("why", *what, "-n", "argocd", "-o", "json").json()["roots"]
    )


# teardown


def test_an_app_that_heals_itself_is_taken_down(app, teardown):
    objects, widget = with_operator(app)
    app.commit(objects, policy=AUTOMATED)
    app.settled()
    finalized(app, widget)
    teardown("--argocd", app.name)
    assert not app.side.get(app.name)
    assert not app.kube.sandbox.cloud(app.name)
    assert app.kube.remaining(objects) == [f"CustomResourceDefinition/widgets.{app.name}.example.com"]


@thorough
def test_an_app_of_apps_is_taken_down(app, teardown):
    (*parts, widget), _ = with_operator(app)
    made = children(app, operator=parts, widgets=[widget])
    app.commit(made, policy=AUTOMATED)
    app.side.wait_all_settled(*made)
    finalized(app, widget)
    teardown("--argocd", app.name)
    assert nothing_returns(app, *made, widget, parts[-1])
    assert not app.side.get(app.name)
    assert not app.kube.sandbox.cloud(app.name)


@thorough
def test_a_parent_stays_paused_until_the_command_that_resumes_it(app, teardown, tools):
    config = config_map(app.name, "a")
    (child,) = children(app, web=[config])
    app.commit([child], policy=AUTOMATED)
    app.side.wait_all_settled(child)
    app.settled()
    result = teardown("--argocd", child["metadata"]["name"])
    assert nothing_returns(app, child, config)
    assert resume_all(tools, result) == 1
    app.refresh()
    app.wait(lambda: app.kube.exists(config))


@thorough
def test_a_parent_that_does_not_sync_by_itself_is_resumed(app, teardown):
    config = config_map(app.name, "a")
    (child,) = children(app, web=[config])
    app.sync([child])
    app.side.wait_all_settled(child)
    assert "stays paused" not in teardown("--argocd", child["metadata"]["name"]).text
    assert nothing_returns(app, child, config)
    assert app.sync() == "Succeeded"
    app.wait(lambda: app.kube.exists(config))


@thorough
@pytest.mark.parametrize("by_ebbtide", [False, True], ids=["argo-cd", "teardown"])
def test_the_same_objects_stay(app, teardown, by_ebbtide):
    (child,) = children(app, web=[config_map(app.name, "childs")])
    del child["metadata"]["finalizers"]
    kept = annotated(config_map("", "helm"), {"helm.sh/resource-policy": "keep"})
    app.sync([child, kept, opted(config_map("", "marked"), "Delete=false"), config_map("", "plain")])
    app.side.wait_all_settled(child)
    teardown("--argocd", app.name) if by_ebbtide else app.delete()
    assert not app.kube.exists(child)
    assert app.names("ConfigMap") == ["childs", "helm", "marked"]


@thorough
def test_an_app_that_is_tracked_by_label_is_taken_down(app, teardown):
    def track_by(method):
        change = {"data": {"application.resourceTrackingMethod": method}}
        app.kube.patch("ConfigMap", "argocd", "argocd-cm", change)

    track_by("label")
    try:
        app.sync([config_map("", "a"), deployment("", "web")])
        assert app.get("ConfigMap", "a")["metadata"]["labels"] == {"app.kubernetes.io/instance": app.name}
        teardown("--argocd", app.name)
    finally:
        track_by(None)
    assert app.names("ConfigMap") == app.names("Deployment") == []


def a_set(app, **spec):
    configs = [config_map(app.name, name) for name in "ab"]
    made = children(app, a=configs[:1], b=configs[1:])
    app.kube.apply(set_of(app, "a", "b", **spec))
    app.side.wait_all_settled(*made)
    return made, configs


@thorough
@pytest.mark.parametrize(
    "spec", [{}, {"strategy": rolling("a", "b") | {"deletionOrder": "Reverse"}}], ids=["plain", "reverse"]
)
def test_a_set_is_taken_down(app, teardown, spec):
    made, configs = a_set(app, **spec)
    teardown("--argocd-appset", app.name)
    assert not app.kube.exists(SET, "argocd", app.name)
    assert nothing_returns(app, *made, *configs)


@thorough
def test_a_paused_set_neither_restores_one_application_nor_deletes_the_other(app, teardown, tools):
    made, configs = a_set(app)
    result = teardown("--argocd", f"{app.name}-a")
    assert nothing_returns(app, made[0], configs[0])
    assert len(app.kube.remaining([made[1], configs[1]])) == 2
    assert resume_all(tools, result) == 1
    app.wait(lambda: app.kube.exists(configs[0]))


@thorough
def test_delete_hooks_run_once(app, teardown):
    hooks = [marked(job("", phase.lower()), hook=phase) for phase in ("PreDelete", "PostDelete")]
    app.commit([config_map("", "a"), *hooks], policy=AUTOMATED)
    app.settled()
    app.wait(lambda: len(app.side.get(app.name)["metadata"]["finalizers"]) == 5)
    teardown("--argocd", app.name)
    made = [r for r in app.requests("create", "patch") if r.resource == "jobs"]
    assert [(r.agent.partition("/")[0], r.name) for r in made] == [
        ("ebbtide", "predelete"),
        ("ebbtide", "postdelete"),
    ]
    assert not app.side.get(app.name)
    assert app.names("ConfigMap") == app.names("Job") == []


@thorough
def test_an_app_whose_sync_is_stuck_is_taken_down(app, teardown):
    hook = marked(job(app.name, "migrate", never_ready=True), hook="Sync")
    objects = [deployment(app.name, "web", never_ready=True), hook, after(config_map(app.name, "later"))]
    app.commit(objects, policy=AUTOMATED)
    app.wait(lambda: app.kube.exists(hook) and "waiting for" in app.state.get("message", ""))
    teardown("--argocd", app.name)
    assert nothing_returns(app, *objects)
    assert not app.side.get(app.name)


@thorough
def test_a_deletion_that_argo_cd_has_begun_is_finished(app, teardown):
    data = claim(app.name, "data", "", volumeName=app.name)
    app.kube.apply(volume(app.name, ""))
    web = deployment(app.name, "web", claims=["data"])
    app.sync([data, web])
    app.settled()
    app.sync([after(data), web])
    assert not app.delete(stuck=True)
    teardown("--argocd", app.name)
    assert not app.side.get(app.name)
    assert not app.kube.remaining([data, web])


# why


@thorough
def test_why_finds_the_operator_that_argo_cd_deleted(app, ebbtide):
    (*parts, widget), _ = with_operator(app)
    app.sync([*parts, widget])
    finalized(app, widget)
    app.sync([*after(parts), widget])
    app.side.delete(app.name, wait=False)
    app.wait(lambda: app.kube.terminating(widget))
    answer = ebbtide("why", f"application/{app.name}", "-n", "argocd", "-o", "json").json()
    (root,) = (each for each in answer["roots"] if each["cause"] != "working")
    assert (root["cause"], root["says"]) == (
        "controller-gone",
        f"the controller for {app.name}.example.com is gone",
    )
    assert f"Widget/{app.name}/small" in ebbtide("why", f"application/{app.name}", "-n", "argocd").out


@thorough
def test_why_tells_of_a_confirmation_and_app_gives_it(app, ebbtide):
    app.sync([opted(config_map("", "a"), "Delete=confirm")])
    app.settled()
    ebbtide("app", "delete", app.name, "-y")
    assert roots(ebbtide, f"application/{app.name}") == ["refused"]
    ebbtide("app", "confirm-deletion", app.name)
    ebbtide("app", "wait", app.name, "--delete", "--timeout", "60")
    assert app.names("ConfigMap") == []


@thorough
def test_why_tells_of_a_running_sync_and_app_stops_it(app, ebbtide):
    app.sync([deployment("", "web", never_ready=True), after(config_map("", "a"))], stuck=True)
    assert not app.delete(stuck=True)
    assert roots(ebbtide, f"application/{app.name}") == ["in-use"]
    ebbtide("app", "terminate-op", app.name)
    app.side.wait_gone(app.name)


@thorough
def test_why_tells_of_an_app_that_is_skipped(app, ebbtide, tools):
    app.sync([config_map("", "a")])
    app.settled()
    app.side.annotate(app.name, {"argocd.argoproj.io/skip-reconcile": "true"})
    assert not app.delete(stuck=True)
    answer = ebbtide("why", f"application/{app.name}", "-n", "argocd", "-o", "json").json()
    assert [each["cause"] for each in answer["roots"]] == ["overlooked"]
    run_kubectl(tools, *answer["remedies"][0]["commands"])
    app.side.wait_gone(app.name)


@thorough
def test_why_tells_of_a_missing_project(app, ebbtide):
    app.commit([config_map("", "a")], project="missing")
    assert not app.delete(stuck=True)
    assert roots(ebbtide, f"application/{app.name}") == ["missing"]
    ebbtide("app", "delete", app.name, "--cascade=false", "--wait", "--timeout", "60")


@thorough
def test_why_follows_a_delete_hook_that_cannot_start(app, ebbtide):
    hook = marked(job(app.name, "tidy", config_maps=["absent"]), hook="PreDelete")
    # A busy Argo CD may miss a hook that it has just made, so this one is there before.
    app.kube.apply(marked(hook, tracking_id=f"{app.name}:batch/Job:{app.name}/tidy"))
    app.sync([config_map("", "a"), hook])
    app.settled()
    assert not app.delete(stuck=True)
    assert roots(ebbtide, f"application/{app.name}") == ["missing"]


@thorough
def test_why_follows_a_set_to_what_holds_its_application(app, ebbtide):
    _, configs = a_set(app, strategy=rolling("a", "b") | {"deletionOrder": "Reverse"})
    app.kube.patch(configs[1], {"metadata": {"finalizers": ["example.com/held"]}})
    app.kube.delete(SET, "argocd", app.name)
    app.wait(lambda: app.kube.terminating(configs[1]))
    said = ebbtide("why", f"applicationset/{app.name}", "-n", "argocd").out
    assert f"ConfigMap/{app.name}/b" in said
    assert "Install Argo CD" not in said


# app


@thorough
def test_an_apps_life(app, ebbtide):
    def run(command, *flags, code=0):
        return ebbtide("app", command, app.name, *flags, "--timeout", "60", code=code)

    def value():
        return app.get("ConfigMap", "a")["data"]["key"]

    app.commit([config_map("", "a", key="one"), config_map("", "b"), deployment("", "web")])
    run("diff", code=1)
    run("sync", "--dry-run")
    assert app.names("ConfigMap") == []
    run("sync", "--resource", ":ConfigMap:a")
    assert app.names("ConfigMap") == ["a"]
    run("sync", "--info", "why=tests")
    run("wait")
    run("diff")
    assert "Synced" in run("get", "--refresh").out
    assert app.name in ebbtide("app", "list").out

    app.commit([config_map("", "a", key="two"), deployment("", "web")])
    assert "1 object to prune" in run("sync", code=1).text
    run("sync", "--prune")
    assert (value(), app.names("ConfigMap")) == ("two", ["a"])
    first, *_ = run("history", "-o", "id").out.split()
    run("rollback", first)
    assert value() == "one"
    run("sync", "--revision", app.revisions[1], "--prune")
    assert value() == "two"

    run("delete", "--cascade=false", "--wait")
    assert app.names("ConfigMap") == ["a"]


@thorough
def test_a_prune_is_confirmed(app, ebbtide):
    app.sync([opted(config_map("", "a"), "Prune=confirm"), config_map("", "b")])
    app.commit([config_map("", "b")])
    ebbtide("app", "sync", app.name, "--prune", "--async")
    app.wait(lambda: "confirm" in app.state.get("message", ""))
    ebbtide("app", "confirm-deletion", app.name)
    ebbtide("app", "wait", app.name, "--timeout", "60")
    assert app.names("ConfigMap") == ["b"]


@thorough
def test_waiting_for_one_object_whose_health_argo_cd_does_not_store(app, ebbtide):
    def wait(*flags, code):
        return ebbtide("app", "wait", app.name, "--resource", "apps:Deployment:web", *flags, code=code)

    app.sync([deployment("", "web", never_ready=True)])
    app.settled(health="Progressing")
    assert "Progressing" in wait("--health", "--timeout", "5", code=20).text
    assert "controller.resource.health.persist" in wait("--degraded", "--timeout", "30", code=20).text
    app.sync([deployment("", "web")])
    wait("--health", "--timeout", "60", code=0)
