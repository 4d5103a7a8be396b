"""Whose an object is, by Argo CD's tracking annotation or label."""

import re
from dataclasses import dataclass

from ebbtide.model.annotations import HELM_HOOK, HOOK
from ebbtide.model.objects import Obj, annotation, labels_of, owner_uids, table, tables, text
from ebbtide.model.refs import Ref

TRACKING_ID = "argocd.argoproj.io/tracking-id"
INSTALLATION_ID = "argocd.argoproj.io/installation-id"

# What Argo CD puts after a sync hook's generateName: the start of the revision, the phase and the time.
_SYNC_SUFFIX = re.compile(r".{0,7}-(presync|sync|postsync|syncfail)-\d+")
_RANDOM_SUFFIX = re.compile(r"[a-z0-9]{5}")  # The API server's, which names its delete hooks.
_LONGEST_PREFIX = 58  # The API server cuts a generateName to this.


@dataclass(frozen=True, slots=True)
class Tracking:
    method: str = "annotation"  # Or "annotation+label", or "label".
    label_key: str = "app.kubernetes.io/instance"
    installation_id: str = ""

    def stamp(self, instance: str, ref: Ref, namespace: str) -> Obj:
        """The labels and annotations that mark an object as an app's. `namespace` is the app's."""
        if self.method == "label":
            return {"labels": {self.label_key: instance}}
        # As in Argo CD, the id of a cluster-scoped object carries the app's namespace.
        annotations = {TRACKING_ID: f"{instance}:{Ref(ref.kind, ref.namespace or namespace, ref.name).key}"}
        if self.installation_id:
            annotations[INSTALLATION_ID] = self.installation_id
        if self.method == "annotation":
            return {"annotations": annotations}
        return {
            "annotations": annotations,
            "labels": {self.label_key: re.sub(r"[^A-Za-z0-9]+$", "", instance[:63])},
        }

    def owner(self, ref: Ref, obj: Obj) -> str:
        """The instance name of the app that has the object, or the empty string.

        An app of another installation gets a name with `@` in it, which none of this one's can have.
        """
        instance = _annotated(ref, obj)
        if is_ebbtide(instance):
            return instance
        if self.method == "label":
            return "" if self._inherited(obj) else str(labels_of(obj).get(self.label_key, ""))
        installation = annotation(obj, INSTALLATION_ID)
        return f"{instance}@{installation}" if instance and installation != self.installation_id else instance

    def _inherited(self, obj: Obj) -> bool:
        """Labels pass from templates and selectors to what they make, such as a StatefulSet's claims."""
        return bool(owner_uids(obj)) or any(
            entry.get("manager") in ("kube-controller-manager", "k3s")
            and f"f:{self.label_key}" in table(entry, "fieldsV1.f:metadata.f:labels")
            for entry in tables(obj, "metadata.managedFields")
        )


def _annotated(ref: Ref, obj: Obj) -> str:
    """Controllers copy annotations to what they create, so only an id that names its bearer counts."""
    parts = annotation(obj, TRACKING_ID).split(":", 2)
    if len(parts) != 3:
        return ""
    instance, kind, place = parts
    namespace, _, name = place.partition("/")
    named = name == ref.name if name else _is_generated_hook(ref, obj)
    return instance if named and kind == "/".join(ref.kind) and ref.namespace in ("", namespace) else ""


def _is_generated_hook(ref: Ref, obj: Obj) -> bool:
    """Argo CD stamps a hook before it has a name. A copy has an owner, or a name that it would not give."""
    prefix = text(obj, "metadata.generateName")[:_LONGEST_PREFIX]
    phases = annotation(obj, HOOK) + " " + annotation(obj, HELM_HOOK)
    if not (prefix and phases.strip() and ref.name.startswith(prefix)) or owner_uids(obj):
        return False
    if "delete" in phases.lower() and _RANDOM_SUFFIX.fullmatch(ref.name.removeprefix(prefix)):
        return True
    return bool(phase_in_name(ref, obj))


def phase_in_name(ref: Ref, obj: Obj) -> str:
    """In lower case, the phase for which Argo CD generated a hook's name, if it did."""
    prefix = text(obj, "metadata.generateName")
    found = _SYNC_SUFFIX.fullmatch(ref.name, len(prefix)) if prefix and ref.name.startswith(prefix) else None
    return found[1] if found else ""


def is_ebbtide(instance: str) -> bool:
    """Whether that is a command-line app, and not an Application."""
    return instance.startswith("ebbtide_") and instance.count("_") == 2


def application_key(instance: str) -> str:
    """An Application outside the controller's namespace is `namespace/name`, and stamps `namespace_name`."""
    return instance.replace("_", "/")


def describe_instance(instance: str) -> str:
    if is_ebbtide(instance):
        return "app " + "/".join(instance.split("_")[1:])
    name, foreign, _ = instance.partition("@")
    return f"Argo CD's Application {application_key(name)}" + (" of another installation" if foreign else "")
