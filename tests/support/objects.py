"""Builders for ordinary manifests. Each gives a fresh dictionary that a test may edit."""

RBAC = "rbac.authorization.k8s.io"


def manifest(api_version, kind, namespace, name, *, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": _present(metadata), **fields}


def namespace_object(name):
    return manifest("v1", "Namespace", "", name)


def config_map(namespace, name, **data):
    return manifest("v1", "ConfigMap", namespace, name, data=data or {"key": "value"})


def secret(namespace, name, **data):
    return manifest("v1", "Secret", namespace, name, stringData=data or {"key": "value"})


def template(
    name, *, image="example.com/idle", args=(), account="", claims=(), config_maps=(), secrets=(), **node
):
    """A Pod template. Further keywords are the node's annotations: `ready_after=2`, `fail=True`."""
    annotations = {f"sandbox.ebbtide.dev/{key.replace('_', '-')}": str(v).lower() for key, v in node.items()}
    sources = [
        *({"persistentVolumeClaim": {"claimName": claim}} for claim in claims),
        *({"configMap": {"name": config}} for config in config_maps),
        *({"secret": {"secretName": config}} for config in secrets),
    ]
    volumes = [{"name": f"v{index}", **source} for index, source in enumerate(sources)]
    mounts = [{"name": volume["name"], "mountPath": f"/mnt/{volume['name']}"} for volume in volumes]
    container = _present({"name": "main", "image": image, "args": list(args), "volumeMounts": mounts})
    return {
        "metadata": _present({"labels": {"app": name}, "annotations": annotations}),
        "spec": _present({"serviceAccountName": account, "containers": [container], "volumes": volumes}),
    }


def pod(namespace, name, *, restart="Always", **options):
    body = template(name, **options)
    body["metadata"] |= {"namespace": namespace, "name": name}
    body["spec"]["restartPolicy"] = restart
    return {"apiVersion": "v1", "kind": "Pod", **body}


def deployment(namespace, name, *, kind="Deployment", **options):
    """With `kind`, also a DaemonSet or StatefulSet."""
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, **options)}
    return manifest("apps/v1", kind, namespace, name, spec=spec)


def job(namespace, name, *, restart="Never", **options):
    body = template(name, **options)
    body["spec"]["restartPolicy"] = restart
    return manifest("batch/v1", "Job", namespace, name, spec={"backoffLimit": 0, "template": body})


def service(namespace, name, port=80):
    return manifest(
        "v1", "Service", namespace, name, spec={"selector": {"app": name}, "ports": [{"port": port}]}
    )


def ingress(namespace, name, ingress_class):
    backend = {"service": {"name": name, "port": {"number": 80}}}
    spec = {"ingressClassName": ingress_class, "defaultBackend": backend}
    return manifest("networking.k8s.io/v1", "Ingress", namespace, name, spec=spec)


def storage_class(name, provisioner="kubernetes.io/no-provisioner", *, wait=True, reclaim="Delete"):
    mode = "WaitForFirstConsumer" if wait else "Immediate"
    fields = {"provisioner": provisioner, "volumeBindingMode": mode, "reclaimPolicy": reclaim}
    return manifest("storage.k8s.io/v1", "StorageClass", "", name, **fields)


def claim(namespace, name, class_name, size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return manifest(
        "v1", "PersistentVolumeClaim", namespace, name, spec=spec | {"storageClassName": class_name}
    )


def volume(name, class_name, size="1Gi", **spec):
    """A static Retain volume."""
    defaults = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": class_name,
        "csi": {"driver": "static.example.com", "volumeHandle": name},
    }
    return manifest("v1", "PersistentVolume", "", name, spec=defaults | spec)


def disposable(namespace, name):
    """A claim, and the volume `NAMESPACE-NAME` that is bound to it and is deleted with it."""
    held = volume(f"{namespace}-{name}", "", persistentVolumeReclaimPolicy="Delete")
    held["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "static.example.com"}
    return claim(namespace, name, "", volumeName=f"{namespace}-{name}"), held


def rule(group, resources, verbs):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def grant(name, account_namespace, account, rules, *, namespace=""):
    """A ClusterRole and its binding, or with `namespace` a Role and its binding."""
    kind = "Role" if namespace else "ClusterRole"
    reference = {"apiGroup": RBAC, "kind": kind, "name": name}
    subject = {"kind": "ServiceAccount", "namespace": account_namespace, "name": account}
    return [
        manifest(f"{RBAC}/v1", kind, namespace, name, rules=rules),
        manifest(f"{RBAC}/v1", f"{kind}Binding", namespace, name, roleRef=reference, subjects=[subject]),
    ]


def only(manifests, *kinds):
    return [obj for obj in manifests if obj["kind"] in kinds]


def without(manifests, *kinds):
    return [obj for obj in manifests if obj["kind"] not in kinds]


def _present(fields):
    return {key: value for key, value in fields.items() if value}
