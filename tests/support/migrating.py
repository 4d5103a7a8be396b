"""Running `ebbtide migrate`, and looking for what it has left."""

from support.appsets import SET
from support.installation import APPLICATION

_KINDS = (
    *("ConfigMap", "Secret", "Service", "Namespace", "Lease", "NetworkPolicy"),
    *("Deployment", "ReplicaSet", "StatefulSet", "ControllerRevision", "Job"),
    *(APPLICATION, SET, "AppProject.argoproj.io"),
)


class Migrate:
    def __init__(self, ebbtide, installation, *flags):
        self._ebbtide = ebbtide
        self._flags = (
            "-n",
            installation.namespace,
            "--kubeconfig",
            installation.kube.sandbox.kubeconfig,
            *flags,
        )

    def __call__(self, *arguments, code=0):
        return self._ebbtide("migrate", arguments[0], "--timeout=90", *self._flags, *arguments[1:], code=code)

    def verdicts(self, *arguments, code=0):
        report = self("check", "-o", "json", *arguments, code=code).json()
        return {each["name"]: each for each in report["verdicts"]}


def objects_in(kube, *namespaces):
    """By kind, namespace and name. The Namespaces themselves count."""
    found = {}
    for kind in _KINDS:
        for obj in kube.list(kind):
            metadata = obj["metadata"]
            if metadata.get("namespace", metadata["name"]) in namespaces:
                found[kind, metadata.get("namespace", ""), metadata["name"]] = obj
    return found


def uids_in(kube, *namespaces):
    """Of all but what Ebbtide keeps for itself."""
    found = objects_in(kube, *namespaces).items()
    return {key: obj["metadata"]["uid"] for key, obj in found if not key[2].startswith("ebbtide")}


def traces_in(kube, *namespaces):
    """Each name, finalizer, annotation, label and field manager of Ebbtide's, with the object that has it."""
    return [
        (*key, word)
        for key, obj in objects_in(kube, *namespaces).items()
        for word in (
            obj["metadata"]["name"],
            *(
                each
                for part in ("finalizers", "annotations", "labels")
                for each in obj["metadata"].get(part, ())
            ),
            *(entry["manager"] for entry in obj["metadata"].get("managedFields", ())),
            *obj.get("spec", {}).get("preservedFields", {}).get("annotations", ()),
        )
        if word.startswith("ebbtide")
    ]
