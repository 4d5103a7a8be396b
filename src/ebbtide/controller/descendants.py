"""The Pods and Ingresses that descend from apps' objects on one destination, for `status.summary`.

Those two kinds are watched, and then the metadata of whichever kinds their owner references name, and so on
upwards. Only what has an owner is remembered, and only its place and its share of a summary.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache
from typing import NamedTuple

from ebbtide.controller.destinations import Destination
from ebbtide.controller.syncs.summary import Summary, combined, summary_of
from ebbtide.kube import Changed, Listed
from ebbtide.model import kinds
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, kind_of, owner_uids, ref_of, tables, uid_of
from ebbtide.model.refs import Kind, Ref

_LEAVES = (kinds.POD, kinds.INGRESS)

# In seconds.
_PATIENCE = 2.0  # For which a comparison waits for a first list. After that, the list's arrival enqueues it.
_BATCH = 0.2  # For which changes are gathered, since a rollout brings many.
_RETRY_AFTER = 60.0  # Before a kind that could not be watched is tried again.

_Scope = tuple[Kind, str]  # With a namespace where the connection is confined to some.


class _Node(NamedTuple):
    ref: Ref
    owners: tuple[str, ...]  # UIDs.
    summary: Summary


class _Follower(NamedTuple):
    roots: Set[str]  # The UIDs of the app's objects.
    own: Summary  # What those and the Application itself add.
    forbids: Callable[[Ref], str]
    shown: Summary


class Descendants:
    def __init__(
        self, destination: Destination, excludes: Callable[[Kind], bool], wake: Callable[[str], None]
    ) -> None:
        self._destination, self._excludes, self._wake = destination, excludes, wake
        self._nodes: dict[str, _Node] = {}  # By UID, as are the next two.
        self._children: dict[str, set[str]] = defaultdict(set)
        self._apps: dict[str, set[str]] = defaultdict(set)
        self._followers: dict[str, _Follower] = {}
        self._watches: dict[_Scope, asyncio.Task[None]] = {}
        self._failed_at: dict[_Scope, float] = {}
        self._unlisted: set[_Scope] = set()
        self._listed = asyncio.Event()
        self._stale: set[str] = set()  # The apps whose summaries may have changed.
        self._timer: asyncio.TimerHandle | None = None

    async def summarise(
        self, app: str, application: Obj, objects: Iterable[Obj], forbids: Callable[[Ref], str]
    ) -> Summary:
        """The summary of these live objects and their descendants. The app is woken when that changes."""
        objects = list(objects)
        for kind in {*_LEAVES, *(kind for kind, _ in self._failed_at)}:
            self._watch_kind(kind)
        if self._unlisted:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await self._listed.wait()
        self.forget(app)
        own = combined(map(summary_of, (application, *objects)))
        follower = _Follower(set(map(uid_of, objects)), own, forbids, Summary.stored_in(application))
        for uid in follower.roots:
            self._apps[uid].add(app)
        if self._unlisted:  # Half a list would show running images as gone.
            self._stale.add(app)
        else:
            follower = follower._replace(shown=self._current(follower))
        self._followers[app] = follower
        return follower.shown

    def forget(self, app: str) -> None:
        if follower := self._followers.pop(app, None):
            _unlink(self._apps, follower.roots, app)

    def close(self) -> None:
        for pending in filter(None, (self._timer, *self._watches.values())):
            pending.cancel()

    def _current(self, follower: _Follower) -> Summary:
        @cache
        def is_visible(kind: Kind, namespace: str, name: str) -> bool:
            return not follower.forbids(kind.ref(namespace, name))

        def visible_children(uid: str) -> Iterator[str]:
            for child in self._children.get(uid, ()):
                kind, namespace, name = self._nodes[child].ref
                # A project lists names only for cluster-scoped kinds, so all Pods share one verdict.
                if is_visible(kind, namespace, "" if namespace else name):
                    yield child

        below = _reachable(follower.roots, visible_children) - follower.roots
        return combined((follower.own, *(self._nodes[uid].summary for uid in below)))

    def _watch_kind(self, kind: Kind) -> None:
        for namespace in self._destination.cluster.namespaces or ("",):
            scope = kind, namespace
            if scope in self._failed_at and time.monotonic() - self._failed_at[scope] > _RETRY_AFTER:
                del self._failed_at[scope], self._watches[scope]
            if scope not in self._watches and not self._excludes(kind):
                self._unlisted.add(scope)
                self._listed.clear()
                self._watches[scope] = asyncio.create_task(self._watch(scope))

    async def _watch(self, scope: _Scope) -> None:
        (kind, namespace), client = scope, self._destination.client
        known = set[str]()
        with contextlib.suppress(ClusterError):  # The summary then lacks what cannot be read.
            resource = (await self._destination.recent_discovery()).find(kind)
            if resource and {"list", "watch"} <= resource.verbs and (resource.namespaced or not namespace):
                events = client.watch(resource, namespace, metadata_only=kind not in _LEAVES, keep=_trimmed)
                async with contextlib.aclosing(events):
                    async for event in events:
                        if isinstance(event, Listed):
                            self._hear_all(known, event.objects)
                            event.objects.clear()  # The next event may be long in coming.
                            self._note_listed(scope)
                        else:
                            self._hear(known, event.obj, exists=isinstance(event, Changed))
        self._hear_all(known, [])
        self._failed_at[scope] = time.monotonic()
        self._note_listed(scope)

    def _note_listed(self, scope: _Scope) -> None:
        self._unlisted.discard(scope)
        if not self._unlisted:
            self._listed.set()
            self._check_soon()

    def _hear_all(self, known: set[str], objects: list[Obj]) -> None:
        for uid in known - set(map(uid_of, objects)):
            known.discard(uid)
            self._put(uid, None)
        for obj in objects:
            self._hear(known, obj, exists=True)

    def _hear(self, known: set[str], obj: Obj, *, exists: bool) -> None:
        uid, owners = uid_of(obj), tuple(owner_uids(obj)) if exists else ()
        (known.add if owners else known.discard)(uid)
        self._put(uid, _Node(ref_of(obj), owners, obj["summary"]) if owners else None)
        for owner in tables(obj, "metadata.ownerReferences") if owners else ():
            self._watch_kind(kind_of(owner))

    def _put(self, uid: str, node: _Node | None) -> None:
        old = self._nodes.get(uid)
        if node == old:
            return
        if old:
            _unlink(self._children, self._nodes.pop(uid).owners, uid)
        if node:
            self._nodes[uid] = node
            for owner in node.owners:
                self._children[owner].add(uid)
        owners = {owner for each in (old, node) if each for owner in each.owners}
        for above in _reachable(owners, lambda each: self._nodes[each].owners if each in self._nodes else ()):
            self._stale.update(self._apps.get(above, ()))
        self._check_soon()

    def _check_soon(self) -> None:
        if self._stale and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH, self._check)

    def _check(self) -> None:
        self._timer = None
        while self._stale and not self._unlisted:
            follower = self._followers.get(app := self._stale.pop())
            if follower and self._current(follower) != follower.shown:
                self._wake(app)


def _trimmed(obj: Obj) -> Obj:
    """A cluster's Pods are too large to hold, even for the length of a list."""
    metadata = {key: obj["metadata"].get(key) for key in ("uid", "namespace", "name", "ownerReferences")}
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "metadata": metadata,
        "summary": summary_of(obj),
    }


def _reachable(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    queue = list(found)
    while queue:
        fresh = set(neighbours(queue.pop())) - found
        found |= fresh
        queue += fresh
    return found


def _unlink(index: dict[str, set[str]], keys: Iterable[str], member: str) -> None:
    for key in set(keys):
        index[key].discard(member)
        if not index[key]:
            del index[key]
