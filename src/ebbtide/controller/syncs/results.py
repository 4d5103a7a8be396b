"""What a sync did to each object, as `syncResult.resources` lists it, in the words of Argo CD's clients."""

from collections.abc import Iterable
from dataclasses import dataclass

from ebbtide.controller.refreshes.status import identity
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.model.errors import Problem
from ebbtide.model.events import Event, Failed, Finished, Planned, Started
from ebbtide.model.objects import Obj, text, texts
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import Phase, is_hook, wave_of
from ebbtide.plan.state import PlanningState

_PHASES = {phase.title: phase for phase in Phase}
_POD_SPECS = ("spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec")
_AS_KUBECTL_SAYS = {"updated": "configured", "update": "configured", "create": "created", "run": "created"}


@dataclass
class _Result:
    position: tuple[Phase, int]  # With its wave.
    fields: Obj
    untouched: bool  # It needed no step, so no event tells whether the sync got as far as it.


class Results:
    def __init__(self, plan: ExecutablePlan, *, automated: bool) -> None:
        self._state: PlanningState = plan.context.decision.state
        self._goal: Goal = plan.context.goals[0]
        self._results: dict[tuple[Ref, str], _Result] = {}
        self._failed_at: list[tuple[Phase, int]] = []
        self._refused = bool(plan.refusals)
        self.has_hooks = any(step.work.hook for step in plan.steps)
        written, only = {step.ref for step in plan.steps if step.action.writes}, self._goal.app.policy.only
        for ref, change in () if self._goal.options.on("ApplyOutOfSyncOnly") else self._state.changes.items():
            if (only is None or ref in only) and ref not in written and change.wanted.tracked:
                self._note(ref, change.body, "Synced", f"{_named(ref)} unchanged", untouched=True)
        owned = set(self._goal.recorded)
        for ref, reason in plan.kept:
            # Automation reads these to come back to them, so its own selective syncs list them all.
            chosen = only is None or ref in only or automated
            if chosen and (ref in owned or self._state.snapshot.owner(ref) == self._goal.app.instance):
                self._skipped(ref, reason)

    @property
    def entries(self) -> list[Obj]:
        if self._refused:
            return []
        end = min(self._failed_at, default=None)
        reached = [r for r in self._results.values() if not (end and r.untouched and r.position > end)]
        reached.sort(key=lambda each: (each.position, not each.fields["status"].startswith("Prune")))
        last = reached[-1].position if reached else None
        if end or any("hookType" in each.fields for each in reached if each.position == last):
            return [each.fields for each in reached]
        # Nothing waits for the health of a last wave that has no hook, so Argo CD leaves it as Running.
        return [
            each.fields | {"hookPhase": "Running"}
            if each.position == last and each.fields["status"] == "Synced"
            else each.fields
            for each in reached
        ]

    def hear(self, event: Event) -> None:
        match event:
            case Started(step) if step.work.hook and step.action is Action.AWAIT_READY:
                self._of_step(step, "Synced", "running", "Running")
            case Finished(step, outcome):
                self.succeeded(step, outcome)
            case Failed(step, reason) if step.ref and not step.incidental:
                # What was applied and then turned out unhealthy is still Synced.
                status = "Synced" if step.action is Action.AWAIT_READY else "SyncFailed"
                self._failed_at.append(self._of_step(step, status, reason, "Failed").position)
            case Planned(plan):
                for ref, reason in plan.withheld:
                    self._skipped(ref, reason)

    def succeeded(self, step: Step, outcome: str, remark: str = "") -> None:
        if step.ref is None:
            return
        if step.action is Action.APPLY:
            said = f"{_named(step.ref)} {_AS_KUBECTL_SAYS.get(outcome, outcome)}"
            self._of_step(step, "Synced", said + remark)
        elif step.action is Action.AWAIT_READY and step.work.hook:
            self._of_step(step, "Synced", f"{_named(step.ref)} finished{remark}")
        elif step.action is Action.DELETE and not (step.incidental or step.work.hook):
            self._of_step(step, "Pruned", f"pruned{remark}")

    def _skipped(self, ref: Ref, reason: str) -> None:
        live = self._state.snapshot.objects.get(ref)
        if live is None or is_hook(live) or ref in self._state.unconcerned:
            return
        if not (self._goal.prune or ref in self._state.in_use or ref in self._state.withheld):
            reason = "requires pruning"
        elif ref in self._state.opted_out:
            reason = "no prune"
        self._note(ref, live, "PruneSkipped", f"ignored ({reason})", untouched=True)

    def _of_step(self, step: Step, status: str, message: str, phase: str = "Succeeded") -> _Result:
        assert step.ref is not None
        wanted = self._goal.objects.get(step.ref)
        obj = wanted.body if wanted else step.work.body or step.work.live or {}
        return self._note(step.ref, obj, status, message, phase, hook=step.work.phase)

    def _note(
        self,
        ref: Ref,
        obj: Obj,
        status: str,
        message: str,
        phase: str = "Succeeded",
        *,
        hook: str = "",
        untouched: bool = False,
    ) -> _Result:
        wanted = self._goal.objects.get(ref)
        created_namespace = wanted is not None and not wanted.tracked
        fields = identity(ref, text(obj, "apiVersion")) | {
            "status": status,
            "message": message,
            "hookPhase": phase,
            "syncPhase": hook or ("PreSync" if created_namespace else "Sync"),
            **({"hookType": hook} if hook else {}),
        }
        if (wanted or hook) and not created_namespace:
            # Argo CD lists a cluster-scoped manifest here under the destination's namespace.
            fields["namespace"] = ref.namespace or self._goal.app.namespace
        if images := next(filter(None, (texts(obj, f"{spec}.containers.image") for spec in _POD_SPECS)), []):
            fields["images"] = images
        last = status.startswith("Prune") and self._goal.options_of(obj).on("PruneLast")
        position = Phase.PRUNE_LAST if last else _PHASES[hook or "Sync"], wave_of(obj)
        result = self._results[ref, hook] = _Result(position, fields, untouched)
        return result


def invalid(problems: Iterable[Problem]) -> list[Obj]:
    """The objects that kept a sync from starting. They never ran, and so have no `hookPhase`."""
    return [
        identity(ref, api_version) | {"status": "SyncFailed", "message": problem.message, "syncPhase": "Sync"}
        for problem in problems
        for ref, api_version in problem.unserved
    ]


def _named(ref: Ref) -> str:
    return f"{'.'.join(filter(None, (ref.kind.name.lower(), ref.kind.group)))}/{ref.name}"
