"""An object that goes with its controller is an error only on good evidence that it has a finalizer."""

from copy import deepcopy

import pytest

from support.lint_score import lint_errors
from support.linting import brief, report, save, wave
from support.objects import config_map, deployment, grant, ingress, manifest, only, rule, without
from support.operators import instance, load_balancer, operator
from support.planning import annotated, finalized

GROUP, CRD = "op.example.com", "CustomResourceDefinition"
FULL = "get list watch create update patch delete"
STATUS = rule(GROUP, "widgets/status", "update patch")
SCAFFOLDED = [rule(GROUP, "widgets", FULL), STATUS, rule(GROUP, "widgets/finalizers", "update")]
WIDGET = instance("op", "a")
OPT_IN = {"properties": {"revertOnDeletion": {"type": "boolean"}}}
PHASES = {"status": {"properties": {"phase": {"enum": ["Ready", "Deleting"]}}}}


def installed(rules=SCAFFOLDED, **properties):
    parts = deepcopy(operator("op"))
    only(parts, "ClusterRole")[0]["rules"] = rules
    only(parts, CRD)[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = properties
    return parts


def policy(**schema):
    return installed(spec={"properties": {"deletionPolicy": {"type": "string", **schema}}})


def with_siblings(verbs):
    rules = [rule(GROUP, "widgets", "get list watch update patch"), STATUS]
    rules += [rule(GROUP, "bolts nuts", verbs), rule(GROUP, "bolts/status nuts/status", "update")]
    return [*installed(rules), *(only(operator("op", kind=kind), CRD)[0] for kind in ("Bolt", "Nut"))]


def of_class(value):
    named = manifest(f"{GROUP}/v1", "WidgetClass", "ns", "c", deletionPolicy=value)
    return [installed(), wave(-1, named), instance("op", "a", namespace="ns", widgetClassName="c")]


def another(name, rules):
    return [deployment(name, name, account=name), *grant(name, name, name, rules)]


def kept(objects):
    return [annotated(each, sync_options="Delete=false") for each in objects]


def guarded(finalizer):
    obj = config_map("ns", "a")
    obj["metadata"]["finalizers"] = [finalizer]
    return [installed([*SCAFFOLDED, rule("", "configmaps", FULL)]), obj]


def balancer(verbs):
    parts = load_balancer("lb")
    only(parts, "ClusterRole")[0]["rules"][0]["verbs"] = verbs.split()
    return [parts, ingress("ns", "web", "lb")]


EDITOR = [rule(GROUP, "widgets", FULL)]
CASES = {
    "an editor": ([installed(EDITOR), WIDGET], "warning"),
    "scaffolded rights": ([installed(), WIDGET], "warning"),
    "only the status": ([installed([rule(GROUP, "widgets", "list watch"), STATUS]), WIDGET], None),
    "a finalizer in the manifest": ([installed(), finalized(WIDGET)], "error"),
    "patch and nothing more": ([operator("op"), WIDGET], "error"),
    "patch, in a role that two share": (
        [operator("op"), deployment("op", "b", account="op"), WIDGET],
        "warning",
    ),
    "patch with no status": ([operator("op", no_status=True), WIDGET], "warning"),
    "the one kind that it may write": ([with_siblings("list watch"), WIDGET], "error"),
    "one of the kinds that it may write": ([with_siblings("list watch update"), WIDGET], "warning"),
    "a phase for going": ([installed(**PHASES), WIDGET], "error"),
    "a phase for going, and clean-up that is not asked for": (
        [installed(**PHASES, spec=OPT_IN), WIDGET],
        "warning",
    ),
    "a phase for going, and clean-up that is asked for": (
        [installed(**PHASES, spec=OPT_IN), instance("op", "a", revertOnDeletion=True)],
        "error",
    ),
    "patch on all resources": ([installed([rule(GROUP, "*", "list watch patch")]), WIDGET], "warning"),
    "a policy that deletes": ([installed(), instance("op", "a", deletionPolicy="Delete")], "error"),
    "a policy that deletes by default": ([policy(default="Delete"), WIDGET], "error"),
    "a policy that keeps by default": ([policy(default="None"), WIDGET], "warning"),
    "a policy that keeps": (
        [policy(default="Delete"), instance("op", "a", deletionPolicy="Orphan")],
        "warning",
    ),
    "a class that deletes": (of_class("Delete"), "error"),
    "a class that retains": (of_class("Retain"), "warning"),
    "two controllers that both go": ([installed(**PHASES), another("b", SCAFFOLDED), WIDGET], "error"),
    "one of two controllers stays": (
        [installed(**PHASES), kept(another("b", SCAFFOLDED)), WIDGET],
        "warning",
    ),
    "one of two controllers goes later": (
        [installed(**PHASES), wave(-1, another("b", SCAFFOLDED)), WIDGET],
        "warning",
    ),
    "an editor stays": ([installed(**PHASES), kept(another("b", EDITOR)), WIDGET], "error"),
    "only an editor goes": ([kept(installed(**PHASES)), another("b", EDITOR), WIDGET], "warning"),
    "only an editor is in sight": ([without(installed(EDITOR), CRD), finalized(WIDGET)], "warning"),
    "a built-in kind with the controller's finalizer": (guarded(f"{GROUP}/held"), "error"),
    "a built-in kind with another's finalizer": (guarded("example.org/held"), "warning"),
    "an Ingress whose controller may write it": (balancer("list watch update patch"), "error"),
    "an Ingress whose controller may do anything": (balancer("*"), "warning"),
}


@pytest.mark.parametrize("case", CASES)
def test_severity(case, tmp_path):
    manifests, expected = CASES[case]
    source = save(tmp_path / "app.yaml", *manifests)
    found = [each.split()[:2] for each in brief(report(source))]
    assert found == ([[expected, "controller-goes-first"]] if expected else [])
    assert report(source, "--fix")["findings"] == []


@pytest.mark.parametrize(
    ("truth", "false"),
    [
        ({"Widget/op/a": {"removed_by": "Deployment/op/op"}}, 0),
        ({"Widget/op/a": {"removed_by": "Deployment/op/b"}}, 1),
        ({}, 1),
    ],
)
def test_the_score_follows_the_truth(truth, false):
    errors, wrong = lint_errors("op", [*operator("op"), deployment("op", "b"), WIDGET], "op", truth)
    assert (len(errors), len(wrong)) == (1, false)
