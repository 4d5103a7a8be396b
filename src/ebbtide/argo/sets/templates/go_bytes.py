"""Go's strings are bytes, which need not be UTF-8. A stray byte is held as Python holds one in a path."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any

from ebbtide.argo.sets.templates.go_library import SPRIG

_STRAY = re.compile("[\udc80-\udcff]")


def as_utf8(value: Any) -> Any:
    """Where Go reads characters, or writes JSON, each stray byte becomes U+FFFD."""
    if isinstance(value, str) and not value.isascii():
        return _STRAY.sub("\N{REPLACEMENT CHARACTER}", value)
    return value


def _bytes(value: str) -> bytes:
    return value.encode(errors="surrogateescape")


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _b64dec(value: str) -> str:
    decoded: str = SPRIG["b64dec"](as_utf8(value))  # Go's own message, if it is not base64.
    return _text(base64.b64decode(value)) if "\N{REPLACEMENT CHARACTER}" in decoded else decoded


def _trunc(count: int, value: str) -> str:
    return _text(_bytes(value)[count:] if count < 0 else _bytes(value)[:count])


def _substr(start: int, end: int, value: str) -> str:
    data = _bytes(value)
    if start >= 0 and not 0 <= end <= len(data):
        end = len(data)
    if not max(start, 0) <= end <= len(data):
        raise IndexError("slice bounds out of range")
    return _text(data[max(start, 0) : end])


def _digest(name: str) -> Callable[[str], str]:
    def digest(value: str) -> str:
        return hashlib.new(name, _bytes(value)).hexdigest()

    return digest


def _b64enc(value: str) -> str:
    return base64.b64encode(_bytes(value)).decode()


ON_BYTES: dict[str, Callable[..., object]] = {
    "b64dec": _b64dec,
    "b64enc": _b64enc,
    "trunc": _trunc,
    "substr": _substr,
    **{f"{name}sum": _digest(name) for name in ("sha1", "sha256", "sha512")},
}
