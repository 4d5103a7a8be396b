"""Which of a set's Applications leave, and in which deletion step. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.strategy import Order, Strategy
from ebbtide.model.objects import Obj, labels_of, tables, terminating, text

# As a health message, since older CRDs of Argo CD's drop `requiresDeletionConfirmation`.
UNCONFIRMED = "its deletion awaits confirmation"
HOLDS_DATA = "its deletion would destroy data, and awaits confirmation"


MOST_LISTED = 5000  # In a set's status, as in Argo CD. Twice as many would not fit in one object.


class Losses(NamedTuple):
    """Applications that the set no longer generates."""

    going: frozenset[str] = frozenset()
    unconfirmed: frozenset[str] = frozenset()


def recorded_losses(appset: ApplicationSet) -> Losses:
    """As the set's status has them."""
    listed = tables(appset.obj, "status.resources")
    going = (text(each, "name") for each in listed if each.get("requiresPruning"))
    return Losses(frozenset(going), recorded_as(appset, UNCONFIRMED) | recorded_as(appset, HOLDS_DATA))


def recorded_as(appset: ApplicationSet, message: str) -> frozenset[str]:
    listed = tables(appset.obj, "status.resources")
    return frozenset(text(each, "name") for each in listed if text(each, "health.message") == message)


def losses(
    appset: ApplicationSet,
    owned: Mapping[str, Obj],
    wanted: Set[str],
    excused: Set[str],
    *,
    silenced: bool = False,
) -> Losses:
    """The guard against a generator that has lost its memory. `excused` leave on purpose.

    With `silenced`, a generator has just gone from some results to none, so any loss is in doubt.
    """
    earlier = recorded_losses(appset)
    lost = {name for name, obj in owned.items() if name not in wanted}
    settled = {name for name in lost if name in excused or name in earlier.going or terminating(owned[name])}
    # Apps made since the status was written may be the lost ones under new names, and dilute nothing.
    listed = {text(each, "name") for each in tables(appset.obj, "status.resources")}
    known = listed if 0 < len(listed) < MOST_LISTED else owned.keys()
    size = len((owned.keys() & known | lost) - settled)
    doubtful = lost - settled
    if not (appset.is_mass_removal(len(doubtful), size) or (silenced and appset.guards_removals)):
        # Approving some of a mass does not let the rest slip under the bar.
        doubtful &= earlier.unconfirmed - recorded_as(appset, HOLDS_DATA)
    unconfirmed = frozenset(doubtful - appset.approved)
    return Losses(frozenset(lost - unconfirmed), unconfirmed)


@dataclass(frozen=True, slots=True)
class DeletionStep:
    """The place of one leaving Application."""

    step: int = 0  # 0 for an app in no step.
    after: tuple[str, ...] = ()  # Applications that must have gone first.
    held: str = ""  # Why it cannot begin, other than that.
    whole: bool = False  # It begins only when the apps that need it have gone.
    last: bool = False  # It holds the controller itself.

    @property
    def has_come(self) -> bool:
        return not (self.after or self.held)

    def reason(self, appset: str) -> str:
        """Why it has not come, or the empty string."""
        if self.held or not self.after:
            return self.held
        if self.last:
            return "waiting for the other Applications to go, since this one holds the controller"
        return f"waiting for its turn, in deletion step {self.step} of ApplicationSet {appset}"


def deletion_steps(
    strategy: Strategy, leaving: Mapping[str, Obj], gone: Mapping[str, Obj]
) -> dict[str, DeletionStep]:
    """`gone` are those that this teardown has removed already, which a percentage still counts."""
    if strategy.deletion_problems:
        return dict.fromkeys(leaving, DeletionStep(held="; ".join(strategy.deletion_problems)))
    if not strategy.deletion_steps:
        return dict.fromkeys(leaving, DeletionStep(whole=strategy.order is Order.INFERRED))
    by_step: dict[int, list[str]] = defaultdict(list)
    # The first to be marked are first in line, so that no app loses a turn that it has begun.
    for name in sorted(leaving, key=lambda name: (_marked_at(leaving[name]), name)):
        by_step[strategy.deletion_step(labels_of(leaving[name]))].append(name)
    departed = [strategy.deletion_step(labels_of(obj)) for obj in gone.values()]
    found: dict[str, DeletionStep] = {}
    previous: tuple[str, ...] = ()
    for number, names in sorted(by_step.items()):
        size = len(names) + departed.count(number)
        capacity = (number and strategy.deletion_steps[number - 1].capacity(size)) or size
        found |= dict.fromkeys(names[:capacity], DeletionStep(number, previous))
        found |= dict.fromkeys(names[capacity:], DeletionStep(number, tuple(names[:capacity])))
        previous = tuple(names)
    return found


def _marked_at(application: Obj) -> str:
    return text(application, "metadata.deletionTimestamp") or "never"  # Which sorts after any time.
