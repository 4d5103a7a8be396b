"""Which deletions are held, and which are not."""

import pytest

from ebbtide.model.objects import ref_of
from ebbtide.model.rules import Match, Rule, Target
from ebbtide.plan.holding.holds import Question
from support import objects as make
from support.operators import csi_driver, instance, operator
from support.planning import annotated, finalized, live, provisioned
from support.protecting import Judged

CONTROLLER = {"Deployment/op/op", "ServiceAccount/op/op", "ClusterRole/op", "ClusterRoleBinding/op"}


def widget(name="a", namespace="ns", **spec):
    return finalized(instance("op", name, namespace=namespace, **spec))


def protected(obj, value):
    return annotated(obj, extra={"ebbtide.dev/protect": value})


def pod_of(workload, **options):
    namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
    replica_set = make.deployment(namespace, f"{name}-1", kind="ReplicaSet", **options)
    return [
        live(replica_set, owner=workload),
        live(make.pod(namespace, f"{name}-1-a", **options), owner=replica_set),
    ]


def test_a_finalized_object_holds_its_controller_and_what_that_runs_with_and_nothing_else():
    manifests = operator("op", secrets=["key"], claims=["data"])
    parts = [make.secret("op", "key"), make.claim("op", "data", ""), make.secret("op", "other")]
    cluster = Judged.of(
        [*manifests, *parts, make.deployment("op", "ui")], [widget()], others=pod_of(manifests[-1])
    )
    assert cluster.held() == CONTROLLER | {"Namespace/op", "Secret/op/key", "PersistentVolumeClaim/op/data"}
    assert cluster.hold("Secret/op/key") == (
        "Secret/op/key is still needed, since Widget/ns/a is finalized by Deployment/op/op, "
        "which mounts Secret/op/key"
    )
    cluster.remove("Widget/ns/a")
    assert cluster.held() == set()
    assert set(map(str, cluster.doubted)) > CONTROLLER


def test_nothing_is_held_without_a_finalizer_or_on_a_guess():
    assert Judged.of(operator("op"), [instance("op", "a")]).held() == set()
    backup = [make.deployment("ns", "backup"), *make.grant("b", "ns", "default", [make.rule("*", "*", "*")])]
    assert Judged.of(backup, [widget()]).held() == set()


def test_an_operator_in_kube_system_is_protected_and_kubernetes_own_roles_are_not():
    manifests = operator("op", namespace="kube-system")
    make.only(manifests, "ClusterRole")[0]["metadata"]["labels"] = {
        "kubernetes.io/bootstrapping": "rbac-defaults"
    }
    held = Judged.of(manifests, [widget()]).held()
    assert held == {"Deployment/kube-system/op", "ServiceAccount/kube-system/op", "ClusterRoleBinding/op"}


def test_what_a_controller_calls_is_held():
    manifests = operator("op", config_maps=["settings"])
    store = [
        make.deployment("far", "db", secrets=["db"]),
        make.service("far", "db"),
        make.secret("far", "db"),
    ]
    cluster = Judged.of(
        [*manifests, make.config_map("op", "settings", store="db.far:5432")], store, [widget()]
    )
    assert {name for name in cluster.held() if "/far/" in name} == {
        "Deployment/far/db",
        "Service/far/db",
        "Secret/far/db",
    }


def test_what_a_finalized_object_refers_to_is_held_at_any_distance_and_so_is_its_crd():
    (definition,) = make.only(operator("op", kind="Account", cluster_scoped=True), "CustomResourceDefinition")
    account = instance(
        "op", "main", kind="Account", namespace="", secretRef={"name": "key", "namespace": "vault"}
    )
    cluster = Judged.of(
        [definition, account, make.secret("vault", "key"), make.namespace_object("vault")],
        [widget(accountRef={"name": "main"})],
    )
    assert cluster.held() == {"Account/main", "Secret/vault/key", "Namespace/vault", str(ref_of(definition))}


def test_a_holder_is_found_among_many_namesakes():
    innocent = [
        live(widget(f"z{number}", issuerRef={"kind": "Issuer", "name": "key"})) for number in range(100)
    ]
    cluster = Judged.of([make.secret("ns", "key"), widget(secretName="key")], others=innocent)
    assert "Widget/ns/a" in cluster.hold("Secret/ns/key")


def test_a_webhook_holds_its_backend_unless_it_fails_open_or_no_tool_will_delete_it():
    manifests = operator("op", webhook=True)
    (registration,) = make.only(manifests, "ValidatingWebhookConfiguration")
    rest = make.without(manifests, "ValidatingWebhookConfiguration")
    assert Judged.of(manifests).held() == {
        "Deployment/op/op",
        "Service/op/op",
        "ServiceAccount/op/op",
        "Namespace/op",
    }
    self_made = live(registration, manager="op")
    assert Judged.of(rest, others=[self_made]).held() == set()
    assert "Service/op/op" in Judged.of(rest, [widget()], others=[self_made]).held()
    registration["webhooks"][0]["failurePolicy"] = "Ignore"
    assert Judged.of(manifests).held() == set()


@pytest.mark.parametrize("policy", ["Delete", "Retain"])
def test_a_volume_that_is_to_be_deleted_holds_its_driver(policy):
    claim, volume = provisioned("ns", "data", policy)
    volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"] = "disks.example.com"
    cluster = Judged.of(csi_driver("disks"), [claim], others=[volume])
    assert bool(cluster.hold("Deployment/disks/disks")) is (policy == "Delete")
    assert cluster.hold("PersistentVolumeClaim/ns/data") is None


def test_needs_that_form_a_circle_hold_nothing():
    ring = [widget("a", widgetRef={"name": "b"}), widget("b", widgetRef={"name": "c"})]
    assert Judged.of([*ring, widget("c")]).held() == {"Widget/ns/b", "Widget/ns/c"}
    assert Judged.of([*ring, widget("c", widgetRef={"name": "a"})]).held() == set()


def test_a_finalizer_on_what_the_controller_runs_with_does_not_hold_the_controller():
    manifests = [
        finalized(obj, "op.example.com/held") if obj["kind"] == "Role" else obj
        for obj in operator("op", hold_rbac=True)
    ]
    assert Judged.of(manifests).held() == set()


def test_an_owner_is_not_held_by_what_goes_with_it_and_the_other_way_round():
    parent = widget("parent", secretName="made")
    child = live(widget("child", widgetRef={"name": "parent"}), owner=parent)
    assert Judged.of([parent], others=[child]).held() == set()
    assert Judged.of([parent], others=[live(make.secret("ns", "made"), owner=parent)]).held() == set()


def test_an_owner_is_held_for_what_would_go_with_it():
    owner = instance("other", "o", namespace="ns")
    cluster = Judged.of(
        [owner], [widget(secretName="made")], others=[live(make.secret("ns", "made"), owner=owner)]
    )
    assert cluster.held() == {"Secret/ns/made", "Widget/ns/o"}


def test_a_controllers_own_clean_up_passes():
    cluster = Judged.of(operator("op"), [widget(secretName="key"), make.secret("ns", "key")])
    assert cluster.hold("Secret/ns/key", "system:serviceaccount:ns:other")
    assert not cluster.hold("Secret/ns/key", "system:serviceaccount:op:op")


def test_only_the_last_copy_of_a_controller_is_held_even_before_the_cache_shows_the_first_gone():
    manifests = operator("op")
    copy = manifests[-1] | {"metadata": {"namespace": "op", "name": "op-2"}}
    cluster = Judged.of([*manifests, copy], [widget()])
    assert cluster.held() == CONTROLLER - {"Deployment/op/op"} | {"Namespace/op"}
    cluster.judge.let_through(Question(ref_of(copy), ""))
    assert cluster.hold("Deployment/op/op")


def test_an_upgrade_may_rename_a_role_and_drop_one_that_only_guards_metrics():
    rules = [make.rule("op.example.com", "widgets", "get list watch patch")]
    metrics = make.grant(
        "metrics", "op", "op", [make.rule("authentication.k8s.io", "tokenreviews", "create")]
    )
    leading = make.grant(
        "lead", "op", "op", [make.rule("coordination.k8s.io", "leases", "get update")], namespace="op"
    )
    cluster = Judged.of(
        [*operator("op"), *metrics, *leading, *make.grant("renamed", "op", "op", rules)], [widget()]
    )
    assert {name for name in cluster.held() if "Role" in name} == {"Role/op/lead", "RoleBinding/op/lead"}
    cluster.remove("ClusterRole/op")
    assert cluster.hold("ClusterRoleBinding/renamed")


def test_a_right_to_some_secrets_by_name_does_not_stand_in_for_the_right_to_another():
    def reading(name):
        return make.rule("", "secrets", "get") | {"resourceNames": [name]}

    wide = make.grant("wide", "op", "op", [reading("other")])
    narrow = make.grant("narrow", "op", "op", [reading("key")], namespace="op")
    assert Judged.of([*operator("op"), *wide, *narrow], [widget()]).hold("Role/op/narrow")


@pytest.mark.parametrize("named", [True, False])
def test_the_only_right_to_read_what_a_finalized_object_names_is_held_however_small_a_part_it_is(named):
    rules = [make.rule("op.example.com", "widgets", "get list watch patch"), make.rule("", "secrets", "get")]
    cluster = Judged.of(
        [*operator("op"), *make.grant("extra", "op", "op", rules)],
        [widget(**({"secretName": "key"} if named else {})), make.secret("ns", "key")],
    )
    assert bool(cluster.hold("ClusterRole/extra")) is named


def test_the_parts_of_an_aggregated_role_are_held():
    manifests = operator("op")
    (whole,) = make.only(manifests, "ClusterRole")
    part = whole | {"metadata": {"name": "part", "labels": {"of": "op"}}}
    whole["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {"of": "op"}}]}
    assert {"ClusterRole/op", "ClusterRole/part"} < Judged.of([*manifests, part], [widget()]).held()


def test_in_a_namespace_that_is_being_deleted_the_controllers_pods_and_lease_are_held_too():
    manifests = operator("op")
    lease = make.manifest(
        "coordination.k8s.io/v1", "Lease", "op", "lock", spec={"holderIdentity": "op-1-a_x"}
    )
    cluster = Judged.of([*manifests, widget(namespace="op")], others=[*pod_of(manifests[-1]), live(lease)])
    assert cluster.held() == CONTROLLER
    cluster.mark("Namespace/op")
    assert cluster.held() == CONTROLLER | {"Pod/op/op-1-a", "ReplicaSet/op/op-1", "Lease/op/lock"}


def test_a_namespace_may_start_to_go_once_its_holders_have_and_is_not_kept_by_one_that_stays():
    cluster = Judged.of(operator("op"), [widget(), make.namespace_object("ns")])
    assert cluster.hold("Namespace/op")
    cluster.mark("Namespace/ns")
    assert not cluster.hold("Namespace/op")
    cluster = Judged.of(operator("op"), [widget()])
    cluster.mark("Namespace/op")
    assert cluster.held() == {"ClusterRole/op", "ClusterRoleBinding/op"}


@pytest.mark.parametrize("value", ["false", " False "])
def test_an_object_can_say_that_it_is_to_be_let_through(value):
    manifests = [protected(obj, value) if obj["kind"] == "Deployment" else obj for obj in operator("op")]
    assert "Deployment/op/op" not in Judged.of(manifests, [widget()]).held()


@pytest.mark.parametrize("asking", ["Namespace", "ConfigMap", "Deployment", None])
def test_config_that_a_live_pod_uses_is_held_where_that_is_asked_for(asking):
    web = make.deployment("ns", "web", config_maps=["new"])
    manifests = [make.namespace_object("ns"), make.config_map("ns", "old"), make.config_map("ns", "new"), web]
    manifests = [protected(obj, "config") if obj["kind"] == asking else obj for obj in manifests]
    cluster = Judged.of(manifests, others=pod_of(web, config_maps=["old"]))
    assert cluster.held() == ({"ConfigMap/ns/old"} if asking else set())
    cluster.put(cluster.objects["Pod/ns/web-1-a"] | {"status": {"phase": "Succeeded"}})
    assert cluster.held() == set()


@pytest.mark.parametrize("order_only", [False, True])
def test_a_declared_rule_holds(order_only):
    rule = Rule(Match("Deployment", name="web"), needs=Target("Secret", name="vault"), order_only=order_only)
    cluster = Judged.of([make.deployment("ns", "web"), make.secret("ops", "vault")], rules=[rule])
    assert cluster.held() == (set() if order_only else {"Secret/ops/vault"})


def test_a_change_of_status_leaves_an_answer_standing():
    cluster = Judged.of(operator("op"), [widget()])
    assert cluster.hold("Deployment/op/op")
    cluster.put(cluster.objects["Widget/ns/a"] | {"status": {"ready": True}})
    assert cluster.doubted == []


def test_the_last_applied_annotation_of_a_secret_is_not_kept():
    secret = annotated(
        make.secret("ns", "key"), extra={"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    )
    assert "hunter2" not in str(Judged.of([], others=[live(secret)]).get(ref_of(secret)).decode())
