"""Objects that share their parts are still the objects that they were."""

import json
import random

import pytest

from ebbtide.model.compaction import Compactor


def app(name, **spec):
    policy = {"automated": {"prune": True}}
    return {"kind": "App", "metadata": {"name": name}, "spec": {"path": name, "policy": policy, **spec}}


def test_equal_parts_are_held_once():
    one, other = map(Compactor(), (app("one"), app("other")))
    assert one["spec"]["policy"] is other["spec"]["policy"]
    assert (one, other) == (app("one"), app("other"))


def test_values_that_only_python_finds_equal_stay_apart():
    values = [1, True, 1.0, {"x": [0]}, {"x": [False]}, None, ""]
    kept = list(map(Compactor(), (app("a", value=value) for value in values)))
    assert json.dumps([each["spec"]["value"] for each in kept]) == json.dumps(values)


def test_objects_too_deep_to_compare_pass_through():
    def deep():
        value = []
        for _ in range(50_000):
            value = [value]
        return app("a", value=value)

    compact, second = Compactor(), deep()
    compact(deep())
    assert compact(second) is second


@pytest.mark.parametrize("seed", range(5))
def test_no_object_ever_changes(seed):
    chance = random.Random(seed)

    def value(depth):
        if depth and chance.random() < 0.7:
            items = [value(depth - 1) for _ in range(chance.randrange(3))]
            return chance.choice([items, {chance.choice("abc"): item for item in items}])
        return chance.choice([0, False, 1, True, "", "text", None])

    written = [json.dumps({"kind": chance.choice("AB"), "spec": value(4)}) for _ in range(500)]
    kept = list(map(Compactor(), map(json.loads, written)))
    assert list(map(json.dumps, kept)) == written
