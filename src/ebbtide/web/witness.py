"""The progress of the controller's operation, told from its objects, since its events are not published."""

from collections.abc import Iterable, Mapping

from ebbtide.health import State
from ebbtide.kube import Client
from ebbtide.lua.verdicts import health_of
from ebbtide.model.censor import Censor
from ebbtide.model.objects import Obj, terminating, text, texts, uid_of
from ebbtide.model.plan import Action, Step
from ebbtide.web.hints import Hints
from ebbtide.web.holds import held_for, read_holds
from ebbtide.web.living import read_live, stuck_among
from ebbtide.web.plans import DONE, Mark


async def witness(client: Client, steps: Iterable[Step], hints: Hints, censor: Censor) -> dict[str, Mark]:
    """`steps` are in their plan's order."""
    steps = list(steps)
    refs = {step.ref for step in steps if step.ref}
    reader = await read_live(client, refs, hints, censor)
    stuck = await stuck_among(reader, refs)
    held = (await read_holds(client, hints, refs)).held
    marks: dict[str, Mark] = {}
    for step in steps:
        if step.ref in stuck:
            marks[step.id] = Mark("stuck", stuck[step.ref])
        elif step.ref in held and step.action is Action.DELETE:
            marks[step.id] = Mark("held", held_for(held[step.ref]))
        elif step.ref and (step.ref.kind, step.ref.namespace) in reader.unread:
            continue
        elif mark := _mark(step, reader.objects.get(step.ref) if step.ref else None, marks):
            marks[step.id] = mark
    return marks


def _mark(step: Step, live: Obj | None, earlier: Mapping[str, Mark]) -> Mark | None:
    if step.action in (Action.DELETE, Action.AWAIT_GONE):
        if live is None or uid_of(live) != step.uid:
            return DONE
        left = ", ".join(texts(live, "metadata.finalizers"))
        return Mark("running", left and f"waiting for the finalizer {left}") if terminating(live) else None
    if step.action.writes:
        before, now = (text(each, "metadata.resourceVersion") for each in (step.work.live, live))
        return DONE if live and now != before and not terminating(live) else None
    if any(earlier.get(wait.step) != DONE for wait in step.after):
        return None
    if step.action is Action.SETTLE:
        return Mark("waiting", step.why) if live and not terminating(live) else DONE
    if step.action is Action.AWAIT_PODS:
        return DONE
    health = health_of(live) if live else None
    return Mark("waiting", health.message) if health and health.state is not State.HEALTHY else DONE
