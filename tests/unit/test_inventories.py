"""Reading other tools' records, and the order in which their owners go."""

import gzip

import pytest
from msgspec import structs

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import MANAGED, Application
from ebbtide.engine import records
from ebbtide.inventories import flux, helm, kapp
from ebbtide.inventories.owner import Owner
from ebbtide.inventories.place import Place, Visit
from ebbtide.inventories.requests import requests_for
from ebbtide.inventories.tools import SWITCHES, any_keeps
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import ref_of
from ebbtide.model.options import Options
from ebbtide.model.record import Record
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.offline import assume_discovery
from ebbtide.plan.planner import decide
from ebbtide.sources import documents
from support import inventories as tool
from support import objects as make
from support.inventories import FLUX, by_argo, by_flux, by_helm, by_kapp, marked
from support.operators import instance, operator
from support.planning import Order, finalized, live, uid

PLACE = Place(None, None, Visit(Options(), None))
RECORD = ref_of(tool.revision("ns", "web", []))


def owner(name, members, record=None, **fields):
    record = live(record or make.config_map("home", f"record-{name}"))
    found = {ref_of(obj): live(obj) for obj in members}
    fields.setdefault("bears", lambda ref, obj: True)
    return Owner(PLACE, f"tool_home_{name}", name, "home", members=found, records=[record], **fields)


def planned(*owners, others=()):
    bodies = [obj for each in owners for obj in (*each.members.values(), *each.records)] + list(others)
    discovery, requests = assume_discovery(bodies)[0], requests_for(owners, ())
    goals = resolve(requests, discovery, {}, shipped_rules())
    objects = {ref_of(obj): obj for obj in bodies}
    return Order(decide(goals, Snapshot(discovery, objects, tracking=requests[0].app.policy.tracking)).plan)


def test_owners_form_one_graph_and_each_record_goes_after_its_objects():
    order = planned(owner("op", operator("op")), owner("use", [finalized(instance("op", "a"))]))
    assert order.waits("delete Deployment/op/op", "delete Widget/op/a")
    assert order.waits("delete ConfigMap/home/record-op", "delete Namespace/op")
    assert not order.waits("delete ConfigMap/home/record-use", "delete Deployment/op/op")
    assert not (order.plan.warnings or order.plan.refusals)


def test_the_guards_apply():
    theirs = live(finalized(instance("op", "theirs", namespace="team")), manager="kubectl")
    assert "Widget/team/theirs" in planned(owner("op", operator("op")), others=[theirs]).plan.refusals[0]


def test_a_record_goes_before_its_own_controller_and_namespace_but_after_all_else():
    """As when Flux has been bootstrapped, and applies itself."""
    order = planned(
        owner("self", [*operator("op"), make.config_map("ns", "c")], finalized(instance("op", "a")))
    )
    assert order.waits("delete Widget/op/a", "delete ConfigMap/ns/c")
    assert order.waits("delete Deployment/op/op", "delete Widget/op/a")
    assert order.waits("delete Namespace/op", "delete Widget/op/a")
    assert not order.plan.warnings


def test_a_hard_need_beats_the_waves_of_children_and_records_still_go_last():
    parent = owner("parent", [])
    children = (
        owner("op", operator("op")[1:], parent=parent, wave=5),
        owner("use", [finalized(instance("op", "a"))], parent=parent),
    )
    order = planned(parent, *children)
    assert order.waits("delete Deployment/op/op", "delete Widget/op/a")
    for record, first in (
        ("use", "Widget/op/a"),
        ("op", "Deployment/op/op"),
        ("parent", "ConfigMap/home/record-op"),
    ):
        assert order.waits(f"delete ConfigMap/home/record-{record}", f"delete {first}")


@pytest.mark.parametrize(
    "change",
    [
        lambda obj: by_helm(obj, "ns", "other"),
        lambda obj: by_argo(obj, "adopter"),
        lambda obj: marked(obj, {"app.kubernetes.io/managed-by": "someone"}),
    ],
)
def test_an_entry_that_changes_hands_after_it_was_found_stays(change):
    config = live(by_helm(make.config_map("ns", "c"), "ns", "web"))
    release = owner("web", [config], bears=lambda _, obj: helm.release_of(obj) == ("ns", "web"))
    assert "ConfigMap/ns/c" in planned(release).deleted
    assert "ConfigMap/ns/c" not in planned(release, others=[change(config)]).deleted


def test_of_two_owners_the_one_that_keeps_an_object_has_the_say():
    config = marked(make.config_map("ns", "c"), {f"{FLUX}/prune": "Disabled"})
    order = planned(owner("a", [config], keeps=helm.keeps), owner("b", [config], keeps=flux.keeps))
    assert "prune is disabled" in order.kept["ConfigMap/ns/c"]


@pytest.mark.parametrize(
    "annotations",
    [
        {"helm.sh/resource-policy": " Keep"},
        {f"{FLUX}/ssa": "Ignore"},
        {"kapp.k14s.io/delete-strategy": "orfan"},
    ],
)
def test_keep_marks_hold_however_they_are_typed(annotations):
    assert any_keeps(marked(make.config_map("ns", "c"), None, annotations))


def test_the_journal_of_an_earlier_installation_skips_no_hooks():
    (request,) = requests_for([owner("web", [])], ())
    journal = Record(finished_hooks=("PreDelete",), revision=uid(make.config_map("home", "record-web")))
    assert records.unless_outdated(journal, request.app) == journal
    assert records.unless_outdated(structs.replace(journal, revision="old"), request.app) == Record()


@pytest.mark.parametrize(
    "content",
    [
        b"hunter2",
        b'{"name": "web", "namespace": "ns", "info": {}, "manifest": ["hunter2"]}',
        gzip.compress(b'{"name": "hunter2"}')[:-12],
        gzip.compress(b" " * (65 << 20), 1),
        b'{"a": ' + b"[" * 100_000,
    ],
    ids=["text", "shape", "cut", "bomb", "deep"],
)
def test_a_damaged_release_is_named_and_not_quoted(content):
    with pytest.raises(EbbtideError, match=r"sh\.helm\.release\.v1\.web\.v1 is damaged") as raised:
        helm.decode(tool.stored_release("ns", "web", content))
    assert "hunter2" not in str(raised.value)


def test_a_release_may_be_uncompressed():
    content = b'{"name": "web", "namespace": "ns", "info": {"status": "failed"}, "hooks": null}'
    assert helm.decode(tool.stored_release("ns", "web", content)).info.status == "failed"


def test_manifests_as_charts_render_them():
    one = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n  labels: {a: b}\n  labels: {a: c}\n"
    listed = "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {name: b}}]\n"
    text = (
        f"---\n# Source: empty.yaml\n---\n{one % 'a'}---\n{listed}---\napiVersion: v1\nkind: List\nitems:\n"
    )
    assert [obj["metadata"]["name"] for obj in helm.objects_in(text, RECORD)] == ["a", "b"]
    for broken in ("password: [hunter2", "hunter2", "kind: Secret\ndata: {a: hunter2}"):
        with pytest.raises(EbbtideError, match="is damaged") as raised:
            list(helm.objects_in(broken, RECORD))
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "due"),
    [("deployed", ["pre-delete,post-delete"]), ("uninstalling", ["post-delete"]), ("uninstalled", [])],
)
def test_hooks_that_helm_has_run_do_not_run_again(status, due):
    job = marked(make.job("", "j"), None, {"argocd.argoproj.io/hook": "Skip"})
    hooks = [(job, ["pre-install", "post-delete", "pre-delete"]), (job, ["test"])]
    found = helm.delete_hooks(helm.decode(tool.revision("ns", "web", [], status=status, hooks=hooks)), RECORD)
    expected = [{"helm.sh/hook": events, "helm.sh/hook-weight": "0"} for events in due]
    assert [each.body["metadata"]["annotations"] for each in found] == expected


def test_where_flux_stores_a_release():
    assert helm.stored_by(tool.helm_release("flux", "web", targetNamespace="shop")) == ("flux", "shop-web")
    assert helm.stored_by(tool.helm_release("flux", "web", releaseName="a", storageNamespace="b")) == (
        "b",
        "a",
    )
    shortened = helm.stored_by(tool.helm_release("flux", "a" * 54))[1]
    assert len(shortened) == 53 and shortened.startswith("a" * 40 + "-")


def test_flux_entries():
    objects = [
        make.service("ns", "web"),
        *make.grant("system:a_b", "ns", "x", []),
        make.namespace_object("n"),
    ]
    assert flux.entries_of(tool.kustomization("ns", "k", objects)) == list(map(ref_of, objects))
    assert flux.keeps(by_flux(objects[0], "ns", "k")) == ""


def test_kapp_rules_order_what_they_can_and_report_the_rest():
    def config(name, **annotations):
        return by_kapp(make.config_map("ns", name), "1", **annotations)

    members = [
        config("db", **{"change_group.x": "{kind}/db"}),
        config("web", change_rule="delete before deleting ConfigMap/db"),
        config("job", change_rule="upsert after upserting ConfigMap/db"),
        config("built-in", change_rule="delete before deleting change-groups.kapp.k14s.io/crds"),
        config("typo", change_rule="delete befor deleting ConfigMap/db"),
    ]
    warnings = []
    precedences = tuple(kapp.precedences({ref_of(obj): obj for obj in members}, warnings))
    order = planned(owner("app", members, precedences=precedences))
    assert {name for name in order.before("delete ConfigMap/ns/db") if "/ns/" in name} == {
        "delete ConfigMap/ns/web"
    }
    assert len(warnings) == 2 and "malformed" in warnings[0] and "not supported" in warnings[1]


def merged(obj, patch):
    changed = {key: merged(obj.get(key, {}), v) if isinstance(v, dict) else v for key, v in patch.items()}
    return {key: value for key, value in (obj | changed).items() if value is not None}


@pytest.mark.parametrize(
    "obj",
    [
        tool.application("ns", "a"),
        marked(tool.application("ns", "a"), None, {MANAGED: "true"}),
        marked(
            tool.application("ns", "a"), None, {MANAGED: "true", "argocd.argoproj.io/skip-reconcile": "true"}
        ),
        make.manifest(tool.ARGO, "ApplicationSet", "ns", "s", spec={"templatePatch": "spec: {}"}),
        make.manifest(tool.ARGO, "ApplicationSet", "ns", "s", spec={"goTemplate": True}),
        tool.helm_release("ns", "h", suspend=False),
    ],
)
def test_a_pause_holds_and_can_be_undone(obj):
    switch = SWITCHES[ref_of(obj).kind]
    paused = merged(obj, switch.pause(obj))
    assert switch.pause(obj) and not switch.pause(paused)
    resumed = merged(paused, switch.resume(paused))
    assert resumed["spec"] == obj["spec"]
    if obj["kind"] == "Application":
        before, during, after = (Application(each, "ns") for each in (obj, paused, resumed))
        assert during.skips_reconcile and not during.managed
        assert (after.skips_reconcile, after.managed) == (before.skips_reconcile, before.managed)
    elif obj["kind"] == "ApplicationSet":
        with pytest.raises(EbbtideError):
            documents(paused["spec"]["templatePatch"].encode(), "patch")
