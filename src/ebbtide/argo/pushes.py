"""Webhooks from GitHub, GitLab and Gitea. An event only prompts a fetch: nothing in it is deployed."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

import msgspec

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, text
from ebbtide.sources.urls import host_and_path

_GITHUB_SECRET, _GOGS_SECRET = "webhook.github.secret", "webhook.gogs.secret"
_GITHUB_URLS = ("repository.html_url", "repository.clone_url", "repository.ssh_url")
_GITLAB_URLS = ("project.web_url", "project.git_http_url", "project.git_ssh_url")
_OTHER_SECRET = re.compile(r"\$[a-z0-9.-]+:[\w.-]+")
_VERSION_RANGE = re.compile(r".*[*<>=~^|, ].*|v?([0-9]+|x)(\.([0-9]+|x)){0,2}", re.IGNORECASE)


class Rejected(EbbtideError):
    """The request does not prove who sent it, or cannot be read."""


@dataclass(frozen=True, slots=True)
class Push:
    places: frozenset[str]  # The repository, as `host/path`.
    ref: str
    default_branch: str

    def concerns(self, source: Obj) -> bool:
        """Whether the source may now resolve to another commit."""
        # Both hosts also take SSH on port 443, under another name.
        where = host_and_path(text(source, "repoURL"))
        if text(source, "chart") or not {where, re.sub(r"^(alt)?ssh\.", "", where)} & self.places:
            return False
        revision = text(source, "targetRevision").strip()
        if revision in ("", "HEAD"):
            return not self.default_branch or self.ref == f"refs/heads/{self.default_branch}"
        if self.ref in (prefix + revision for prefix in ("", "refs/", "refs/heads/", "refs/tags/")):
            return True
        prefix = text(source, "tagPrefix")
        return self.ref.startswith(f"refs/tags/{prefix}") and bool(
            prefix or _VERSION_RANGE.fullmatch(revision)
        )


@dataclass(frozen=True, slots=True)
class PullChange:
    """Something happened to a pull or merge request."""

    host: str  # "github", "gitlab" or "gitea"
    names: frozenset[str]  # The repository's path in lower case, and on GitLab its number too.


Event = Push | PullChange


def event_of(headers: Mapping[str, str], body: bytes, secret: Mapping[str, str]) -> Event | None:
    """What a webhook tells of, or None for another kind of event. The sender is checked first."""
    header = {name.lower(): value.strip() for name, value in headers.items()}
    if event := header.get("x-github-event"):
        # Gitea sends GitHub's headers too. Argo CD checks it against Gogs' secret for Applications, and
        # against GitHub's for sets.
        host = "gitea" if "x-gitea-event" in header else "github"
        keys = [
            key for key in (_GOGS_SECRET, _GITHUB_SECRET) if host == "gitea" and secret.get(key, "").strip()
        ]
        digests = (hmac.digest(_shared(secret, key), body, "sha256") for key in keys or [_GITHUB_SECRET])
        _verify(header, "X-Hub-Signature-256", *(f"sha256={each.hex()}".encode() for each in digests))
        if event == "pull_request":
            return _pull_change(host, _payload(body), "repository.full_name")
        if event != "push":
            return None
        return _push(_payload(body), _GITHUB_URLS, "repository.default_branch")
    if event := header.get("x-gitlab-event"):
        _verify(header, "X-Gitlab-Token", _shared(secret, "webhook.gitlab.secret"))
        if event not in ("Push Hook", "Tag Push Hook", "Merge Request Hook", "System Hook"):
            return None
        payload = _payload(body)
        if event == "Merge Request Hook" or text(payload, "object_kind") == "merge_request":
            return _pull_change("gitlab", payload, "project.path_with_namespace", "project.id")
        if event == "System Hook" and text(payload, "event_name") not in ("push", "tag_push"):
            return None
        return _push(payload, _GITLAB_URLS, "project.default_branch")
    raise Rejected("the request has neither an X-GitHub-Event nor an X-Gitlab-Event header")


def _shared(secret: Mapping[str, str], key: str) -> bytes:
    value = secret.get(key, "").strip()
    if value.startswith("$") and value[1:] in secret:
        value = secret[value[1:]].strip()
    if _OTHER_SECRET.fullmatch(value):  # A reference taken as written would be a guessable password.
        raise Rejected(
            f"{key} refers to another Secret, which is not supported; put the value in argocd-secret"
        )
    if not value:
        raise Rejected(f"argocd-secret has no {key}, so the sender cannot be checked")
    return value.encode(errors="replace")


def _verify(header: Mapping[str, str], name: str, *expected: bytes) -> None:
    if not (given := header.get(name.lower())):
        raise Rejected(f"the request has no {name} header; give the webhook its secret")
    if not any(hmac.compare_digest(given.encode(errors="backslashreplace"), each) for each in expected):
        raise Rejected(f"the {name} header does not agree with argocd-secret")


def _payload(body: bytes) -> Any:
    try:
        if body.startswith(b"payload="):  # GitHub's default content type is a form.
            return msgspec.json.decode(parse_qs(body.decode(), keep_blank_values=True)["payload"][0])
        return msgspec.json.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Rejected("the body is not JSON") from None


def _pull_change(host: str, payload: Any, *fields: str) -> PullChange | None:
    names = frozenset(str(name).lower() for field in fields if (name := dig(payload, field)))
    return PullChange(host, names) if names else None


def _push(payload: Any, url_fields: tuple[str, ...], default_branch: str) -> Push:
    places = frozenset(host_and_path(url) for field in url_fields if (url := text(payload, field)))
    if not (places and text(payload, "ref")):
        raise Rejected("the push names no repository or no ref")
    return Push(places, text(payload, "ref"), text(payload, default_branch))
