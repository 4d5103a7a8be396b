"""How each tool keeps a set's Applications, and takes them away."""

from contextlib import contextmanager

import pytest

from parity.fleet import cluster
from parity.scenarios import agreed, differs
from support.appsets import Set, listing, rolling, set_manifest
from support.controller import held, release
from support.installation import APPLICATION, CASCADE
from support.objects import config_map, namespace_object

pytestmark = pytest.mark.thorough

REVERSE = rolling("base", "web") | {"deletionOrder": "Reverse"}


@contextmanager
def running(app, tiers, generators=None, finalizers=(), **spec):
    """A settled set with an app for each tier. At the end, what it holds is released and it is deleted."""
    app.repository.commit({f"{tier}/app.yaml": objects for tier, objects in tiers.items()})
    generators = generators or listing(*tiers)
    manifest = set_manifest(app.name, app.repository.url, app.name, generators=generators, **spec)
    manifest["metadata"]["finalizers"] = list(finalizers)
    made = Set(app.side, manifest)
    if "rollingSync" in spec.get("strategy", {}) and "other" in tiers:  # No rollout syncs an app in no step.
        made.until(lambda: "other" in made.apps())
        app.side.sync(made.app("other"))
    yield made.settled(len(tiers))
    for obj in (obj for objects in tiers.values() for obj in objects):
        if obj["metadata"].get("finalizers") and app.kube.exists(obj):
            release(app.kube, obj)
    if made.obj:
        made.change(strategy=None)
        made.delete()


def outlives(app, obj, *, goes):
    """Whether it is left alone. If it is expected to go, that is waited for."""

    def stands():
        return app.kube.exists(obj) and not app.kube.terminating(obj)

    if goes:
        return not app.wait(lambda: not stands())
    app.come_to_rest()
    return stands()


@differs("inferred-deletion-order", argo=False, ebbtide=True)
def test_a_namespace_outlives_another_apps_objects_in_it(app):
    home = namespace_object(f"{app.name}-home")
    app.kube.apply(home)
    inside = held(home["metadata"]["name"], "web")
    with running(app, {"base": [home], "web": [inside]}) as made:
        made.delete()
        made.until(lambda: app.kube.terminating(inside))
        return outlives(app, home, goes=app.is_argo)


@differs("reverse-however-apps-leave", argo=False, ebbtide=True)
def test_reverse_when_a_generator_drops_the_apps(app):
    base, web = config_map(app.name, "base"), held(app.name, "web")
    with running(app, {"base": [base], "web": [web]}, strategy=REVERSE) as made:
        made.change(generators=listing())
        made.until(lambda: app.kube.terminating(web))
        return outlives(app, base, goes=app.is_argo)


@differs("reverse-however-apps-leave", argo=False, ebbtide=True)
def test_reverse_when_the_set_is_deleted(app):
    """Both begin with the last step. Argo CD goes on at its next pass, though that app has not gone."""
    base, web = config_map(app.name, "base"), held(app.name, "web")
    with running(app, {"base": [base], "web": [web]}, strategy=REVERSE) as made:
        mark = app.kube.mark()
        made.delete()
        made.until(lambda: app.kube.terminating(web))
        deleted = [each.name for each in app.kube.deletes(mark) if each.name.startswith(made.app(""))]
        assert deleted[0] == made.app("web")
        return outlives(app, base, goes=app.is_argo)


@differs("apps-in-no-step", argo=["web"], ebbtide=["other"])
def test_what_goes_first_under_reverse(app):
    objects = {tier: held(app.name, tier) for tier in ("base", "web", "other")}
    with running(app, {tier: [obj] for tier, obj in objects.items()}, strategy=REVERSE) as made:
        made.delete()
        return made.until(lambda: [tier for tier, obj in objects.items() if app.kube.terminating(obj)])


@differs("invalid-deletion-order", argo=False, ebbtide=True)
def test_a_deletion_order_that_is_misspelt(app):
    base = config_map(app.name, "base")
    with running(app, {"base": [base]}, strategy={"deletionOrder": "Reversed"}) as made:
        made.delete()
        return outlives(app, base, goes=app.is_argo)


@differs("silent-generator", argo=False, ebbtide=True)
def test_a_folder_that_has_moved(app):
    web = config_map(app.name, "web")
    git = {"repoURL": app.repository.url, "revision": "main", "files": [{"path": "tiers/*"}]}
    app.repository.commit({"tiers/web.yaml": "tier: web"})
    with running(app, {"web": [web]}, [{"git": git}]) as made:
        app.repository.commit({"tiers": None, "moved/web.yaml": "tier: web"})
        made.refresh()
        return outlives(app, web, goes=app.is_argo)


@differs("deleted-cluster-secret", argo=False, ebbtide=True)
def test_deleting_a_clusters_secret(app):
    web = config_map(app.name, "web")
    secret = cluster(app.name, app.name, f"{app.kube.sandbox.server}/unused", {"for": app.name})
    secret["metadata"]["namespace"] = app.side.namespace
    app.kube.apply(secret)
    clusters = {"clusters": {"selector": {"matchLabels": {"for": app.name}}}}
    with running(app, {"web": [web]}, [{"matrix": {"generators": [clusters, *listing("web")]}}]):
        app.kube.delete(secret)
        return outlives(app, web, goes=app.is_argo)


@differs("step-at-an-old-revision", argo=True, ebbtide=False)
def test_a_commit_that_only_the_later_step_has_seen(app):
    tiers = {tier: [config_map(app.name, tier, v="1")] for tier in ("base", "web")}
    with running(app, tiers, strategy=rolling("base", "web")) as made:
        made.until(lambda: set(made.stages().values()) == {"Healthy"})
        app.repository.commit({f"{tier}/app.yaml": [config_map(app.name, tier, v="2")] for tier in tiers})
        app.side.refresh(made.app("web"))
        made.until(lambda: app.get("ConfigMap", "web")["data"]["v"] == "2")
        return app.get("ConfigMap", "base")["data"]["v"] == "1"


@differs("others-finalizers", argo=[CASCADE], ebbtide=[CASCADE, "example.com/hold"])
def test_an_update_of_an_app_with_another_finalizer(app):
    with running(app, {"web": [config_map(app.name, "web")]}) as made:
        where = APPLICATION, app.side.namespace, made.app("web")
        app.kube.patch(*where, {"metadata": {"finalizers": [CASCADE, "example.com/hold"]}})
        made.change(template={"metadata": {"labels": {"new": "label"}}})
        metadata = made.until(
            lambda: "new" in (found := app.kube.get(*where)["metadata"])["labels"] and found
        )
        app.kube.patch(*where, {"metadata": {"finalizers": [CASCADE]}})
        return metadata["finalizers"]


@agreed(["web"])
def test_an_app_that_no_one_controls_is_adopted(app):
    web = config_map(app.name, "web")
    app.repository.commit({"web/app.yaml": [web]})
    app.side.deploy(app.repository, app.name, f"{app.name}-web", path="web")
    with running(app, {"web": [web]}) as made:
        return list(made.apps())


@pytest.mark.parametrize("case", [(), (CASCADE,)], ids=["bare", "finalizer"])
@agreed()
def test_a_policy_that_forbids_deletion_when_the_set_is_deleted(app, case):
    web = config_map(app.name, "web")
    with running(
        app, {"web": [web]}, finalizers=case, syncPolicy={"applicationsSync": "create-update"}
    ) as made:
        made.delete()
        made.wait_gone()
        assert outlives(app, web, goes=not case) == bool(case)


@pytest.mark.parametrize("case", [{}, {"strategy": rolling("base", "web")}], ids=["plain", "rolling"])
@agreed()
def test_the_status_of_a_settled_set(app, case):
    def fields(entries, *keys):
        return sorted([each.get(key) for key in keys] for each in entries)

    def settled():
        status = made.status
        states = {(each.get("status"), each.get("health", {}).get("status")) for each in status["resources"]}
        busy = made.condition("RolloutProgressing") or set(made.stages().values()) - {"Healthy"}
        return states == {("Synced", "Healthy")} and not busy and status

    with running(app, {tier: [config_map(app.name, tier)] for tier in ("base", "web")}, **case) as made:
        status = made.until(lambda: made.status.get("resources") and settled())
        return {
            "conditions": fields(status["conditions"], "type", "status", "reason"),
            "resources": fields(status["resources"], "name", "namespace", "group", "version", "kind"),
            "count": status.get("resourcesCount"),
            "steps": fields(status.get("applicationStatus", ()), "application", "step", "status"),
            "health": status.get("health", {}).get("status"),
        }
