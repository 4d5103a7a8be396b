"""One shared watch for each kind on a destination. An event only says which apps should look again."""

import asyncio
import contextlib
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Set

from ebbtide.controller.destinations import Destination
from ebbtide.controller.resolving import Resolver
from ebbtide.kube import Changed, Listed
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, is_older, ref_of, resource_version_of
from ebbtide.model.refs import Kind, Ref

_REMEMBER_FOR = 120.0  # Seconds for which a change is remembered, in case a slow comparison missed it.
_ANY_CRD = kinds.CRD.ref("", "*")

_Scope = tuple[Kind, str]  # With a namespace where the connection is confined to some.


class Watches:
    def __init__(
        self,
        resolver: Resolver,
        destination: Destination,
        wake: Callable[[str], None],
        count: Callable[[Kind], None],
    ) -> None:
        self._resolver, self._destination, self._wake, self._count = resolver, destination, wake, count
        self._refs: dict[str, set[Ref]] = {}  # By app.
        self._apps: dict[Ref, set[str]] = defaultdict(set)
        self._seen: dict[Ref, tuple[str, bytes]] = {}  # Each followed object's version and fingerprint.
        self._changed: OrderedDict[Ref, tuple[float, str]] = OrderedDict()  # When, and to what version.
        self._closely: dict[str, Set[Ref]] = {}
        self._scopes: dict[str, set[_Scope]] = {}  # By app, those that the cluster serves.
        self._tasks: dict[_Scope, asyncio.Task[None]] = {}
        self._listed: dict[_Scope, float] = {}
        self._awaiting_kinds: set[str] = set()
        self.strays: dict[str, set[Ref]] = defaultdict(set)  # By app, what has its stamp and is not followed.

    def covers(self, app: str) -> bool:
        """False while one of its kinds cannot be watched, and so has to be polled."""
        needed = (s for s in self._scopes.get(app, ()) if s[0] != kinds.CRD or app in self._awaiting_kinds)
        return all(scope in self._tasks and not self._tasks[scope].done() for scope in needed)

    async def follow(
        self, app: str, objects: Mapping[Ref, Obj | None], since: float, *, new_kinds: bool, closely: Set[Ref]
    ) -> None:
        """Wake the app when one of these differs from how a comparison, begun at `since`, saw it.

        No update is ignored of those that it follows `closely`.
        """
        self._index(app, set(objects))
        self._closely[app] = closely
        (self._awaiting_kinds.add if new_kinds else self._awaiting_kinds.discard)(app)
        for ref, obj in objects.items():
            # The watch will find nothing new in this version, so those who share it hear of it now.
            for other in await self._concerned(ref, obj) - {app}:
                self._wake(other)
        awaited = {**objects, _ANY_CRD: None} if new_kinds else objects
        if any(self._has_outrun(ref, resource_version_of(obj), since) for ref, obj in awaited.items()):
            self._wake(app)
        _, discovery = await self._destination.served()
        self._keep(app, {self._scope(ref) for ref in (*objects, _ANY_CRD) if discovery.find(ref.kind)})
        for kind, namespace in self._scopes[app]:
            task, resource = self._tasks.get((kind, namespace)), discovery.find(kind)
            if resource and "watch" in resource.verbs and (task is None or task.done()):
                self._tasks[kind, namespace] = asyncio.create_task(self._watch(resource, namespace))

    def forget(self, app: str) -> None:
        self._index(app, set())
        self._keep(app, set())
        self._awaiting_kinds.discard(app)
        for by_app in (self._refs, self._closely, self._scopes, self.strays):
            by_app.pop(app, None)

    def _has_outrun(self, ref: Ref, version: str, since: float) -> bool:
        """Whether a watch has told, since then, of anything later than this version."""
        at, told = self._changed.get(ref, (0, ""))
        known = bool(told) and (told == version or is_older(told, version))
        return (at > since and not known) or self._listed.get(self._scope(ref), 0) > since

    def _keep(self, app: str, scopes: set[_Scope]) -> None:
        """Note what the app needs watched, and end the watches that nobody needs any more."""
        dropped, self._scopes[app] = self._scopes.get(app, set()) - scopes, scopes
        for scope in dropped & self._tasks.keys():
            if not any(scope in needed for needed in self._scopes.values()):
                self._tasks.pop(scope).cancel()

    def _scope(self, ref: Ref) -> _Scope:
        return ref.kind, ref.namespace if self._destination.cluster.namespaces else ""

    def _index(self, app: str, refs: set[Ref]) -> None:
        for ref in self._refs.get(app, set()) - refs:
            self._apps[ref].discard(app)
            if not self._apps[ref]:
                del self._apps[ref]
                self._seen.pop(ref, None)
        for ref in refs:
            self._apps[ref].add(app)
        self._refs[app] = refs
        self.strays[app] -= refs

    async def _watch(self, resource: Resource, namespace: str) -> None:
        events = self._destination.client.watch(resource, namespace, metadata_only=resource.kind == kinds.CRD)
        with contextlib.suppress(ClusterError):
            async with contextlib.aclosing(events):
                async for event in events:
                    if isinstance(event, Listed):
                        await self._notice_all((resource.kind, namespace), event.objects)
                        event.objects.clear()  # The next event may be long in coming.
                    else:
                        self._count(resource.kind)
                        await self._hear(ref_of(event.obj), event.obj if isinstance(event, Changed) else None)
                    if resource.kind == kinds.CRD:
                        self._kinds_changed()

    async def _hear(self, ref: Ref, obj: Obj | None) -> None:
        self._remember(ref, resource_version_of(obj))
        # A sync's own writes are often told of only after the comparison that ends it.
        if not (ref in self._seen and is_older(resource_version_of(obj), self._seen[ref][0])):
            await self._notice(ref, obj)

    async def _notice_all(self, scope: _Scope, objects: list[Obj]) -> None:
        self._listed[scope] = time.monotonic()
        found = {ref_of(obj): obj for obj in objects}
        for ref in [ref for ref in self._apps if self._scope(ref) == scope]:
            await self._notice(ref, found.get(ref))

    def _kinds_changed(self) -> None:
        self._remember(_ANY_CRD)
        self._destination.kinds_changed()
        for app in self._awaiting_kinds:
            self._wake(app)

    def _remember(self, ref: Ref, version: str = "") -> None:
        now = time.monotonic()
        self._changed[ref] = now, version
        self._changed.move_to_end(ref)
        while next(iter(self._changed.values()))[0] < now - _REMEMBER_FOR:
            self._changed.popitem(last=False)

    async def _notice(self, ref: Ref, obj: Obj | None) -> None:
        if ref in self._apps:
            concerned = await self._concerned(ref, obj)
        else:  # It may be newly stamped as an app's.
            concerned = {self._resolver.control.settings.tracking.owner(ref, obj or {})} & self._refs.keys()
            for app in concerned:
                self.strays[app].add(ref)
        for app in concerned:
            self._wake(app)

    async def _concerned(self, ref: Ref, obj: Obj | None) -> set[str]:
        """The apps for which it differs from how it was last seen, ignoreResourceUpdates considered."""
        version, (seen_version, seen) = resource_version_of(obj), self._seen.get(ref, ("", b""))
        if version == seen_version:
            return set()
        fingerprint = version.encode()
        if obj is not None and ref.kind != kinds.CRD:
            fingerprint = await self._resolver.scripts.fingerprint(self._resolver.control.settings, obj)
        if ref in self._apps:
            self._seen[ref] = version, fingerprint
        return {app for app in self._apps.get(ref, ()) if fingerprint != seen or ref in self._closely[app]}
