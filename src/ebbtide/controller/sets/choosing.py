"""Which Applications a set that is staying lets go of now."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import is_abandoned, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import HOLDS_DATA, Losses, losses, recorded_as, recorded_losses
from ebbtide.argo.status import has_been_compared
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.sets.states import Generation, SetStates
from ebbtide.model.objects import Obj, text

# Seconds. One `kubectl apply` may take an app from this set, and a moment later give it to another.
SETTLE_FOR = 0.5


@dataclass(frozen=True)
class Choice:
    losses: Losses
    going: frozenset[str] = frozenset()  # Those of the losses that count as leaving by now.
    paused: frozenset[str] = frozenset()  # Those of them that may not be marked yet.
    remarks: tuple[str, ...] = ()
    abandoned: frozenset[str] = frozenset()  # They come of an abandoned cluster, wherever they deploy.
    holding_data: frozenset[str] = frozenset()  # Those of the unconfirmed that only their data holds back.


def choose(
    control: ControlPlane,
    sets: SetStates,
    appset: ApplicationSet,
    owned: Mapping[str, Application],
    generation: Generation | None,
    with_data: Set[str],
    now: float,
) -> Choice:
    """When apps are first lost, the other sets are consulted, since one may have gained them."""
    state, suspects = sets.of(appset.key), owned if any(map(is_retiring, control.secrets)) else {}
    retired = frozenset(name for name, app in suspects.items() if is_retiring(control.secret_of(app)))
    if not appset.may_delete:
        kept = f"the policy {appset.policy} keeps {len(retired)} Applications of a retiring cluster"
        return Choice(Losses(), remarks=(kept,) if retired else ())
    if generation is None or not generation.is_sound:
        # What was leaving keeps its place in the order, but only a retirement goes on.
        earlier = recorded_losses(appset)
        going, waiting = (
            earlier.going.intersection(owned) | retired,
            earlier.unconfirmed.intersection(owned) - retired,
        )
        holding = recorded_as(appset, HOLDS_DATA) & waiting
        return Choice(
            Losses(going, waiting), going & state.going | retired, going - retired, holding_data=holding
        )

    def tied(fits: Callable[[Obj], bool]) -> frozenset[str]:
        secrets = (text(secret, "metadata.name") for secret in control.secrets if fits(secret))
        return frozenset(name for secret in secrets for name in generation.tied.get(secret, ()))

    excused, staying = (
        retired | tied(is_retiring),
        generation.wanted.keys() | (generation.skipped.keys() - retired),
    )
    objects, silenced = (
        {name: app.obj for name, app in owned.items()},
        generation.silences.are_new_to(appset.obj),
    )
    lost = losses(appset, objects, staying, excused, silenced=silenced)
    holding = lost.going.intersection(with_data) - excused
    lost = Losses(lost.going - holding, lost.unconfirmed | holding)
    if lost.going - excused - state.lost_at.keys() or lost.unconfirmed - state.unconfirmed:
        sets.consult(appset)
    state.unconfirmed, state.lost_at = (
        lost.unconfirmed,
        {name: state.lost_at.get(name, now) for name in lost.going},
    )
    settled = {name for name, at in state.lost_at.items() if now - at >= SETTLE_FOR}
    if settled and sets.are_unsettled(appset):  # Applications may be on their way that want what these have.
        settled = set()
    awaiting = _successors(control, appset, generation, [owned[name] for name in lost.going - excused])
    state.going = lost.going & (state.going | retired | (settled - awaiting.keys()))
    remarks = (
        f"Application {name} stays until {successor}, which may want its objects, can be compared"
        for name, successor in sorted(awaiting.items())
        if name not in state.going
    )
    return Choice(lost, state.going, frozenset(), tuple(remarks), tied(is_abandoned), holding)


def _successors(
    control: ControlPlane, appset: ApplicationSet, generation: Generation, lost: Sequence[Application]
) -> dict[str, str]:
    """For each, an app of its destination whose source has never been rendered. It may be the same."""

    def place(application: Application) -> tuple[str, str]:
        cluster = control.known_cluster(application)
        return cluster.server if cluster else "", application.destination.namespace

    unheard = {}
    for name, manifest in (*generation.wanted.items(), *generation.unfit.items()) if lost else ():
        if not ((live := control.applications.get(appset.key_of(name))) and has_been_compared(live)):
            unheard[place(Application(manifest, control.namespace))] = name
    # One whose cluster is unknown may be meant for any.
    found = {
        app.name: unheard.get(place(app)) or unheard.get(("", app.destination.namespace)) for app in lost
    }
    return {name: successor for name, successor in found.items() if successor}
