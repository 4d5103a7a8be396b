"""The marker of a teardown under way: the first thing that it writes, and the last that it removes.

Owners' journals go one by one, and some go with their Namespace. The marker outlives them all, so a rerun
can tell an owner that it has deleted from one that never was, and still knows what it paused.
"""

import base64
import hashlib
from collections.abc import Iterable, Set
from contextlib import suppress

import msgspec

from ebbtide.kube import Client
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, ref_of, text
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref
from ebbtide.model.resources import SECRETS
from ebbtide.plan.changing.fields import MANAGER
from ebbtide.tasks import gather

_TYPE = "ebbtide.dev/teardown"
_NOT_HERE = (403, 404)  # The user may not use that namespace, or it is missing or terminating.


class Paused(msgspec.Struct, frozen=True, rename="camel"):
    """One object that the teardown pauses."""

    cluster: str
    ref: Ref
    temporary: bool
    way_back: str  # How to resume the object, for when its cluster can no longer be found.


class Progress(msgspec.Struct):
    """What a marker holds. This is a stored format (docs/internals/record.md)."""

    paused: list[Paused] = []
    journals: list[Ref] = []  # On this cluster. A child's journal may outlast the parent's that leads to it.


class Marker:
    """One for each set of owners, in the first of `homes` that stays and that the user may write in."""

    def __init__(self, client: Client, owners: Iterable[str], homes: Iterable[str]) -> None:
        digest = hashlib.sha256("\n".join(sorted(set(owners))).encode()).hexdigest()[:16]
        self._client, self._name = client, f"ebbtide.teardown.marker-{digest}"
        self._homes = list(dict.fromkeys((*homes, "default", client.namespace)))
        self._present: set[str] = set()  # The namespaces that hold it.
        self.inherited = False  # An earlier run left it.
        self.begun = Progress()  # What an earlier run has done.

    async def read(self) -> None:
        async def found_in(namespace: str) -> Obj | None:
            with tolerating(*_NOT_HERE):
                return await self._client.get(SECRETS, namespace, self._name)
            return None

        for secret in filter(None, await gather(map(found_in, self._homes))):
            self._present.add(ref_of(secret).namespace)
            with suppress(ValueError):  # Pauses are also found by their field manager.
                self.begun = msgspec.json.decode(base64.b64decode(text(secret, "data.begun")), type=Progress)
        self.inherited = bool(self._present)

    async def write(self, begun: Progress, going: Set[str]) -> bool:
        """Whether any namespace would take it. Those that are `going` are not tried."""
        data = {"begun": base64.b64encode(msgspec.json.encode(begun)).decode()}
        for home in (each for each in self._homes if each not in going):
            metadata = {"name": self._name, "namespace": home, "labels": {APP_LABEL: "teardown"}}
            secret = {"apiVersion": "v1", "kind": "Secret", "type": _TYPE, "metadata": metadata, "data": data}
            self._present.add(home)  # Already, in case the write takes effect and the run is then stopped.
            with tolerating(*_NOT_HERE):
                await self._client.apply(SECRETS, secret, manager=MANAGER)
                return True
            self._present.discard(home)
        return False

    async def remove(self) -> None:
        for home in sorted(self._present):
            await self._client.delete(SECRETS, home, self._name, successor_too=True)
        self._present.clear()
