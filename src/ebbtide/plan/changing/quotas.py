"""Whether a recreated object fits its ResourceQuota, judged by a refusal that still counts the old one."""

import re
from fractions import Fraction

from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, every, table, tables, text
from ebbtide.plan.changing.quantities import amount

# As the API server's quota admission words it.
_EXCEEDED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")
_COUNTED = (
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
)
_OF_A_CLASS = ".storageclass.storage.k8s.io/"


def is_over_quota(refusal: ApiError) -> bool:
    return bool(_EXCEEDED.search(refusal.message))


def fits_in_place_of(old: Obj, refusal: ApiError) -> bool:
    """Whether the refusal of a creation is only for want of what the old object will give back."""
    if (match := _EXCEEDED.search(refusal.message)) is None:
        return False
    requested, used, limited = (
        {name: amount(value) for name, value in re.findall(r"([^,=]+)=([^,]+)", figures)}
        for figures in match.groups()
    )
    return all(used[name] - _share(old, name) + asked <= limited[name] for name, asked in requested.items())


def _share(old: Obj, name: str) -> Fraction | int:
    """What an object counts for, against one of a quota's limits."""
    storage_class, _, name = name.rpartition(_OF_A_CLASS)
    if storage_class not in ("", text(old, "spec.storageClassName")):
        return 0
    if name.startswith("count/") or name in _COUNTED:
        return 1
    if name == "services.loadbalancers":
        return int(text(old, "spec.type") == "LoadBalancer")
    if name == "services.nodeports":
        return len(every(old, "spec.ports.nodePort"))
    side = "limits" if name.startswith("limits.") else "requests"
    holders = tables(old, "spec.resources") or tables(old, "spec.containers.resources")
    return sum(amount(table(each, side).get(name.removeprefix(f"{side}."))) for each in holders)
