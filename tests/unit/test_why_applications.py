"""Applications, sets, projects and cluster Secrets that wait."""

import pytest

from ebbtide.argo.application import PRE_DELETE_FINALIZER, RESOURCES_FINALIZER
from ebbtide.argo.install import manifests as installation
from support.objects import config_map, deployment, grant, manifest, only, rule, secret, without
from support.planning import annotated
from support.why import ago, deleted, label, owned, running, why

API = "argoproj.io/v1alpha1"
PROJECT = manifest(API, "AppProject", "argocd", "default")
EBBTIDE = running(without(installation(), "CustomResourceDefinition"))
ARGO_CD = running(
    [
        PROJECT,
        manifest("v1", "ServiceAccount", "argocd", "argo"),
        *grant("argo", "argocd", "argo", [rule("*", "*", "*")]),
        deployment("argocd", "argocd-application-controller", kind="StatefulSet", account="argo"),
        deployment("argocd", "argocd-applicationset-controller", account="argo"),
    ]
)
ARGO, ARGO_SETS = map(label, ARGO_CD[-2:])
STOPPED = ARGO_CD[-2] | {"spec": ARGO_CD[-2]["spec"] | {"replicas": 0}}
HELD = deleted(annotated(config_map("shop", "held"), tracking_id="shop:/ConfigMap:shop/held"), "other.org/x")


def application(
    name="shop", *, seconds=10, server="https://kubernetes.default.svc", namespace="argocd", **status
):
    spec = {"project": "default", "destination": {"server": server}}
    obj = manifest(API, "Application", namespace, name, spec=spec, status=status)
    return deleted(obj, RESOURCES_FINALIZER, seconds=seconds)


def says(kind, message):
    return {"conditions": [{"type": kind, "message": message}]}


@pytest.mark.parametrize(
    ("subject", "manifests", "root", "command"),
    [
        (application(), ARGO_CD, ("working", ARGO), "logs"),
        (application(seconds=300), ARGO_CD, ("overlooked", ARGO), "argocd.argoproj.io/refresh=normal"),
        (
            application(seconds=300, **says("DeletionInProgress", "a hook")),
            ARGO_CD,
            ("working", ARGO),
            "logs",
        ),
        (application(seconds=300, namespace="team"), ARGO_CD, ("overlooked", ARGO), "-n team"),
        (application(), [PROJECT], ("controller-gone",), "patch"),
        (application(reconciledAt=ago(600)), [PROJECT], ("controller-gone",), "patch"),
        (application(), [*ARGO_CD, STOPPED], ("scaled-to-zero", ARGO), "scale"),
        (
            application(),
            [*ARGO_CD, STOPPED, *EBBTIDE],
            ("working", "Deployment/argocd/ebbtide-controller"),
            "logs",
        ),
        (application(), without(ARGO_CD, "ClusterRoleBinding"), ("no-rights", ARGO), "create"),
        (
            application(),
            [*without(ARGO_CD, "AppProject"), manifest(API, "AppProject", "x", "x")],
            ("missing", label(PROJECT)),
            "patch",
        ),
        (application(**says("DeletionError", "would strand")), ARGO_CD, ("refused",), "ebbtide app get shop"),
        (
            application(resources=[{"requiresDeletionConfirmation": True}]),
            ARGO_CD,
            ("refused",),
            "confirm-deletion",
        ),
        (application(operationState={"phase": "Running"}), ARGO_CD, ("in-use",), "terminate-op"),
        (application(server="https://user:hunter2@far"), [*ARGO_CD, HELD], ("unknown",), "patch"),
    ],
)
def test_an_application(subject, manifests, root, command):
    told = why(subject, manifests)
    assert told.roots == [root] and command in told.commands[0]
    assert "hunter2" not in str(told.data)


def test_a_controller_that_was_at_work_a_minute_ago_may_run_outside_the_cluster():
    subject = application(reconciledAt=ago(60))
    assert why(subject, [PROJECT]).roots == [("unknown",)]
    assert why(subject, [PROJECT, HELD]).chains == [[label(subject), label(HELD)]]


def test_an_application_waits_for_its_own_objects_alone():
    copied = HELD | {"metadata": HELD["metadata"] | {"name": "copy"}}
    by_label = deleted(config_map("shop", "listed"), "more.org/x")
    subject = application(resources=[{"kind": "ConfigMap", "namespace": "shop", "name": "listed"}])
    subject["metadata"]["finalizers"].append(PRE_DELETE_FINALIZER)
    told = why(subject, [*ARGO_CD, HELD, copied, by_label])
    assert told.chains == [[label(subject), label(HELD)], [label(subject), label(by_label)]]
    assert not [line for line in told.commands if "application" in line]


def test_an_application_waits_for_the_one_that_its_controller_names():
    base = application(
        "base", **says("DeletionInProgress", "waiting for Application shop, since it needs it")
    )
    told = why(None, [*EBBTIDE, base, application(), HELD])
    assert told.chains == [[label(base), "Application/argocd/shop", label(HELD)]]


@pytest.mark.parametrize("finalizer", [RESOURCES_FINALIZER, "ebbtide.dev/ordered-deletion"])
def test_a_set(finalizer):
    fleet = deleted(manifest(API, "ApplicationSet", "argocd", "fleet"), finalizer, seconds=300)
    child = owned(application(), fleet)
    assert why(None, [*ARGO_CD, fleet, child, HELD]).chains == [[label(fleet), label(child), label(HELD)]]
    del child["metadata"]["deletionTimestamp"]
    told = why(fleet, [*ARGO_CD, child])
    assert told.roots == [("overlooked", ARGO_SETS)] and "application-set-refresh=true" in told.commands[0]


def test_a_set_that_keeps_its_applications():
    spec = {"syncPolicy": {"applicationsSync": "create-update"}}
    fleet = deleted(manifest(API, "ApplicationSet", "argocd", "fleet", spec=spec), RESOURCES_FINALIZER)
    told = why(fleet, [*ARGO_CD, owned(manifest(API, "Application", "argocd", "shop"), fleet)])
    assert "which are to stay" in told.data["findings"][0]["says"]
    assert "were to stay" in told.data["remedies"][-1]["risk"]


def test_confirming_a_deletion_names_its_risk():
    told = why(application(resources=[{"requiresDeletionConfirmation": True}]), ARGO_CD)
    assert "Delete=confirm" in told.data["remedies"][0]["risk"]


def test_a_project():
    user = application()
    del user["metadata"]["deletionTimestamp"]
    assert why(deleted(PROJECT, RESOURCES_FINALIZER), [*ARGO_CD, user]).roots == [("in-use", label(user))]


def test_a_hook():
    hook = deleted(config_map("shop", "hook"), "argocd.argoproj.io/hook-finalizer")
    assert why(hook, [*ARGO_CD, STOPPED]).roots == [("scaled-to-zero", ARGO)]


def test_a_cluster_secret():
    held = deleted(secret("argocd", "edge"), "ebbtide.dev/cluster-credentials")
    lease = manifest("coordination.k8s.io/v1", "Lease", "argocd", "ebbtide-controller")
    lease["spec"] = {"holderIdentity": "laptop", "renewTime": ago(1)}
    for controller in (EBBTIDE, [lease]):
        told = why(held, controller)
        assert told.roots == [("in-use",)]
        assert told.commands[:2] == [
            f"ebbtide cluster {verb} edge -n argocd" for verb in ("retire", "abandon")
        ]
    retiring = annotated(held, extra={"ebbtide.dev/retire": "true"})
    assert why(retiring, EBBTIDE).roots == [("working",)]
    assert why(deleted(retiring, *held["metadata"]["finalizers"], seconds=300), EBBTIDE).roots == [
        ("in-use",)
    ]
    assert why(retiring, only(EBBTIDE, "AppProject")).roots == [("controller-gone",)]
