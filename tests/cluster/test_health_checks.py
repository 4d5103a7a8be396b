"""The fetched health checks on each path that judges, and the short waits around a doubtful status."""

import asyncio

import pytest

import ebbtide as api
from ebbtide.engine import awaiting
from ebbtide.lua import library
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.applications import App
from support.controller import Controller

# It reads a field that no convention knows, and ignores observedGeneration.
BY_MOOD = "return {status = obj.status and obj.status.mood or 'Progressing', message = 'by the script'}"


@pytest.fixture
def queue(kube, namespace, monkeypatch, tmp_path):
    monkeypatch.setenv("EBBTIDE_HEALTH_CACHE", str(tmp_path))
    group = f"{kube.unique('health')}.example.com"
    (crd,) = crds = [definition(custom_resource(group, "Queue"))]
    kube.apply(crds)
    kube.wait_condition(crd, condition="Established")
    yield {"apiVersion": f"{group}/v1", "kind": "Queue", "metadata": {"name": "q", "namespace": namespace}}
    kube.delete(crd, wait=True)


def report(kube, obj, **status):
    kube.patch(obj, {"status": status}, subresource="status")


def test_sync_status_and_the_controller_judge_by_a_fetched_check(
    ebbtide, kube, namespace, queue, repository, tmp_path
):
    library.store({"_.example.com/Queue": BY_MOOD})
    assert "by the script" in ebbtide.sync("a", [queue], "-n", namespace, "--timeout", "1", code=1).text
    report(kube, queue, mood="Degraded")
    assert "by the script" in ebbtide.sync("a", [queue], "-n", namespace, code=1).text
    assert ebbtide("status", "a", "-n", namespace, "-o", "json", code=None).json()["health"] == "Degraded"
    report(kube, queue, mood="Healthy", phase="Failed")
    ebbtide.sync("a", [queue], "-n", namespace)
    ebbtide.delete("a", "-n", namespace)

    with Controller(kube, tmp_path) as controller:
        app = App(controller, repository, namespace, [queue])
        app.settled(health="Progressing")
        report(kube, queue, mood="Suspended")
        app.settled(health="Suspended")


async def sync(ebbtide, namespace, manifests, on_wait=lambda: None):
    """All that the sync said. Raises if it fails."""
    said = []
    async with api.connect() as cluster, asyncio.timeout(60):
        app = api.load("a", ebbtide.source(manifests), namespace=namespace)
        async for event in cluster.run(await cluster.plan(api.Sync(app))):
            said.append(str(event))
            if "yet to see the latest spec" in said[-1]:
                on_wait()
    return "\n".join(said)


async def test_a_new_spec_is_not_failed_by_the_status_of_the_old(
    ebbtide, kube, namespace, queue, monkeypatch
):
    library.store({"_/Queue": BY_MOOD})
    kube.apply([queue | {"spec": {"size": 1}}], manager="ebbtide")
    report(kube, queue, mood="Degraded", observedGeneration=1)

    def catch_up():
        report(kube, queue, mood="Healthy", observedGeneration=2)

    assert "yet to see" in await sync(ebbtide, namespace, [queue | {"spec": {"size": 2}}], catch_up)

    # A controller that never catches up leaves the script the last word.
    monkeypatch.setattr(awaiting, "FIRST_STATUS_WITHIN", 0.2)
    assert "taken as ready" not in await sync(ebbtide, namespace, [queue | {"spec": {"size": 3}}])
    report(kube, queue, mood="Degraded")
    with pytest.raises(api.EbbtideError, match="by the script"):
        await sync(ebbtide, namespace, [queue | {"spec": {"size": 4}}])


async def test_a_guess_holds_a_sync_only_for_a_while(ebbtide, kube, namespace, queue, monkeypatch):
    monkeypatch.setattr(awaiting, "FIRST_STATUS_WITHIN", 0.2)
    kube.apply([queue], manager="ebbtide")
    report(kube, queue, conditions=[])
    said = await sync(ebbtide, namespace, [queue])
    assert "showed no sign of readiness" in said
