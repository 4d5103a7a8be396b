"""Creating a set's Applications, and keeping them as its template says."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ebbtide.argo.application import Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.updating import created, managed, put, updated
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.states import SetState
from ebbtide.controller.store import Store
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, pointer_path, tables, text
from ebbtide.model.refs import some
from ebbtide.tasks import gather

_MANAGED_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")


@dataclass
class Changes:
    """Names of Applications."""

    new: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    respecified: set[str] = field(default_factory=set)  # Those of the outdated whose spec changes.
    foreign: dict[str, str] = field(default_factory=dict)  # With whose each is.


@dataclass
class Writer:
    resolver: Resolver
    store: Store
    recorder: Recorder

    async def compare(self, appset: ApplicationSet, state: SetState, wanted: Mapping[str, Obj]) -> Changes:
        changes, agreed, state.agreed = Changes(), state.agreed, {}
        state.altered = {name: pair for name, pair in state.altered.items() if name in wanted}
        for name, manifest in wanted.items():
            live = self.resolver.control.applications.get(appset.key_of(name))
            if live is None:
                changes.new.append(name)
            elif rival := self._rival(appset, live):
                changes.foreign[name] = rival
            elif appset.may_update and not live.deleting:
                version = manifest, live.obj.get("spec"), *map(live.obj["metadata"].get, _MANAGED_METADATA)
                if version != agreed.get(name):
                    part, present = await self._part(appset, manifest, live.obj), managed(live.obj)
                    differs = part != present and (part, present) != state.altered.get(name)
                    if differs and part["spec"] != present["spec"]:
                        changes.respecified.add(name)
                    if differs or not appset.owns(live.obj):
                        changes.outdated.append(name)
                        continue
                state.agreed[name] = version
        return changes

    async def write(
        self, appset: ApplicationSet, state: SetState, wanted: Mapping[str, Obj], changes: Changes
    ) -> list[str]:
        """Gives what failed. One Application's failure stops no other."""

        done: dict[str, list[str]] = defaultdict(list)

        async def attempt(name: str, verb: str) -> str:
            try:
                manifest = wanted[name]
                if await (
                    self._create(appset, manifest)
                    if verb == "create"
                    else self._update(appset, state, name, manifest)
                ):
                    done[f"{verb}d"].append(name)
            except EbbtideError as error:
                return f"cannot {verb} Application {name}: {error}"
            return ""

        jobs = [*((name, "create") for name in changes.new), *((name, "update") for name in changes.outdated)]
        failures = await gather(attempt(*job) for job in jobs)
        for verb, names in done.items():
            self.recorder.event(appset, verb, f"{verb} Application {some(sorted(names))}")
        return list(filter(None, failures))

    async def _create(self, appset: ApplicationSet, manifest: Obj) -> bool:
        try:
            await self.store.create(created(appset, manifest))
        except ApiError as error:
            if error.code != 409:
                raise
            await self.store.read(appset.key_of(text(manifest, "metadata.name")))  # The cache lacks it.
            return False
        return True

    async def _update(self, appset: ApplicationSet, state: SetState, name: str, manifest: Obj) -> bool:
        """Worked out again from the live object, since what is preserved may have changed meanwhile."""
        live = await self.store.read(appset.key_of(name))
        if live is None or live.deleting or self._rival(appset, live):
            return False
        part, before = await self._part(appset, manifest, live.obj), managed(live.obj)
        edited = False

        def edit(obj: Obj) -> None:
            nonlocal edited
            if edited := managed(obj) == before and not text(obj, "metadata.deletionTimestamp"):
                put(obj, part, appset.owner_reference)

        stored = await self.store.update(live, edit)
        if stored and edited and managed(stored.obj) != part:
            state.altered[name] = part, managed(stored.obj)
        return bool(stored and edited and (managed(stored.obj) != before or not appset.owns(live.obj)))

    async def _part(self, appset: ApplicationSet, manifest: Obj, live: Obj) -> Obj:
        part, entries = updated(appset, manifest, live), appset.ignored(text(live, "metadata.name"))
        if not entries or part == managed(live):
            return part
        pointers = [pointer_path(pointer) for entry in entries for pointer in entry.pointers]
        expressions = [expression for entry in entries for expression in entry.expressions]
        ours, theirs = [
            [*pointers, *await self.resolver.scripts.paths(expressions, obj)]
            for obj in (manifest, managed(live))
        ]
        return updated(appset, manifest, live, ours, theirs)

    def _rival(self, appset: ApplicationSet, live: Application) -> str:
        """Another controller of it. As in Argo CD, one that has none is adopted."""
        if appset.owns(live.obj) or (live.set_name and not self.resolver.control.set_of(live)):
            return ""
        owners = (each for each in tables(live.obj, "metadata.ownerReferences") if each.get("controller"))
        return next((f"{text(each, 'kind')} {text(each, 'name')}" for each in owners), "")
