"""The keys under which a cluster's cache indexes each object."""

from collections.abc import Hashable
from sys import intern

from ebbtide.model.objects import Obj, owner_uids
from ebbtide.model.refs import Ref


def by_app(instance: str) -> str:
    """What bears the app's stamp and has no owner reference."""
    return intern(f"app {instance}")


def by_owner(uid: str) -> str:
    return intern(f"owner {uid}")


def by_namespace(namespace: str) -> str:
    return intern(f"namespace {namespace}")


def keys_of(ref: Ref, obj: Obj, instance: str) -> tuple[Hashable, ...]:
    """`instance` names the app whose stamp the object bears, if any."""
    owners = tuple(map(by_owner, owner_uids(obj)))
    return by_namespace(ref.namespace), *(owners or ([by_app(instance)] if instance else ()))
