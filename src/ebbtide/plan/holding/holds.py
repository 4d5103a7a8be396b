"""What holds one deletion back, if anything does."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import Obj, annotation, labels_of, owner_uids, terminating
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.needs import declared, pods
from ebbtide.needs.backends import service_of
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.made import made_for
from ebbtide.needs.marks import lease_holder_names
from ebbtide.needs.rbac import subject_names
from ebbtide.needs.storage import goes_with_claim, reserved_for
from ebbtide.plan.holding.requirements import Required, Requirements, lineage

PROTECT = "ebbtide.dev/protect"
WEBHOOK = "protect.ebbtide.dev"
OWN_LABEL = ("app.kubernetes.io/name", "ebbtide-protect")

# Kubernetes replaces these all the time, unless their Namespace is being deleted: there nothing can be made.
REPLACEABLE = frozenset({kinds.ENDPOINT_SLICE, kinds.ENDPOINTS, kinds.LEASE, kinds.POD})
_API_SERVER = kinds.SERVICE.ref("default", "kubernetes")


class Question(NamedTuple):
    ref: Ref  # The object to be deleted.
    user: str = ""  # Who asks.
    orphans: bool = False  # What it owns is to stay.


class Hold(NamedTuple):
    holder: Ref  # What still needs it.
    why: str  # Completes "it ...", said of the holder.

    def sentence(self, ref: Ref) -> str:
        return f"{ref} is still needed, since {self.holder} {self.why}"


def setting_of(obj: Obj) -> str:
    """What the object says of being protected, by annotation or by label."""
    return (annotation(obj, PROTECT) or str(labels_of(obj).get(PROTECT, ""))).strip().lower()


def is_exempt(ref: Ref, obj: Obj, *, in_leaving_namespace: bool) -> bool:
    """Whether the object may go whatever needs it: it says so, or it is Kubernetes' or the webhook's own."""
    labels = labels_of(obj)
    if setting_of(obj) == "false" or OWN_LABEL in labels.items() or "kubernetes.io/bootstrapping" in labels:
        return True
    if terminating(obj) or ref == _API_SERVER or (ref.kind == kinds.POD and pods.has_finished(ref, obj)):
        return True
    replaced = ref.kind in REPLACEABLE or (ref.kind == kinds.REPLICA_SET and bool(owner_uids(obj)))
    return not in_leaving_namespace and (replaced or (ref.kind, ref.name) in kinds.IN_EVERY_NAMESPACE)


def hold_on(
    index: ObjectIndex, question: Question, rules: Sequence[Rule], goes_later: Callable[[Ref], bool]
) -> Hold | None:
    """`rules` are those among the index's that users have declared.

    `goes_later` says of a holder whether the deleting tool turns to it only once the object has gone. A hold
    would then never lift, so it is made only where the holder would be stranded anyway.
    """
    ref = question.ref
    if is_exempt(ref, index.objects[ref], in_leaving_namespace=_in_leaving_namespace(index, ref)):
        return None
    deletion = _Deletion(index, question, rules)
    for hold in deletion.holds():
        holder = hold.holder
        if deletion.counts(holder) and (deletion.strands(holder) or not goes_later(holder)):
            return hold
    return _config_hold(index, ref)


def stands_for(index: ObjectIndex, ref: Ref) -> Ref:
    """The workload of a Pod, a ReplicaSet or a Lease, and the Service of its endpoints. Else the object."""
    obj = index.objects[ref]
    if ref.kind == kinds.LEASE:
        holders = (
            each for name in lease_holder_names(obj) for each in index.by_name.get((ref.namespace, name), ())
        )
        return next((each for each in holders if each in index.templates), ref)
    if ref.kind == kinds.ENDPOINT_SLICE:
        return service_of(ref, obj)
    if ref.kind == kinds.ENDPOINTS:
        return ref._replace(kind=kinds.SERVICE)
    return index.top_workload(ref) if ref.kind in (kinds.POD, kinds.REPLICA_SET) else ref


class _Deletion:
    def __init__(self, index: ObjectIndex, question: Question, rules: Sequence[Rule]) -> None:
        self._index, self._question, self._ref = index, question, stands_for(index, question.ref)
        self._requirements = index.memoised(Requirements)
        self._declared: dict[Ref, Required] = {}
        for need in declared.needs(ObjectIndex(index.objects, index.discovery, rules)) if rules else ():
            if need.rule == "rule" and need.holds:
                because = f" ({need.because})" if need.because else ""
                why = f"needs {need.target} by a declared rule{because}"
                required = self._requirements.runs_with(need.target, why) | {need.target: why}
                self._declared.setdefault(need.subject, {}).update(required)
        self._going = self._taken_along()

    def holds(self) -> Iterator[Hold]:
        """Each need of something that stays for something that would go."""
        index = self._index
        needed = {self._ref, *(each for each in self._going if setting_of(index.objects[each]) != "false")}
        for holder in sorted(index.objects.keys() - self._going, reverse=True):
            required = self._required(holder)
            if found := required.keys() & needed:
                first = self._ref if self._ref in found else min(found, key=lambda each: len(required[each]))
                yield Hold(holder, required[first])

    def strands(self, holder: Ref) -> bool:
        essential = self._requirements.essential_to(holder).union(self._declared.get(holder, ()))
        return not self._going.isdisjoint(essential)

    def counts(self, holder: Ref) -> bool:
        index, ref, user = self._index, self._ref, self._question.user
        leaving = any(
            each not in index.objects
            or terminating(index.objects[each])
            or _in_leaving_namespace(index, each)
            for each in (holder, *_claim_above(index, holder))
        )
        # A Namespace can start to go once the holder has, since what is in it is then held in turn.
        if (ref.kind == kinds.NAMESPACE and leaving) or (_in_leaving_namespace(index, ref) and not leaving):
            return False
        controllers = self._requirements.controllers_of(holder) if user else ()
        if any(
            user == subject_names(pods.account_of(each, index.templates[each]))[0] for each in controllers
        ):
            return False  # Its own clean-up is doing this.
        return holder not in self._held_in_turn

    @cached_property
    def _held_in_turn(self) -> set[Ref]:
        """What could not be deleted first either, so that its needs would form a circle."""
        awaited = reachable(sorted(self._going), self._required)
        return {above for each in awaited for above in lineage(self._index, each)}

    def _required(self, holder: Ref) -> Required:
        return self._declared.get(holder, {}) | self._requirements.of(holder)

    def _taken_along(self) -> set[Ref]:
        index, ref, makers = self._index, self._ref, self._index.memoised(made_for)
        inside = ref.name if ref.kind == kinds.NAMESPACE else None
        going = {
            each
            for each in index.objects
            if ref in (each, index.crd_of(each.kind)) or each.namespace == inside
        }

        def follows(other: Ref) -> bool:
            owners = index.owners(other)
            collected = owners and going.issuperset(owners) and not (self._question.orphans and ref in owners)
            return bool(collected) or not going.isdisjoint(
                (*makers.get(other, ()), *_claim_above(index, other))
            )

        while more := set(filter(follows, index.objects.keys() - going)):
            going |= more
        return going


def _claim_above(index: ObjectIndex, ref: Ref) -> list[Ref]:
    """The claim whose deletion deletes this volume, if it is such a one."""
    obj = index.objects[ref]
    return [reserved_for(obj)] if ref.kind == kinds.VOLUME and goes_with_claim(obj) else []


def _in_leaving_namespace(index: ObjectIndex, ref: Ref) -> bool:
    return terminating(index.objects.get(kinds.NAMESPACE.ref("", ref.namespace), {}))


def _config_hold(index: ObjectIndex, ref: Ref) -> Hold | None:
    """Where that has been asked for, config stays while a Pod uses it."""
    if ref.kind not in kinds.CONFIG or _in_leaving_namespace(index, ref):
        return None
    for need in pods.needs(index):
        pod = need.subject
        if need.target == ref and pod.kind == kinds.POD and need.holds:
            asking = (ref, kinds.NAMESPACE.ref("", ref.namespace), pod, index.top_workload(pod))
            if any(setting_of(index.objects.get(each, {})) == "config" for each in asking):
                return Hold(pod, f"{need.verb} {ref}")
    return None
