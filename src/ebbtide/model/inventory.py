"""How another tool holds an app that Ebbtide is to take down."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref


class Precedence(NamedTuple):
    """Declared order that is no wave: all of `first` go before any of `then`."""

    first: tuple[Ref, ...]
    then: tuple[Ref, ...]
    why: str


@dataclass(frozen=True, slots=True)
class ForeignInventory:
    # The tool's own record of the app. It goes last, and the last object of it last of all.
    records: tuple[Ref, ...] = ()
    finalizers: tuple[str, ...] = ()  # The record's finalizers that stand for the plan's own work.

    # What stays.
    keeps: Callable[[Obj], str] = lambda _: ""  # Why the tool's own marks keep an object.
    kept: Mapping[Ref, str] = field(default_factory=dict)
    withheld: Mapping[Ref, str] = field(default_factory=dict)  # Against the user's request.

    # Declared order. Other apps are given by instance name.
    parent: str = ""
    wave: int = 0  # The app's wave among its parent's objects.
    depends_on: tuple[str, ...] = ()
    precedences: tuple[Precedence, ...] = ()

    # Ebbtide's record of the deletion.
    journal: str = ""  # The journal's name, unless that is an Application's.
    revision: str = ""  # A journal of another revision is of an earlier installation, and is ignored.
    journal_stays: bool = False  # The tool's record is on another cluster, and has yet to hear of the end.
