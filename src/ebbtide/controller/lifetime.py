"""The controller from start to stop."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from ebbtide.argo.application import Application
from ebbtide.argo.scripts import Scripts
from ebbtide.controller import logs
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.destinations import Destinations
from ebbtide.controller.dispatch import Dispatcher
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.replicas.shares import Shares, stop_when
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.serving import serving
from ebbtide.controller.store import Store
from ebbtide.engine.reader import gather
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import labels_of, number, ref_of
from ebbtide.sources.remote import Repositories

_ARGO_CD_RUNS_AS = (
    Resource(kinds.STATEFUL_SET, "v1", "statefulsets", namespaced=True),
    Resource(kinds.DEPLOYMENT, "v1", "deployments", namespaced=True),
)

log = logging.getLogger("ebbtide")


@dataclass(frozen=True)
class Configuration:
    namespace: str
    listen: str
    cache: Path
    health_scripts: Path | None = None
    beside_argocd: bool = False
    observe: bool = False
    allow_local: bool = False


async def run_controller(client: Client, chosen: Configuration) -> None:
    """Until it is cancelled, or loses a Lease."""
    if not (chosen.beside_argocd or chosen.observe):
        await _refuse_beside_argo_cd(client, chosen.namespace)
    control = ControlPlane(client, chosen.namespace)
    logs.hide_values_of(lambda: control.secrets)
    async with AsyncExitStack() as stack:
        # Renewals must not queue behind a thousand Applications' requests.
        shares = Shares(control, None if chosen.observe else await stack.enter_async_context(client.twin()))
        client.fence(shares.check)
        metrics = Metrics(
            lambda: (
                obj
                for obj in control.applications.values()
                if shares.holds(Application(obj, control.namespace))
            ),
            lambda: control.sets.values() if shares.leads else (),
        )
        scripts = await stack.enter_async_context(Scripts(chosen.health_scripts, log.warning))
        repositories = Repositories(
            chosen.cache, allow_local=chosen.allow_local, on_request=metrics.git_request
        )
        resolver = Resolver(
            control,
            await stack.enter_async_context(Destinations(control, shares.check)),
            repositories,
            scripts,
        )
        store = Store(client, chosen.namespace, read_only=chosen.observe)
        dispatcher = Dispatcher(resolver, store, metrics, shares, beside_argocd=chosen.beside_argocd)
        url = await stack.enter_async_context(
            serving(chosen.listen, metrics, control.listed.is_set, dispatcher.on_push)
        )
        log.info("listening on %s", url, extra={"url": url})

        stopped = asyncio.Event()
        sharing = asyncio.create_task(shares.run(dispatcher, stopped))
        try:
            await gather([dispatcher.run(), stop_when(stopped, sharing)])
        finally:  # The work has stopped, so the Leases can go.
            sharing.cancel()
            await asyncio.wait([sharing])


async def _refuse_beside_argo_cd(client: Client, namespace: str) -> None:
    for workloads in await gather(client.list(resource, namespace) for resource in _ARGO_CD_RUNS_AS):
        for workload in workloads:
            names = (ref_of(workload).name, str(labels_of(workload).get("app.kubernetes.io/name")))
            running = number(workload, "spec.replicas", 1) or number(workload, "status.replicas")
            if running and any(name.endswith("argocd-application-controller") for name in names):
                raise EbbtideError(
                    f"Argo CD's controller is running here, as {ref_of(workload)}, and two would fight; "
                    "scale it to zero, or use --beside-argocd or --observe"
                )
