"""Whether a recreated object fits its ResourceQuota, judged by refusals that still count the old one."""

import re
from fractions import Fraction

from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, dig, table, tables
from ebbtide.plan.changing.quantities import amount

# As the API server's quota admission words it.
_EXCEEDED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")


def is_over_quota(refusal: ApiError) -> bool:
    return bool(_EXCEEDED.search(refusal.message))


def fits_in_place_of(old: Obj, of_new: ApiError, of_old: ApiError | None) -> bool:
    """`of_new` and `of_old` are the refusals to create each object a second time."""
    requested, used, limited = _figures(of_new)
    freed = _figures(of_old)[0]
    return all(
        used[name] - freed.get(name, _share(old, name)) + asked <= limited[name]
        for name, asked in requested.items()
    )


def _share(old: Obj, name: str) -> Fraction:
    """What a claim or Pod counts for. If a second one like it would fit, no refusal says."""
    group, _, resource = name.rpartition("/")[2].rpartition(".")
    of_class = name.partition(".storageclass.")[0] in (name, dig(old, "spec.storageClassName"))
    holders = [*tables(old, "spec.resources"), *tables(old, "spec.containers.resources")] if of_class else []
    return sum((amount(table(each, group or "requests").get(resource)) for each in holders), Fraction(0))


def _figures(refusal: ApiError | None) -> list[dict[str, Fraction]]:
    match = _EXCEEDED.search(refusal.message) if refusal else None
    lists = match.groups() if match else ("", "", "")
    return [{name: amount(value) for name, value in re.findall(r"([^,=]+)=([^,]+)", each)} for each in lists]
