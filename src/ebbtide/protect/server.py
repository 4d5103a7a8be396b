"""Running the webhook: its listener, its registration, and the work that goes on beside its answers."""

import asyncio
import gc
import logging
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, repeat

import msgspec
from aiohttp import web
from yarl import URL

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.serving import listening, probes
from ebbtide.kube import Client
from ebbtide.model.errors import ClusterError
from ebbtide.model.rules import Rule
from ebbtide.protect import certificates, registration
from ebbtide.protect.admission import Admission, Mode, parse
from ebbtide.protect.cluster import WatchedCluster
from ebbtide.protect.draining import Drain
from ebbtide.protect.held import HeldDeletions
from ebbtide.protect.metrics import Metrics
from ebbtide.protect.registration import Address
from ebbtide.tasks import cancel_all, gather

LARGEST_REVIEW = 8 * 2**20  # Bytes. The API server takes no object above 3 MiB.
_RENEW_EVERY = 60.0  # Seconds. It is this short so that replicas soon agree again if their Secret is lost.
_HANDOVER = 20.0  # Seconds. By then the replica that this one replaces has given its last answer.
_RESUME_EVERY = 120.0  # Seconds. A replica that is killed hands nothing over.

log = logging.getLogger("ebbtide")


@dataclass(frozen=True)
class Configuration:
    mode: Mode
    listen: str
    url: URL | None
    namespace: str  # Of the Secret with the certificate authority, and of the Service.
    rules: Sequence[Rule] = ()


async def run_webhook(client: Client, chosen: Configuration) -> None:
    """Until cancelled. The registration stays, for other replicas, and fails open while there is none."""
    cluster = WatchedCluster(client)
    held = HeldDeletions(client, cluster, shipped_rules(), chosen.rules)
    metrics = Metrics(lambda: len(held), lambda: cluster.is_current)
    admission, registered = Admission(chosen.mode, cluster, held, metrics), asyncio.Event()
    drain = Drain()

    async def validate(request: web.Request) -> web.Response:
        body = await request.read()
        with metrics.answers.time():
            try:
                parsed = parse(body)
            except ValueError as error:
                return web.Response(status=400, text=f"not an AdmissionReview: {error}\n")
            answer = msgspec.json.encode(admission.review(parsed))
            return drain.answering(web.Response(body=answer, content_type="application/json"))

    def is_ready() -> bool:
        return registered.is_set() and cluster.is_current and not drain.has_begun

    routes = web.Application(client_max_size=LARGEST_REVIEW)
    routes.add_routes(probes(metrics.render, is_ready))
    routes.add_routes([web.post(registration.PATH, validate)])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    async with listening(chosen.listen, routes, context) as url:
        address = registration.address_of(chosen.url, url, client.server, chosen.namespace)
        bundle = await _renew(client, chosen, address, context)
        log.info("listening on %s", url, extra={"url": str(url)})
        await cluster.fill()
        registration.require_service(address, cluster)
        gc.freeze()  # A collection that searched the whole cache would hold up an answer.
        await held.resume()
        await registration.register(client, address, bundle, chosen.mode)
        registered.set()
        log.info("protecting, in %s mode", chosen.mode)

        async def keep_renewing(bundle: str) -> None:
            while await asyncio.sleep(_RENEW_EVERY, True):
                try:
                    newer = await _renew(client, chosen, address, context)
                    # One that `ebbtide protect remove` has taken away stays away.
                    if newer != bundle and await registration.registered_mode(client) is not None:
                        await registration.register(client, address, newer, chosen.mode)
                    bundle = newer
                except ClusterError as error:
                    log.warning("the certificate could not be renewed: %s", error)

        chores = [cluster.follow_kinds(), held.lift_holds(), held.write_events(), keep_renewing(bundle)]
        working = asyncio.ensure_future(gather([*chores, _keep_resuming(held)]))
        try:
            await asyncio.shield(working)  # What is refused during the drain still gets its Event.
        finally:
            await drain.run()
            await cancel_all([working])


async def _keep_resuming(held: HeldDeletions) -> None:
    """In a rolling restart, the old replica goes on refusing deletions after the new one has started."""
    for pause in chain([_HANDOVER], repeat(_RESUME_EVERY)):
        await asyncio.sleep(pause)
        try:
            await held.resume()
        except ClusterError as error:
            log.warning("other replicas' holds could not be read: %s", error)


async def _renew(client: Client, chosen: Configuration, address: Address, context: ssl.SSLContext) -> str:
    """Gives the authorities that the API server must trust."""
    now = datetime.now(UTC)
    authorities = await certificates.shared_authorities(client, chosen.namespace, now)
    certificates.serve_with(context, authorities, address.host, now)
    return certificates.bundle(authorities)
