"""What the planner keeps, and what it refuses."""

import pytest

from ebbtide.model import kinds
from ebbtide.model.app import Delete, Sync
from support import objects as make
from support.operators import instance, operator
from support.planning import annotated, app, deletion, finalized, live, planned, pruning

THEIRS = live(finalized(instance("op", "theirs", namespace="team")), manager="kubectl")


def test_a_controller_does_not_go_while_a_finalized_object_stays():
    (refusal,) = deletion(operator("op"), others=[THEIRS]).plan.refusals
    assert "Deployment/op/op" in refusal
    assert "Widget/team/theirs" in refusal


def test_an_object_with_no_finalizer_strands_nothing():
    assert not deletion(
        operator("op"), others=[live(instance("op", "theirs", namespace="team"))]
    ).plan.refusals


def test_stranding_can_be_allowed_and_is_then_a_warning():
    plan = deletion(operator("op"), others=[THEIRS], options=["AllowStranding=true"]).plan
    assert not plan.refusals
    assert any("Widget/team/theirs" in warning for warning in plan.warnings)


@pytest.mark.parametrize("group", ["op.example.com", "*"])
def test_foreign_and_wildcard_candidates_are_no_remaining_controller(group):
    other = [make.deployment("far", "x"), *make.grant("x", "far", "default", [make.rule(group, "*", "*")])]
    plan = deletion(operator("op"), others=[THEIRS, *map(live, other)]).plan
    assert "Widget/team/theirs" in plan.refusals[0]


def test_pruning_a_controllers_rights_strands_but_renaming_them_does_not():
    old = operator("op")
    bare = make.without(old, "ClusterRole", "ClusterRoleBinding")
    assert pruning(old, bare, others=[THEIRS]).plan.refusals
    renamed = make.grant("renamed", "op", "op", make.only(old, "ClusterRole")[0]["rules"])
    order = pruning(old, [*bare, *renamed], others=[THEIRS])
    assert not order.plan.refusals
    assert order.waits("delete ClusterRoleBinding/op", "create ClusterRoleBinding/renamed")


def test_credentials_that_a_staying_finalizer_reads_do_not_go():
    config = make.manifest("c.example.com/v1", "ProviderConfig", "team", "p", spec={"secretName": "ns/key"})
    bucket = make.manifest(
        "c.example.com/v1", "Bucket", "team", "b", spec={"providerConfigRef": {"name": "p"}}
    )
    order = pruning(
        [make.secret("ns", "key")],
        [make.config_map("ns", "c")],
        others=[live(config), live(finalized(bucket))],
    )
    assert "Bucket/team/b" in order.plan.refusals[0]


@pytest.mark.parametrize(
    ("content", "stranger"),
    [
        (live(make.config_map("op", "kube-root-ca.crt"), manager="kube-controller-manager"), False),
        (live(make.manifest("v1", "ServiceAccount", "op", "default")), False),
        (live(make.secret("op", "tls"), manager="op"), False),
        (live(make.secret("op", "tls"), manager="kubectl-create"), True),
        (live(make.secret("op", "tls"), manager="somebody"), True),
        (live(make.config_map("op", "beyond-its-rights"), manager="op"), True),
        (live(make.config_map("op", "empty")), True),
        (live(make.claim("op", "data", "c"), manager="kube-controller-manager"), True),
    ],
)
def test_what_counts_as_a_stranger(content, stranger):
    order = deletion(operator("op", webhook=True), others=[content])
    assert ("Namespace/op" in order.kept) is stranger
    assert "Deployment/op/op" in order.deleted
    assert (content["metadata"]["name"] in "".join(order.plan.closing_warnings)) is stranger
    assert (
        "Namespace/op"
        in deletion(operator("op", webhook=True), others=[content], options=["Purge=true"]).deleted
    )


def test_a_namespace_that_cannot_be_seen_into_is_not_deleted():
    installed = app([make.namespace_object("n")])
    order = planned(Delete(installed), installed=[installed], unread={(kinds.SECRET, "n"): "forbidden"})
    assert "could not be listed" in order.plan.steps[0].refusal


def test_a_namespace_that_another_app_declares_stays_until_both_go():
    one, two = (app([make.namespace_object("shared")], name) for name in ("one", "two"))
    assert "app ns/two" in planned(Delete(one), installed=[one, two]).kept["Namespace/shared"]
    assert planned(Delete(one), Delete(two), installed=[one, two]).deleted == {"Namespace/shared"}


def test_kubernetes_own_namespaces_stay():
    assert deletion([make.namespace_object("kube-system")]).deleted == set()


@pytest.mark.parametrize(
    "options", ["Delete=false", " delete = FALSE ", "Delete=flase", "Delte=false", "Delete"]
)
def test_delete_false_holds_however_it_is_typed(options):
    assert deletion([annotated(make.secret("ns", "s"), sync_options=options)]).deleted == set()


def test_what_a_kept_object_needs_is_kept_too():
    claim = annotated(make.claim("ns", "data", "", volumeName="v"), sync_options="Delete=false")
    assert deletion([claim, make.volume("v", "")]).deleted == set()


def test_an_owner_stays_for_a_child_that_is_to_stay():
    owner = make.config_map("ns", "owner")
    child = annotated(live(make.secret("ns", "child"), owner=owner), sync_options="Delete=false")
    assert deletion([owner, child]).deleted == set()


def test_a_copied_tracking_annotation_gives_no_ownership():
    copy = annotated(live(make.secret("ns", "copy")), tracking_id="ebbtide_ns_app:/Secret:ns/original")
    assert deletion([make.secret("ns", "original")], others=[copy]).deleted == {"Secret/ns/original"}


def test_an_object_that_moves_between_two_apps_of_one_plan_is_handed_over():
    config = make.config_map("ns", "moving")
    old, new = app([config], "old"), app([config], "new")
    assert "TakeOver" in planned(Sync(new), installed=[old]).plan.refusals[0]
    order = planned(Delete(old), Sync(new), installed=[old])
    assert (order.names, order.plan.refusals) == (["update ConfigMap/ns/moving"], ())


def test_an_empty_source_prunes_nothing_unasked():
    assert "--allow-empty" in pruning([make.secret("ns", "s")], []).plan.refusals[0]


def test_a_namespace_stays_for_a_claim_that_is_marked_to_stay_or_only_looks_like_the_apps():
    template = {"metadata": {"name": "data"}, "spec": {}}
    database = make.deployment("n", "db", kind="StatefulSet")
    database["spec"]["volumeClaimTemplates"] = [template]
    made = live(make.claim("n", "data-db-0", ""), manager="kube-controller-manager")
    made["metadata"]["labels"] = {"app": "db"}
    backup = live(make.claim("n", "data-db-20261224", ""), manager="kubectl")
    manifests = [make.namespace_object("n"), database]
    assert "Namespace/n" in deletion(manifests, others=[made]).deleted
    for staying in (annotated(made, sync_options="Delete=false"), backup):
        assert deletion(manifests, others=[staying]).deleted == {"StatefulSet/n/db"}


def test_a_volume_becomes_retain_before_its_claim_is_pruned():
    old, new = (make.volume("v", "", persistentVolumeReclaimPolicy=policy) for policy in ("Delete", "Retain"))
    order = pruning([old, make.claim("ns", "data", "", volumeName="v")], [new])
    assert order.waits("delete PersistentVolumeClaim/ns/data", "update PersistentVolume/v")


def test_renaming_many_controllers_costs_edges_in_proportion():
    def controllers(prefix, count):
        workloads = [make.deployment("ns", f"{prefix}{index}") for index in range(count)]
        return [*workloads, *make.grant("c", "ns", "default", [make.rule("", "secrets", "create")])]

    few, many = (pruning(controllers("old", count), controllers("new", count)) for count in (10, 40))
    assert many.waits("delete Deployment/ns/old0", "create Deployment/ns/new39")
    waits = [sum(len(step.after) for step in order.plan.steps) for order in (few, many)]
    assert waits[1] <= 4 * waits[0]


def test_a_refusal_has_a_code_an_object_and_an_app():
    plan = deletion(operator("op"), others=[THEIRS]).plan
    ((code, message, ref, app),) = plan.refused
    assert (code, ref.kind.name, (message,), (app,)) == ("stranding", "Deployment", plan.refusals, plan.apps)
    assert plan.to_dict()["refused"] == [
        {"code": "stranding", "message": message, "object": ref.to_dict(), "app": app}
    ]
