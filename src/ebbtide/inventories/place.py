"""One cluster, as the search for inventories reads it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Set
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from ebbtide.engine.reader import Reader, read, read_refs, select
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError, ClusterError, OperationError
from ebbtide.model.objects import Obj
from ebbtide.model.options import Options
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.tasks import gather

T = TypeVar("T")


@dataclass
class Visit:
    """What one teardown shares between its clusters."""

    options: Options
    closing: AsyncExitStack
    repo_server: RepoServerAddress | None = None  # For Applications' delete hooks.
    opened: dict[Any, Any] = field(default_factory=dict)  # What a tool reads or connects to only once.
    # The Leases of a run that was killed at its end.
    stale_leases: list[tuple[Client, Obj]] = field(default_factory=list)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.opened:
            self.opened[key] = make()
        return cast(T, self.opened[key])


class Place:
    def __init__(self, client: Client, discovery: Discovery, visit: Visit, name: str = "") -> None:
        """`name` is empty for the cluster that the user's kubeconfig names."""
        self.client, self.discovery, self.visit, self.name = client, discovery, visit, name
        self._got: dict[Ref, Obj | None] = {}
        self._wholes: dict[Kind, Reader] = {}
        self._entries, self._scanned = Reader(client, discovery), Reader(client, discovery)

    async def get(self, ref: Ref) -> Obj | None:
        if ref not in self._got:
            resource = self.discovery.find(ref.kind)
            try:
                self._got[ref] = await read(self.client, resource, ref) if resource else None
            except ApiError as error:
                raise ClusterError(f"cannot read {ref}: {error}") from None
        return self._got[ref]

    async def select(
        self, kind: Kind, namespace: str, labels: str = "", *, metadata_only: bool = False
    ) -> list[Obj]:
        if (resource := self.discovery.find(kind)) is None:
            return []
        try:
            return await select(self.client, resource, namespace, labels=labels, metadata_only=metadata_only)
        except ApiError as error:
            raise ClusterError(f"cannot list {kind} in {namespace or 'all namespaces'}: {error}") from None

    async def everywhere(self, kind: Kind, or_just: str, *, sure: bool = False) -> list[Obj]:
        """All of a kind, or for a user who may not see so far, what one namespace shows of it.

        With `sure`, seeing neither is an error.
        """
        reader = self._wholes.setdefault(kind, Reader(self.client, self.discovery))
        if resource := self.discovery.find(kind):
            await reader.read_kind(resource, {or_just}, everywhere=True)
        if sure and (reason := reader.unread.get((kind, or_just))):
            raise ClusterError(f"cannot tell which {kind} would restore the objects: {reason}")
        return list(reader.objects.values())

    def locate(self, kind: Kind, namespace: str, name: str) -> Ref:
        resource = self.discovery.find(kind)
        return Ref(kind, namespace if resource is None or resource.namespaced else "", name)

    async def live(self, entries: Collection[Ref], whose: str) -> dict[Ref, Obj]:
        """Those of an inventory's entries that exist. Raises if that cannot be told of them all."""
        reader = self._entries
        await read_refs(reader, dict.fromkeys(entries, ""))
        self._require(reader, {ref[:2] for ref in entries}, whose)
        return {ref: reader.objects[ref] for ref in entries if ref in reader.objects}

    async def scan(
        self, namespaces: Set[str], needed: Iterable[tuple[Kind, str]], whose: str, *, everywhere: bool = True
    ) -> dict[Ref, Obj]:
        """The metadata of all that can be seen, which must include the `needed` kinds and namespaces."""
        reader = self._scanned
        await gather(
            reader.read_kind(resource, namespaces, everywhere=everywhere, metadata_only=True)
            for resource in self.discovery.preferred()
            if {"list", "delete"} <= resource.verbs
            and resource.kind not in kinds.EVENTS
            and (everywhere or resource.namespaced)
        )
        self._require(reader, set(needed), whose)
        return reader.objects

    def every_kind_in(self, namespaces: Iterable[str]) -> list[tuple[Kind, str]]:
        return [(r.kind, name) for name in namespaces for r in self.discovery.preferred() if r.namespaced]

    def _require(self, reader: Reader, needed: Set[tuple[Kind, str]], whose: str) -> None:
        silent = {api.partition("/")[0] for api in self.discovery.broken}
        reasons = [
            f"{whose} has objects of {group}, whose APIService is not answering"
            for group in sorted(silent.intersection(kind.group for kind, _ in needed))
        ]
        if unread := sorted(needed & reader.unread.keys()):
            lists = some((f"{kind} in {namespace}" if namespace else kind for kind, namespace in unread), 20)
            reasons.append(
                f"{whose} may have objects that you cannot list ({lists}): {reader.unread[unread[0]]}"
            )
        if reasons:
            raise OperationError(reasons)
