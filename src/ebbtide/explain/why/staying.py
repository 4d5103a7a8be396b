"""An object that is not being deleted: what it needs, what needs it, and what is wrong with it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ebbtide.explain.why import backends, controllers, holds, references, workloads
from ebbtide.explain.why.answer import Answer, Cause, Finding, is_trouble, merged
from ebbtide.explain.why.case import Case
from ebbtide.explain.why.holdups import held_up
from ebbtide.health import State
from ebbtide.lua.verdicts import health_of
from ebbtide.model import kinds
from ebbtide.model.need import Need
from ebbtide.model.objects import every
from ebbtide.model.refs import Ref
from ebbtide.needs import needs_for, needs_of

# Kinds whose bodies no rule reads.
_METADATA_SUFFICES = kinds.CONFIG | kinds.CONTAINERS | {kinds.ENDPOINTS, kinds.LEASE, kinds.NODE}
# Kinds that need what is in another namespace, or in none.
_FAR_REACHING = (kinds.CLAIM, kinds.INGRESS, kinds.SERVICE)


def describe(
    case: Case, ref: Ref, answer: Answer, finalizers: Callable[[Case, Ref], Iterable[Finding]]
) -> Answer:
    _read_around(case, ref)
    health = health_of(case.objects[ref])
    findings = [
        *holds.holding(case, ref),
        *backends.broken(case, ref),
        *backends.refusing(case, ref, "DELETE"),
    ]
    findings += filter(is_trouble, finalizers(case, ref))
    findings += _unwell(case, ref, healthy=health is None or health.state in (State.HEALTHY, State.SUSPENDED))
    asked = set() if case.wanted else {ref}
    return replace(
        answer,
        findings=merged(findings),
        deleting=False,
        health=health,
        needs=_strongest((need.target, need) for need in needs_of(case.index, asked)),
        needed_by=_strongest((need.subject, need) for need in needs_for(case.index, asked)),
    )


def _unwell(case: Case, ref: Ref, *, healthy: bool) -> Iterator[Finding]:
    if healthy:
        return
    if ref.kind in kinds.WORKLOADS:
        yield from workloads.unhealthy(case, ref)
    elif absent := references.missing(case, ref, reports := controllers.reported(case, ref)):
        yield Finding((ref,), Cause.REFERENCE, "it refers to what does not exist", absent, evidence=reports)
    elif held := held_up(case, ref):
        yield held if held.because else replace(held, evidence=reports or held.evidence)


def _read_around(case: Case, ref: Ref) -> None:
    if ref.kind == kinds.NAMESPACE:
        workloads.read_in(case, ref.name)
        case.read_everything(ref.name)
        return
    controllers.read_controllers(case)
    for kind in case.kinds_in(""):
        resource = case.discovery.find(kind)
        near = ref.namespace if kind.built_in and kind not in _FAR_REACHING else ""
        if (
            ref.namespace
            or not kind.built_in
            or kind in _FAR_REACHING
            or not (resource and resource.namespaced)
        ):
            case.read(kind, namespace=near, whole=kind not in _METADATA_SUFFICES)
    for crd in case.of(kinds.CRD):  # A CRD's managed fields tell whether it calls a Service.
        if every(case.objects[crd], "metadata.managedFields.fieldsV1.f:spec.f:conversion.f:webhook"):
            case.get(crd)
    if not ref.kind.built_in or not ref.namespace:  # What it refers to may be anywhere.
        case.read(*kinds.CONFIG, kinds.SERVICE_ACCOUNT)


def _strongest(needs: Iterable[tuple[Ref, Need]]) -> tuple[Need, ...]:
    """The strongest need for each of the other objects."""
    found: dict[Ref, Need] = {}
    for other, need in sorted(needs, key=lambda pair: (pair[1].strength, pair[0])):
        found.setdefault(other, need)
    return tuple(found.values())
