"""Argo CD's repo server in the place of Ebbtide's own renderer."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ebbtide.model.errors import Origin, Problem, without_problems
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, table
from ebbtide.model.tracking import INSTALLATION_ID, TRACKING_ID
from ebbtide.sources import limits
from ebbtide.sources.allowance import Allowance, TooMuch
from ebbtide.sources.document import Document
from ebbtide.sources.manifests import manifests
from ebbtide.sources.remote.context import Context, Rendered
from ebbtide.sources.remote.renderer import Freshness, Reader, Slots, Validity
from ebbtide.sources.remote.rendering import position, read_sources
from ebbtide.sources.remote.repo_server import requests, signatures
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.sources.remote.repo_server.client import Client, ServedTree, cached_apart
from ebbtide.sources.remote.repo_server.revisions import Revisions
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source, read_source
from ebbtide.sources.stream import parse

T = TypeVar("T")


class RepoServer:
    def __init__(self, server: RepoServerAddress, allow_local: bool) -> None:
        self._server, self._allow_local = server, allow_local
        self._slots = Slots(total=20, per_repository=10)  # Argo CD's controller compares 20 apps at once.
        self._revisions = Revisions()

    async def resolve(self, source: Source, context: Context, max_age: float) -> str:
        requests.require_known_fields(source)
        return await self._revisions.resolve(self._client(source, context), source, max_age)

    async def render(
        self, sources: Sequence[Obj], revisions: Sequence[str], context: Context, freshness: Freshness
    ) -> tuple[Rendered, Validity]:
        read, result, allowance = read_sources(sources, plugins=True), Rendered([], [], []), Allowance()
        clients = [self._client(source, context) for source in read]
        pinned = list(zip(read, clients, revisions, strict=True))
        refs = {
            f"${source.ref}": {"repository": client.repository, "revision": revision, "chart": source.chart}
            for source, client, revision in pinned
            if source.ref and len(read) > 1
        }
        several = {"refs": refs, "hasMultipleSources": context.several_sources or len(read) > 1}
        for source, client, revision in pinned:  # First, so that no plugin or chart reads an unsigned file.
            requests.require_known_fields(source)
            await signatures.require(client, source, revision, context, hard=freshness is Freshness.HARD)
        for index, (source, client, revision) in enumerate(pinned):
            where, stated = position(sources, index), sources[index]
            result.warnings.extend(read_source(stated, where, plugins=True)[1])
            if source.ref and not source.path and requests.is_git(source):
                result.source_types.append("")
                continue
            request = requests.manifest_request(source, stated, client.repository, revision, context)
            if context.signature_keys:  # Argo CD would take this render, which has no check, for unsigned.
                request = cached_apart(request, "ebbtide-verified")
            answer = await client.generate(request | several, freshness)
            name = f"{client.name}//{source.chart or source.path}"
            found = await in_thread(_manifests, answer.manifests, name, allowance)
            if not found:
                result.empty_sources.append(f"{where} ({name})")
            result.manifests.extend(found)
            if len(result.manifests) > limits.MAX_OBJECTS:
                raise TooMuch(f"{limits.MAX_OBJECTS:,} objects", Origin(name))
            result.source_types.append(answer.sourceType)
        urls = [source.repo_url for source in read]
        return result, partial(_is_unchanged, _terms(context, urls), urls)

    async def read(self, url: str, commit: str, context: Context, reader: Reader[T]) -> T:
        return await reader.ask(ServedTree(self._client(Source(url), context), commit))

    async def verify(self, source: Source, commit: str, context: Context) -> None:
        await signatures.require(self._client(source, context), source, commit, context)

    def login(self, url: str, context: Context) -> Hashable:
        return self._client(Source(url), context).login, context.server.submodules

    def forget(self, url: str) -> None:
        self._revisions.forget(url)

    def _client(self, source: Source, context: Context) -> Client:
        repository = requests.repository(source, context, allow_local=self._allow_local)
        return Client(self._server, self._slots, context.server, repository)


def _terms(context: Context, urls: Iterable[str]) -> tuple[Any, ...]:
    """What a render rests on, besides its sources, its revisions and its cluster."""
    logins = [context.credentials(url) for url in urls]
    return context.server, context.signature_keys, context.several_sources, context.generate_paths, logins


def _is_unchanged(terms: tuple[Any, ...], urls: Iterable[str], context: Context) -> bool:
    return _terms(context, urls) == terms


def _manifests(texts: Iterable[bytes], name: str, allowance: Allowance) -> list[Manifest]:
    """A line number would be one of the repo server's JSON, and not of any file."""

    def documents() -> Iterator[Document | Problem]:
        for text in texts:
            yield from (replace(each, origin=Origin(name)) for each in parse(text, name, allowance))

    found = without_problems(manifests(documents()))
    for manifest in found:
        _unstamp(manifest.body)
    return found


def _unstamp(obj: Obj) -> None:
    """The repo server cannot tell which kinds have namespaces, so the planner stamps each object anew."""
    annotations = table(obj, "metadata.annotations")
    if [
        annotations.pop(key) for key in (TRACKING_ID, INSTALLATION_ID) if key in annotations
    ] and not annotations:
        del obj["metadata"]["annotations"]
