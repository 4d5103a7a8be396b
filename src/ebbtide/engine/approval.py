"""Whether a plan may run: nothing in it is refused, and it does no more than the first plan showed."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from ebbtide.model import kinds
from ebbtide.model.app import Request
from ebbtide.model.errors import OperationError
from ebbtide.model.plan import Action, Plan
from ebbtide.model.refs import Ref, some

Approve = Callable[[Sequence[Ref]], Awaitable[bool]]


class NotApproved(OperationError):
    pass


class PlanChanged(NotApproved):
    """Finishing would write what the plan that was agreed to did not show. `plan` is the new one."""

    def __init__(self, plan: Plan, more: Iterable[Ref]) -> None:
        super().__init__([f"the cluster has changed, and this would also write {some(more)}; plan again"])
        self.plan = plan


class Approval:
    def __init__(
        self,
        shown: Plan,
        hooks: Iterable[Ref],
        confirmed: bool,
        approve: Approve | None,
        as_shown: bool = False,
    ) -> None:
        self.approved = {*_deleted_by(shown), *(note.ref for note in shown.swept), *hooks}
        self._confirmed, self._approve = confirmed, approve
        self._shown = shown if as_shown else None

    async def check(self, plan: Plan, *, started: bool = False) -> None:
        if plan.refusals:
            raise NotApproved(plan.refusals)
        if plan.to_confirm and not self._confirmed:
            marked = some(f"{note.ref} ({note.reason})" for note in plan.to_confirm)
            raise NotApproved([f"deleting {marked} must be confirmed; pass --confirm-deletion"])
        if self._shown and self._shown is not plan:
            require_as_shown(self._shown, plan, started=started)
        more = [ref for ref in plan.deletions if ref not in self.approved]
        if more and not (self._approve and await self._approve(more)):
            raise NotApproved(
                [f"the cluster has changed, and finishing would also delete {some(more)}; plan again"]
            )
        self.approved |= _deleted_by(plan)


def confirming_data(request: Request, plan: Plan) -> Request:
    """The request, with leave to destroy the data that the plan withholds, to put before a person."""
    policy = replace(request.app.policy, confirmed_data={claim.key for claim, _ in plan.withheld_data})
    return replace(request, app=replace(request.app, policy=policy))


def require_as_shown(shown: Plan, plan: Plan, *, started: bool = False) -> None:
    """A run that has started changes which fields differ, so then only objects are compared."""
    before, now = _written_by(shown), _written_by(plan)
    # Kubernetes fills a new Namespace, and whether a kind has namespaces is known only once it is served.
    new_homes = {step.ref.name for step in shown.steps if step.ref and step.ref.kind == kinds.NAMESPACE}
    unscoped = {ref._replace(namespace="") for ref in before}
    more = [
        ref
        for ref, fields in now.items()
        if ref not in (before if ref.namespace else unscoped)
        or not (
            started or fields <= before.get(ref, fields) or (not before[ref] and ref.namespace in new_homes)
        )
    ]
    if more:
        raise PlanChanged(plan, more)


def _written_by(plan: Plan) -> dict[Ref, set[str]]:
    """Each object that the plan writes and does not delete, with the fields that it is shown to change."""
    found: dict[Ref, set[str]] = {}
    for step in plan.steps:
        # A hook with a generated name has another in each plan, and shows no fields.
        if step.ref and step.action.writes and step.action is not Action.DELETE and not step.work.hook:
            found.setdefault(step.ref, set()).update(each.path for each in step.diff)
    return found


def _deleted_by(plan: Plan) -> set[Ref]:
    return {step.ref for step in plan.steps if step.action is Action.DELETE and step.ref}
