"""A copy of one kind's objects, kept current by a list and a watch."""

import asyncio
import logging
import time
import zlib
from collections.abc import Callable, Hashable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from ebbtide.kube.listing import Selection, read_all
from ebbtide.kube.retry import backoff
from ebbtide.kube.transport import Transport
from ebbtide.kube.watch import Changed, Listed, Watch
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, is_older, resource_version_of, uid_of
from ebbtide.model.refs import Ref

# In seconds. A watch can lose an event, so the copy is compared with a list now and then.
_AUDIT_EVERY, _AUDIT_EVERY_PER_OBJECT = 60.0, 0.05
_URGENT_AUDIT_EVERY, _WATCH_LAG, _LAG_PER_OBJECT = 2.0, 1.0, 0.005
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 15.0

log = logging.getLogger("ebbtide")


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """What is kept of one object. A body is kept as JSON, which takes a tenth of the memory."""

    ref: Ref
    uid: str
    version: str
    body: bytes | None = None
    keys: tuple[Hashable, ...] = ()  # Under which the cache indexes it.
    note: object = None  # Whatever else was worth keeping of it.

    @classmethod
    def of(cls, ref: Ref, obj: Obj) -> "Entry":
        return cls(ref, uid_of(obj), resource_version_of(obj), msgspec.json.encode(obj))

    def decode(self) -> Obj | None:
        """A fresh copy of the object, if its body was kept."""
        if self.body is None:
            return None
        return msgspec.json.decode(
            self.body if self.body[:1] == b"{" else zlib.decompress(self.body), type=dict
        )


def compressed(obj: Obj) -> bytes:
    """A body for an entry that is kept for long. A small window is quick to set up."""
    packer = zlib.compressobj(1, wbits=11, memLevel=4)
    return packer.compress(msgspec.json.encode(obj)) + packer.flush()


Handler = Callable[[Entry | None, Entry | None], None]  # Told of each change: before, and after.
Transform = Callable[[Ref, Obj], Entry]


class _Written(NamedTuple):
    """A write that the watch has yet to report."""

    at: float
    uid: str
    version: str  # Empty for a deletion.


class _LostEvent(Exception):
    pass


class Informer:
    """Replies to the client's own writes enter the copy at once, so a reader never sees an older state."""

    def __init__(self, transport: Transport, selection: Selection, transform: Transform) -> None:
        self._transport, self.selection, self._transform = transport, selection, transform
        self.entries: dict[Ref, Entry] = {}
        self.handlers: list[Handler] = []
        self.error_handlers: list[Callable[[ClusterError], None]] = []
        self.settled = asyncio.Event()  # The first list has arrived, or failed.
        self.has_listed = False
        self.error: ClusterError | None = None  # Why the kind cannot be watched at present.
        self.is_urgent: Callable[[], bool] = bool  # Whether a lost event would hold something up.
        self._stream: Watch[Entry] | None = None
        self._written: dict[Ref, _Written] = {}
        self._doubted = False
        self._task = asyncio.create_task(self._run())

    @property
    def _position(self) -> str:
        return (self._stream and self._stream.version) or ""

    @property
    def is_current(self) -> bool:
        """False while the watch is lost, and for an API whose resource versions have no order."""
        return self.error is None and self._position.isdecimal()

    def stop(self) -> asyncio.Task[None]:
        self._task.cancel()
        return self._task

    def relist(self) -> None:
        """Make every entry again, as when what the transform keeps has changed."""
        self.stop()
        self._stream = None
        self.settled.clear()
        self.entries = {ref: replace(entry, version="") for ref, entry in self.entries.items()}
        self._task = asyncio.create_task(self._run())

    def wrote(self, ref: Ref, obj: Obj) -> None:
        """Take in a reply from the server, unless the watch has got that far already."""
        version, known = resource_version_of(obj), self.entries.get(ref)
        written = self._written.get(ref)
        deleted = written and not written.version and written.uid == obj["metadata"].get("uid")
        newer = all(not seen or is_older(seen, version) for seen in (self._position, known and known.version))
        if newer and not deleted:
            entry = self._transform(ref, obj)
            self._written[ref] = _Written(time.monotonic(), entry.uid, version)
            self._put(ref, entry)

    def deleted(self, ref: Ref, uid: str) -> None:
        if (known := self.entries.get(ref)) and known.uid == uid:
            self._written[ref] = _Written(time.monotonic(), uid, "")
            self._put(ref, None)

    def saw(self, ref: Ref, obj: Obj | None) -> None:
        """Take in a live read. One that contradicts the copy brings the next audit forward."""
        if obj is not None and obj["apiVersion"] == self.selection.resource.api_version:
            self.wrote(ref, obj)
        known = self.entries.get(ref)
        self._doubted |= (known.version if known else "") != resource_version_of(obj)

    async def _run(self) -> None:
        failures = 0
        while True:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._watch())
                    group.create_task(self._audit())
            except* _LostEvent:
                log.info(
                    "the watch of kind %s has lost an event, and starts afresh", self.selection.resource.kind
                )
            except* Exception as failed:
                failures = 0 if self.error is None else failures + 1
                self._fail(failed.exceptions[0])
                await asyncio.sleep(backoff(failures, _FIRST_RETRY, _LONGEST_RETRY))

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, ClusterError):
            log.error("the watch of kind %s failed", self.selection.resource.kind, exc_info=error)
            error = ClusterError(f"internal error: {type(error).__name__}")
        self.error = error
        for handler in self.error_handlers:
            handler(error)
        if isinstance(error, ApiError) and error.code == 404:  # The kind has gone, and its objects with it.
            for ref in list(self.entries):
                self._put(ref, None)
        self.settled.set()

    async def _watch(self) -> None:
        self._stream = Watch(self._transport, self.selection, self._entry, relists=True)
        async with aclosing(self._stream.events()) as events:
            async for event in events:
                if isinstance(event, Listed):
                    self._replace_all(event)
                else:
                    self._hear(event.obj, exists=isinstance(event, Changed))

    def _entry(self, obj: Obj) -> Entry:
        metadata = obj["metadata"]
        ref = Ref(self.selection.resource.kind, metadata.get("namespace", ""), metadata["name"])
        known = self.entries.get(ref)
        if known and (known.version, known.uid) == (metadata.get("resourceVersion"), metadata.get("uid")):
            return known
        return self._transform(ref, obj)

    def _replace_all(self, listed: Listed[Entry]) -> None:
        self._written = {ref: each for ref, each in self._written.items() if each.at > listed.began}
        self.error, self.has_listed = None, True
        found = {entry.ref: entry for entry in listed.objects}
        listed.objects.clear()  # The watch holds on to its last event.
        for ref in self.entries.keys() | found.keys():
            written, entry = self._written.get(ref), found.get(ref)
            if written and written.version and is_older(self._position, written.version):
                continue
            if written and not written.version and entry and entry.uid == written.uid:
                continue
            self._written.pop(ref, None)
            self._put(ref, entry)
        self.settled.set()

    def _hear(self, entry: Entry, *, exists: bool) -> None:
        ref = entry.ref
        if written := self._written.get(ref):
            gone = not written.version and entry.uid == written.uid
            if (gone and exists) or is_older(entry.version, written.version):
                return
            del self._written[ref]
        if exists:
            self._put(ref, entry)
        elif self.entries.pop(ref, None):
            self._tell(entry, None)  # Its last state says how a Job ended.

    def _put(self, ref: Ref, new: Entry | None) -> None:
        old = self.entries.get(ref)
        if old is new:
            return
        if new is None:
            del self.entries[ref]
        else:
            self.entries[ref] = new
        self._tell(old, new)

    def _tell(self, old: Entry | None, new: Entry | None) -> None:
        for handler in list(self.handlers):
            try:
                handler(old, new)
            except Exception:  # The other handlers must still hear, and the writer must get its reply.
                log.exception("a change of kind %s could not be handled", self.selection.resource.kind)

    async def _audit(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(_URGENT_AUDIT_EVERY + _LAG_PER_OBJECT * len(self.entries))
            due = time.monotonic() - last > max(_AUDIT_EVERY, _AUDIT_EVERY_PER_OBJECT * len(self.entries))
            if self.settled.is_set() and (due or self._doubted or self.is_urgent()):
                last, self._doubted = time.monotonic(), False
                with suppress(ClusterError):  # The watch meets the same trouble, and deals with it.
                    await self._compare_with_list()

    async def _compare_with_list(self) -> None:
        kind, before = self.selection.resource.kind, {ref: e.version for ref, e in self.entries.items()}

        def version(obj: Obj) -> tuple[Ref, str]:
            metadata = obj["metadata"]
            return Ref(kind, metadata.get("namespace", ""), metadata["name"]), resource_version_of(obj)

        listed, _ = await read_all(self._transport, replace(self.selection, metadata_only=True), version)
        live = dict(listed)
        if moved := [ref for ref in before.keys() | live.keys() if before.get(ref) != live.get(ref)]:
            await asyncio.sleep(_WATCH_LAG + _LAG_PER_OBJECT * len(self.entries))
            now = {ref: self.entries[ref].version for ref in moved if ref in self.entries}
            if any(now.get(ref) == before.get(ref) for ref in moved):
                raise _LostEvent
