"""Where GitHub and GitLab list a repository's pull requests, and in what form."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

import msgspec

from ebbtide.argo.sets.generators.paging import PAGE
from ebbtide.model.objects import Obj, text, texts
from ebbtide.sources.urls import host_of

GITHUB = "https://api.github.com"
GITLAB = "https://gitlab.com"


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


class GitHubPull(msgspec.Struct):
    number: int
    title: str
    head: _Tip
    base: _Tip
    labels: list[_Named]
    user: _Named | None = None

    def pull(self) -> Pull:
        author, labels = self.user.login if self.user else "", [label.name for label in self.labels]
        return Pull(self.number, self.title, author, self.head.ref, self.base.ref, self.head.sha, labels)


class GitLabPull(msgspec.Struct, rename={"number": "iid"}):
    number: int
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
        return Pull(self.number, self.title, author, *branches, self.sha or "", self.labels)


def github_address(fields: Obj) -> tuple[str, str]:
    """The API, and the list below it. An Enterprise Server may be named with or without /api/v3."""
    api = text(fields, "api").strip().rstrip("/") or GITHUB
    if not api.endswith("/api/v3") and ".api." not in f".{host_of(api)}":
        api += "/api/v3"
    owner, repo = (quote(text(fields, key).strip(), safe="") for key in ("owner", "repo"))
    return api, f"/repos/{owner}/{repo}/pulls?state=open&per_page={PAGE}"


def gitlab_address(fields: Obj) -> tuple[str, str]:
    api = text(fields, "api").strip().rstrip("/") or GITLAB
    query = {
        "state": text(fields, "pullRequestState").strip().lower(),
        "labels": ",".join(texts(fields, "labels")),
        "per_page": PAGE,
    }
    project = quote(text(fields, "project").strip(), safe="")
    given = urlencode({key: value for key, value in query.items() if value})
    return api.removesuffix("/api/v4") + "/api/v4", f"/projects/{project}/merge_requests?{given}"
