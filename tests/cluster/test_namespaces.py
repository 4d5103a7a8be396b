"""Applications and sets outside the controller's namespace."""

import json
from urllib.request import Request, urlopen

import pytest

from support.appsets import Set, cluster_secret, listing, rolling, set_manifest
from support.controller import Controller, depending_on, held, release
from support.installation import APPLICATION, Installation, project
from support.objects import config_map, namespace_object
from support.signs import controller_catches_up

TRACKING_ID = "argocd.argoproj.io/tracking-id"
PARAMETERS = "argocd-cmd-params-cm"


@pytest.fixture
def teams(kube, tmp_path):
    """The controller, and three served namespaces. Its default project admits the first two."""
    prefix, mark = kube.unique("tenant"), kube.mark()
    names = [f"{prefix}-{each}" for each in "abc"]
    kube.apply(list(map(namespace_object, names)))
    controller = Controller(kube, tmp_path)
    keys = ("application.namespaces", "applicationsetcontroller.namespaces")
    kube.apply([config_map(controller.namespace, PARAMETERS, **dict.fromkeys(keys, f"other, {prefix}-*"))])
    kube.apply([project(controller.namespace, "default", sourceNamespaces=[f"{prefix}-[ab]"])])
    with controller:
        yield controller, *(Installation(kube, name) for name in names)
    for name in names:
        kube.discard_namespace(name, mark)


def owner(kube, obj):
    return kube.get(obj)["metadata"]["annotations"][TRACKING_ID].partition(":")[0]


def test_namesakes_are_kept_apart_by_the_controller_and_the_commands(
    teams, kube, namespace, repository, ebbtide
):
    home, a, b, _ = teams
    name, here = kube.unique("shop"), ("-n", home.namespace, "--timeout", 30)
    objects = {each: config_map(namespace, each.namespace) for each in (home, a, b)}
    repository.commit({f"{each.namespace}/app.yaml": [obj] for each, obj in objects.items()})
    for each in objects:
        each.deploy(repository, namespace, name, path=each.namespace)
    for each in objects:
        each.wait_settled(name)
    assert [owner(kube, obj) for obj in objects.values()] == [
        name,
        *(f"{t.namespace}_{name}" for t in (a, b)),
    ]
    assert len(kube.list("Secret", home.namespace, labels=f"ebbtide.dev/app={name}")) == 3
    assert f'name="{name}",namespace="{b.namespace}"' in home.http("/metrics")[1]
    kube.wait_until(
        lambda: name in [each["involvedObject"]["name"] for each in kube.list("Event", a.namespace)]
    )

    def listed(*flags):
        return set(ebbtide("app", "list", "-o", "name", *here, *flags).out.split())

    assert listed() == {f"{each.namespace}/{name}" for each in objects}
    assert listed("-N", a.namespace) == {f"{a.namespace}/{name}"}
    ebbtide("app", "sync", name, "-N", a.namespace, *here)
    assert ebbtide("app", "diff", f"{a.namespace}/{name}", *here).out == ""

    ebbtide("app", "delete", f"{a.namespace}/{name}", "--yes", "--wait", *here)
    assert [kube.exists(obj) for obj in objects.values()] == [True, False, True]

    # A status that names its own namespace as the controller's must not make it pass for its namesake.
    home.stop()
    kube.patch(APPLICATION, b.namespace, name, {"status": {"controllerNamespace": b.namespace}})
    ebbtide("teardown", "--argocd", f"{b.namespace}/{name}", "--yes", "--timeout", 30)
    assert [kube.exists(obj) for obj in objects.values()] == [True, False, False]


def test_what_another_namespace_cannot_reach(teams, kube, namespace, repository):
    home, a, b, outsider = teams
    base, web, dropped = (config_map(namespace, each) for each in ("base", "web", "dropped"))
    repository.commit({"base/app.yaml": [base, dropped], "web/app.yaml": [web]})
    name = home.deploy(repository, namespace, path="base")
    home.wait_settled(name)
    refused = outsider.deploy(repository, namespace, path="web")
    waiting = a.deploy(repository, namespace, path="web", annotations=depending_on(name))
    crossing = b.deploy(
        repository, namespace, path="web", annotations=depending_on(f"{home.namespace}/{name}")
    )
    assert "UnknownError" in outsider.wait_condition(refused, "does not permit Applications in namespace")
    a.wait_condition(waiting, name)
    b.wait_condition(crossing, "in the same namespace")
    assert not kube.exists(web)

    claim = {"version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "dropped"}
    kube.patch(APPLICATION, outsider.namespace, refused, {"status": {"resources": [claim]}})
    outsider.refresh(refused)
    repository.commit({"base/app.yaml": [base]})
    kube.wait_gone(dropped)

    outsider.delete(refused, wait=False)
    outsider.wait_condition(refused, "DeletionError")
    kube.patch(APPLICATION, outsider.namespace, refused, {"metadata": {"finalizers": None}})
    a.delete(waiting)
    b.delete(crossing)


def test_the_served_namespaces_change_with_no_restart(teams, kube, namespace, repository):
    home, a, b, _ = teams
    first, second = config_map(namespace, "first"), config_map(namespace, "second")
    repository.commit({"first/app.yaml": [first], "second/app.yaml": [second]})
    name = a.deploy(repository, namespace, path="first")
    a.wait_settled(name)

    def serve(patterns):
        kube.patch("ConfigMap", home.namespace, PARAMETERS, {"data": {"application.namespaces": patterns}})

    serve("")
    kube.wait_until(lambda: name not in home.http("/metrics")[1].partition("argocd_app_info{")[2])
    later = b.deploy(repository, namespace, path="second")
    controller_catches_up(home, repository)
    assert kube.exists(first) and home.records(name) and not b.status(later)
    serve(f"/^{a.namespace[:-1]}(a|b)$/")
    b.wait_settled(later)
    a.delete(name)
    b.delete(later)
    assert not kube.remaining([first, second])


def test_a_set_leaves_in_order_and_spares_its_namesake(teams, kube, namespace, repository, ebbtide):
    home, a, _, _ = teams
    base, web, other = config_map(namespace, "base"), held(namespace, "web"), config_map(namespace, "other")
    repository.commit({"base/app.yaml": [base], "web/app.yaml": [web], "other/app.yaml": [other]})
    name, here = kube.unique("set"), ("-n", home.namespace, "--timeout", 30)
    strategy = rolling("base", "web") | {"deletionOrder": "Reverse"}
    manifest = set_manifest(
        name, repository.url, namespace, generators=listing("base", "web"), strategy=strategy
    )
    manifest["spec"]["template"]["metadata"]["namespace"] = home.namespace
    namesake = set_manifest(name, repository.url, namespace, generators=listing("base"))
    namesake["spec"]["template"]["spec"]["source"]["path"] = "other"
    ours, theirs = Set(a, manifest).settled(2), Set(home, namesake).settled(1)
    assert len(ebbtide("appset", "list", "-o", "name", *here).out.split()) == 2

    order = ebbtide("appset", "delete", name, "-N", a.namespace, "--dry-run", "-o", "json", *here).json()[
        "order"
    ]
    assert [each["application"] for each in order] == [f"{a.namespace}/{name}-{t}" for t in ("web", "base")]
    deleting = ebbtide.start("appset", "delete", f"{a.namespace}/{name}", "--yes", "--wait", *map(str, here))
    ours.until(lambda: kube.terminating(web))
    assert kube.exists(base)
    release(kube, web)
    assert f"{a.namespace}/{name}-base: deleted" in deleting.stdout.read()
    assert deleting.wait() == 0 and ours.obj is None and not kube.exists(base)
    assert kube.exists(other) and not theirs.marked()


def test_a_cluster_retires_from_every_namespace(teams, kube, namespace, repository, ebbtide):
    home, a, b, _ = teams
    objects = {team: held(namespace, team.namespace) for team in (a, b)}
    repository.commit({f"{team.namespace}/app.yaml": [obj] for team, obj in objects.items()})
    kube.apply([cluster_secret(home.namespace, "near", tier="base")])
    name, here = kube.unique("set"), ("-n", home.namespace, "--timeout", 30)
    for team in objects:
        clusters = {"selector": {"matchLabels": {"tier": "base"}}}
        manifest = set_manifest(name, repository.url, namespace, generators=[{"clusters": clusters}])
        manifest["spec"]["template"]["metadata"] = {"name": name}
        manifest["spec"]["template"]["spec"]["source"]["path"] = team.namespace
        Set(team, manifest).settled(1)
    order = ebbtide("cluster", "retire", "near", "--yes", "-o", "json", *here).json()["order"]
    assert {each["application"] for each in order} == {f"{team.namespace}/{name}" for team in objects}
    kube.wait_until(lambda: all(map(kube.terminating, objects.values())))
    said = ebbtide("why", f"application/{name}", "-n", a.namespace, code=None).text
    assert f"{namespace}/{a.namespace}" in said and b.namespace not in said
    for team, obj in objects.items():
        release(kube, obj)
        team.wait_gone(name)


def test_a_parent_has_children_in_other_namespaces(teams, kube, namespace, repository):
    home, a, b, _ = teams
    name, first, second = kube.unique("child"), config_map(namespace, "first"), held(namespace, "second")
    children = [
        team.application(
            name, repository, namespace, path=path, annotations={"argocd.argoproj.io/sync-wave": wave}
        )
        for team, path, wave in ((a, "first", "1"), (b, "second", "2"))
    ]
    repository.commit({"first/app.yaml": [first], "second/app.yaml": [second], "root/app.yaml": children})
    parent = home.deploy(repository, namespace, path="root")
    home.wait_settled(parent)
    assert kube.exists(first) and kube.exists(second)
    home.delete(parent, wait=False)
    kube.wait_until(lambda: kube.terminating(second))
    assert kube.exists(first)
    release(kube, second)
    home.wait_gone(parent)
    assert not kube.remaining([first, second, *children])


def test_the_page_plans_as_the_controller_would(teams, kube, namespace, repository, ebbtide):
    _, a, _, _ = teams
    base = config_map(namespace, "base")
    made = Set.of(a, repository, namespace, {"base": [base]}).settled(1)
    address, _, token = next(line for line in ebbtide.start("ui").stdout if "#token=" in line).partition(
        "/#token="
    )

    def ask(path, method="GET"):
        headers = {"Authorization": f"Bearer {token.strip()}", "Origin": address}
        return urlopen(Request(f"{address}/api/{path}", headers=headers, method=method), timeout=30)

    def plan(subject, action):
        with ask(f"plan/{subject}/{action}", "POST") as answer:
            name = json.load(answer)["id"]
        with ask(f"feed/plan/{name}") as feed:
            return next(each["view"]["plan"] for each in map(json.loads, feed) if "view" in each)

    application = f"application/{a.namespace}/{made.app('base')}"
    plans = [
        plan(application, "sync"),
        plan(application, "delete"),
        plan(f"set/{a.namespace}/{made.name}", "delete"),
    ]
    assert [(each["refused"], each["deletions"]) for each in plans] == [(False, 0), (False, 1), (False, 1)]
    ask(f"run/{plans[-1]['id']}", "POST").close()
    made.wait_gone()
    assert not kube.exists(base)


def test_install_passes_the_flags_on_and_keeps_them(kube, namespace, ebbtide):
    def flags(*given):
        ebbtide("install", "-n", namespace, *given)
        deployment = kube.get("Deployment", namespace, "ebbtide-controller")
        return deployment["spec"]["template"]["spec"]["containers"][0]["command"][6:]

    apps, sets = "--application-namespaces=a-*,b", "--applicationset-namespaces=b"
    assert flags(apps) == [apps]
    assert flags(sets) == [apps, sets]
    assert flags("--application-namespaces=") == [sets]
    kube.delete("ClusterRoleBinding", "", f"ebbtide-controller-{namespace}")
