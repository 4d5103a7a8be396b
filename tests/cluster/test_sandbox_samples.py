"""The sample operators clean up in a careful order, and really strand objects in a careless one."""

import pytest

from support.examples import example
from support.kube import KubeError, condition
from support.objects import claim, ingress, only, without
from support.operators import csi_driver, group_of, instance, kopf_operator, load_balancer, operator
from support.signs import sample_reconciles, wait_refused
from support.waiting import unique


@pytest.fixture
def name():
    return unique("sample")


@pytest.fixture
def install(kube):
    """Applies manifests, waits for their Deployments, and discards them after the test."""
    installed = []

    def apply(manifests):
        installed.extend(manifests)
        kube.apply(manifests)
        for workload in only(manifests, "Deployment"):
            kube.wait_condition(workload, condition="Available")
        return manifests

    yield apply
    kube.discard(installed)


def stop(kube, manifests):
    """A Pod goes only after its process has ended, so nobody is then left to act."""
    (workload,) = only(manifests, "Deployment")
    kube.delete(workload)
    kube.wait_until(lambda: not kube.list("Pod", workload["metadata"]["namespace"]), "the operator to stop")


def refusal(kube, obj, **options):
    try:
        kube.apply(obj, **options)
    except KubeError as error:
        return error.message
    return ""


@pytest.mark.parametrize("build", [operator, kopf_operator])
def test_an_operator_cleans_up_only_while_its_pod_runs(kube, install, name, build):
    manifests = install(build(name))
    first, second = map(kube.wait_condition, install([instance(name, "first"), instance(name, "second")]))
    assert first["status"]["observedGeneration"] == 1
    kube.delete(first, wait=True)
    assert kube.sandbox.cloud(name) == [f"Widget/{name}/second"]

    stop(kube, manifests)
    kube.delete(second)
    assert kube.terminating(second)
    assert kube.sandbox.cloud(name) == [f"Widget/{name}/second"]

    kube.apply(manifests)
    kube.wait_gone(second)
    assert [event.action for event in kube.sandbox.cloud_log(name)] == ["created"] * 2 + ["deleted"] * 2


def test_an_operator_needs_its_rbac(kube, install, name):
    manifests = install(operator(name, cluster_scoped=True, cleanup_seconds=0.2))
    widget = kube.wait_condition(*install([instance(name, name, namespace="")]))
    mark = kube.mark()
    kube.delete(*only(manifests, "ClusterRoleBinding"))
    kube.delete(widget)
    wait_refused(kube, mark, "widgets", "get")
    assert kube.terminating(widget) and kube.sandbox.cloud(name)
    kube.apply(manifests)
    kube.wait_gone(widget)
    assert kube.sandbox.cloud(name) == []


def test_a_child_is_rebuilt_by_one_operator_and_finalized_by_another(kube, install, name):
    second = f"{name}-second"
    install(operator(second, kind="Gadget") + operator(name, child=(second, "Gadget"), no_status=True))
    (parent,) = install([instance(name, "a")])
    child = instance(second, "a-child", kind="Gadget", namespace=name)
    kube.delete(kube.wait_condition(child))
    kube.wait_until(lambda: len(kube.sandbox.cloud_log(f"Gadget/{name}")) == 3, "the child to come back")
    assert "status" not in kube.get(parent)

    kube.delete(parent, wait=True)
    kube.sandbox.refresh_garbage_collector()
    kube.wait_gone(child)
    assert kube.sandbox.cloud(name) == []


def test_an_operator_can_create_its_crd(kube, install, name):
    assert not only(install(operator(name, create_crd=True)), "CustomResourceDefinition")
    crd = kube.wait_condition(
        "CustomResourceDefinition", f"widgets.{group_of(name)}", condition="Established"
    )
    kube.wait_until(lambda: not refusal(kube, instance(name, "a")))
    kube.wait_condition(instance(name, "a"))
    kube.delete(crd, wait=True)
    assert kube.sandbox.cloud(name) == []


def test_a_webhook_validates_mutates_and_fails_closed(kube, install, name):
    manifests = install(operator(name, mutating=True))
    (widget,) = widgets = [instance(name, "a")]
    kube.wait_until(lambda: not refusal(kube, widget))
    assert kube.wait_condition(*install(widgets))["spec"] == {"size": 1, "tier": "standard"}
    assert "spec.invalid must not be set" in refusal(kube, instance(name, "b", invalid=True))
    stop(kube, manifests)
    with pytest.raises(KubeError, match="failed calling webhook"):
        kube.delete(widget)


def test_a_webhook_can_lag_behind_its_pod(kube, install, name):
    mark = kube.mark()
    sample_reconciles(
        kube, *only(install(operator(name, webhook_delay=600)), "ValidatingWebhookConfiguration")
    )
    # With no delay, it would by now have asked for the address to listen on.
    assert "services" not in [each.resource for each in kube.requests(mark, agent="sample-")]
    assert "connection refused" in kube.wait_until(lambda: refusal(kube, instance(name, "a"), dry_run=True))


def test_a_self_registered_webhook_comes_back_while_its_operator_lives(kube, install, name):
    manifests = install(operator(name, register_webhook=True))
    registration = ("ValidatingWebhookConfiguration", f"widgets.{group_of(name)}")
    kube.delete(kube.wait_until(lambda: kube.get(*registration)))
    kube.wait_until(lambda: kube.exists(*registration))
    kube.wait_until(
        lambda: "must not be set" in refusal(kube, instance(name, "a", invalid=True), dry_run=True)
    )
    stop(kube, manifests)
    kube.delete(*registration)
    assert not kube.exists(*registration)


def test_held_rbac_is_released_only_with_the_deployment(kube, install, name):
    manifests = install(operator(name, hold_rbac=True))
    held = [("Role", name, f"{name}-held"), ("ServiceAccount", name, name)]
    kube.wait_until(lambda: all(kube.get(*where)["metadata"].get("finalizers") for where in held))
    kube.delete(*kube.list("Pod", name), wait=True)
    kube.wait_condition(*kube.wait_until(lambda: kube.list("Pod", name)))
    for where in held:
        kube.delete(*where)
        sample_reconciles(kube, *where)
    assert all(kube.terminating(*where) for where in held)
    stop(kube, manifests)
    assert not any(kube.exists(*where) for where in held)


def test_controllers_of_built_in_kinds_take_only_their_own_class(kube, install, name):
    install(load_balancer(name) + csi_driver(f"{name}-csi", namespace=name, wait=False))
    web, other, data = install(
        [ingress(name, "web", name), ingress(name, "other", "other"), claim(name, "data", f"{name}-csi")]
    )
    kube.wait_until(
        lambda: len(kube.sandbox.cloud(name)) == 2 and kube.get(data)["status"]["phase"] == "Bound"
    )
    assert "finalizers" not in kube.get(other)["metadata"]
    volume = kube.get(data)["spec"]["volumeName"]
    kube.delete(web, wait=True)
    kube.delete(data)
    kube.wait_gone("PersistentVolume", volume)
    assert kube.sandbox.cloud(name) == []


def test_the_examples(private_kube):
    """One story, since the examples have fixed names and so need a cluster of their own."""
    kube, cloud = private_kube, private_kube.sandbox.cloud
    platform, widgets = example("platform"), example("operator")
    database, pool = ("Database", "orders"), ("StoragePool", "pool")

    def bring_up():
        kube.apply(platform)
        kube.wait_condition("Deployment", "shop", "web", condition="Available")
        kube.wait_until(lambda: kube.get("Ingress", "shop", "web")["status"]["loadBalancer"])
        assert kinds_in_cloud() == ["Database", "Disk", "Disk", "LoadBalancer", "StoragePool"]

    def kinds_in_cloud():
        return [resource.partition("/")[0] for resource in cloud() if "Widget" not in resource]

    kube.apply(widgets)
    bring_up()

    # Clean-up reads the credentials and the ProviderConfig.
    account = only(platform, "Secret", "ProviderConfig")
    kube.delete(*only(account, "Secret"))
    kube.delete(*database)
    kube.wait_until(lambda: "no credentials" in str(kube.get(*database)["status"]))
    kube.delete(*only(account, "ProviderConfig"))
    kube.wait_until(lambda: "ProviderConfig production not found" in str(kube.get(*database)["status"]))
    assert condition(kube.get(*database), "Ready") == "False"
    kube.apply(account)
    kube.wait_gone(*database)

    # Disks cannot be deleted without their pool.
    kube.delete(*pool, wait=True)
    for obj in platform:
        if obj["metadata"].get("namespace") == "shop":
            kube.delete(obj)
    kube.wait_until(lambda: [v["status"]["phase"] for v in kube.list("PersistentVolume")] == ["Released"] * 2)
    kube.wait_gone("Ingress", "shop", "web")
    for released in kube.list("PersistentVolume"):
        sample_reconciles(kube, released)
    assert kinds_in_cloud() == ["Disk", "Disk"]
    kube.apply(only(platform, "StoragePool"))
    kube.wait_until(lambda: not kube.list("PersistentVolume"))
    kube.delete(*pool, wait=True)
    assert kinds_in_cloud() == []

    # All at once, nothing is cleaned up.
    bring_up()
    before = cloud()
    assert {"Widget/widgets/small", "Widget/widgets/large"} < set(before)
    everything = without(platform + widgets, "Namespace", "CustomResourceDefinition")
    for obj in only(everything, "ClusterRoleBinding") + everything:
        kube.delete(obj)
    kube.wait_until(lambda: not kube.list("Pod"))
    assert cloud() == before
    stranded = ["Database/orders", "Ingress/web", "StoragePool/pool", "Widget/large", "Widget/small"]
    assert sorted(kube.remaining(everything)) == stranded
