"""An APIService with no backend. It harms its whole cluster, so these tests share one of their own."""

import asyncio

import pytest

from ebbtide.argo.clusters import LOCAL_SERVER, Cluster
from ebbtide.controller.destinations import Destination
from ebbtide.kube import connect, discovery
from ebbtide.model.kinds import DEPLOYMENT
from support.driver import Driver, wave
from support.kube import condition
from support.objects import config_map, deployment, manifest, namespace_object, service
from support.servers import aggregated_api
from support.trial import Trial, named


@pytest.fixture
def kube(module_kube):
    yield module_kube
    module_kube.discard([each for each in module_kube.list("APIService") if each["spec"].get("service")])
    module_kube.wait_until(lambda: ".example" not in str(module_kube.request("GET", "/apis")))


async def test_both_kinds_of_discovery_survive_a_broken_api_service(kube, monkeypatch):
    kube.apply("""
        apiVersion: apiregistration.k8s.io/v1
        kind: APIService
        metadata: {name: v1.broken.example}
        spec:
          {group: broken.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
           insecureSkipTLSVerify: true, service: {namespace: default, name: missing}}
    """)
    async with connect() as client, asyncio.timeout(60):
        while not (aggregated := await client.discover()).broken:
            await asyncio.sleep(0.05)
        monkeypatch.setattr(discovery, "_ACCEPT", "application/json")
        legacy = await client.discover()
    assert aggregated.broken == legacy.broken == {"broken.example/v1"}
    assert set(aggregated.preferred()) == set(legacy.preferred())
    assert set(aggregated) == set(legacy)
    assert legacy.find(DEPLOYMENT)


@pytest.mark.thorough
async def test_charts_are_still_told_of_an_api_that_is_down(kube, tmp_path):
    group = "readings.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": "default", "name": "told", "port": 9443}}
    registration = manifest("apiregistration.k8s.io/v1", "APIService", "", f"v1.{group}", spec=spec)
    front, _ = kube.apply([service("default", "told", 9443), deployment("default", "told")])
    async with connect() as client, asyncio.timeout(120):
        destination = Destination(Cluster("in-cluster", LOCAL_SERVER), client, "", "default", is_home=True)

        async def is_told():
            await asyncio.sleep(0.1)
            return f"{group}/v1/Reading" in (await destination.capabilities(0))[1]

        with aggregated_api(tmp_path, front, group, verbs=("list", "watch")):
            kube.apply(registration)
            while not await is_told():
                pass
        kube.patch(registration, {"spec": {"service": {"name": "missing"}}})
        while not (await destination.served())[1].broken:
            assert await is_told()
        kube.delete(registration)
        while await is_told():
            pass
    kube.delete("Deployment", "default", "told", propagation="Foreground", wait=True)
    kube.delete(front)


def test_it_stops_only_the_deletion_of_a_namespace(kube, ebbtide):
    spec = {
        "group": "broken.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": "default", "name": "backend"},
    }
    registration = manifest("apiregistration.k8s.io/v1", "APIService", "", "v1.broken.example.com", spec=spec)
    broken, plain, owner = (Trial(kube, ebbtide, name, "default") for name in ("broken", "plain", "owner"))
    broken.sync([registration, service("default", "backend")], "--no-wait")
    kube.wait_until(lambda: kube.get(registration)["status"].get("conditions"))

    manifests = [config_map("default", "plain"), deployment("default", "plain")]
    plain.sync(manifests)
    plain.delete()
    plain.assert_gone(manifests)

    # Kubernetes cannot finish off any Namespace now, so the command must name the cause.
    contents = config_map("owned", "contents")
    owner.sync([namespace_object("owned"), contents])
    result = owner.delete(code=1)
    assert "broken.example.com" in result.err and "Namespace/owned" in result.err, result
    assert "timed out" not in result.err and not kube.terminating("Namespace", "owned")
    assert not kube.exists(contents)

    assert named(registration) in broken.delete().out
    assert not kube.exists(registration)
    owner.delete()
    owner.assert_gone([namespace_object("owned")])


def test_an_api_service_goes_before_its_backend_and_the_twin(ebbtide, kube, tmp_path):
    app, group = Driver(ebbtide, kube, "default"), "metrics.example.com"
    backend = [deployment("default", "api"), service("default", "api", 9443)]
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": "default", "name": "api", "port": 9443}}
    registration = manifest("apiregistration.k8s.io/v1", "APIService", "", f"v1.{group}", spec=spec)
    (front,) = kube.apply(backend[1])
    backend[1]["spec"]["clusterIP"] = front["spec"]["clusterIP"]
    with aggregated_api(tmp_path, front, group):
        app.sync([registration, *backend])
        assert condition(kube.get(registration), "Available") == "True"
        app.sync([registration, *(wave(1, obj) for obj in backend)])
        run = app.delete()
    assert run.story[0] == f"-apiservices/v1.{group}", run
    assert kube.remaining([registration, *backend]) == []

    # Left without its backend, it blocks the deletion of a Namespace that has nothing to do with it.
    bystander = namespace_object("bystander")
    kube.apply([registration, bystander])
    kube.delete(bystander)
    kube.wait_condition(bystander, condition="NamespaceDeletionDiscoveryFailure")

    # Nor does a broken APIService keep Ebbtide from other work.
    app.sync([config_map("default", "main")])
    assert app.delete().story == ["-configmaps/main"]
