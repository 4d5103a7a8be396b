"""Sync options: Argo CD's and Ebbtide's own, on an app or on one object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from ebbtide.model.objects import Obj, annotation

SYNC_OPTIONS = "argocd.argoproj.io/sync-options"

_SWITCH = ("true", "false")
VALUES: Mapping[str, tuple[str, ...]] = {
    "AllowDataLoss": _SWITCH,
    "AllowStranding": _SWITCH,
    "ApplyOutOfSyncOnly": _SWITCH,
    "ClientSideApplyMigration": _SWITCH,
    "ConfigGC": _SWITCH,
    "ConfigGCKeepHistory": _SWITCH,
    "CreateNamespace": _SWITCH,
    "Delete": (*_SWITCH, "confirm"),
    "DeleteCRDs": _SWITCH,
    "FailOnSharedResource": _SWITCH,
    "Force": _SWITCH,
    "Prune": (*_SWITCH, "confirm"),
    "PruneLast": _SWITCH,
    "PrunePropagationPolicy": ("foreground", "background", "orphan"),
    "Purge": _SWITCH,
    "Recreate": _SWITCH,
    "Replace": _SWITCH,
    "RespectIgnoreDifferences": _SWITCH,
    "ServerSideApply": _SWITCH,
    "SkipDryRunOnMissingResource": _SWITCH,
    "SkipHooks": _SWITCH,
    "TakeOver": _SWITCH,
    "Validate": _SWITCH,
}
_NAMES = {name.lower(): name for name in VALUES}

# A typo in one of these must not cost an object, so it reads as the value that keeps the most.
_SAFE = {
    "Delete": "false",
    "Prune": "false",
    "ConfigGC": "false",
    "ConfigGCKeepHistory": "true",
    "PrunePropagationPolicy": "orphan",
}


@dataclass(frozen=True, slots=True)
class Options:
    """Parsed options, with a complaint for each item that could not be taken as written."""

    values: Mapping[str, str] = field(default_factory=dict)
    complaints: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # The complaints, without the safe values that Ebbtide takes instead.

    @classmethod
    def parse(cls, items: Iterable[str]) -> "Options":
        """Read `Name=value` items, each possibly a comma list, in any letter case. The last one wins."""
        values: dict[str, str] = {}
        complaints, faults = [], []
        for item in filter(None, (part.strip() for listed in items for part in listed.split(","))):
            written, _, value = (part.strip() for part in item.partition("="))
            name, value = _NAMES.get(written.lower(), ""), value.lower()
            if name and value in VALUES[name]:
                values[name] = value
                continue
            if name:
                complaint = f"sync option {item!r} needs one of the values {', '.join(VALUES[name])}"
            else:
                name = nearest(written, VALUES)
                complaint = f"unknown sync option {item!r}" + (f"; did you mean {name}?" if name else "")
            faults.append(complaint)
            if name in _SAFE:
                values[name] = _SAFE[name]
                complaint += f" (taken as {name}={_SAFE[name]}, to be safe)"
            complaints.append(complaint)
        return cls(values, tuple(complaints), tuple(faults))

    @classmethod
    def of(cls, obj: Obj) -> "Options":
        return _annotated(annotation(obj, SYNC_OPTIONS))

    def over(self, base: "Options") -> "Options":
        """These options, with `base` filling in what they leave unsaid."""
        return Options({**base.values, **self.values}) if self.values else base

    def get(self, name: str) -> str:
        return self.values.get(name, "")

    def on(self, name: str) -> bool:
        return self.values.get(name) == "true"

    def off(self, name: str) -> bool:
        return self.values.get(name) == "false"

    def spelt(self) -> list[str]:
        return [f"{name}={value}" for name, value in sorted(self.values.items())]


@lru_cache(maxsize=256)
def _annotated(value: str) -> Options:
    return Options.parse([value])


def nearest(word: str, known: Iterable[str]) -> str:
    """The known word that `word` is probably a misspelling of, or the empty string."""
    from difflib import get_close_matches  # Only typos pay for the import.

    by_lower = {name.lower(): name for name in known}
    return next((by_lower[match] for match in get_close_matches(word.lower(), by_lower, n=1)), "")
