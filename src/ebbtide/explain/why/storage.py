"""Claims that are mounted, and volumes that are bound, attached or not yet reclaimed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.why import controllers, workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding, is_trouble, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import Remedy, give_up, kubectl, mend
from ebbtide.model import kinds
from ebbtide.model.objects import tables, terminating, text, texts, uid_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.pods import has_finished
from ebbtide.needs.storage import destroyed_with_claim, goes_with_claim, reserved_for

_ATTACHMENT = Kind("storage.k8s.io", "VolumeAttachment")


def mounted(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    complete = case.read(kinds.POD, namespace=ref.namespace, whole=True)
    users = _users(case, ref.namespace).get(ref.name, [])
    leaving = [pod for pod in users if terminating(case.objects[pod])]
    reasons = case.follow(leaving) + merged(_staying(case, pod, ref) for pod in users if pod not in leaving)
    waiting = Finding(
        (ref,), Cause.CLAIM_MOUNTED, "waiting for the Pods that mount it", reasons, finalizer=finalizer
    )
    if reasons:
        yield waiting
    elif complete:
        yield replace(waiting, cause=Cause.WORKING, says="no Pod mounts it, and Kubernetes has yet to notice")
    else:
        yield replace(
            waiting, says="a Pod mounts it, though Pods could not be read", certainty=Certainty.LIKELY
        )


@once
def _users(case: Case, namespace: str) -> dict[str, list[Ref]]:
    """By claim. Kubernetes protects a claim for every Pod that has a node, even one that has finished."""
    found = defaultdict(list)
    for pod in case.of(kinds.POD, namespace):
        obj = case.objects[pod]
        for volume in tables(obj, "spec.volumes") if text(obj, "spec.nodeName") else ():
            own = f"{pod.name}-{text(volume, 'name')}" if "ephemeral" in volume else ""
            found[text(volume, "persistentVolumeClaim.claimName") or own].append(pod)
    return found


def _staying(case: Case, pod: Ref, claim: Ref) -> Finding:
    """No Pod can start with a claim that is being deleted, so deleting this one is always enough.

    Scaling a StatefulSet down would stop its other Pods too, and may delete their claims.
    """
    workloads.read_in(case, pod.namespace)
    top = case.index.top_workload(pod) if pod in case.index.objects else pod
    finished = has_finished(pod, case.objects[pod])
    risk = "the claim then goes, and with it the data unless its volume is retained"
    if top.kind == kinds.DEPLOYMENT and not finished:
        stop = give_up(f"Stop {top}", kubectl("scale", top, "--replicas=0"), risk=risk)
    else:
        stop = give_up(f"Delete {pod}", kubectl("delete", pod), risk=risk)
    name = text(case.get(claim), "spec.volumeName")
    remedies = (*(_retain(case, kinds.VOLUME.ref("", name)) if name else ()), stop)
    says = (
        "it has finished, but still names the claim"
        if finished
        else "it mounts the claim, and is not being deleted"
    )
    return Finding(
        (pod,), Cause.CLAIM_MOUNTED, says, evidence=(f"{top} runs it",) * (top != pod), remedies=remedies
    )


def _retain(case: Case, volume: Ref) -> Iterator[Remedy]:
    """What is in use may have been deleted by mistake, and this is the last chance to save its data."""
    if destroyed_with_claim(case.get(volume)):
        patch = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
        yield mend(
            f"If you want the data of {volume}, retain it first", kubectl("patch", volume, "-p", patch)
        )


def bound(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    obj = case.get(ref)
    claim = reserved_for(obj)
    if not _is_bound(case, ref) or case.lacks(claim):
        says = "it is not bound, and Kubernetes has yet to notice"
        yield Finding((ref,), Cause.WORKING, says, certainty=Certainty.LIKELY, finalizer=finalizer)
        return
    if terminating(case.objects.get(claim, {})):
        reasons = case.follow([claim])
    else:
        fate = (
            "is destroyed" if destroyed_with_claim(obj) else "stays in its storage, with no object to name it"
        )
        remove = give_up(f"Delete {claim}", kubectl("delete", claim), risk=f"the volume's data {fate}")
        says = "it is bound to the volume" + (", and is not being deleted" if claim in case.objects else "")
        reasons = (Finding((claim,), Cause.VOLUME_BOUND, says, remedies=(*_retain(case, ref), remove)),)
    yield Finding((ref,), Cause.VOLUME_BOUND, "waiting for its claim", reasons, finalizer=finalizer)


def _is_bound(case: Case, volume: Ref) -> bool:
    obj = case.get(volume)
    successor = uid_of(case.objects.get(reserved_for(obj), {})) not in ("", text(obj, "spec.claimRef.uid"))
    return text(obj, "status.phase") == "Bound" and not successor


def reclaiming(case: Case, ref: Ref, finalizer: str) -> Iterator[Finding]:
    """A driver's finalizer on a volume. While the volume is in use, a healthy driver rightly does nothing."""
    leaving = terminating(case.objects[ref])
    if leaving and finalizer.startswith("external-attacher/") and (attached := _attachments(case, ref)):
        going = [each for each in attached if terminating(case.objects[each])]
        reasons = case.follow(going) or (Finding(tuple(attached), Cause.IN_USE, "it is not being deleted"),)
        yield Finding((ref,), Cause.FINALIZER, "waiting to be detached", reasons, finalizer=finalizer)
        return
    for finding in controllers.finalizing(case, ref, finalizer):
        if not _is_bound(case, ref) or (is_trouble(finding) and not _stalled(finding)):
            yield finding


def _stalled(finding: Finding) -> bool:
    return all(root.cause is Cause.STALLED for root in finding.roots())


def _attachments(case: Case, volume: Ref) -> list[Ref]:
    case.read(_ATTACHMENT, whole=True)
    named = "spec.source.persistentVolumeName"
    return [ref for ref in case.of(_ATTACHMENT) if volume.name in texts(case.objects[ref], named)]


def is_released(case: Case, ref: Ref) -> bool:
    """Whether it is a volume that its provisioner ought to delete, which no timestamp shows."""
    obj = case.objects[ref]
    return (
        ref.kind == kinds.VOLUME
        and text(obj, "status.phase") in ("Released", "Failed")
        and goes_with_claim(obj)
    )


def released(case: Case, ref: Ref) -> Iterator[Finding]:
    says = "its claim has gone, so it waits for its provisioner to delete it"
    yield Finding((ref,), Cause.FINALIZER, says, controllers.reasons(case, ref, ""))
