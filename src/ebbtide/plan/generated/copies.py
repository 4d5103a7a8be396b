"""Finding one generated value in another: as it is, escaped, in base64, as a digest, or as indented PEM."""

import hashlib
import re
from collections.abc import Iterable, Mapping

from ebbtide.plan.generated.escaping import ESCAPES, Escape
from ebbtide.plan.generated.pieces import PEM
from ebbtide.plan.generated.values import decoded, encoded

DIGEST = re.compile(r"[0-9a-f]{32,}")

_SHORTEST = 5  # Anything shorter may turn up in another value by chance.
_BREAK = re.compile(r"(?:\r?\n|\\n)[ \t]*")  # A line break, also as written inside a quoted string.


def plain(piece: str) -> str:
    """The one spelling by which all copies of a value are known."""
    return _BREAK.sub("\n", piece).strip() if PEM.search(piece) else piece


def held_by(piece: str, values: Iterable[str]) -> list[str]:
    """The values that the piece is, has in it or is a digest of."""
    spellings, is_digest = f"{plain(piece)}\0{decoded(piece)}", DIGEST.fullmatch(piece)
    return [
        value
        for value in values
        if len(value) >= _SHORTEST
        and (any(each in spellings for each in _escaped(value)) or (is_digest and piece in _digests(value)))
    ]


def substituted(piece: str, live: Mapping[str, str], escape: Escape = str) -> str:
    """The piece as it would be had each of these fresh values, all of which it holds, been its live one."""
    for fresh, value in live.items():
        if PEM.fullmatch(piece) and (line_break := _BREAK.search(piece)):
            piece = plain(value).replace("\n", line_break[0])
        elif escape(fresh) in piece:
            piece = piece.replace(escape(fresh), escape(value))
        elif fresh in decoded(piece):
            piece = encoded(decoded(piece).replace(fresh, value))
        else:
            piece = dict(zip(_digests(fresh), _digests(value), strict=True)).get(piece, piece)
    return piece


def _escaped(value: str) -> set[str]:
    return {value} if value.isalnum() else {escape(value) for escape in ESCAPES}


def _digests(value: str) -> list[str]:
    """The value's digests, of the kinds that Helm has functions for."""
    spellings = (each.encode(errors="surrogateescape") for each in (value, encoded(value)))
    return [
        hashlib.new(name, each).hexdigest() for each in spellings for name in ("sha1", "sha256", "sha512")
    ]
