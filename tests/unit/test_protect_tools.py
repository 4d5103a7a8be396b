"""How the order in which Argo CD and Helm work changes a hold."""

from datetime import UTC, datetime, timedelta

import pytest

from ebbtide.model.objects import ref_of, with_metadata
from ebbtide.plan.holding.holds import Question
from ebbtide.protect import tools
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support import objects as make
from support.operators import csi_driver, instance, operator
from support.planning import annotated, finalized, live, provisioned
from support.protecting import Judged

NOW = datetime(2030, 1, 1, tzinfo=UTC)
OLD, NEW = make.config_map("op", "old"), make.config_map("op", "new")
WIDGET = finalized(instance("op", "a"))
APPLICATION = make.manifest("argoproj.io/v1", "Application", "argocd", "app0")
CASCADING = finalized(APPLICATION, "resources-finalizer.argocd.argoproj.io")
DELETED = with_metadata(CASCADING, deletionTimestamp="2030-01-01T00:00:00Z")
CRD = definition(custom_resource("argoproj.io", "Application"))


def tracked(obj):
    ref = ref_of(obj)
    mark = f"app0:{ref.kind.group}/{ref.kind.name}:{ref.namespace}/{ref.name}"
    return annotated(obj, extra={"argocd.argoproj.io/tracking-id": mark})


def cluster_with(application, config=OLD, widget=WIDGET):
    objects = [
        *map(tracked, [*operator("op", config_maps=["old"], claims=["data"]), config]),
        widget,
        CRD,
        application,
    ]
    return Judged.of([], others=[live(each) for each in objects])


def syncing(pruned, applied, **sync):
    def listed(obj, **more):
        ref = ref_of(obj)
        names = {"group": ref.kind.group, "kind": ref.kind.name, "namespace": ref.namespace, "name": ref.name}
        return names | {"status": "OutOfSync", **more}

    resources = [*(listed(each, requiresPruning=True) for each in pruned), *map(listed, applied)]
    return APPLICATION | {
        "operation": {"sync": {"prune": True, "revision": "b", **sync}},
        "status": {"sync": {"revision": "b"}, "resources": resources},
    }


def is_held(cluster, name, now=NOW, refused=()):
    return bool(
        tools.hold_on(cluster, cluster.judge, Question(ref_of(cluster.objects[name]), ""), now, refused)
    )


@pytest.mark.parametrize(
    ("application", "held"),
    [
        pytest.param(APPLICATION, True, id="no sync"),
        pytest.param(syncing([OLD], [NEW]), False, id="renamed"),
        pytest.param(syncing([OLD], []), True, id="nothing to apply"),
        pytest.param(syncing([], [NEW]), True, id="not to be pruned"),
        pytest.param(syncing([OLD], [NEW], prune=False), True, id="no pruning"),
        pytest.param(syncing([OLD, WIDGET], [NEW]), True, id="with its holder"),
        pytest.param(syncing([OLD], [NEW], syncOptions=["PruneLast=true"]), True, id="pruned last"),
        pytest.param(syncing([], [], revision="a"), False, id="rolled back"),
        pytest.param(syncing([], [OLD], syncStrategy={"hook": {"force": True}}), False, id="forced"),
    ],
)
def test_a_deletion_is_not_held_if_it_makes_way_for_what_a_sync_applies(application, held):
    assert is_held(cluster_with(application), "ConfigMap/op/old") is held


def test_a_hook_passes_in_a_sync_and_is_held_when_its_application_is_deleted():
    hook = annotated(OLD, extra={"argocd.argoproj.io/hook": "PreSync"})
    assert not is_held(cluster_with(syncing([], []), hook), "ConfigMap/op/old")
    assert is_held(cluster_with(APPLICATION, hook), "ConfigMap/op/old")


def test_a_namespace_waits_a_little_for_its_controllers_if_argo_cd_is_deleting_their_objects():
    cluster = cluster_with(DELETED, widget=tracked(WIDGET))
    assert is_held(cluster, "Namespace/op")
    assert not is_held(cluster, "Namespace/op", NOW + timedelta(seconds=10))
    assert not is_held(cluster_with(DELETED), "Namespace/op")
    assert not is_held(cluster_with(APPLICATION, widget=tracked(WIDGET)), "Namespace/op")


@pytest.mark.parametrize(
    ("used", "user"),
    [
        ("PersistentVolumeClaim/op/data", "Deployment/op/op"),
        ("PersistentVolume/disk", "PersistentVolumeClaim/op/data"),
    ],
)
def test_storage_does_not_start_to_go_before_its_user_that_was_refused_a_moment_ago(used, user):
    cluster, claim = cluster_with(DELETED), make.claim("op", "data", "")
    claim["spec"]["volumeName"] = "disk"
    for obj in (claim, make.manifest("v1", "PersistentVolume", "", "disk")):
        cluster.put(live(tracked(obj)))
    assert is_held(cluster, user)
    cluster.remove("Widget/op/a")
    refused = [ref_of(cluster.objects[user])]
    assert not is_held(cluster, used)
    assert is_held(cluster, used, refused=refused)
    cluster.mark(user)
    assert not is_held(cluster, used, refused=refused)


def in_waves(application, **waves):
    """An operator, a Widget and a Secret that it names, each in the wave that is given for its kind."""
    objects = [*operator("op"), finalized(instance("op", "a", secretName="key")), make.secret("op", "key")]
    waved = (tracked(annotated(obj, sync_wave=waves.get(obj["kind"], 0))) for obj in objects)
    return Judged.of([], others=[live(each) for each in (*waved, CRD, application)])


@pytest.mark.parametrize(
    ("application", "wave", "held"),
    [
        (DELETED, 1, False),
        (DELETED, 0, True),
        (APPLICATION, 1, True),
        (syncing([WIDGET, make.secret("op", "key")], []), 1, False),
        (syncing([WIDGET, make.secret("op", "key")], [], syncOptions=["PruneLast=true"]), 1, True),
    ],
)
def test_nothing_is_held_for_a_holder_that_argo_cd_removes_only_afterwards(application, wave, held):
    assert is_held(in_waves(application, Secret=wave), "Secret/op/key") is held


def test_a_controller_is_held_against_the_waves_and_the_refusal_gives_the_way_out():
    cluster = in_waves(DELETED, Deployment=1)
    assert is_held(cluster, "Deployment/op/op")
    said = tools.how_to_finish(cluster, ref_of(cluster.objects["Deployment/op/op"]), ref_of(WIDGET))
    assert "waves put Widget/op/a last, so delete that by hand" in said


def test_the_waves_of_a_parent_order_its_applications_objects():
    def member(obj, of, wave=0):
        marked = annotated(tracked(obj), sync_wave=wave)
        marks = marked["metadata"]["annotations"]
        marks["argocd.argoproj.io/tracking-id"] = marks["argocd.argoproj.io/tracking-id"].replace(
            "app0", of, 1
        )
        return marked

    def held(wave, child=CASCADING):
        children = [
            member(with_metadata(child, name=n), "app0", w) for n, w in (("keys", wave), ("users", 0))
        ]
        widget = member(finalized(instance("op", "a", secretName="key")), "users")
        objects = [CRD, DELETED, *children, widget, member(make.secret("op", "key"), "keys")]
        return is_held(Judged.of([], others=[*map(live, objects)]), "Secret/op/key")

    assert (held(0), held(1), held(1, APPLICATION)) == (True, False, True)


def test_waves_do_not_excuse_a_holder_that_argo_cd_is_to_leave():
    cluster = in_waves(DELETED, Secret=1)
    kept = {"argocd.argoproj.io/sync-options": "Delete=false"}
    cluster.put(annotated(cluster.objects["Widget/op/a"], extra=kept))
    assert is_held(cluster, "Secret/op/key")


def test_waves_do_not_let_a_project_go_before_its_application():
    project = annotated(make.manifest("argoproj.io/v1", "AppProject", "argocd", "team"), sync_wave=1)
    child = with_metadata(CASCADING, name="child") | {"spec": {"project": "team"}}
    objects = [
        CRD,
        definition(custom_resource("argoproj.io", "AppProject")),
        DELETED,
        tracked(project),
        tracked(child),
    ]
    assert is_held(Judged.of([], others=[*map(live, objects)]), "AppProject/argocd/team")


def test_where_waves_put_a_driver_first_the_refusal_names_the_claim():
    claim, volume = provisioned("ns", "data")
    volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"] = "disks.example.com"
    driver = [tracked(annotated(obj, sync_wave=1)) for obj in csi_driver("disks")]
    cluster = Judged.of([], others=[*map(live, (*driver, tracked(claim), CRD, DELETED)), volume])
    said = tools.how_to_finish(cluster, ref_of(cluster.objects["Deployment/disks/disks"]), ref_of(volume))
    assert "waves put PersistentVolumeClaim/ns/data last" in said
