"""Marking the Applications whose step has come, and telling each of its position."""

from unittest.mock import AsyncMock

import pytest

from ebbtide.controller.deletions import ordering
from ebbtide.controller.queue import Work
from ebbtide.controller.sets.states import Generation
from ebbtide.model.errors import ApiError
from support.changing import edited
from support.reconciling import MARKED, app, appset
from support.virtual_time import VIRTUAL, until

pytestmark = VIRTUAL


@pytest.fixture
def live(monkeypatch):
    """The live read of the set."""
    monkeypatch.setattr(ordering, "read", read := AsyncMock(return_value=appset("fleet", "web", "db")))
    return read


def start(parts, **fields):
    fleet = parts.put(appset("fleet", "web", "db"))
    for name, tier in (("a", "web"), ("b", "web"), ("db", "db")):
        parts.put(app(name, of=fleet, tier=tier))
    shared = (parts.control, parts.scope, parts.store, parts.recorder, parts.pending, parts.schedule)
    parts.start({Work.ORDER: ordering.OrderReconciler(*shared, parts.states, parts.sets, parts.queue)})
    parts.sets.of("fleet").generation = Generation()
    parts.let_go(fleet, **fields)


async def marked(parts, by):
    await until(by)
    return set(parts.control.applications.deleting())


async def test_a_step_is_marked_when_the_one_before_has_gone(parts, live):
    start(parts)
    assert await marked(parts, 1) == {"a", "b"}
    parts.remove("a")
    assert await marked(parts, 2) == {"b"}
    parts.remove("b")
    assert await marked(parts, 3) == {"db"}
    parts.remove("db")
    await until(1000)
    assert (parts.schedule.positions, parts.events()) == ({}, ["Deleted", "Deleted"])
    assert parts.times(Work.ORDER)[-1] < 4


async def test_only_those_that_the_set_allows_are_marked(parts, live):
    start(parts, markable={"b"})
    assert await marked(parts, 1) == {"b"}


async def test_nothing_is_marked_if_the_set_has_changed_since_it_decided(parts, live):
    live.return_value = edited(live.return_value, {"spec.generators": [{"list": {}}]})
    start(parts)
    assert await marked(parts, 1) == set()


async def test_a_dependant_is_marked_early_for_its_dependency(parts, live):
    start(parts)
    parts.put(app("base", MARKED))
    parts.edit("db", {"metadata.annotations": {"ebbtide.dev/depends-on": "base"}})
    assert await marked(parts, 1) == {"a", "b", "db", "base"}


async def test_a_refusal_is_retried_and_holds_up_no_other_app(parts, live):
    delete, refused = parts.store.delete, []

    async def refusing(application):
        if application.key == "a":
            refused.append(round(parts.clock.monotonic()))
            raise ApiError(403, "Forbidden", "a webhook says no")
        await delete(application)

    parts.store.delete = refusing
    start(parts)
    assert await marked(parts, 100) == {"b"}
    assert parts.schedule.positions["b"].begun
    assert len(refused) < 10 and refused[-1] > 30


async def test_only_an_app_whose_position_has_changed_is_woken(parts, live):
    start(parts)
    await until(1)
    parts.take_keys()
    parts.remove("a")
    await until(2)
    assert parts.take_keys()[Work.REFRESH] == {"a"}
    parts.let_go(parts.control.sets["fleet"], ["b"])
    await until(3)
    assert parts.take_keys()[Work.REFRESH] == {"db"}


@pytest.mark.parametrize("generation", [Generation({"db": {}}), Generation(error="no answer")])
async def test_a_later_step_is_not_marked_once_the_set_wants_it_again_or_cannot_tell(parts, live, generation):
    start(parts)
    assert await marked(parts, 1) == {"a", "b"}
    parts.sets.of("fleet").generation = generation
    parts.remove("a")
    parts.remove("b")
    parts.queue.add(Work.ORDER)
    assert await marked(parts, 1) == set()
