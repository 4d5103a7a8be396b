"""Which Applications a set that is staying lets go of now."""

import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import is_abandoned, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import HOLDS_DATA, Losses, losses, recorded_as, recorded_losses
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.sets.generating import Generation
from ebbtide.model.objects import Obj, dig, text

# Seconds. One `kubectl apply` may take an app from this set, and a moment later give it to another.
SETTLE_FOR = 0.5


@dataclass(frozen=True)
class Choice:
    losses: Losses
    going: frozenset[str]  # Those of the losses that count as leaving by now.
    paused: frozenset[str]  # Those of them that may not be marked yet.
    remarks: tuple[str, ...] = ()
    abandoned: frozenset[str] = frozenset()  # They come of an abandoned cluster, wherever they deploy.
    holding_data: frozenset[str] = frozenset()  # Those of the unconfirmed that only their data holds back.


class Choosing:
    """`consult` is called when apps are first lost, since another set may have gained them."""

    def __init__(self, control: ControlPlane, consult: Callable[[ApplicationSet], None]) -> None:
        self._control, self._consult = control, consult
        self._lost_at: dict[str, float] = {}
        self._going: frozenset[str] = frozenset()
        self.unconfirmed: frozenset[str] = frozenset()  # As last chosen.

    def choose(
        self,
        appset: ApplicationSet,
        owned: Mapping[str, Obj],
        generation: Generation | None,
        with_data: Set[str],
        *,
        unsettled: bool,
    ) -> Choice:
        """While `unsettled`, Applications may be on their way that want what the lost ones have."""
        control = self._control
        apps = {name: Application(obj, control.namespace) for name, obj in owned.items()}
        suspects = apps if any(map(is_retiring, control.secrets)) else {}
        retired = frozenset(name for name, app in suspects.items() if is_retiring(control.secret_of(app)))
        if not appset.may_delete:
            kept = f"the policy {appset.policy} keeps {len(retired)} Applications of a retiring cluster"
            return Choice(Losses(), frozenset(), frozenset(), (kept,) if retired else ())
        if generation is None or not generation.is_sound:
            # What was leaving keeps its place in the order, but only a retirement goes on.
            earlier = recorded_losses(appset)
            going = earlier.going.intersection(owned) | retired
            waiting = earlier.unconfirmed.intersection(owned) - retired
            holding = recorded_as(appset, HOLDS_DATA) & waiting
            return Choice(
                Losses(going, waiting), going & self._going | retired, going - retired, holding_data=holding
            )

        def tied(fits: Callable[[Obj], bool]) -> frozenset[str]:
            secrets = (text(secret, "metadata.name") for secret in control.secrets if fits(secret))
            return frozenset(name for secret in secrets for name in generation.tied.get(secret, ()))

        excused, now = retired | tied(is_retiring), time.monotonic()
        staying = generation.wanted.keys() | (generation.skipped.keys() - retired)
        lost = losses(appset, owned, staying, excused, silenced=generation.silences.are_new_to(appset.obj))
        holding = lost.going.intersection(with_data) - excused
        lost = Losses(lost.going - holding, lost.unconfirmed | holding)
        if lost.going - excused - self._lost_at.keys() or lost.unconfirmed - self.unconfirmed:
            self._consult(appset)
        self.unconfirmed = lost.unconfirmed
        self._lost_at = {name: self._lost_at.get(name, now) for name in lost.going}
        settled = {name for name, at in self._lost_at.items() if now - at >= SETTLE_FOR and not unsettled}
        awaiting = self._heirs(generation, [apps[name] for name in lost.going - excused])
        self._going = lost.going & (self._going | retired | (settled - awaiting.keys()))
        remarks = (
            f"Application {name} stays until {heir}, which may want its objects, can be compared"
            for name, heir in sorted(awaiting.items())
            if name not in self._going
        )
        return Choice(lost, self._going, frozenset(), tuple(remarks), tied(is_abandoned), holding)

    def _heirs(self, generation: Generation, lost: Sequence[Application]) -> dict[str, str]:
        """For each, an app of its destination whose source has never been rendered. It may be the same."""
        unheard = {}
        for name, manifest in (*generation.wanted.items(), *generation.unfit.items()) if lost else ():
            status = dig(self._control.applications.get(name), "status")
            if not (dig(status, "resources") or text(status, "sync.status") in ("Synced", "OutOfSync")):
                unheard[self._place(Application(manifest, self._control.namespace))] = name
        # One whose cluster is unknown may be meant for any.
        found = {
            app.name: unheard.get(self._place(app)) or unheard.get(("", app.destination.namespace))
            for app in lost
        }
        return {name: heir for name, heir in found.items() if heir}

    def _place(self, application: Application) -> tuple[str, str]:
        cluster = self._control.known_cluster(application)
        return cluster.server if cluster else "", application.destination.namespace
