"""The latest deletion order, and the Applications that are ready to go in it, cluster by cluster."""

from collections import defaultdict
from dataclasses import dataclass, replace

from ebbtide.argo.application import Application
from ebbtide.controller.deletions.order import Position
from ebbtide.controller.queue import Work, WorkQueue
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.model.app import App, Delete
from ebbtide.model.objects import text
from ebbtide.model.policy import Precedence

_GATHER_FOR = 0.02  # Seconds. Applications that become ready in a crowd then share one plan.


@dataclass(frozen=True)
class Member:
    """One leaving Application, with all that the planner needs of it."""

    resolved: ResolvedApp
    app: App
    position: Position

    @property
    def application(self) -> Application:
        return self.resolved.application

    @property
    def idle(self) -> bool:
        return self.app.policy.idle

    @property
    def confirmed(self) -> bool:
        since = text(self.application.obj, "metadata.deletionTimestamp")
        return bool(since) and self.application.deletion_approved_since(since)

    def request(self, *after: Precedence) -> Delete:
        policy = self.app.policy
        return Delete(replace(self.app, policy=replace(policy, after=(*policy.after, *after))))

    def is_like(self, other: "Member") -> bool:
        """If not, a deletion that is running must start again."""
        return self._premises == other._premises

    @property
    def _premises(self) -> object:
        resolved, policy = self.resolved, self.app.policy
        place = (self.application.uid, resolved.destination, resolved.settings, resolved.project.spec)
        return (
            place,
            policy.rules,
            self.app.options,
            policy.idle,
            policy.whole,
            policy.cascade,
            self.confirmed,
        )


class Schedule:
    """Clusters go by `Destination.reach`. A change to one's members enqueues its deletion."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue
        self.positions: dict[str, Position] = {}
        self.members: dict[str, dict[str, Member]] = defaultdict(dict)
        self.reach: dict[str, str] = {}  # Of each member.
        # Those that have joined, or have said why they cannot, since their position last changed.
        self.prepared: set[str] = set()
        self.finished: dict[str, str] = {}  # By key, the UID of each whose finalizers are coming off.
        self.awaiting_others: set[str] = set()  # Members whose next step waits for another member's.
        self.servers: dict[str, str] = {}  # By cluster, an address.
        self.changed_at: dict[str, float] = {}  # By cluster, when a member last joined or changed.

    def member(self, key: str) -> Member | None:
        return self.members[self.reach[key]][key] if key in self.reach else None

    def join(self, member: Member) -> None:
        key, reach = member.application.key, member.resolved.destination.reach
        known = self.member(key)
        if self.reach.get(key) != reach:
            self.withdraw(key)
        self.members[reach][key], self.reach[key] = member, reach
        self.servers[reach] = member.resolved.destination.cluster.server
        if known is None or not known.is_like(member):
            self.changed_at[reach] = self._queue.clock.monotonic()
            self._queue.forget(Work.DELETION, reach)
            self._queue.add(Work.DELETION, reach, after=_GATHER_FOR)

    def withdraw(self, key: str) -> None:
        """Its objects may now be meant to stay, so a running plan stops at once."""
        self.awaiting_others.discard(key)
        if reach := self.reach.pop(key, None):
            del self.members[reach][key]
            self._queue.add(Work.DELETION, reach)

    def finish(self, member: Member) -> bool:
        """False if it has changed since it was planned."""
        key, latest = member.application.key, self.member(member.application.key)
        if latest is None or not latest.is_like(member):
            return False
        del self.members[self.reach.pop(key)][key]
        self.finished[key] = member.application.uid
        return True
