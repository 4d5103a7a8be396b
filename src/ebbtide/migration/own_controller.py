"""Ebbtide's own controller, as its Leases and its Deployment show it."""

import asyncio
import time
from collections.abc import Iterable

from ebbtide.argo.install.objects import NAME
from ebbtide.argo.workloads import RESOURCES, is_running
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.replicas.election import RENEW_EVERY, TRUSTED_FOR
from ebbtide.controller.replicas.shares import BESIDE, LEADER, ROLE
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, labels_of, ref_of, tables, text, texts
from ebbtide.model.resources import LEASES

BESIDE_FLAG = "--beside-argocd"
_CONTAINERS, _COMMAND_LINE = "spec.template.spec.containers", ("command", "args")


async def deployment(control: ControlPlane) -> Obj | None:
    return await control.client.get(RESOURCES[kinds.DEPLOYMENT], control.namespace, NAME)


async def is_deployed(control: ControlPlane) -> bool:
    found = await deployment(control)
    return found is not None and is_running(found)


def has_flag(deployment: Obj, flag: str) -> bool:
    words = (texts(each, part) for each in tables(deployment, _CONTAINERS) for part in _COMMAND_LINE)
    return any(word.partition("=")[0] == flag for given in words for word in given)


def in_place_of_argocd(deployment: Obj) -> Obj:
    """The merge patch that takes --beside-argocd off its command line."""
    containers = [
        each
        | {
            part: [word for word in each[part] if word != BESIDE_FLAG]
            for part in _COMMAND_LINE
            if part in each
        }
        for each in tables(deployment, _CONTAINERS)
    ]
    return {"spec": {"template": {"spec": {"containers": containers}}}}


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
