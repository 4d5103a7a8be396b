"""Applications that deploy Applications, with no Lua."""

from contextlib import closing

import pytest

from support.controller import Controller, depending_on, held, release
from support.driver import uid, wave
from support.kube import EBBTIDE, Kube
from support.objects import config_map, deployment, namespace_object, without
from support.operators import instance, operator


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("families")) as running:
        yield running


def name_of(application):
    return application["metadata"]["name"]


def test_waves_order_children_up_and_down(controller, child, kube, namespace):
    database, gate = deployment(namespace, "database", ready_after=1), held(namespace, "web")
    first, second = wave(0, child("database", [database])), wave(1, child("web", [gate]))
    (root,) = kube.apply([child("root", [second, first])])
    kube.wait_until(lambda: kube.exists(second))
    assert kube.get(database)["status"].get("availableReplicas") == 1
    controller.wait_all_settled(root, first, second)

    kube.delete(root)
    controller.wait_condition(name_of(root), name_of(second))
    controller.wait_condition(name_of(second), "example.com/hold")
    assert kube.exists(database) and not kube.terminating(first)
    release(kube, gate)
    controller.wait_gone(name_of(root))
    assert kube.remaining([first, second, database, gate]) == []


@pytest.mark.parametrize("shape", ["siblings", "nested", "pruned"])
def test_needs_beat_waves(controller, child, repository, kube, namespace, sandbox, shape):
    """The operator is in the wave that goes first. Nested, it is the root's, and its user a grandchild."""
    group = kube.unique("op")
    manifests = operator(group, namespace=namespace, cleanup_seconds=0.3)
    widgets = child("widgets", [instance(group, "a", namespace=namespace)])
    if shape == "nested":
        providers, users = manifests, child("middle", [widgets])
    else:
        providers, users = [child("operator", manifests)], widgets
    marker = config_map(namespace, "marker")
    (root,) = kube.apply([child("root", [marker, *providers])])
    controller.wait_all_settled(root)
    reversed_ = [marker, *(wave(1, each) for each in providers), users]
    controller.wait_settled(name_of(root), repository.commit({"root/app.yaml": reversed_}))
    controller.wait_all_settled(widgets)
    kube.wait_until(lambda: sandbox.cloud(namespace))

    if shape == "pruned":
        controller.wait_settled(name_of(root), repository.commit({"root/app.yaml": [marker]}))
    else:
        controller.delete(name_of(root))
    assert sandbox.cloud(namespace) == []
    assert kube.remaining(without([*manifests, *providers, users, widgets], "CustomResourceDefinition")) == []
    controller.delete(name_of(root))
    kube.discard(manifests)


def test_a_childs_namespace_goes_though_its_wave_is_first(controller, child, kube):
    home = kube.unique("home")
    kube.apply([namespace_object(home)])
    children = [wave(1, child("home", [namespace_object(home)])), child("user", [config_map(home, "a")])]
    (root,) = kube.apply([child("root", children)])
    controller.wait_all_settled(root, *children)
    controller.delete(name_of(root))
    assert not kube.exists("Namespace", home)


def test_depends_on_beats_waves(controller, child, kube, namespace):
    base = child("base", [config_map(namespace, "base")])
    top = child("top", [config_map(namespace, "top")], annotations=depending_on(name_of(base)))
    kube.apply([base])
    (root,) = kube.apply([child("root", [wave(1, base), top])])
    controller.wait_all_settled(root, base, top)
    mark = kube.mark()
    controller.delete(name_of(root))
    assert [d.name for d in kube.deletes(mark, agent=EBBTIDE) if d.namespace == namespace] == ["top", "base"]


def test_renaming_a_child_recreates_nothing(controller, child, repository, kube, namespace):
    data = config_map(namespace, "data")
    old, new = child("child", [data]), child("child", [data])
    (root,) = kube.apply([child("root", [old])])
    controller.wait_all_settled(root, old)
    before = uid(kube.get(data))
    controller.wait_settled(name_of(root), repository.commit({"root/app.yaml": [new]}))
    controller.wait_all_settled(new)
    assert not kube.exists(old) and uid(kube.get(data)) == before
    controller.delete(name_of(root))
    assert not kube.exists(data)


def test_an_app_that_manages_itself(controller, child, repository, kube, namespace):
    own = config_map(namespace, "own")
    itself = child("itself", [own])
    revision = repository.commit({"itself/self.yaml": [itself]})
    kube.apply([itself])
    controller.wait_settled(name_of(itself), revision)
    controller.delete(name_of(itself))
    assert not kube.exists(own) and controller.records(name_of(itself)) == []
