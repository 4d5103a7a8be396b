"""What the conditions of a custom resource say."""

from collections.abc import Iterator

from ebbtide.health.state import HEALTHY, Health, State, degraded, progressing, suspended, worst_of
from ebbtide.health.status import UNSEEN, by_type, explain, is_false, is_true, outdated
from ebbtide.health.words import BUSY, FAULTY, FINAL, PAUSED, WELL, meaning, says, words
from ebbtide.model.objects import Obj, dig, table, tables, text

# Conditions that are True when all is well. The first that an object has speaks for it.
_READINESS = (
    "Ready",
    "Available",
    "Succeeded",
    "Complete",
    "Healthy",
    "Established",
    "Programmed",
    "Accepted",
    "Admitted",
    "Reconciled",
    "Synced",
    "Valid",
)
# With one of these conditions True, the controller has weighed all else in the status.
_SUMMING_UP = ("Ready", "Succeeded", "Complete", "Programmed")
# False in one of these conditions is a decision, where in the others it may only mean "not yet".
_DECISIONS = ("Succeeded", "Accepted", "Admitted", "Valid")
# Conditions that count even beside a true readiness condition: `_NEEDED` if False, the others if True.
_NEEDED = (*_DECISIONS, "Synced", "Healthy", "Installed", "ResolvedRefs")
_WORRYING = ("Degraded", "NotReady")
_FAILING = ("Failed", "Failure", "Invalid")
_AT_WORK = ("Reconciling", "Issuing")
# Where a status has conditions for each parent or listener, as in the Gateway API and OpenShift's routes.
_PARTS = ("parents", "ancestors", "listeners", "ingress")


def own(obj: Obj) -> Health | None:
    return _judge(table(obj, "status"), obj)


def nested(obj: Obj) -> Health | None:
    parts = [part for field in _PARTS for part in tables(obj, f"status.{field}")]
    # A parent that the spec no longer names may leave its last report behind.
    return worst_of(_judge(part, obj) for part in [each for each in parts if _current(each, obj)] or parts)


def retrying(obj: Obj) -> bool:
    """Whether the controller says that it is still at work, so that a failure may pass."""
    current = _current(table(obj, "status"), obj)
    return not _stalled(current) and not _holding(current).isdisjoint(_AT_WORK)


def sum_up(obj: Obj) -> bool:
    """Whether the object's readiness condition is True and leaves nothing else to read."""
    current = _current(table(obj, "status"), obj)
    readiness = next((name for name in _READINESS if name in current), "")
    return readiness in _SUMMING_UP and is_true(current[readiness])


def doubts(part: Obj, obj: Obj) -> Iterator[str]:
    """From conditions that each speak of one step or part, such as `PodsReady` or `ErrorOccurred`."""
    for name, entry in _current(part, obj).items():
        if _is_amiss(name, entry):
            yield explain(f"{name} is {entry.get('status')}", entry)


def reassure(obj: Obj) -> bool:
    """Whether a condition says that something has gone well, or that some trouble is absent."""
    return any(
        is_false(entry) if _is_negative(name) else is_true(entry) and _is_achievement(name, entry)
        for name, entry in _current(table(obj, "status"), obj).items()
    )


def are_unclear(obj: Obj) -> bool:
    """Whether the controller keeps conditions. Ask once they have been found to say nothing."""
    return isinstance(dig(obj, "status.conditions"), list)


def _current(report: Obj, obj: Obj) -> dict[str, Obj]:
    return by_type(entry for entry in tables(report, "conditions") if not outdated(entry, obj))


def _holding(current: dict[str, Obj]) -> set[str]:
    return {name for name, entry in current.items() if is_true(entry)}


def _is_negative(name: str) -> bool:
    """Whether True is the abnormal status."""
    return name == "Stalled" or meaning(name) not in (None, State.HEALTHY)


def _is_achievement(name: str, entry: Obj) -> bool:
    # Running may be said of the reconciliation. Operators built on Ansible change its reason when that ends.
    if name == "Running":
        return text(entry, "reason") != name
    return says(name, WELL) or any(word.endswith(("ed", "able")) for word in words(name)[-1:])


def _is_amiss(name: str, entry: Obj) -> bool:
    reason = text(entry, "reason")
    if _is_negative(name):
        # A Deployment keeps Progressing=True once it is done, and says so in the reason.
        done = name == "Progressing" and says(reason, WELL)
        if is_true(entry):
            return not done and not says(name, PAUSED)
        return name == "Progressing" and (says(reason, FINAL) or not is_false(entry))
    return not is_true(entry) and (says(name, WELL) or says(reason, FAULTY | BUSY))


def _judge(report: Obj, obj: Obj) -> Health | None:
    found, current = by_type(tables(report, "conditions")), _current(report, obj)
    holding = _holding(current)
    readiness = next((name for name in _READINESS if name in found), "")

    if failure := _stalled(current) or _refused(current) or _failed(current, readiness):
        return failure
    if holding & {"Suspended", "Paused"}:
        return suspended("suspended")
    if "Reconciling" in holding:
        return progressing(explain("reconciling", current["Reconciling"]))
    if readiness and readiness not in current:
        return UNSEEN
    if not current and any(map(_is_negative, found)):
        return UNSEEN
    if readiness and readiness not in holding:
        return progressing(explain(f"not {readiness}", current[readiness]))
    for name, entry in current.items():
        if name in _NEEDED and is_false(entry):
            return progressing(explain(f"not {name}", entry))
        # A worrying condition says that something is wrong, not that the controller has stopped trying.
        if name in _WORRYING and name in holding:
            return progressing(explain(f"reports {name}", entry))
    return HEALTHY if readiness else None


def _stalled(current: dict[str, Obj]) -> Health | None:
    if is_true(stalled := current.get("Stalled", {})):
        return degraded(explain("stalled", stalled))
    if (progress := current.get("Progressing", {})).get("reason") == "ProgressDeadlineExceeded":
        return degraded(explain("passed its progress deadline", progress))
    return None


def _refused(current: dict[str, Obj]) -> Health | None:
    for name in _DECISIONS if not is_true(current.get("Ready", {})) else ():
        if is_false(entry := current.get(name, {})) and not says(text(entry, "reason"), BUSY):
            return degraded(explain("failed" if name == "Succeeded" else f"not {name}", entry))
    return None


def _failed(current: dict[str, Obj], readiness: str) -> Health | None:
    if is_true(ready := current.get(readiness, {})):
        ended_badly = readiness == "Complete" and says(text(ready, "reason"), FINAL)
        return degraded(explain("failed", ready)) if ended_badly else None
    for name, entry in current.items():
        if name in _FAILING and is_true(entry):
            return degraded(explain("failed", entry))
        unready = is_false(entry) if name == readiness else name == "NotReady" and is_true(entry)
        if unready and says(text(entry, "reason"), FINAL):
            return degraded(explain(f"not {readiness or 'Ready'}", entry))
    return None
