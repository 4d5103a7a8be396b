"""What a deletion takes along, and what a held workload keeps with it."""

import pytest

from ebbtide.model.objects import ref_of
from ebbtide.model.rules import Match, Rule, Target
from ebbtide.plan.holding.holds import Question
from support import objects as make
from support.operators import csi_driver, instance, operator
from support.planning import finalized, live, provisioned
from support.protecting import Judged


def widget(name="a", **spec):
    return finalized(instance("op", name, namespace="ns", **spec))


def test_an_object_goes_along_only_with_its_last_owner_and_not_as_an_orphan():
    old, new, secret = make.config_map("ns", "old"), make.config_map("ns", "new"), make.secret("ns", "key")
    owned = live(secret, owner=old)
    owned["metadata"]["ownerReferences"] += live(secret, owner=new)["metadata"]["ownerReferences"]
    cluster = Judged.of([widget(secretName="key")], others=[live(old), live(new), owned])
    assert not cluster.hold("ConfigMap/ns/old")
    cluster.remove("ConfigMap/ns/old")
    assert cluster.hold("ConfigMap/ns/new")
    assert not cluster.judge.hold_on(Question(ref_of(new), orphans=True))


def test_a_crd_is_held_while_one_of_its_objects_needs_another():
    crd = "CustomResourceDefinition/widgets.op.example.com"
    parents = [widget(f"parent{number}") for number in range(30)]
    children = [
        live(widget(f"child{n}", widgetRef={"name": f"parent{n}"}), owner=p) for n, p in enumerate(parents)
    ]
    others = [*map(live, parents), *children]
    cluster = Judged.of(operator("op"), [widget(), widget("b", widgetRef={"name": "a"})], others=others)
    assert "Widget/ns/b refers to Widget/ns/a" in cluster.hold(crd)
    cluster.remove("Widget/ns/b")
    assert not cluster.hold(crd)


@pytest.mark.parametrize(("claimed_in", "held"), [("disks", False), ("ns", True)])
def test_a_volume_goes_with_its_claims_namespace_and_then_holds_its_driver_there(claimed_in, held):
    claim, volume = provisioned(claimed_in, "data")
    volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"] = "disks.example.com"
    cluster = Judged.of(csi_driver("disks"), [claim], others=[volume])
    assert bool(cluster.hold("Namespace/disks")) is held
    cluster.mark("Namespace/disks")
    assert bool(cluster.hold("Deployment/disks/disks")) is not held
    cluster.remove(f"PersistentVolumeClaim/{claimed_in}/data")
    assert cluster.hold("Deployment/disks/disks")


def test_a_stateful_controller_keeps_the_claims_of_its_replicas():
    manifests = operator("op")
    manifests[-1]["kind"] = "StatefulSet"
    manifests[-1]["spec"] |= {"replicas": 1, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    claims = [live(make.claim("op", f"data-op-{ordinal}", "")) for ordinal in (0, 1)]
    held = Judged.of(manifests, [widget()], others=claims).held()
    assert [name for name in held if "Claim" in name] == ["PersistentVolumeClaim/op/data-op-0"]


def test_a_workload_that_a_rule_holds_keeps_its_storage():
    rule = Rule(Match("Deployment", name="web"), needs=Target("Deployment", name="db"))
    storage = [make.claim("ns", "data", "", volumeName="disk"), make.volume("disk", "")]
    workloads = [make.deployment("ns", "web"), make.deployment("ns", "db", claims=["data"])]
    held = Judged.of([*workloads, *storage], rules=[rule]).held()
    assert held == {"Deployment/ns/db", "PersistentVolumeClaim/ns/data", "PersistentVolume/disk"}


def test_a_rule_can_keep_to_each_objects_namespace():
    db = Target("Deployment", name="db", namespace_from="metadata.namespace")
    workloads = [make.deployment("a", "web"), make.deployment("a", "db"), make.deployment("b", "db")]
    held = Judged.of(workloads, rules=[Rule(Match("Deployment", name="web"), needs=db)]).held()
    assert held == {"Deployment/a/db"}


def test_the_one_object_that_a_rule_ties_to_a_name_is_found_among_many():
    def application(name, project):
        made = make.manifest("argoproj.io/v1alpha1", "Application", "argocd", name, spec={"project": project})
        return live(finalized(made, "resources-finalizer.argocd.argoproj.io"))

    projects = [
        make.manifest("argoproj.io/v1alpha1", "AppProject", "argocd", name) for name in ("rare", "idle")
    ]
    many = [application(f"b{number}", "default") for number in range(300)]
    cluster = Judged.of(projects, others=[application("a", "rare"), *many])
    assert "Application/argocd/a " in cluster.hold("AppProject/argocd/rare")
    assert not cluster.hold("AppProject/argocd/idle")


@pytest.mark.parametrize(
    ("spec", "held"),
    [
        ({"chart": {}, "values": {"tls": {"secretName": "key"}}}, False),
        ({"values": {"secretName": "key"}}, True),
        ({"source": {"helm": {"valuesObject": {"secretName": "key"}}}}, False),
        (
            {"chart": {}, "values": {"secretName": "key"}, "valuesFrom": [{"kind": "Secret", "name": "key"}]},
            True,
        ),
    ],
)
def test_what_a_charts_values_name_is_not_held_for_its_installer(spec, held):
    assert bool(Judged.of([widget(**spec), make.secret("ns", "key")]).hold("Secret/ns/key")) is held
