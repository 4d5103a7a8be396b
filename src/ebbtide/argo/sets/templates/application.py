"""The template of an Application: the set's, under a generator's own, and patched once it is rendered."""

from typing import Any

from ebbtide.argo.sets.normalising import through_json, without_empty_fields
from ebbtide.argo.shapes import misfits
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, table, tables, texts

TEMPLATE_SHAPE = {
    "metadata": {"name": str, "namespace": str, "labels": dict, "annotations": dict, "finalizers": [str]},
    "spec": dict,
}
MISSING_KEY = {
    "missingkey=default": "default",
    "missingkey=invalid": "default",
    "missingkey=zero": "zero",
    "missingkey=error": "error",
}

_SHAPES = {"template": TEMPLATE_SHAPE, "templatePatch": str, "goTemplate": bool, "goTemplateOptions": [str]}
_PATCH_SHAPE = {"apiVersion": str, "kind": str, **TEMPLATE_SHAPE}


def check_templates(spec: Obj) -> list[str]:
    problems = misfits({key: spec.get(key) for key in _SHAPES}, _SHAPES, "spec").all
    if spec.get("template") is None:
        problems.append("spec.template is required")
    if any(option.strip().lower() not in MISSING_KEY for option in texts(spec, "goTemplateOptions")):
        problems.append(f"spec.goTemplateOptions may hold only {', '.join(MISSING_KEY)}")
    return problems


def is_placeholder(value: Any) -> bool:
    """Whether the value holds only what Go writes for fields that are not set."""
    return all(map(is_placeholder, value.values())) if isinstance(value, dict) else not value


def template_for(spec: Obj, own: Obj, where: str, warnings: list[str]) -> Obj:
    """The set's template, under the fields of a generator's own that are not empty."""

    def overlaid(under: Obj, over: Obj, path: str) -> Obj:
        result = dict(under)
        for key, value in over.items():
            below = under.get(key)
            if isinstance(value, dict) and key != "valuesObject":  # To Argo CD, that is one opaque value.
                result[key] = overlaid(below if isinstance(below, dict) else {}, value, f"{path}.{key}")
            elif value or value == {} or (below is None and value is not None):
                result[key] = value
            elif below and value == 0:
                warnings.append(
                    f"{path}.{key} has no effect: false and 0 override nothing; use templatePatch"
                )
        return result

    template = overlaid(spec["template"], own, where)
    for source in (table(template, "spec.source"), *tables(template, "spec.sources")):
        if (values := table(source, "helm.valuesObject")) != through_json(values):
            warnings.append(
                "a template's valuesObject loses nulls and rounds very long numbers; use helm.values"
            )
    return dict(through_json(template))


def application(rendered: Obj, patch: Any, namespace: str, warnings: list[str]) -> Obj:
    """The manifest, from a rendered template and the value of its rendered patch."""
    if patch is not None:
        rendered = _with_patch(rendered, patch, warnings)
    metadata = table(rendered, "metadata")
    if metadata.get("namespace") and metadata["namespace"] != namespace:
        warnings.append("spec.template.metadata.namespace has no effect: Applications take the set's")
    kept: Obj = {"name": metadata.get("name") or "", "namespace": namespace}
    for field in ("labels", "annotations"):
        for key, value in table(metadata, field).items():
            if not isinstance(value, str | None):
                raise EbbtideError(f"the Application's metadata.{field}.{key} must be text; put it in quotes")
            kept.setdefault(field, {})[key] = value or ""
    if metadata.get("finalizers"):
        kept["finalizers"] = metadata["finalizers"]
    spec = without_empty_fields(table(rendered, "spec"))
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": kept, "spec": spec}


def _with_patch(rendered: Obj, patch: Any, warnings: list[str]) -> Obj:
    if not isinstance(patch, dict):
        raise EbbtideError("spec.templatePatch must give a map")
    result: Obj = _patched(rendered, patch) or {}
    if wrong := misfits(result, _PATCH_SHAPE, "spec.templatePatch").all:
        raise EbbtideError("; ".join(wrong))
    if dig(patch, "metadata.finalizers") is not None:  # The one list that a strategic merge adds to.
        added = texts(patch, "metadata.finalizers")
        finalizers = _interleaved(list(dict.fromkeys(added)), texts(rendered, "metadata.finalizers"))
        result["metadata"] = table(result, "metadata") | {"finalizers": finalizers}
    project = dig(rendered, "spec.project")
    if dig(result, "spec.project") != project:
        warnings.append("spec.templatePatch cannot change the project")
        result["spec"] = table(result, "spec") | {"project": project or ""}
    return result


def _interleaved(added: list[str], present: list[str]) -> list[str]:
    """In the patch's order. What only the template has keeps its place before an item that both have."""
    rest, result = [name for name in present if name not in added], []
    for name in added:
        while rest and name in present and present.index(rest[0]) < present.index(name):
            result.append(rest.pop(0))
        result.append(name)
    return result + rest


def _patched(value: Any, patch: Any) -> Any:
    """A strategic merge, where null removes a field and a list replaces a list."""
    if not isinstance(patch, dict):
        return patch
    directive = patch.get("$patch", "merge")
    if directive not in ("merge", "replace", "delete"):
        raise EbbtideError("in spec.templatePatch, $patch must be merge, replace or delete")
    if directive == "delete":
        return {}
    result = dict(value) if isinstance(value, dict) and directive == "merge" else {}
    for key, change in patch.items():
        if key.startswith(("$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/")):
            raise EbbtideError(f"in spec.templatePatch, {key} is not supported")
        if change is None:
            result.pop(key, None)
        elif key != "$patch":
            result[key] = _patched(result.get(key), change)
    return result
