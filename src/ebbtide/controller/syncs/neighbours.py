"""What each Application's source wants, so that an object can move from one to another."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

from ebbtide.controller.resolving import ResolvedApp
from ebbtide.controller.syncs.status import Target
from ebbtide.model.objects import text
from ebbtide.model.refs import Ref
from ebbtide.sources.urls import normalise_url

Wants = Mapping[str, Set[Ref] | None]


class _Others(Wants):
    """All but one, without a copy for each of a thousand apps."""

    def __init__(self, everyone: Wants, but: str) -> None:
        self._everyone, self._but = everyone, but

    def __getitem__(self, name: str) -> Set[Ref] | None:
        if name == self._but:
            raise KeyError(name)
        return self._everyone[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._everyone if name != self._but)

    def items(self) -> Any:  # The inherited one looks each name up again.
        return (pair for pair in self._everyone.items() if pair[0] != self._but)

    def __len__(self) -> int:
        return len(self._everyone) - (self._but in self._everyone)


class Neighbours:
    """Applications go by name."""

    def __init__(self, wake: Callable[[str, float | None], None]) -> None:
        self.wants: dict[str, tuple[str, Set[Ref]]] = {}  # Each one's unit, and the objects of its source.
        self.unheard: set[str] = set()  # Those that are being looked at, and have yet to say what they want.
        self.failing: set[str] = set()  # Those that were looked at, and could not say.
        self._leaving: set[str] = set()
        self._listeners: dict[str, set[str]] = defaultdict(set)  # By app, those that wait for its next look.
        self._wake = wake
        # By app and branch, the revision that it has seen, or None until it is looked at.
        self._seen: dict[str, dict[tuple[str, str], str | None]] = {}
        # Looks that ask the repositories are numbered. By app, the one under way, and the last that ended.
        self._fetches = 0
        self._fetching: dict[str, int] = {}
        self._fetched: dict[str, int] = {}
        self._snapshots: dict[str, Wants] = {}  # By unit.
        self._heard = asyncio.Event()

    def around(self, resolved: ResolvedApp, names: Set[str]) -> Wants:
        """As it is now: the other Applications, and what each wants of this cluster, where that is known."""
        unit = resolved.destination.unit
        if unit not in self._snapshots or self._snapshots[unit].keys() != names:
            known = {name: refs for name, (where, refs) in self.wants.items() if where == unit}
            known |= dict.fromkeys(self._leaving, frozenset())
            self._snapshots[unit] = {name: known.get(name) for name in names}
        return _Others(self._snapshots[unit], resolved.application.name)

    def want(self, resolved: ResolvedApp, refs: Set[Ref]) -> None:
        name, unit = resolved.application.name, resolved.destination.unit
        released = self.wants.get(name, (unit, refs))[1] - refs
        if self.wants.get(name) != (unit, refs):
            self._snapshots.clear()
        self.wants[name] = unit, refs
        self._leaving.discard(name)
        self._release(released)

    def give_up(self, name: str) -> None:
        """It is leaving, so any other that wants one of its objects may take that at once."""
        if name not in self._leaving:
            _, released = self.wants.get(name, ("", frozenset()))
            self.forget(name)
            self._leaving.add(name)
            self._snapshots.clear()
            self._release(released)

    def listen(self, name: str, other: str) -> None:
        """Wake an app once the other has next been looked at, or has gone."""
        self._listeners[other].add(name)

    def _heard_from(self, name: str) -> None:
        self.unheard.discard(name)
        for listener in self._listeners.pop(name, ()):
            self._wake(listener, None)
        self._heard.set()

    def _release(self, released: Set[Ref]) -> None:
        for other, (_, wanted) in self.wants.items() if released else ():
            if not released.isdisjoint(wanted):
                self._wake(other, None)

    def expect(self, name: str, target: Target, *, fetching: bool = False) -> None:
        """It follows these sources, and is about to be looked at, perhaps `fetching` them anew."""
        self._fetches += fetching
        self._fetching[name] = self._fetches if fetching else 0
        self.unheard.update([name] if name not in self.wants and name not in self.failing else [])
        known = self._seen.get(name, {})
        self._seen[name] = {branch: known.get(branch) for branch in _branches(target)}

    def looked(self, name: str, target: Target) -> None:
        """With no revisions, its repositories could not be read, and it is not waited for."""
        self._seen[name] = {branch: at for branch, at in _branches(target).items() if at}
        self._fetched[name] = self._fetching.pop(name, 0) or self._fetched.get(name, 0)
        (self.failing.discard if name in self.wants else self.failing.add)(name)
        self._heard_from(name)

    def forget(self, name: str) -> None:
        if self.wants.pop(name, None) or name in self._leaving:
            self._snapshots.clear()
        for by_app in (self._seen, self._fetching, self._fetched):
            by_app.pop(name, None)
        self._leaving.discard(name)
        self.failing.discard(name)
        self._heard_from(name)

    async def catch_up(self, name: str, target: Target) -> None:
        """Have the others on its branches see the same commits, since one commit may hand an object over."""
        ours, since = _branches(target), self._fetches

        def behind(other: str) -> bool:
            """One that has fetched since, and still differs, has seen a later commit."""
            differs = any(ours.get(key, at) != at for key, at in self._seen.get(other, {}).items())
            return other != name and differs and self._fetched.get(other, 0) <= since

        late = list(filter(behind, self._seen))
        for other in late:
            self._wake(other, 0)
        while late := list(filter(behind, late)):
            self._heard.clear()
            await self._heard.wait()


def _branches(target: Target) -> dict[tuple[str, str], str | None]:
    sources, revisions = target
    return {
        (normalise_url(text(source, "repoURL")), text(source, "targetRevision") or "HEAD"): (
            revisions[index] if index < len(revisions) else None
        )
        for index, source in enumerate(sources)
    }
