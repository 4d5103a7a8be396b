"""Putting an installation into a cluster that may hold Argo CD, or an earlier installation."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing

from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError, tolerating
from ebbtide.model.objects import Obj, conditions, labels_of, ref_of, terminating, text, version_of
from ebbtide.model.refs import Ref

_MANAGER = "ebbtide-install"
_SERVED_WITHIN = 60

# Argo CD or the user may have made these, and may depend on them as they are.
_ONLY_CREATED = ("CustomResourceDefinition", "Namespace", "AppProject")


async def install(client: Client, objects: Iterable[Obj]) -> AsyncIterator[tuple[Ref, str]]:
    """Yields each object with what became of it: created, updated, unchanged or kept."""
    for obj in objects:
        ref, resource = ref_of(obj), _resource(obj)
        live = await client.get(resource, ref.namespace, ref.name)
        if live is not None and terminating(live):
            raise ClusterError(f"{ref} is being deleted; install again when it has gone")
        if ref.kind.name in _ONLY_CREATED:
            outcome = "created" if live is None and await _create(client, obj) else "kept"
        elif live is not None and await _matches(client, obj, live):
            outcome = "unchanged"
        else:
            await _apply(client, obj)
            outcome = "created" if live is None else "updated"
        if ref.kind == kinds.CRD:
            await _until_served(client, obj)
        yield ref, outcome


def _resource(obj: Obj) -> Resource:
    """Discovery lags behind a new CRD, and every kind here has a regular plural."""
    ref = ref_of(obj)
    plural = re.sub("ys$", "ies", f"{ref.kind.name.lower()}s")
    return Resource(ref.kind, version_of(obj), plural, bool(ref.namespace))


async def _create(client: Client, obj: Obj) -> bool:
    with tolerating(409):
        await client.create(_resource(obj), obj, manager=_MANAGER)
        return True
    return False


async def _apply(client: Client, obj: Obj) -> None:
    try:
        await client.apply(_resource(obj), obj, manager=_MANAGER)
    except ApiError as error:
        if error.code == 404 and obj["kind"] == "ValidatingAdmissionPolicy":
            raise ClusterError(f"the cluster has no {obj['kind']}; this takes Kubernetes 1.30") from None
        raise


async def _matches(client: Client, obj: Obj, live: Obj) -> bool:
    def content(each: Obj) -> Obj:
        return {**each, "metadata": labels_of(each), "status": None}

    return content(await client.apply(_resource(obj), obj, manager=_MANAGER, dry_run=True)) == content(live)


async def _until_served(client: Client, crd: Obj) -> None:
    ref = ref_of(crd)
    try:
        async with (
            asyncio.timeout(_SERVED_WITHIN),
            aclosing(client.cache.follow(_resource(crd), "", ref.name)) as each,
        ):
            async for live in each:
                states = {(one.get("type"), one.get("status")): one for one in conditions(live or {})}
                if ("Established", "True") in states:
                    return
                if clash := states.get(("NamesAccepted", "False")):
                    raise ClusterError(f"{ref} cannot be served: {text(clash, 'message')}")
    except TimeoutError:
        raise ClusterError(f"{ref} was not served within {_SERVED_WITHIN} s") from None
