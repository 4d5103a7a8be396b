"""Where Argo CD's repo server is, and how to talk to it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RepoServerAddress:
    """As in Argo CD, TLS that is not `strict` takes any certificate: a stock repo server makes its own."""

    address: str  # HOST:PORT
    plaintext: bool = False
    strict: bool = False
    authorities: Path | None = None  # Whom a strict connection trusts, in place of the system's.

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])
