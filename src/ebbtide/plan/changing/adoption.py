"""Objects that another tool applied: what taking them over removes, and how they compare until then."""

from collections.abc import Iterable, Set
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, table, tables
from ebbtide.model.options import SYNC_OPTIONS
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.drift import Drift, covers, drift, dropped, is_empty
from ebbtide.plan.changing.replacing import NOISE
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.normalise import REVISIONS, normalise
from ebbtide.plan.ownership import other_owner

_NULL = "\0"  # Stands for null in a comparison, being no field's value.


def is_new_to(goal: Goal, ref: Ref, manager: str, snapshot: Snapshot) -> bool:
    live = snapshot.objects[ref]
    return (
        manager not in fields.managers(live)
        or fields.ARGO_CD in fields.managers(live)  # Again, if the app has been handed back to it.
        or snapshot.owner(ref) not in ("", goal.app.instance)
    )


def managers_to_adopt(goal: Goal, wanted: Desired, live: Obj, snapshot: Snapshot) -> frozenset[str]:
    if wanted.ref.kind in kinds.CONTAINERS and other_owner(goal, wanted.ref, snapshot):
        return frozenset()
    if not wanted.tracked:  # Of such a Namespace, the app has only its managedNamespaceMetadata.
        return frozenset({fields.ARGO_CD} if _applied_by_argo_cd(wanted, live) else ())
    # What still earlier tools left has been in use under Argo CD, and moving over must not take it away.
    return fields.of_argo_cd(live) or _earlier_appliers(wanted, live)


def _earlier_appliers(wanted: Desired, live: Obj) -> frozenset[str]:
    found = fields.earlier_appliers(live)
    return found - {fields.CLIENT_SIDE} if wanted.options.off("ClientSideApplyMigration") else found


def is_shared(drops: Iterable[Drift], wanted: Desired, live: Obj, adopt: Set[str]) -> bool:
    """Whether a tool that is not being taken over from also holds one of those fields."""
    theirs = fields.owned_by(live, _earlier_appliers(wanted, live) - adopt)
    return any(covers(theirs, each.path) for each in drops)


def lost_by_adopting(body: Obj, live: Obj, managers: Set[str]) -> list[Drift]:
    return _dropped(body, live, fields.applied_by(live, managers))


def after_adopting(applied: Obj, live: Obj, manager: str, names: Set[str], body: Obj) -> Obj:
    """The result of a server-side apply, less what it also removes once `names` have been taken over."""
    *others, taken = (table(each, "fieldsV1") for each in fields.adopted(live, manager, names, body))
    held = fields.union([*others, fields.server_side(applied, {manager}), {"f:metadata": {}}])
    result: Obj = _without(applied, taken, held)
    # As a patch of `live`, a later resource version would be a precondition that a new status breaks.
    metadata = {**result["metadata"], **{key: live["metadata"].get(key) for key in NOISE}}
    return applied if result == applied else {**result, "metadata": metadata}


def _without(value: Any, taken: Obj, held: Obj) -> Any:
    """The value, less each part that the field set `taken` has and `held` lacks."""
    if not taken:
        return value
    if isinstance(value, dict):
        return {
            key: _without(item, taken.get(f"f:{key}", {}), held.get(f"f:{key}", {}))
            for key, item in value.items()
            if f"f:{key}" in held or f"f:{key}" not in taken
        }
    if not isinstance(value, list):
        return value
    keys = fields.ListKeys([taken, held])
    gone, kept = keys.members(taken), keys.members(held)
    return [
        _without(item, gone.get(key.name, {}), kept.get(key.name, {}))
        for key, item in keys.items(value).items()
        if key.name in kept or key.name not in gone
    ]


def dropped_for_argo_cd(wanted: Desired, body: Obj, live: Obj) -> list[Drift]:
    """What Argo CD's comparison would count as dropped. The leavings of still earlier tools are not."""
    applied = _applied_by_argo_cd(wanted, live)
    if not wanted.tracked:  # Argo CD adds this annotation to a Namespace that it manages.
        return [each for each in _dropped(body, live, applied) if each.path[-1] != SYNC_OPTIONS]
    return _dropped(body, live, applied or fields.last_applied_by(live, {fields.ARGO_CD}))


def besides_nulls(lost: list[Drift], body: Obj, live: Obj) -> list[Drift]:
    """Less what the body sets to null. A dry run tells whether that is already at its default."""

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: _NULL if item is None else marked(item) for key, item in value.items()}
        return list(map(marked, value)) if isinstance(value, list) else value

    nulls = {each.path for each in drift(marked(body), live, "") if each.wanted == _NULL} if lost else ()
    return [each for each in lost if each.path not in nulls]


def _applied_by_argo_cd(wanted: Desired, live: Obj) -> Obj:
    """Whether Argo CD's server-side apply set the object, with no client-side apply since."""
    own = [each for each in fields.entries(live) if each.get("manager") == fields.ARGO_CD]
    superseded = wanted.tracked and fields.last_applied(live) and not wanted.options.on("ServerSideApply")
    return {} if superseded or not own else fields.server_side(live, {fields.ARGO_CD})


def _dropped(body: Obj, live: Obj, applied: Obj) -> list[Drift]:
    # The server sets these on behalf of whoever writes the object, and sets them again if they are removed.
    labels = {"kubernetes.io/metadata.name": dig(live, "metadata.name")}
    if live.get("kind") in ("Job", "ReplicationController") and not table(body, "metadata.labels"):
        labels |= table(live, "spec.template.metadata.labels")
    return [
        each
        for each in dropped(body, live, applied)
        if not (each.path[:2] == ("metadata", "labels") and labels.get(each.path[-1]) == each.live)
        and each.path[-1] not in REVISIONS
        and (live.get("kind"), each.path[0]) != ("Namespace", "spec")
    ]


def besides_rewrites(found: Iterable[Drift], wanted: Desired, live: Obj, stamp: Obj) -> list[Drift]:
    """The differences, less the server's own rewriting, if Argo CD last applied this very manifest.

    That stands in for the digests of a record, which such an app does not have yet.
    """
    last, version = fields.last_applied(live), wanted.body["apiVersion"]
    if (
        fields.ARGO_CD not in fields.managers(live)
        or normalise(last, wanted.ref, version, stamp) != wanted.body
    ):
        return list(found)
    others = fields.union(
        table(each, "fieldsV1")
        for each in tables(live, "metadata.managedFields")
        if each.get("manager") != fields.ARGO_CD
    )

    def is_rewrite(each: Drift) -> bool:
        if each.wanted is None and not any(part.startswith("[") for part in each.path):
            return True  # Argo CD merges every map, even one that the server replaces as a whole.
        if each.live is None:
            return is_empty(each.wanted) and not covers(others, each.path, inside=True)
        return not isinstance(each.live, list) and not covers(others, each.path, inside=True)

    return [each for each in found if not is_rewrite(each)]
