"""When a set's generators run, and how old their answers may be."""

import asyncio
import math

import pytest

from ebbtide.controller.queue import Work
from ebbtide.controller.sets import generating
from ebbtide.controller.sets.states import Generation
from ebbtide.model.errors import EbbtideError
from support.reconciling import appset
from support.virtual_time import VIRTUAL, now, until

pytestmark = VIRTUAL


class Generators:
    """`runs` has the time and the greatest age of each run. The first `failures` of them fail."""

    def __init__(self):
        self.runs, self.poll, self.takes, self.failures = [], 180, 0, 0

    async def __call__(self, resolver, answers, appset, max_age):
        self.runs.append((now(), max_age))
        await asyncio.sleep(self.takes)
        if len(self.runs) <= self.failures:
            raise EbbtideError("unreachable")
        return Generation({"shop": appset.obj["spec"]}), self.poll


@pytest.fixture
async def generators(parts, monkeypatch):
    monkeypatch.setattr(generating, "_generation", made := Generators())
    parts.start({Work.GENERATION: generating.GenerationReconciler(parts.resolver, parts.sets, parts.clock)})
    return made


def follow(parts, *tiers):
    parts.sets.follow("fleet", parts.control.view(appset("fleet", *tiers)))


async def test_each_poll_asks_afresh_and_wakes_the_set(parts, generators):
    follow(parts)
    await until(400)
    assert generators.runs == [(0, 0), (180, 0), (360, 0)]
    assert (parts.times(Work.SET), parts.sets.wanting("shop")) == ([0, 180, 360], {"fleet"})


async def test_generators_that_need_no_poll_run_once(parts, generators):
    generators.poll = None
    follow(parts)
    await until(1)
    follow(parts)
    await until(10_000)
    assert generators.runs == [(0, 0)]


async def test_a_run_on_remembered_answers_does_not_put_the_poll_off(parts, generators):
    follow(parts)
    await until(100)
    parts.sets.regenerate("fleet", math.inf)
    await until(200)
    assert generators.runs == [(0, 0), (100, math.inf), (180, 0)]


async def test_a_failure_is_reported_and_retried_afresh(parts, generators):
    generators.failures = 3
    follow(parts)
    await until(5)
    assert parts.sets.get("fleet").generation.error == "unreachable"
    await until(200)
    assert generators.runs == [(0, 0), (1, 0), (3, 0), (7, 0), (187, 0)]


async def test_what_an_earlier_spec_generates_is_never_used(parts, generators):
    generators.takes = 10
    follow(parts)
    await until(5)
    follow(parts, "web")
    await until(14)
    assert not parts.sets.get("fleet").is_current
    await until(100)
    assert parts.times(Work.SET) == [15]
    assert parts.sets.get("fleet").generation.wanted == {"shop": appset("fleet", "web")["spec"]}


async def test_nothing_is_kept_of_a_set_that_goes_in_mid_run(parts, generators):
    generators.takes = 10
    follow(parts)
    await until(195)
    parts.sets.forget("fleet")
    await until(1000)
    assert (len(generators.runs), parts.sets.get("fleet"), parts.sets.wanting("shop")) == (2, None, set())
