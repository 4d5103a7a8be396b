"""What the words in a phase, a reason or the type of a condition mean, whichever controller wrote them."""

import re
from functools import lru_cache

from ebbtide.health.state import State

_LONGEST = 100
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# The controller has tried, and says that the object will not work as it stands.
FINAL = _set("failed failure invalid rejected refused denied aborted canceled cancelled")
FAULTY = FINAL | _set("error errors errored degraded")
UNWELL = FAULTY | _set(
    "unhealthy unavailable unready unknown blocked partial partially warn warning red yellow crash"
)
PAUSED = _set("paused suspended")
BUSY = _set(
    "new pending progressing progress waiting queued retrying reconciling initializing initialising creating "
    "provisioning deploying installing starting restarting stopping updating upgrading scaling rolling "
    "applying migrating issuing promoting finalizing finalising"
)
WELL = _set(
    "ready available healthy running active succeeded success successful complete completed bound "
    "established accepted admitted applied deployed installed provisioned created reconciled synced valid "
    "compliant normal green ok"
)
NEGATIONS = _set("not no non")


@lru_cache(maxsize=4096)
def _split(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def words(name: str) -> tuple[str, ...]:
    """`NotReady`, `NOT_READY` and `not ready` all give ("not", "ready")."""
    return _split(str(name)[:_LONGEST])


def says(name: str, vocabulary: frozenset[str]) -> bool:
    """Whether the name has one of these words, and does not deny it."""
    found = words(name)
    return not vocabulary.isdisjoint(found) and NEGATIONS.isdisjoint(found)


def meaning(phase: str) -> State | None:
    """None for a phase in words of the controller's own."""
    found = set(words(phase))
    if found & NEGATIONS:
        return State.PROGRESSING if "not" in found or found & WELL else None
    # `ScalingFailed` has ended, but `FailedRetrying` has not.
    if found & FAULTY and (not found & BUSY or words(phase)[-1] in FINAL):
        return State.DEGRADED
    if found & PAUSED:
        return State.SUSPENDED
    if found & (BUSY | UNWELL):
        return State.PROGRESSING
    return State.HEALTHY if found & WELL else None
