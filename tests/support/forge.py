"""A stand-in for GitHub's and GitLab's APIs of repositories, which answers as their manuals say."""

import hashlib
import json
import re
from base64 import urlsafe_b64decode
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.apis import reply
from support.sets import secret

TOKEN = "hunter2-token"


@cache
def _app_key():
    return rsa.generate_private_key(65537, 2048)


def app_secret(name, **fields):
    """The Secret of a GitHub App whose installation 9 the stand-in knows."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = _app_key().private_bytes(*form, serialization.NoEncryption()).decode()
    data = {"url": "http://127.0.0.1/team", "githubAppID": "4", "githubAppPrivateKey": key, **fields}
    return secret(name, data, {"argocd.argoproj.io/secret-type": "repo-creds"})


@dataclass
class Repo:
    name: str
    branches: dict = field(default_factory=lambda: {"main": ["README"]})  # The files of each.
    topics: tuple = ()
    group: str = "team"  # GitHub has only the repositories of "team".
    shared: bool = False

    @property
    def id(self):
        return int(self.sha("")[:7], 16)

    def sha(self, branch):
        return hashlib.sha1(f"{self.group}/{self.name}@{branch}".encode()).hexdigest()

    def files(self, ref):
        return next((files for name, files in self.branches.items() if ref in (name, self.sha(name))), ())

    def listed(self):
        """With the fields of both hosts."""
        ssh, https = (
            f"{at}{self.group}/{self.name}.git" for at in ("git@example.com:", "https://example.com/")
        )
        default = next(iter(self.branches), "main")
        return (
            {"id": self.id, "name": self.name, "default_branch": default, "topics": self.topics}
            | {"owner": {"login": "Team"}, "ssh_url": ssh, "clone_url": https, "path": self.name}
            | {"namespace": {"full_path": self.group}, "ssh_url_to_repo": ssh, "http_url_to_repo": https}
        )

    def branch(self, name, sha_field):
        return {"name": name, "commit": {sha_field: self.sha(name)}}


@dataclass
class Forge:
    """Give it to `support.apis.api`."""

    repos: list
    old_gitlab: bool = False

    def __call__(self, request):
        host, _, path = request.raw_path.partition("?")[0].removeprefix("/api/").partition("/")
        if re.fullmatch(r"app/.*|.*/installation", path):
            return _as_app(request, path)
        if TOKEN not in request.headers.get("Authorization", "") + request.headers.get("Private-Token", ""):
            return reply({"message": "Bad credentials"}, 401)
        found = (self._github if host == "v3" else self._gitlab)(path, request.query)
        if found is None:
            return reply({"message": "Not Found"}, 404)
        found, headers = _page(request, found, host) if isinstance(found, list) else (found, {})
        tag = f'"{hashlib.sha1(json.dumps(found).encode()).hexdigest()}"'
        return reply(found, 304 if request.headers.get("If-None-Match") == tag else 200, ETag=tag, **headers)

    def _github(self, path, query):
        own = {repo.name: repo for repo in self.repos if repo.group == "team"}
        match list(map(unquote, path.split("/"))):
            case ["orgs", "team", "repos"]:
                return [repo.listed() for repo in own.values()]
            case ["repos", _, name, "branches", *branch] if name in own:
                return _branches(own[name], "/".join(branch), "sha")
            case ["repos", _, name, "contents", *parts] if name in own:
                files, wanted = own[name].files(query["ref"]), "/".join(parts)
                return {"type": "file"} if wanted in files else _within(files, wanted) or None
            case ["repos", _, name, "pulls"] if name in own:
                return []

    def _gitlab(self, path, query):
        def in_group(repo):
            below = repo.group.startswith("team/") and query["include_subgroups"] == "true"
            return repo.group == "team" or below or (repo.shared and query["with_shared"] == "true")

        known = {key: repo for repo in self.repos for key in (str(repo.id), f"{repo.group}/{repo.name}")}
        match list(map(unquote, path.split("/"))):
            case ["groups", "team", "projects"]:
                topic = query.get("topic", "")
                return [
                    each.listed() for each in self.repos if in_group(each) and topic in ("", *each.topics)
                ]
            case ["projects", key] if key in known:
                return known[key].listed()
            case ["projects", key, "merge_requests"] if key in known:
                branches = {"source_branch": known[key].name, "target_branch": "main"}
                return [{"id": 1, "iid": 1, "title": "", "labels": [], "author": {}, **branches}]
            case ["projects", key, "repository", "branches", *branch] if key in known and len(branch) < 2:
                return _branches(known[key], "".join(branch), "id")
            case ["projects", key, "repository", "files", name] if key in known:
                return {"file_path": name} if name in known[key].files(query["ref"]) else None
            case ["projects", key, "repository", "tree"] if key in known:
                return _within(known[key].files(query["ref"]), query["path"]) or (
                    [] if self.old_gitlab else None
                )


def _branches(repo, name, sha_field):
    if not name:
        return [repo.branch(each, sha_field) for each in repo.branches]
    return repo.branch(name, sha_field) if name in repo.branches else None


def _within(files, folder):
    return [{"path": each} for each in files if each.startswith(f"{folder}/")]


def _page(request, items, host):
    page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 20)), 100)
    pages = -(-len(items) // size)
    link = {"Link": f'<{request.url.update_query(page=page + 1)}>; rel="next"'} if page < pages else {}
    counts = {"X-Page": page, "X-Next-Page": page + 1 if link else "", "X-Total-Pages": pages}
    headers = link if host == "v3" else link | counts | {"X-Total": len(items)}
    return items[(page - 1) * size : page * size], headers


def _as_app(request, path):
    signed, _, signature = request.headers["Authorization"].removeprefix("Bearer ").rpartition(".")
    key = _app_key().public_key()
    key.verify(urlsafe_b64decode(f"{signature}=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    claims = json.loads(urlsafe_b64decode(signed.partition(".")[2] + "=="))
    assert claims["iss"] == "4" and claims["exp"] - claims["iat"] <= 600
    if (request.method, path) == ("POST", "app/installations/9/access_tokens"):
        return reply({"token": TOKEN, "expires_at": "2100-01-01T00:00:00Z"}, 201)
    if path == "app/installations":
        return reply([{"id": 9, "account": {"login": "Team"}}])
    return reply({"id": 9}) if path.split("/")[1] == "team" else reply({}, 404)


def organization():
    return [
        Repo("web", {"main": ["deploy/app.yaml", "a b/c#d"], "fix/Login_#1": ["README"]}, ("prod", "go")),
        Repo("Api.v2", {"release/1.0": ["deploy/app.yaml", "skip"], "next": ["deploy"]}, ("dev",)),
        Repo("docs"),
        Repo("empty", {}),
        Repo("inner", topics=("prod",), group="team/sub"),
        Repo("lent", group="others", shared=True),
    ]
