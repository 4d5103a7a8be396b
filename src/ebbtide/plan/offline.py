"""A made-up cluster to plan against: empty for a sync, and holding just the manifests for a delete."""

from collections.abc import Sequence

from ebbtide.model.app import App, Sync
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.objects import Obj, kind_of, text, version_of, with_metadata
from ebbtide.model.refs import Kind
from ebbtide.model.rules import Rule
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.goals.discovery import with_crds
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.planner import decide

# By API version: the namespaced kinds, and the cluster-scoped ones.
_BUILT_IN = {
    "v1": (
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController "
        "ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    "admissionregistration.k8s.io/v1": (
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io/v1": ("", "CustomResourceDefinition"),
    "apiregistration.k8s.io/v1": ("", "APIService"),
    "apps/v1": ("ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    "autoscaling/v2": ("HorizontalPodAutoscaler", ""),
    "batch/v1": ("CronJob Job", ""),
    "certificates.k8s.io/v1": ("", "CertificateSigningRequest ClusterTrustBundle"),
    "coordination.k8s.io/v1": ("Lease", ""),
    "discovery.k8s.io/v1": ("EndpointSlice", ""),
    "events.k8s.io/v1": ("Event", ""),
    "flowcontrol.apiserver.k8s.io/v1": ("", "FlowSchema PriorityLevelConfiguration"),
    "networking.k8s.io/v1": ("Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    "node.k8s.io/v1": ("", "RuntimeClass"),
    "policy/v1": ("PodDisruptionBudget", ""),
    "rbac.authorization.k8s.io/v1": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "resource.k8s.io/v1": ("ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    "scheduling.k8s.io/v1": ("", "PriorityClass"),
    "storage.k8s.io/v1": (
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
}


def holding(apps: Sequence[App], discovery: Discovery, rules: Sequence[Rule]) -> Snapshot:
    """The cluster as it would be had these apps just been synced, and nothing else happened."""
    goals = resolve([Sync(app) for app in apps], discovery, {}, rules)
    entries = decide(goals, Snapshot(discovery, offline=True)).records
    objects = {
        ref: with_metadata(wanted.body, uid=f"offline:{ref.key}")
        for goal in reversed(goals)
        for ref, wanted in goal.objects.items()
    }
    records = {instance: entry.after for instance, entry in entries.items() if entry.after}
    return Snapshot(discovery, objects, records=records, offline=True)


def assume_discovery(bodies: Sequence[Obj]) -> tuple[Discovery, list[Kind]]:
    """The kinds that a cluster would serve these objects, and the custom ones that are only a guess."""
    built_in = [
        _resource(Kind(api_version.rpartition("/")[0], name), api_version.rpartition("/")[2], namespaced)
        for api_version, lists in _BUILT_IN.items()
        for names, namespaced in zip(lists, (True, False), strict=True)
        for name in names.split()
    ]
    known = with_crds(Discovery(built_in), bodies)
    guessed = []
    assumed: dict[Kind, None] = {}
    examples: dict[tuple[Kind, str], Obj] = {}
    for body in bodies:
        examples.setdefault((kind_of(body), version_of(body)), body)
    for (kind, version), body in examples.items():
        resource = known.find(kind)
        if resource and kind.built_in:  # Which versions are served is the cluster's affair.
            guessed.append(_resource(kind, version, resource.namespaced))
        elif resource is None and not kind.built_in and "." in kind.group:
            namespaced = bool(text(body, "metadata.namespace")) or not kind.name.startswith("Cluster")
            guessed.append(_resource(kind, version, namespaced))
            assumed[kind] = None
    return Discovery([*known, *guessed]), list(assumed)


def _resource(kind: Kind, version: str, namespaced: bool) -> Resource:
    name = kind.name.lower()
    if name.endswith("y") and not name.endswith(("ay", "ey")):
        plural = f"{name[:-1]}ies"
    else:
        plural = name if name == "endpoints" else f"{name}es" if name.endswith("s") else f"{name}s"
    return Resource(kind, version, plural, namespaced)
