"""Where each provider lists a repository's pull requests, and in what form."""

from dataclasses import dataclass
from urllib.parse import urlencode

import msgspec

from ebbtide.argo.sets.generators.hosts import segment
from ebbtide.argo.sets.generators.paging import PAGE, Api
from ebbtide.model.objects import Obj, text, texts


@dataclass(frozen=True, slots=True)
class Pull:
    number: int
    title: str
    author: str
    branch: str
    target_branch: str
    head_sha: str
    labels: list[str]


class _Named(msgspec.Struct):
    name: str = ""
    login: str = ""
    username: str = ""


class _Tip(msgspec.Struct):
    ref: str
    sha: str = ""


class _GitHubPull(msgspec.Struct, rename={"key": "number"}):
    """Gitea's has the same form."""

    key: int
    title: str
    head: _Tip
    base: _Tip
    labels: list[_Named] | None
    user: _Named | None = None

    def pull(self) -> Pull:
        author, labels = self.user.login if self.user else "", [label.name for label in self.labels or ()]
        return Pull(self.key, self.title, author, self.head.ref, self.base.ref, self.head.sha, labels)


class _GitLabPull(msgspec.Struct, rename={"key": "iid"}):
    key: int
    title: str
    source_branch: str
    target_branch: str
    labels: list[str]
    sha: str | None = None
    author: _Named | None = None

    def pull(self) -> Pull:
        author, branches = (
            self.author.username if self.author else "",
            (self.source_branch, self.target_branch),
        )
        return Pull(self.key, self.title, author, *branches, self.sha or "", self.labels)


async def pulls_of(provider: str, host: Obj, api: Api, max_age: float) -> list[Pull]:
    if provider == "gitlab":
        state, labels = text(host, "pullRequestState").strip().lower(), ",".join(texts(host, "labels"))
        query = {"state": state, "labels": labels, "per_page": PAGE}
        given = urlencode({key: value for key, value in query.items() if value})
        path = f"/projects/{segment(host['project'])}/merge_requests?{given}"
        found = await api.remembered(path, max_age, lambda: api.whole(path, list[_GitLabPull]))
    else:
        size = "limit" if provider == "gitea" else "per_page"
        path = f"/repos/{segment(host['owner'])}/{segment(host['repo'])}/pulls?state=open&{size}={PAGE}"
        found = await api.remembered(path, max_age, lambda: api.whole(path, list[_GitHubPull]))
    return [each.pull() for each in found]
