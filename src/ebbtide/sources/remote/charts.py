"""Helm's chart repositories: an index.yaml, and archives beside it."""

from dataclasses import dataclass
from urllib.parse import urljoin

from ebbtide.model.errors import InputError
from ebbtide.model.objects import dig, table, text, texts
from ebbtide.sources import versions
from ebbtide.sources.remote import web
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.store import Store
from ebbtide.sources.stream import documents
from ebbtide.sources.urls import scheme_of, shown

Index = dict[str, dict[str, str]]  # An address, by chart and version.

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True, slots=True)
class ChartRepository:
    store: Store
    access: Access
    chart: str
    pass_credentials: bool = False

    async def versions(self, max_age: float) -> list[str]:
        index = await self._index(max_age)
        if self.chart not in index:
            raise self.access.failure(f"there is no chart {self.chart!r}")
        return list(index[self.chart])

    async def address(self, version: str, max_age: float) -> str:
        for age in (max_age, 0):
            entries = (await self._index(age)).get(self.chart, {})
            # Helm finds v1.2.3 when it is asked for 1.2.3.
            if listed := entries.get(version) or entries.get(versions.highest(version, entries) or ""):
                return self._absolute(listed)
        raise self.access.failure(f"there is no version {version} of the chart {self.chart!r}")

    async def download(self, url: str) -> bytes:
        """Like Helm, this pays no heed to the index's digest, which is stale once a chart is packed again."""
        trusted = self.pass_credentials or web.same_origin(url, self.access.url)
        login = self.access.authorization if trusted else ""
        data = (await web.get_archive(self.access, url, login)).content(self.access)
        if not data.startswith(_GZIP):
            raise self.access.failure(f"{shown(url)} is not a chart's archive")
        return data

    def _absolute(self, address: str) -> str:
        """A relative address keeps the repository's query, which may be its signature."""
        base, mark, query = self.access.url.partition("?")
        try:
            url = urljoin(f"{base.rstrip('/')}/", address)
        except ValueError:
            raise self.access.failure(f"index.yaml has a malformed address for {self.chart}") from None
        return url if scheme_of(address) or not query else url.partition("?")[0] + mark + query

    async def _index(self, max_age: float) -> Index:
        async def request() -> Index:
            reply = await web.get(self.access, self._absolute("index.yaml"), self.access.authorization)
            return await in_thread(self._parse, reply.content(self.access))

        return await self.store.listing(self.access, "index", max_age, request)

    def _parse(self, data: bytes) -> Index:
        try:
            found = documents(data, "index.yaml")
        except InputError as error:
            raise self.access.failure(f"this is not a chart repository: {error.problems[0]}") from None
        if not found or not text(found[0][0], "apiVersion"):
            raise self.access.failure("this is not a chart repository: its index.yaml has no apiVersion")
        return {
            chart: {
                str(dig(entry, "version")): texts(entry, "urls")[0]
                for entry in reversed(entries)
                if texts(entry, "urls")
            }
            for chart, entries in table(found[0][0], "entries").items()
            if isinstance(entries, list)
        }
