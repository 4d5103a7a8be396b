"""What a sync must do to each object that the app wants."""

from copy import copy
from enum import Enum, auto

from msgspec import Struct

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, table, terminating, text
from ebbtide.model.options import Options
from ebbtide.model.plan import Difference
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.drift import Drift, drift, dropped, exact
from ebbtide.plan.changing.handover import with_controllers_values
from ebbtide.plan.changing.ignore import with_live_values
from ebbtide.plan.changing.replacing import NEVER_REPLACED, NOISE, replacement, whole_update
from ebbtide.plan.goals.goal import Goal, Wanted
from ebbtide.plan.goals.normalise import LAST_APPLIED, unstamped
from ebbtide.plan.ownership import other_owner
from ebbtide.plan.secrecy import differences


class Verb(Enum):
    KEEP = auto()
    CREATE = auto()
    UPDATE = auto()
    RECREATE = auto()


class Change(Struct):
    goal: Goal
    wanted: Wanted
    live: Obj | None
    body: Obj
    verb: Verb
    why: str = ""
    drift: tuple[Drift, ...] = ()
    agreed: Obj | None = None  # The body, with the live values of whatever is to be ignored.
    diff: tuple[Difference, ...] = ()
    adopt: frozenset[str] = frozenset()
    dropped: tuple[Difference, ...] = ()  # What adoption removes, which no dry run shows.
    put: Obj | None = None
    hint: str = ""
    refusal: str = ""

    @property
    def ref(self) -> Ref:
        return self.wanted.ref


def manager_for(goal: Goal, ref: Ref) -> str:
    """Apps that share a Namespace or CRD each have a manager there, or each would undo the other's labels."""
    return f"{fields.MANAGER}:{goal.app}"[:128] if ref.kind in kinds.CONTAINERS else fields.MANAGER


def compare(goal: Goal, wanted: Wanted, snapshot: Snapshot) -> Change:
    """The change as far as the snapshot's lists show it, before any dry run."""
    ref, live = wanted.ref, snapshot.objects.get(wanted.ref)
    if live is None or _is_doomed(ref, live, snapshot):
        return Change(goal, wanted, live, wanted.body, Verb.CREATE)
    if not wanted.tracked and not goal.app.terms.namespace_metadata:
        return Change(goal, wanted, live, wanted.body, Verb.KEEP)
    body = with_controllers_values(goal, wanted, _body_to_send(goal, wanted, live, snapshot), live, snapshot)
    agreed = with_live_values(body, ref, live, goal.rules, snapshot.ignored.get(ref, ()))
    if wanted.options.on("RespectIgnoreDifferences"):
        body = agreed
    manager = manager_for(goal, ref)
    found = tuple(drift(agreed, live, manager))
    known = goal.record.rewrites.get(ref.key, ())
    change = Change(goal, wanted, live, body, Verb.KEEP, drift=found, agreed=agreed)
    if news := [one for one in found if one.digest not in known]:
        change.verb, change.diff = Verb.UPDATE, differences(ref.kind, news)
    managers = fields.managers(live)  # Argo CD is among them again if the app has been handed back to it.
    first_time = (
        manager not in managers
        or fields.ARGO_CD in managers
        or snapshot.owner(ref) not in ("", goal.app.instance)
    )
    if (
        first_time
        and wanted.tracked
        and not (ref.kind in kinds.CONTAINERS and other_owner(goal, ref, snapshot))
    ):
        change.adopt = fields.earlier_appliers(live)
        if wanted.options.off("ClientSideApplyMigration"):
            change.adopt -= {fields.CLIENT_SIDE}
        if change.adopt:
            change.verb, change.why = Verb.UPDATE, f"taken over from {', '.join(sorted(change.adopt))}"
            change.dropped = differences(
                ref.kind, dropped(agreed, live, fields.applied_by(live, change.adopt))
            )
            change.diff += change.dropped
    return change


def weighed(change: Change, snapshot: Snapshot) -> Change:
    """A copy of the change, corrected by what the server said to its dry run."""
    change, trial = copy(change), snapshot.trials.get(change.ref)
    if trial is None or change.live is None:
        return change
    if trial.result is not None:
        change.diff = differences(
            change.ref.kind, exact((), _substance(change.live), _substance(trial.result))
        )
        change.diff += tuple(each for each in change.dropped if each not in change.diff)
        if not change.diff and not change.adopt:
            change.verb = Verb.KEEP
        elif (
            change.wanted.options.over(Options.of(change.live)).on("Replace")
            and change.ref.kind not in NEVER_REPLACED
        ):
            change.put, change.why = replacement(change.body, change.live), "replaced in place"
    elif trial.refusal and trial.put_works:
        change.put, change.why = whole_update(change.body, change.live, trial.refusal), "replaced in place"
    return change


def _is_doomed(ref: Ref, live: Obj, snapshot: Snapshot) -> bool:
    namespace = snapshot.objects.get(kinds.NAMESPACE.ref("", ref.namespace))
    return terminating(live) or (namespace is not None and terminating(namespace))


def _body_to_send(goal: Goal, wanted: Wanted, live: Obj, snapshot: Snapshot) -> Obj:
    body, ref = wanted.body, wanted.ref
    if (
        ref.kind in kinds.CONTAINERS
        and not wanted.options.on("TakeOver")
        and other_owner(goal, ref, snapshot)
    ):
        return unstamped(body, goal.app.stamp(ref))
    if ref.kind == kinds.VOLUME and dig(fields.owned_by(live, {fields.MANAGER}), "f:spec.f:claimRef"):
        return reserved(body, live)  # A recreated volume keeps the reservation that it was given.
    return body


def reserved(volume: Obj, previous: Obj) -> Obj:
    """The volume, held for the claim that `previous` was bound to, unless it names one itself."""
    claim = {key: text(previous, f"spec.claimRef.{key}") for key in ("namespace", "name")}
    return {**volume, "spec": {"claimRef": claim, **table(volume, "spec")}} if claim["name"] else volume


def _substance(obj: Obj) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in NOISE}
    metadata["annotations"] = {k: v for k, v in table(metadata, "annotations").items() if k != LAST_APPLIED}
    return {**obj, "metadata": metadata, "status": None}
