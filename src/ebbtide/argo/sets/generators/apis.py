"""Asking an HTTP API with a token that goes to no other host."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import TypeVar

import msgspec
from yarl import URL

from ebbtide.argo.application import key_of
from ebbtide.argo.sets.generators.base import Job
from ebbtide.argo.values import secret_fields
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref
from ebbtide.model.version import VERSION
from ebbtide.sources.limits import MIB
from ebbtide.sources.remote import web
from ebbtide.sources.remote.access import WEB, Access, check_address
from ebbtide.sources.urls import host_of, scheme_of, shown, split_login

T = TypeVar("T")

LARGEST_REPLY = 16 * MIB
SECONDS = 30
HEADERS = {"Accept": "application/json", "User-Agent": f"ebbtide/{VERSION}"}

_MOST_REDIRECTS = 5


async def token_in(
    job: Job, ref: Ref, key: str, forbids: Callable[[Obj], str] = lambda _: "", *, may_be_empty: bool = False
) -> str:
    name = key_of(ref.namespace, ref.name, job.surroundings.namespace)
    if (secret := await job.surroundings.read(ref)) is None:
        raise EbbtideError(f"there is no Secret {name} to take the token from")
    if reason := forbids(secret):
        raise EbbtideError(reason)
    token = secret_fields(secret).get(key)
    if token is None or not (token.strip() or may_be_empty):
        raise EbbtideError(f"the Secret {name} has no {key}")
    return checked_token(token, f"{key} in the Secret {name}")


def checked_token(token: str, where: str) -> str:
    if not (token.strip().isascii() and token.strip().isprintable()):
        raise EbbtideError(f"{where} is not a token: it must be one line of ASCII")
    return token.strip()


def access_to(job: Job, url: str, token: str, *, authorities: str = "", insecure: bool = False) -> Access:
    check_address(url, WEB, allow_local=False)
    if split_login(url)[0] != url or "?" in url or "#" in url:
        raise EbbtideError(f"{shown(url)}: the address of an API cannot hold a login, a ? or a #")
    return Access(
        url.rstrip("/"),
        bearer_token=token,
        authorities=authorities or job.surroundings.config("argocd-tls-certs-cm").get(host_of(url), ""),
        insecure=insecure,
        plain_http=scheme_of(url) == "http",
        name=host_of(url),
    )


async def ask(
    access: Access, url: str, headers: Mapping[str, str], body: bytes | None = None, seconds: float = SECONDS
) -> web.Reply:
    """Redirects are followed within the host. Elsewhere, with no token, the answer might be a smaller one."""
    for _ in range(_MOST_REDIRECTS):
        if not web.same_origin(url, access.url):
            raise access.failure(f"it leads on to {shown(url)}, which is another host")
        reply = await web.ask(access, url, headers, body=body, limit=LARGEST_REPLY, seconds=seconds)
        if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
            return reply
        try:
            url = str(URL(url).join(URL(reply.headers["Location"])))
        except ValueError:
            break
    raise access.failure("it redirects without end, or to what is not an address")


def decoded(access: Access, reply: web.Reply, shape: type[T]) -> T:
    """The JSON of a successful reply. Its text is never quoted, as it may hold secrets."""
    if reply.status == HTTPStatus.NOT_FOUND:
        raise access.failure(f"{shown(reply.url)} was not found, or the token may not see it")
    try:
        return msgspec.json.decode(reply.content(access), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        reason = str(error) if isinstance(error, msgspec.ValidationError) else "it is not JSON"
        raise access.failure(f"{shown(reply.url)} gave an answer that cannot be used: {reason}") from None
