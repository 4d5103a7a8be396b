"""Sets of parameters: nested for Go templates, and flat text for the legacy form and for selectors."""

import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sources import limits
from ebbtide.sources.stream import documents

# Where a template or a selector can tell Go's types apart, a map has its type under this key, and a list
# ends with it.
GO_TYPE = "\0"
STRING_MAP = "\0map[string]string"  # An absent key reads as "".
JSON_MAP = "\0map[string]JSON"  # Each value is a struct that holds the bytes of its JSON.
TYPED_LIST = "\0[]T"  # A selector sees such a list as one text.
NIL = "\0nil"  # An empty map or typed list that is null in JSON.


def string_map(values: Obj) -> Obj:
    return {**values, GO_TYPE: STRING_MAP}


def json_map(values: Obj | None) -> Obj:
    return {GO_TYPE: NIL} if values is None else {**values, GO_TYPE: JSON_MAP}


def typed_list(items: list[Any], *, nil_if_empty: bool = False) -> list[Any]:
    return [NIL] if nil_if_empty and not items else [*items, TYPED_LIST]


def is_typed(items: list[Any]) -> bool:
    return items[-1:] in ([TYPED_LIST], [NIL])


def untyped(value: Any) -> Any:
    """As JSON tells values apart: without Go's types, and with 1.0 the same as 1."""
    if isinstance(value, dict):
        return {key: untyped(item) for key, item in value.items() if key != GO_TYPE}
    if isinstance(value, list):
        return list(map(untyped, value[:-1] if is_typed(value) else value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def merged(under: Obj, over: Obj) -> Obj:
    """Maps are merged to any depth, and keep the type of `under`. In all else, `over` wins."""
    result = dict(under)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            result[key] = merged(under[key], value)
        elif key != GO_TYPE:
            result[key] = value
    return result


def copied(parameters: Obj) -> Obj:
    """A copy of the maps alone, which are all that merging changes."""
    return {key: copied(item) if isinstance(item, dict) else item for key, item in parameters.items()}


def flat(parameters: Obj) -> dict[str, str]:
    """The parameters with dotted keys, such as `zones.0.name`."""
    return dict(_leaves(parameters, ""))


def check_bounds(value: Any, depth: int = 0) -> None:
    """For what did not come through the reader of files, which has the same limits."""
    if isinstance(value, (dict, list)):
        if depth >= limits.MAX_DEPTH:
            raise EbbtideError(f"the parameters are {limits.TOO_DEEP}")
        for item in value.values() if isinstance(value, dict) else value:
            check_bounds(item, depth + 1)
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        raise EbbtideError("the parameters hold a number that is too large")


def first_document(data: bytes, name: str, warnings: list[str]) -> Any:
    """The value in YAML or JSON, or None if there is none. Raises EbbtideError."""
    found = documents(data, name)
    if len(found) > 1:
        warnings.append(f"{found[1][1]}: only the first document is read")
    return found[0][0] if found else None


def _leaves(parent: Obj | list[Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(value, dict):
            yield from () if value.get(GO_TYPE) == JSON_MAP else _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list) and not is_typed(value):
            yield from _leaves(value, f"{prefix}{key}.")
        elif key != GO_TYPE:
            yield f"{prefix}{key}", as_go_prints(value)


def as_go_prints(value: Any) -> str:
    """Argo CD reads every number as a float, so a million is 1e+06."""
    if isinstance(value, str):
        return value
    if value is None:
        return "<nil>"
    if isinstance(value, list):
        return f"[{' '.join(map(as_go_prints, value[:-1] if is_typed(value) else value))}]"
    if isinstance(value, dict):
        return (
            f"map[{' '.join(f'{key}:{as_go_prints(value[key])}' for key in sorted(value) if key != GO_TYPE)}]"
        )
    if isinstance(value, bool):
        return str(value).lower()
    number = Decimal(repr(float(value))).normalize()
    if -4 <= number.adjusted() < 6:
        return f"{number:f}"
    return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03}"
