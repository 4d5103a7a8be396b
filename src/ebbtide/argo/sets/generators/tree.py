"""A set's generators as a tree: checking it, and running one entry of it."""

from collections.abc import Iterator
from typing import Any

from ebbtide.argo.sets.generators.base import Job, within_limit
from ebbtide.argo.sets.generators.table import GENERATORS, UNSUPPORTED
from ebbtide.argo.sets.templates.application import TEMPLATE_SHAPE, is_placeholder
from ebbtide.argo.sets.templates.parameters import copied, flat
from ebbtide.argo.sets.templates.renderer import SetError
from ebbtide.argo.shapes import misfits, unknown
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, number, table, tables
from ebbtide.model.options import nearest
from ebbtide.model.selectors import SELECTOR_SHAPE, selector_problems, selects
from ebbtide.sources.remote.sharing import in_thread

_DEEPEST = 2  # A matrix or merge may hold another, and that one only plain generators.


def children(parent: Obj, where: str) -> list[tuple[Obj, str]]:
    return [(entry, f"{where}.generators[{n}]") for n, entry in enumerate(tables(parent, "generators"))]


def top_level(spec: Obj) -> Iterator[tuple[Obj, str]]:
    """An entry for each generator. Those that share one entry also share its selector."""
    for entry, where in children(spec, "spec"):
        names = _names(entry)
        for name in names:
            yield {key: value for key, value in entry.items() if key == name or key not in names}, where


def own_template(entry: Obj, where: str) -> tuple[Obj, str]:
    (name,) = _names(entry)
    return table(entry[name], "template"), f"{where}.{name}.template"


def walk(parent: Obj) -> Iterator[tuple[str, Obj]]:
    """The name and fields of every generator, at any depth, even in a set that has problems."""
    for entry in tables(parent, "generators"):
        for name in _names(entry):
            yield name, table(entry, name)
            yield from walk(table(entry, name))


def poll_seconds(spec: Obj) -> float | None:
    usual = [(fields, GENERATORS[name].poll_seconds) for name, fields in walk(spec)]
    wanted = [number(fields, "requeueAfterSeconds", int(each)) for fields, each in usual if each]
    return min((float(each) for each in wanted if each > 0), default=None)


def check(spec: Obj) -> tuple[list[str], list[str]]:
    """The problems and the warnings."""
    if spec.get("generators") is None:
        return ["spec.generators is required"], []
    warnings: list[str] = []
    problems = misfits(spec["generators"], [dict], "spec.generators").all or [
        problem for entry, where in children(spec, "spec") for problem in _problems(entry, where, 0, warnings)
    ]
    return problems, warnings


async def parameters(entry: Obj, where: str, job: Job) -> list[Obj]:
    (name,) = _names(entry)
    fields, inner = entry[name], f"{where}.{name}"
    try:
        found = await GENERATORS[name].produce(fields, inner, job)
    except SetError:
        raise
    except EbbtideError as error:
        raise SetError(f"{inner}: {error}") from None
    within_limit(len(found), inner)
    if not fields.get("flatList"):  # There, each cluster has had its values.
        found = await job.with_values(fields, inner, found)
    if job.in_merge and "generators" not in fields:  # A merge changes what it is given.
        found = list(map(copied, found))
    kept = await in_thread(_selected, entry["selector"], found) if entry.get("selector") else found
    # A matrix or merge that had nothing to select from is empty because a child is, which answers for it.
    if not kept and (found or "generators" not in fields) and _may_be_empty_by_accident(name, entry, job):
        job.empty_runs.append((inner, fields))
    return kept


def led_by_pull_requests(entry: Obj, where: str) -> Iterator[str]:
    """The places of the generators that run once for each pull request, and whose results it decides."""
    (name,) = _names(entry)
    inside = children(entry[name], f"{where}.{name}")
    if name == "matrix" and _has_pull_requests(inside[0][0]):
        yield inside[1][1]
    for child in inside:
        yield from led_by_pull_requests(*child)


def _may_be_empty_by_accident(name: str, entry: Obj, job: Job) -> bool:
    """The last pull request does close, and a list is what the spec says, unless a matrix fills it in."""
    return not _has_pull_requests(entry) and (name != "list" or job.in_second_child)


def _has_pull_requests(entry: Obj) -> bool:
    return "pullRequest" in dict(walk({"generators": [entry]}))


def _names(entry: Obj) -> list[str]:
    return [name for name in GENERATORS if entry.get(name) is not None]


def _problems(entry: Obj, where: str, depth: int, warnings: list[str]) -> Iterator[str]:
    strange = [key for key in entry if key not in GENERATORS and key != "selector" and entry[key] is not None]
    for key in strange:
        if key in UNSUPPORTED:
            yield f"{where}.{key} is not supported; the generators are {', '.join(GENERATORS)}"
        else:
            yield unknown(f"{where}.{key}", nearest(str(key), [*GENERATORS, "selector"]))
    yield from misfits(entry.get("selector"), SELECTOR_SHAPE, f"{where}.selector").all or (
        f"{where}.{problem}" for problem in selector_problems(entry)
    )
    # A matrix renders all that is inside its second child, but not the selector beside it.
    if "{{" in str(entry.get("selector")) and ".matrix.generators[1]." not in where:
        warnings.append(f"{where}.selector is not a template, and is compared as it is written")
    names = _names(entry)
    if depth and len(names) > 1:
        yield f"{where} holds {' and '.join(names)}; give each generator an entry of its own"
    for name in names:
        yield from _field_problems(name, entry[name], f"{where}.{name}", depth, warnings)
    if not (names or strange):
        yield f"{where} holds no generator; one without settings is written as in clusters: {{}}"


def _field_problems(name: str, fields: Any, where: str, depth: int, warnings: list[str]) -> Iterator[str]:
    generator = GENERATORS[name]
    polled = {"requeueAfterSeconds": int} if generator.poll_seconds else {}
    if wrong := misfits(fields, {**generator.shape, **polled, "template": TEMPLATE_SHAPE}, where).all:
        yield from wrong
        return
    yield from (f"{where}.{problem}" for problem in generator.check(fields))
    for key, value in table(fields, "values").items():
        if not isinstance(value, str):
            yield f"{where}.values.{key} must be text; put it in quotes"
    if depth and not is_placeholder(fields.get("template")):
        warnings.append(f"{where}.template has no effect: only a top-level generator's template counts")
    if "generators" in generator.shape and depth >= _DEEPEST:
        yield f"{where} is nested too deeply: matrix and merge may be nested only once"
        return
    for entry, inner in children(fields, where):
        yield from _problems(entry, inner, depth + 1, warnings)


def _selected(selector: Obj, found: list[Obj]) -> list[Obj]:
    return [each for each in found if selects(selector, flat(each))]
