"""When an Application's repositories are asked for news."""

import asyncio
import math
from unittest.mock import Mock

import pytest

from ebbtide.controller.queue import Work
from ebbtide.controller.refreshes.polling import PollReconciler
from ebbtide.model.errors import EbbtideError
from support.reconciling import SOURCE, WEB, app
from support.virtual_time import VIRTUAL, now, until

pytestmark = VIRTUAL


class Repository:
    def __init__(self):
        self.head, self.asked, self.takes = "one", [], 0

    async def revisions(self, _, max_age):
        self.asked.append(now())
        await asyncio.sleep(self.takes)
        if self.head is None:
            raise EbbtideError("unreachable")
        return [self.head]


def start(parts, *, every="100s", jitter="0s", hard="0s", spread=0):
    timeouts = {"reconciliation": every, "reconciliation.jitter": jitter, "hard.reconciliation": hard}
    parts.configure({f"timeout.{key}": value for key, value in timeouts.items()})
    repository, state = Repository(), parts.states.of(parts.put(app("shop")))
    state.resolved = Mock(revisions=repository.revisions, may_render_otherwise=False)
    state.target, state.spread = ([SOURCE], ["one"], 0), spread
    parts.start({Work.POLL: PollReconciler(parts.control, parts.states, parts.clock)})
    parts.queue.add(Work.POLL, "shop")
    return repository, state


async def test_a_poll_that_finds_nothing_new_refreshes_nothing(parts):
    repository, _ = start(parts)
    await until(350)
    assert (repository.asked, parts.times(Work.REFRESH)) == ([100, 200, 300], [])


@pytest.mark.parametrize("head", ["two", None])
async def test_a_new_commit_or_a_failure_brings_a_refresh(parts, head):
    repository, state = start(parts)
    await until(150)
    repository.head = head
    await until(250)
    assert (parts.times(Work.REFRESH), state.fresh_since) == ([200], 150)


async def test_what_cannot_be_watched_is_refreshed_at_every_poll(parts):
    _, state = start(parts)
    state.seen = {WEB: None}
    state.resolved.destination.client.cache.covers.return_value = False
    await until(250)
    assert parts.times(Work.REFRESH) == [100, 200]


@pytest.mark.parametrize(("jitter", "asked"), [("20s", [110, 220]), ("1h", [125, 250])])
async def test_jitter_adds_the_apps_share_of_at_most_half_the_interval(parts, jitter, asked):
    repository, _ = start(parts, jitter=jitter, spread=0.5)
    await until(300)
    assert repository.asked == asked


async def test_a_slow_repository_does_not_stretch_the_interval(parts):
    repository, _ = start(parts)
    repository.takes = 30
    await until(350)
    assert repository.asked == [100, 200, 300]


@pytest.mark.parametrize("every", ["100s", "0s"])
async def test_a_hard_poll_always_refreshes(parts, every):
    _, state = start(parts, every=every, hard="250s")
    await until(600)
    assert (parts.times(Work.REFRESH), state.hard_since) == ([250, 500], 500)


async def test_polling_can_be_turned_off(parts):
    start(parts, every="0s", jitter="60s", spread=0.5)
    await until(100_000)
    assert parts.times(Work.POLL) == [0]


async def test_polls_end_when_a_refresh_calls_them_off(parts):
    repository, state = start(parts, hard="250s")
    await until(150)
    state.polled_at = math.inf
    await until(100_000)
    assert (repository.asked, parts.times(Work.POLL)) == ([100], [0, 100, 200])
