"""Which pieces of a text are random, and what stands in their places in the live text.

A text may be a password, or a whole configuration file with one inside, whose rest is the source's to change.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

Span = tuple[int, int]

PEM = re.compile(r"-----BEGIN [A-Z0-9 ]+-----[^-]+-----END [A-Z0-9 ]+-----")
SALTED = re.compile(r"\$2[aby]\$\d\d\$")  # How what Helm's `bcrypt` and `htpasswd` give begins.

_ALPHANUMERIC = "A-Za-z0-9"
_ENCODED = "A-Za-z0-9+/_.$-"  # What base64, UUIDs and password hashes are written in.
_PERCENT = re.compile("%[0-9A-F]{2}")
_URL_ESCAPED = re.compile(f"(?:[{_ALPHANUMERIC}+_.~-]|{_PERCENT.pattern})+")
_WORDS = (re.compile(f"[{_ALPHANUMERIC}]+"), re.compile(f"[{_ENCODED}]+=*"))
_TOKEN = re.compile(f"[{_ALPHANUMERIC}]+|.", re.DOTALL)
_LONG_WORD = re.compile(f"[{_ALPHANUMERIC}]{{12,}}")  # Too long to be a run within random punctuation.
_BASE64_END = re.compile(f"[+/]*(={{1,2}}(?![={_ENCODED}]))?")
_CHANCE_GAP = re.compile(f"[{_ENCODED}]{{0,7}}|.")
_NEW_ENTRY = re.compile(r"\n(?= *- |\[|\n)|[{}]")  # Of a list, a section or an object.

_BY_CHANCE = 3  # So many characters of two random texts may agree, and are not taken for the source's own.
_MOST_TOKENS = 5000  # In a line that is compared token by token, which takes quadratic time.
_CONTEXT = 80


def random_spans(first: str, second: str) -> list[Span]:
    """The places in `first` that two renders of one text disagree on."""
    if sorted(_TOKEN.findall(first)) == sorted(_TOKEN.findall(second)):
        return []  # The same words in another order, as from Helm's `keys`, are nothing to preserve.
    ours, theirs = (re.split(f"({PEM.pattern})", text) for text in (first, second))
    if len(ours) != len(theirs):
        return [(0, len(first))]
    spans, offset = [], 0
    for index, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one != other:
            found = [(0, len(one))] if index % 2 else _merged(one, _in_lines(one, other))
            spans += [(offset + start, offset + end) for start, end in found]
        offset += len(one)
    is_one_word = len(spans) == 1 and _LONG_WORD.fullmatch(first, *spans[0])
    if len(ours) == 1 and not is_one_word and len("".join(fixed_parts(first, spans))) <= _BY_CHANCE:
        return [(0, len(first))]
    return spans


def is_one_token(text: str) -> bool:
    """Whether the text could be a password or a key as a whole, with no syntax around it."""
    return bool(_WORDS[1].fullmatch(text))


def _in_lines(first: str, second: str) -> Iterator[Span]:
    ours, theirs = first.split("\n"), second.split("\n")
    if len(ours) != len(theirs):
        ours, theirs = [first], [second]
    offset = 0
    for one, other in zip(ours, theirs, strict=True):
        if one != other:
            yield from ((offset + start, offset + end) for start, end in _in_line(one, other))
        offset += len(one) + 1


def _in_line(first: str, second: str) -> list[Span]:
    words = _WORDS[1:] if SALTED.search(first) else _WORDS
    for word in (_URL_ESCAPED, *words) if _PERCENT.search(first + second) else words:
        if word.split(first) == word.split(second):
            pairs = zip(word.finditer(first), word.findall(second), strict=True)
            return [_with_base64_signs(first, *ours.span()) for ours, theirs in pairs if ours[0] != theirs]
    # Random punctuation has no edge to tell it by, so some of the text around it is taken along.
    ours, theirs = _TOKEN.findall(first), _TOKEN.findall(second)
    if max(len(ours), len(theirs)) > _MOST_TOKENS:
        return [(0, len(first))]
    offsets = [0, *(token.end() for token in _TOKEN.finditer(first))]
    return [
        (max(offsets[start] - _BY_CHANCE, 0), min(offsets[end] + _BY_CHANCE, len(first)))
        for verb, start, end, _, _ in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        if verb != "equal"
    ]


def _with_base64_signs(text: str, start: int, end: int) -> Span:
    """Both renders of a base64 value have its padding, and may happen to begin or end with one + or /."""
    signs = _BASE64_END.match(text, end)
    return len(text[:start].rstrip("+/")), signs.end() if signs else end


def _merged(text: str, spans: Iterator[Span]) -> list[Span]:
    """The groups of a UUID are one value, and so are two runs with a sign between that agrees by chance."""
    merged: list[Span] = []
    for start, end in spans:
        if merged and (start <= merged[-1][1] or _CHANCE_GAP.fullmatch(text, merged[-1][1], start)):
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged


def fixed_parts(text: str, spans: list[Span]) -> list[str]:
    """What lies before, between and after the spans."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def live_pieces(fresh: str, spans: list[Span], live: str) -> list[str]:
    """For each span, what the live text has in its place, or the empty string."""
    fixed = fixed_parts(fresh, spans)
    if len(spans) == 1 and not "".join(fixed).strip():
        return [live]
    exact = _between(fixed, live)
    if exact and [end - start for start, end in exact] == [end - start for start, end in spans]:
        return [live[start:end] for start, end in exact]
    # The text around the values has changed, so each goes to the place whose surroundings agree best.
    ranked = sorted(
        (-score, index, place)
        for index, span in enumerate(spans)
        for score, place in _candidates(fresh, span, live, exact[index : index + 1])
    )
    chosen: dict[int, Span] = {}
    for _, index, (start, end) in ranked:
        if index not in chosen and all(end <= other[0] or other[1] <= start for other in chosen.values()):
            chosen[index] = start, end
    return [live[slice(*chosen[index])] if index in chosen else "" for index in range(len(spans))]


def follow_source(piece: str, twin: str, found: str) -> str:
    """The live piece, less the source's own text that was taken along from after random punctuation.

    Both renders agree on such text. Going outwards, it begins where the live piece agrees with them too.
    """
    tail = _common(piece[::-1], twin[::-1])
    if len(piece) != len(twin) or PEM.search(piece) or _WORDS[1].fullmatch(piece):
        return found
    if found.endswith(piece[len(piece) - tail :]):
        return found
    for end in range(len(piece) - tail, min(len(piece), len(found))):
        if found[end] == piece[end]:
            return found[:end] + piece[end:]
    return found


def _between(fixed: list[str], live: str) -> list[Span]:
    """The gaps between the fixed parts, if the live text has all of those in order."""
    if not (live.startswith(fixed[0]) and live.endswith(fixed[-1])):
        return []
    gaps, position = [], len(fixed[0])
    for part in fixed[1:-1]:
        if (end := live.find(part, position + 1)) < 0:
            return []
        gaps.append((position, end))
        position = end + len(part)
    end = len(live) - len(fixed[-1])
    return [*gaps, (position, end)] if position < end else []


def _candidates(fresh: str, span: Span, live: str, exact: list[Span]) -> Iterator[tuple[int, Span]]:
    """Places that look like the value, or lie between its neighbours, each with how well it fits."""
    piece = fresh[slice(*span)]
    before = _NEW_ENTRY.split(fresh[max(span[0] - _CONTEXT, 0) : span[0]])[-1]
    after = _NEW_ENTRY.split(fresh[span[1] : span[1] + _CONTEXT])[0]
    left = fresh[max(span[0] - 12, 0) : span[0]].rpartition("\n")[2]
    right = fresh[span[1] : span[1] + 4].partition("\n")[0]

    def score(start: int, end: int) -> int:
        ahead = live[max(start - _CONTEXT, 0) : start]
        return _common(before[::-1], ahead[::-1]) + _common(after, live[end : end + _CONTEXT])

    # What the fresh text has too is no random value, however much it looks like one.
    alike = [each.span() for each in _shape(piece).finditer(live) if each[0] not in fresh]
    places = [place for place in exact if "\n" in piece or "\n" not in live[slice(*place)]]
    places += [place for place in alike if score(*place) >= _BY_CHANCE or len(alike) == 1]
    if (left or right) and "\n" not in piece:
        between = re.compile(f"{re.escape(left) or '^'}(.+?)(?={re.escape(right) or '$'})", re.MULTILINE)
        spans = [each.span(1) for each in between.finditer(live) if each[0] not in fresh]
        places += [place for place in spans if score(*place) > _BY_CHANCE]
    if len(left) >= _BY_CHANCE and "\n" not in piece:
        # What follows the value may have changed at once, so its own length or alphabet must end it.
        escaped = _URL_ESCAPED.fullmatch(piece) and right and not _URL_ESCAPED.match(right)
        run = f"{_URL_ESCAPED.pattern}(?={re.escape(right[0])})" if escaped else f".{{{len(piece)}}}"
        spans = [each.span(1) for each in re.finditer(f"{re.escape(left)}({run})", live)]
        if len(spans) == 1 and not places and live[slice(*spans[0])] not in fresh:
            places = spans
    # Text that the source has dropped from after the value is no part of it. A chain of certificates is.
    ends = {} if PEM.match(piece) else dict(alike)
    for start, end in places:
        yield score(start, end), (start, min(end, ends.get(start, end)))


def _shape(piece: str) -> re.Pattern[str]:
    if PEM.fullmatch(piece):
        header = piece[: piece.index("-----", 1)]
        return re.compile(f"{re.escape(header)}-----[^-]+-----END [A-Z0-9 ]+-----")
    letters = _ALPHANUMERIC if piece.isalnum() else _ENCODED
    size = len(piece.rstrip("="))
    return re.compile(f"(?<![{letters}])[{letters}]{{{size}}}(?![{letters}]){piece[size:]}")


def _common(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))
