"""Argo CD's two controllers, which Ebbtide's takes the place of, as the workloads that run them."""

from collections.abc import Iterable
from dataclasses import replace

from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, labels_of, number, table, text
from ebbtide.tasks import gather

APPLICATIONS, SETS = "argocd-application-controller", "argocd-applicationset-controller"
RESOURCES = {
    kinds.STATEFUL_SET: Resource(kinds.STATEFUL_SET, "v1", "statefulsets", namespaced=True),
    kinds.DEPLOYMENT: Resource(kinds.DEPLOYMENT, "v1", "deployments", namespaced=True),
}


def controller_in(workload: Obj) -> str:
    """Which of Argo CD's two controllers the object runs, or the empty string."""
    if kind_of(workload) not in RESOURCES:
        return ""
    # Argo CD's Helm chart puts the release's name in front, and its operator the instance's.
    names = text(workload, "metadata.name"), str(labels_of(workload).get("app.kubernetes.io/name"))
    return next((each for each in (APPLICATIONS, SETS) if any(name.endswith(each) for name in names)), "")


def is_running(workload: Obj) -> bool:
    return bool(number(workload, "spec.replicas", 1) or number(workload, "status.replicas"))


async def controllers_in(client: Client, namespace: str) -> list[Obj]:
    listed = await gather(client.list(resource, namespace) for resource in RESOURCES.values())
    return [each for workloads in listed for each in workloads if controller_in(each)]


def kept_stopped(manifests: Iterable[Manifest], default_namespace: str, home: str) -> tuple[Manifest, ...]:
    """With no replicas of the controllers in `home`, which a self-managed Argo CD would start again."""

    def stopped(manifest: Manifest) -> Manifest:
        body = manifest.body
        if not controller_in(body) or (text(body, "metadata.namespace") or default_namespace) != home:
            return manifest
        return replace(manifest, body={**body, "spec": {**table(body, "spec"), "replicas": 0}})

    return tuple(map(stopped, manifests))
