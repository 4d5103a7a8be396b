"""Having the tool that deployed an object try again. Left alone, it would wait minutes for its next turn."""

from datetime import UTC, datetime

from ebbtide.argo.application import REFRESH
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.errors import tolerating
from ebbtide.model.refs import Ref
from ebbtide.protect.events import NAME
from ebbtide.protect.store import Store


async def ask_to_retry(client: Client, store: Store, deployer: Ref) -> None:
    if deployer.kind == kinds.APPLICATION:
        request = {REFRESH: "normal"}
    else:
        request = {"reconcile.fluxcd.io/requestedAt": datetime.now(UTC).isoformat()}
    if resource := store.discovery.find(deployer.kind):
        with tolerating(404):
            await client.patch(resource, *deployer[1:], {"metadata": {"annotations": request}}, manager=NAME)
