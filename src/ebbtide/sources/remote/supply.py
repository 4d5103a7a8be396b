"""Everything that one call takes from repositories, with a note of the credentials and permission it took."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from ebbtide.model.errors import InputError
from ebbtide.sources import versions
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.remote import web
from ebbtide.sources.remote.access import GIT, OCI, WEB, Access
from ebbtide.sources.remote.archives import unpack
from ebbtide.sources.remote.charts import ChartRepository
from ebbtide.sources.remote.context import Context
from ebbtide.sources.remote.git import Git
from ebbtide.sources.remote.registries import Registry
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.remote.store import Store
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import scheme_of, shown

T = TypeVar("T")

_SECONDARY_MAX_AGE = 60  # For listings of dependencies and bases, which nothing polls.


@dataclass(slots=True)
class Receipt:
    """What a result rests on. It may be given only to a caller for whom all of that still holds."""

    accesses: dict[tuple[str, tuple[str, ...]], Access] = field(default_factory=dict)
    permitted: set[str] = field(default_factory=set)

    def holds_for(self, context: Context) -> bool:
        try:
            return all(_permits(context, url) for url in self.permitted) and all(
                Access.of(url, context, schemes, allow_local=True) == access
                for (url, schemes), access in self.accesses.items()
            )
        except InputError:
            return False


@dataclass(slots=True)
class Supply:
    """What it gives stays on disk until `held` is closed."""

    store: Store
    context: Context
    allow_local: bool
    hard: bool = False
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    receipt: Receipt = field(default_factory=Receipt)
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def max_age(self) -> float:
        return 0 if self.hard else _SECONDARY_MAX_AGE

    def access(self, url: str, schemes: tuple[str, ...]) -> Access:
        """As in Argo CD, a dependency or base that the project does not name gets no credentials."""
        if not _permits(self.context, url):
            return self._anonymous(url, schemes)
        access = Access.of(url, self.context, schemes, allow_local=self.allow_local)
        self.receipt.accesses[url, schemes] = access
        self.receipt.permitted.add(url)
        return access

    def _anonymous(self, url: str, schemes: tuple[str, ...]) -> Access:
        return Access.of(
            url, replace(self.context, credentials=lambda _: {}), schemes, allow_local=self.allow_local
        )

    async def resolve(self, source: Source, max_age: float) -> str:
        if source.chart:
            return await self.chart_version(source.repo_url, source.chart, source.target_revision, max_age)
        if source.is_artifact:
            registry = Registry(self.store, self.access(source.repo_url, OCI))
            return await registry.digest(source.target_revision, max_age)
        git = Git(self.store, self.access(source.repo_url, GIT))
        return await git.resolve(source.target_revision, max_age, source.tag_prefix)

    async def tree(self, source: Source, revision: str) -> Tree:
        """A revision that a user gave for one sync may be a name still, and is resolved here."""
        if source.chart:
            return await self._chart_tree(source, revision)
        if source.is_artifact:
            return await self._artifact_tree(source.repo_url, revision)
        return await self.git_tree(source.repo_url, revision)

    async def git_tree(self, url: str, revision: str) -> Tree:
        git = Git(self.store, self.access(url, GIT))
        return await self.held.enter_async_context(git.tree(await git.resolve(revision, self.max_age)))

    async def chart_version(self, url: str, chart: str, wanted: str, max_age: float) -> str:
        charts = self._charts(url, chart)
        if versions.is_exact(wanted):
            return wanted
        published = await charts.versions(max_age)
        found = wanted if wanted in published else await in_thread(versions.highest, wanted or "*", published)
        if not found:
            raise charts.access.failure(
                f"no version of the chart {chart!r} is in the range {wanted or '*'!r}"
            )
        return found

    async def chart_archive(self, url: str, chart: str, version: str, *, pass_credentials: bool) -> Path:
        charts = self._charts(url, chart, pass_credentials)

        async def fill(folder: Path) -> Path:
            with self.store.timing(charts.access, "fetch"):
                data = await charts.download(version, fresh=self.hard)
            await in_thread((folder / "chart.tgz").write_bytes, data)
            return folder / "chart.tgz"

        key = (charts.access, chart, version, pass_credentials)
        if self.hard:  # Unlike a commit, a version can be published again.
            self.store.trees.retire(key)
        return await self._hold(key, fill)

    async def download(self, url: str, *, missing_ok: bool = False) -> bytes | None:
        """A single file. No Secret is used, since no project has permitted the address as a repository."""
        access = self._anonymous(url, WEB)
        reply = await web.get(access, access.url, access.authorization)
        return None if missing_ok and reply.status == HTTPStatus.NOT_FOUND else reply.content(access)

    def _charts(self, url: str, chart: str, pass_credentials: bool = False) -> ChartRepository | Registry:
        if "://" not in url and not url.startswith(("/", ".")):
            url = f"oci://{url}"
        if scheme_of(url) == "oci":
            return Registry(self.store, self.access(url, OCI), chart)
        return ChartRepository(self.store, self.access(url, WEB), chart, pass_credentials)

    async def _chart_tree(self, source: Source, revision: str) -> Tree:
        url, chart = source.repo_url, source.chart
        version = await self.chart_version(url, chart, revision, self.max_age)
        archive = await self.chart_archive(url, chart, version, pass_credentials=source.helm.pass_credentials)
        name = f"{shown(url).rstrip('/')}/{chart}"

        async def fill(folder: Path) -> Tree:
            return await in_thread(lambda: unpack(archive.read_bytes(), folder / "tree", name, is_chart=True))

        return await self._hold(archive, fill)

    async def _artifact_tree(self, url: str, revision: str) -> Tree:
        registry = Registry(self.store, access := self.access(url, OCI))
        digest = await registry.digest(revision, self.max_age)

        async def fill(folder: Path) -> Tree:
            with self.store.timing(access, "fetch"):
                data, is_chart = await registry.layer(digest)
            return await in_thread(unpack, data, folder / "tree", access.name, is_chart=is_chart)

        return await self._hold((access, digest), fill)

    async def _hold(self, key: Hashable, fill: Callable[[Path], Awaitable[T]]) -> T:
        return await self.held.enter_async_context(self.store.trees.hold(key, fill))


def _permits(context: Context, url: str) -> bool:
    """A project may name a chart registry with or without the scheme."""
    bare = url.removeprefix("oci://")
    return context.permits(url) if bare == url else context.permits(bare) or context.permits(url)
