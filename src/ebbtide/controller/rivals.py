"""Keeping the controller from running beside Argo CD's own."""

from ebbtide.argo import workloads
from ebbtide.kube import Client
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import ref_of
from ebbtide.model.refs import some


async def refuse_rivals(client: Client, namespace: str) -> None:
    found = await workloads.controllers_in(client, namespace)
    if running := [ref_of(each) for each in found if workloads.is_running(each)]:
        raise EbbtideError(
            f"Argo CD's controller is running here, as {some(running)}, and two would fight; "
            "scale it to zero, or use --beside-argocd or --observe"
        )
