"""When automation starts a sync, and of what."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from ebbtide.argo.application import Application
from ebbtide.argo.operation import operation_problems
from ebbtide.controller.refreshes.policy import SUPERSEDED, Verdict, automate
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.model import kinds
from ebbtide.plan.comparison import Compared
from support.changing import edited

NOW = datetime(2026, 1, 1, tzinfo=UTC)
SOURCE = {"repoURL": "https://example.com/shop.git", "path": ".", "helm": {"valuesObject": {"a": 1}}}

SYNCED = Compared(kinds.DEPLOYMENT.ref("shop", "calm"), "apps/v1", {}, synced=True)
DRIFTED = Compared(kinds.DEPLOYMENT.ref("shop", "web"), "apps/v1", {}, synced=False)
EXTRA = Compared(kinds.DEPLOYMENT.ref("shop", "old"), "apps/v1", {}, synced=False, extra=True)
GARBAGE = Compared(kinds.CONFIG_MAP.ref("shop", "old"), "v1", {}, synced=False, extra=True, collectable=True)


def app(**automated):
    destination = {"name": "in-cluster", "namespace": "shop"}
    spec = {"source": deepcopy(SOURCE), "destination": destination, "syncPolicy": {"automated": automated}}
    return {"metadata": {"name": "shop"}, "spec": spec}


def verdict(obj, resources=(SYNCED, DRIFTED), revision="one"):
    application = Application(obj, "argocd")
    return automate(application, Comparison(application.sources, [revision], resources=resources), NOW)


def after(obj, operation=None, phase="Succeeded", message="", ago=0):
    """The Application once an operation, by default the one that automation asks for, has ended."""
    state = {
        "operation": operation or verdict(obj).operation,
        "phase": phase,
        "message": message,
        "finishedAt": (NOW - timedelta(seconds=ago)).isoformat(),
        "syncResult": {"revision": "one", "source": SOURCE},
    }
    return obj | {"status": {"operationState": state}}


def selected(found):
    return [each["name"] for each in found.operation["sync"]["resources"]]


@pytest.mark.parametrize("resources", [None, [], [SYNCED], [SYNCED, EXTRA]])
def test_nothing_is_synced_after_a_failed_look_or_with_nothing_due(resources):
    assert verdict(app(selfHeal=True), resources) == Verdict()


def test_an_operation_pins_its_target_and_is_valid():
    operation = verdict(app(prune=True)).operation
    assert operation["sync"] == {"revision": "one", "source": SOURCE, "prune": True}
    assert operation["retry"] == {"limit": 5}
    assert operation_problems(operation) == []


def test_an_empty_source_needs_allow_empty():
    assert "allowEmpty" in verdict(app(prune=True), [GARBAGE]).error
    assert verdict(app(prune=True, allowEmpty=True), [GARBAGE]).operation


def test_a_revision_is_tried_once():
    assert verdict(after(app())) == Verdict()
    failed = after(app(selfHeal=True), phase="Failed", message="no room")
    assert verdict(failed) == Verdict(error="the sync to one failed: no room")
    assert verdict(failed, revision="two").operation
    assert verdict(after(app(), phase="Failed", message=SUPERSEDED["value"])).operation  # As 0.1.0 stored it.
    gave_way = verdict(app()).operation | {"info": [SUPERSEDED]}
    assert verdict(after(app(), gave_way, phase="Failed")).operation


@pytest.mark.parametrize(
    "change",
    [
        {"spec.source.path": "other"},
        {"spec.source.helm.valuesObject.enabled": False},
        {"spec.destination.namespace": "other"},
        {"spec.syncPolicy.syncOptions": ["CreateNamespace=true"]},
        {"spec.syncPolicy.automated.prune": True},
        {"spec.syncPolicy.managedNamespaceMetadata": {"labels": {"a": "b"}}},
    ],
    ids=str,
)
def test_a_mended_application_earns_another_attempt(change):
    assert verdict(edited(after(app(), phase="Failed"), change)).operation


@pytest.mark.parametrize("sync", [{"dryRun": True}, {"resources": [{"kind": "Pod", "name": "a"}]}])
def test_a_partial_sync_is_no_attempt_and_erases_none(sync):
    obj = after(app(), {"sync": sync})
    assert "resources" not in verdict(obj).operation["sync"]
    obj["status"]["history"] = [{"revision": "one", "source": SOURCE}]
    assert verdict(obj) == Verdict()


def test_healing_slows_down_and_a_quiet_spell_resets_it():
    fresh = app(selfHeal=True)
    healing, pauses = verdict(after(fresh)), []
    assert selected(healing) == ["web"]
    for _ in range(7):
        pauses.append(verdict(after(fresh, healing.operation)).again_in)
        healing = verdict(after(fresh, healing.operation, ago=pauses[-1]))
    assert pauses == [2, 6, 18, 54, 162, 300, 300]
    assert verdict(after(fresh, healing.operation, ago=331)).operation["sync"]["autoHealAttemptsCount"] == 1


def test_freed_config_goes_without_self_heal_and_drift_stays():
    fresh = app(pruneUnreferencedConfig=True)
    collecting = verdict(after(fresh), [DRIFTED, GARBAGE])
    assert selected(collecting) == ["old"]
    assert verdict(after(fresh, collecting.operation), [DRIFTED, GARBAGE]).again_in == 2
    assert verdict(after(app(syncOptions=["ConfigGC=false"])), [SYNCED, GARBAGE]) == Verdict()


@pytest.mark.parametrize("operation", ["sync", {"initiatedBy": {}}, {"sync": {"resources": "web"}}])
def test_a_malformed_operation_has_problems(operation):
    assert operation_problems(operation)
