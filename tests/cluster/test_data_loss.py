"""A prune that would destroy data, or a stranger by cascade, on each path that can prune."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from support.applications import App, results
from support.appsets import Set, listing
from support.changing import edited
from support.controller import Controller
from support.driver import uid, wave
from support.kube import Kube
from support.objects import config_map, deployment, namespace_object, only
from support.operators import instance, operator
from support.signs import controller_catches_up
from support.trial import named

APPROVED = "argocd.argoproj.io/deletion-approved"


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("data")) as running:
        yield running


def stands(kube, obj):
    return kube.exists(obj) and not kube.terminating(obj)


def confirm(controller, name):
    controller.annotate(name, {APPROVED: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")})


def test_a_command_keeps_the_claim_until_told(kube, trial, disk, at_terminal):
    one, two, old, new = (
        disk("one"),
        disk("two"),
        config_map(trial.name, "old"),
        config_map(trial.name, "new"),
    )
    trial.sync([one, two, old])
    result = trial.sync([new], "--prune", "--yes")
    assert named(one) in result.err and "--allow-data-loss" in result.err
    assert kube.remaining([one, two, old, new]) == [
        *(f"PersistentVolumeClaim/{name}" for name in ("one", "two")),
        "ConfigMap/new",
    ]
    trial.sync([new, two], "--prune", "--allow-data-loss")
    assert not kube.exists(one)

    for answer, code in (("n\n", 1), ("y\n", 0)):
        assert stands(kube, two)
        terminal = at_terminal("sync", trial.source([new]), "--prune")
        terminal.expect(f"the data of {named(two)}?")
        terminal.type(answer)
        terminal.finish(code)
    assert not kube.exists(two)


@pytest.mark.parametrize("kind", ["crd", "namespace"])
def test_an_owner_is_not_pruned_from_under_a_stranger(kube, trial, kind):
    name = kube.unique("owned")
    owner = namespace_object(f"{name}-owner")
    if kind == "crd":
        (container,), stranger = (
            only(operator(name), "CustomResourceDefinition"),
            instance(name, "theirs", namespace=trial.name),
        )
    else:
        container, stranger = namespace_object(name), config_map(name, "theirs")
    rest = config_map(trial.name, "rest")
    trial.sync([owner, rest])
    reference = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "name": f"{name}-owner",
        "uid": uid(kube.get(owner)),
    }
    trial.arrange(edited(container, {"metadata.ownerReferences": [reference]}), stranger)
    assert named(stranger) in trial.sync([rest], "--prune", "--delete-crds").err
    assert stands(kube, owner) and stands(kube, stranger)


@pytest.mark.parametrize("policy", [{"automated": {"prune": True}}, None], ids=["automated", "manual"])
def test_an_application_names_the_claim_and_waits_for_confirmation(
    controller, repository, kube, namespace, disk, policy
):
    one, two, rest = disk("one"), disk("two"), config_map(namespace, "rest")
    app = App(controller, repository, namespace, [one, two, rest], policy=policy)

    def sync(*manifests):
        app.commit(list(manifests))
        return policy or app.sync(prune=True)

    if policy is None:
        app.sync()
    app.settled()
    sync(two, config_map(namespace, "new"))
    assert "ebbtide app confirm-deletion" in app.warns(
        f"DataLossWarning: pruning is withheld, since it would destroy the data of {named(one)}"
    )
    kube.wait_gone(rest)
    assert app.ended()["phase"] == "Succeeded" and results(app.state)["one"] == "PruneSkipped"
    assert stands(kube, one) and app.status["sync"]["status"] == "OutOfSync"

    confirm(controller, app.name)
    kube.wait_gone(one)
    app.settled()

    # A confirmation is of what was asked at the time, and of nothing later.
    kube.wait_until(
        lambda: (
            datetime.now(UTC)
            > datetime.fromisoformat(app.obj["metadata"]["annotations"][APPROVED]).replace(microsecond=999999)
        )
    )
    sync(config_map(namespace, "new"))
    app.warns(named(two))
    app.ended()
    app.catch_up()
    assert stands(kube, two)
    controller.delete(app.name)
    assert not kube.exists(two)


def test_a_set_asks_before_an_application_takes_data_along(
    controller, repository, ebbtide, kube, namespace, disk
):
    lost, moved = disk("lost"), disk("moved")
    tiers = {"lost": [lost], "old": [moved], "plain": [config_map(namespace, "plain")]}
    appset = Set.of(controller, repository, namespace, tiers).settled(3)
    before = uid(kube.get(moved))
    repository.commit({"new/app.yaml": [moved]})
    appset.change(generators=listing("new"))
    question = appset.says("DeletionAwaitsConfirmation", named(lost))
    appset.until(lambda: appset.apps().keys() == {"lost", "new"})
    assert named(moved) not in question and stands(kube, lost) and uid(kube.get(moved)) == before
    ebbtide("appset", "confirm-deletion", appset.name, "-n", controller.namespace)
    kube.wait_gone(lost)
    appset.delete()
    appset.wait_gone()


def test_a_child_application_is_not_pruned_with_its_data(
    controller, child, repository, kube, namespace, disk
):
    claim, rest = disk(), config_map(namespace, "rest")
    leaf = child("leaf", [claim])
    middle, plain = child("middle", [leaf]), child("plain", [config_map(namespace, "plain")])
    (root,) = kube.apply([child("root", [middle, plain, rest])])
    name = root["metadata"]["name"]
    controller.wait_all_settled(root, middle, plain, leaf)
    repository.commit({"root/app.yaml": [rest]})
    controller.wait_condition(name, named(claim))
    kube.wait_gone(plain)
    assert all(stands(kube, each) for each in (middle, leaf, claim))
    confirm(controller, name)
    kube.wait_gone(middle)
    assert not kube.exists(claim)
    controller.delete(name)


def test_a_command_does_not_prune_an_application_with_its_data(controller, child, kube, trial, disk):
    claim, rest = disk(), config_map(trial.name, "rest")
    application = child("leaf", [claim])
    trial.sync([application, rest])
    controller.wait_all_settled(application)
    assert named(claim) in trial.sync([rest], "--prune").err
    assert trial.plan(None)["dataLoss"][0]["object"]["name"] == "data"
    assert stands(kube, application)
    trial.delete()
    assert not kube.exists(claim)


def test_renamed_children_keep_all_however_long_their_wave_takes(
    controller, child, repository, kube, namespace, disk
):
    claim, first, dropped = disk(), config_map(namespace, "first"), config_map(namespace, "dropped")
    slow = deployment(namespace, "slow", never_ready=True)
    old = [child("early", [first]), wave(1, child("late", [claim, dropped]))]
    (root,) = kube.apply([child("root", old)])
    controller.wait_all_settled(root, *old)
    before = [uid(kube.get(each)) for each in (claim, first)]

    new = [child("early", [first]), wave(1, child("renamed", [claim]))]
    revision = repository.commit({"root/app.yaml": [*new, slow]})
    controller.wait_all_settled(new[0])
    # Whoever deletes the old one meanwhile, its successor is still to come.
    kube.delete(old[1])
    controller.wait_condition(old[1]["metadata"]["name"], "has yet to be created")
    controller.stop()
    controller.start()
    controller.wait_logged("sync resumed")
    parent = root["metadata"]["name"]
    controller.wait_until(parent, lambda: "/slow" in controller.status(parent)["operationState"]["message"])
    controller.refresh(old[1]["metadata"]["name"])
    controller_catches_up(controller, repository)
    assert stands(kube, claim) and not kube.exists(new[1])

    revision = repository.commit({"root/app.yaml": new})
    controller.wait_settled(parent, revision)
    controller.wait_all_settled(*new)
    assert (
        kube.remaining([*old, dropped]) == [] and [uid(kube.get(each)) for each in (claim, first)] == before
    )
    controller.delete(parent)


def test_a_successor_that_cannot_be_rendered_holds_the_old_child(
    controller, child, repository, kube, namespace
):
    data = config_map(namespace, "data")
    old = child("old", [data])
    (root,) = kube.apply([child("root", [old])])
    controller.wait_all_settled(root, old)
    before, new = uid(kube.get(data)), child("new", "apiVersion: v1\nkind: ConfigMap\nmetadata: [")
    repository.commit({"root/app.yaml": [new]})
    controller.wait_condition(old["metadata"]["name"], f"Application {new['metadata']['name']} has yet to be")
    repository.commit({"new/app.yaml": [data]})
    kube.wait_gone(old)
    assert uid(kube.get(data)) == before
    controller.delete(root["metadata"]["name"])
