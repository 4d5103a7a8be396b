"""Pruning: applies and deletes share one graph, and only what is still the app's goes."""

from contextlib import closing

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.changing import ChangingApp, bound_pair, edited, is_bound, marked, ready_pods, uids
from support.kube import KubeError
from support.objects import claim, config_map, deployment, manifest, namespace_object, pod, service
from support.operators import group_of, instance, operator
from support.signs import wait_event


@pytest.fixture
def other(ebbtide, kube, namespace):
    with closing(ChangingApp(ebbtide, kube, namespace, "other")) as changing:
        yield changing


def exposed(kube, namespace):
    """Two Services that want one node port."""
    taken = {port.get("nodePort") for found in kube.list("Service") for port in found["spec"]["ports"]}
    port = next(port for port in range(30000, 30080) if port not in taken)
    change = {"spec.type": "NodePort", "spec.ports.0.nodePort": port}
    return [edited(service(namespace, name), change) for name in ("old", "new")]


def test_a_claim_is_pruned_after_its_workload_has_moved_off_it(app, kube, namespace):
    """Pruning first deadlocks: see the twin for a mounted claim, among the tests of volumes."""
    old, new = bound_pair(namespace, "old"), bound_pair(namespace, "new")
    app.install([*old, deployment(namespace, "web", claims=["old"], terminate_after=1)])

    moved = app.sync([*new, deployment(namespace, "web", claims=["new"])], "--prune")

    assert moved.in_order(
        "write deployments/web",
        "delete persistentvolumeclaims/old",
        f"delete persistentvolumes/{namespace}-old",
    )
    assert kube.remaining(old) == []
    assert ready_pods(kube, namespace, "web")


def test_a_claim_that_a_stranger_mounts_is_not_left_terminating(app, kube, namespace):
    pair, wanted = bound_pair(namespace), config_map(namespace, "wanted")
    app.install([*pair, wanted])
    app.beside([pod(namespace, "debugger", claims=["data"])])

    outcome = app.install([wanted], "--prune", code=None)

    assert outcome.deleted == []
    assert outcome.says(f"PersistentVolumeClaim/{namespace}/data", f"Pod/{namespace}/debugger")


@pytest.mark.parametrize("flags", [(), ("-o", "PruneLast=true")], ids=["plain", "prune-last"])
def test_a_renamed_service_gets_the_node_port_of_the_old_one(app, kube, namespace, flags):
    old, new = exposed(kube, namespace)
    app.install([old])

    app.sync([new], "--prune", *flags)

    assert kube.remaining([old, new]) == ["Service/new"]


def test_twin_pruning_last_never_frees_the_node_port(app, kube, namespace):
    old, new = exposed(kube, namespace)
    app.beside([old])

    with pytest.raises(KubeError, match="already allocated"):
        app.beside([new])


@pytest.mark.parametrize("strategy", ["Recreate", "RollingUpdate"])
def test_a_renamed_claim_gets_the_volume_of_the_old_one(app, kube, namespace, strategy):
    def version(name):
        web = edited(deployment(namespace, "web", claims=[name]), {"spec.strategy.type": strategy})
        return [held, edited(holder, {"metadata.name": name}), web]

    held, holder = bound_pair(namespace, options="")
    app.install(version("old"))
    before = uids(kube, [held])

    renamed = app.sync(version("new"), "--prune")

    assert "persistentvolumeclaims/old" in renamed.deleted
    assert uids(kube, [held]) == before
    assert is_bound(kube, *version("new")[:2])
    assert len(ready_pods(kube, namespace, "web")) == 1


def test_twin_pruning_last_never_frees_the_volume(app, kube, namespace):
    held, old = bound_pair(namespace)
    new = claim(namespace, "new", namespace, volumeName=held["metadata"]["name"])
    app.beside([held, old])
    kube.wait_until(lambda: is_bound(kube, held, old))

    app.beside([new])

    wait_event(kube, new, "FailedBinding")
    assert kube.get(new)["status"]["phase"] == "Pending"


def test_prunes_run_backwards_through_the_waves_and_heed_their_options(app, kube, namespace):
    wanted = config_map(namespace, "wanted")
    waves = [marked(service(namespace, f"w{n}"), wave=n) for n in (2, 1, 3)]
    spared = marked(service(namespace, "spared"), "Prune=false")
    app.install([wanted, *waves, spared])

    pruned = app.sync([wanted], "--prune")

    assert pruned.in_order(*(f"delete services/w{n}" for n in (3, 2, 1)))
    assert kube.remaining([*waves, spared]) == ["Service/spared"]


def test_an_operator_is_pruned_after_its_objects(app, kube, sandbox, namespace):
    wanted = config_map(namespace, "wanted")
    dropped = [*operator(namespace, namespace=namespace, cleanup_seconds=0.5), instance(namespace, "small")]
    app.install([wanted, *dropped])

    app.sync([wanted], "--prune")

    assert kube.remaining(dropped) == [f"CustomResourceDefinition/widgets.{group_of(namespace)}"]
    assert sandbox.cloud(namespace) == []


def test_an_object_that_changes_api_group_or_version_is_not_pruned(app, kube, namespace):
    """Events are the one kind that this server offers in two groups."""
    about = {"kind": "Deployment", "namespace": namespace, "name": "web"}
    event = {"eventTime": "2024-01-01T00:00:00.000000Z", "action": "Test", "reason": "Test", "type": "Normal"}
    event["reportingInstance"] = "test"
    scaling = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 2,
    }
    old = [
        manifest(
            "v1", "Event", namespace, "moved", involvedObject=about, reportingComponent="a.io/b", **event
        ),
        manifest("autoscaling/v1", "HorizontalPodAutoscaler", namespace, "web", spec=scaling),
    ]
    new = [
        manifest(
            "events.k8s.io/v1",
            "Event",
            namespace,
            "moved",
            regarding=about,
            reportingController="a.io/b",
            **event,
        ),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", namespace, "web", spec=scaling),
    ]
    app.install(old, "--no-wait")
    before = uids(kube, old)

    assert app.sync(new, "--prune", "--no-wait").deleted == []

    assert uids(kube, new) == before


def test_an_object_that_moved_to_another_app_is_not_pruned(app, other, kube, namespace):
    wanted, moved = config_map(namespace, "wanted"), service(namespace, "moved")
    app.install([wanted, moved])
    other.install([moved], "--take-over")

    assert app.sync([wanted], "--prune").deleted == []

    assert "services/moved" in other.delete().deleted


def test_ownership_and_identity_are_read_again_at_the_moment_of_deletion(app, other, kube, namespace):
    wanted, first = config_map(namespace, "wanted"), marked(service(namespace, "first"), wave=1)
    moved, replaced, ours = (service(namespace, name) for name in ("moved", "replaced", "ours"))
    app.install([wanted, first, moved, replaced, ours])
    kube.patch(first, {"metadata": {"finalizers": ["example.com/hold"]}})
    running = app.start([wanted], "--prune")
    kube.wait_until(lambda: kube.terminating(first), "the prune to begin")

    other.install([moved], "--take-over")
    kube.delete(replaced, wait=True)
    app.beside([replaced])
    kube.discard([first])

    output = running.communicate()[0]
    assert running.returncode == 0, output
    assert kube.remaining([first, moved, replaced, ours]) == ["Service/moved", "Service/replaced"]
    assert app.install([wanted], "--prune").writes == []


def test_a_namespace_or_crd_stays_while_another_app_declares_or_uses_it(app, other, kube, namespace):
    declared, used = namespace_object(f"{namespace}-declared"), namespace_object(f"{namespace}-used")
    declared_crd, used_crd, unshared_crd = (
        definition(custom_resource(group_of(namespace), kind)) for kind in ("Gadget", "Widget", "Gizmo")
    )
    shared, wanted = [declared, used, declared_crd, used_crd], config_map(namespace, "wanted")
    theirs = [config_map(f"{namespace}-used", "theirs"), instance(namespace, "theirs")]
    app.install([wanted, *shared, unshared_crd])
    other.install([declared, declared_crd, *theirs])
    before = uids(kube, [*shared, *theirs])

    pruned = app.sync([wanted], "--prune", "--delete-crds")
    assert pruned.deleted == [f"customresourcedefinitions/{unshared_crd['metadata']['name']}"]
    assert [obj for obj in shared if not pruned.says(obj["metadata"]["name"])] == [], pruned

    app.delete("--delete-crds")
    assert uids(kube, [*shared, *theirs]) == before

    # The last app to declare one takes it along.
    other.install(theirs, "--prune", "--delete-crds")
    assert kube.remaining([declared, declared_crd]) == []
