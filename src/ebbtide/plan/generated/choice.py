"""Deciding, for each generated value, between its live value and a new one."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.objects import Obj, text
from ebbtide.model.refs import Ref
from ebbtide.plan.changing import fields
from ebbtide.plan.generated.copies import held_by, plain, substituted
from ebbtide.plan.generated.pieces import PEM
from ebbtide.plan.generated.values import Value

_NOT_TEXT = re.compile("[\ud800-\udfff]")  # What bytes that are not UTF-8 were decoded to.


class Choice:
    """A Secret's live value is the authority, and copies of it elsewhere follow."""

    def __init__(
        self, app: App, values: list[Value], live: Mapping[Ref, Obj], rotating: Set[Ref], unfinished: bool
    ) -> None:
        self._rotating, self._unfinished = rotating, unfinished
        # Both maps are by fresh value. Where live copies disagree, the one written last counts.
        self._in_secrets: dict[str, str] = {}
        self._elsewhere: dict[str, str] = {}
        for value in sorted(values, key=lambda each: written_at(live.get(each.ref))):
            if value.ref in live and _may_copy_from(app, value.ref, live[value.ref]):
                known = self._in_secrets if value.ref.kind == kinds.SECRET else self._elsewhere
                known |= {fresh: found for fresh, found in _pairs([value]) if found}
        self._renewed = self._to_renew(values)

    def _to_renew(self, values: list[Value]) -> set[str]:
        """The fresh values that replace every live copy."""
        secret = [value for value in values if value.ref.kind == kinds.SECRET]
        # A random name is a new object, so whatever refers to it must have the new name too.
        named = [value for value in values if value.path == ("metadata", "name")]
        asked = [value for value in secret if value.ref in self._rotating]
        renewed = {fresh for fresh, _ in _pairs([*named, *asked])}
        held = {fresh for fresh, found in _pairs(secret) if found}
        renewed |= {fresh for fresh, _ in _pairs(secret) if fresh not in held and not held_by(fresh, held)}
        pems: dict[str, str] = {}
        for fresh, found in _pairs(values):
            if PEM.fullmatch(fresh):
                pems[fresh] = self._in_secrets.get(fresh) or pems.get(fresh) or found
        if pems:
            from ebbtide.plan.generated.certificates import to_renew  # The X.509 library is slow to import.

            renewed |= to_renew(pems, renewed, verify=self._unfinished)
        return renewed | {fresh for fresh, _ in _pairs(values) if held_by(fresh, renewed)}

    def of(self, value: Value, *, own: bool = True) -> Any:
        """What the field is to hold. Without `own`, its own live value is out of date."""
        if not value.pieces:  # A number, whose copies cannot be told.
            keeps = own and value.live is not None and value.ref not in self._rotating
            return value.live if keeps else value.fresh
        pairs = zip(value.pieces, value.found, strict=True)
        return value.written([self._piece(value, piece, found if own else "") for piece, found in pairs])

    def _piece(self, value: Value, piece: str, found: str) -> str:
        escape = value.escapes.get(piece, str)

        def copies(known: dict[str, str]) -> dict[str, str]:
            kept = {fresh: known[fresh] for fresh in held_by(piece, known) if fresh not in self._renewed}
            return {
                fresh: live for fresh, live in kept.items() if value.is_base64 or not _NOT_TEXT.search(live)
            }

        if plain(piece) in self._renewed:
            return substituted(piece, copies(self._in_secrets), escape)
        if found and value.ref.kind == kinds.SECRET and not self._unfinished:
            return found
        copied = copies(self._in_secrets)
        if found and all(held_by(found, [live]) for live in copied.values()):
            return found
        return substituted(piece, copied or (copies(self._elsewhere) if value.live is None else {}), escape)


def written_at(live: Obj | None) -> str:
    """When Ebbtide last changed the object, as text that sorts by time."""
    entries = fields.entries(live or {})
    return max((text(each, "time") for each in entries if each.get("manager") == fields.MANAGER), default="")


def _pairs(values: Iterable[Value]) -> Iterator[tuple[str, str]]:
    """Each random piece, with its live one or the empty string."""
    for value in values:
        yield from zip(map(plain, value.pieces), map(plain, value.found), strict=True)


def _may_copy_from(app: App, ref: Ref, live: Obj) -> bool:
    """A repository must not read the cluster by naming another's Secret and rendering a copy of it."""
    return not app.policy.instance or app.policy.tracking.owner(ref, live) == app.instance
