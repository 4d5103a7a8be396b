"""Stopping another tool from putting back what is deleted."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ebbtide.inventories.owner import PAUSER
from ebbtide.inventories.place import Place
from ebbtide.inventories.tools import SWITCHES
from ebbtide.model.errors import ApiError, EbbtideError, tolerating
from ebbtide.model.objects import Obj, merge_patched, ref_of, resource_version_of, uid_of
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.plan.changing.fields import MANAGER, managers

_RESUMER = f"{MANAGER}-resume"


@dataclass(eq=False, repr=False)
class Pause:
    place: Place
    obj: Obj  # The object as last seen.
    why: str
    causes: set[Ref] = field(default_factory=set)  # The pause is called for if any of these goes.
    holds: set["Pause"] = field(default_factory=set)  # The pauses that the running object would lift.
    restores: bool = False  # The running object would restore something that goes, and not only lift a pause.

    @property
    def ref(self) -> Ref:
        return ref_of(self.obj)

    @property
    def due(self) -> bool:
        return bool(SWITCHES[self.ref.kind].pause(self.obj))

    @property
    def is_ours(self) -> bool:
        """Whether the object is paused, and by a teardown."""
        return not self.due and PAUSER in managers(self.obj)

    @property
    def is_temporary(self) -> bool:
        """Whether the pause can be lifted afterwards, and nothing that was deleted come back by itself."""
        line = [self]
        for pause in line:  # Owners can list one another.
            if SWITCHES[pause.ref.kind].acts_alone(pause.obj):
                if pause.restores:
                    return False
                line += pause.holds.difference(line)
        # A resumed object would also lift a pause that a person made, or one on what is half deleted.
        return all(pause.ref not in pause.causes and (pause.due or pause.is_ours) for pause in line)

    @property
    def step(self) -> Step:
        why = f"{self.why}; by {SWITCHES[self.ref.kind].how}"
        uid = uid_of(self.obj)
        return Step(f"pause {self.ref.key} {uid}", Action.STOP, "", self.ref, why, verb="pause", uid=uid)

    @property
    def resumed(self) -> Step:
        uid = uid_of(self.obj)
        return Step(f"resume {self.ref.key} {uid}", Action.START, "", self.ref, verb="resume", uid=uid)

    @property
    def way_back(self) -> str:
        kind, namespace, name = self.ref
        patch = json.dumps(SWITCHES[kind].resume(self.obj), separators=(",", ":"))
        command = ["kubectl", "patch", str(kind).lower(), name, "-n", namespace, "--type=merge", "-p", patch]
        where = f" on {self.place.name}" if self.place.name else ""
        return (
            f"{self.ref} stays paused{where}. Resumed, it restores whatever its source still has: "
            f"{shlex.join(command)}"
        )

    @property
    def way_back_once_paused(self) -> str:
        return replace(self, obj=merge_patched(self.obj, SWITCHES[self.ref.kind].pause(self.obj))).way_back

    async def read(self) -> Obj | None:
        resource = self.place.discovery.find(self.ref.kind)
        assert resource is not None
        live = await self.place.client.get(resource, self.ref.namespace, self.ref.name)
        self.obj = live or self.obj
        return live

    async def perform(self) -> None:
        try:
            patched = await self._patch(SWITCHES[self.ref.kind].pause, PAUSER)
        except ApiError as error:
            raise EbbtideError(f"cannot pause {self.ref}, so nothing more is deleted: {error}") from None
        if patched and self.due:
            raise EbbtideError(f"cannot pause {self.ref}: the server dropped the change")

    async def lift(self) -> bool:
        """Whether the object was resumed. A pause that a person has since lifted and made again is theirs."""
        resume = SWITCHES[self.ref.kind].resume
        return await self._patch(lambda live: resume(live) if self.is_ours else {}, _RESUMER)

    async def _patch(self, patch_for: Callable[[Obj], Obj], manager: str) -> bool:
        ref, resource = self.ref, self.place.discovery.find(self.ref.kind)
        assert resource is not None
        while (live := await self.read()) and (patch := patch_for(live)):
            patch.setdefault("metadata", {})["resourceVersion"] = resource_version_of(live)
            with tolerating(404, 409):
                self.obj = await self.place.client.patch(resource, *ref[1:], patch, manager=manager)
                return True
        return False
