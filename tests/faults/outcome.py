"""What an act left behind, in a form that two runs can be compared by."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from msgspec import to_builtins

from ebbtide.engine import records
from support.kube import EBBTIDE, KubeError

_COLLECTION = re.compile(r"(/api/v1|/apis/[^/]+/[^/]+)(/namespaces/[^/?]+(?=/(?!finalize)))?/[^/?]+")
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HOOK_RUN = re.compile(r"(hook-[a-z]+-)[0-9a-z]+")
_SUFFIX = re.compile(r'(?<=")[0-9a-f]{6}(?= P)|(?<="hookSuffix": ")[0-9a-f]{6}')
_ATTEMPT = re.compile(r'("attempt": ")[^"]+')
# Kubernetes makes and removes these as it goes, in numbers that depend on timing.
_PASSING = ("pods", "endpoints", "endpointslices", "events", "leases")


@dataclass
class Outcome:
    objects: dict
    deleted: Counter  # By Ebbtide: how many objects of each name.
    gone: set  # Whoever deleted them.
    cloud: Counter  # Each creation and deletion.
    course: list  # The runs of hooks, and among them the first write to a Deployment.
    synced_twice: bool = False

    def assert_like(self, undisturbed):
        for name in sorted({*self.objects, *undisturbed.objects}):
            found, expected = self.objects.get(name), undisturbed.objects.get(name)
            assert found == expected, f"the end state differs: {name} is\n{found}\nand not\n{expected}"
        assert self.cloud == undisturbed.cloud, "the cloud has a leak, or lost something on the way"
        allowed = undisturbed.deleted | Counter(undisturbed.gone)
        assert list(dict.fromkeys(self.course)) == undisturbed.course, "a hook was missed, or ran out of turn"
        # A command that has narrowed its record has done its sync, so running it again is another sync.
        repeated = Counter(self.course) - Counter(undisturbed.course)
        assert max(repeated.values(), default=0) <= self.synced_twice, "a hook ran again"
        assert not self.deleted - allowed - repeated, "more was deleted"


class Observer:
    """Looks at what Ebbtide has written, and at the Pods and volumes of the namespaces concerned."""

    def __init__(self, kube, in_cloud):
        self._kube, self._in_cloud = kube, in_cloud
        self._collections, self._written, self._namespaces = {"/api/v1/persistentvolumes"}, set(), set()

    def begin(self):
        self._mark, self._logged = self._kube.mark(), len(self._kube.sandbox.cloud_log(self._in_cloud))

    def outcome(self, last):
        """Leases and what controllers made count only after the last act, when none may be left."""
        # A write whose client has gone is logged as a time-out, though it may have taken effect.
        writes = [
            r for r in self._kube.requests(self._mark) if r.changes or (r.verb, r.code) == ("delete", 504)
        ]
        ours = [r for r in writes if r.agent.startswith(EBBTIDE)]
        for write in ours:
            if write.resource != "events":
                self._collections.add(_COLLECTION.match(write.uri)[0])
                self._written.add(write.name)
            if write.namespace:
                self._namespaces.add(write.namespace)
                self._collections.add(f"/api/v1/namespaces/{write.namespace}/pods")
        distinct = {(r.target, r.options.get("preconditions", {}).get("uid")) for r in _deletions(ours)}
        cloud = self._kube.sandbox.cloud_log(self._in_cloud)[self._logged :]
        objects = defaultdict(list)  # Several may have the same name, but for its random part.
        for name, obj in self._objects():
            if last or not (_is_made(obj) or "/leases/" in name):
                objects[name].append(_essence(obj))
        return Outcome(
            dict(objects),
            Counter(_plain(target) for target, _ in distinct),
            {_plain(request.target) for request in _deletions(writes)},
            Counter(_plain(" ".join(event)) for event in cloud),
            _course(ours),
        )

    def _objects(self):
        for collection in self._collections:
            try:
                items = self._kube.request("GET", collection)["items"]
            except KubeError as error:
                assert error.code == 404, error
                continue
            for obj in items:
                name = obj["metadata"]["name"]
                if collection.endswith("/persistentvolumes"):
                    claimed_in = obj["spec"].get("claimRef", {}).get("namespace")
                    relevant = name in self._written or claimed_in in self._namespaces
                elif collection.endswith("/leases"):  # A controller's own outlast it.
                    relevant = name.startswith("ebbtide.app")
                else:
                    relevant = name in self._written or collection.endswith("/pods")
                if relevant:
                    yield _plain(f"{collection}/{name}"), obj


def _deletions(writes):
    return [r for r in writes if r.verb == "delete" and r.resource not in _PASSING]


def _course(writes):
    runs = [r for r in writes if (r.resource, r.code) == ("jobs", 201)]
    first = next((r for r in writes if r.resource == "deployments"), None)
    return [_plain(r.target) for r in writes if runs and (r in runs or r is first)]


def _is_made(obj):
    metadata = obj["metadata"]
    owners = [owner for owner in metadata.get("ownerReferences", ()) if owner["kind"] != "ApplicationSet"]
    return bool(owners) or bool(_UID.search(metadata["name"]))


def _essence(obj):
    if obj.get("type") == "ebbtide.dev/record":
        return json.loads(_plain(json.dumps(to_builtins(records.decode(obj)))))
    metadata = obj["metadata"]
    content = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    content |= {key: metadata.get(key) for key in ("labels", "annotations")}
    content |= {
        "finalizers": sorted(metadata.get("finalizers", ())),
        "going": "deletionTimestamp" in metadata,
    }
    text = re.sub(r'"127(\.\d+){3}"', '"ADDRESS"', _plain(json.dumps(content)))
    return json.loads(re.sub(r'"resourceVersion": "\d+"', '"resourceVersion": ""', text))


def _plain(text):
    text = _ATTEMPT.sub(r"\1RUN", _SUFFIX.sub("RUN", text))
    text = _HOOK_RUN.sub(r"\1RUN", _UID.sub("UID", text))
    return re.sub(r"/[0-9a-f]{8}$", "/UID", text)  # A disk's name ends in part of one.
