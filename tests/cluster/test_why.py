"""Each cause of a stuck deletion is produced for real, and `why` must name its root."""

import json
import shlex
import subprocess
from datetime import timedelta

import pytest
from click.testing import CliRunner

from ebbtide.argo.application import RESOURCES_FINALIZER, SKIP_RECONCILE
from ebbtide.argo.install import manifests as installation
from ebbtide.cli import main
from ebbtide.sandbox.samples import IMAGE_PREFIX
from ebbtide.sandbox.samples.definitions import custom_resource, definition, registration
from support.command import Result
from support.controller import release
from support.installation import APPLICATION
from support.kube import EBBTIDE, KubeError
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    manifest,
    namespace_object,
    only,
    rule,
    secret,
    service,
    volume,
)
from support.operators import group_of, instance, operator
from support.planning import finalized
from support.why import Told, label


@pytest.fixture
def ebbtide():
    """The command in this process, which spares forty starts. It keeps no state and takes no signals."""

    def run(*words, code=0):
        ran = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        result = Result(ran.exit_code, ran.stdout, ran.stderr)
        assert code in (None, result.code), result
        return result

    return run


@pytest.fixture
def why(ebbtide):
    def ask(*words):
        return Told(ebbtide("why", *words, "-o", "json").json())

    return ask


@pytest.fixture
def paste(tools):
    """Runs a remedy as it was printed."""
    return lambda line: subprocess.run(shlex.split(line), check=True, capture_output=True)


def held(namespace, name):
    """By a finalizer that no other test's workload could be taken to own."""
    return finalized(config_map(namespace, name), f"{group_of(namespace)}/hold")


def until_ready(kube, workload, count):
    def settled():
        pods = kube.list(
            "Pod", workload["metadata"]["namespace"], labels=f"app={workload['metadata']['name']}"
        )
        return len(pods) == count and kube.get(workload)["status"].get("readyReplicas", 0) == count

    kube.wait_until(settled, f"{count} ready Pods")


def test_a_controller_that_is_taken_apart(kube, namespace, ebbtide, why, paste, tmp_path, request):
    name = kube.unique("operator")
    manifests = operator(name, namespace=namespace, cleanup_seconds=3600)
    workload, account, binding, role = (
        only(manifests, kind)[0]
        for kind in ("Deployment", "ServiceAccount", "ClusterRoleBinding", "ClusterRole")
    )
    place = kube.unique("shop")
    widgets = [instance(name, each, namespace=place) for each in "ab"]
    request.addfinalizer(lambda: kube.discard([*manifests, *widgets]))
    kube.apply([*manifests, namespace_object(place), *widgets])
    for widget in widgets:
        kube.wait_condition(widget)
    until_ready(kube, workload, 1)
    first, controller = f"widgets.{group_of(name)}/{place}/a", label(workload)

    healthy = why(f"widget.v1.{group_of(name)}", "a", "-n", place)
    assert (healthy.data["health"]["state"], healthy.roots) == ("Healthy", [])
    assert controller in [label(need["object"]) for need in healthy.data["needs"]]
    assert (
        f"Widget/{place}/a, Widget/{place}/b, each of which is finalized by it"
        in ebbtide("why", controller).out
    )

    kube.delete(widgets[0])
    assert why(first).roots == [("working", controller)]
    ebbtide("why", first, "--exit-code")

    # Someone who may read only that namespace's Widgets is told what is hidden, and nothing is guessed.
    rights = grant("user", place, "user", [rule(group_of(name), "widgets", "get list")], namespace=place)
    kube.apply([manifest("v1", "ServiceAccount", place, "user"), *rights])
    issued = kube.request("POST", f"/api/v1/namespaces/{place}/serviceaccounts/user/token", {"spec": {}})
    config = json.loads(kube.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": issued["status"]["token"]}
    (tmp_path / "config").write_text(json.dumps(config))
    user = ("--kubeconfig", tmp_path / "config")
    kube.wait_until(lambda: ebbtide("why", first, *user, code=None).code == 0)
    for confined in (why(first, *user), why("-A", "-n", place, *user)):
        assert (confined.roots, confined.certainties) == ([("unknown",)], ["unsure"])
        assert {"Deployment", "ClusterRole"} <= {k for each in confined.data["unread"] for k in each["kinds"]}
    assert "forbidden" in ebbtide("why", f"ns/{place}", *user, code=1).err

    kube.patch(workload, {"spec": {"replicas": 0}})
    until_ready(kube, workload, 0)
    kube.delete("Namespace", place)
    kube.wait_until(
        lambda: kube.terminating(widgets[1]) and kube.get("Namespace", place)["status"].get("conditions")
    )
    mark = kube.mark()
    stopped = why(f"NS/{place}")
    assert {each.verb for each in kube.requests(mark, agent=EBBTIDE)} == {"get", "list"}
    assert stopped.chains == [[f"Namespace/{place}", f"Widget/{place}/a", controller]]
    assert (stopped.roots, stopped.certainties) == ([("scaled-to-zero", controller)], ["certain"])
    ebbtide("why", first, "--exit-code", code=1)

    def fail(value):
        annotations = {"sandbox.ebbtide.dev/fail": value}
        kube.patch(workload, {"spec": {"template": {"metadata": {"annotations": annotations}}}})
        kube.wait_until(
            lambda: (
                (now := kube.get(workload))["status"]["observedGeneration"] == now["metadata"]["generation"]
            )
        )

    fail("true")
    paste(stopped.commands[0])
    kube.wait_until(lambda: "CrashLoopBackOff" in json.dumps(kube.list("Pod", namespace)))
    assert why(first).roots == [("crashing", controller)]
    fail(None)
    until_ready(kube, workload, 1)

    for lost in ([binding], [role]):
        kube.discard(lost)
        stripped = why(first)
        assert stripped.roots == [("no-rights", controller)]
        for line in stripped.commands[:-1]:
            paste(line)
            kind = "ClusterRole" if line.split()[2] == "clusterrole" else "ClusterRoleBinding"
            manifests.append(kube.get(kind, line.split()[3]))
        assert why(first).roots == [("working", controller)]
    kube.delete(account)
    assert why(first).roots == [("no-rights", controller)]

    kube.delete(workload)
    kube.wait_until(lambda: not kube.list("Pod", namespace) and not kube.list("ReplicaSet", namespace))
    gone = why(first)
    assert (gone.roots, gone.certainties) == ([("controller-gone",)], ["likely"])
    assert label(account) in gone.evidence

    kube.discard(only(manifests, "ClusterRole", "ClusterRoleBinding"))
    gone = why(f"namespace/{place}")
    assert (gone.roots, gone.certainties) == ([("controller-gone",)], ["likely"])
    assert "sample-operator" in gone.evidence and label(account) not in gone.evidence
    assert gone.data["remedies"][-1]["resort"] == "last" and "leak" in gone.data["remedies"][-1]["risk"]
    assert len(kube.remaining(widgets)) == 2
    paste(gone.commands[-1])
    assert not kube.remaining(widgets)
    assert len(kube.sandbox.cloud(place)) == 2  # The leak that it warned of.


def test_missing_credentials_and_configuration(kube, namespace, ebbtide, why, request):
    name = kube.unique("cloud")
    group = group_of(name)
    credentials = secret(namespace, "credentials", key="hunter2-in-data")
    reference = {"namespace": namespace, "name": "credentials", "key": "key"}
    config = instance(name, "main", kind="ProviderConfig", namespace="", credentials={"secretRef": reference})
    bucket = instance(name, "photos", kind="Bucket", namespace="", providerConfigRef={"name": "main"})
    rules = [rule(group, "*", "get list watch patch"), rule("", "secrets", "get")]
    arguments = [f"--group={group}", "--kind=Bucket"]
    workload = deployment(
        namespace, name, image=f"{IMAGE_PREFIX}cloud-provider", args=arguments, account=name
    )
    manifests = [
        *(
            definition(custom_resource(group, kind, namespaced=False))
            for kind in ("Bucket", "ProviderConfig")
        ),
        manifest("v1", "ServiceAccount", namespace, name),
        *grant(name, namespace, name, rules),
        *(credentials, config, bucket, workload),
    ]
    request.addfinalizer(lambda: kube.discard(manifests))
    kube.apply(manifests)
    kube.wait_condition(bucket)
    until_ready(kube, workload, 1)
    used = ebbtide("why", "secret", "credentials", "-n", namespace).out
    assert "ProviderConfig/main, which refers to it" in used and "hunter2" not in used

    kube.delete(credentials)
    kube.delete(bucket)
    kube.wait_until(lambda: "no credentials" in json.dumps(kube.get(bucket)["status"]))
    told = why(f"bucket.{group}/photos")
    assert told.chains == [["Bucket/photos", "ProviderConfig/main", label(credentials)]]
    assert (told.roots, told.certainties) == ([("missing", label(credentials))], ["certain"])

    kube.delete(config)
    kube.delete("CustomResourceDefinition", f"buckets.{group}")
    assert why(f"crd/buckets.{group}").roots == [("missing", "ProviderConfig/main")]


def test_storage_and_owners(kube, namespace, ebbtide, why, paste, request):
    disk = volume(namespace, namespace)
    data = claim(namespace, "data", namespace, volumeName=namespace)
    workload = deployment(namespace, "database", claims=["data"])
    owner, child = config_map(namespace, "owner"), held(namespace, "child")
    request.addfinalizer(lambda: kube.discard([disk, child]))
    *_, made = kube.apply([disk, data, workload, owner])
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": made["metadata"]["uid"]}
    child["metadata"]["ownerReferences"] = [reference | {"blockOwnerDeletion": True}]
    kube.apply(child, manager="kubectl")
    until_ready(kube, workload, 1)
    (pod,) = kube.list("Pod", namespace)

    kube.delete(disk)
    assert why(f"pv/{namespace}").roots == [("volume-bound", label(data))]
    kube.delete(data)
    mounted = why("PersistentVolumes", namespace)
    assert mounted.chains == [[label(disk), label(data), label(pod)]]
    assert mounted.roots == [("claim-mounted", label(pod))]
    paste(*mounted.commands)
    kube.wait_gone(disk)

    kube.delete(owner, propagation="Foreground")
    kube.wait_until(lambda: kube.terminating(child))
    told = why("cm/owner", "-n", namespace)
    assert told.chains == [[label(owner), label(child)]]
    assert (told.roots, told.certainties) == ([("controller-gone",)], ["unsure"])

    assert label(owner) in ebbtide("why", "cm/owner", code=1).err
    assert "did you mean configmap?" in ebbtide("why", "configmpa/owner", code=1).err


def test_applications_and_sets(kube, namespace, controller, repository, why, paste, request, monkeypatch):
    stuck = held(namespace, "stuck")
    request.addfinalizer(lambda: kube.discard(stuck))
    (name,) = controller.deploy_all(repository, namespace, {"shop": [stuck]})
    home = controller.namespace
    application = f"Application/{home}/{name}"

    controller.annotate(name, {SKIP_RECONCILE: "true"})
    controller.delete(name, wait=False)
    overlooked = why(application.replace("Application", "applications.argoproj.io"))
    assert (overlooked.roots, overlooked.certainties) == ([("overlooked",)], ["certain"])
    paste(overlooked.commands[0])
    controller.wait_condition(name, "DeletionInProgress")
    kube.wait_until(lambda: kube.terminating(stuck))
    assert why("app.argoproj.io", name, "-n", home).chains == [[application, label(stuck)]]

    # With the controller stopped, a set that owns the Application waits too.
    controller.stop()
    spec = {"generators": [], "template": {"metadata": {}, "spec": {"project": "default", "destination": {}}}}
    fleet = manifest("argoproj.io/v1alpha1", "ApplicationSet", home, "fleet", spec=spec)
    fleet["metadata"]["finalizers"] = [RESOURCES_FINALIZER]
    (standby,) = only(installation(home), "Deployment")
    standby["spec"]["replicas"] = 0
    request.addfinalizer(lambda: kube.discard([fleet, standby, *kube.list(APPLICATION, home)]))
    made, _ = kube.apply([fleet, standby])
    reference = {key: made[key] for key in ("apiVersion", "kind")} | {
        "name": "fleet",
        "uid": made["metadata"]["uid"],
    }
    kube.patch(APPLICATION, home, name, {"metadata": {"ownerReferences": [reference]}})
    kube.delete(fleet)
    told = why("appset/fleet", "-n", home)
    assert [label(fleet), application, label(stuck)] in told.chains
    assert ("scaled-to-zero", label(standby)) in told.roots
    release(kube, stuck)

    # A controller that runs, and does nothing about a deletion. A minute is not waited for.
    idle = deployment(namespace, "argocd-applicationset-controller", account="default")
    rights = grant("sets", namespace, "default", [rule("argoproj.io", "*", "*")], namespace=namespace)
    unseen = fleet | {"metadata": fleet["metadata"] | {"namespace": namespace}}
    request.addfinalizer(lambda: kube.discard([unseen, idle]))
    kube.apply([idle, *rights, unseen])
    until_ready(kube, idle, 1)
    kube.delete(unseen)
    monkeypatch.setattr("ebbtide.explain.why.applications.NOTICED_WITHIN", timedelta())
    assert why("appset/fleet", "-n", namespace).roots == [("overlooked", label(idle))]


def test_what_the_api_server_cannot_reach(private_kube, ebbtide, why, paste):
    """These break a whole cluster, so it is one of their own."""
    kube = private_kube
    assert ebbtide("why", "-A").out == "Nothing is stuck.\n"
    guarded, converted = (custom_resource("example.com", kind) for kind in ("Gadget", "Part"))
    webhook = registration(guarded, "default", "admission", mutating=False)
    server = deployment("default", "admission")
    server["spec"]["replicas"] = 0
    gadget, part = (manifest("example.com/v1", kind, "shop", "a") for kind in ("Gadget", "Part"))
    parts = definition(converted)
    kube.apply([namespace_object("shop"), definition(guarded), parts, gadget, part])
    kube.apply([server, service("default", "admission", 9443), webhook])

    def refused():
        try:
            kube.request("DELETE", "/apis/example.com/v1/namespaces/shop/gadgets/a", {"dryRun": ["All"]})
        except KubeError as error:
            return "failed calling webhook" in error.message

    kube.wait_until(refused)
    assert why("gadget/a", "-n", "shop").roots == [("scaled-to-zero", label(server))]

    called = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "convert"}},
    }
    parts["spec"]["versions"].append(parts["spec"]["versions"][0] | {"name": "v2", "storage": False})
    parts["spec"]["conversion"] = {"strategy": "Webhook", "webhook": called}
    spec = {
        "group": "metrics.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
    }
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": "default", "name": "metrics"}}
    api = manifest("apiregistration.k8s.io/v1", "APIService", "", "v1.metrics.example.com", spec=spec)
    kube.apply([parts, api, service("default", "metrics", 443)])
    kube.delete("Namespace", "shop")
    symptoms = ("failed calling webhook", "conversion webhook", "metrics.example.com")
    kube.wait_until(lambda: all(each in json.dumps(kube.get("Namespace", "shop")) for each in symptoms))

    told = why("-A")
    assert sorted(told.chains) == [
        ["Namespace/shop", label(api), "Service/default/metrics"],
        ["Namespace/shop", label(parts), "Service/default/convert"],
        ["Namespace/shop", label(gadget), label(webhook), "Service/default/admission", label(server)],
    ]
    assert why("Part/shop/a").roots == [("no-backend", "Service/default/convert")]
    for remedy in told.data["remedies"]:
        if remedy["resort"] == "give_up":
            paste(*remedy["commands"])
    kube.wait_gone("Namespace", "shop")
