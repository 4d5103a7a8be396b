"""A sync leaves what is someone else's: a controller's fields, another app's object, a later change."""

import asyncio

import pytest

import ebbtide as api
from support.changing import edited, ready_pods
from support.objects import config_map, deployment, manifest, service
from support.trial import TRACKING_ID, named


def test_a_key_that_a_controller_added_to_a_selector_stays(app, kube, namespace):
    def selector():
        return kube.get("Service", namespace, "web")["spec"]["selector"]

    wide = service(namespace, "web")
    narrow = edited(wide, {"spec.selector.tier": "front"})
    app.install([narrow])
    kube.patch(narrow, {"spec": {"selector": {"hash": "blue"}}}, manager="rollouts-controller")
    assert not app.install([narrow]).writes
    # The key outlasts an apply for another reason, after which the server takes the whole map for the app's.
    app.sync([edited(narrow, {"spec.selector.tier": "back"})])
    assert selector() == {"app": "web", "tier": "back", "hash": "blue"}
    kube.patch(
        narrow, {"spec": {"selector": {"hash": "green", "app": "wrong"}}}, manager="rollouts-controller"
    )
    app.sync([wide])
    assert selector() == {"app": "web", "hash": "green"}


def test_a_selector_key_of_unknown_origin_stays_with_a_warning(app, kube, namespace):
    web = service(namespace, "web")
    kube.create(edited(web, {"spec.selector.track": "old"}), manager="helm")
    kube.patch(web, {"spec": {"selector": {"hash": "blue"}}}, manager="rollouts-controller")
    assert "keeps spec.selector.hash, spec.selector.track" in app.install([web]).text
    assert kube.get(web)["spec"]["selector"] == {"app": "web", "hash": "blue", "track": "old"}
    assert "keeps" not in app.install([web]).text


@pytest.mark.parametrize("autoscaler", ["in the app", "beside it", "none"])
def test_replicas_that_are_handed_to_an_autoscaler_stay(app, kube, namespace, autoscaler):
    web = deployment(namespace, "web")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"minReplicas": 1, "maxReplicas": 9, "scaleTargetRef": target}
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", namespace, "web", spec=spec)
    app.install([edited(web, {"spec.replicas": 3})])
    pods = ready_pods(kube, namespace, "web")
    app.beside([scaler] * (autoscaler == "beside it"))
    new = [edited(web, {"metadata.labels.v": "2"}), *[scaler] * (autoscaler == "in the app")]
    app.sync(new)
    if autoscaler == "none":
        assert kube.get(web)["spec"]["replicas"] == 1
        return
    assert ready_pods(kube, namespace, "web") == pods
    kube.patch(web, {"spec": {"replicas": 2}}, manager="autoscaler", subresource="scale")
    app.install([edited(new[0], {"metadata.labels.v": "3"}), *new[1:]], "--no-wait")
    assert kube.get(web)["spec"]["replicas"] == 2


def test_a_bundle_that_is_left_to_an_injector_stays(app, kube, namespace):
    call = {"service": {"namespace": namespace, "name": "hook"}}
    hook = {
        "name": "a.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": call,
    }
    bare = manifest(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", namespace, webhooks=[hook]
    )
    app.install([edited(bare, {"webhooks.0.clientConfig.caBundle": "YnVuZGxl"})])
    app.sync([edited(bare, {"metadata.annotations.inject": "true"})])
    assert kube.get(bare)["webhooks"][0]["clientConfig"]["caBundle"] == "YnVuZGxl"


async def run(cluster, plan, **options):
    return [event async for event in cluster.run(plan, timeout=60, **options)]


def sync_of(ebbtide, name, namespace, *manifests):
    return api.Sync(api.load(name, ebbtide.source(manifests), namespace=namespace))


@pytest.mark.parametrize("exists", [False, True], ids=["created", "adopted"])
async def test_of_two_apps_that_race_for_an_object_one_is_refused(ebbtide, kube, namespace, exists):
    kube.apply([config_map(namespace, "same")] * exists, manager="kubectl")
    async with api.connect() as cluster:
        requests = [
            sync_of(ebbtide, name, namespace, config_map(namespace, "same", key=name)) for name in "pq"
        ]
        plans = [await cluster.plan(request) for request in requests]
        ends = await asyncio.gather(
            *(run(cluster, plan, as_shown=False) for plan in plans), return_exceptions=True
        )
    (refusal,) = [end for end in ends if isinstance(end, api.OperationError)]
    winner, live = "pq"[1 - ends.index(refusal)], kube.get("ConfigMap", namespace, "same")
    assert f"belongs to app {namespace}/{winner}" in str(refusal) and live["data"]["key"] == winner
    assert live["metadata"]["annotations"][TRACKING_ID].startswith(f"ebbtide_{namespace}_{winner}:")


async def test_a_plan_writes_only_what_it_showed(ebbtide, kube, trial):
    blue, other = config_map(trial.name, "colour", key="blue"), config_map(trial.name, "other")
    trial.sync([blue, other])
    async with api.connect() as cluster:
        plan = await cluster.plan(
            sync_of(ebbtide, trial.name, trial.name, blue, edited(other, {"data.key": "2"}))
        )
        trial.sync([edited(blue, {"data.key": "red"}), other, config_map(trial.name, "third")])
        with pytest.raises(api.OperationError, match=f"would also write {named(blue)}"):
            await run(cluster, plan)
    assert [kube.get(each)["data"]["key"] for each in (blue, other)] == ["red", "value"]


def test_a_terminal_is_shown_the_new_plan(kube, trial, at_terminal):
    blue = config_map(trial.name, "colour", key="blue")
    trial.sync([blue, config_map(trial.name, "old")])
    terminal = at_terminal("sync", trial.source([blue]), "--prune")
    terminal.expect("[y/N]")
    trial.sync([edited(blue, {"data.key": "red"})])
    terminal.type("y\n")
    terminal.finish(1)
    assert '- data.key: "red"' in terminal.screen and kube.get(blue)["data"]["key"] == "red"
