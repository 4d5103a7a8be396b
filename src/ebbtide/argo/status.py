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
    """Why `sources` must not be rendered, if Argo CD found a plugin for the app by discovery.

    Only the status tells of such a plugin, and a comparison that fails leaves that part as it is. Argo CD
    looks for none where a source states its type. Sources may have been reordered, so each must state it.
    """
    if "Plugin" not in listed(source_types, "sourceType"):
        return ""
    rendering = [each for each in sources if each.get("path") or each.get("chart") or not each.get("ref")]
    if all(any(filled(each.get(key)) for key in ("directory", "helm", "kustomize")) for each in rendering):
        return ""
    field = "status.sourceTypes" if source_types.get("sourceTypes") else "status.sourceType"
    return (
        f"Argo CD rendered it with a config management plugin ({field} says Plugin), and Ebbtide runs none; "
        "leave it to Argo CD or, once it needs no plugin, give each source a directory, helm or kustomize "
        f"block that is not empty, or remove {field}"
    )


def same_sources(one: list[Obj], other: list[Obj]) -> bool:
    return bool(filled(one) == filled(other))


def filled(value: Any, opaque: Container[str] = ("valuesObject",)) -> Any:
    """Argo CD leaves out empty fields when it writes. In Helm's values, a `false` or a 0 says something."""
    if isinstance(value, dict):
        pairs = ((key, item if key in opaque else filled(item, opaque)) for key, item in value.items())
        return {key: item for key, item in pairs if item}
    return [filled(item, opaque) for item in value] if isinstance(value, list) else value
