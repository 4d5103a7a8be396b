"""Planning against a cluster that is only a value, for tests of the pure planner."""

import copy
import json
from functools import cache

from ebbtide.api.rules import shipped_rules
from ebbtide.model.app import App, Delete, Sync
from ebbtide.model.errors import Origin
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import merge_patched, ref_of
from ebbtide.model.options import Options
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery, holding
from ebbtide.plan.planner import decide
from support.objects import disposable


def app(manifests, name="app", namespace="ns", options=(), rules=()):
    loaded = tuple(Manifest(body, Origin("app.yaml", line)) for line, body in enumerate(manifests, 1))
    return App(name, namespace, loaded, Options.parse(options), tuple(rules))


def annotated(obj, **annotations):
    """A copy with Argo CD's annotations, such as `sync_wave=1`, or with those of `extra={...}`."""
    obj, extra = copy.deepcopy(obj), annotations.pop("extra", {})
    argo = {f"argocd.argoproj.io/{key.replace('_', '-')}": str(value) for key, value in annotations.items()}
    obj["metadata"].setdefault("annotations", {}).update(argo | extra)
    return obj


def finalized(obj, finalizer="example.com/clean-up"):
    obj = copy.deepcopy(obj)
    obj["metadata"]["finalizers"] = [finalizer]
    return obj


def uid(obj):
    return f"offline:{ref_of(obj).key}"


def live(obj, *, manager=None, owner=None):
    """An object that no app tracks, as a snapshot would hold it."""
    obj = copy.deepcopy(obj)
    obj["metadata"]["uid"] = uid(obj)
    if manager:
        obj["metadata"]["managedFields"] = [{"manager": manager, "operation": "Update", "fieldsV1": {}}]
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        obj["metadata"]["ownerReferences"] = [
            reference | {"name": owner["metadata"]["name"], "uid": uid(owner)}
        ]
    return obj


def written(obj, manager, *parts, finalizer=None):
    """A copy, of which a field manager has written some parts, such as "status", or has added a finalizer."""
    obj, fields = copy.deepcopy(obj), {f"f:{part}": {} for part in parts}
    if finalizer:
        obj["metadata"].setdefault("finalizers", []).append(finalizer)
        fields["f:metadata"] = {"f:finalizers": {f"v:{json.dumps(finalizer)}": {}}}
    entry = {"manager": manager, "operation": "Update", "fieldsV1": fields}
    obj["metadata"].setdefault("managedFields", []).append(entry)
    return obj


def provisioned(namespace, name, policy="Delete"):
    """A claim's manifest, and the live volume that a provisioner made for it."""
    claim, volume = disposable(namespace, name)
    volume["spec"]["persistentVolumeReclaimPolicy"] = policy
    volume["spec"]["claimRef"] = {"namespace": namespace, "name": name, "uid": uid(claim)}
    return claim, live(volume)


def planned(*requests, installed=(), others=(), edit=None, **snapshot):
    """The plan for the requests, on a cluster that holds the `installed` apps and some `others`.

    `edit` gives, by name, what others have since written to the apps' objects.
    """
    bodies = [*others, *(m.body for each in (*installed, *(r.app for r in requests)) for m in each.manifests)]
    there = holding(installed, assume_discovery(bodies)[0], shipped_rules())
    objects = {ref: merge_patched(obj, (edit or {}).get(str(ref), {})) for ref, obj in there.objects.items()}
    objects |= {ref_of(obj): obj for obj in others}
    goals = resolve(requests, there.discovery, there.records, shipped_rules())
    offline = snapshot.pop("offline", True)
    return Order(
        decide(
            goals, Snapshot(there.discovery, objects, records=there.records, offline=offline, **snapshot)
        ).plan
    )


def creation(manifests, **settings):
    return planned(Sync(app(manifests, **settings)))


def deletion(manifests, *, others=(), **settings):
    installed = app(manifests, **settings)
    return planned(Delete(installed), installed=[installed], others=others)


def pruning(old, new, *, others=(), prune=True, **settings):
    return planned(Sync(app(new, **settings), prune=prune), installed=[app(old)], others=others)


class Order:
    """A plan, asked about by the names of its steps, such as "delete Deployment/ns/web"."""

    def __init__(self, plan):
        self.plan = plan
        self.names = [str(step) for step in plan.steps]
        self.kept = {str(ref): why for ref, why in plan.kept}
        self.swept = {str(ref) for ref, _ in plan.swept}
        self.lost = {str(ref) for ref, _ in plan.data_loss}
        self.withheld_data = {str(ref) for ref, _ in plan.withheld_data}
        self.deleted = {str(ref) for ref in plan.deletions}
        self._by_id = {step.id: step for step in plan.steps}
        self._earlier = cache(self._find_earlier)

    def waits(self, then, first):
        """Whether one step cannot start until another has finished, however indirectly."""
        assert first in self.names, f"no step {first!r} in {self.names}"
        return first in self.before(then)

    def before(self, name):
        assert name in self.names, f"no step {name!r} in {self.names}"
        return self._earlier(self.plan.steps[self.names.index(name)].id)

    def _find_earlier(self, step_id):
        found, pending = set(), [step_id]
        while pending:
            fresh = {wait.step for wait in self._by_id[pending.pop()].after} - found
            found |= fresh
            pending += fresh
        return {str(self._by_id[each]) for each in found}
