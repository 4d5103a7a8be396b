"""Collecting ConfigMaps and Secrets that the source no longer has, and keeping those still in use."""

import json

import pytest

from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.changing import edited, ready_pods
from support.kube import condition
from support.objects import (
    config_map,
    deployment,
    grant,
    job,
    manifest,
    pod,
    rule,
    secret,
    service,
    volume,
)
from support.operators import group_of, instance

COLLECT = ("-o", "ConfigGC=true")


def config(namespace, name):
    """A Secret if its name begins with `s-`, and otherwise a ConfigMap."""
    return (secret if name.startswith("s-") else config_map)(namespace, name)


def left(kube, manifests):
    return {name.partition("/")[2] for name in kube.remaining(manifests)}


def kept(plan):
    return {note["object"]["name"]: note["reason"] for note in plan["kept"]}


def release(namespace, version, *, kind="Deployment", **node):
    """A workload and the config that it mounts, named by version as a generator would."""
    names = {"config_maps": [f"settings-{version}"], "secrets": [f"s-token-{version}"]}
    mounted = [config(namespace, name) for (name,) in names.values()]
    return [*mounted, deployment(namespace, "web", kind=kind, **names, **node)]


@pytest.mark.parametrize(
    ("flags", "survivors"),
    [
        ((), {"used", "s-used", "unused", "s-unused", "extra"}),
        (COLLECT, {"used", "s-used", "extra"}),
        (("--prune-unreferenced-config",), {"used", "s-used", "extra"}),
        (("--prune", "-o", "ConfigGC=false"), {"used", "s-used"}),
        (("--prune", *COLLECT), {"used", "s-used"}),
        (("--prune",), set()),
    ],
    ids=["sync", "collect", "collect-flag", "prune-collect-off", "prune-collect-on", "prune"],
)
def test_what_each_command_keeps(app, kube, namespace, flags, survivors):
    dropped = [config(namespace, name) for name in ("used", "s-used", "unused", "s-unused")]
    dropped.append(service(namespace, "extra"))
    wanted, strangers = (
        config(namespace, "wanted"),
        [config(namespace, "theirs"), config(namespace, "s-theirs")],
    )
    app.install([wanted, *dropped])
    app.beside([*strangers, pod(namespace, "reader", config_maps=["used"], secrets=["s-used"])])

    outcome = app.sync([wanted], *flags)

    assert left(kube, dropped) == survivors
    assert left(kube, [wanted, *strangers]) == {"wanted", "theirs", "s-theirs"}
    if "used" not in survivors:
        assert outcome.says(f"ConfigMap/{namespace}/used", f"Pod/{namespace}/reader")
        assert outcome.says(f"Secret/{namespace}/s-used", f"Pod/{namespace}/reader")


def pod_with_every_reference(namespace):
    """A Pod that refers to config in each way that it can. It gives the names that it uses too."""
    names = []

    def use(name):
        names.append(name)
        return name

    def ref(name):
        return {"name": use(name)}

    def container(role):
        variables = [
            {"name": "A", "valueFrom": {"configMapKeyRef": ref(f"{role}-key") | {"key": "key"}}},
            {"name": "B", "valueFrom": {"secretKeyRef": ref(f"s-{role}-key") | {"key": "key"}}},
        ]
        whole = [{"configMapRef": ref(f"{role}-all")}, {"secretRef": ref(f"s-{role}-all")}]
        return {"name": role, "image": "example.com/idle", "env": variables, "envFrom": whole}

    host = "192.0.2.1"
    sources = [
        {"configMap": ref("mounted")},
        {"configMap": ref("optional") | {"optional": True}},
        {"secret": {"secretName": use("s-mounted")}},
        {"projected": {"sources": [{"configMap": ref("projected")}, {"secret": ref("s-projected")}]}},
        {"csi": {"driver": "example.com", "nodePublishSecretRef": ref("s-csi")}},
        {"azureFile": {"shareName": "a", "secretName": use("s-azure")}},
        {"cephfs": {"monitors": [host], "secretRef": ref("s-cephfs")}},
        {"cinder": {"volumeID": "a", "secretRef": ref("s-cinder")}},
        {"flexVolume": {"driver": "example.com/a", "secretRef": ref("s-flex")}},
        {
            "iscsi": {
                "targetPortal": host,
                "iqn": "iqn.2001-04.com.example:a",
                "lun": 0,
                "secretRef": ref("s-iscsi"),
            }
        },
        {"rbd": {"monitors": [host], "image": "a", "secretRef": ref("s-rbd")}},
        {"scaleIO": {"gateway": host, "system": "a", "volumeName": "a", "secretRef": ref("s-scaleio")}},
        {"storageos": {"volumeName": "a", "secretRef": ref("s-storageos")}},
    ]
    spec = {
        "initContainers": [container("init")],
        "containers": [container("main")],
        "imagePullSecrets": [ref("s-pull")],
        "volumes": [{"name": f"v{index}", **source} for index, source in enumerate(sources)],
    }
    return manifest("v1", "Pod", namespace, "reader", spec=spec), container("debug"), names


def test_every_way_that_a_strangers_pod_can_refer_to_config_keeps_it(app, kube, namespace):
    reader, debugger, names = pod_with_every_reference(namespace)
    dropped, wanted = [config(namespace, name) for name in [*names, "unused"]], config(namespace, "wanted")
    app.install([wanted, *dropped])
    app.beside([reader])
    kube.patch(reader, {"spec": {"ephemeralContainers": [debugger]}}, subresource="ephemeralcontainers")

    reasons = kept(app.plan([wanted], *COLLECT))
    app.sync([wanted], *COLLECT)

    assert left(kube, dropped) == set(names)
    assert {name for name, reason in reasons.items() if f"Pod/{namespace}/reader" in reason} == set(names)


def starters_of_pods(namespace):
    """By the config that it uses, each thing that has no Pod now but can start one."""
    idle = {"spec.replicas": 0}
    found = {
        kind.lower(): edited(deployment(namespace, kind.lower(), kind=kind, config_maps=[kind.lower()]), idle)
        for kind in ("Deployment", "StatefulSet", "ReplicaSet")
    }
    controller = deployment(namespace, "controller", kind="ReplicationController", config_maps=["controller"])
    found["controller"] = edited(
        controller, idle | {"apiVersion": "v1", "spec.selector": {"app": "controller"}}
    )
    daemons = deployment(namespace, "daemons", kind="DaemonSet", config_maps=["daemons"])
    found["daemons"] = edited(daemons, {"spec.template.spec.nodeSelector": {"no": "such-node"}})
    found["suspended"] = edited(
        job(namespace, "suspended", config_maps=["suspended"]), {"spec.suspend": True}
    )
    for name, suspend in (("nightly", False), ("paused", True)):
        template = {"spec": job(namespace, name, config_maps=[name])["spec"]}
        spec = {"schedule": "0 0 1 1 *", "suspend": suspend, "jobTemplate": template}
        found[name] = manifest("batch/v1", "CronJob", namespace, name, spec=spec)
    return found


def other_users(namespace):
    """By the config that it uses, each user that has nothing to do with Pods."""

    def ref(name):
        return {"name": name, "namespace": namespace}

    def stored(name, **source):
        held = volume(f"{namespace}-{name}", namespace)
        del held["spec"]["csi"]
        held["spec"] |= source
        return held

    backend = {"service": {"name": "web", "port": {"number": 80}}}
    secured = {"defaultBackend": backend, "tls": [{"secretName": "s-tls"}]}
    found = {
        "s-account": manifest("v1", "ServiceAccount", namespace, "mounts", secrets=[{"name": "s-account"}]),
        "s-pull": manifest("v1", "ServiceAccount", namespace, "pulls", imagePullSecrets=[{"name": "s-pull"}]),
        "s-tls": manifest("networking.k8s.io/v1", "Ingress", namespace, "web", spec=secured),
        "s-ceph": stored("ceph", cephfs={"monitors": ["192.0.2.1"], "secretRef": ref("s-ceph")}),
        "s-azure": stored(
            "azure", azureFile={"shareName": "a", "secretName": "s-azure", "secretNamespace": namespace}
        ),
        "s-ref": instance(namespace, "a", auth={"secretRef": {"name": "s-ref"}}),
        "s-name": instance(namespace, "b", tls=[{"secretName": "s-name"}]),
        "s-key": instance(namespace, "c", passwordSecretRef={"name": "s-key", "key": "key"}),
        "ref": instance(namespace, "d", configMapRef={"name": "ref"}),
        "typed": instance(namespace, "e", valuesFrom=[{"kind": "ConfigMap", "name": "typed"}]),
        "s-far": instance(namespace, namespace, kind="Gadget", namespace="", secretRef=ref("s-far")),
    }
    for stage in ("controllerPublish", "controllerExpand", "nodeStage", "nodePublish", "nodeExpand"):
        name = f"s-{stage.lower()}"
        found[name] = stored(
            name, csi={"driver": "example.com", "volumeHandle": name, f"{stage}SecretRef": ref(name)}
        )
    return found


def test_users_without_a_running_pod_keep_config_and_the_plan_names_them(app, kube, namespace):
    users = starters_of_pods(namespace) | other_users(namespace)
    dropped, wanted = [config(namespace, name) for name in [*users, "unused"]], config(namespace, "wanted")
    kinds = [
        custom_resource(group_of(namespace), "Widget"),
        custom_resource(group_of(namespace), "Gadget", namespaced=False),
    ]
    app.install([wanted, *dropped])
    app.beside([*map(definition, kinds), *users.values()])

    plan = app.plan_text([wanted], *COLLECT)
    app.sync([wanted], *COLLECT)

    assert left(kube, dropped) == users.keys()
    unnamed = [
        name
        for name, user in users.items()
        if not plan.says(f"/{namespace}/{name}", f"{user['kind']}/", user["metadata"]["name"])
    ]
    assert unnamed == [], plan


def test_what_has_finished_or_only_shares_a_name_keeps_nothing(app, kube, namespace):
    dropped = [config(namespace, name) for name in ("succeeded", "failed", "done", "other-kind", "elsewhere")]
    wanted, elsewhere = config(namespace, "wanted"), pod("default", namespace, config_maps=["elsewhere"])
    finishing = [
        pod(namespace, "succeeded", restart="Never", config_maps=["succeeded"]),
        pod(namespace, "failed", restart="Never", config_maps=["failed"], fail=True),
    ]
    done = job(namespace, "done", config_maps=["done"])
    app.install([wanted, *dropped])
    app.beside([*finishing, done, elsewhere, pod(namespace, "namesake", secrets=["other-kind"])])
    kube.wait_until(lambda: [kube.get(p)["status"]["phase"] for p in finishing] == ["Succeeded", "Failed"])
    kube.wait_until(lambda: condition(kube.get(done), "Complete") == "True")

    app.sync([wanted], *COLLECT)

    kube.delete(elsewhere)
    assert left(kube, dropped) == set()


def test_config_that_was_kept_is_collected_once_its_user_has_gone(app, kube, namespace):
    """The user is the app's own, dropped from the source but not pruned."""
    wanted, dropped = config(namespace, "wanted"), release(namespace, 1)
    app.install([wanted, *dropped])

    assert app.install([wanted], *COLLECT).deleted == []

    pruned = app.sync([wanted], "--prune", *COLLECT)
    assert pruned.in_order("delete deployments/web", "delete configmaps/settings-1")
    assert kube.remaining(dropped) == []


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("Deployment", COLLECT), ("Deployment", ("--prune",)), ("StatefulSet", COLLECT), ("DaemonSet", COLLECT)],
    ids=["collect", "prune", "stateful-set", "daemon-set"],
)
def test_config_freed_by_a_rollout_goes_in_the_same_run_after_the_old_pods(app, kube, namespace, kind, flags):
    old, new = release(namespace, 1, kind=kind, terminate_after=1), release(namespace, 2, kind=kind)
    app.install(old)
    mark = kube.mark()

    outcome = app.sync(new, *flags)

    assert sorted(outcome.deleted) == ["configmaps/settings-1", "secrets/s-token-1"]
    assert not outcome.says("although")
    deletes = [request for request in kube.deletes(mark) if request.namespace == namespace]
    last_pod = max(request.received for request in deletes if request.resource == "pods")
    assert all(r.received > last_pod for r in deletes if r.resource in ("configmaps", "secrets")), deletes
    assert len(ready_pods(kube, namespace, "web")) == 1


def test_twin_config_pruned_in_mid_rollout_leaves_old_pods_unable_to_restart(app, kube, namespace):
    old = release(namespace, 1)
    app.beside(old)
    kube.wait_until(lambda: ready_pods(kube, namespace, "web"))
    (serving,) = kube.list("Pod", namespace)

    app.beside(release(namespace, 2, never_ready=True))
    kube.delete(old[0])
    kube.delete(serving, wait=True)

    kube.wait_until(lambda: len(kube.list("Pod", namespace)) == 2)
    kube.wait_until(lambda: "not found" in str([each["status"] for each in kube.list("Pod", namespace)]))
    assert not ready_pods(kube, namespace, "web")


@pytest.mark.parametrize("flags", [COLLECT, ("--prune",)], ids=["collect", "prune"])
def test_config_stays_when_the_rollout_fails_and_goes_when_one_succeeds(app, kube, namespace, flags):
    old, broken = release(namespace, 1), release(namespace, 2, never_ready=True)
    broken[-1]["spec"]["progressDeadlineSeconds"] = 1
    app.install(old)

    assert app.fail(broken, *flags).deleted == []

    app.sync(release(namespace, 3), *flags)
    assert left(kube, [*old, *broken]) == {"web"}


def test_config_stays_when_the_rollout_is_not_awaited(app, namespace):
    app.install(release(namespace, 1))

    assert app.install(release(namespace, 2, never_ready=True), *COLLECT, "--no-wait").deleted == []


def test_a_user_that_appears_during_the_rollout_keeps_config(app, kube, namespace):
    old = release(namespace, 1)
    app.install(old)
    running = app.start(release(namespace, 2, never_ready=True), *COLLECT)
    kube.wait_until(lambda: len(kube.list("Pod", namespace)) == 2)
    rolling = kube.list("Pod", namespace)

    app.beside([pod(namespace, "latecomer", config_maps=["settings-1"])])
    for found in rolling:
        kube.patch(found, {"metadata": {"annotations": {"sandbox.ebbtide.dev/never-ready": None}}})

    output = running.communicate()[0]
    assert running.returncode == 0, output
    assert left(kube, old) == {"settings-1", "web"}
    assert "latecomer" in output


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_keep_history_keeps_what_a_rollback_needs(app, kube, namespace, kind):
    first, second, third = (release(namespace, version, kind=kind) for version in (1, 2, 3))
    third[-1]["spec"]["revisionHistoryLimit"] = 1
    flags = (*COLLECT, "-o", "ConfigGCKeepHistory=true")
    history = "ReplicaSet" if kind == "Deployment" else "ControllerRevision"
    app.install(first)

    assert app.install(second, *flags).deleted == []

    app.install(third, *flags)
    kube.wait_until(lambda: len(kube.list(history, namespace)) == 2)
    app.sync(third, *flags)
    assert left(kube, [*first, *second]) == {"settings-2", "s-token-2", "web"}


def kubeconfig_for(kube, namespace, account, path):
    address = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    settings = json.loads(kube.sandbox.kubeconfig.read_text())
    settings["users"][0]["user"] = {"token": kube.request("POST", address, {"spec": {}})["status"]["token"]}
    path.write_text(json.dumps(settings))
    return path


def test_config_stays_while_its_users_cannot_be_listed(app, kube, namespace, tmp_path):
    def all_but(*hidden):
        groups = {"", *(group["name"] for group in kube.request("GET", "/apis")["groups"])} - set(hidden)
        return grant(namespace, namespace, "default", [rule(group, "*", "*") for group in sorted(groups)])

    wanted, unused = config(namespace, "wanted"), config(namespace, "unused")
    flags = (*COLLECT, "--kubeconfig", kubeconfig_for(kube, namespace, "default", tmp_path / "kubeconfig"))
    app.beside(all_but("batch"))
    app.install([wanted, unused])

    blind = app.sync([wanted], *flags)
    assert blind.deleted == []
    assert blind.says(f"ConfigMap/{namespace}/unused", "CronJob")

    app.beside(all_but())
    assert app.install([wanted], *flags).deleted == ["configmaps/unused"]
