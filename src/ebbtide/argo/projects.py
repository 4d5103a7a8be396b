"""AppProjects: what an app may deploy, from where, to where and when."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property

from ebbtide.argo import permits, windows
from ebbtide.argo.application import Application
from ebbtide.argo.clusters import Cluster, clusters_in
from ebbtide.argo.repositories import project_repositories
from ebbtide.argo.settings import Settings
from ebbtide.argo.shapes import misfits
from ebbtide.model import globs
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, every, labels_of, table, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import selects
from ebbtide.sources.urls import shown

_OBJECT_LISTS = tuple(
    f"{scope}Resource{colour}list" for scope in ("cluster", "namespace") for colour in ("White", "Black")
)
_INHERITED = (*_OBJECT_LISTS, "sourceRepos", "destinations", "syncWindows")
_SHAPE = {
    **{name: [{"group": str, "kind": str, "name": str}] for name in _OBJECT_LISTS},
    **dict.fromkeys(("destinationServiceAccounts", "roles", "signatureKeys"), list),
    **dict.fromkeys(("orphanedResources", "sourceIntegrity"), dict),
    "description": str,
    "destinations": [{"server": str, "name": str, "namespace": str}],
    "permitOnlyProjectScopedClusters": bool,
    "sourceNamespaces": [str],
    "sourceRepos": [str],
    "syncWindows": [dict],
}


class Project:
    """A project with all that it inherits. One with `faults` permits nothing."""

    def __init__(
        self, name: str, spec: Obj, faults: Iterable[str] = (), *, has_repo_server: bool = False
    ) -> None:
        self._has_repo_server = has_repo_server
        self.name = name
        self.faults = list(faults)
        self.spec = spec
        self._lists = {key: tables(spec, key) for key in _OBJECT_LISTS}
        self._destinations: dict[tuple[Cluster, str], str] = {}

    @classmethod
    def find(
        cls, name: str, projects: Mapping[str, Obj], settings: Settings, secrets: Iterable[Obj]
    ) -> "Project":
        if name not in projects:
            raise EbbtideError(f"the project {name} does not exist")
        spec, faults = dict(table(projects[name], "spec")), _faults(name, projects[name])
        for parent in settings.global_projects:
            if parent.name == name or not selects(parent.selector, labels_of(projects[name])):
                continue
            if parent.name not in projects:
                faults.append(
                    f"project {name} inherits from the global project {parent.name}, which does not exist"
                )
                continue
            faults += _faults(parent.name, projects[parent.name])
            for key in _INHERITED:
                if inherited := every(projects[parent.name], f"spec.{key}"):
                    spec[key] = every(spec, key) + inherited
        secrets = list(secrets)
        spec["sourceRepos"] = every(spec, "sourceRepos") + [
            globs.escape(url) for url in project_repositories(name, secrets)
        ]
        spec["destinations"] = every(spec, "destinations") + [
            {"server": globs.escape(cluster.server), "namespace": globs.escape(namespace) or "*"}
            for cluster in clusters_in(secrets)
            if cluster.project == name
            for namespace in cluster.namespaces or ("",)
        ]
        return cls(name, spec, faults, has_repo_server=settings.has_repo_server)

    @property
    def warnings(self) -> list[str]:
        found = []
        if dig(self.spec, "orphanedResources") is not None:
            found.append("orphanedResources has no effect: Ebbtide does not look for orphans")
        found += [
            f"{each.label} names no applications, namespaces or clusters, and so applies to none"
            for each in self._windows
            if each.selectors and not any(each.selectors)
        ]
        return [f"project {self.name}: {each}" for each in found]

    @property
    def distrust(self) -> list[str]:
        """Why no commit may be acted on for it. A malformed project may be asking for signatures too."""
        if self.faults:
            return self.faults
        asks, found = f"project {self.name} asks for", []
        if self.signature_keys and not self._has_repo_server:
            found.append(f"{asks} signatureKeys, and Ebbtide cannot verify signatures without --repo-server")
        if self.spec.get("sourceIntegrity"):
            found.append(f"{asks} sourceIntegrity, and Ebbtide cannot verify signatures by its policies")
        return found

    @property
    def signature_keys(self) -> tuple[str, ...]:
        """An entry that names no key still asks for a signature."""
        return tuple(text(each, "keyID").strip() for each in self.spec.get("signatureKeys") or ())

    def violations(
        self, application: Application, cluster: Cluster, sources: list[Obj] | None = None
    ) -> list[str]:
        """Why the app may not sync. `sources` stands in for the app's own, as an operation's may."""
        found = self.destination_violations(application, cluster)
        if self.faults:
            return found
        found += self.distrust
        addresses = [text(each, "repoURL") for each in (application.sources if sources is None else sources)]
        return found + [
            f"project {self.name} does not permit the repository {shown(url)}"
            for url in dict.fromkeys(addresses)
            if not self.permits_source(url)
        ]

    def destination_violations(self, application: Application, cluster: Cluster) -> list[str]:
        """Why the app may not touch its destination, even to delete."""
        if self.faults:
            return list(self.faults)
        found = []
        if not self.admits(application.namespace, application.control_namespace):
            found.append(
                f"project {self.name} does not permit Applications in namespace {application.namespace}"
            )
        if self.spec.get("destinationServiceAccounts"):
            found.append(
                f"project {self.name} asks for destinationServiceAccounts, and Ebbtide cannot impersonate"
            )
        if reason := self._forbids_destination(cluster, application.destination.namespace):
            found.append(reason)
        return found

    def admits(self, namespace: str, control_namespace: str) -> bool:
        """Whether the Applications of that namespace may use it."""
        patterns = texts(self.spec, "sourceNamespaces")
        return namespace == control_namespace or permits.lists_namespace(patterns, namespace)

    def permits_source(self, url: str) -> bool:
        return not self.faults and permits.source_permitted(texts(self.spec, "sourceRepos"), url)

    def forbids(self, ref: Ref, cluster: Cluster) -> str:
        """Why the object is out of bounds, or the empty string. No namespace means cluster-scoped."""
        if self.faults:
            return self.faults[0]
        scope = "namespace" if ref.namespace else "cluster"
        allowed, denied = f"{scope}ResourceWhitelist", f"{scope}ResourceBlacklist"
        if permits.lists_object(self._lists[denied], ref):
            return f"the {denied} of project {self.name} has {ref.kind}"
        unlimited = ref.namespace and self.spec.get(allowed) is None
        if not unlimited and not permits.lists_object(self._lists[allowed], ref):
            return f"the {allowed} of project {self.name} lacks {ref.kind}"
        if not ref.namespace:
            confined = cluster.namespaces and not cluster.cluster_resources
            return f"{cluster} is confined to namespaces, and lacks clusterResources" if confined else ""
        if cluster.namespaces and ref.namespace not in cluster.namespaces:
            return f"the namespaces of {cluster} do not include {ref.namespace}"
        return self._forbids_destination(cluster, ref.namespace)

    @property
    def has_windows(self) -> bool:
        return bool(self._windows)

    def window_closed(
        self,
        application: Application,
        cluster: Cluster,
        now: datetime,
        *,
        manual: bool,
        started: datetime | None = None,
    ) -> str:
        """Why the app may not sync now, or the empty string. `started` is when a running sync began."""
        if self.faults:
            return self.faults[0]
        destination = application.destination
        # Argo CD knows the cluster only as the app writes it. Its other names may close a window to the
        # app, but never open one.
        written = [name for name in (destination.name, destination.server) if name]
        for names in (written, [*written, *filter(None, (cluster.name, cluster.server))]):
            selecting = [
                each for each in self._windows if each.selects(application.name, destination.namespace, names)
            ]
            if reason := windows.closed(selecting, now, manual=manual, started=started):
                return f"project {self.name}: {reason}"
        return ""

    @cached_property
    def _windows(self) -> list[windows.Window]:
        return [windows.Window.parse(entry) for entry in tables(self.spec, "syncWindows")]

    def _forbids_destination(self, cluster: Cluster, namespace: str) -> str:
        if (reason := self._destinations.get((cluster, namespace))) is not None:
            return reason
        if not permits.destination_permitted(tables(self.spec, "destinations"), cluster, namespace):
            place = f"namespace {namespace} of {cluster}" if namespace else f"{cluster} with no namespace"
            reason = f"project {self.name} does not permit {place}"
        elif self.spec.get("permitOnlyProjectScopedClusters") and cluster.project != self.name:
            reason = f"project {self.name} permits only its own clusters, and {cluster} is not one"
        return self._destinations.setdefault((cluster, namespace), reason or "")


def _faults(name: str, project: Obj) -> list[str]:
    """Nearly every field of a project is a guard, so one that is not known counts too."""
    spec = dig(project, "spec")
    found = misfits(spec, _SHAPE, "spec").all
    paths = [
        "sourceRepos",
        *(f"destinations.{key}" for key in ("server", "name", "namespace")),
        *(f"{each}.{key}" for each in _OBJECT_LISTS for key in ("group", "kind", "name")),
    ]
    found += [
        f"{shown(pattern)!r} in spec.{path} is not a valid pattern"
        for path in paths
        for pattern in map(str.strip, texts(spec, path))
        if pattern == "!*" or not globs.valid(pattern)
    ]
    return [f"project {name} is malformed: {each}" for each in found]
