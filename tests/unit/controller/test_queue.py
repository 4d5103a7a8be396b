"""When the work queue runs a key."""

import asyncio
import random
from collections import Counter

import pytest

from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.model.errors import EbbtideError
from support.virtual_time import VIRTUAL, VirtualClock, now, until

pytestmark = VIRTUAL
WORK, RETRY = Work.REFRESH, Result(retry=True)


class Scripted(Reconciler):
    """Gives or raises each of `results` in turn. `takes` is seconds, and `slow` has those of some keys."""

    def __init__(self, *results, takes=0, slow=(), lane=lambda _: None):
        self.results, self.takes, self.slow, self.lane = list(results), takes, dict(slow), lane
        self.began, self.ended, self.names = [], [], []
        self.queue = WorkQueue(VirtualClock())
        self.queue.start({WORK: self})

    def add(self, *names, **options):
        for name in names or ["a"]:
            self.queue.add(WORK, name, **options)

    async def reconcile(self, name):
        self.began.append(now())
        self.names.append(name)
        await asyncio.sleep(self.slow.get(name, self.takes))
        self.ended.append(now())
        if isinstance(result := self.results.pop(0) if self.results else DONE, BaseException):
            raise result
        return result


@pytest.fixture(autouse=True)
def _lanes_of_eight(monkeypatch):
    monkeypatch.setattr("ebbtide.controller.queue._LANE_WIDTH", 8)


def numbered(count):
    return [f"a{number}" for number in range(count)]


async def test_a_waiting_key_is_queued_once():
    work = Scripted(takes=1, lane=len)
    work.add(*numbered(8), "zz", "zz", "zz")
    assert work.queue.active_for(WORK, "zz") == 0
    await until(10)
    assert work.names.count("zz") == 1
    assert work.queue.active_for(WORK, "zz") is None


async def test_a_key_added_while_it_runs_runs_once_more_afterwards():
    work = Scripted(takes=5)
    work.add()
    await until(1)
    work.add("a", "a")
    await until(60)
    assert work.began == [0, 5]


async def test_an_interrupt_starts_the_key_again_at_once():
    work = Scripted(takes=5)
    work.add()
    await until(1)
    work.add(interrupt=True)
    await until(60)
    assert (work.began, work.ended) == ([0, 1], [6])


async def test_the_earliest_timer_stands():
    work = Scripted()
    for seconds in (7, 3, 9):
        work.add(after=seconds)
    await until(60)
    assert work.began == [3]


async def test_a_run_takes_the_place_of_its_timer():
    work = Scripted()
    work.add(after=7)
    work.add()
    await until(60)
    assert work.began == [0]


async def test_the_back_off_doubles_up_to_two_minutes():
    work = Scripted(*[RETRY, EbbtideError("no")] * 4)
    work.add()
    await until(1000)
    assert work.began == [0, 1, 3, 7, 15, 31, 63, 127, 247]


async def test_a_success_resets_the_back_off():
    work = Scripted(RETRY, RETRY, Result(10), RETRY)
    work.add()
    await until(60)
    assert work.began == [0, 1, 3, 13, 14]


async def test_a_retry_comes_no_later_than_it_asks():
    work = Scripted(*[Result(5, retry=True)] * 4)
    work.add()
    await until(60)
    assert work.began == [0, 1, 3, 7, 12]


async def test_only_a_bug_is_logged_with_its_traceback(caplog):
    work = Scripted(EbbtideError("no"), KeyError("bug"))
    work.add()
    await until(60)
    assert [(record.app, bool(record.exc_info)) for record in caplog.records] == [("a", False), ("a", True)]


async def test_a_late_timer_does_not_put_a_retry_off():
    work = Scripted(RETRY, takes=1)
    work.add()
    work.add(after=100)
    await until(200)
    assert work.began[1] <= 2


async def test_a_key_is_retried_when_something_that_it_awaited_was_cancelled():
    work = Scripted(asyncio.CancelledError())
    work.add()
    await until(60)
    assert work.began == [0, 1]


async def test_a_full_lane_holds_up_only_its_own_keys():
    work = Scripted(takes=1, lane=lambda name: name[0])
    work.add(*numbered(9), "b")
    await until(60)
    assert dict(zip(work.names, work.began, strict=True)) == {
        **dict.fromkeys(numbered(8), 0),
        "b": 0,
        "a8": 1,
    }


async def test_keys_with_no_lane_all_run_at_once():
    work = Scripted(takes=1)
    work.add(*numbered(30))
    await until(60)
    assert work.began == [0] * 30


async def test_a_lane_that_has_stalled_takes_on_more():
    work = Scripted(takes=100, lane=lambda _: "one")
    work.add(*numbered(20))
    await until(10)
    assert Counter(work.began) == {0: 8, 2: 8, 4: 4}
    await work.queue.stop()


async def test_in_a_lane_that_moves_a_slow_key_keeps_its_place_for_twenty_seconds():
    work = Scripted(takes=0.75, slow=dict.fromkeys(numbered(7), 100), lane=lambda _: "one")
    work.add(*numbered(60))
    await until(200)
    assert work.began[7:35] == [0.75 * n for n in range(27)] + [20]


async def test_a_long_reconcile_hears_that_its_key_was_added():
    work = Scripted(takes=5)
    work.add()
    work.add(after=3)
    await work.queue.added(WORK, "a")
    assert now() == work.queue.active_for(WORK, "a") == 3
    await work.queue.ended(WORK, "a")
    assert now() == 5
    await work.queue.stop()


async def test_nothing_runs_after_a_stop():
    work = Scripted(takes=5, lane=len)
    work.add(*numbered(9), "a0")
    work.add("later", after=3)
    await until(1)
    await work.queue.stop()
    work.add("too late")
    await until(60)
    assert (work.began, work.ended, list(work.queue.running())) == ([0] * 8, [], [])


@pytest.mark.parametrize("seed", range(5))
async def test_no_key_is_lost_or_runs_twice_at_once(seed):
    chance, running, owed, overlaps = random.Random(seed), set(), set(), []

    class Erratic(Scripted):
        async def reconcile(self, name):
            overlaps.extend(running & {name})
            running.add(name)
            owed.discard(name)
            try:
                await asyncio.sleep(chance.choice([0, 0.1, 1, 30]))
            except asyncio.CancelledError:
                await asyncio.sleep(0.5)  # Tidying up takes time too.
                raise
            finally:
                running.discard(name)
            result = chance.choice([DONE, DONE, DONE, DONE, RETRY, Result(0), Result(3)])
            owed.update([name] * (result != DONE))
            return result

    work = Erratic(lane=lambda name: None if name.endswith("0") else "one")
    for _ in range(200):
        owed.add(name := chance.choice(numbered(25)))
        work.add(name, **chance.choice([{}, {}, {"interrupt": True}, {"after": chance.randint(1, 9)}]))
        await asyncio.sleep(chance.choice([0, 0, 0.1, 1]))
    await until(10_000)
    assert (overlaps, owed, running) == ([], set(), set())
    assert not any(value for name, value in vars(work.queue).items() if name not in ("clock", "_reconcilers"))
