"""Ebbtide: deploy to Kubernetes, and take things away again in an order that finishes.

The names exported here are the whole public API (docs/reference/python-api.md). It covers planning,
syncing, deleting and status. Commands such as `why`, `lint` and `teardown` have no public calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ebbtide.model.version import VERSION as __version__

if TYPE_CHECKING:
    from ebbtide.api.cluster import Cluster, connect
    from ebbtide.api.loading import load
    from ebbtide.api.offline import plan_offline
    from ebbtide.model.app import App, Delete, Sync
    from ebbtide.model.errors import ClusterError, EbbtideError, InputError, OperationError
    from ebbtide.model.events import Event, Failed, Finished, Planned, Skipped, Started, Waiting, Warned
    from ebbtide.model.plan import Action, Plan, Step
    from ebbtide.model.refs import Ref
    from ebbtide.model.status import AppStatus

# Each name is imported on first use, so that `ebbtide --help` loads no HTTP client.
_MODULES = {
    "api.cluster": "Cluster connect",
    "api.loading": "load",
    "api.offline": "plan_offline",
    "model.app": "App Delete Sync",
    "model.errors": "ClusterError EbbtideError InputError OperationError",
    "model.events": "Event Failed Finished Planned Skipped Started Waiting Warned",
    "model.plan": "Action Plan Step",
    "model.refs": "Ref",
    "model.status": "AppStatus",
}

__all__ = [
    "Action",
    "App",
    "AppStatus",
    "Cluster",
    "ClusterError",
    "Delete",
    "EbbtideError",
    "Event",
    "Failed",
    "Finished",
    "InputError",
    "OperationError",
    "Plan",
    "Planned",
    "Ref",
    "Skipped",
    "Started",
    "Step",
    "Sync",
    "Waiting",
    "Warned",
    "__version__",
    "connect",
    "load",
    "plan_offline",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"ebbtide.{module}"), name)
    raise AttributeError(f"module 'ebbtide' has no attribute {name!r}")
