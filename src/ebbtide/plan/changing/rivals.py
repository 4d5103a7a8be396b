"""Whether admission refuses a new object only because an old one, which is to be pruned, still exists."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Kind, Ref

# The API server puts the first wording before a webhook's message, and the second before a policy's.
_DENIED = re.compile(r"denied (?:the )?request(?::| without explanation)?")
_CLASH = re.compile(
    r"already|duplicat|unique|conflict|overlap|collid|collision|clash|singleton|in use|taken|another"
    r"|(?<!not )\bexists?\b|existing"
    r"|only (?:one|a single)|at most one|more than one|\bone \w+ (?:per|for each)",
    re.IGNORECASE,
)
_NAMING_RULE = re.compile(r"must be (?:named|called)|name must|name (?:has|needs) to", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z0-9](?:[-.A-Za-z0-9]*[A-Za-z0-9])?")
_MOST_CANDIDATES = 3  # Each costs dry runs.
_COMMON = 20  # A value that more old objects than this share tells none of them apart.


class Probes(NamedTuple):
    """What the server objected to in three dry runs of a creation. None is a pass."""

    as_old: ApiError | None  # The new manifest under the old name, which most such rules take for no clash.
    as_neither: ApiError | None  # The new manifest under a name very like the old one.
    old_itself: ApiError | None  # The old object under its own name.


def denial(error: ApiError | None) -> str | None:
    """The words of the webhook or policy that denied a request, if one did."""
    match = _DENIED.search(error.message) if error else None
    return match.string[match.end() :].strip() if match else None


def speaks_of_a_clash(error: ApiError | None) -> bool:
    return bool(_CLASH.search(denial(error) or ""))


def is_malformed(error: ApiError) -> bool:
    """Whether the object is at fault in itself, leaving aside what it needs or competes for."""
    if denial(error) is not None:
        return not speaks_of_a_clash(error)
    return error.code in (400, 422) and "allocated" not in error.message


def lookalike(name: str) -> str:
    """Another name, which a rule on the form of names is likely to treat as it does this one."""
    places = [index for index, each in enumerate(name) if each.isalnum()] or [0]
    at = places[len(places) // 2]
    first, second = "01" if name[at].isdigit() else "xy"
    return f"{name[:at]}{second if name[at] == first else first}{name[at + 1 :]}"


class Candidates:
    """The objects that an app prunes, indexed to find those that a new object may be taking the place of."""

    def __init__(self, pruned: Mapping[Ref, Obj], discovery: Discovery) -> None:
        self.objects, self._discovery = pruned, discovery
        self._by_name: dict[str, list[Ref]] = defaultdict(list)
        self._by_kind: dict[Kind, list[Ref]] = defaultdict(list)
        self._by_value: dict[tuple[Kind, str, str], list[Ref]] = defaultdict(list)
        for ref, obj in sorted(pruned.items()):
            self._by_name[ref.name].append(ref)
            self._by_kind[ref.kind].append(ref)
            for path, value in _values(obj):
                self._by_value[ref.kind, path, value].append(ref)

    def like(self, new: Ref, body: Obj, error: ApiError) -> list[Ref]:
        """The likeliest few of the same kind: those that the error names, then those with most in common."""
        alike: Counter[Ref] = Counter()
        for path, value in _values(body):
            sharing = self._by_value.get((new.kind, path, value), [])
            alike.update(sharing if len(sharing) <= _COMMON else ())
        ranked = (
            *(ref for ref in self.named_in(error, new, body) if ref.kind == new.kind),
            *sorted(alike, key=lambda ref: (-alike[ref], ref.namespace != new.namespace, ref)),
            *self._by_kind.get(new.kind, [])[:_MOST_CANDIDATES],
        )
        return list(dict.fromkeys(ranked))[:_MOST_CANDIDATES]

    def named_in(self, error: ApiError | None, new: Ref, body: Obj) -> list[Ref]:
        """A name that the new manifest has too may be a quotation of that, so it needs its kind before it."""
        words = _WORD.findall(denial(error) or "")
        quotable = {new.name, new.namespace, *(value for _, value in _values(body))}
        found = []
        for index, word in enumerate(words):
            for ref in self._by_name.get(word, ()):
                before = words[max(index - 2, 0) : index] if word in quotable else words
                labelled = not self._spellings(ref.kind).isdisjoint(map(str.lower, before))
                if labelled or (ref.kind == new.kind and word not in quotable):
                    found.append(ref)
        return list(dict.fromkeys(found))

    def blamed(self, error: ApiError, new: Ref, body: Obj) -> list[Ref]:
        """Those that the error says are in the way. Config of another kind was read without its data."""
        named = self.named_in(error, new, body) if speaks_of_a_clash(error) else []
        return [ref for ref in named if ref.kind == new.kind or ref.kind not in kinds.CONFIG]

    def in_the_way(self, new: Ref, body: Obj, error: ApiError, old: Ref, probes: Probes) -> list[Ref]:
        """What must go for the new object to be admitted, as far as the probes of one old object show."""
        if probes.as_neither is None or _NAMING_RULE.search(denial(error) or ""):
            return []  # Admission objects to the name.
        if probes.as_old is None:
            return [old]
        if not speaks_of_a_clash(probes.as_old):
            return []  # Something else is wrong with it too.
        blamed = self.blamed(probes.as_old, new, body)
        if probes.old_itself is None:  # The rule lets an object clash with itself, so others are in the way.
            both = [*self.blamed(error, new, body), *blamed]
            return list(dict.fromkeys(both)) if set(blamed) - {old} else []
        renamed = set(_values(body)) <= set(_values(self.objects[old]))
        return [old] if speaks_of_a_clash(probes.old_itself) and (old in blamed or renamed) else []

    def _spellings(self, kind: Kind) -> set[str]:
        resource = self._discovery.find(kind)
        return {kind.name.lower(), *((resource.plural, *resource.short_names) if resource else ())}


def _values(obj: Obj) -> Iterator[tuple[str, str]]:
    """Each scalar that the object asks for, with its path."""
    pending: list[tuple[str, Any]] = [
        (key, value) for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata", "status")
    ]
    for path, value in pending:
        if isinstance(value, dict):
            pending += [(f"{path}.{key}", each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(path, each) for each in value]
        else:
            yield path, str(value)
