"""One cluster's informers, and the index over what they hold."""

import asyncio
from collections.abc import AsyncGenerator, Hashable, Set
from contextlib import AsyncExitStack

from ebbtide.kube.informer import Entry, Handler, Informer, Transform
from ebbtide.kube.listing import Selection
from ebbtide.kube.transport import Transport
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ClusterError
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import Obj, ref_of, text
from ebbtide.model.refs import Kind, Ref


class Cache:
    """Each client has one, which is empty until something is watched.

    `transform` decides what is kept of an object, and under which keys it is indexed.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.transform: Transform = Entry.of
        self.handlers: dict[object, Handler] = {}  # By holder. Told of changes to the indexed informers.
        self._informers: dict[Selection, Informer] = {}
        self._holders: MultiIndex[object] = MultiIndex()  # By selection.
        self._indexed: dict[tuple[Kind, str], Informer] = {}  # By kind and namespace.
        self._index: MultiIndex[Ref] = MultiIndex()

    def watch(self, holder: object, selection: Selection) -> Informer:
        """The informer of that selection, which runs until all who hold it have released it."""
        if selection not in self._informers:
            transform = (lambda ref, obj: self.transform(ref, obj)) if selection.indexed else Entry.of
            informer = self._informers[selection] = Informer(self._transport, selection, transform)
            informer.handlers += [self._changed] * selection.indexed
        if holder not in self._holders[selection]:
            self._holders.put(holder, (*self._holders.keys_of(holder), selection))
        if selection.indexed:
            self._indexed[selection.resource.kind, selection.namespace] = self._informers[selection]
        return self._informers[selection]

    def held_by(self, holder: object) -> list[Informer]:
        return [
            self._informers[each] for each in self._holders.keys_of(holder) if isinstance(each, Selection)
        ]

    def indexed(self) -> list[Informer]:
        return list(self._indexed.values())

    def release(self, holder: object, keeping: Set[Selection] = frozenset()) -> list[asyncio.Task[None]]:
        """Gives the tasks of the informers that this stops."""
        held = self._holders.keys_of(holder)
        self._holders.put(holder, (selection for selection in held if selection in keeping))
        unheld = [each for each in held if isinstance(each, Selection) and not self._holders[each]]
        return [self._stop(selection) for selection in unheld]

    async def follow(self, resource: Resource, namespace: str, name: str) -> AsyncGenerator[Obj | None]:
        """One object now and after each change, or None while absent. Raises if it cannot be watched."""
        states: asyncio.Queue[Entry | ClusterError | None] = asyncio.Queue()
        informer = self.watch(states, Selection(resource, namespace, fields=f"metadata.name={name}"))

        def changed(_: Entry | None, new: Entry | None) -> None:
            states.put_nowait(new)

        async with AsyncExitStack() as stack:
            stack.push_async_callback(lambda: asyncio.gather(*self.release(states), return_exceptions=True))
            await informer.settled.wait()
            states.put_nowait(informer.error or informer.entries.get(resource.kind.ref(namespace, name)))
            informer.handlers.append(changed)
            stack.callback(informer.handlers.remove, changed)
            informer.error_handlers.append(states.put_nowait)
            stack.callback(informer.error_handlers.remove, states.put_nowait)
            while not isinstance(state := await states.get(), ClusterError):
                yield state.decode() if state else None
            raise state

    async def close(self) -> None:
        tasks = [informer.stop() for informer in self._informers.values()]
        await asyncio.gather(*tasks, return_exceptions=True)

    def informer_of(self, kind: Kind, namespace: str) -> Informer | None:
        """The indexed informer that has that kind in that namespace, or with none, in all of them."""
        return self._indexed.get((kind, "")) or self._indexed.get((kind, namespace))

    def covers(self, kind: Kind, namespace: str) -> bool:
        """Whether an object that `get` does not find there can be taken to be absent."""
        informer = self.informer_of(kind, namespace)
        return informer is not None and informer.is_current

    def serves(self, resource: Resource, namespace: str) -> bool:
        """As `covers`, and its entries are made from whole objects of that very API version."""
        return self.covers(resource.kind, namespace) and self._whole(resource, namespace) is not None

    def get(self, ref: Ref) -> Entry | None:
        informer = self.informer_of(ref.kind, ref.namespace)
        return informer.entries.get(ref) if informer else None

    def find(self, key: Hashable) -> Set[Ref]:
        return self._index[key]

    def reindex(self) -> None:
        """Call it when `transform` has begun to give other answers."""
        for informer in self._indexed.values():
            informer.relist()

    def wrote(self, resource: Resource, obj: Obj) -> None:
        """Tell it the server's reply to a write."""
        if self._indexed and (informer := self._whole(resource, text(obj, "metadata.namespace"))):
            informer.wrote(ref_of(obj), obj)

    def deleted(self, ref: Ref, uid: str) -> None:
        if informer := self.informer_of(ref.kind, ref.namespace):
            informer.deleted(ref, uid)

    def saw(self, ref: Ref, obj: Obj | None) -> None:
        """Tell it what a live read of the whole object found."""
        if (informer := self.informer_of(ref.kind, ref.namespace)) and not informer.selection.metadata_only:
            informer.saw(ref, obj)

    def _whole(self, resource: Resource, namespace: str) -> Informer | None:
        informer = self.informer_of(resource.kind, namespace)
        fits = informer and informer.selection.resource == resource and not informer.selection.metadata_only
        return informer if fits else None

    def _stop(self, selection: Selection) -> asyncio.Task[None]:
        informer, scope = self._informers.pop(selection), (selection.resource.kind, selection.namespace)
        if self._indexed.get(scope) is informer:
            del self._indexed[scope]
            for ref in informer.entries:
                self._index.put(ref, entry.keys if (entry := self.get(ref)) else ())
        return informer.stop()

    def _changed(self, old: Entry | None, new: Entry | None) -> None:
        entry = new or old
        assert entry is not None
        self._index.put(entry.ref, new.keys if new else ())
        for handler in self.handlers.values():
            handler(old, new)
