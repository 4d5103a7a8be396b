"""Who made an object that no app tracks? Whatever cannot be explained is a stranger."""

import re
from collections.abc import Container, Iterator

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, labels_of
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import has_labels
from ebbtide.model.tracking import describe_instance
from ebbtide.model.writers import KUBERNETES, is_tool, may_be_controller
from ebbtide.needs.index import ObjectIndex, fits
from ebbtide.needs.made import is_backup, may_be_made
from ebbtide.needs.marks import is_telling, runs_of_parts
from ebbtide.needs.pods import program_names
from ebbtide.needs.rbac import Rights
from ebbtide.plan.changing.fields import managers
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.state import PlanningState

# What the usual frameworks call themselves. These count only for the app's own workloads.
_FRAMEWORKS = frozenset({"controller", "fabric8-kubernetes-client", "kopf", "manager", "operator"})
_GENERATES = re.compile(r"cert-?gen|generat|(^|-)init($|-)", re.IGNORECASE)


def applied_by_tool(obj: Obj) -> str:
    """The person's tool or deployment tool that has written the object, if any."""
    return next((name for name in sorted(managers(obj)) if is_tool(name)), "")


def is_housekeeping(state: PlanningState, ref: Ref, obj: Obj) -> bool:
    """Made by Kubernetes for its own use, or by Ebbtide for an app of this plan."""
    if state.snapshot.owner(ref):
        return False
    if ref.kind in kinds.EVENTS or (ref.kind, ref.name) in kinds.IN_EVERY_NAMESPACE:
        return True
    if APP_LABEL in labels_of(obj):
        ending = (goal.app for goal in state.goals if goal.deleting or not (goal.objects or goal.hooks))
        return any((ref.namespace, ref.name) == (app.home, app.record_name) for app in ending)
    if any(rule.housekeeping and fits(rule.objects, ref, obj) for rule in state.rules):
        return True
    return ref.kind in (kinds.ENDPOINTS, kinds.ENDPOINT_SLICE) and _only_kubernetes(obj)


def _only_kubernetes(obj: Obj) -> bool:
    return bool(names := managers(obj)) and names <= KUBERNETES


def controller_that_made(state: PlanningState, goal: Goal, ref: Ref, obj: Obj) -> Ref | None:
    """A workload whose name the object's field managers bear, and that is the app's or may create it."""
    resource = state.discovery.find(ref.kind)
    names = {name.lower() for name in managers(obj) - KUBERNETES}
    # A deployment tool that runs as a controller has a Lease like any other.
    by_tool = not all(map(may_be_controller, names)) if ref.kind == kinds.LEASE else applied_by_tool(obj)
    holds_data = ref.kind == kinds.CLAIM or (is_backup(ref.kind) and bool(added_finalizers(obj)))
    if holds_data or resource is None or by_tool or state.snapshot.owner(ref):
        return None
    rights, explained, maker = state.now.memoised(Rights), set(), None
    for name in sorted(names):
        for workload, is_own in _bearers(state.now, name, goal.app.instance, ref):
            explained.add(name)
            # The app's program may have run in a hook, with rights that have gone since.
            if is_own or rights.may(workload, "create", ref.kind.group, resource.plural, ref.namespace):
                maker = maker or workload
                break
    return maker if explained == names else None


def workload_that_made(index: ObjectIndex, ref: Ref, leaving: Container[Ref]) -> Ref | None:
    """A leaving workload after which a program has named the object, and whose labels it has given it."""
    obj = index.objects[ref]
    for name in runs_of_parts(ref.name) if may_be_made(ref, obj) else ():
        for each in index.by_name.get((ref.namespace, name), ()) if ref.name.startswith(name) else ():
            labels = (
                labels_of(index.objects[each]) if each.kind in kinds.WORKLOADS and each in leaving else {}
            )
            if labels and has_labels(labels_of(obj), labels):
                return each
    return None


def is_generated(ref: Ref, obj: Obj) -> bool:
    """Whether it is config whose only writers are named as the programs are that hooks run to make some."""
    names = managers(obj) - KUBERNETES
    return ref.kind in kinds.CONFIG and bool(names) and all(map(_GENERATES.search, names))


def _bearers(index: ObjectIndex, name: str, instance: str, ref: Ref) -> Iterator[tuple[Ref, bool]]:
    """The workloads that a field manager of this name could be, and for each if it surely is the app's."""
    if name not in _FRAMEWORKS:
        # A program with several loops often gives each a manager, under its own name.
        for part in (name, *filter(is_telling, runs_of_parts(name))):
            for workload in index.memoised(_by_name).get(part, ()):
                yield workload, part == name and is_telling(name) and index.app_of(workload) == instance
    if name in _FRAMEWORKS or ref.kind == kinds.LEASE:  # A Lease holds nothing but who leads.
        yield from ((workload, False) for workload in index.memoised(_by_app).get(instance, ()))


def _by_app(index: ObjectIndex) -> dict[str, list[Ref]]:
    return grouped((index.app_of(workload), workload) for workload in index.memoised(Rights).grants)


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
    if names := sorted(managers(obj) - KUBERNETES):
        return f"{ref} (written by {', '.join(names)})"
    return f"{ref} ({'an unexplained claim' if ref.kind == kinds.CLAIM else 'of unknown origin'})"
