"""Why a workload does not run, and why a Pod does not stop."""

from collections.abc import Iterator
from datetime import timedelta

from ebbtide.argo.values import moment
from ebbtide.explain.why.answer import Cause, Certainty, Finding, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.holdups import held_up, last_run
from ebbtide.explain.why.remedies import Command, Remedy, give_up, kubectl, mend
from ebbtide.health import assess
from ebbtide.health.pods import all_containers
from ebbtide.health.status import condition, explain, is_true
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, number, ref_of, terminating, text
from ebbtide.model.refs import Ref
from ebbtide.needs import pods, storage
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import has_finished

SERVERS = (kinds.DAEMON_SET, kinds.DEPLOYMENT, kinds.STATEFUL_SET)

_LATELY = timedelta(minutes=10)  # The kubelet forgives a container that has run for this long.
_OVERDUE = timedelta(minutes=2)


def read_in(case: Case, namespace: str) -> bool:
    return case.read(*kinds.WORKLOADS, namespace=namespace, whole=True)


def logs(workload: Ref) -> Command:
    return kubectl("logs", workload, "--all-containers", "--tail=50")


def restart(workload: Ref) -> tuple[Command, ...]:
    return (kubectl("rollout restart", workload),) if workload.kind in SERVERS else ()


@once
def ailments(case: Case, ref: Ref) -> tuple[Finding, ...]:
    """Nothing, if it runs."""
    read_in(case, ref.namespace)
    obj, own = case.objects[ref], [case.objects[pod] for pod in _pods(case, ref)]
    if ref.kind in kinds.SCALABLE and number(obj, "spec.replicas", 1) == 0 and not terminating(obj):
        start = mend(f"Start {ref} again", kubectl("scale", ref, "--replicas=1"))
        return (Finding((ref,), Cause.SCALED_TO_ZERO, "it is scaled to zero", remedies=(start,)),)
    ready = [pod for pod in own if is_true(condition(pod, "Ready")) and not terminating(pod)]
    if ready or (not own and (number(obj, "status.readyReplicas") or number(obj, "status.numberReady"))):
        flapping = [crash for pod in ready if (crash := _crash(case, ref, pod))]
        return (flapping[0].doubted(Certainty.LIKELY),) if ready and len(flapping) == len(ready) else ()
    if terminating(obj):
        return (Finding((ref,), Cause.CONTROLLER_GONE, "it is being deleted, and has no ready Pods"),)
    held = held_up(case, ref) if ref.kind == kinds.STATEFUL_SET else None
    if held and _is_on_old_revision(held):
        return (held,)
    if crash := next(filter(None, (_crash(case, ref, pod) for pod in own)), None):
        return (crash,)
    if absent := merged(_absent(case, ref)):
        return (Finding((ref,), Cause.NOT_READY, "its Pods cannot start", absent),)
    look = mend(f"See what holds {ref} back", kubectl("describe", ref))
    return (
        Finding(
            (ref,), Cause.NOT_READY, "it has no ready Pods", evidence=_states(obj, own), remedies=(look,)
        ),
    )


def unhealthy(case: Case, ref: Ref) -> tuple[Finding, ...]:
    """Unlike `ailments`, this also tells of a workload that has some ready Pods, and of a Job."""
    serves = ref.kind in (*SERVERS, kinds.POD) and not has_finished(ref, case.objects[ref])
    found, held = ailments(case, ref) if serves else (), held_up(case, ref)
    vague = all(each.cause is Cause.NOT_READY and not each.because for each in found)
    return (held,) if held and (vague or _is_on_old_revision(held)) else found


def _is_on_old_revision(finding: Finding) -> bool:
    return any(root.cause is Cause.OLD_REVISION for root in finding.roots())


def _pods(case: Case, ref: Ref) -> list[Ref]:
    if ref.kind == kinds.POD:
        return [ref]
    near = case.children(ref)
    below = [pod for child in near if child.kind == kinds.REPLICA_SET for pod in case.children(child)]
    return sorted(pod for pod in (*near, *below) if pod.kind == kinds.POD and pod in case.snapshot.whole)


def _crash(case: Case, ref: Ref, pod: Obj) -> Finding | None:
    """A termination message is a container's own output, which may hold anything, so it is not shown."""
    for container in all_containers(pod):
        ended = moment(text(container, "lastState.terminated.finishedAt"))
        restarts = number(container, "restartCount")
        if text(container, "state.waiting.reason") == "CrashLoopBackOff" or (
            restarts >= 3 and ended and case.snapshot.now - ended < _LATELY
        ):
            reason = text(container, "lastState.terminated.reason") or "CrashLoopBackOff"
            name, where = text(container, "name"), ref_of(pod)
            evidence = f"container {name} of Pod {where.name} has restarted {restarts} times ({reason})"
            look = mend(f"See why {ref} crashes", last_run(where, name))
            return Finding(
                (ref,), Cause.CRASHING, "it keeps crashing", evidence=(evidence,), remedies=(look,)
            )
    return None


def _absent(case: Case, ref: Ref) -> Iterator[Finding]:
    """What the engine says that its Pods cannot start without."""
    alone = ObjectIndex({ref: case.objects[ref]}, case.discovery)
    for need in dict.fromkeys((*pods.needs(alone), *storage.needs(alone))):
        if need.strength.hard and case.lacks(need.target):
            # The image may be public, or on the node already.
            sure = Certainty.UNSURE if need.verb == pods.PULLS_IMAGES else Certainty.CERTAIN
            says = f"it does not exist, and {ref} {need.verb} it"
            yield Finding(
                (need.target,), Cause.MISSING, says, certainty=sure, remedies=(restore(need.target, ref),)
            )


def restore(target: Ref, user: Ref) -> Remedy:
    if target.kind == kinds.SERVICE_ACCOUNT:
        create = Command(("kubectl", "create", "serviceaccount", target.name), target.namespace)
        # A running Pod's token names the account by its UID.
        return mend(f"Create {target} again, and restart what runs as it", create, *restart(user))
    return mend(f"Restore {target} from its source or a backup")


def _states(obj: Obj, own: list[Obj]) -> tuple[str, ...]:
    if is_true(failure := condition(obj, "ReplicaFailure")):
        return (explain("its Pods cannot be created", failure),)
    states = ((pod, assess(pod)) for pod in own[:3])
    return tuple(f"Pod {text(pod, 'metadata.name')}: {h.message}" for pod, h in states if h and h.message)


def stopping(case: Case, ref: Ref) -> Iterator[Finding]:
    """A Pod is removed by its node, which then sets its grace period to zero."""
    obj = case.get(ref)
    if not number(obj, "metadata.deletionGracePeriodSeconds"):
        return
    force = give_up(
        "If the containers are known to have stopped, remove the Pod without its node",
        kubectl("delete", ref, "--force", "--grace-period=0"),
        risk="containers that still run keep their volumes, and may write to them beside a successor",
    )
    node = kinds.NODE.ref("", text(obj, "spec.nodeName"))
    late = case.waited(ref) - timedelta(seconds=number(obj, "metadata.deletionGracePeriodSeconds"))
    if down := _node_down(case, node) if node.name else None:
        yield Finding((ref,), Cause.NODE_DOWN, "waiting for its node to stop it", (down,), remedies=(force,))
    elif late > _OVERDUE:
        look = mend(f"See what the node reports of {ref}", kubectl("describe", ref))
        says = f"its grace period is over, and {node} has not stopped it"
        yield Finding((ref,), Cause.STALLED, says, certainty=Certainty.LIKELY, remedies=(look, force))
    else:
        yield Finding((ref,), Cause.WORKING, "its containers are stopping, within their grace period")


@once
def _node_down(case: Case, node: Ref) -> Finding | None:
    ready = condition(case.get(node), "Ready")
    if case.lacks(node):
        return Finding((node,), Cause.NODE_DOWN, "it does not exist")
    if not ready or is_true(ready):
        return None
    look = mend(f"Bring {node} back", kubectl("describe", node))
    return Finding((node,), Cause.NODE_DOWN, explain("it is not Ready", ready), remedies=(look,))
