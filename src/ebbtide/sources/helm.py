"""Helm charts, through the real `helm template`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.objects import texts
from ebbtide.sources import limits
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.chart_files import may_look_up, read_chart, write_chart
from ebbtide.sources.document import Document
from ebbtide.sources.files import content, refusal
from ebbtide.sources.offline import NO_NETWORK
from ebbtide.sources.programs import run
from ebbtide.sources.stream import documents, parse

FILE = "Chart.yaml"

# Applications render with Helm 3, as in Argo CD 3.4. Helm 4 differs on null values and built-in API versions.
DEFAULT_HELM_VERSION = 3
HELM_VERSIONS = {"3": 3, "v3": 3, "4": 4, "v4": 4}

MISSING_DEPENDENCIES = "missing in charts/ directory"
_TEMPLATE = re.compile(rb"# Source: [^/\n]+/(.+)")
_VERSION = re.compile(r"v?[0-9]+(\.[0-9]+){1,2}")
_ASSIGNMENT = re.compile(r"(^|(?<!\\),)\s*([^\s=,{}]+)(?:\s+=\s*|=)")

# With a server, Helm 4 also checks what it is about to print: that every kind is served already, and that
# no object exists outside its release. It checks nothing that goes to --output-dir, so that is used too.
_WITH_CLUSTER = (
    "--dry-run=server",
    "--disable-openapi-validation",
    # Each of these would otherwise come from a HELM_KUBE* variable, and override the kubeconfig.
    *(
        f"--kube-{name}="
        for name in ("context", "apiserver", "token", "as-user", "ca-file", "tls-server-name")
    ),
    "--kube-insecure-skip-tls-verify=false",
)


@dataclass(frozen=True, slots=True)
class ChartSettings:
    """How charts are rendered. `values` holds paths of files, and `set` holds Helm's KEY=VALUE."""

    release: str
    namespace: str
    values: Sequence[str | os.PathLike[str]] = ()
    set: Sequence[str] = field(default=(), repr=False)  # Passwords are given this way.
    kube_version: str = ""
    api_versions: Sequence[str] = ()
    kubeconfig: bytes = field(default=b"", repr=False)  # Of the cluster that `lookup` sees, if any.


@dataclass(frozen=True, slots=True)
class Chart:
    """All that goes into a render. `values` has each values file's name and content: it may be a pipe."""

    folder: Path
    settings: ChartSettings
    values: Sequence[tuple[str, bytes]] = field(repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def looks_up(self) -> bool:
        given = [("--set", each.encode(errors="replace")) for each in self.settings.set]
        return may_look_up([*self.files.items(), *self.values, *given])


def render(chart: Chart, *, offline: bool = False) -> tuple[bytes, Chart]:
    """What Helm prints, and the chart with its files as they were, from which to render it again."""
    folder = chart.folder

    def attempt() -> tuple[bytes, Chart]:
        whole = chart if offline else replace(chart, files=read_chart(folder))
        return _template(whole, folder), whole

    try:
        return attempt()
    except InputError as error:
        if MISSING_DEPENDENCIES not in str(error):
            raise
    if offline and not _has_local_dependencies(folder):
        raise refusal(f"its dependencies are not in charts/, {NO_NETWORK}; run helm dependency build", folder)
    run("helm", ["dependency", "build", *["--skip-refresh"] * offline, str(folder.resolve())], folder)
    return attempt()


def render_again(chart: Chart) -> bytes:
    with TemporaryDirectory(prefix="ebbtide-") as scratch:
        write_chart(chart.files, Path(scratch))
        return _template(chart, Path(scratch))


def rendered(output: bytes, folder: Path, allowance: Allowance) -> Iterator[Document | Problem]:
    """What Helm printed, each document with its template as its origin."""
    origin = Origin(str(folder))
    for item in parse(output, str(folder), allowance):
        # A file in crds/ is named only above its first document.
        if isinstance(item, Document) and (template := _TEMPLATE.match(item.source)):
            origin = Origin(str(folder / template[1].decode()))
        yield replace(item, origin=origin if isinstance(item, Document) else Origin(str(folder)))


def _template(chart: Chart, place: Path) -> bytes:
    """`place` is where the chart's files now are."""
    with TemporaryDirectory(prefix="ebbtide-") as scratch:
        names, options = {}, []
        for index, (name, data) in enumerate(chart.values):
            copy = Path(scratch, f"values-{index}.yaml")
            copy.write_bytes(data)
            names[str(copy)] = name
            options.append(f"--values={copy}")
        output = Path(scratch, "output")
        if sees_cluster := bool(chart.settings.kubeconfig) and chart.looks_up:
            (kubeconfig := Path(scratch, "kubeconfig")).write_bytes(chart.settings.kubeconfig)
            options += [*_WITH_CLUSTER, f"--kubeconfig={kubeconfig}", f"--output-dir={output}"]
        if place != chart.folder:
            names[str(place.resolve())] = str(chart.folder)
        try:
            printed = run("helm", _arguments(place, chart.settings, options), chart.folder)
        except InputError as error:
            if sees_cluster and '"--dry-run" flag' in str(error):
                raise refusal(
                    "the chart calls lookup, which needs Helm 3.13 or later", chart.folder
                ) from None
            raise error.reworded(lambda message: with_names(message, names)) from None
        return _written(output, chart.folder) if sees_cluster else printed


def _written(output: Path, folder: Path) -> bytes:
    """Each file begins with ---, so one after another they are what Helm would have printed."""
    files = sorted(path for path in output.rglob("*") if path.is_file())
    if sum(path.stat().st_size for path in files) > limits.MAX_BYTES:
        raise refusal(limits.TOO_LARGE, folder)
    return b"".join(path.read_bytes() for path in files)


def _has_local_dependencies(folder: Path) -> bool:
    charts = documents(content(folder / FILE), str(folder / FILE))
    addresses = [address for chart, _ in charts for address in texts(chart, "dependencies.repository")]
    return bool(addresses) and all(address.startswith("file://") or not address for address in addresses)


def _arguments(folder: Path, settings: ChartSettings, options: list[str]) -> list[str]:
    """Each value is joined to its option or follows `--`, so that none can become an option itself."""
    arguments = ["template", "--include-crds", "--skip-tests"]
    if settings.namespace:
        arguments.append(f"--namespace={settings.namespace}")
    if settings.kube_version:
        arguments.append(f"--kube-version={plain_version(settings.kube_version)}")
    arguments += [f"--api-versions={version}" for version in settings.api_versions]
    arguments += options
    # Helm would keep a stray space as part of the key, and so set nothing.
    arguments += ["--set=" + _ASSIGNMENT.sub(r"\1\2=", assignment) for assignment in settings.set]
    return [*arguments, "--", settings.release, str(folder.resolve())]


def plain_version(kube_version: str) -> str:
    """A provider's suffix, as in v1.34.3-eks-1, would make a chart's version range see a prerelease."""
    version = _VERSION.match(kube_version)
    return version[0] if version else kube_version


def with_names(message: str, names: Mapping[str, str]) -> str:
    """The message with the files' own names in place of their copies'."""
    for copy, name in names.items():
        message = message.replace(copy, name)
    return message
