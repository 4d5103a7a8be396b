"""Holding many similar objects in less memory."""

from contextlib import suppress
from typing import Any

from msgspec.json import encode

from ebbtide.model.objects import Obj, text

_DEEPEST = 8
_MOST_PLACES = 5000

_Places = dict[str | int, list[Any]]  # By key or index: the value last seen there, and the places within it.


class Compactor:
    """Has each object share every part that equals the same part of an earlier one of its kind.

    One template makes a thousand Applications, and one chart their Deployments. Edit only copies afterwards.
    """

    def __init__(self) -> None:
        self._by_kind: dict[str, _Places] = {}
        self._places = 0

    def __call__(self, obj: Obj) -> Obj:
        if self._places > _MOST_PLACES:
            self._by_kind, self._places = {}, 0
        with suppress(RecursionError):  # A value that is too deep to compare stays as it is.
            self._share(obj, self._by_kind.setdefault(text(obj, "kind"), {}), _DEEPEST)
        return obj

    def _share(self, parent: Any, places: _Places, depth: int) -> None:
        for key, value in parent.items() if type(parent) is dict else enumerate(parent):
            if (place := places.get(key)) is None:
                place = places[key] = [None, {}]
                self._places += 1
            # To Python, 1 equals True.
            elif place[0] == value and (type(value) is str or encode(place[0]) == encode(value)):
                parent[key] = place[0]
                continue
            if depth and type(value) in (dict, list):
                self._share(value, place[1], depth - 1)
            place[0] = value
