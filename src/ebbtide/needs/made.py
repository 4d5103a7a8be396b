"""What a controller has made for a custom resource, without giving it an owner reference.

Referring to a resource is not enough, since its users do that too. The object must also have been written by
that resource's own controller.
"""

import re
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, dig, kind_of, labels_of, owner_uids, table, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.writers import (
    KUBERNETES,
    authors,
    finalizer_writer,
    is_tool,
    may_be_controller,
    status_writers,
)
from ebbtide.needs import references
from ebbtide.needs.controllers import Controllers, Standing
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.marks import Marks, bears, is_telling, runs_of_parts, spells, squashed
from ebbtide.needs.pods import program_names

# What holds data is never taken on such evidence.
_NEVER = kinds.HOLDING_DATA | kinds.EVENTS | kinds.REGISTRATIONS | {kinds.LEASE, kinds.NODE}
_POLICY = re.compile(r"(deletion|reclaim|retention)policy", re.IGNORECASE)
_LONGEST_NAME = 253


class Link(IntEnum):
    """How an object points to what it was made for, weakest first."""

    REFERS = auto()
    REFERS_TO_RECONCILED = auto()  # Rather than to mere settings, such as a class.
    NAMED_AFTER = auto()  # The resource's own name is part of the object's.
    NAMED = auto()  # The resource gives the object's name, or is its `app.kubernetes.io/instance`.
    STATED = auto()  # By a UID, a label, the resource's status or a declared rule.


def made_for(index: ObjectIndex) -> dict[Ref, list[Ref]]:
    """Each such object, and the custom resources that it has the strongest link to."""
    candidates = [ref for ref, obj in index.of(*index.by_kind) if may_be_made(ref, obj)]
    if not candidates or all(kind.built_in for kind in index.by_kind):
        return {}
    search = index.memoised(Makers)
    return {ref: found for ref in candidates if (found := search.of(ref))}


def may_be_made(ref: Ref, obj: Obj) -> bool:
    """Whether the object has no owner, and only programs other than Kubernetes have written it."""
    if ref.kind in _NEVER or is_backup(ref.kind) or owner_uids(obj):
        return False
    names = authors(obj) - KUBERNETES
    return bool(names) and all(map(may_be_controller, names))


def is_backup(kind: Kind) -> bool:
    """Such an object has no owner so as to outlast what it is of, and its finalizer may destroy data."""
    return not kind.built_in and kind.name.endswith(("Archive", "Backup", "Dump", "Snapshot"))


def is_retained(obj: Obj) -> bool:
    """Whether its spec says, as a volume's does, that it outlasts what it was made for."""
    return any(
        _POLICY.search(field) and str(value).lower() in ("keep", "orphan", "retain")
        for field, value in table(obj, "spec").items()
    )


def within_name(ref: Ref) -> Iterator[tuple[str, str]]:
    """The namespace and name of each resource that the object may be named after. `*` is any namespace."""
    yield from ((ref.namespace or "*", name) for name in runs_of_parts(ref.name))
    # What is made in another namespace is often called NAMESPACE-NAME.
    yield from ((ref.name[:at], ref.name[at + 1 :]) for at, letter in enumerate(ref.name) if letter == "-")


def tags_of(obj: Obj) -> Iterator[tuple[str, str]]:
    """The labels and annotations whose values could be names, perhaps after a namespace and a slash."""
    for key, value in (*labels_of(obj).items(), *table(obj, "metadata.annotations").items()):
        if isinstance(value, str) and len(value) <= _LONGEST_NAME:
            yield key, value


def uids_in(obj: Obj) -> Iterator[str]:
    """The UIDs that the object's spec gives in references, as a volume's does for its claim."""
    return (text(value, "uid") for value in table(obj, "spec").values() if text(value, "uid"))


def names_in_status(obj: Obj) -> set[str]:
    """An Application's status names what it deploys, which its tracking annotation shows better."""
    status = None if kind_of(obj) == kinds.APPLICATION else obj.get("status")
    return {value.rpartition("/")[2] for value in _strings(status)}


class Makers:
    """Get it by `index.memoised(Makers)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index, self._links = index, index.memoised(references.links)
        custom = [*index.of(*(kind for kind in index.by_kind if not kind.built_in))]
        self._by_name = grouped(
            ((place, ref.name), ref) for ref, _ in custom for place in {ref.namespace, "*"}
        )
        self._in_status = {ref: names_in_status(obj) for ref, obj in custom}
        self._by_status = grouped(
            ((place, name), ref)
            for ref, names in self._in_status.items()
            for name in names
            for place in {ref.namespace, ""}
        )
        self._naming = grouped((target, ref) for ref, _ in custom for target in self._links.get(ref, ()))
        self._programs: dict[tuple[Kind, str], set[str]] = {}

    def of(self, ref: Ref, writers: set[str] | None = None) -> list[Ref]:
        """What the object was made for by its authors, or by those `writers`."""
        names = authors(self._index.objects[ref]) - KUBERNETES if writers is None else writers
        found: dict[Ref, tuple[Link, int]] = {}
        for maker, link in self._candidates(ref):
            if (
                maker != ref
                and not (maker.kind.built_in or _leaves_all_behind(self._index.objects[maker]))
                and all(self._fits(ref, maker, link, n) for n in names)
            ):
                # Of `db` and `db-prod`, `db-prod-backup` is named after the second.
                weight = link, len(maker.name) if link is Link.NAMED_AFTER else 0
                found[maker] = max(found.get(maker, weight), weight)
        best = max(found.values(), default=None)
        return sorted(maker for maker, weight in found.items() if weight == best)

    def _candidates(self, ref: Ref) -> Iterator[tuple[Ref, Link]]:
        index, obj = self._index, self._index.objects[ref]
        if maker := index.makers.get(ref):
            yield maker, Link.STATED
        yield from ((index.by_uid[uid], Link.STATED) for uid in uids_in(obj) if uid in index.by_uid)
        tags = [*tags_of(obj)]
        places = {"", ref.namespace or "*", *(part for _, value in tags for part in value.split("/"))}
        for key, value in tags:
            for maker in self._called(value.rpartition("/")[2], places):
                if spells(key, maker.kind.name) or key == f"{maker.kind.group}/name":
                    yield maker, Link.STATED
                elif key == "app.kubernetes.io/instance" and maker.name in runs_of_parts(ref.name):
                    yield maker, Link.NAMED
        yield from ((maker, Link.NAMED) for maker in self._by_status.get(ref[1:], ()))
        yield from ((maker, Link.NAMED) for maker in self._naming.get(ref, ()))
        for place, name in within_name(ref):
            yield from (
                (maker, Link.NAMED_AFTER)
                for maker in self._called(name, {"", place})
                if maker.kind != ref.kind
            )
        for target in self._links.get(ref, ()):
            reconciled = target in index.objects and self._writers(target)
            if reconciled and ref.name in self._in_status.get(target, ()):
                yield target, Link.STATED
            yield target, Link.REFERS_TO_RECONCILED if reconciled else Link.REFERS

    def _called(self, name: str, places: set[str]) -> list[Ref]:
        if ("*", name) not in self._by_name:
            return []
        return [ref for place in places for ref in self._by_name.get((place, name), ())]

    def _fits(self, ref: Ref, maker: Ref, link: Link, author: str) -> bool:
        """Whether the author of an object with that link to a resource is the resource's controller."""
        kin = references.kinship(ref.kind, maker.kind) > 1
        if is_tool(author):  # A deployment tool writes for many resources, whatever their names.
            return author in self._writers(maker) and (kin or link is Link.STATED)
        if self._index.makers.get(ref) == maker or _is_named_for(author, maker.kind):
            return True
        if link is Link.REFERS:  # As a volume is bound to its claim.
            return kin and not ref.namespace and bool(maker.namespace)
        if not (is_telling(author) or kin or (ref.kind.built_in and link >= Link.NAMED)):
            return False
        programs = self._programs_of(maker)
        return (
            author in self._writers(maker)
            or author.lower() in programs
            or bears(author, programs)
            or bool(Marks(maker.kind, "", (maker.kind.group,)).echoed_by(author))
        )

    def _writers(self, resource: Ref) -> set[str]:
        """The field managers of a resource's finalizers and status."""
        obj = self._index.objects[resource]
        return {*(finalizer_writer(obj, each) for each in added_finalizers(obj)), *status_writers(obj)} - {""}

    def _programs_of(self, resource: Ref) -> set[str]:
        """What the field managers of the resource's candidate controllers may be called."""
        found: set[str] = set()
        halves = self._index.memoised(Controllers).halves(*resource[:2])
        for place, half in zip(("", resource.namespace), halves, strict=True):
            if (resource.kind, place) not in self._programs and half:
                named = (each.workload for each in half if each.standing is Standing.NAMED)
                self._programs[resource.kind, place] = {
                    name for ref in named for name in program_names(ref, self._index.templates[ref])
                }
            found |= self._programs.get((resource.kind, place), set())
        return found


def _is_named_for(author: str, kind: Kind) -> bool:
    """As `cron-tab-controller` is for CronTab."""
    return squashed(author).removesuffix("controller").removesuffix(
        "operator"
    ) == kind.name.lower() and is_telling(author)


def _leaves_all_behind(resource: Obj) -> bool:
    return dig(resource, "spec.prune") is False or text(resource, "spec.deletionPolicy").lower() == "orphan"


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
