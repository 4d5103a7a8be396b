"""The CRD and the webhook configuration that suit the generic operator."""

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Kind

WEBHOOK_PORT = 9443


def custom_resource(group: str, kind: str, *, namespaced: bool = True) -> Resource:
    return Resource(Kind(group, kind), "v1", f"{kind.lower()}s", namespaced)


def definition(resource: Resource) -> Obj:
    """A CRD that accepts any spec and has a status subresource."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": dict(anything), "status": dict(anything)}}
    version = {"name": resource.version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.kind.group}"},
        "spec": {
            "group": resource.kind.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": resource.kind.name, "plural": resource.plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def registration(resource: Resource, namespace: str, service: str, *, mutating: bool) -> Obj:
    """A fail-closed webhook on every write to the resource. The operator adds its `caBundle`."""
    rule = {
        "apiGroups": [resource.kind.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": ["CREATE", "UPDATE", "DELETE"],
    }
    webhook = {
        "name": f"admit.{resource.kind.group}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"namespace": namespace, "name": service, "port": WEBHOOK_PORT}},
        "rules": [rule],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration" if mutating else "ValidatingWebhookConfiguration",
        "metadata": {"name": f"{resource.plural}.{resource.kind.group}"},
        "webhooks": [webhook],
    }
