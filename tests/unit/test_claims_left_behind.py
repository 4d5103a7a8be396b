"""A StatefulSet's claims outlive it, and their volumes must not lose their driver."""

from dataclasses import replace

import pytest

from ebbtide.model.app import Delete
from ebbtide.model.policy import AppPolicy
from ebbtide.plan.planner import decide
from support import objects as make
from support import planning
from support.operators import csi_driver
from support.planning import annotated, app, deletion, live, planned, uid

CLAIM = "PersistentVolumeClaim/ns/data-db-0"


def database():
    stateful_set = make.deployment("ns", "db", kind="StatefulSet")
    stateful_set["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": {}}]
    return stateful_set


def storage(**annotations):
    claim = annotated(make.claim("ns", "data-db-0", "csi", volumeName="v"), **annotations)
    claim["metadata"]["labels"] = {"app": "db"}
    volume = make.volume("v", "csi", persistentVolumeReclaimPolicy="Delete")
    volume["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "csi"}
    volume["spec"]["claimRef"] = {"namespace": "ns", "name": "data-db-0", "uid": uid(claim)}
    return [live(claim), live(volume)]


def both(options=(), *, idle, **annotations):
    db = app([database()], "db", options=options)
    driver = replace(app(csi_driver("csi"), "driver"), policy=AppPolicy(idle=idle))
    return planned(Delete(db), Delete(driver), installed=[db, driver], others=storage(**annotations))


def test_the_plan_names_the_claims_that_stay():
    order = deletion([database()], others=storage())
    assert "Purge=true" in order.kept[CLAIM]
    assert not order.plan.refusals


@pytest.mark.parametrize("idle", [False, True])
def test_their_driver_does_not_go_and_neither_app_begins(idle, monkeypatch):
    decisions = []
    monkeypatch.setattr(planning, "decide", lambda *given: decisions.append(decide(*given)) or decisions[-1])
    (refusal,) = both(idle=idle).plan.refusals
    assert f"Purge=true (--purge) would delete {CLAIM}" in refusal
    assert "StatefulSet/ns/db of ns/db" in refusal
    assert decisions[0].state.blamed == {"ebbtide_ns_db": [refusal], "ebbtide_ns_driver": [refusal]}


@pytest.mark.parametrize("idle", [False, True])
def test_purging_takes_them_before_the_driver(idle):
    order = both(["Purge=true"], idle=idle)
    assert not order.plan.refusals
    assert CLAIM in order.deleted
    assert idle or order.waits("delete Deployment/csi/csi", "await gone PersistentVolume/v")


def test_purging_is_not_offered_for_a_claim_that_is_marked_to_stay():
    order = both(idle=False, sync_options="Delete=false")
    assert CLAIM in order.plan.refusals[0]
    assert "Purge" not in order.plan.refusals[0] + order.kept[CLAIM]
