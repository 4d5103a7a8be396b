"""The workloads that are copies of one controller, so that any of them is enough."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.attribution import Attribution, Attributions
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import program_in

_SIDECAR = re.compile(r"exporter|proxy|reloader")
# The names of settings that give a controller some objects and not others.
_WATCHED = re.compile(r"watch(ed)?[_-]?namespaces?$|namespaces?[_-]to[_-]watch$", re.IGNORECASE)
_SCOPE = re.compile(rf"{_WATCHED.pattern}|^-+namespaces?$|class$|selector$|shard", re.IGNORECASE)


class _Program(NamedTuple):
    """What a workload runs, and on which objects. An upgrade may change its other flags and its sidecars."""

    words: tuple[str, ...]
    scope: frozenset[tuple[str, str]]

    def may_watch(self, namespace: str) -> bool:
        listed = [re.split(r"[, ]+", value) for name, value in self.scope if _WATCHED.search(name)]
        sure = (names for names in listed if all(re.fullmatch(r"[a-z0-9-]+", each) for each in names))
        return not namespace or all(namespace in names or "all" in names for names in sure)


def copies_of_controllers(index: ObjectIndex, ref: Ref, found: Attribution) -> Iterator[list[Ref]]:
    """For each program among the likeliest: all who run it, whether or not they lead at present."""
    able = [each for table in index.memoised(Attributions).able(ref, found.marks) for each in table.values()]
    running = grouped((_program(index, each.workload), each) for each in able)
    likeliest = grouped((_program(index, each.workload), each) for each in found.likely)
    for program in [each for each in likeliest if each.may_watch(ref.namespace)] or likeliest:
        least = min(each.standing for each in likeliest[program])
        yield [each.workload for each in running[program] if each.standing >= least]


def _program(index: ObjectIndex, workload: Ref) -> _Program:
    containers = tables(index.templates[workload], "spec.containers")
    main = [each for each in containers if not _SIDECAR.search(program_in(text(each, "image")))]
    words, scope = list[str](), set[tuple[str, str]]()
    for container in main or containers:
        words.append(program_in(text(container, "image")))
        for name, value in _settings(container, workload.namespace):
            if not name:
                words.append(value)
            elif value and _SCOPE.search(name):
                scope.add((name, value))
    return _Program(tuple(words), frozenset(scope))


def _settings(container: Obj, namespace: str) -> Iterator[tuple[str, str]]:
    """Each variable and flag with its value. A word of the command itself has no name."""
    variables: dict[str, str] = {}

    def expanded(value: str) -> str:
        return re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), value)

    for each in tables(container, "env"):
        own = text(each, "valueFrom.fieldRef.fieldPath") == "metadata.namespace"
        value = expanded(text(each, "value")) or str(each.get("valueFrom") or "")
        variables[text(each, "name")] = namespace if own else value
    yield from variables.items()
    flag = ""  # One whose value may be the next word.
    for word in map(expanded, (*texts(container, "command"), *texts(container, "args"))):
        name, joined, value = word.partition("=") if word.startswith("-") else (flag, "=", word)
        flag = "" if joined else name
        yield name, value
