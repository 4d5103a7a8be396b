"""The writes of a move. Each is worked out from the object as it is, so that it can be repeated."""

from collections.abc import Callable

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.kube import Client
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, merge_patched, ref_of, resource_version_of, uid_of

MANAGER = "ebbtide-migrate"


async def amend(
    client: Client,
    resource: Resource,
    obj: Obj,
    patch_for: Callable[[Obj], Obj],
    *,
    manager: str = MANAGER,
    subresource: str = "",
) -> Obj | None:
    """Send the merge patch that the live object calls for. Gives the result, or None if it has gone."""
    address = resource, *ref_of(obj)[1:]
    while (live := await client.get(*address)) and uid_of(live) == uid_of(obj):
        patch = patch_for(live)
        if merge_patched(live, patch) == live:
            return live
        # The kind tells the transport that a refusal may quote a Secret.
        metadata = {**patch.get("metadata", {}), "resourceVersion": resource_version_of(live)}
        with tolerating(404, 409):
            guarded = {**patch, "kind": live["kind"], "metadata": metadata}
            return await client.patch(*address, guarded, manager=manager, subresource=subresource)
    return None


async def annotate(
    client: Client, application: Application, annotations: Obj, *, as_seen: bool = True
) -> bool:
    """False if it has gone, or with `as_seen`, if it has changed since that version."""
    version = {"resourceVersion": resource_version_of(application.obj)} if as_seen else {}
    with tolerating(404, 409):
        patch = {"metadata": {"annotations": annotations, **version}}
        await client.patch(RESOURCE, application.namespace, application.name, patch, manager=MANAGER)
        return True
    return False
