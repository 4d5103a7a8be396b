"""Each rule, on a source that breaks it and on the nearest one that does not."""

import pytest

from support.linting import brief, report, run, save, stateful_set, wave, written
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    ingress,
    job,
    manifest,
    namespace_object,
    only,
    rule,
    secret,
    service,
    storage_class,
    volume,
    without,
)
from support.operators import csi_driver, instance, load_balancer, operator
from support.planning import annotated, finalized

OP, WIDGET = operator("op"), instance("op", "a")
HOOKED = operator("op", webhook=True)
WEBHOOK = "ValidatingWebhookConfiguration"
WEB, SETTINGS = deployment("ns", "web", config_maps=["settings"]), config_map("ns", "settings")
READER, DATA = deployment("ns", "reader", claims=["data"]), claim("ns", "data", "local")
DISK, BOUND = volume("disk", ""), claim("ns", "data", "", volumeName="disk")
MIGRATE = job("ns", "migrate", config_maps=["settings"])
API = manifest(
    "apiregistration.k8s.io/v1",
    "APIService",
    "",
    "v1.api.example.com",
    spec={"group": "api.example.com", "service": {"namespace": "ns", "name": "api"}},
)
BACKEND = [service("ns", "api"), deployment("ns", "api")]
DEPENDS = {"config.kubernetes.io/depends-on": "/namespaces/ns/ConfigMap/settings"}
FORCED = "Replace=true,Force=true"
STRANDED = "error controller-goes-first Widget/a Deployment/op"
DOUBTED = STRANDED.replace("error", "warning")
CSI, QUEUE = csi_driver("csi"), stateful_set("ns", "queue", "csi")
KEPT_CSI = [annotated(each, sync_options="Delete=false") for each in CSI]


def with_wave(number, manifests, kind):
    return [wave(number, each) if each["kind"] == kind else each for each in manifests]


def helm(obj, hook, weight=0):
    return annotated(obj, extra={"helm.sh/hook": hook, "helm.sh/hook-weight": str(weight)})


def ignoring(obj, words):
    return annotated(obj, extra={"ebbtide.dev/lint-ignore": words})


def admin(name):
    return without(grant(name, name, name, []), "ClusterRole")[0] | {
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}
    }


def pulling(workload, name):
    workload["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": name}]
    return workload


DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
HOOK = annotated(job("ns", "migrate", account="m"), hook="PreSync")
EARLY_ACCOUNT = annotated(manifest("v1", "ServiceAccount", "ns", "m"), hook="PreSync")
LATE_RIGHTS = grant("late", "ns", "m", [rule("", "pods", "list")])
CLEANER = [
    annotated(job("op", "clean", account="clean"), hook="PreDelete"),
    *grant("clean", "op", "clean", [rule("op.example.com", "widgets", "list delete")]),
]

# The source, its findings, and whether waves mend its errors.
ARGO_CD = {
    "with its controller": ([OP, WIDGET], [STRANDED], True),
    "after its controller": ([OP, wave(-1, WIDGET)], [STRANDED], True),
    "before its controller": ([OP, wave(1, WIDGET)], [], True),
    "with the controller's role": (
        [with_wave(1, OP, "ClusterRole"), wave(1, WIDGET)],
        [
            "error controller-goes-first Widget/a ClusterRole/op",
            "warning needed-too-early Deployment/op ClusterRole/op",
        ],
        True,
    ),
    "with the controller's Namespace": (
        [wave(-1, without(OP, "Namespace")), only(OP, "Namespace"), WIDGET],
        ["error controller-goes-first Widget/a Namespace/op"],
        True,
    ),
    "swept early by its own Namespace": (
        [OP, wave(1, namespace_object("ns")), instance("op", "a", namespace="ns")],
        [],
        True,
    ),
    "a weight is a wave": ([OP, annotated(WIDGET, extra={"helm.sh/hook-weight": "1"})], [], True),
    "the controller is elsewhere": ([only(OP, "CustomResourceDefinition"), WIDGET], [], True),
    "the controller is kept": ([[annotated(o, sync_options="Delete=false") for o in OP], WIDGET], [], True),
    "the controller may do anything": (
        [without(OP, "ClusterRole", "ClusterRoleBinding"), admin("op"), WIDGET],
        [DOUBTED],
        True,
    ),
    "a bystander may do anything": ([deployment("op", "op", account="op"), admin("op"), WIDGET], [], True),
    "a hook cleans up": ([OP, CLEANER, WIDGET], [DOUBTED], True),
    "the controller mounts what its resource makes": (
        [
            operator("op", secrets=["made"]),
            instance("op", "a", writeConnectionSecretToRef={"name": "made", "namespace": "op"}),
        ],
        [STRANDED],
        False,
    ),
    "an Ingress": (
        [load_balancer("lb"), ingress("ns", "web", "lb")],
        ["error controller-goes-first Ingress/web Deployment/lb"],
        True,
    ),
    "credentials": (
        [wave(-1, OP), instance("op", "a", credentialsSecretRef={"name": "key"}), secret("op", "key")],
        ["error reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "another reference": (
        [wave(-1, OP), instance("op", "a", tlsSecretName="key"), secret("op", "key")],
        ["warning reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "a reference with no sign of a finalizer": (
        [instance("op", "a", tlsSecretName="key"), secret("op", "key")],
        [],
        True,
    ),
    "a reference with a finalizer": (
        [finalized(instance("op", "a", tlsSecretName="key")), secret("op", "key")],
        ["warning reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "credentials for a part of it": (
        [wave(-1, OP), instance("op", "a", backup={"credentialsSecret": "key"}), secret("op", "key")],
        ["warning reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "credentials that are held": (
        [wave(-1, OP), instance("op", "a", credentialsSecret="key"), finalized(secret("op", "key"))],
        ["warning reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "what the product holds goes before its resources": (
        [wave(-1, OP), WIDGET, wave(1, finalized(secret("op", "key"), "op.example.com/in-use"))],
        ["warning reference-goes-first Widget/a Secret/key"],
        True,
    ),
    "depends-on with a finalizer": (
        [SETTINGS, finalized(annotated(secret("ns", "s"), extra=DEPENDS))],
        ["error declared-order Secret/s ConfigMap/settings"],
        True,
    ),
    "depends-on": (
        [SETTINGS, annotated(secret("ns", "s"), extra=DEPENDS)],
        ["warning declared-order Secret/s ConfigMap/settings"],
        True,
    ),
    "config in the same wave": ([WEB, SETTINGS], [], True),
    "config in a later wave": (
        [WEB, wave(1, SETTINGS)],
        ["error needed-too-early Deployment/web ConfigMap/settings"],
        True,
    ),
    "no replicas": ([WEB | {"spec": WEB["spec"] | {"replicas": 0}}, wave(1, SETTINGS)], [], True),
    "a late Namespace is brought forward": ([WEB, wave(1, namespace_object("ns"))], [], True),
    "a PreSync hook": (
        [annotated(MIGRATE, hook="PreSync"), wave(-5, SETTINGS)],
        ["error needed-too-early Job/migrate ConfigMap/settings"],
        False,
    ),
    "two hooks": (
        [annotated(MIGRATE, hook="PreSync"), annotated(SETTINGS, hook="PreSync", sync_wave=1)],
        ["error needed-too-early Job/migrate ConfigMap/settings"],
        True,
    ),
    "Argo CD's own hook has Helm's weight": (
        [annotated(MIGRATE, hook="PreSync"), annotated(helm(SETTINGS, "pre-install", 1), hook="PreSync")],
        ["error needed-too-early Job/migrate ConfigMap/settings"],
        True,
    ),
    "a phase in another letter case is never applied": (
        [annotated(MIGRATE, hook="presync"), SETTINGS],
        ["warning ignored-annotation Job/migrate"],
        True,
    ),
    "a policy in Helm's spelling": (
        [annotated(SETTINGS, hook="PreSync", hook_delete_policy="hook-succeeded")],
        ["warning ignored-annotation ConfigMap/settings"],
        True,
    ),
    "Helm's test hook": ([helm(MIGRATE, "test"), SETTINGS], [], True),
    "a PostDelete hook in the app's Namespace": (
        [namespace_object("ns"), annotated(job("ns", "tidy"), hook="PostDelete")],
        ["error hook-too-late Job/tidy Namespace/ns"],
        False,
    ),
    "a PostSync hook": ([annotated(MIGRATE, hook="PostSync"), wave(5, SETTINGS)], [], True),
    "a PostDelete hook": (
        [annotated(MIGRATE, hook="PostDelete"), SETTINGS],
        ["error hook-too-late Job/migrate ConfigMap/settings"],
        False,
    ),
    "a claim ahead of its consumer": (
        [storage_class("local"), DATA, wave(1, READER)],
        ["error unbound-claim PersistentVolumeClaim/data Deployment/reader"],
        True,
    ),
    "a claim that binds at once": ([storage_class("local", wait=False), DATA, wave(1, READER)], [], True),
    "a volume behind its claim": (
        [wave(1, DISK), BOUND],
        [
            "error needed-too-early PersistentVolumeClaim/data PersistentVolume/disk",
            "error storage-in-use PersistentVolumeClaim/data PersistentVolume/disk",
        ],
        True,
    ),
    "a kept claim holds its volume": (
        [DISK, annotated(BOUND, sync_options="Delete=false,Prune=false")],
        ["error storage-in-use PersistentVolumeClaim/data PersistentVolume/disk"],
        False,
    ),
    "a provisioner": (
        [csi_driver("csi"), claim("ns", "data", "csi"), READER],
        ["error volume-leaks PersistentVolumeClaim/data Deployment/csi"],
        True,
    ),
    "a provisioner a wave behind": (
        [csi_driver("csi"), wave(1, [claim("ns", "data", "csi"), READER])],
        ["warning volume-leaks PersistentVolumeClaim/data Deployment/csi"],
        True,
    ),
    "a provisioner that stays": (
        [
            [annotated(each, sync_options="Delete=false") for each in csi_driver("csi")],
            claim("ns", "data", "csi"),
            READER,
        ],
        [],
        True,
    ),
    "a StatefulSet ahead of its provisioner": (
        [with_wave(1, KEPT_CSI, "Deployment"), QUEUE],
        ["error needed-too-early StatefulSet/queue Deployment/csi"],
        True,
    ),
    "a StatefulSet ahead of the default class": (
        [
            wave(1, annotated(storage_class("local"), extra={DEFAULT_CLASS: "true"})),
            stateful_set("ns", "queue", None),
        ],
        ["error needed-too-early StatefulSet/queue StorageClass/local"],
        True,
    ),
    "a StatefulSet's claims go with their Namespace": (
        [CSI, namespace_object("ns"), wave(2, QUEUE)],
        ["error volume-leaks Namespace/ns Deployment/csi"],
        True,
    ),
    "a StatefulSet's claims go with it": (
        [
            CSI,
            stateful_set(
                "ns", "queue", "csi", persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"}
            ),
        ],
        ["error volume-leaks StatefulSet/queue Deployment/csi"],
        True,
    ),
    "a StatefulSet's claims stay": (
        [CSI, QUEUE],
        ["warning volume-leaks StatefulSet/queue Deployment/csi"],
        True,
    ),
    "a StatefulSet's claims go with the provisioner's Namespace": (
        [
            wave(1, without(CSI, "Namespace")),
            only(CSI, "Namespace"),
            wave(2, stateful_set("csi", "queue", "csi")),
        ],
        ["error volume-leaks StatefulSet/queue Namespace/csi"],
        False,
    ),
    "a StatefulSet's claim stays, and holds a volume": (
        [volume("disk", "local"), stateful_set("ns", "queue", "local")],
        ["warning storage-in-use StatefulSet/queue PersistentVolume/disk"],
        True,
    ),
    "a StatefulSet and its Namespace ahead of a volume": (
        [wave(1, volume("disk", "local")), namespace_object("ns"), stateful_set("ns", "queue", "local")],
        [
            "warning needed-too-early StatefulSet/queue PersistentVolume/disk",
            "warning storage-in-use Namespace/ns PersistentVolume/disk",
        ],
        True,
    ),
    "a StatefulSet's volumes are retained": (
        [csi_driver("csi", reclaim="Retain"), namespace_object("ns"), QUEUE],
        [],
        True,
    ),
    "the controller's config goes first, and its Pod runs on": (
        [
            wave(-1, operator("op", config_maps=["settings"])),
            ignoring(config_map("op", "settings"), "needed-too-early"),
            WIDGET,
        ],
        ["warning controller-goes-first Widget/a ConfigMap/settings"],
        True,
    ),
    "a role that the controller does not finalize with": (
        [wave(-1, OP), grant("extra", "op", "op", [rule("", "events", "create")]), WIDGET],
        [
            "warning controller-goes-first Widget/a ClusterRoleBinding/extra",
            "warning needed-too-early Deployment/op ClusterRole/extra",
            "warning needed-too-early Deployment/op ClusterRoleBinding/extra",
        ],
        True,
    ),
    "a hook with none of its rights": (
        [HOOK, EARLY_ACCOUNT, LATE_RIGHTS],
        [f"error needed-too-early Job/migrate {kind}/late" for kind in ("ClusterRole", "ClusterRoleBinding")],
        False,
    ),
    "a hook with some of its rights": (
        [
            HOOK,
            EARLY_ACCOUNT,
            LATE_RIGHTS,
            [annotated(o, hook="PreSync") for o in grant("early", "ns", "m", [])],
        ],
        [
            f"warning needed-too-early Job/migrate {kind}/late"
            for kind in ("ClusterRole", "ClusterRoleBinding")
        ],
        True,
    ),
    "a hook that borrows a server's account": (
        [HOOK, EARLY_ACCOUNT, LATE_RIGHTS, deployment("ns", "server", account="m")],
        [
            f"warning needed-too-early Job/migrate {kind}/late"
            for kind in ("ClusterRole", "ClusterRoleBinding")
        ],
        True,
    ),
    "a late pull Secret": (
        [pulling(deployment("ns", "web"), "key"), wave(1, secret("ns", "key"))],
        ["warning needed-too-early Deployment/web Secret/key"],
        True,
    ),
    "a kept claim in a Namespace that goes": (
        [namespace_object("ns"), annotated(DATA, sync_options="Delete=false,Prune=false")],
        [
            "error kept-object-lost PersistentVolumeClaim/data Namespace/ns",
            "warning pruned-while-needed PersistentVolumeClaim/data Namespace/ns",
        ],
        False,
    ),
    "keep does not stop pruning": (
        [annotated(DATA, extra={"helm.sh/resource-policy": "keep"})],
        ["warning pruned-while-needed PersistentVolumeClaim/data"],
        True,
    ),
    "PruneLast": (
        [OP, annotated(WIDGET, sync_wave=1, sync_options="PruneLast=true")],
        ["error prune-order Widget/a Deployment/op"],
        False,
    ),
    "a forced volume": (
        [annotated(DISK, sync_options=FORCED), BOUND],
        ["error forced-replace PersistentVolume/disk PersistentVolumeClaim/data"],
        False,
    ),
    "a forced volume of a claim's class": (
        [annotated(volume("disk", "local"), sync_options=FORCED), DATA],
        ["error forced-replace PersistentVolume/disk PersistentVolumeClaim/data"],
        False,
    ),
    "a forced StatefulSet that takes its claims along": (
        [
            annotated(
                manifest(
                    "apps/v1",
                    "StatefulSet",
                    "ns",
                    "db",
                    spec={"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}},
                ),
                sync_options=FORCED,
            )
        ],
        ["error forced-replace StatefulSet/db"],
        False,
    ),
    "a forced claim": (
        [annotated(DATA, sync_options=FORCED)],
        ["error forced-replace PersistentVolumeClaim/data"],
        False,
    ),
    "a forced Job": ([annotated(MIGRATE, sync_options=FORCED)], [], True),
    "a webhook beside its backend": ([HOOKED, wave(1, WIDGET)], [], True),
    "a webhook ahead of its backend": (
        [wave(1, without(HOOKED, WEBHOOK)), only(HOOKED, WEBHOOK), wave(2, WIDGET)],
        [
            f"warning backend-goes-first {WEBHOOK}/widgets.op.example.com Service/op",
        ],
        True,
    ),
    "a webhook refuses what comes before its backend": (
        [wave(1, without(HOOKED, WEBHOOK)), wave(-1, only(HOOKED, WEBHOOK)), WIDGET],
        [
            f"error backend-goes-first {WEBHOOK}/widgets.op.example.com Service/op",
            f"error backend-not-ready {WEBHOOK}/widgets.op.example.com Service/op",
            STRANDED,
        ],
        True,
    ),
    "an API beside its backend": ([API, BACKEND], [], True),
    "an API ahead of its backend": (
        [wave(-1, API), BACKEND],
        [
            "error backend-goes-first APIService/v1.api.example.com Service/api",
            "error backend-not-ready APIService/v1.api.example.com Service/api",
        ],
        True,
    ),
    "a wave that Argo CD cannot read": (
        [OP, wave(" 1", WIDGET)],
        [STRANDED, "warning ignored-annotation Widget/a"],
        True,
    ),
    "an option that Argo CD does not know": (
        [annotated(SETTINGS, sync_options="delete=false")],
        ["warning ignored-annotation ConfigMap/settings"],
        True,
    ),
    "a misspelt account": (
        [without(OP, "Deployment"), deployment("op", "op", account=" Op."), WIDGET],
        ["warning misspelt-name Deployment/op ServiceAccount/op"],
        True,
    ),
    "silenced": ([OP, ignoring(WIDGET, "volume-leaks, Controller-Goes-First ")], [], True),
    "silenced on the controller": (
        [without(OP, "Deployment"), ignoring(OP[-1], "all"), WIDGET],
        [],
        True,
    ),
    "silenced amiss": (
        [OP, ignoring(WIDGET, "controler-goes-first")],
        [STRANDED, "warning ignored-annotation Widget/a"],
        True,
    ),
}

HELM = {
    "waves mean nothing": ([OP, wave(1, WIDGET)], [STRANDED]),
    "nothing waits": ([WEB, wave(1, SETTINGS), DISK, BOUND, READER, API, BACKEND], []),
    "Argo CD's hooks are ordinary": ([annotated(MIGRATE, hook="PreSync"), SETTINGS], []),
    "a pre-install hook": (
        [helm(MIGRATE, "pre-install"), SETTINGS],
        ["error needed-too-early Job/migrate ConfigMap/settings"],
    ),
    "a pre-upgrade hook": ([helm(MIGRATE, "pre-upgrade"), SETTINGS], []),
    "hooks of one weight go by name": (
        [helm(MIGRATE, "pre-install"), helm(SETTINGS, "pre-install")],
        ["error needed-too-early Job/migrate ConfigMap/settings"],
    ),
    "hooks by weight": ([helm(MIGRATE, "pre-install"), helm(SETTINGS, "pre-install", -1)], []),
    "a webhook is not awaited": (
        [HOOKED, WIDGET],
        ["error backend-not-ready Widget/a Deployment/op", STRANDED],
    ),
}


@pytest.mark.parametrize("case", ARGO_CD)
def test_argo_cd(case, tmp_path):
    manifests, expected, mendable = ARGO_CD[case]
    source = save(tmp_path / "app.yaml", *manifests)
    before, found = source.read_bytes(), report(source)
    assert brief(found) == sorted(expected)
    errors = [each for each in found["findings"] if each["severity"] == "error" and not each["silenced"]]
    assert all(each["fixable"] == mendable for each in errors)
    assert all(each["remedy"].startswith("No waves can help") != mendable for each in errors)
    fixed = report(source, "--fix")
    assert bool(fixed["errors"]) != mendable
    assert report(source)["findings"] == fixed["findings"]
    assert not any(each["fixable"] for each in fixed["findings"] if not each["silenced"]) or not mendable
    assert expected or source.read_bytes() == before
    assert written(report(source, "--fix")) == {}


@pytest.mark.parametrize("case", HELM)
def test_helm(case, tmp_path):
    manifests, expected = HELM[case]
    assert brief(report(save(tmp_path / "app.yaml", *manifests), "--as", "helm")) == sorted(expected)


@pytest.mark.parametrize(("folder", "rules"), [("templates", {"unknown-kind"}), ("crds", set())])
def test_helm_needs_crds_in_their_folder(folder, rules, tmp_path, tools):
    save(tmp_path / "Chart.yaml", {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    save(tmp_path / folder / "crd.yaml", only(OP, "CustomResourceDefinition"))
    save(tmp_path / "templates" / "widget.yaml", WIDGET)
    assert {each["rule"] for each in report(tmp_path, "--as", "helm")["findings"]} == rules


def test_the_options_of_the_app_count(tmp_path):
    source = save(tmp_path / "app.yaml", OP, wave(1, WIDGET), annotated(DATA, sync_options="Force=true"))
    assert brief(report(source, "-o", "Replace=true", "--sync-option", "prunelast=true")) == [
        "error forced-replace PersistentVolumeClaim/data",
        "warning prune-order Widget/a Deployment/op",
    ]


@pytest.mark.parametrize("namespace", ["Op", " op", "op."])
def test_a_misspelt_namespace_does_not_hide_the_controller_in_silence(namespace, tmp_path):
    source = save(tmp_path / "app.yaml", without(OP, "Deployment"), deployment(namespace, "op"), WIDGET)
    assert brief(report(source)) == ["error misspelt-name Deployment/op"]


def test_a_warning_fails_only_strict_and_a_plain_fix_mends_it(tmp_path):
    source = save(tmp_path / "app.yaml", DATA, wave(1, READER))
    assert "--fix can mend 1 warning." in run("-f", source, code=0).stdout
    assert report(source, "--strict")["errors"] == 1
    assert len(written(report(source, "--fix"))) == 1
    assert report(source)["findings"] == []


def test_a_fix_gives_the_provisioner_the_time_that_the_claims_namespace_takes(tmp_path):
    source = save(tmp_path / "app.yaml", CSI, namespace_object("ns"), claim("ns", "data", "csi"))
    assert written(report(source, "--fix")) == {"Namespace/ns": 1, "PersistentVolumeClaim/data": 1}


def test_a_fix_keeps_what_the_controller_calls_and_was_installed_with(tmp_path):
    caller = deployment("op", "op", account="op", args=["--cache=cache:6379"])
    cache = wave(3, [service("op", "cache", 6379), deployment("op", "cache")])
    parts = [wave(-1, [*without(OP, "Deployment"), caller]), cache, wave(5, deployment("op", "agent"))]
    source = save(tmp_path / "app.yaml", *parts, finalized(WIDGET, "op.example.com/held"))
    assert brief(report(source)) == ["warning controller-goes-first Widget/a Service/cache"]
    assert written(report(source, "--fix")) == {"Widget/a": 6}


@pytest.mark.parametrize("name", ["made", "a-app"])
def test_a_fix_leaves_a_workload_no_earlier_than_what_may_make_its_secret(name, tmp_path):
    widget, user = (
        instance("op", "a", namespace="ns", outputSecret="made"),
        deployment("ns", "web", secrets=[name]),
    )
    source = save(tmp_path / "app.yaml", OP, widget, user)
    assert written(report(source, "--fix")) == {"Widget/a": 1, "Deployment/web": 1}


def test_a_users_rule_is_taken_at_its_word(tmp_path):
    rules = {"rules": [{"objects": {"kind": "Secret"}, "needs": {"kind": "ConfigMap"}}]}
    source = save(tmp_path / "app.yaml", SETTINGS, secret("ns", "s"))
    found = report(source, "--rules", save(tmp_path / "rules.yaml", rules))
    assert brief(found) == ["error declared-order Secret/s ConfigMap/settings"]


def test_a_shipped_rule_is_an_error_only_with_a_finalizer(tmp_path):
    user = manifest("kafka.strimzi.io/v1", "KafkaUser", "ns", "u")
    user["metadata"]["labels"] = {"strimzi.io/cluster": "k"}
    cluster = manifest("kafka.strimzi.io/v1", "Kafka", "ns", "k")
    for each, severity in ((user, "warning"), (finalized(user), "error")):
        found = report(save(tmp_path / "app.yaml", each, cluster))
        assert brief(found) == [f"{severity} declared-order KafkaUser/u Kafka/k"]


def test_many_resources_move_their_operator_with_all_that_it_starts_with(tmp_path):
    parts = [*operator("op", config_maps=["settings"], webhook=True), config_map("op", "settings")]
    source = save(tmp_path / "app.yaml", parts, [instance("op", f"w{n}") for n in range(20)])
    fixed = report(source, "--fix")
    assert fixed["findings"] == []
    assert written(fixed) == {f"{each['kind']}/{each['metadata']['name']}": -1 for each in parts}
