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


def test_nothing_is_deleted_or_refused_for_the_sake_of_what_may_stay():
    stateful_set = written(
        live(make.deployment("ns", "a-db", kind="StatefulSet", account="a-db")), "smith", "spec"
    )
    stateful_set["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    claim = make.claim("ns", "data-a-db-0", "")
    claim["metadata"]["labels"] = {"app": "a-db"}
    hook = {"name": "a.b.c", "clientConfig": {"service": {"namespace": "ns", "name": "a-db"}}}
    others = [
        stateful_set,
        live(make.pod("ns", "a-db-0"), owner=stateful_set),
        live(claim),
        written(live(make.service("ns", "a-db")), "smith", "spec"),
        live(
            make.manifest(
                "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "w", webhooks=[hook]
            )
        ),
    ]
    installed = app([WIDGET], options=["Purge=true"])
    order = planned(Delete(installed), installed=[installed], others=others, edit=reconciled())
    assert [name for name in order.names if not name.startswith("await gone")] == ["delete Widget/ns/a"]
    assert all(step.seconds for step in order.plan.steps if step.ref.name in ("a-db", "a-db-0"))
    assert not order.plan.refusals


@pytest.mark.parametrize(
    ("stranger", "widget"),
    [
        (written(live(make.secret("ns", "a-signing-key")), "manager", "data"), {}),
        (written(live(make.manifest("other.io/v1", "Copy", "ns", "a-1")), "widget-export-tool", "spec"), {}),
        (
            written(
                finalized(live(instance("smith", "a-1", kind="WidgetBackup", namespace="ns"))),
                "smith",
                "spec",
            ),
            {},
        ),
        (part("a-part", manager="smith-applier"), {"spec": {"prune": False}}),
    ],
    ids=["an untelling manager", "another program", "a backup", "one that is to be left"],
)
def test_a_likeness_of_names_does_not_take_a_stranger_along(stranger, widget):
    edit = {"Widget/ns/a": written(reconciled()["Widget/ns/a"], "manager", "status") | widget}
    assert (
        "Namespace/ns" in deleting(stranger, manifests=[WIDGET, make.namespace_object("ns")], edit=edit).kept
    )


def test_what_the_pods_of_a_made_workload_make_keeps_no_namespace():
    made = [
        written(live(make.deployment("ns", "a")), "smith", "spec"),
        written(live(make.service("ns", "a-config")), "Elector", "spec"),
    ]
    for obj in made:
        obj["metadata"]["labels"] = {"cluster": "a"}
    assert "Namespace/ns" in deleting(*made, manifests=[WIDGET, make.namespace_object("ns")]).deleted


@pytest.mark.parametrize("manager", ["helm-operator", "helm-controller"])
def test_the_lease_of_a_deployment_tool_keeps_no_namespace_of_its_own(manager):
    leading = make.grant("a", "ns", "default", [make.rule("coordination.k8s.io", "leases", "*")])
    lease = live(make.manifest("coordination.k8s.io/v1", "Lease", "ns", "lead"), manager=manager)
    assert (
        "Namespace/ns"
        in deletion(
            [make.namespace_object("ns"), make.deployment("ns", manager), *leading], others=[lease]
        ).deleted
    )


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
GRANT = instance("smith", "g", kind="Grant", namespace="ns", widgetRef={"name": "a"})


@pytest.mark.parametrize(
    ("old", "now", "released"),
    [
        (SECRET, owned(SECRET, WIDGET, controller=True), True),
        (SECRET, written(owned(SECRET, WIDGET), "anything", "data"), True),
        (SECRET, written(live(SECRET), "smith", "data"), True),
        (SECRET, written(live(SECRET), "rotator", "data"), False),
        (SECRET, live(SECRET), False),
        (TEMPLATE, owned(TEMPLATE, WIDGET), False),
        (TEMPLATE, owned(TEMPLATE, WIDGET, controller=True), True),
        (GRANT, owned(GRANT, WIDGET, controller=True), False),
    ],
)
def test_what_has_left_the_source_is_released_if_a_controller_has_taken_it_over(old, now, released):
    name, edit = str(ref_of(old)), reconciled() | {str(ref_of(old)): now}
    order = planned(Sync(app(MANIFESTS), prune=True), installed=[app([*MANIFESTS, old])], edit=edit)
    assert (name in order.deleted) is not released
    assert (f"release {name}" in order.names) is released
