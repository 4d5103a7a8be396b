"""What the status of an unfinished operation says of the try that is under way. Pure."""

from collections.abc import Sequence

from ebbtide.model.applications import listed_ref
from ebbtide.model.objects import Obj, text
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref

_OUTCOMES = {"Succeeded": Outcome.SUCCEEDED, "Failed": Outcome.FAILED, "Error": Outcome.FAILED}


def outcomes(entries: Sequence[Obj]) -> dict[tuple[Ref, str], Outcome]:
    """Of what has been applied, and of the hooks that could not be."""
    return {
        _key(entry): _outcome(entry)
        for entry in entries
        if entry.get("hookType") or entry.get("status") == "Synced"
    }


def with_ended_hooks(entries: list[Obj], inherited: Sequence[Obj]) -> list[Obj]:
    """Nothing else may tell how those went, so they stay listed for the next controller to resume."""
    listed = set(map(_key, entries))
    return entries + [e for e in inherited if e.get("hookType") and _outcome(e) and _key(e) not in listed]


def _key(entry: Obj) -> tuple[Ref, str]:
    return listed_ref(entry), text(entry, "syncPhase") if entry.get("hookType") else ""


def _outcome(entry: Obj) -> Outcome:
    return _OUTCOMES.get(text(entry, "hookPhase"), Outcome.UNKNOWN)
