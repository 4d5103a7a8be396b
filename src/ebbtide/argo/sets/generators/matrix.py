"""The matrix generator: each result of one child with each of another, which is a template over it."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.argo.sets.generators.base import Generator, Job, within_limit
from ebbtide.argo.sets.normalising import through_json
from ebbtide.argo.sets.templates.parameters import as_go_prints, copied, merged
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, tables


def _check(fields: Obj) -> Iterator[str]:
    if (count := len(tables(fields, "generators"))) != 2:
        yield f"generators must hold exactly two generators, not {count}"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    (first, second), inner = fields["generators"], f"{where}.generators[1]"
    firsts = await job.run(first, f"{where}.generators[0]")
    name = next(key for key in second if key != "selector" and second[key] is not None)
    template = through_json(_template(second[name]))
    variants = await job.renderer.each(template, f"{inner}.{name}", firsts)
    within = replace(job, in_second_child=True)
    found: list[Obj] = []
    previous, seconds = None, []
    for outer, variant in zip(firsts, variants, strict=True):
        if variant != previous:
            previous, seconds = (
                variant,
                await within.run(second | {name: _with_values(variant, second[name])}, inner),
            )
        within_limit(len(found) + len(seconds), where)
        own = map(copied, seconds) if job.in_merge else seconds
        found += [merged(each, outer) if job.go else _joined(outer, each) for each in own]
        await asyncio.sleep(0)
    return found


def _template(fields: Obj) -> Obj:
    """As in Argo CD, `values` at any depth are templates over their own generator's parameters alone."""
    kept = {key: value for key, value in fields.items() if key not in ("template", "values")}
    if "generators" in kept:
        kept["generators"] = [
            {
                name: own if name == "selector" else _template(own)
                for name, own in entry.items()
                if own is not None
            }
            for entry in kept["generators"]
        ]
    return kept


def _with_values(rendered: Obj, fields: Obj) -> Obj:
    result = rendered | ({"values": fields["values"]} if "values" in fields else {})
    if "generators" in result:
        result["generators"] = [
            {name: _with_values(own, written[name]) for name, own in entry.items()}
            for entry, written in zip(result["generators"], fields["generators"], strict=True)
        ]
    return result


def _joined(first: Obj, second: Obj) -> Obj:
    first, second = ({key: as_go_prints(value) for key, value in each.items()} for each in (first, second))
    if clashes := sorted(key for key in first.keys() & second.keys() if first[key] != second[key]):
        advice = "; set pathParamPrefix on one" if "path" in clashes else ""
        raise EbbtideError(f"its two generators give different values for {clashes[0]}{advice}")
    return first | second


GENERATOR = Generator({"generators": [dict]}, _produce, _check)
