"""The answer to "is it ready?"."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    """Argo CD's states, from best to worst."""

    HEALTHY = "Healthy"
    SUSPENDED = "Suspended"
    PROGRESSING = "Progressing"
    MISSING = "Missing"
    DEGRADED = "Degraded"
    UNKNOWN = "Unknown"


@dataclass(frozen=True, slots=True)
class Health:
    """A state, and a short phrase on what is awaited or what went wrong."""

    state: State
    message: str = ""
    guess: bool = False  # The status says nothing either way, and perhaps never will.


HEALTHY = Health(State.HEALTHY)

_RANK = {state: rank for rank, state in enumerate(State)}


def worst(states: Iterable[State]) -> State:
    """The worst of the states; Healthy when there are none."""
    return max(states, key=_RANK.__getitem__, default=State.HEALTHY)


def worst_of(healths: Iterable[Health | None]) -> Health | None:
    """The first of the worst; None when there is no verdict among them."""
    return max(filter(None, healths), key=lambda health: _RANK[health.state], default=None)


def progressing(message: str) -> Health:
    return Health(State.PROGRESSING, message)


def degraded(message: str) -> Health:
    return Health(State.DEGRADED, message)


def suspended(message: str) -> Health:
    return Health(State.SUSPENDED, message)
