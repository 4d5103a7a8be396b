"""Reading the whole of a list from GitHub's or GitLab's API, within their rate limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from yarl import URL

from ebbtide.argo.sets.generators import apis
from ebbtide.argo.sets.generators.answers import Account, Answers
from ebbtide.model.errors import EbbtideError
from ebbtide.model.version import VERSION
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.web import Reply

PAGE = 100  # The most that either host gives.
MOST_PAGES = 100

_READINGS = 4
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 3600  # GitHub counts by the hour. A GitLab that counts over longer refuses again.
_MOST_TAGS = 1000
_HEADERS = {"Accept": "application/json", "User-Agent": f"ebbtide/{VERSION}"}


class Missing(EbbtideError):
    """The list itself was not found."""


@dataclass(frozen=True, slots=True, repr=False)
class Pages:
    """`shape` is that of one page: a list of structs, each with a `number` of its own."""

    answers: Answers
    access: Access
    url: str
    shape: type[list[Any]]

    async def whole(self) -> list[Any]:
        """An item that leaves between two pages hides another, so pages count only once read alike."""
        account = self.answers.account(self.access)
        before = None
        async with account.lock:
            for _ in range(_READINGS):
                items, pages, total = await self._reading(account)
                if len(items) >= total and (pages == 1 or items.keys() == before):
                    return list(items.values())
                before = items.keys()
        raise self.access.failure("the list is cut short, or keeps changing")

    async def _reading(self, account: Account) -> tuple[dict[int, Any], int, int]:
        """The items, the number of pages, and the number of items that the host says there are."""
        items: dict[int, Any] = {}
        url = self.url
        for count in range(1, MOST_PAGES + 1):
            tag, known = account.tagged.get(url, ("", {}))
            reply = await self._ask(account, url, {"If-None-Match": tag} if tag else {})
            if tag and reply.status == HTTPStatus.NOT_MODIFIED:
                return known, 1, 0
            if count == 1 and reply.status == HTTPStatus.NOT_FOUND:
                raise Missing(f"{URL(url).with_query(None)} was not found, or the token may not see it")
            page = await in_thread(apis.decoded, self.access, reply, self.shape)
            items |= {item.number: item for item in page}
            if not (url := _following(reply)):
                total = _number(reply.headers, "X-Total") or 0
                account.tagged.pop(self.url, None)
                # A page with room to spare is the whole list, so its tag stands for all of it.
                if count == 1 and total <= len(page) < PAGE and len(account.tagged) < _MOST_TAGS:
                    account.tagged[self.url] = (reply.headers.get("ETag", ""), items)
                return items, count, total
        raise self.access.failure(f"the list has more than {MOST_PAGES} pages")

    async def _ask(self, account: Account, url: str, headers: dict[str, str]) -> Reply:
        if self.answers.clock() >= account.paused_until:
            reply = await apis.ask(self.access, url, _HEADERS | headers)
            if not _note_limits(account, reply, self.answers.clock()):
                return reply
        until = datetime.fromtimestamp(account.paused_until, UTC)
        advice = "" if self.access.bearer_token else "; with a tokenRef the limit is higher"
        raise self.access.failure(f"the rate limit is used up until {until:%H:%M:%S} UTC{advice}")


def _following(reply: Reply) -> str:
    """GitLab's links name its public address, which need not be the one that it is asked at."""
    if page := _number(reply.headers, "X-Next-Page"):
        return str(URL(reply.url).update_query(page=page))
    return reply.next_page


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
