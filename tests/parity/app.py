"""One Application under either tool, with a repository and a Namespace of its own, both of its name."""

import json
import re

from parity.progress import come_to_rest, is_paused, make_set_passes
from support.appsets import SET, refresh_set
from support.installation import APPLICATION
from support.objects import namespace_object
from support.signs import controller_catches_up

_ENDED = ("Succeeded", "Failed", "Error")
_BOOKKEEPING = ("kubectl.kubernetes.io/last-applied", "deployment.kubernetes.io/", "ebbtide.dev/")
_KINDS = ("ConfigMap", "Secret", "ServiceAccount", "Service", "Deployment", "CronJob", "Role", "Ingress")


def marked(obj, **annotations):
    """With Argo CD's annotations, such as `sync_wave=1`."""
    named = {f"argocd.argoproj.io/{key.replace('_', '-')}": str(value) for key, value in annotations.items()}
    return annotated(obj, named)


def annotated(obj, annotations):
    merged = obj["metadata"].get("annotations", {}) | annotations
    return obj | {"metadata": obj["metadata"] | {"annotations": merged}}


def generated(obj):
    """With `generateName` in place of its name."""
    metadata = dict(obj["metadata"])
    return obj | {"metadata": {"generateName": metadata.pop("name") + "-", **metadata}}


class App:
    def __init__(self, side, repository, name, *, is_argo):
        self.side, self.kube, self.repository = side, side.kube, repository
        self.name, self.is_argo = name, is_argo
        self.revisions = []
        self._mark = self.kube.mark()
        self.kube.create(namespace_object(name))

    # Acting

    def commit(self, objects, **options):
        """The first commit also creates the Application, with `Installation.application`'s options."""
        self.revisions.append(
            self.repository.commit({"app.yaml": objects, "README": str(len(self.revisions))})
        )
        if len(self.revisions) == 1:
            self.side.deploy(self.repository, self.name, self.name, **{"policy": None, **options})
        self.refresh()

    def sync(self, objects=None, *, stuck=False, retry=None, **sync):
        """The phase that it ends in. Where it should be `stuck`, the phase in which it comes to rest."""
        if objects is not None:
            self.commit(objects)
        self.side.request_sync(self.name, retry, **sync)
        return self.outcome(stuck=stuck)

    def outcome(self, *, stuck=False):
        if not stuck:
            return self.side.wait_operation(self.name)["phase"]
        self.wait(lambda: self.state.get("phase") in _ENDED or self.state.get("syncResult"))
        if not self.is_argo:
            self.wait(lambda: (state := self.state)["phase"] in _ENDED or "waiting" in state["message"])
        self.come_to_rest()
        return self.state["phase"]

    def delete(self, *, stuck=False):
        """Whether the Application went."""
        self.side.delete(self.name, wait=not stuck)
        if stuck:
            self.come_to_rest()
        return not self.side.get(self.name)

    def come_to_rest(self):
        """Returns once the tool has done all that it will about the Applications and sets of this name."""
        for each in self._named(SET):
            if "deletionTimestamp" not in each["metadata"]:
                (make_set_passes if self.is_argo else refresh_set)(self.side, each["metadata"]["name"])
        if self.is_argo:
            come_to_rest(self.side, lambda: self._named(APPLICATION))
        # Argo CD makes no pass over a paused Application, so a sentinel shows that it could have.
        if not self.is_argo or any(map(is_paused, self._named(APPLICATION))):
            controller_catches_up(self.side, self.repository)

    def patch(self, change):
        self.kube.patch(APPLICATION, self.side.namespace, self.name, change)

    def refresh(self):
        return self.side.refresh(self.name)

    def wait(self, predicate):
        return self.side.wait_until(self.name, predicate)

    def settled(self, sync="Synced", health="Healthy"):
        return self.side.wait_settled(self.name, self.revisions[-1], sync, health)

    # Looking

    @property
    def status(self):
        return self.side.status(self.name)

    @property
    def state(self):
        return self.status.get("operationState", {})

    def conditions(self):
        return sorted(each["type"] for each in self.status.get("conditions", ()))

    def get(self, kind, name):
        return self.kube.get(kind, self.name, name)

    def names(self, kind):
        """Of the objects in its Namespace that neither Kubernetes made nor is deleting."""
        return [obj["metadata"]["name"] for obj in self._live(kind)]

    def objects(self):
        """Without what any two clusters would give them differently."""
        found = {}
        for obj in (obj for kind in _KINDS for obj in self._live(kind)):
            metadata = obj.pop("metadata")
            notes = {
                k: v for k, v in metadata.get("annotations", {}).items() if not k.startswith(_BOOKKEEPING)
            }
            spec = {k: v for k, v in obj.get("spec", {}).items() if not k.startswith("clusterIP")}
            same = {"spec": spec, "status": None, "annotations": notes, "labels": metadata.get("labels")}
            found[f"{obj['kind']}/{metadata['name']}"] = obj | same
        return found

    def requests(self, *verbs):
        """The tool's accepted writes in the app's Namespace, in order."""
        own = (r for r in self.kube.writes(self._mark) if r.agent.startswith(("argocd", "ebbtide")))
        return [r for r in own if r.namespace == self.name and r.verb in verbs]

    def written(self):
        """The names of the objects that the tool has written, in the order of their first writes."""
        return list(dict.fromkeys(request.name for request in self.requests("create", "patch", "update")))

    def comparable(self, value):
        """With the repository's address and revisions in words that are the same for both tools."""
        text = json.dumps(value).replace(self.repository.url, "REPOSITORY")
        for number, revision in enumerate(self.revisions):
            text = text.replace(revision, f"COMMIT-{number}")
        return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text))

    def _named(self, kind):
        found = self.kube.list(kind, self.side.namespace)
        return [obj for obj in found if obj["metadata"]["name"].startswith(self.name)]

    def _live(self, kind):
        return [
            obj
            for obj in self.kube.list(kind, self.name)
            if obj["metadata"]["name"] not in ("kube-root-ca.crt", "default")
            and "deletionTimestamp" not in obj["metadata"]
        ]
