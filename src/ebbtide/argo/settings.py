"""The settings in argocd-cm."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ebbtide.argo.application import Application
from ebbtide.argo.configmap import ConfigMap
from ebbtide.argo.customizations import Customizations, read_customizations
from ebbtide.argo.exclusions import Exclusions
from ebbtide.argo.ignoring import Ignored
from ebbtide.argo.shapes import unknown
from ebbtide.argo.values import listed
from ebbtide.model.objects import Obj, dig, table, text
from ebbtide.model.options import nearest
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Rule
from ebbtide.model.selectors import SELECTOR_SHAPE, selector_problems
from ebbtide.model.tracking import Tracking
from ebbtide.sources.helm import DEFAULT_HELM_VERSION, HELM_VERSIONS
from ebbtide.sources.remote.repo_server.settings import KustomizeVersion

_METHODS = ("annotation", "annotation+label", "label")
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_COMPARE_OPTIONS = {
    "ignoreAggregatedRoles": bool,
    "ignoreDifferencesOnResourceUpdates": bool,
    "ignoreResourceStatusField": object,
}


ONLY_FOR_THE_API_SERVER = "binds only Argo CD's API server; Kubernetes RBAC decides who may use Ebbtide"

# The keys that are for Argo CD's API server and UI.
_IRRELEVANT = (
    *("accounts.", "additionalUrls", "admin.", "application.allowedNodeLabels", "application.links"),
    *("commit.", "dex.", "exec.", "extension."),
    *("ga.", "help.", "oidc.", "passwordPattern", "project.links", "resource.customLabels"),
    *("resource.links", "resource.sensitive.mask.annotations", "server.", "sourceHydrator."),
    *("statusbadge.", "ui.", "url", "users.", "webhook."),
)
_UNSUPPORTED = (
    *("application.sync.impersonation.", "configManagementPlugins", "helm.repositories"),
    *("repositories", "repository.credentials"),
    *("resource.excludeEventLabelKeys", "resource.includeEventLabelKeys"),
    "resource.respectRBAC",
)
_KUSTOMIZE_PROGRAMS = ("kustomize.path.", "kustomize.version.")
_KUSTOMIZE_OPTIONS = "kustomize.buildOptions."
_TYPE_SWITCHES = {"helm.enable": "Helm", "jsonnet.enable": "Directory", "kustomize.enable": "Kustomize"}


@dataclass(frozen=True, slots=True)
class GlobalProject:
    """A project whose rules every project that the selector matches inherits."""

    name: str
    selector: Obj


@dataclass(frozen=True, slots=True)
class Settings:
    """With any `problems`, a guard may be missing, so nothing must be synced or deleted."""

    tracking: Tracking
    poll_seconds: float  # Zero turns polling off, here and for hard polls.
    poll_jitter: float
    hard_poll_seconds: float
    helm_version: int
    kustomize_build_options: str
    value_file_schemes: tuple[str, ...]
    in_cluster_enabled: bool
    global_projects: tuple[GlobalProject, ...]
    exclusions: Exclusions
    customizations: Customizations = field(repr=False)
    ignored_updates: tuple[Ignored, ...]
    has_repo_server: bool  # The next two are for one.
    disabled_types: tuple[str, ...]
    kustomize_versions: tuple[KustomizeVersion, ...]
    problems: list[str]
    warnings: list[str]

    @classmethod
    def parse(cls, data: Mapping[str, str], *, has_repo_server: bool = False) -> "Settings":
        config = ConfigMap(data)
        poll = config.seconds("timeout.reconciliation", 120.0)
        customizations = read_customizations(config)
        settings = cls(
            tracking=_tracking(config),
            poll_seconds=poll,
            poll_jitter=config.seconds("timeout.reconciliation.jitter", min(60.0, poll / 2)),
            hard_poll_seconds=config.seconds("timeout.hard.reconciliation", 0.0),
            helm_version=helm_version(config),
            kustomize_build_options=config.text("kustomize.buildOptions"),
            value_file_schemes=_value_file_schemes(config),
            in_cluster_enabled=config.switch("cluster.inClusterEnabled", True, guards=True),
            global_projects=_global_projects(config),
            exclusions=Exclusions.read(config),
            customizations=customizations,
            ignored_updates=_ignored_updates(config, customizations),
            has_repo_server=has_repo_server,
            disabled_types=_disabled_types(config, has_repo_server),
            kustomize_versions=_kustomize_versions(config) if has_repo_server else (),
            problems=config.problems,
            warnings=config.warnings,
        )
        if has_repo_server and config.text("helm.version"):
            config.complain("helm.version has no effect: the repo server runs its own Helm")
        _report_the_rest(config)
        return settings

    def excludes(self, kind: Kind, server: str) -> bool:
        return self.exclusions.excludes(kind, server)

    def ignore_rules(self, application: Application) -> tuple[Rule, ...]:
        """An aggregated ClusterRole needs no rule: the planner never compares its `rules`."""
        return tuple(rule for entry in self._ignored_differences(application) for rule in entry.rules())

    def jq_expressions(self, application: Application, ref: Ref) -> tuple[str, ...]:
        entries = [each for each in self._ignored_differences(application) if each.expressions]
        return tuple(dict.fromkeys(jq for each in entries if each.covers(ref) for jq in each.expressions))

    def _ignored_differences(self, application: Application) -> tuple[Ignored, ...]:
        return self.customizations.differences + application.ignored_differences


def _tracking(config: ConfigMap) -> Tracking:
    default = Tracking()
    method = config.text("application.resourceTrackingMethod", guards=True).lower().replace(" ", "")
    if method and method not in _METHODS:
        message = f"application.resourceTrackingMethod must be one of {', '.join(_METHODS)}, not {method!r}"
        config.complain(message, guards=True)
    label = config.text("application.instanceLabelKey", guards=True) or default.label_key
    if not _LABEL_KEY.fullmatch(label):
        config.complain(f"application.instanceLabelKey {label!r} is not a label key", guards=True)
    installation = config.text("installationID", guards=True)
    return Tracking(method if method in _METHODS else default.method, label, installation)


def helm_version(config: ConfigMap) -> int:
    """A guard, since the other version may render other objects."""
    written = config.text("helm.version", guards=True)
    if written and written.lower() not in HELM_VERSIONS:
        config.complain(f'helm.version must be "3" or "4", not {written!r}', guards=True)
    return HELM_VERSIONS.get(written.lower(), DEFAULT_HELM_VERSION)


def _value_file_schemes(config: ConfigMap) -> tuple[str, ...]:
    key = "helm.valuesFileSchemes"
    schemes = tuple(listed(config.text(key).lower()))
    return schemes if config.has(key) else ("https", "http")


def _disabled_types(config: ConfigMap, has_repo_server: bool) -> tuple[str, ...]:
    off = [key for key in _TYPE_SWITCHES if not config.switch(key, True, guards=True)]
    for key in () if has_repo_server else off:
        message = f"{key} is not supported without --repo-server: Ebbtide cannot turn a renderer off"
        config.complain(message, guards=True)
    return tuple(_TYPE_SWITCHES[key] for key in off)


def _kustomize_versions(config: ConfigMap) -> tuple[KustomizeVersion, ...]:
    def by_version(*prefixes: str) -> list[tuple[str, str]]:
        keys = [key for key in config.unread() if key.startswith(prefixes)]
        return [(key.split(".", 2)[2], config.text(key)) for key in keys]

    options, paths = dict(by_version(_KUSTOMIZE_OPTIONS)), dict[str, str]()
    for name, path in by_version(*_KUSTOMIZE_PROGRAMS):
        if paths.setdefault(name, path) != path:
            config.complain(f"kustomize.path.{name} and kustomize.version.{name} differ", guards=True)
    for name in sorted(options.keys() - paths.keys()):
        config.complain(f"{_KUSTOMIZE_OPTIONS}{name} has no effect without kustomize.path.{name}")
    return tuple(KustomizeVersion(name, path, options.get(name, "")) for name, path in paths.items())


def _global_projects(config: ConfigMap) -> tuple[GlobalProject, ...]:
    shape = [{"projectName": str, "labelSelector": SELECTOR_SHAPE}]
    found = []
    for index, entry in enumerate(config.yaml("globalProjects", shape, guards=True) or ()):
        name, selector = text(entry, "projectName").strip(), table(entry, "labelSelector")
        if not name:
            config.complain(f"globalProjects[{index}] needs a projectName", guards=True)
        elif any(selector_problems({"selector": selector})):
            config.complain(f"globalProjects[{index}].labelSelector is not a valid selector", guards=True)
        else:
            found.append(GlobalProject(name, selector))
    return tuple(found)


def _ignored_updates(config: ConfigMap, customizations: Customizations) -> tuple[Ignored, ...]:
    options = config.yaml("resource.compareoptions", _COMPARE_OPTIONS)
    if dig(options, "ignoreResourceStatusField") not in (None, "all"):
        config.complain("resource.compareoptions.ignoreResourceStatusField is supported only as all")
    if not config.switch("resource.ignoreResourceUpdatesEnabled", True):
        return ()
    if dig(options, "ignoreDifferencesOnResourceUpdates") is False:
        return customizations.updates
    return customizations.updates + customizations.differences


def _report_the_rest(config: ConfigMap) -> None:
    key = "application.sync.impersonation.enabled"
    if config.switch(key, False, guards=True):
        config.complain(f"{key} is not supported: Ebbtide would act with its own rights", guards=True)
    if config.switch(key := "application.sync.requireOverridePrivilegeForRevisionSync", False):
        config.complain(f"{key} {ONLY_FOR_THE_API_SERVER}")
    for key in config.unread():
        if key.startswith((*_KUSTOMIZE_PROGRAMS, _KUSTOMIZE_OPTIONS)):
            config.complain(f"{key} is not supported without --repo-server, and has no effect")
        elif key.startswith(_UNSUPPORTED):
            config.complain(f"{key} is not supported, and has no effect")
        elif not key.startswith(_IRRELEVANT):
            config.complain(unknown(key, nearest(key, config.known())))
