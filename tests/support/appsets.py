"""An ApplicationSet under a running controller."""

import hmac
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from ebbtide.argo.sets.applicationset import SET_REFRESH
from support.installation import APPLICATION, AUTOMATED, IN_CLUSTER
from support.objects import secret

SET = "ApplicationSet.argoproj.io"


def steps(*groups, key="tier", **fields):
    """Each group is the values of one step, with spaces between."""
    return [
        {"matchExpressions": [{"key": key, "operator": "In", "values": group.split()}], **fields}
        for group in groups
    ]


def rolling(*groups, **fields):
    return {"type": "RollingSync", "rollingSync": {"steps": steps(*groups, **fields)}}


def listing(*tiers):
    return [{"list": {"elements": [{"tier": tier} for tier in tiers]}}]


def set_manifest(name, url="https://git.example.com/apps.git", namespace="default", **spec):
    """Each element's app is `NAME-TIER`, is labelled with its tier, and deploys the folder of that name."""
    template = {
        "metadata": {"name": f"{name}-{{{{tier}}}}", "labels": {"tier": "{{tier}}"}},
        "spec": {
            "project": "default",
            "source": {"repoURL": url, "path": "{{tier}}", "targetRevision": "main"},
            "destination": {"server": IN_CLUSTER, "namespace": namespace},
            "syncPolicy": AUTOMATED,
        },
    }
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": name},
        "spec": json.loads(json.dumps({"generators": [], "template": template, **spec})),
    }


def cluster_secret(namespace, name, sandbox=None, **labels):
    """For another sandbox, or else for the controller's own cluster."""
    body = secret(namespace, name)
    body["stringData"] = {"name": name, "server": sandbox.server if sandbox else IN_CLUSTER}
    if sandbox:
        config = json.loads(sandbox.kubeconfig.read_text())
        tls = {"caData": config["clusters"][0]["cluster"]["certificate-authority-data"]}
        token = config["users"][0]["user"]["token"]
        body["stringData"]["config"] = json.dumps({"tlsClientConfig": tls, "bearerToken": token})
    body["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster", **labels}
    return body


def send_webhook(controller, event, payload):
    """As GitHub sends it, again and again until the controller has the shared secret."""
    controller.kube.apply(
        secret(controller.namespace, "argocd-secret", **{"webhook.github.secret": "shared"})
    )
    body = json.dumps(payload).encode()
    headers = {
        "X-GitHub-Event": event,
        "X-Hub-Signature-256": f"sha256={hmac.digest(b'shared', body, 'sha256').hex()}",
    }
    controller.kube.wait_until(lambda: controller.http("/api/webhook", body, headers)[0] == 200)


@contextmanager
def pull_requests(numbers, sha):
    """The URL of a GitHub API whose open pull requests are those in the list, which may change."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            ends = {"base": {"ref": "main"}, "head": {"ref": "try", "sha": sha}}
            found = [
                {"number": n, "title": "Try", "user": {"login": "team"}, "labels": [], **ends}
                for n in numbers
            ]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def refresh_set(installation, name):
    """Returns after a whole pass that began after this call."""
    kube, where = installation.kube, (SET, installation.namespace, name)
    kube.patch(*where, {"metadata": {"annotations": {SET_REFRESH: "true"}}})
    installation.wait_until(
        name, lambda: SET_REFRESH not in kube.get(*where)["metadata"].get("annotations", {})
    )


class Set:
    def __init__(self, controller, manifest):
        self.controller, self.kube, self.name = controller, controller.kube, manifest["metadata"]["name"]
        self.where = (SET, controller.namespace, self.name)
        manifest["metadata"]["namespace"] = controller.namespace
        self.kube.create(manifest)

    @classmethod
    def of(cls, controller, repository, namespace, tiers, *, annotations=None, **spec):
        """`tiers` gives the objects of each app."""
        repository.commit({f"{tier}/app.yaml": objects for tier, objects in tiers.items()})
        name = controller.kube.unique("set")
        manifest = set_manifest(name, repository.url, namespace, generators=listing(*tiers), **spec)
        manifest["metadata"]["annotations"] = annotations or {}
        return cls(controller, manifest)

    @property
    def obj(self):
        return self.kube.get(*self.where)

    @property
    def status(self):
        return self.obj.get("status", {})

    def app(self, tier):
        return f"{self.name}-{tier}"

    def apps(self):
        """By tier, or by name for an app that has none."""
        found = self.kube.list(APPLICATION, self.controller.namespace)
        return {
            app["metadata"]["name"].removeprefix(f"{self.name}-"): app
            for app in found
            if any(owner["name"] == self.name for owner in app["metadata"].get("ownerReferences", ()))
        }

    def marked(self):
        return {tier for tier, app in self.apps().items() if "deletionTimestamp" in app["metadata"]}

    def stages(self):
        entries = self.status.get("applicationStatus", ())
        return {each["application"].removeprefix(f"{self.name}-"): each["status"] for each in entries}

    def change(self, **spec):
        self.kube.patch(*self.where, {"spec": spec})

    def annotate(self, annotations):
        self.kube.patch(*self.where, {"metadata": {"annotations": annotations}})

    def refresh(self):
        refresh_set(self.controller, self.name)

    def condition(self, kind):
        """Its message, if it holds."""
        conditions = self.status.get("conditions", ())
        return next((c["message"] for c in conditions if (c["type"], c["status"]) == (kind, "True")), "")

    def says(self, kind, words=""):
        return self.until(lambda: words in (message := self.condition(kind)) and message)

    def settled(self, count):
        def all_well():
            states = [(app.get("status", {}), app) for app in self.apps().values()]
            return len(states) == count and all(
                (status.get("sync", {}).get("status"), status.get("health", {}).get("status"))
                == ("Synced", "Healthy")
                and "operation" not in app
                for status, app in states
            )

        self.until(all_well)
        return self

    def delete(self, propagation="Background"):
        self.kube.delete(*self.where, propagation=propagation)

    def wait_gone(self):
        self.until(lambda: self.obj is None)

    def until(self, predicate):
        try:
            return self.controller.wait_until(self.name, predicate)
        except BaseException:
            print(json.dumps((self.obj or {}).get("status"), indent=1))
            for tier, app in self.apps().items():
                status = app.get("status", {})
                print(tier, status.get("conditions"), status.get("operationState", {}).get("message"))
            raise
