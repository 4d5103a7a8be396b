"""However a set's Applications come to leave, they do so in order, and they finish."""

import copy
from contextlib import closing
from pathlib import Path

import pytest

from ebbtide.argo.clusters import CREDENTIALS_FINALIZER
from support.appsets import Set, cluster_secret, listing, set_manifest, steps
from support.controller import Controller, held, release
from support.installation import APPLICATION, CASCADE
from support.kube import EBBTIDE, Kube, documents
from support.objects import config_map, only, secret
from support.operators import instance, operator
from support.repositories import Registry
from support.servers import lossy_watches

CASES = Path(__file__).parents[3] / "shared" / "cases"
CHART = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, annotations: {account: {{ .Values.global.account | quote }}}}
spec:
  replicas: {{ .Values.replicas.min }}
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec: {containers: [{name: main, image: example.com/idle}]}
"""


@pytest.fixture(scope="module")
def controller(sandbox, tmp_path_factory):
    with closing(Kube(sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("sets")) as running:
        yield running


def custom(*groups, **fields):
    return {"deletionOrder": "Custom", "deletionSteps": steps(*groups, **fields)}


def begun(kube, gates):
    return {tier for tier, (gate,) in gates.items() if kube.terminating(gate) or not kube.exists(gate)}


@pytest.mark.parametrize("way", ["set", "generator", "all-marked"])
def test_steps_and_max_update_hold(controller, repository, kube, namespace, way):
    gates = {tier: [held(namespace, tier)] for tier in ("stray", "a", "b", "c", "last")}
    appset = Set.of(
        controller, repository, namespace, gates, strategy=custom("a b c", "last", maxUpdate=2)
    ).settled(5)
    if way == "generator":
        appset.change(generators=listing())
    else:
        appset.delete()
    if way == "all-marked":
        appset.until(appset.marked)
        for tier in ("a", "b", "c", "last"):
            controller.delete(appset.app(tier), wait=False)

    expected = set()
    for gate, starts, words in (
        ("stray", {"stray"}, "apps in no step"),
        ("a", {"a", "b"}, "step 1 of 2"),
        ("b", {"c"}, "step 1 of 2"),
        ("c", set(), "step 1 of 2"),
        ("last", {"last"}, "step 2 of 2"),
    ):
        expected |= starts
        appset.until(lambda: begun(kube, gates) >= expected)  # noqa: B023
        assert words in appset.says("DeletionInProgress", f"ConfigMap/{namespace}/{gate}: ")
        assert begun(kube, gates) == expected
        release(kube, gates[gate][0])
        controller.wait_gone(appset.app(gate))
    appset.delete()
    appset.wait_gone()


def test_depends_on_is_reversed_even_against_the_steps(controller, repository, kube, namespace):
    gates = {tier: [held(namespace, tier)] for tier in ("db", "web")}
    repository.commit({f"{tier}/app.yaml": objects for tier, objects in gates.items()})
    name = kube.unique("set")
    elements = [{"tier": "db", "needs": ""}, {"tier": "web", "needs": f"{name}-db"}]
    manifest = set_manifest(
        name,
        repository.url,
        namespace,
        generators=[{"list": {"elements": elements}}],
        strategy=custom("db", "web"),
    )
    manifest["spec"]["template"]["metadata"]["annotations"] = {"ebbtide.dev/depends-on": "{{needs}}"}
    appset = Set(controller, manifest).settled(2)
    appset.delete()
    controller.wait_condition(appset.app("web"), "example.com/hold")
    assert begun(kube, gates) == {"web"}
    for (gate,) in gates.values():
        release(kube, gate)
    appset.wait_gone()


@pytest.mark.parametrize("how", ["orphan", "policy"])
def test_apps_can_be_left_be(controller, repository, kube, namespace, how):
    tiers, policy = {"a": [config_map(namespace, "a")]}, {"applicationsSync": "create-update"}
    appset = Set.of(
        controller, repository, namespace, tiers, syncPolicy=policy if how == "policy" else {}
    ).settled(1)
    kube.patch(*appset.where, {"metadata": {"finalizers": [*appset.obj["metadata"]["finalizers"], CASCADE]}})
    appset.delete("Orphan" if how == "orphan" else "Background")
    # The garbage collector may not know the kind yet, and removes its own finalizer in its own time.
    appset.until(lambda: (appset.obj or {}).get("metadata", {}).get("finalizers", []) in ([], ["orphan"]))
    metadata = controller.get(appset.app("a"))["metadata"]
    assert "ownerReferences" not in metadata and "deletionTimestamp" not in metadata
    assert kube.exists("ConfigMap", namespace, "a")
    controller.delete(appset.app("a"))


def test_a_parents_operator_outlives_the_resources_of_its_set(controller, repository, kube, namespace):
    name = kube.unique("op")
    manifest = set_manifest(name, repository.url, namespace, generators=listing("widgets"))
    manifest["metadata"]["namespace"] = controller.namespace
    widget = instance(name, "one", namespace=namespace)
    repository.commit({"widgets/app.yaml": [widget]})
    (parent,) = controller.deploy_all(
        repository, namespace, {"parent": [*operator(name, namespace=namespace), manifest]}
    )
    kube.wait_until(lambda: kube.sandbox.cloud(f"{namespace}/one"))
    controller.wait_settled(f"{name}-widgets")
    controller.delete(parent)
    assert not kube.exists(manifest) and not kube.exists(widget) and kube.sandbox.cloud(namespace) == []
    kube.discard(only(operator(name), "CustomResourceDefinition"))


def test_lost_events_and_a_long_back_off_do_not_stop_it(repository, kube, namespace, sandbox, tmp_path):
    losing = []
    lossy = Controller(kube, tmp_path)

    def withhold(event):
        return bool(losing) and event["object"].get("apiVersion", "").startswith("argoproj.io")

    with lossy_watches(sandbox, tmp_path, withhold) as lossy.kubeconfig, lossy:
        tiers = {"fine": [config_map(namespace, "fine")], "stuck": [config_map(namespace, "Bad_Name")]}
        appset = Set.of(lossy, repository, namespace, tiers, strategy=custom("stuck", "fine"))
        retry = {"limit": 5, "backoff": {"duration": "30m", "maxDuration": "30m"}}
        appset.change(template={"spec": {"syncPolicy": {"retry": retry}}})
        lossy.wait_settled(appset.until(lambda: len(appset.apps()) == 2 and appset.app("fine")))
        appset.until(lambda: appset.apps()["stuck"]["spec"]["syncPolicy"].get("retry"))
        kube.patch(appset.apps()["stuck"], {"operation": {"sync": {}, "retry": retry}})
        appset.until(
            lambda: "follows in 1800 s" in str(lossy.status(appset.app("stuck")).get("operationState"))
        )

        losing.append(True)
        appset.delete()
        appset.wait_gone()
        lossy.wait_logged("has lost an event")
    assert not kube.exists("ConfigMap", namespace, "fine") and not appset.apps()


def test_deleting_a_cluster_secret_destroys_nothing(controller, repository, kube, module_sandbox, ebbtide):
    here, label = ("-n", controller.namespace), kube.unique("fleet")
    repository.commit({"a/app.yaml": [config_map("default", label)]})
    manifest = set_manifest(
        label, repository.url, generators=[{"clusters": {"selector": {"matchLabels": {label: "yes"}}}}]
    )
    manifest["spec"]["template"]["metadata"] = {"name": f"{label}-{{{{name}}}}"}
    manifest["spec"]["template"]["spec"]["source"]["path"] = "a"
    manifest["spec"]["template"]["spec"]["destination"] = {"name": "{{name}}", "namespace": "default"}
    appset = Set(controller, manifest)

    with closing(Kube(module_sandbox)) as remote:
        for name, answer in (("east", "abandon"), ("west", "retire")):
            credentials = cluster_secret(controller.namespace, name, module_sandbox, **{label: "yes"})
            kube.apply(credentials)
            appset.settled(1)
            kube.wait_until(lambda: CREDENTIALS_FINALIZER in str(kube.get(credentials)))  # noqa: B023
            kube.delete(credentials)
            assert f"ebbtide cluster abandon {name}" in appset.says("ClusterDeletionPending")
            controller.wait_condition(appset.app(name), f"ebbtide cluster retire {name}")
            appset.refresh()
            assert appset.marked() == set() and kube.exists(credentials)

            ebbtide("cluster", answer, name, "--yes", "--wait", "--timeout", 60, *here)
            kube.wait_gone(credentials)
            assert not appset.apps() and remote.exists("ConfigMap", "default", label) == (answer == "abandon")
    appset.delete()
    appset.wait_gone()


@pytest.mark.usefixtures("tools")
def test_the_exported_fleet_syncs_and_goes(kube, module_sandbox, tmp_path):
    if not CASES.is_dir():
        pytest.skip("the shared cases are not here")
    (settings,) = documents((CASES / "argocd-cm.yaml").read_text())
    with (
        Registry() as registry,
        closing(Kube(module_sandbox)) as remote,
        Controller(kube, tmp_path, settings=settings["data"]) as controller,
    ):
        home = controller.namespace
        text = (CASES / "fleet.yaml").read_text().replace("registry.example.com", registry.host)
        manifest, east, core = documents(text.replace("namespace: argocd", f"namespace: {home}"))
        east["stringData"] = cluster_secret(home, "test-east", module_sandbox)["stringData"]
        registry.publish("charts/service", "13.21.2", {"templates/app.yaml": CHART})
        access = secret(
            home,
            "charts",
            url=f"{registry.host}/charts",
            type="helm",
            enableOCI="true",
            **registry.credentials,
        )
        access["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "repository"}
        project = copy.deepcopy(kube.get("AppProject", home, "default")) | {
            "metadata": {"name": "orders", "namespace": home}
        }
        kube.apply([east, core, access, project])

        appset = Set(controller, manifest).settled(1)
        assert list(appset.apps()) == ["test-east"]
        assert (
            remote.get("Deployment", "orders", "orders")["metadata"]["annotations"]["account"]
            == "012345678901"
        )

        mark = kube.mark()
        appset.delete()
        appset.wait_gone()
        assert (
            remote.list("Deployment", "orders")
            == remote.list("Pod", "orders")
            == kube.list(APPLICATION, home)
            == []
        )
        assert [write.name for write in kube.deletes(mark, agent=EBBTIDE)] == ["orders-test-east"]
        kube.wait_until(lambda: "finalizers" not in kube.get(east)["metadata"], "the Secret to be released")
