"""Telling when a generator has gone from some results to none, across restarts. Pure."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from ebbtide.model.objects import Obj, annotation

# The controller keeps this on a set. Argo CD's CRD would drop a field of Ebbtide's from the status.
FINGERPRINTS = "ebbtide.dev/generator-fingerprints"

_MOST_RECORDED = 2000  # An empty run past this many counts as new each time, which only asks more often.


def fingerprint(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:10]


@dataclass(frozen=True)
class Silences:
    """The runs of generators that gave nothing in one pass. A matrix runs its second child many times."""

    # By the fingerprint of each entry of spec.generators, and then of each empty run in it, that run's place.
    by_entry: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def places(self) -> list[str]:
        return sorted({place for runs in self.by_entry.values() for place in runs.values()})

    def recorded(self, appset: Obj, *, judged: bool) -> str:
        """The next value of the annotation. A run stays new until the losses it caused have been `judged`."""
        empty = {run for runs in self.by_entry.values() for run in runs}
        if not judged:
            empty &= _record_of(appset).get("empty", set())
        return (
            f"generators={','.join(sorted(self.by_entry))} empty={','.join(sorted(empty)[:_MOST_RECORDED])}"
        )

    def are_new_to(self, appset: Obj) -> bool:
        """Whether a generator that nobody has edited is empty, and was not when the set was last recorded."""
        earlier = _record_of(appset)
        # With no record, nothing shows that a generator was edited, or that it was empty before.
        unedited, empty = earlier.get("generators", self.by_entry), earlier.get("empty", set())
        return any(runs.keys() - empty for entry, runs in self.by_entry.items() if entry in unedited)


def _record_of(appset: Obj) -> dict[str, set[str]]:
    parts = (part.partition("=") for part in annotation(appset, FINGERPRINTS).split())
    return {key: set(values.split(",")) for key, _, values in parts}
