"""What a render is told about the app, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ebbtide.model.manifest import Manifest
from ebbtide.sources.helm import DEFAULT_HELM_VERSION
from ebbtide.sources.remote.repo_server.settings import ServerSettings


def _always(url: str) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Context:
    """`credentials` gives the fields of the Secret that serves a URL, and `permits` the project's rule.

    `lenders` gives the URLs of the Secrets whose login may serve a chart's dependency, the nearest first.
    """

    app_name: str
    instance: str
    namespace: str
    project: str
    kube_version: str
    api_versions: Sequence[str] = field(repr=False)
    credentials: Callable[[str], Mapping[str, str]] = field(repr=False)
    known_hosts: str = field(default="", repr=False)
    tls_certificates: Mapping[str, str] = field(default_factory=dict, repr=False)
    kustomize_build_options: str = ""
    value_file_schemes: tuple[str, ...] = ("https", "http")
    permits: Callable[[str], bool] = field(default=_always, repr=False)
    lenders: Callable[[str], Sequence[str]] = field(default=lambda url: (), repr=False)
    helm_version: int = DEFAULT_HELM_VERSION
    # The rest is for a repo server.
    server: ServerSettings = field(default_factory=ServerSettings)
    signature_keys: tuple[str, ...] = ()  # The project's.
    several_sources: bool = False  # Whether the app has spec.sources, even with just one.
    generate_paths: str = ""  # Its manifest-generate-paths annotation.


@dataclass(frozen=True, slots=True)
class Rendered:
    """Shared between callers, so never changed. A source that is only a `ref` has the type ""."""

    manifests: list[Manifest]
    source_types: list[str]
    warnings: list[str]
    empty_sources: list[str] = field(default_factory=list)  # The sources that gave no object, `ref`s aside.
