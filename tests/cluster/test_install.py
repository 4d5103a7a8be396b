"""`ebbtide install`, on a cluster of its own because a CRD belongs to the whole cluster."""

import pytest
from yarl import URL

from ebbtide.argo.install import manifests, protect_manifests
from ebbtide.cli.protect import protect
from ebbtide.plan.holding.holds import OWN_LABEL
from ebbtide.protect.registration import address_of
from support.kube import EBBTIDE, documents
from support.objects import manifest, only, without

IMAGE = "registry.example.com/ebbtide:1"
CRD = ("CustomResourceDefinition", "applications.argoproj.io")


@pytest.fixture
def kube(module_kube):
    return module_kube


def container(kube, namespace):
    return kube.get("Deployment", namespace, "ebbtide-controller")["spec"]["template"]["spec"]["containers"][
        0
    ]


def test_printing_needs_no_cluster_and_says_that_no_image_is_published(ebbtide):
    printed = ebbtide("install", "-n", "123", "-o", "YAML")
    assert documents(printed.out) == manifests("123")
    assert only(documents(printed.out), "Namespace")[0]["metadata"] == {"name": "123"}
    assert "no image of Ebbtide is published" in printed.err
    assert "cannot name a Namespace" in ebbtide("install", "-n", "a: b", code=1).err


def test_a_second_install_writes_nothing_and_keeps_the_image(ebbtide, kube):
    assert ebbtide("install", "--image", IMAGE).err == ""
    assert len(kube.remaining(manifests())) == len(manifests())
    mark = kube.mark()
    assert "created" not in ebbtide("install").out
    assert kube.writes(mark, agent=EBBTIDE) == []
    assert container(kube, "argocd")["image"] == IMAGE

    application = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "shop", "namespace": "argocd"},
        "spec": {"project": "default", "destination": {"name": "x"}, "novel": {"field": 1}},
        "status": {"sync": {"status": "Synced"}},
    }
    stored = kube.create(application)
    assert (stored["spec"], stored["status"]) == (application["spec"], application["status"])


def test_an_upgrade_leaves_crds_projects_and_the_users_arguments(ebbtide, kube):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "gitops", "labels": labels}})
    ebbtide("install", "-n", "gitops")
    kube.wait_until(lambda: kube.list("Pod", "gitops"), "a Pod that the restricted policy admits")
    kube.patch(*CRD, {"spec": {"names": {"shortNames": ["theirs"]}}})
    kube.patch("AppProject", "gitops", "default", {"spec": {"sourceRepos": []}})
    arguments = {"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["--observe"]}
    kube.patch("Deployment", "gitops", "ebbtide-controller", [arguments], type="json")
    mark = kube.mark()
    ebbtide("install", "-n", "gitops", "--image", IMAGE)
    assert [each.target for each in kube.writes(mark, agent=EBBTIDE)] == [
        "deployments/gitops/ebbtide-controller"
    ]
    assert (container(kube, "gitops")["image"], container(kube, "gitops")["args"]) == (IMAGE, ["--observe"])
    as_controller = {"Impersonate-User": "system:serviceaccount:gitops:ebbtide-controller"}
    assert kube.request("GET", "/api/v1/nodes", headers=as_controller)["items"]


def test_the_flags_for_argo_cds_parts_are_kept_until_they_are_removed(ebbtide, kube):
    def flags(*given):
        ebbtide("install", "-n", "beside", *given)
        return container(kube, "beside")["command"][6:]

    repo_server = ["--repo-server=argocd-repo-server:8081", "--repo-server-plaintext"]
    every = ["--beside-argocd", "--redis=argocd-redis:6379", *repo_server]
    assert flags("--redis", " argocd-redis:6379", "--beside-argocd", *repo_server) == every == flags()
    assert flags("--no-beside-argocd", "--redis", "", "--no-repo-server-plaintext") == repo_server[:1]
    assert flags("--repo-server-plaintext") == repo_server
    assert flags("--repo-server", "") == []
    assert "needs --repo-server" in ebbtide("install", "-n", "beside", repo_server[1], code=1).err
    refusal = ebbtide("install", "--redis", "redis://:hunter2@cache", code=2).err
    assert "HOST:PORT" in refusal and "hunter2" not in refusal
    assert "NetworkPolicies" in ebbtide("install", "-o", "yaml", *every).err


def test_only_a_policy_that_is_there_gets_a_twin_and_takes_it_along(ebbtide, kube):
    def pods(name):
        return {"podSelector": {"matchLabels": {"app.kubernetes.io/name": name}}}

    def policy(name, port):
        callers = {
            "from": [pods("argocd-server"), pods("argocd-application-controller")],
            "ports": [{"port": port}],
        }
        metrics = {"from": [{"namespaceSelector": {}}], "ports": [{"port": 8084}]}
        spec = pods(name) | {"policyTypes": ["Ingress"], "ingress": [callers, metrics]}
        return manifest("networking.k8s.io/v1", "NetworkPolicy", "fenced", name, spec=spec)

    def twins():
        found = kube.list("NetworkPolicy", "fenced", labels="app.kubernetes.io/part-of=ebbtide")
        return [(each["spec"]["podSelector"], each["spec"]["ingress"]) for each in found]

    ebbtide("install", "-n", "fenced", "--redis", "argocd-redis:6379")
    assert twins() == []
    ports = {"argocd-redis": 6379, "argocd-repo-server": 8081}
    kube.apply([*(policy(*each) for each in ports.items()), policy("argocd-commit-server", 8086)])
    ebbtide("install", "-n", "fenced")
    assert twins() == [
        (
            pods(name)["podSelector"],
            [{"from": [pods("ebbtide-controller")], "ports": [{"port": port, "protocol": "TCP"}]}],
        )
        for name, port in ports.items()
    ]
    assert "updated" not in ebbtide("install", "-n", "fenced").out
    kube.delete("NetworkPolicy", "fenced", "argocd-redis")
    kube.wait_until(lambda: len(twins()) == 1, "the twin to go")


def test_protect_alone_brings_nothing_of_the_controller(ebbtide):
    printed = documents(ebbtide("install", "--protect", "-o", "yaml").out)
    assert printed == protect_manifests()
    assert not only(printed, "CustomResourceDefinition", "AppProject")
    assert all(OWN_LABEL in obj["metadata"]["labels"].items() for obj in without(printed, "Namespace"))
    both = documents(ebbtide("install", "--protect", "--controller", "-n", "ops", "-o", "yaml").out)
    assert (len(only(both, "Namespace")), len(only(both, "Deployment"))) == (1, 2)
    assert "add --protect" in ebbtide("install", "--mode", "enforce", code=2).err
    assert "add --controller" in ebbtide("install", "--protect", "--application-namespaces", "a", code=2).err


def test_the_installed_command_registers_the_installed_service():
    objects = protect_manifests("ops", flags=["--mode=enforce"])
    (service,), (deployment,) = only(objects, "Service"), only(objects, "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    given = protect.make_context("protect", container["command"][2:]).params
    listening = URL(f"https://{given['listen']}")
    called = address_of(given["url"], listening, "https://192.0.2.1", given["namespace"]).client_config[
        "service"
    ]
    (port,) = service["spec"]["ports"]
    assert (called["namespace"], called["name"], called["port"]) == (
        "ops",
        service["metadata"]["name"],
        port["port"],
    )
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": listening.port}]


def test_a_second_install_of_protect_keeps_what_was_chosen(ebbtide, kube):
    def command():
        (found,) = kube.get(*where)["spec"]["template"]["spec"]["containers"]
        return found["image"], found["command"][-1]

    where, labels = (
        ("Deployment", "guard", "ebbtide-protect"),
        {"pod-security.kubernetes.io/enforce": "restricted"},
    )
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "guard", "labels": labels}})
    first = ebbtide("install", "--protect", "-n", "guard", "--image", IMAGE)
    assert (first.err, "nothing is held" in first.out) == ("", True)
    budget = ("PodDisruptionBudget", *where[1:])
    kube.wait_until(lambda: kube.get(*budget)["status"]["currentHealthy"] == 2, "two admitted Pods")
    assert kube.get(*budget)["status"]["disruptionsAllowed"] == 1

    ebbtide("install", "--protect", "--mode", " Enforce")
    kube.patch(*where, {"spec": {"replicas": 3}})
    mark = kube.mark()
    assert {line.split()[0] for line in ebbtide("install", "--protect").out.splitlines()} == {
        "kept",
        "unchanged",
    }
    assert "only one" in ebbtide("install", "--protect", "-n", "other", code=1).err
    assert kube.writes(mark, agent=EBBTIDE) == []
    assert command() == (IMAGE, "--mode=enforce")
