"""One teardown: find the owners, plan each cluster, check the rights, pause, run the plans, and resume."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from ebbtide import kube
from ebbtide.api.cluster import Cluster
from ebbtide.engine import records
from ebbtide.engine.approval import Approval, Approve
from ebbtide.engine.reader import Reader, read_refs
from ebbtide.engine.server_warnings import hear
from ebbtide.inventories import journals
from ebbtide.inventories.finding import Found, Selection, find
from ebbtide.inventories.markers import Marker, Progress
from ebbtide.inventories.owner import Owner
from ebbtide.inventories.place import Place, Visit
from ebbtide.inventories.requests import requests_for
from ebbtide.inventories.resuming import REFRESH_WITHIN, Pauses
from ebbtide.inventories.rights import blind_spots, missing_rights
from ebbtide.inventories.tools import TOOLS
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.events import Event, Finished, Planned, Started, Warned
from ebbtide.model.objects import ref_of, terminating, text, uid_of
from ebbtide.model.plan import Action, Note, Plan, Refusal, RefusalCode, Step
from ebbtide.model.resources import LEASES
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.tasks import gather

_UNMARKED = (
    "you may not write a Secret in a namespace that stays, "
    "so if this is interrupted near its end, rerun it with --ignore-not-found"
)


@dataclass(frozen=True)
class _Part:
    """All that leaves one cluster, as one graph."""

    place: Place
    owners: list[Owner]
    plan: Plan


class Teardown:
    """Get one from `visiting`. Until it is run, it has only read."""

    def __init__(self, client: kube.Client, visit: Visit, asked: Selection) -> None:
        self._client, self._visit, self._asked = client, visit, asked
        self.plan = Plan(())  # The plans of all clusters as one, for showing.
        self._found, self._parts = Found(), list[_Part]()
        self._homes = asked.identities(client.namespace)
        self._marker, self._pauses = Marker(client, self._homes, self._homes.values()), Pauses()
        self._done = False
        self._spent = False  # The marker has nothing left to tell a rerun.

    @property
    def title(self) -> str:
        return ", ".join(owner.title for owner in self._found.owners if owner.parent is None)

    async def prepare(self) -> None:
        here = Place(self._client, await self._client.discover(), self._visit)
        await self._marker.read()
        self._pauses.recall(self._marker.begun.paused)
        await self._pauses.find_marked([here])
        found = self._found = await find(here, self._asked, self._marker.begun.journals)
        await self._pauses.find_marked({owner.place for owner in found.owners} - {here})
        if not found.whole:
            await self._pauses.find_left(
                here, [*self._homes.values(), *filter(None, (t.home for t in TOOLS.values()))]
            )
        found.warnings += self._asked.options.complaints
        if self._asked.ignore_not_found or self._marker.inherited:
            why = (
                "an interrupted run has been at work"
                if self._marker.inherited
                else "nothing is deleted for it"
            )
            found.warnings += (f"{said}; {why}" for said in found.missing)
        else:
            remedy = "--ignore-not-found would go on without it"
            found.refusals += (Refusal(RefusalCode.MISSING, f"{said}; {remedy}") for said in found.missing)
        # A cluster goes before the one that led to it, which holds its Applications and its credentials.
        for place in reversed(dict.fromkeys(owner.place for owner in found.owners)):
            owners = [owner for owner in found.owners if owner.place is place]
            plan = await Cluster(place.client).plan(*requests_for(owners, self._asked.rules))
            going = {each.ref for each in plan.steps} | {each.ref for each in plan.swept}
            found.pauses = [p for p in found.pauses if p.place is not place or not going.isdisjoint(p.causes)]
            refusals, warnings = blind_spots(plan)
            found.warnings += warnings
            lacking = await missing_rights(place, plan, [p for p in found.pauses if p.place is place])
            found.refusals += (Refusal(RefusalCode.NOT_PERMITTED, said) for said in lacking)
            found.refusals += refusals + [
                Refusal(
                    RefusalCode.CANNOT_DELETE, f"{step.ref} cannot go: {step.refusal}", step.ref, step.app
                )
                for step in plan.steps
                if step.refusal
            ]
            self._parts.append(_Part(place, owners, plan))
        self.plan = self._whole()

    def _whole(self) -> Plan:
        found, plans = self._found, [part.plan for part in self._parts]
        steps = [pause.step for pause in found.pauses if pause.due]
        for part in self._parts:
            first = steps[-1].stage + 1 if steps else 0
            if len(self._parts) > 1:
                where = f"on {part.place.name or 'this cluster'}"
                steps.append(Step(where, Action.BARRIER, "", why=where, stage=first))
            steps += [replace(step, stage=first + step.stage) for step in part.plan.steps]
        lists: dict[str, Any] = {
            each.name: tuple(item for plan in plans for item in getattr(plan, each.name))
            for each in fields(Plan)
            if each.type == tuple[Note, ...]
        }
        sources: list[Owner | Plan] = [*found.owners, *plans]
        notes = [note for each in sources for note in each.notes]
        notes += [f"{pause.ref} is paused already" for pause in found.pauses if not pause.due]
        warnings = [*found.warnings, *(warning for each in sources for warning in each.warnings)]
        return Plan(
            apps=tuple(dict.fromkeys(owner.title for owner in found.owners)),
            steps=tuple(steps),
            notes=tuple(notes),
            warnings=tuple(dict.fromkeys(warnings)),
            refused=(*found.refusals, *(refusal for plan in plans for refusal in plan.refused)),
            **lists,
        )

    async def run(self, *, timeout: float | None, confirmed: bool, approve: Approve) -> AsyncGenerator[Event]:
        await Approval(self.plan, (), confirmed, None).check(self.plan)
        deadline = timeout and time.monotonic() + timeout

        def left() -> float | None:
            return deadline and max(deadline - time.monotonic(), 0.001)

        yield Planned(self.plan)
        said = set(self.plan.warnings)
        for warning in self.plan.warnings:
            yield Warned(warning)
        here = (owner for owner in self._found.owners if owner.place.client is self._client)
        begun = Progress(self._pauses.begin(self._found.pauses), list(map(journals.address, here)))
        if self.plan.has_changes:
            namespaces = (ref for owner in self._found.owners for ref in owner.members)
            going = {ref.name for ref in namespaces if ref.kind == kinds.NAMESPACE}
            try:
                async with asyncio.timeout(left()):
                    written = await self._marker.write(begun, going)
            except TimeoutError:
                raise ClusterError("timed out before anything was deleted") from None
            if not written:
                yield Warned(_UNMARKED)
        for pause in self._found.pauses:
            step, due = pause.step, pause.due
            if due:
                yield Started(step)
            try:
                async with asyncio.timeout(left()):
                    await pause.perform()
            except TimeoutError:
                raise ClusterError(f"timed out while pausing {pause.ref}") from None
            if due:
                yield Finished(step, "paused")
        for part in self._parts:
            cluster = Cluster(part.place.client)
            running = cluster.run(part.plan, timeout=left(), confirm_deletion=confirmed, approve=approve)
            async with aclosing(running) as events:
                async for event in events:
                    if not (isinstance(event, Warned) and event.message in said):
                        yield event
            await self._conclude(part)
        for client, lease in self._visit.stale_leases:
            version, ref = text(lease, "metadata.resourceVersion"), ref_of(lease)
            with suppress(ApiError):  # If the Lease has been renewed, its holder will remove it.
                await client.delete(LEASES, *ref[1:], uid=uid_of(lease), resource_version=version)
        self._done = True

    async def _conclude(self, part: _Part) -> None:
        """The journal says that the hooks have run, so the Application must say it before that goes."""
        for owner in part.owners:
            if owner.report_back:
                await owner.report_back()
                await records.remove(part.place.client, journals.bare_app(owner))

    async def restore(self) -> list[Event]:
        """However the run ended, resume all that can be without undoing it."""
        events: list[Event] = []
        with suppress(ClusterError, TimeoutError):  # What is left paused is named afterwards.
            async with asyncio.timeout(None if self._done else 2 * REFRESH_WITHIN):
                untouched = not self._done and all(await gather(map(_is_untouched, self._parts)))
                events += (
                    Finished(each.resumed, "resumed") for each in await self._pauses.resume(undo=untouched)
                )
                self._spent = self._done or (untouched and not self._marker.inherited)
        return events

    async def still_paused(self) -> list[str]:
        """For each object that this run or an earlier one has left paused, how to resume it."""
        return await self._pauses.remaining()

    async def finish(self) -> None:
        """The last write. No rerun follows it, so all that the user must hear has to be said before."""
        if self._spent:
            removing = asyncio.ensure_future(self._marker.remove())
            with suppress(asyncio.CancelledError):  # The command is past the point of being interrupted.
                await asyncio.shield(removing)
            await removing


async def _is_untouched(part: _Part) -> bool:
    """By a live read, since a run that is cut short may not have heard of its last request."""
    deletions = (step for step in part.plan.steps if step.action is Action.DELETE and not step.work.hook)
    uids = {step.ref: step.uid for step in deletions if step.ref}
    reader = Reader(part.place.client, part.place.discovery)
    await read_refs(reader, dict.fromkeys(uids, ""))
    return all(
        (live := reader.objects.get(ref)) and uid_of(live) == uid and not terminating(live)
        for ref, uid in uids.items()
    )


@asynccontextmanager
async def visiting(
    asked: Selection,
    kubeconfig: str | None,
    context: str | None,
    repo_server: RepoServerAddress | None = None,
) -> AsyncIterator[Teardown]:
    async with kube.connect(kubeconfig, context) as client, AsyncExitStack() as closing:
        client.on_warning = hear
        yield Teardown(client, Visit(asked.options, closing, repo_server), asked)
