"""Needs that no reference shows: webhooks on Pods, node agents, and controllers that use no finalizer."""

from datetime import datetime

import pytest

from ebbtide.sandbox.samples.definitions import WEBHOOK_PORT
from support.kube import EBBTIDE
from support.objects import config_map, deployment, only, service
from support.operators import operator
from support.trial import finish, read_until
from support.unseen import node_agent, pod_webhook, published, registrar


def in_namespace(name):
    return {"matchLabels": {"kubernetes.io/metadata.name": name}}


def seconds_outlived(kube, mark, namespace):
    """From the deletion of the Service to that of its controller."""
    times = {each.target: datetime.fromisoformat(each.received) for each in kube.deletes(mark, agent=EBBTIDE)}
    return (times[f"deployments/{namespace}/registrar"] - times[f"services/{namespace}/shop"]).total_seconds()


def injector(name, **options):
    """The sample operator, slow to become ready, as the backend of a webhook on Pods."""
    manifests = operator(name, namespace=name, mutating=True, ready_after=2)
    hook = pod_webhook(name, name, port=WEBHOOK_PORT, namespaceSelector=in_namespace(name), **options)
    return [*manifests, hook]


def ready_pods(kube, namespace, name):
    pods = kube.list("Pod", namespace, labels=f"app={name}")
    return [
        pod for pod in pods if all(c["ready"] for c in pod["status"].get("containerStatuses", [{"ready": 0}]))
    ]


def test_a_workload_is_applied_once_its_injector_serves(kube, trial):
    name = trial.name
    process = trial.start("sync", trial.source([*injector(name), deployment(name, "web")]))
    kube.wait_until(lambda: kube.exists("Deployment", name, "web"))
    assert ready_pods(kube, name, name)
    assert kube.exists("MutatingWebhookConfiguration", name)
    finish(process)


def test_in_the_naive_order_a_pod_misses_its_injector(kube, trial):
    name = trial.name
    manifests = [*injector(name), deployment(name, "web")]
    trial.seen += manifests
    kube.apply(manifests)
    kube.wait_until(lambda: kube.list("Pod", name, labels="app=web"))
    assert not ready_pods(kube, name, name)


def test_a_fail_closed_webhook_lets_its_own_backend_and_database_start(kube, trial):
    name = trial.name
    backend = deployment(name, "gate", args=["--store=db:5432"])
    hook = pod_webhook(name, "gate", kind="Validating", policy="Fail", namespaceSelector=in_namespace(name))
    hook["metadata"]["name"] = name
    trial.sync([hook, service(name, "gate"), backend, service(name, "db"), deployment(name, "db")])
    assert ready_pods(kube, name, "gate")
    assert ready_pods(kube, name, "db")


def test_a_network_agent_comes_first_and_goes_last(kube, trial):
    name = trial.name
    manifests = [node_agent(name, "agent", ready_after=1), deployment(name, "web", terminate_after=1)]
    process = trial.start("sync", trial.source(manifests))
    kube.wait_until(lambda: kube.exists(manifests[1]))
    assert ready_pods(kube, name, "agent")
    finish(process)

    process = trial.start("delete", "--yes")
    kube.wait_gone(manifests[0])
    assert not kube.list("Pod", name, labels="app=web")
    finish(process)
    trial.assert_gone(manifests)


@pytest.fixture
def records(trial):
    """A controller that polls each second, and so is given six, and a Service that it acts on."""
    manifests = [*registrar(trial.name, args=["--interval=1s"]), published(trial.name, "shop")]
    return [config_map(trial.name, "staying"), *manifests]


def test_a_controller_outlives_a_pruned_service_by_the_time_that_a_rule_states(
    kube, trial, records, tmp_path
):
    name, rules = trial.name, tmp_path / "rules.yaml"
    rules.write_text("rules: [{objects: {kind: Deployment, name: registrar}, settleSeconds: 2}]")
    trial.sync(records, "--rules", rules)
    assert [step["seconds"] for step in trial.plan(None)["steps"] if step["seconds"]] == [2]
    mark = kube.mark()
    trial.sync(records[:1], "--prune", "--rules", rules)
    assert seconds_outlived(kube, mark, name) >= 2


def test_a_rerun_gives_the_time_though_the_service_has_gone(kube, trial, records):
    trial.sync(records)
    process = trial.start("delete", "--yes")
    read_until(process, "it is given 6 s to clean up after")
    process.kill()
    assert kube.remaining(only(records, "Service", "Deployment")) == ["Deployment/registrar"]
    assert [step["seconds"] for step in trial.plan(None)["steps"] if step["seconds"]] == [6]
    kube.delete(*trial.lease)  # Or else the rerun would wait for it to lapse.
    assert f"settled  Deployment/{trial.name}/registrar" in trial.delete().out
    trial.assert_gone(records)


def test_the_controller_gives_the_time_and_says_so(kube, controller, repository, namespace):
    manifests = [*registrar(namespace, args=["--interval=1s"]), published(namespace, "shop")]
    (name,) = controller.deploy_all(repository, namespace, {"dns": manifests})
    mark = kube.mark()
    controller.delete(name, wait=False)
    controller.wait_condition(name, "6 s to clean up after")
    controller.wait_gone(name)
    assert seconds_outlived(kube, mark, namespace) >= 6


@pytest.mark.thorough
def test_the_time_reaches_across_the_children_of_an_application(
    kube, controller, repository, namespace, child
):
    dns = child("dns", registrar(namespace, args=["--interval=1s"]))
    shop = child("shop", [published(namespace, "shop")])
    (parent,) = controller.deploy_all(repository, controller.namespace, {"parent": [dns, shop]})
    controller.wait_all_settled(dns, shop)
    mark = kube.mark()
    controller.delete(parent)
    assert seconds_outlived(kube, mark, namespace) >= 6
