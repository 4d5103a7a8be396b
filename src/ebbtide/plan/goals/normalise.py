"""From a manifest to the body that is sent."""

import base64
from typing import Any

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, table, tables, text
from ebbtide.model.refs import Ref
from ebbtide.model.tracking import INSTALLATION_ID, TRACKING_ID

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# Manifests exported from a cluster carry these.
_SERVER_SET = frozenset(
    {"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generateName", "generation"}
    | {"managedFields", "namespace", "resourceVersion", "selfLink", "uid"}
)
REVISIONS = ("deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation")
_OF_OTHER_TOOLS = (LAST_APPLIED, TRACKING_ID, INSTALLATION_ID, *REVISIONS)
_TO_CONTAINERS = frozenset({"spec", "jobTemplate", "template", "containers", "initContainers"})
_NO_BUNDLE_YET = (None, "", "Cg==")


def normalise(manifest: Obj, ref: Ref, api_version: str, stamp: Obj) -> Obj:
    """A copy that is named, stamped, and free of what would make each apply differ from the last."""
    metadata = {key: value for key, value in table(manifest, "metadata").items() if key not in _SERVER_SET}
    metadata["name"] = ref.name
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    for field, dropped in (("annotations", _OF_OTHER_TOOLS), ("labels", ())):
        own = metadata.pop(field, None)
        marks = {k: v for k, v in own.items() if k not in dropped} if isinstance(own, dict) else {}
        if marks := marks | stamp.get(field, {}):
            metadata[field] = marks
    body = {**manifest, "apiVersion": api_version, "kind": ref.kind.name, "metadata": metadata}
    if ref.kind.built_in:
        body.pop("status", None)
    if ref.kind == kinds.SECRET and "stringData" in body:
        # The server keeps no ownership of what stringData sets, so it could never be repaired or dropped.
        plain = table(body, "stringData")
        encoded = {key: base64.b64encode(str(value or "").encode()).decode() for key, value in plain.items()}
        body["data"] = {**table(body, "data"), **encoded}
        del body["stringData"]
    if ref.kind == kinds.CLUSTER_ROLE and body.get("aggregationRule"):
        body.pop("rules", None)  # Each apply would briefly wipe what the server aggregated.
    if ref.kind in kinds.WEBHOOKS and tables(body, "webhooks"):
        body["webhooks"] = [_without_placeholder(webhook, "clientConfig") for webhook in body["webhooks"]]
    if ref.kind == kinds.CRD:
        body = _without_placeholder(body, "spec", "conversion", "webhook", "clientConfig")
    return _without_placeholder(body, "spec") if ref.kind == kinds.API_SERVICE else body


def without_repeats(value: Any) -> Any:
    """A workload with the same effect that sets no variable twice, as charts often do to override one."""
    if isinstance(value, list):
        return [without_repeats(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: without_repeats(item) if key in _TO_CONTAINERS else item for key, item in value.items()}
    if "env" not in value:
        return copy
    variables = tables(value, "env")
    last = {text(variable, "name"): variable for variable in variables}
    # The last one counts. Where a value refers to another the order matters too, so then all stay.
    if len(last) < len(variables) and not any("$(" in text(variable, "value") for variable in variables):
        copy["env"] = list(last.values())
    return copy


def unstamped(body: Obj, stamp: Obj) -> Obj:
    metadata = dict(body["metadata"])
    for field, marks in stamp.items():
        if rest := {key: value for key, value in metadata.pop(field, {}).items() if key not in marks}:
            metadata[field] = rest
    return {**body, "metadata": metadata}


def _without_placeholder(value: Obj, *path: str) -> Obj:
    """Drop an empty `caBundle`: something injects the real one, and an apply would take it away again."""
    if not isinstance(value, dict):
        return value
    if not path:
        return {k: v for k, v in value.items() if k != "caBundle" or v not in _NO_BUNDLE_YET}
    return {**value, path[0]: _without_placeholder(value[path[0]], *path[1:])} if path[0] in value else value
