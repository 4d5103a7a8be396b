"""What is remembered of each set between reconciles, and what one set needs to know of the others."""

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.silence import Silences
from ebbtide.argo.sets.updating import is_valid_name
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import Work, WorkQueue
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import Obj, ref_of, table, text
from ebbtide.model.tracking import application_key
from ebbtide.sources.urls import normalise_url

_PATIENCE = 10.0  # Seconds for which a removal waits to hear what a new or changed set wants.


@dataclass(frozen=True)
class Generation:
    """What one version of a set generates, by name. With an `error`, nothing is known."""

    wanted: Mapping[str, Obj] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)  # Why each is neither written nor lost.
    unfit: Mapping[str, Obj] = field(default_factory=dict)  # The manifests of those that cannot be written.
    # By the Secret of each cluster that is being deleted or retired, the apps that come of it.
    tied: Mapping[str, frozenset[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    silences: Silences = field(default_factory=Silences)
    error: str = ""

    def without(self, unwanted: Callable[[Obj], bool]) -> "Generation":
        return replace(self, wanted={name: obj for name, obj in self.wanted.items() if not unwanted(obj)})

    @property
    def is_sound(self) -> bool:
        """Whether an app's absence means anything. A name that came out wrong may be meant for any."""
        return not self.error and all(map(is_valid_name, self.skipped))


@dataclass
class SetState:
    """Times are the clock's monotonic ones. After a restart, its defaults only make the set wait longer."""

    changed_at: float
    generating: ApplicationSet | None = None  # The version whose generators run.
    generation: Generation | None = None
    max_age: float = math.inf  # Of the answers that the next run of the generators may use.
    poll_at: float = math.inf
    asked: bool = True  # For a generation, since the last run of the generators began.
    running: bool = False
    refreshing: bool = False
    made: bool = False  # The Applications of its present spec have been written.
    consulted_at: float = -math.inf  # When another set last asked what it wants.
    answered: bool = True  # Its Applications have been written since.
    size: int = 0
    lost_at: dict[str, float] = field(default_factory=dict)  # Of Applications that it no longer generates.
    going: frozenset[str] = frozenset()
    unconfirmed: frozenset[str] = frozenset()
    agreed: dict[str, object] = field(default_factory=dict)  # Versions of its apps that need no update.
    # What was sent and what was stored, where a CRD or a webhook made them differ.
    altered: dict[str, tuple[Obj, Obj]] = field(default_factory=dict)
    reported: str = ""

    @property
    def is_current(self) -> bool:
        """Whether the generation is newer than the last request for one."""
        return not (self.asked or self.running)


class SetStates:
    def __init__(self, control: ControlPlane, queue: WorkQueue) -> None:
        self._control, self._queue, self._clock = control, queue, queue.clock
        self._states: dict[str, SetState] = {}
        self._wants: MultiIndex[str] = MultiIndex()

    def get(self, key: str) -> SetState | None:
        return self._states.get(key)

    def of(self, key: str) -> SetState:
        return self._states.setdefault(key, SetState(self._clock.monotonic()))

    def size(self, key: str) -> int:
        return self._states[key].size if key in self._states else 0

    def changed(self, key: str) -> None:
        """It is new, has a new spec, or is being deleted."""
        state = self.of(key)
        state.changed_at, state.made, state.agreed = self._clock.monotonic(), False, {}

    def forget(self, key: str) -> None:
        self.follow(key, None)
        del self._states[key]

    def follow(self, key: str, appset: ApplicationSet | None) -> None:
        """Have the generators of this version of the set run, or with None, of no version."""
        state = self.of(key)
        if _inputs(appset) != _inputs(state.generating):
            state.generating = appset
            self._store(key, None)
            self.regenerate(key, 0, interrupt=True)

    def regenerate(self, key: str, max_age: float, *, interrupt: bool = False) -> None:
        state = self.of(key)
        state.max_age, state.asked = min(max_age, state.max_age), True
        state.agreed = {}  # The settings may have changed what an update would be.
        self._queue.add(Work.GENERATION, key, interrupt=interrupt)

    def generated(self, key: str, generation: Generation) -> None:
        """Sets that await a confirmation look again, since this one may want their lost apps."""
        if generation != self.of(key).generation:  # Most polls find nothing new.
            self._store(key, generation)
        self._queue.add(Work.CREDENTIALS)
        for other, state in self._states.items():
            if other == key or state.unconfirmed:
                self._queue.add(Work.SET, other)

    def wanting(self, application: str) -> Set[str]:
        """The sets that generate the Application of that key."""
        return self._wants[application]

    def successor(self, application: str, but: str) -> ApplicationSet | None:
        """Another set that stays, and now generates the Application of that key."""
        found = filter(None, map(self._control.sets.get, sorted(self.wanting(application) - {but})))
        return next((appset for appset in found if not appset.deleting), None)

    def is_lost(self, application: Application) -> bool:
        """Whether its set, by all that is known at this moment, still has no place for it."""
        appset = self._control.set_of(application)
        if appset is None or appset.deleting or is_retiring(self._control.secret_of(application)):
            return appset is not None
        generation, name = self.of(appset.key).generation, application.name
        return bool(
            generation
            and generation.is_sound
            and name not in generation.wanted
            and name not in generation.skipped
        )

    def consult(self, appset: ApplicationSet) -> None:
        """One commit, or one change of a cluster's labels, may move an app from that set to another."""
        repositories = _repositories(appset.obj)
        for key, other in self._control.sets.items():
            if key != appset.key:
                state = self.of(key)
                state.answered, state.consulted_at = False, self._clock.monotonic()
                self.regenerate(key, math.inf if repositories.isdisjoint(_repositories(other.obj)) else 0)

    def are_unsettled(self, appset: ApplicationSet) -> bool:
        """Whether another set, perhaps this one under a new name, has yet to say and make what it wants."""
        control, recent = self._control, self._clock.monotonic() - _PATIENCE
        for key, other in control.sets.items():
            state = self.of(key)
            changed = state.changed_at > recent and not state.made
            asked = not appset.deleting and state.consulted_at > recent and not state.answered
            if (changed or asked) and key != appset.key and not other.deleting:
                return True
        parent = application_key(control.settings.tracking.owner(ref_of(appset.obj), appset.obj))
        listed = control.applications[parent].resources if parent in control.applications else ()
        siblings = (ref for ref in listed if ref.kind == SET_RESOURCE.kind and control.serves(*ref[:2]))
        is_recent = self.of(appset.key).changed_at > recent
        return is_recent and any(control.key_of(ref) not in control.sets for ref in siblings)

    def _store(self, key: str, generation: Generation | None) -> None:
        state = self.of(key)
        state.generation, state.agreed, appset = generation, {}, state.generating
        self._wants.put(key, map(appset.key_of, generation.wanted) if appset and generation else ())


def _inputs(appset: ApplicationSet | None) -> object:
    return appset and (appset.uid, appset.obj.get("spec"), appset.strategy.rolling)


def _repositories(appset: Obj) -> set[str]:
    found = tree.walk(table(appset, "spec"))
    return {normalise_url(text(fields, "repoURL")) for name, fields in found if name == "git"}
