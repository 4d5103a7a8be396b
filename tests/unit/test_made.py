"""What a controller makes for an app's resource is the app's, with an owner reference or without."""

import pytest

from ebbtide.model.app import Delete, Sync
from ebbtide.model.finalizers import RESOURCES_FINALIZER
from ebbtide.model.objects import ref_of
from support import objects as make
from support.operators import instance, operator
from support.planning import annotated, app, deletion, finalized, live, planned, uid, written

WIDGET = instance("smith", "a", namespace="ns")
MANIFESTS = [*operator("smith"), WIDGET]


def part(name="p", namespace="ns", manager="smith", labels=None, **spec):
    obj = instance("smith", name, kind="Part", namespace=namespace, **spec)
    obj["metadata"]["labels"] = labels or {}
    return written(finalized(live(obj)), manager, "spec")


def reconciled(obj=WIDGET, **fields):
    return {str(ref_of(obj)): written(live(obj), "smith", "status") | fields}


def deleting(*others, manifests=MANIFESTS, edit=None, options=()):
    installed = app(manifests, options=options)
    return planned(Delete(installed), installed=[installed], others=others, edit=edit or reconciled())


@pytest.mark.parametrize(
    ("made", "status"),
    [
        (part(widgetRef={"name": "a"}), {}),
        (part(namespace="far", widgetName="a", widgetNamespace="ns"), {}),
        (part(claimRef={"name": "a", "uid": uid(WIDGET)}), {}),
        (part(labels={"smith.example.com/owning-widget": "a"}), {}),
        (part("a-part-1"), {}),
        (part("ns-a", namespace="far"), {}),
        (part(), {"part": "ns/p"}),
        (part(manager="smith-parts-loop", widgetRef={"name": "a"}), {}),
    ],
)
def test_it_is_awaited_and_strands_nothing(made, status):
    order = deleting(made, edit=reconciled(status=status))
    assert not order.plan.refusals
    assert order.waits("delete Deployment/smith/smith", f"await gone {ref_of(made)}")
    assert order.waits(f"await gone {ref_of(made)}", "delete Widget/ns/a")


def test_a_back_reference_counts_where_the_controller_is_out_of_sight():
    made = part(
        namespace="", manager="darkroom", widgetRef={"kind": "Widget", "namespace": "ns", "name": "a"}
    )
    order = deletion([WIDGET], others=[made])
    assert not order.plan.refusals
    assert "await gone Part/p" in order.names


@pytest.mark.parametrize("manager", ["kubectl-create", "portal", "kustomize-controller"])
def test_a_user_of_the_resource_is_not_made_for_it(manager):
    (refusal,) = deleting(part(manager=manager, widgetRef={"name": "a"})).plan.refusals
    assert "removing Widget/ns/a would strand Part/ns/p" in refusal


def test_what_was_made_for_a_resource_that_stays_still_needs_what_it_refers_to():
    other = instance("smith", "b", namespace="ns")
    made = part(labels={"smith.example.com/widget": "b"}, widgetRef={"name": "a"})
    assert "would strand Part/ns/p" in deleting(live(other), made).plan.refusals[0]


def test_the_longer_of_two_names_is_the_one_that_it_is_named_after():
    order = deleting(live(instance("smith", "a-prod", namespace="ns")), part("a-prod-part"))
    assert "await gone Part/ns/a-prod-part" not in order.names


def test_what_says_that_it_is_retained_is_neither_awaited_nor_stranded():
    order = deleting(part(widgetRef={"name": "a"}, deletionPolicy="Retain"))
    assert not order.plan.refusals
    assert not [name for name in order.names if "Part" in name]


def test_it_keeps_no_namespace_and_goes_before_its_controller():
    secret = written(live(make.secret("ns", "a-token")), "smith-tokens", "data")
    order = deleting(part("a-part"), secret, manifests=[*MANIFESTS, make.namespace_object("ns")])
    assert order.waits("delete Deployment/smith/smith", "delete Part/ns/a-part")
    assert order.waits("delete Namespace/ns", "delete Part/ns/a-part")
    assert order.swept == {"Secret/ns/a-token"}


@pytest.mark.parametrize("group", ["cert-manager.io", "seals.example.com"])
@pytest.mark.parametrize("person", [False, True])
def test_a_secret_that_a_resource_names_is_its_own_unless_a_person_wrote_it(group, person):
    certificate = make.manifest(f"{group}/v1", "Certificate", "ns", "web", spec={"secretName": "tls"})
    manager = "kubectl-create" if person else f"{group.partition('.')[0]}-issuing"
    secret = written(live(make.secret("ns", "tls")), manager, "data")
    order = deletion([make.namespace_object("ns"), certificate], others=[secret])
    assert ("Namespace/ns" in order.kept) is person


@pytest.mark.parametrize(
    ("manager", "kept"), [("web", False), ("kube-webhook-certgen", False), ("portal", True)]
)
def test_config_that_a_hook_generated_keeps_no_namespace(manager, kept):
    web = [
        make.deployment("ns", "web", secrets=["tls"]),
        *make.grant("w", "ns", "default", [make.rule("", "pods", "get")]),
    ]
    order = deletion(
        [make.namespace_object("ns"), *web], others=[live(make.secret("ns", "tls"), manager=manager)]
    )
    assert ("Namespace/ns" in order.kept) is kept


def test_a_claim_is_never_taken_on_such_evidence():
    claim = written(live(make.claim("ns", "a-data", "")), "smith", "spec")
    assert "Namespace/ns" in deleting(claim, manifests=[*MANIFESTS, make.namespace_object("ns")]).kept


def application(name, *, cascades=True):
    spec = {"destination": {"server": "https://kubernetes.default.svc"}}
    obj = make.manifest("argoproj.io/v1alpha1", "Application", "argocd", name, spec=spec)
    return finalized(obj, RESOURCES_FINALIZER) if cascades else obj


def tracked(obj, instance):
    return live(annotated(obj, tracking_id=f"{instance}:{ref_of(obj).key}"))


@pytest.mark.parametrize("cascades", [True, False])
def test_what_the_apps_own_application_tracks_is_awaited_at_any_depth(cascades):
    argo = [
        make.deployment("argocd", "argocd-application-controller", account="c"),
        *make.grant("c", "argocd", "c", [make.rule("argoproj.io", "applications", "watch patch")]),
        make.namespace_object("argocd"),
    ]
    others = [tracked(application("child"), "parent"), tracked(application("grandchild"), "argocd_child")]
    order = deletion([*argo, application("parent", cascades=cascades)], others=others)
    assert bool(order.plan.refusals) is not cascades
    if cascades:
        assert "Namespace/argocd" in order.deleted
        assert order.waits(
            "delete Deployment/argocd/argocd-application-controller", "delete Application/argocd/grandchild"
        )


def owned(obj, owner, **more):
    obj = live(obj, owner=owner)
    obj["metadata"]["ownerReferences"][0] |= more
    return obj


SECRET, TEMPLATE = make.secret("ns", "a-key"), instance("smith", "t", kind="Template", namespace="ns")


@pytest.mark.parametrize(
    ("old", "now", "released"),
    [
        (SECRET, owned(SECRET, WIDGET, controller=True), True),
        (SECRET, written(owned(SECRET, WIDGET), "anything", "data"), True),
        (SECRET, written(live(SECRET), "smith", "data"), True),
        (SECRET, written(live(SECRET), "rotator", "data"), False),
        (SECRET, live(SECRET), False),
        (TEMPLATE, owned(TEMPLATE, WIDGET), False),
    ],
)
def test_what_has_left_the_source_is_released_if_a_controller_has_taken_it_over(old, now, released):
    name, edit = str(ref_of(old)), reconciled() | {str(ref_of(old)): now}
    order = planned(Sync(app(MANIFESTS), prune=True), installed=[app([*MANIFESTS, old])], edit=edit)
    assert (name in order.deleted) is not released
    assert (f"release {name}" in order.names) is released
