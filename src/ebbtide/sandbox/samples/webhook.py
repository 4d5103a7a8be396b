"""The generic operator's admission webhook, served over TLS on its Service's loopback address."""

import asyncio
import json
import ssl
from base64 import b64decode, b64encode
from pathlib import Path

from aiohttp import web

from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, dig, tables, text
from ebbtide.model.resources import MUTATING_WEBHOOKS, SECRETS, SERVICES, VALIDATING_WEBHOOKS
from ebbtide.sandbox.cluster import NotYet, persist
from ebbtide.sandbox.credentials import write_certificate, write_private
from ebbtide.sandbox.samples.definitions import WEBHOOK_PORT, registration
from ebbtide.sandbox.samples.runtime import Sample

_FILES = ("tls.crt", "tls.key")


class Webhook:
    """Refuses an object with `spec.invalid`. If mutating, it also defaults `spec.tier`."""

    def __init__(self, operator: Sample, resource: Resource) -> None:
        self._operator = operator
        self._cluster = operator.cluster
        self._options = operator.options
        self._service = {"namespace": operator.namespace, "name": operator.options.webhook}
        self._configurations = MUTATING_WEBHOOKS if self._options.mutating else VALIDATING_WEBHOOKS
        self._own = registration(resource, *self._service.values(), mutating=self._options.mutating)
        self._runner = web.ServerRunner(web.Server(self._review), access_log=None)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._addresses: set[str] = set()
        self._bundle = ""

    async def run(self) -> None:
        await persist(self._load_certificate, "the webhook's certificate")
        self._operator.reconcile(self._configurations, self._inject)
        if self._options.register_webhook:
            self._operator.spawn(self._stay_registered())
        await asyncio.sleep(self._options.webhook_delay)
        await self._runner.setup()
        self._operator.reconcile(SERVICES, self._listen, self._operator.namespace)

    async def _load_certificate(self) -> None:
        """The certificate is kept in a Secret, so that old and new Pods present the same one in a rollout."""
        namespace, service = self._service.values()
        write_certificate(Path("tls"), f"{service}.{namespace}.svc")
        metadata = {"namespace": namespace, "name": f"{service}-tls"}
        data = {name: b64encode(Path(name).read_bytes()).decode() for name in _FILES}
        await self._cluster.ensure(SECRETS, {"metadata": metadata, "type": "kubernetes.io/tls", "data": data})
        secret = await self._cluster.get(SECRETS, *metadata.values())
        if secret is None:
            raise NotYet("its Secret has gone")
        for name in _FILES:
            write_private(Path(name), b64decode(secret["data"][name]).decode())
        self._tls.load_cert_chain(*_FILES)
        self._bundle = secret["data"]["tls.crt"]

    async def _inject(self, configuration: Obj) -> None:
        untrusting = [
            client
            for client in tables(configuration, "webhooks.clientConfig")
            if self._service.items() <= client.get("service", {}).items()
            and client.get("caBundle") != self._bundle
        ]
        for client in untrusting:
            client["caBundle"] = self._bundle
        if untrusting:
            await self._cluster.amend(
                self._configurations, configuration, {"webhooks": configuration["webhooks"]}
            )

    async def _stay_registered(self) -> None:
        self._own["webhooks"][0]["clientConfig"]["caBundle"] = self._bundle
        changes = self._cluster.watch(self._configurations, metadata_only=True, wanted=self._own)
        async for configuration, _ in changes:
            if text(configuration, "metadata.name") == text(self._own, "metadata.name"):
                await persist(lambda: self._cluster.ensure(self._configurations, self._own), "registering")

    async def _listen(self, service: Obj) -> None:
        address = text(service, "spec.clusterIP")
        ours = text(service, "metadata.name") == self._service["name"]
        if ours and address.startswith("127.") and address not in self._addresses:
            await web.TCPSite(
                self._runner, address, WEBHOOK_PORT, ssl_context=self._tls, reuse_port=True
            ).start()
            self._addresses.add(address)

    async def _review(self, request: web.BaseRequest) -> web.Response:
        review = await request.json()
        asked = review.pop("request")
        answer = {"uid": asked["uid"], "allowed": True}
        spec = dig(asked, "object.spec") or {}
        if spec.get("invalid"):
            answer |= {"allowed": False, "status": {"code": 400, "message": "spec.invalid must not be set"}}
        elif self._options.mutating and asked["operation"] != "DELETE" and "tier" not in spec:
            patch = [{"op": "add", "path": "/spec", "value": spec | {"tier": "standard"}}]
            answer |= {"patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
        return web.json_response(review | {"response": answer})
