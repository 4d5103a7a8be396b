"""Who has written an object, going by the names of its field managers."""

import json
import re

from ebbtide.model.objects import Obj, table, tables, text

KUBERNETES = frozenset({"k3s", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"})

_TOOLS = re.compile(
    r"argocd-controller|before-first-apply|curl|ebbtide|helm|k9s|kapp|kluctl|kubectl|kustomize-controller"
    r"|mozilla|nelm|oc$|openapi-generator|pulumi|terraform|werf",
    re.IGNORECASE,
)
_CONTENT = ("f:spec", "f:data")


def is_tool(manager: str) -> bool:
    """Whether that is a person's tool or a deployment tool, which writes what a manifest says."""
    return bool(_TOOLS.match(manager))


def may_be_controller(manager: str) -> bool:
    """Some deployment tools run as controllers, of custom resources that say what to deploy."""
    return not is_tool(manager) or (
        manager.endswith(("-controller", "-operator")) and manager != "argocd-controller"
    )


def finalizer_entries(obj: Obj, finalizer: str) -> list[Obj]:
    """The entries of managedFields that own the finalizer."""
    owned, entries = f"v:{json.dumps(finalizer)}", tables(obj, "metadata.managedFields")
    return [entry for entry in entries if owned in table(entry, "fieldsV1.f:metadata.f:finalizers")]


def is_of_manifest(entry: Obj) -> bool:
    """A deployment tool that runs as a controller also finalizes its own kinds, whose spec is not its."""
    manager = text(entry, "manager")
    return is_tool(manager) and (_has_content(entry) or not may_be_controller(manager))


def finalizer_writer(obj: Obj, finalizer: str) -> str:
    """The field manager that added the finalizer, unless it came from a manifest or a person."""
    return next((text(e, "manager") for e in finalizer_entries(obj, finalizer) if not is_of_manifest(e)), "")


def status_writers(obj: Obj) -> tuple[str, ...]:
    entries = tables(obj, "metadata.managedFields")
    reporting = (e for e in entries if "f:status" in table(e, "fieldsV1") and not is_of_manifest(e))
    return tuple(sorted({text(entry, "manager") for entry in reporting} - KUBERNETES))


def authors(obj: Obj) -> set[str]:
    """The field managers of its spec or data. With neither, those of all but its finalizers and status."""
    entries = [each for each in tables(obj, "metadata.managedFields") if not each.get("subresource")]
    chosen = [*filter(_has_content, entries)] or [e for e in entries if not _only_finalizes(e)] or entries
    return {text(entry, "manager") for entry in chosen}


def outline(entry: Obj) -> Obj:
    """As much of an entry's fields as this module, and telling an inherited label from a stamp, goes by."""
    fields, updates = table(entry, "fieldsV1"), entry.get("operation") == "Update"
    wanted = ("f:finalizers", "f:labels") if updates else ("f:finalizers",)
    metadata = {key: value for key, value in table(fields, "f:metadata").items() if key in wanted}
    parts: Obj = {key: {} for key in (*_CONTENT, "f:status") if key in fields}
    return parts | {"f:metadata": metadata} if metadata else parts


def _has_content(entry: Obj) -> bool:
    return any(key in table(entry, "fieldsV1") for key in _CONTENT)


def _only_finalizes(entry: Obj) -> bool:
    return table(outline(entry), "f:metadata").keys() == {"f:finalizers"}
