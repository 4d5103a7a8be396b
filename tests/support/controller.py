"""A running controller, in a control-plane namespace of its own, and the Applications that it is given."""

import hashlib
import hmac
import http.client
import json
import os
import signal
import uuid
from urllib.parse import urlsplit

from ebbtide.argo.application import DEPENDS_ON, RESOURCES_FINALIZER
from ebbtide.argo.install import manifests
from ebbtide.model.record import APP_LABEL
from support import warm
from support.objects import config_map, only

APPLICATION = "Application.argoproj.io"
IN_CLUSTER = "https://kubernetes.default.svc"
CASCADE = RESOURCES_FINALIZER
AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}


def held(namespace, name):
    """A ConfigMap that cannot go until it is released."""
    obj = config_map(namespace, name)
    obj["metadata"]["finalizers"] = ["example.com/hold"]
    return obj


def release(kube, obj):
    kube.patch(obj, {"metadata": {"finalizers": None}})


def depending_on(*names):
    return {DEPENDS_ON: ", ".join(names)}


def github_push(repository, secret):
    """The body and headers of a signed webhook."""
    body = json.dumps({"ref": "refs/heads/main", "repository": {"clone_url": repository.url}}).encode()
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return body, {"X-GitHub-Event": "push", "X-Hub-Signature-256": f"sha256={signature}"}


class Controller:
    """Use it as a context manager. It installs the CRDs and a default project, and polls every second."""

    def __init__(self, kube, folder, *flags, settings=None):
        self.kube, self.flags, self.namespace = kube, flags, kube.unique("argocd")
        self.log_file = folder / f"{self.namespace}.log"
        self._cache = folder / "cache"
        self.kubeconfig = kube.sandbox.kubeconfig
        self._process = None
        kube.apply(
            only(manifests(self.namespace, "unused"), "Namespace", "CustomResourceDefinition", "AppProject")
        )
        self.configure(**(settings or {}))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failed, *_):
        code = self.stop()
        print(self.log_file.read_text()[-6000:])  # Shown only when the test fails.
        if not failed:
            assert code in (0, None), code
            assert "Traceback" not in self.log_file.read_text()

    def start(self, *flags):
        command = ["controller", "-n", self.namespace, "--listen", "0", *self.flags, *flags]
        command += ["--kubeconfig", str(self.kubeconfig), "--cache", str(self._cache)]
        self.log_file.touch()
        self._process = warm.Process(command, [os.devnull, self.log_file, self.log_file])

    def stop(self, how=signal.SIGTERM):
        process, self._process = self._process, None
        if process is None:
            return None
        process.send_signal(how)
        try:
            return process.wait(60)
        finally:
            process.kill()

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines() if line.startswith("{")]

    def wait_logged(self, words):
        """The last record whose message has these words."""
        return self.kube.wait_until(
            lambda: [each for each in self.logs() if words in each["message"]], f"{words!r} in the log"
        )[-1]

    def http(self, path, body=None, headers=None):
        """The status and text of the listener's answer. A body makes it a POST."""
        connection = http.client.HTTPConnection(urlsplit(self.wait_logged("listening on")["url"]).netloc)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def configure(self, **data):
        """Replace argocd-cm."""
        metadata = {"name": "argocd-cm", "namespace": self.namespace}
        data = {"timeout.reconciliation": "1s", **data}
        self.kube.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])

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
            assert self._process is None or self._process.poll() is None, self.log_file.read_text()[-2000:]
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

    def records(self, name, kube=None, namespace=None):
        """The kinds of what the engine keeps for an Application."""
        where, labels = namespace or self.namespace, f"{APP_LABEL}={name}"
        return [kind for kind in ("Secret", "Lease") if (kube or self.kube).list(kind, where, labels=labels)]
