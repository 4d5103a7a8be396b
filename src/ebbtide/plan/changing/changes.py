"""What a sync must do to each object that the app wants."""

from copy import copy
from enum import Enum, auto

from msgspec import Struct

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, table, terminating, text, version_of
from ebbtide.model.options import Options
from ebbtide.model.plan import Difference, Leftover
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing import adoption, fields
from ebbtide.plan.changing.drift import Drift, drift, exact
from ebbtide.plan.changing.handover import with_controllers_values
from ebbtide.plan.changing.ignore import with_live_values
from ebbtide.plan.changing.replacing import NEVER_REPLACED, NOISE, replacement, with_replicas
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.normalise import LAST_APPLIED, REVISIONS, unstamped, without_repeats
from ebbtide.plan.ownership import other_owner
from ebbtide.plan.secrecy import differences


class Verb(Enum):
    KEEP = auto()
    CREATE = auto()
    UPDATE = auto()
    RECREATE = auto()


class Change(Struct):
    goal: Goal
    wanted: Desired
    live: Obj | None
    body: Obj
    verb: Verb
    why: str = ""
    drift: tuple[Drift, ...] = ()
    agreed: Obj | None = None  # The body, with the live values of whatever is to be ignored.
    diff: tuple[Difference, ...] = ()
    adopt: frozenset[str] = frozenset()
    dropped: tuple[Difference, ...] = ()  # What adoption removes, as far as managed fields alone tell.
    put: Obj | None = None
    client_side: bool = False  # The object is not to be applied server-side.
    leftovers: tuple[Leftover, ...] = ()
    hint: str = ""
    refusal: str = ""

    @property
    def ref(self) -> Ref:
        return self.wanted.ref

    @property
    def replaces(self) -> bool:
        options = self.wanted.options.over(Options.of(self.live or {}))
        return options.on("Replace") and self.ref.kind not in NEVER_REPLACED


def manager_for(goal: Goal, ref: Ref) -> str:
    return fields.container_manager(str(goal.app)) if ref.kind in kinds.CONTAINERS else fields.MANAGER


def compare(goal: Goal, wanted: Desired, snapshot: Snapshot) -> Change:
    """The change as far as the snapshot's lists show it, before any dry run."""
    ref, live = wanted.ref, snapshot.objects.get(wanted.ref)
    replicas = 0 if goal.app.policy.keeps_stopped(wanted.body) else None
    if live is None or _is_pending_deletion(ref, live, snapshot):
        return Change(goal, wanted, live, with_replicas(wanted.body, replicas), Verb.CREATE)
    if not wanted.tracked and not goal.app.policy.namespace_metadata:
        return Change(goal, wanted, live, wanted.body, Verb.KEEP)
    manager = manager_for(goal, ref)
    body = with_replicas(_body_to_send(goal, wanted, live, snapshot), replicas)
    body = with_controllers_values(goal, wanted, _as_repeated(body, ref, live, manager), live, snapshot)
    agreed = with_live_values(body, ref, live, goal.rules, snapshot.ignored.get(ref, ()))
    if wanted.options.on("RespectIgnoreDifferences"):
        body = agreed
    found = tuple(drift(agreed, live, manager))
    known = goal.record.rewrites.get(ref.key, ())
    change = Change(goal, wanted, live, body, Verb.KEEP, drift=found, agreed=agreed)
    news, lost = [one for one in found if one.digest not in known], list[Drift]()
    is_new = adoption.is_new_to(goal, ref, manager, snapshot)
    if is_new and goal.app.policy.comparing and goal.app.policy.instance:
        # Taking an object over is no reason to sync an Application, so it waits for a sync that has one.
        news = adoption.besides_rewrites(news, wanted, live, goal.app.stamp(ref))
        shared = ref.kind in kinds.CONTAINERS and other_owner(goal, ref, snapshot)
        lost = [] if shared else adoption.dropped_for_argo_cd(wanted, agreed, live)
    elif is_new and (adopt := adoption.managers_to_adopt(goal, wanted, live, snapshot)):
        change.adopt, change.why = adopt, f"taken over from {', '.join(sorted(adopt))}"
        lost = adoption.lost_by_adopting(agreed, live, adopt)
    if news or lost or change.adopt:
        change.verb, change.diff = Verb.UPDATE, differences(ref.kind, [*news, *lost])
        change.dropped = differences(ref.kind, adoption.besides_nulls(lost, agreed, live))
        drops = [each for each in (*news, *lost) if each.wanted is None]
        change.client_side = wanted.options.off("ServerSideApply") or _needs_patch(change, drops, snapshot)
    return change


def _needs_patch(change: Change, drops: list[Drift], snapshot: Snapshot) -> bool:
    """Whether a server-side apply would pass, and yet leave behind a field that the manifest has dropped."""
    live, manager = change.live or {}, manager_for(change.goal, change.ref)
    if not fields.entries(live):
        return bool(fields.last_applied(live))
    versions = (version_of(each) for each in fields.entries(live) if each.get("manager") == manager)
    return bool(drops) and (
        any(snapshot.discovery.find(change.ref.kind, version) is None for version in versions)
        or fields.is_client_side(live, manager)
        or adoption.is_shared(drops, change.wanted, live, change.adopt)
    )


def _as_repeated(body: Obj, ref: Ref, live: Obj, manager: str) -> Obj:
    """No Pods are rolled out merely to repeat a variable that already has its last value."""
    if ref.kind not in kinds.WORKLOADS or (plain := without_repeats(body)) == body:
        return body
    return body if any("env" in each.path for each in drift(plain, live, manager)) else plain


def weighed(change: Change, snapshot: Snapshot) -> Change:
    """A copy of the change, corrected by what the server said to its dry run."""
    change, trial = copy(change), snapshot.trials.get(change.ref)
    if trial is None or trial.result is None or change.live is None:
        return change
    change.client_side, change.leftovers = trial.client_side, trial.leftovers
    change.diff = _diff(change.ref, change.live, trial.adopted or trial.result)
    if trial.adopted is None:
        change.diff += tuple(each for each in change.dropped if each not in change.diff)
    if not change.diff and not change.adopt:
        change.verb = Verb.KEEP
    elif change.diff and change.replaces:
        change.put, change.why = replacement(change.body, change.live), "replaced in place"
        if trial.replaced:
            change.diff = _diff(change.ref, change.live, trial.replaced)
    elif trial.client_side and not change.why:
        change.why = "client-side"
    return change


def _diff(ref: Ref, live: Obj, result: Obj) -> tuple[Difference, ...]:
    found = exact((), _substance(live), _substance(result))
    # Kubernetes puts its count of revisions straight back.
    return differences(ref.kind, (each for each in found if each.wanted or each.path[-1] not in REVISIONS))


def _is_pending_deletion(ref: Ref, live: Obj, snapshot: Snapshot) -> bool:
    namespace = snapshot.objects.get(kinds.NAMESPACE.ref("", ref.namespace))
    return terminating(live) or (namespace is not None and terminating(namespace))


def _body_to_send(goal: Goal, wanted: Desired, live: Obj, snapshot: Snapshot) -> Obj:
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
