"""Where Argo CD's Redis is, and how it is spoken to, as far as flags say."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    verify: bool = True
    ca_certificate: Path | None = None
    client_certificate: Path | None = None
    client_key: Path | None = None


@dataclass(frozen=True)
class RedisAddress:
    """With `sentinels`, they are asked for the server. What is None is left to argocd-cmd-params-cm."""

    server: Endpoint | None = None
    sentinels: tuple[Endpoint, ...] = ()
    master: str = "master"
    tls: Tls | None = None
    database: int | None = None
    compression: str | None = None
    expiration: float | None = None  # In seconds.

    def __str__(self) -> str:
        if self.sentinels:
            return f"Redis {self.master} of the Sentinels at {', '.join(map(str, self.sentinels))}"
        return f"Redis at {self.server}"
