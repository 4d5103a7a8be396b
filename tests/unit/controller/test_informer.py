"""What an informer makes of events and of replies to writes, in whatever order they come."""

import asyncio
from types import SimpleNamespace

import pytest

from ebbtide.argo.application import RESOURCE
from ebbtide.kube import Entry, Informer, Selection
from ebbtide.kube import informer as module
from ebbtide.kube.watch import Changed, Deleted, Listed
from ebbtide.model.errors import ClusterError
from support.virtual_time import VIRTUAL, now, settle, until

pytestmark = VIRTUAL
SHOP = RESOURCE.kind.ref("argocd", "shop")


def shop(version, uid="one"):
    return {"metadata": {"namespace": "argocd", "name": "shop", "uid": uid, "resourceVersion": str(version)}}


class Feed:
    """In place of a Watch. `told` has the version that the handlers heard of each time, or None."""

    def __init__(self):
        self.events_to_come, self.opened, self.told, self.audited = asyncio.Queue(), [], [], []

    def open(self, transport, selection, keep, **_):
        self.keep, self.version = keep, None
        self.opened.append(now())
        return self

    async def events(self):
        while not isinstance(event := await self.events_to_come.get(), Exception):
            yield event
        raise event

    async def send(self, event, version=None):
        self.version = version and str(version)
        self.events_to_come.put_nowait(event)
        await settle()

    async def hear(self, kind, obj):
        await self.send(kind(self.keep(obj)), obj["metadata"]["resourceVersion"])

    async def begin_list(self):
        """As in a Watch, there is no position until the list is in."""
        self.version, self.began = None, asyncio.get_running_loop().time()
        await settle()

    async def end_list(self, version, *objects):
        await self.send(Listed(list(map(self.keep, objects)), self.began), version)

    async def read_all(self, transport, selection, keep):
        return list(map(keep, self.audited)), ""


@pytest.fixture
async def feed(monkeypatch):
    monkeypatch.setattr(module, "Watch", (made := Feed()).open)
    monkeypatch.setattr(module, "read_all", made.read_all)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=asyncio.get_running_loop().time))
    return made


async def listed(feed):
    """An informer that has listed version 1."""
    informer = Informer(None, Selection(RESOURCE), Entry.of)
    await feed.begin_list()
    await feed.end_list(1, shop(1))
    informer.handlers.append(lambda _, new: feed.told.append(new and int(new.version)))
    return informer


async def test_a_reply_before_its_event_counts_at_once_and_once(feed):
    informer = await listed(feed)
    informer.wrote(SHOP, shop(3))
    assert feed.told == [3]
    for version in (2, 3, 4):
        await feed.hear(Changed, shop(version))
    assert feed.told == [3, 4]


@pytest.mark.parametrize(("then", "told"), [(Changed, [2, 3]), (Deleted, [2, None])])
async def test_a_reply_after_its_event_undoes_nothing(feed, then, told):
    informer = await listed(feed)
    await feed.hear(Changed, shop(2))
    await feed.hear(then, shop(3))
    informer.wrote(SHOP, shop(2))
    assert feed.told == told


async def test_of_two_replies_the_newer_stands(feed):
    informer = await listed(feed)
    informer.wrote(SHOP, shop(10))
    informer.wrote(SHOP, shop(9))
    assert feed.told == [10]


async def test_nothing_late_brings_a_deleted_object_back_but_a_namesake_counts(feed):
    informer = await listed(feed)
    informer.deleted(SHOP, "one")
    informer.wrote(SHOP, shop(2))
    await feed.hear(Changed, shop(2))
    await feed.hear(Deleted, shop(3))
    await feed.hear(Changed, shop(4, "two"))
    informer.deleted(SHOP, "one")
    assert feed.told == [None, 4]


async def test_a_list_does_not_undo_a_deletion_made_meanwhile(feed):
    informer = await listed(feed)
    await feed.begin_list()
    informer.deleted(SHOP, "one")
    await feed.end_list(1, shop(1))
    assert feed.told == [None]


async def test_nor_a_write(feed):
    informer = await listed(feed)
    await feed.begin_list()
    informer.wrote(SHOP, shop(5))
    await feed.end_list(1, shop(1))
    assert informer.entries[SHOP].version == "5"


async def test_a_list_from_a_restored_backup_wins_over_an_earlier_write(feed):
    informer = await listed(feed)
    informer.wrote(SHOP, shop(9))
    await feed.begin_list()
    assert not informer.is_current
    await feed.end_list(2, shop(2))
    await feed.hear(Changed, shop(3))
    assert (feed.told, informer.is_current) == ([9, 2, 3], True)


async def test_a_watch_that_fails_is_opened_again_with_a_back_off(feed):
    informer = await listed(feed)
    for _ in range(6):
        await feed.send(ClusterError("unreachable"))
    await until(50)
    assert (feed.opened, informer.is_current, feed.told) == ([0, 1, 3, 7, 15, 30, 45], False, [])


@pytest.mark.parametrize(
    ("live", "doubted", "opened"), [(1, False, [0]), (2, False, [0, 61]), (2, True, [0, 3])]
)
async def test_an_audit_finds_a_lost_event_and_sooner_after_a_doubt(feed, live, doubted, opened):
    informer, feed.audited = await listed(feed), [shop(live)]
    if doubted:
        informer.saw(SHOP, None)
    await until(62)
    assert [int(at) for at in feed.opened][:2] == opened


async def test_a_bug_in_a_handler_does_not_leave_a_frozen_copy_passing_for_current(feed):
    informer = await listed(feed)
    informer.handlers.append(lambda *_: 1 / 0)
    await feed.hear(Changed, shop(2))
    informer.handlers.pop()
    await feed.hear(Changed, shop(3))
    assert informer.entries[SHOP].version == "3" or not informer.is_current
