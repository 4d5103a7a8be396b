"""Gone means gone: an object counts as removed only with all that descends from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ebbtide.model import kinds
from ebbtide.model.finalizers import RUNNING_HOOK_FINALIZER, added_finalizers
from ebbtide.model.need import Strength
from ebbtide.model.objects import kind_of, tables, text
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Ref, some
from ebbtide.needs import needs_for
from ebbtide.needs.attribution import Attributions, Finalizing
from ebbtide.needs.backends import behind
from ebbtide.needs.controllers import Controllers, Standing, awaits_controller
from ebbtide.needs.declared import partners
from ebbtide.needs.rbac import Rights
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause, Deletion
from ebbtide.plan.state import PlanningState

_RUN_WITH = kinds.RBAC | {kinds.SERVICE_ACCOUNT}
# In seconds: how long a controller gets to begin deleting what it made for something that has gone.
_PATIENCE, _AFTER_APPLICATION = 15, 2
_HELD_BY = {
    kinds.CLAIM: "Kubernetes removes that once no Pod names the claim, so delete any Pod that does",
    kinds.VOLUME: "Kubernetes removes that once no claim is bound to the volume, so delete any claim that is",
}


@dataclass(eq=False)
class Family:
    """Objects that go as one: a root, now and then several, and their descendants."""

    root: Deletion
    members: list[Ref] = field(default_factory=list)
    starts: list[str] = field(default_factory=list)  # The steps that delete its roots.
    end: str = ""  # The step after which all of it has gone.


class Families:
    """The leaving objects in families, each with its steps. Needs order whole families."""

    def __init__(self, state: PlanningState, removal: Removal, graph: Graph) -> None:
        self._state, self._index, self._deletions = state, state.now, removal.deletions
        self._in_use = {need.target for need, _ in removal.passing}
        self._controlled = {itself[:2] for goal in state.goals if (itself := goal.app.policy.itself)}
        self._of: dict[Ref, list[Family]] = {}
        self._all: list[Family] = []
        self._by_app: dict[str, list[Family]] = defaultdict(list)
        if self._deletions:
            self._form()
            self._add_steps(graph)

    def __iter__(self) -> Iterator[Family]:
        return iter(self._all)

    def of(self, ref: Ref) -> list[Family]:
        """An object with several owners is in several."""
        return self._of.get(ref, [])

    def of_app(self, goal: Goal) -> list[Family]:
        return self._by_app[goal.app.instance]

    def starts(self, ref: Ref) -> list[str]:
        """The steps that set off the object's removal."""
        return [step for family in self.of(ref) for step in family.starts]

    def ends(self, ref: Ref) -> list[str]:
        return [family.end for family in self.of(ref)]

    def _form(self) -> None:
        roots = {
            r: Family(e) for r, e in self._deletions.items() if not e.parents and e.cause is not Cause.SWEEP
        }
        for ref, other in self._partners():
            if ref in roots and other in roots and roots[ref].root.ref == ref:
                joining = roots[ref]
                roots |= {each: roots[other] for each, family in roots.items() if family is joining}
        self._all = list(dict.fromkeys(roots.values()))
        for family in self._all:
            self._by_app[family.root.goal.app.instance].append(family)
        for ref, leaving in self._deletions.items():
            line = [ref]
            for above in map(self._deletions.__getitem__, line):
                if above.ref not in roots:  # What Kubernetes sweeps goes when its container does.
                    line += [each for each in above.parents or filter(None, [above.via]) if each not in line]
            self._of[ref] = list(dict.fromkeys(roots[each] for each in line if each in roots))
            for family in self._of[ref] if leaving.cause is not Cause.SWEEP else ():
                family.members.append(ref)

    def _partners(self) -> Iterator[tuple[Ref, Ref]]:
        yield from partners(self._index)
        # A finalizer on a workload's account or role is one that its teardown releases, unless another's.
        index = self._index
        finalized = {
            ref for ref in self._deletions if ref.kind in _RUN_WITH and added_finalizers(index.objects[ref])
        }
        for workload, held, _, strength, *_ in needs_for(index, finalized):
            if strength is Strength.RUNS_WITH and workload.kind in kinds.WORKLOADS:
                candidates = index.memoised(Controllers).of(held.kind, held.namespace)
                named = [each.workload for each in candidates if each.standing is Standing.NAMED]
                if workload in named or not named:
                    yield held, workload

    def _add_steps(self, graph: Graph) -> None:
        steps = {
            r: graph.add(self._step(e)) for r, e in self._deletions.items() if e.cause is not Cause.SWEEP
        }
        for ref, step in steps.items():
            for parent in self._deletions[ref].parents:
                graph.order(steps.get(parent), step, f"{ref} goes with {parent}")
        for family in self._all:
            root, app = family.root.ref, str(family.root.goal.app)
            family.starts = [steps[ref] for ref in family.members if not self._deletions[ref].parents]
            family.end = steps[root]
            if others := [ref for ref in family.members if ref != root]:
                uid, why = self._state.uid(root), f"with {some(others, 3)}"
                family.end = graph.add(
                    Step(f"all gone {root.key} {uid}", Action.AWAIT_GONE, app, root, why, uid=uid)
                )
                for ref in family.members:
                    graph.order(steps[ref], family.end, "it has not gone until all of it has")

    def _step(self, leaving: Deletion) -> Step:
        ref, obj, uid = leaving.ref, self._index.objects[leaving.ref], self._state.uid(leaving.ref)
        incidental = bool(leaving.parents) or leaving.cause in (Cause.DESCENDS, Cause.RECLAIM, Cause.MADE)
        owners = tuple(
            (Ref(kind_of(owner), ref.namespace, text(owner, "name")), text(owner, "uid"))
            for owner in (tables(obj, "metadata.ownerReferences") if incidental else ())
        )
        action = Action.AWAIT_GONE if leaving.cause in (Cause.RECLAIM, Cause.MADE) else Action.DELETE
        inventory = leaving.goal.app.policy.inventory
        done = inventory.finalizers if inventory and ref in inventory.records else ()
        releases = tuple(name for name in added_finalizers(obj) if name in (*done, RUNNING_HOOK_FINALIZER))
        awaited = len(added_finalizers(obj)) > len(releases)
        return Step(
            f"{action} {ref.key} {uid}",
            action,
            str(leaving.goal.app),
            ref,
            leaving.why,
            uid=uid,
            incidental=incidental,
            recheck=not incidental and self._is_gate(leaving),
            refusal=leaving.refusal,
            seconds=self._patience(leaving) if leaving.cause is Cause.MADE else 0,
            work=Work(
                live=obj,
                lingers=awaited,
                releases=releases,
                propagation=leaving.propagation,
                owners=owners,
                strands=self._lost_to(leaving) if leaving.cause is Cause.MADE and awaited else "",
                hint=self._who_finalizes(ref) if awaited or not releases else "",
            ),
        )

    def _patience(self, made: Deletion) -> int:
        """An Application's finalizer has waited for its objects already."""
        return _AFTER_APPLICATION if made.via and made.via.kind == kinds.APPLICATION else _PATIENCE

    def _lost_to(self, made: Deletion) -> str:
        """The controllers that go, and that the object would lack if it stayed."""
        if self._state.options(made.goal, made.ref).on("AllowStranding"):
            return ""
        sure = (
            each
            for found in self._index.memoised(Attributions).of(made.ref)
            if found.sure
            for each in found.likely
        )
        going = (self._deletions.get(each.workload) for each in sure)
        return some((each.ref for each in going if each and each.cause is not Cause.MADE), 3)

    def _is_gate(self, leaving: Deletion) -> bool:
        """Whether something that appeared after the snapshot could make this deletion harmful."""
        ref, pruned = leaving.ref, leaving.cause is Cause.PRUNE
        members = [each for family in self.of(ref) for each in family.members]
        if any(each.kind in kinds.CONTAINERS for each in members):
            return True
        if leaving.cause is Cause.RECREATE:
            return False
        if pruned and any(each.kind in (kinds.CLAIM, kinds.APPLICATION) for each in members):
            return True
        if leaving.goal.is_recorded_in(ref):
            return True
        if ref in self._in_use or (pruned and ref.kind in kinds.CONFIG):
            return True
        workloads = behind(self._index, ref) or members
        return any(map(self._index.memoised(Rights).may_write, workloads))

    def _who_finalizes(self, ref: Ref) -> str:
        if self._state.snapshot.offline or not awaits_controller(ref, self._index.objects[ref]):
            return _HELD_BY.get(ref.kind, "")
        found = self._index.memoised(Attributions).of(ref)
        # The controller that runs this plan finalizes Applications, even from outside the cluster.
        if ref[:2] in self._controlled and not any(each.sure for each in found):
            return "that Application's conditions say what it is waiting for"
        for finalizer, _, likely, sure in found:
            waits = f"{ref} waits for {finalizer or 'its provisioner'}"
            if not likely:
                self._state.warnings.append(f"{waits}, and no workload in sight can finalize it")
            elif not sure:
                only = "rights" if likely[0].named else "wildcard rights"
                self._state.warnings.append(
                    f"only {only} cover {ref.kind}, so its controller is a guess: {_names(likely)}"
                )
        if names := [_names(each.likely) for each in found if each.likely]:
            return f"that is up to {some(dict.fromkeys(names))}: check that it is running, and read its logs"
        return "no workload in sight has the rights to do that, so restore its controller"


def _names(likely: Sequence[Finalizing]) -> str:
    more = f" and {len(likely) - 3} more" if len(likely) > 3 else ""
    return some(each.workload for each in likely[:3]) + more
