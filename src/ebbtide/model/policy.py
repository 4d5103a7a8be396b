"""How an Application's objects are tracked, limited and synced. A command-line app has the defaults."""

from collections.abc import Awaitable, Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.model.inventory import ForeignInventory
from ebbtide.model.objects import Obj
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.model.tracking import Tracking


class Precedence(NamedTuple):
    """Apps that must have gone before another begins to, and why."""

    apps: tuple[str, ...]
    reason: str


class Neighbours:
    """The other Applications, by instance name, with what each wants on this cluster where that is known."""

    def __init__(self, wants: Mapping[str, Set[Ref] | None] | None = None) -> None:
        self._wants = wants or {}
        self._wanting = {ref: name for name, refs in self._wants.items() for ref in refs or ()}

    def exists(self, instance: str) -> bool:
        return instance in self._wants

    def wanted_by(self, instance: str) -> Set[Ref] | None:
        return self._wants.get(instance)

    def wanting(self, ref: Ref) -> str:
        """An Application that wants the object, or the empty string."""
        return self._wanting.get(ref, "")


@dataclass(frozen=True, slots=True)
class AppPolicy:
    # Who the app is, and where its record is kept.
    instance: str = ""
    home: str = ""
    tracking: Tracking = field(default_factory=Tracking)
    itself: Ref | None = None  # The Application, if it is on its own destination.
    found: tuple[Ref, ...] = ()  # The app's objects by a scan, since what Argo CD synced is in no record.
    watched: bool = False  # A watch keeps `found` complete, so its objects may be read by name.

    # What the app's project and the settings allow.
    forbids: Callable[[Ref], str] = lambda _: ""  # Why an object may be neither applied nor deleted.
    rules: tuple[Rule, ...] = ()
    # Whether a workload is to have no replicas, whatever its manifest says.
    keeps_stopped: Callable[[Obj], bool] = lambda _: False
    namespace_metadata: Obj = field(default_factory=dict)

    neighbours: Neighbours = field(default_factory=Neighbours)

    # What this one operation is.
    only: Set[Ref] | None = None  # A selective sync.
    hooks: bool = True
    attempt: str = ""  # Names one try of an Application's operation. A command's is named by its input.
    resumes: bool = True  # False for a try that is known to be new, whatever the record says.
    resumed_from: str = ""  # When the operation started, if another process started it.
    # What that process reported of this try, by object and, for a hook, phase.
    reported: Mapping[tuple[Ref, str], Outcome] = field(default_factory=dict)
    retried: bool = False  # The operation has failed before, so an ended hook may be of an earlier try.
    confirmed_data: Set[str] = frozenset()  # The keys of the claims whose data a person has agreed to lose.
    leased: bool = True  # False for the controller, which takes an app's Lease only if one exists.
    # For a command on an Application: the controller's operation that it must wait for, if there is one.
    rival: Callable[[], Awaitable[str]] | None = None
    comparing: bool = False  # Nothing runs again merely because this is a sync.
    after: tuple[Precedence, ...] = ()
    whole: bool = False  # Nothing of the app goes until the apps that need some of it have.
    cascade: bool = True  # False for a deletion that only runs its hooks.
    idle: bool = False  # The app is due for deletion, but its objects go early only if another app's wait.
    inventory: ForeignInventory | None = None  # For the deletion of what another tool installed.

    @property
    def routine(self) -> bool:
        """A controller's look for drift, which is never run, and so need not see where objects would go."""
        return self.comparing and self.watched
