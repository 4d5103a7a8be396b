"""One operation at a time for each app, by a Lease beside its record."""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from ebbtide.kube import Client
from ebbtide.model.app import App
from ebbtide.model.errors import ApiError, ClusterError, OperationError
from ebbtide.model.objects import Obj, annotation, text, uid_of
from ebbtide.model.record import APP_LABEL
from ebbtide.model.resources import LEASES
from ebbtide.plan.changing.fields import MANAGER
from ebbtide.tasks import cancel_all

# Set by an operation that should supersede the holder's, and cleared by each renewal, so that it is
# seen only while that operation is still there.
_WANTED_BY = "ebbtide.dev/wanted-by"

# In seconds. Each side times by its own clock from what it has seen, so clocks need not agree.
_RENEW_EVERY = 2.0
_TRUSTED_FOR = 5.0
_LAPSES_AFTER = 8
LOOK_EVERY = 0.2


class Lease:
    def __init__(self, client: Client, app: App) -> None:
        self._client, self._app = client, app
        self._address = (LEASES, app.home, app.record_name)
        self._holder = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"
        self._held: Obj | None = None
        self._renewed = 0.0
        self._seen = "", 0.0
        self._unanswered = False  # A write was sent, and may have taken effect.
        self._sending: asyncio.Future[Obj] | None = None
        self._renewing = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None
        self.wanted_by = ""

    async def acquire(
        self, on_wait: Callable[[str], None], supersedes: Callable[[], Awaitable[bool]]
    ) -> bool:
        """Whether someone else had it first. Raises ApiError if the Namespace cannot take a Lease."""
        current, announced = None, ""
        while not (
            (current is None or time.monotonic() - self._seen[1] > _LAPSES_AFTER)
            and await self._write(current)
        ):
            current = await self.look()
            holder = text(current, "spec.holderIdentity")
            if holder == self._holder:  # The write took effect, and its reply was lost.
                self._held = current
                break
            if current is not None and self._seen[0] != announced:
                announced = self._seen[0]
                on_wait(f"another operation on app {self._app}, by {holder}, to end or lapse")
                if await supersedes():
                    with contextlib.suppress(ApiError):  # It has just been released.
                        wish = {"metadata": {"annotations": {_WANTED_BY: self._holder}}}
                        await self._client.patch(*self._address, wish, manager=MANAGER)
            if current is None or time.monotonic() - self._seen[1] <= _LAPSES_AFTER:
                await asyncio.sleep(LOOK_EVERY)
        self._keeper = asyncio.create_task(self._keep())
        return bool(announced)

    async def look(self) -> Obj | None:
        """Read it, and note since when it has not been renewed."""
        current = await self._client.get(*self._address)
        renewal = f"{text(current, 'spec.holderIdentity')} {text(current, 'spec.renewTime')}"
        if renewal != self._seen[0]:
            self._seen = renewal, time.monotonic()
        return current

    async def confirm(self) -> None:
        """Call before each write. Returns at once unless the Lease could be about to lapse."""
        if self._keeper is not None and time.monotonic() - self._renewed > _TRUSTED_FOR:
            await self._renew()

    async def abandon(self) -> None:
        """Stop renewing it, because its Namespace is about to take it along."""
        if self._keeper is not None:
            keeper, self._keeper = self._keeper, None
            await cancel_all([keeper])

    async def release(self) -> None:
        await self.abandon()
        held, self._held = self._held, None
        with contextlib.suppress(ClusterError, TimeoutError):  # It lapses by itself.
            async with asyncio.timeout(_TRUSTED_FOR):
                if self._unanswered and self._sending:  # A read could overtake it, and find no Lease.
                    await asyncio.gather(self._sending, return_exceptions=True)
                    held = await self._client.get(*self._address)
                while text(held, "spec.holderIdentity") == self._holder and not await self._delete(
                    held or {}
                ):
                    held = await self._client.get(*self._address)

    async def _keep(self) -> None:
        with contextlib.suppress(OperationError):  # The next write finds out for itself.
            while True:
                await asyncio.sleep(_RENEW_EVERY)
                with contextlib.suppress(ClusterError):
                    await self._renew()

    async def _renew(self) -> None:
        async with self._renewing:
            if time.monotonic() - self._renewed < _RENEW_EVERY / 2:
                return
            current = self._held
            while text(current, "spec.holderIdentity") == self._holder:
                if await self._write(current):
                    self.wanted_by = annotation(current or {}, _WANTED_BY)
                    return
                current = await self._client.get(*self._address)
            self._renewed = 0.0
            raise OperationError([f"this operation lost its Lease on app {self._app}, and has stopped"])

    async def _write(self, previous: Obj | None) -> bool:
        """False if the Lease is no longer as `previous` has it."""
        metadata = {
            "name": self._app.record_name,
            "namespace": self._app.home,
            "labels": {APP_LABEL: self._app.label},
            "uid": uid_of(previous or {}),
            "resourceVersion": text(previous, "metadata.resourceVersion"),
        }
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": _LAPSES_AFTER,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        body = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata, "spec": spec}
        write, started = self._client.replace if previous else self._client.create, time.monotonic()
        self._unanswered, self._sending = True, asyncio.ensure_future(write(LEASES, body, manager=MANAGER))
        try:
            self._held = await asyncio.shield(self._sending)
        except ApiError as error:
            if error.code == 409 or (previous and error.code == 404):
                return False
            raise
        self._renewed, self._unanswered = started, False
        return True

    async def _delete(self, held: Obj) -> bool:
        try:
            version = text(held, "metadata.resourceVersion")
            await self._client.delete(*self._address, uid=uid_of(held), resource_version=version)
        except ApiError as error:
            if error.code != 409:
                raise
            return False
        return True
