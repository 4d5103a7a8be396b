"""What an AppProject's rules and sync windows let through."""

import json
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from parity.progress import make_passes
from parity.scenarios import agreed, differs
from support.installation import IN_CLUSTER
from support.objects import config_map, manifest, storage_class

pytestmark = pytest.mark.thorough

ANYWHERE = {"server": "*", "namespace": "*"}
OPEN = {
    "sourceRepos": ["*"],
    "destinations": [ANYWHERE],
    "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
}
CLASS = {"group": "storage.k8s.io", "kind": "StorageClass"}
CONFIG = {"group": "", "kind": "ConfigMap"}
ALWAYS = {"schedule": "* * * * *", "duration": "1h"}
NOT_NOW = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}
IN_TOKYO = {"schedule": f"0 {datetime.now(ZoneInfo('Asia/Tokyo')).hour} * * *", "duration": "5h"}


def window(kind, when=ALWAYS, **fields):
    selects = {} if {"applications", "namespaces", "clusters"} & fields.keys() else {"applications": ["*"]}
    return {"kind": kind, **when, **selects, **fields}


def windows(*each):
    return {"syncWindows": list(each)}


@pytest.fixture(scope="module", autouse=True)
def _global_projects(twins):
    """A project with the label `heir` inherits from the global project that this names."""
    entries = [
        {"projectName": name, "labelSelector": {"matchLabels": {"heir": name}}}
        for name in ("frozen", "missing")
    ]
    frozen = manifest("argoproj.io/v1alpha1", "AppProject", "argocd", "frozen", spec=windows(window("deny")))
    for side in twins:
        side.kube.apply(frozen)
        side.kube.patch("ConfigMap", "argocd", "argocd-cm", {"data": {"globalProjects": json.dumps(entries)}})
    yield
    for side in twins:
        side.kube.patch("ConfigMap", "argocd", "argocd-cm", {"data": {"globalProjects": None}})


def in_project(app, spec, **labels):
    """In the spec, APP is the app's name and namespace, URL its repository, and HOST that one's server."""
    url, text = app.repository.url, json.dumps(OPEN | spec)
    words = {
        "APP": app.name,
        "URL": url,
        "HOST": url.rpartition("/")[0],
        "BARE": url.removesuffix(".git").upper(),
    }
    for word, value in words.items():
        text = text.replace(word, value)
    project = manifest("argoproj.io/v1alpha1", "AppProject", "argocd", app.name, spec=json.loads(text))
    project["metadata"]["labels"] = labels
    app.kube.apply(project)
    app.commit([config_map("", "a"), storage_class(app.name)], project=app.name)
    app.wait(
        lambda: (
            app.refresh()
            and not re.search(f"{app.name} (which )?does not exist", app.side.conditions(app.name))
        )
    )


def syncs(app, spec, **labels):
    """Whether a manual sync deploys a ConfigMap and a StorageClass."""
    in_project(app, spec, **labels)
    app.patch({"operation": {"initiatedBy": {"username": "tests"}, "sync": {}}})
    app.wait(lambda: app.state.get("finishedAt") or "window" in app.state.get("message", ""))
    # At first sight, Argo CD takes a manual sync for an automated one.
    if app.is_argo and not app.state.get("finishedAt"):
        make_passes(app.side, app.name)
    if "window" not in app.state["message"]:
        app.outcome()
    deployed = [bool(app.names("ConfigMap")), app.kube.exists("StorageClass", app.name)]
    assert deployed == [app.state["phase"] == "Succeeded"] * 2
    return deployed[0]


PERMITTED = {
    "a-repository": {"sourceRepos": ["URL"]},
    "in-capitals-and-without-git": {"sourceRepos": ["BARE"]},
    "a-star-for-the-last-part": {"sourceRepos": ["HOST/*"]},
    "two-stars-cross-slashes": {"sourceRepos": ["git://**"]},
    "a-denial-admits-the-rest": {"sourceRepos": ["https://git.example.com/*", "!HOST/other"]},
    "a-cluster-by-name": {"destinations": [{"name": "in-cluster", "namespace": "APP"}]},
    "a-namespace-by-glob": {"destinations": [{"server": IN_CLUSTER, "namespace": "[a-c]-?*"}]},
    "another-namespace-is-denied": {"destinations": [{"server": "*", "namespace": "!kube-*"}]},
    "a-cluster-object-by-name": {"clusterResourceWhitelist": [CLASS | {"name": "APP"}]},
    "another-name-is-blacklisted": {"clusterResourceBlacklist": [CLASS | {"name": "other"}]},
    "a-whitelisted-kind": {"namespaceResourceWhitelist": [CONFIG]},
    "a-blacklisted-kind-of-another-group": {"namespaceResourceBlacklist": [CONFIG | {"group": "apps"}]},
    "an-open-allow-window": windows(window("allow"), window("allow", NOT_NOW)),
    "a-closed-deny-window": windows(window("deny", NOT_NOW)),
    "a-window-in-utc": windows(window("deny", IN_TOKYO)),
    "manual-in-a-deny-window": windows(window("deny", manualSync=True)),
    "manual-outside-an-allow-window": windows(window("allow", NOT_NOW, manualSync=True)),
    "a-window-of-other-apps": windows(window("deny", applications=["other"])),
    "a-window-of-no-apps": windows(window("deny", applications=[])),
    "not-all-selectors": windows(window("deny", applications=["*"], namespaces=["other"], andOperator=True)),
}
FORBIDDEN = {
    "no-repositories": {"sourceRepos": []},
    "a-star-stops-at-a-slash": {"sourceRepos": ["git://*"]},
    "a-denied-repository": {"sourceRepos": ["*", "!URL"]},
    "no-destinations": {"destinations": []},
    "another-namespace": {"destinations": [{"server": "*", "namespace": "other"}]},
    "no-namespace": {"destinations": [{"server": "*"}]},
    "a-denied-namespace": {"destinations": [ANYWHERE, {"server": "*", "namespace": "!APP"}]},
    "a-denied-server": {"destinations": [ANYWHERE, {"server": f"!{IN_CLUSTER}", "namespace": "*"}]},
    "a-denied-name": {"destinations": [ANYWHERE, {"name": "!in-cluster", "namespace": "other"}]},
    "no-cluster-whitelist": {"clusterResourceWhitelist": None},
    "another-name": {"clusterResourceWhitelist": [CLASS | {"name": "other"}]},
    "the-blacklist-wins": {"clusterResourceBlacklist": [CLASS]},
    "a-negated-class": {"clusterResourceBlacklist": [CLASS | {"name": "[^z]*"}]},
    "an-empty-whitelist": {"namespaceResourceWhitelist": []},
    "a-blacklisted-kind": {"namespaceResourceBlacklist": [{"group": "*", "kind": "Config*"}]},
    "only-its-own-clusters": {"permitOnlyProjectScopedClusters": True},
    "deny-beats-allow": windows(window("allow"), window("deny")),
    "a-closed-allow-window": windows(window("allow", NOT_NOW)),
    "a-window-in-its-zone": windows(window("deny", IN_TOKYO, timeZone="Asia/Tokyo")),
    "one-window-lacks-manual": windows(window("deny", manualSync=True), window("deny", namespaces=["APP"])),
    "any-selector": windows(window("deny", applications=["other"], clusters=[IN_CLUSTER])),
    "all-selectors": windows(window("deny", applications=["*"], namespaces=["APP"], andOperator=True)),
    "a-malformed-schedule": windows(window("allow", schedule="often")),
    "opened-only-by-the-clusters-other-name": windows(
        window("allow", NOT_NOW), window("allow", clusters=["in-cluster"])
    ),
}


@pytest.mark.parametrize("case", PERMITTED)
@agreed(True)
def test_permitted(app, case):
    return syncs(app, PERMITTED[case])


@pytest.mark.parametrize("case", FORBIDDEN)
@agreed(False)
def test_forbidden(app, case):
    return syncs(app, FORBIDDEN[case])


MALFORMED = {
    "field": {"namespaceResourceBlackList": [CONFIG]},
    "pattern": {"sourceRepos": ["*", "![a"]},
    "kind-of-window": windows(window("block")),
    "zone": windows(window("allow", timeZone="Europe/Atlantis")),
}


@pytest.mark.parametrize("case", MALFORMED)
@differs("a-malformed-project", argo=True, ebbtide=False)
def test_a_malformed_project(app, case):
    return syncs(app, MALFORMED[case])


EVADED = {
    "port": {"sourceRepos": ["*", "!git://127.0.0.1/*"]},
    "cluster-by-name": {"destinations": [ANYWHERE, {"name": "in-cluster", "namespace": "!APP"}]},
    "window": windows(window("deny", clusters=["in-cluster"])),
}


@pytest.mark.parametrize("case", EVADED)
@differs("denials-hold", argo=True, ebbtide=False)
def test_a_denial_in_other_words(app, case):
    return syncs(app, EVADED[case])


LOOSE = {
    "alternative-paths": {"sourceRepos": ["HOST/{other,APP*}"]},
    "slash": {"sourceRepos": ["URL/"]},
    "case": {"namespaceResourceWhitelist": [CONFIG | {"kind": "configmap"}]},
    "alternatives": {"namespaceResourceWhitelist": [CONFIG | {"kind": "{ConfigMap,Secret}"}]},
    "name": {"namespaceResourceBlacklist": [CONFIG | {"name": "other"}]},
}


@pytest.mark.parametrize("case", LOOSE)
@differs("project-lists-as-meant", argo=False, ebbtide=True)
def test_an_entry_that_argo_cd_takes_to_the_letter(app, case):
    return syncs(app, LOOSE[case])


@agreed(False)
def test_a_global_projects_window(app):
    return syncs(app, {}, heir="frozen")


@differs("a-missing-global-project", argo=True, ebbtide=False)
def test_a_missing_global_project(app):
    return syncs(app, {}, heir="missing")


@differs("no-impersonation", argo=True, ebbtide=False)
def test_service_accounts_while_impersonation_is_off(app):
    return syncs(app, {"destinationServiceAccounts": [ANYWHERE | {"defaultServiceAccount": "deployer"}]})


@agreed([[], ["a"]])
def test_manual_sync_does_not_let_automation_through(app):
    in_project(app, windows(window("deny", manualSync=True)))
    app.patch({"spec": {"syncPolicy": {"automated": {}}}})
    app.side.catch_up(app.name)
    before = app.names("ConfigMap")
    app.sync()
    return [before, app.names("ConfigMap")]


@agreed([True, []])
def test_a_window_does_not_hold_a_deletion(app):
    assert syncs(app, windows(window("deny", manualSync=True)))
    return [app.delete(), app.names("ConfigMap")]


@agreed([False, ["a"]])
def test_an_app_whose_project_has_gone_is_not_deleted(app):
    assert syncs(app, {})
    app.kube.delete("AppProject", "argocd", app.name, wait=True)
    app.wait(lambda: app.refresh() and app.conditions())
    return [app.delete(stuck=True), app.names("ConfigMap")]


@differs("an-unknown-cluster-holds-a-deletion", argo=True, ebbtide=False)
def test_an_app_whose_cluster_is_unknown(app):
    app.commit([config_map("", "a")], destination={"name": "gone", "namespace": app.name})
    return app.delete(stuck=not app.is_argo)
