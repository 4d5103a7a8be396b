"""An operator built on kopf as the one being removed, beside a bystander that may do anything.

kopf's finalizer and field manager name the framework, and not the workload or its API group.
"""

import pytest

from support.objects import deployment, only, rule
from support.operators import instance, kopf_operator
from support.signs import wait_refused
from support.trial import named
from support.unseen import with_rights


@pytest.fixture
def parts(trial):
    """The operator, a bystander, and an object that the operator has provided for."""
    name = trial.name
    operator = kopf_operator(name, namespace=name, cleanup_seconds=1)
    bystander = with_rights(deployment(name, "dashboard"), rule("*", "*", "*"))
    widget = instance(name, "a")
    trial.sync([*operator, *bystander, widget])
    assert trial.kube.wait_condition(widget)["metadata"]["finalizers"]
    assert trial.cloud() == [named(widget)]
    return operator, bystander, widget


def test_it_cannot_be_pruned_from_under_its_object_but_goes_with_it(trial, parts):
    operator, bystander, widget = parts
    staying = [*only(operator, "CustomResourceDefinition"), *bystander]
    refusal = trial.sync([*staying, widget], "--prune", code=1).text
    assert f"removing Deployment/{trial.name}/{trial.name} would strand {named(widget)}" in refusal

    trial.sync(staying, "--prune")
    assert trial.cloud() == []
    assert trial.kube.remaining([widget, *only(operator, "Deployment", "ClusterRole")]) == []


def test_its_object_is_stuck_once_its_rights_have_gone(kube, trial, parts):
    operator, _, widget = parts
    mark = kube.mark()
    kube.delete(*only(operator, "ClusterRoleBinding"), wait=True)
    kube.delete(widget)
    wait_refused(kube, mark, "widgets", "patch")
    assert kube.terminating(widget)
