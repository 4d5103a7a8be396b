"""Does a live object differ from its manifest? Answered from one list, with no further request."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ebbtide.model.objects import Obj, json_digest, table
from ebbtide.plan.changing.fields import ListKeys, applied, entries, union
from ebbtide.plan.goals.normalise import LAST_APPLIED

Path = tuple[str, ...]
_EMPTY: tuple[Any, ...] = (None, "", 0, [], {})


class Drift(NamedTuple):
    path: Path
    live: Any
    wanted: Any

    @property
    def digest(self) -> str:
        return json_digest(self)[:12]


def is_empty(value: Any) -> bool:
    """Whether the value is one that the server does not store."""
    return value in _EMPTY


def drift(body: Obj, live: Obj, manager: str) -> list[Drift]:
    """Fields that the body sets to something else, and fields that `manager` set and the body drops.

    What the server rewrites (0.5 to 500m, say) shows here too. The record remembers those by digest.
    """
    wanted = {key: value for key, value in body.items() if key != "status"}
    ours = {key: value for key, value in applied(live, manager).items() if key != "f:status"}
    return list(
        _compare((), wanted, live, ours or None, [table(entry, "fieldsV1") for entry in entries(live)])
    )


def dropped(body: Obj, live: Obj, fields: Obj) -> list[Drift]:
    """What the field set covers and the body no longer has."""
    sets = [table(entry, "fieldsV1") for entry in entries(live)]
    wanted = {key: value for key, value in body.items() if key != "status"}
    # Each label and annotation is judged alone, even where the body has none.
    wanted["metadata"] = {"annotations": {}, "labels": {}, **table(body, "metadata")}
    found = _compare((), wanted, live, fields or None, sets)
    lasting = (("status",), ("metadata", "finalizers"), ("metadata", "ownerReferences"))
    found = (each for each in found if LAST_APPLIED not in each.path)
    return [
        each
        for each in found
        if each.wanted is None and each.path[:2] not in lasting and covers(fields, each.path)
    ]


def covers(fields: Obj, path: Path, *, inside: bool = False) -> bool:
    """Whether the set lists the field itself, or with `inside`, an atomic value that holds it."""
    for part in path:
        found = [
            below
            for member, below in fields.items()
            if member == f"f:{part}" or (member[0] in "kv" and part.startswith("["))
        ]
        if not found:
            return False
        if inside and not all(found):
            return True
        fields = union(found)
    return True


def _compare(path: Path, wanted: Any, live: Any, ours: Obj | None, sets: list[Obj]) -> Iterator[Drift]:
    """`ours` is the manager's field set here, if it has one, and `sets` are everyone's."""
    if wanted == live and not isinstance(wanted, (dict, list)):
        if isinstance(wanted, bool) != isinstance(live, bool):
            yield Drift(path, live, wanted)
    elif wanted is None:
        if ours is not None and live not in _EMPTY:
            yield Drift(path, live, None)
    elif live is None and ours is not None and wanted in _EMPTY:
        pass  # The server stores no empty values, but remembers who sent them.
    elif isinstance(wanted, dict) and isinstance(live or {}, dict) and (wanted or live is not None):
        if sets and not any(sets) and live:
            yield from exact(path, live, wanted)  # An atomic map: an apply replaces all of it.
        else:
            yield from _maps(path, wanted, live or {}, ours, sets)
    elif isinstance(wanted, list) and isinstance(live, list) and any(sets):
        yield from _lists(path, wanted, live, ours or {}, sets)
    else:
        yield from exact(path, live, wanted)


def _maps(path: Path, wanted: Obj, live: Obj, ours: Obj | None, sets: list[Obj]) -> Iterator[Drift]:
    for key, value in wanted.items():
        if type(value) is not str or value != live.get(key):  # Most fields are equal strings.
            member = f"f:{key}"
            below = [fields[member] for fields in sets if member in fields]
            yield from _compare((*path, key), value, live.get(key), ours.get(member) if ours else None, below)
    for member in ours or ():
        if member[0] == "f" and (key := member[2:]) not in wanted and live.get(key) is not None:
            yield Drift((*path, key), live[key], None)


def _lists(path: Path, wanted: list[Any], live: list[Any], ours: Obj, sets: list[Obj]) -> Iterator[Drift]:
    """A list whose items have keys, or a set. Others may add to it without that being drift."""
    keys = ListKeys(sets)
    mine, everyones = keys.members(ours), [keys.members(fields) for fields in sets]
    present, asked = keys.items(live), keys.items(wanted)
    for key, item in asked.items():
        below = [fields[key.name] for fields in everyones if key.name in fields]
        yield from _compare((*path, f"[{key}]"), item, present.get(key), mine.get(key.name), below)
    for key, item in present.items():
        if key not in asked and key.name in mine:
            yield Drift((*path, f"[{key}]"), item, None)
    order, asked_order = [key for key in present if key in asked], [key for key in asked if key in present]
    if keys.names and order != asked_order:
        yield Drift(path, list(map(str, order)), list(map(str, asked_order)))


def exact(path: Path, old: Any, new: Any) -> Iterator[Drift]:
    """Every place where two values differ."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list):
        before, after = _by_name(old), _by_name(new)
        if before and after and [k for k in before if k in after] == [k for k in after if k in before]:
            old, new = before, after
        elif len(old) == len(new):
            old, new = ({f"[{index}]": item for index, item in enumerate(items)} for items in (old, new))
    if isinstance(old or new, dict) and isinstance(new or old, dict) and None in (old, new):
        old, new = old or {}, new or {}
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from exact((*path, key), old.get(key), new.get(key))
    else:
        yield Drift(path, old, new)


def _by_name(items: list[Any]) -> Obj:
    named = {f"[name={item['name']}]": item for item in items if isinstance(item, dict) and "name" in item}
    return named if len(named) == len(items) else {}
