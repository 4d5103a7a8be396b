"""Version ranges as Helm and Argo CD read them, through Masterminds/semver. The tests compare with Helm."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_PART = r"(\d{1,19}|[xX*])"
_PATTERN = rf"v?{_PART}(?:\.{_PART})?(?:\.{_PART})?(?:-({_LABELS}))?(?:\+{_LABELS})?"
_VERSION = re.compile(_PATTERN, re.ASCII)
_TERM = re.compile(rf"\s*(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*{_PATTERN}(?:\s*,|\s|$)", re.ASCII)
_SPAN = re.compile(r"([^\s,|]+)\s+-\s+([^\s,|]+)")
_SYNONYMS = {"=>": ">=", "=<": "<=", "~>": "~", "": "="}
_MAX_LENGTH = 512
_RELEASE = ((2, 0),)  # Sorts after every prerelease.


@dataclass(frozen=True, slots=True, order=True)
class _Version:
    numbers: tuple[int, ...]
    prerelease: tuple[tuple[int, Any], ...]


@dataclass(frozen=True, slots=True)
class _Term:
    operator: str
    version: _Version
    given: int  # How many numbers come before the first that is a wildcard or left out.

    def admits(self, other: _Version) -> bool:
        own, given = self.version, self.given
        head, other_head = own.numbers[:given], other.numbers[:given]
        partial = 0 < given < 3
        match self.operator:
            case "=" if given == 3:
                return other == own
            case "!=" if partial:
                prereleases = given == 2 and other.prerelease != own.prerelease
                return other_head != head or prereleases
            case "!=":
                return other != own
            case ">":
                return other_head > head if partial else other > own
            case "<":
                return other < own
            case ">=":
                return other >= own
            case "<=" if given == 0:
                return other.numbers[:2] <= (0, 0)
            case "<=":
                return other_head <= head if partial else other <= own
            case "^":
                fixed = next((place + 1 for place, number in enumerate(head) if number), given or 3)
            case _:
                fixed = 0 if head == (0, 0, 0) else min(given, 2)
        return other >= own and other.numbers[:fixed] == own.numbers[:fixed]


def is_exact(text: str) -> bool:
    """Whether this is a version with all three of its numbers."""
    found = _VERSION.fullmatch(text)
    return found is not None and _read(*found.groups())[1] == 3


def is_range(text: str) -> bool:
    """A bare `1.2` could be one too, but it is more likely the name of a tag or a branch."""
    return _version(text) is None and _alternatives(text) is not None


def highest(wanted: str, candidates: Iterable[str]) -> str | None:
    """The highest candidate in the range. Prereleases count only where the range names one."""
    alternatives = _alternatives(wanted) or []
    matches = [
        (version, candidate)
        for candidate in candidates
        if (version := _version(candidate)) and any(_admit(terms, version) for terms in alternatives)
    ]
    return max(matches)[1] if matches else None


def _admit(terms: list[_Term], version: _Version) -> bool:
    if version.prerelease != _RELEASE and all(term.version.prerelease == _RELEASE for term in terms):
        return False
    return all(term.admits(version) for term in terms)


def _read(major: str, minor: str | None, patch: str | None, prerelease: str | None) -> tuple[_Version, int]:
    numbers = []
    for part in (major, minor, patch):
        if not part or not part.isdigit():
            break
        numbers.append(int(part))
    labels = prerelease.split(".") if prerelease else []
    order = tuple((0, int(label)) if label.isdigit() else (1, label) for label in labels)
    return _Version((*numbers, 0, 0, 0)[:3], order or _RELEASE), len(numbers)


def _version(text: str) -> _Version | None:
    found = _VERSION.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if not found or not all(part.isdigit() for part in found.groups()[:3] if part):
        return None
    return _read(*found.groups())[0]


def _alternatives(text: str) -> list[list[_Term]] | None:
    if len(text) > _MAX_LENGTH:
        return None
    alternatives = []
    for part in _SPAN.sub(r">=\1 <=\2", text).split("||"):
        terms, rest = [], part.strip()
        while found := _TERM.match(rest):
            terms.append(_Term(_SYNONYMS.get(found[1], found[1]), *_read(*found.groups()[1:])))
            rest = rest[found.end() :]
        if rest or not terms:
            return None
        alternatives.append(terms)
    return alternatives
