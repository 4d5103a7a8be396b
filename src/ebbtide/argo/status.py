"""Reading an Application's `status` against its spec."""

from collections.abc import Container, Sequence
from typing import Any

from ebbtide.argo.application import Application
from ebbtide.model.objects import Obj, every, table


def one_or_many(application: Application, name: str, values: Sequence[Any]) -> Obj:
    """Argo CD has `revision` beside `revisions`, and so on, and fills in the one that fits the spec."""
    if not values:
        return {}
    return {f"{name}s": list(values)} if application.multi_source or len(values) > 1 else {name: values[0]}


def listed(holder: Any, name: str) -> list[Any]:
    """Whichever of the two was filled in."""
    return every(holder, f"{name}s") or [value for value in every(holder, name) if value]


def is_current(application: Application) -> bool:
    """Whether the Application's status is about its spec as it is now."""
    compared = table(application.obj, "status.sync.comparedTo")
    same_place = filled(compared.get("destination")) == filled(table(application.obj, "spec.destination"))
    return same_place and same_sources(listed(compared, "source"), application.sources)


def has_been_compared(application: Application) -> bool:
    """Whether its status lists what it wants, even if its latest comparison has failed."""
    status = table(application.obj, "status")
    return bool(status.get("resources")) or table(status, "sync").get("status") in ("Synced", "OutOfSync")


def plugin_problem(source_types: Obj, sources: Sequence[Obj]) -> str:
    """Why `sources` must not be rendered without a repo server: they name a plugin, or Argo CD found one.

    Only the status tells of a discovered plugin, and a comparison that fails leaves that part as it is.
    """
    if any(table(each, "plugin") for each in sources):
        return "a source's plugin is not supported without --repo-server: Ebbtide runs none itself"
    if "Plugin" not in listed(source_types, "sourceType") or not leaves_type_open(sources):
        return ""
    return (
        f"Argo CD rendered it with a config management plugin ({_type_field(source_types)} says Plugin), and "
        f"Ebbtide runs none; pass --repo-server, leave it to Argo CD or, {without_plugin(source_types)}"
    )


def leaves_type_open(sources: Sequence[Obj]) -> bool:
    """Argo CD looks for no plugin where a source states its type. Sources may be reordered, so each must."""
    rendering = [each for each in sources if each.get("path") or each.get("chart") or not each.get("ref")]
    return not all(
        each.get("plugin") is not None
        or any(filled(each.get(key)) for key in ("directory", "helm", "kustomize"))
        for each in rendering
    )


def without_plugin(source_types: Obj) -> str:
    """How to say that an app has no more need of its discovered plugin."""
    return (
        "once it needs no plugin, give each source a directory, helm or kustomize block that is not empty, "
        f"or remove {_type_field(source_types)}"
    )


def _type_field(source_types: Obj) -> str:
    return "status.sourceTypes" if source_types.get("sourceTypes") else "status.sourceType"


def same_sources(one: list[Obj], other: list[Obj]) -> bool:
    return bool(filled(one) == filled(other))


def filled(value: Any, opaque: Container[str] = ("valuesObject",)) -> Any:
    """Argo CD leaves out empty fields when it writes. In Helm's values, a `false` or a 0 says something."""
    if isinstance(value, dict):
        pairs = ((key, item if key in opaque else filled(item, opaque)) for key, item in value.items())
        return {key: item for key, item in pairs if item}
    return [filled(item, opaque) for item in value] if isinstance(value, list) else value
