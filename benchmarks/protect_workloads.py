"""A large cluster's objects: operators, and teams' services with all that Kubernetes makes for them.

`create(obj, manager)` stores an object as that field manager, and gives it back.
"""

import base64
import os

from support.objects import (
    config_map,
    deployment,
    grant,
    ingress,
    manifest,
    namespace_object,
    only,
    rule,
    secret,
    service,
    without,
)
from support.operators import group_of, instance, operator

OPERATORS, TEAMS, OBJECTS_IN_A_SERVICE = 20, 100, 20
TOOL, KUBERNETES = "argocd-controller", "kube-controller-manager"
WEBHOOKS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


def operator_manifests(number):
    """Every other one has a webhook."""
    name = f"operator-{number}"
    found = operator(
        name, kind=f"Thing{number}x", webhook=number % 2 == 0, config_maps=["settings"], secrets=["cloud-key"]
    )
    chores = [rule("", "secrets configmaps services events", "get list watch create update patch delete")]
    only(found, "ClusterRole")[0]["rules"] += chores
    return [*found, config_map(name, "settings"), secret(name, "cloud-key")]


def add_platform(create):
    """The operators less their webhooks, the teams' Namespaces, and a deployment tool with every right."""
    tool = [
        namespace_object("deployer"),
        manifest("v1", "ServiceAccount", "deployer", "deployer"),
        *grant("deployer", "deployer", "deployer", [rule("*", "*", "*")]),
        deployment("deployer", "deployer", account="deployer"),
    ]
    operators = [obj for number in range(OPERATORS) for obj in without(operator_manifests(number), *WEBHOOKS)]
    teams = [namespace_object(f"team-{number}") for number in range(TEAMS)]
    return [create(obj, TOOL) for obj in (*tool, *operators, *teams)]


def add_webhooks(create):
    """They come last, since nothing runs behind them."""
    return [
        create(obj, TOOL)
        for number in range(OPERATORS)
        for obj in only(operator_manifests(number), *WEBHOOKS)
    ]


def add_service(create, number):
    """A Deployment with 2 ReplicaSets and 3 Pods, 3 ConfigMaps and 2 Secrets of 2 kB, 3 objects of RBAC,
    a Service with its 2 of endpoints, an Ingress, and 2 finalized objects that refer to a Secret."""
    place, name, made = f"team-{number % TEAMS}", f"service-{number}", []
    labels = {"app": name, "app.kubernetes.io/part-of": place, "app.kubernetes.io/version": "1.2.3"}

    def add(obj, manager=TOOL, owner=None, **more_labels):
        metadata = obj["metadata"]
        metadata["labels"] = labels | more_labels
        if manager == TOOL:
            tracked = (
                f"{name}:{obj['apiVersion'].rpartition('/')[0]}/{obj['kind']}:{place}/{metadata['name']}"
            )
            metadata["annotations"] = {"argocd.argoproj.io/tracking-id": tracked}
        if owner:
            identity = {key: owner["metadata"][key] for key in ("name", "uid")} | {"controller": True}
            metadata["ownerReferences"] = [identity | {key: owner[key] for key in ("apiVersion", "kind")}]
        made.append(create(obj, manager))
        return made[-1]

    for part in ("settings", "old-settings", "dashboard"):
        add(config_map(place, f"{name}-{part}", key=_filler()))
    for part in ("tls", "credentials"):
        add(secret(place, f"{name}-{part}", key=_filler()))
    add(manifest("v1", "ServiceAccount", place, name))
    for obj in grant(name, place, name, [rule("", "configmaps", "get list watch")], namespace=place):
        add(obj)
    workload = add(_deployment(place, name))
    for revision, replicas in (("old", 0), ("new", 3)):
        spec = {key: workload["spec"][key] for key in ("selector", "template")} | {"replicas": replicas}
        runs = add(
            manifest("apps/v1", "ReplicaSet", place, f"{name}-{revision}", spec=spec), KUBERNETES, workload
        )
    for each in "abc":
        add(
            manifest("v1", "Pod", place, f"{name}-new-{each}", spec=spec["template"]["spec"]),
            KUBERNETES,
            runs,
        )
    targets = [{"kind": "Pod", "namespace": place, "name": f"{name}-new-{each}"} for each in "abc"]
    ends = [{"addresses": [f"192.0.2.{n}"], "targetRef": each} for n, each in enumerate(targets, 1)]
    front = service(place, name)
    front["spec"]["clusterIP"] = "None"
    slices = manifest("discovery.k8s.io/v1", "EndpointSlice", place, name, addressType="IPv4", endpoints=ends)
    add(slices, KUBERNETES, add(front), **{"kubernetes.io/service-name": name})
    addresses = [{"ip": each["addresses"][0], "targetRef": each["targetRef"]} for each in ends]
    add(manifest("v1", "Endpoints", place, name, subsets=[{"addresses": addresses}]), KUBERNETES)
    add(ingress(place, name, "public"))
    for which in ((number + offset) // 3 % OPERATORS for offset in (0, 21)):
        owner = f"operator-{which}"
        thing = instance(
            owner, name, kind=f"Thing{which}x", namespace=place, secretName=f"{name}-credentials"
        )
        thing["metadata"]["finalizers"] = [f"{group_of(owner)}/cleanup"]
        add(thing, owner)
    return made


def _deployment(place, name):
    found = deployment(place, name, account=name, config_maps=[f"{name}-settings"], secrets=[f"{name}-tls"])
    found["spec"]["replicas"] = 3
    found["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(10)],
        "ports": [{"name": "http", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    }
    return found


def _filler():
    return base64.b64encode(os.urandom(1500)).decode()
