"""Which of Ebbtide's differences from Argo CD an Application or a set would meet. Pure."""

from collections.abc import Iterator

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.refreshes.status import Comparison, record_comparison
from ebbtide.migration.judging import context_of
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, text
from ebbtide.plan.changing.jobs import expires

_PROGRESSIVE = "applicationsetcontroller.enable.progressive.syncs"


def of_application(application: Application, comparison: Comparison) -> Iterator[str]:
    if (context := context_of(comparison)) is None:
        return
    goal = context.goals[0]
    objects = [each for each in goal.objects.values() if each.tracked]
    present = {each.ref.kind for each in objects}
    applying = {
        "Objects are applied server-side, and only where they differ": any(
            not each.options.get("ServerSideApply") for each in objects
        ),
        "There is no pause between waves, and a wave that would hang is bent": any(e.wave for e in objects),
        "Helm's hooks run only on a sync that changes something": any(
            e.hook and e.hook.helm for e in goal.hooks
        ),
        "Replace=true,Force=true recreates an object only when it must": any(e.is_forced for e in objects),
        "Force=true alone recreates nothing": any(e.options.on("Force") and not e.is_forced for e in objects),
        "A Job that its TTL has removed is not run again": any(expires(each) for each in objects),
        "Pruning a claim waits for confirmation": kinds.CLAIM in present,
        "A Namespace that holds someone else's objects is not deleted": kinds.NAMESPACE in present,
        "A child Application has a health, so waves wait for it": RESOURCE.kind in present,
        "A ConfigMap or Secret is not pruned while a Pod uses it": bool(
            present & kinds.CONFIG and present & kinds.WORKLOADS
        ),
    }
    yield from (difference for difference, applies in applying.items() if applies)
    judged: Obj = {}
    record_comparison(judged, application, comparison, "")
    before, after = (text(each, "status.health.status") for each in (application.obj, judged))
    if before and before != after:
        yield f"Health would read {after}, where it now reads {before}"


def of_set(appset: ApplicationSet) -> Iterator[str]:
    if appset.may_delete:
        yield "Applications leave in order, and an empty answer or a mass removal waits for confirmation"
    if appset.strategy.rolling and not Parameters(appset.parameters).on(_PROGRESSIVE):
        yield f"RollingSync holds, though {PARAMETERS} does not turn {_PROGRESSIVE} on"
