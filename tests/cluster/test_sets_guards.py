"""What a set must not delete, or do out of turn, when something about it is amiss."""

from contextlib import closing

import pytest

from ebbtide.argo.install import manifests
from support.appsets import Set, cluster_secret, listing, rolling, set_manifest, steps
from support.controller import Controller
from support.installation import CASCADE
from support.kube import EBBTIDE, Kube
from support.objects import config_map, only


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("sets")) as running:
        yield running


def maps(namespace, *tiers):
    return {tier: [config_map(namespace, tier)] for tier in tiers}


def deleted(kube, mark, namespace):
    return [write.name for write in kube.deletes(mark, agent=EBBTIDE) if write.namespace == namespace]


def take_down(*sets):
    for each in sets:
        each.delete()
        each.wait_gone()


def test_an_app_that_cannot_be_written_holds_its_step_and_its_old_name(
    controller, repository, kube, namespace
):
    appset = Set.of(controller, repository, namespace, maps(namespace, "old")).settled(1)
    repository.commit(
        {f"{tier}/app.yaml": objects for tier, objects in maps(namespace, "staging", "prod").items()}
    )
    elements = [{"tier": "staging", "project": "later"}, {"tier": "prod", "project": "default"}]
    appset.change(
        generators=[{"list": {"elements": elements}}],
        template={"spec": {"project": "{{project}}"}},
        strategy=rolling("staging", "prod"),
    )
    appset.says("DeletionInProgress", f"until {appset.app('staging')}")
    appset.until(lambda: appset.apps()["prod"].get("status", {}).get("sync"))
    appset.refresh()
    assert appset.stages() == {"staging": "Waiting", "prod": "Waiting"} and appset.marked() == set()
    take_down(appset)


def test_a_commit_or_a_foreground_deletion_can_move_an_app_between_sets(
    controller, repository, kube, namespace
):
    name, objects = kube.unique("moved"), [config_map(namespace, "a")]
    repository.commit({f"one/{name}/app.yaml": objects})

    def following(folder):
        git = {"repoURL": repository.url, "revision": "main", "directories": [{"path": f"{folder}/*"}]}
        manifest = set_manifest(kube.unique(folder), repository.url, namespace, generators=[{"git": git}])
        manifest["spec"]["template"]["metadata"] = {"name": "{{path.basename}}"}
        manifest["spec"]["template"]["spec"]["source"]["path"] = "{{path}}"
        return Set(controller, manifest)

    one, two = following("one").settled(1), following("two")
    two.refresh()
    mark = kube.mark()
    repository.commit({"one": None, f"two/{name}/app.yaml": objects})
    one.refresh()  # The other would not poll for minutes.
    two.settled(1)

    three = following("two")
    three.says("ErrorOccurred", "belongs to")
    controller.stop()
    two.delete()
    controller.delete(name, wait=False)  # As the garbage collector would.
    controller.start()
    three.settled(1)
    assert deleted(kube, mark, namespace) == []
    take_down(one, two, three)


def test_a_set_that_cannot_be_read_holds_marked_apps_and_blockers_are_named(
    controller, repository, kube, namespace
):
    strategy = {"deletionOrder": "Custom", "deletionSteps": steps("first", "last")}
    appset = Set.of(
        controller, repository, namespace, maps(namespace, "first", "last"), strategy=strategy
    ).settled(2)
    kube.patch(appset.apps()["first"], {"metadata": {"finalizers": [CASCADE, "example.com/audit"]}})
    appset.annotate({"ebbtide.dev/deletion-guard-count": "ten"})
    mark = kube.mark()
    appset.delete()
    controller.delete(appset.app("last"), wait=False)
    controller.wait_condition(appset.app("last"), "must be a whole number")

    appset.annotate({"ebbtide.dev/deletion-guard-count": None})
    appset.says("DeletionInProgress", "example.com/audit")
    assert deleted(kube, mark, namespace) == ["first"]
    kube.patch(appset.apps()["first"], {"metadata": {"finalizers": None}})
    appset.wait_gone()


def test_abandoning_a_cluster_spares_what_its_apps_deployed_elsewhere(
    controller, repository, kube, namespace, ebbtide
):
    label = kube.unique("fleet")
    repository.commit({"a/app.yaml": [config_map(namespace, "a")]})
    east = cluster_secret(controller.namespace, "east", kube.sandbox, **{label: "yes"})
    kube.apply(east)
    generator = {"clusters": {"selector": {"matchLabels": {label: "yes"}}}}
    generators = [{"matrix": {"generators": [generator, *listing("a")]}}]
    appset = Set(controller, set_manifest(label, repository.url, namespace, generators=generators)).settled(1)
    said = ebbtide(
        "cluster", "abandon", "east", "--yes", "--wait", "--timeout", 60, "-n", controller.namespace
    )
    assert appset.app("a") in said.out and not appset.apps() and kube.exists("ConfigMap", namespace, "a")
    kube.delete(east)
    take_down(appset)


def test_a_dry_run_of_sets_does_not_hold_their_apps(controller, repository, kube, namespace):
    appset = Set.of(controller, repository, namespace, maps(namespace, "a")).settled(1)
    parameters = config_map(
        controller.namespace, "argocd-cmd-params-cm", **{"applicationsetcontroller.dryrun": "true"}
    )
    kube.apply(parameters)
    controller.delete(appset.app("a"))
    controller.wait_logged(f"would create {appset.app('a')}")
    assert not appset.apps()
    kube.delete(parameters)
    take_down(appset)


def test_a_rollout_keeps_its_order_under_a_crd_that_drops_the_switch(controller, repository, kube, namespace):
    original = only(manifests(controller.namespace, "unused"), "CustomResourceDefinition")[0]
    older = only(manifests(controller.namespace, "unused"), "CustomResourceDefinition")[0]
    automated = {
        "type": "object",
        "properties": {"prune": {"type": "boolean"}, "selfHeal": {"type": "boolean"}},
    }
    spec = older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["syncPolicy"] = {"type": "object", "properties": {"automated": automated}}
    probe = controller.application("probe", repository, namespace, policy={"automated": {"enabled": False}})
    kube.apply(older)
    try:
        kube.wait_until(
            lambda: (
                not kube.request(
                    "POST",
                    f"/apis/argoproj.io/v1alpha1/namespaces/{controller.namespace}/applications",
                    probe,
                    dryRun="All",
                )["spec"]["syncPolicy"]["automated"]
            )
        )
        tiers = {"staging": [config_map(namespace, "Bad_Name")], **maps(namespace, "prod")}
        appset = Set.of(controller, repository, namespace, tiers, strategy=rolling("staging", "prod"))
        appset.until(
            lambda: appset.stages().get("staging") == "Progressing" and appset.apps()["prod"].get("status")
        )
        prod = appset.apps()["prod"]
        assert "enabled" not in prod["spec"]["syncPolicy"]["automated"]
        assert "operation" not in prod and "operationState" not in prod["status"]
        take_down(appset)
    finally:
        kube.apply(original)
