"""Health of a custom kind, from the conventions that controllers share."""

from ebbtide.health import conditions, fields
from ebbtide.health.state import HEALTHY, Health, State, progressing, suspended, worst_of
from ebbtide.health.status import UNSEEN, observed_generation, outdated
from ebbtide.model.objects import Obj, dig, table


def standard(obj: Obj) -> Health | None:
    health = _reported(obj)
    # A controller leaves a suspended object alone, so what it last reported will never improve.
    if health and health.state is State.PROGRESSING:
        for field in ("suspend", "paused"):
            if dig(obj, f"spec.{field}") is True:
                return suspended(f"spec.{field} is set")
    return health


def _reported(obj: Obj) -> Health | None:
    status = table(obj, "status")
    if outdated(status, obj):
        return UNSEEN
    health = worst_of((conditions.own(obj), conditions.nested(obj), fields.phase(status)))
    if health and health.state is State.DEGRADED and conditions.retrying(obj):
        return progressing(health.message)
    if (health and health.state is not State.HEALTHY) or conditions.sum_up(obj):
        return health
    # Trouble in one part does not show that the controller has given up on the whole.
    if doubt := next(fields.doubts(obj), ""):
        return progressing(doubt)
    if health or conditions.reassure(obj):
        return HEALTHY
    if fields.is_blank(obj) or conditions.are_unclear(obj):
        return Health(State.PROGRESSING, "its status does not say yet that it is ready", guess=True)
    return HEALTHY if observed_generation(status) is not None else None
