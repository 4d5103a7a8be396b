"""From an Application to what the engine takes: where it deploys, what it renders, and under which policy."""

import math
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from ebbtide.argo.application import RESOURCE, Application
from ebbtide.argo.clusters import Cluster
from ebbtide.argo.projects import Project
from ebbtide.argo.repositories import credentials_for, lenders_for
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.settings import Settings
from ebbtide.argo.status import plugin_problem
from ebbtide.argo.workloads import controller_in
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.controller.destinations import RECENT, Destination, Destinations
from ebbtide.controller.neighbours import ListedNeighbours
from ebbtide.controller.plugins import DiscoveredPlugins
from ebbtide.controller.replicas.exclusion import RunningOperation
from ebbtide.controller.scope import Scope
from ebbtide.controller.syncs.judging import ScriptedJudge
from ebbtide.model.app import App
from ebbtide.model.errors import EbbtideError
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, annotation, kind_of, table, text
from ebbtide.model.options import Options
from ebbtide.model.policy import AppPolicy
from ebbtide.model.refs import Ref
from ebbtide.sources.remote import Context, Rendered, Repositories
from ebbtide.sources.remote.repo_server.settings import ServerSettings

_GENERATE_PATHS = "argocd.argoproj.io/manifest-generate-paths"
_NO_SERVER = ServerSettings()


def at_revisions(sources: list[Obj], revisions: Sequence[str]) -> list[Obj]:
    """The sources, each aimed at the revision in its position, where one is given."""
    pairs = zip_longest(sources, revisions[: len(sources)])
    return [{**source, "targetRevision": revision} if revision else source for source, revision in pairs]


def lane_of(application: Application | None) -> Hashable:
    """A lane for each cluster and repository, so that one that hangs holds up no other."""
    if application is None:
        return ()
    place = application.destination
    return place.server, place.name, *(text(source, "repoURL") for source in application.sources)


class InvalidSpec(EbbtideError):
    """The Application, its project or the settings forbid going on."""

    condition = "InvalidSpecError"


class NotAdmitted(InvalidSpec):
    """Its project does not admit its namespace."""

    condition = "UnknownError"  # As in Argo CD, for the sake of alerts.


class ClusterPaused(InvalidSpec):
    """The Secret of the Application's cluster has paused it."""


def vet(
    control: ControlPlane,
    application: Application,
    sources: list[Obj] | None = None,
    *,
    leaving: bool = False,
    reading: bool = False,
) -> tuple[Cluster, Project]:
    """Its cluster and project as they are now. Raises InvalidSpec if it may not go on.

    `sources` are given for an operation. With `reading`, nothing is going to be written to the cluster.
    """
    try:
        control.rules()  # A broken rule may be one that guards something.
        cluster = control.cluster_of(application)
        project = control.project_of(application)
    except EbbtideError as error:
        raise InvalidSpec(str(error)) from None
    if not (project.faults or project.admits(application.namespace, control.namespace)):
        raise NotAdmitted("; ".join(project.destination_violations(application, cluster)))
    if not reading and (pause := control.pause_of(application)):
        raise ClusterPaused(pause)
    problems = list(control.settings.problems)
    if not control.serves(RESOURCE.kind, application.namespace):
        problems.append(control.parameters.forbids_namespace(application))
    if leaving:  # A source that has become invalid or forbidden does not bind its removal.
        problems += project.destination_violations(application, cluster)
    else:
        problems += [*application.problems, *project.violations(application, cluster, sources)]
        problems += _unrenderable(control, application.source_types, sources or application.sources)
        if sources is not None:
            problems.append(control.parameters.forbids_operation(table(application.obj, "operation")))
    _refuse_for(problems)
    return cluster, project


def _unrenderable(control: ControlPlane, source_types: Obj, sources: list[Obj]) -> list[str]:
    if control.settings.has_repo_server:
        return []
    return [plugin_problem(source_types, sources), control.parameters.forbids_sources(sources)]


def _refuse_for(problems: Iterable[str]) -> None:
    if said := "; ".join(filter(None, problems)):
        raise InvalidSpec(said)


@dataclass(frozen=True)
class Resolver:
    """With no `scope`, it is a command's and not the controller's."""

    control: ControlPlane
    destinations: Destinations
    repositories: Repositories
    scripts: Scripts
    pending: PendingDeletions
    scope: Scope | None = None

    def __post_init__(self) -> None:
        if self.repositories.has_repo_server:
            self.control.use_repo_server()

    async def resolve(
        self,
        application: Application,
        sources: list[Obj] | None = None,
        *,
        leaving: bool = False,
        reading: bool = False,
    ) -> "ResolvedApp":
        """`sources` are those of an operation that overrides the spec's."""
        settings = self.control.settings
        cluster, project = vet(self.control, application, sources, leaving=leaving, reading=reading)
        destination = await self.destinations.open(cluster)
        plugins = DiscoveredPlugins.of(application) if settings.has_repo_server else None
        return ResolvedApp(
            self, application, settings, project, destination, application.source_types, plugins
        )


@dataclass(frozen=True)
class ResolvedApp:
    """One Application, with its project and destination found and checked."""

    resolver: Resolver
    application: Application
    settings: Settings
    project: Project
    destination: Destination
    source_types: Obj  # From the Application's status, which `for_keeping` drops.
    plugins: DiscoveredPlugins | None = None  # Likewise.
    made_at: float = field(default_factory=time.monotonic, compare=False)

    def for_keeping(self) -> "ResolvedApp":
        """Without the Application's status, which is most of its size and is soon out of date."""
        obj = {key: value for key, value in self.application.obj.items() if key != "status"}
        return replace(self, application=Application(obj, self.application.control_namespace))

    @property
    def judge(self) -> ScriptedJudge:
        return ScriptedJudge(self.resolver.scripts, self.settings, self.application, self.serves)

    def serves(self, namespace: str) -> bool:
        """Whether this controller runs the Applications in that namespace of the destination."""
        return self.destination.is_home and self.resolver.control.serves(RESOURCE.kind, namespace)

    @property
    def may_render_otherwise(self) -> bool:
        """Whether the cluster has been seen, since this was made, to change in a way that a chart can see."""
        return self.may_have_charts and self.destination.capabilities_changed_at > self.made_at

    @property
    def may_have_charts(self) -> bool:
        return self.resolver.repositories.may_have_charts(self.application.instance)

    async def revisions(self, sources: list[Obj], max_age: float) -> list[str]:
        """No watch tells of a cluster's upgrade, so for charts it is asked when the repositories are."""
        context = await self._context(max_age if self.may_have_charts else math.inf)
        return await self.resolver.repositories.resolve(sources, context, max_age=max_age)

    async def render(self, sources: list[Obj], revisions: list[str], *, hard: bool = False) -> Rendered:
        if not all(self.project.permits_source(str(source.get("repoURL"))) for source in sources):
            raise InvalidSpec(f"project {self.application.project} does not permit its sources")
        # A deletion is not vetted for these, and renders the sources if it has hooks to run.
        _refuse_for(
            [*self.project.distrust, *_unrenderable(self.resolver.control, self.source_types, sources)]
        )
        render = partial(self.resolver.repositories.render, context=await self._context())
        rendered = await render(sources, revisions, hard=hard)
        if self.plugins and self.plugins.are_missing_from(sources, rendered):
            return await self.plugins.render_again(render, sources, revisions, self.project)
        return rendered

    def excludes(self, manifest: Manifest) -> bool:
        return self.settings.excludes(kind_of(manifest.body), self.destination.cluster.server)

    def app(
        self,
        manifests: Sequence[Manifest] = (),
        options: Sequence[str] = (),
        *,
        syncing: bool = False,
        **operation: Any,
    ) -> App:
        """`operation` gives the parts of the policy that are particular to one."""
        application, destination, resolver = self.application, self.destination, self.resolver
        policy = AppPolicy(
            instance=application.instance,
            home=destination.home,
            tracking=self.settings.tracking,
            itself=RESOURCE.kind.ref(application.namespace, application.name)
            if destination.is_home
            else None,
            forbids=self._forbids,
            keeps_stopped=self._is_replaced_controller,
            rules=self.resolver.control.rules() + self.settings.ignore_rules(application),
            namespace_metadata=application.namespace_metadata,
            neighbours=ListedNeighbours(
                resolver.control, resolver.pending, application.key, self._is_near, self._takes
            ),
            leased=resolver.scope is None,
            rival=None
            if resolver.scope
            else RunningOperation(resolver.control, application, syncing=syncing),
            **operation,
        )
        included = tuple(manifest for manifest in manifests if not self.excludes(manifest))
        return App(
            application.name,
            application.destination.namespace,
            included,
            Options.parse(options),
            policy=policy,
        )

    def _is_near(self, other: Application) -> bool:
        cluster = self.resolver.control.known_cluster(other)
        return cluster is not None and self.resolver.destinations.is_same(cluster, self.destination)

    def _takes(self, other: Application) -> bool:
        return self.resolver.scope is not None and self.resolver.scope.takes(other)

    def _is_replaced_controller(self, obj: Obj) -> bool:
        """An Argo CD that manages itself has its two controllers among an app's objects."""
        scope = self.resolver.scope
        if not (scope and scope.replaces_argocd and self.destination.is_home and controller_in(obj)):
            return False
        return text(obj, "metadata.namespace") == self.resolver.control.namespace

    def _forbids(self, ref: Ref) -> str:
        if self.settings.excludes(ref.kind, self.destination.cluster.server):
            return "argocd-cm excludes its kind"
        return self.project.forbids(ref, self.destination.cluster)

    async def _context(self, max_age: float = RECENT) -> Context:
        control, application = self.resolver.control, self.application
        version, api_versions = await self.destination.capabilities(max_age)
        return Context(
            app_name=application.name,
            instance=application.instance,
            namespace=application.destination.namespace,
            project=application.project,
            kube_version=version,
            api_versions=api_versions,
            credentials=lambda url: credentials_for(url, application.project, control.secrets),
            known_hosts=control.config("argocd-ssh-known-hosts-cm").get("ssh_known_hosts", ""),
            tls_certificates=control.config("argocd-tls-certs-cm"),
            kustomize_build_options=self.settings.kustomize_build_options,
            value_file_schemes=self.settings.value_file_schemes,
            permits=self.project.permits_source,
            lenders=lambda url: lenders_for(url, application.project, control.secrets),
            helm_version=self.settings.helm_version,
            server=control.server_settings(self.project) if self.settings.has_repo_server else _NO_SERVER,
            signature_keys=self.project.signature_keys,
            several_sources=application.multi_source,
            generate_paths=annotation(application.obj, _GENERATE_PATHS),
        )
