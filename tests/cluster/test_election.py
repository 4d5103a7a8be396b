"""Leader election, with its times cut to about a half."""

import asyncio
import time

import pytest

from ebbtide.controller.replicas import election
from ebbtide.kube import connect
from ebbtide.model.errors import ApiError

NAME = "controller"


class Replica:
    def __init__(self, namespace):
        self.leads, self.waits, self.lost = asyncio.Event(), asyncio.Queue(), None
        self.task = asyncio.create_task(self._run(namespace))

    async def _run(self, namespace):
        async with (
            connect() as client,
            election.leading(client, namespace, NAME, self.waits.put_nowait) as lost,
        ):
            self.lost = lost
            self.leads.set()
            await asyncio.Future()

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
async def start(namespace, monkeypatch):
    for name, seconds in {"RENEW_EVERY": 0.3, "TRUSTED_FOR": 4.0, "LAPSES_AFTER": 6}.items():
        monkeypatch.setattr(election, name, seconds)
    replicas = []
    yield lambda: replicas.append(Replica(namespace)) or replicas[-1]
    for replica in replicas:
        await replica.stop()


def soon(awaitable):
    return asyncio.wait_for(awaitable, 60)


def test_the_times_leave_room_to_stop_and_to_take_over():
    assert 3 * election.RENEW_EVERY < election.TRUSTED_FOR < election.LAPSES_AFTER - 2 < 15 - 2


async def test_one_leads_even_if_the_lease_is_deleted_and_a_clean_exit_hands_over(start, kube, namespace):
    first = start()
    await soon(first.leads.wait())
    second = start()
    holder = await soon(second.waits.get())
    mark = kube.mark()
    kube.delete("Lease", namespace, NAME)
    # The leader's own renewals tell when the second has waited for longer than a Lease lasts.
    while (
        sum(each.name == NAME for each in kube.writes(mark))
        < election.LAPSES_AFTER / election.RENEW_EVERY + 3
    ):
        await asyncio.sleep(election.RENEW_EVERY)
    assert not second.leads.is_set() and not first.lost.is_set()
    assert kube.get("Lease", namespace, NAME)["spec"]["holderIdentity"] == holder

    election.LAPSES_AFTER = 600  # So that only a release can let the second lead.
    while kube.get("Lease", namespace, NAME)["spec"]["leaseDurationSeconds"] != 600:
        await asyncio.sleep(0.1)
    await first.stop()
    await soon(second.leads.wait())


@pytest.mark.parametrize("year", [2001, 2999])
async def test_a_dead_leader_is_replaced_whatever_its_clock_said(start, kube, namespace, year):
    spec = {
        "holderIdentity": "dead",
        "leaseDurationSeconds": 2,
        "renewTime": f"{year}-01-01T00:00:00.000000Z",
    }
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": NAME},
        "spec": spec,
    }
    kube.create(lease, namespace=namespace)
    began, replica = time.monotonic(), start()
    assert await soon(replica.waits.get()) == "dead"
    await soon(replica.leads.wait())
    assert time.monotonic() - began >= spec["leaseDurationSeconds"]


async def test_a_leader_that_finds_another_holder_stops_and_leaves_the_lease(start, kube, namespace):
    replica = start()
    await soon(replica.leads.wait())
    kube.patch("Lease", namespace, NAME, {"spec": {"holderIdentity": "other"}})
    await soon(replica.lost.wait())
    await replica.stop()
    assert kube.get("Lease", namespace, NAME)["spec"]["holderIdentity"] == "other"


async def test_a_leader_that_cannot_renew_knows_before_another_leads(start, namespace):
    async with connect() as client, election.leading(client, namespace, NAME, print) as lost:
        second = start()
        await soon(second.waits.get())
        client.replace = lambda *_, **__: asyncio.Future()  # Its writes hang, as behind a dead link.
        await soon(lost.wait())
        assert not second.leads.is_set()
        await soon(second.leads.wait())


async def test_a_missing_namespace_is_an_error_and_no_endless_wait(kube):
    with pytest.raises(ApiError, match="absent"):
        async with connect() as client, election.leading(client, "absent", NAME, print):
            pass
