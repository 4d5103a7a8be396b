"""The four-tier platform as one set. It has fixed names, so these tests share a cluster of their own."""

import json
from contextlib import closing

import pytest

from ebbtide.argo.install import manifests
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION
from support.appsets import Set, cluster_secret, pull_requests, send_webhook, set_manifest, steps
from support.controller import Controller
from support.examples import EXAMPLES, example
from support.installation import APPLICATION
from support.kube import EBBTIDE, Kube, documents
from support.objects import deployment, namespace_object, only, secret, without

CRD = "CustomResourceDefinition"
FILES = {
    f"examples/platform/{path.name}": path.read_text() for path in (EXAMPLES / "platform").glob("*.yaml")
}
TIER = "example.com/tier"
MODES = {
    "unset": {},
    "AllAtOnce": {"deletionOrder": "AllAtOnce"},
    "Reverse": {"deletionOrder": "Reverse"},
    # The second step contradicts a need: the storage tier's pool must go before the provider can.
    "Custom": {
        "deletionOrder": "Custom",
        "deletionSteps": steps("shop", "cloud", "storage load-balancer", key=TIER),
    },
}
WAYS = ("background", "foreground", "generator", "controller-down")
# Each of these must have gone before the deletion of that begins.
NEEDS = (
    ("ingresses/shop/web", "deployments/ingress-system/load-balancer"),
    ("persistentvolumeclaims/shop/uploads", "deployments/storage-system/csi-driver"),
    ("deployments/storage-system/csi-driver", "storagepools/pool"),
    ("storagepools/pool", "providerconfigs/production"),
    ("databases/orders", "deployments/cloud-system/cloud-provider"),
    ("providerconfigs/production", "secrets/cloud-system/cloud-credentials"),
)


@pytest.fixture(scope="module")
def controller(module_sandbox, tmp_path_factory, git):
    with closing(Kube(module_sandbox)) as kube, Controller(kube, tmp_path_factory.mktemp("sets")) as running:
        kube.apply(only(example("platform"), CRD))
        module_sandbox.refresh_garbage_collector()
        running.repository = git.repository(kube.unique("platform"))
        running.repository.commit(FILES)
        yield running


@pytest.fixture
def platform(controller, module_kube):
    """Installs the decommissioning example, with these additions to its strategy."""

    def install(**strategy):
        text = (EXAMPLES / "decommission" / "platform.yaml").read_text()
        (manifest,) = documents(
            text.replace("https://git.example.com/ebbtide.git", controller.repository.url)
        )
        manifest["spec"]["strategy"] |= strategy
        module_kube.apply(west)
        appset = Set(controller, manifest).settled(4)
        module_kube.wait_until(
            lambda: len(module_kube.sandbox.cloud()) == 5, "the platform's cloud resources"
        )
        return appset

    west = cluster_secret(controller.namespace, "west", **{"example.com/platform": "true"})
    yield install
    module_kube.delete("ApplicationSet.argoproj.io", controller.namespace, "platform", wait=True)
    module_kube.delete(west, wait=True)


def assert_all_gone(controller):
    kube = controller.kube
    assert kube.list(APPLICATION, controller.namespace) == []
    assert kube.sandbox.cloud() == kube.list("PersistentVolume") == []
    assert kube.remaining(without(example("platform"), CRD)) == []
    assert kube.list("Secret", controller.namespace, labels="ebbtide.dev/app") == []


def spans(kube, mark):
    """By tier, when the first of its objects was deleted and when the last was. Also each object's turn."""
    # A deletion that was cut short, when another app finished, may well have taken effect.
    writes = [
        each for each in kube.requests(mark) if each.changes or (each.verb, each.code) == ("delete", 504)
    ]
    began = {w.target: index for index, w in reversed(list(enumerate(writes))) if w.verb == "delete"}
    ended = {w.target: index for index, w in enumerate(writes)}  # Its finalizer's removal, if it had one.
    ours = [
        (index, w) for index, w in enumerate(writes) if w.verb == "delete" and w.agent.startswith(EBBTIDE)
    ]
    homes = {
        "shop": "shop",
        "storage-system": "storage",
        "cloud-system": "cloud",
        "ingress-system": "load-balancer",
    }
    tiers = {}
    for index, write in ours:
        if tier := homes.get(write.namespace or write.name):
            tiers.setdefault(tier, []).append(index)
    return began, ended, {tier: (min(indices), max(indices)) for tier, indices in tiers.items()}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("mode", MODES)
def test_the_platform_comes_down(platform, controller, mode, way):
    appset, kube = platform(**MODES[mode]), controller.kube
    mark = kube.mark()
    if way == "generator":
        kube.patch(
            "Secret", controller.namespace, "west", {"metadata": {"labels": {"example.com/platform": None}}}
        )
        appset.says("DeletionAwaitsConfirmation", "PersistentVolumeClaim/shop/uploads")
        appset.annotate(
            {CONFIRM_DELETION: ",".join(each["metadata"]["name"] for each in appset.apps().values())}
        )
        appset.until(lambda: not appset.apps())
    elif way == "controller-down":
        controller.stop()
        appset.delete("Foreground")
        appset.until(lambda: len(appset.marked()) == 4)
        controller.start()
        appset.wait_gone()
    else:
        appset.delete(way.title())
        appset.wait_gone()

    assert_all_gone(controller)
    began, ended, tiers = spans(kube, mark)
    for first, then in NEEDS:
        assert ended[first] < began[then], (first, then)
    whole = {
        "unset": [("shop", "storage"), ("storage", "cloud"), ("shop", "load-balancer")],
        "Reverse": [("shop", "storage"), ("storage", "cloud"), ("cloud", "load-balancer")],
        "Custom": [("shop", "cloud"), ("shop", "storage"), ("cloud", "load-balancer")],
    }
    for first, then in whole.get(mode, ()):
        assert tiers[first][1] < tiers[then][0], (first, then)


def stateful(namespace, name, class_name):
    body = deployment(namespace, name, kind="StatefulSet")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    body["spec"]["volumeClaimTemplates"] = [
        {"metadata": {"name": "data"}, "spec": spec | {"storageClassName": class_name}}
    ]
    return body


def preview_comes_and_goes(controller, repository):
    kube, (database,), numbers = controller.kube, only(example("platform"), "Database"), [7]
    database["metadata"]["name"] = "pr-7"
    database["spec"]["writeConnectionSecretToRef"]["namespace"] = "pr-7"
    sha = repository.commit(
        {"app/app.yaml": [namespace_object("pr-7"), stateful("pr-7", "db", "pooled"), database]}
    )
    with pull_requests(numbers, sha) as url:
        generator = {"pullRequest": {"github": {"owner": "team", "repo": "shop", "api": url}}}
        manifest = set_manifest("preview", repository.url, "pr-{{number}}", generators=[generator])
        manifest["spec"]["template"]["metadata"] = {"name": "preview-{{number}}"}
        manifest["spec"]["template"]["spec"]["source"] |= {"path": "app", "targetRevision": "{{head_sha}}"}
        preview = Set(controller, manifest).settled(1)
        kube.wait_until(lambda: kube.exists("Secret", "pr-7", "orders-connection"))
        kube.create(secret("pr-7", "unowned"), manager="cloud-provider")
        assert len(kube.sandbox.cloud()) == 7

        numbers.clear()
        send_webhook(
            controller, "pull_request", {"action": "closed", "repository": {"full_name": "team/shop"}}
        )
        preview.until(lambda: not preview.apps())
        assert not kube.exists("Namespace", "pr-7") and len(kube.sandbox.cloud()) == 5
        preview.delete()
        preview.wait_gone()


def test_a_preview_comes_and_goes_and_then_the_cluster_is_retired(platform, controller, repository, ebbtide):
    appset, kube, here = platform(), controller.kube, ("-n", controller.namespace)
    order = ebbtide("appset", "delete", "platform", "--dry-run", "-o", "json", *here).json()["order"]
    assert {each["application"]: each["step"] for each in order} == {
        "west-shop": 1, "west-load-balancer": 2, "west-storage": 2, "west-cloud": 3
    }  # fmt: skip
    assert (
        "after west-shop: Ingress/shop/web" in ebbtide("appset", "delete", "platform", "--dry-run", *here).out
    )

    preview_comes_and_goes(controller, repository)

    # Another set on the cluster, whose StatefulSet would leave a claim behind.
    repository.commit({"queue/app.yaml": [stateful("default", "queue", "pooled")]})
    manifest = set_manifest("extra", repository.url, generators=[{"list": {"elements": [{"tier": "queue"}]}}])
    extra = Set(controller, manifest).settled(1)
    refused = ebbtide("cluster", "retire", "west", "--yes", *here, code=1)
    assert "PersistentVolumeClaim/default/data-queue-0" in refused.err and "--purge" in refused.err

    mark = kube.mark()
    kube.patch(
        "Secret", controller.namespace, "west", {"metadata": {"annotations": {"ebbtide.dev/retire": "true"}}}
    )
    for each in (appset, extra):
        each.says("DeletionInProgress", "data-queue-0")
    assert {write.resource for write in kube.deletes(mark, agent=EBBTIDE)} == {"applications"}

    ebbtide("cluster", "retire", "west", "--yes", "--wait", "--purge", "--timeout", 120, *here)
    assert_all_gone(controller)
    assert kube.list("PersistentVolumeClaim") == []
    assert json.loads(ebbtide("cluster", "list", "-o", "json", *here).out)[0]["state"] == "retired"
    extra.delete()
    extra.wait_gone()


def test_the_controllers_own_app_goes_last(controller, repository, module_kube):
    kube, home = module_kube, controller.namespace
    own = without(manifests(home, "example.com/idle"), CRD, "AppProject")
    gate = secret("default", "gate")
    gate["metadata"]["finalizers"] = ["example.com/hold"]
    tiers = {"ebbtide": [*own, secret("default", "beside")], "other": [gate]}
    appset = Set.of(
        controller, repository, "default", tiers, strategy={"deletionOrder": "AllAtOnce"}
    ).settled(2)

    mark = kube.mark()
    appset.delete()
    appset.says("DeletionInProgress", "example.com/hold")
    assert appset.marked() == {"other"} and kube.exists("Secret", "default", "beside")
    kube.patch(gate, {"metadata": {"finalizers": None}})
    appset.wait_gone()
    kube.wait_until(lambda: kube.remaining(own) == [f"Namespace/{home}"], "the controller's objects to go")

    # It needed its rights to the end, so one last write removed all that it runs with.
    writes = [w for w in kube.writes(mark, agent=EBBTIDE) if w.resource not in ("leases", "events")]
    assert (writes[-1].verb, writes[-1].resource[:11]) == ("delete", "clusterrole")
    assert [w.name for w in writes[:-1] if w.verb == "delete" and "ebbtide-controller" in w.name] == []
    assert not kube.exists("Secret", "default", "beside")
