"""Repository addresses: telling them apart, comparing them, and showing them without their passwords."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_SCP = re.compile(r"(\w[\w.+-]*@\w[\w.-]*|\w[\w-]*(?:\.[\w-]+)+):(?!:|//)(.+)")
_SCP_WITH_USER = re.compile(r"([^/:@]*@[^/:@]+):/*")
_HOST_AND_PATH = re.compile(r"(?:[a-z+]+://)?(?:[^/]*@)?(\[[^\]]*\]|[^/:]*)(?::[0-9]*)?(.*)", re.DOTALL)
_LOGIN = re.compile(r"(?<=://)([^/\s]*)@")
_HOST = re.compile(r"(?:[^/]*://)?(?:[^/]*@)?(\[[^]]*\]|[^/:?#]*)")
_REPOSITORY = re.compile(r"(.*?/_git/[^/]+|.*?(?=//)|.*?\.git(?=/|$))/*(.*)")
_SERVER = re.compile(r"[a-z]+://[^/]+/|[^/:]+:(?!//)")


def scheme_of(url: str) -> str:
    """The scheme in lower case: "ssh" for user@host:path, and empty where there is none."""
    if scheme := _SCHEME.match(url):
        return scheme[1].lower()
    return "ssh" if _SCP.fullmatch(url) else ""


def host_of(url: str) -> str:
    host = _HOST.match(url)
    return host[1].strip("[]").lower() if host else ""


def same_server(one: str, other: str) -> bool:
    """Whether two addresses are spelt alike up to their paths, so that one's login is safe with the other."""
    first, second = (_SERVER.match(url.lower()) for url in (one, other))
    return bool(first and second and first[0] == second[0])


def split_login(url: str) -> tuple[str, str, str]:
    """The address without a login, then the user and the password. An SSH address keeps its user."""
    if not (login := _LOGIN.search(url)):
        return url, "", ""
    user, _, password = login[1].partition(":")
    kept = f"{user}@" if scheme_of(url) == "ssh" else ""
    return url[: login.start()] + kept + url[login.end() :], unquote(user), unquote(password)


def shown(url: str) -> str:
    """Without the login and the query, either of which may hold a token."""
    scheme, separator, rest = split_login(url)[0].partition("?")[0].rpartition("://")
    # A password with a slash in it, or with no scheme before it.
    if re.match(r"[^/@]*:(?!\d+/)[^@]*@", rest):
        rest = rest.rpartition("@")[2]
    return "".join(c if c.isprintable() else "?" for c in scheme + separator + rest)


def spelt_alike(url: str) -> str:
    """In lower case, with both spellings of an SSH address as `user@host/path`."""
    url = url.strip().lower()
    if scp := _SCP_WITH_USER.match(url):  # host:port, with no user, may be a registry.
        return f"{scp[1]}/{url[scp.end() :]}"
    return url.removeprefix("ssh://")


def normalise_url(url: str, *, keep_login: bool = False) -> str:
    """As Argo CD compares addresses: spelt alike, and without a final `.git` or slash."""
    return spelt_alike(url if keep_login else split_login(url.strip())[0]).rstrip("/").removesuffix(".git")


def repository_key(url: str, *, keep_login: bool = False) -> str:
    """The normalised address, in which a registry is the same with and without `oci://`."""
    return normalise_url(url, keep_login=keep_login).removeprefix("oci://")


def host_and_path(url: str) -> str:
    """`host/path`: the repository, by whichever scheme, user and port it is reached."""
    parts = _HOST_AND_PATH.fullmatch(spelt_alike(url))
    host, path = parts.groups() if parts else ("", "")
    return normalise_url(host.rstrip(".") + re.sub("/+", "/", unquote(path)))


def is_misleading(url: str) -> bool:
    """Whether the address may lead elsewhere than it reads, so that no pattern or prefix can vouch for it."""
    url = url.strip()
    return bool(re.search(r"[?#\\\x00-\x1f]", url) or {".", ".."} & set(re.split("[/:]", unquote(url))))


@dataclass(frozen=True, slots=True)
class GitFolder:
    """A folder in a repository, as Kustomize spells it: REPOSITORY//PATH?ref=REVISION."""

    url: str
    path: str
    revision: str
    options: tuple[str, ...]  # The names of the query's other parameters.
    marked: bool  # Whether the spelling leaves no doubt that git is meant.

    @classmethod
    def parse(cls, address: str) -> "GitFolder":
        address, _, query = address.partition("?")
        options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
        revision = options.get("ref") or options.get("version") or ""
        others = tuple(name for name in options if name not in ("ref", "version"))
        start = re.match(r"[^/]*://[^/]*/?|[^/:]*[:/]/?|", address)
        assert start
        host, rest = start[0], address[start.end() :]
        if parts := _REPOSITORY.fullmatch(rest):
            return cls(host + parts[1], parts[2], revision, others, marked=True)
        segments = rest.split("/")
        marked = bool(revision) or scheme_of(address) not in ("http", "https")
        length = len(segments) if scheme_of(address) == "file" else 2  # Owner and name.
        return cls(host + "/".join(segments[:length]), "/".join(segments[length:]), revision, others, marked)
