"""The fields in which two renders differ, each beside its live value."""

import base64
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ebbtide.model import kinds
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, ref_of, table, text
from ebbtide.model.refs import Ref
from ebbtide.plan.generated.escaping import ESCAPES, Escape, likeliest
from ebbtide.plan.generated.pieces import (
    PEM,
    Span,
    fixed_parts,
    follow_source,
    is_one_token,
    live_pieces,
    random_spans,
)

Path = tuple[str | int, ...]


_SHORTEST_PASSWORD = 8


class Password(NamedTuple):
    """A Secret's value that is all random and has signs in it, as each render and the cluster have it."""

    first: str
    second: str
    live: str

    def escapes_in(self, ours: str, theirs: str) -> list[Escape]:
        """The escapes by which both renders of a text hold the password. One may lie within a longer one."""
        sizes = {
            escape: len(first + second)
            for escape in ESCAPES
            if 0 < ours.count(first := escape(self.first)) == theirs.count(second := escape(self.second))
        }
        return [escape for escape, size in sizes.items() if size == max(sizes.values())]


@dataclass(slots=True)
class Value:
    """One field. `pieces` are its random parts, and `found` has the live one of each, or the empty string."""

    index: int  # The position of the value's manifest.
    ref: Ref
    path: Path
    fresh: Any = field(repr=False)
    live: Any = field(repr=False)
    is_base64: bool = False
    fixed: list[str] = field(default_factory=list, repr=False)
    pieces: list[str] = field(default_factory=list, repr=False)
    found: list[str] = field(default_factory=list, repr=False)
    escapes: dict[str, Escape] = field(default_factory=dict, repr=False)  # Of the pieces that are copies.

    def written(self, pieces: list[str]) -> Any:
        """The field with these pieces in it."""
        # A live value that stands for the whole field has its own line break at the end, or none.
        is_whole = pieces == self.found and len(pieces) == 1 and not "".join(self.fixed).strip()
        whole = pieces[0] if is_whole else _joined(self.fixed, pieces)
        return encoded(whole) if self.is_base64 else whole


def encoded(plain: str) -> str:
    return base64.b64encode(plain.encode(errors="surrogateescape")).decode()


def decoded(written: str) -> str:
    """The empty string for what is not base64."""
    with suppress(ValueError):
        return base64.b64decode(written, validate=True).decode(errors="surrogateescape")
    return ""


def as_stored(body: Obj) -> Obj:
    """With a Secret's `stringData` in its `data`, where the live one has it."""
    if kind_of(body) != kinds.SECRET or "stringData" not in body:
        return body
    data = table(body, "data") | {key: encoded(value) for key, value in table(body, "stringData").items()}
    return {key: value for key, value in body.items() if key != "stringData"} | {"data": data}


def differing(first: Sequence[Manifest], second: Sequence[Manifest]) -> dict[int, Obj]:
    """For each manifest that the second render has otherwise, by index, that other body."""
    names = {ref_of(each.body) for each in first} & {ref_of(each.body) for each in second}

    def keys(manifests: Sequence[Manifest]) -> Iterator[Hashable]:
        """An object whose very name is random is known by its place in its template."""
        seen = Counter[Hashable]()
        for each in manifests:
            key = ref if (ref := ref_of(each.body)) in names else (ref.kind, each.origin.file)
            seen[key] += 1
            yield key, seen[key]

    others = dict(zip(keys(second), second, strict=True))
    twins = ((index, others.get(key)) for index, key in enumerate(keys(first)))
    return {index: twin.body for index, twin in twins if twin and twin.body != first[index].body}


def passwords_in(ref: Ref, first: Obj, second: Obj, live: Obj | None) -> Iterator[Password]:
    """The passwords whose copies two renders cannot delimit, as random signs look like the source's own."""
    data = (table(as_stored(each or {}), "data") for each in (first, second, live))
    for _, *texts in _fields((), *data) if ref.kind == kinds.SECRET else ():
        ours, theirs, alive = (decoded(each) if isinstance(each, str) else "" for each in texts)
        agreeing = sum(one == other for one, other in zip(ours, theirs, strict=False))
        is_random = len(ours) == len(theirs) >= _SHORTEST_PASSWORD and agreeing <= len(ours) // 4
        has_signs = not (ours + theirs + alive).isalnum() and not PEM.search(ours)
        if is_random and has_signs and random_spans(ours, theirs) == [(0, len(ours))]:
            yield Password(ours, theirs, alive)


def values_of(
    index: int, ref: Ref, first: Obj, second: Obj, live: Obj | None, passwords: Sequence[Password]
) -> Iterator[Value]:
    for path, fresh, other, current in _fields((), as_stored(first), as_stored(second), live):
        is_base64 = path[-1] == "caBundle" or (ref.kind, path[0]) in (
            (kinds.SECRET, "data"),
            (kinds.CONFIG_MAP, "binaryData"),
        )
        value = Value(index, ref, path, fresh, current, is_base64)
        if not (isinstance(fresh, str) and isinstance(other, str)):
            yield value
            continue
        texts = [fresh, other, current if isinstance(current, str) else ""]
        ours, theirs, alive = map(decoded, texts) if is_base64 else texts
        if _split(value, ours, theirs, alive, passwords):
            yield value


def _split(value: Value, ours: str, theirs: str, alive: str, passwords: Sequence[Password]) -> bool:
    """Fill in the value's pieces, if it has any."""
    copies: dict[Span, str] = {}  # With what the live text has for each, if it has the live password.
    for password in (each for each in passwords if each.first != ours):
        if not (fitting := password.escapes_in(ours, theirs)):
            continue
        shown = [escape for escape in fitting if password.live and escape(password.live) in alive]
        escape = likeliest(shown or fitting, ours[: ours.index(fitting[0](password.first))])
        piece, theirs = (
            escape(password.first),
            theirs.replace(escape(password.second), escape(password.first)),
        )
        value.escapes[piece] = escape
        for place in re.finditer(re.escape(piece), ours):
            copies[place.span()] = escape(password.live) if shown else ""
    others = random_spans(ours, theirs)
    twins = [theirs[start:end] for start, end in random_spans(theirs, ours)]
    twin_of = dict(zip(others, twins, strict=True)) if len(twins) == len(others) else {}
    if not (spans := _disjoint([*others, *copies])):
        return False
    found = live_pieces(ours, spans, alive)
    if alive and not any(found) and is_one_token(ours):  # Someone has set the value by hand.
        spans, found = [(0, len(ours))], [alive]
    value.fixed, value.pieces = fixed_parts(ours, spans), [ours[start:end] for start, end in spans]
    value.found = [
        copies.get(span) or (_updated_within(piece, twin_of[span], live) if span in twin_of else live)
        for span, piece, live in zip(spans, value.pieces, found, strict=True)
    ]
    return True


def _disjoint(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _updated_within(piece: str, twin: str, found: str) -> str:
    """The live piece. If it is base64 of a text such as USER:PASSWORD, that text follows the source too."""
    ours, theirs, alive = map(decoded, (piece, twin, found))
    if not all(text and text.isascii() and text.isprintable() for text in (ours, theirs, alive)):
        return follow_source(piece, twin, found)
    spans = random_spans(ours, theirs)
    inner = live_pieces(ours, spans, alive) if spans else [""]
    return encoded(_joined(fixed_parts(ours, spans), inner)) if all(inner) else found


def _joined(fixed: list[str], pieces: list[str]) -> str:
    return "".join(part + piece for part, piece in zip(fixed, [*pieces, ""], strict=True))


def _fields(path: Path, first: Any, second: Any, live: Any) -> Iterator[tuple[Path, Any, Any, Any]]:
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict):
        for key in (key for key in first if key in second):
            inner = live.get(key) if isinstance(live, dict) else None
            yield from _fields((*path, key), first[key], second[key], inner)
    elif isinstance(first, list) and isinstance(second, list):
        for index, item in enumerate(first):
            if item not in second and (twin := _counterpart(first, index, second, by_place=True)) is not None:
                yield from _fields((*path, index), item, twin, _live_item(first, index, twin, live))
    elif not isinstance(first, dict | list) and not isinstance(second, dict | list):
        yield path, first, second, None if isinstance(live, dict | list) else live


def _counterpart(items: list[Any], index: int, others: list[Any], *, by_place: bool) -> Any:
    """The item of that name. Failing that, the one in the same place among those that `items` lacks."""
    if name := text(items[index], "name"):
        rank = sum(text(item, "name") == name for item in items[:index])
        if namesakes := [other for other in others if text(other, "name") == name]:
            return namesakes[min(rank, len(namesakes) - 1)]
    rank = sum(item not in others for item in items[:index])
    return next(iter([other for other in others if other not in items][rank:]), None) if by_place else None


def _live_item(items: list[Any], index: int, twin: Any, live: Any) -> Any:
    item = items[index]
    if not isinstance(live, list):
        return None
    if isinstance(item, str) and isinstance(twin, str):
        # Among a command's arguments, `--token=RANDOM` is known by how it begins, wherever it has moved.
        start = fixed_parts(item, random_spans(item, twin))[0]
        if len(start) > 1:
            rank = sum(str(each).startswith(start) and each not in live for each in items[:index])
            found = [each for each in live if str(each).startswith(start) and each not in items]
            return next(iter(found[rank:]), None)
    name = text(item, "name")
    return _counterpart(items, index, live, by_place=not name or name != text(twin, "name"))
