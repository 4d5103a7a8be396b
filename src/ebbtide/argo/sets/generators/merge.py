"""The merge generator: the first child's results, overridden by those of the others with the same keys."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import msgspec

from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.templates.parameters import GO_TYPE, copied, merged, untyped
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, tables
from ebbtide.sources.remote.sharing import in_thread

_Keyed = dict[bytes, Obj]
_FLAT = "; with Go templates, a key names a parameter at the top level"


def _check(fields: Obj) -> Iterator[str]:
    if len(tables(fields, "generators")) < 2:
        yield "generators must hold two generators or more"
    if not fields.get("mergeKeys"):
        yield "mergeKeys must name at least one parameter"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    within, keys = replace(job, in_merge=True), fields["mergeKeys"]
    results = [
        await within.run(entry, f"{where}.generators[{index}]")
        for index, entry in enumerate(fields["generators"])
    ]
    for key in keys:
        if results[0] and not any(key in each for each in results[0]):
            job.warnings.append(f"{where}.mergeKeys: no result of the first child has {key}{_FLAT * job.go}")
    base, *others = await in_thread(lambda: [_by_key(each, keys, n) for n, each in enumerate(results)])
    if not job.go:
        return [reduce(dict.__or__, _overrides(key, others), each) for key, each in base.items()]
    found, spilt = await in_thread(_merge, base, others)
    if spilt:
        job.warnings.append(
            f"{where}: an override also changes other results, which a matrix gave the same map"
        )
    return found


def _overrides(key: bytes, others: list[_Keyed]) -> list[Obj]:
    return [each[key] for each in others if key in each]


def _merge(base: _Keyed, others: list[_Keyed]) -> tuple[list[Obj], bool]:
    """The results, and whether an override reached one that it does not name.

    Argo CD merges in place, and a matrix's results share the maps of its first child. Where two overrides of
    such a map clash, Argo CD takes either, and here each result keeps its own.
    """
    apart = [copied(reduce(merged, _overrides(key, others), each)) for key, each in base.items()]
    for overrides in others:
        for key in overrides:
            if key in base:
                _merge_into(base[key], overrides[key])
    found = [reduce(merged, _overrides(key, others), each) for key, each in base.items()]
    return found, found != apart


def _merge_into(under: Obj, over: Obj) -> None:
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            _merge_into(under[key], value)
        elif key != GO_TYPE:
            under[key] = value


def _by_key(found: list[Obj], keys: list[str], index: int) -> _Keyed:
    keyed = {}
    for each in found:
        identity = msgspec.json.encode({key: untyped(each.get(key)) for key in keys}, order="sorted")
        if identity in keyed:
            shown, advice = identity.decode()[:200], _FLAT * any("." in k and k not in each for k in keys)
            raise EbbtideError(
                f"generators[{index}] gives more than one result with the mergeKeys {shown}{advice}"
            )
        keyed[identity] = each
    return keyed


GENERATOR = Generator({"generators": [dict], "mergeKeys": [str]}, _produce, _check)
