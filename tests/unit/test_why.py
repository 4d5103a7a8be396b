"""Each cause, on a cluster that is only a value."""

from itertools import pairwise
from pathlib import Path

import pytest

from ebbtide.cli.why import text
from ebbtide.explain.why import Cause, Connection
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError
from ebbtide.sandbox.samples.definitions import custom_resource, definition, registration
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    manifest,
    namespace_object,
    only,
    pod,
    rule,
    secret,
    service,
    volume,
    without,
)
from support.planning import finalized, uid
from support.why import FORBIDDEN, ago, deleted, label, owned, running, why

GROUP, FINALIZER = "acme.io", "acme.io/clean-up"
WIDGETS = custom_resource(GROUP, "Widget")
CONTROLLER = "Deployment/ops/acme-operator"
STOPPED = {"readyReplicas": 0, "numberReady": 0}
RBAC = ("ClusterRole", "ClusterRoleBinding")
RETAIN = """kubectl patch persistentvolume/disk -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'"""


def program(name, rules=(), namespace="ops", **options):
    rights = grant(name, namespace, name, list(rules)) if rules else []
    account = manifest("v1", "ServiceAccount", namespace, name)
    return running([account, *rights, deployment(namespace, name, account=name, **options)])


def install(**options):
    return [
        definition(WIDGETS),
        *program("acme-operator", [rule(GROUP, "widgets", "watch patch")], **options),
    ]


def widget(name="a", **spec):
    return manifest(f"{GROUP}/v1", "Widget", "shop", name, spec=spec)


def stuck(name="a", seconds=10, by="acme-operator", **spec):
    return deleted(widget(name, **spec), FINALIZER, seconds=seconds, by=by)


def changed(manifests, kind, **fields):
    return [
        obj | {k: obj.get(k, {}) | v for k, v in fields.items()} if obj["kind"] == kind else obj
        for obj in manifests
    ]


def scaled_down(manifests):
    return changed(manifests, "Deployment", spec={"replicas": 0}, status=STOPPED)


def with_pod(manifests, ready, **container):
    (workload,) = only(manifests, "Deployment")
    replicas = owned(deployment("ops", "acme-operator-1", kind="ReplicaSet"), workload)
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    status["containerStatuses"] = [{"name": "main", **container}]
    return [*manifests, replicas, owned(pod("ops", "acme-operator-1-x"), replicas) | {"status": status}]


def lease(name, seconds, holder="acme-7d9f-x_1"):
    spec = {"holderIdentity": holder, "renewTime": ago(seconds), "leaseDurationSeconds": 15}
    return manifest("coordination.k8s.io/v1", "Lease", "ops", name, spec=spec)


def restarted(seconds):
    return {
        "restartCount": 9,
        "lastState": {"terminated": {"finishedAt": ago(seconds), "message": "hunter2"}},
    }


ARGO_CD = program("gitops-controller", [rule("*", "*", "*")])
CASES = {
    "healthy": (install(), "working", "likely"),
    "scaled to zero": (scaled_down(install()), "scaled-to-zero", "certain"),
    "crashing": (
        with_pod(install(), False, state={"waiting": {"reason": "CrashLoopBackOff"}}),
        "crashing",
        "certain",
    ),
    "ready between crashes": (with_pod(install(), True, **restarted(30)), "crashing", "likely"),
    "crashed long ago": (with_pod(install(), True, **restarted(86400)), "working", "likely"),
    "not ready": (with_pod(install(), False), "not-ready", "certain"),
    "no binding": (without(install(), "ClusterRoleBinding"), "no-rights", "likely"),
    "no role": (without(install(), "ClusterRole"), "no-rights", "likely"),
    "no RBAC": (without(install(), *RBAC), "no-rights", "likely"),
    "no account": (without(install(), "ServiceAccount"), "no-rights", "certain"),
    "crashing for want of RBAC": (
        without(with_pod(install(), False, **restarted(5)), *RBAC),
        "no-rights",
        "likely",
    ),
    "may not lead": ([*install(), lease("x", 600, "acme-operator-7d9f-x_1")], "no-rights", "likely"),
    "leads": ([*install(), lease("x", 1, "acme-operator-7d9f-x_1")], "working", "likely"),
    "read-only": (program("acme-operator", [rule(GROUP, "widgets", "watch")]), "no-rights", "likely"),
}


@pytest.mark.parametrize("others", [[], ARGO_CD], ids=["alone", "beside a wildcard"])
@pytest.mark.parametrize("name", CASES)
def test_the_state_of_the_controller(name, others):
    manifests, cause, certainty = CASES[name]
    told = why(stuck(), [*manifests, *others])
    assert (told.roots, told.certainties) == ([(cause, CONTROLLER)], [certainty])
    assert told.data["blocked"] == (cause != "working")
    granting = ["give_up"] * any("create clusterrole " in line for line in told.commands)
    assert [remedy["resort"] for remedy in told.data["remedies"]] == ["mend", *granting, "last"]
    assert "hunter2" not in str(told.data)


@pytest.mark.parametrize(
    ("left", "by", "certainty", "evidence"),
    [
        (
            without(install(), "Deployment"),
            "",
            "likely",
            "ServiceAccount/ops/acme-operator, which no controller",
        ),
        (only(install(), "ClusterRole"), "", "likely", "is bound to nobody"),
        (only(install(), "ClusterRoleBinding"), "", "likely", "its role has gone"),
        ([lease("1a2b.acme.io", 3600)], "", "likely", "last renewed by acme-7d9f-x at 2029-12-31T23:00:00Z"),
        ([], "acme-operator", "likely", "field manager acme-operator"),
        ([], "kubectl-edit", "unsure", "outside the cluster"),
        ([], "", "unsure", "outside the cluster"),
        ([lease("other.example.org", 3600)], "", "unsure", "outside the cluster"),
        (ARGO_CD, "acme-operator", "likely", "field manager acme-operator"),
        (
            program("acme-webhook", [rule("", "secrets", "get")]),
            "manager",
            "likely",
            "not taken for its controller",
        ),
        (
            [owned(deployment("shop", "acme-manager", account="db"), widget())],
            "manager",
            "likely",
            "a program added",
        ),
    ],
)
def test_the_traces_of_a_controller_that_has_gone(left, by, certainty, evidence):
    told = why(stuck(by=by), left)
    assert (told.roots, told.certainties) == ([("controller-gone",)], [certainty])
    assert evidence in told.evidence


def test_two_kinds_that_lost_one_controller_have_one_root():
    assert why(None, [stuck(), stuck() | {"kind": "Gadget"}]).roots == [("controller-gone",)]


def test_signs_of_a_controller_outside_the_cluster():
    assert why(stuck(), [lease("1a2b.acme.io", 2)]).roots == [("unknown",)]
    role, binding = only(install(), *RBAC)
    told = why(stuck(), [role, binding | {"subjects": [{"kind": "User", "name": "cloud"}]}])
    assert told.certainties == ["unsure"] and "lets cloud clear it" in told.evidence


def test_the_remedy_for_a_controller_that_has_gone_names_its_release():
    release = {"meta.helm.sh/release-name": "acme", "meta.helm.sh/release-namespace": "ops"}
    crd = changed([definition(WIDGETS)], "CustomResourceDefinition", metadata={"annotations": release})
    told = why(stuck(), [*crd, deleted(namespace_object("ops"))])
    assert told.commands[0] == "helm history acme -n ops"
    assert "another namespace than ops" in told.data["remedies"][0]["does"]


def test_no_rights_are_handed_out_on_a_guess():
    told = why(stuck(by="manager"), without(install(), *RBAC))
    assert (told.roots, told.certainties) == ([("no-rights", CONTROLLER)], ["unsure"])
    assert not [line for line in told.commands if "clusterrole" in line]


def test_no_rights_to_every_secret_are_handed_out():
    held = deleted(secret("shop", "login"), FINALIZER, by="acme-operator")
    told = why(held, without(install(), *RBAC))
    assert told.roots == [("no-rights", CONTROLLER)]
    assert not [line for line in told.commands if "clusterrole" in line]


def test_the_logs_are_those_of_the_container_that_crashed():
    told = why(stuck(), CASES["crashing"][0])
    assert (
        told.commands[0] == "kubectl logs pod/acme-operator-1-x --container=main --previous --tail=50 -n ops"
    )


def test_a_controller_that_cannot_start():
    manifests = changed(install(secrets=["token"]), "Deployment", status=STOPPED)
    assert why(stuck(), manifests).chains == [["Widget/shop/a", CONTROLLER, "Secret/ops/token"]]


def test_a_controller_that_is_a_bare_pod():
    bare = pod("ops", "acme-operator", account="acme-operator") | {"status": {"phase": "Pending"}}
    assert why(stuck(), [*without(install(), "Deployment"), bare]).roots == [("not-ready", label(bare))]


def test_a_healthy_controller_is_doubted_after_half_an_hour():
    told = why(stuck(seconds=7200), install())
    assert (told.roots, told.certainties) == ([("stalled", CONTROLLER)], ["unsure"])


def test_many_may_write_a_built_in_kind_and_only_a_likeness_counts():
    writer = program("reloader", [rule("", "configmaps", "watch patch")])
    held = deleted(config_map("shop", "a"), FINALIZER)
    assert why(held, writer).roots == [("controller-gone",)]
    ours = scaled_down(program("acme-operator", [rule("", "configmaps", "watch patch")]))
    assert why(held, [*writer, *ours]).roots == [("scaled-to-zero", CONTROLLER)]


@pytest.mark.parametrize(
    ("spec", "roots"),
    [
        ({"secretRef": {"name": "key"}}, [("missing", "Secret/shop/key")]),
        ({"auth": {"secretRef": {"name": "key", "namespace": "ops"}}}, [("missing", "Secret/ops/key")]),
        ({"parent": {"kind": "Widget", "name": "b"}}, [("missing", "Widget/shop/b")]),
        ({"secretName": "key"}, [("working", CONTROLLER), ("missing", "Secret/shop/key")]),
        ({"secretRef": {"name": "there"}}, [("working", CONTROLLER)]),
        ({"secretRef": {"name": "key", "optional": True}}, [("working", CONTROLLER)]),
        ({"writeConnectionSecretToRef": {"name": "key"}}, [("working", CONTROLLER)]),
        ({"secret": "Not/A/Name!", "widgetRef": {"name": "a"}}, [("working", CONTROLLER)]),
    ],
)
def test_references(spec, roots):
    assert sorted(why(stuck(**spec), [*install(), secret("shop", "there")]).roots) == sorted(roots)


def test_a_controller_that_waits_for_a_child():
    child = owned(deleted(config_map("shop", "child"), "other.org/hold"), widget())
    assert why(stuck(), [*install(), child]).chains == [["Widget/shop/a", label(child)]]


def namespace(**status):
    return deleted(namespace_object("shop")) | {"spec": {"finalizers": ["kubernetes"]}, "status": status}


def test_objects_that_wait_for_the_same_thing_share_a_line_and_commands():
    told = why(namespace(), [*scaled_down(install()), *(stuck(f"w{n}") for n in range(25))])
    (line,) = told.data["findings"][0]["because"]
    assert len(line["objects"]) == 25
    assert [command.count("widget.acme.io/") for command in told.commands] == [0, 10, 10, 5]


def test_a_namespace_deletes_pods_first_and_foresees_what_will_stick():
    stopping = deleted(pod("shop", "web"))
    stopping["metadata"]["deletionGracePeriodSeconds"] = 30
    later = [config_map("shop", "plain"), finalized(widget(), FINALIZER)]
    assert why(namespace(), [stopping, *later]).roots == [("working", label(stopping))]
    told = why(namespace(), later)
    assert told.roots == [("controller-gone",), ("working", "ConfigMap/shop/plain")]
    assert "last" not in [remedy["resort"] for remedy in told.data["remedies"]]


def test_a_namespace_repeats_what_kubernetes_says_where_it_knows_no_better():
    failure = {"type": "NamespaceDeletionContentFailure", "status": "True", "message": "a policy denied it"}
    told = why(namespace(conditions=[failure]), [config_map("shop", "kept")])
    assert (told.roots, told.evidence) == ([("refused", "Namespace/shop")], "a policy denied it")
    hidden = why(namespace(), [stuck()], refuse=lambda reading: reading.kind == WIDGETS.kind and FORBIDDEN)
    assert hidden.roots == [("unknown", "Namespace/shop")]
    assert hidden.data["unread"] == [
        {"kinds": ["Widget.acme.io"], "verb": "list", "namespace": "shop", "reason": "forbidden"}
    ]


@pytest.mark.parametrize(
    ("ready", "seconds", "root"),
    [
        ("True", -10, ("working", "Pod/shop/web")),
        ("True", 600, ("stalled", "Pod/shop/web")),
        ("Unknown", -10, ("node-down", "Node/n")),
    ],
)
def test_a_pod_that_is_stopping(ready, seconds, root):
    stopping = deleted(pod("shop", "web"), seconds=seconds)
    stopping["metadata"]["deletionGracePeriodSeconds"], stopping["spec"]["nodeName"] = 30, "n"
    node = manifest("v1", "Node", "", "n", status={"conditions": [{"type": "Ready", "status": ready}]})
    assert why(stopping, [node]).roots == [root]


def test_only_a_scheduled_pod_holds_a_claim():
    held, user = (
        deleted(claim("shop", "data", "fast"), "kubernetes.io/pvc-protection"),
        pod("shop", "job", claims=["data"]),
    )
    assert why(held, [user]).roots == [("working", label(held))]
    user["spec"]["nodeName"], user["status"] = "n", {"phase": "Succeeded"}
    told = why(held, [user])
    assert (told.roots, told.commands) == (
        [("claim-mounted", label(user))],
        ["kubectl delete pod/job -n shop"],
    )


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("Deployment", "scale deployment/db --replicas=0"),
        ("StatefulSet", "delete pod/db-0"),
        ("DaemonSet", "delete pod/db-0"),
    ],
)
def test_freeing_a_claim_costs_no_more_than_it_must(kind, command):
    held = deleted(claim("shop", "data", "fast", volumeName="disk"), "kubernetes.io/pvc-protection")
    workload = deployment("shop", "db", kind=kind)
    user = owned(pod("shop", "db-0", claims=["data"]), workload)
    user["spec"]["nodeName"] = "n"
    for policy, first in (("Delete", [RETAIN]), ("Retain", [])):
        disk = volume("disk", "fast", persistentVolumeReclaimPolicy=policy)
        assert why(held, [workload, user, disk]).commands == [*first, f"kubectl {command} -n shop"]


def test_a_volume_waits_for_its_own_driver():
    data = claim("shop", "data", "fast")
    reference = {"namespace": "shop", "name": "data", "uid": uid(data)}
    disk = volume("disk", "fast", persistentVolumeReclaimPolicy="Delete", claimRef=reference)
    disk["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "csi.acme.io"}
    rights = [rule("", "persistentvolumes", "watch patch")]
    ours, other = program("acme-csi", rights), program("other-csi", rights)
    released = disk | {"status": {"phase": "Released"}}
    assert why(released, [*scaled_down(ours), *other]).roots == [
        ("scaled-to-zero", "Deployment/ops/acme-csi")
    ]
    assert why(None, [released, *other]).roots == [("controller-gone",)]
    key = "volume.kubernetes.io/provisioner-deletion-secret"
    disk["metadata"]["annotations"] |= {f"{key}-name": "login", f"{key}-namespace": "ops"}
    assert why(released, ours).roots == [("missing", "Secret/ops/login")]
    ours.append(secret("ops", "login"))
    finalizers = ("kubernetes.io/pv-protection", "external-provisioner.volume.kubernetes.io/finalizer")
    told = why(deleted(disk, *finalizers, seconds=7200) | {"status": {"phase": "Bound"}}, [data, *ours])
    assert told.roots == [("volume-bound", label(data))] and "destroyed" in told.data["remedies"][1]["risk"]
    assert told.commands[:2] == [RETAIN, "kubectl delete persistentvolumeclaim/data -n shop"]


def test_owners():
    one, two = (deleted(config_map("shop", name), "foregroundDeletion") for name in ("one", "two"))
    assert why(one, [owned(stuck(), one)]).roots == [("working", label(one))]
    ring = [owned(one, two, blockOwnerDeletion=True), owned(two, one, blockOwnerDeletion=True)]
    assert why(None, ring).roots == [("cycle", label(one))]
    chain = [deleted(config_map("shop", f"c{n}"), "foregroundDeletion") for n in range(1500)]
    children = [owned(child, parent, blockOwnerDeletion=True) for parent, child in pairwise(chain)]
    assert why(chain[0], children).roots == [("unknown", "ConfigMap/shop/c40")]


def test_webhooks():
    hook = registration(WIDGETS, "ops", "hook", mutating=True)
    assert why(stuck(), [*install(), hook]).roots[0] == ("no-backend", "Service/ops/hook")
    assert why(None, [hook, service("ops", "hook")]).chains == [[label(hook), "Service/ops/hook"]]
    endpoints = manifest("discovery.k8s.io/v1", "EndpointSlice", "ops", "x", endpoints=[{"conditions": {}}])
    endpoints["metadata"]["labels"] = {"kubernetes.io/service-name": "hook"}
    assert why(None, [hook, service("ops", "hook"), endpoints]).roots == []
    for harmless in (
        {"failurePolicy": "Ignore"},
        {"clientConfig": {"url": "https://example.com"}},
        {"rules": []},
    ):
        other = hook | {"webhooks": [hook["webhooks"][0] | harmless]}
        assert why(stuck(), [*install(), other]).roots == [("working", CONTROLLER)]


def test_a_conversion_webhook_that_fails_for_another_reason():
    error = ApiError(500, "InternalError", "conversion webhook for acme.io/v1 failed: x509: expired")
    told = why(namespace(), install(), refuse=lambda reading: reading.kind == WIDGETS.kind and error)
    assert (
        told.roots == [("no-backend", "CustomResourceDefinition/widgets.acme.io")] and "x509" in told.evidence
    )


@pytest.mark.parametrize("kind", sorted({*kinds.RBAC, kinds.DEPLOYMENT}))
def test_a_controller_is_not_called_gone_from_what_could_not_be_read(kind):
    told = why(
        stuck(), without(install(), "Deployment"), refuse=lambda reading: reading.kind == kind and FORBIDDEN
    )
    assert told.roots == [("unknown",)] and told.data["unread"][0]["kinds"] == [kind.name]


def test_bodies_are_read_only_where_they_matter():
    readings = []
    bystanders = [pod("shop", "web"), pod("far", "web"), secret("shop", "key"), service("far", "web")]
    why(None, [*install(), stuck(secretRef={"name": "key"}), *bystanders], readings=readings)
    whole = {(reading.kind, reading.namespace) for reading in readings if reading.whole}
    assert {namespace for kind, namespace in whole if kind == kinds.POD} == {"ops"}
    assert {kind for kind, _ in whole}.isdisjoint({*kinds.CONFIG, kinds.SERVICE, kinds.CRD, kinds.NODE})


def test_a_healthy_object_shows_its_needs_and_what_would_stick():
    manifests = [*scaled_down(install()), secret("shop", "key"), namespace_object("shop")]
    told = why(finalized(widget(secretRef={"name": "key"}), FINALIZER), manifests)
    needs = [label(need["object"]) for need in told.data["needs"]]
    assert needs == [
        "Namespace/shop",
        "CustomResourceDefinition/widgets.acme.io",
        CONTROLLER,
        "Secret/shop/key",
    ]
    assert (told.data["deleting"], told.roots) == (False, [("scaled-to-zero", CONTROLLER)])
    assert not [line for line in told.commands if "patch" in line]


def test_the_later_of_two_finalizers_is_removed_first():
    told = why(deleted(config_map("shop", "a"), "one.org/x", "two.org/x"), [])
    assert ["finalizers/1" in line for line in told.commands] == [True, False]


def test_the_manual_shows_a_real_answer_and_every_root(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    page = (Path(__file__).parents[2] / "docs/reference/why.md").read_text()
    shop = deleted(namespace(), seconds=720)
    told = why(shop, [*scaled_down(install()), stuck("a", 720), stuck("b", 720)])
    assert text.render(told.answer, Connection()).partition("\nLast resort")[0] + "```" in page
    roots = list(Cause)[list(Cause).index(Cause.CONTROLLER_GONE) :]
    assert [cause for cause in roots if f"`{cause}`" not in page] == []
