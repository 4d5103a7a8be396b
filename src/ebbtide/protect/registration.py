"""The ValidatingWebhookConfiguration, which says where the API server finds the webhook."""

from typing import NamedTuple

from yarl import URL

from ebbtide.kube import Client
from ebbtide.kube.route import is_loopback
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, InputError, Problem
from ebbtide.model.objects import Obj, annotation
from ebbtide.plan.holding.holds import OWN_LABEL, WEBHOOK
from ebbtide.protect.events import NAME
from ebbtide.protect.store import Store

CONFIGURATIONS = Resource(
    kinds.VALIDATING_WEBHOOKS, "v1", "validatingwebhookconfigurations", namespaced=False
)
PATH = "/validate"
MODE = "ebbtide.dev/protect-mode"
# A dry run of this one's deletion draws this warning from any replica that is protecting.
PROBE, ANSWERING = kinds.CONFIG_MAP.ref("default", "kube-root-ca.crt"), f"{NAME} is answering"

_TIMEOUT = 3  # Seconds. No deletion waits longer for a replica that has hung.
_UNCONCERNED = "request.resource.resource != 'events' && request.resource.resource != 'nodes'"


class Address(NamedTuple):
    host: str  # For the certificate.
    client_config: Obj


def parse_url(written: str) -> URL:
    try:
        url = URL(written.strip())
    except ValueError:
        url = URL()
    if (
        url.scheme != "https"
        or not url.raw_host
        or url.user
        or url.query_string
        or url.fragment
        or url.path != "/"
    ):
        raise InputError(
            [Problem(f"--url is https://HOST:PORT, at which the API server can reach this, not {written!r}")]
        )
    return url


def address_of(url: URL | None, listening: URL, server: str, namespace: str) -> Address:
    """With no URL: the Service of an installation, or for a cluster on this machine, the listener itself."""
    if url is None and not is_loopback(listening):
        service = {"namespace": namespace, "name": NAME, "path": PATH, "port": 443}
        return Address(f"{NAME}.{namespace}.svc", {"service": service})
    if url is None and not is_loopback(URL(server)):
        raise InputError(
            [Problem(f"the API server at {server} cannot reach {listening}; pass --listen and --url")]
        )
    url = url or listening
    return Address(url.raw_host or "", {"url": str(url.with_path(PATH))})


def require_service(address: Address, store: Store) -> None:
    """A registration that leads nowhere would fail open, and so protect nothing with no word of that."""
    if called := address.client_config.get("service"):
        service = kinds.SERVICE.ref(called["namespace"], called["name"])
        if not store.get(service):
            raise InputError([Problem(f"there is no {service} for the API server to call; pass --url")])


async def register(client: Client, address: Address, bundle: str, mode: str) -> None:
    webhook = {
        "name": WEBHOOK,
        "admissionReviewVersions": ["v1"],
        "clientConfig": address.client_config | {"caBundle": bundle},
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": _TIMEOUT,
        "rules": [{"operations": ["DELETE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
        "namespaceSelector": {
            "matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-node-lease"]}
            ]
        },
        "matchConditions": [{"name": "may-be-needed", "expression": _UNCONCERNED}],
    }
    metadata = {"name": NAME, "labels": dict([OWN_LABEL]), "annotations": {MODE: mode}}
    body = {"apiVersion": CONFIGURATIONS.api_version, "kind": CONFIGURATIONS.kind.name, "metadata": metadata}
    await client.apply(CONFIGURATIONS, body | {"webhooks": [webhook]}, manager=NAME)


async def registered_mode(client: Client) -> str | None:
    live = await client.get(CONFIGURATIONS, "", NAME, metadata_only=True)
    return None if live is None else annotation(live, MODE)


async def is_answering(client: Client) -> bool | None:
    """Whether the API server reaches a replica. None if the user has no right to find out."""
    warnings: list[str] = []
    client.on_warning = warnings.append
    try:
        path = f"/api/v1/namespaces/{PROBE.namespace}/configmaps/{PROBE.name}"
        await client.request("DELETE", path, query={"dryRun": "All"})
    except ApiError:
        return None
    return ANSWERING in warnings


async def remove(client: Client) -> bool:
    """False if there was none."""
    present = await registered_mode(client) is not None
    await client.delete(CONFIGURATIONS, "", NAME, successor_too=True)
    return present
