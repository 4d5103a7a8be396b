"""Finding what holds back an object whose health is awaited, or asked about."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from ebbtide.engine.censoring import read_secrets
from ebbtide.engine.reader import select
from ebbtide.health.blockers import EVENT, Blocker, Surroundings, kinds_behind
from ebbtide.kube import Client, Entry, Informer, Selection
from ebbtide.model.censor import Censor
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, drop_managed_fields, kind_of, ref_of
from ebbtide.model.plan import Step
from ebbtide.model.refs import Ref
from ebbtide.tasks import cancel_all, gather

# In seconds: how long a wait may show no progress before anything more is read, how long changes are
# gathered before they are looked at, and how long an operation that is ending may go on reading.
STALLED_AFTER = 5.0
_GATHERING = 0.5
_LAST_LOOK = 2.0


async def read_blockers(client: Client, discovery: Discovery, unhealthy: Iterable[Obj]) -> dict[Ref, Blocker]:
    """One list of each kind that may matter, in each namespace concerned."""

    async def listed(selection: Selection) -> list[Obj]:
        with suppress(ApiError):
            return await select(client, selection.resource, selection.namespace, fields=selection.fields)
        return []

    unhealthy = list(unhealthy)
    selections = {each for obj in unhealthy for each in _selections(discovery, obj)}
    around = Surroundings(
        {ref_of(obj): obj for found in await gather(map(listed, selections)) for obj in found}
    )
    return {ref_of(obj): blocker for obj in unhealthy if (blocker := around.blocker(obj))}


def _selections(discovery: Discovery, obj: Obj) -> list[Selection]:
    namespace = ref_of(obj).namespace
    resources = map(discovery.find, kinds_behind(kind_of(obj)) if namespace else ())
    return [Selection(r, namespace, fields="type=Warning" if r.kind == EVENT else "") for r in resources if r]


class _Namespace:
    """What is watched in one namespace, for all the waits there."""

    def __init__(self, secrets: asyncio.Future[Censor]) -> None:
        self.censor = secrets  # Events and containers' states may quote anything.
        self.objects: dict[Ref, Obj] = {}
        self._around: Surroundings | None = None

    @property
    def around(self) -> Surroundings:
        self._around = self._around or Surroundings(self.objects)
        return self._around

    def put(self, ref: Ref, entry: Entry | None) -> None:
        self._around = None
        if obj := entry and entry.decode():
            self.objects[ref] = drop_managed_fields(obj)
        else:
            self.objects.pop(ref, None)


class Diagnosis:
    """Reports each wait for health. Once one has stalled, it watches what may be behind that, and says so."""

    def __init__(self, client: Client, discovery: Discovery, report: Callable[[Step, str], None]) -> None:
        self._client, self._discovery, self._report = client, discovery, report
        self._waits: dict[str, tuple[Step, Obj, str]] = {}  # By step id, with the object and its health.
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._stalled: dict[str, set[str]] = defaultdict(set)  # Step ids, by namespace.
        self._namespaces: dict[str, _Namespace] = {}
        self._informers: dict[Selection, tuple[Informer, Callable[[Entry | None, Entry | None], None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed: set[str] = set()  # The namespaces whose waits are due to be reported again.

    def waiting(self, step: Step, obj: Obj, message: str) -> None:
        moved = step.id not in self._waits or self._waits[step.id][2] != message
        self._waits[step.id] = step, obj, message
        self._say(step.id)
        if moved and step.id not in self._stalled[ref_of(obj).namespace]:
            self.pause(step)
            self._timers[step.id] = asyncio.get_running_loop().call_later(STALLED_AFTER, self._stall, step.id)

    def pause(self, step: Step) -> None:
        """The step was cut short. What it last waited for is kept, for `last_look`."""
        if timer := self._timers.pop(step.id, None):
            timer.cancel()
        if step.id in self._waits:
            self._stalled[ref_of(self._waits[step.id][1]).namespace].discard(step.id)

    def ended(self, step: Step) -> None:
        self.pause(step)
        self._waits.pop(step.id, None)

    async def last_look(self, steps: Iterable[str]) -> dict[str, str]:
        """By step id, all that can quickly be said of the waits that were cut short."""
        waits = {name: self._waits[name] for name in steps if name in self._waits}
        await self._watch_briefly(obj for _, obj, _ in waits.values())
        return {name: self._described(obj, message) for name, (_, obj, message) in waits.items()}

    async def why_failed(self, obj: Obj, message: str) -> str:
        """A failure speaks for itself, unless another object is behind it."""
        await self._watch_briefly([obj])
        blocker = self._blocker(obj)
        return self._described(obj, message) if blocker and blocker.ref != ref_of(obj) else message

    async def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        for informer, handler in self._informers.values():
            informer.handlers.remove(handler)
        await cancel_all([*self._tasks, *(each.censor for each in self._namespaces.values())])
        self._informers.clear()
        self._namespaces.clear()
        self._waits.clear()
        await asyncio.gather(*self._client.cache.release(self), return_exceptions=True)

    def _stall(self, name: str) -> None:
        obj = self._waits[name][1]
        self._stalled[ref_of(obj).namespace].add(name)
        self._watch(obj)
        self._report_soon(ref_of(obj).namespace)

    async def _watch_briefly(self, objects: Iterable[Obj]) -> None:
        namespaces = set[str]()
        for obj in objects:
            self._watch(obj)
            namespaces.add(ref_of(obj).namespace)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_LOOK):
                await gather(map(self._listed, namespaces))

    def _watch(self, obj: Obj) -> None:
        name = ref_of(obj).namespace
        if name not in self._namespaces:
            self._namespaces[name] = _Namespace(asyncio.ensure_future(self._censor(name)))
        for selection in _selections(self._discovery, obj):
            if selection not in self._informers:
                informer, handler = self._client.cache.watch(self, selection), partial(self._hear, name)
                informer.handlers.append(handler)
                self._informers[selection] = informer, handler
                for ref, entry in informer.entries.items():
                    self._namespaces[name].put(ref, entry)

    async def _censor(self, namespace: str) -> Censor:
        return Censor(await read_secrets(self._client, [namespace]))

    async def _listed(self, namespace: str) -> None:
        await asyncio.shield(self._namespaces[namespace].censor)
        for selection, (informer, _) in list(self._informers.items()):
            if selection.namespace == namespace:
                await informer.settled.wait()

    def _hear(self, namespace: str, old: Entry | None, new: Entry | None) -> None:
        entry = new or old
        assert entry is not None
        self._namespaces[namespace].put(entry.ref, new)
        if self._stalled[namespace]:
            self._report_soon(namespace)

    def _report_soon(self, namespace: str) -> None:
        async def report() -> None:
            await asyncio.sleep(_GATHERING)
            await self._listed(namespace)
            self._changed.discard(namespace)
            for name in sorted(self._stalled[namespace]):
                self._say(name)

        if namespace not in self._changed:
            self._changed.add(namespace)
            self._tasks.add(task := asyncio.create_task(report()))
            task.add_done_callback(self._tasks.discard)

    def _say(self, name: str) -> None:
        step, obj, message = self._waits[name]
        stalled = name in self._stalled[ref_of(obj).namespace]
        self._report(step, self._described(obj, message) if stalled else message)

    def _blocker(self, obj: Obj) -> Blocker | None:
        namespace = self._namespaces[ref_of(obj).namespace]
        return namespace.around.blocker(obj) if namespace.censor.done() else None

    def _described(self, obj: Obj, message: str) -> str:
        ref = ref_of(obj)
        if (blocker := self._blocker(obj)) is None:
            return message
        censor = self._namespaces[ref.namespace].censor.result()
        return censor.passed(blocker).added_to(censor.hide(message, ref), ref)
