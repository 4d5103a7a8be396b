"""Telling an immutable change from a wrong one, and recreating only what must be and may be."""

from base64 import b64decode
from contextlib import suppress

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.changing import FORCE, RECREATE, edited, marked, ready_pods, recreated, uids
from support.kube import KubeError, condition
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    job,
    manifest,
    pod,
    secret,
    service,
    volume,
)
from support.operators import group_of, instance

CONTAINER = "spec.template.spec.containers.0"
RELABELLED = {"spec.selector.matchLabels.tier": "web", "spec.template.metadata.labels.tier": "web"}


def frozen(obj):
    return obj | {"immutable": True}


def free_addresses(kube, count):
    """Cluster IPs from the low band of the range, which the server hands out last."""
    taken = {found["spec"].get("clusterIP") for found in kube.list("Service")}
    prefix = kube.get("Service", "default", "kubernetes")["spec"]["clusterIP"].rpartition(".")[0]
    return [ip for last in range(10, 250) if (ip := f"{prefix}.{last}") not in taken][:count]


def free_node_port(kube):
    taken = {port.get("nodePort") for found in kube.list("Service") for port in found["spec"]["ports"]}
    return next(port for port in range(30000, 30080) if port not in taken)


def guarded_definition(name):
    """Widgets whose `zone` and `disk` never change, the second with a message of its own."""
    unchanging = {"rule": "self == oldSelf"}
    fields = {
        "zone": {"type": "string", "x-kubernetes-validations": [unchanging]},
        "disk": {
            "type": "string",
            "x-kubernetes-validations": [unchanging | {"message": "pick one for good"}],
        },
        "size": {"type": "integer", "x-kubernetes-validations": [{"rule": "self < 10"}]},
    }
    spec = "spec.versions.0.schema.openAPIV3Schema.properties.spec"
    plain = definition(custom_resource(group_of(name), "Widget"))
    return edited(plain, {spec: {"type": "object", "properties": fields}, "spec.versions.0.subresources": {}})


def immutable_changes(app, kube):
    """An object, a change that the server refuses to make in place, and the field to blame."""
    namespace = app.namespace
    first, second, third, fourth = free_addresses(kube, 4)
    exposed = {
        "spec.clusterIP": third,
        "spec.type": "NodePort",
        "spec.ports.0.nodePort": free_node_port(kube),
    }
    _, binding = grant("reader", namespace, "default", [], namespace=namespace)
    app.beside([guarded_definition(namespace)])
    return [
        (job(namespace, "migrate"), {f"{CONTAINER}.image": "example.com/next"}, "spec.template"),
        (deployment(namespace, "web"), RELABELLED, "spec.selector"),
        (deployment(namespace, "agent", kind="DaemonSet"), RELABELLED, "spec.selector"),
        (deployment(namespace, "db", kind="StatefulSet"), RELABELLED, "spec"),
        (pod(namespace, "bare"), {"spec.containers.0.args": ["next"]}, "spec"),
        (frozen(config_map(namespace, "settings")), {"data.key": "next"}, "data"),
        (frozen(secret(namespace, "token")), {"stringData.key": "hunter2"}, "data"),
        (secret(namespace, "typed"), {"type": "example.com/other"}, "type"),
        (binding, {"roleRef.name": "writer"}, "roleRef"),
        (
            edited(service(namespace, "inner"), {"spec.clusterIP": first}),
            {"spec.clusterIP": second},
            "clusterIP",
        ),
        (edited(service(namespace, "outer"), exposed), {"spec.clusterIP": fourth}, "clusterIP"),
        (service(namespace, "headless"), {"spec.clusterIP": "None"}, "clusterIP"),
        (instance(namespace, "zoned", zone="a"), {"spec.zone": "b"}, "spec.zone"),
        (instance(namespace, "stored", disk="a"), {"spec.disk": "b"}, "spec.disk"),
    ]


def has(live, wanted):
    """Whether the live value has all that a manifest's does."""
    if isinstance(wanted, dict):
        return all(has(live.get(key), value) for key, value in wanted.items() if key != "stringData")
    if isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(has, live, wanted))
    return live == wanted


def test_each_immutable_change_needs_permission_and_then_is_made(app, kube, namespace):
    cases = immutable_changes(app, kube)
    old = [obj for obj, _, _ in cases]
    new = [edited(obj, change) for obj, change, _ in cases]
    app.install(old)
    before = uids(kube, old)

    failed = app.fail(new)
    assert failed.deleted == []
    assert uids(kube, old) == before
    unexplained = [
        name
        for obj, _, field in cases
        if not failed.says(name := f"{obj['kind']}/{namespace}/{obj['metadata']['name']}", field, RECREATE)
    ]
    assert unexplained == [], failed

    done = app.sync([marked(obj, RECREATE) for obj in new])
    assert recreated(kube, new, before) == before.keys()
    assert [obj for obj in new if not has(kube.get(obj), obj)] == []
    assert b64decode(kube.get("Secret", namespace, "token")["data"]["key"]) == b"hunter2"
    assert "hunter2" not in failed.text + done.text
    # No Pod of a previous Job or workload is left behind.
    assert sorted(found["metadata"]["labels"]["app"] for found in kube.list("Pod", namespace)) == [
        "agent",
        "bare",
        "db",
        "migrate",
        "web",
    ]


def test_permission_may_be_given_for_the_app_and_withheld_on_an_object(app, kube, namespace):
    def version(value):
        return [
            frozen(config_map(namespace, "plain", key=value)),
            marked(frozen(config_map(namespace, "withheld", key=value)), "Recreate=false"),
        ]

    app.install(version("old"))

    app.fail(version("new"), "-o", RECREATE)

    assert kube.get("ConfigMap", namespace, "withheld")["data"] == {"key": "old"}
    app.sync([version("new")[0], version("old")[1]], "-o", RECREATE)
    assert kube.get("ConfigMap", namespace, "plain")["data"] == {"key": "new"}


def test_half_of_argo_cds_spelling_permits_nothing(app, kube, namespace):
    def version(value):
        halves = {"replace": "Replace=true", "force": "Force=true"}
        return [marked(frozen(config_map(namespace, name, key=value)), half) for name, half in halves.items()]

    app.install(version("old"))

    assert app.fail(version("new")).deleted == []


def test_deletions_run_backwards_through_the_waves_and_creations_forwards(app, namespace):
    def version(value):
        return [marked(frozen(config_map(namespace, f"w{n}", key=value)), FORCE, wave=n) for n in (2, 1, 3)]

    app.install(version("old"))

    assert [step for step in app.sync(version("new")).steps if "configmaps" in step] == [
        *(f"delete configmaps/w{n}" for n in (3, 2, 1)),
        *(f"write configmaps/w{n}" for n in (1, 2, 3)),
    ]


@pytest.mark.parametrize("options", [FORCE, RECREATE])
def test_what_can_change_in_place_does(app, kube, namespace, options):
    """The server refuses to apply the last two, as if they were immutable, but takes them as updates."""
    literal, derived = {"name": "MODE", "value": "a"}, {"name": "MODE"}
    derived["valueFrom"] = {"fieldRef": {"fieldPath": "metadata.name"}}
    cases = [
        (config_map(namespace, "settings"), {"data.key": "next"}),
        (frozen(config_map(namespace, "labelled")), {"metadata.labels.tier": "web"}),
        (service(namespace, "web"), {"spec.ports.0.port": 81}),
        (deployment(namespace, "image"), {f"{CONTAINER}.image": "example.com/next"}),
        (deployment(namespace, "strategy"), {"spec.strategy.type": "Recreate"}),
        (
            edited(deployment(namespace, "env"), {f"{CONTAINER}.env": [literal]}),
            {f"{CONTAINER}.env": [derived]},
        ),
    ]
    old = [marked(obj, options) for obj, _ in cases]
    new = [marked(edited(obj, change), options) for obj, change in cases]
    app.install(old)
    kube.apply(old[-1], manager="co-owner")
    before = uids(kube, old)

    assert app.sync(new).deleted == []

    assert uids(kube, new) == before
    assert [obj for obj in new if not has(kube.get(obj), obj)] == []


def test_jobs_and_pods_run_again_on_each_sync_with_argo_cds_spelling_only(app, kube, namespace):
    manifests = [
        marked(job(namespace, "forced"), FORCE),
        marked(pod(namespace, "forced-pod", restart="Never"), FORCE),
        marked(job(namespace, "once"), RECREATE),
        marked(pod(namespace, "once-pod", restart="Never"), RECREATE),
        marked(deployment(namespace, "web"), FORCE),
    ]
    app.install(manifests)
    before = uids(kube, manifests)

    app.install(manifests)

    assert recreated(kube, manifests, before) == {"Job/forced", "Pod/forced-pod"}
    assert condition(kube.get(manifests[0]), "Complete") == "True"
    assert len(kube.list("Pod", namespace, labels="app=forced")) == 1


def test_a_wrong_manifest_costs_no_live_object(app, kube, namespace):
    """Each would be recreated, were it valid."""
    twice = [{"name": "a", "containerPort": 80}, {"name": "a", "containerPort": 80}]
    app.beside([guarded_definition(namespace)])
    cases = [
        (deployment(namespace, "value"), RELABELLED | {f"{CONTAINER}.imagePullPolicy": "Allways"}),
        (deployment(namespace, "selector"), {"spec.selector.matchLabels.app": "mismatched"}),
        (deployment(namespace, "field"), RELABELLED | {"spec.replicsa": 2}),
        (deployment(namespace, "type"), RELABELLED | {"spec.replicas": "two"}),
        (deployment(namespace, "duplicate"), {f"{CONTAINER}.ports": twice}),
        (frozen(secret(namespace, "number")), {"stringData.key": 73519046}),
        (instance(namespace, "rule", zone="a", size=1), {"spec.zone": "b", "spec.size": 11}),
    ]
    old = [marked(obj, FORCE) for obj, _ in cases]
    new = [marked(edited(obj, change), FORCE) for obj, change in cases]
    app.install(old)
    before = uids(kube, old)

    # What can be seen offline stops the whole sync, so those go one by one.
    outcomes = [app.fail([new[4]]), app.fail([new[5]]), app.fail([*new[:4], new[6]])]

    assert [outcome.deleted for outcome in outcomes] == [[], [], []]
    assert uids(kube, old) == before
    text = "".join(outcome.text for outcome in outcomes)
    assert [
        word for word in ("Allways", "mismatched", "replicsa", "Duplicate value", "size") if word not in text
    ] == []
    assert "73519046" not in text


@pytest.mark.parametrize(
    "typo",
    [{f"{CONTAINER}.imagePullPolicy": "Allways"}, {"spec.backofLimit": 1}],
    ids=["value", "field"],
)
def test_a_job_is_not_deleted_for_a_rerun_that_is_wrong(app, namespace, typo):
    migrate = marked(job(namespace, "migrate"), FORCE)
    app.install([migrate])

    assert app.fail([edited(migrate, typo)]).deleted == []


def test_a_job_is_recreated_with_a_repeated_port(app, kube, namespace):
    migrate = marked(job(namespace, "migrate"), FORCE)
    app.install([migrate])
    twice = [{"name": "a", "containerPort": 80}, {"name": "b", "containerPort": 80}]
    migrate = edited(migrate, {f"{CONTAINER}.ports": twice})

    assert "jobs/migrate" in app.install([migrate]).deleted
    assert has(kube.get(migrate), migrate)


def test_recreation_does_not_depend_on_the_words_of_a_refusal(app, kube, namespace):
    def source(value, others=None):
        given = {"Forbidden": RECREATE, "Invalid": FORCE, "RequestEntityTooLarge": RECREATE, "plain": ""}
        return [
            marked(config_map(namespace, name.lower(), reason=name, key=value, **others or {}), options)
            for name, options in given.items()
        ]

    keeps = "oldObject == null || object.data.key == oldObject.data.key"
    rules = [
        *(
            {"expression": f"{keeps} || object.data.reason != '{reason}'", "reason": reason, "message": "no"}
            for reason in ("Forbidden", "Invalid", "RequestEntityTooLarge")
        ),
        {"expression": keeps, "reason": "Forbidden", "message": "leave it"},
        {"expression": "!has(object.data.banned)", "reason": "Forbidden", "message": "immutable, they say"},
    ]
    app.install(source("1"))
    app.beside(policy(namespace, rules))
    kube.wait_until(lambda: is_refused(kube, source("2")[0]))

    wrong = app.fail(source("2", {"banned": "x"})[:3])
    assert (wrong.deleted, wrong.says("stays as it is", "immutable, they say")) == ([], True)

    partly = app.fail(source("2"))
    assert [kube.get(obj)["data"]["key"] for obj in source("2")] == ["2", "2", "2", "1"]
    assert partly.says("plain", "Recreate=true")


def policy(namespace, rules):
    """An admission policy for the ConfigMaps of one Namespace, and its binding."""
    writes = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["configmaps"],
        "operations": ["CREATE", "UPDATE"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    specs = {
        "": {
            "matchConstraints": {"resourceRules": [writes], "namespaceSelector": here},
            "validations": rules,
        },
        "Binding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    return [
        manifest(
            "admissionregistration.k8s.io/v1", f"ValidatingAdmissionPolicy{kind}", "", namespace, spec=spec
        )
        for kind, spec in specs.items()
    ]


def is_refused(kube, obj):
    with suppress(KubeError):
        return not kube.apply(obj, dry_run=True)
    return True


def test_nothing_is_deleted_whose_successor_would_exceed_a_quota(app, kube, namespace):
    def data(size, mode):
        return marked(claim(namespace, "data", namespace, size, accessModes=[mode]), RECREATE)

    quota = manifest("v1", "ResourceQuota", namespace, "disk", spec={"hard": {"requests.storage": "5Gi"}})
    app.install([data("2Gi", "ReadWriteOnce")])
    app.beside([quota])
    kube.wait_until(lambda: kube.get(quota)["status"].get("used") == {"requests.storage": "2Gi"})

    too_large = app.fail([data("6Gi", "ReadWriteMany")], "--allow-data-loss")
    assert (too_large.deleted, too_large.says("exceeded quota")) == ([], True)
    assert app.install([data("5Gi", "ReadWriteMany")], "--allow-data-loss").deleted


def test_a_full_quota_neither_stops_a_recreation_nor_hides_a_typo(app, kube, namespace):
    hard = {"count/jobs.batch": "1"}
    quota = manifest("v1", "ResourceQuota", namespace, "jobs", spec={"hard": hard})
    migrate = marked(job(namespace, "migrate"), RECREATE)
    app.install([migrate])
    app.beside([quota])
    kube.wait_until(lambda: kube.get(quota)["status"].get("used") == hard)

    assert app.fail([edited(migrate, {f"{CONTAINER}.imagePullPolicy": "Allways"})]).deleted == []

    migrate = edited(migrate, {f"{CONTAINER}.image": "example.com/next"})
    app.sync([migrate])
    assert has(kube.get(migrate), migrate)


@pytest.mark.parametrize("fault", ["taken-address", "port-out-of-range"])
def test_a_service_that_only_a_real_creation_refuses_is_put_back(app, kube, namespace, fault):
    ours, theirs, free = free_addresses(kube, 3)
    web = marked(edited(service(namespace, "web"), {"spec.clusterIP": ours}), RECREATE)
    app.beside([edited(service(namespace, "other"), {"spec.clusterIP": theirs})])
    app.install([web])
    change = {
        "taken-address": {"spec.clusterIP": theirs},
        "port-out-of-range": {"spec.clusterIP": free, "spec.type": "NodePort", "spec.ports.0.nodePort": 80},
    }[fault]

    failed = app.fail([edited(web, change)])

    assert has(kube.get(web), web)
    assert failed.says("already allocated" if fault == "taken-address" else "range")
    assert failed.says(f"Service/{namespace}/web", "put back") or not failed.deleted
    assert app.sync([web]).deleted == []


def test_a_service_that_is_put_back_keeps_what_the_server_had_given_it(app, kube, namespace):
    (theirs,) = free_addresses(kube, 1)
    web = marked(edited(service(namespace, "web"), {"spec.type": "NodePort"}), RECREATE)
    app.beside([edited(service(namespace, "other"), {"spec.clusterIP": theirs})])
    app.install([web])
    before = kube.get(web)["spec"]

    app.fail([edited(web, {"spec.clusterIP": theirs})])

    assert kube.get(web)["spec"] == before
    assert app.sync([web]).deleted == []


def test_a_crd_or_namespace_is_never_recreated(app, kube, namespace):
    crd = marked(guarded_definition(namespace), f"{FORCE},{RECREATE}")
    home = marked(manifest("v1", "Namespace", "", f"{namespace}-own"), f"{FORCE},{RECREATE}")
    old = [crd, home, instance(namespace, "precious")]
    app.install(old)
    before = uids(kube, old)

    failed = app.fail([edited(crd, {"spec.scope": "Cluster"}), edited(home, {"metadata.labels.a": "-"})])

    assert failed.deleted == []
    assert failed.says("CustomResourceDefinition", "spec.scope", "never")
    assert uids(kube, old) == before


def test_a_claim_template_is_resized_around_the_pods_and_claims(app, kube, namespace):
    def database(size):
        template = {"metadata": {"name": "data"}, "spec": claim("", "data", namespace, size)["spec"]}
        change = {
            "spec.replicas": 2,
            "spec.volumeClaimTemplates": [template],
            # A cascade would take the claims along.
            "spec.persistentVolumeClaimRetentionPolicy.whenDeleted": "Delete",
        }
        return marked(edited(deployment(namespace, "db", kind="StatefulSet"), change), RECREATE)

    app.beside([volume(f"{namespace}-{index}", namespace) for index in range(2)])
    app.install([database("1Gi")])
    claims = kube.list("PersistentVolumeClaim", namespace)
    kept = [*claims, *kube.list("Pod", namespace)]
    before = uids(kube, kept)

    resized = app.sync([database("2Gi")])

    (deletion,) = (write for write in resized.writes if write.verb == "delete")
    assert (deletion.name, deletion.options["propagationPolicy"]) == ("db", "Orphan")
    assert resized.says("StatefulSet", "keep their size")
    assert len(kept) == 4
    assert uids(kube, kept) == before
    live = kube.get(database("2Gi"))
    assert has(live, database("2Gi"))
    assert {found["metadata"]["ownerReferences"][0]["uid"] for found in kube.list("Pod", namespace)} == {
        live["metadata"]["uid"]
    }


def test_recreating_mounted_config_leaves_its_users_running(app, kube, namespace):
    def version(value):
        settings = marked(frozen(config_map(namespace, "settings", key=value)), RECREATE)
        return [settings, deployment(namespace, "web", config_maps=["settings"])]

    app.install(version("old"))
    pods = ready_pods(kube, namespace, "web")

    assert app.sync(version("new")).deleted == ["configmaps/settings"]
    assert ready_pods(kube, namespace, "web") == pods
