"""What projects permit, when they permit it, and the guards that fail closed."""

from functools import partial

import pytest

from support.applications import App
from support.driver import hook, wave
from support.installation import IN_CLUSTER
from support.objects import config_map, manifest, pod, secret, service

ANYWHERE = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
ONCE = {"automated": {"prune": True}, "retry": {"limit": 0}}
ALWAYS = {"schedule": "* * * * *", "duration": "1h", "applications": ["*"]}


@pytest.fixture
def deploy(controller, repository, namespace):
    return partial(App, controller, repository, namespace, policy=ONCE)


@pytest.fixture
def project(controller, kube):
    def apply(name, labels=None, **spec):
        obj = manifest("argoproj.io/v1alpha1", "AppProject", controller.namespace, name, spec=ANYWHERE | spec)
        obj["metadata"]["labels"] = labels or {}
        kube.apply([obj])
        return name

    return apply


def test_a_project_confines_its_apps(deploy, project, controller, repository, kube, namespace):
    no_secrets = {"namespaceResourceBlacklist": [{"group": "", "kind": "Secret"}]}
    project("shared", sourceRepos=[], destinations=[], **no_secrets)
    controller.configure(globalProjects="[{projectName: shared, labelSelector: {matchLabels: {heir: a}}}]")
    here = [{"server": IN_CLUSTER, "namespace": namespace}]
    cases = {
        "missing": ("nowhere", [], "InvalidSpecError"),
        "source": (project("source", sourceRepos=["https://example.com/*"]), [], "InvalidSpecError"),
        "place": (project("place", destinations=[{"server": "*", "namespace": "x"}]), [], "InvalidSpecError"),
        "signed": (project("signed", signatureKeys=[{"keyID": "4AEE18F83AFDEB23"}]), [], "signatureKeys"),
        "kind": (project("kind", **no_secrets), [secret(namespace, "s")], "not permitted"),
        "hook": ("kind", [hook("PreSync", secret(namespace, "h"))], "not permitted"),
        "heir": (project("heir", {"heir": "a"}), [secret(namespace, "i")], "not permitted"),
        "stray": (project("stray", destinations=here), [config_map("default", namespace)], "not permitted"),
    }
    apps = {
        name: deploy([config_map(namespace, name), *objects], project=chosen)
        for name, (chosen, objects, _) in cases.items()
    }
    plugin = deploy([config_map(namespace, "plugin")], source={"plugin": {"name": "mine"}})
    unmade = kube.unique("unmade")
    creating = ONCE | {"syncOptions": ["CreateNamespace=true"]}
    maker = App(controller, repository, unmade, [config_map(unmade, "c")], project="kind", policy=creating)
    for name, (_, _, words) in cases.items():
        apps[name].warns(words)
    plugin.warns("plugin is not supported")
    maker.warns(f"Namespace/{unmade} is not permitted")
    assert not kube.exists("Namespace", unmade)

    assert apps["source"].sync()["phase"] == "Failed"
    project("narrow", sourceRepos=[repository.url])
    narrow = deploy([config_map(namespace, "narrow")], project="narrow", policy=None)
    other = narrow.source | {"repoURL": repository.url.removesuffix(".git") + "-other.git"}
    assert "narrow" in narrow.sync(source=other)["message"]
    assert [name for name in (*cases, "plugin", "narrow") if narrow.value(name)] == []
    assert kube.list("Secret", namespace) == []

    project("source", sourceNamespaces=["team-*"])
    project("nowhere")
    apps["source"].settled()
    apps["missing"].settled()

    controller.configure(**{"application.sync.impersonation.enabled": "true"})
    apps["source"].warns("impersonation")
    apps["source"].commit([service(namespace, "instead")])
    assert apps["source"].sync(prune=True)["phase"] == "Failed"
    assert apps["source"].value("source")


def test_windows_and_revoked_rights_stop_syncs_even_half_way(deploy, project, kube, namespace):
    def gated(name):
        return [pod(namespace, name, config_maps=["awaited"]), wave(1, config_map(namespace, name))]

    deny = {"kind": "deny", **ALWAYS}
    closed = deploy([config_map(namespace, "closed")], project=project("closed", syncWindows=[deny]))
    project("manual", syncWindows=[deny | {"manualSync": True}])
    manual = deploy([config_map(namespace, "manual")], project="manual")
    paused, revoked = (deploy(gated(name), project=project(name)) for name in ("paused", "revoked"))

    for app in (closed, manual):
        assert "window" in app.warns("SyncDeferredWarning")
    assert manual.sync()["phase"] == "Succeeded"
    closed.start()
    closed.says("window")

    paused.says("waiting for Pod"), revoked.says("waiting for Pod")
    project("paused", syncWindows=[deny])
    project("revoked", destinations=[])
    paused.says("the sync is waiting")
    assert revoked.ended()["phase"] == "Failed"
    kube.create(config_map(namespace, "awaited"))
    kube.wait_condition("Pod", namespace, "paused")
    for app in (closed, paused, revoked):
        app.refresh()
    assert manual.sync()["phase"] == "Succeeded"  # A whole sync that was asked for after theirs.
    assert not any(map(closed.value, ("closed", "paused", "revoked")))

    project("closed", syncWindows=[{"kind": "allow", **ALWAYS}])
    project("paused")
    closed.settled()
    assert "retryCount" not in paused.settled()["operationState"]
