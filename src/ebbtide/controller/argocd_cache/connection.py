"""Connecting to Argo CD's Redis. Only this module imports the library, and only `--redis` imports this."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from redis import RedisError
from redis.asyncio import Redis as Redis
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff

from ebbtide.argo.values import secret_fields
from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.controller.argocd_cache.layout import Layout, resources_key
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.errors import EbbtideError, tolerating
from ebbtide.model.resources import SECRETS

_SECRET = "argocd-redis"
_TIMEOUT = 5.0  # Seconds.
# Each credential's variable, and its file in the folder that REDIS_CREDS_DIR_PATH names.
_CREDENTIALS = {
    "REDIS_USERNAME": "auth_username",
    "REDIS_PASSWORD": "auth",
    "REDIS_SENTINEL_USERNAME": "sentinel_username",
    "REDIS_SENTINEL_PASSWORD": "sentinel_auth",
}


async def check_redis(address: RedisAddress, control: ControlPlane) -> None:
    """Raises EbbtideError unless Redis can be reached and written. It stores nothing."""
    layout = Layout.of(address, control.parameters)
    async with connected(address, control, layout) as redis:
        await probe(redis, layout)


async def probe(redis: Redis, layout: Layout) -> None:
    """Each command that the controller needs. No app has an empty name, so they change nothing."""
    key = resources_key("")
    await redis.set(layout.name(key), "", xx=True, px=1)
    await redis.exists(layout.name(key))
    await redis.delete(layout.name(key))
    await redis.publish(layout.channel(key), "")


@asynccontextmanager
async def connected(address: RedisAddress, control: ControlPlane, layout: Layout) -> AsyncIterator[Redis]:
    """A client that retries nothing. Its failures leave the block as EbbtideError."""
    try:
        async with AsyncExitStack() as stack:
            found = await _credentials(control)
            options = _options(address, found["auth_username"], found["auth"])
            options["db"] = layout.database
            if address.server and not address.sentinels:
                redis = Redis(host=address.server.host, port=address.server.port, **options)
            else:
                of_sentinels = _options(address, found["sentinel_username"], found["sentinel_auth"])
                sentinel = Sentinel(address.sentinels, 0, of_sentinels)
                for each in sentinel.sentinels:
                    stack.push_async_callback(each.aclose)
                redis = sentinel.master_for(address.master, **options)
            yield await stack.enter_async_context(redis)
    except (RedisError, OSError) as error:
        # The message for a pipeline quotes the command, value and all, before the server's own words.
        reason = str(error).rpartition("caused error: ")[2] or type(error).__name__
        raise EbbtideError(f"{address} cannot be written: {reason}") from None


def _options(address: RedisAddress, username: str, password: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        # With a user's name, a server that needs no password accepts one, as it does from Argo CD.
        "username": username or ("default" if password else None),
        "password": password or None,
        "protocol": 2,
        "socket_timeout": _TIMEOUT,
        "socket_connect_timeout": _TIMEOUT,
        "retry": Retry(NoBackoff(), 0),
    }
    if tls := address.tls:
        files = {
            "ca_certs": tls.ca_certificate,
            "certfile": tls.client_certificate,
            "keyfile": tls.client_key,
        }
        options |= {"ssl": True, "ssl_cert_reqs": "required" if tls.verify else "none"}
        options |= {f"ssl_{name}": str(path) for name, path in files.items() if path}
    return options


async def _credentials(control: ControlPlane) -> dict[str, str]:
    """By file name. They are read for each connection, so that a new password needs no restart."""
    if folder := os.environ.get("REDIS_CREDS_DIR_PATH"):
        present = {path.name: path for path in Path(folder).iterdir()}
        return {
            name: present[name].read_text("utf-8-sig", "replace").strip() if name in present else ""
            for name in _CREDENTIALS.values()
        }
    found = {name: os.environ.get(variable, "") for variable, name in _CREDENTIALS.items()}
    if "REDIS_PASSWORD" not in os.environ:  # Argo CD's manifests fill that variable from this Secret.
        with tolerating(403):
            stored = secret_fields(await control.client.get(SECRETS, control.namespace, _SECRET) or {})
            found["auth"] = stored.get("auth", "")
    return found
