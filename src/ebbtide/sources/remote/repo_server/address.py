"""Where Argo CD's repo server is, and how to talk to it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RepoServerAddress:
    address: str
    plaintext: bool = False
