"""The repo server's answers about one repository."""

import os
from dataclasses import dataclass
from typing import Any

from ebbtide.model.objects import Obj
from ebbtide.sources.files import refusal
from ebbtide.sources.remote.renderer import Freshness, Slots
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.sources.remote.repo_server.calls import Refused, call
from ebbtide.sources.remote.repo_server.complaints import fit_to_show
from ebbtide.sources.remote.repo_server.messages import DIRECTORIES, FILES, GENERATE, RESOLVE, Method
from ebbtide.sources.remote.repo_server.settings import ServerSettings
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.urls import shown

# After three failures the repo server repeats the last for an hour. Ebbtide's retries are soon three, and
# slow down by themselves.
_REMEMBERED_FAILURE = "Manifest generation error (cached)"


def cached_apart(request: Obj, name: str) -> Obj:
    """A source's name changes nothing that is rendered, but is part of the key of the repo server's cache."""
    return request | {"source": request["source"] | {"name": name}}


@dataclass(frozen=True, slots=True, repr=False)
class Client:
    server: RepoServerAddress
    slots: Slots
    settings: ServerSettings
    repository: Obj

    @property
    def name(self) -> str:
        return shown(self.repository["url"])

    @property
    def login(self) -> frozenset[tuple[str, Any]]:
        return frozenset(self.repository.items())

    async def version(self, source: Source) -> str:
        """A chart's version or an artifact's digest, for which the repository is always asked."""
        app = {"spec": {"source": {"repoURL": source.repo_url, "chart": source.chart}}}
        return str((await self._call(RESOLVE, {"app": app, "revision": source.target_revision})).revision)

    async def commit(self, revision: str, *, fresh: bool) -> str:
        """An abbreviation stays as it is. `fresh` has the repo server list the refs again.

        It renders nothing for a source that is only a ref, and this is the one call that uses its list.
        """
        source = {"repoURL": self.repository["url"], "ref": "ref"}
        fields = {
            "source": source,
            "hasMultipleSources": True,
            "revision": revision,
            "noRevisionCache": fresh,
        }
        return str((await self._call(GENERATE, fields)).revision)

    async def inspect(self, revision: str, freshness: Freshness, *, verify: bool) -> Any:
        """A response with the revision's commit and its signature, which only a render tells.

        The folder .git is in every checkout, and has no manifests and no file that overrides the source.
        """
        source = {"repoURL": self.repository["url"], "path": ".git", "directory": {}}
        fields = {"source": source, "revision": revision, "verifySignature": verify}
        return await self.generate(fields, freshness)

    async def generate(self, request: Obj, freshness: Freshness) -> Any:
        if freshness is Freshness.REPEAT:
            # Replacing the render that Argo CD compares with would have it roll generated passwords.
            request = cached_apart(request, "ebbtide-repeat")
        async with self.slots(self.repository["url"]):
            return await self._call(GENERATE, request | {"noCache": freshness is not Freshness.CACHED})

    async def checkout(self, method: Method, fields: Obj) -> Any:
        async with self.slots(self.repository["url"]):
            return await self._call(method, fields | {"submodules": self.settings.submodules})

    async def _call(self, method: Method, fields: Obj) -> Any:
        request = {"repository": self.repository, **fields}
        try:
            return await call(self.server, self.settings, method, request)
        except Refused as error:
            said = str(error)
        if _REMEMBERED_FAILURE in said and fields.get("noCache") is False:
            return await self._call(method, fields | {"noCache": True})
        raise refusal(await in_thread(fit_to_show, said, request), self.name)


@dataclass(frozen=True, slots=True)
class ServedTree:
    """One commit, as a git generator reads it."""

    client: Client
    commit: str

    @property
    def name(self) -> str:
        return self.client.name

    async def directories(self) -> list[str]:
        answer = await self.client.checkout(DIRECTORIES, {"revision": self.commit})
        return [os.fsdecode(path) for path in answer.paths]

    async def files(self, pattern: str, *, doublestar: bool) -> dict[str, bytes]:
        fields = {"revision": self.commit, "pattern": pattern, "doublestar": doublestar}
        answer = await self.client.checkout(FILES, fields)
        return {os.fsdecode(file.path): file.content for file in answer.files}
