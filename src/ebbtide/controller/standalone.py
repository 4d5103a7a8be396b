"""One Application, made ready for the engine with no controller running."""

import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from ebbtide import cache, kube
from ebbtide.api.cluster import Cluster
from ebbtide.argo.application import RESOURCE, Application
from ebbtide.argo.namespaces import home_of
from ebbtide.argo.scripts import Scripts
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.destinations import Destinations
from ebbtide.controller.resolving import InvalidSpec, Resolver, at_revisions
from ebbtide.controller.syncs.children import ParentJudge
from ebbtide.model.app import Sync
from ebbtide.model.objects import Obj, table, tables, text
from ebbtide.model.refs import Ref
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.repo_server.address import RepoServerAddress

_EVERYTHING = {"group": "*", "kind": "*"}
_DEFAULT_PROJECT = {
    "metadata": {"name": "default"},
    "spec": {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [_EVERYTHING],
    },
}


def repository_cache() -> Path:
    return cache.directory() / "repositories"


@asynccontextmanager
async def resolver_on(
    client: kube.Client,
    namespace: str,
    allow_local: bool = False,
    repo_server: RepoServerAddress | None = None,
) -> AsyncIterator[Resolver]:
    """What the controller would work with, read once."""
    control = ControlPlane(client, namespace)
    await control.read()
    if not control.projects:  # A cluster with no projects has no rules to break.
        control.projects["default"] = _DEFAULT_PROJECT
    async with (
        Scripts(None, logging.getLogger("ebbtide").warning) as scripts,
        Destinations(control) as destinations,
        aclosing(
            Repositories(repository_cache(), allow_local=allow_local, repo_server=repo_server)
        ) as repositories,
    ):
        yield Resolver(
            control,
            destinations,
            repositories,
            scripts,
            PendingDeletions(control),
        )


@asynccontextmanager
async def resolver_for(
    client: kube.Client, ref: Ref, allow_local: bool = False, repo_server: RepoServerAddress | None = None
) -> AsyncIterator[Resolver]:
    """That of whichever controller serves an Application or a set."""
    obj = await client.get(RESOURCE, *ref[1:]) if ref.kind == RESOURCE.kind else None
    home = await home_of(client, ref.namespace, text(obj, "status.controllerNamespace"))
    async with resolver_on(client, home, allow_local, repo_server) as resolver:
        yield resolver


@asynccontextmanager
async def prepared(
    application: Obj,
    kubeconfig: str | None,
    context: str | None,
    namespace: str,
    *,
    prune: bool = False,
    options: Sequence[str] = (),
    revisions: Sequence[str] = (),
    hard: bool = False,
    comparing: bool = False,
    allow_local: bool = False,
    repo_server: RepoServerAddress | None = None,
) -> AsyncIterator[tuple[Cluster, Sync]]:
    """Projects, settings and Secrets in `namespace` apply as they would for the controller."""
    view = Application(
        {**application, "metadata": {"namespace": namespace, **table(application, "metadata")}}, namespace
    )
    async with (
        kube.connect(kubeconfig, context) as client,
        resolver_on(client, namespace, allow_local, repo_server) as resolver,
    ):
        if live := resolver.control.applications.get(view.key):
            if live.deleting and not comparing:
                raise InvalidSpec(f"Application {view.key} is being deleted")
            if live.instance == view.instance and live.source_types:  # A file does not tell of a plugin.
                status = live.source_types | {"history": tables(live.obj, "status.history")}
                view = Application({**view.obj, "status": status}, namespace)
        resolved = await resolver.resolve(view, reading=comparing)
        closed = resolved.project.window_closed(
            view, resolved.destination.cluster, datetime.now(UTC), manual=True
        )
        forbidden = closed or resolver.control.parameters.forbids_manual_sync([*view.sync_options, *options])
        if forbidden and not comparing:
            raise InvalidSpec(forbidden)
        pinned = await resolved.revisions(at_revisions(view.sources, revisions), 0)
        rendered = await resolved.render(view.sources, pinned, hard=hard)
        found = await resolved.destination.scan(view.instance, resolved.settings, time.monotonic())
        app = resolved.app(
            rendered.manifests, [*view.sync_options, *options], found=found, syncing=True, comparing=comparing
        )
        yield (
            Cluster(resolved.destination.client, ParentJudge(resolved)),
            Sync(app, prune=prune, wait=not comparing),
        )
