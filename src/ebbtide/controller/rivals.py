"""Keeping the controller from running beside either of Argo CD's two."""

from collections.abc import Iterable
from contextlib import aclosing

from ebbtide.argo import workloads
from ebbtide.kube import Changed, Client, Listed
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import some
from ebbtide.tasks import gather


async def refuse_rivals(client: Client, namespace: str) -> None:
    _refuse(await workloads.controllers_in(client, namespace))


async def watch_for_rivals(client: Client, namespace: str) -> None:
    """Raises when one of them is started again, as an upgrade of Argo CD's chart would do."""

    async def watch(resource: Resource) -> None:
        async with aclosing(client.watch(resource, namespace)) as events:
            async for event in events:
                if isinstance(event, Listed):
                    _refuse(event.objects)
                elif isinstance(event, Changed):
                    _refuse([event.obj])

    await gather(map(watch, workloads.RESOURCES.values()))


def _refuse(found: Iterable[Obj]) -> None:
    if running := [
        ref_of(each) for each in found if workloads.controller_in(each) and workloads.is_running(each)
    ]:
        raise EbbtideError(
            f"Argo CD is running here, as {some(running)}, and two controllers would fight; "
            "stop it with `ebbtide migrate in`, or use --beside-argocd or --observe"
        )
