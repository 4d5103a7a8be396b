"""The workloads that are copies of one controller, so that any of them is enough."""

import re
from collections.abc import Iterator

from ebbtide.model.grouping import grouped
from ebbtide.model.objects import tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.attribution import Attribution, Attributions
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import program_in

_SIDECAR = re.compile(r"exporter|proxy|reloader")
# A setting that gives a controller some objects and not others.
_SCOPE = re.compile(r"(?!.*(?:lead|elect[^o]))[\w-]*(?:class|namespace|selector|shard)", re.IGNORECASE)


def copies_of_controllers(index: ObjectIndex, ref: Ref, found: Attribution) -> Iterator[list[Ref]]:
    """For each program among the likeliest: all who run it, whether or not they lead at present."""
    able = {
        w: each for table in index.memoised(Attributions).able(ref, found.marks) for w, each in table.items()
    }
    for program, likely in grouped((_program(index, each.workload), each) for each in found.likely).items():
        least = min(each.standing for each in likely)
        yield [w for w, each in able.items() if each.standing >= least and _program(index, w) == program]


def _program(index: ObjectIndex, workload: Ref) -> tuple[str, ...]:
    """What a workload runs, and on which objects. An upgrade may change its other flags and its sidecars."""
    containers = tables(index.templates[workload], "spec.containers")
    main = [each for each in containers if not _SIDECAR.search(program_in(text(each, "image")))]
    found = []
    for container in main or containers:
        found.append(program_in(text(container, "image")))
        words = (*texts(container, "command"), *texts(container, "args"))
        found += (each for each in words if not each.startswith("-") or _SCOPE.match(each))
        settings = (f"{text(each, 'name')}={text(each, 'value')}" for each in tables(container, "env"))
        found += (each for each in settings if _SCOPE.match(each) and not each.endswith("="))
    return tuple(found)
