"""Who made an object that no app tracks? Whatever cannot be explained is a stranger."""

import re
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, labels_of
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref
from ebbtide.model.tracking import describe_instance
from ebbtide.needs.index import ObjectIndex, fits
from ebbtide.needs.pods import program_names
from ebbtide.needs.rbac import Rights
from ebbtide.plan.changing.fields import managers
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.state import PlanningState

_KUBERNETES = frozenset({"k3s", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"})
_IN_EVERY_NAMESPACE = {(kinds.SERVICE_ACCOUNT, "default"), (kinds.CONFIG_MAP, "kube-root-ca.crt")}
_TOOLS = re.compile(
    r"argocd-controller|before-first-apply|curl|ebbtide|helm|k9s|kapp|kluctl|kubectl|kustomize-controller"
    r"|mozilla|nelm|oc$|openapi-generator|pulumi|terraform|werf",
    re.IGNORECASE,
)
# What the usual frameworks call themselves. These count only for the app's own workloads.
_FRAMEWORKS = frozenset({"controller", "fabric8-kubernetes-client", "kopf", "manager", "operator"})


def applied_by_tool(obj: Obj) -> str:
    """The person's tool or deployment tool that has written the object, if any."""
    return next((name for name in sorted(managers(obj)) if _TOOLS.match(name)), "")


def is_housekeeping(state: PlanningState, ref: Ref, obj: Obj) -> bool:
    """Made by Kubernetes for its own use, or by Ebbtide for an app of this plan."""
    if state.snapshot.owner(ref):
        return False
    if ref.kind in kinds.EVENTS or (ref.kind, ref.name) in _IN_EVERY_NAMESPACE:
        return True
    if APP_LABEL in labels_of(obj):
        ending = (goal.app for goal in state.goals if goal.deleting or not (goal.objects or goal.hooks))
        return any((ref.namespace, ref.name) == (app.home, app.record_name) for app in ending)
    if any(rule.housekeeping and fits(rule.objects, ref, obj) for rule in state.rules):
        return True
    return ref.kind in (kinds.ENDPOINTS, kinds.ENDPOINT_SLICE) and _only_kubernetes(obj)


def _only_kubernetes(obj: Obj) -> bool:
    return bool(names := managers(obj)) and names <= _KUBERNETES


def controller_that_made(state: PlanningState, goal: Goal, ref: Ref, obj: Obj) -> Ref | None:
    """A workload that may create such objects there, and whose name the object's field managers bear."""
    resource = state.discovery.find(ref.kind)
    names = {name.lower() for name in managers(obj) - _KUBERNETES}
    if (
        ref.kind == kinds.CLAIM
        or resource is None
        or not names
        or applied_by_tool(obj)
        or state.snapshot.owner(ref)
    ):
        return None
    rights, explained, maker = state.now.memoised(Rights), set(), None
    for name in sorted(names):
        for workload in _bearers(state.now, name, goal.app.instance, ref):
            explained.add(name)
            if rights.may(workload, "create", ref.kind.group, resource.plural, ref.namespace):
                maker = maker or workload
                break
    return maker if explained == names else None


def _bearers(index: ObjectIndex, name: str, instance: str, ref: Ref) -> Iterator[Ref]:
    """The workloads that a field manager of this name could be."""
    if name not in _FRAMEWORKS:
        yield from index.memoised(_by_name).get(name, ())
    if name in _FRAMEWORKS or ref.kind == kinds.LEASE:  # A Lease holds nothing but who leads.
        yield from (
            workload for workload in index.memoised(Rights).grants if index.app_of(workload) == instance
        )


def _by_name(index: ObjectIndex) -> dict[str, list[Ref]]:
    workloads = index.memoised(Rights).grants
    return grouped((name, each) for each in workloads for name in program_names(each, index.templates[each]))


def describe(state: PlanningState, ref: Ref) -> str:
    """A stranger, with as much as is known of whose it is."""
    obj = state.snapshot.objects[ref]
    if owner := state.snapshot.owner(ref):
        return f"{ref} (of {describe_instance(owner)})"
    if app := labels_of(obj).get(APP_LABEL):
        return f"{ref} (of app {ref.namespace}/{app})"
    if names := sorted(managers(obj) - _KUBERNETES):
        return f"{ref} (written by {', '.join(names)})"
    return f"{ref} ({'an unexplained claim' if ref.kind == kinds.CLAIM else 'of unknown origin'})"
