"""How commands, `why`, the page and the controller read objects.

`read` gives one object, and `select` one list. A `Reader` gathers a snapshot: concurrently, each list once,
and noting what could not be read.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress

from ebbtide.kube import Client
from ebbtide.kube.listing import Keep, as_it_is
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.keys import by_kind
from ebbtide.tasks import gather

# Past this many namespaces, one list of all of them is cheaper than a list of each.
MANY_NAMESPACES = 8
POPULOUS = 100  # Objects of one kind. Up to this many, a list costs little more than a count.
_LISTED_FOR_ONE_GET = 10  # Objects. Listing that many costs about as much as reading one by name.
_RECOUNT_AFTER = (0.02, 0.1, 0)  # Seconds. A watch runs a little behind the cluster.

Spare = Callable[[Resource, str], Awaitable[bool]]  # Whether to leave a kind unlisted in a namespace.


def is_cheaper_by_name(wanted: int, population: int) -> bool:
    return population > max(POPULOUS, wanted * _LISTED_FOR_ONE_GET)


async def read(
    client: Client, resource: Resource, ref: Ref, *, cached: bool = False, metadata_only: bool = False
) -> Obj | None:
    """One object. Unless it may be `cached`, it is read live, and the cache learns of it."""
    if cached and client.cache.serves(resource, ref.namespace):
        entry = client.cache.get(ref)
        if entry is None or entry.body is not None:
            return entry.decode() if entry else None
    found = await client.get(resource, ref.namespace, ref.name, metadata_only=metadata_only)
    if not metadata_only:
        client.cache.saw(ref, found)
    return found


async def select(
    client: Client,
    resource: Resource,
    namespace: str = "",
    *,
    metadata_only: bool = False,
    labels: str = "",
    fields: str = "",
    keep: Keep = as_it_is,
) -> list[Obj]:
    """A live list. A kind that has gone since discovery has no objects."""
    try:
        return await client.list(
            resource, namespace, metadata_only=metadata_only, labels=labels, fields=fields, keep=keep
        )
    except ApiError as error:
        if error.code != 404:
            raise
        return []


def population(client: Client, resource: Resource, namespace: str) -> int:
    """How many of the kind the cache has indexed there, or 0 if it cannot vouch for them."""
    informer = client.cache.informer_of(resource.kind, namespace)
    if informer is None or not client.cache.serves(resource, namespace):
        return 0
    if namespace:
        return len(client.cache.find(by_kind(resource.kind, namespace)))
    return len(informer.entries) if any(entry.keys for entry in informer.entries.values()) else 0


class Reader:
    """An object that is read twice keeps its first reading, which is the whole one.

    With `cached`, single objects come from the client's cache where it has them.
    """

    def __init__(
        self, client: Client, discovery: Discovery, keep: Keep = as_it_is, *, cached: bool = False
    ) -> None:
        self.client, self._keep, self.cached = client, keep, cached
        self.discovery = discovery
        self.objects: dict[Ref, Obj] = {}
        self.unread: dict[tuple[Kind, str], str] = {}
        self._listed: set[tuple[Kind, str]] = set()

    async def read_kind(
        self,
        resource: Resource,
        namespaces: Set[str],
        *,
        everywhere: bool = False,
        metadata_only: bool = False,
        spare: Spare | None = None,
    ) -> None:
        """Read the kind in these namespaces at least. With `everywhere`, try for all of them first."""
        at_once = everywhere or not resource.namespaced or len(namespaces) > MANY_NAMESPACES
        if at_once and (await self._list(resource, "", metadata_only, spare) or not resource.namespaced):
            return
        await gather(self._list(resource, name, metadata_only, spare) for name in sorted(namespaces - {""}))

    async def read_object(self, resource: Resource, ref: Ref) -> None:
        if resource.namespaced != bool(ref.namespace):
            return
        try:
            if found := await read(self.client, resource, ref, cached=self.cached):
                self.objects[ref] = found
        except ApiError as error:
            self.unread[ref.kind, ref.namespace] = error.message

    async def add(self, resource: Resource, ref: Ref, *, metadata_only: bool = False) -> None:
        """Read one object as a list would have given it. A refusal is raised."""
        if found := await read(self.client, resource, ref, cached=self.cached, metadata_only=metadata_only):
            self.objects.setdefault(ref, self._keep(found))

    def population(self, resource: Resource, namespace: str) -> int:
        return population(self.client, resource, namespace)

    async def confirm(self, resource: Resource, namespace: str) -> bool:
        """Whether the cache has as many of the kind as the cluster has. With `cached`, it is trusted to."""
        if self.cached:
            return True
        with suppress(ApiError):
            for pause in _RECOUNT_AFTER:
                before, live = (
                    self.population(resource, namespace),
                    await self.client.count(resource, namespace),
                )
                if live is None:
                    break
                if live in (before, self.population(resource, namespace)):
                    return True
                await asyncio.sleep(pause)
        return False

    async def _list(
        self, resource: Resource, namespace: str, metadata_only: bool, spare: Spare | None
    ) -> bool:
        kind = resource.kind
        if not self._listed.isdisjoint(((kind, namespace), (kind, ""))):
            return True
        if (kind, namespace) in self.unread:
            return False
        if spare and await spare(resource, namespace):
            return True
        try:
            found = await select(
                self.client, resource, namespace, metadata_only=metadata_only, keep=self._keep
            )
        except ApiError as error:
            self.unread[kind, namespace] = error.message
            return False
        self._listed.add((kind, namespace))
        for obj in found:
            self.objects.setdefault(ref_of(obj), obj)
        return True


async def read_refs(reader: Reader, versions: dict[Ref, str], few: int = 0) -> None:
    """An object with no version is read at the preferred one, and if it is config, as metadata alone."""
    of_kind: dict[Kind, list[Ref]] = defaultdict(list)
    for ref in versions:
        of_kind[ref.kind].append(ref)

    async def read_some(kind: Kind, refs: list[Ref]) -> None:
        version = next((versions[ref] for ref in refs if versions[ref]), "")
        resource = reader.discovery.find(kind, version) or reader.discovery.find(kind)
        if resource is None:
            return
        # A cluster's CRDs run to tens of megabytes, and its Namespaces are often not for listing.
        listed = kind not in kinds.CONTAINERS and "list" in resource.verbs and len(refs) > few
        places = {ref.namespace for ref in refs}
        if all(reader.client.cache.serves(resource, place) for place in places):
            known = sum(reader.population(resource, place) for place in places)
            listed = listed and not (reader.cached or is_cheaper_by_name(len(refs), known))
        if listed:
            light = kind in kinds.CONFIG and not version
            await reader.read_kind(resource, places, metadata_only=light)
        await gather(
            reader.read_object(reader.discovery.find(kind, versions[ref]) or resource, ref)
            for ref in refs
            if not listed or (kind, ref.namespace) in reader.unread or versions[ref] not in ("", version)
        )

    await gather(read_some(kind, refs) for kind, refs in of_kind.items())
