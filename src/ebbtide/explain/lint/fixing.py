"""Which waves to change, and changing those that are written in files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ebbtide.explain.lint.bundles import Bundle, Member, Place, Tool
from ebbtide.explain.lint.order import Gap
from ebbtide.explain.lint.waves import Edge, TooTangled, by_raising, fewest_changes
from ebbtide.model.annotations import WAVE
from ebbtide.model.grouping import grouped
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import text
from ebbtide.plan.cycles import components
from ebbtide.sources.annotating import annotate


@dataclass(frozen=True, slots=True)
class Fix:
    """New waves, for objects in files and for those that something renders."""

    edits: dict[Member, int]
    patches: dict[Member, int]
    fewest: bool = True


def is_editable(member: Member) -> bool:
    """SOPS signs the plain values of a file too, and refuses to decrypt it once one has been added."""
    if text(member.body, "sops.mac"):
        return False
    file = member.origin.file
    return bool(member.origin.line) and not file.endswith(".jsonnet") and os.path.isfile(file)  # noqa: PTH113


def choose(gaps: Sequence[Gap]) -> Fix:
    """Objects that bear on each other get edits alone if that will do, else a patch alone, else both."""
    members = {member.place: member for gap in gaps for member in gap[:2]}
    edges = [(high.place, low.place, size) for high, low, size in gaps]
    values = {place: member.wave for place, member in members.items()}
    in_files = {place for place, member in members.items() if is_editable(member)}
    waves, fewest = dict[Place, int](), True
    for group in _independent(edges):
        if all(values[high] - values[low] >= size for high, low, size in group):
            continue
        places = {place for edge in group for place in edge[:2]}
        try:
            attempts = (fewest_changes(group, values, pins) for pins in (places - in_files, in_files, set()))
            waves |= next(found for found in attempts if found is not None)
        except TooTangled:
            waves |= by_raising(group, values)
            fewest = False
    changed = sorted(waves)
    edits = {members[place]: waves[place] for place in changed if place in in_files}
    return Fix(edits, {members[place]: waves[place] for place in changed if place not in in_files}, fewest)


def _independent(edges: list[Edge[Place]]) -> list[list[Edge[Place]]]:
    leader = components(grouped(pair for high, low, _ in edges for pair in ((high, low), (low, high))))
    return list(grouped((leader[edge[0]], edge) for edge in edges).values())


def write(fix: Fix, root: Bundle) -> tuple[Fix, Bundle]:
    """Write the waves. Gives the fix and the bundle as they now stand in the files."""
    now = annotate(WAVE, [(Manifest(each.body, each.origin), str(wave)) for each, wave in fix.edits.items()])
    successors: dict[Member, Member] = {}

    def renewed(bundle: Bundle, owner: Member | None) -> Bundle:
        new = replace(bundle, owner=owner, members=[])
        for member in bundle.members:
            manifest = now(Manifest(member.body, member.origin))
            origin = owner.origin if owner and bundle.tool is Tool.SET else manifest.origin
            successor = successors[member] = replace(member, body=manifest.body, origin=origin, bundle=new)
            successor.child = member.child and renewed(member.child, successor)
            new.members.append(successor)
        return new

    root = renewed(root, None)
    return replace(fix, edits={successors[member]: wave for member, wave in fix.edits.items()}), root
