"""What the control-plane namespace holds: Applications, their sets, projects, settings and Secrets."""

import asyncio
import base64
import logging
from collections.abc import Callable, Set
from functools import lru_cache, partial

from ebbtide.api.rules import parse_rules
from ebbtide.argo.application import DEPENDS_ON, PROJECT_RESOURCE, RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.clusters import Cluster, find_cluster, pause_of
from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.projects import OTHER_NAMESPACES, Project
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.settings import ONLY_FOR_THE_API_SERVER, Settings
from ebbtide.controller.mirror import Listener, Mirror, Selection
from ebbtide.engine.reader import gather
from ebbtide.engine.records import SECRETS
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import Obj, annotation, every, table, terminating, text
from ebbtide.model.rules import Rule

_RULES = "ebbtide-rules"
_CONFIG_MAPS = Resource(kinds.CONFIG_MAP, "v1", "configmaps", namespaced=True)

log = logging.getLogger("ebbtide")

_APPLICATIONS = Selection(RESOURCE)
_SETS = Selection(SET_RESOURCE, optional=True)
_PROJECTS = Selection(PROJECT_RESOURCE)
_CONFIG = Selection(_CONFIG_MAPS)
_SECRETS = Selection(SECRETS, labels="argocd.argoproj.io/secret-type")
_OWN_SECRET = Selection(SECRETS, fields="metadata.name=argocd-secret")


@lru_cache(maxsize=1)
def _parsed(files: tuple[tuple[str, str], ...]) -> tuple[Rule, ...]:
    return tuple(rule for key, content in files for rule in parse_rules(content.encode(), f"{_RULES}/{key}"))


class ControlPlane:
    def __init__(self, client: Client, namespace: str) -> None:
        self.client, self.namespace = client, namespace
        self._objects: dict[Selection, dict[str, Obj]] = {
            selection: {} for selection in (_APPLICATIONS, _SETS, _PROJECTS, _CONFIG, _SECRETS, _OWN_SECRET)
        }
        self.applications = self._objects[_APPLICATIONS]
        self.sets = self._objects[_SETS]
        self.projects = self._objects[_PROJECTS]
        self.settings = Settings.parse({})
        self._clusters: dict[tuple[str, str, str], Cluster] = {}
        self._projects: dict[str, Project] = {}
        self._dependent: set[str] = set()  # The Applications that depend on any other.
        self.listed = asyncio.Event()  # Everything has been read once.

    @property
    def secrets(self) -> list[Obj]:
        """Those of clusters and repositories."""
        return list(self._objects[_SECRETS].values())

    @property
    def webhook_secrets(self) -> dict[str, str]:
        data = table(self._objects[_OWN_SECRET].get("argocd-secret"), "data")
        return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}

    def config(self, name: str) -> dict[str, str]:
        return table(self._objects[_CONFIG].get(name), "data")

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.config(PARAMETERS))

    @property
    def complaints(self) -> list[str]:
        """All that is wrong, or has no effect, in the settings ConfigMaps."""
        policies = [key for key, value in self.config("argocd-rbac-cm").items() if value.strip()]
        return [
            *self.settings.problems,
            *self.settings.warnings,
            *self.parameters.warnings,
            *(f"argocd-rbac-cm: {key} {ONLY_FOR_THE_API_SERVER}" for key in policies if key.endswith(".csv")),
        ]

    def rules(self) -> tuple[Rule, ...]:
        """Each key of the ConfigMap is a rules file. Raises InputError if one is broken."""
        return _parsed(tuple(sorted(self.config(_RULES).items())))

    def application(self, name: str) -> Application | None:
        obj = self.applications.get(name)
        return None if obj is None else Application(obj, self.namespace)

    def dependants(self, name: str) -> list[Application]:
        return [other for other in self._declaring() if name in other.depends_on]

    def dependants_of(self, names: Set[str]) -> set[str]:
        """All that depend on any of them, however indirectly."""
        declaring = self._declaring() if names else ()
        return {other.name for other in declaring if not names.isdisjoint(self.reached_from(other))}

    def reached_from(self, application: Application) -> set[str]:
        """All that it depends on, however indirectly. It is among them if it is in a cycle."""
        names = list(application.depends_on)
        for name in names:
            if dependency := self.application(name):
                names += [each for each in dependency.depends_on if each not in names]
        return set(names)

    def _declaring(self) -> list[Application]:
        return list(filter(None, map(self.application, sorted(self._dependent))))

    def view(self, appset: Obj) -> ApplicationSet:
        return ApplicationSet(appset, self.config(PARAMETERS))

    def set_of(self, application: Application) -> ApplicationSet | None:
        obj = self.sets.get(application.set_name)
        return appset if obj and (appset := self.view(obj)).owns(application.obj) else None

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

    def known_cluster(self, application: Application) -> Cluster | None:
        try:
            return self.cluster_of(application)
        except EbbtideError:
            return None

    def secret_of(self, application: Application) -> Obj:
        """The Secret of its destination, or an empty object."""
        cluster = self.known_cluster(application)
        return self._objects[_SECRETS].get(cluster.secret, {}) if cluster else {}

    def pause_of(self, application: Application) -> str:
        """Why nothing may be written to its destination, or the empty string."""
        return pause_of(self.secret_of(application))

    async def read(self) -> None:
        """Read it all once, on a cluster that may have none of it."""

        async def read_one(selection: Selection) -> None:
            resource, labels, fields, optional = selection
            try:
                found = await self.client.list(resource, self.namespace, labels=labels, fields=fields)
            except ApiError as error:
                if error.code != 404 and not (optional and error.code == 403):
                    raise
            else:
                self._objects[selection].update({text(obj, "metadata.name"): obj for obj in found})

        await gather(map(read_one, self._objects))
        self.settings = Settings.parse(self.config("argocd-cm"))
        self._forget_conclusions()
        self._dependent = {name for name, obj in self.applications.items() if annotation(obj, DEPENDS_ON)}

    async def follow(
        self, on_application: Listener, on_set: Listener, on_settings: Callable[[], None]
    ) -> None:
        """Keep it all current, for ever. Listeners hear nothing until everything has been read once."""
        unlisted = set(self._objects)

        def changed(selection: Selection, name: str, old: Obj | None, new: Obj | None) -> None:
            if selection == _CONFIG and name == "argocd-cm":
                self.settings = Settings.parse(self.config(name))
            if selection == _APPLICATIONS:
                (self._dependent.add if annotation(new or {}, DEPENDS_ON) else self._dependent.discard)(name)
            if selection in (_CONFIG, _SECRETS, _PROJECTS):
                self._forget_conclusions()
            if selection == _PROJECTS and every(new, "spec.sourceNamespaces"):
                log.warning("project %s: %s", name, OTHER_NAMESPACES)  # Those have no status to say it in.
            if unlisted:
                return
            if selection in (_APPLICATIONS, _SETS):
                (on_set if selection == _SETS else on_application)(name, old, new)
            elif selection != _CONFIG or name.startswith("argocd-") or name == _RULES:
                on_settings()

        def listed(selection: Selection) -> None:
            unlisted.discard(selection)
            if not unlisted:
                self.listed.set()

        def mirror(selection: Selection) -> Mirror:
            tell, ready = partial(changed, selection), partial(listed, selection)
            urgent = partial(self._is_urgent, selection)
            return Mirror(
                self.client, self.namespace, selection, self._objects[selection], tell, ready, urgent
            )

        try:
            await gather(mirror(selection).run() for selection in self._objects)
        except ApiError as error:
            advice = "; `ebbtide install` adds the CRDs" if error.code == 404 else ""
            raise ClusterError(f"cannot watch namespace {self.namespace}: {error}{advice}") from None

    def _forget_conclusions(self) -> None:
        self._clusters.clear()
        self._projects.clear()

    def _is_urgent(self, selection: Selection) -> bool:
        """Whether a lost event would hold up a deletion."""
        if selection == _APPLICATIONS:
            return any(map(terminating, (*self.sets.values(), *self.applications.values())))
        return selection == _SETS and bool(self.sets)
