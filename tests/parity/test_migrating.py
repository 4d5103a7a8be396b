"""`ebbtide migrate` on the real Argo CD: there and back with everything, and with one app at a time."""

import signal
import tempfile
from pathlib import Path

import pytest

from ebbtide.argo.application import MANAGED, SKIP_RECONCILE
from ebbtide.sandbox.argocd import (
    APPLICATION_CONTROLLER,
    CONTROLLERS,
    NAMESPACE,
    REDIS,
    REPO_SERVER,
    SET_CONTROLLER,
)
from support.appsets import Set
from support.argocd import UnderArgoCD, running_argocd
from support.argocd_install import cluster_for_argocd, install, parts_in
from support.changing import edited
from support.controller import Controller
from support.driver import hook, options
from support.kube import EBBTIDE
from support.migrating import Migrate, traces_in, uids_in
from support.objects import (
    claim,
    config_map,
    deployment,
    job,
    manifest,
    namespace_object,
    only,
    secret,
    service,
)
from support.plugins import running_plugin

SHOP = "shop"
SETTINGS = {"timeout.reconciliation": "180s"}
NEVER_READY = "sandbox.ebbtide.dev/never-ready"
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    "chart/templates/all.yaml": (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }} }\n"
        "data: {{ toJson .Values.data }}\n"
    ),
}


def data_of(added):
    return {"kept": "1"} | ({"added": "1"} if added else {})


def encoded(name, added):
    """Argo CD, like kubectl, cannot drop a key that a manifest gave as `stringData`."""
    return manifest("v1", "Secret", SHOP, name, data=dict.fromkeys(data_of(added), "MQ=="))


def version(added):
    """The files of each app. With `added`, most objects have a field more."""
    data, web = data_of(added), deployment(SHOP, "web")
    if added:
        web = edited(web, {"spec.template.spec.nodeSelector": {"kubernetes.io/os": "linux"}})
    return {
        "child/app.yaml": [
            web,
            service(SHOP, "web"),
            encoded("child", added),
            options("ServerSideApply=true", config_map(SHOP, "server-side", **data)),
        ],
        "hooked/app.yaml": [config_map(SHOP, "hooked", **data), hook("PreSync", job(SHOP, "prepare"))],
        "chart/values.yaml": f"data: {data}",
        "plugged/app.tpl": f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: plugged}}, data: {data}}}",
    }


def born_later(added):
    """Objects that Argo CD has never applied."""
    return {"child/later.yaml": [config_map(SHOP, "later", **data_of(added)), encoded("later", added)]}


def having_added(kube):
    found = [each for kind in ("ConfigMap", "Secret") for each in kube.list(kind, SHOP)]
    selects = "nodeSelector" in kube.get("Deployment", SHOP, "web")["spec"]["template"]["spec"]
    return sorted(
        [*(e["metadata"]["name"] for e in found if "added" in e.get("data", {})), *["web"] * selects]
    )


def replicas(kube):
    workloads = [("StatefulSet", APPLICATION_CONTROLLER), ("Deployment", SET_CONTROLLER)]
    return [kube.get(kind, NAMESPACE, name)["spec"]["replicas"] for kind, name in workloads]


def settle(installation, names, revision):
    for name in names:
        installation.refresh(name)
    for name in names:
        installation.wait_settled(name, revision)


@pytest.fixture
def pods():
    """A cluster that runs Argo CD's programs as Pods, with a plugin. A socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        parts = parts_in(Path(folder))
        with cluster_for_argocd(Path(folder), parts) as kube, running_plugin(parts, "greeter"):
            yield kube, parts


def test_there_and_back_with_an_argo_cd_that_manages_itself(pods, repository, ebbtide, tmp_path):
    kube, parts = pods
    argocd, stock = UnderArgoCD(kube, NAMESPACE), install()
    controllers = [
        each for each in only(stock, "StatefulSet", "Deployment") if each["metadata"]["name"] in CONTROLLERS
    ]
    controllers[0]["spec"]["replicas"] = 1  # The other one's manifest has none.
    kube.apply([*stock, namespace_object(SHOP)])
    apps = {
        name: argocd.application(name, repository, SHOP, path=name)
        for name in ("child", "hooked", "chart", "plugged")
    }
    apps["plugged"]["spec"]["source"]["plugin"] = {"name": "greeter"}
    repository.commit(
        {"root/apps.yaml": list(apps.values()), "itself/app.yaml": controllers} | CHART | version(False)
    )
    tenants = Set.of(argocd, repository, SHOP, {tier: [config_map(SHOP, tier)] for tier in "ab"})
    lasting = Set.of(argocd, repository, SHOP, {"c": [config_map(SHOP, "c")]}).settled(1)
    names = [*(argocd.deploy(repository, NAMESPACE, name, path=name) for name in ("root", "itself")), *apps]
    argocd.wait_all_settled(*apps.values())
    tenants.settled(2), argocd.wait_settled("root"), argocd.wait_settled("itself")
    rendering = ("--repo-server", parts.address(REPO_SERVER), "--repo-server-plaintext")
    migrate = Migrate(ebbtide, argocd)

    mark, before = kube.mark(), uids_in(kube, SHOP, NAMESPACE)
    refused = migrate.verdicts(code=1)["plugged"]
    assert refused["verdict"] == "blocked" and "--repo-server" in refused["remedy"]
    assert "plugged cannot move" in migrate("in", code=1).err
    verdicts = migrate.verdicts(*rendering)
    assert verdicts.keys() == {
        *names,
        tenants.name,
        tenants.app("a"),
        tenants.app("b"),
        lasting.name,
        lasting.app("c"),
    }
    assert {each["verdict"] for each in verdicts.values()} == {"silent"}
    assert (
        f"would  stop StatefulSet/argocd/{APPLICATION_CONTROLLER}"
        in migrate("in", "--dry-run", *rendering).out
    )
    assert kube.writes(mark, agent=EBBTIDE) == []

    migrate("in", *rendering)
    assert replicas(kube) == [0, 0]
    assert (
        SKIP_RECONCILE not in argocd.get("child")["metadata"]["annotations"]
    )  # So that it can pause an app.
    assert [pod for name in CONTROLLERS for pod in kube.list("Pod", NAMESPACE, labels=f"app={name}")] == []
    with Controller(kube, tmp_path, *rendering, settings=SETTINGS, namespace=NAMESPACE) as controller:
        settle(controller, [*names, tenants.app("a"), tenants.app("b")], None)
        assert [w for w in kube.writes(mark, agent=EBBTIDE) if w.namespace == SHOP] == []
        assert uids_in(kube, SHOP, NAMESPACE) == before

        changed = [edited(each, {"metadata.labels": {"upgraded": "yes"}}) for each in controllers]
        settle(
            controller,
            names,
            repository.commit(version(True) | born_later(True) | {"itself/app.yaml": changed}),
        )
        assert having_added(kube) == [
            "chart",
            "child",
            "hooked",
            "later",
            "later",
            "plugged",
            "server-side",
            "web",
        ]
        assert replicas(kube) == [0, 0]
        tenants.delete()
        tenants.wait_gone()
        assert not kube.exists("ConfigMap", SHOP, "a")
        assert "stop it" in migrate("out", code=1).err
        controller.stop(signal.SIGKILL)

    mark, before = kube.mark(), uids_in(kube, SHOP, NAMESPACE)
    back = migrate("out", *rendering)
    assert replicas(kube) == [1, 1] and back.err == "", back
    settle(argocd, names, None)
    assert traces_in(kube, SHOP, NAMESPACE) == []
    assert uids_in(kube, SHOP, NAMESPACE) == before
    assert [w for w in kube.writes(mark) if w.namespace == SHOP and APPLICATION_CONTROLLER in w.user] == []
    assert migrate("out").out == "Nothing to do.\n"

    settle(argocd, names, repository.commit(version(False) | born_later(False)))
    assert having_added(kube) == []
    lasting.delete()
    lasting.wait_gone()
    kube.wait_gone("ConfigMap", SHOP, "c")


@pytest.fixture
def argocd(tmp_path):
    """A cluster of the test's own, since Ebbtide runs beside this Argo CD."""
    with running_argocd(tmp_path / "argocd", (REDIS, REPO_SERVER, *CONTROLLERS)) as running:
        running.kube.apply([namespace_object(SHOP)])
        yield running


def writes_of_argo_cd(kube, mark):
    return [each for each in kube.writes(mark) if each.agent.startswith("argocd") and each.namespace == SHOP]


@pytest.mark.thorough
def test_a_generated_app_moves_alone_once_its_sync_has_ended(argocd, repository, ebbtide, tmp_path):
    kube, migrate = argocd.kube, Migrate(ebbtide, argocd)
    slow = hook("PreSync", job(SHOP, "slow", never_ready=True))
    tenants = Set.of(
        argocd, repository, SHOP, {"a": [slow, config_map(SHOP, "a")], "b": [config_map(SHOP, "b")]}
    )
    moving, staying = tenants.app("a"), tenants.app("b")
    (pod,) = kube.wait_until(lambda: kube.list("Pod", SHOP))
    with Controller(kube, tmp_path, "--beside-argocd", settings=SETTINGS, namespace=NAMESPACE) as controller:
        assert f"the sync of {moving} to end" in migrate("in", "--app", moving, "--timeout=2", code=1).err
        assert {kind for kind, *_ in traces_in(kube, NAMESPACE)} <= {"Lease"}
        kube.patch(pod, {"metadata": {"annotations": {NEVER_READY: None}}})
        assert migrate("in", "--app", moving).err == ""
        mark = kube.mark()
        tenants.refresh()
        assert argocd.get(moving)["metadata"]["annotations"] == {SKIP_RECONCILE: "true", MANAGED: "true"}

        files = {f"{tier}/app.yaml": [config_map(SHOP, tier, key="2")] for tier in "ab"}
        settle(controller, [moving, staying], repository.commit(files))
        assert {each.name for each in writes_of_argo_cd(kube, mark)} == {"b"}
        assert "a" in {each.name for each in kube.writes(mark, agent=EBBTIDE)}

        assert "Synced" not in migrate("out", "--app", moving).err
        assert [trace for trace in traces_in(kube, SHOP, NAMESPACE) if trace[0] != "Lease"] == []
        mark = kube.mark()
        settle(argocd, [moving], repository.commit({"a/app.yaml": [config_map(SHOP, "a", other="3")]}))
        assert kube.get("ConfigMap", SHOP, "a")["data"] == {"other": "3"}
        assert {each.resource for each in kube.writes(mark, agent=EBBTIDE)} <= {"leases"}


@pytest.mark.thorough
def test_argo_cd_writes_nothing_once_it_has_let_go_though_commits_keep_coming(argocd, repository, ebbtide):
    """Each app's last refresh finds a new commit, and starts a sync that must end before the handover."""
    kube, tiers = argocd.kube, [f"t{number}" for number in range(6)]
    names = argocd.deploy_all(repository, SHOP, {tier: [config_map(SHOP, tier)] for tier in tiers})
    revision = repository.commit({f"{tier}/app.yaml": [config_map(SHOP, tier, key="2")] for tier in tiers})
    assert Migrate(ebbtide, argocd)("in", "--yes", "--app", ",".join(names)).err == ""
    mark = kube.mark()
    for name in names:
        status = argocd.status(name)
        assert (status["operationState"]["phase"], status["sync"]["revision"]) == ("Succeeded", revision)
    repository.commit({f"{tier}/app.yaml": [config_map(SHOP, tier, key="3")] for tier in tiers})
    (witness,) = argocd.deploy_all(repository, SHOP, {"witness": [config_map(SHOP, "witness")]})
    written = {
        each.name
        for each in kube.writes(mark)
        if each.agent.startswith("argocd") and each.resource != "events"
    }
    assert written == {"witness", witness}


@pytest.mark.thorough
def test_a_field_added_under_ebbtide_goes_under_argo_cd_with_no_way_out(argocd, repository, tmp_path):
    kube = argocd.kube

    def objects(added):
        data, web = data_of(added), deployment(SHOP, "web")
        more = {
            "spec.template.spec.nodeSelector": {"kubernetes.io/os": "linux"},
            "metadata.annotations": {"a": "1"},
        }
        return [
            config_map(SHOP, "conf", **data),
            edited(web, more if added else {}),
            secret(SHOP, "keys", key=str(added)),
        ]

    (name,) = argocd.deploy_all(repository, SHOP, {"app": objects(False)})
    kube.patch("Secret", SHOP, "keys", {"stringData": {"generated": "by another"}})
    with Controller(kube, tmp_path, "--beside-argocd", settings=SETTINGS, namespace=NAMESPACE) as controller:
        controller.annotate(name, {SKIP_RECONCILE: "true", MANAGED: "true"})
        settle(controller, [name], repository.commit({"app/app.yaml": objects(True)}))
    assert having_added(kube) == ["conf", "web"]
    revision = repository.commit({"app/app.yaml": objects(False)})
    argocd.annotate(name, {SKIP_RECONCILE: None, MANAGED: None})
    settle(argocd, [name], revision)
    assert (
        having_added(kube) == [] and "a" not in kube.get("Deployment", SHOP, "web")["metadata"]["annotations"]
    )
    assert kube.get("Secret", SHOP, "keys")["data"].keys() == {"key", "generated"}


@pytest.mark.thorough
def test_argo_cd_finds_nothing_to_do_after_a_way_out_that_could_not_render(
    argocd, repository, ebbtide, tmp_path
):
    kube, migrate = argocd.kube, Migrate(ebbtide, argocd)
    template = {"metadata": {"name": "data"}, "spec": claim(SHOP, "data", "none")["spec"]}
    store = edited(
        deployment(SHOP, "store", kind="StatefulSet"),
        {"spec.replicas": 0, "spec.volumeClaimTemplates": [template]},
    )
    variable = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    container = "spec.template.spec.containers.0"

    def later(added):
        web = edited(
            deployment(SHOP, "web"),
            {
                f"{container}.env": [variable, *[{"name": "A", "value": "1"}] * added],
                f"{container}.ports": [{"containerPort": 80}],
                "spec.strategy": {},
            },
        )
        return {"app/later.yaml": [store, web, service(SHOP, "web"), secret(SHOP, "keys", key=str(added))]}

    (name,) = argocd.deploy_all(repository, SHOP, {"app": [config_map(SHOP, "first")]})
    with Controller(kube, tmp_path, "--beside-argocd", settings=SETTINGS, namespace=NAMESPACE) as controller:
        migrate("in", "--app", name)
        settle(controller, [name], repository.commit(later(True)))
        mark = kube.mark()
        said = migrate("out", "--app", name, "--repo-server", "127.0.0.1:1", "--repo-server-plaintext").err
    assert "could not be compared" in said
    assert [each["name"] for each in argocd.refresh(name)["resources"] if each["status"] != "Synced"] == []
    assert writes_of_argo_cd(kube, mark) == []
    kube.patch("Secret", SHOP, "keys", {"stringData": {"generated": "by another"}})
    settle(argocd, [name], repository.commit(later(False)))
    assert kube.get("Secret", SHOP, "keys")["data"].keys() == {"key", "generated"}
    assert len(kube.get("Deployment", SHOP, "web")["spec"]["template"]["spec"]["containers"][0]["env"]) == 1
