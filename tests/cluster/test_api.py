"""The Python API: load, plan and run."""

import asyncio
import gc
import json
import weakref
from contextlib import aclosing

import pytest

import ebbtide as api
from support.kube import EBBTIDE
from support.objects import config_map, deployment, namespace_object, only
from support.operators import instance, operator
from support.trial import CRD, named


@pytest.fixture
async def cluster(kube):
    async with api.connect() as connected:
        yield connected


def load(trial, manifests=None, **options):
    trial.seen += manifests or []
    sources = [] if manifests is None else [trial.command.source(manifests)]
    return api.load(trial.name, *sources, namespace=trial.namespace, **options)


async def run(cluster, plan, **options):
    return [event async for event in cluster.run(plan, timeout=60, **options)]


async def carry_out(cluster, *requests):
    return await run(cluster, await cluster.plan(*requests))


async def test_several_apps_come_and_go_as_one_graph(kube, cluster, trial, trials):
    name, user = trial.name, trials(namespace=trial.namespace)
    manifests, widget = operator(name, namespace=name, webhook=True, cleanup_seconds=0.3), instance(name, "a")
    plan = await cluster.plan(api.Sync(load(user, [widget])), api.Sync(load(trial, manifests)))
    assert json.loads(json.dumps(plan.to_dict()))["apps"] == list(plan.apps) and len(plan.apps) == 2
    events = await run(cluster, plan)
    assert isinstance(events[0], api.Planned)
    finished = {str(event.step.ref) for event in events if isinstance(event, api.Finished)}
    assert finished >= {named(obj) for obj in [widget, *manifests]}
    kube.wait_condition(widget)
    assert {app.name: app.health for app in await cluster.apps(name)} == {
        name: "Healthy",
        user.name: "Healthy",
    }

    alone = await cluster.plan(api.Delete(load(trial)))
    with pytest.raises(api.OperationError, match=named(widget)):
        await run(cluster, alone)
    await carry_out(cluster, api.Delete(load(trial, options=["DeleteCRDs=true"])), api.Delete(load(user)))
    trial.assert_gone([widget, *manifests])
    assert kube.remaining(only(manifests, CRD)) == []
    assert await cluster.apps(name) == []


async def test_a_finished_operation_lets_go_of_what_it_read(cluster, trial):
    """A long-lived process seldom looks for cycles, and one would hold a whole snapshot until then."""
    manifests = [config_map(trial.namespace, "a"), deployment(trial.namespace, "a", config_maps=["a"])]
    gc.disable()
    try:
        for request in (api.Sync(load(trial, manifests), wait=False), api.Delete(load(trial))):
            plan = await cluster.plan(request)
            index = weakref.ref(plan.context.decision.state.now)
            await run(cluster, plan)
            del plan
            await asyncio.sleep(0)
            assert index() is None
    finally:
        gc.enable()


async def test_an_object_moves_between_two_apps_of_one_plan(kube, cluster, trial, trials):
    other = trials(namespace=trial.namespace)
    staying, moving = config_map(trial.name, "staying"), config_map(trial.name, "moving")
    await carry_out(cluster, api.Sync(load(trial, [staying, moving])))
    uid = kube.get(moving)["metadata"]["uid"]
    await carry_out(cluster, api.Sync(load(trial, [staying]), prune=True), api.Sync(load(other, [moving])))
    await carry_out(cluster, api.Delete(load(trial)))
    assert kube.get(moving)["metadata"]["uid"] == uid


async def test_a_plan_that_has_come_to_delete_more_stops_and_asks(kube, cluster, trial):
    shown, added = config_map(trial.name, "shown"), config_map(trial.name, "added")
    await carry_out(cluster, api.Sync(load(trial, [shown])))
    plan = await cluster.plan(api.Delete(load(trial)))
    await carry_out(cluster, api.Sync(load(trial, [shown, added])))
    asked = []

    async def approve(more):
        asked.append([str(ref) for ref in more])
        return len(asked) > 1

    for options in ({}, {"approve": approve}):
        with pytest.raises(api.OperationError, match=named(added)):
            await run(cluster, plan, **options)
        assert len(kube.remaining([shown, added])) == 2
    await run(cluster, plan, approve=approve)
    assert asked == [[named(added)]] * 2
    trial.assert_gone([shown, added])


async def test_purge_does_not_cover_a_stranger_that_the_plan_never_showed(kube, cluster, trials):
    trial = trials()
    gate, late = trial.gate(), config_map(trial.name, "late")
    await carry_out(cluster, api.Sync(load(trial, [namespace_object(trial.name), gate])))
    plan = await cluster.plan(api.Delete(load(trial, options=["Purge=true"])))
    with pytest.raises(api.OperationError, match=named(late)):
        async for event in cluster.run(plan, timeout=60):
            if isinstance(event, api.Waiting) and kube.terminating(gate):
                trial.arrange(late)
                trial.release(gate)
    assert kube.exists(late) and not kube.terminating("Namespace", trial.name)


async def test_leaving_the_stream_stops_the_operation(kube, cluster, trial):
    gate, later = trial.gate(), config_map(trial.name, "later")
    await carry_out(cluster, api.Sync(load(trial, [gate, later])))
    async with aclosing(cluster.run(await cluster.plan(api.Delete(load(trial))), timeout=60)) as events:
        async for event in events:
            if isinstance(event, api.Waiting):
                break
    assert not kube.exists(*trial.lease)
    assert (await cluster.status(trial.name, trial.namespace)).unfinished == "delete"
    assert kube.exists(later)


async def test_an_offline_plan_cannot_run(kube, cluster, trial):
    plan, mark = api.plan_offline(api.Sync(load(trial, [config_map(trial.name, "a")]))), kube.mark()
    with pytest.raises(api.EbbtideError, match="cannot run"):
        await run(cluster, plan)
    assert kube.writes(mark, agent=EBBTIDE) == []
