"""Reading from a provider's API: the whole of each list, within the rate limits."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, TypeVar

from yarl import URL

from ebbtide.argo.sets.generators import apis
from ebbtide.argo.sets.generators.answers import Account, Answers
from ebbtide.model.errors import EbbtideError
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import Work, in_thread
from ebbtide.sources.remote.web import Reply

T = TypeVar("T")

PAGE = 100  # The most that GitHub and GitLab give. Gitea cuts it down to its own limit, by default 50.
MOST_PAGES = 100

_READINGS = 4
_TRIES = 3
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 3600  # GitHub counts by the hour. A GitLab that counts over longer refuses again.
_MOST_TAGS = 20_000
_GITEAS_TOTAL = "X-Total-Count"


class Missing(EbbtideError):
    """What was asked for was not found. A later page that is not found is another error."""


@dataclass(frozen=True, slots=True, repr=False)
class Api:
    """A rate limit's pause of up to `patience` seconds is waited out, and a longer one is an error."""

    answers: Answers
    access: Access
    patience: float = 0

    async def remembered(self, key: Hashable, max_age: float, request: Work[T]) -> T:
        found: T = await self.answers.known.get((self.access, key), self.access.url, max_age, request)
        return found

    async def one(self, path: str, shape: Any) -> Any:
        account, url = self.answers.account(self.access), self.access.url + path
        async with account.lock:
            reply, found = await self._first(account, url, shape)
            if reply.status == HTTPStatus.OK:
                _keep(account, url, reply, found)
            return found

    async def whole(self, path: str, shape: type[list[Any]], *, counts_hidden: bool = False) -> list[Any]:
        """An item that leaves between two pages hides another, so pages count only once read alike.

        `shape` is that of one page: a list of structs, each with a `key` of its own. With `counts_hidden`,
        the host's pages and total include items that it then leaves out, because the token may not see them.
        """
        account, before = self.answers.account(self.access), None
        async with account.lock:
            for _ in range(_READINGS):
                items, pages, total = await self._reading(
                    account, self.access.url + path, shape, counts_hidden
                )
                if len(items) >= total and (pages == 1 or items.keys() == before):
                    return list(items.values())
                before = items.keys()
        raise self.access.failure("the list is cut short, or keeps changing")

    async def _reading(
        self, account: Account, url: str, shape: type[list[Any]], counts_hidden: bool
    ) -> tuple[dict[Hashable, Any], int, int]:
        """The items, the number of pages, and the number of items that there should be."""
        reply, page = await self._first(account, url, shape)
        items = {item.key: item for item in page}
        if reply.status == HTTPStatus.NOT_MODIFIED:
            return items, 1, 0
        for count in range(1, MOST_PAGES + 1):
            total = 0 if counts_hidden else _number(reply.headers, "X-Total", _GITEAS_TOTAL) or 0
            if not (following := _following(reply, count, bool(page) and len(items) < total)):
                # A page with room to spare is the whole list, so its tag stands for all of it.
                if count == 1 and total <= len(page) < PAGE and _GITEAS_TOTAL not in reply.headers:
                    _keep(account, url, reply, page)
                return items, count, total
            reply = await self._ask(account, following, {})
            page = await in_thread(apis.decoded, self.access, reply, shape)
            items |= {item.key: item for item in page}
        raise self.access.failure(f"the list has more than {MOST_PAGES} pages")

    async def _first(self, account: Account, url: str, shape: Any) -> tuple[Reply, Any]:
        """GitHub does not count an answer of "not modified" against the rate limit."""
        tag, known = account.tagged.get(url, ("", None))
        reply = await self._ask(account, url, {"If-None-Match": tag} if tag else {})
        account.tagged.pop(url, None)
        if tag and reply.status == HTTPStatus.NOT_MODIFIED:
            account.tagged[url] = (tag, known)
            return reply, known
        if reply.status == HTTPStatus.NOT_FOUND:
            raise Missing(f"{URL(url).with_query(None)} was not found, or the token may not see it")
        return reply, await in_thread(apis.decoded, self.access, reply, shape)

    async def _ask(self, account: Account, url: str, headers: dict[str, str]) -> Reply:
        for _ in range(_TRIES):
            if (pause := account.paused_until - self.answers.clock()) > self.patience:
                break
            if pause > 0:
                await self.answers.sleep(pause)
            reply = await apis.ask(self.access, url, apis.HEADERS | headers)
            if reply.headers.get("X-GitHub-SSO", "").startswith("partial-results"):
                raise self.access.failure("the answer is partial; authorize the token for single sign-on")
            if not _note_limits(account, reply, self.answers.clock()):
                return reply
        until = datetime.fromtimestamp(account.paused_until, UTC)
        advice = "" if self.access.bearer_token else "; with a tokenRef the limit is higher"
        raise self.access.failure(f"the rate limit is used up until {until:%H:%M:%S} UTC{advice}")


def _keep(account: Account, url: str, reply: Reply, value: Any) -> None:
    if tag := reply.headers.get("ETag"):
        account.tagged[url] = (tag, value)
        if len(account.tagged) > _MOST_TAGS:
            del account.tagged[next(iter(account.tagged))]


def _following(reply: Reply, count: int, lacking: bool) -> str:
    """The links of GitLab and Gitea name their public address, which need not be the one that is asked."""
    if _GITEAS_TOTAL in reply.headers:  # Some of Gitea's lists have a total, and no links.
        page = count + 1 if reply.next_page or lacking else None
    elif not (page := _number(reply.headers, "X-Next-Page")):
        return reply.next_page
    return str(URL(reply.url).update_query(page=page)) if page else ""


def _note_limits(account: Account, reply: Reply, now: float) -> bool:
    """Whether the request was refused for its rate. The last one allowed also begins a pause."""
    headers = reply.headers
    wait = _number(headers, "Retry-After")
    spent = _number(headers, "X-RateLimit-Remaining", "RateLimit-Remaining") == 0
    reset = _number(headers, "X-RateLimit-Reset", "RateLimit-Reset") if spent else None
    refused = reply.status == HTTPStatus.TOO_MANY_REQUESTS or (
        reply.status == HTTPStatus.FORBIDDEN
        and (spent or wait is not None or b"rate limit" in reply.body.lower())
    )
    account.refusals = account.refusals + 1 if refused else 0
    pause = max(wait or 0, (reset or now) - now)
    if refused and pause <= 0:
        pause = _FIRST_PAUSE * 2 ** min(account.refusals - 1, 10)
    account.paused_until = now + min(pause, _LONGEST_PAUSE)
    return refused


def _number(headers: Mapping[str, str], *names: str) -> int | None:
    values = (headers.get(name, "").strip() for name in names)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 16), None)
