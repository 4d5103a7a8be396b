"""Where the engine's plans, events and errors pass the censor, and which Secrets are read for that."""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from ebbtide.engine.reader import MANY_NAMESPACES
from ebbtide.health import Health, State
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.censor import Censor
from ebbtide.model.censor.values import ARCHIVE_TYPES
from ebbtide.model.errors import ClusterError, tolerating
from ebbtide.model.events import Event, Failed, Planned, Waiting
from ebbtide.model.objects import Obj, drop_managed_fields, ref_of
from ebbtide.model.plan import Action, Plan
from ebbtide.model.refs import Ref
from ebbtide.model.resources import SECRETS
from ebbtide.plan.state import PlanningState
from ebbtide.tasks import gather

T = TypeVar("T")

_NOT_ARCHIVES = ",".join(f"type!={name}" for name in ARCHIVE_TYPES)
_PATIENCE = 5.0  # Seconds. A run that has lost its cluster must still be able to say so.


async def read_secrets(client: Client, namespaces: Iterable[str], *, strict: bool = False) -> list[Obj]:
    """The Secrets of those namespaces, as far as the user may list them. `strict` raises other failures."""

    async def listed(namespace: str) -> list[Obj] | None:
        with tolerating(403) if strict else suppress(ClusterError):
            return await client.list(SECRETS, namespace, fields=_NOT_ARCHIVES, keep=drop_managed_fields)
        return None

    wanted = set(namespaces) - {""}
    if len(wanted) > MANY_NAMESPACES and (everywhere := await listed("")) is not None:
        return [secret for secret in everywhere if ref_of(secret).namespace in wanted]
    return [secret for found in await gather(map(listed, wanted)) for secret in found or ()]


async def censored(client: Client, value: T, refs: Collection[Ref], *, strict: bool = False) -> T:
    """What is said of those objects, less the values of the Secrets beside them."""
    censor = Censor(await read_secrets(client, (ref.namespace for ref in refs), strict=strict))
    censor.learn_names(refs)
    return censor.passed(value)


def _may_quote(ref: Ref) -> bool:
    """Whether the object's health is told in the words of a container or of someone's controller."""
    return not ref.kind.built_in or ref.kind in kinds.RUN_TO_COMPLETION


class OperationCensor(Censor):
    """Knows the Secrets that a plan was made from, and reads the rest of a namespace's only when it must.

    They are read when there is a diff or someone else's words to show, so never for an unchanged sync.
    """

    def __init__(self, client: Client, state: PlanningState) -> None:
        super().__init__(_objects_of(state))
        self._client, self._goals = client, state.goals
        self._namespaces_read = {""}

    async def read(self, refs: Iterable[Ref | None]) -> None:
        """Learn the Secrets beside those objects, or for a cluster-scoped one, beside the app's own."""
        namespaces = {ref.namespace for ref in refs if ref}
        if "" in namespaces:
            known = (ref for goal in self._goals for ref in (*goal.objects, *goal.recorded))
            namespaces |= {ref.namespace for ref in known if ref.kind == kinds.SECRET}
        if unread := namespaces - self._namespaces_read:
            self._namespaces_read |= unread
            self.learn(await read_secrets(self._client, unread))

    async def plan(self, plan: Plan) -> Plan:
        await self.read(self._with_diffs(plan))
        return self.passed(plan)

    async def healths(self, healths: dict[Ref, Health]) -> dict[Ref, Health]:
        troubled = (ref for ref, each in healths.items() if each.message and each.state is not State.HEALTHY)
        await self.read(ref for ref in troubled if _may_quote(ref))
        return self.passed(healths)

    async def event(self, event: Event) -> Event:
        match event:
            case Planned(plan):
                self._learn_steps(plan)
                await self._read_briefly(self._with_diffs(plan))
            case Failed(step, _):
                await self._read_briefly([step.ref])
            case Waiting(step, reason) if step and step.ref and _quotes(step.action, step.ref, reason):
                await self._read_briefly([step.ref])
        return self.passed(event)

    def clean(self, error: BaseException) -> None:
        for carried in vars(error).values():
            if isinstance(carried, Plan):
                self._learn_steps(carried)
        super().clean(error)

    async def _read_briefly(self, refs: Iterable[Ref | None]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await self.read(refs)

    def _with_diffs(self, plan: Plan) -> list[Ref | None]:
        """The controller shows no diff, and makes a plan at every refresh."""
        shown = not all(goal.app.policy.watched for goal in self._goals)
        return [step.ref for step in plan.steps if shown and step.diff]

    def _learn_steps(self, plan: Plan) -> None:
        """A later plan may have met values that the first did not."""
        works = (step.work for step in plan.steps if step.ref and step.ref.kind == kinds.SECRET)
        self.learn([obj for work in works for obj in (work.body, work.live)])


def _quotes(action: Action, ref: Ref, reason: str) -> bool:
    return _may_quote(ref) if action is Action.AWAIT_READY else "webhook" in reason


def _objects_of(state: PlanningState) -> Iterator[Obj]:
    """A wide list also holds the Secrets of other tenants, which an app must not be able to probe for."""
    goals = state.goals
    wanted = [each for goal in goals for each in (*goal.objects.values(), *goal.hooks)]
    yield from (each.body for each in wanted)
    yield from (old for goal in goals for old in goal.record.replaced)
    namespaces = {each.ref.namespace for each in wanted} | {
        ref.namespace for goal in goals for ref in goal.recorded
    }
    for ref, obj in state.snapshot.objects.items():
        if ref.kind != kinds.SECRET or ref.namespace in namespaces:
            yield obj
