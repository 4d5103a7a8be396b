"""The twins of test_teardown.py: the same apps really do get stuck, or lose things, in a careless order.

The platform's twin is `test_the_examples` in test_sandbox_samples.py.
"""

import pytest

from support.kube import KubeError
from support.objects import claim, deployment, only
from support.operators import csi_driver, instance, kopf_operator, operator
from support.signs import storage_catches_up, wait_event
from support.trial import CRD, named


def stop_controllers(trial, manifests):
    """A Pod goes only after its process has ended, so nobody is then left to clean up."""
    for workload in only(manifests, "Deployment"):
        trial.kube.delete(workload)
    trial.kube.wait_until(lambda: not trial.kube.list("Pod", trial.namespace), "the controllers to stop")


@pytest.mark.parametrize("build", [operator, kopf_operator])
def test_resources_and_their_namespace_are_stuck_once_the_operator_has_gone(kube, trials, build):
    trial = trials()
    manifests, widget = build(trial.name), instance(trial.name, "a")
    trial.arrange(manifests, widget)
    kube.wait_condition(widget)
    stop_controllers(trial, manifests)
    kube.delete(widget)
    kube.delete("Namespace", trial.name)
    if build is operator:
        kube.wait_condition("Namespace", trial.name, condition="NamespaceFinalizersRemaining")
    assert kube.terminating(widget)
    assert trial.cloud() == [named(widget)]


def test_a_webhook_refuses_an_early_creation_and_a_late_deletion(kube, trial):
    name, widget = trial.name, instance(trial.name, "a")
    manifests = operator(name, namespace=name, webhook_delay=1)
    trial.seen += [widget, *manifests]

    def refused():
        try:
            kube.apply(widget, dry_run=True)
        except KubeError as error:
            return "failed calling webhook" in error.message
        return False

    kube.apply(manifests[:-1])
    kube.wait_until(refused)
    trial.arrange(manifests[-1])
    kube.wait_until(lambda: not refused())
    kube.wait_condition(*kube.apply(widget))
    stop_controllers(trial, manifests)
    with pytest.raises(KubeError, match="failed calling webhook"):
        kube.delete(widget)
    kube.delete(*only(manifests, "ValidatingWebhookConfiguration"))
    kube.wait_until(lambda: not refused())


def test_a_child_is_stranded_if_only_its_parent_is_awaited(kube, trial):
    name, second = trial.name, f"{trial.name}-second"
    manifests = [
        *operator(second, namespace=name, kind="Gadget", cleanup_seconds=600),
        *operator(name, namespace=name, child=(second, "Gadget")),
    ]
    parent, child = instance(name, "a"), instance(second, "a-child", kind="Gadget", namespace=name)
    trial.arrange(manifests, parent)
    trial.seen.append(kube.wait_condition(child))
    kube.delete(parent, wait=True)
    stop_controllers(trial, manifests)
    kube.delete(child)  # As the garbage collector does, once it has learnt of the kind.
    assert kube.terminating(child)
    assert trial.cloud() == [named(child)]


def test_a_claim_neither_binds_before_its_consumer_nor_frees_its_disk_after_its_driver(kube, trial):
    name = trial.name
    driver, data = csi_driver(name, namespace=name), claim(name, "data", name)
    trial.arrange(driver, data)
    wait_event(kube, data, "WaitForFirstConsumer")
    assert kube.get(data)["status"]["phase"] == "Pending"
    consumer = trial.arrange(deployment(name, "web", claims=["data"]))
    volume = kube.get("PersistentVolume", kube.get(data)["spec"]["volumeName"])
    trial.seen.append(volume)
    stop_controllers(trial, driver + consumer)
    kube.delete(data, wait=True)
    storage_catches_up(kube)
    assert kube.exists(volume) and len(trial.cloud()) == 1


def test_a_crd_takes_another_teams_objects_along(kube, trial):
    theirs, crd = instance(trial.name, "theirs"), only(operator(trial.name), CRD)
    trial.arrange(crd, theirs)
    kube.delete(*crd, wait=True)
    kube.apply(crd)
    assert not kube.exists(theirs)
