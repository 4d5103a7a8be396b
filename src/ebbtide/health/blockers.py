"""What holds back an object that is not healthy: which Pod, claim or condition, and what to do about it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from ebbtide.health.checks import assess
from ebbtide.health.pods import all_containers, cannot_start, why_ended
from ebbtide.health.state import State
from ebbtide.health.status import condition, is_false, is_true, unseen
from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import (
    Obj,
    dig,
    kind_of,
    labels_of,
    number,
    owner_uids,
    ref_of,
    table,
    tables,
    terminating,
    text,
    texts,
    uid_of,
)
from ebbtide.model.refs import Kind, Ref, printable

EVENT = Kind("", "Event")

_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_LONGEST = 1024  # Characters of a detail. The reason for a refusal comes at the end of a long message.


class Obstacle(IntEnum):
    """Of several, the first here is the one to name."""

    CLAIM_PENDING = auto()
    MISSING_CONFIG = auto()
    IMAGE = auto()
    CRASHING = auto()
    UNSCHEDULABLE = auto()
    CANNOT_START = auto()
    FAILED = auto()
    REFUSED = auto()
    OLD_REVISION = auto()
    NOT_READY = auto()
    CONDITION = auto()
    NO_ADDRESS = auto()
    STOPPING = auto()  # This and those below pass by themselves, as far as anything shows.
    STARTING = auto()
    RUNNING = auto()


_ADVICE = {
    Obstacle.CLAIM_PENDING: "check that its class has a running provisioner, or that a volume fits it",
    Obstacle.MISSING_CONFIG: "create what is missing, or mend the reference",
    Obstacle.IMAGE: "check the image's name and tag, and the pull secret",
    Obstacle.CRASHING: "read that container's logs from its last run",
    Obstacle.UNSCHEDULABLE: "add or free a node that fits, or change what the Pod asks for",
    Obstacle.CANNOT_START: "read that Pod's Events, and mend what they name",
    Obstacle.FAILED: "read that Pod's logs",
    Obstacle.REFUSED: "mend the Pod template, or the quota, policy or account that is named",
    Obstacle.OLD_REVISION: "delete that Pod, and it comes back with the new template",
    Obstacle.NOT_READY: "check its readiness probe, and read its logs",
    Obstacle.CONDITION: "mend what its status names, or check that its controller is running",
    Obstacle.NO_ADDRESS: "check that a controller for its class is running",
    Obstacle.STOPPING: "if that lasts, check its node and its finalizers",
    Obstacle.STARTING: "if that lasts, read its Events",
    Obstacle.RUNNING: "its logs show how far it has got",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    ref: Ref
    obstacle: Obstacle
    says: str = ""  # Completes "<ref> ...".
    detail: str = ""  # In the cluster's words.
    container: str = ""

    @property
    def advice(self) -> str:
        return _ADVICE[self.obstacle]

    @property
    def passes(self) -> bool:
        return self.obstacle >= Obstacle.STOPPING

    def fact(self, subject: Ref) -> str:
        return self.says and f"{'it' if self.ref == subject else self.ref} {self.says}"

    def added_to(self, message: str, subject: Ref) -> str:
        """The subject's health message, then this and the advice, with nothing said twice."""
        detail = "" if self.detail in message else self.detail
        return "; ".join(
            filter(None, (message, ": ".join(filter(None, (self.fact(subject), detail))), self.advice))
        )


def kinds_behind(kind: Kind) -> set[Kind]:
    """What to read beside an object of that kind, to find its blocker. Of Events, only warnings count."""
    if kind.built_in and kind not in kinds.WORKLOADS:
        return {EVENT}
    between = {kinds.DEPLOYMENT: {kinds.REPLICA_SET}, kinds.CRON_JOB: {kinds.JOB}}.get(kind, set())
    makers = {kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.JOB}
    return {EVENT, kinds.POD, kinds.CLAIM, *(between if kind.built_in else makers)}


class Surroundings:
    """The objects that may be holding others back. Whatever could not be read is simply not named."""

    def __init__(self, objects: Mapping[Ref, Obj]) -> None:
        self._objects = objects
        newest_first = sorted(objects.values(), key=_age, reverse=True)
        self._children = grouped((uid, obj) for obj in newest_first for uid in owner_uids(obj))
        events = (obj for ref, obj in objects.items() if ref.kind == EVENT and obj.get("type") == "Warning")
        self._warnings = grouped(
            (text(event, "involvedObject.uid"), event)
            for event in sorted(events, key=_last_seen, reverse=True)
        )

    def blocker(self, obj: Obj) -> Blocker | None:
        """For an object that is not healthy."""
        return self._blocker(obj, {uid_of(obj)})

    def _blocker(self, obj: Obj, seen: set[str]) -> Blocker | None:
        ref = ref_of(obj)
        if ref.kind == kinds.POD:
            return self._pod(obj)
        if terminating(obj):
            return None
        if ref.kind == kinds.CLAIM:
            return self._claim(obj)
        below = list(self._below(obj, seen))
        found = _by_revision(obj, below) if ref.kind == kinds.STATEFUL_SET else [each for _, each in below]
        if ref.kind in kinds.WORKLOADS and (refused := self._refusal(obj, bool(found))):
            found.append(refused)
        if found:
            return min(found, key=lambda each: each.obstacle)
        if ref.kind in (kinds.SERVICE, kinds.INGRESS):
            return Blocker(ref, Obstacle.NO_ADDRESS, detail=self._warning(obj))
        return (
            None
            if ref.kind in kinds.WORKLOADS
            else Blocker(ref, Obstacle.CONDITION, detail=self._warning(obj))
        )

    def _below(self, obj: Obj, seen: set[str]) -> Iterator[tuple[Obj, Blocker]]:
        """Each child that is held back, and by what."""
        kind, children = kind_of(obj), self._children.get(uid_of(obj), [])
        if kind == kinds.DEPLOYMENT:  # Trouble with an old template is what a rollout is there to end.
            children = [each for each in children if _revision(each) == _revision(obj)] or children
        elif kind == kinds.CRON_JOB:
            children = children[:1]
        for child in children:
            health = assess(child)
            # An evicted Pod may lie about long after another has taken its place.
            spent = text(child, "status.phase") == "Failed" and kind != kinds.JOB and kind.built_in
            if health and health.state is not State.HEALTHY and not spent and uid_of(child) not in seen:
                seen.add(uid_of(child))
                if blocker := self._blocker(child, seen):
                    yield child, blocker

    def _refusal(self, workload: Obj, has_unready_pods: bool) -> Blocker | None:
        """Only some kinds keep a condition for this. An Event outlasts its cause, so it counts for less."""
        failure = condition(workload, "ReplicaFailure")
        detail = _quoted(text(failure, "message")) if is_true(failure) else ""
        if not (detail or has_unready_pods) and self._lacks_pods(workload):
            detail = self._warning(workload, "FailedCreate")
        return Blocker(ref_of(workload), Obstacle.REFUSED, "cannot create Pods", detail) if detail else None

    def _lacks_pods(self, workload: Obj) -> bool:
        pods = sum(kind_of(each) == kinds.POD for each in self._children.get(uid_of(workload), ()))
        wanted = {kinds.STATEFUL_SET: "spec.replicas", kinds.DAEMON_SET: "status.desiredNumberScheduled"}
        path = wanted.get(kind_of(workload))
        return pods < number(workload, path, 1) if path else kind_of(workload) == kinds.JOB

    def _pod(self, pod: Obj) -> Blocker:
        ref, phase = ref_of(pod), text(pod, "status.phase")
        if terminating(pod):
            finalizers = ", ".join(texts(pod, "metadata.finalizers"))
            return Blocker(
                ref, Obstacle.STOPPING, "is being deleted", finalizers and f"finalizer {finalizers}"
            )
        if phase == "Failed":
            health = assess(pod)
            return Blocker(ref, Obstacle.FAILED, "has failed", health.message if health else "")
        if is_false(scheduled := condition(pod, "PodScheduled")):
            claims = (self._objects.get(kinds.CLAIM.ref(ref.namespace, name), {}) for name in _claims(pod))
            unbound = (each for each in claims if text(each, "status.phase") in ("Pending", "Lost"))
            detail = _quoted(text(scheduled, "message"))
            # A claim that waits for its first consumer is pending because the Pod is, and not the reverse.
            for claim in unbound:
                if self._warning(claim) or "claim" in detail.lower() or "volume" in detail.lower():
                    return replace(
                        self._claim(claim), says=f"{self._claim(claim).says}, so {ref} cannot start"
                    )
            obstacle = Obstacle.MISSING_CONFIG if _is_absence(detail) else Obstacle.UNSCHEDULABLE
            return Blocker(ref, obstacle, "cannot be scheduled", detail)
        if found := [each for container in all_containers(pod) if (each := _container(ref, container))]:
            return min(found, key=lambda each: each.obstacle)
        if phase != "Running":
            waiting = (text(each, "state.waiting.message") for each in all_containers(pod))
            detail = _quoted(next(filter(None, waiting), "")) or self._warning(pod, but="FailedScheduling")
            return _unstarted(ref, detail) if detail else Blocker(ref, Obstacle.STARTING, "is starting")
        if text(pod, "spec.restartPolicy") not in ("", "Always"):
            return Blocker(ref, Obstacle.RUNNING, "is still running")
        unready = next(
            (text(c, "name") for c in tables(pod, "status.containerStatuses") if not c.get("ready")), ""
        )
        detail = (
            f"container {unready} fails its probe" if unready else text(condition(pod, "Ready"), "message")
        )
        return Blocker(ref, Obstacle.NOT_READY, "is running but not ready", _quoted(detail), unready)

    def _claim(self, claim: Obj) -> Blocker:
        storage_class = text(claim, "spec.storageClassName")
        says = "is not bound to a volume" + (f" of class {storage_class}" if storage_class else "")
        return Blocker(ref_of(claim), Obstacle.CLAIM_PENDING, says, self._warning(claim))

    def _warning(self, obj: Obj, reason: str = "", *, but: str = "") -> str:
        for event in self._warnings.get(uid_of(obj), ()):
            if reason in ("", text(event, "reason")) and text(event, "reason") != but:
                return _quoted(text(event, "message"))
        return ""


def _by_revision(stateful_set: Obj, pods: list[tuple[Obj, Blocker]]) -> list[Blocker]:
    """A StatefulSet replaces no Pod while one is not ready, even if that is the Pod to be replaced."""
    wanted = "" if unseen(stateful_set) else text(stateful_set, "status.updateRevision")
    partition = number(stateful_set, "spec.updateStrategy.rollingUpdate.partition")
    first = number(stateful_set, "spec.ordinals.start") + partition

    def is_outdated(pod: Obj) -> bool:
        ordinal = ref_of(pod).name.rpartition("-")[2]
        is_due = ordinal.isdecimal() and int(ordinal) >= first
        return is_due and labels_of(pod).get("controller-revision-hash", wanted) != wanted

    stuck = [(pod, blocker) for pod, blocker in pods if not blocker.passes]
    # Where the new template fails too, deleting a Pod would mend nothing.
    if not (wanted and stuck and all(is_outdated(pod) for pod, _ in stuck)):
        return [blocker for pod, blocker in pods if not (wanted and is_outdated(pod))] or [b for _, b in pods]
    pod, blocker = stuck[0]
    says = "is on an old revision, and will not be replaced while it is not ready"
    return [Blocker(ref_of(pod), Obstacle.OLD_REVISION, says, blocker.fact(ref_of(pod)))]


def _container(pod: Ref, container: Obj) -> Blocker | None:
    name, waiting = text(container, "name"), table(container, "state.waiting")
    reason, message = text(waiting, "reason"), _quoted(text(waiting, "message"))
    if reason in _IMAGE_FAULTS:
        return Blocker(
            pod, Obstacle.IMAGE, f"cannot pull the image {text(container, 'image')}", message, name
        )
    ending = dig(container, "state.terminated") or dig(container, "lastState.terminated")
    # Between its crashes a container runs, and one restart long ago is no loop.
    relapses = (
        number(container, "restartCount") > 1 and not container.get("ready") and number(ending, "exitCode")
    )
    if reason == "CrashLoopBackOff" or relapses:
        detail = why_ended(container, ending) if ending else f"container {name} is in {reason}"
        return Blocker(pod, Obstacle.CRASHING, "keeps crashing", detail, name)
    return replace(_unstarted(pod, message or reason), container=name) if cannot_start(container) else None


def _unstarted(pod: Ref, detail: str) -> Blocker:
    obstacle = Obstacle.MISSING_CONFIG if _is_absence(detail) else Obstacle.CANNOT_START
    return Blocker(pod, obstacle, "cannot start", detail)


def _is_absence(detail: str) -> bool:
    """In the words of the kubelet or the scheduler, of an object or a key that a Pod names."""
    return any(words in detail for words in ('" not found', "couldn't find key", "non-existent"))


def _quoted(message: str) -> str:
    return printable(message[:_LONGEST])


def _claims(pod: Obj) -> Iterator[str]:
    for volume in tables(pod, "spec.volumes"):
        own = f"{ref_of(pod).name}-{text(volume, 'name')}" if "ephemeral" in volume else ""
        yield text(volume, "persistentVolumeClaim.claimName") or own


def _revision(obj: Obj) -> object:
    return table(obj, "metadata.annotations").get("deployment.kubernetes.io/revision")


def _age(obj: Obj) -> tuple[str, str]:
    return text(obj, "metadata.creationTimestamp"), text(obj, "metadata.name")


def _last_seen(event: Obj) -> str:
    return text(event, "lastTimestamp") or text(event, "series.lastObservedTime") or text(event, "eventTime")
