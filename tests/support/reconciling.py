"""The controller's parts that do no I/O, with stand-ins for those that do.

Nothing here is a cluster. An object changes only when a test, or the reconciler under test, says so.
"""

from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import Mock

from ebbtide.argo.application import DEPENDS_ON, RESOURCE, RESOURCES_FINALIZER, SET_RESOURCE
from ebbtide.argo.clusters import LOCAL_SERVER
from ebbtide.controller.control_plane import ControlPlane, Namespaces
from ebbtide.controller.deletions.pending import PendingDeletions, SetRemoval
from ebbtide.controller.deletions.schedule import Schedule
from ebbtide.controller.queue import DONE, Reconciler, Work, WorkQueue
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import clone
from ebbtide.controller.triggers import Triggers
from ebbtide.kube import Selection
from ebbtide.model import kinds
from ebbtide.model.objects import ref_of
from ebbtide.plan.comparison import Compared
from support.changing import edited
from support.virtual_time import VirtualClock, now

HOME = "argocd"
SOURCE = {"repoURL": "https://example.com/shop.git", "path": "."}
WEB = kinds.DEPLOYMENT.ref("shop", "web")
MARKED = {"metadata.deletionTimestamp": "2026-01-01T00:00:00Z"}


def manifest(kind, key, api_version=RESOURCE.api_version, **fields):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace or HOME, "uid": f"uid of {key}"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def app(key, changes=(), *, needs="", of=None, tier="", annotations=()):
    """An Application whose deletion cascades. `of` is its set, and `changes` go by dotted path."""
    spec = {"source": SOURCE, "destination": {"server": LOCAL_SERVER, "namespace": "shop"}}
    obj = manifest("Application", key, spec=spec)
    obj["metadata"] |= {
        "finalizers": [RESOURCES_FINALIZER],
        "labels": {"tier": tier},
        "annotations": {**({DEPENDS_ON: needs} if needs else {}), **dict(annotations)},
        "ownerReferences": [of.owner_reference] if of else [],
    }
    return edited(obj, dict(changes))


def appset(key, *tiers, most=None):
    """A set whose Applications leave tier by tier, `most` at a time."""
    steps = [
        {"matchExpressions": [{"key": "tier", "operator": "In", "values": [tier]}], "maxUpdate": most}
        for tier in tiers
    ]
    strategy = {"deletionOrder": "Custom", "deletionSteps": steps} if steps else {}
    return manifest("ApplicationSet", key, spec={"generators": [], "strategy": strategy})


def listing(*refs):
    """A value for `status.resources`."""
    return [
        {"group": r.kind.group, "kind": r.kind.name, "namespace": r.namespace, "name": r.name} for r in refs
    ]


def comparison(*, synced=True, revision="one"):
    return Comparison([SOURCE], [revision], resources=[Compared(WEB, "apps/v1", {}, synced=synced)])


class Runs(Reconciler):
    """Notes when each key is reconciled, and hands it on to the reconciler under test, if any."""

    def __init__(self, noted, reconciler):
        self._noted, self._reconciler = noted, reconciler

    def lane(self, name):
        return self._reconciler and self._reconciler.lane(name)

    async def reconcile(self, name):
        self._noted.append((now(), name))
        return await self._reconciler.reconcile(name) if self._reconciler else DONE


class Store:
    """Edits the control plane's copy."""

    def __init__(self, parts):
        self._parts, self.writing, self.writes = parts, set(), 0

    async def read(self, key):
        return self._parts.control.applications.get(key)

    async def update(self, application, change):
        if (current := await self.read(application.key)) is None:
            return None
        change(obj := clone(current.obj))
        self.writes += obj != current.obj
        self.writing.add(application.key)
        stored = self._parts.put(obj)
        self.writing.discard(application.key)
        return stored

    async def delete(self, application):
        self._parts.edit(application.key, MARKED)


class Parts:
    """Wired as the manager wires them."""

    def __init__(self):
        self.clock = VirtualClock()
        self.queue = queue = WorkQueue(self.clock)
        self.control = control = ControlPlane(SimpleNamespace(), HOME, Namespaces(["*"], ["*"]))
        self.shares = SimpleNamespace(leads=True, holds=lambda _: True)
        self.scope, self.store, self.recorder = Scope(control, self.shares), Store(self), Mock()
        self.pending = PendingDeletions(control, lambda: queue.add(Work.ORDER))
        self.states, self.sets, self.schedule = AppStates(queue), SetStates(control, queue), Schedule(queue)
        self.resolver = SimpleNamespace(control=control, pending=self.pending)
        self.triggers = Triggers(
            control, self.scope, self.store, self.states, self.sets, self.schedule, Mock(), queue
        )
        self.runs = defaultdict(list)

    def start(self, reconcilers=()):
        """From now on, changes add keys."""
        self.queue.start({work: Runs(self.runs[work], dict(reconcilers).get(work)) for work in Work})
        self.control.on_change = self.triggers.changed

    def times(self, work):
        return [at for at, _ in self.runs[work]]

    def take_keys(self):
        """By work, the names that have been reconciled since the last call."""
        found = {work: {name for _, name in runs} for work, runs in self.runs.items() if runs}
        for runs in self.runs.values():
            runs.clear()
        return found

    def put(self, obj):
        """As when an informer hears of it. Gives the view of an Application or a set."""
        ref = ref_of(obj)
        self.control._put(Selection(RESOURCE), ref, obj)
        views = self.control.sets if ref.kind == SET_RESOURCE.kind else self.control.applications
        return views.get(self.control.key_of(ref))

    def edit(self, key, changes):
        return self.put(edited(self.obj(key), changes))

    def remove(self, key):
        self.control._put(Selection(RESOURCE), ref_of(self.obj(key)), None)

    def obj(self, key):
        return (self.control.applications.get(key) or self.control.sets[key]).obj

    def configure(self, data, name="argocd-cm"):
        self.put(manifest("ConfigMap", name, "v1", data=data))

    def let_go(self, appset, keys=None, **fields):
        """As when a set has decided that these leave, or by default all of its Applications."""
        keys = keys or [each.key for each in self.control.owned_by(appset).values()]
        fields = {"leaving": {key: self.obj(key) for key in keys}, "markable": set(keys), **fields}
        self.pending.set_removal(appset.key, SetRemoval(appset, **fields))

    def events(self):
        return [call.args[1] for call in self.recorder.event.call_args_list]
