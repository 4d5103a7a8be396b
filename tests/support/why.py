"""Asking why of a cluster that is only a value, and reading answers."""

import copy
from datetime import UTC, datetime, timedelta

from ebbtide.api.rules import shipped_rules
from ebbtide.explain.why import Connection
from ebbtide.explain.why.reading import widened
from ebbtide.explain.why.snapshot import Snapshot
from ebbtide.explain.why.tree import explain
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import ref_of
from ebbtide.plan.offline import assume_discovery
from support.planning import uid

NOW = datetime(2030, 1, 1, tzinfo=UTC)
FORBIDDEN = ApiError(403, "Forbidden", "forbidden")


def ago(seconds):
    return f"{NOW - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def deleted(obj, *finalizers, seconds=10, by=""):
    """A copy that is being deleted. `by` is the field manager that added its finalizers."""
    obj = copy.deepcopy(obj)
    obj["metadata"] |= {"deletionTimestamp": ago(seconds), "finalizers": list(finalizers)}
    if by:
        fields = {"f:metadata": {"f:finalizers": {f'v:"{name}"': {} for name in finalizers}}}
        obj["metadata"]["managedFields"] = [{"manager": by, "fieldsV1": fields}]
    return obj


def owned(obj, owner, **reference):
    identity = {key: owner[key] for key in ("apiVersion", "kind")} | {"uid": uid(owner)}
    return {**obj, "metadata": obj["metadata"] | {"ownerReferences": [identity | reference]}}


def running(manifests):
    ready = {"status": {"readyReplicas": 1, "numberReady": 1}}
    return [
        obj | ready if obj["kind"] in ("Deployment", "StatefulSet", "DaemonSet") else obj for obj in manifests
    ]


def why(subject, manifests, *, refuse=lambda reading: None, readings=None):
    """The answer as `-o json` has it. Each reading gets only what it asks for, or what `refuse` gives."""
    objects = {
        ref_of(obj): {**obj, "metadata": {"uid": uid(obj), **obj["metadata"]}}
        for obj in (*manifests, *filter(None, [subject]))
    }
    discovery = assume_discovery(list(objects.values()))[0]
    snapshot = Snapshot(discovery, NOW, ref_of(subject or {}).namespace or "default", shipped_rules())
    while True:
        answer, wanted = explain(snapshot, subject and ref_of(subject))
        if not wanted:
            return Told(answer.to_dict(Connection()), answer)
        for reading in widened(wanted, snapshot):
            (readings if readings is not None else []).append(reading)
            if error := refuse(reading):
                snapshot.failed[reading] = error
                continue
            found = [
                obj if reading.whole else {key: obj[key] for key in ("apiVersion", "kind", "metadata")}
                for ref, obj in objects.items()
                if ref.kind == reading.kind
                and reading.namespace in ("", ref.namespace)
                and reading.name in ("", ref.name)
            ]
            snapshot.add(reading, found)


def label(obj):
    metadata = obj.get("metadata", obj)
    return "/".join(filter(None, (obj["kind"], metadata.get("namespace"), metadata["name"])))


class Told:
    """An answer in JSON."""

    def __init__(self, data, answer=None):
        self.data, self.answer = data, answer
        self.roots = [(root["cause"], *map(label, root["objects"])) for root in data["roots"]]
        self.certainties = [root["certainty"] for root in data["roots"]]
        self.evidence = "\n".join(line for root in data["roots"] for line in root["evidence"])
        self.commands = [line for remedy in data["remedies"] for line in remedy["commands"]]
        self.chains = [chain for finding in data["findings"] for chain in _chains(finding)]

    def __repr__(self):
        return f"{self.chains}\n{self.roots} {self.certainties}\n{self.evidence}\n{self.data['unread']}"


def _chains(finding):
    """Each path from the top to a root, as the first object of each line."""
    head = [label(obj) for obj in finding["objects"][:1]]
    return [head + chain for reason in finding["because"] for chain in _chains(reason)] or [head]
