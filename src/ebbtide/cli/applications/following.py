"""Finding Applications, and following each one through its changes."""

import asyncio
import re
import signal
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from ebbtide import kube
from ebbtide.argo.application import RESOURCE
from ebbtide.argo.namespaces import served_from
from ebbtide.argo.permits import lists_namespace
from ebbtide.cli.applications.flags import Scope, report
from ebbtide.cli.terminal import warn
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, EbbtideError, tolerating
from ebbtide.model.objects import Obj, ref_of, text, uid_of

T = TypeVar("T")

_MANAGER = "ebbtide-app"


class Gone(EbbtideError):
    """The Application does not exist, or no longer does."""


class Followed:
    """One Application or set. `obj` only moves forward, so what is seen after a write came after it."""

    def __init__(self, client: kube.Client, namespace: str, name: str, resource: Resource = RESOURCE) -> None:
        self.client, self.namespace, self.name, self.resource = client, namespace, name, resource
        self.obj: Obj = {}
        self.awaited = "the cluster"
        self.states = client.cache.follow(resource, namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    async def advance(self) -> None:
        latest = await anext(self.states)
        if latest is None or (self.obj and uid_of(latest) != uid_of(self.obj)):
            raise Gone("it has been deleted" if self.obj else f"there is no such {self.resource.kind.name}")
        self.obj = latest

    async def change(self, patch_for: Callable[[Obj], Obj]) -> None:
        """Write a merge patch, which is worked out again if someone else writes first."""
        while patch := patch_for(self.obj):
            metadata = patch.get("metadata", {}) | {"resourceVersion": self._version}
            try:
                written = await self.client.patch(
                    self.resource, self.namespace, self.name, patch | {"metadata": metadata}, manager=_MANAGER
                )
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                await self.advance()
            else:
                if text(written, "metadata.resourceVersion") != self._version:
                    await self.advance()  # By the precondition, the next event is this write.
                return

    async def delete(self) -> bool:
        """False, and one change further on, if it is no longer as it was seen."""
        try:
            await self.client.delete(
                self.resource, self.namespace, self.name, uid=uid_of(self.obj), resource_version=self._version
            )
        except ApiError as error:
            if error.code != 409:
                raise
            await self.advance()
            return False
        return True

    @property
    def _version(self) -> str:
        return text(self.obj, "metadata.resourceVersion")


async def listed(
    client: kube.Client, scope: Scope, namespace: str, resource: Resource = RESOURCE
) -> list[Obj]:
    try:
        found = await client.list(resource, namespace, labels=scope.selector)
    except ApiError as error:
        raise _explained(error, resource) from None
    project = "spec.project" if resource == RESOURCE else "spec.template.spec.project"
    return [each for each in found if not scope.projects or text(each, project) in scope.projects]


async def served(client: kube.Client, scope: Scope, resource: Resource = RESOURCE) -> list[Obj]:
    """In the namespace that -N names, or else in all that the controller serves and the user may list."""
    home = scope.home
    if patterns := [] if scope.app_namespace else await served_from(client, home, resource.kind):
        with tolerating(403):
            found = ((ref_of(each).namespace, each) for each in await listed(client, scope, "", resource))
            return [each for place, each in found if place == home or lists_namespace(patterns, place)]
    return await listed(client, scope, home, resource)


async def chosen(client: kube.Client, scope: Scope, *, may_be_none: bool = False) -> list[Followed]:
    if scope.names:
        addresses = [address(name, scope) for name in scope.names]
    else:
        addresses = [
            (scope.home, text(each, "metadata.name")) for each in await listed(client, scope, scope.home)
        ]
    if not addresses and not may_be_none:
        raise EbbtideError(f"no Application in {scope.home} matches")
    return [Followed(client, *each) for each in dict.fromkeys(addresses)]


async def with_each(
    apps: Sequence[Followed],
    timeout: float,
    act: Callable[[Followed], Awaitable[None]],
    *,
    gone_will_do: bool = False,
) -> int:
    """All at once, since one may be waiting for another. Reports each failure, and gives the exit code."""

    async def attempt(app: Followed) -> int:
        try:
            async with aclosing(app.states), asyncio.timeout(timeout or None):
                await app.advance()
                await act(app)
        except TimeoutError:
            return report(EbbtideError(f"{app}: timed out after {timeout:g} s waiting for {app.awaited}"))
        except EbbtideError as error:
            if gone_will_do and isinstance(error, Gone):
                return 0
            return report(_explained(error, app.resource), about=f"{app}: ")
        return 0

    return max(await asyncio.gather(*map(attempt, apps)), default=0)


def on_cluster(scope: Scope, use: Callable[[kube.Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with kube.connect(scope.kubeconfig, scope.context) as client:
            client.on_warning = warn
            return await use(client)

    return run(connected())


def run(work: Coroutine[Any, Any, T]) -> T:
    async def stoppable() -> T:
        task = asyncio.ensure_future(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return asyncio.run(stoppable())
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise EbbtideError("interrupted") from None


async def within(seconds: float, reading: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds or None):
            return await reading
    except TimeoutError:
        raise EbbtideError(f"timed out after {seconds:g} s") from None


def address(written: str, scope: Scope) -> tuple[str, str]:
    found = re.fullmatch(r"(?:([a-z0-9-]+)/)?([a-z0-9.-]+)", written.strip())
    if not found:
        raise EbbtideError(f"{written!r} is not NAME or NAMESPACE/NAME, in lower case")
    return found[1] or scope.home, found[2]


def _explained(error: EbbtideError, resource: Resource) -> EbbtideError:
    if isinstance(error, ApiError) and error.code == 404:
        return EbbtideError(f"this cluster has no {resource.kind.name} CRD; `ebbtide install` adds it")
    return error
