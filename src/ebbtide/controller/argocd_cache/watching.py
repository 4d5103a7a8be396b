"""Which further kinds are watched, so that an app's tree has all its descendants."""

from collections.abc import Set

from ebbtide.controller.destinations import Destination
from ebbtide.model import kinds
from ebbtide.model.refs import Kind

# What Kubernetes' own controllers make. Pods, ReplicaSets and Secrets are always watched.
_CHILDREN = {
    kinds.CRON_JOB: {kinds.JOB},
    kinds.DAEMON_SET: {kinds.CONTROLLER_REVISION},
    kinds.SERVICE: {kinds.ENDPOINTS, kinds.ENDPOINT_SLICE},
    kinds.STATEFUL_SET: {kinds.CONTROLLER_REVISION, kinds.CLAIM},
}
_ARGO_CD = {kinds.APPLICATION, kinds.APPLICATION_SET, Kind("argoproj.io", "AppProject")}
# These change all the time. Argo CD leaves out the Events, and by its usual settings the rest.
_NOISE = kinds.EVENTS | kinds.BOOKKEEPING | {kinds.LEASE, kinds.NODE}


def descendant_kinds(own: Set[Kind], destination: Destination) -> set[Kind]:
    """An operator may make anything of a custom resource or an Ingress, so those take every kind."""
    if all((kind.built_in and kind != kinds.INGRESS) or kind in _ARGO_CD for kind in own):
        return {child for kind in own for child in _CHILDREN.get(kind, ())}
    cluster = destination.cluster
    everywhere = not cluster.namespaces or cluster.cluster_resources
    served = {each.kind for each in destination.last_discovery if each.namespaced or everywhere}
    return served - _NOISE
