"""Many objects that need the same many others are ordered through a barrier, and no differently."""

import random

import pytest

from ebbtide.model import need
from support import objects as make
from support.crowds import one_account, tenants
from support.planning import annotated, creation, deletion, finalized, pruning
from support.random_apps import random_app


def edges(order):
    return sum(len(step.after) for step in order.plan.steps)


@pytest.mark.parametrize("plan_of", [creation, deletion])
@pytest.mark.parametrize("shape", [tenants, lambda count: tenants(count, finalized), one_account])
def test_edges_grow_no_faster_than_objects(shape, plan_of):
    assert edges(plan_of(shape(120))) <= 4.1 * edges(plan_of(shape(30)))


def test_every_copy_of_an_operator_outlives_every_object():
    order = deletion(tenants(30, finalized))
    assert order.waits("delete Deployment/t3/op", "delete Widget/t17/w1")
    assert order.waits("delete ClusterRole/t3", "delete Widget/t17/w1")


def test_a_shared_accounts_rights_come_first_and_go_last_whatever_their_wave():
    manifests = one_account(30)
    late, early = (
        [annotated(obj, sync_wave=wave) if obj["kind"] == "Role" else obj for obj in manifests]
        for wave in (3, 1)
    )
    assert creation(late).waits("create Deployment/ns/s4", "create Role/ns/s20")
    assert deletion(early).waits("delete Role/ns/s20", "delete Deployment/ns/s4")


def test_pruned_rights_outlive_the_objects_of_operators_that_stay():
    manifests = tenants(30, finalized)
    order = pruning(manifests, make.only(manifests, "Deployment", "CustomResourceDefinition"))
    assert order.waits("delete ClusterRoleBinding/t3", "delete Widget/t17/w1")


@pytest.mark.parametrize("seed", range(20))
def test_barriers_give_the_same_order_as_pairs(seed, monkeypatch):
    def order_of(order):
        named = {str(step) for step in order.plan.steps if step.ref}
        return {name: order.before(name) & named for name in named}

    manifests, _ = random_app(random.Random(seed))
    in_pairs = [order_of(plan_of(manifests)) for plan_of in (creation, deletion)]
    monkeypatch.setattr(need, "PAIRS_PER_OBJECT", 0)
    assert [order_of(plan_of(manifests)) for plan_of in (creation, deletion)] == in_pairs
