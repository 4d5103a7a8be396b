"""The Applications in one control-plane namespace, whichever controller serves it."""

import json
import uuid

from ebbtide.argo.application import RESOURCES_FINALIZER

APPLICATION = "Application.argoproj.io"
IN_CLUSTER = "https://kubernetes.default.svc"
CASCADE = RESOURCES_FINALIZER
AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}
REFRESH = "argocd.argoproj.io/refresh"


class Installation:
    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace

    def check(self):
        """Fail if the controller has died."""
        self.kube.sandbox.check()

    def application(
        self, name, repository, namespace, *, path=".", policy=AUTOMATED, annotations=None, **spec
    ):
        """The manifest of an Application that cascades."""
        metadata = {"name": name, "namespace": self.namespace, "finalizers": [CASCADE]}
        spec = {
            "project": "default",
            "source": {"repoURL": repository.url, "path": path, "targetRevision": "main"},
            "destination": {"server": IN_CLUSTER, "namespace": namespace},
            "syncPolicy": policy,
            **spec,
        }
        return {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": metadata | ({"annotations": annotations} if annotations else {}),
            "spec": {key: value for key, value in spec.items() if value is not None},
        }

    def deploy(self, repository, namespace, name=None, **options):
        """Create an Application, and give its name. Names are unique, since tracking is cluster-wide."""
        name = name or f"app-{uuid.uuid4().hex[:8]}"
        self.kube.apply([self.application(name, repository, namespace, **options)])
        return name

    def get(self, name):
        return self.kube.get(APPLICATION, self.namespace, name)

    def status(self, name):
        return self.get(name).get("status", {})

    def conditions(self, name):
        return "\n".join(
            f"{each['type']}: {each['message']}" for each in self.status(name).get("conditions", ())
        )

    def wait_settled(self, name, revision=None, sync="Synced", health="Healthy"):
        def settled():
            obj = self.get(name)
            status = obj.get("status", {})
            state = (status.get("sync", {}).get("status"), status.get("health", {}).get("status"))
            at = status.get("sync", {}).get("revision")
            return state == (sync, health) and revision in (None, at) and "operation" not in obj and status

        return self.wait_until(name, settled)

    def wait_all_settled(self, *applications):
        """By their manifests, which a parent may have yet to apply."""
        for application in applications:
            self.kube.wait_until(lambda each=application: self.kube.exists(each))
            self.wait_settled(application["metadata"]["name"])

    def wait_condition(self, name, words):
        return self.wait_until(name, lambda: words in self.conditions(name) and self.conditions(name))

    def wait_until(self, name, predicate):
        def while_running():
            self.check()
            return predicate()

        try:
            return self.kube.wait_until(while_running)
        except BaseException:
            print(json.dumps(self.get(name), indent=1)[-5000:])
            raise

    def delete(self, name, *, wait=True):
        self.kube.delete(APPLICATION, self.namespace, name)
        if wait:
            self.wait_gone(name)

    def wait_gone(self, *names):
        for name in names:
            self.wait_until(name, lambda name=name: self.get(name) is None)

    def deploy_all(self, repository, namespace, apps, **options):
        """One commit, and a settled Application for each list of manifests. Gives their unique names."""
        repository.commit({f"{key}/app.yaml": objects for key, objects in apps.items()})
        names = [
            self.deploy(repository, namespace, self.kube.unique(key), path=key, **options) for key in apps
        ]
        for name in names:
            self.wait_settled(name)
        return names

    def annotate(self, name, annotations):
        self.kube.patch(APPLICATION, self.namespace, name, {"metadata": {"annotations": annotations}})

    def refresh(self, name, how="normal"):
        """Have the app compared afresh, and give its status."""
        self.annotate(name, {REFRESH: how})
        self.wait_until(name, lambda: REFRESH not in self.get(name)["metadata"].get("annotations", {}))
        return self.status(name)

    def catch_up(self, name):
        """Have the app compared afresh, and wait for the end of any sync that automation then starts."""
        self.refresh(name)
        self.wait_until(name, lambda: "operation" not in self.get(name))

    def request_sync(self, name, retry=None, **sync):
        """As `argocd app sync` does."""
        operation = {
            "initiatedBy": {"username": "tests"},
            "sync": sync,
            **({"retry": retry} if retry else {}),
        }
        change = {"operation": operation, "status": {"operationState": None}}
        self.kube.patch(APPLICATION, self.namespace, name, change)

    def sync(self, name, **sync):
        """Ask for a sync, and give the state in which it ended."""
        self.request_sync(name, **sync)
        return self.wait_operation(name)

    def wait_operation(self, name):
        def ended():
            obj = self.get(name)
            state = obj.get("status", {}).get("operationState", {})
            return "operation" not in obj and state.get("phase") in ("Succeeded", "Failed", "Error") and state

        return self.wait_until(name, ended)


def project(namespace, name, **spec):
    """The manifest of a project that permits everything."""
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
            **spec,
        },
    }
