"""A removal reads only the neighbourhood of what goes, and does not take the cache's word for it."""

import asyncio
from collections import Counter

import pytest

from ebbtide.engine import records
from ebbtide.engine.reader import POPULOUS
from ebbtide.kube import connect
from ebbtide.model import kinds
from ebbtide.model.app import Delete, Sync
from ebbtide.model.objects import ref_of, uid_of
from ebbtide.model.record import Record
from support import objects as make
from support.indexing import application, four_objects, index, plan, run
from support.kube import EBBTIDE

CROWDED = {"configmaps", "deployments", "secrets", "serviceaccounts"}


@pytest.fixture
async def client(kube):
    async with connect() as connected:
        await index(connected)
        yield connected


async def create(client, objects):
    discovery = await client.discover()
    await asyncio.gather(*(client.create(discovery.find(ref_of(obj).kind), obj) for obj in objects))


async def test_bystanders_are_not_read_and_a_user_that_the_cache_missed_still_counts(client, kube, namespace):
    app = application("probe", four_objects(namespace, "probe"), namespace, namespace)
    await run(client, Sync(app, wait=False))
    seen = []
    for numbers in (range(POPULOUS + 1), range(POPULOUS + 1, POPULOUS + 20)):
        await create(client, [obj for number in numbers for obj in four_objects(namespace, f"b{number}")])
        mark = kube.mark()
        assert len((await plan(client, Delete(app))).deletions) == 4
        asked = [each for each in kube.requests(mark, agent=EBBTIDE) if each.resource in CROWDED]
        assert all("limit=1&" in f"{each.uri}&" for each in asked if each.verb == "list" and each.namespace)
        seen.append(Counter((each.verb, each.target) for each in asked))
    assert seen[0] == seen[1]

    user = make.deployment(namespace, "user", config_maps=["probe"])
    user["spec"]["paused"] = True
    await create(client, [user])
    (refusal,) = (await plan(client, Delete(app))).refusals
    assert f"in use by Deployment/{namespace}/user" in refusal

    client.cache.deleted(ref_of(user), uid_of(kube.get(user)))  # As if its event had been lost.
    assert client.cache.get(ref_of(user)) is None
    assert (await plan(client, Delete(app))).refusals == (refusal,)


async def test_the_record_that_shares_a_namespace_is_found_among_many(client, kube, namespace):
    shared = make.namespace_object(kube.unique("shared"))
    app, other = (application(name, [shared], namespace, namespace) for name in ("first", "second"))
    await run(client, Sync(app))
    await create(client, [make.secret(namespace, f"s{number}") for number in range(POPULOUS)])
    await records.write(client, other, Record(objects=(ref_of(shared),)))

    mark = kube.mark()
    ((ref, why),) = (await plan(client, Delete(app))).kept
    assert (ref, why) == (ref_of(shared), "Argo CD's Application second declares it too")
    assert not [each for each in kube.requests(mark, agent=EBBTIDE) if "labelSelector" in each.uri]

    await records.remove(client, other)
    await run(client, Delete(app))
    assert not kube.exists(shared)


async def test_a_populous_kind_that_no_app_uses_gets_an_informer(client, kube, namespace):
    app = application("probe", [make.config_map(namespace, "probe")], namespace, namespace)
    await run(client, Sync(app))
    await create(
        client, [make.manifest(f"{make.RBAC}/v1", "Role", namespace, f"r{n}") for n in range(POPULOUS + 1)]
    )
    await plan(client, Delete(app))
    await client.cache.informer_of(kinds.ROLE, namespace).settled.wait()

    mark = kube.mark()
    await plan(client, Delete(app))
    (asked,) = [r for r in kube.requests(mark, agent=EBBTIDE) if (r.verb, r.resource) == ("list", "roles")]
    assert asked.uri.endswith("limit=1")
