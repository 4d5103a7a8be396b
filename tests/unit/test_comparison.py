"""Comparing a manifest with a live object, and showing the result."""

import json

import pytest

from ebbtide.model import kinds
from ebbtide.model.objects import is_older
from ebbtide.model.tracking import Tracking
from ebbtide.plan.changing.drift import Drift, drift, dropped
from ebbtide.plan.changing.fields import adopted, applied_by, extract
from ebbtide.plan.goals.normalise import LAST_APPLIED, without_repeats
from ebbtide.plan.secrecy import differences


def stored(spec, **fields_by_manager):
    entries = [
        {"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}}
        for manager, fields in fields_by_manager.items()
    ]
    return {"apiVersion": "v1", "metadata": {"managedFields": entries}, "spec": spec}


def env(*names):
    return {"env": [{"name": name} for name in names]}


def owning(*names):
    return {"f:env": {f'k:{{"name":"{name}"}}': {".": {}, "f:name": {}} for name in names}}


@pytest.mark.parametrize(
    ("wanted", "live", "paths"),
    [
        ({"a": 1}, stored({"a": 1, "default": 2}, ebbtide={"f:a": {}}), []),
        ({"a": 1}, stored({"a": 2}, other={"f:a": {}}), ["spec.a"]),
        ({"a": 1}, stored({"a": True}, ebbtide={"f:a": {}}), ["spec.a"]),
        ({"a": 1}, stored({"a": 1, "b": 2}, ebbtide={"f:a": {}, "f:b": {}}), ["spec.b"]),
        ({"a": False, "b": {}, "c": None}, stored({}, ebbtide={"f:a": {}, "f:b": {}, "f:c": {}}), []),
        ({"a": 1, "new": ""}, stored({"a": 1}, ebbtide={"f:a": {}}), ["spec.new"]),
        ({"a": 1, "new": {}}, stored({"a": 1}, ebbtide={"f:a": {}}), ["spec.new"]),
        (
            {"atomic": {"x": 1}},
            stored({"atomic": {"x": 1, "y": 2}}, ebbtide={"f:atomic": {}}),
            ["spec.atomic.y"],
        ),
        ({"args": ["a"]}, stored({"args": ["a", "b"]}, ebbtide={"f:args": {}}), ["spec.args"]),
        (env("A"), stored(env("A", "B"), ebbtide=owning("A"), other=owning("B")), []),
        (env("A"), stored(env("A", "B"), ebbtide=owning("A", "B")), ["spec.env[name=B]"]),
        (env("A", "B"), stored(env("B", "A"), ebbtide=owning("A", "B")), ["spec.env"]),
        (
            {"ports": [{"port": 53}]},
            stored(
                {"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]},
                ebbtide={"f:ports": {'k:{"port":53,"protocol":"TCP"}': {".": {}, "f:port": {}}}},
            ),
            [],
        ),
    ],
)
def test_drift(wanted, live, paths):
    assert [each.path for each in differences(kinds.POD, drift({"spec": wanted}, live, "ebbtide"))] == paths


def test_extract_leaves_out_defaults_and_what_others_added():
    live = {"spec": {**env("A", "B"), "default": 1}}
    assert extract(live, {"f:spec": owning("A")}) == {"spec": env("A")}


@pytest.mark.parametrize(
    ("version", "than", "older"),
    [("9", "10", True), ("10", "9", False), ("7", "7", False), ("", "7", False), ("a1", "b22", False)],
)
def test_only_numbered_versions_have_an_order(version, than, older):
    assert is_older(version, than) is older


def test_adoption_takes_no_finalizer():
    fields = {"f:data": {"f:k": {}}, "f:metadata": {"f:finalizers": {'v:"x/y"': {}}}}
    live = {"apiVersion": "v1", "metadata": {"managedFields": [{"manager": "helm", "fieldsV1": fields}]}}
    owned = {entry["manager"]: entry["fieldsV1"] for entry in adopted(live, "ebbtide", {"helm"}, {})}
    assert owned == {"ebbtide": {"f:data": {"f:k": {}}}, "helm": {"f:metadata": fields["f:metadata"]}}


@pytest.mark.parametrize(
    "path", [("data", "k"), ("data",), ("metadata", "annotations", "any/copy"), ("metadata",)]
)
def test_a_secrets_values_are_masked_in_a_diff(path):
    (shown,) = differences(kinds.SECRET, [Drift(path, "old-value", {"k": "new-value"})])
    assert (shown.old, shown.new) == ("(hidden)", "(hidden)")


def test_adoption_drops_what_was_last_applied_but_no_default():
    fields = {"f:spec": {"f:kept": {}, "f:old": {}, "f:default": {}, "f:atomic": {}}}
    last = {"spec": {"kept": 1, "old": 2, "atomic": [{"a": 1}]}}
    metadata = {
        "annotations": {LAST_APPLIED: json.dumps(last)},
        "managedFields": [{"manager": "argocd-controller", "operation": "Update", "fieldsV1": fields}],
    }
    live = {
        "metadata": metadata,
        "spec": {"kept": 1, "old": 2, "default": 3, "atomic": [{"a": 1, "default": 4}]},
    }
    body = {"spec": {"kept": 1, "atomic": [{"a": 1}]}}
    assert dropped(body, live, applied_by(live, {"argocd-controller"})) == [Drift(("spec", "old"), 2, None)]


def test_the_last_of_a_repeated_variable_counts():
    variables = [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}]
    pod = {"spec": {"containers": [{"env": variables}]}}
    sent = without_repeats(pod)
    assert sent["spec"]["containers"][0]["env"] == [variables[2], variables[1]]
    assert len(variables) == 3


@pytest.mark.parametrize(
    ("labeller", "owner"), [("kube-controller-manager", ""), ("argocd-controller", "web")]
)
def test_a_label_that_kubernetes_passed_on_gives_no_ownership(labeller, owner):
    tracking = Tracking("label", "app")
    entries = [
        {"manager": labeller, "fieldsV1": {"f:metadata": {"f:labels": {"f:app": {}}}}},
        {"manager": "kube-scheduler"},
    ]
    claim = {"metadata": {"labels": {"app": "web"}, "managedFields": entries}}
    assert tracking.owner(kinds.CLAIM.ref("ns", "data-web-0"), claim) == owner
