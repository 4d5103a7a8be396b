"""An app that is Synced under Argo CD is Synced under Ebbtide, with no sync, no hook and no write."""

import pytest

from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, REDIS, REPO_SERVER
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.argocd import running_argocd
from support.changing import edited
from support.controller import Controller
from support.driver import annotated, hook
from support.installation import APPLICATION, AUTOMATED
from support.kube import EBBTIDE
from support.objects import (
    RBAC,
    claim,
    config_map,
    deployment,
    job,
    manifest,
    namespace_object,
    pod,
    rule,
    secret,
    service,
)

POD, CONTAINER = "spec.template.spec", "spec.template.spec.containers.0"
WAYS = {
    "client-side": [],
    "server-side": ["ServerSideApply=true"],
    # Argo CD may need a second try for the new kind, and could not then replace the Pod that it has made.
    "replace": ["Replace=true", "ApplyOutOfSyncOnly=true"],
}
RETRY = {"limit": 10, "backoff": {"duration": "1s", "factor": 1}}
METADATA = {"labels": {"team": "a", "old": "x"}, "annotations": {"owner": "a"}}


@pytest.fixture
def argocd(tmp_path):
    """A cluster of the test's own, since its Argo CD is stopped."""
    with running_argocd(tmp_path / "argocd", (REDIS, REPO_SERVER, APPLICATION_CONTROLLER)) as running:
        yield running


def idle(name, namespace, changes, kind="Deployment"):
    return edited(deployment(namespace, name, kind=kind), {"spec.replicas": 0} | changes)


def varied(ns, way):
    """Objects that the server stores otherwise than they are sent, and hooks."""
    group = f"{ns}.example.com"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema["properties"] = {"mode": {"type": "string", "default": "on"}}
    crd = edited(
        definition(custom_resource(group, "Widget")),
        {
            "spec.versions.0.schema.openAPIV3Schema.properties.spec": schema,
            "metadata.creationTimestamp": None,
        },
    )
    selector = {"clusterRoleSelectors": [{"matchLabels": {"part-of": ns}}]}
    empty = {
        "metadata.labels": {},
        "metadata.annotations": {"deployment.kubernetes.io/revision": "1"},
        "spec.strategy": {},
        "status": {},
    }
    empty |= {
        f"{POD}.{key}": value for key, value in {"tolerations": [], "affinity": {}, "hostPID": False}.items()
    }
    empty |= {f"{CONTAINER}.env": [{"name": "A", "value": ""}], f"{CONTAINER}.args": None}
    template = {"metadata": {"name": "data"}, "spec": claim(ns, "data", ns, "1024Mi")["spec"]}
    webhook = {
        "name": f"check.{group}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": ns, "name": "web"}},
        "rules": [
            {"apiGroups": [group], "apiVersions": ["v1"], "resources": ["none"], "operations": ["CREATE"]}
        ],
    }
    objects = [
        namespace_object(ns),
        crd | {"status": {"storedVersions": [], "conditions": []}},
        manifest(f"{group}/v1", "Widget", ns, "one", spec={"size": 1.0, "list": [{"a": 1}], "empty": {}}),
        edited(config_map(ns, "null"), {"metadata.annotations": None}),
        secret(ns, "plain", key="välue", empty="") | {"data": {"key": "eA==", "other": "eA=="}},
        manifest("v1", "Secret", ns, "bare", type="Opaque"),
        manifest("v1", "ConfigMap", ns, "empty", data={}),
        manifest("v1", "ServiceAccount", ns, "web"),
        manifest(
            "v1", "ResourceQuota", ns, "quota", spec={"hard": {"pods": 1000, "requests.storage": "1024Gi"}}
        ),
        manifest(f"{RBAC}/v1", "ClusterRole", "", ns, aggregationRule=selector),
        edited(
            manifest(f"{RBAC}/v1", "ClusterRole", "", f"{ns}-part", rules=[rule("", "pods", "get")]),
            {"metadata.labels.part-of": ns},
        ),
        manifest(f"{RBAC}/v1", "Role", ns, "nothing", rules=[]),
        manifest(
            f"{RBAC}/v1",
            "RoleBinding",
            ns,
            "web",
            roleRef={"kind": "Role", "name": "nothing", "apiGroup": RBAC},
            subjects=[
                {"kind": "ServiceAccount", "name": "web", "apiGroup": ""},
                {"kind": "Group", "name": "all"},
            ],
        ),
        manifest(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", ns, webhooks=[webhook]
        ),
        manifest(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            ns,
            "web",
            spec={"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]},
        ),
        edited(service(ns, "web"), {"spec.type": "NodePort"}),
        idle("empty", ns, empty),
        idle("null", ns, {"spec.revisionHistoryLimit": None, f"{CONTAINER}.imagePullPolicy": None}),
        idle(
            "dns",
            ns,
            {f"{CONTAINER}.ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]},
        ),
        idle("quantities", ns, {f"{CONTAINER}.resources.limits": {"cpu": 0.5, "memory": "1024Mi"}}),
        edited(deployment(ns, "agent", kind="DaemonSet"), {f"{POD}.nodeSelector.none": "x"}),
        job(ns, "once"),
        manifest(
            "v1", "LimitRange", ns, "limits", spec={"limits": [{"type": "Container", "max": {"cpu": 4}}]}
        ),
        pod(ns, "bare"),
        hook("PreSync", job(ns, "migrate") | {"metadata": {"name": f"{ns}-migrate", "namespace": "default"}}),
        annotated(config_map(ns, "notes"), {"helm.sh/hook": "post-install"}),
        hook("Skip", config_map(ns, "skipped")),
    ]
    if way != "server-side":  # There Argo CD refuses the first of these, and never calls the second Synced.
        ports = [{"name": name, "containerPort": 80} for name in ("web", "metrics")]
        twice = [{"name": "A", "value": value} for value in "12"]
        objects += [idle("repeats", ns, {f"{CONTAINER}.ports": ports, f"{CONTAINER}.env": twice})]
        objects += [idle("claims", ns, {"spec.volumeClaimTemplates": [template]}, "StatefulSet")]
    return objects


def deploy(argocd, repository, name, sync_options=(), policy=None, **spec):
    policy = AUTOMATED | {"syncOptions": list(sync_options), "retry": RETRY} | (policy or {})
    return argocd.deploy(repository, name, name, path=name, policy=policy, **spec)


def wait_synced(argocd, name):
    argocd.wait_operation(name)
    argocd.wait_until(name, lambda: argocd.refresh(name)["sync"]["status"] == "Synced")


def take_over(argocd, folder, names, settings=None):
    """Stop Argo CD, and give Ebbtide's controller, yet to be started."""
    for name in names:
        wait_synced(argocd, name)
    argocd.parts.stop(APPLICATION_CONTROLLER)
    settings = {"timeout.reconciliation": "180s"} | (settings or {})
    return Controller(argocd.kube, folder, settings=settings, namespace=argocd.namespace)


def assert_silent(ebbtide, names):
    kube, mark = ebbtide.kube, ebbtide.kube.mark()
    before = {name: ebbtide.status(name).get("operationState") for name in names}
    ebbtide.start()
    after = {name: ebbtide.refresh(name) for name in names}
    unsynced = {
        name: [
            (each["kind"], each["name"]) for each in status["resources"] if each.get("status") == "OutOfSync"
        ]
        for name, status in after.items()
        if status["sync"]["status"] != "Synced"
    }
    assert unsynced == {}
    assert [r for r in kube.writes(mark, agent=EBBTIDE) if r.namespace != ebbtide.namespace] == []
    assert {name: status.get("operationState") for name, status in after.items()} == before
    assert [name for name in names if "operation" in kube.get(APPLICATION, ebbtide.namespace, name)] == []


@pytest.mark.parametrize(
    ("method", "ways"),
    [
        ("annotation", ["client-side"]),
        *(
            pytest.param(m, WAYS, marks=pytest.mark.thorough)
            for m in ("annotation", "label", "annotation+label")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_taking_over_is_silent_and_later_changes_are_still_seen(argocd, repository, tmp_path, method, ways):
    kube, settings = argocd.kube, {"application.resourceTrackingMethod": method}
    kube.patch("ConfigMap", argocd.namespace, "argocd-cm", {"data": settings})
    kept = config_map("created", "kept", key="v", old="x")
    scaled, sparse = idle("scaled", "used", {}), config_map("used", "sparse", key="v", shared="x", later="x")
    files = {f"{way}/app.yaml": varied(way, way) for way in ways}
    files |= {
        "created/app.yaml": [kept],
        "used/app.yaml": [scaled, sparse],
    }
    files |= {
        f"{way}/trimmed.yaml": [config_map(way, "trimmed", key="v", old="x", later="x")] for way in ways
    }
    repository.commit(files)
    # Helm installed these before Argo CD came, and left fields of its own.
    kube.apply(namespace_object("used"))
    kube.create(edited(sparse, {"metadata.labels.heritage": "Helm", "data.old": "x"}), manager="helm")
    ignored = [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]
    names = [
        deploy(
            argocd, repository, "created", ["CreateNamespace=true"], {"managedNamespaceMetadata": METADATA}
        ),
        deploy(argocd, repository, "used", ignoreDifferences=ignored),
        *(deploy(argocd, repository, way, WAYS[way]) for way in ways),
    ]
    wait_synced(argocd, "used")
    kube.patch(scaled, {"spec": {"replicas": 1}}, manager="autoscaler")
    kube.patch(sparse, {"data": {"injected": "x"}}, manager="operator")

    ebbtide = take_over(argocd, tmp_path, names, settings)
    try:
        assert_silent(ebbtide, names)

        quantities = idle("quantities", "client-side", {})
        limits = {"name": "main", "resources": {"limits": {"cpu": "2"}}}
        kube.patch(quantities, edited({}, {f"{POD}.containers": [limits]}), type="strategic")
        kube.wait_until(
            lambda: (
                kube.get(quantities)["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"][
                    "cpu"
                ]
                == "500m"
            )
        )

        repository.commit({"created/app.yaml": [config_map("created", "kept", key="v")]})
        ebbtide.refresh("created")
        kube.wait_until(lambda: kube.get(kept)["data"] == {"key": "v"})
        dropped = edited({}, {"spec.syncPolicy.managedNamespaceMetadata.labels.old": None})
        kube.patch(APPLICATION, ebbtide.namespace, "created", dropped)
        kube.wait_until(lambda: "old" not in kube.get("Namespace", "created")["metadata"]["labels"])

        # The first sync keeps what Argo CD kept of Helm's, and a key that Helm made still goes when dropped.
        for left in ({"key": "v", "later": "x"}, {"key": "w", "later": "x"}, {"key": "w"}):
            repository.commit({"used/app.yaml": [scaled, sparse | {"data": left}]})
            ebbtide.refresh("used")
            kube.wait_until(
                lambda left=left: kube.get(sparse)["data"] == left | {"old": "x", "injected": "x"}
            )

        for way in ways:
            for left in ({"key": "w", "later": "x"}, {"key": "w"}):
                trimmed = config_map(way, "trimmed", **left)
                repository.commit({f"{way}/trimmed.yaml": [trimmed]})
                ebbtide.refresh(way)
                kube.wait_until(lambda obj=trimmed: kube.get(obj)["data"] == obj["data"])
                assert ebbtide.wait_operation(way)["phase"] == "Succeeded"
    finally:
        ebbtide.__exit__(None)
