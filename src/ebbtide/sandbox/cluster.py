"""The API as a controller uses it: watches that never end, and writes that are safe to repeat."""

import asyncio
import builtins
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from ebbtide.kube import Client, Deleted, Listed, connect
from ebbtide.kube.wire import object_path
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import EbbtideError, tolerating
from ebbtide.model.objects import Obj, text, uid_of


class NotYet(EbbtideError):
    """Something that a step needs is missing."""


class _Retry:
    """Pauses between tries, and logs each new reason once."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._reason = ""
        self._pause = 0.02

    async def after(self, error: Exception) -> None:
        if str(error) != self._reason:
            self._reason = str(error)
            print(f"{self._what}: {error}", file=sys.stderr)
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, 0.5)


async def persist(step: Callable[[], Awaitable[object]], what: str) -> None:
    """Retry a step until it works. A controller that has lost its rights neither gives up nor gets on."""
    retry = _Retry(what)
    while True:
        try:
            await step()
        except (EbbtideError, OSError) as error:
            await retry.after(error)
        else:
            return


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        return await self._client.get(resource, namespace, name)

    async def list(self, resource: Resource) -> builtins.list[Obj]:
        return await self._client.list(resource)

    async def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        metadata_only: bool = False,
        wanted: Obj | None = None,
    ) -> AsyncIterator[tuple[Obj, bool]]:
        """Each object, then each change, with whether the object has gone.

        `wanted` is reported as gone once the watch has begun. Made then, it cannot be deleted unseen.
        """
        known: dict[str, Obj] = {"": wanted} if wanted else {}
        retry = _Retry(f"watching {resource.plural}")
        while True:
            try:
                async for event in self._client.watch(resource, namespace, metadata_only=metadata_only):
                    if isinstance(event, Listed):
                        listed = {uid_of(obj): obj for obj in event.objects}
                        for uid in known.keys() - listed.keys():
                            yield known[uid], True
                        known = listed
                        for obj in event.objects:
                            yield obj, False
                    elif isinstance(event, Deleted):
                        known.pop(uid_of(event.obj), None)
                        yield event.obj, True
                    else:
                        known[uid_of(event.obj)] = event.obj
                        yield event.obj, False
            except EbbtideError as error:
                await retry.after(error)

    async def ensure(self, resource: Resource, obj: Obj) -> None:
        """Create the object unless there is one of its name."""
        if await self.get(resource, *_key(obj)) is None:
            await self._client.create(
                resource, {"apiVersion": resource.api_version, "kind": resource.kind.name} | obj
            )

    async def amend(self, resource: Resource, obj: Obj, change: Obj) -> Obj:
        """A merge patch that fails if the object has changed since it was read."""
        metadata = change.get("metadata", {}) | {"resourceVersion": obj["metadata"]["resourceVersion"]}
        return await self._client.patch(resource, *_key(obj), change | {"metadata": metadata})

    async def set_status(self, resource: Resource, obj: Obj, status: Obj) -> None:
        change = {"metadata": {"uid": uid_of(obj)}, "status": status}
        await self._client.patch(resource, *_key(obj), change, subresource="status")

    async def post(self, resource: Resource, namespace: str, name: str, subresource: str, body: Obj) -> Any:
        return await self._client.request(
            "POST", object_path(resource, namespace, name, subresource), body=body
        )

    async def delete(self, resource: Resource, obj: Obj, grace: int | None = None) -> None:
        with tolerating(409):  # The name now belongs to a successor.
            await self._client.delete(resource, *_key(obj), uid=uid_of(obj), grace=grace)


@asynccontextmanager
async def open_cluster(kubeconfig: str, agent: str) -> AsyncIterator[Cluster]:
    async with connect(kubeconfig, user_agent=agent) as client:
        yield Cluster(client)


def _key(obj: Obj) -> tuple[str, str]:
    return text(obj, "metadata.namespace"), text(obj, "metadata.name")
