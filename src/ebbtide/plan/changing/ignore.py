"""Declared `ignoreDifferences`: fields whose live value stands."""

import copy
from collections.abc import Sequence
from typing import Any

from ebbtide.model.objects import Obj, pointer_path, text
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.needs.index import fits
from ebbtide.plan.changing.fields import has_key, item_key, scaled_or_owned_by


def with_live_values(
    body: Obj, ref: Ref, live: Obj, rules: Sequence[Rule], paths: Sequence[list[str | int]]
) -> Obj:
    """The body, agreeing with the live object wherever a rule or a path says to ignore a difference."""
    body = copy.deepcopy(body) if paths else body
    for path in paths:
        _copy_at(body, live, list(map(str, path)))
    for rule in rules:
        if rule.ignore_differences and fits(rule.objects, ref, body):
            body = copy.deepcopy(body)
            for pointer in rule.ignore_differences.json_pointers:
                parts = pointer_path(pointer)
                _copy_at(body, live, parts)
            _copy_owned(
                body, live, scaled_or_owned_by(live, set(rule.ignore_differences.managed_fields_managers))
            )
    return body


def _copy_at(wanted: Any, live: Any, parts: list[str], listed: bool = False) -> None:
    if not parts:
        return
    key: Any = parts[0]
    if isinstance(wanted, list) and key.isdigit() and int(key) < len(wanted):
        key, items = int(key), live if isinstance(live, list) else []
        # An injected container may have moved the others along.
        name = text(wanted[key], "name")
        theirs = (
            next((each for each in items if text(each, "name") == name), None)
            if name
            else next(iter(items[key:]), None)
        )
    # A list may be replaced as a whole, which would take along even a field that the body does not set.
    elif isinstance(wanted, dict) and (key in wanted or (listed and len(parts) == 1)):
        theirs = live.get(key) if isinstance(live, dict) else None
    else:
        return
    if len(parts) > 1:
        _copy_at(wanted[key], theirs, parts[1:], listed or isinstance(wanted, list))
    elif theirs is not None:
        wanted[key] = copy.deepcopy(theirs)
    elif isinstance(wanted, dict):
        wanted.pop(key, None)


def _copy_owned(wanted: Any, live: Any, fields: Obj) -> None:
    for member, below in fields.items():
        if member[0] == "f" and isinstance(wanted, dict) and isinstance(live, dict):
            if below:
                _copy_owned(wanted.get(member[2:]), live.get(member[2:]), below)
            else:
                _copy_at(wanted, live, [member[2:]])
        elif member[0] == "k" and isinstance(wanted, list) and isinstance(live, list):
            ours, theirs = (
                next((i for i in items if has_key(i, item_key(member))), None) for items in (wanted, live)
            )
            _copy_owned(ours, theirs, below)
