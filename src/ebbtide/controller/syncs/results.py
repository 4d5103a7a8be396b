"""What a sync did to each object, as `syncResult.resources` lists it."""

from ebbtide.controller.syncs.status import identity
from ebbtide.model.events import Event, Failed, Finished, Planned, Started
from ebbtide.model.objects import Obj, text
from ebbtide.model.plan import Action, Plan, Step
from ebbtide.model.refs import Ref


class Results:
    def __init__(self, plan: Plan) -> None:
        scene = plan.context.decision.scene
        self._entries: dict[tuple[Ref, str], Obj] = {}
        self.has_hooks = any(step.work.hook for step in plan.steps)
        written = {step.ref for step in plan.steps if step.action.writes}
        for ref, change in scene.changes.items():
            if ref not in written and change.wanted.tracked:
                self._note(ref, change.body, "", status="Synced", message="unchanged")
        for ref, reason in plan.kept:
            if ref in scene.snapshot.objects:
                self._note(ref, scene.snapshot.objects[ref], "", status="PruneSkipped", message=reason)

    @property
    def entries(self) -> list[Obj]:
        return list(self._entries.values())

    def hear(self, event: Event) -> None:
        match event:
            case Started(step) if step.work.hook and step.action is Action.AWAIT_READY:
                self._of_step(step, status="Synced", message="running", hookPhase="Running")
            case Finished(step, outcome):
                self.succeeded(step, outcome)
            case Failed(step, reason) if step.ref and not step.incidental:
                self._of_step(step, status="SyncFailed", message=reason, hookPhase="Failed")
            case Planned(plan):
                for ref, reason in plan.withheld:
                    self._note(ref, {}, "", status="PruneSkipped", message=reason)

    def succeeded(self, step: Step, outcome: str) -> None:
        if step.action is Action.APPLY or (step.action is Action.AWAIT_READY and step.work.hook):
            self._of_step(step, status="Synced", message=outcome, hookPhase="Succeeded")
        elif step.action is Action.DELETE and not (step.incidental or step.work.hook):
            self._of_step(step, status="Pruned", message=outcome, hookPhase="Succeeded")

    def _of_step(self, step: Step, **fields: str) -> None:
        assert step.ref is not None
        self._note(step.ref, step.work.body or step.work.live or {}, step.work.phase, **fields)

    def _note(self, ref: Ref, obj: Obj, hook: str, **fields: str) -> None:
        phases = {"syncPhase": hook or "Sync", **({"hookType": hook} if hook else {})}
        self._entries[ref, hook] = {**identity(ref, text(obj, "apiVersion")), **phases, **fields}
