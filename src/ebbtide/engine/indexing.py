"""The keys under which a cluster's cache indexes each object."""

from collections.abc import Hashable
from sys import intern

from ebbtide.engine import records
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, owner_uids
from ebbtide.model.refs import Ref
from ebbtide.needs.keys import need_keys


def by_app(instance: str) -> str:
    """What bears the app's stamp and has no owner reference."""
    return intern(f"app {instance}")


def by_app_and_owned(instance: str) -> str:
    """What bears the app's stamp although another object owns it."""
    return intern(f"owned app {instance}")


def keys_of(ref: Ref, obj: Obj, instance: str) -> tuple[Hashable, ...]:
    """`instance` names the app whose stamp the object bears, if any."""
    keys = need_keys(ref, obj)
    if instance:
        keys.append(by_app_and_owned(instance) if owner_uids(obj) else by_app(instance))
    if ref.kind == kinds.SECRET:
        keys += records.keys_of(obj)
    return tuple(dict.fromkeys(keys))
