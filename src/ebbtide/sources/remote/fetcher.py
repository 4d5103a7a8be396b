"""Everything that one call takes from repositories, with a note of the credentials and permission it took."""

import math
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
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
from ebbtide.sources.remote.registries import Absent, Registry, is_digest
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.remote.store import Store
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import same_server, scheme_of, shown

T = TypeVar("T")
Charts = ChartRepository | Registry

_SECONDARY_MAX_AGE = 60  # For listings of dependencies and bases, which nothing polls.


@dataclass(slots=True)
class Provenance:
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
class Fetcher:
    """Fetches for one render. What it gives stays on disk until `held` is closed."""

    store: Store
    context: Context
    allow_local: bool
    hard: bool = False
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    provenance: Provenance = field(default_factory=Provenance)
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def max_age(self) -> float:
        return 0 if self.hard else _SECONDARY_MAX_AGE

    def access(self, url: str, schemes: tuple[str, ...]) -> Access:
        """As in Argo CD, a dependency or base that the project does not name gets no credentials."""
        if not _permits(self.context, url):
            return self._anonymous(url, schemes)
        access = Access.of(url, self.context, schemes, allow_local=self.allow_local)
        self.provenance.accesses[url, schemes] = access
        self.provenance.permitted.add(url)
        return access

    def _anonymous(self, url: str, schemes: tuple[str, ...]) -> Access:
        return Access.of(
            url, replace(self.context, credentials=lambda _: {}), schemes, allow_local=self.allow_local
        )

    def _dependency_access(self, url: str, schemes: tuple[str, ...]) -> Access:
        """With no login of its own, a dependency borrows that of a nearby Secret which the project names."""
        own = self.access(url, schemes)
        for lender in () if own.authorization else self.context.lenders(url):
            if _permits(self.context, lender):
                return replace(self.access(lender, schemes), url=own.url, name=own.name)
        return own

    async def resolve(self, source: Source, max_age: float) -> str:
        if scheme_of(source.repo_url) == "oci":
            # To Argo CD such an address names the artifact, whatever `chart` says. Only where it names
            # none is the chart looked for below it.
            try:
                registry = Registry(self.store, self.access(source.repo_url, OCI))
                return await registry.digest(source.target_revision, max_age)
            except Absent:
                if not source.chart:
                    raise
        if source.chart:
            charts = self.charts(source.repo_url, source.chart)
            return await self.chart_version(charts, source.target_revision, max_age)
        git = Git(self.store, self.access(source.repo_url, GIT))
        return await git.resolve(source.target_revision, max_age, source.tag_prefix)

    async def tree(self, source: Source, revision: str) -> Tree:
        """A revision that a user gave for one sync may be a name still, and is resolved here."""
        if source.is_artifact or (scheme_of(source.repo_url) == "oci" and is_digest(revision)):
            return await self._artifact_tree(source.repo_url, revision)
        if source.chart:
            return await self._chart_tree(source, revision)
        return await self.git_tree(source.repo_url, revision)

    async def git_tree(self, url: str, revision: str, *, named_in: str = "") -> Tree:
        """A base with no login borrows that of the repository it is `named_in`, if they share a server."""
        access = self.access(url, GIT)
        has_login = access.authorization or access.ssh_key or access.client_certificate
        if named_in and not has_login and same_server(url, named_in) and _permits(self.context, url):
            access = replace(self.access(named_in, GIT), url=access.url, name=access.name)
        git = Git(self.store, access)
        return await self.held.enter_async_context(git.tree(await git.resolve(revision, self.max_age)))

    async def chart_version(self, charts: Charts, wanted: str, max_age: float) -> str:
        if versions.is_exact(wanted):
            return wanted
        published = await charts.versions(max_age)
        found = wanted if wanted in published else await in_thread(versions.highest, wanted or "*", published)
        if not found:
            raise charts.access.failure(
                f"no version of the chart {charts.chart!r} is in the range {wanted or '*'!r}"
            )
        return found

    async def chart_archive(self, charts: Charts, version: str) -> Path:
        if isinstance(charts, Registry):
            return await self._archive(charts, version, partial(charts.download, version))
        address = await charts.address(version, 0 if self.hard else math.inf)
        try:
            return await self._listed_archive(charts, address, version)
        except InputError:
            # The index that was remembered may be older than the archive's move.
            if (moved := await charts.address(version, 0)) == address:
                raise
            return await self._listed_archive(charts, moved, version)

    async def _listed_archive(self, index: ChartRepository, address: str, version: str) -> Path:
        if scheme_of(address) != "oci":
            return await self._archive(
                index, (version, index.pass_credentials), partial(index.download, address)
            )
        url, _, last = address.rpartition("/")
        name, _, digest = last.partition("@")
        name, _, tag = name.partition(":")
        access = self._dependency_access(url, OCI)
        if index.access.insecure and not access.authorization:
            access = replace(access, insecure=True)
        return await self.chart_archive(Registry(self.store, access, name), digest or tag or version)

    async def _archive(
        self, charts: Charts, which: Hashable, download: Callable[[], Awaitable[bytes]]
    ) -> Path:
        async def fill(folder: Path) -> Path:
            with self.store.timing(charts.access, "fetch"):
                data = await download()
            await in_thread((folder / "chart.tgz").write_bytes, data)
            return folder / "chart.tgz"

        key = (charts.access, charts.chart, which)
        if self.hard:  # Unlike a commit, a version can be published again.
            self.store.trees.retire(key)
        return await self._hold(key, fill)

    async def download(self, url: str) -> bytes:
        """A single file. No Secret is used, since no project has permitted the address as a repository."""
        access = self._anonymous(url, WEB)
        return (await web.get(access, access.url, access.authorization)).content(access)

    def charts(
        self, url: str, chart: str, pass_credentials: bool = False, *, is_dependency: bool = False
    ) -> Charts:
        access = self._dependency_access if is_dependency else self.access
        if "://" not in url and not url.startswith(("/", ".")):
            url = f"oci://{url}"
        if scheme_of(url) == "oci":
            return Registry(self.store, access(url, OCI), chart)
        return ChartRepository(self.store, access(url, WEB), chart, pass_credentials)

    async def _chart_tree(self, source: Source, revision: str) -> Tree:
        url, chart = source.repo_url, source.chart
        charts = self.charts(url, chart, source.helm.pass_credentials)
        archive = await self.chart_archive(charts, await self.chart_version(charts, revision, self.max_age))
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
