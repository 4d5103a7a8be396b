"""What becomes of a teardown's pauses: each is lifted, or named with the patch that lifts it."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ebbtide.inventories.markers import Paused
from ebbtide.inventories.pausing import Pause
from ebbtide.inventories.place import Place
from ebbtide.inventories.tools import SWITCHES
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.refs import Ref
from ebbtide.tasks import gather

REFRESH_WITHIN = 5.0  # Seconds


class Pauses:
    """The pauses of this run and of earlier ones, each after whatever would undo it."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Ref], Pause] = {}  # By cluster and object.
        self._marked: dict[tuple[str, Ref], Paused] = {}  # The pauses that this teardown made, in any run.
        self._made: list[Pause] = []  # The pauses made in this run.

    def recall(self, marked: Iterable[Paused]) -> None:
        self._marked |= {(each.cluster, each.ref): each for each in marked}

    async def find_marked(self, places: Iterable[Place]) -> None:
        by_name = {place.name: place for place in places}
        for cluster, ref in list(self._marked):
            with suppress(ClusterError):
                if (place := by_name.get(cluster)) and (obj := await place.get(ref)):
                    self._known[cluster, ref] = Pause(place, obj, "")
                elif place:
                    del self._marked[cluster, ref]

    async def find_left(self, place: Place, namespaces: Iterable[str]) -> None:
        """Once an owner has gone, only the field manager tells what was paused for it."""
        for namespace in dict.fromkeys(namespaces):
            for found in await gather(place.everywhere(kind, namespace) for kind in SWITCHES):
                for pause in (Pause(place, obj, "") for obj in found):
                    if pause.is_ours:
                        self._known.setdefault((place.name, pause.ref), pause)

    def begin(self, pauses: Sequence[Pause]) -> list[Paused]:
        """Take on the pauses that are about to be made. Gives all that a rerun must know."""
        self._made = [pause for pause in pauses if pause.due]
        self._known |= {(pause.place.name, pause.ref): pause for pause in pauses}
        for pause in self._made:
            self.recall([Paused(pause.place.name, pause.ref, pause.is_temporary, pause.way_back_once_paused)])
        return list(self._marked.values())

    async def resume(self, *, undo: bool) -> list[Pause]:
        """Lift the pauses that would not undo the teardown, and with `undo`, all that this run made."""
        resumed = []
        for key, pause in reversed(self._known.items()):
            temporary = key in self._marked and self._marked[key].temporary
            if (temporary or (undo and pause in self._made)) and await pause.lift():
                resumed.append(pause)
        return resumed

    async def remaining(self) -> list[str]:
        """How to lift each pause that is left, as last seen where its cluster does not answer."""
        gone = set()

        async def refresh(pause: Pause) -> None:
            with suppress(EbbtideError):
                if await pause.read() is None:
                    gone.add(pause)

        with suppress(TimeoutError):
            async with asyncio.timeout(REFRESH_WITHIN):
                await gather(map(refresh, self._known.values()))
        return [
            *(pause.way_back for pause in self._known.values() if pause not in gone and not pause.due),
            *(each.way_back for key, each in self._marked.items() if key not in self._known),
        ]
