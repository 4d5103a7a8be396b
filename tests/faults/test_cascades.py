"""Nothing goes that the plan did not show, nothing of a stranger's, and no data unless someone said so."""

import random

import pytest

from ebbtide.model.app import Delete, Sync
from support.objects import config_map
from support.planning import app, planned

from .cascades import random_cluster
from .model import name_of

REST = config_map("ns", "rest")


def trials(choices, check):
    results = []
    for seed in choices.pick("seeds", range(150), range(5000)):
        with choices.trying("seeds", seed):
            rng = random.Random(seed)
            cluster = random_cluster(rng)
            results.append(check(cluster, [obj for obj in cluster.own if rng.random() < 0.4]))
    return results


@pytest.mark.parametrize("way", ["prune", "prune with leave", "delete"])
def test_a_removal_keeps_its_promises(choices, way):
    def check(cluster, wanted):
        options = ["DeleteCRDs=true", *["AllowDataLoss=true"] * (way == "prune with leave")]
        installed, wanted = (
            app([*cluster.own, REST], options=options),
            [] if way == "delete" else [*wanted, REST],
        )
        request = Delete(installed) if way == "delete" else Sync(app(wanted, options=options), prune=True)
        order = planned(request, installed=[installed], others=cluster.others)
        assert not order.plan.refusals
        removing = [step for step in order.plan.steps if step.action.value in ("delete", "await gone")]
        gone = cluster.taken_with(str(step.ref) for step in removing if step.action.value == "delete")

        assert gone == {str(step.ref) for step in removing} | order.swept
        assert gone.isdisjoint({*cluster.strangers, *map(name_of, wanted)})
        assert cluster.data_lost(gone) == order.lost and not (order.lost and way == "prune")
        # Whatever was to go and does not is accounted for.
        assert set(map(name_of, cluster.own)) - set(map(name_of, wanted)) - gone <= order.kept.keys()
        return bool(order.withheld_data if way == "prune" else order.lost)

    assert 0.2 < sum(results := trials(choices, check)) / len(results) < 0.9


def test_the_model_objects_to_deleting_just_what_has_left_the_source(choices):
    def check(cluster, wanted):
        gone = cluster.taken_with(
            {name_of(obj) for obj in cluster.own if obj not in wanted} - cluster.strangers
        )
        return bool(gone & cluster.strangers), bool(cluster.data_lost(gone))

    assert all(map(any, zip(*trials(choices, check), strict=True)))
