"""Finding any of many values in a text, in a time that does not grow with their number."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model.censor.decoding import Span, decodings

# In bytes.
_HEAD = 6  # Values are indexed by their start, and none is shorter.
_WHOLE_WORDS_BELOW = 8
_PIECE = 64  # A long value is looked for piece by piece, which also finds an excerpt of it.
_TELLING_START, _TELLING_WORDS, _TELLING_PROSE = 8, 12, 40

_LAYERS = 3  # Of encoding, as when JSON quotes a message that quotes base64.
_SPACES = bytes.maketrans(b"+\n\r\t", b"    ")  # A URL has + for a space, and logs flatten lines.
_ELLIPSES = (b"...", "…".encode())
_AFTER_ELLIPSIS = re.compile(rb"(?:\.\.\.|\xe2\x80\xa6)\|?(?=[^\s.]\S{5})")
_PROSE = re.compile(rb"\s|://|^[-{\[<]")  # Such a value may start like harmless text.
_RANDOM = re.compile(rb"[a-z0-9][A-Z]|[0-9][a-z]|[A-Z][A-Z0-9]|[a-z][0-9]")


class Matcher:
    def __init__(self) -> None:
        self._pieces: dict[bytes, bool] = {}  # Whether each is of prose.
        self._lengths: dict[bytes, set[int]] = defaultdict(set)  # By head.
        self._sorted: list[bytes] = []
        self._joined = b""

    def add(self, value: bytes) -> None:
        prose, value = bool(_PROSE.search(value)), value.translate(_SPACES)
        last = max(len(value) - _PIECE, 0)
        for start in (*range(0, last, _PIECE - 1), last):  # The pieces overlap, so that their spans join.
            piece = value[start : start + _PIECE]
            self._pieces[piece] = prose
            self._lengths[piece[:_HEAD]].add(len(piece))

    def find(self, text: bytes, layers: int = _LAYERS) -> Iterator[Span]:
        """Where values stand in the text: whole or cut short, plain or encoded. Spans may overlap."""
        if not self._pieces or len(text) < _HEAD:
            return
        if len(self._sorted) != len(self._pieces):
            self._sorted = sorted(self._pieces)
            self._joined = b"\0".join(self._sorted)
        flat, heads = text.translate(_SPACES), self._lengths
        for start in [at for at in range(len(flat)) if flat[at : at + _HEAD] in heads]:
            if length := max(self._whole(flat, start), self._cut_short(flat, start)):
                yield start, start + length
        for ellipsis in _AFTER_ELLIPSIS.finditer(flat):
            if length := self._excerpt(flat[ellipsis.end() : ellipsis.end() + _PIECE]):
                yield ellipsis.end(), ellipsis.end() + length
        for content, source in decodings(text) if layers else ():
            yield from (source(*span) for span in self.find(content, 0 if _is_noise(content) else layers - 1))

    def _whole(self, text: bytes, start: int) -> int:
        found = [
            length
            for length in self._lengths[text[start : start + _HEAD]]
            if start + length <= len(text)
            and text[start : start + length] in self._pieces
            and (length >= _WHOLE_WORDS_BELOW or _stands_alone(text, start, start + length))
        ]
        return max(found, default=0)

    def _cut_short(self, text: bytes, start: int) -> int:
        """The length of a value's start, if so much of it cannot stand here by chance."""
        window = text[start : start + _PIECE]
        place = bisect_left(self._sorted, window)
        neighbours = self._sorted[max(place - 1, 0) : place + 1]
        length, piece = max((_shared(window, each), each) for each in neighbours)
        if text.startswith(_ELLIPSES, start + length):
            return length
        least = _TELLING_START if _RANDOM.search(window, 0, length) else _TELLING_WORDS
        cut = not self._pieces[piece] and length >= least and _stands_alone(text, start, start + length)
        return length if cut or length >= _TELLING_PROSE else 0

    def _excerpt(self, window: bytes) -> int:
        """The length of the longest start of the window that is within a value."""
        length, place = _HEAD - 1, 0
        while length < len(window) and (place := self._joined.find(window[: length + 1], place)) >= 0:
            length += 1
        return length if length >= _HEAD else 0


def _shared(one: bytes, other: bytes) -> int:
    """The length of the two texts' common start."""
    length = min(len(one), len(other))
    difference = int.from_bytes(one[:length]) ^ int.from_bytes(other[:length])
    return length - (difference.bit_length() + 7) // 8


def _is_noise(content: bytes) -> bool:
    """Most of what looks like base64 decodes to random bytes, which hold no further layer."""
    return len(content) > _PIECE and len(content.decode("ascii", "ignore")) < 0.6 * len(content)


def _stands_alone(text: bytes, start: int, end: int) -> bool:
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
