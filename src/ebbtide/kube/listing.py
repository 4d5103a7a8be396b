"""Reading a whole collection, a page at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypedDict, TypeVar

import msgspec

from ebbtide.kube.transport import JSON, Request, Transport
from ebbtide.kube.wire import METADATA_LIST, collection_path, typed
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, dig, text

T = TypeVar("T")

PAGE_SIZE = 500

Keep = Callable[[Obj], Obj]  # What to hold on to of each object, as its page arrives.


def as_it_is(obj: Obj) -> Obj:
    return obj


class _Page(TypedDict, total=False):
    kind: Any
    metadata: Any
    items: list[msgspec.Raw] | None


@dataclass(frozen=True, slots=True)
class Selection:
    """The objects that a list or a watch is about."""

    resource: Resource
    namespace: str = ""
    metadata_only: bool = False
    labels: str = ""
    fields: str = ""
    indexed: bool = False  # Its informer feeds the cache's index. Such a selection has no selector.

    def require(self, verb: str) -> None:
        """A verb that discovery does not list is never tried: a 404 for it would pass for no objects."""
        if verb not in self.resource.verbs:
            raise ApiError(405, "MethodNotAllowed", f"the cluster cannot {verb} {self.resource.kind}")

    def request(self, metadata_type: str, query: dict[str, str]) -> Request:
        return Request(
            "GET",
            collection_path(self.resource, self.namespace),
            {"labelSelector": self.labels, "fieldSelector": self.fields, **query},
            accept=metadata_type if self.metadata_only else JSON,
        )


async def count(transport: Transport, selection: Selection) -> int | None:
    """How many objects there are, from a page of one. None where the server does not say."""
    selection.require("list")
    page = await transport.fetch(selection.request(METADATA_LIST, {"limit": "1"}))
    remaining = dig(page, "metadata.remainingItemCount") if text(page, "metadata.continue") else 0
    return len(page["items"] or ()) + remaining if "items" in page and isinstance(remaining, int) else None


async def read_all(
    transport: Transport, selection: Selection, keep: Callable[[Obj], T]
) -> tuple[list[T], str]:
    """The objects at one moment, and that moment's resourceVersion."""

    def decode(body: bytes) -> Obj:
        """One object at a time. A whole page, before `keep` has trimmed it, can take 20 MiB."""
        page = msgspec.json.decode(body, type=_Page)
        if "items" not in page and not str(page.get("kind")).endswith("List"):
            raise transport.not_kubernetes()  # It must not pass for an empty collection.
        items = (msgspec.json.decode(item, type=dict) for item in page.get("items") or ())
        found = (typed(item, selection.resource) for item in items)
        return {**page, "items": list(map(keep, found))}

    selection.require("list")
    objects: list[T] = []
    limit, token = str(PAGE_SIZE), ""
    while True:
        request = selection.request(METADATA_LIST, {"limit": limit, "continue": token})
        try:
            page = await transport.fetch(replace(request, decode=decode))
        except ApiError as error:
            if error.code != 410 or not token:
                raise
            # The moment has been compacted away. Paging again could lose the same race; one piece cannot.
            objects, limit, token = [], "", ""
            continue
        objects += page["items"]
        token, version = text(page, "metadata.continue"), text(page, "metadata.resourceVersion")
        if not token:
            return objects, version
