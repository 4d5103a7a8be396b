"""Storing a comparison in an Application's status."""

from collections.abc import Callable
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.controller.clock import Clock
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.finalizers import keep_hook_finalizers
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import (
    Comparison,
    awaits_reconciling,
    record_comparison,
    set_conditions,
)
from ebbtide.controller.store import Store, clone
from ebbtide.model.objects import Obj, text

_VERDICTS = ("sync", "health")


@dataclass
class Publisher:
    control: ControlPlane
    store: Store
    recorder: Recorder
    states: AppStates
    clock: Clock

    async def publish(
        self, application: Application, comparison: Comparison, also: Callable[[Obj], object], *, always: bool
    ) -> Application | None:
        """`also` makes a further edit in the same write. Unless `always`, no news means no write."""
        before: dict[str, str] = {}

        def edit(obj: Obj) -> None:
            before.update({name: text(obj, f"status.{name}.status") for name in _VERDICTS})
            also(obj)
            unchanged, now = None if always else clone(obj.get("status")), self.clock.timestamp()
            record_comparison(obj, application, comparison, now)
            set_conditions(obj, comparison.conditions, now)
            if obj["status"] != unchanged or awaits_reconciling(obj):
                obj["status"]["reconciledAt"] = now
            if comparison.resources is not None:
                keep_hook_finalizers(obj, comparison.delete_hooks)

        try:
            updated = await self.store.update(application, edit)
        except Exception:  # Nobody may wait for ever for a status that cannot be stored, nor overlook it.
            wanted = (each.ref for each in comparison.resources or () if not (each.extra or each.hook))
            self.control.applications.add_wants(application.key, wanted)
            self._note_compared(application, comparison)
            raise
        self._note_compared(application, comparison)
        for name, old in before.items():
            if updated and old and (new := text(updated.obj, f"status.{name}.status")) != old:
                self.recorder.event(updated, "ResourceUpdated", f"Updated {name} status: {old} -> {new}")
        return updated

    def _note_compared(self, application: Application, comparison: Comparison) -> None:
        self.states.of(application).fetched_at = comparison.fresh_since
        self.states.compared(application.key)
