"""OCI registries, through the distribution API: charts, and artifacts that hold plain files."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from ebbtide.model.errors import InputError
from ebbtide.model.objects import tables, text, texts
from ebbtide.sources import limits, versions
from ebbtide.sources.remote import web
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.store import Store

_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_TAR_LAYER = re.compile(r".*[./]tar([+.]gzip)?")
_MANIFESTS = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")
_MAX_PAGES = 200
# Many registries will not tell a repository that is missing from one that is private.
_ABSENT = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)

_Get = Callable[[Access, str, str], Awaitable[web.Reply]]
_get_json = partial(web.get, accept=f"{_MANIFESTS}, */*", limit=4 * limits.MIB)


class Absent(InputError):
    """The registry has nothing to show under that name and revision."""


def is_digest(revision: str) -> bool:
    return bool(_DIGEST.fullmatch(revision))


@dataclass(slots=True)
class Registry:
    """One repository in a registry: the address's own, or with `chart`, the one of that name below it."""

    store: Store
    access: Access
    chart: str = ""
    _authorization: str = field(default="", repr=False)

    async def versions(self, max_age: float) -> list[str]:
        """A tag cannot hold a +, so Helm writes _ for it."""
        return [tag.replace("_", "+") for tag in await self._tags(max_age)]

    async def download(self, version: str) -> bytes:
        return (await self.layer(version.replace("+", "_")))[0]

    async def digest(self, revision: str, max_age: float) -> str:
        """The digest of a tag, or of the highest tag in a range."""
        if _DIGEST.fullmatch(revision):
            return revision
        tag = revision or "latest"
        if versions.is_range(tag):
            if not (found := await in_thread(versions.highest, tag, await self.versions(max_age))):
                raise self._absent(f"no tag is in the range {revision!r}")
            tag = found

        async def request() -> str:
            return _digest(await self._manifest(tag.replace("+", "_")))

        return await self.store.listing(self.access, ("digest", self.chart, tag), max_age, request)

    async def layer(self, reference: str) -> tuple[bytes, bool]:
        """The one layer that holds files, and whether it is a chart."""
        layers = tables(self._json(await self._manifest(reference)), "layers")
        archives = [layer for layer in layers if _TAR_LAYER.fullmatch(text(layer, "mediaType"))]
        if len(archives) != 1 or not _DIGEST.fullmatch(digest := text(archives[0], "digest")):
            raise self.access.failure(f"{reference} has {len(archives)} tar layers; it must have one")
        data = self._content(await self._get(self._url(f"blobs/{digest}"), web.get_archive))
        if await in_thread(_digest, data) != digest:
            raise self.access.failure(f"the layer of {reference} does not match its digest")
        return data, text(archives[0], "mediaType") == _CHART_LAYER

    async def _tags(self, max_age: float) -> list[str]:
        async def request() -> list[str]:
            tags: list[str] = []
            url = first = self._url("tags/list")
            for _ in range(_MAX_PAGES):
                reply = await self._get(url)
                tags += texts(self._json(self._content(reply)), "tags")
                if not (url := reply.next_page):
                    return tags
                if not web.same_origin(url, first):
                    raise self.access.failure("the list of tags goes on at another host")
            raise self.access.failure(f"the list of tags has more than {_MAX_PAGES} pages")

        return await self.store.listing(self.access, ("tags", self.chart), max_age, request)

    async def _manifest(self, reference: str) -> bytes:
        if not (_TAG.fullmatch(reference) or _DIGEST.fullmatch(reference)):
            raise self.access.failure(f"{reference!r} is not a tag, a digest or a version range")
        reply = await self._get(self._url(f"manifests/{reference}"))
        if reply.status == HTTPStatus.NOT_FOUND:
            raise self._absent(f"there is no {self.chart or 'artifact'} at {reference}")
        data = self._content(reply)
        if _DIGEST.fullmatch(reference) and _digest(data) != reference:
            raise self.access.failure(f"the manifest of {reference} does not match its digest")
        return data

    def _url(self, path: str) -> str:
        host, _, name = f"{self.access.url[len('oci://') :].rstrip('/')}/{self.chart}".rstrip("/").partition(
            "/"
        )
        if not _NAME.fullmatch(name):
            raise self._absent(f"{name!r} is not the name of a repository; a tag goes in targetRevision")
        host = "registry-1.docker.io" if host == "docker.io" else host
        return f"{'http' if self.access.plain_http else 'https'}://{host}/v2/{name}/{path}"

    async def _get(self, url: str, get: _Get = _get_json) -> web.Reply:
        reply = await get(self.access, url, self._authorization)
        if reply.status != HTTPStatus.UNAUTHORIZED:
            return reply
        self._authorization = await self._answer(reply.headers.get("WWW-Authenticate", ""))
        return await get(self.access, url, self._authorization)

    def _content(self, reply: web.Reply) -> bytes:
        try:
            return reply.content(self.access)
        except InputError as error:
            raise (Absent(error.problems) if reply.status in _ABSENT else error) from None

    def _absent(self, message: str) -> Absent:
        return Absent(self.access.failure(message).problems)

    async def _answer(self, challenge: str) -> str:
        """The login itself, or a token that it buys from the service that the registry names."""
        if not challenge.lower().startswith("bearer ") or self.access.bearer_token:
            return self.access.authorization
        parameters = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = parameters.get("realm", "")
        if not realm.startswith(("https://", "http://") if self.access.plain_http else "https://"):
            raise self.access.failure("the registry's token service does not use HTTPS")
        query = urlencode({key: parameters[key] for key in ("service", "scope") if key in parameters})
        url = f"{realm}{'&' if '?' in realm else '?'}{query}"
        reply = await web.get(self.access, url, self.access.authorization, limit=limits.MIB)
        granted = self._json(self._content(reply))
        return f"Bearer {text(granted, 'token') or text(granted, 'access_token')}"

    def _json(self, data: bytes) -> Any:
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise self.access.failure("this is not an OCI registry: its answer is not JSON") from None


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
