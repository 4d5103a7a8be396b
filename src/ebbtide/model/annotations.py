"""The annotations by which Argo CD and Helm order and keep objects."""

from ebbtide.model.objects import Obj, annotation

WAVE = "argocd.argoproj.io/sync-wave"
HOOK = "argocd.argoproj.io/hook"
HOOK_POLICY = "argocd.argoproj.io/hook-delete-policy"
HELM_WEIGHT = "helm.sh/hook-weight"
HELM_HOOK = "helm.sh/hook"
HELM_HOOK_POLICY = "helm.sh/hook-delete-policy"
HELM_RELEASE_NAME = "meta.helm.sh/release-name"
HELM_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
RESOURCE_POLICY = "helm.sh/resource-policy"


def helm_keeps(obj: Obj) -> bool:
    return annotation(obj, RESOURCE_POLICY).strip().lower() == "keep"


def ignores_extraneous(obj: Obj) -> bool:
    return "ignoreextraneous" in annotation(obj, "argocd.argoproj.io/compare-options").lower()
