"""Ways in which a deletion hangs or leaks elsewhere. A twin shows what the naive order does."""

import pytest

from ebbtide.engine import records
from support.argo import API_VERSION, argo_kinds
from support.driver import Driver, owned_by, wave
from support.kube import EBBTIDE, KubeError
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    ingress,
    manifest,
    only,
    rule,
    secret,
    service,
)
from support.operators import csi_driver, group_of, instance, load_balancer, operator
from support.servers import admission, lossy_watches
from support.signs import node_catches_up, sample_reconciles, storage_catches_up

CRD = "CustomResourceDefinition"


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


@pytest.fixture
def name(kube):
    return kube.unique("hazard")


def waved(number, manifests):
    return [wave(number, obj) for obj in manifests]


def stop(kube, manifests):
    """Delete the Deployments, and wait until their Pods have gone."""
    for workload in only(manifests, "Deployment"):
        kube.delete(workload)
    kube.wait_until(lambda: not kube.list("Pod", workload["metadata"]["namespace"]), "the Pods to go")


def controllers_in_a_later_wave(namespace, name):
    """Reversed, these waves would remove each controller before what it finalizes."""
    controllers = [
        config_map(namespace, "settings"),
        *operator(name, namespace=namespace, config_maps=["settings"], cleanup_seconds=0.3),
        *load_balancer(f"{name}-lb", namespace=namespace, cleanup_seconds=0.3),
        *csi_driver(f"{name}-csi", namespace=namespace, cleanup_seconds=0.3, wait=False),
    ]
    finalized = [
        instance(name, "a", namespace=namespace),
        ingress(namespace, "web", f"{name}-lb"),
        claim(namespace, "data", f"{name}-csi"),
    ]
    return waved(1, controllers), finalized


def test_controllers_outlive_what_they_finalize_whatever_the_waves_say(app, kube, namespace, name):
    controllers, finalized = controllers_in_a_later_wave(namespace, name)
    before = kube.sandbox.cloud()
    app.sync(controllers)
    app.sync(controllers + finalized)
    kube.wait_until(lambda: len(kube.sandbox.cloud()) == len(before) + 3)  # No sync awaits a first status.
    assert "wave" in str(app.plan(None)["notes"])
    run = app.delete("--delete-crds")
    assert run.in_order("-widgets/a", f"-deployments/{name}", "-configmaps/settings"), run
    assert kube.sandbox.cloud() == before
    assert kube.remaining(controllers + finalized) == []


def test_twin_reversed_waves_strand_all_that_controllers_finalize(kube, namespace, name):
    controllers, finalized = controllers_in_a_later_wave(namespace, name)
    expected = len(kube.sandbox.cloud()) + 3
    kube.apply(controllers + finalized)
    bound = kube.wait_until(lambda: kube.get(finalized[2])["spec"].get("volumeName"))
    kube.wait_until(lambda: len(kube.sandbox.cloud()) == expected)
    stranded = [*finalized[:2], kube.get("PersistentVolume", bound)]
    stop(kube, controllers)
    for obj in finalized:
        kube.delete(obj)
    kube.wait_until(lambda: kube.get(stranded[-1])["status"]["phase"] == "Released")
    storage_catches_up(kube)
    assert all(map(kube.exists, stranded)) and len(kube.sandbox.cloud()) == expected
    kube.discard(controllers + stranded)


def test_a_load_balancers_controller_outlives_its_service(app, kube, namespace, name):
    rules = [rule("", "services", "get list watch"), rule("", "services/status", "patch")]
    controller = [
        manifest("v1", "ServiceAccount", namespace, name),
        *grant(name, namespace, name, rules, namespace=namespace),
        deployment(namespace, name, account=name),
    ]
    front = service(namespace, "front")
    front["spec"]["type"] = "LoadBalancer"
    app.sync([*controller, front], "--no-wait")
    kube.patch(front, {"metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}})
    deletion = app.start_delete()
    deletion.reaches(lambda: kube.terminating(front))
    deletion.rests_on("front")
    assert all(map(kube.exists, controller))
    app.release(front)
    deletion.finish()
    assert kube.remaining(controller) == []


def test_references_are_followed_for_any_number_of_hops(app, kube, namespace, name):
    def thing(kind, title, **spec):
        return instance(name, title, kind=kind, namespace=namespace, **spec)

    kinds = ("Widget", "Account", "Vault")
    crds = [crd for kind in kinds for crd in only(operator(name, kind=kind), CRD)]
    widget = thing("Widget", "a", accountRef={"name": "first"})
    needed = [
        thing("Account", "first", parent={"kind": "Account", "name": "second"}),
        thing("Account", "second", stores=[{"vaultRef": {"name": "main"}}]),
        thing(
            "Vault", "main", auth={"secretName": "token"}, ca={"configMapKeyRef": {"name": "ca", "key": "k"}}
        ),
        secret(namespace, "token"),
        config_map(namespace, "ca"),
    ]
    unrelated = secret(namespace, "unrelated")
    app.sync([*crds, widget, *waved(1, needed), unrelated])
    app.hold(widget)
    deletion = app.start_delete("--delete-crds")
    deletion.reaches(lambda: kube.terminating(widget) and not kube.exists(unrelated))
    deletion.rests_on("a")
    assert all(map(kube.exists, needed))
    app.release(widget)
    deletion.finish()
    assert kube.remaining(needed + crds) == []


def install_with_untracked_widget(kube, name):
    made = instance(name, "made")
    kube.create(made, manager="sample-operator")
    return kube.wait_condition(made)


def test_a_namespace_is_drained_of_untracked_objects_while_their_operator_runs(app, kube, name):
    manifests = operator(name, cleanup_seconds=0.5)
    # An object counts as a controller's if that may create it, and has its field manager's name.
    only(manifests, "ClusterRole")[0]["rules"][0]["verbs"].append("create")
    only(manifests, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0]["name"] = "sample-operator"
    app.sync(manifests)
    install_with_untracked_widget(kube, name)
    assert "made" in str(app.plan(None)["steps"])
    assert app.delete().in_order("-widgets/made", f"-deployments/{name}", f"-namespaces/{name}")
    assert kube.sandbox.cloud(name) == []
    assert kube.remaining(manifests) == [f"{CRD}/widgets.{group_of(name)}"]
    kube.discard(manifests)


def test_twin_a_namespaces_own_sweep_takes_the_operator_too_soon(kube, name):
    manifests = operator(name, cleanup_seconds=600)
    kube.apply(manifests)
    made = install_with_untracked_widget(kube, name)
    kube.delete("Namespace", name)
    kube.wait_until(lambda: kube.terminating(made) and not kube.list("Pod", name))
    assert kube.exists(made) and kube.sandbox.cloud(name)
    kube.discard([*manifests, made])


def registered(kube, name):
    where = ("ValidatingWebhookConfiguration", f"widgets.{group_of(name)}")
    return kube.wait_until(lambda: kube.get(*where))


def test_a_webhook_registered_at_run_time_goes_once_its_backend_has_stopped(app, kube, namespace, name):
    manifests = [
        *operator(name, namespace=namespace, register_webhook=True),
        instance(name, "a", namespace=namespace),
    ]
    app.sync(manifests)
    registration = registered(kube, name)
    try:
        planned = [step["object"]["kind"] for step in app.plan(None)["steps"] if step["action"] == "delete"]
        assert "ValidatingWebhookConfiguration" in planned
        run = app.delete("--delete-crds")
        entry = f"-validatingwebhookconfigurations/widgets.{group_of(name)}"
        assert run.in_order("-widgets/a", f"-deployments/{name}", entry), run
        assert kube.remaining([registration, *manifests]) == []
        assert kube.sandbox.cloud(f"Widget/{namespace}") == []
    finally:
        kube.delete(registration)


def test_twin_a_webhook_deleted_before_its_backend_comes_back_and_blocks(kube, namespace, name):
    manifests = operator(name, namespace=namespace, register_webhook=True)
    kube.apply(manifests)
    kube.delete(registered(kube, name))
    registration = registered(kube, name)
    stop(kube, manifests)
    with pytest.raises(KubeError, match="failed calling webhook"):
        kube.apply(instance(name, "a", namespace=namespace))
    kube.discard([registration, *manifests])


def held_rbac(kube, namespace, name):
    held = [("Role", namespace, f"{name}-held"), ("ServiceAccount", namespace, name)]
    kube.wait_until(lambda: all(kube.get(*where)["metadata"].get("finalizers") for where in held))
    return held


def test_held_rbac_goes_with_its_user_though_waves_part_them(app, kube, namespace, name):
    manifests = operator(name, namespace=namespace, hold_rbac=True)
    waved(1, only(manifests, "Role", "ServiceAccount"))
    app.sync(manifests)
    held_rbac(kube, namespace, name)
    app.delete("--delete-crds")
    assert kube.remaining(manifests) == []


def test_twin_held_rbac_never_goes_before_its_user(kube, namespace, name):
    manifests = operator(name, namespace=namespace, hold_rbac=True)
    kube.apply(manifests)
    role, _ = held_rbac(kube, namespace, name)
    kube.delete(*role)
    sample_reconciles(kube, *role)
    assert kube.terminating(*role)
    kube.discard(manifests)


def test_where_tracked_objects_own_one_another_the_root_goes_first(app, kube, namespace):
    parent = config_map(namespace, "parent")
    child, grandchild = wave(1, config_map(namespace, "child")), wave(2, secret(namespace, "grandchild"))
    app.sync([parent, child, grandchild])
    kube.patch(child, owned_by(kube.get(parent), {"metadata": {}}))
    kube.patch(grandchild, owned_by(kube.get(child), {"metadata": {}}))
    app.hold(parent)
    deletion = app.start_delete()
    deletion.reaches(lambda: kube.terminating(parent))
    deletion.rests_on("parent")
    assert kube.exists(child) and kube.exists(grandchild)
    app.release(parent)
    deletion.finish()
    assert kube.remaining([parent, child, grandchild]) == []


def test_descendants_are_awaited_without_foreground_deletion(app, kube, namespace):
    kinds = ("Deployment", "StatefulSet", "DaemonSet")
    app.sync([deployment(namespace, kind.lower(), kind=kind, terminate_after=1) for kind in kinds])
    assert len(app.names("Pod")) == 3
    run = app.delete()
    assert not app.names("Pod") | app.names("ReplicaSet") | app.names("ControllerRevision")
    assert {write.options.get("propagationPolicy") for write in run.writes} == {"Background"}


def test_twin_background_deletion_reports_success_while_pods_run(kube, namespace):
    (web,) = kube.apply(deployment(namespace, "web", terminate_after=600))
    kube.wait_condition(web, condition="Available")
    kube.delete(web, wait=True)
    (running,) = kube.list("Pod", namespace)
    kube.wait_until(lambda: kube.terminating(running))
    node_catches_up(kube)
    assert kube.exists(running)


def test_a_project_outlives_its_applications(app, kube, namespace):
    project = wave(1, manifest(API_VERSION, "AppProject", namespace, "team", spec={}))
    application = manifest(API_VERSION, "Application", namespace, "shop", spec={"project": "team"})
    application["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    with argo_kinds(kube):
        app.sync([project, application], "--no-wait")
        deletion = app.start_delete()
        deletion.reaches(lambda: kube.terminating(application))
        deletion.rests_on("shop")
        assert kube.exists(project)
        app.release(application)
        deletion.finish()
        assert not kube.exists(project)


def test_a_missed_arrival_opens_no_gate_early(app, kube, namespace, tmp_path):
    base, parent = config_map(namespace, "base"), wave(1, config_map(namespace, "parent"))
    app.sync([base, parent])
    app.hold(parent)
    late = owned_by(kube.get(parent), config_map(namespace, "late"))
    parent_uid = kube.get(parent)["metadata"]["uid"]

    def withhold(event):
        return event["type"] != "DELETED" and event["object"]["metadata"].get("name") == "late"

    with lossy_watches(kube.sandbox, tmp_path, withhold) as kubeconfig:
        deletion = app.start_delete("--kubeconfig", kubeconfig)
        deletion.reaches(lambda: kube.terminating(parent))
        kube.create(late, manager="some-controller")
        app.hold(late)
        app.release(parent)
        deletion.reaches(lambda: kube.terminating(late))
        record = kube.get("Secret", namespace, f"ebbtide.app.{app.name}")
        assert parent_uid in records.decode(record).leaving  # By this alone can a later plan find the child.
        deletion.rests_on("late")
        assert kube.exists(base)
        app.release(late)
        deletion.finish()
    assert not app.names("ConfigMap")


def test_a_missed_departure_keeps_no_gate_shut(app, kube, namespace, tmp_path):
    slow = wave(1, config_map(namespace, "slow"))
    app.sync([config_map(namespace, "base"), slow])
    app.hold(slow)
    mark, withheld = kube.mark(), []

    def withhold(event):
        if event["type"] == "DELETED":
            withheld.append(event["object"]["metadata"]["name"])
        return event["type"] == "DELETED"

    with lossy_watches(kube.sandbox, tmp_path, withhold) as kubeconfig:
        deletion = app.start_delete("--kubeconfig", kubeconfig)
        deletion.reaches(lambda: any(r.verb == "watch" for r in kube.requests(mark, agent=EBBTIDE)))
        deletion.reaches(lambda: kube.terminating(slow))
        deletion.rests_on("slow")
        app.release(slow)
        deletion.finish()
    assert "slow" in withheld
    assert not app.names("ConfigMap")


def test_a_failed_delete_is_remembered_until_the_object_has_gone(app, kube, namespace, tmp_path):
    main, guarded = config_map(namespace, "main"), service(namespace, "guarded")
    app.sync([main, guarded])

    def refuses():
        try:
            kube.request("DELETE", f"/api/v1/namespaces/{namespace}/services/guarded", dryRun="All")
        except KubeError:
            return True
        return False

    watched = {"resources": ["services"], "operations": ["DELETE"]}
    with admission(kube, tmp_path, namespace, watched, lambda _: "change freeze"):
        kube.wait_until(refuses)
        assert "change freeze" in app.sync([main], "--prune", code=1).text
        app.sync([main])
        assert "guarded" in app.delete(code=1).text
        assert app.recorded
    kube.wait_until(lambda: not refuses())
    assert "services/guarded" in app.delete().deleted
    assert not app.recorded
