"""An app's resource tree: its objects and their descendants, as the cache has them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec

from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.indexing import Sketch, inferred_children
from ebbtide.controller.argocd_cache.nodes import node_of, reference
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.censoring import censored
from ebbtide.health import State
from ebbtide.kube import Entry
from ebbtide.model import kinds
from ebbtide.model.applications import listed_ref
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, is_older, text
from ebbtide.model.refs import Ref

_REFERENCE = ("group", "version", "kind", "namespace", "name", "uid")


def sketch_of(entry: Entry) -> Sketch:
    return caching.note_of(entry).sketch or Sketch()


@dataclass(slots=True)
class Tree:
    """What is remembered from one walk to the next."""

    roots: Sequence[Ref] = ()  # The objects of the last comparison.
    # As JSON, the nodes of those, and the others that took a body to make.
    known: dict[Ref, bytes] = field(default_factory=dict)
    messages: Mapping[str, str] = field(default_factory=dict)  # Of health, and what the censor made of each.

    async def nodes(self, resolved: ResolvedApp, stamped: Iterable[Ref], labels: Sequence[str]) -> list[Obj]:
        """argocd-server lets users read and delete whatever is in the tree, so the project bounds it."""
        cache, found, kept = resolved.destination.client.cache, dict[Ref, Obj](), dict[Ref, bytes]()
        queue: list[tuple[Ref, Obj | None]] = [(ref, None) for ref in (*self.roots, *stamped)]
        own = set(self.roots)
        for ref, parent in queue:
            if ref not in found and not resolved.project.forbids(ref, resolved.destination.cluster):
                entry = cache.get(ref)
                if (content := await self._content(resolved, ref, entry, labels)) is None:
                    continue
                found[ref] = node = msgspec.json.decode(content)
                if ref in own or not (entry and content is sketch_of(entry).node):
                    kept[ref] = content
                queue += _children(resolved, node, entry)
            if parent and ref in found:
                _adopt(found[ref], parent)
        self.known = kept
        for node in found.values():
            for above in node.get("parentRefs", ()):
                resource = resolved.destination.last_discovery.find(listed_ref(above).kind)
                if resource and not resource.namespaced:
                    above.pop("namespace", None)
        await self._censor(resolved, found)
        return [found[ref] for ref in sorted(found)]

    async def _content(
        self, resolved: ResolvedApp, ref: Ref, entry: Entry | None, labels: Sequence[str]
    ) -> bytes | None:
        """A comparison may have read an object live, and so be ahead of the cache."""
        known = self.known.get(ref)
        if entry is None:
            return known
        if known:
            version = text(msgspec.json.decode(known), "resourceVersion")
            if version == entry.version or is_older(entry.version, version):
                return known
        sketch = sketch_of(entry)
        if obj := replace(entry, body=entry.body or sketch.body).decode():
            return msgspec.json.encode(node_of(ref, obj, await resolved.judge.health(obj), labels))
        return sketch.node or known

    async def _censor(self, resolved: ResolvedApp, nodes: Mapping[Ref, Obj]) -> None:
        """Each new message takes a list of Secrets, so it is for those in someone else's words."""
        quoting = {ref: node["health"] for ref, node in nodes.items() if _may_quote(ref, node)}
        messages = {each["message"]: self.messages.get(each["message"], "") for each in quoting.values()}
        if new := [message for message, shown in messages.items() if not shown]:
            # A cluster-scoped object has no Secrets beside it, but may quote the app's own.
            about = [*quoting, *(ref for ref in nodes if ref.kind == kinds.SECRET)]
            with suppress(ClusterError):  # A message that cannot be censored is not shown, until it can be.
                shown = await censored(resolved.destination.client, new, about, strict=True)
                messages.update(zip(new, shown, strict=True))
        self.messages = messages
        for health in quoting.values():
            health["message"] = messages[health["message"]]


def _children(resolved: ResolvedApp, node: Obj, entry: Entry | None) -> Iterator[tuple[Ref, Obj | None]]:
    """Each with the node itself, if no owner reference says that it is the parent."""
    cache = resolved.destination.client.cache
    if "uid" in node:
        yield from ((each.ref, None) for each in caching.descendants(cache, node["uid"]))
        yield from ((each.ref, node) for each in (inferred_children(cache, entry) if entry else ()))


def _adopt(child: Obj, parent: Obj) -> None:
    if all(each.get("uid") != parent["uid"] for each in child.get("parentRefs", ())):
        child.setdefault("parentRefs", []).append({key: parent[key] for key in _REFERENCE if key in parent})


def _may_quote(ref: Ref, node: Obj) -> bool:
    state = text(node, "health.status")
    if not text(node, "health.message") or ref.kind == kinds.APPLICATION:
        return False
    failed = state in (State.DEGRADED, State.UNKNOWN)
    return failed if ref.kind in kinds.RUN_TO_COMPLETION else not ref.kind.built_in


def missing(ref: Ref, api_version: str) -> Obj:
    """The node of an object that is wanted and absent."""
    return reference(ref, api_version) | {"health": {"status": State.MISSING.value}}
