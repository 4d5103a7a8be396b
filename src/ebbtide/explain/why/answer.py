"""The answer, as an immutable tree that any view can show."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import Any

from ebbtide.explain.why.remedies import Connection, Remedy
from ebbtide.health import Health
from ebbtide.model.need import Need
from ebbtide.model.refs import Ref


class Cause(StrEnum):
    # Links in a chain.
    CONTENTS = "contents"
    CHILDREN = "children"
    FINALIZER = "finalizer"
    REFERENCE = "reference"
    WEBHOOK = "webhook"
    CONVERSION = "conversion-webhook"
    API_SERVICE = "api-service"
    HELD = "held"
    REPEATED = "repeated"
    # What a chain may end in.
    CONTROLLER_GONE = "controller-gone"
    SCALED_TO_ZERO = "scaled-to-zero"
    CRASHING = "crashing"
    NOT_READY = "not-ready"
    OLD_REVISION = "old-revision"
    NO_RIGHTS = "no-rights"
    MISSING = "missing"
    NO_BACKEND = "no-backend"
    CLAIM_MOUNTED = "claim-mounted"
    VOLUME_BOUND = "volume-bound"
    IN_USE = "in-use"
    NODE_DOWN = "node-down"
    OVERLOOKED = "overlooked"
    REFUSED = "refused"
    CYCLE = "cycle"
    STALLED = "stalled"
    WORKING = "working"
    UNKNOWN = "unknown"


class Certainty(IntEnum):
    UNSURE = 1  # The finding fits what was read, and so would something else.
    LIKELY = 2  # The finding rests on inference, such as which workload is the controller.
    CERTAIN = 3  # The cluster says so.


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of the tree: what is true of some objects, and below it, why."""

    objects: tuple[Ref, ...]
    cause: Cause
    says: str
    because: tuple["Finding", ...] = ()
    certainty: Certainty = Certainty.CERTAIN
    evidence: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    finalizer: str = ""
    leaks: str = ""  # What removing the finalizer would cost. Without this, removing it is not offered.
    since: datetime | None = None  # When the first of the objects was deleted.

    def doubted(self, most: Certainty, *evidence: str) -> "Finding":
        return replace(self, certainty=min(self.certainty, most), evidence=(*self.evidence, *evidence))

    def walk(self) -> Iterator["Finding"]:
        """Deepest first."""
        for reason in self.because:
            yield from reason.walk()
        yield self

    def roots(self) -> Iterator["Finding"]:
        """Where its chains end, each no surer than the weakest link on the way."""
        if not self.because and self.cause is not Cause.REPEATED:
            yield self
        for reason in self.because:
            yield from (root.doubted(self.certainty) for root in reason.roots())

    def to_dict(self) -> dict[str, Any]:
        return {
            "objects": [ref.to_dict() for ref in self.objects],
            "cause": self.cause.value,
            "says": self.says,
            "certainty": self.certainty.name.lower(),
            "evidence": list(self.evidence),
            "finalizer": self.finalizer or None,
            "since": self.since and self.since.isoformat(),
            "because": [reason.to_dict() for reason in self.because],
        }


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Objects that wait for the same thing share a line."""
    alike: dict[Finding, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(replace(finding, objects=(), since=None), []).append(finding)
    return tuple(
        replace(
            shared,
            objects=tuple(dict.fromkeys(ref for each in group for ref in each.objects)),
            since=min((each.since for each in group if each.since), default=None),
        )
        for shared, group in alike.items()
    )


def is_trouble(finding: Finding) -> bool:
    """Whether it is known to be more than a matter of time."""
    return any(root.cause not in (Cause.WORKING, Cause.UNKNOWN) for root in finding.roots())


@dataclass(frozen=True, slots=True)
class Unread:
    """Kinds that mattered and could not be read, for one reason. No namespace means the whole cluster."""

    kinds: tuple[str, ...]
    verb: str
    namespace: str
    reason: str


@dataclass(frozen=True, slots=True)
class Answer:
    subject: Ref | None  # None when the question was about everything.
    at: datetime
    findings: tuple[Finding, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    unread: tuple[Unread, ...] = ()
    deleting: bool | None = None  # None without a subject, or if that could not be read.
    # For a subject that is not being deleted.
    health: Health | None = None
    needs: tuple[Need, ...] = ()
    needed_by: tuple[Need, ...] = ()

    @property
    def roots(self) -> tuple[Finding, ...]:
        """What will not pass by itself comes first."""
        alike: dict[tuple[Cause, str, Certainty], list[Finding]] = {}
        for root in (root for finding in self.findings for root in finding.roots()):
            alike.setdefault((root.cause, root.says, root.certainty), []).append(root)
        found = [
            Finding(
                tuple(dict.fromkeys(ref for root in group for ref in root.objects)),
                cause,
                says,
                certainty=certainty,
                evidence=tuple(dict.fromkeys(line for root in group for line in root.evidence)),
            )
            for (cause, says, certainty), group in alike.items()
        ]
        return tuple(sorted(found, key=lambda root: (not is_trouble(root), -root.certainty)))

    @property
    def blocked(self) -> bool:
        return any(root.cause is not Cause.WORKING for root in self.roots)

    def to_dict(self, connection: Connection) -> dict[str, Any]:
        return {
            "subject": self.subject and self.subject.to_dict(),
            "deleting": self.deleting,
            "blocked": self.blocked,
            "health": self.health and {"state": self.health.state.value, "message": self.health.message},
            "findings": [finding.to_dict() for finding in self.findings],
            "roots": [root.to_dict() for root in self.roots],
            "remedies": [remedy.to_dict(connection) for remedy in self.remedies],
            "needs": [_need(need, need.target) for need in self.needs],
            "neededBy": [_need(need, need.subject) for need in self.needed_by],
            "unread": [
                {"kinds": list(u.kinds), "verb": u.verb, "namespace": u.namespace, "reason": u.reason}
                for u in self.unread
            ],
        }


def _need(need: Need, other: Ref) -> dict[str, Any]:
    return {"object": other.to_dict(), "rule": need.rule, "hard": need.strength.hard, "says": need.evidence}
