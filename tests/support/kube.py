"""A small synchronous Kubernetes client for arranging and observing."""

import http.client
import json
import re
import ssl
import threading
import time
from base64 import b64decode
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

import yaml

from ebbtide.sandbox.control_plane import QUICK_CURVE
from support.audit import read_requests
from support.waiting import unique, wait_until

AGENT = "tests"
EBBTIDE = "ebbtide/"
FOLDER = re.compile(r".*?/namespaces/[^/]+/[^/?]+")
PATCHES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


class KubeError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


def documents(manifests):
    """A list of objects from YAML text, one object, or a list of any of these."""
    if isinstance(manifests, str):
        return [document for document in yaml.load_all(manifests, yaml.CSafeLoader) if document]
    if isinstance(manifests, dict):
        return [manifests]
    return [document for item in manifests for document in documents(item)]


def address(obj):
    """The kind, namespace and name by which `Kube` finds an object."""
    metadata = obj["metadata"]
    return (
        f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}",
        metadata.get("namespace", ""),
        metadata["name"],
    )


def condition(obj, name):
    """The status of a condition, or None."""
    conditions = ((obj or {}).get("status") or {}).get("conditions") or []
    return next((entry["status"] for entry in conditions if entry["type"] == name), None)


class Kube:
    """Address an object as `(kind, namespace, name)`, as `(kind, name)` if cluster-scoped, or by manifest.

    A kind is `Deployment`, or `Widget.some.group` where several groups have it.
    """

    wait_until = staticmethod(wait_until)
    unique = staticmethod(unique)

    def __init__(self, sandbox):
        config = json.loads(sandbox.kubeconfig.read_text())
        authority = b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
        self.sandbox = sandbox
        self._tls = ssl.create_default_context(cadata=authority)
        self._tls.set_ecdh_curve(QUICK_CURVE)
        self._token = config["users"][0]["user"]["token"]
        self._connections = {}
        self._used = {}
        self._resources = []

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()

    def request(self, method, path, body=None, *, headers=None, **query):
        query = {key: value for key, value in query.items() if value is not None}
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "User-Agent": AGENT,
            **(headers or {}),
        }
        thread = threading.get_ident()
        connection = self._connections.pop(thread, None)
        if connection and time.monotonic() - self._used.get(thread, 0) > 30:  # The server drops idle ones.
            connection.close()
        self._used[thread] = time.monotonic()
        connection = connection or http.client.HTTPSConnection(
            urlsplit(self.sandbox.server).netloc, context=self._tls, timeout=60
        )
        url = f"{path}?{urlencode(query)}" if query else path
        connection.request(method, url, None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        content = response.read().decode()
        self._connections[thread] = connection
        answer = json.loads(content) if "json" in response.getheader("Content-Type", "") else content
        if response.status >= 300:
            raise KubeError(response.status, answer["message"] if isinstance(answer, dict) else answer)
        return answer

    # Writing

    def apply(self, manifests, *, manager=AGENT, namespace="default", dry_run=False):
        """Server-side apply in the order given, waiting for each CRD to be served. Gives the results."""
        headers = {"Content-Type": "application/apply-patch+yaml"}
        query = {"fieldManager": manager, "force": "true", "dryRun": "All" if dry_run else None}

        def send(obj):
            path = self._home(obj, namespace) + "/" + obj["metadata"]["name"]
            return self.request("PATCH", path, obj, headers=headers, **query)

        return [send(obj) if dry_run else self._settled(send(obj)) for obj in documents(manifests)]

    def create(self, manifest, *, manager=AGENT, namespace="default"):
        (obj,) = documents(manifest)
        return self._settled(self.request("POST", self._home(obj, namespace), obj, fieldManager=manager))

    def patch(self, *arguments, manager=AGENT, type="merge", subresource=""):
        """`patch(kind, namespace, name, change)`, or with a manifest in place of the first three."""
        *where, change = arguments
        path = self._path(*where) + (f"/{subresource}" if subresource else "")
        return self.request(
            "PATCH", path, change, headers={"Content-Type": PATCHES[type]}, fieldManager=manager
        )

    def delete(self, *where, propagation="Background", wait=False):
        """Ask for deletion. An object that is already gone is no error."""
        _or_none(lambda: self.request("DELETE", self._path(*where), {"propagationPolicy": propagation}))
        if wait:
            self.wait_gone(*where)

    def discard(self, manifests):
        """Tidy up after a test: delete and strip finalizers, webhooks first, without waiting."""
        for obj in sorted(documents(manifests), key=lambda obj: "Webhook" in obj["kind"])[::-1]:
            self.delete(obj)
            if obj["kind"] not in ("Namespace", "CustomResourceDefinition"):
                _or_none(lambda obj=obj: self.patch(obj, {"metadata": {"finalizers": None}}))

    def discard_namespace(self, name, since):
        """Delete a Namespace made after a mark.

        The namespace controller would sweep every kind, several times. The audit log tells which were used.
        """
        with suppress(KubeError):  # Whatever this cannot finish is left to that controller.
            self.request("DELETE", f"/api/v1/namespaces/{name}")
            made = [r for r in self.writes(since) if r.namespace == name and r.verb in ("create", "patch")]
            folders = dict.fromkeys(FOLDER.match(request.uri)[0] for request in made)
            for folder in folders:
                _or_none(lambda at=folder: self.request("DELETE", at, {"gracePeriodSeconds": 0}))
            if not any(_or_none(lambda at=folder: self.request("GET", at)["items"]) for folder in folders):
                emptied = self.request("GET", f"/api/v1/namespaces/{name}") | {"spec": {}}
                self.request("PUT", f"/api/v1/namespaces/{name}/finalize", emptied)

    # Reading

    def get(self, *where):
        """The live object, or None."""
        return _or_none(lambda: self.request("GET", self._path(*where)))

    def exists(self, *where):
        return self.get(*where) is not None

    def terminating(self, *where):
        return "deletionTimestamp" in (self.get(*where) or {}).get("metadata", {})

    def list(self, kind, namespace="", *, labels=None):
        found = _or_none(lambda: self.request("GET", self._folder(kind, namespace), labelSelector=labels))
        if not found:
            return []
        header = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [header | item for item in found["items"]]

    def remaining(self, manifests):
        """Those of the manifests that exist, as `Kind/name`."""
        return [
            f"{obj['kind']}/{obj['metadata']['name']}" for obj in documents(manifests) if self.exists(obj)
        ]

    def wait_gone(self, *where):
        wait_until(lambda: not self.exists(*where), f"{_describe(where)} to go")

    def wait_condition(self, *where, condition="Ready"):
        """Wait for a condition to be true, and return the object."""
        return wait_until(
            lambda: _having(self.get(*where), condition), f"{_describe(where)} to be {condition}"
        )

    # The audit log

    def mark(self):
        """A point in the audit log, to read from later."""
        return self._flush_audit()

    def requests(self, since, *, agent=""):
        """Every request since a mark, in order. `agent` is a prefix, such as `EBBTIDE`."""
        self._flush_audit()
        found = read_requests(self.sandbox.audit_log, since)
        return [r for r in found if r.agent.startswith(agent) and not r.uri.startswith("/version?barrier=")]

    def writes(self, since, *, agent=""):
        """Accepted writes, deletions included and dry runs left out."""
        return [request for request in self.requests(since, agent=agent) if request.changes]

    def deletes(self, since, *, agent=""):
        return [request for request in self.writes(since, agent=agent) if request.verb.startswith("delete")]

    def _flush_audit(self):
        """The server logs a request after answering it, so wait for a later one to show."""
        log, barrier = self.sandbox.audit_log, unique("barrier")
        start = log.stat().st_size
        self.request("GET", "/version", barrier=barrier)
        wait_until(
            lambda: any(barrier in request.uri for request in read_requests(log, start)), "the audit log"
        )
        return log.stat().st_size

    # Paths

    def _settled(self, obj):
        if obj["kind"] == "CustomResourceDefinition":
            self.wait_condition(obj, condition="Established")
            kind = f"{obj['spec']['names']['kind']}.{obj['spec']['group']}"
            wait_until(lambda: self._discover() or self._matches(kind), f"discovery to show {kind}")
        return obj

    def _home(self, obj, namespace):
        kind = f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}"
        return self._folder(kind, obj["metadata"].get("namespace", namespace), obj["apiVersion"])

    def _path(self, *where):
        kind, *namespace, name = address(where[0]) if len(where) == 1 else where
        return f"{self._folder(kind, ''.join(namespace) or 'default')}/{name}"

    def _folder(self, kind, namespace, api_version=None):
        if not self._matches(kind):
            self._discover()
        matches = self._matches(kind)
        if not matches:
            raise KubeError(404, f"the server has no kind {kind}")
        groups = {group for group, _, _ in matches}
        assert len(groups) == 1 or "" in groups, f"{kind} is in several groups: {sorted(groups)}"
        group, version, resource = matches[0]
        root = f"/apis/{api_version or f'{group}/{version}'}" if group else f"/api/{version}"
        scope = f"/namespaces/{namespace}" if namespace and resource["scope"] == "Namespaced" else ""
        return f"{root}{scope}/{resource['resource']}"

    def _matches(self, kind):
        name, qualified, group = kind.partition(".")
        return [
            entry
            for entry in self._resources
            if entry[2].get("responseKind", {}).get("kind") == name and (not qualified or entry[0] == group)
        ]

    def _discover(self):
        headers = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        self._resources = [
            (group["metadata"].get("name", ""), version["version"], resource)
            for root in ("/api", "/apis")
            for group in self.request("GET", root, headers=headers)["items"]
            for version in group["versions"]
            for resource in version.get("resources", [])
        ]


def _or_none(request):
    try:
        return request()
    except KubeError as error:
        if error.code != 404:
            raise
        return None


def _having(obj, name):
    return obj if condition(obj, name) == "True" else None


def _describe(where):
    return "/".join(filter(None, address(where[0]) if len(where) == 1 else where))
