"""What the controller is told to do: Applications, their sets, projects, settings and Secrets."""

import asyncio
import base64
import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ebbtide.api.rules import parse_rules
from ebbtide.argo.application import PROJECT_RESOURCE, RESOURCE, SET_RESOURCE, Application, key_of
from ebbtide.argo.clusters import Cluster, find_cluster, pause_of
from ebbtide.argo.namespaces import admitted_by
from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.permits import lists_namespace
from ebbtide.argo.projects import Project
from ebbtide.argo.repo_server import for_applications
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.settings import ONLY_FOR_THE_API_SERVER, Settings
from ebbtide.controller.applications import Applications
from ebbtide.kube import Client, Entry, Informer, Selection
from ebbtide.model import kinds
from ebbtide.model.compaction import Compactor
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import Obj, drop_managed_fields, ref_of, table
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.resources import CONFIG_MAPS, SECRETS
from ebbtide.model.rules import Rule
from ebbtide.sources.remote.repo_server.settings import ServerSettings
from ebbtide.tasks import gather

_RULES = "ebbtide-rules"
_OWN_SECRET = "argocd-secret"
_CHECK_EVERY = 1.0  # Seconds between checks that nothing that is needed has become unreadable.

log = logging.getLogger("ebbtide")


class Change(NamedTuple):
    """Of an Application or a set, by its key, or of a project, a Secret or settings, by name."""

    kind: Kind
    key: str
    old: Obj | None
    new: Obj | None


class Namespaces(NamedTuple):
    """Patterns for the namespaces that are served besides the controller's. None defers to the ConfigMap."""

    applications: Sequence[str] | None = None
    sets: Sequence[str] | None = None


@lru_cache(maxsize=1)
def _parsed(files: tuple[tuple[str, str], ...]) -> tuple[Rule, ...]:
    return tuple(rule for key, content in files for rule in parse_rules(content.encode(), f"{_RULES}/{key}"))


class ControlPlane:
    """A command calls `read`, and the controller `watch`. Its objects share memory, so edit only copies."""

    def __init__(self, client: Client, namespace: str, namespaces: Namespaces | None = None) -> None:
        self.client, self.namespace, self._flags = client, namespace, namespaces
        self.applications = Applications()
        self.sets: dict[str, ApplicationSet] = {}
        self.projects: dict[str, Obj] = {}
        self.settings = Settings.parse({})
        self.on_change: Callable[[Change], None] = lambda _: None
        self._config_maps: dict[str, Obj] = {}
        self._secrets: dict[str, Obj] = {}
        self._own_secret: dict[str, Obj] = {}
        self._clusters: dict[tuple[str, str, str], Cluster] = {}
        self._projects: dict[str, Project] = {}
        self._server_settings: dict[str, ServerSettings] = {}
        self._informers: list[Informer] = []
        self._compact = Compactor()

    def use_repo_server(self) -> None:
        """Some settings, and a project's signatureKeys, are supported only with one."""
        self.settings = Settings.parse(self.config("argocd-cm"), has_repo_server=True)
        self._projects.clear()

    @property
    def secrets(self) -> list[Obj]:
        """Those of clusters and repositories."""
        return list(self._secrets.values())

    @property
    def webhook_secrets(self) -> dict[str, str]:
        data = table(self._own_secret.get(_OWN_SECRET), "data")
        return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}

    def config(self, name: str) -> dict[str, str]:
        return table(self._config_maps.get(name), "data")

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.config(PARAMETERS), self.settings.has_repo_server)

    @property
    def complaints(self) -> list[str]:
        """All that is wrong, or has no effect, in the settings ConfigMaps."""
        policies = [key for key, value in self.config("argocd-rbac-cm").items() if value.strip()]
        confined = any(
            i.selection.namespace and self._patterns(i.selection.resource.kind) for i in self._informers
        )
        return [
            *self.settings.problems,
            *self.settings.warnings,
            *self.parameters.warnings,
            *(f"argocd-rbac-cm: {key} {ONLY_FOR_THE_API_SERVER}" for key in policies if key.endswith(".csv")),
            *["other namespaces are not served: grant the right to list and watch there, and restart"]
            * confined,
        ]

    def rules(self) -> tuple[Rule, ...]:
        """Each key of the ConfigMap is a rules file. Raises InputError if one is broken."""
        return _parsed(tuple(sorted(self.config(_RULES).items())))

    def serves(self, kind: Kind, namespace: str) -> bool:
        """Whether the Applications, or the sets, of that namespace are this installation's."""
        if namespace == self.namespace:
            return True
        # A set's Applications are made beside it, so they must be served too.
        needed = {kind, RESOURCE.kind}
        return all(lists_namespace(self._patterns(each), namespace) for each in needed)

    def key_of(self, ref: Ref) -> str:
        return key_of(ref.namespace, ref.name, self.namespace)

    def address(self, key: str) -> tuple[str, str]:
        """The namespace and name that a key stands for."""
        namespace, _, name = key.rpartition("/")
        return namespace or self.namespace, name

    def view(self, appset: Obj) -> ApplicationSet:
        return ApplicationSet(appset, self.config(PARAMETERS), self.namespace)

    def set_of(self, application: Application) -> ApplicationSet | None:
        appset = self.sets.get(application.set_key)
        return appset if appset and appset.owns(application.obj) else None

    def owned_by(self, appset: ApplicationSet) -> dict[str, Application]:
        """By name. An owner reference counts only within one namespace."""
        owned = self.applications.of_set(appset.uid)
        return {each.name: each for each in owned if each.set_key == appset.key}

    def cluster_of(self, application: Application) -> Cluster:
        """Raises EbbtideError if its destination is none of the known ones."""
        key = (application.destination.server, application.destination.name, application.project)
        if key not in self._clusters:
            self._clusters[key] = find_cluster(application, self.secrets, self.settings)
        return self._clusters[key]

    def project_of(self, application: Application) -> Project:
        """Raises EbbtideError if there is none of that name."""
        if (name := application.project) not in self._projects:
            self._projects[name] = Project.find(name, self.projects, self.settings, self.secrets)
        return self._projects[name]

    def server_settings(self, project: Project) -> ServerSettings:
        """What a repo server is told for the project's Applications."""
        if project is not self._projects.get(project.name):  # It has changed since an operation began.
            return for_applications(project, self.settings, self.parameters, self.secrets)
        if project.name not in self._server_settings:
            found = for_applications(project, self.settings, self.parameters, self.secrets)
            self._server_settings[project.name] = found
        return self._server_settings[project.name]

    def may_want(self, application: Application, ref: Ref) -> bool:
        """Whoever writes an Application can write its status, so elsewhere its project must bear that out."""
        if application.namespace == self.namespace:
            return True
        try:
            project, cluster = self.project_of(application), self.cluster_of(application)
        except EbbtideError:
            return False
        return project.admits(application.namespace, self.namespace) and not project.forbids(ref, cluster)

    def known_cluster(self, application: Application) -> Cluster | None:
        try:
            return self.cluster_of(application)
        except EbbtideError:
            return None

    def secret_of(self, application: Application) -> Obj:
        """The Secret of its destination, or an empty object."""
        cluster = self.known_cluster(application)
        return self._secrets.get(cluster.secret, {}) if cluster else {}

    def pause_of(self, application: Application) -> str:
        """Why nothing may be written to its destination, or the empty string."""
        return pause_of(self.secret_of(application))

    async def read(self) -> None:
        """Read it all once, on a cluster that may have none of it."""

        async def read_one(selection: Selection) -> None:
            try:
                found = await self.client.list(
                    selection.resource, selection.namespace, labels=selection.labels, fields=selection.fields
                )
            except ApiError as error:
                if error.code == 403 and not selection.namespace:
                    await read_one(Selection(selection.resource, self.namespace))
                elif error.code != 404 and not (selection.resource == SET_RESOURCE and error.code == 403):
                    raise
                found = []
            for obj in found:
                self._put(selection, ref_of(obj), obj)

        await gather(map(read_one, self._settings_selections()))
        await gather(
            read_one(Selection(each, "" if self._patterns(each.kind) else self.namespace))
            for each in (RESOURCE, SET_RESOURCE)
        )

    async def watch(self) -> None:
        """Start the informers, and return when everything has been read once."""
        await gather(map(self._inform, self._settings_selections()))  # They say how to index the rest.
        applications, sets = await gather(map(self._inform_widely, (RESOURCE, SET_RESOURCE)))
        # A lost event would hold a deletion up.
        applications.is_urgent = lambda: bool(
            self.applications.deleting() or any(each.deleting for each in self.sets.values())
        )
        sets.is_urgent = lambda: bool(self.sets)
        if sets.error:
            log.warning("kind ApplicationSet is left alone until it can be read: %s", sets.error)
        self._raise_if_unreadable()

    async def guard(self) -> None:
        """Raises when a kind that the controller cannot do without can no longer be watched."""
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            self._raise_if_unreadable()

    def _raise_if_unreadable(self) -> None:
        for informer in self._informers:
            if (error := informer.error) and informer.selection.resource != SET_RESOURCE:
                missing = isinstance(error, ApiError) and error.code == 404
                advice = "; `ebbtide install` adds the CRDs" if missing else ""
                if isinstance(error, ApiError) and error.code < 429:
                    raise ClusterError(f"cannot watch namespace {self.namespace}: {error}{advice}")
                if not informer.has_listed:
                    raise error

    def _settings_selections(self) -> list[Selection]:
        return [
            Selection(CONFIG_MAPS, self.namespace),
            Selection(PROJECT_RESOURCE, self.namespace),
            Selection(SECRETS, self.namespace, labels="argocd.argoproj.io/secret-type"),
            Selection(SECRETS, self.namespace, fields=f"metadata.name={_OWN_SECRET}"),
        ]

    def _patterns(self, kind: Kind) -> Sequence[str]:
        if kind not in (RESOURCE.kind, SET_RESOURCE.kind):
            return ()
        is_set = kind == SET_RESOURCE.kind
        if self._flags and (flag := self._flags.sets if is_set else self._flags.applications) is not None:
            return flag
        # A command cannot see the controller's flags, so it goes by what the projects admit.
        return self.parameters.namespaces(kind) or (
            () if self._flags else admitted_by(self.projects.values())
        )

    async def _inform_widely(self, resource: Resource) -> Informer:
        """In all namespaces if that is permitted, so that the same informer serves apps of apps."""
        informer = await self._inform(Selection(resource, indexed=True))
        if isinstance(informer.error, ApiError) and informer.error.code == 403:
            self._informers.remove(informer)
            self.client.cache.release((self, informer.selection))
            return await self._inform(Selection(resource, self.namespace, indexed=True))
        return informer

    async def _inform(self, selection: Selection) -> Informer:
        def changed(old: Entry | None, new: Entry | None) -> None:
            entry = new or old
            assert entry is not None
            self._put(selection, entry.ref, new.decode() if new else None)

        informer = self.client.cache.watch((self, selection), selection)
        informer.handlers.append(changed)
        self._informers.append(informer)
        await informer.settled.wait()
        return informer

    def _put(self, selection: Selection, ref: Ref, obj: Obj | None) -> None:
        obj = obj and drop_managed_fields(obj)  # They are half of an Application's size.
        if ref.kind in (RESOURCE.kind, SET_RESOURCE.kind):
            self._put_served(ref, obj if self.serves(ref.kind, ref.namespace) else None)
            return
        secrets = self._own_secret if selection.fields else self._secrets
        objects = {kinds.CONFIG_MAP: self._config_maps, kinds.SECRET: secrets}.get(ref.kind, self.projects)
        old = objects.pop(ref.name, None)
        objects.update({ref.name: obj} if obj else {})
        if ref.kind == kinds.CONFIG_MAP and not (ref.name.startswith("argocd-") or ref.name == _RULES):
            return  # It may be a plugin generator's, which is read when the generator runs.
        if ref[::2] == (kinds.CONFIG_MAP, "argocd-cm"):
            self.settings = Settings.parse(
                self.config(ref.name), has_repo_server=self.settings.has_repo_server
            )
        self._clusters.clear()
        self._projects.clear()
        self._server_settings.clear()
        if ref[::2] == (kinds.CONFIG_MAP, PARAMETERS):  # Other namespaces may be served now.
            for informer in (each for each in self._informers if each.selection.indexed):
                for entry in list(informer.entries.values()):
                    self._put(informer.selection, entry.ref, entry.decode())
        self.on_change(Change(ref.kind, ref.name, old, obj))

    def _put_served(self, ref: Ref, obj: Obj | None) -> None:
        key, old = self.key_of(ref), None
        if ref.kind == RESOURCE.kind:
            old = known.obj if (known := self.applications.get(key)) else None
            self.applications.put(key, Application(self._compact(obj), self.namespace) if obj else None)
        else:
            old = self.sets.pop(key).obj if key in self.sets else None
            self.sets.update({key: self.view(obj)} if obj else {})
        if old != obj:
            self.on_change(Change(ref.kind, key, old, obj))
