"""A client whose cache is indexed as the controller's is."""

from dataclasses import replace

from ebbtide.api.rules import shipped_rules
from ebbtide.engine.indexing import keys_of
from ebbtide.engine.judge import Judge
from ebbtide.engine.operation import run_plan
from ebbtide.engine.planning import make_plan
from ebbtide.kube import Entry, Selection
from ebbtide.model import kinds
from ebbtide.model.objects import labels_of
from ebbtide.model.policy import AppPolicy
from ebbtide.model.record import APP_LABEL
from ebbtide.model.tracking import Tracking
from support import objects as make
from support.planning import app

WATCHED = (
    *(kinds.SERVICE_ACCOUNT, kinds.SECRET, kinds.CONFIG_MAP, kinds.DEPLOYMENT),
    *(kinds.REPLICA_SET, kinds.POD, kinds.NAMESPACE, kinds.APPLICATION),
)


def _entry(ref, obj):
    instance = Tracking().owner(ref, obj)
    whole = bool(instance) or APP_LABEL in labels_of(obj)
    entry = replace(Entry.of(ref, obj), keys=keys_of(ref, obj, instance))
    return entry if whole else replace(entry, body=None)


async def index(client):
    client.cache.transform, discovery = _entry, await client.discover()
    for resource in filter(None, map(discovery.find, WATCHED)):
        await client.cache.watch(index, Selection(resource, indexed=True)).settled.wait()


def four_objects(namespace, name):
    """The Deployment is paused, so that it gets no ReplicaSet."""
    workload = make.deployment(namespace, name, account=name, secrets=[name], config_maps=[name])
    workload["spec"]["paused"] = True
    account = make.manifest("v1", "ServiceAccount", namespace, name)
    return [account, make.secret(namespace, name), make.config_map(namespace, name), workload]


def application(name, manifests, namespace, home):
    policy = AppPolicy(instance=name, home=home, watched=True, leased=False)
    return replace(app(manifests, name, namespace), policy=policy)


async def plan(client, request, **options):
    return await make_plan(client, [request], shipped_rules(), Judge(), **options)


async def run(client, request):
    async for _ in run_plan(client, await plan(client, request), timeout=60, confirmed=True, approve=None):
        pass
