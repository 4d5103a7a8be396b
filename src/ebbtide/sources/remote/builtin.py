"""Ebbtide's own renderer, which runs git, Helm and Kustomize on this machine."""

from collections.abc import Sequence
from typing import TypeVar

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sources.remote import rendering
from ebbtide.sources.remote.access import GIT, Access
from ebbtide.sources.remote.context import Context, Rendered
from ebbtide.sources.remote.fetcher import Fetcher
from ebbtide.sources.remote.git import Git
from ebbtide.sources.remote.renderer import Freshness, Reader, Slots, Validity
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.remote.store import Store

T = TypeVar("T")


class BuiltinRenderer:
    def __init__(self, store: Store, allow_local: bool) -> None:
        self._store, self._allow_local = store, allow_local
        self._slots = Slots(total=16, per_repository=4)

    async def resolve(self, source: Source, context: Context, max_age: float) -> str:
        return await Fetcher(self._store, context, self._allow_local).resolve(source, max_age)

    async def render(
        self, sources: Sequence[Obj], revisions: Sequence[str], context: Context, freshness: Freshness
    ) -> tuple[Rendered, Validity]:
        fetcher = Fetcher(self._store, context, self._allow_local, hard=freshness is Freshness.HARD)
        async with fetcher.held:
            rendered = await rendering.render(sources, revisions, fetcher, self._slots)
        return rendered, fetcher.provenance.holds_for

    async def read(self, url: str, commit: str, context: Context, reader: Reader[T]) -> T:
        async with Git(self._store, self.login(url, context)).tree(commit) as tree:
            return await in_thread(reader, tree)

    async def verify(self, source: Source, commit: str, context: Context) -> None:
        raise EbbtideError("Ebbtide cannot verify signatures without --repo-server")

    def login(self, url: str, context: Context) -> Access:
        return Fetcher(self._store, context, self._allow_local).access(url, GIT)

    def forget(self, url: str) -> None:
        self._store.forget(url)
