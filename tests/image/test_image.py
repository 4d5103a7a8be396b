"""The image, run by a real kubelet from the manifests of `ebbtide install`. `make test-image` runs this."""

import hmac
import json
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from redis import Redis

from ebbtide.sandbox import argocd
from ebbtide.sandbox.argocd import REDIS, REPO_SERVER
from ebbtide.sandbox.processes import Processes
from support import aws
from support.installation import Installation
from support.kube import KubeError, condition
from support.kubelet import IMAGE, NODE, programs, real_node
from support.objects import config_map, deployment, manifest, namespace_object, secret
from support.protecting import refusal, wait_held

ARCHIVE = os.environ.get("EBBTIDE_TEST_IMAGE")
pytestmark = [pytest.mark.skipif(not ARCHIVE, reason="`make test-image` runs it"), pytest.mark.timeout(900)]

CONTROLLER = ("Deployment", "argocd", "ebbtide-controller")
PROTECT = ("Deployment", "ebbtide", "ebbtide-protect")
ROLE = "arn:aws:iam::123456789012:role/"


@pytest.fixture(scope="module")
def sts():
    with aws.token_service(NODE) as url:
        yield {"AWS_ENDPOINT_URL_STS": url, "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(scope="module")
def kube(tmp_path_factory, sts, git):
    folder = tmp_path_factory.mktemp("node")
    reviewer = {
        "current-context": "eks",
        "contexts": [{"name": "eks", "context": {"cluster": "eks"}}],
        "clusters": [{"name": "eks", "cluster": {"server": f"{sts['AWS_ENDPOINT_URL_STS']}/review"}}],
    }
    (folder / "eks.json").write_text(json.dumps(reviewer))
    flags = [f"--authentication-token-webhook-config-file={folder}/eks.json"]
    with real_node(folder, ARCHIVE, flags) as kube, closing(Processes(folder, folder)) as others:
        others.start(
            "git", ["git", "daemon", f"--listen={NODE}", "--export-all", f"--base-path={git.folder}"]
        )
        for name in ("argocd", "ebbtide"):
            restricted = namespace_object(name)
            restricted["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
            kube.apply([restricted])
        kube.apply([secret("argocd", "argocd-secret") | {"stringData": {"webhook.github.secret": "shared"}}])
        command(kube, "install", "--protect", "--controller", "--mode", "enforce", "--image", IMAGE)
        try:
            for each in (CONTROLLER, PROTECT):
                wait_rolled_out(kube, each)
            yield kube
        finally:
            for pod in kube.list("Pod"):
                (folder / f"{pod['metadata']['name']}.log").write_text(
                    json.dumps(pod["status"]) + logs(kube, pod)
                )


@pytest.fixture
def argo(kube):
    return Installation(kube, "argocd")


@pytest.fixture
def source(repository):
    """The repository, at the address that Pods can reach."""
    return SimpleNamespace(url=f"git://{NODE}/{repository.path.name}", commit=repository.commit)


def command(kube, *words):
    line = [sys.executable, "-m", "ebbtide", *words, "--kubeconfig", kube.sandbox.kubeconfig]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_rolled_out(kube, where):
    def done():
        live = kube.get(*where)
        counts = {live["status"].get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
        current = live["status"].get("observedGeneration") == live["metadata"]["generation"]
        return kube.sandbox.check() or (current and counts == {live["spec"]["replicas"]})

    kube.wait_until(done, f"{where[-1]} to be ready", timeout=180)


def pods(kube, where):
    return kube.list("Pod", where[1], labels=f"app.kubernetes.io/name={where[2]}")


def logs(kube, pod):
    try:
        return kube.request("GET", f"{kube._path(pod)}/log")
    except KubeError as error:
        return str(error)


def ask(kube, service, path, body=None, headers=None):
    """Asks the Service's one ready endpoint, as kube-proxy would."""
    (found,) = kube.list("EndpointSlice", "argocd", labels=f"kubernetes.io/service-name={service}")
    (host,) = (each["addresses"][0] for each in found["endpoints"] if each["conditions"]["ready"])
    request = Request(f"http://{host}:{found['ports'][0]['port']}{path}", body, headers or {})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return response.read().decode()


def users(requests):
    return {each.user for each in requests}


def test_a_sync_a_held_deletion_and_a_delete(kube, argo, source):
    settings, workload = config_map("shop", "settings"), deployment("shop", "web", image=IMAGE)
    settings["metadata"]["annotations"] = {"ebbtide.dev/protect": "config"}
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container |= {"command": ["sleep", "infinity"], "envFrom": [{"configMapRef": {"name": "settings"}}]}
    workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    objects, mark = [namespace_object("shop"), settings, workload], kube.mark()
    source.commit({"app.yaml": objects})
    name = argo.deploy(source, "shop")
    argo.wait_settled(name)
    assert [condition(each, "Ready") for each in kube.list("Pod", "shop")] == ["True"]

    added = config_map("shop", "added")
    revision = source.commit({"more.yaml": [added]})
    push = json.dumps({"ref": "refs/heads/main", "repository": {"clone_url": source.url}}).encode()
    signature = f"sha256={hmac.digest(b'shared', push, 'sha256').hex()}"
    ask(
        kube,
        "ebbtide-webhook",
        "/api/webhook",
        push,
        {"X-GitHub-Event": "push", "X-Hub-Signature-256": signature},
    )
    argo.wait_settled(name, revision)
    assert name in ask(kube, "ebbtide-metrics", "/metrics")

    wait_held(kube, settings)
    assert "is still needed" in refusal(kube, settings)
    kube.wait_until(lambda: "ConfigMap/shop/settings" in command(kube, "protect", "status"), "a report")

    argo.delete(name)
    assert kube.remaining([*objects, added]) == []
    accounts = {f"system:serviceaccount:{where[1]}:{where[2]}" for where in (CONTROLLER, PROTECT)}
    requests = [each for each in kube.requests(mark, agent="ebbtide/") if each.user != "admin"]
    assert users(requests) == accounts
    for pod in pods(kube, CONTROLLER) + pods(kube, PROTECT):
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        assert "Traceback" not in logs(kube, pod) and '"error"' not in logs(kube, pod).lower()


def test_it_has_helm_kustomize_jsonnet_and_the_health_checks(kube, argo, source):
    def one(name):
        return [config_map("default", name)]

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "cert-manager.io",
        "scope": "Namespaced",
        "names": {"kind": "Issuer", "plural": "issuers"},
    }
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    kube.apply(
        [
            manifest(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                "",
                "issuers.cert-manager.io",
                spec=spec,
            )
        ]
    )
    source.commit(
        {
            "helm/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
            "helm/templates/app.yaml": one("{{ .Chart.Name }}-helm"),
            "kustomize/kustomization.yaml": "{resources: [app.yaml], namePrefix: shop-}",
            "kustomize/app.yaml": one("kustomize"),
            "jsonnet/app.jsonnet": json.dumps(one("shop-jsonnet")),
            "checked/app.yaml": [manifest("cert-manager.io/v1", "Issuer", "default", "shop")],
        }
    )
    for tool in ("helm", "kustomize", "jsonnet"):
        argo.wait_settled(argo.deploy(source, "default", path=tool))
        assert kube.exists("ConfigMap", "default", f"shop-{tool}")
    name = argo.deploy(source, "default", path="checked")
    kube.wait_until(lambda: kube.exists("Issuer", "default", "shop"))
    argo.wait_until(name, lambda: "Initializing issuer" in json.dumps(argo.status(name)))


def test_the_children_of_a_git_that_is_killed_are_reaped(kube, argo):
    def family():
        """The name and state of each process in the controller's container."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/pid").readlink() == space:
                    name, _, rest = (folder / "stat").read_text().rpartition(")")
                    found[folder.name] = (name.partition("(")[2], rest.split()[0])
        return found

    def is_controller(folder):
        with suppress(OSError):
            return b"ebbtide\0controller\0" in (folder / "cmdline").read_bytes()

    space = (next(filter(is_controller, Path("/proc").glob("[0-9]*"))) / "ns/pid").readlink()
    with socket.create_server((NODE, 0)) as silent:
        name = argo.deploy(SimpleNamespace(url=f"http://{NODE}:{silent.getsockname()[1]}/x.git"), "default")
        silent.settimeout(120)
        with closing(silent.accept()[0]):
            gits = {pid for pid, (program, _) in family().items() if program.startswith("git")}
            assert len(gits) > 1
            kube.wait_until(lambda: argo.conditions(name), "git's time limit", timeout=180)
            kube.wait_until(lambda: not gits & family().keys(), "git's children to be reaped")
    kube.discard([argo.get(name)])


def test_clusters_on_aws(kube, argo, source, sts):
    variables = [{"name": key, "value": value} for key, value in (sts | aws.keys("static")).items()]
    change = {"spec": {"template": {"spec": {"containers": [{"name": "controller", "env": variables}]}}}}
    kube.patch(*CONTROLLER, change, type="strategic")
    wait_rolled_out(kube, CONTROLLER)

    # As on EKS, where a Pod trades its ServiceAccount's token for a role.
    token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    identity = {"AWS_ACCESS_KEY_ID": "", "AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": f"{ROLE}pod"}
    provider = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "argocd-k8s-auth",
        "args": ["aws", "--cluster-name", aws.CLUSTER],
        "env": sts | identity,
    }
    configs = {
        "static": {"awsAuthConfig": {"clusterName": aws.CLUSTER}},
        "deployer": {"awsAuthConfig": {"clusterName": aws.CLUSTER, "roleARN": f"{ROLE}deployer"}},
        "pod": {"execProviderConfig": provider},
        "stranger": {"awsAuthConfig": {"clusterName": "another"}},
    }
    authority = json.loads(kube.sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]
    for user, config in configs.items():
        config["tlsClientConfig"] = {"caData": authority["certificate-authority-data"]}
        fields = {"name": user, "server": kube.sandbox.server, "config": json.dumps(config)}
        cluster, mark = secret("argocd", user) | {"stringData": fields}, kube.mark()
        cluster["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster"}
        kube.apply([cluster])
        source.commit({f"{user}/app.yaml": [config_map("default", user)]})
        name = argo.deploy(source, "default", path=user, destination={"name": user, "namespace": "default"})
        if user == "stranger":
            argo.wait_condition(name, "did not accept the credentials")
            continue
        argo.wait_settled(name)
        argo.delete(name)
        writes = [each for each in kube.writes(mark) if each.target == f"configmaps/default/{user}"]
        assert users(writes) == {f"aws:{user}"}
        kube.delete(cluster, wait=True)


def test_argo_cds_redis_and_repo_server(kube, argo, repository, tmp_path):
    parts = argocd.Parts(tmp_path, programs())
    parts.make_folders()
    redis, repo_server = (parts.address(each).replace("127.0.0.1", NODE) for each in (REDIS, REPO_SERVER))
    with closing(Processes(tmp_path, tmp_path)) as processes:
        processes.start(REDIS, [*parts.command(REDIS), "--bind", "127.0.0.1", NODE])
        processes.start(
            REPO_SERVER, [*parts.command(REPO_SERVER), f"--address={NODE}"], parts.environment(REPO_SERVER)
        )
        kube.apply([secret("argocd", "argocd-redis") | {"stringData": {"auth": parts.redis_password}}])
        flags = ["--redis", redis, "--repo-server", repo_server, "--repo-server-plaintext"]
        command(kube, "install", *flags)
        wait_rolled_out(kube, CONTROLLER)

        # The repository is on the node's loopback, where no Pod can reach it.
        repository.commit({"app.yaml": [config_map("default", "rendered")]})
        argo.wait_settled(name := argo.deploy(repository, "default"))
        with Redis.from_url(f"redis://{redis}", password=parts.redis_password) as cache:
            kube.wait_until(lambda: cache.keys(f"app|resources-tree|{name}|*"), "the app's tree in Redis")
        argo.delete(name)
    command(kube, "install", "--redis=", "--repo-server=")
    wait_rolled_out(kube, CONTROLLER)


def test_a_pod_that_is_told_to_stop_ends_by_itself(kube):
    """The finalizer keeps the Pod's status, where a kill after the grace period would show as 137."""
    for where in (CONTROLLER, PROTECT):
        pod = pods(kube, where)[0]
        kube.patch(pod, {"metadata": {"finalizers": ["example.com/witness"]}})
        kube.delete(pod)
        ended = kube.wait_until(
            lambda pod=pod: kube.get(pod)["status"]["containerStatuses"][0]["state"].get("terminated")
        )
        assert ended["exitCode"] == 0
        kube.discard([pod])
        wait_rolled_out(kube, where)
