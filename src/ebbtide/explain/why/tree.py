"""The pure function from a snapshot to an answer. It does no I/O and reads no clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ebbtide.explain.why import (
    argo_finalizers,
    backends,
    containers,
    controllers,
    holds,
    staying,
    storage,
    workloads,
)
from ebbtide.explain.why.answer import Answer, Cause, Certainty, Finding, Unread, is_trouble, merged
from ebbtide.explain.why.case import Case
from ebbtide.explain.why.remedies import Remedy, Resort, removals
from ebbtide.explain.why.snapshot import Reading, Snapshot
from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, owner_uids, terminating, texts
from ebbtide.model.refs import Ref, some

# Finalizers whose meaning is known. Any other is some controller's, which has to be inferred.
_KNOWN: dict[str, Callable[[Case, Ref, str], Iterable[Finding]]] = {
    "foregroundDeletion": containers.foreground,
    "orphan": containers.orphaning,
    "customresourcecleanup.apiextensions.k8s.io": containers.instances,
    "kubernetes.io/pvc-protection": storage.mounted,
    "kubernetes.io/pv-protection": storage.bound,
    "service.kubernetes.io/load-balancer-cleanup": controllers.load_balancer,
    **argo_finalizers.FINALIZERS,
}
# What waits for other objects is asked first, so that each chain is shown from its top.
_OUTERMOST = ("Namespace", "ApplicationSet", "Application", "CustomResourceDefinition", "PersistentVolume")


def explain(snapshot: Snapshot, subject: Ref | None) -> tuple[Answer, set[Reading]]:
    """The answer so far, and what else must be read before it is final."""
    case = Case(snapshot, _waits)
    answer = Answer(subject, snapshot.now)
    if subject is None:
        answer = replace(answer, findings=merged(_everything(case)))
    elif not case.get(subject):
        answer = replace(answer, findings=(_unreadable(case, subject),))
    elif terminating(case.get(subject)) or storage.is_released(case, subject):
        answer = replace(answer, findings=case.follow([subject]), deleting=True)
    else:
        answer = staying.describe(case, subject, answer, _finalizers)
    return replace(answer, remedies=_remedies(case, answer), unread=_unread(case)), case.wanted


def _everything(case: Case) -> Iterator[Finding]:
    case.read_everything()
    case.read(kinds.VOLUME, whole=True)
    leaving = [ref for ref, obj in case.objects.items() if terminating(obj) and ref.kind not in kinds.EVENTS]
    leaving += [ref for ref in case.of(kinds.VOLUME) if storage.is_released(case, ref)]

    def depth(ref: Ref) -> tuple[int, bool, bool, Ref]:
        rank = _OUTERMOST.index(ref.kind.name) if ref.kind.name in _OUTERMOST else len(_OUTERMOST)
        return rank, ref.kind == kinds.POD, bool(owner_uids(case.objects[ref])), ref

    found = [f for ref in sorted(leaving, key=depth) if ref not in case.visited for f in case.follow([ref])]
    shown = {ref for finding in found for each in finding.walk() for ref in each.objects}
    yield from found
    yield from (finding for finding in backends.all_broken(case) if shown.isdisjoint(finding.objects))


def _unreadable(case: Case, ref: Ref) -> Finding:
    if case.lacks(ref):
        return Finding((ref,), Cause.WORKING, "it has just gone")
    if broken := backends.unserved(case, ref.kind):
        return Finding((ref,), broken.cause, "it cannot be read", (broken,))
    return Finding((ref,), Cause.UNKNOWN, "it cannot be read", certainty=Certainty.UNSURE)


def _waits(case: Case, ref: Ref) -> list[Finding]:
    """All that holds one object which is being deleted, or is due to be."""
    obj = case.objects[ref]
    if storage.is_released(case, ref) and not terminating(obj):
        return list(storage.released(case, ref))
    if not terminating(obj):
        refused = [*holds.holding(case, ref), *backends.refusing(case, ref, "DELETE")]
        return [*refused, *filter(is_trouble, _finalizers(case, ref))] or [
            Finding((ref,), Cause.WORKING, "not yet deleted", certainty=Certainty.LIKELY)
        ]
    found = [*containers.contents(case, ref)] if ref.kind == kinds.NAMESPACE else []
    found += workloads.stopping(case, ref) if ref.kind == kinds.POD else ()
    if texts(obj, "metadata.finalizers"):
        found += [*backends.refusing(case, ref, "UPDATE"), *_finalizers(case, ref)]
    if not found:
        found = [Finding((ref,), Cause.WORKING, "nothing holds it, and Kubernetes is finishing with it")]
    return [replace(finding, since=case.deleted_at(ref)) for finding in found]


def _finalizers(case: Case, ref: Ref) -> Iterator[Finding]:
    obj = case.objects[ref]
    added = added_finalizers(obj)
    for name in dict.fromkeys(texts(obj, "metadata.finalizers")):
        if name in added and ref.kind == kinds.VOLUME:
            yield from storage.reclaiming(case, ref, name)
        elif name in added and name not in _KNOWN:
            yield from controllers.finalizing(case, ref, name)
        elif terminating(obj):
            yield from _KNOWN.get(name, controllers.kubernetes)(case, ref, name)


def _remedies(case: Case, answer: Answer) -> tuple[Remedy, ...]:
    """Remedies for the root causes come first, and the removal of finalizers last."""
    tops = sorted(answer.findings, key=is_trouble, reverse=True)
    findings = [each for top in tops for each in top.walk()]
    alike = grouped((replace(each, commands=()), each) for finding in findings for each in finding.remedies)
    offered = [
        replace(shared, commands=tuple(command for each in dict.fromkeys(group) for command in each.commands))
        for shared, group in alike.items()
    ]
    return (*sorted(offered, key=lambda remedy: remedy.resort), *_last_resorts(case, findings))


def _last_resorts(case: Case, findings: list[Finding]) -> Iterator[Remedy]:
    """Only at the end of a chain: what waits further up goes by itself once that has."""
    held: dict[tuple[str, str], dict[Ref, Obj]] = defaultdict(dict)
    for finding in findings:
        if finding.leaks and not (finding.because and all(map(_leads_on, finding.because))):
            leaving = {ref: case.objects[ref] for ref in finding.objects if terminating(case.objects[ref])}
            held[finding.finalizer, finding.leaks] |= leaving
    # A command names a finalizer by its position, so of one object's, the later must be removed first.
    position = {
        key: max(texts(obj, "metadata.finalizers").index(key[0]) for obj in objects.values())
        for key, objects in held.items()
        if objects
    }
    for finalizer, leaks in sorted(position, key=position.__getitem__, reverse=True):
        objects = held[finalizer, leaks]
        does = f"Remove the finalizer {finalizer} from {some(objects, 3)}"
        yield Remedy(does, tuple(removals(finalizer, objects)), leaks, Resort.LAST)


def _leads_on(reason: Finding) -> bool:
    """Whether it is another object that is being deleted, or will be once its hold lifts."""
    return reason.since is not None or reason.cause in (Cause.REPEATED, Cause.HELD)


def _unread(case: Case) -> tuple[Unread, ...]:
    alike: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for reading, error in case.unread.items():
        reason = "forbidden" if error.code == 403 else error.message
        alike["get" if reading.name else "list", reading.namespace, reason].add(str(reading.kind))
    return tuple(Unread(tuple(sorted(names)), *key) for key, names in sorted(alike.items()))
