"""The controller from start to stop: its parts, and how they are wired together."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ebbtide.argo.clusters import LOCAL_SERVER
from ebbtide.argo.scripts import Scripts
from ebbtide.controller import caching, logs
from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.controller.argocd_cache.clusters import ClusterInfoReconciler
from ebbtide.controller.argocd_cache.contents import Contents
from ebbtide.controller.argocd_cache.indexing import Sketcher
from ebbtide.controller.argocd_cache.views import AppViews
from ebbtide.controller.clock import Clock
from ebbtide.controller.control_plane import Change, ControlPlane, Namespaces
from ebbtide.controller.deletions.ordering import OrderReconciler
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.deletions.preparing import Preparer
from ebbtide.controller.deletions.reconciler import DeletionReconciler
from ebbtide.controller.deletions.reporting import Reporter
from ebbtide.controller.deletions.schedule import Schedule
from ebbtide.controller.destinations import ConnectionReconciler, Destinations
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.projects import ProjectReconciler
from ebbtide.controller.queue import Reconciler, Work, WorkQueue
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.refreshes.comparing import Comparer
from ebbtide.controller.refreshes.drift import DriftReconciler
from ebbtide.controller.refreshes.polling import PollReconciler
from ebbtide.controller.refreshes.publishing import Publisher
from ebbtide.controller.refreshes.reconciler import RefreshReconciler
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.replicas.shares import Shares, stop_when
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.rivals import refuse_rivals, watch_for_rivals
from ebbtide.controller.scope import Scope
from ebbtide.controller.serving import serving
from ebbtide.controller.sets.credentials import CredentialsReconciler
from ebbtide.controller.sets.generating import GenerationReconciler
from ebbtide.controller.sets.reconciler import SetReconciler
from ebbtide.controller.sets.removing import Remover
from ebbtide.controller.sets.rolling import Roller
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.sets.store import SetStore
from ebbtide.controller.sets.writing import Writer
from ebbtide.controller.store import Store
from ebbtide.controller.syncs.reconciler import SyncReconciler
from ebbtide.controller.triggers import Triggers
from ebbtide.controller.webhooks import Webhooks
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.tasks import gather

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
    namespaces: Namespaces = field(default_factory=Namespaces)
    repo_server: RepoServerAddress | None = None
    redis: RedisAddress | None = None


class Manager:
    """Makes the reconcilers, each with just what it needs. `contents` are those of Argo CD's Redis."""

    def __init__(
        self, resolver: Resolver, scope: Scope, queue: WorkQueue, metrics: Metrics, contents: Contents | None
    ) -> None:
        control, pending, clock = resolver.control, resolver.pending, queue.clock
        store = Store(control, read_only=scope.read_only)
        recorder = Recorder(None if scope.read_only else control.client, metrics, clock)
        states, sets, schedule = AppStates(queue), SetStates(control, queue), Schedule(queue)
        sketcher = Sketcher(control, resolver.scripts)
        views = AppViews(control, states, queue, sketcher, contents) if contents else None
        comparer = Comparer(resolver, states, queue, views)
        publisher = Publisher(control, store, recorder, states, clock)
        reporter = Reporter(store, clock)
        preparer = Preparer(resolver, scope, schedule, reporter, clock)
        self.triggers = Triggers(control, scope, store, states, sets, schedule, metrics, queue, views)
        self.webhooks = Webhooks(control, scope, resolver.repositories, states, sets)
        self.reconcilers: dict[Work, Reconciler] = {
            Work.REFRESH: RefreshReconciler(
                resolver, scope, store, states, comparer, publisher, preparer, queue, views
            ),
            Work.DRIFT: DriftReconciler(control, states, queue),
            Work.POLL: PollReconciler(control, states, clock),
            Work.ORDER: OrderReconciler(
                control, scope, store, recorder, pending, schedule, states, sets, queue
            ),
            Work.GENERATION: GenerationReconciler(resolver, sets, clock),
            Work.CONNECTIONS: ConnectionReconciler(resolver.destinations),
            Work.SET: SetReconciler(
                resolver,
                scope,
                SetStore(control, recorder, clock, scope.read_only),
                sets,
                Writer(resolver, store, recorder),
                Roller(resolver, store, states, clock),
                Remover(control, store, recorder, sets, pending, schedule),
                clock,
            ),
        }
        if not scope.read_only:
            self.reconcilers |= {
                Work.SYNC: SyncReconciler(
                    resolver,
                    scope,
                    store,
                    recorder,
                    states,
                    comparer,
                    publisher,
                    queue,
                    takes_local=bool(views),
                ),
                Work.DELETION: DeletionReconciler(
                    control, scope, pending, schedule, reporter, recorder, queue, lingers=bool(views)
                ),
                Work.CREDENTIALS: CredentialsReconciler(control, scope, sets),
                Work.PROJECT: ProjectReconciler(control, scope),
            }
        if views:
            self.reconcilers[Work.VIEW] = views
        if contents and not scope.beside_argocd:  # Argo CD's own controller tells of every cluster.
            self.reconcilers[Work.CLUSTER_INFO] = ClusterInfoReconciler(
                scope, resolver.destinations, contents, clock
            )


async def run_controller(client: Client, chosen: Configuration) -> None:
    """Until it is cancelled, or loses a Lease."""
    if not (chosen.beside_argocd or chosen.observe):
        await refuse_rivals(client, chosen.namespace)
    control, queue = ControlPlane(client, chosen.namespace, chosen.namespaces), WorkQueue(Clock())
    client.cache.transform = caching.transform(control, LOCAL_SERVER)
    logs.hide_values_of(lambda: control.secrets)
    async with AsyncExitStack() as stack:
        pending = PendingDeletions(control, lambda: queue.add(Work.ORDER))
        # Renewals must not queue behind a thousand Applications' requests.
        shares = Shares(
            control, pending, None if chosen.observe else await stack.enter_async_context(client.twin())
        )
        client.fence(shares.check)
        scope = Scope(control, shares, chosen.beside_argocd, chosen.observe)
        metrics = Metrics(
            lambda: (each.obj for each in control.applications.values() if shares.holds(each)),
            lambda: (each.obj for each in control.sets.values() if shares.leads),
        )
        scripts = await stack.enter_async_context(Scripts(chosen.health_scripts, log.warning))
        repositories = Repositories(
            chosen.cache,
            allow_local=chosen.allow_local,
            on_request=metrics.git_request,
            repo_server=chosen.repo_server,
        )
        stack.push_async_callback(repositories.aclose)
        destinations = await stack.enter_async_context(Destinations(control, shares.check, metrics.cluster))
        writer = None
        if chosen.redis and not chosen.observe:
            from ebbtide.controller.argocd_cache.writer import RedisWriter  # Its library is optional.

            writer = RedisWriter(chosen.redis, control, Contents(), metrics.redis_request)
        resolver = Resolver(control, destinations, repositories, scripts, pending, scope)
        manager = Manager(resolver, scope, queue, metrics, writer.contents if writer else None)
        destinations.on_open, ready, stopped = manager.triggers.subscribe, asyncio.Event(), asyncio.Event()
        url = await stack.enter_async_context(
            serving(chosen.listen, metrics, ready.is_set, manager.webhooks.receive)
        )
        log.info("listening on %s", url, extra={"url": url})

        def changed(change: Change) -> None:
            if change.kind == kinds.SECRET:
                shares.clusters_changed()
            manager.triggers.changed(change)

        async def work() -> None:
            await control.watch()
            log.info("watching %d Applications in %s", len(control.applications), control.namespace)
            queue.start(manager.reconcilers)
            control.on_change, shares.on_change = changed, manager.triggers.share_changed
            shares.clusters_changed()
            manager.triggers.share_changed()
            ready.set()
            rivals = [watch_for_rivals(client, chosen.namespace)] if scope.replaces_argocd else []
            await gather([control.guard(), *rivals, *([writer.run()] if writer else [])])

        sharing = asyncio.create_task(
            shares.run(manager.triggers.is_at_work_on, stopped, beside_argocd=chosen.beside_argocd)
        )
        try:
            await gather([work(), stop_when(stopped, sharing)])
        finally:  # The work stops before the Leases go.
            await queue.stop()
            sharing.cancel()
            await asyncio.wait([sharing])
