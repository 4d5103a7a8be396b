"""The deletions that this replica has refused: reporting each, and noticing when its hold lifts."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.errors import ClusterError
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.plan.holding.holds import Hold, Question
from ebbtide.protect import events, retrying, tools
from ebbtide.protect.cluster import WatchedCluster
from ebbtide.protect.entries import note_of
from ebbtide.protect.events import Report, State
from ebbtide.protect.judge import Judge
from ebbtide.protect.store import deployers

# All in seconds.
_EVENT_EVERY = 60.0  # For one object, while nothing changes.
_BETWEEN_EVENTS = 0.02
_SWEEP_EVERY = 5.0
_FORGET_AFTER = 3600.0  # Since the deletion was last asked for. Its Event lasts as long.

log = logging.getLogger("ebbtide")


@dataclass
class _Held:
    report: Report
    asked_at: float
    reported_at: float


class HeldDeletions:
    def __init__(
        self, client: Client, cluster: WatchedCluster, shipped: Sequence[Rule], declared: Sequence[Rule]
    ) -> None:
        self._client, self._cluster = client, cluster
        self.judge = Judge(cluster, shipped, declared, self._doubt)
        self._held: dict[Ref, _Held] = {}
        self._refused_at: dict[Ref, float] = {}  # The last few seconds' refusals, whether lifted or not.
        self._doubted: dict[Ref, None] = {}
        self._unwritten: dict[str, Report] = {}  # By UID. Only the latest report on an object is written.
        self._has_doubts, self._has_reports = asyncio.Event(), asyncio.Event()
        client.cache.handlers[self] = self.judge.changed

    def __len__(self) -> int:
        return len(self._held)

    def hold_on(self, question: Question) -> Hold | None:
        return tools.hold_on(self._cluster, self.judge, question, datetime.now(UTC), self._refused_at)

    async def resume(self) -> None:
        """Take on other replicas' holds too, so that their tools are told even if those stop."""
        now = time.monotonic()
        for report in await events.read(self._client):
            if report.state is State.HELD and report.ref not in self._held:
                self._held[report.ref] = _Held(report, now, now)
                self._doubt(report.ref)

    def note(self, question: Question, uid: str, hold: Hold, state: State) -> None:
        ref, now = question.ref, time.monotonic()
        versions = [
            r.api_version if (r := self._cluster.discovery.find(each.kind)) else ""
            for each in (ref, hold.holder)
        ]
        report = Report(
            ref, versions[0], uid, state, hold.holder, versions[1], hold.sentence(ref), question.user
        )
        if state is State.HELD:
            self._refused_at[ref] = now
        known = self._held.get(ref)
        if known and known.report.uid == uid and now - known.reported_at < _EVENT_EVERY:
            known.asked_at = now
            return
        log.info(
            "%s: %s",
            "held" if state is State.HELD else "would hold",
            report.message,
            extra={"user": question.user},
        )
        self._report(report)
        if state is State.HELD:
            self._held[ref] = _Held(report, now, now)

    async def lift_holds(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_EVERY):
                    await self._has_doubts.wait()
            self.judge.sweep()
            self._has_doubts.clear()
            doubted, self._doubted = self._doubted, {}
            recent = time.monotonic() - _SWEEP_EVERY
            self._refused_at = {ref: at for ref, at in self._refused_at.items() if at > recent}
            doubted |= dict.fromkeys(ref for ref in self._held if ref.kind in tools.WAITING)
            waiting: dict[Ref, None] = {}
            for ref in doubted:
                began = time.monotonic()
                waiting |= dict.fromkeys(self._judge_again(ref))
                await asyncio.sleep(time.monotonic() - began)  # Requests get at least half of the time.
            for deployer in waiting:
                try:
                    await retrying.ask_to_retry(self._client, self._cluster, deployer)
                except ClusterError as error:
                    log.warning("%s could not be asked to try again: %s", deployer, error)

    async def write_events(self) -> None:
        while await self._has_reports.wait():
            self._has_reports.clear()
            while self._unwritten:
                report = self._unwritten.pop(next(iter(self._unwritten)))
                namespace = self._cluster.get(kinds.NAMESPACE.ref("", report.ref.namespace))
                leaving = namespace is None or note_of(namespace).terminating
                try:
                    await events.write(self._client, report, namespace_is_leaving=leaving)
                except ClusterError as error:
                    log.warning("the Event on %s could not be written: %s", report.ref, error)
                await asyncio.sleep(_BETWEEN_EVENTS)

    def _judge_again(self, ref: Ref) -> list[Ref]:
        """Gives what is to try again, if the hold has lifted."""
        held, entry = self._held.get(ref), self._cluster.get(ref)
        if held is None:
            return []
        if not self._cluster.is_current:
            self._doubted[ref] = None  # For the next sweep.
            return []
        report = held.report
        if entry is None or entry.uid != report.uid or time.monotonic() - held.asked_at > _FORGET_AFTER:
            del self._held[ref]
            return []
        if hold := self.hold_on(Question(ref, report.user)):
            if self._cluster.get(report.holder) is None:  # The Event must not name what has gone.
                asked_at, held.reported_at = held.asked_at, -_EVENT_EVERY
                self.note(Question(ref, report.user), report.uid, hold, State.HELD)
                self._held[ref].asked_at = asked_at
            return []
        del self._held[ref]
        log.info("nothing holds %s any longer", ref)
        self._report(report._replace(state=State.LIFTED, message=f"nothing holds {ref} any longer"))
        return list(deployers(self._cluster, ref))

    def _doubt(self, ref: Ref) -> None:
        if ref in self._held:
            self._doubted[ref] = None
            self._has_doubts.set()

    def _report(self, report: Report) -> None:
        self._unwritten[report.uid] = report
        self._has_reports.set()
