"""An Application's source, typed. The names are Argo CD's, in snake case."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from ebbtide.model.applications import KUSTOMIZE_MODIFIERS
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj, pruned
from ebbtide.sources.urls import scheme_of

_FREE_FORM = ("valuesObject",)


class _Block(Struct, rename="camel", frozen=True):
    pass


class Variable(_Block, frozen=True):
    name: str
    value: str = ""
    code: bool = False


class Jsonnet(_Block, frozen=True):
    ext_vars: tuple[Variable, ...] = ()
    tlas: tuple[Variable, ...] = ()
    libs: tuple[str, ...] = ()


class Directory(_Block, frozen=True):
    recurse: bool = False
    include: str = ""
    exclude: str = ""
    disable_extension_filter: bool = False
    jsonnet: Jsonnet = Jsonnet()


class Parameter(_Block, frozen=True):
    name: str
    value: str = ""
    force_string: bool = False


class FileParameter(_Block, frozen=True):
    name: str
    path: str


class Helm(_Block, frozen=True):
    value_files: tuple[str, ...] = ()
    ignore_missing_value_files: bool = False
    values: str = ""
    values_object: dict[str, Any] | None = None
    parameters: tuple[Parameter, ...] = ()
    file_parameters: tuple[FileParameter, ...] = ()
    release_name: str = ""
    namespace: str = ""
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    skip_crds: bool = False
    skip_tests: bool = False
    skip_schema_validation: bool = False
    pass_credentials: bool = False
    version: str = ""


class Replicas(_Block, frozen=True):
    name: str
    count: int | str


class Kustomize(_Block, frozen=True):
    name_prefix: str = ""
    name_suffix: str = ""
    images: tuple[str, ...] = ()
    replicas: tuple[Replicas, ...] = ()
    common_labels: dict[str, str] = {}
    force_common_labels: bool = False
    label_without_selector: bool = False
    label_include_templates: bool = False
    common_annotations: dict[str, str] = {}
    force_common_annotations: bool = False
    common_annotations_envsubst: bool = False
    namespace: str = ""
    patches: tuple[dict[str, Any], ...] = ()
    components: tuple[str, ...] = ()
    ignore_missing_components: bool = False
    version: str = ""
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()


class PluginVariable(_Block, frozen=True):
    name: str
    value: str = ""


class PluginParameter(_Block, frozen=True):
    name: str = ""
    string: str | None = None
    array: tuple[str, ...] | None = None
    map: dict[str, str] | None = None


class Plugin(_Block, frozen=True):
    name: str = ""
    env: tuple[PluginVariable, ...] = ()
    parameters: tuple[PluginParameter, ...] = ()


class Source(_Block, frozen=True):
    repo_url: str = field(name="repoURL")
    target_revision: str = ""
    tag_prefix: str = ""
    path: str = ""
    chart: str = ""
    ref: str = ""
    name: str = ""
    helm: Helm = Helm()
    kustomize: Kustomize = field(default_factory=Kustomize)
    directory: Directory = Directory()
    plugin: Plugin | None = None

    @property
    def is_artifact(self) -> bool:
        return not self.chart and scheme_of(self.repo_url) == "oci"

    @property
    def idle_blocks(self) -> list[str]:
        """The blocks that Argo CD takes out of an Application, since nothing in them has an effect."""
        fields = msgspec.structs.fields(self.kustomize)
        switches = {each.name: False for each in fields if each.encode_name in KUSTOMIZE_MODIFIERS}
        blocks = {
            "helm": self.helm,
            "kustomize": msgspec.structs.replace(self.kustomize, **switches),
            "directory": self.directory,
        }
        return [name for name, block in blocks.items() if block == type(block)()]


def read_source(raw: Obj, where: str, *, plugins: bool = False) -> tuple[Source, list[str]]:
    """The source, and a warning for each field that means nothing here."""
    raw = pruned(raw, lambda _, item: item is not None, _FREE_FORM)
    if "plugin" in raw and not plugins:
        message = "config management plugins are not supported without --repo-server"
        raise InputError([Problem(f"{where}: {message}")])
    try:
        source = msgspec.convert(raw, Source)
    except msgspec.ValidationError as error:  # The error names the field and types, never the value.
        raise InputError([Problem(f"{where}: {error}".replace("`$.", "`"))]) from None
    names = ("repo_url", "target_revision", "path", "chart", "ref")
    source = msgspec.structs.replace(source, **{name: getattr(source, name).strip() for name in names})
    return source, [f"{where}: {name} is not supported, and has no effect" for name in _unknown(raw, source)]


def _unknown(raw: Any, read: Any, path: str = "") -> Iterator[str]:
    if isinstance(read, tuple):
        for index, (raw_item, item) in enumerate(zip(raw, read, strict=True)):
            yield from _unknown(raw_item, item, f"{path}[{index}]")
    elif isinstance(read, Struct):
        names = dict(zip(read.__struct_encode_fields__, read.__struct_fields__, strict=True))
        for key, value in raw.items():
            inner = f"{path}.{key}" if path else key
            yield from _unknown(value, getattr(read, names[key]), inner) if key in names else [inner]
