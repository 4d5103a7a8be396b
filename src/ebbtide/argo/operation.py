"""What an Application's `operation` may hold."""

from typing import Any

from ebbtide.argo.retry import retry_problems
from ebbtide.argo.shapes import misfits
from ebbtide.argo.spec import RETRY_SHAPE, SOURCE_SHAPE
from ebbtide.model.objects import dig, table, tables, text

_FORCED = {"force": bool}
_OPERATION = {
    "initiatedBy": {"username": str, "automated": bool},
    "info": [{"name": str, "value": str}],
    "retry": RETRY_SHAPE,
    "sync": {
        "revision": str,
        "revisions": [str],
        "source": SOURCE_SHAPE,
        "sources": [SOURCE_SHAPE],
        "prune": bool,
        "dryRun": bool,
        "syncOptions": [str],
        "syncStrategy": {"apply": _FORCED, "hook": _FORCED},
        "resources": [dict.fromkeys(("group", "kind", "namespace", "name"), str)],
        "manifests": [str],
        "autoHealAttemptsCount": int,
    },
}


def operation_problems(operation: Any) -> list[str]:
    """An unknown field is one too: a misspelt `dryRun` or `resources` must not become a full sync."""
    problems = misfits(operation, _OPERATION, "operation").all
    if dig(operation, "sync") is None:
        problems.append("operation.sync is required")
    if dig(operation, "sync.manifests"):
        problems.append(
            "operation.sync.manifests needs a controller with --redis; or use `ebbtide app sync -f`"
        )
    if not all(text(each, "kind") and text(each, "name") for each in tables(operation, "sync.resources")):
        problems.append("each of operation.sync.resources needs a kind and a name")
    return problems + retry_problems(table(operation, "retry"), "operation.retry")
