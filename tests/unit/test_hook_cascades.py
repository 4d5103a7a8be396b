"""A hook's object is deleted under the guards of a prune, and another controller's run is not repeated."""

from dataclasses import replace

import pytest

from ebbtide.model.app import Delete, Sync
from ebbtide.model.objects import ref_of
from ebbtide.model.policy import AppPolicy
from ebbtide.model.snapshot import Child, ChildData
from support import objects as make
from support.changing import edited
from support.planning import annotated, app, live, planned, provisioned

REST = make.config_map("ns", "rest")
JOB = make.job("ns", "migrate")
ROLE = make.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "", "setup", rules=[])
RUN = make.manifest("ci.example.com/v1", "Run", "ns", "check", spec={})
TENANT = make.namespace_object("tenant")
CLAIM, VOLUME = provisioned("ns", "data")
DATA = "PersistentVolumeClaim/ns/data"
SCRATCH = "ebbtide.dev/scratch"


def hook(obj, policy="BeforeHookCreation", phases="PreSync", **more):
    return annotated(obj, hook=phases, hook_delete_policy=policy, **more)


def left(obj, of=None, *, created="2030-01-01T00:00:00Z", owner=None):
    """The object as an app's earlier sync left it."""
    stamp = (of or app([])).stamp(ref_of(obj))["annotations"]
    return edited(live(annotated(obj, extra=stamp), owner=owner), {"metadata.creationTimestamp": created})


def rerun(hooks, others, *, objects=(), options=(), **snapshot):
    source = app([REST, *objects, *hooks], options=options)
    return planned(Sync(source), installed=[app([REST])], others=[*map(left, hooks), *others], **snapshot)


def deleted(order):
    """The hooks that go, at the end or in order to run again."""
    steps = (step for step in order.plan.steps if step.work.afresh or step.action == "delete")
    return {step.ref.name for step in steps if step.work.hook}


def owning(owner):
    """What a hook must not take along, with words of the objection and the option that overrides it."""
    return {
        "data": ([live(CLAIM, owner=owner), VOLUME], f"the data of {DATA}", "AllowDataLoss=true"),
        "stranger": (
            [live(TENANT, owner=owner), live(make.config_map("tenant", "theirs"), manager="kubectl")],
            "ConfigMap/tenant/theirs",
            "Purge=true",
        ),
        "another app's": ([left(make.secret("ns", "s"), app([], "other"), owner=owner)], "Secret/ns/s", ""),
    }


@pytest.mark.parametrize("policy", ["BeforeHookCreation", "HookSucceeded"])
@pytest.mark.parametrize("owner", [JOB, ROLE, RUN], ids=lambda obj: obj["kind"])
@pytest.mark.parametrize("owned", owning(JOB))
def test_a_hook_stays_where_a_prune_of_it_would(policy, owner, owned):
    others, words, override = owning(owner)[owned]
    order = rerun([hook(owner, policy)], others)
    said = order.plan.refusals if owner is JOB else order.plan.warnings + order.plan.closing_warnings
    assert not deleted(order) and any(words in each for each in said)
    assert bool(order.plan.refusals) == (owner is JOB)
    if override:
        order = rerun([hook(owner, policy, sync_options=override)], others)
        assert deleted(order) == {owner["metadata"]["name"]} and not order.plan.refusals
        assert words.split()[-1] in "".join(order.plan.notes)
        assert order.lost == ({DATA} if owned == "data" else set())


def test_an_object_with_two_owners_is_guarded_when_the_last_goes():
    shared = live(CLAIM, owner=ROLE)
    shared["metadata"]["ownerReferences"] += live(CLAIM, owner=RUN)["metadata"]["ownerReferences"]
    assert len(deleted(rerun([hook(each, "HookSucceeded") for each in (ROLE, RUN)], [shared, VOLUME]))) == 1


def test_an_earlier_run_with_a_generated_name_is_guarded():
    source, old = hook(JOB), hook(make.job("ns", "migrate-old"))
    source["metadata"]["generateName"] = source["metadata"].pop("name") + "-"
    others = [left(old), live(CLAIM, owner=old), VOLUME]
    order = planned(Sync(app([source])), others=others)
    assert "migrate-old" not in deleted(order) and DATA in order.plan.closing_warnings[0]
    assert "migrate-old" in deleted(planned(Sync(app([source])), others=others[:1]))


def test_a_hook_that_is_an_application_keeps_its_data():
    child = make.manifest("argoproj.io/v1alpha1", "Application", "ns", "seed", spec={})
    children = {ref_of(child): Child((ChildData(ref_of(CLAIM)),))}
    assert not deleted(rerun([hook(child, "HookSucceeded")], [], children=children))


def test_ordinary_hooks_go_with_no_remark():
    """A Pod's ephemeral volume, a Secret that a workload uses, and a Job that is exempt from pruning."""
    pod = edited(make.pod("ns", "task"), {"spec.volumes": [{"name": "tmp", "ephemeral": {}}]})
    claim, volume = provisioned("ns", "task-tmp")
    hooks = [
        hook(pod, "HookSucceeded"),
        hook(make.secret("ns", "token")),
        hook(JOB, "HookSucceeded", sync_options="Prune=false"),
    ]
    web = make.deployment("ns", "web", secrets=["token"])
    order = rerun(hooks, [live(claim, owner=pod), volume], objects=[web])
    assert deleted(order) == {"task", "token", "migrate"}
    assert not (order.plan.refusals or order.plan.warnings or order.plan.withheld or order.lost)


@pytest.mark.parametrize(
    ("mark", "provisioned_at", "goes"),
    [
        ("HookSucceeded", "2030-01-01T00:00:01Z", True),
        ("HookSucceeded", "2029-01-01T00:00:00Z", False),
        ("", "2030-01-01T00:00:01Z", False),
    ],
)
def test_a_claim_goes_only_if_it_was_made_as_scratch(mark, provisioned_at, goes):
    source = hook(CLAIM, "HookSucceeded")
    others = [
        left(annotated(source, extra={SCRATCH: mark})),
        edited(VOLUME, {"metadata.creationTimestamp": provisioned_at}),
    ]
    order = rerun([source], others, objects=[hook(make.job("ns", "user", claims=["data"]))])
    assert ("data" in deleted(order)) == goes and bool(order.plan.withheld) != goes
    (step,) = [step for step in order.plan.steps if str(step) == f"run {DATA}"]
    assert (SCRATCH in step.work.body["metadata"]["annotations"]) == goes


def test_a_claim_that_a_workload_mounts_or_that_is_marked_stays_even_where_data_may_go():
    web, allowed = make.deployment("ns", "web", claims=["data"]), ["AllowDataLoss=true"]
    mounted = rerun([hook(CLAIM, "HookSucceeded")], [VOLUME], objects=[web], options=allowed)
    assert mounted.kept[DATA] == "it is in use by Deployment/ns/web"
    marked = rerun([hook(CLAIM, "HookSucceeded", sync_options="Delete=false")], [VOLUME], options=allowed)
    assert marked.kept[DATA] == "it is marked to stay"
    asking = rerun([hook(CLAIM, "HookSucceeded", sync_options="Delete=confirm")], [VOLUME], options=allowed)
    assert [str(note.ref) for note in asking.plan.to_confirm] == [DATA]


def test_a_delete_hook_finds_its_claim_as_it_was():
    source = hook(CLAIM, phases="PreSync,PreDelete")
    order = planned(Delete(app([])), installed=[app([REST, source])], others=[left(source), VOLUME])
    assert f"run {DATA}" in order.names and not deleted(order) and order.lost == {DATA}


def test_an_earlier_run_goes_by_the_verdict_of_the_users_health_check():
    source, old = hook(RUN, "HookFailed"), hook(edited(RUN, {"metadata.name": "check-old"}), "HookFailed")
    source["metadata"]["generateName"] = source["metadata"].pop("name") + "-"
    for failed in (set(), {ref_of(old)}):
        judged = {"judged": {ref_of(old).kind}, "failed_hooks": failed}
        order = planned(Sync(app([source])), others=[left(old)], **judged)
        assert deleted(order) == {ref.name for ref in failed}


BEFORE, STARTED, AFTER = (f"2030-01-01T00:00:0{second}Z" for second in range(3))
COMPLETE = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}


@pytest.mark.parametrize("name", ["migrate", "migrate-abc1234-presync-1"])
@pytest.mark.parametrize(
    ("created", "state", "policy", "adopted"),
    [
        (STARTED, {}, {}, True),
        (AFTER, COMPLETE, {}, True),
        (AFTER, {}, {"retried": True}, True),
        (AFTER, COMPLETE, {"retried": True}, False),
        (BEFORE, COMPLETE, {}, False),
        (AFTER, {}, {"resumed_from": ""}, False),
    ],
)
def test_a_resumed_operation_adopts_the_run_that_was_started_for_it(name, created, state, policy, adopted):
    source = hook(JOB, phases="PreSync,PostSync")
    if name != "migrate":
        source["metadata"]["generateName"] = source["metadata"].pop("name") + "-"
    mine = replace(app([source]), policy=AppPolicy(instance="shop", **{"resumed_from": STARTED, **policy}))
    run = left(hook(make.job("ns", name)), mine, created=created) | state
    steps = planned(Sync(mine), others=[run]).plan.steps
    assert [step.work.phase for step in steps if step.verb == "run"] == ["PreSync", "PostSync"][adopted:]
    awaited = [step.ref.name for step in steps if step.uid == run["metadata"]["uid"]]
    assert awaited == [name] * adopted
