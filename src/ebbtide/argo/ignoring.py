"""Entries of ignoreDifferences and ignoreResourceUpdates: which fields of which objects do not count."""

import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ebbtide.model import globs
from ebbtide.model.objects import Obj, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Ignore, Match, Rule

FieldPath = Sequence[str | int]

IGNORE_SHAPE = {"jsonPointers": [str], "jqPathExpressions": [str], "managedFieldsManagers": [str]}


@dataclass(frozen=True, slots=True)
class Ignored:
    """`group` and `kind` are globs. `name` and `namespace` are exact, or empty for any."""

    group: str
    kind: str
    name: str
    namespace: str
    pointers: tuple[str, ...]
    expressions: tuple[str, ...]
    managers: tuple[str, ...]

    @classmethod
    def of(cls, entry: Obj) -> "Ignored":
        def items(key: str) -> tuple[str, ...]:
            return tuple(filter(None, map(str.strip, texts(entry, key))))

        group, kind, name, namespace = (
            text(entry, key).strip() for key in ("group", "kind", "name", "namespace")
        )
        pointers = tuple(pointer for pointer in items("jsonPointers") if pointer.startswith("/"))
        expressions, managers = items("jqPathExpressions"), items("managedFieldsManagers")
        return cls(group, kind, name, namespace, pointers, expressions, managers)

    def covers(self, ref: Ref) -> bool:
        """Letter case aside, as in the rules that the planner reads."""
        return (
            globs.matches(self.kind.lower(), ref.kind.name.lower())
            and globs.matches(self.group.lower(), ref.kind.group)
            and self.name in ("", ref.name)
            and self.namespace in ("", ref.namespace)
        )

    def rules(self) -> list[Rule]:
        if not (self.pointers or self.managers):
            return []
        name, namespace = glob.escape(self.name) or "*", glob.escape(self.namespace) or "*"
        return [
            Rule(Match(kind, group, name, namespace), ignore_differences=Ignore(self.pointers, self.managers))
            for group in globs.as_fnmatch(self.group)
            for kind in globs.as_fnmatch(self.kind)
        ]


def bad_pointers(entry: Obj, path: str) -> list[str]:
    return [
        f"{path}: the JSON pointer {pointer!r} ignores nothing, as it does not start with /"
        for pointer in texts(entry, "jsonPointers")
        if not pointer.strip().startswith("/")
    ]


def without(value: Any, paths: Iterable[FieldPath]) -> Any:
    """The value less what the paths lead to, sharing with it all that they leave alone."""
    if not isinstance(value, dict | list):
        return value
    below: dict[str, list[FieldPath]] = {}
    for path in filter(None, paths):
        below.setdefault(str(path[0]), []).append(path[1:])
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        rest = below.get(str(key))
        if rest is None or (all(rest) and ((item := without(item, rest)) != {} or isinstance(value, list))):
            kept[key] = item
    return kept if isinstance(value, dict) else list(kept.values())
