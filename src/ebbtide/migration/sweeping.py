"""Taking all that is Ebbtide's off the destination clusters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER, Cluster, clusters_in, pause_of
from ebbtide.controller.destinations import Destination
from ebbtide.controller.store import MANAGER as CONTROLLER
from ebbtide.engine import records
from ebbtide.engine.reader import Reader
from ebbtide.migration.disowning import Heir, disowning, own_annotations, own_managers
from ebbtide.migration.installation import Installation
from ebbtide.migration.progress import Progress
from ebbtide.migration.writing import amend
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, labels_of, ref_of, text, uid_of
from ebbtide.model.options import Options
from ebbtide.model.policy import AppPolicy
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref, some
from ebbtide.model.resources import LEASES, SECRETS
from ebbtide.model.tracking import application_key, is_ebbtide
from ebbtide.plan.changing import fields
from ebbtide.tasks import gather


async def sweep(
    installation: Installation, progress: Progress, last_applied: Mapping[str, Mapping[Ref, str]]
) -> list[str]:
    """Gives a sentence for each cluster that has apps and could not be swept. `last_applied` is by app."""
    control, failures = installation.control, list[str]()
    # A cluster that has no app any more may still have what its last one left.
    known = (
        [Cluster(LOCAL_NAME, LOCAL_SERVER), *clusters_in(control.secrets)] if installation.is_whole else []
    )
    apps_of: dict[Cluster, list[Application]] = {each: [] for each in {c.server: c for c in known}.values()}
    for application in installation.applications:
        if cluster := control.known_cluster(application):
            apps_of.setdefault(cluster, []).append(application)
    pauses = {text(each, "metadata.name"): pause_of(each) for each in control.secrets}

    async def connect(cluster: Cluster) -> Destination | None:
        try:
            if pauses.get(cluster.secret):
                raise EbbtideError(pauses[cluster.secret])
            return await installation.resolver.destinations.open(cluster)
        except EbbtideError as error:
            say = failures.append if apps_of[cluster] else progress.warn
            say(_unswept(cluster, error))
            return None

    destinations = list(filter(None, await gather(map(connect, apps_of))))
    for destination in {
        each.reach: each for each in destinations
    }.values():  # Two Secrets may name one cluster.
        apps = [
            app for each in destinations if each.unit == destination.unit for app in apps_of[each.cluster]
        ]
        noted = {ref: note for app in apps for ref, note in last_applied.get(app.key, {}).items()}
        try:
            await _Sweep(installation, destination, {app.instance: app for app in apps}, noted).run(progress)
        except EbbtideError as error:
            failures.append(_unswept(destination.cluster, error))
    return failures


@dataclass
class _Sweep:
    installation: Installation
    destination: Destination
    applications: Mapping[str, Application]  # Those that are handed back, by instance name.
    last_applied: Mapping[Ref, str]

    async def run(self, progress: Progress) -> None:
        """The records go last, so that an object is never Ebbtide's with no record to say so."""
        client, cluster = self.destination.client, self.destination.cluster
        reader = Reader(client, await client.discover())
        namespaces = frozenset(cluster.namespaces)
        await gather(
            reader.read_kind(resource, namespaces, everywhere=not namespaces, metadata_only=True)
            for resource in reader.discovery.preferred()
            if {"list", "patch"} <= resource.verbs and resource.kind not in kinds.EVENTS
        )
        going, staying = await self._records(namespaces)
        jobs = []
        for ref, obj in reader.objects.items():
            resource = reader.discovery.find(ref.kind)
            if resource and (patch_for := self._patch_for(ref, obj, staying)):
                jobs.append(partial(amend, client, resource, obj, patch_for, manager=fields.ARGO_CD))
        if jobs:
            deed = f"give Argo CD the fields of {len(jobs)} objects on {cluster}"
            await progress.do(deed, lambda: gather(job() for job in jobs))
        self._refuse_unread(reader, progress)
        await self._remove(progress, going)

    def _refuse_unread(self, reader: Reader, progress: Progress) -> None:
        used = {(ref.kind, ref.namespace) for app in self.applications.values() for ref in app.resources}
        for kind, namespace in sorted(used):
            if why := reader.unread.get((kind, namespace)) or reader.unread.get((kind, "")):
                raise EbbtideError(f"the kind {kind} cannot be listed: {why}")
            if any(each.partition("/")[0] == kind.group for each in reader.discovery.broken):
                raise EbbtideError(f"the API of the kind {kind} does not answer")
        if not self.destination.cluster.namespaces and (
            unread := sorted({kind for kind, _ in reader.unread})
        ):
            progress.warn(
                f"on the {self.destination.cluster}, these kinds could not be searched: {some(unread, 5)}"
            )

    @cached_property
    def _by_manager(self) -> dict[str, Application]:
        return {_manager_of(instance): app for instance, app in self.applications.items()}

    async def _records(self, namespaces: frozenset[str]) -> tuple[list[Obj], set[str]]:
        """The Secrets of those that go, and the container managers of the apps that stay Ebbtide's."""
        client, home = self.destination.client, self.destination.home
        found = await gather(records.find(client, namespace) for namespace in namespaces or ("",))
        names = {self._app(each).record_name for each in self.applications.values()}
        # All records in its own namespace are this installation's, even those of apps that have gone.
        all_here = self.installation.is_whole and self.destination.is_home
        going, staying = [], set()
        for instance, secret in (pair for each in found for pair in each.items()):
            ref = ref_of(secret)
            if ref.namespace == home and not is_ebbtide(instance) and (all_here or ref.name in names):
                going.append(secret)
            else:
                staying.add(_manager_of(instance))
        return going, staying

    def _patch_for(self, ref: Ref, obj: Obj, staying: set[str]) -> Callable[[Obj], Obj] | None:
        # On an Application, the controller's manager stays until the end, as the sign of whose the app is.
        managers = own_managers(obj) - {CONTROLLER}
        if not (managers or own_annotations(obj)) or APP_LABEL in labels_of(obj):
            return None
        owner = self.installation.control.settings.tracking.owner(ref, obj)
        if ref.kind in kinds.CONTAINERS:  # Several apps may share one, each under a manager of its own.
            named = self._by_manager
            managers = managers - staying if self.installation.is_whole else managers & named.keys()
            application = next((named[name] for name in sorted(managers) if name in named), None)
            if not managers:
                return None
        else:
            application = self.applications.get(owner)
            is_foreign = "@" in owner or is_ebbtide(owner) or _manager_of(owner) in staying
            is_orphan = owner and not is_foreign
            if not (application or (is_orphan and self.installation.is_whole)):
                return None
        options = Options.of(obj).over(Options.parse(application.sync_options if application else ()))
        # Argo CD applies the metadata of a Namespace that it has made server-side, whatever the options.
        is_made = ref.kind == kinds.NAMESPACE and not owner
        heir = Heir(is_made or options.on("ServerSideApply"), self.last_applied.get(ref, ""))
        return partial(disowning, managers=managers, heir=heir)

    async def _remove(self, progress: Progress, secrets: list[Obj]) -> None:
        client, home = self.destination.client, self.destination.home
        names = {ref_of(each).name for each in secrets} | {
            self._app(a).record_name for a in self.applications.values()
        }
        leases = [
            each for each in await client.list(LEASES, home, labels=APP_LABEL) if ref_of(each).name in names
        ]
        going = [*((LEASES, each) for each in leases), *((SECRETS, each) for each in secrets)]
        if going:
            await progress.do(
                f"delete {len(secrets)} records and {len(leases)} Leases on {self.destination.cluster}",
                lambda: gather(
                    client.delete(resource, home, ref_of(obj).name, uid=uid_of(obj))
                    for resource, obj in going
                ),
            )

    def _app(self, application: Application) -> App:
        tracking = self.installation.control.settings.tracking
        policy = AppPolicy(instance=application.instance, home=self.destination.home, tracking=tracking)
        return App(application.name, application.destination.namespace, policy=policy)


def _unswept(cluster: Cluster, error: EbbtideError) -> str:
    return f"the {cluster} may still have Ebbtide's records and fields: {error}"


def _manager_of(instance: str) -> str:
    name = instance.removeprefix("ebbtide_") if is_ebbtide(instance) else instance
    return fields.container_manager(application_key(name))
