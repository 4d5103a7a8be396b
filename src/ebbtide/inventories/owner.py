"""An owner: one app of another tool's, and what each tool must say about its own."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.inventories.place import Place
from ebbtide.model.app import App
from ebbtide.model.inventory import Precedence
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, dig, ref_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.plan.changing.fields import MANAGER

PAUSER = f"{MANAGER}-pause"  # The field manager that tells a teardown's pauses from a person's.
LEFT_ALONE = "the teardown left it"  # Why a rerun keeps what the first plan did not delete.

Marks = Callable[[Ref, Obj], bool]


def instance_of(tool: str, namespace: str, name: str) -> str:
    """Argo CD's instance names have one underscore at most, and Ebbtide's begin with its name."""
    return f"{tool}_{namespace}_{name}"


@dataclass(eq=False, repr=False)
class Owner:
    place: Place
    instance: str
    title: str  # The owner's name, as its tool's users would say it.
    namespace: str  # Of the tool's record, and of Ebbtide's own during the teardown.

    members: dict[Ref, Obj] = field(default_factory=dict)  # Live objects that bear the owner's marks.
    bears: Marks = lambda _ref, _obj: False
    keeps: Callable[[Obj], str] | None = None  # None for the keep marks of every tool.
    records: list[Obj] = field(default_factory=list)  # The one that stands for it comes last.
    finalizers: tuple[str, ...] = ()
    hooks: list[Manifest] = field(default_factory=list)
    hooks_need_members: bool = False  # No record says whether they are still due.
    begun: bool = False  # An earlier teardown of it was interrupted.
    options: tuple[str, ...] = ()
    app: App | None = None  # Set where the tool has an app policy of its own.
    sweeps: dict[Ref, Obj] = field(default_factory=dict)  # What goes with the owner, whoever applied it.

    kept: dict[Ref, str] = field(default_factory=dict)
    withheld: dict[Ref, str] = field(default_factory=dict)
    shared: dict[Ref, dict[str, str]] = field(default_factory=dict)  # A member's other declarers.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    parent: "Owner | None" = None
    children: list["Owner"] = field(default_factory=list)  # The owners that the tool itself found.
    driven_by: list[Obj] = field(default_factory=list)  # What would install the owner again, unless paused.
    wave: int = 0
    depends_on: tuple[str, ...] = ()
    needed_by: dict[str, str] = field(default_factory=dict)  # Titles by instance name.
    precedences: tuple[Precedence, ...] = ()
    # Called once the owner's objects have gone, if its record is on another cluster.
    report_back: Callable[[], Awaitable[None]] | None = None

    @property
    def head(self) -> Ref | None:
        return ref_of(self.records[-1]) if self.records else None

    def admit(self, listed: Mapping[Ref, Obj]) -> None:
        """Take as members the inventory's live entries that still bear the owner's marks."""
        for ref, obj in listed.items():
            if self.bears(ref, obj):
                self.members[ref] = obj
            else:
                self.withheld[ref] = f"{self.title} lists it, but it does not bear that owner's marks"


class Switch(NamedTuple):
    """How to pause one kind of object. Each gives a merge patch for the object as it is."""

    pause: Callable[[Obj], Obj]  # The patch that pauses an object; empty if it is paused already.
    resume: Callable[[Obj], Obj]
    how: str
    acts_alone: Callable[[Obj], bool] = lambda _: True  # Whether the object, once resumed, restores things.


def field_switch(name: str) -> Switch:
    return Switch(
        lambda obj: {} if dig(obj, f"spec.{name}") is True else {"spec": {name: True}},
        lambda _: {"spec": {name: False}},
        f"spec.{name}",
    )


async def _nobody(_place: Place, _ref: Ref, _obj: Obj) -> list[Obj]:
    return []


class Tool(NamedTuple):
    noun: str
    home: str  # Where the tool's owners usually are. Empty for the context's namespace.
    # The owner of that namespace and name, which the user asks for outright.
    named: Callable[[Place, str, str], Awaitable[Owner | None]]
    # The owner that an object stands for, when the object is going as part of the given one.
    within: Callable[[Owner, Ref, Obj], Awaitable[Owner | None]]
    is_record: Marks
    keeps: Callable[[Obj], str] = lambda _: ""
    # The tool's live objects that would apply a given object again.
    appliers: Callable[[Place, Ref, Obj], Awaitable[list[Obj]]] = _nobody
    switches: Mapping[Kind, Switch] = {}
