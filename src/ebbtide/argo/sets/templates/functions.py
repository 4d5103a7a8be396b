"""The functions of Go templates: Sprig's, and Argo CD's additions."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

from ebbtide.argo.sets.templates import yaml_text
from ebbtide.argo.sets.templates.go_bytes import ON_BYTES, as_utf8
from ebbtide.argo.sets.templates.go_library import SPRIG
from ebbtide.argo.sets.templates.go_values import BUILT_IN, StringMap, Time, for_json, nil_if_missing
from ebbtide.argo.sets.templates.names import normalize, slug

MOST_CHARACTERS = 2**21
MOST_ITEMS = 100_000

# The functions that give something else each time.
CHANGEABLE = frozenset(
    {"now", "ago", "uuidv4", "shuffle", "encryptAES"}
    | {name for name in SPRIG if name.startswith(("rand", "gen"))}
)

Function = Callable[..., object]

_ENCODERS = (
    "toJson",
    "toPrettyJson",
    "toRawJson",
    "mustToJson",
    "mustToPrettyJson",
    "mustToRawJson",
    "toYaml",
)
_WITHHELD = ("env", "expandenv", "getHostByName")


def _slugify(*arguments: Any) -> str:
    """An optional length, then whether to cut between words, and last the text."""
    *options, name = arguments or ("",)
    if not isinstance(name, str) or list(map(type, options)) not in ([], [int], [int, bool]):
        raise TypeError("expected an optional length, an optional true or false, and then text")
    return slug(normalize(name), *options)


def _needs_bcrypt(*_: Any) -> str:
    raise ValueError("it is not supported, as each pass would give another hash")


def _giving_string_map(function: Callable[..., Any]) -> Function:
    return wraps(function)(lambda *arguments: StringMap(function(*arguments)))


def _steps(start: int, stop: int, step: int = 1) -> int:
    return abs(stop - start) // (abs(step) or 1)


# How much a call would make, and the most that it may. The worker's own limits stop whatever else grows.
_SIZES: dict[str, tuple[Callable[..., int], int]] = {
    "repeat": (lambda count, text: count * len(text), MOST_CHARACTERS),
    "indent": (lambda width, text: width * (text.count("\n") + 1), MOST_CHARACTERS),
    "nindent": (lambda width, text: width * (text.count("\n") + 1), MOST_CHARACTERS),
    "until": (abs, MOST_ITEMS),
    "untilStep": (_steps, MOST_ITEMS),
    "seq": (lambda *n: _steps(n[0] if n[1:] else 0, n[-1], *n[1:-1][:1]) if n else 0, MOST_ITEMS),
}


def _guarded(name: str, function: Function) -> Function:
    """As in Go, a missing value is passed as nil."""
    size, most = _SIZES.get(name, (None, 0))

    @wraps(function)
    def call(*arguments: Any) -> object:
        if size and size(*arguments) > most:
            raise ValueError(f"the result would be longer than {most:,}")
        given = map(nil_if_missing, arguments if name in ON_BYTES else map(as_utf8, arguments))
        result = function(*map(for_json, given) if name in _ENCODERS else given)
        return Time.combine(result, result.timetz()) if isinstance(result, datetime) else result

    return call


_OWN: dict[str, Any] = {
    "split": _giving_string_map(SPRIG["split"]),
    "splitn": _giving_string_map(SPRIG["splitn"]),
    # gotpl cannot encode a version, and would give nothing for it.
    "toJson": SPRIG["mustToJson"],
    "toPrettyJson": SPRIG["mustToPrettyJson"],
    "bcrypt": _needs_bcrypt,
    "htpasswd": _needs_bcrypt,
    "normalize": normalize,
    "slugify": _slugify,
    "toYaml": yaml_text.to_yaml,
    "fromYaml": yaml_text.from_yaml,
    "fromYamlArray": yaml_text.from_yaml_array,
}
FUNCTIONS = {
    name: _guarded(name, function)
    for name, function in (SPRIG | BUILT_IN | ON_BYTES | _OWN).items()
    if name not in _WITHHELD
}
