"""What waits for other objects to go: a Namespace, a CRD, and an owner."""

from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.why import backends
from ebbtide.explain.why.answer import Cause, Certainty, Finding, is_trouble, merged
from ebbtide.explain.why.case import Case
from ebbtide.health.status import is_true
from ebbtide.model import kinds
from ebbtide.model.objects import conditions, tables, terminating, text, texts, uid_of
from ebbtide.model.refs import Kind, Ref


def contents(case: Case, ref: Ref) -> Iterator[Finding]:
    obj = case.get(ref)
    for name in texts(obj, "spec.finalizers"):
        if name != "kubernetes":
            says = f"waiting for {name} in its spec.finalizers, which is not Kubernetes' own"
            yield Finding((ref,), Cause.UNKNOWN, says, certainty=Certainty.UNSURE)
    if case.has_body(ref) and "kubernetes" not in texts(obj, "spec.finalizers"):
        return
    complete = case.read_everything(ref.name)
    reports = {text(each, "type"): text(each, "message") for each in conditions(obj) if is_true(each)}
    inside = case.within(ref.name)
    if any(terminating(case.objects[pod]) for pod in case.of(kinds.POD, ref.name)):
        # Kubernetes deletes nothing else until the Pods have gone.
        inside = [each for each in inside if each.kind == kinds.POD or terminating(case.objects[each])]
    unlisted = [*backends.silent_apis(case), *backends.unlistable(case)]
    if unlisted:
        says = "Kubernetes cannot list all that may be in it"
        yield Finding((ref,), Cause.CONTENTS, says, merged(unlisted))
    reasons = case.follow(inside)
    failure = reports.get("NamespaceDeletionContentFailure")
    explained = any(is_trouble(each) or each.cause is Cause.HELD for each in reasons)
    if failure and not unlisted and not explained:
        yield Finding((ref,), Cause.REFUSED, "Kubernetes fails to empty it", (), Certainty.LIKELY, (failure,))
    elif reasons:
        said = () if complete else tuple(reports.values())
        yield Finding((ref,), Cause.CONTENTS, "waiting for what is in it", reasons, evidence=said)
    elif not complete and not unlisted:
        says = "waiting for what is in it, which could not all be read"
        yield Finding((ref,), Cause.UNKNOWN, says, (), Certainty.UNSURE, tuple(reports.values()))
    elif not unlisted:
        says = "it is empty, and Kubernetes has yet to look at it again"
        yield Finding((ref,), Cause.WORKING, says, (), Certainty.LIKELY, tuple(reports.values()))


def instances(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    kind = Kind(ref.name.partition(".")[2], text(case.get(ref), "spec.names.kind"))
    complete = case.read(kind) and case.has_body(ref)
    waiting = Finding((ref,), Cause.CONTENTS, "waiting for its objects", finalizer=finalizer)
    if not complete and (broken := backends.conversion(case, ref)):
        yield replace(waiting, because=(replace(broken, objects=()),))
    else:
        yield _or_else(replace(waiting, because=case.follow(case.of(kind))), complete, "Kubernetes")


def foreground(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    complete, uid = case.read_everything(ref.namespace), uid_of(case.objects[ref])
    blocking = [
        child
        for child in case.children(ref)
        for owner in tables(case.objects[child], "metadata.ownerReferences")
        if owner.get("uid") == uid and owner.get("blockOwnerDeletion")
    ]
    says = "deleted in the foreground, so waiting for what it owns"
    waiting = Finding((ref,), Cause.CHILDREN, says, case.follow(blocking), finalizer=finalizer)
    yield waiting if blocking else _collecting(case, waiting, complete)


def orphaning(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    complete = case.read_everything(ref.namespace)
    refused = merged(f for child in case.children(ref) for f in backends.refusing(case, child, "UPDATE"))
    waiting = Finding(
        (ref,), Cause.CHILDREN, "waiting for what it owns to be orphaned", refused, finalizer=finalizer
    )
    yield waiting if refused else _collecting(case, waiting, complete)


def _collecting(case: Case, waiting: Finding, complete: bool) -> Finding:
    """The garbage collector acts only on kinds that it has listed, and one broken kind can hold it up."""
    finding = _or_else(waiting, complete, "the garbage collector")
    if not waiting.objects[0].kind.built_in:
        finding = finding.doubted(
            Certainty.LIKELY, "the garbage collector learns of a new kind every 30 seconds"
        )
    if broken := merged(backends.unlistable(case)):
        says = "waiting for the garbage collector, which cannot list every kind"
        return replace(waiting, says=says, because=broken, certainty=Certainty.UNSURE)
    return finding


def _or_else(waiting: Finding, complete: bool, who: str) -> Finding:
    """The finding, or where nothing was found to wait for, what that means."""
    if waiting.because:
        return waiting
    if complete:
        says = f"nothing is left to wait for, and {who} has yet to notice"
        return replace(waiting, cause=Cause.WORKING, says=says, certainty=Certainty.LIKELY)
    says = f"{waiting.says}, which could not all be read"
    return replace(waiting, cause=Cause.UNKNOWN, says=says, certainty=Certainty.UNSURE)
