"""Manifests whose needs no reference shows: webhooks on Pods, node agents and a DNS controller."""

from support.objects import deployment, grant, manifest, rule, service

HOSTNAME = "registrar.example.com/hostname"


def pod_webhook(namespace, name, *, kind="Mutating", policy="Ignore", port=80, **selectors):
    """A webhook on new Pods, which calls the Service `name`."""
    webhook = {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": policy,
        "clientConfig": {"service": {"namespace": namespace, "name": name, "port": port}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        ],
        **selectors,
    }
    api = "admissionregistration.k8s.io/v1"
    return manifest(api, f"{kind}WebhookConfiguration", "", name, webhooks=[webhook])


def node_agent(namespace, name, path="/etc/cni/net.d", *, host_network=True, mount=None, **options):
    agent = deployment(namespace, name, kind="DaemonSet", **options)
    spec = agent["spec"]["template"]["spec"]
    spec["hostNetwork"] = host_network
    spec.setdefault("volumes", []).append({"name": "host", "hostPath": {"path": path}})
    mounts = spec["containers"][0].setdefault("volumeMounts", [])
    mounts.append({"name": "host", "mountPath": "/host", **(mount or {})})
    return agent


def with_rights(workload, *rules):
    """The workload with an account of its own, which has these rights everywhere."""
    namespace, name = workload["metadata"]["namespace"], workload["metadata"]["name"]
    workload["spec"]["template"]["spec"]["serviceAccountName"] = name
    account = manifest("v1", "ServiceAccount", namespace, name)
    return [account, *grant(f"{namespace}-{name}", namespace, name, list(rules)), workload]


def registrar(namespace, name="registrar", **options):
    """A controller that watches Services and Ingresses, and writes nothing to the cluster."""
    watching = rule("", "services", "list watch"), rule("networking.k8s.io", "ingresses", "list watch")
    return with_rights(deployment(namespace, name, **options), *watching)


def published(namespace, name, key=HOSTNAME):
    obj = service(namespace, name)
    obj["metadata"]["annotations"] = {key: f"{name}.example.com"}
    return obj
