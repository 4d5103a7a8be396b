"""How each provider lists an organization's repositories, their branches, and the paths in them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from ebbtide.argo.sets.generators.hosts import segment
from ebbtide.argo.sets.generators.paging import PAGE, Api, Missing
from ebbtide.model.objects import Obj, text


@dataclass(frozen=True, slots=True)
class Repository:
    id: int
    organization: str
    name: str
    ssh_url: str
    https_url: str
    default_branch: str  # Empty if the repository is known to have no branch.
    labels: tuple[str, ...]


class Branch(NamedTuple):
    name: str
    sha: str


class _Commit(msgspec.Struct):
    sha: str = ""  # GitHub's name for what the others call `id`.
    id: str = ""


class _Branch(msgspec.Struct, rename={"key": "name"}):
    key: str
    commit: _Commit

    def branch(self) -> Branch:
        return Branch(self.key, self.commit.sha or self.commit.id)


class _Entry(msgspec.Struct):
    """A file or folder, of which only the existence matters."""


class _Owner(msgspec.Struct):
    login: str = ""
    full_path: str = ""


@dataclass(frozen=True, repr=False)
class Provider(ABC):
    """`host` is the generator's fields for the provider."""

    api: Api
    host: Obj

    _page_size = f"per_page={PAGE}"
    _may_lack_branches = True

    @abstractmethod
    async def repositories(self, max_age: float) -> list[Repository]: ...

    async def labelled(self, repository: Repository) -> Repository:
        """With its labels, where the list leaves them out."""
        return repository

    async def branches(self, repository: Repository) -> list[Branch]:
        """The default branch, or with `allBranches`, each. An empty repository has none."""
        if not repository.default_branch:
            return []
        try:
            if not self.host.get("allBranches"):
                return [await self.branch(repository, repository.default_branch)]
            path = f"{self._home(repository)}/branches?{self._page_size}"
            return [each.branch() for each in await self.api.whole(path, list[_Branch])]
        except Missing:
            if not self._may_lack_branches:
                raise
            return []

    async def branch(self, repository: Repository, name: str) -> Branch:
        path = f"{self._home(repository)}/branches/{quote(name, safe='')}"
        found: _Branch = await self.api.one(path, _Branch)
        return found.branch()

    async def has_path(self, repository: Repository, sha: str, path: str) -> bool:
        contents = f"{self._home(repository)}/contents/{quote(path)}?{urlencode({'ref': sha})}"
        return await self._found(contents) is not None

    async def _found(self, path: str) -> Any:
        try:
            return await self.api.one(path, _Entry | list[_Entry])
        except Missing:
            return None

    def _home(self, repository: Repository) -> str:
        return f"/repos/{segment(repository.organization)}/{segment(repository.name)}"


class _OnGitHub(msgspec.Struct, rename={"key": "id"}):
    key: int
    name: str
    owner: _Owner
    ssh_url: str
    clone_url: str
    default_branch: str
    topics: tuple[str, ...] | None = None

    def repository(self) -> Repository:
        urls = self.ssh_url, self.clone_url
        return Repository(
            self.key, self.owner.login, self.name, *urls, self.default_branch, self.topics or ()
        )


class GitHub(Provider):
    async def repositories(self, max_age: float) -> list[Repository]:
        path = f"/orgs/{segment(self.host['organization'])}/repos?{self._page_size}"
        found = await self.api.remembered(path, max_age, lambda: self.api.whole(path, list[_OnGitHub]))
        return [each.repository() for each in found]


class _OnGitLab(msgspec.Struct, rename={"key": "id"}):
    key: int
    path: str
    namespace: _Owner
    ssh_url_to_repo: str
    http_url_to_repo: str
    default_branch: str | None = None
    topics: tuple[str, ...] | None = None
    tag_list: tuple[str, ...] | None = None  # What older releases call topics.

    def repository(self) -> Repository:
        urls, labels = (self.ssh_url_to_repo, self.http_url_to_repo), self.topics or self.tag_list or ()
        return Repository(
            self.key, self.namespace.full_path, self.path, *urls, self.default_branch or "", labels
        )


class GitLab(Provider):
    async def repositories(self, max_age: float) -> list[Repository]:
        query = {
            "include_subgroups": "true" if self.host.get("includeSubgroups") else "false",
            "with_shared": "false" if self.host.get("includeSharedProjects") is False else "true",
            **({"topic": topic} if (topic := text(self.host, "topic").strip()) else {}),
        }
        path = f"/groups/{segment(self.host['group'])}/projects?{urlencode(query)}&{self._page_size}"
        found = await self.api.remembered(path, max_age, lambda: self.api.whole(path, list[_OnGitLab]))
        return [each.repository() for each in found]

    async def has_path(self, repository: Repository, sha: str, path: str) -> bool:
        """For a folder that is not there, GitLab before 17.7 gives an empty list, and not a 404."""
        home = self._home(repository)
        if await self._found(f"{home}/files/{quote(path, safe='')}?{urlencode({'ref': sha})}") is not None:
            return True
        return bool(await self._found(f"{home}/tree?{urlencode({'path': path, 'ref': sha, 'per_page': 1})}"))

    def _home(self, repository: Repository) -> str:
        return f"/projects/{repository.id}/repository"


class _OnGitea(msgspec.Struct, rename={"key": "id"}):
    key: int
    name: str
    ssh_url: str
    html_url: str
    default_branch: str
    empty: bool = False

    def repository(self, owner: str) -> Repository:
        """As in Argo CD, the page's address serves for cloning, and the labels are those of issues."""
        default = "" if self.empty else self.default_branch
        return Repository(self.key, owner, self.name, self.ssh_url, self.html_url, default, ())


class _Label(msgspec.Struct, rename={"key": "id"}):
    key: int
    name: str


class Gitea(Provider):
    _page_size = f"limit={PAGE}"
    _may_lack_branches = False  # Gitea's list says which repositories are empty, so a 404 is a failure.

    async def repositories(self, max_age: float) -> list[Repository]:
        owner = self.host["owner"].strip()
        path = f"/orgs/{segment(owner)}/repos?{self._page_size}"
        found = await self.api.remembered(
            path, max_age, lambda: self.api.whole(path, list[_OnGitea], counts_hidden=True)
        )
        return [each.repository(owner) for each in found]

    async def labelled(self, repository: Repository) -> Repository:
        found = await self.api.whole(f"{self._home(repository)}/labels?{self._page_size}", list[_Label])
        return replace(repository, labels=tuple(each.name for each in found))


PROVIDERS: dict[str, type[Provider]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
