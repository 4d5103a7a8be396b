"""Finding things by keys that are derived from them."""

from collections.abc import Hashable, Iterable, Set
from typing import Generic, TypeVar

M = TypeVar("M", bound=Hashable)

_NONE: frozenset[object] = frozenset()


class MultiIndex(Generic[M]):
    """Each member has any number of keys, and each key any number of members."""

    def __init__(self) -> None:
        self._members: dict[Hashable, set[M]] = {}
        self._keys: dict[M, tuple[Hashable, ...]] = {}

    def __getitem__(self, key: Hashable) -> Set[M]:
        """The set is the index's own, so copy it before anything is put."""
        return self._members.get(key, _NONE)  # type: ignore[arg-type]

    def keys_of(self, member: M) -> tuple[Hashable, ...]:
        return self._keys.get(member, ())

    def put(self, member: M, keys: Iterable[Hashable] = ()) -> None:
        """Replace the member's keys. With none, it is removed."""
        old, new = self.keys_of(member), tuple(dict.fromkeys(keys))
        if old == new:
            return
        for key in old:
            self._members[key].discard(member)
            if not self._members[key]:
                del self._members[key]
        for key in new:
            self._members.setdefault(key, set()).add(member)
        if new:
            self._keys[member] = new
        else:
            del self._keys[member]
