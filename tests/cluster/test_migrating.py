"""`ebbtide migrate`, where Argo CD itself takes no part. Idle workloads bear its controllers' names."""

import json
import signal

import pytest

from ebbtide.argo.application import MANAGED, SKIP_RECONCILE
from ebbtide.argo.parameters import PARAMETERS
from ebbtide.argo.workloads import APPLICATIONS, SETS
from ebbtide.plan.goals.normalise import LAST_APPLIED
from support.appsets import Set, cluster_secret, listing
from support.changing import edited
from support.controller import Controller, held, release
from support.driver import hook
from support.kube import EBBTIDE
from support.migrating import Migrate, traces_in, uids_in
from support.objects import claim, config_map, deployment, grant, job, rule, secret

RANDOM_CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    "chart/templates/a.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: made-up}\n"
    "stringData: {password: x{{ randAlphaNum 16 }} }\n",
}
BROKEN = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ["


@pytest.fixture
def controller(kube, tmp_path):
    """Not yet started."""
    made = Controller(kube, tmp_path)
    yield made
    made.stop()


@pytest.fixture
def migrate(controller, ebbtide):
    return Migrate(ebbtide, controller)


def stand_ins(controller, *arguments):
    workloads = [
        edited(deployment(controller.namespace, APPLICATIONS, kind="StatefulSet"), {"spec.replicas": 2}),
        deployment(controller.namespace, f"release-{SETS}", args=arguments),
    ]
    controller.kube.apply(workloads)
    return workloads


def kubeconfig_of(kube, namespace, folder):
    """For the default ServiceAccount there."""
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default/token"
    config = json.loads(kube.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": kube.request("POST", path, {"spec": {}})["status"]["token"]}
    (folder / "limited").write_text(json.dumps(config))
    return folder / "limited"


def replicas(kube, workloads):
    return [kube.get(each)["spec"]["replicas"] for each in workloads]


def test_check_gives_each_app_and_set_a_verdict_and_writes_nothing(
    controller, migrate, kube, repository, namespace
):
    with controller:
        apps = {
            key: [config_map(namespace, key, key="1")]
            for key in ("same", "automated", "manual", "broken", "paused")
        }
        same, automated, manual, broken, paused = controller.deploy_all(repository, namespace, apps)
        tenants = Set.of(
            controller, repository, namespace, {tier: [config_map(namespace, tier)] for tier in "ab"}
        ).settled(2)
    kube.patch(controller.get(manual), {"spec": {"syncPolicy": None}})
    controller.annotate(paused, {SKIP_RECONCILE: "true"})
    tenants.change(generators=listing("a"))
    changed = {
        f"{key}/app.yaml": [config_map(namespace, key, key="2")] for key in ("automated", "manual", "paused")
    }
    repository.commit(changed | {"broken/app.yaml": BROKEN})
    kube.apply(config_map(controller.namespace, PARAMETERS, **{"controller.sync.wave.delay.seconds": "5"}))
    stand_ins(controller, "--policy=create-only", "--concurrent-reconciliations", "hunter2")

    mark = kube.mark()
    report = migrate("check", "-o", " JSON ", code=1).json()
    verdicts = {each["name"]: each for each in report["verdicts"]}
    assert {name: (each["verdict"], each["atOnce"]) for name, each in verdicts.items()} == {
        **dict.fromkeys((same, paused, tenants.app("a"), tenants.app("b")), ("silent", False)),
        automated: ("changes", True),
        manual: ("changes", False),
        broken: ("blocked", False),
        tenants.name: ("changes", True),
    }
    assert verdicts[manual]["changes"] == [f"update ConfigMap/{namespace}/manual: data.key"]
    assert verdicts[tenants.name]["changes"] == [f"delete Application {tenants.app('b')}"]
    assert "broken/app.yaml" in verdicts[broken]["reason"] and verdicts[broken]["remedy"]
    (obstacle,) = report["obstacles"]
    assert "applicationsetcontroller.policy to 'create-only'" in obstacle
    text = migrate("check", code=1).out
    assert "wave.delay.seconds has no effect" in text and "--concurrent-reconciliations" in text
    assert "hunter2" not in text + json.dumps(report)
    assert "4 would move silently, 3 would change objects, and 1 cannot move." in text
    assert migrate.verdicts("--app", f" {same.upper()} ", "--app", manual).keys() == {same, manual}
    assert f"did you mean {same}?" in migrate("check", "--app", same[:-1], code=1).err
    assert "with -n" in migrate("check", "-n", namespace, code=1).err
    assert "Redis" in migrate("check", "--app", same, "--redis", "127.0.0.1:1", code=1).out

    refusal = migrate("in", "--yes", code=1).err
    assert f"{broken} cannot move" in refusal and "create-only" in refusal
    assert "would at once update" in migrate("in", "--app", automated, code=1).err
    assert kube.writes(mark, agent=EBBTIDE) == []


def test_a_move_that_is_cut_short_goes_on_or_back(controller, migrate, kube, repository, namespace, ebbtide):
    with controller:
        running, paused = controller.deploy_all(
            repository, namespace, {key: [config_map(namespace, key)] for key in "ab"}
        )
    controller.annotate(paused, {SKIP_RECONCILE: "true"})
    workloads = stand_ins(controller)
    assert SETS in ebbtide("controller", "-n", controller.namespace, "--listen", "0", code=1).text
    pod = kube.wait_until(lambda: kube.list("Pod", controller.namespace, labels=f"app=release-{SETS}"))[0]
    kube.wait_condition(pod)
    kube.patch(pod, {"metadata": {"annotations": {"sandbox.ebbtide.dev/terminate-after": "30"}}})
    late = migrate("in", "--timeout=2", "-o", "json", code=1).json()
    assert "the Pods of" in late["errors"][0] and replicas(kube, workloads) == [2, 0]
    assert f"no controller runs {running}" in late["errors"][1]
    path = f"/api/v1/namespaces/{controller.namespace}/pods/{pod['metadata']['name']}"
    kube.request("DELETE", path, gracePeriodSeconds=0)

    migrate("out", "--timeout=1")
    assert replicas(kube, workloads) == [2, 1] and traces_in(kube, controller.namespace, namespace) == []
    migrate("in")
    assert replicas(kube, workloads) == [0, 0]
    assert migrate("in").out.endswith("Nothing to do.\n")
    assert not {MANAGED, SKIP_RECONCILE} & controller.get(running)["metadata"]["annotations"].keys()
    assert controller.get(paused)["metadata"]["annotations"] == {SKIP_RECONCILE: "true"}
    assert "leave out --app" in migrate("out", "--app", running, code=1).err

    controller.start()
    controller.refresh(running)
    kube.patch(workloads[1], {"spec": {"replicas": 1}})
    kube.wait_until(lambda: "two controllers would fight" in controller.log_file.read_text())
    assert controller.stop() == 1
    migrate("out", "--timeout=1")
    assert replicas(kube, workloads) == [2, 1]
    assert controller.get(paused)["metadata"]["annotations"] == {SKIP_RECONCILE: "true"}


def test_out_cleans_up_after_a_dead_controller_and_spares_other_apps(
    controller, migrate, kube, repository, namespace, ebbtide
):
    home, made = controller.namespace, kube.unique("made")
    ebbtide.sync("by-hand", [config_map(namespace, "by-hand")], "-n", namespace)
    theirs = traces_in(kube, namespace)
    kube.apply(cluster_secret(home, "here"))
    with controller:
        policy = {"automated": {}, "syncOptions": ["CreateNamespace=true"]}
        (gone,) = controller.deploy_all(repository, made, {"gone": [config_map(made, "gone")]}, policy=policy)
        controller.delete(gone)
        web = edited(
            deployment(namespace, "web"),
            {"spec.strategy": {}, "spec.template.spec.nodeSelector": {"kubernetes.io/os": "linux"}},
        )
        tiers = {"a": [web, secret(namespace, "keys", password="hunter2")], "b": [config_map(namespace, "b")]}
        tenants = Set.of(controller, repository, namespace, tiers).settled(2)
        kube.wait_until(lambda: kube.get("Secret", home, "here")["metadata"].get("finalizers"))
        controller.stop(signal.SIGKILL)
    repository.commit({"a/app.yaml": BROKEN})  # What was applied must be told from the objects.

    mark, before = kube.mark(), uids_in(kube, home, namespace)
    assert "would  hand back" in migrate("out", "--dry-run").out and kube.writes(mark, agent=EBBTIDE) == []
    migrate("out")
    assert traces_in(kube, home, made) == [] and traces_in(kube, namespace) == theirs
    assert uids_in(kube, home, namespace) == before
    noted = json.loads(kube.get(web)["metadata"]["annotations"][LAST_APPLIED])
    assert noted["spec"]["strategy"] == {} and noted["spec"]["template"]["spec"]["nodeSelector"]
    noted = json.loads(kube.get("Secret", namespace, "keys")["metadata"]["annotations"][LAST_APPLIED])
    assert noted["stringData"] == {"password": ""} and "data" not in noted
    tenants.delete()
    tenants.wait_gone()
    kube.delete("Namespace", "", made)


@pytest.mark.usefixtures("tools")
def test_out_asks_before_argo_cd_would_undo_what_ebbtide_holds_back(
    controller, migrate, kube, repository, namespace
):
    with controller:
        data = [claim(namespace, "data", "none"), config_map(namespace, "rest")]
        controller.deploy(repository, namespace, path="app")
        repository.commit({"app/app.yaml": data})
        kube.wait_until(lambda: all(map(kube.exists, data)))
        tenants = Set.of(controller, repository, namespace, {"a": [held(namespace, "a")]}).settled(1)
        emptied = Set.of(controller, repository, namespace, {"b": [config_map(namespace, "b")]}).settled(1)
        expiring = edited(job(namespace, "once"), {"spec.ttlSecondsAfterFinished": 0})
        controller.deploy_all(repository, namespace, {"job": [expiring]})
        kube.wait_gone(expiring)
        repository.commit(
            RANDOM_CHART
            | {
                "hooked/app.yaml": [
                    hook("PreSync", job(namespace, "slow", never_ready=True)),
                    config_map(namespace, "after"),
                ]
            }
        )
        controller.wait_settled(controller.deploy(repository, namespace, path="chart"))
        hooked = controller.deploy(repository, namespace, path="hooked")
        kube.wait_until(lambda: kube.exists("Job", namespace, "slow"))
    emptied.change(generators=listing())
    repository.commit({"app/app.yaml": data[1:]})
    tenants.delete()

    mark = kube.mark()
    refusal = migrate("out", code=1).err
    assert f"would prune PersistentVolumeClaim/{namespace}/data" in refusal
    assert f"would delete {tenants.app('a')}" in refusal
    assert f"would delete {emptied.app('b')}" in refusal
    assert f"would run Job/{namespace}/once again" in refusal
    assert "generated values in the Secret made-up" in refusal
    assert f"{hooked}, Argo CD would resume an unfinished sync" in refusal
    emptied.change(template={"metadata": {"annotations": {MANAGED: "true"}}})
    assert f"the template of ApplicationSet {emptied.name}" in migrate("out", "--yes", code=1).err
    emptied.change(template={"metadata": {"annotations": None}})
    assert kube.writes(mark, agent=EBBTIDE) == []
    migrate("out", "--yes")
    tenants.wait_gone()
    release(kube, held(namespace, "a"))


def test_in_switches_the_installed_controller_and_out_stops_it(
    controller, migrate, kube, repository, namespace, ebbtide
):
    name, home = controller.deploy(repository, namespace, policy={}), controller.namespace
    repository.commit({"app.yaml": [config_map(namespace, "a")]})
    workloads = stand_ins(controller)
    installed = deployment(home, "ebbtide-controller", args=["controller", "--beside-argocd"])
    kube.apply(installed)
    assert "lacks it; run `ebbtide install" in migrate("check", "--repo-server", "127.0.0.1:1", code=1).out
    migrate("in")
    assert kube.get(installed)["spec"]["template"]["spec"]["containers"][0]["args"] == ["controller"]
    assert MANAGED not in controller.get(name)["metadata"].get("annotations", {})
    migrate("out", "--timeout=1")
    assert replicas(kube, [installed, *workloads]) == [0, 2, 1]
    migrate("in")
    assert replicas(kube, [installed, *workloads]) == [1, 0, 0]


def test_too_few_rights_leave_no_app_unattended_and_no_field_unreported(
    controller, migrate, kube, repository, namespace, tmp_path
):
    with controller:
        (name,) = controller.deploy_all(repository, namespace, {"a": [job(namespace, "once")]})
    workloads = stand_ins(controller)
    rules = [
        rule("", "*", "*"),
        rule("argoproj.io", "*", "*"),
        rule("coordination.k8s.io", "*", "*"),
        rule("apps", "*", "get list watch"),
    ]
    rights = grant(
        kube.unique("migrator"), namespace, "default", [*rules, rule("batch", "*", "get list watch")]
    )
    kube.apply(rights)
    limited = ("--kubeconfig", kubeconfig_of(kube, namespace, tmp_path))
    kube.wait_until(lambda: "cannot scale" in migrate("in", *limited, code=1).err)
    assert "annotations" not in controller.get(name)["metadata"] and replicas(kube, workloads) == [2, 1]

    kube.apply(grant(rights[0]["metadata"]["name"], namespace, "default", rules))
    kube.wait_until(lambda: migrate("out", "--dry-run", *limited, code=None).code)
    assert "kind Job cannot be listed" in migrate("out", "--timeout=1", *limited, code=1).err
    assert controller.records(name) == ["Secret"]
    kube.discard(rights)


def test_the_last_applied_annotation_is_kept_current_and_is_no_drift(kube, namespace, ebbtide):
    def noted():
        return json.loads(kube.get("ConfigMap", namespace, "c")["metadata"]["annotations"][LAST_APPLIED])[
            "data"
        ]

    first = config_map(namespace, "c", a="1")
    applied = edited(first, {"metadata.annotations": {LAST_APPLIED: json.dumps(first)}})
    kube.create(applied, manager="kubectl-client-side-apply")
    for data in ({"a": "1", "b": "2"}, {"b": "3"}):
        source = [config_map(namespace, "c", **data), config_map(namespace, "new", **data)]
        ebbtide.sync("app", source, "-n", namespace)
        assert noted() == kube.get("ConfigMap", namespace, "c")["data"] == data
    assert LAST_APPLIED not in kube.get("ConfigMap", namespace, "new")["metadata"]["annotations"]
    mark = kube.mark()
    ebbtide.sync("app", source, "-n", namespace)
    assert [each for each in kube.requests(mark, agent=EBBTIDE) if each.verb == "patch"] == []
