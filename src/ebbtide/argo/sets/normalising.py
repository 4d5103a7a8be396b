"""An Application's spec as Argo CD's Go types write it, so that either tool finds nothing to change. Pure."""

from decimal import Decimal
from typing import Any

from ebbtide.model.applications import KUSTOMIZE_MODIFIERS
from ebbtide.model.objects import Obj, table

# Maps whose keys are the user's. What they hold stays as it is.
_MAPS = ("labels", "annotations", "commonLabels", "commonAnnotations", "options")
_OPAQUE = ("valuesObject", "plugin", *_MAPS)
_REQUIRED = ("project", "repoURL")
_REQUIRED_IN = {
    ("ignoreDifferences", "kind"),
    *(
        (parent, key)
        for parent in ("info", "extVars", "tlas", "replicas")
        for key in ("name", "value", "count")
    ),
}
_SWITCHES = (
    *("passCredentials", "ignoreMissingValueFiles", "skipCrds", "skipTests", "skipSchemaValidation"),
    *("ignoreMissingComponents", "forceString", "recurse", "refresh", "code", *KUSTOMIZE_MODIFIERS),
)


def through_json(value: Any) -> Any:
    """What rendering makes of JSON in a template: no null in a map, and numbers as floats hold them."""
    if isinstance(value, dict):
        return {key: through_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(through_json, value))
    if type(value) in (int, float) and abs(value) < 1e21 and value == int(value):
        return int(Decimal(repr(float(value))))
    return value


def without_empty_fields(value: Any, parent: str = "") -> Any:
    """Leaves out what Go's `omitempty` does. A value of the wrong type stays, to be reported."""
    if isinstance(value, list):
        return [without_empty_fields(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: item if key in _OPAQUE else without_empty_fields(item, key) for key, item in value.items()}
    return {key: item for key, item in fields.items() if not _is_omitted(parent, key, item)}


def normalised(spec: Obj) -> Obj:
    """As Argo CD's controller stores it: with a project, and without a policy or a tool that says nothing."""
    result: Obj = without_empty_fields(spec)
    result["project"] = result.get("project") or "default"
    if result.get("syncPolicy") == {}:
        del result["syncPolicy"]
    if not result.get("sources"):  # Argo CD leaves the tools of several sources as they are.
        source = table(result, "source")
        for tool, idle in (("helm", set()), ("directory", set()), ("kustomize", KUSTOMIZE_MODIFIERS)):
            if isinstance(source.get(tool), dict) and source[tool].keys() <= idle:
                del source[tool]
    return result


def _is_omitted(parent: str, key: str, value: Any) -> bool:
    if value is False:
        return key in _SWITCHES
    if value == "":
        return key not in _REQUIRED and (parent, key) not in _REQUIRED_IN
    if value == {}:
        return key == "jsonnet" or key in _MAPS
    return value in (None, []) or (key, value) == ("limit", 0)
