"""A render, with live values in place of its generated ones."""

import copy
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref, some
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.drift import drift
from ebbtide.plan.changing.ignore import with_live_values
from ebbtide.plan.generated.choice import Choice, written_at
from ebbtide.plan.generated.copies import DIGEST
from ebbtide.plan.generated.pieces import PEM, SALTED
from ebbtide.plan.generated.rotation import ROTATE
from ebbtide.plan.generated.values import Value, as_stored, passwords_in, values_of
from ebbtide.plan.goals.hooks import is_hook


@dataclass(frozen=True, slots=True)
class Kept:
    bodies: list[Obj] = field(repr=False)
    notes: list[str]
    warnings: list[str]


def keep(
    app: App,
    objects: Sequence[tuple[Ref, Obj]],
    second: Mapping[int, Obj],
    live: Mapping[Ref, Obj],
    *,
    rotating: Set[Ref] = frozenset(),
    unfinished: bool = False,
) -> Kept:
    """The bodies of one render, with live values for those that the `second` render has otherwise.

    `unfinished` says that the last sync was cut short, and so may have written only some of a new set.
    """
    renders = {i: (*objects[i], other, live.get(objects[i][0])) for i, other in second.items()}
    signed = [password for each in renders.values() for password in passwords_in(*each)]
    values = [value for index, each in renders.items() for value in values_of(index, *each, signed)]
    choice = Choice(app, values, live, rotating, unfinished)
    bodies = [
        copy.deepcopy(as_stored(body)) if index in second else body for index, (_, body) in enumerate(objects)
    ]
    for value in values:
        _put(bodies[value.index], value, choice.of(value))

    # Checksums and salted hashes cannot be worked out again. They are renewed along with what they are of.
    refs = [ref for ref, _ in objects]
    config = {ref: body for ref, body in zip(refs, bodies, strict=True) if ref.kind in kinds.CONFIG}
    changed = {ref for ref, body in config.items() if _changes(app, ref, body, live.get(ref))}
    passwords = [v for v in values if v.ref.kind == kinds.SECRET and not _is_salted(v) and not _has_pem(v)]
    if all(_get(bodies[v.index], v) == v.fresh for v in passwords) and _secrets(changed):
        for value in filter(_is_salted, values):
            _put(bodies[value.index], value, value.fresh)
            changed.add(value.ref)
    generated = {value.ref for value in values} & config.keys()
    for value in filter(_is_checksum, values):
        sources = _summed(value, bodies[value.index], config.keys(), generated)
        overtaken = unfinished and any(
            written_at(live.get(r)) > written_at(live.get(value.ref)) for r in sources
        )
        if overtaken or sources & changed:
            _put(bodies[value.index], value, choice.of(value, own=False))
    return Kept(bodies, *_remarks(values, bodies, rotating))


def _secrets(refs: Set[Ref]) -> set[Ref]:
    return {ref for ref in refs if ref.kind == kinds.SECRET}


def _has_pem(value: Value) -> bool:
    return any(map(PEM.search, value.pieces))


def _is_salted(value: Value) -> bool:
    return bool(value.pieces) and all(map(SALTED.search, value.pieces))


def _is_checksum(value: Value) -> bool:
    """What a chart puts in a Pod's template, so that the Pods are replaced when their config changes."""
    marks_pods = "template" in value.path and "annotations" in value.path
    return value.ref.kind not in kinds.CONFIG and (marks_pods or any(map(DIGEST.fullmatch, value.pieces)))


def _summed(value: Value, body: Obj, config: Set[Ref], generated: Set[Ref]) -> set[Ref]:
    """What a checksum may be of: the config that its object names, or else all that has generated values."""
    words = set(_strings(body))
    named = {ref for ref in config if ref.namespace == value.ref.namespace and ref.name in words}
    if "secret" in str(value.path[-1]).lower():
        named = _secrets(named)
    return named if named & generated else {*named, *generated}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _changes(app: App, ref: Ref, body: Obj, live: Obj | None) -> bool:
    """Whether the sync gives a Secret or ConfigMap other data."""
    if live is None:
        return not is_hook(body)
    agreed = with_live_values(as_stored(body), ref, live, (*app.rules, *app.policy.rules), ())
    return any(each.path[0] in ("data", "binaryData") for each in drift(agreed, live, fields.MANAGER))


def _get(body: Any, value: Value) -> Any:
    for step in value.path:
        body = body[step]
    return body


def _put(body: Any, value: Value, new: Any) -> None:
    for step in value.path[:-1]:
        body = body[step]
    body[value.path[-1]] = new


def _remarks(values: list[Value], bodies: list[Obj], rotating: Set[Ref]) -> tuple[list[str], list[str]]:
    kept = [value for value in values if _get(bodies[value.index], value) != value.fresh]
    new = [v for v in values if v.ref.kind == kinds.SECRET and _get(bodies[v.index], v) == v.fresh != v.live]
    notes, warnings = [], []
    if kept:
        notes.append(
            f"values that differ from one render to the next keep their live values: {_listed(kept)}; "
            f"to rotate a Secret's, give it the annotation {ROTATE} with a new value"
        )
    if new:
        notes.append(f"these get newly generated values, and so do their copies: {_listed(new)}")
    if salted := [value for value in kept if _is_salted(value)]:
        notes.append(
            f"a salted hash hides whether its password has changed; if it has, rotate {_listed(salted)}"
        )
    if idle := sorted(rotating - {value.ref for value in values}):
        warnings.append(
            f"{some(idle)} has {ROTATE}, but no value that differs between renders; "
            "if the chart keeps its values by lookup, delete the Secret and sync"
        )
    return notes, warnings


def _listed(values: list[Value]) -> str:
    names: dict[Ref, dict[str, None]] = {}
    for value in values:
        names.setdefault(value.ref, {})[next(s for s in reversed(value.path) if isinstance(s, str))] = None
    return some((f"{ref} ({some(keys)})" for ref, keys in names.items()), 10)
