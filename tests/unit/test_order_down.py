"""The order in which the planner takes things away."""

import pytest

from ebbtide.model.app import Delete
from ebbtide.model.rules import Match, Rule, Target
from support import objects as make
from support.operators import csi_driver, instance, load_balancer, operator
from support.planning import annotated, app, deletion, finalized, live, planned, uid

OPERATOR = "delete Deployment/op/op"
WIDGET = "delete Widget/op/a"


def custom(kind, name, /, namespace="ns", group="cloud.example.com", **spec):
    return make.manifest(f"{group}/v1", kind, namespace, name, spec=spec)


def test_an_operator_outlives_its_resources_and_what_it_runs_with_outlives_it():
    order = deletion([*operator("op"), finalized(instance("op", "a"))])
    assert order.waits(OPERATOR, WIDGET)
    for held in ("ServiceAccount/op/op", "ClusterRoleBinding/op", "ClusterRole/op", "Namespace/op"):
        assert order.waits(f"delete {held}", OPERATOR)
    assert "CustomResourceDefinition/widgets.op.example.com" in order.kept


def test_unrelated_objects_wait_for_nothing():
    order = deletion([*operator("op"), make.config_map("ns", "other"), finalized(instance("op", "a"))])
    assert order.before("delete ConfigMap/ns/other") == set() == order.before(WIDGET)


def test_a_built_in_object_needs_a_controller_only_once_it_has_a_finalizer():
    writer = [
        make.deployment("ns", "writer"),
        *make.grant("w", "ns", "default", [make.rule("", "configmaps", "watch update")]),
    ]
    config = make.config_map("ns", "c")
    assert deletion([*writer, finalized(config)]).waits(
        "delete Deployment/ns/writer", "delete ConfigMap/ns/c"
    )
    assert deletion([*writer, config]).before("delete Deployment/ns/writer") == set()


@pytest.mark.parametrize(
    ("rule", "namespace", "counts"),
    [
        (make.rule("g.example.com", "things", "watch update"), "", True),
        (make.rule("g.example.com", "*", "*"), "", True),
        (make.rule("g.example.com", "things things/status", "watch patch"), "ns", True),
        (make.rule("*", "*", "*"), "", True),
        (make.rule("g.example.com", "things", "watch update"), "elsewhere", False),
        (make.rule("g.example.com", "things", "get list watch"), "", False),
        (make.rule("g.example.com", "things", "update"), "", True),
        (make.rule("g.example.com", "things", "watch update") | {"resourceNames": ["t"]}, "", True),
        (make.rule("g.example.com", "things", "watch update") | {"resourceNames": ["other"]}, "", False),
    ],
)
def test_which_rights_make_a_controller(rule, namespace, counts):
    thing = finalized(custom("Thing", "t", group="g.example.com"))
    order = deletion(
        [thing, make.deployment("ns", "c"), *make.grant("c", "ns", "default", [rule], namespace=namespace)]
    )
    assert order.waits("delete Deployment/ns/c", "delete Thing/ns/t") is counts


def test_aggregated_roles_count_and_outlive_the_controller():
    whole, binding = make.grant("whole", "ns", "default", [])
    whole["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}
    part = make.grant("part", "", "", [make.rule("cloud.example.com", "things", "watch update")])[0]
    part["metadata"]["labels"] = {"part": "yes"}
    order = deletion([whole, binding, part, make.deployment("ns", "c"), finalized(custom("Thing", "t"))])
    assert order.waits("delete Deployment/ns/c", "delete Thing/ns/t")
    assert order.waits("delete ClusterRole/part", "delete Deployment/ns/c")


def test_a_wildcard_is_ignored_where_a_controller_names_the_group():
    admin = [
        make.deployment("ns", "admin"),
        *make.grant("admin", "ns", "default", [make.rule("*", "*", "*")]),
    ]
    apps = [app([*operator("op"), finalized(instance("op", "a"))]), app(admin, "admin")]
    order = planned(*map(Delete, apps), installed=apps)
    assert not order.waits("delete Deployment/ns/admin", WIDGET)


@pytest.mark.parametrize(
    ("spec", "target"),
    [
        ({"providerConfigRef": {"name": "x"}}, custom("ProviderConfig", "x")),
        ({"issuerRef": {"name": "x"}}, custom("ClusterIssuer", "x", "")),
        ({"source": {"kind": "Repository", "name": "x"}}, custom("Repository", "x")),
        ({"cluster": {"name": "x"}}, custom("Cluster", "x")),
        ({"deep": [{"tlsSecretName": "x"}]}, make.secret("ns", "x")),
        ({"existingSecret": "x"}, make.secret("ns", "x")),
        ({"secrets": ["x"]}, make.secret("ns", "x")),
        ({"password": {"name": "x", "key": "k"}}, make.secret("ns", "x")),
        ({"credentialsRef": {"name": "x", "namespace": "far"}}, make.secret("far", "x")),
        ({"secretName": "far/x"}, make.secret("far", "x")),
        ({"configMapKeyRef": {"name": "x", "key": "k"}}, make.config_map("ns", "x")),
    ],
)
def test_references_follow_the_naming_conventions(spec, target):
    order = deletion([custom("Thing", "t", **spec), target])
    (other,) = set(order.names) - {"delete Thing/ns/t"}
    assert order.waits(other, "delete Thing/ns/t")


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "x"},
        {"hostname": "x"},
        {"ignoreDifferences": [{"kind": "Secret", "name": "x"}]},
        {"ports": [{"name": "x"}]},
        {"configMapRef": {"name": "x"}},
        {"scaleTargetRef": {"name": "x"}},
        {"backendRefs": [{"name": "x"}]},
        {"authRef": {"name": "x", "resource": "services"}},
    ],
)
def test_a_name_that_merely_matches_is_no_reference(spec):
    assert (
        deletion([custom("Thing", "t", **spec), make.secret("ns", "x")]).before("delete Secret/ns/x") == set()
    )


def test_a_reference_picks_the_closest_group_among_namesakes():
    bucket = custom("Bucket", "b", group="s3.aws.example.com", providerConfigRef={"name": "default"})
    configs = [custom("ProviderConfig", "default", group=f"{cloud}.example.com") for cloud in ("aws", "gcp")]
    waiting = [step.ref.kind.group for step in deletion([bucket, *configs]).plan.steps if step.after]
    assert waiting == ["aws.example.com"]


def test_clean_up_is_followed_through_an_object_that_stays():
    bucket = finalized(custom("Bucket", "b", providerConfigRef={"name": "p"}))
    staying = live(custom("ProviderConfig", "p", secretRef={"name": "key"}))
    order = deletion([bucket, make.secret("ns", "key")], others=[staying], options=["AllowStranding=true"])
    assert order.waits("delete Secret/ns/key", "delete Bucket/ns/b")


def test_pod_claim_volume_class():
    stored = [make.storage_class("c"), make.volume("v", "c"), make.claim("ns", "data", "c", volumeName="v")]
    order = deletion([*stored, make.deployment("ns", "web", claims=["data"])])
    assert order.names == [
        "delete Deployment/ns/web",
        "delete PersistentVolumeClaim/ns/data",
        "delete PersistentVolume/v",
        "delete StorageClass/c",
    ]


def test_a_driver_waits_for_the_volume_that_it_must_delete():
    claim = make.claim("ns", "data", "csi", volumeName="v")
    volume = make.volume("v", "csi", persistentVolumeReclaimPolicy="Delete")
    volume["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "csi"}
    volume["spec"]["claimRef"] = {"namespace": "ns", "name": "data", "uid": uid(claim)}
    order = deletion([*csi_driver("csi"), claim], others=[live(volume)])
    assert order.waits("delete Deployment/csi/csi", "await gone PersistentVolume/v")
    assert "PersistentVolume/v" not in order.deleted


def test_a_child_in_no_manifest_keeps_its_own_operator_alive():
    parent = instance("one", "a")
    child = live(finalized(instance("two", "child", kind="Gadget", namespace="one")), owner=parent)
    order = deletion([*operator("one"), *operator("two", kind="Gadget"), parent], others=[child])
    assert order.waits("delete Gadget/one/child", "delete Widget/one/a")
    assert order.waits("delete Deployment/two/two", "delete Gadget/one/child")
    assert "Gadget/one/child" not in order.deleted


def test_a_loop_of_owners_still_has_a_root():
    one, two = make.config_map("ns", "one"), make.config_map("ns", "two")
    order = deletion([live(one, owner=two), live(two, owner=one)])
    assert len(order.deleted) == 1
    assert {"delete ConfigMap/ns/one", "delete ConfigMap/ns/two"} <= set(order.names)


def test_a_webhook_goes_before_its_backend():
    order = deletion(operator("op", webhook=True))
    for backend in (OPERATOR, "delete Service/op/op"):
        assert order.waits(backend, "delete ValidatingWebhookConfiguration/widgets.op.example.com")


def test_waves_run_backwards_through_one_barrier_each():
    configs = [
        annotated(make.config_map("ns", f"c{w}-{i}"), sync_wave=w) for w in (0, 1, 5) for i in range(20)
    ]
    order = deletion(configs)
    assert order.waits("delete ConfigMap/ns/c0-0", "delete ConfigMap/ns/c1-19")
    assert order.waits("delete ConfigMap/ns/c1-0", "delete ConfigMap/ns/c5-19")
    assert sum(len(step.after) for step in order.plan.steps) <= 2 * len(configs)


def test_a_hard_need_beats_waves_and_the_plan_says_so():
    late_operator = [annotated(obj, sync_wave=1) for obj in operator("op")]
    order = deletion(
        [*late_operator, finalized(instance("op", "a")), annotated(make.secret("ns", "s"), sync_wave=1)]
    )
    assert order.waits(OPERATOR, WIDGET)
    assert order.waits(WIDGET, "delete Secret/ns/s")
    assert any("Deployment/op/op goes in wave 0, not 1" in note for note in order.plan.notes)


def test_waves_beat_a_soft_need():
    order = deletion([annotated(make.service("ns", "web"), sync_wave=1), make.deployment("ns", "web")])
    assert order.waits("delete Deployment/ns/web", "delete Service/ns/web")


def test_a_rule_that_names_two_kinds_beats_inference():
    rule = Rule(Match("Deployment"), needs=Target("Widget"))
    order = deletion([*operator("op"), finalized(instance("op", "a"))], rules=[rule])
    assert order.waits(WIDGET, OPERATOR)
    assert any("cycle" in warning for warning in order.plan.warnings)


def test_delete_after_orders_deletion():
    last = annotated(
        make.config_map("ns", "a"), extra={"ebbtide.dev/delete-after": " /namespaces/ns/Secret/z "}
    )
    assert deletion([last, make.secret("ns", "z")]).waits("delete ConfigMap/ns/a", "delete Secret/ns/z")


def test_a_cycle_of_references_is_broken_with_a_note():
    order = deletion(
        [custom("Thing", "a", thingRef={"name": "b"}), custom("Thing", "b", thingRef={"name": "a"})]
    )
    assert len(order.deleted) == 2
    assert any("to break a cycle" in note for note in order.plan.notes)


def test_needs_reach_across_apps_in_both_directions():
    one = app([*load_balancer("lb"), finalized(instance("op", "a", namespace="ns"))], "one")
    two = app([*operator("op"), finalized(make.ingress("ns", "web", "lb"))], "two")
    order = planned(Delete(one), Delete(two), installed=[one, two])
    assert order.waits(OPERATOR, "delete Widget/ns/a")
    assert order.waits("delete Deployment/lb/lb", "delete Ingress/ns/web")
    assert not order.plan.refusals


def test_the_namespace_with_the_record_goes_last_of_all():
    order = deletion(operator("op"), namespace="op")
    assert order.before("delete Namespace/op") == set(order.names) - {"delete Namespace/op"}


SHIPPED = {
    "strimzi": (
        custom("KafkaTopic", "first", group="kafka.strimzi.io")
        | {"metadata": {"name": "first", "namespace": "ns", "labels": {"strimzi.io/cluster": "then"}}},
        custom("Kafka", "then", group="kafka.strimzi.io"),
    ),
    "keycloak": (
        custom("KeycloakClient", "first", group="keycloak.org", realmSelector={"matchLabels": {}}),
        custom("KeycloakRealm", "then", group="keycloak.org"),
    ),
    "crossplane": (
        finalized(custom("Bucket", "first"), "finalizer.managedresource.crossplane.io"),
        custom("Provider", "then", group="pkg.crossplane.io"),
    ),
    "rook": (
        make.volume("first", "c", csi={"driver": "rook-ceph.rbd.csi.ceph.com"}),
        custom("CephCluster", "then", group="ceph.rook.io"),
    ),
    "argo-cd": (
        custom("Application", "first", group="argoproj.io", project="then"),
        custom("AppProject", "then", group="argoproj.io"),
    ),
    "cert-manager": (
        make.deployment("ns", "first", secrets=["tls"]),
        custom("Certificate", "then", group="cert-manager.io", secretName="tls"),
    ),
}


@pytest.mark.parametrize("product", SHIPPED)
def test_shipped_rules(product):
    first, then = deletion(SHIPPED[product]).plan.steps
    assert (first.ref.name, then.ref.name) == ("first", "then")
    assert [wait.rule for wait in then.after] in (["rule"], ["maker"])


def test_what_a_rule_leaves_alone_goes_with_its_namespace():
    order = deletion([make.namespace_object("lh"), custom("Setting", "s", "lh", group="longhorn.io")])
    assert (order.deleted, order.swept) == ({"Namespace/lh"}, {"Setting/lh/s"})


def test_what_only_another_deletion_releases_goes_together_with_it():
    held = finalized(make.secret("ns", "mon"), "ceph.rook.io/disaster-protection")
    order = deletion([held, custom("CephCluster", "c", group="ceph.rook.io", secretName="mon")])
    assert order.before("delete Secret/ns/mon") == set() == order.before("delete CephCluster/ns/c")
