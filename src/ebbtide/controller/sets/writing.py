"""Creating a set's Applications, and keeping them as its template says."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ebbtide.argo.application import Application
from ebbtide.argo.ignoring import pointer_path
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.updating import created, managed, put, updated
from ebbtide.controller.commons import Commons
from ebbtide.engine.reader import gather
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, tables, text
from ebbtide.model.refs import some

_SEEN_WITHIN = 5.0  # Seconds for the watch to show an Application that has been created.


@dataclass
class Changes:
    """Names of Applications."""

    new: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    respecified: set[str] = field(default_factory=set)  # Those of the outdated whose spec changes.
    foreign: dict[str, str] = field(default_factory=dict)  # With whose each is.


class Writing:
    def __init__(self, commons: Commons) -> None:
        self._commons, self._control, self._store = commons, commons.control, commons.store
        self._created: dict[str, float] = {}
        # What was sent and what was stored, where a CRD or a webhook made them differ.
        self._altered: dict[str, tuple[Obj, Obj]] = {}

    @property
    def has_unseen(self) -> bool:
        since = time.monotonic() - _SEEN_WITHIN
        self._created = {
            n: at for n, at in self._created.items() if at > since and n not in self._control.applications
        }
        return bool(self._created)

    async def compare(self, appset: ApplicationSet, wanted: Mapping[str, Obj]) -> Changes:
        changes, unseen = Changes(), self._created if self.has_unseen else {}
        self._altered = {name: pair for name, pair in self._altered.items() if name in wanted}
        for name, manifest in wanted.items():
            live = self._control.application(name)
            if live is None:
                changes.new += [] if name in unseen else [name]
            elif rival := self._rival(appset, live):
                changes.foreign[name] = rival
            elif appset.may_update and not live.deleting:
                part, present = await self._part(appset, manifest, live.obj), managed(live.obj)
                differs = part != present and (part, present) != self._altered.get(name)
                if differs or not appset.owns(live.obj):
                    changes.outdated.append(name)
                if differs and part["spec"] != present["spec"]:
                    changes.respecified.add(name)
        return changes

    async def write(self, appset: ApplicationSet, wanted: Mapping[str, Obj], changes: Changes) -> list[str]:
        """Gives what failed. One Application's failure stops no other."""

        done: dict[str, list[str]] = defaultdict(list)

        async def attempt(name: str, verb: str) -> str:
            try:
                if await (self._create if verb == "create" else self._update)(appset, name, wanted[name]):
                    done[f"{verb}d"].append(name)
            except EbbtideError as error:
                return f"cannot {verb} Application {name}: {error}"
            return ""

        jobs = [*((name, "create") for name in changes.new), *((name, "update") for name in changes.outdated)]
        failures = await gather(attempt(*job) for job in jobs)
        for verb, names in done.items():
            self._store.announce_soon(appset, verb, f"{verb} Application {some(sorted(names))}")
        return list(filter(None, failures))

    async def _create(self, appset: ApplicationSet, name: str, manifest: Obj) -> bool:
        try:
            await self._store.create(created(appset, manifest))
        except ApiError as error:
            if error.code != 409:
                raise
            return False
        self._created[name] = time.monotonic()
        return True

    async def _update(self, appset: ApplicationSet, name: str, manifest: Obj) -> bool:
        """Worked out again from the live object, since what is preserved may have changed meanwhile."""
        live = await self._store.read(name)
        if live is None or live.deleting or self._rival(appset, live):
            return False
        part, before = await self._part(appset, manifest, live.obj), managed(live.obj)
        edited = False

        def edit(obj: Obj) -> None:
            nonlocal edited
            if edited := managed(obj) == before and not text(obj, "metadata.deletionTimestamp"):
                put(obj, part, appset.owner_reference)

        stored = await self._store.update(live, edit)
        if stored and edited and managed(stored.obj) != part:
            self._altered[name] = part, managed(stored.obj)
        self._commons.wake(name)
        return bool(stored and edited and (managed(stored.obj) != before or not appset.owns(live.obj)))

    async def _part(self, appset: ApplicationSet, manifest: Obj, live: Obj) -> Obj:
        part, entries = updated(appset, manifest, live), appset.ignored(text(live, "metadata.name"))
        if not entries or part == managed(live):
            return part
        pointers = [pointer_path(pointer) for entry in entries for pointer in entry.pointers]
        expressions = [expression for entry in entries for expression in entry.expressions]
        ours, theirs = [
            [*pointers, *await self._commons.resolver.scripts.paths(expressions, obj)]
            for obj in (manifest, managed(live))
        ]
        return updated(appset, manifest, live, ours, theirs)

    def _rival(self, appset: ApplicationSet, live: Application) -> str:
        """Another controller of it. As in Argo CD, one that has none is adopted."""
        if appset.owns(live.obj) or (live.set_name and not self._control.set_of(live)):
            return ""
        owners = (each for each in tables(live.obj, "metadata.ownerReferences") if each.get("controller"))
        return next((f"{text(each, 'kind')} {text(each, 'name')}" for each in owners), "")
