"""What a resumed operation makes of the objects and the status that another controller left."""

from dataclasses import replace

import pytest

from ebbtide.controller.syncs.inheriting import outcomes, with_ended_hooks
from ebbtide.model.app import Sync
from ebbtide.model.objects import ref_of
from ebbtide.model.policy import AppPolicy
from ebbtide.model.tracking import TRACKING_ID, Tracking
from support.changing import edited
from support.objects import job
from support.planning import annotated, app, live, planned

BEFORE, STARTED = "2030-01-01T00:00:00Z", "2030-01-01T00:00:01Z"
JOB = job("ns", "migrate")
COMPLETE = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
GENERATED = "db-abc1234-presync-1900000000"


def entry(outcome, phase="", name="migrate"):
    found = {"group": "batch", "kind": "Job", "namespace": "ns", "name": name, "status": "Synced"}
    return (
        found | {"hookPhase": outcome, "syncPhase": phase or "Sync"} | ({"hookType": phase} if phase else {})
    )


def steps_of(source, entries, *, created="", state=None, retried=False):
    policy = AppPolicy(instance="shop", resumed_from=STARTED, reported=outcomes(entries), retried=retried)
    mine = replace(app([source]), policy=policy)
    stamped = live(annotated(source, extra=mine.stamp(ref_of(source))["annotations"]))
    others = [edited(stamped, {"metadata.creationTimestamp": created}) | (state or {})] if created else []
    return planned(Sync(mine), others=others).plan.steps


@pytest.mark.parametrize(
    ("name", "phase", "changes", "owner"),
    [
        (GENERATED, "PreSync", {}, "shop"),
        ("db--postsync-1900000000", "PostSync", {}, "shop"),
        ("db-x7k2p", "PostDelete", {}, "shop"),
        ("db-x7k2p", "PreSync", {}, ""),
        (f"{GENERATED}-copy", "PreSync", {}, ""),
        (GENERATED, "", {}, ""),
        (GENERATED, "PreSync", {"metadata.generateName": ""}, ""),
        (GENERATED, "PreSync", {"metadata.namespace": "other"}, ""),
        (GENERATED, "PreSync", {"kind": "CronJob"}, ""),
        (GENERATED, "PreSync", {"metadata.ownerReferences": [{"uid": "1"}]}, ""),
    ],
)
def test_a_stamp_without_a_name_counts_only_on_a_hook_that_argo_cd_named(name, phase, changes, owner):
    run = annotated(job("ns", name), hook=phase, extra={TRACKING_ID: "shop:batch/Job:ns/"})
    run = edited(run, {"metadata.generateName": "db-"} | changes)
    assert Tracking().owner(ref_of(run), run) == owner


@pytest.mark.parametrize(
    ("entries", "found", "runs"),
    [
        ([entry("Succeeded", "PreSync")], {}, ["PostSync"]),
        ([entry("Running", "PreSync")], {}, ["PreSync", "PostSync"]),
        ([entry("Succeeded", "PreSync", "other")], {}, ["PreSync", "PostSync"]),
        ([entry("Succeeded", "PreSync")], {"created": STARTED, "state": COMPLETE}, ["PostSync"]),
        ([entry("Succeeded", "PreSync")], {"created": STARTED}, []),
        ([entry("Succeeded", "PreSync"), entry("Running", "PostSync")], {"created": STARTED}, []),
        (
            [entry("Running", "PreSync")],
            {"created": STARTED, "state": COMPLETE, "retried": True},
            ["PostSync"],
        ),
    ],
)
def test_only_the_phases_that_are_still_to_come_run(entries, found, runs):
    steps = steps_of(annotated(JOB, hook="PreSync,PostSync"), entries, **found)
    assert [step.work.phase for step in steps if step.verb == "run"] == runs


@pytest.mark.parametrize("outcome", ["Failed", "Error"])
def test_a_hook_that_failed_and_has_gone_fails_the_sync(outcome):
    steps = steps_of(annotated(JOB, hook="PreSync"), [entry(outcome, "PreSync")])
    assert [(step.verb, step.refusal) for step in steps if step.ref == ref_of(JOB)] == [("", "it has failed")]


@pytest.mark.parametrize(
    ("entries", "found", "again"),
    [
        ([], {"created": STARTED}, False),
        ([], {"created": BEFORE}, True),
        ([], {"created": STARTED, "state": COMPLETE, "retried": True}, True),
        ([entry("Succeeded")], {"created": STARTED, "state": COMPLETE, "retried": True}, False),
    ],
)
def test_a_forced_job_runs_once_in_a_try(entries, found, again):
    steps = steps_of(annotated(JOB, sync_options="Replace=true,Force=true"), entries, **found)
    assert any(step.verb == "create" and step.ref == ref_of(JOB) for step in steps) == again


def test_an_ended_hook_stays_listed_until_the_sync_lists_it():
    ended, own = entry("Succeeded", "PreSync"), entry("Failed", "PreSync")
    assert with_ended_hooks([], [ended, entry("Running", "PostSync"), entry("Succeeded")]) == [ended]
    assert with_ended_hooks([own], [ended]) == [own]
