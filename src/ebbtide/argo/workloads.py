"""Argo CD's two controllers, which Ebbtide's takes the place of, as the workloads that run them."""

from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, kind_of, labels_of, number, tables, text, texts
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
    # Argo CD's Helm chart puts the release's name in front. Its operator has the instance's for `argocd`.
    labels = labels_of(workload)
    names = [text(workload, "metadata.name"), str(labels.get("app.kubernetes.io/name"))]
    for container in tables(workload, "spec.template.spec.containers"):
        names += [*texts(container, "command"), *texts(container, "args")][:3]
    optional = "argocd" if str(labels.get("app.kubernetes.io/part-of")).startswith("argocd") else ""
    for controller in (APPLICATIONS, SETS):
        if any(name.endswith(controller.removeprefix(optional)) and name[0] != "-" for name in names):
            return controller
    return ""


def is_running(workload: Obj) -> bool:
    return bool(number(workload, "spec.replicas", 1) or number(workload, "status.replicas"))


async def controllers_in(client: Client, namespace: str) -> list[Obj]:
    listed = await gather(client.list(resource, namespace) for resource in RESOURCES.values())
    return [each for workloads in listed for each in workloads if controller_in(each)]
