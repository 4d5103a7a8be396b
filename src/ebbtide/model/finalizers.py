"""What an object's finalizers say about its deletion."""

from ebbtide.model.objects import Obj, texts

_KUBERNETES = frozenset(
    {
        "batch.kubernetes.io/job-tracking",
        "customresourcecleanup.apiextensions.k8s.io",
        "foregroundDeletion",
        "kubernetes",
        "networking.k8s.io/service-cidr-finalizer",
        "orphan",
        "resource.kubernetes.io/delete-protection",
        "service.kubernetes.io/load-balancer-cleanup",
    }
)

RESOURCES_FINALIZER = "resources-finalizer.argocd.argoproj.io"
RESOURCES_FINALIZERS = tuple(RESOURCES_FINALIZER + way for way in ("", "/foreground", "/background"))
# Argo CD holds a hook with this until it has seen the hook end. Paused or gone, it never will.
RUNNING_HOOK_FINALIZER = "argocd.argoproj.io/hook-finalizer"


def cascades(application: Obj) -> bool:
    """Whether deleting an Application deletes its objects too."""
    return any(name in RESOURCES_FINALIZERS for name in texts(application, "metadata.finalizers"))


def added_finalizers(obj: Obj) -> list[str]:
    """The object's finalizers, less those that Kubernetes itself removes."""
    return [
        name
        for name in texts(obj, "metadata.finalizers")
        if name not in _KUBERNETES and not name.startswith("kubernetes.io/")
    ]
