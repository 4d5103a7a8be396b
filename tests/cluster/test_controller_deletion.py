"""Deleting Applications. One controller serves the whole file, as it would a team."""

import signal
from contextlib import closing

import pytest

from ebbtide.sandbox import Sandbox
from support.controller import Controller, held, release
from support.driver import annotated, hook, options
from support.examples import EXAMPLES, example
from support.installation import APPLICATION, AUTOMATED, CASCADE
from support.kube import EBBTIDE, Kube
from support.objects import config_map, deployment, namespace_object, pod, without
from support.operators import instance, operator
from support.signs import controller_catches_up

CRD = "CustomResourceDefinition"
PLATFORM = {path.name: path.read_text() for path in (EXAMPLES / "platform").glob("*.yaml")}


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("deletion")) as running:
        yield running


def task(namespace, name, phase, **node):
    return hook(phase, pod(namespace, name, restart="Never", **node))


def changes(kube, mark, namespace):
    signs = {"delete": "-", "patch": "+", "create": "+"}
    return [signs[w.verb] + w.name for w in kube.writes(mark, agent=EBBTIDE) if w.namespace == namespace]


def test_a_slow_finalizer_is_named_and_holds_up_no_other_app(controller, repository, kube, namespace):
    gate, plain = held(namespace, "gate"), deployment(namespace, "web")
    slow, quick = controller.deploy_all(repository, namespace, {"slow": [gate], "quick": [plain]})
    repository.path.rename(repository.path.with_suffix(".gone"))  # A deletion needs no source.

    controller.delete(slow, wait=False)
    blocker = controller.wait_condition(slow, "example.com/hold")
    assert f"ConfigMap/{namespace}/gate" in blocker
    controller.delete(quick)
    assert not kube.exists(plain) and not kube.list("Pod", namespace)
    assert CASCADE in controller.get(slow)["metadata"]["finalizers"]

    release(kube, gate)
    controller.wait_gone(slow)
    assert controller.records(slow) == controller.records(quick) == []


def test_a_waiting_or_retrying_sync_is_cancelled(controller, repository, kube, namespace):
    stuck, invalid = (
        task(namespace, "stuck", "PreSync", complete_after=600),
        config_map(namespace, "Bad_Name"),
    )
    repository.commit({"a/app.yaml": [stuck, config_map(namespace, "a")], "b/app.yaml": [invalid]})
    patient = AUTOMATED | {"retry": {"limit": 5, "backoff": {"duration": "10m", "maxDuration": "10m"}}}
    names = [controller.deploy(repository, namespace, path=path, policy=patient) for path in "ab"]
    for name, words in zip(names, ("waiting for Pod", "retry 1 follows"), strict=True):
        controller.wait_until(
            name, lambda n=name, w=words: w in str(controller.status(n).get("operationState"))
        )
        controller.delete(name)
    assert kube.remaining([stuck, config_map(namespace, "a")]) == []


def test_confirmation_is_per_app(controller, repository, kube, namespace, ebbtide):
    marked = {key: [options("Delete=confirm", config_map(namespace, key))] for key in "ab"}
    a, b = controller.deploy_all(repository, namespace, marked)
    for name in (a, b):
        controller.delete(name, wait=False)
        controller.wait_condition(name, f"ebbtide app confirm-deletion {name}")
    ebbtide("app", "confirm-deletion", a, "-n", controller.namespace)
    controller.wait_gone(a)
    assert kube.remaining([*marked["a"], *marked["b"]]) == ["ConfigMap/b"]
    controller.annotate(b, {"argocd.argoproj.io/deletion-approved": "2999-01-01T00:00:00Z"})
    controller.wait_gone(b)


def test_delete_hooks_run_once_however_often_the_round_restarts(controller, repository, kube, namespace):
    gate = held(namespace, "gate")
    hooks = [task(namespace, "pre", "PreDelete", complete_after=1), task(namespace, "post", "PostDelete")]
    others = {key: [config_map(namespace, key)] for key in "ab"}
    name, a, b = controller.deploy_all(repository, namespace, {"hooked": [gate, *hooks], **others})

    mark = kube.mark()
    controller.delete(name, wait=False)
    kube.wait_until(lambda: kube.exists(hooks[0]))
    controller.delete(a)
    controller.wait_condition(name, "example.com/hold")
    controller.delete(b)
    assert not kube.exists(hooks[1])
    release(kube, gate)
    controller.wait_gone(name)
    seen = [each for each in changes(kube, mark, namespace) if each in ("+pre", "-gate", "+post")]
    assert seen == ["+pre", "-gate", "+post"]


def test_a_failing_hook_keeps_the_objects_and_holds_up_no_other_app(controller, repository, kube, namespace):
    kept = config_map(namespace, "kept")
    apps = {"a": [kept, task(namespace, "pre", "PreDelete", fail=True)], "b": [config_map(namespace, "b")]}
    failing, other = controller.deploy_all(repository, namespace, apps)
    controller.delete(failing, wait=False)
    assert f"Pod/{namespace}/pre" in controller.wait_condition(failing, "DeletionError")
    controller.delete(other)
    assert kube.exists(kept)
    release(kube, controller.get(failing))


def test_without_cascade_hooks_run_objects_stay_and_no_record_does(controller, repository, kube, namespace):
    objects = [config_map(namespace, "a"), config_map(namespace, "b")]
    hooks = [task(namespace, "pre", "PreDelete"), task(namespace, "post", "PostDelete")]
    names = controller.deploy_all(repository, namespace, {"a": [objects[0], *hooks], "b": [objects[1]]})
    mark = kube.mark()
    for name in names:
        assert "Secret" in controller.records(name)
        finalizers = [each for each in controller.get(name)["metadata"]["finalizers"] if each != CASCADE]
        kube.patch(APPLICATION, controller.namespace, name, {"metadata": {"finalizers": finalizers}})
        controller.delete(name)
        kube.wait_until(lambda name=name: not controller.records(name))
    assert [each for each in changes(kube, mark, namespace) if each[0] == "+"] == ["+pre", "+post"]
    assert len(kube.remaining(objects)) == 2


def test_a_namespace_with_a_stranger_stays_with_a_warning(controller, repository, kube):
    home = kube.unique("home")
    (name,) = controller.deploy_all(
        repository, home, {"a": [namespace_object(home), config_map(home, "own")]}
    )
    kube.apply([config_map(home, "stranger")], manager="kubectl-client-side-apply")
    controller.delete(name)

    assert kube.exists("ConfigMap", home, "stranger") and not kube.exists("ConfigMap", home, "own")
    events = [e for e in kube.list("Event", controller.namespace) if e["involvedObject"]["name"] == name]
    (warning,) = [event["message"] for event in events if event["type"] == "Warning"]
    assert f"Namespace/{home} stays" in warning and "stranger" in warning
    labels = f'name="{name}",namespace="{controller.namespace}",project="default"'
    gauge = f"ebbtide_app_withheld_objects{{{labels}}} 1"
    controller_catches_up(controller, repository)
    assert gauge in controller.http("/metrics")[1]
    kube.delete("Namespace", home)


def test_what_argo_cd_synced_is_found_with_no_record(controller, repository, kube, namespace):
    name = kube.unique("argo")

    def stamped(obj, as_name):
        return annotated(obj, {"argocd.argoproj.io/tracking-id": f"{name}:/ConfigMap:{namespace}/{as_name}"})

    own, copy = stamped(config_map(namespace, "own"), "own"), stamped(config_map(namespace, "copy"), "own")
    kube.apply([own, copy], manager="argocd-controller")
    controller.deploy(repository, namespace, name, policy=None)
    controller.delete(name)
    assert kube.remaining([own, copy]) == ["ConfigMap/copy"]


def test_an_operator_waits_for_another_apps_resources(controller, repository, kube, namespace, sandbox):
    group = kube.unique("op")
    manifests, widget = operator(group, namespace=namespace), instance(group, "a", namespace=namespace)
    (operators,) = controller.deploy_all(repository, namespace, {"operator": manifests})
    (widgets,) = controller.deploy_all(repository, namespace, {"widgets": [widget]})
    kube.wait_until(lambda: sandbox.cloud(namespace))

    controller.delete(operators, wait=False)
    assert f"Widget/{namespace}/a" in controller.wait_condition(operators, "DeletionError")
    assert len(kube.remaining(manifests)) == len(manifests)
    controller.delete(widgets)
    controller.wait_gone(operators)
    assert sandbox.cloud(namespace) == kube.remaining(without(manifests, CRD)) == []
    kube.discard(manifests)


def test_a_controller_killed_mid_delete_finishes_on_restart(controller, repository, kube, namespace):
    gate, later = held(namespace, "gate"), config_map(namespace, "later")
    manifests = [
        annotated(gate, {"argocd.argoproj.io/sync-wave": "1"}),
        later,
        task(namespace, "pre", "PreDelete"),
    ]
    (name,) = controller.deploy_all(repository, namespace, {"a": manifests})
    mark = kube.mark()
    controller.delete(name, wait=False)
    kube.wait_until(lambda: kube.terminating(gate))
    controller.stop(signal.SIGKILL)
    assert kube.exists(later)

    release(kube, gate)
    kube.delete("Lease", controller.namespace, "ebbtide-controller")  # Spares the wait for it to lapse.
    controller.start()
    controller.wait_gone(name)
    assert kube.remaining(manifests) == controller.records(name) == []
    assert changes(kube, mark, namespace).count("+pre") == 1


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    """A controller in a cluster of its own, since the platform example has fixed names."""
    with (
        Sandbox(tmp_path_factory.mktemp("platform-sandbox"), lean=True) as sandbox,
        closing(Kube(sandbox)) as kube,
        Controller(kube, tmp_path_factory.mktemp("platform")) as running,
    ):
        yield running


def wait_provisioned(kube):
    kube.wait_until(lambda: len(kube.sandbox.cloud()) == 5, "the platform's cloud resources")


def assert_platform_gone(kube):
    objects = without(example("platform"), CRD)
    assert kube.sandbox.cloud() == kube.list("PersistentVolume") == kube.remaining(objects) == []


@pytest.mark.parametrize("way", ["commit", "deletion"])
def test_the_platform_example(platform, repository, way):
    repository.commit(PLATFORM | {"marker.yaml": [config_map("default", way)]})
    consent = ["AllowDataLoss=true"] if way == "commit" else []  # A prune would otherwise spare the disks.
    name = platform.deploy(repository, "default", policy={**AUTOMATED, "syncOptions": consent})
    platform.wait_settled(name)
    wait_provisioned(platform.kube)
    if way == "commit":
        platform.wait_settled(name, repository.commit(dict.fromkeys(PLATFORM)))
        assert_platform_gone(platform.kube)
    platform.delete(name)
    assert_platform_gone(platform.kube)


def test_the_platform_split_up_and_deleted_in_the_worst_order(platform, repository):
    kube, objects = platform.kube, without(example("platform"), CRD)
    parts = ["cloud-provider", "cloud-account", "load-balancer", "storage", "shop"]
    repository.commit({f"{part}/app.yaml": PLATFORM[f"{part}.yaml"] for part in parts})
    repository.commit({"cloud-provider/crds.yaml": PLATFORM["cloud-crds.yaml"]})
    for part in parts:
        platform.wait_settled(platform.deploy(repository, "default", part, path=part))
    wait_provisioned(kube)
    for part in parts[:3]:
        platform.delete(part, wait=False)
        platform.wait_condition(part, "would strand")
    assert len(kube.remaining(objects)) == len(objects)
    for part in parts[3:]:
        platform.delete(part, wait=False)
    platform.wait_gone(*parts)
    assert_platform_gone(kube)
