"""The real `argocd` command and argocd-server, on apps that only Ebbtide's controller has synced."""

import base64
import json
import re

import pytest
import yaml

from support.argocd_server import BROKEN, RESOURCES, TREE, health, info, notified, swapped
from support.changing import edited
from support.controller import held, release
from support.driver import hook
from support.installation import project
from support.objects import config_map, deployment, job, secret, service

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def rig(tmp_path_factory, git):
    with swapped(tmp_path_factory.mktemp("swapped"), git) as rig, rig.running():
        yield rig


@pytest.fixture
def ns(rig):
    return rig.namespace()


def shop(ns, value="1", password=PASSWORD, **data):
    return [
        deployment(ns, "web"),
        service(ns, "front"),
        config_map(ns, "settings", key=value, **data),
        secret(ns, "login", password=password, user="shopkeeper"),
    ]


def test_looking_at_an_app_and_acting_on_its_objects(rig, ns):
    app = rig.app(ns, shop(ns), policy=None)
    assert f"===== apps/Deployment {ns}/web" in rig.cli("app", "diff", app.name, code=1)
    assert "Succeeded" in rig.cli("app", "sync", app.name)
    rig.cli("app", "wait", app.name, "--health", "--sync", "--operation")
    assert rig.cli("app", "diff", app.name, "--refresh") == ""

    tree = rig.cli("app", "get", app.name, "-o", "tree")
    assert re.search(
        r"Deployment/web +Synced +Healthy.*\n└─ReplicaSet/web-\S+ +Healthy.*\n +└─Pod/web-", tree
    )
    assert re.search(rf"apps +Deployment +{ns} +web +No", rig.cli("app", "resources", app.name))
    live = rig.cli("app", "manifests", app.name, "--source", "live")
    objects = {each["kind"]: each for each in yaml.safe_load_all(live) if each}
    assert objects["Deployment"]["status"]["readyReplicas"] == 1
    assert objects["Secret"]["data"] == {"password": "++++++++", "user": "++++++++"}

    [first] = rig.nodes(app.name, "Pod")
    rig.cli("app", "actions", "run", app.name, "restart", "--kind", "Deployment")
    [second] = rig.wait(lambda: first not in (pods := rig.nodes(app.name, "Pod")) and pods)
    assert sorted(info(each)["Revision"] for each in rig.nodes(app.name, "ReplicaSet").values()) == [
        "Rev:1",
        "Rev:2",
    ]
    assert rig.cli("app", "diff", app.name, "--refresh") == ""

    rig.cli("app", "delete-resource", app.name, "--kind", "ConfigMap", "--resource-name", "settings")
    rig.kube.wait_gone("ConfigMap", ns, "settings")
    rig.wait(lambda: health(rig.nodes(app.name)["ConfigMap/settings"]) == "Missing")

    rig.cli("app", "delete", app.name, "--yes")
    rig.controller.wait_gone(app.name)
    assert not rig.kube.remaining(shop(ns)) and not rig.kube.exists("Pod", ns, second)
    rig.wait(lambda: not rig.redis.keys(f"app|*|{app.name}|*"))


def test_a_diff_shows_changes_and_removals_and_no_secret_value(rig, ns):
    app = rig.app(ns, [*shop(ns, spare="x"), config_map(ns, "old")], policy=None)
    app.sync()
    app.commit(shop(ns, "2", "a-brand-new-password"))
    lines = rig.cli("app", "diff", app.name, "--refresh", code=1).splitlines()
    assert [each.split()[2] for each in lines if each.startswith("=====")] == [
        f"{ns}/{name}" for name in ("old", "settings", "login")
    ]
    assert {'<   key: "1"', '>   key: "2"', "<   spare: x", "<   password: ++++++++++++"} <= set(lines)
    assert not [each for each in lines if each.startswith(("<", ">")) and "user:" in each]

    # The web UI draws its diff from these two.
    status, reply = rig.argocd.api(f"/api/v1/applications/{app.name}/managed-resources?name=settings")
    before, after = (
        json.loads(reply["items"][0][f"{each}LiveState"]) for each in ("normalized", "predicted")
    )
    assert (status, before.pop("data"), after.pop("data")) == (200, {"key": "1", "spare": "x"}, {"key": "2"})
    assert before == after
    everything = json.dumps([rig.stored(key + app.name) for key in (TREE, RESOURCES)])
    for value in (PASSWORD, "a-brand-new-password", "shopkeeper"):
        assert value not in everything and base64.b64encode(value.encode()).decode() not in everything


def test_syncing_a_choice_of_resources_and_rolling_back(rig, ns):
    def maps(value, names="abc"):
        return [config_map(ns, name, key=value) for name in names]

    def values():
        return [app.value(name) for name in "abc"]

    app = rig.app(ns, maps("1"), policy=None)
    rig.cli("app", "sync", app.name, "--dry-run")
    assert values() == [None] * 3
    rig.cli("app", "sync", app.name, "--info", "Ticket=7")
    assert app.state["operation"]["info"] == [{"name": "Ticket", "value": "7"}]
    app.commit(maps("2", "ab"))
    rig.cli("app", "sync", app.name, "--resource", ":ConfigMap:a")
    assert values() == ["2", "1", "1"]
    assert "1 resources require pruning" in rig.cli("app", "sync", app.name, code=1)
    rig.cli("app", "sync", app.name, "--prune")
    assert values() == ["2", "2", None]
    rig.cli("app", "rollback", app.name, 0)
    assert values() == ["1", "1", "1"]
    assert len(rig.cli("app", "history", app.name, "-o", "id").split()) == 4


def test_a_sync_that_is_terminated_or_fails_ends_the_command(rig, ns):
    app = rig.app(
        ns, [hook("PreSync", job(ns, "slow", complete_after=600)), config_map(ns, "a")], policy=None
    )
    rig.cli("app", "sync", app.name, "--async")
    rig.wait(lambda: rig.nodes(app.name, "Pod"))
    rig.cli("app", "terminate-op", app.name)
    assert re.search(r"Phase: +Failed", rig.cli("app", "wait", app.name, "--operation"))
    assert app.value("a") is None

    # The second attempt ends in a later second than the last comparison, and changes nothing.
    app.commit([edited(service(ns, "broken"), {"spec.type": "Nonsense"})])
    retry = ("--retry-limit", 1, "--retry-backoff-duration", "1s")
    assert "Nonsense" in rig.cli("app", "sync", app.name, *retry, code=1)
    assert app.state["retryCount"] == 1


def test_an_automated_sync_outlasts_an_edit_and_stays_terminated(rig, ns):
    """argocd-server writes the whole Application back, with empty fields added and dropped."""
    slow = hook("PreSync", job(ns, "slow", complete_after=600))
    app = rig.app(ns, [slow, config_map(ns, "a")], source={"directory": {"recurse": False}})
    started = app.says("slow")["startedAt"]
    rig.cli("app", "set", app.name, "--revision-history-limit", 5, "--validate=false")
    assert app.refresh()["operationState"]["phase"] == "Running"
    rig.cli("app", "terminate-op", app.name)
    ended = app.ended()
    assert (ended["message"], ended["startedAt"]) == ("Operation terminated", started)
    assert "failed: Operation terminated" in app.warns("SyncError")
    assert [each.get("reason") for each in rig.controller.logs() if each.get("app") == app.name].count(
        "OperationStarted"
    ) == 1


def test_an_open_page_follows_the_pods(rig, ns):
    app = rig.app(ns, [deployment(ns, "web")])
    app.settled()

    def pods():
        return {n["name"]: n for tree in trees[-1:] for n in tree["nodes"] if n["kind"] == "Pod"}

    with rig.argocd.stream(f"/api/v1/stream/applications/{app.name}/resource-tree") as trees:
        rig.wait(lambda: rig.redis.pubsub_channels(f"{RESOURCES}{app.name}|*"))
        [old] = rig.kube.list("Pod", ns)
        rig.kube.delete(old)
        name = old["metadata"]["name"]
        rig.wait(lambda: name not in pods() and [health(each) for each in pods().values()] == ["Healthy"])
        [pod] = pods().values()
        # Neither the ReplicaSet nor the Deployment changes with this.
        rig.kube.patch("Pod", ns, pod["name"], {"metadata": {"labels": {"canary": "yes"}}})
        rig.wait(lambda: "canary" in pods()[pod["name"]]["networkingInfo"]["labels"])
    assert (info(pod)["Status Reason"], info(pod)["Containers"]) == ("Running", "1/1")
    rig.wait(lambda: [each["name"] for each in rig.stored(TREE + app.name)["hosts"]] == [info(pod)["Node"]])
    where = f"namespace={ns}&resourceName={pod['name']}&version=v1&kind=Pod"
    assert pod["uid"] in rig.argocd.api(f"/api/v1/applications/{app.name}/resource?{where}")[1]["manifest"]


def test_a_flushed_redis_is_filled_when_asked_and_the_cluster_is_told_of(rig, ns):
    app = rig.app(ns, [config_map(ns, "a")])
    app.settled()
    rig.wait(lambda: rig.nodes(app.name))
    rig.redis.flushall()
    assert "ConfigMap" in rig.cli("app", "resources", app.name)

    def counted():
        [cluster] = json.loads(rig.cli("cluster", "list", "-o", "json"))
        return cluster["info"]["applicationsCount"] and cluster["info"]

    cluster = rig.wait(counted)
    assert rig.kube.request("GET", "/version")["gitVersion"].startswith(cluster["serverVersion"])
    assert (
        "apps/v1/Deployment" in cluster["apiVersions"]
        and cluster["connectionState"]["status"] == "Successful"
    )


def test_a_leaving_app_shows_what_is_left_and_answers_a_refresh(rig, ns):
    app = rig.app(ns, [held(ns, "stuck"), config_map(ns, "free")])
    app.settled()
    rig.wait(lambda: len(rig.nodes(app.name)) == 2)
    rig.cli("app", "delete", app.name, "--yes")
    rig.wait(lambda: list(rig.nodes(app.name)) == ["ConfigMap/stuck"])
    assert "DeletionInProgress" in rig.wait(
        lambda: "Deletion" in (said := rig.cli("app", "get", app.name, "--refresh")) and said
    )
    release(rig.kube, held(ns, "stuck"))
    rig.controller.wait_gone(app.name)


def test_argo_cds_notifications_fire(rig, ns):
    """The notifier looks at states and not at changes, so each state is held until it has been told of."""
    state, phase = "app.status", "app.status.operationState?.phase"
    conditions = {
        "running": f"{phase} == 'Running'",
        "failed": f"{phase} == 'Failed'",
        "succeeded": f"{phase} == 'Succeeded' and {state}.health.status == 'Healthy'",
        "degraded": f"{state}.health.status == 'Degraded'",
        "unknown": f"{state}.sync.status == 'Unknown'",
        "deleted": "app.metadata.deletionTimestamp != nil",
    }

    def hears(name, act):
        """Each trigger costs the notifier a fifth of a second for each change, so it has one at a time."""
        key = "notifications.argoproj.io/subscribe.{}.sink".format
        rig.controller.annotate(app.name, dict.fromkeys(map(key, conditions)) | {key(name): ""})
        act()
        rig.wait(lambda: f"{name} {app.name}" in heard, name)

    with notified(rig.argocd, conditions) as heard:
        app = rig.app(ns, [hook("PreSync", job(ns, "slow", complete_after=600))], policy=None)
        hears("running", app.start)
        hears("failed", lambda: rig.cli("app", "terminate-op", app.name))
        hears("succeeded", lambda: (app.commit([held(ns, "stuck")]), app.sync()))
        hears("degraded", lambda: (app.commit([held(ns, "stuck"), job(ns, "bad", fail=True)]), app.sync()))
        hears("unknown", lambda: (app.commit(BROKEN), app.refresh()))
        hears("deleted", lambda: rig.controller.delete(app.name, wait=False))
    release(rig.kube, held(ns, "stuck"))


@pytest.mark.thorough
def test_a_small_app_stays_long_enough_for_delete_to_wait_for_it(rig, ns):
    app = rig.app(ns, [config_map(ns, "a")])
    app.settled()
    rig.cli("app", "delete", app.name, "--yes", "--wait")
    assert app.name not in rig.cli("app", "list", "-o", "name")


@pytest.mark.thorough
@pytest.mark.parametrize(
    "flags",
    [
        "--force",
        "--replace",
        "--server-side",
        "--apply-out-of-sync-only",
        "--strategy apply",
        "--strategy hook --force",
        "--preview-changes --assumeYes",
        "--retry-limit 2 --retry-refresh",
        "--resource !*:Service:*",
        "--label tier=front",
        "-o tree=detailed",
    ],
)
def test_each_option_of_sync(rig, ns, flags):
    def objects(value):
        settings = edited(config_map(ns, "settings", key=value), {"metadata.labels": {"tier": "front"}})
        return [settings, service(ns, "front"), hook("PostSync", config_map(ns, "hook", key=value))]

    app = rig.app(ns, objects("1"), policy=None)
    app.sync()
    app.commit(objects("2"))
    app.refresh()
    rig.cli("app", "sync", app.name, *flags.split())
    skips_hooks = flags.startswith(("--strategy apply", "--resource", "--label"))
    assert (app.value("settings"), app.value("hook")) == ("2", "1" if skips_hooks else "2")


def test_local_manifests_are_synced_unless_the_project_limits_its_sources(rig, ns, tmp_path):
    (tmp_path / "app.yaml").write_text(yaml.safe_dump_all(shop(ns, "local")[2:]))
    rig.kube.apply(project(rig.argocd.namespace, ns, sourceRepos=[rig.repository.url]))
    app = rig.app(ns, shop(ns)[2:], policy=None, project=ns)
    assert "limits sourceRepos" in rig.cli("app", "sync", app.name, "--local", tmp_path, code=1)
    assert app.value("settings") is None
    app.patch({"spec": {"project": "default"}})
    rig.cli("app", "sync", app.name, "--local", tmp_path)
    assert (app.value("settings"), app.status["sync"]["status"]) == ("local", "OutOfSync")
    assert "history" not in app.status and PASSWORD not in json.dumps(app.obj)
    app.patch({"spec": {"syncPolicy": {"automated": {}}}})
    app.until(lambda: app.value("settings") == "1")


@pytest.mark.thorough
def test_revisions_and_several_sources(rig, ns):
    name = rig.kube.unique("app")
    sources = [{"repoURL": rig.repository.url, "path": path, "targetRevision": name} for path in "ab"]
    files = [{f"{path}/app.yaml": [config_map(ns, path, key=value)] for path in "ab"} for value in "12"]
    app = rig.app(ns, files[0], name=name, sources=sources, policy=None)
    first = app.revision
    rig.cli("app", "sync", name)
    app.commit(files[1])
    rig.cli("app", "sync", name, "--revisions", first, "--source-positions", 2)
    assert (app.value("a"), app.value("b")) == ("2", "1")
    rig.cli("app", "rollback", name, 0)
    assert (app.value("a"), app.value("b")) == ("1", "1")

    single = rig.app(ns, [config_map(ns, "c", key="1")], policy=None)
    first, _ = single.revision, single.commit([config_map(ns, "c", key="2")])
    rig.cli("app", "sync", single.name, "--revision", first)
    assert single.value("c") == "1"
    assert rig.cli("app", "diff", single.name, "--revision", first) == ""
    assert '>   key: "2"' in rig.cli("app", "diff", single.name, "--server-side-diff", "--refresh", code=1)
    rig.cli("app", "delete", single.name, "--yes", "--cascade=false")
    rig.controller.wait_gone(single.name)
    assert single.value("c") == "1"
