"""How Argo CD names, encodes and expires what it keeps in Redis."""

import os
import zlib
from dataclasses import dataclass

from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.values import duration
from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.model.errors import EbbtideError

_VERSION = "1.8.3"  # Of Argo CD's cache. It has stood since that release.
_EXPIRATION = "controller.app.state.cache.expiration"
_GZIP = 16  # Added to zlib's window size, it selects that format.


def tree_key(instance: str) -> str:
    return f"app|resources-tree|{instance}"


def resources_key(instance: str) -> str:
    """It is also the channel on which open pages hear that the tree has changed."""
    return f"app|managed-resources|{instance}"


def cluster_key(server: str) -> str:
    return f"cluster|info|{server}"


def pack(content: bytes) -> bytes:
    """Values are held gzipped, whether or not Redis gets them so."""
    return zlib.compress(content, 1, _GZIP + 15)


def unpack(packed: bytes) -> bytes:
    return zlib.decompress(packed, _GZIP + 15)


@dataclass(frozen=True)
class Layout:
    database: int
    gzip: bool
    prefix: str
    expiration: float  # Of an app's keys, in seconds.

    @classmethod
    def of(cls, address: RedisAddress, parameters: Parameters) -> "Layout":
        """Flags come before the ConfigMap. Raises EbbtideError for a value that cannot be read."""

        def unreadable(key: str, expected: str) -> EbbtideError:
            return EbbtideError(
                f"{key} in {PARAMETERS} must be {expected}, not {parameters.text(key)[:60]!r}"
            )

        database = str(address.database) if address.database is not None else parameters.text("redis.db")
        if database and not (database.isdecimal() and len(database) < 10):
            raise unreadable("redis.db", "a whole number")
        compression = address.compression or parameters.text("redis.compression").lower() or "gzip"
        if compression not in ("gzip", "none"):
            raise unreadable("redis.compression", "gzip or none")
        expiration = address.expiration or duration(parameters.text(_EXPIRATION) or "1h")
        if expiration is None:
            raise unreadable(_EXPIRATION, "a duration such as 1h")
        prefix = os.environ.get("ARGOCD_REDIS_KEY_PREFIX") or parameters.text("redis.key.prefix")
        return cls(int(database or 0), compression == "gzip", prefix, max(expiration or 3600, 1))

    def name(self, key: str) -> str:
        return f"{self.prefix}{key}|{_VERSION}{'.gz' * self.gzip}"

    def channel(self, key: str) -> str:
        return f"{key}|{_VERSION}"

    def value(self, packed: bytes) -> bytes:
        return packed if self.gzip else unpack(packed)
