"""The pure parts of a move: Argo CD's flags, a set's preserved annotations, and an object's managers."""

import json

import pytest

from ebbtide.argo.application import HANDOVER
from ebbtide.argo.parameters import Parameters
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.workloads import APPLICATIONS, SETS, controller_in
from ebbtide.migration import arguments, marks
from ebbtide.migration.disowning import Heir, disowning, own_managers
from ebbtide.model.objects import merge_patched, with_metadata
from ebbtide.plan.changing.last_applied import annotated, describe
from ebbtide.plan.goals.normalise import LAST_APPLIED
from support.objects import config_map, deployment, manifest

POLICY, DRY_RUN = "applicationsetcontroller.policy", "applicationsetcontroller.dryrun"


def workload(args=(), **variables):
    obj = deployment("argocd", SETS, args=args)
    obj["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": f"ARGOCD_APPLICATIONSET_CONTROLLER_{name}", "value": value}
        for name, value in variables.items()
    ]
    return obj


@pytest.mark.parametrize(
    ("given", "parameters", "lost"),
    [
        (workload(["--policy=create-only"]), {}, True),
        (workload(["--policy", "create-only"]), {POLICY: "sync"}, True),
        (workload(["sh -c 'run --policy create-only'"]), {POLICY: " create-only "}, False),
        (workload(POLICY="create-only"), {}, True),
        (workload(["--policy=sync"], POLICY="create-only"), {POLICY: "sync"}, False),
        (workload(["--dry-run", "--debug"]), {}, True),
        (workload(["--dry-run"]), {DRY_RUN: "True"}, False),
        (workload(["--dry-run=false", "--enable-scm-providers"], POLICY=""), {}, False),
        (
            workload(["--preserved-labels=a", "--preserved-labels=b"]),
            {"applicationsetcontroller.global.preserved.labels": "b"},
            True,
        ),
        (
            workload(["--preserved-labels=a", "--preserved-labels=b"]),
            {"applicationsetcontroller.global.preserved.labels": "b, a"},
            False,
        ),
    ],
)
def test_a_guard_that_only_a_flag_or_variable_gives_is_in_the_way(given, parameters, lost):
    assert bool(list(arguments.obstacles(given, Parameters(parameters)))) == lost


@pytest.mark.parametrize(
    ("obj", "labels", "controller"),
    [
        (deployment("argocd", f"release-{APPLICATIONS}", kind="StatefulSet"), {}, APPLICATIONS),
        (deployment("argocd", "cut-short"), {"app.kubernetes.io/name": SETS}, SETS),
        (
            deployment("argocd", "gitops-application-controller"),
            {"app.kubernetes.io/part-of": "argocd"},
            APPLICATIONS,
        ),
        (deployment("argocd", "gitops", args=["entrypoint.sh", f"/usr/local/bin/{SETS}"]), {}, SETS),
        (deployment("argocd", "another-application-controller"), {}, ""),
        (deployment("argocd", "exporter", args=[f"--target={APPLICATIONS}"]), {}, ""),
        (deployment("argocd", "argocd-server"), {"app.kubernetes.io/part-of": "argocd"}, ""),
        (config_map("argocd", SETS), {}, ""),
    ],
)
def test_argo_cds_controllers_are_known_however_they_were_installed(obj, labels, controller):
    assert controller_in(with_metadata(obj, labels=labels)) == controller


@pytest.mark.parametrize(
    "own", [None, {"labels": ["a"]}, {"annotations": ["a"]}, {"annotations": [HANDOVER[0]]}]
)
def test_a_set_is_as_it_was_once_it_no_longer_preserves_the_marks(own):
    obj = {
        "metadata": {"name": "set", "annotations": {"a": "1"}},
        "spec": {"preservedFields": own} if own else {},
    }
    preserving = merge_patched(obj, marks.preserving(ApplicationSet(obj)))
    assert (
        marks.unpreserved(ApplicationSet(preserving)) == []
        and marks.preserving(ApplicationSet(preserving)) == {}
    )
    assert merge_patched(preserving, marks.not_preserving(ApplicationSet(preserving))) == obj


def entry(manager, operation, *keys):
    return {
        "manager": manager,
        "operation": operation,
        "fieldsV1": {"f:data": {f"f:{key}": {} for key in keys}},
    }


def secret_with(*entries):
    obj = manifest("v1", "Secret", "shop", "keys", data={"ours": "MQ==", "theirs": "Mg=="})
    obj["metadata"]["managedFields"] = list(entries)
    return obj


@pytest.mark.parametrize("server_side", [True, False])
def test_what_ebbtide_applied_passes_to_argo_cd_and_no_more(server_side):
    live = secret_with(
        entry("ebbtide", "Apply", "ours"),
        entry("ebbtide-scale", "Apply", "theirs"),
        entry("ebbtides", "Update"),
    )
    after = merge_patched(live, disowning(live, own_managers(live), Heir(server_side)))["metadata"]
    assert [
        (e["manager"], e["operation"], list(e["fieldsV1"]["f:data"])) for e in after["managedFields"]
    ] == [
        ("ebbtides", "Update", []),
        ("argocd-controller", "Apply" if server_side else "Update", ["f:ours"]),
    ]
    noted = json.loads(after.get("annotations", {}).get(LAST_APPLIED, "{}"))
    assert (noted.get("data"), noted.get("stringData")) == (None, None if server_side else {"ours": ""})


def test_a_manifest_that_is_too_large_for_an_annotation_gets_none():
    body = config_map("shop", "large", key="x" * 300_000)
    assert annotated(body, describe(body)) == body
