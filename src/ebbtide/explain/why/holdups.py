"""What keeps an object from being healthy, as a sync that waited for it would say."""

from ebbtide.explain.why.answer import Cause, Finding
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import Command, give_up, kubectl, mend
from ebbtide.health.blockers import Blocker, Obstacle, Surroundings, kinds_behind
from ebbtide.model.refs import Kind, Ref

_CAUSES = {
    Obstacle.CRASHING: Cause.CRASHING,
    Obstacle.MISSING_CONFIG: Cause.MISSING,
    Obstacle.OLD_REVISION: Cause.OLD_REVISION,
    Obstacle.REFUSED: Cause.REFUSED,
}


def held_up(case: Case, ref: Ref) -> Finding | None:
    """For an object that is not healthy."""
    blocker = _surroundings(case, ref.kind, ref.namespace).blocker(case.objects[ref])
    if blocker is None:
        return None
    does = f"For {blocker.ref}, {blocker.advice}"
    remedy = mend(does, _look_at(blocker))
    if blocker.obstacle is Obstacle.OLD_REVISION:
        does, risk = (
            f"Delete {blocker.ref}, and it comes back with the new template",
            "what it keeps outside its claims is lost",
        )
        remedy = give_up(does, kubectl("delete", blocker.ref), risk=risk)
    found = Finding(
        (blocker.ref,),
        Cause.WORKING if blocker.passes else _CAUSES.get(blocker.obstacle, Cause.NOT_READY),
        f"it {blocker.says or 'is not ready'}",
        evidence=tuple(filter(None, [blocker.detail])),
        remedies=(remedy,),
    )
    waiting = f"waiting for a {blocker.ref.kind.name}"
    return found if blocker.ref == ref else Finding((ref,), Cause.NOT_READY, waiting, (found,))


def last_run(pod: Ref, container: str) -> Command:
    # kubectl fails at any container that has no earlier run, such as a healthy sidecar.
    return kubectl("logs", pod, f"--container={container}", "--previous", "--tail=50")


def _look_at(blocker: Blocker) -> Command:
    if blocker.obstacle is Obstacle.CRASHING:
        return last_run(blocker.ref, blocker.container)
    if blocker.obstacle in (Obstacle.FAILED, Obstacle.NOT_READY, Obstacle.RUNNING):
        return kubectl("logs", blocker.ref, "--all-containers", "--tail=50")
    return kubectl("describe", blocker.ref)


@once
def _surroundings(case: Case, kind: Kind, namespace: str) -> Surroundings:
    wanted = kinds_behind(kind) if namespace else set()
    case.read(*wanted, namespace=namespace, whole=True)
    near = (ref for each in wanted for ref in case.of(each, namespace))
    return Surroundings({ref: case.objects[ref] for ref in near if ref in case.snapshot.whole})
