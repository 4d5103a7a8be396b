"""The encodings in which programs print a value, undone.

Decoding the text finds a value however it was mixed with others, as the password of `user:password` in base64
is, where a list of its spellings could not.
"""

import base64
import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

Span = tuple[int, int]

# Go's %q, JSON and Python's repr; a URL's; and HTML's.
_BACKSLASHED = re.compile(
    rb"\\(?:u[dD][89abAB]H{2}\\uH{4}|uH{4}|UH{8}|xH{2}|[0-3][0-7]{2}|.)".replace(b"H", b"[0-9a-fA-F]")
)
_PERCENTED = re.compile(rb"%[0-9a-f]{2}", re.I)
_ENTITY = re.compile(rb"&#?\w{2,7};")
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))

_BASE64 = re.compile(rb"[\w+/-]{8,}")
_NOT_A_WORD = re.compile(rb".[A-Z]")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# A run of bytes, one byte of it, and its base.
_BYTE_LISTS = (
    (re.compile(rb"\b\d{1,3}(?:(?:, ?| )\d{1,3}\b){5,}"), re.compile(rb"\d+"), 10),
    (re.compile(rb"0x[0-9a-f]{1,2}(?:(?:, ?| )0x[0-9a-f]{1,2}){5,}", re.I), re.compile(rb"0[xX]\w+"), 16),
    (re.compile(rb"\b(?:0x)?(?:[0-9a-f]{2}[ :]?){6,}", re.I), re.compile(rb"(?!0[xX])[0-9a-fA-F]{2}"), 16),
)


class Decoded(NamedTuple):
    content: bytes
    source: Callable[[int, int], Span]  # Where a part of the content stands in the text.


def decodings(text: bytes) -> Iterator[Decoded]:
    """What the text, or a part of it, would be with one layer of encoding taken off."""
    for pattern, decode in ((_BACKSLASHED, _unslashed), (_PERCENTED, _unpercented), (_ENTITY, _unentitied)):
        if pattern.search(text):
            yield _unescaped(text, pattern, decode)
    for run in _BASE64.finditer(text):
        if _NOT_A_WORD.search(run[0]):
            yield from (_from_base64(text, run.start() + skipped, run.end()) for skipped in range(4))
    for whole, one, base in _BYTE_LISTS:
        for run in whole.finditer(text):
            items = list(one.finditer(text, *run.span()))
            yield Decoded(bytes(int(item[0], base) % 256 for item in items), partial(_of_items, items))


def _of_items(items: list[re.Match[bytes]], start: int, end: int) -> Span:
    return items[start].start(), items[end - 1].end()


def _from_base64(text: bytes, first: int, last: int) -> Decoded:
    def source(start: int, end: int) -> Span:
        stop = first + -(-end * 4 // 3)
        return first + start * 4 // 3, stop + text.startswith(b"=", stop) + text.startswith(b"==", stop)

    whole = last - ((last - first) % 4 == 1)  # One character alone holds no byte.
    return Decoded(base64.b64decode(text[first:whole].translate(_URL_SAFE) + b"=="), source)


def _unescaped(text: bytes, pattern: re.Pattern[bytes], decode: Callable[[bytes], bytes]) -> Decoded:
    content, position = bytearray(), 0
    offsets, shifts = [0], [0]  # From each offset of the content on, how much further on the text is.
    for escape in pattern.finditer(text):
        content += text[position : escape.start()] + decode(escape[0])
        position = escape.end()
        offsets.append(len(content))
        shifts.append(position - len(content))

    def at(offset: int) -> int:
        return offset + shifts[bisect_right(offsets, offset) - 1]

    return Decoded(bytes(content + text[position:]), lambda start, end: (at(start), at(end)))


def _unslashed(escape: bytes) -> bytes:
    if len(escape) == 2:
        return bytes([_CONTROLS.get(escape[1], escape[1])])
    try:
        decoded = escape.decode("unicode_escape")
        if len(escape) == 4:  # One byte, in hexadecimal or octal.
            return decoded.encode("latin-1")
        return decoded.encode("utf-16", "surrogatepass").decode("utf-16").encode()
    except UnicodeError:
        return escape


def _unpercented(escape: bytes) -> bytes:
    return bytes([int(escape[1:], 16)])


def _unentitied(escape: bytes) -> bytes:
    return html.unescape(escape.decode()).encode()
