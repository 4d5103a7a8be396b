"""Resolving revisions through the repo server, with one listing of a repository for all its branches."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ebbtide.model.errors import InputError
from ebbtide.sources.remote.renderer import Freshness
from ebbtide.sources.remote.repo_server.client import Client
from ebbtide.sources.remote.repo_server.requests import is_git
from ebbtide.sources.remote.sharing import Flights, Listings
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.revisions import COMMIT
from ebbtide.sources.urls import repository_key


@dataclass(slots=True)
class _Refs:
    """What has been asked of one listing, which the repo server keeps."""

    commits: dict[str, str] = field(default_factory=dict)
    flights: Flights[str] = field(default_factory=Flights)
    failure: tuple[str, InputError] | None = None  # The revision that the listing was made for, if it failed.


class Revisions:
    def __init__(self) -> None:
        self._listings: Listings[Any] = Listings()
        self._abbreviations: Listings[str] = Listings()

    def forget(self, url: str) -> None:
        self._listings.forget(repository_key(url))

    async def resolve(self, client: Client, source: Source, max_age: float) -> str:
        url, wanted = repository_key(source.repo_url), source.target_revision
        if not is_git(source):
            key = (client.login, source.repo_url, source.chart, wanted)
            return str(await self._listings.get(key, url, max_age, partial(client.version, source)))
        if COMMIT.fullmatch(wanted):
            return wanted.lower()
        refs = await self._listings.get(client.login, url, max_age, partial(_list, client, wanted))
        found = await _commit(client, refs, wanted)
        if COMMIT.fullmatch(found):
            return found

        async def in_full() -> str:
            return str((await client.inspect(found, Freshness.CACHED, verify=False)).revision)

        return await self._abbreviations.get((client.login, found), url, math.inf, in_full)


async def _list(client: Client, wanted: str) -> _Refs:
    """The failure may be that of one app's missing branch, so it is not raised to all who share the list."""
    try:
        return _Refs({wanted: await client.commit(wanted, fresh=True)})
    except InputError as error:
        return _Refs(failure=(wanted, error))


async def _commit(client: Client, refs: _Refs, wanted: str) -> str:
    if refs.failure and refs.failure[0] == wanted:
        raise InputError(refs.failure[1].problems)
    if wanted not in refs.commits:
        ask = partial(client.commit, wanted, fresh=not refs.commits)
        refs.commits[wanted] = await refs.flights.share(wanted, ask)
    return refs.commits[wanted]
