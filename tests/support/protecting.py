"""`ebbtide protect`: running it, and its judge over a cluster that is only a value."""

import http.client
import json
import os
import signal
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from ebbtide.api.rules import shipped_rules
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import ref_of, terminating, with_metadata
from ebbtide.plan.holding.holds import Question, is_exempt
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.protect.entries import entry_of
from ebbtide.protect.judge import Judge
from support import warm
from support.kube import KubeError
from support.objects import config_map
from support.planning import app

REGISTRATION = ("ValidatingWebhookConfiguration", "", "ebbtide-protect")


def refusal(kube, obj, **query):
    """Why the object's deletion is refused, or the empty string."""
    try:
        kube.request("DELETE", kube._path(obj), **query)
    except KubeError as error:
        return str(error)
    return ""


def wait_held(kube, obj):
    """The webhook's cache is a moment behind the cluster."""
    return kube.wait_until(lambda: refusal(kube, obj, dryRun="All"), "a hold")


class Protect:
    """A running `ebbtide protect`. As a context manager it waits until deletions are asked about."""

    def __init__(self, kube, folder, *flags, mode="enforce", kubeconfig=None):
        self.kube, self.log_file = kube, folder / f"{kube.unique('protect')}.log"
        self._command = [
            "protect",
            "--mode",
            mode,
            "--kubeconfig",
            str(kubeconfig or kube.sandbox.kubeconfig),
        ]
        self._command += flags if "--listen" in flags else ["--listen", "0", *flags]
        self._process = None

    def __enter__(self):
        self.start()
        self.wait_asked()
        return self

    def __exit__(self, failed, *_):
        code = self.stop()
        if self.kube.exists(*REGISTRATION):
            self.kube.delete(*REGISTRATION)
        print(self.log_file.read_text()[-6000:])  # Shown only when the test fails.
        if not failed:
            assert code in (0, None), code
            assert "Traceback" not in self.log_file.read_text()

    def launch(self):
        self.log_file.write_text("")
        self._process = warm.Process(self._command, [os.devnull, self.log_file, self.log_file])

    def start(self):
        self.launch()
        # An install requests processor time. Starved by other tests, it would answer too late and fail open.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, self.pid, -10)
        self.wait_logged("protecting")

    def wait_asked(self):
        """The API server learns of a registration by a watch, a moment after it is stored."""
        before = self.metric("ebbtide_protect_answer_seconds_count")
        self.kube.apply([config_map("default", "probe")])

        def asked():
            self.kube.request("DELETE", "/api/v1/namespaces/default/configmaps/probe", dryRun="All")
            return self.metric("ebbtide_protect_answer_seconds_count") > before

        self.kube.wait_until(asked, "the API server to ask the webhook")

    @property
    def pid(self):
        return self._process.pid

    def stop(self, how=signal.SIGTERM):
        process, self._process = self._process, None
        return process and warm.stop(process, how)

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines() if line.startswith("{")]

    def wait_logged(self, words):
        def logged():
            assert self._process.poll() is None, self.log_file.read_text()
            return [each for each in self.logs() if words in each["message"]]

        return self.kube.wait_until(logged, f"{words!r} in the log")[-1]

    @property
    def url(self):
        return self.wait_logged("listening on")["url"]

    def https(self, path, body=None):
        """The status and text of the listener's answer. A body makes it a POST."""
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(urlsplit(self.url).netloc, context=context)
        try:
            connection.request("GET" if body is None else "POST", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metric(self, name):
        """The sum of its series."""
        lines = self.https("/metrics")[1].splitlines()
        return sum(
            float(line.rpartition(" ")[2]) for line in lines if line.partition("{")[0].split()[0] == name
        )


class Judged:
    """Objects, indexed as the webhook's cache indexes them. They are asked about by name."""

    def __init__(self, objects, discovery, rules=()):
        self.discovery, self.objects, self.doubted = discovery, {}, []
        self._entries, self._index, self._by_kind = {}, MultiIndex(), {}
        self.judge = Judge(self, shipped_rules(), rules, self.doubted.append)
        for obj in objects:
            self.put(obj)

    @classmethod
    def of(cls, *sources, others=(), rules=()):
        """Each source has been synced as an app of its own."""
        apps = [app(manifests, f"app{index}") for index, manifests in enumerate(sources)]
        bodies = [*others, *(body for manifests in sources for body in manifests)]
        there = holding(apps, assume_discovery(bodies)[0], shipped_rules())
        return cls([*there.objects.values(), *others], there.discovery, rules)

    @property
    def refs(self):
        return {
            resource.kind: self._by_kind.get(resource.kind, ()) for resource in self.discovery.preferred()
        }

    def get(self, ref):
        return self._entries.get(ref)

    def find(self, key):
        return self._index[key]

    def put(self, obj):
        ref = ref_of(obj)
        old, new = self._entries.get(ref), entry_of(ref, obj)
        self.objects[str(ref)], self._entries[ref] = obj, new
        self._by_kind.setdefault(ref.kind, set()).add(ref)
        self._index.put(ref, new.keys)
        self.judge.changed(old, new)

    def mark(self, name):
        self.put(with_metadata(self.objects[name], deletionTimestamp="2030-01-01T00:00:00Z"))

    def remove(self, name):
        ref = ref_of(self.objects.pop(name))
        self._by_kind[ref.kind].discard(ref)
        self._index.put(ref)
        self.judge.changed(self._entries.pop(ref), None)

    def hold(self, name, user=""):
        """Why the object's deletion is refused, or None."""
        ref = ref_of(obj := self.objects[name])
        leaving = terminating(self.objects.get(f"Namespace/{ref.namespace}", {}))
        if is_exempt(ref, obj, in_leaving_namespace=leaving):
            return None
        found = self.judge.hold_on(Question(ref, user))
        return found and found.sentence(ref)

    def held(self):
        return {name for name in self.objects if self.hold(name)}
