"""What the controller writes to Argo CD's Redis, beside what Argo CD's own writes, and when Redis fails."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest
from redis import Redis, RedisError

from ebbtide import kube as client_of
from ebbtide.controller.argocd_cache.address import Endpoint, RedisAddress
from ebbtide.controller.argocd_cache.connection import check_redis
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import dig, tables, texts
from ebbtide.sandbox import Sandbox, binaries
from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, REDIS
from ebbtide.sandbox.control_plane import free_port
from ebbtide.sandbox.credentials import write_certificate
from ebbtide.sandbox.samples.definitions import custom_resource, definition
from support.appsets import cluster_secret
from support.argocd_server import BROKEN, RESOURCES, SETTINGS, TREE, health, swapped
from support.changing import edited
from support.controller import Controller
from support.driver import owned_by
from support.installation import APPLICATION, IN_CLUSTER, project
from support.objects import claim, config_map, deployment, job, manifest, secret, service

CLUSTER = f"cluster|info|{IN_CLUSTER}"
POD = "spec.template.spec"


@pytest.fixture(scope="module")
def rig(tmp_path_factory, git):
    with swapped(tmp_path_factory.mktemp("swapped"), git) as rig:
        yield rig


@pytest.fixture
def ns(rig):
    """Each test begins with no Applications, no parameters and an empty Redis."""
    yield rig.namespace()
    for each in rig.kube.list(APPLICATION):
        rig.kube.patch(each, {"metadata": {"finalizers": None}})
        rig.kube.discard([each])
    parameters(rig)
    rig.controller.configure(**SETTINGS)
    rig.redis.flushall()


def parameters(rig, **data):
    rig.kube.apply(manifest("v1", "ConfigMap", rig.argocd.namespace, "argocd-cmd-params-cm", data=data))


def varied(ns):
    asks = {"requests": {"cpu": "250m", "memory": "64Mi"}}
    web = edited(deployment(ns, "web"), {f"{POD}.containers.0.resources": asks})
    template = claim(ns, "data", "none") | {"metadata": {"name": "data"}}
    database = edited(deployment(ns, "db", kind="StatefulSet"), {"spec.volumeClaimTemplates": [template]})
    path = {
        "path": "/shop",
        "pathType": "Prefix",
        "backend": {"service": {"name": "web", "port": {"number": 80}}},
    }
    rules = [{"host": "shop.example.com", "http": {"paths": [path]}}]
    link = {"link.argocd.argoproj.io/docs": "https://docs.example.com"}
    login = edited(secret(ns, "login", password="correct-horse"), {"metadata.annotations": {"hint": "horse"}})
    return [
        *(web, database, service(ns, "web"), job(ns, "once"), job(ns, "bad", fail=True), login),
        manifest("networking.k8s.io/v1", "Ingress", ns, "shop", annotations=link, spec={"rules": rules}),
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "", ns),
    ]


def is_at_rest(rig, ns):
    """Whether Kubernetes has done all that it will with the varied objects."""
    pods, jobs = rig.kube.list("Pod", ns), rig.kube.list("Job", ns)
    return (
        sorted(texts({"pods": pods}, "pods.status.phase")) == ["Failed", "Pending", "Running", "Succeeded"]
        and all(tables(each, "status.conditions") and not each["metadata"].get("finalizers") for each in pods)
        and {"Complete", "Failed"} <= set(texts({"jobs": jobs}, "jobs.status.conditions.type"))
        and texts(rig.kube.get("Endpoints", ns, "web"), "subsets.addresses.ip")
        and dig(rig.kube.get("Deployment", ns, "web"), "status.availableReplicas")
        and dig(rig.kube.get("StatefulSet", ns, "db"), "status.replicas")
    )


def comparable(rig, name):
    """Ebbtide words the messages of health itself, and leaves out what is empty."""

    def plain(value):
        if isinstance(value, dict):
            return {k: shown for k, v in value.items() if k != "message" and (shown := plain(v))}
        return (
            sorted(map(plain, value), key=partial(json.dumps, sort_keys=True))
            if isinstance(value, list)
            else value
        )

    fields = ("group", "kind", "namespace", "name", "modified", "resourceVersion", "liveState", "targetState")
    resources = {
        f"{each['kind']}/{each['name']}": {
            k: json.loads(each[k]) if k.endswith("State") else each.get(k) for k in fields
        }
        for each in rig.stored(RESOURCES + name) or ()
    }
    for each in resources.values():  # Argo CD keeps these of a manifest, and no apply sends them.
        each["targetState"].pop("status", None)
    cluster = rig.stored(CLUSTER) or {}
    return plain(
        {
            "nodes": rig.nodes(name),
            "hosts": (rig.stored(TREE + name) or {}).get("hosts"),
            "resources": resources,
            "cluster": {k: cluster.get(k) for k in ("serverVersion", "applicationsCount", "apiVersions")},
            "state": cluster.get("connectionState", {}).get("status"),
        }
    )


@pytest.mark.thorough
def test_the_values_are_those_of_argo_cds_own_controller(rig, ns):
    shown = {"resource.customLabels": "app", "application.allowedNodeLabels": "kubernetes.io/os"}
    rig.controller.configure(**SETTINGS, **shown, **{"resource.sensitive.mask.annotations": "hint"})
    with rig.running():
        app = rig.app(ns, varied(ns), policy={"automated": {}})
        app.settled(health="Degraded")
        rig.wait(lambda: is_at_rest(rig, ns) and comparable(rig, app.name).get("state") == "Successful")
        rig.wait(
            lambda: (
                {"hosts", "cluster"} <= comparable(rig, app.name).keys()
                and rig.stored(CLUSTER)["applicationsCount"]
            )
        )
        app.refresh()
        ours = comparable(rig, app.name)
    assert {"PersistentVolumeClaim/data-db-0", "Endpoints/web"} <= ours["nodes"].keys()
    assert (
        400 < rig.redis.ttl(f"{CLUSTER}|1.8.3.gz") <= 600
        and 3000 < rig.redis.ttl(f"{TREE}{app.name}|1.8.3.gz") <= 3600
    )
    rig.redis.flushall()
    rig.argocd.parts.start(APPLICATION_CONTROLLER)
    try:
        app.refresh()
        rig.wait(lambda: comparable(rig, app.name).get("state") == "Successful")
        theirs = comparable(rig, app.name)
    finally:
        rig.argocd.parts.stop(APPLICATION_CONTROLLER)
    for part in ("nodes", "resources"):
        assert ours[part].keys() == theirs[part].keys()
        for name in ours[part]:
            assert ours[part][name] == theirs[part][name]
    assert ours == theirs


def test_a_redis_that_is_down_stops_no_sync_and_is_filled_again(rig, ns):
    rig.argocd.parts.stop(REDIS)
    try:
        rig.controller.flags = rig.flags
        rig.controller.start()
        app = rig.app(ns, [config_map(ns, "a", key="1")])
        app.settled()
        assert rig.controller.wait_logged("are not kept current")["level"] == "warning"
    finally:
        rig.argocd.parts.start(REDIS)
    try:
        rig.wait(lambda: rig.resources(app.name).get("a", {}).get("liveState"))
        assert 'argocd_redis_request_total{failed="true"' in rig.controller.http("/metrics")[1]

        os.kill(pid := rig.kube.sandbox.pids[REDIS], signal.SIGSTOP)
        try:
            app.commit([config_map(ns, "a", key="2")])
            app.refresh()
            app.settled()
        finally:
            os.kill(pid, signal.SIGCONT)
        rig.wait(lambda: rig.resources(app.name)["a"]["liveState"]["data"] == {"key": "2"})
    finally:
        assert rig.controller.stop() == 0


@pytest.mark.thorough
def test_keys_come_back_unasked_after_a_flush_and_never_expire(rig, ns):
    with rig.running():
        app = rig.app(ns, [config_map(ns, "a")])
        app.settled()
        rig.wait(lambda: rig.nodes(app.name) and rig.stored(CLUSTER))
        mark = rig.kube.mark()
        rig.redis.flushall()
        rig.wait(lambda: rig.nodes(app.name) and rig.resources(app.name) and rig.stored(CLUSTER))
        assert not [each for each in rig.kube.writes(mark) if each.resource == "applications"]

        parameters(rig, **{"controller.app.state.cache.expiration": "9s"})
        key = f"{TREE}{app.name}|1.8.3.gz"
        rig.wait(lambda: 0 < rig.redis.pttl(key) < 7500)
        rig.wait(lambda: rig.redis.pttl(key) > 7500)


def test_the_tree_is_followed_while_the_source_is_broken_even_after_a_restart(rig, ns):
    with rig.running():
        app = rig.app(ns, [deployment(ns, "web")])
        app.settled()
    app.commit(BROKEN)
    app.patch({"status": {"resourceHealthSource": "appTree"}})  # As Argo CD's controller leaves it.
    rig.redis.flushall()
    with rig.running():
        app.warns("ComparisonError")
        rig.wait(lambda: rig.nodes(app.name, "Pod") and rig.resources(app.name))
        rig.cli("app", "actions", "run", app.name, "pause", "--kind", "Deployment")
        rig.wait(lambda: health(rig.nodes(app.name)["Deployment/web"]) == "Suspended")
        assert "Suspended" in rig.cli("app", "get", app.name)
        app.commit([deployment(ns, "web")])
        assert "resourceHealthSource" not in app.refresh()


def test_nothing_that_the_project_forbids_is_shown(rig, ns):
    elsewhere, home = rig.namespace(), rig.argocd.namespace
    bounds = {"destinations": [{"server": "*", "namespace": ns}]}
    denied = {"namespaceResourceBlacklist": [{"group": "", "kind": "Pod"}]}
    rig.kube.apply([project(home, ns, **bounds, **denied), config_map(elsewhere, "theirs", key="private")])
    with rig.running():
        app = rig.app(ns, [deployment(ns, "web")], project=ns)
        app.settled()
        app.commit([deployment(ns, "web"), config_map(elsewhere, "theirs", key="mine")])
        app.refresh()
        rig.wait(lambda: rig.nodes(app.name, "ReplicaSet"))
        assert not rig.nodes(app.name, "Pod") and "uid" not in rig.nodes(app.name).get("ConfigMap/theirs", {})
        assert "private" not in json.dumps(rig.resources(app.name))

        rig.kube.apply(project(home, ns, destinations=[{"server": "*", "namespace": "other"}]))
        rig.wait(lambda: rig.stored(TREE + app.name) == {} and not rig.resources(app.name))
        assert "does not permit" in rig.cli("app", "manifests", app.name, "--source", "live", code=20)


@pytest.mark.thorough
def test_what_an_operator_makes_is_in_the_tree_with_its_health(rig, ns):
    group = f"{ns}.example.com"
    rig.kube.apply(definition(custom_resource(group, "Widget")))
    check = 'return {status = "Degraded", message = obj.spec.said}'
    rig.controller.configure(**SETTINGS, **{f"resource.customizations.health.{group}_Gear": check})
    widget = manifest(f"{group}/v1", "Widget", ns, "widget")
    with rig.running():
        app = rig.app(ns, [widget, secret(ns, "login", password="correct-horse-battery")])
        app.settled()
        rig.wait(lambda: rig.nodes(app.name))
        rig.kube.apply(definition(custom_resource(group, "Gear")))
        gear = manifest(f"{group}/v1", "Gear", ns, "gear", spec={"said": "correct-horse-battery is wrong"})
        rig.kube.apply(owned_by(rig.kube.get(widget), gear))
        rig.wait(lambda: rig.nodes(app.name, "Gear"))
        rig.kube.apply(owned_by(rig.kube.get(gear), config_map(ns, "made")))
        made = rig.wait(lambda: rig.nodes(app.name).get("ConfigMap/made"))
        assert [(each["kind"], each["namespace"]) for each in made["parentRefs"]] == [("Gear", ns)]
        shown = rig.nodes(app.name)["Gear/gear"]["health"]
        assert shown == {"status": "Degraded", "message": "(hidden) is wrong"}
        rig.kube.delete(config_map(ns, "made"))
        rig.wait(lambda: "ConfigMap/made" not in rig.nodes(app.name))


@pytest.mark.thorough
def test_an_app_in_another_namespace_has_keys_of_its_own(rig, ns):
    rig.kube.apply(project(rig.argocd.namespace, ns, sourceNamespaces=[ns]))
    with rig.running(*rig.flags, "--application-namespaces", ns):
        app = rig.app(ns, [config_map(ns, "a")], project=ns)
        namesake = rig.controller.application(app.name, rig.repository, ns, project=ns)
        rig.repository.commit({"app.yaml": [config_map(ns, "b")]})
        rig.kube.apply(edited(namesake, {"metadata.namespace": ns}))
        rig.wait(lambda: "uid" in rig.nodes(f"{ns}_{app.name}").get("ConfigMap/b", {}))
        rig.kube.delete(APPLICATION, ns, app.name)
        rig.wait(lambda: not rig.redis.keys(f"app|*|{ns}_*"))
        assert list(rig.nodes(app.name)) == ["ConfigMap/a"]


@pytest.mark.thorough
def test_observing_writes_nothing_and_beside_argo_cd_only_ebbtides_apps_are_written(rig, ns):
    handed_over = {"argocd.argoproj.io/skip-reconcile": "true", "ebbtide.dev/managed": "true"}
    with rig.running(*rig.flags, "--observe"):
        theirs = rig.app(ns, [config_map(ns, "a")])
        ours = rig.app(ns, [config_map(ns, "b")], annotations=handed_over)
        rig.wait(lambda: {theirs.name, ours.name} <= {each.get("app") for each in rig.controller.logs()})
    assert not rig.redis.keys("app|*") + rig.redis.keys("cluster|*")
    with rig.running(*rig.flags, "--beside-argocd"):
        ours.settled()
        ours.refresh()
        rig.wait(lambda: rig.nodes(ours.name))
        rig.controller.annotate(ours.name, dict.fromkeys(handed_over))
        rig.controller.wait_logged("no longer this controller's")
    assert len(rig.redis.keys("app|*") + rig.redis.keys("cluster|*")) == 2 and rig.nodes(ours.name)


@pytest.mark.thorough
def test_each_replica_writes_for_its_own_clusters(rig, ns, tmp_path):
    home = rig.argocd.namespace
    with ExitStack() as running, rig.running():
        far = running.enter_context(Sandbox(tmp_path / "far", lean=True))
        dead = edited(
            cluster_secret(home, "dead", far), {"stringData.server": f"https://127.0.0.1:{free_port()}"}
        )
        idle = edited(
            cluster_secret(home, "idle", far), {"stringData.server": f"https://127.0.0.1:{free_port()}"}
        )
        secrets = [cluster_secret(home, "far", far), dead, idle]
        rig.kube.apply(secrets)
        with Controller(rig.kube, tmp_path, *rig.flags, settings=SETTINGS, namespace=home):
            apps = [
                rig.app(ns, [config_map("default", "a")], destination={"name": name, "namespace": "default"})
                for name in ("far", "dead")
            ]

            def states():
                found = (rig.stored(f"cluster|info|{each['stringData']['server']}") or {} for each in secrets)
                return [each.get("connectionState", {}).get("status") for each in found]

            rig.wait(lambda: states() == ["Successful", "Failed", "Unknown"])
            rig.wait(lambda: "uid" in rig.nodes(apps[0].name).get("ConfigMap/a", {}))
        rig.redis.flushall()
        rig.wait(lambda: rig.nodes(apps[0].name) and states() == ["Successful", "Failed", "Unknown"])
        running.close()
        rig.wait(lambda: states() == ["Failed", "Failed", "Unknown"])
        rig.kube.discard(secrets)


@contextmanager
def redis_server(folder, name, *lines, sentinel=False):
    """Gives the process and its port. A line may name that as PORT."""
    port, config = free_port(), folder / f"{name}.conf"
    config.write_text("\n".join(("bind 127.0.0.1", f"dir {folder}", *lines)).replace("PORT", str(port)))
    command = [binaries.fetch("redis-server")["redis-server"], config, *["--sentinel"] * sentinel]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process, port
        finally:
            process.kill()


def answers(call):
    try:
        return call()
    except RedisError:
        return None


@pytest.mark.thorough
def test_tls_a_user_another_database_and_no_compression(rig, ns, tmp_path, monkeypatch):
    certificate, key = write_certificate(tmp_path / "redis", "127.0.0.1")
    tls = (f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {certificate}")
    users = ("user default off", "user argo on >open-sesame ~* &* +@all")
    (tmp_path / "auth").write_text("open-sesame\n")
    (tmp_path / "auth_username").write_text("argo")
    monkeypatch.setenv("REDIS_CREDS_DIR_PATH", str(tmp_path))
    parameters(rig, **{"redis.db": "3", "redis.compression": "none", "redis.key.prefix": "blue:"})
    files = {"ssl_ca_certs": certificate, "ssl_certfile": certificate, "ssl_keyfile": key}
    with (
        redis_server(tmp_path, "tls", "port 0", "tls-port PORT", *tls, *users) as (_, port),
        closing(Redis("127.0.0.1", port, 3, "open-sesame", username="argo", ssl=True, **files)) as redis,
    ):
        flags = ["--redis", f"127.0.0.1:{port}", "--redis-use-tls"]
        flags += ["--redis-client-certificate", certificate, "--redis-client-key", key]
        rig.wait(lambda: answers(redis.ping))
        with rig.running(*flags):
            rig.controller.wait_logged("certificate verify failed")
        for trust in (("--redis-ca-certificate", certificate), ("--redis-insecure-skip-tls-verify",)):
            with rig.running(*flags, *trust):
                name = rig.app(ns, [config_map(ns, "a")], policy=None).name
                tree = rig.wait(lambda name=name: redis.get(f"blue:{TREE}{name}|1.8.3"))
                assert json.loads(tree)["nodes"][0]["name"] == "a"
                assert "open-sesame" not in rig.controller.log_file.read_text()


@pytest.mark.thorough
def test_the_sentinels_are_followed_through_a_failover(rig, ns, tmp_path, monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", "for-redis")
    monkeypatch.setenv("REDIS_SENTINEL_PASSWORD", "for-sentinel")
    common = ("port PORT", "requirepass for-redis", "masterauth for-redis", "repl-diskless-sync-delay 0")
    with (
        redis_server(tmp_path, "first", *common) as (first, port),
        redis_server(tmp_path, "second", *common, f"replicaof 127.0.0.1 {port}") as (_, second_port),
        closing(Redis("127.0.0.1", second_port, password="for-redis")) as second,
    ):
        rig.wait(lambda: (answers(second.info) or {}).get("master_link_status") == "up")
        watch = (
            f"monitor argocd 127.0.0.1 {port} 1",
            "auth-pass argocd for-redis",
            "down-after-milliseconds argocd 2000",
        )
        lines = ("port PORT", "requirepass for-sentinel", *(f"sentinel {each}" for each in watch))
        with (
            redis_server(tmp_path, "sentinel", *lines, sentinel=True) as (_, at),
            rig.running(
                "--sentinel",
                f"127.0.0.1:{free_port()}",
                "--sentinel",
                f"127.0.0.1:{at}",
                "--sentinelmaster",
                "argocd",
            ),
        ):
            name = rig.app(ns, [config_map(ns, "a")]).name
            rig.wait(lambda: second.keys(f"{TREE}{name}|*"))
            first.kill()
            name = rig.app(ns, [config_map(ns, "b")]).name
            rig.wait(lambda: second.keys(f"{TREE}{name}|*"))


async def test_checking_that_redis_can_be_written_writes_nothing(rig, ns, monkeypatch):
    host, port = rig.argocd.parts.address(REDIS).split(":")
    address = RedisAddress(Endpoint(host, int(port)))
    async with client_of.connect(str(rig.kube.sandbox.kubeconfig)) as client:
        control = ControlPlane(client, rig.argocd.namespace)
        await check_redis(address, control)
        assert not rig.redis.keys("app|*")
        with pytest.raises(EbbtideError, match=r"Redis at 127\.0\.0\.1:\d+ cannot be written: .*onnect"):
            await check_redis(RedisAddress(Endpoint(host, free_port())), control)
        rig.redis.execute_command("ACL SETUSER reader on >reading ~* &* +@read +@connection")
        monkeypatch.setenv("REDIS_USERNAME", "reader")
        for password, reason in (("wrong", "invalid username-password"), ("reading", "no permissions")):
            monkeypatch.setenv("REDIS_PASSWORD", password)
            with pytest.raises(EbbtideError, match=reason):
                await check_redis(address, control)


@pytest.fixture
def running(rig, ns):
    with rig.running():
        yield


@pytest.mark.usefixtures("running")
def test_a_cluster_scoped_objects_health_does_not_quote_the_apps_secret(rig, ns):
    group = f"{rig.kube.unique()}.example.com"
    rig.kube.apply(definition(custom_resource(group, "Vault", namespaced=False)))
    vault = manifest(f"{group}/v1", "Vault", "", "main", spec={})
    app = rig.app(ns, [secret(ns, "login", password="correct-horse"), vault])
    rig.kube.wait_until(lambda: rig.kube.exists(vault) and "Secret/login" in rig.nodes(app.name))
    app.commit(BROKEN)
    app.refresh()
    failed = {
        "type": "Ready",
        "status": "False",
        "reason": "Failed",
        "message": "cannot log in with correct-horse",
    }
    rig.kube.patch(vault, {"status": {"conditions": [failed]}}, subresource="status")
    rig.kube.wait_until(lambda: "cannot log in" in json.dumps(rig.nodes(app.name)))
    assert "horse" not in json.dumps(rig.nodes(app.name))


@pytest.mark.usefixtures("running")
def test_the_tree_of_a_paused_cluster_is_written_and_follows_it(rig, ns):
    app = rig.app(ns, [config_map(ns, "one"), config_map(ns, "two")])
    app.settled()
    paused = cluster_secret(rig.argocd.namespace, "in-cluster")
    rig.kube.apply(edited(paused, {"metadata.annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}))
    try:
        app.warns("ClusterPausedWarning")
        rig.redis.flushall()
        app.refresh()
        assert rig.nodes(app.name).keys() == {"ConfigMap/one", "ConfigMap/two"}
        rig.kube.delete("ConfigMap", ns, "one")
        rig.kube.wait_until(lambda: rig.nodes(app.name).keys() == {"ConfigMap/two"})
    finally:
        rig.kube.delete(paused)
