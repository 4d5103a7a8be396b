"""Which of an app's own objects the operation sets out to remove."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from ebbtide.model import kinds
from ebbtide.model.annotations import helm_keeps, ignores_extraneous
from ebbtide.model.objects import Obj, dig, labels_of, owner_uids, ref_of
from ebbtide.model.options import Options
from ebbtide.model.refs import Ref, some
from ebbtide.model.selectors import selects
from ebbtide.model.tracking import describe_instance
from ebbtide.needs.index import fits
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import is_hook, wave_of
from ebbtide.plan.ownership import extras
from ebbtide.plan.removing.made import taken_over_for
from ebbtide.plan.removing.silence import guard_silence
from ebbtide.plan.state import PlanningState

HELM_KEEPS = "helm.sh/resource-policy is keep"

SYSTEM_NAMESPACES = frozenset({"default", "kube-node-lease", "kube-public", "kube-system"})


class Cause(Enum):
    DELETE = auto()
    PRUNE = auto()
    RECREATE = auto()
    HOOK = auto()  # A hook's object, which goes by its delete policy or to run again.
    DRAIN = auto()  # In a Namespace or of a CRD that goes, and has to go first.
    SWEEP = auto()  # Likewise, but Kubernetes can be left to it.
    DESCENDS = auto()
    RECLAIM = auto()  # A volume that its provisioner deletes.
    MADE = auto()  # Made by a controller with no owner reference, and left to that controller to delete.
    REGISTERED = auto()  # A registration that a leaving backend made for itself.


@dataclass(slots=True)
class Deletion:
    """One object that is to be deleted, by a step or by Kubernetes."""

    ref: Ref
    goal: Goal
    cause: Cause
    why: str
    via: Ref | None = None  # The object whose leaving brought this one along.
    parents: tuple[Ref, ...] = ()  # Owners, whose deletion deletes it.
    propagation: str = "Background"
    refusal: str = ""
    wave: int = 0


def choose_targets(state: PlanningState) -> dict[Ref, Deletion]:
    targets: dict[Ref, Deletion] = {}
    for goal in state.goals:
        if goal.recovering:
            continue
        spared = _spared(state, goal)
        unwanted = list(extras(goal, state.snapshot))
        wanted_by = {ref: name for ref in unwanted if (name := goal.app.policy.neighbours.wanting(ref))}
        for ref in unwanted:
            live = state.snapshot.objects[ref]
            if ref in state.changes:
                state.kept[ref] = f"app {state.changes[ref].goal.app} now has it"
            elif goal.is_recorded_in(ref):
                targets[ref] = Deletion(ref, goal, Cause.DELETE, f"the record of {goal.app}")
            elif ref in spared:
                continue
            elif ref in goal.skipped:
                state.kept[ref] = "it is in the source, marked Skip"
                state.unconcerned.add(ref)
            elif _is_run_of_hook(goal, ref, live):
                continue
            elif reason := _out_of_bounds(goal, ref, live, wanted_by.get(ref, "")):
                state.kept[ref] = reason
                state.unconcerned.add(ref)
            elif goal.app.policy.only is not None and ref not in goal.app.policy.only:
                state.kept[ref] = "it is not among the objects to sync"
            elif not goal.deleting and (resource := taken_over_for(state, goal, ref)):
                state.unconcerned.add(ref)
                state.released[ref] = goal, resource
            elif reason := _reason_to_keep(state, goal, ref, live):
                state.kept[ref] = reason
            elif goal.deleting:
                targets[ref] = Deletion(
                    ref, goal, Cause.DELETE, "", propagation=_propagation(goal.options_of(live), False)
                )
            else:
                propagation = _propagation(goal.options_of(live), True)
                targets[ref] = Deletion(
                    ref, goal, Cause.PRUNE, "no longer in the source", propagation=propagation
                )
        orphans = {each.ref: each for each in _orphaned_by_recreation(state, goal)}
        targets |= orphans
        own = [ref for ref in {*unwanted, *orphans} if ref in targets and targets[ref].goal is goal]
        guard_silence(state, goal, 0 if goal.deleting else len(own))
    for ref, target in targets.items():
        target.wave = wave_of(state.snapshot.objects[ref])
    return targets


def is_marked_to_stay(goal: Goal, obj: Obj) -> bool:
    """Whether the object's own annotations keep it. They count even where the app does not track it."""
    own, switch = Options.of(obj), "Delete" if goal.deleting else "Prune"
    marked = helm_keeps(obj) or bool(goal.keeps(obj))
    return own.off(switch) or own.off("Delete") or (marked and not own.on(switch))


def _spared(state: PlanningState, goal: Goal) -> dict[Ref, str]:
    """What another tool's inventory lists, and has been found not to be for this deletion to take."""
    if not (inventory := goal.app.policy.inventory):
        return {}
    spared = {**inventory.kept, **inventory.withheld}
    state.kept |= spared
    state.withheld.update(inventory.withheld)
    return spared


def _is_run_of_hook(goal: Goal, ref: Ref, live: Obj) -> bool:
    """An earlier run of a hook with generateName, which its own delete policy governs."""
    return (
        not goal.deleting
        and is_hook(live)
        and any(hook.generate_name and hook.made(ref) for hook in goal.hooks)
    )


def _out_of_bounds(goal: Goal, ref: Ref, live: Obj, wanted_by: str) -> str:
    policy = goal.app.policy
    if not policy.instance:
        return ""
    if ref.kind == kinds.CRD and not goal.options_of(live).on("DeleteCRDs"):
        return "CRDs stay unless DeleteCRDs=true"
    if ref == policy.itself:
        return "it is the Application itself"
    if not policy.cascade and not any(hook.made(ref) for hook in goal.hooks):
        return "the Application is deleted without its objects"
    return f"{describe_instance(wanted_by)} now wants it" if wanted_by else policy.forbids(ref)


def _reason_to_keep(state: PlanningState, goal: Goal, ref: Ref, live: Obj) -> str:
    own, options = Options.of(live), goal.options_of(live)
    switch = "Delete" if goal.deleting else "Prune"
    if not (goal.deleting or goal.prune or (ref.kind in kinds.CONFIG and options.on("ConfigGC"))):
        if ignores_extraneous(live):
            return "it is marked IgnoreExtraneous"
        return "it is no longer in the source; --prune would remove it"
    if options.off(switch) and own.complaints:
        return f"{switch}=false: {own.complaints[0]}"
    if options.off(switch):
        state.opted_out.add(ref)
        return f"{switch}=false"
    if helm_keeps(live) and not own.on(switch):
        return HELM_KEEPS
    if (reason := goal.keeps(live)) and not own.on(switch):
        return reason
    for rule in goal.rules:
        if rule.leave and fits(rule.objects, ref, live):
            return rule.because or "a declared rule says to leave it"
    if (
        ref == kinds.NAMESPACE.ref("", goal.app.namespace)
        and options.on("CreateNamespace")
        and ref in goal.record.leftovers
        and state.uid(ref) not in goal.record.leaving
    ):
        return "it has left the source for CreateNamespace=true"
    if ref.kind not in kinds.CONTAINERS:
        return ""
    if not (reason := container_stays(state, goal, ref, options)) and (reason := unknown_sharers(state)):
        state.withheld.add(ref)
    return reason


def unknown_sharers(state: PlanningState) -> str:
    if state.snapshot.records is not None:
        return ""
    return f"another app may declare it, and not all records could be read: {state.snapshot.records_error}"


def container_stays(state: PlanningState, goal: Goal, ref: Ref, options: Options) -> str:
    """Why a Namespace or CRD stays whatever it holds, be it the app's own or one that its objects own."""
    if ref.kind == kinds.CRD and not options.on("DeleteCRDs"):
        return "CRDs stay unless DeleteCRDs=true (--delete-crds)"
    if ref.kind == kinds.NAMESPACE and ref.name in SYSTEM_NAMESPACES:
        return "it is one of Kubernetes' own Namespaces"
    if ref == goal.home and not goal.deleting and (goal.objects or goal.hooks):
        return "it holds the app's record"
    others = state.other_declarers.get(ref, ())
    return f"{some(map(describe_instance, others))} declares it too" if others else ""


def _orphaned_by_recreation(state: PlanningState, goal: Goal) -> Iterator[Deletion]:
    """What a StatefulSet left running for a successor that is now not coming."""
    for old in goal.record.replaced if goal.deleting or goal.prune else ():
        gone = ref_of(old)
        if (
            gone.kind == kinds.STATEFUL_SET
            and gone not in state.snapshot.objects
            and gone not in goal.objects
        ):
            for ref, obj in state.now.of(kinds.POD, kinds.CONTROLLER_REVISION):
                named = (ref.namespace, ref.name.rpartition("-")[0]) == (gone.namespace, gone.name)
                if named and not owner_uids(obj) and selects(dig(old, "spec.selector"), labels_of(obj)):
                    yield Deletion(ref, goal, Cause.DRAIN, f"left running by {gone}")


def _propagation(options: Options, pruning: bool) -> str:
    # Descendants are tracked by UID, which is what foreground promises, without waiting on the collector.
    return "Orphan" if pruning and options.get("PrunePropagationPolicy") == "orphan" else "Background"
