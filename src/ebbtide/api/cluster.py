"""A cluster to plan against and run on."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from ebbtide import kube
from ebbtide.api.kubeconfig import kubeconfig_of
from ebbtide.api.rules import shipped_rules
from ebbtide.engine.approval import Approve
from ebbtide.engine.judge import Judge
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import ExecutablePlan, make_plan
from ebbtide.engine.server_warnings import hear
from ebbtide.engine.status import status_of, statuses
from ebbtide.model.app import App, Request, Sync
from ebbtide.model.events import Event
from ebbtide.model.plan import Plan
from ebbtide.model.status import AppStatus


class Cluster:
    """Get one from `connect`."""

    def __init__(
        self, client: kube.Client, judge: Judge | None = None, *, credentials: kube.Credentials | None = None
    ) -> None:
        self._client, self._judge, self._credentials = client, judge or Judge(), credentials

    @property
    def kubeconfig(self) -> bytes:
        """The engine's own: what Helm is given, so that `lookup` sees this cluster."""
        return kubeconfig_of(self._credentials) if self._credentials else b""

    @property
    def namespace(self) -> str:
        """The namespace of the kubeconfig's context."""
        return self._client.namespace

    async def capabilities(self) -> tuple[str, list[str]]:
        """The `kube_version` and `api_versions` with which `load` renders a chart for this cluster."""
        discovery = await self._client.discover()
        return await self._client.version(), list(discovery.api_versions)

    async def plan(self, *requests: Request) -> ExecutablePlan:
        """What these syncs and deletions would do, as one graph. It only reads, and makes dry runs."""
        rendered = [await self._with_lookups(request) for request in requests]
        return await make_plan(self._client, rendered, shipped_rules(), self._judge)

    async def _with_lookups(self, request: Request) -> Request:
        if not (isinstance(request, Sync) and request.app.seeing and self._credentials):
            return request
        manifests, empty = await asyncio.to_thread(request.app.seeing, self.kubeconfig)
        return replace(
            request, app=replace(request.app, manifests=manifests, empty_sources=empty, seeing=None)
        )

    def run(
        self,
        plan: Plan,
        *,
        timeout: float | None = None,
        confirm_deletion: bool = False,
        approve: Approve | None = None,
        as_shown: bool = True,
    ) -> AsyncGenerator[Event]:
        """Carry the plan out, yielding events. The stream ends in OperationError unless all went well.

        If finishing comes to need deletions that the plan did not show, `approve` is asked about them,
        and without it the operation stops. It also stops rather than write anything else that the plan did
        not show, unless `as_shown` is false. Cancelling stops it cleanly.
        """
        return run_plan(
            self._client,
            plan,
            timeout=timeout,
            confirmed=confirm_deletion,
            approve=approve,
            as_shown=as_shown,
        )

    async def status(self, name: str, namespace: str = "") -> AppStatus:
        return await status_of(self._client, App(name, namespace or self.namespace))

    async def apps(self, namespace: str = "") -> list[AppStatus]:
        """Every app in the namespace, or in all of them."""
        return await statuses(self._client, namespace)


@asynccontextmanager
async def connect(
    kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None
) -> AsyncIterator[Cluster]:
    """The cluster that kubectl would use, given the same arguments."""
    credentials = kube.load_credentials(None if kubeconfig is None else os.fspath(kubeconfig), context)
    async with kube.Client(credentials) as client:
        client.on_warning = hear
        yield Cluster(client, credentials=credentials)
