"""The guards hold for all that goes with an object, and data goes only when someone has said so."""

from dataclasses import replace

import pytest
from msgspec import structs

from ebbtide.cli import plan_text
from ebbtide.engine.approval import confirming_data
from ebbtide.model import kinds
from ebbtide.model.app import Delete, Sync
from ebbtide.model.inventory import ForeignInventory
from ebbtide.model.policy import AppPolicy
from ebbtide.model.snapshot import Child, ChildData
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.plan.planner import decide
from support import objects as make
from support.changing import edited
from support.operators import instance, operator
from support.planning import annotated, app, deletion, finalized, live, planned, provisioned, pruning

REST = make.config_map("ns", "rest")
OWNER = make.manifest("defs.example.com/v1", "ClusterDefinition", "", "databases", spec={})
(CRD,) = make.only(operator("db"), "CustomResourceDefinition")
TENANT = make.namespace_object("tenant")
CLAIM = "PersistentVolumeClaim/ns/data"
WAYS = {
    "prune": lambda others, **settings: pruning([OWNER, REST], [REST], others=others, **settings),
    "delete": lambda others, **settings: deletion([OWNER, REST], others=others, **settings),
}
CONTAINED = {
    "crd": (CRD, instance("db", "orders", namespace="team")),
    "namespace": (TENANT, make.config_map("tenant", "orders")),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", CONTAINED)
def test_an_owner_stays_while_its_container_holds_a_stranger(way, kind):
    container, stranger = CONTAINED[kind]
    owned, stranger = live(container, owner=OWNER), live(stranger, manager="kubectl")
    order = WAYS[way]([owned, stranger], options=["DeleteCRDs=true"])
    assert "ClusterDefinition/databases" not in order.deleted
    assert "/orders" in order.plan.closing_warnings[0] and "Purge=true" in order.plan.closing_warnings[0]

    assert "ClusterDefinition/databases" in WAYS[way]([owned], options=["DeleteCRDs=true"]).deleted
    purged = WAYS[way]([owned, stranger], options=["DeleteCRDs=true", "Purge=true"])
    (drain,) = [name for name in purged.names if name.endswith("/orders")]
    assert purged.waits("delete ClusterDefinition/databases", drain)
    assert container["metadata"]["name"] in plan_text.render(purged.plan)


@pytest.mark.parametrize(
    ("container", "reason"),
    [
        (CRD, "DeleteCRDs=true"),
        (make.namespace_object("kube-public"), "Kubernetes' own"),
        (annotated(TENANT, sync_options="Delete=false"), "is to stay"),
        (make.namespace_object("ns"), "the app's record"),
    ],
)
def test_an_owner_stays_where_its_container_would(container, reason):
    order = WAYS["prune"]([live(container, owner=OWNER)])
    assert not order.deleted and reason in order.kept["ClusterDefinition/databases"]


def test_containers_are_followed_to_any_depth():
    inner = make.namespace_object("inner")
    others = [live(TENANT, owner=OWNER), live(inner, owner=TENANT), live(make.secret("inner", "s"))]
    assert "Secret/inner/s" in WAYS["prune"](others).kept["ClusterDefinition/databases"]


def test_an_owned_container_that_asks_for_confirmation_gets_it():
    order = WAYS["prune"]([live(annotated(TENANT, sync_options="Prune=confirm"), owner=OWNER)])
    assert [str(ref) for ref, _ in order.plan.to_confirm] == ["Namespace/tenant"]


def test_the_rerun_of_a_teardown_still_takes_the_namespace_that_the_app_declared():
    declared = app([make.namespace_object("ns"), REST], options=["CreateNamespace=true"])
    found = (kinds.NAMESPACE.ref("", "ns"), kinds.CONFIG_MAP.ref("ns", "rest"))
    theirs = replace(
        declared, policy=AppPolicy(instance="shop", home="argocd", found=found, inventory=ForeignInventory())
    )
    cluster = replace(holding([theirs], assume_discovery([])[0], ()), records={})
    records = {}
    for _ in range(3):
        decision = decide(resolve([Delete(theirs)], cluster.discovery, records), cluster)
        assert set(decision.plan.deletions) == set(found)
        # A later plan may have held it back for a while, and so not have listed it as leaving.
        records = {"shop": structs.replace(decision.records["shop"].during, leaving={})}


def stateful_set(namespace="ns"):
    template = {"metadata": {"name": "data"}, "spec": {}}
    return edited(
        make.deployment(namespace, "db", kind="StatefulSet"), {"spec.volumeClaimTemplates": [template]}
    )


def claim_of_set(namespace="ns", **ownership):
    claim, volume = provisioned(namespace, "data-db-0")
    return [live(edited(claim, {"metadata.labels": {"app": "db"}}), **ownership), volume]


def test_a_renamed_claim_stays_and_the_rest_goes_on():
    claim, volume = provisioned("ns", "data")
    old, new = [claim, make.config_map("ns", "old")], [make.claim("ns", "renamed", "")]
    order = pruning(old, new, others=[volume])
    assert (order.deleted, order.withheld_data, order.lost) == ({"ConfigMap/ns/old"}, {CLAIM}, set())
    assert "create PersistentVolumeClaim/ns/renamed" in order.names and not order.plan.refusals
    (warning,) = order.plan.closing_warnings
    assert CLAIM in warning and "AllowDataLoss=true" in warning

    request = confirming_data(Sync(app(new), prune=True), order.plan)
    assert planned(request, installed=[app(old)], others=[volume]).lost == {CLAIM}


@pytest.mark.parametrize("marked", ["app", "claim", "volume"])
def test_allow_data_loss_releases_it(marked):
    option, pair = (
        "AllowDataLoss=true",
        dict(zip(("claim", "volume"), provisioned("ns", "data"), strict=True)),
    )
    pair |= {marked: annotated(pair[marked], sync_options=option)} if marked in pair else {}
    order = pruning([pair["claim"]], [REST], others=[pair["volume"]], options=[option] * (marked == "app"))
    assert order.deleted == order.lost == {CLAIM} and not order.plan.withheld


def test_a_claim_with_no_data_at_stake_is_simply_pruned():
    retained, volume = provisioned("ns", "data", "Retain")
    pod = edited(make.pod("ns", "p"), {"spec.volumes": [{"name": "tmp", "ephemeral": {}}]})
    scratch, its_volume = provisioned("ns", "p-tmp")
    old = [retained, make.claim("ns", "unbound", "none"), pod]
    order = pruning(old, [REST], others=[volume, live(scratch, owner=pod), its_volume])
    assert len(order.deleted) == 3 and not order.lost and not order.plan.withheld


def test_a_volume_that_cannot_be_read_may_hold_data():
    claim, _ = provisioned("ns", "data")
    unread = {(kinds.VOLUME, ""): "forbidden"}
    order = planned(Sync(app([REST]), prune=True), installed=[app([claim])], unread=unread)
    assert order.withheld_data == {CLAIM} and "may destroy" in order.kept[CLAIM]


@pytest.mark.parametrize("how", ["owner reference", "purge", "namespace"])
def test_a_stateful_set_stays_with_the_claims_that_would_go(how):
    home = "tenant" if how == "namespace" else "ns"
    workload = stateful_set(home)
    old = [workload, make.service(home, "other"), *([TENANT] if how == "namespace" else [])]
    others = claim_of_set(home, owner=workload if how == "owner reference" else None)
    options = ["Purge=true"] * (how == "purge")
    order = pruning(old, [REST], others=others, options=options)
    claims = {f"PersistentVolumeClaim/{home}/data-db-0"}
    assert (order.deleted, order.withheld_data) == ({f"Service/{home}/other"}, claims)
    assert pruning(old, [REST], others=others, options=[*options, "AllowDataLoss=true"]).lost == claims


def test_what_a_withheld_object_needs_stays_too_and_nothing_is_refused():
    controller = operator("db", namespace="ns")
    database = finalized(instance("db", "orders", namespace="ns", secretName="key"))
    claim, volume = provisioned("ns", "data")
    old = [*controller, database, make.secret("ns", "key"), make.config_map("ns", "unrelated")]
    order = pruning(old, [REST], others=[live(claim, owner=database), volume])
    assert order.deleted == {"ConfigMap/ns/unrelated"} and not order.plan.refusals
    assert "Widget/ns/orders" in order.kept["Deployment/ns/db"]


def test_a_deletion_takes_its_data_and_lists_that_first():
    claim, volume = provisioned("ns", "data")
    order = deletion([claim, REST], others=[volume])
    assert order.lost == {CLAIM} and CLAIM in order.deleted
    title, _, heading, first, *_ = plan_text.render(order.plan).splitlines()
    assert "2 to delete" in title and "Data that is destroyed" in heading and CLAIM in first


def test_a_child_application_stays_with_its_data_and_the_sibling_that_it_needs():
    children = [finalized(make.manifest("argoproj.io/v1alpha1", "Application", "ns", n)) for n in "abc"]
    a, b, _ = (kinds.APPLICATION.ref("ns", name) for name in "abc")
    below = {a: Child((ChildData(kinds.CLAIM.ref("ns", "data")),), needs=(b,))}
    installed = app([*children, REST])
    order = planned(Sync(app([REST]), prune=True), installed=[installed], children=below)
    assert (order.deleted, order.withheld_data) == ({"Application/ns/c"}, {CLAIM})
    assert planned(Delete(replace(installed, manifests=())), installed=[installed], children=below).lost == {
        CLAIM
    }
