"""The three-way merge of a client-side apply, and the arithmetic of quotas."""

import json
import random
from copy import deepcopy

import pytest

from ebbtide.model.errors import ApiError
from ebbtide.model.plan import Leftover
from ebbtide.plan.changing.merging import merge_patch, merged, suspects, without
from ebbtide.plan.changing.quotas import fits_in_place_of
from ebbtide.plan.changing.recreation import may_be_immutable


def env(*names):
    return {"env": [{"name": name} for name in names]}


def owning(*names):
    return {"f:env": {f'k:{{"name":"{name}"}}': {".": {}, "f:name": {}} for name in names}}


def stored(spec, **fields_by_manager):
    entries = [
        {"manager": name, "fieldsV1": {"f:spec": fields}} for name, fields in fields_by_manager.items()
    ]
    return {"metadata": {"managedFields": entries}, "spec": spec}


@pytest.mark.parametrize(
    ("wanted", "live", "ours", "theirs", "result"),
    [
        ({"a": 2}, {"a": 1, "b": 1, "c": 1}, {"f:a": {}, "f:b": {}}, {}, {"a": 2, "c": 1}),
        ({"a": None}, {"a": 1}, {"f:b": {}}, {"f:a": {}}, {"a": 1}),
        ({}, {"m": {"a": 1, "b": 1}}, {"f:m": {"f:a": {}}}, {"f:m": {"f:b": {}}}, {}),
        (
            {},
            {"data": {"a": 1, "b": 1}},
            {"f:data": {"f:a": {}}},
            {"f:data": {"f:b": {}}},
            {"data": {"b": 1}},
        ),
        ({"m": {"a": 1}}, {"m": {"a": 1, "b": 1}}, {"f:m": {}}, {}, {"m": {"a": 1}}),
        (env("A", "B"), env("A", "X", "B"), owning("A", "B"), owning("X"), env("A", "X", "B")),
        (env("B", "C"), env("X", "A", "B"), owning("A", "B"), owning("X"), env("X", "B", "C")),
        (env("A", "B", "A"), env("A", "B"), owning("A", "B"), {}, env("A", "B", "A")),
        (env("A"), env("A", "A"), owning("A"), {}, env("A")),
    ],
)
def test_merging(wanted, live, ours, theirs, result):
    obj = stored(live, ebbtide=ours, other=theirs)
    assert merged({"spec": wanted}, obj, {"f:spec": ours})["spec"] == result


def test_a_finalizer_with_no_manager_stays():
    live = {"metadata": {"finalizers": ["theirs"]}}
    assert merged({"metadata": {"finalizers": ["ours"]}}, live, {})["metadata"]["finalizers"] == [
        "theirs",
        "ours",
    ]


def patched(value, patch):
    """By RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    value = value if isinstance(value, dict) else {}
    changed = {key: patched(value.get(key), item) for key, item in patch.items() if item is not None}
    return {key: item for key, item in value.items() if key not in patch} | changed


def test_a_merge_patch_makes_any_object_into_any_other():
    def tree(depth):
        leaves = [0, 1, True, "", "a", [], [1], [True]]
        keys = rng.sample("abc", rng.randint(0, 3))
        return {key: tree(depth - 1) if depth and rng.random() < 0.5 else rng.choice(leaves) for key in keys}

    rng = random.Random(1)
    for _ in range(500):
        old, new = tree(3), tree(3)
        assert json.dumps(patched(old, merge_patch(old, new)), sort_keys=True) == json.dumps(
            new, sort_keys=True
        )
        assert merge_patch(new, deepcopy(new)) == {}


def test_neither_data_nor_replicas_is_ever_a_leftover():
    live = stored({"a": 1, "replicas": 9, "b": 1, "default": 1}, other={"f:replicas": {}, "f:b": {}})
    live["data"] = {"theirs": "x"}
    body = {"spec": {"a": 1}, "data": {}}
    assert set(suspects(["data", "spec", "spec.replicas"], live, body, live)) == {Leftover(("spec", "b"), 1)}


def test_a_leftover_that_has_changed_since_the_plan_stays():
    obj = {"items": [{"a": 1, "b": 2}]}
    assert without(obj, [Leftover(("items", 0, "a"), 1), Leftover(("items", 0, "b"), 1)]) == {
        "items": [{"b": 2}]
    }


@pytest.mark.parametrize(
    ("code", "message", "verdict"),
    [
        (403, 'admission webhook "w" denied the request: no', True),
        (500, 'admission webhook "w" denied the request: no', True),
        (403, 'pods "p" is forbidden: User "u" cannot patch resource "pods" in API group ""', False),
        (403, "exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1", False),
        (500, 'failed calling webhook "w": field is immutable', False),
    ],
)
def test_which_refusals_may_be_of_the_change(code, message, verdict):
    assert may_be_immutable(ApiError(code, "", message)) is verdict


POD = {"spec": {"containers": [{"resources": {"limits": {"cpu": "250m"}}}] * 2}}
CLAIM = {"spec": {"storageClassName": "slow", "resources": {"requests": {"storage": "2Gi"}}}}


@pytest.mark.parametrize(
    ("old", "name", "figures", "fits"),
    [
        (POD, "pods", (1, 3, 3), True),
        (POD, "pods", (1, 4, 3), False),
        (POD, "limits.cpu", ("700m", "800m", 1), True),
        (POD, "limits.cpu", ("701m", "800m", 1), False),
        (CLAIM, "slow.storageclass.storage.k8s.io/requests.storage", ("5Gi", "2Gi", "5Gi"), True),
        (CLAIM, "fast.storageclass.storage.k8s.io/requests.storage", ("5Gi", "2Gi", "5Gi"), False),
        ({"spec": {"type": "ClusterIP"}}, "services.loadbalancers", (1, 1, 1), False),
    ],
)
def test_a_successor_fits_if_the_old_object_frees_enough(old, name, figures, fits):
    requested, used, limited = (f"{name}={figure}" for figure in figures)
    message = f'"x" is forbidden: exceeded quota: q, requested: {requested}, used: {used}, limited: {limited}'
    assert fits_in_place_of(old, ApiError(403, "Forbidden", message)) is fits
