"""Every write that the controller makes to Applications. With `--observe`, none is made."""

import asyncio
import contextlib
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.mirror import Lean
from ebbtide.kube import Client
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, text, uid_of
from ebbtide.model.refs import Kind

MANAGER = "ebbtide-controller"

_EVENTS = Resource(Kind("", "Event"), "v1", "events", namespaced=True)
_LONGEST_EVENT = 1000
_MOST_KEPT = 100

log = logging.getLogger("ebbtide")


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def clone(value: Any) -> Any:
    """A deep copy of plain data, many times faster than `copy.deepcopy`."""
    return msgspec.json.decode(msgspec.json.encode(value))


class Store:
    def __init__(self, client: Client, namespace: str, *, read_only: bool = False) -> None:
        self._client, self._namespace, self.read_only = client, namespace, read_only
        self._writing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._written: dict[str, list[str]] = defaultdict(list)  # By name, the last few resourceVersions.
        self._latest: dict[str, Application] = {}  # Those last read or written.
        self._lean = Lean()
        self._announcing: set[asyncio.Task[None]] = set()

    async def read(self, name: str) -> Application | None:
        obj = await self._client.get(RESOURCE, self._namespace, name)
        return None if obj is None else self._note(obj)

    async def recall(self, name: str, watched: Application | None) -> Application | None:
        """As `read`, unless the watch shows just what was last read or written."""
        latest = self._latest.get(name)
        return latest if latest and watched and latest.obj == watched.obj else await self.read(name)

    def _note(self, obj: Obj) -> Application:
        return self.assume(Application(self._lean(obj), self._namespace))

    def assume(self, application: Application) -> Application:
        """Have the next update start from this version. The server refuses that if it is out of date."""
        self._latest.pop(application.name, None)
        self._latest[application.name] = application
        if len(self._latest) > _MOST_KEPT:
            del self._latest[next(iter(self._latest))]
        return application

    async def create(self, obj: Obj) -> None:
        if not self.read_only:
            await self._client.create(RESOURCE, obj, manager=MANAGER, strict=False)

    async def update(self, application: Application, change: Callable[[Obj], object]) -> Application | None:
        """Have `change` edit the current object, and store that if it differs. None if it has gone."""
        name = application.name
        async with self._writing[name]:
            # The server refuses a write that rests on an old version, so the first try needs no read.
            guess = self._latest.get(name) or (application if "status" in application.obj else None)
            current = guess if guess and guess.uid == application.uid else await self.read(name)
            while current is not None and current.uid == application.uid:
                edited = clone(current.obj)
                change(edited)
                if edited == current.obj or self.read_only:
                    if current is not guess:
                        return current
                    current = await self.read(name)
                    continue
                try:
                    stored = await self._client.replace(RESOURCE, edited, manager=MANAGER, strict=False)
                except ApiError as error:
                    if error.code not in (404, 409):
                        raise
                    current = await self.read(name)
                else:
                    # A write that the CRD prunes to nothing answers with the version of someone else's.
                    version = text(stored, "metadata.resourceVersion")
                    if version != text(edited, "metadata.resourceVersion"):
                        self._written[name] = [*self._written[name][-20:], version]
                    return self._note(stored)
        return None

    async def wrote_all(self, name: str, versions: list[str]) -> bool:
        """Whether these versions of an Application all came of the controller's own writes."""
        async with self._writing[name]:  # A watch can tell of a write before its reply does.
            return set(versions) <= set(self._written[name])

    async def delete(self, application: Application) -> None:
        if not self.read_only:
            await self._client.delete(RESOURCE, self._namespace, application.name, uid=application.uid)

    def forget(self, name: str) -> None:
        self._written.pop(name, None)
        self._writing.pop(name, None)
        self._latest.pop(name, None)

    def announce_soon(
        self, application: Application | ApplicationSet, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """As `announce`, but nothing waits for it, and cutting a pass short does not lose it."""
        task = asyncio.create_task(self.announce(application, reason, message, warning=warning))
        self._announcing.add(task)
        task.add_done_callback(self._announcing.discard)

    async def announce(
        self, application: Application | ApplicationSet, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """A log line, and a Kubernetes Event."""
        about, resource = (
            ("app", RESOURCE) if isinstance(application, Application) else ("appset", SET_RESOURCE)
        )
        level = logging.WARNING if warning else logging.INFO
        log.log(level, message, extra={about: application.name, "reason": reason})
        obj, now = application.obj, timestamp()
        subject = {"apiVersion": resource.api_version, "kind": resource.kind.name, "uid": uid_of(obj)}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": f"{application.name[:230]}.{secrets.token_hex(8)}",
                "namespace": self._namespace,
            },
            "involvedObject": {**subject, "namespace": self._namespace, "name": application.name},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_EVENT],
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        if not self.read_only:
            with contextlib.suppress(ClusterError):  # An Event is not worth failing for.
                await self._client.create(_EVENTS, event, manager=MANAGER)
