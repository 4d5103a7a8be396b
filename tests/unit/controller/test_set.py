"""When a set lets go of the Applications that it no longer generates."""

from unittest.mock import AsyncMock, Mock

import pytest

from ebbtide.argo.sets.removal import Losses, losses, recorded_losses
from ebbtide.argo.sets.status import Findings, status_of
from ebbtide.controller.queue import Work
from ebbtide.controller.sets import reconciler
from ebbtide.controller.sets.removing import Remover
from ebbtide.controller.sets.states import Generation
from ebbtide.controller.sets.writing import Changes
from support.reconciling import app, appset
from support.virtual_time import VIRTUAL, until

pytestmark = VIRTUAL
SYNCED = {"status.sync.status": "Synced"}


class SetStore:
    """Stores the status, and passes over the rest."""

    def __init__(self, parts):
        self._parts, self.recorder = parts, parts.recorder

    async def read(self, key):
        return self._parts.control.sets.get(key)

    async def hold(self, appset, *_):
        return appset

    patch = hold

    async def publish(self, appset, findings, **_):
        return self._parts.edit(appset.key, {"status": status_of(appset, findings, "now")})


@pytest.fixture(autouse=True)
def _no_data_at_stake(monkeypatch):
    monkeypatch.setattr(reconciler, "data_at_stake", AsyncMock(return_value={}))


def start(parts):
    """A set with the apps a and b, for which a test answers in place of the generators."""
    writer = Mock(compare=AsyncMock(return_value=Changes()), write=AsyncMock(return_value=[]))
    remover = Remover(parts.control, parts.store, parts.recorder, parts.sets, parts.pending, parts.schedule)
    own = (SetStore(parts), parts.sets, writer, AsyncMock(), remover, parts.clock)
    parts.start({Work.SET: reconciler.SetReconciler(parts.resolver, parts.scope, *own)})
    made = parts.put(appset("fleet"))
    for name in "ab":
        parts.put(app(name, SYNCED, of=made))


def generate(parts, names, key="fleet", error=""):
    parts.sets.of(key).asked = False
    parts.sets.generated(key, Generation({name: app(name) for name in names}, error=error))


async def leaving(parts, by):
    await until(by)
    return {key for removal in parts.pending.by_set.values() for key in removal.markable}


async def lose_b_at_twenty_seconds(parts):
    await until(1)
    generate(parts, "ab")
    await until(20)
    generate(parts, "a")


async def test_a_set_at_rest_is_left_alone(parts):
    start(parts)
    await until(1)
    generate(parts, "ab")
    assert await leaving(parts, 1000) == set()
    assert parts.times(Work.SET)[-1] < 2


async def test_a_loss_is_recorded_at_once_and_acted_on_when_it_has_settled(parts):
    start(parts)
    await lose_b_at_twenty_seconds(parts)
    assert await leaving(parts, 20.45) == set()
    assert recorded_losses(parts.control.sets["fleet"]).going == {"b"}
    assert await leaving(parts, 20.8) == {"b"}


async def test_an_app_that_comes_back_in_time_never_leaves(parts):
    start(parts)
    await lose_b_at_twenty_seconds(parts)
    await until(20.3)
    generate(parts, "ab")
    assert await leaving(parts, 100) == set()
    assert parts.times(Work.ORDER)[-1:] < [20]


async def test_it_waits_ten_seconds_for_another_set_to_answer(parts):
    start(parts)
    parts.put(appset("other"))
    await lose_b_at_twenty_seconds(parts)
    assert await leaving(parts, 29.9) == set()
    assert await leaving(parts, 30.5) == {"b"}


async def test_an_app_that_another_set_has_gained_is_handed_over(parts):
    start(parts)
    parts.put(appset("other"))
    await lose_b_at_twenty_seconds(parts)
    await until(23)
    generate(parts, "b", "other")
    assert await leaving(parts, 24) == set()
    assert parts.control.applications["b"].set_key == "other"


async def test_generators_that_fail_lose_nothing(parts):
    start(parts)
    await until(1)
    generate(parts, "", error="unreachable")
    assert await leaving(parts, 100) == set()


def of_ten_thousand(parts, lost):
    """The set once its status has recorded these losses, and its Applications."""
    owned, fleet = {f"a{n:04}": {} for n in range(10_000)}, parts.put(appset("fleet"))
    return parts.edit("fleet", {"status": status_of(fleet, Findings(owned, Losses(lost)), "now")}), owned


async def test_the_status_lists_five_thousand_apps_and_the_lost_among_them(parts):
    fleet, _ = of_ten_thousand(parts, frozenset(["a9999"]))
    assert (len(fleet.obj["status"]["resources"]), fleet.obj["status"]["resourcesCount"]) == (5000, 10_000)
    assert recorded_losses(fleet).going == {"a9999"}


async def test_the_guard_counts_the_apps_that_the_status_does_not_list(parts):
    fleet, owned = of_ten_thousand(parts, frozenset())
    assert len(losses(fleet, owned, set(list(owned)[3000:]), set()).unconfirmed) == 0
