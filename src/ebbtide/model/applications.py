"""What the engine must know of an Application that is among an app's objects."""

from ebbtide.model.objects import Obj, tables, text
from ebbtide.model.refs import Kind, Ref

# Options that only say how labels and annotations are added. Argo CD takes a block of only these for empty.
KUSTOMIZE_MODIFIERS = {
    *("forceCommonLabels", "forceCommonAnnotations", "commonAnnotationsEnvsubst"),
    *("labelWithoutSelector", "labelIncludeTemplates"),
}


def deploys_here(application: Obj) -> bool:
    """Whether the Application's destination is the cluster that it is on."""
    server, name = (text(application, f"spec.destination.{key}").strip() for key in ("server", "name"))
    return server.rstrip("/") == "https://kubernetes.default.svc" or name == "in-cluster"


def listed_objects(application: Obj, *, wanted: bool = False) -> list[Ref]:
    """An Application's objects as last compared, absent ones too. With `wanted`, only those in its source."""
    entries = tables(application, "status.resources")
    return [listed_ref(each) for each in entries if not (wanted and each.get("requiresPruning"))]


def listed_ref(entry: Obj) -> Ref:
    """The object that an entry of a status or of an operation names."""
    return Kind(text(entry, "group"), text(entry, "kind")).ref(text(entry, "namespace"), text(entry, "name"))


def result_subject(listed: Ref, *, namespaced: bool) -> Ref:
    """The object of a sync's result, which has the destination's namespace even where the object has none."""
    return listed if namespaced else listed._replace(namespace="")
