"""When a cluster's round of deletions begins, and with whom. The round itself is left out."""

import asyncio
from unittest.mock import Mock

import pytest

from ebbtide.argo.clusters import LOCAL_SERVER
from ebbtide.argo.sets.removal import DeletionStep
from ebbtide.controller.deletions.order import Position
from ebbtide.controller.deletions.reconciler import DeletionReconciler
from ebbtide.controller.deletions.rounds import Round
from ebbtide.controller.deletions.schedule import Member
from ebbtide.controller.queue import Work
from support.reconciling import MARKED, app, appset
from support.virtual_time import VIRTUAL, now, until

pytestmark = VIRTUAL


class Rounds:
    """Each `takes` some seconds, and the first `failures` of them fail."""

    def __init__(self):
        self.played, self.takes, self.failures, self.steady = [], 0, 0, True

    async def play(self, round_):
        self.played.append((now(), " ".join(round_.members)))
        round_.steady = self.steady
        await asyncio.sleep(self.takes)
        round_.failed = len(self.played) <= self.failures

    @property
    def times(self):
        return [round(at) for at, _ in self.played]


@pytest.fixture
def rounds(parts, monkeypatch):
    made = Rounds()
    monkeypatch.setattr(Round, "play", lambda self: made.play(self))
    shared = (parts.control, parts.scope, parts.pending, parts.schedule)
    reporter = Mock(store=parts.store)
    parts.start({Work.DELETION: DeletionReconciler(*shared, reporter, parts.recorder, parts.queue)})
    return made


def join(parts, key, *, of=None, idle=False):
    application = parts.put(app(key, MARKED, of=of))
    place = {"destination.reach": "home", "destination.cluster.server": LOCAL_SERVER}
    position = Position(application.uid, of and DeletionStep())
    member = Member(Mock(application=application, **place), Mock(policy=Mock(idle=idle)), position)
    parts.schedule.join(member)
    parts.schedule.prepared.add(key)
    return member


async def test_apps_that_join_in_a_crowd_share_a_round(parts, rounds):
    join(parts, "a")
    await until(0.01)
    member = join(parts, "b")
    await until(1)
    parts.schedule.join(member)  # As it was.
    await until(100)
    assert rounds.played == [(0.02, "a b")]


async def test_apps_that_only_wait_start_no_round(parts, rounds):
    join(parts, "a", idle=True)
    await until(100)
    assert rounds.played == []


async def test_a_round_waits_for_the_rest_of_a_set(parts, rounds):
    parts.put(app("b", MARKED, of=(fleet := parts.put(appset("fleet")))))
    join(parts, "a", of=fleet)
    await until(3)
    join(parts, "b", of=fleet)
    await until(100)
    assert (rounds.times, rounds.played[0][1]) == ([3], "a b")


async def test_but_for_no_more_than_ten_seconds(parts, rounds):
    parts.put(app("b", MARKED, of=(fleet := parts.put(appset("fleet")))))
    join(parts, "a", of=fleet)
    await until(100)
    assert (rounds.times, rounds.played[0][1]) == ([10], "a")


async def test_an_app_that_no_longer_cascades_is_left_out(parts, rounds):
    join(parts, "a")
    join(parts, "b")
    parts.edit("b", {"metadata.finalizers": []})
    await until(1)
    assert rounds.played == [(0.02, "a")]


async def test_failed_rounds_back_off_to_thirty_seconds_and_a_newcomer_resets_that(parts, rounds):
    rounds.failures = 9
    join(parts, "a")
    await until(100)
    join(parts, "b")
    await until(1000)
    assert rounds.times == [0, 1, 3, 7, 15, 31, 61, 91, 100, 101]


@pytest.mark.parametrize(("steady", "again"), [(True, 5), (False, 8)])
async def test_a_newcomer_cuts_a_round_short_once_it_is_steady(parts, rounds, steady, again):
    rounds.takes, rounds.steady = 100, steady
    join(parts, "a")
    await until(5)
    join(parts, "b")
    await until(50)
    assert rounds.times == [0, again]


async def test_a_withdrawal_cuts_it_short_at_once(parts, rounds):
    rounds.takes, rounds.steady = 100, False
    join(parts, "a")
    join(parts, "b")
    await until(5)
    parts.schedule.withdraw("b")
    await until(50)
    assert rounds.played == [(0.02, "a b"), (5, "a")]
