"""A finalizer that some controller has to clear: which one, and what keeps it from doing so."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from ebbtide.explain.why import references, rights, traces, workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding, is_trouble, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import kubectl, mend
from ebbtide.explain.why.suspects import able, suspects
from ebbtide.health.status import explain, is_false, is_true
from ebbtide.model import kinds
from ebbtide.model.objects import conditions, terminating, text, uid_of
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.model.writers import finalizer_entries, is_of_manifest
from ebbtide.needs.index import fits
from ebbtide.needs.marks import Marks, Suspect, is_telling, marks_of

_EVENT = Kind("", "Event")
_PATIENCE = timedelta(minutes=30)  # A healthy clean-up can take this long.


def finalizing(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    obj = case.get(ref)
    says = f"{'waiting' if terminating(obj) else 'once deleted, it would wait'} for the finalizer {finalizer}"
    tools = [text(entry, "manager") for entry in finalizer_entries(obj, finalizer) if is_of_manifest(entry)]
    evidence = [f"{some(tools)} put it there, so it came from a manifest or a person"] if tools else []
    found = reasons(case, ref, finalizer)
    yield Finding(
        (ref,), Cause.FINALIZER, says, found, evidence=tuple(evidence), finalizer=finalizer, leaks=_leaks(ref)
    )


def _leaks(ref: Ref) -> str:
    behind = {
        kinds.VOLUME: "the disk behind it",
        kinds.INGRESS: "its load balancer, addresses and DNS records",
        kinds.SERVICE: "its load balancer, addresses and firewall rules",
    }.get(ref.kind, "whatever its controller made for it, such as cloud resources, data and accounts")
    return f"the clean-up never runs, which may leak {behind}"


def reasons(case: Case, ref: Ref, finalizer: str) -> tuple[Finding, ...]:
    obj = case.get(ref)
    found = _controller(case, marks_of(case.index, ref, obj, finalizer), ref.namespace)
    if not terminating(obj) and finalizer:
        return found
    reports = reported(case, ref)
    absent = references.missing(case, ref, reports)
    if any(map(is_trouble, found)):
        return (*found, *(each for each in absent if _sure(each) > Certainty.UNSURE))
    awaited = tuple(_awaited(case, ref))
    if blockers := (*absent, *awaited):
        running = [f"its controller {some(each.objects)} is running" for each in found if each.objects]
        noted = tuple(each.doubted(Certainty.CERTAIN, *running, *reports) for each in blockers)
        if awaited or any(_sure(each) > Certainty.UNSURE for each in absent):
            return noted
        found = (*found, *blockers)
    return tuple(overdue(case, ref, each.doubted(Certainty.CERTAIN, *reports)) for each in found)


def _sure(finding: Finding) -> Certainty:
    return max((root.certainty for root in finding.roots()), default=finding.certainty)


def overdue(case: Case, ref: Ref, finding: Finding) -> Finding:
    if finding.cause is not Cause.WORKING or case.waited(ref) < _PATIENCE:
        return finding
    says = "it is running, but has taken more than half an hour"
    again = [
        mend(f"Restart {each}", *workloads.restart(each))
        for each in finding.objects
        if each.kind in workloads.SERVERS
    ]
    remedies = (*finding.remedies, *again)
    return replace(finding, cause=Cause.STALLED, says=says, certainty=Certainty.UNSURE, remedies=remedies)


def read_controllers(case: Case) -> bool:
    return case.read(*kinds.RBAC, *workloads.SERVERS, whole=True)


@once
def _controller(case: Case, marks: Marks, namespace: str) -> tuple[Finding, ...]:
    complete = read_controllers(case)
    if crd := case.index.crd_of(marks.kind):
        case.lacks(crd)  # The CRD's annotations tell what it was installed with.
    for each in traces.entitled(case, marks):  # A controller need not be one of the usual workloads.
        complete &= not each.account or workloads.read_in(case, each.account.namespace)
    ranks = able(case, marks, namespace)
    best = ranks[0] if ranks else []
    vacant = traces.vacant(case, marks, namespace) if complete else []
    robbed = rights.stripped(case, marks, namespace) if complete else []
    if robbed and _outranks(robbed[0], best, bool(vacant)):
        return beside(
            rights.robbed(case, robbed, marks, namespace), workloads.ailments(case, robbed[0].workload)
        )
    successors = [
        each.account for each in vacant if marks.written_by(each.name) or marks.echoed_by(each.name)
    ]
    outdone = best and not best[0].signed and any(marks.written_by(each.name) for each in vacant)
    # A workload that only shares a role or an app with the finalizer's writer does not stand in for it.
    outdone = outdone or (best and complete and is_telling(marks.writer) and best[0].weight < 2)
    if best and not outdone and (best[0].score or not successors):
        doubts = [f"nothing runs as {some(successors, 3)}, which has the same rights"] if successors else []
        return _states(case, marks, best, sum(map(len, ranks)) == 1, [] if best[0].signed else doubts)
    if complete:
        return (traces.gone(case, marks, namespace),)
    alike = [each for each in suspects(case, marks).values() if each.score > 2 and not each.assists][:1]
    ailing = [
        f.doubted(Certainty.UNSURE, *s.clues) for s in alike for f in workloads.ailments(case, s.workload)
    ]
    says = "its controller cannot be told without reading workloads and RBAC in every namespace"
    return tuple(ailing) or (Finding((), Cause.UNKNOWN, says, certainty=Certainty.UNSURE),)


def _outranks(robbed: Suspect, best: list[Suspect], vacancy: bool) -> bool:
    """Whether a workload without the rights is likelier than those with them, and than one that has gone."""
    if vacancy and not robbed.marked:
        return False
    return not best or not best[0].score or (robbed.marked and robbed.score > best[0].score + 1)


def _states(
    case: Case, marks: Marks, best: list[Suspect], alone: bool, doubts: list[str]
) -> tuple[Finding, ...]:
    """How the likeliest controllers are. Of several, any that is down may be the one that matters."""
    ailing = {each: found for each in best if (found := troubles(case, each.workload))}
    running = [each.workload for each in best if each not in ailing]
    basis = f"it is {'the only' if alone else 'a'} likely controller that may update {marks.kind}"
    if not ailing:
        plausible = best[0].marked or (best[0].controls and (alone or len(best) == 1))
        sure = Certainty.LIKELY if not doubts and plausible else Certainty.UNSURE
        return (working(*running).doubted(sure, basis, *best[0].clues, *doubts),)
    sure = (
        Certainty.CERTAIN
        if len(best) == 1 and (best[0].signed or (alone and best[0].score > 2))
        else Certainty.LIKELY
    )
    if running:
        sure, doubts = Certainty.UNSURE, [*doubts, f"as likely, and running: {some(running, 3)}"]
    return merged(
        f.doubted(sure, basis, *each.clues, *doubts) for each, found in ailing.items() for f in found
    )


def troubles(case: Case, workload: Ref) -> tuple[Finding, ...]:
    refused = rights.no_account(case, workload) or rights.cannot_lead(case, workload)
    return beside(refused, workloads.ailments(case, workload))


def beside(no_rights: Finding | None, ailments: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """A controller that is refused tends to crash or never turn ready, which is then only a symptom."""
    if no_rights is None:
        return ailments
    symptoms = (Cause.CRASHING, Cause.NOT_READY) if no_rights.certainty > Certainty.UNSURE else ()
    return (no_rights, *(each for each in ailments if each.cause not in symptoms))


def working(*running: Ref) -> Finding:
    watch = mend("Wait, or see what its controller is doing", *map(workloads.logs, running))
    says = "it is running, and seems to be still at work"
    return Finding(running, Cause.WORKING, says, certainty=Certainty.LIKELY, remedies=(watch,))


def reported(case: Case, ref: Ref) -> tuple[str, ...]:
    """What its controller says: conditions that tell of trouble or the deletion, and the last warning."""
    obj, found = case.get(ref), []
    for each in conditions(obj):
        name = text(each, "type")
        bad_if_true = any(
            word in name for word in ("Delet", "Error", "Fail", "Stalled", "Degraded", "Blocked")
        )
        if text(each, "message") and (is_true(each) if bad_if_true else is_false(each)):
            found.append(explain(f"the object's condition {name} says", each))
    # The Events of a cluster-scoped object are kept in `default`.
    if warning := _warnings(case, ref.namespace or "default").get(uid_of(obj)):
        found.append(warning)
    return tuple(found[:4])


@once
def _warnings(case: Case, namespace: str) -> dict[str, str]:
    case.read(_EVENT, namespace=namespace, whole=True)
    events = [case.objects[ref] for ref in case.of(_EVENT, namespace)]
    events.sort(key=lambda event: text(event, "lastTimestamp") or text(event, "eventTime"))
    return {
        text(event, "involvedObject.uid"): explain("the object's last warning says", event)
        for event in events
    }


def _awaited(case: Case, ref: Ref) -> Iterator[Finding]:
    """What a healthy controller may be waiting for: children that it has deleted, or a declared companion."""
    case.read_everything(ref.namespace)
    children = [child for child in case.children(ref) if terminating(case.objects[child])]
    yield from (each.doubted(Certainty.LIKELY) for each in case.follow(children))
    others: dict[Ref, list[str]] = defaultdict(list)
    for rule in case.index.rules if ref in case.index.objects else ():
        if rule.goes_with and fits(rule.objects, ref, case.objects[ref]):
            for other in case.index.targets(rule.goes_with, ref):
                others[other].append("only its deletion releases the finalizer")
        elif rule.needs and rule.order_only and fits(rule.needs, ref, case.objects[ref]):
            for other in case.index.matching(rule.objects):
                if other.namespace == ref.namespace and ref in case.index.targets(rule.needs, other):
                    others[other].append(f"it has to go first, since {rule.because}")
    others.pop(ref, None)
    leaving = [other for other in others if terminating(case.objects[other])]
    yield from (each.doubted(Certainty.LIKELY) for each in case.follow(leaving))
    yield from merged(
        Finding((other,), Cause.IN_USE, why[0], certainty=Certainty.LIKELY)
        for other, why in others.items()
        if other not in leaving
    )


def kubernetes(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    says = f"waiting for the finalizer {finalizer}, which Kubernetes clears"
    finding = Finding((ref,), Cause.WORKING, says, certainty=Certainty.LIKELY, finalizer=finalizer)
    if case.waited(ref) >= _PATIENCE:
        leaks = "Kubernetes skips its own book-keeping for the object"
        finding = replace(finding, cause=Cause.STALLED, says=f"{says}, and should have by now", leaks=leaks)
    yield finding


def load_balancer(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    says = "waiting for the cloud's controller, which is mostly out of sight, to delete its load balancer"
    look = mend("See what the cloud's controller reports", kubectl("describe", ref))
    reports = reported(case, ref)
    cause = Cause.STALLED if reports or case.waited(ref) >= _PATIENCE else Cause.WORKING
    yield Finding((ref,), cause, says, (), Certainty.UNSURE, reports, (look,), finalizer, _leaks(ref))
