"""`ebbtide protect`, asked by the real API server."""

import json
import os
import signal
import subprocess

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support import objects as make
from support.kube import EBBTIDE
from support.operators import instance, operator
from support.protecting import REGISTRATION, Protect, refusal, wait_held


@pytest.fixture
def kube(module_kube):
    """A registration concerns the whole cluster, so these tests have one to themselves."""
    return module_kube


@pytest.fixture
def protect(kube, tmp_path):
    with Protect(kube, tmp_path) as running:
        yield running


class Site:
    """An operator that runs, and one object that it has put its finalizer on."""

    def __init__(self, kube, *, together=False, **options):
        self.kube, self.name = kube, kube.unique("op")
        self.manifests = operator(self.name, **options)
        self.controller = self.manifests[-1]
        self.widget = instance(self.name, "a", namespace=self.name if together else "default")
        kube.apply(self.manifests)
        self.add(self.widget)

    def add(self, widget):
        self.kube.apply([widget])
        self.kube.wait_condition(widget)


def status(ebbtide):
    return ebbtide("protect", "status", "-o", "json").json()


def test_a_controller_is_held_reported_and_let_go(kube, protect, ebbtide):
    site = Site(kube)
    said = wait_held(kube, site.controller)
    assert f"Widget/default/a is finalized by Deployment/{site.name}/{site.name}" in said
    assert "helm and kubectl finish when they are run again" in said
    assert "ebbtide.dev/protect=false" in said
    assert protect.metric("ebbtide_protect_holds_total") == 0  # A dry run leaves no trace.
    assert status(ebbtide) == {
        "registered": True,
        "mode": "enforce",
        "answering": True,
        "held": [],
        "wouldHaveHeld": [],
    }

    mark = kube.mark()
    assert {refusal(kube, site.controller) for _ in range(5)} == {said}
    (held,) = kube.wait_until(lambda: status(ebbtide)["held"])
    assert (held["object"]["name"], held["holder"]["kind"]) == (site.name, "Widget")
    assert held["reason"] in ebbtide("protect", "status").out
    assert protect.metric("ebbtide_protect_holds_total") == 5
    assert len([each for each in kube.writes(mark) if each.name.startswith("ebbtide-protect.")]) == 1

    kube.delete(site.widget, wait=True)
    protect.wait_logged(f"nothing holds Deployment/{site.name}")
    kube.wait_until(lambda: not status(ebbtide)["held"])
    assert refusal(kube, site.controller) == ""


def test_warn_mode_holds_nothing_and_remembers(kube, tmp_path, ebbtide, tools):
    site = Site(kube)
    with Protect(kube, tmp_path, mode="warn"):
        command = ["kubectl", "delete", "deployment", site.name, "-n", site.name]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "Warning: ebbtide protect would hold this" in done.stderr
        assert not kube.exists(site.controller)
        warned = kube.wait_until(lambda: status(ebbtide)["wouldHaveHeld"])
        assert site.name in [each["object"]["name"] for each in warned]


def test_an_annotation_lets_it_through_and_ebbtides_own_deletes_pass(kube, protect, ebbtide):
    name = kube.unique("op")
    manifests = operator(name)
    ebbtide.sync(name, manifests)
    kube.apply([widget := instance(name, "a", namespace="default")])
    kube.wait_condition(widget)
    (binding,) = make.only(manifests, "ClusterRoleBinding")
    wait_held(kube, binding)
    kube.patch(binding, {"metadata": {"annotations": {"ebbtide.dev/protect": "false"}}})
    assert refusal(kube, binding, dryRun="All") == ""
    ebbtide.delete(name, "--allow-stranding")
    assert kube.remaining(make.without(manifests, "CustomResourceDefinition")) == []


def test_rollouts_scaling_and_evictions_pass(kube, protect):
    site = Site(kube)
    wait_held(kube, site.controller)

    def pods():
        return {pod["metadata"]["name"] for pod in kube.list("Pod", site.name)}

    (first,) = pods()
    eviction = make.manifest("policy/v1", "Eviction", site.name, first)
    kube.request("POST", f"/api/v1/namespaces/{site.name}/pods/{first}/eviction", eviction)
    (second,) = kube.wait_until(lambda: first not in pods() and pods())
    kube.patch(
        site.controller,
        {"spec": {"revisionHistoryLimit": 0, "template": {"metadata": {"labels": {"v": "2"}}}}},
    )
    kube.wait_until(lambda: second not in pods() and len(kube.list("ReplicaSet", site.name)) == 1)
    kube.patch(site.controller, {"spec": {"replicas": 0}})
    kube.wait_until(lambda: not pods())
    assert protect.metric("ebbtide_protect_holds_total") == 0


def chain(site):
    """The namespace controller comes to `a` first, which `b` holds, as `b` does a Secret."""
    site.kube.apply([make.secret(site.name, "a-key")])
    site.add(instance(site.name, "b", widgetRef={"name": "a"}, secretName="a-key"))


def test_a_namespace_with_an_operator_and_its_objects_goes_in_one_go(kube, protect):
    site = Site(kube, together=True, cleanup_seconds=1)
    chain(site)
    wait_held(kube, site.widget)
    kube.delete("Namespace", "", site.name, wait=True)


def test_without_protection_that_namespace_hangs(kube):
    site = Site(kube, together=True, cleanup_seconds=1)
    chain(site)
    kube.delete("Namespace", "", site.name)
    kube.wait_until(lambda: not kube.list("Pod", site.name) and kube.terminating(site.widget))
    assert kube.get(site.widget)["metadata"]["finalizers"]


def test_a_namespace_is_held_for_an_object_outside_it(kube, protect):
    site = Site(kube)
    assert "Widget/default/a" in wait_held(kube, make.namespace_object(site.name))


def test_config_stays_until_its_last_pod_has_gone(kube, protect):
    home = make.namespace_object(name := kube.unique("ns"))
    home["metadata"]["annotations"] = {"ebbtide.dev/protect": "config"}
    kube.apply([home, old := make.config_map(name, "old"), make.config_map(name, "new")])
    kube.apply([make.deployment(name, "web", config_maps=["old"])])
    assert "mounts ConfigMap" in wait_held(kube, old)
    kube.apply([make.deployment(name, "web", config_maps=["new"])])
    kube.wait_until(lambda: not refusal(kube, old))


@pytest.mark.parametrize(
    ("deployer", "marks", "request_key"),
    [
        (
            "argoproj.io/Application",
            {"annotations": {"argocd.argoproj.io/tracking-id": "{0}:apps/Deployment:{0}/{0}"}},
            "argocd.argoproj.io/refresh",
        ),
        (
            "kustomize.toolkit.fluxcd.io/Kustomization",
            {
                "labels": {
                    "kustomize.toolkit.fluxcd.io/name": "{0}",
                    "kustomize.toolkit.fluxcd.io/namespace": "default",
                }
            },
            "reconcile.fluxcd.io/requestedAt",
        ),
    ],
    ids=["argocd", "flux"],
)
def test_the_tool_is_asked_to_try_again_even_by_a_replica_that_did_not_refuse(
    kube, protect, deployer, marks, request_key, ebbtide
):
    site, (group, kind) = Site(kube), deployer.split("/")
    kube.apply(
        [
            definition(custom_resource(group, kind)),
            tool := make.manifest(f"{group}/v1", kind, "default", site.name),
        ]
    )
    kube.patch(site.controller, {"metadata": json.loads(json.dumps(marks).replace("{0}", site.name))})
    wait_held(kube, site.controller)
    assert refusal(kube, site.controller)
    kube.wait_until(lambda: site.name in str(status(ebbtide)["held"]))
    protect.stop(signal.SIGKILL)
    protect.start()
    assert request_key not in kube.get(tool)["metadata"].get("annotations", {})
    kube.delete(site.widget)
    kube.wait_until(lambda: request_key in kube.get(tool)["metadata"].get("annotations", {}))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP], ids=lambda each: each.name)
def test_one_that_is_killed_or_frozen_blocks_nothing(kube, protect, how):
    site = Site(kube)
    wait_held(kube, site.controller)
    os.kill(protect.pid, how)
    kube.wait_until(lambda: not refusal(kube, site.controller))
    assert kube.exists(*REGISTRATION)
    protect.stop(signal.SIGKILL)


def test_remove_takes_the_registration_away(kube, protect, ebbtide):
    site = Site(kube)
    wait_held(kube, site.controller)
    assert "Removed" in ebbtide("protect", "remove").out
    kube.wait_until(lambda: not refusal(kube, site.controller))
    assert "no registration" in ebbtide("protect", "remove").out
    assert "Not registered" in ebbtide("protect", "status").out


def review(**request):
    return json.dumps({"request": {"uid": "1", "operation": "DELETE", **request}})


def test_bad_requests_get_clean_answers(protect):
    for body in ("", "{", "[]", '{"request": 1}', '{"request": {}}', b"\xff", review(kind=1), "[" * 100_000):
        assert protect.https("/validate", body)[0] == 400, body
    for body in (
        review(),
        review(
            kind={"group": "nowhere.example.com", "kind": "Unknown"}, oldObject={"metadata": {"name": "x"}}
        ),
        review(kind={"kind": "Secret"}, oldObject={"metadata": {"name": 1, "labels": [], "annotations": 2}}),
        review(operation="CREATE", oldObject=None),
    ):
        code, text = protect.https("/validate", body)
        assert (code, json.loads(text)["response"]) == (200, {"uid": "1", "allowed": True})


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--url", "http://127.0.0.1:1"], "--url is https://HOST:PORT"),
        (["--listen", "nowhere"], "cannot listen"),
        (["--rules", "absent.yaml"], "absent.yaml"),
        (["--listen", "0", "-n", "absent"], "absent"),
    ],
)
def test_bad_input_registers_nothing(kube, ebbtide, flags, complaint):
    assert complaint in ebbtide("protect", *flags, code=1).err
    assert not kube.exists(*REGISTRATION)


def test_it_writes_only_its_authority_and_its_registration(kube, tmp_path):
    mark = kube.mark()
    with Protect(kube, tmp_path) as protect:
        assert protect.https("/readyz")[0] == 200
    assert {each.name for each in kube.writes(mark, agent=EBBTIDE)} == {"ebbtide-protect"}


def test_status_says_when_no_replica_answers(kube, protect, ebbtide):
    protect.stop()
    assert status(ebbtide)["answering"] is False
    assert "but no replica answers" in ebbtide("protect", "status").out


@pytest.mark.thorough
def test_a_namespace_goes_with_a_controller_and_a_pod_that_has_its_finalizer(kube, protect):
    name = kube.unique("op")
    manifests, pod = operator(name), make.pod(name, "zz")
    pod["metadata"]["finalizers"] = [f"{name}.example.com/cleanup"]
    make.only(manifests, "ClusterRole")[0]["rules"].append(make.rule("", "pods", "get list watch patch"))
    kube.apply([*manifests, pod])
    wait_held(kube, manifests[-1])
    kube.delete("Namespace", "", name)
    kube.wait_until(lambda: kube.terminating(pod), "the Pod after the controller's to be asked to go")
    kube.patch(pod, {"metadata": {"finalizers": None}})
    kube.wait_until(lambda: not kube.exists("Namespace", "", name))
