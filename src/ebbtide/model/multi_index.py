"""Finding things by keys that are derived from them."""

from collections.abc import Hashable, Iterable, Set
from typing import Generic, TypeVar

M = TypeVar("M", bound=Hashable)


class MultiIndex(Generic[M]):
    """Each member has any number of keys, and each key any number of members."""

    def __init__(self) -> None:
        # Most keys have one member, and a set takes five times the memory of a tuple.
        self._members: dict[Hashable, set[M] | tuple[M]] = {}
        self._keys: dict[M, tuple[Hashable, ...]] = {}

    def __getitem__(self, key: Hashable) -> Set[M]:
        """The set may be the index's own, so copy it before anything is put."""
        found = self._members.get(key, ())
        return found if isinstance(found, set) else frozenset(found)

    def keys_of(self, member: M) -> tuple[Hashable, ...]:
        return self._keys.get(member, ())

    def put(self, member: M, keys: Iterable[Hashable] = ()) -> None:
        """Replace the member's keys. With none, it is removed."""
        old, new = self.keys_of(member), tuple(dict.fromkeys(keys))
        if old == new:
            return
        for key in old:
            if isinstance(members := self._members[key], set) and len(members) > 1:
                members.discard(member)
            else:
                del self._members[key]
        for key in new:
            if isinstance(others := self._members.get(key), set):
                others.add(member)
            else:
                self._members[key] = {*others, member} if others else (member,)
        if new:
            self._keys[member] = new
        else:
            del self._keys[member]
