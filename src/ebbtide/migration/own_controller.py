"""Ebbtide's own controller, as its Leases and its Deployment show it."""

import asyncio
import time
from collections.abc import Iterable

from ebbtide.argo.install.objects import NAME
from ebbtide.argo.workloads import RESOURCES, is_running
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.replicas.election import RENEW_EVERY, TRUSTED_FOR
from ebbtide.controller.replicas.shares import BESIDE, LEADER, ROLE
from ebbtide.engine.lease import LEASES
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, labels_of, ref_of, text


async def deployment(control: ControlPlane) -> Obj | None:
    return await control.client.get(RESOURCES[kinds.DEPLOYMENT], control.namespace, NAME)


async def is_deployed(control: ControlPlane) -> bool:
    found = await deployment(control)
    return found is not None and is_running(found)


def runs_beside_argocd(leases: Iterable[Obj]) -> bool:
    return any(labels_of(each).get(BESIDE) == "true" for each in leases)


async def leases(control: ControlPlane) -> list[Obj]:
    listed = await control.client.list(LEASES, control.namespace)
    return [each for each in listed if ref_of(each).name == LEADER or ROLE in labels_of(each)]


async def live_leases(control: ControlPlane) -> list[Obj]:
    """All that are held, if a replica is alive. One that has not renewed for a while has stopped writing."""

    async def held() -> list[Obj]:
        return [
            each
            for each in await leases(control)
            if text(each, "spec.holderIdentity") and text(each, "spec.renewTime")
        ]

    began, found = time.monotonic(), await held()
    first = {text(each, "spec.renewTime") for each in found}
    while found and time.monotonic() - began < TRUSTED_FOR:
        await asyncio.sleep(RENEW_EVERY / 8)
        found = await held()
        if any(text(each, "spec.renewTime") not in first for each in found):
            return found
    return []
