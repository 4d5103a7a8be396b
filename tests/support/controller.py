"""A running controller, in a control-plane namespace of its own, and the Applications that it is given."""

import hashlib
import hmac
import http.client
import json
import os
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from ebbtide.argo.application import DEPENDS_ON
from ebbtide.argo.install import manifests
from ebbtide.model.record import APP_LABEL
from support import warm
from support.installation import Installation
from support.objects import config_map, only

COMPARISONS = "argocd_app_reconcile_count"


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


class Controller(Installation):
    """Use it as a context manager. It installs the CRDs and a default project, and polls every second."""

    def __init__(self, kube, folder, *flags, settings=None, namespace=None):
        super().__init__(kube, namespace or kube.unique("argocd"))
        self.flags = flags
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
            _, found, traceback = self.log_file.read_text().partition("Traceback")
            assert not found, traceback[:6000]

    def start(self, *flags):
        command = ["controller", "-n", self.namespace, "--listen", "0", *self.flags, *flags]
        command += ["--kubeconfig", str(self.kubeconfig), "--cache", str(self._cache)]
        self.log_file.touch()
        self._process = self._launch(command)

    def _launch(self, arguments):
        return warm.Process(arguments, [os.devnull, self.log_file, self.log_file])

    @property
    def pid(self):
        return self._process.pid

    def forget_leader(self):
        """Spare the next controller the wait for a killed one's Lease to lapse."""
        self.kube.delete("Lease", self.namespace, "ebbtide-controller")

    def stop(self, how=signal.SIGTERM):
        process, self._process = self._process, None
        return process and warm.stop(process, how)

    def check(self):
        assert self._process is None or self._process.poll() is None, self.log_file.read_text()[-2000:]

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines() if line.startswith("{")]

    def wait_logged(self, words):
        """The last record whose message has these words."""
        return self.kube.wait_until(
            lambda: [each for each in self.logs() if words in each["message"]], f"{words!r} in the log"
        )[-1]

    @property
    def _listener(self):
        return urlsplit(self.wait_logged("listening on")["url"]).netloc

    def http(self, path, body=None, headers=None):
        """The status and text of the listener's answer. A body makes it a POST."""
        connection = http.client.HTTPConnection(self._listener)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def count(self, metric, **labels):
        """The sum of a metric's series that have these labels."""
        families = text_string_to_metric_families(self.http("/metrics")[1])
        samples = (each for family in families for each in family.samples)
        return sum(s.value for s in samples if s.name == metric and labels.items() <= s.labels.items())

    @contextmanager
    def counting(self, more, metric, **labels):
        """The block ends only when the metric has risen by so much since it began."""
        wanted = self.count(metric, **labels) + more
        yield
        self.kube.wait_until(lambda: self.count(metric, **labels) >= wanted, f"{metric} to reach {wanted}")

    def wait_polls(self, number, **labels):
        """Let time pass by the controller's own clock: until it has asked for new commits so many times."""
        with self.counting(number, "argocd_git_request_total", request_type="ls-remote", **labels):
            pass

    def look_again(self, *names):
        """Have apps compared from what the controller already knows, which a refresh would not trust."""
        with self.counting(len(names), COMPARISONS):
            for name in names:
                self.annotate(name, {"example.com/note": self.kube.unique()})

    def configure(self, **data):
        """Replace argocd-cm."""
        labels = {"app.kubernetes.io/part-of": "argocd"}
        metadata = {"name": "argocd-cm", "namespace": self.namespace, "labels": labels}
        data = {"timeout.reconciliation": "1s", **data}
        self.kube.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])

    def records(self, name, kube=None, namespace=None):
        """The kinds of what the engine keeps for an Application."""
        where, labels = namespace or self.namespace, f"{APP_LABEL}={name}"
        return [kind for kind in ("Secret", "Lease") if (kube or self.kube).list(kind, where, labels=labels)]
