"""Values as Go holds them, and those of Go's own template functions that gotpl has otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ebbtide.argo.sets.templates.go_library import INVALID, UNTYPED_NIL, GoFormatSpec, sprintf, to_json
from ebbtide.argo.sets.templates.parameters import GO_TYPE, JSON_MAP, NIL, STRING_MAP, is_typed


class StringMap(dict[str, Any]):
    """A map[string]string."""

    def __go_map_type__(self) -> tuple[str, str]:
        return "string", "string"


class _ZeroingStringMap(StringMap):
    """The same under missingkey=zero, which leaves other maps as they are by default."""

    def __gotemplate_lookup__(self, key: str) -> Any:
        return self.get(key, "")


class _NilMap(dict[str, Any]):
    """Null in JSON, and otherwise an empty map."""


class _NilList(list[Any]):
    """Null in JSON, and otherwise an empty list."""


@dataclass(frozen=True, slots=True)
class _RawJson:
    """Kubernetes' JSON type, in which a plugin's input is held. It prints as its bytes."""

    value: Any
    Raw: bytes  # Templates use Go's name for the field.

    def __str__(self) -> str:
        return f"{{[{' '.join(map(str, self.Raw))}]}}"


class Time(datetime):
    """A time that prints as Go's does."""

    def __str__(self) -> str:
        return (
            f"{self._clock(' ')} {self:%z} {self:%z}" if self.utcoffset() else f"{self._clock(' ')} +0000 UTC"
        )

    def as_json(self) -> str:
        return self._clock("T") + (self.isoformat()[-6:] if self.utcoffset() else "Z")

    def _clock(self, separator: str) -> str:
        return self.replace(tzinfo=None).isoformat(separator, "microseconds").rstrip("0").rstrip(".")


@dataclass(frozen=True, slots=True)
class _Collection:
    """In printf, a verb applies to each item."""

    value: list[Any] | dict[str, Any]

    def __go_format__(self, spec: GoFormatSpec) -> str:
        precision = "" if spec.precision is None else f".{spec.precision}"
        verb = f"%{spec.flags}{spec.width or ''}{precision}{spec.verb}"
        if spec.verb in "vT":
            return sprintf(verb, self.value)

        def shown(item: Any) -> str:
            return "<nil>" if item is None else _printf(verb, item)

        if isinstance(self.value, list):
            return f"[{' '.join(map(shown, self.value))}]"
        return f"map[{' '.join(f'{shown(key)}:{shown(self.value[key])}' for key in sorted(self.value))}]"


def typed(value: Any, zeroing: bool = False) -> Any:
    """A copy, which a template may change. To Argo CD, every number is a float."""
    if isinstance(value, dict):
        fields = {key: typed(item, zeroing) for key, item in value.items() if key != GO_TYPE}
        if (go_type := value.get(GO_TYPE)) == STRING_MAP:
            return (_ZeroingStringMap if zeroing else StringMap)(fields)
        if go_type == JSON_MAP:
            return {key: _RawJson(item, to_json(item).encode()) for key, item in fields.items()}
        return _NilMap() if go_type == NIL else fields
    if isinstance(value, list):
        items = [typed(item, zeroing) for item in (value[:-1] if is_typed(value) else value)]
        return _NilList() if value == [NIL] else items
    return float(value) if type(value) is int else value


def for_json(value: Any) -> Any:
    """The value with plain data in place of the types above."""
    if isinstance(value, (_NilMap, _NilList)) and not value:
        return None
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(for_json, value))
    if isinstance(value, Time):
        return value.as_json()
    return value.value if isinstance(value, _RawJson) else value


def nil_if_missing(value: Any = None) -> Any:
    return None if value is INVALID or value is UNTYPED_NIL else value


def _missing_if_nil(value: Any = None) -> Any:
    return INVALID if value is None else value


def _eq(first: Any, second: Any, *more: Any) -> bool:
    for other in (second, *more):
        if first is not None and other is not None:
            if isinstance(first, (dict, list)) or isinstance(other, (dict, list)):
                raise TypeError("maps and lists cannot be compared")
            if type(first) is not type(other):
                advice = "; a number in the parameters is a float, such as 1.0"
                raise TypeError(
                    "incompatible types for comparison" + advice * (float in map(type, (first, other)))
                )
        if first == other:
            return True
    return False


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        if isinstance(value, dict) and isinstance(key, str):
            value = value.get(key, "" if isinstance(value, StringMap) else None)
        elif isinstance(value, (list, tuple, str)) and type(key) is int:
            items = value.encode() if isinstance(value, str) else value
            if not 0 <= key < len(items):
                raise IndexError(f"index out of range: {key}")
            value = items[key]
        else:
            raise TypeError(f"cannot index {sprintf('%T', value)} with {sprintf('%T', key)}")
    return value


def _printf(layout: str, *values: Any) -> str:
    return sprintf(layout, *map(_printable, values))


def _printable(value: Any) -> Any:
    return UNTYPED_NIL if value is None else _Collection(value) if isinstance(value, (list, dict)) else value


def _print(*values: Any) -> str:
    spaced = [
        not (isinstance(one, str) or isinstance(other, str))
        for one, other in zip(("", *values), values, strict=False)
    ]
    return _printf("".join(" " * space + "%v" for space in spaced), *values)


BUILT_IN: dict[str, Callable[..., object]] = {
    "eq": _eq,
    "ne": lambda first, second: not _eq(first, second),
    "index": _index,
    "print": _print,
    "printf": _printf,
    "println": lambda *values: _printf(" ".join(["%v"] * len(values)) + "\n", *values),
}
PLUMBING: dict[str, Callable[..., object]] = {
    "_nil_if_missing": nil_if_missing,
    "_missing_if_nil": _missing_if_nil,
}
