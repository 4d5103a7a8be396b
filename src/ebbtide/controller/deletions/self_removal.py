"""A set that holds the controller itself. What the controller runs with cannot go while it has work to do."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from ebbtide.argo.application import PROJECT_RESOURCE, Application
from ebbtide.argo.clusters import CREDENTIALS_FINALIZER
from ebbtide.argo.install.objects import NAME
from ebbtide.argo.sets.applicationset import ORDERED_DELETION
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.controller.store import MANAGER
from ebbtide.model import kinds
from ebbtide.model.annotations import helm_keeps
from ebbtide.model.app import App
from ebbtide.model.objects import Obj, ref_of, tables, texts, uid_of
from ebbtide.model.options import Options
from ebbtide.model.refs import Ref

_RUNS_AS = (kinds.DEPLOYMENT, kinds.STATEFUL_SET)
_RUNS_WITH = {*kinds.CONFIG, *kinds.RBAC, kinds.SERVICE_ACCOUNT, PROJECT_RESOURCE.kind}
_PATIENCE, _LOOK_EVERY = 10.0, 0.05  # Seconds.


def holds_the_controller(control: ControlPlane, application: Application) -> bool:
    listed = (ref for ref in application.resources if _is_controller(ref, control.namespace))
    found = any(control.may_want(application, ref) for ref in listed)
    return found and bool((cluster := control.known_cluster(application)) and cluster.local)


def sparing_the_controller(app: App, namespace: str) -> App:
    def forbids(ref: Ref) -> str:
        spared = _is_needed(ref, namespace) or ref == kinds.NAMESPACE.ref("", namespace)
        return app.policy.forbids(ref) or ("the controller runs with it" if spared else "")

    return replace(app, policy=replace(app.policy, forbids=forbids))


@asynccontextmanager
async def leaving_afterwards(resolved: ResolvedApp, app: App) -> AsyncIterator[None]:
    """What was spared is made to depend on one object, so that the controller's last write removes it all."""
    control, client = resolved.resolver.control, resolved.destination.client
    discovery, spared = await client.discover(), []
    for ref in resolved.application.resources:
        resource = discovery.find(ref.kind)
        if resource and _is_needed(ref, control.namespace) and not resolved.app().policy.forbids(ref):
            obj = await client.get(resource, ref.namespace, ref.name, metadata_only=True)
            if obj and resolved.settings.tracking.owner(ref, obj) == app.instance and _may_go(obj, app):
                spared.append((resource, obj))
    # Only a cluster-scoped object can own both kinds of object.
    spared.sort(key=lambda pair: pair[0].namespaced)
    yield
    if not spared:
        return
    (resource, anchor), *others = spared
    owner = {"apiVersion": resource.api_version, "kind": resource.kind.name, "name": ref_of(anchor).name}
    for each, obj in others:
        owners = [*tables(obj, "metadata.ownerReferences"), {**owner, "uid": uid_of(anchor)}]
        patch = {"metadata": {"uid": uid_of(obj), "ownerReferences": owners}}
        await client.patch(each, *ref_of(obj)[1:], patch, manager=MANAGER)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            while _has_finalizers_to_release(control):
                await asyncio.sleep(_LOOK_EVERY)
    await client.delete(resource, *ref_of(anchor)[1:], uid=uid_of(anchor))


def _is_controller(ref: Ref, namespace: str) -> bool:
    if ref.kind not in _RUNS_AS or ref.namespace != namespace:
        return False
    # A Pod is named for its StatefulSet and ordinal, or for its Deployment, ReplicaSet and itself.
    pod = os.environ.get("HOSTNAME", "") if "KUBERNETES_SERVICE_HOST" in os.environ else ""
    return ref.name in (NAME, pod.rsplit("-", 2 if ref.kind == kinds.DEPLOYMENT else 1)[0])


def _is_needed(ref: Ref, namespace: str) -> bool:
    return _is_controller(ref, namespace) or (ref.kind in _RUNS_WITH and ref.namespace in ("", namespace))


def _may_go(obj: Obj, app: App) -> bool:
    return not helm_keeps(obj) and Options.of(obj).over(app.options).get("Delete") in ("", "true")


def _has_finalizers_to_release(control: ControlPlane) -> bool:
    held = (*(each.obj for each in control.sets.values() if each.deleting), *control.secrets)
    finalizers = {name for obj in held for name in texts(obj, "metadata.finalizers")}
    return not finalizers.isdisjoint((ORDERED_DELETION, CREDENTIALS_FINALIZER))
