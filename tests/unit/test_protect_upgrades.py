"""Which workloads can stand in for a controller, and which rights it can do without."""

import copy

import pytest

from ebbtide.model.objects import with_metadata
from support import objects as make
from support.operators import instance, operator
from support.planning import finalized, live, written
from support.protecting import Judged

WIDGET = finalized(instance("op", "a", namespace="ns"))


def changed(workload, name, *args, sidecar="", **env):
    made = copy.deepcopy(workload)
    made["metadata"]["name"] = name
    made["spec"]["template"]["metadata"]["labels"] = {"app": name}
    containers = made["spec"]["template"]["spec"]["containers"]
    containers[0]["args"] += args
    containers[0]["env"] = [
        {"name": k, "value" if isinstance(v, str) else "valueFrom": v} for k, v in env.items()
    ]
    containers += [{"name": "side", "image": sidecar}] if sidecar else []
    return made


def test_a_renamed_controller_stands_in_for_the_one_that_leads():
    *parts, old = operator("op")
    lease = make.manifest(
        "coordination.k8s.io/v1",
        "Lease",
        "op",
        "1.op.example.com",
        spec={"holderIdentity": "op-5d8f7-x2x4z_1"},
    )
    widget = written(instance("op", "a", namespace="ns"), "manager", finalizer="op.example.com/finalizer")
    others = [live(widget), written(live(lease), "manager", "spec")]
    cluster = Judged.of([*parts, old, changed(old, "op-v2")], others=others)
    assert not cluster.hold("Deployment/op/op")
    cluster.remove("Deployment/op/op-v2")
    assert cluster.hold("Deployment/op/op")


@pytest.mark.parametrize(
    ("args", "options", "is_copy"),
    [
        ([], {"sidecar": "example.com/kube-rbac-proxy:1"}, True),
        (["--log-level=debug", "--leader-election-namespace=op"], {}, True),
        (["--log-level", "debug", "--cluster-resource-namespace=op"], {"POD_NAMESPACE": "op"}, True),
        (["--watch-namespace=ns"], {}, False),
        (["--shard", "2"], {}, False),
        (["--label-selector=tier=gold"], {}, False),
        ([], {"WATCH_NAMESPACE": "ns"}, False),
    ],
)
def test_a_copy_may_have_other_flags_and_sidecars_but_not_other_objects(args, options, is_copy):
    *parts, plain = operator("op")
    cluster = Judged.of([*parts, changed(plain, "op", *args, **options), changed(plain, "op-v2")], [WIDGET])
    assert bool(cluster.hold("Deployment/op/op")) is not is_copy


OWN = {"fieldRef": {"fieldPath": "metadata.namespace"}}


@pytest.mark.parametrize(
    ("args", "env"),
    [([], {"WATCH_NAMESPACE": OWN}), (["--watch-namespace", "$(POD_NAMESPACE)"], {"POD_NAMESPACE": OWN})],
)
def test_of_two_tenants_operators_only_the_one_that_watches_the_object_is_held(args, env):
    *parts, plain = operator("op")
    tenants = []
    for name in ("ns", "other"):
        tenants += make.grant(name, name, "op", make.only(parts, "ClusterRole")[0]["rules"])
        tenants.append(with_metadata(changed(plain, "op", *args, **env), namespace=name))
    held = Judged.of([*parts, *tenants], [WIDGET]).held()
    assert [name for name in held if name.startswith("Deployment")] == ["Deployment/ns/op"]


def test_a_right_to_a_pod_security_policy_is_not_held():
    policy = make.grant("op-psp", "op", "op", [make.rule("policy", "podsecuritypolicies", "use")])
    held = Judged.of([*operator("op"), *policy], [WIDGET]).held()
    assert [name for name in sorted(held) if "ClusterRole" in name] == [
        "ClusterRole/op",
        "ClusterRoleBinding/op",
    ]


@pytest.mark.parametrize(
    ("args", "env", "held"),
    [
        ([], {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://sink.other.svc:4317"}, False),
        (["--tracing-endpoint", "sink.other:4317"], {}, False),
        (["--enable-tracing", "--cache=sink.other:6379"], {}, True),
        (["--db=postgres://sentry:word@sink.other:5432/x"], {}, True),
        (["--peers", "tracing-db.other:5432,sink.other:5432"], {}, True),
        ([], {"SETTINGS": '{"tracing":false,"db":"sink.other.svc:5432"}'}, True),
        ([], {"HOTEL_URL": "http://sink.other.svc"}, True),
    ],
)
def test_where_a_controller_only_reports_to_is_not_held(args, env, held):
    *parts, plain = operator("op")
    sink = [make.deployment("other", "sink"), make.service("other", "sink")]
    cluster = Judged.of([*parts, changed(plain, "op", *args, **env)], sink, [WIDGET])
    assert bool(cluster.hold("Deployment/other/sink")) is held
