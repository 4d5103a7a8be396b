"""Whose is a live object?"""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.objects import uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.model.tracking import is_ebbtide
from ebbtide.plan.goals.goal import Goal


def is_alive(instance: str, snapshot: Snapshot) -> bool:
    """Whether that app still exists. Where that cannot be read, it does."""
    known = snapshot.records if is_ebbtide(instance) else snapshot.argo_apps
    return known is None or instance in known or "@" in instance or instance in (snapshot.records or ())


def other_owner(goal: Goal, ref: Ref, snapshot: Snapshot) -> str:
    """The instance name of another live app that has the object, or the empty string."""
    owner = snapshot.owner(ref)
    return owner if owner and owner != goal.app.instance and is_alive(owner, snapshot) else ""


def extras(goal: Goal, snapshot: Snapshot) -> Iterator[Ref]:
    """The app's live objects that it no longer wants."""
    wanted = {*goal.objects, *(hook.ref for hook in goal.hooks if not goal.deleting)}
    # One object can be served under two API groups, so identity is the UID.
    wanted_uids = {uid_of(snapshot.objects[ref]) for ref in wanted if ref in snapshot.objects}
    containers = (ref for ref in goal.recorded if ref.kind in kinds.CONTAINERS and ref in snapshot.objects)
    stamped = snapshot.owned_by(goal.app.instance)
    for ref in dict.fromkeys((*stamped, *containers)):
        if ref in wanted:
            continue
        owner = snapshot.owner(ref)
        ours = owner == goal.app.instance
        if not ours and not goal.app.policy.inventory:
            # A CRD has no stamp, and a shared Namespace may bear that of an app that has since gone.
            ours = not is_alive(owner, snapshot) if owner else ref.kind == kinds.CRD
        if ours and uid_of(snapshot.objects[ref]) not in wanted_uids:
            yield ref
