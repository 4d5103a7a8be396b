"""What Argo CD's controllers tell its repo server from their settings and the project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.model.tracking import Tracking

Fields = Mapping[str, str]  # Of a repository's Secret, or of a credential template's.

DEFAULT_SECONDS = 60


class KustomizeVersion(NamedTuple):
    name: str
    path: str  # Of the program, on the repo server.
    build_options: str


@dataclass(frozen=True, slots=True)
class ServerSettings:
    seconds: int = DEFAULT_SECONDS  # For one call, and zero for no limit.
    strict_tls_setting: str = ""  # The setting that demands a verified connection, if one does.
    submodules: bool = True  # For generators. For Applications, the repo server decides.
    tracking: Tracking = field(default_factory=Tracking)
    disabled_types: tuple[str, ...] = ()
    kustomize_versions: tuple[KustomizeVersion, ...] = ()
    source_repos: tuple[str, ...] = ()
    # Those that the project permits, for a chart's dependencies.
    chart_repositories: tuple[Fields, ...] = field(default=(), repr=False)
    chart_templates: tuple[Fields, ...] = field(default=(), repr=False)
