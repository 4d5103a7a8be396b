"""Pruning around objects in transition: old templates, renamed objects and rights that move."""

import pytest

from ebbtide.model.app import Sync
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import ref_of
from ebbtide.model.refs import Kind
from ebbtide.model.snapshot import Progress
from ebbtide.plan.changing.rivals import Candidates, Probes, is_malformed, lookalike
from support.changing import bound_pair
from support.objects import config_map, deployment, grant, manifest, pod, rule, secret
from support.planning import annotated, app, finalized, live, planned, pruning

API = "machines.example.com/v1"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def custom(kind, name, **spec):
    return manifest(API, kind, "ns", name, spec=spec or {"size": 1})


def using(kind, name, mould):
    return custom(kind, name, mouldRef={"kind": "Mould", "name": mould})


def pool(mould, **fields):
    return [custom("Mould", mould), using("Pool", "workers", mould) | fields]


def machine(mould="one", owner=None):
    return live(finalized(using("Machine", "m", mould)), owner=owner or pool("one")[1])


def test_a_template_stays_for_a_child_and_the_update_goes_ahead():
    order = pruning(pool("one"), pool("two"), others=[machine()])
    assert not (order.plan.refusals or order.deleted or order.plan.withheld)
    assert order.kept == {"Mould/ns/one": "it is in use by Machine/ns/m (of Pool/ns/workers)"}
    assert "update Pool/ns/workers" in order.names


def test_it_stays_for_a_grandchild_without_a_finalizer_after_an_earlier_sync_did_the_update():
    batch = live(custom("Batch", "b"), owner=pool("one")[1])
    below = live(using("Machine", "m", "one"), owner=batch)
    order = pruning([custom("Mould", "one"), *pool("two")], pool("two"), others=[batch, below])
    assert set(order.kept) == {"Mould/ns/one"} and not order.deleted


def test_what_the_template_names_stays_with_it_and_the_rest_goes():
    mould = custom("Mould", "one", secretRef={"name": "key"}, imageRef={"kind": "Image", "name": "base"})
    old = [mould, pool("one")[1], secret("ns", "key"), custom("Image", "base"), config_map("ns", "spare")]
    order = pruning(old, pool("two"), others=[machine()])
    assert not order.plan.refusals
    assert set(order.kept) == {"Mould/ns/one", "Secret/ns/key", "Image/ns/base"}
    assert order.deleted == {"ConfigMap/ns/spare"}


def test_config_stays_for_the_pods_of_a_custom_resource():
    old, new = ([config_map("ns", name), custom("Cache", "c", configMapRef={"name": name})] for name in "ab")
    running = live(pod("ns", "p", config_maps=["a"]), owner=old[1])
    order = pruning(old, new, others=[running])
    assert set(order.kept) == {"ConfigMap/ns/a"} and not order.deleted


def test_with_no_children_it_goes_after_the_update():
    order = pruning(pool("one"), pool("two"))
    assert order.waits("delete Mould/ns/one", "update Pool/ns/workers")


@pytest.mark.parametrize(("seen", "deleted"), [(False, {"Mould/ns/one"}), (True, set())])
def test_a_parent_with_health_is_awaited_and_then_its_children_are_counted_again(seen, deleted):
    old, new = pool("one", status=READY), pool("two", status=READY)
    progress = Progress(ready={ref_of(old[1])} if seen else set())
    order = planned(Sync(app(new), prune=True), installed=[app(old)], others=[machine()], progress=progress)
    assert order.deleted == deleted and not order.plan.refusals
    if deleted:
        assert order.waits("delete Mould/ns/one", "await ready Pool/ns/workers")
        assert order.plan.steps[order.names.index("delete Mould/ns/one")].recheck


def test_a_template_that_the_parent_still_names_or_a_stranger_needs_is_guarded_as_before():
    assert pruning(pool("one"), pool("one")[1:], others=[machine()]).plan.refusals
    stranger = live(finalized(using("Machine", "m", "one")))
    assert pruning(pool("one"), pool("two"), others=[stranger]).plan.refusals


def test_allow_stranding_prunes_it_at_once():
    order = pruning(pool("one"), pool("two"), others=[machine()], options=["AllowStranding=true"])
    assert order.deleted == {"Mould/ns/one"}


def denied(words):
    return ApiError(403, "Forbidden", f'admission webhook "w.example.com" denied the request: {words}')


OLD, NEW = custom("Scaler", "first", target="web"), custom("Scaler", "second", target="web")
CLASH = denied("web already has the Scaler first")


def renaming(old, new, **snapshot):
    return planned(Sync(app(new), prune=True), installed=[app(old)], **snapshot)


def test_a_rival_goes_before_its_successor_but_after_earlier_waves():
    early = annotated(deployment("ns", "web"), sync_wave=-1)
    snapshot = {"objections": {ref_of(NEW): CLASH}, "rivals": {ref_of(NEW): (ref_of(OLD),)}}
    order = renaming([OLD], [NEW, early], **snapshot)
    assert order.waits("create Scaler/ns/second", "delete Scaler/ns/first")
    assert order.waits("delete Scaler/ns/first", "await ready Deployment/ns/web")
    assert any("put back" in note for note in order.plan.notes)


@pytest.mark.parametrize(
    ("error", "holds_all"),
    [
        (denied("spec.target is not allowed"), True),
        (ApiError(422, "Invalid", "spec.target: Required value"), True),
        (denied("web already has the Scaler of-a-stranger"), False),
        (ApiError(403, "Forbidden", 'User "u" cannot create resource "scalers"'), False),
        (ApiError(500, "InternalError", 'failed calling webhook "w"'), False),
    ],
)
def test_any_other_objection_keeps_the_old_one_until_the_new_one_exists(error, holds_all):
    new = annotated(NEW, sync_wave=1)
    old = [OLD, config_map("ns", "spare")]
    order = renaming(old, [new, config_map("ns", "early")], objections={ref_of(NEW): error})
    assert order.waits("delete Scaler/ns/first", "create Scaler/ns/second")
    assert (
        order.waits("delete ConfigMap/ns/spare", "create Scaler/ns/second")
        == holds_all
        == is_malformed(error)
    )


ONLY_ONE, INVALID = denied("only one is allowed"), denied("first is not a valid size")


@pytest.mark.parametrize(
    ("error", "probes", "expected"),
    [
        (denied("no"), Probes(None, denied("no"), None), True),
        (CLASH, Probes(CLASH, CLASH, CLASH), True),
        (ONLY_ONE, Probes(ONLY_ONE, ONLY_ONE, ONLY_ONE), True),
        (denied("names start with f"), Probes(None, None, None), False),
        (denied("it must be named first"), Probes(None, denied("it must be named first"), None), False),
        (CLASH, Probes(INVALID, CLASH, None), False),
        (INVALID, Probes(INVALID, INVALID, INVALID), False),
        (ONLY_ONE, Probes(ONLY_ONE, ONLY_ONE, None), False),
        (CLASH, Probes(CLASH, CLASH, denied("creations are frozen")), False),
    ],
)
def test_probes_tell_whether_the_old_object_is_in_the_way(error, probes, expected):
    olds = Candidates({ref_of(OLD): OLD}, Discovery())
    assert olds.in_the_way(ref_of(NEW), NEW, error, ref_of(OLD), probes) == [ref_of(OLD)] * expected


def test_a_denial_blames_another_kind_only_by_kind_and_name():
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "ns", "web")
    kind = Kind("autoscaling", "HorizontalPodAutoscaler")
    discovery = Discovery([Resource(kind, "v2", "horizontalpodautoscalers", True, short_names=("hpa",))])
    olds = Candidates({ref_of(each): each for each in (scaler, deployment("ns", "web"))}, discovery)
    error = denied("the workload 'web' is already managed by the hpa 'web'")
    assert olds.blamed(error, ref_of(NEW), NEW) == [ref_of(scaler)]
    assert olds.blamed(denied("'web' is already managed"), ref_of(NEW), NEW) == []


def test_of_many_old_objects_the_one_most_alike_is_probed_first():
    many = [custom("Scaler", f"old-{n}", target=f"web-{n}", size=1) for n in range(50)]
    olds = Candidates({ref_of(each): each for each in many}, Discovery())
    new = custom("Scaler", "new", target="web-37", size=1)
    assert olds.like(ref_of(new), new, denied("no"))[0] == ref_of(many[37])


@pytest.mark.parametrize("name", ["a", "x", "0", "team-a-prod", "10.0.0.1"])
def test_a_lookalike_differs_in_one_character(name):
    assert sum(a != b for a, b in zip(name, lookalike(name), strict=True)) == 1


def with_rights(prefix, workloads, bindings):
    rules = [rule("", "pods", "get")]
    granted = [each for n in range(bindings) for each in grant(f"{prefix}-{n}", "ns", "shared", rules)]
    return [*granted, *(deployment("ns", f"w{n}", account="shared") for n in range(workloads))]


@pytest.mark.parametrize("size", [1, 40])
def test_old_rights_go_after_new_ones_by_a_linear_number_of_edges(size):
    order = pruning(with_rights("old", size, size), with_rights("new", size, size))
    assert order.waits("delete ClusterRoleBinding/old-0", f"create ClusterRoleBinding/new-{size - 1}")
    assert order.waits("delete ClusterRole/old-0", "create ClusterRole/new-0")
    assert sum(len(step.after) for step in order.plan.steps) <= 8 * size


def test_what_a_rollout_frees_goes_in_the_same_sync_with_all_that_it_names():
    old, new = ([*bound_pair("ns", name), deployment("ns", "web", claims=[name])] for name in ("old", "new"))
    running = live(pod("ns", "p", claims=["old"]), owner=old[-1])
    order = pruning(old, new, others=[running])
    assert order.deleted == {"PersistentVolumeClaim/ns/old", "PersistentVolume/ns-old"}


def test_a_child_that_a_controller_made_without_an_owner_reference_counts_too():
    parent = live(pool("two")[1])
    child = using("Machine", "m", "one")
    child["spec"]["poolRef"] = {"kind": "Pool", "name": "workers", "uid": parent["metadata"]["uid"]}
    order = pruning(pool("one"), pool("two"), others=[live(finalized(child), manager="machines-controller")])
    assert not order.plan.refusals and set(order.kept) == {"Mould/ns/one"}
