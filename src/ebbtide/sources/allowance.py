"""Counting input against its limits while it is read, before it can fill the memory."""

from dataclasses import dataclass

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.sources import limits


class TooMuch(InputError):
    """The input is past a limit, so reading stops and nothing else about it is reported."""

    def __init__(self, excess: str, origin: Origin | None) -> None:
        super().__init__([Problem(f"the input holds more than {excess}", origin)])


@dataclass(slots=True)
class Allowance:
    """What may still be read. All the sources of one app share one."""

    size: int = limits.MAX_BYTES
    nodes: int = limits.MAX_NODES
    documents: int = limits.MAX_DOCUMENTS

    def spend(self, origin: Origin | None, *, size: int = 0, nodes: int = 0, documents: int = 0) -> None:
        self.size -= size
        self.nodes -= nodes
        self.documents -= documents
        if self.size < 0:
            raise TooMuch(f"{limits.MAX_BYTES // limits.MIB} MiB of text", origin)
        if self.nodes < 0:
            raise TooMuch(f"{limits.MAX_NODES:,} nodes (keys and values)", origin)
        if self.documents < 0:
            raise TooMuch(f"{limits.MAX_DOCUMENTS:,} documents", origin)
