"""Grouping things by key, and following links between them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values under each key, in order. Any other key gives an empty list."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found


def reachable(starts: Iterable[K], onward: Callable[[K], Iterable[K]]) -> list[K]:
    """The starts and all that they lead to, each once, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for current in found:
        for following in onward(current):
            if following not in seen:
                seen.add(following)
                found.append(following)
    return found
