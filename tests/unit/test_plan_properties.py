"""What holds for every plan, checked on seeded random apps."""

import copy
import json
import random

import pytest

from ebbtide.cli import plan_graph, plan_text
from ebbtide.model.errors import InputError
from ebbtide.model.grouping import grouped
from ebbtide.plan.cycles import components, cycles, path
from support import objects as make
from support.operators import csi_driver
from support.planning import creation, deletion, pruning
from support.random_apps import assert_in_order, random_app

SEEDS = range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_hard_needs_hold_whatever_the_waves(seed):
    manifests, hard = random_app(random.Random(seed))
    up, down = creation(manifests), deletion(manifests)
    assert_in_order(up.plan)
    assert_in_order(down.plan)
    assert not up.plan.warnings + down.plan.warnings
    for subject, target in hard:
        assert down.waits(f"delete {target}", f"delete {subject}")
        if not subject.startswith("Widget"):
            assert up.waits(f"create {subject}", f"create {target}")


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_the_order_of_the_manifests_does_not_matter(seed):
    rng = random.Random(seed)
    manifests, _ = random_app(rng)
    shuffled = rng.sample(manifests, len(manifests))
    for plan_of in (creation, deletion):
        one, other = (plan_of(each).plan.to_dict() for each in (manifests, shuffled))
        assert one == other


@pytest.mark.parametrize("seed", SEEDS)
def test_pruning_deletes_only_what_was_dropped_and_never_a_mounted_claim(seed):
    rng = random.Random(seed)
    manifests, hard = random_app(rng)
    remaining = [obj for obj in manifests if obj["kind"] == "CustomResourceDefinition" or rng.random() < 0.7]
    order = pruning(manifests, remaining, options=["ConfigGC=true"])
    wanted = {name.removeprefix("create ") for name in creation(remaining).names}
    assert_in_order(order.plan)
    assert order.deleted.isdisjoint(wanted)
    for subject, target in hard:
        if target in order.deleted and subject not in order.deleted and "Binding" not in target:
            assert order.plan.refusals, (subject, target)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_field_of_the_wrong_type_is_left_to_the_server(seed):
    rng = random.Random(seed)
    manifests = copy.deepcopy([*random_app(rng)[0], *csi_driver("csi"), make.ingress("ns", "web", "lb")])
    for obj in manifests:
        content = {key: obj.pop(key) for key in list(obj) if key not in ("apiVersion", "kind", "metadata")}
        if (spots := list(places(content))) and obj["kind"] != "CustomResourceDefinition":
            parent, key = rng.choice(spots)
            parent[key] = rng.choice(
                [None, 7, True, "text", [], {}, [None], [[1]], {"name": {}}, [{"name": []}]]
            )
        obj.update(content)
    try:
        plans = [
            creation(manifests).plan,
            deletion(manifests).plan,
            pruning(manifests[::-1], manifests[::2] + make.only(manifests, "CustomResourceDefinition")).plan,
        ]
    except InputError as error:
        pytest.fail(str(error))
    for plan in plans:
        assert_in_order(plan)
        assert all(
            (
                plan_text.render(plan),
                plan_graph.dot(plan),
                plan_graph.mermaid(plan),
                json.dumps(plan.to_dict()),
            )
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_components_agree_with_reachability(seed):
    rng = random.Random(seed)
    edges = [(rng.randrange(12), rng.randrange(12)) for _ in range(16)]
    graph = grouped(edges)
    leader = components(graph)
    for one in leader:
        for other in leader:
            assert (leader[one] == leader[other]) == bool(path(graph, one, other) and path(graph, other, one))
    for cycle in cycles(edges):
        assert set(zip(cycle, [*cycle[1:], cycle[0]], strict=True)) <= set(edges)


def test_a_long_chain_needs_no_recursion():
    chain = [
        make.manifest("a.example.com/v1", "Link", "ns", f"l{i}", spec={"linkRef": {"name": f"l{i + 1}"}})
        for i in range(3000)
    ]
    assert [step.ref.name for step in deletion(chain).plan.steps] == [f"l{i}" for i in range(3000)]
