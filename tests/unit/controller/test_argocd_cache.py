"""The pure parts of what is written for argocd-server, and the flags that ask for it."""

import json
from base64 import b64encode

import click
import pytest

from ebbtide.argo.parameters import Parameters
from ebbtide.cli.redis_flags import redis_flags
from ebbtide.controller.argocd_cache.address import Endpoint, RedisAddress
from ebbtide.controller.argocd_cache.contents import Contents
from ebbtide.controller.argocd_cache.layout import Layout
from ebbtide.controller.argocd_cache.masking import masked
from ebbtide.controller.argocd_cache.nodes import node_of
from ebbtide.controller.argocd_cache.pods import placement_of, pod_info
from ebbtide.controller.argocd_cache.resources import Managed, resource_diffs
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import ref_of
from ebbtide.plan.goals.normalise import LAST_APPLIED
from support.objects import manifest

SHORT, LONG = "+" * 8, "+" * 12
VALUE = "correct-horse-battery"
ENCODED = b64encode(VALUE.encode()).decode()


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in ("REDISDB", "REDIS_COMPRESSION", "ARGOCD_REDIS_KEY_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def address(*arguments):
    return click.command()(redis_flags(lambda redis: redis))(arguments, standalone_mode=False)


def test_addresses(monkeypatch):
    assert address("--redis", " Argocd-Redis ").server == Endpoint("argocd-redis", 6379)
    assert str(address("--redis", "[::1]:7000")) == "Redis at [::1]:7000"
    assert address("--sentinel", "a", "--sentinel", "b:1").sentinels == (("a", 26379), ("b", 1))
    monkeypatch.setenv("REDIS_COMPRESSION", "None")
    assert address() is None
    assert address("--redis", "a").compression == "none"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        *(
            (["--redis", each], "takes HOST:PORT")
            for each in ("", ":1", "a:b", "a:0", "a:70000", "a..b", "a/0")
        ),
        (["--redis", f"redis://:{VALUE}@a:1"], "not a URL"),
        (["--redis-use-tls"], "needs --redis"),
        (["--redis", "a", "--redis-ca-certificate", __file__], "need --redis-use-tls"),
        (["--redis", "a", "--app-state-cache-expiration", "soon"], "a duration"),
    ],
)
def test_flags_that_make_no_sense_are_refused(arguments, words):
    with pytest.raises(click.UsageError, match=words) as refusal:
        address(*arguments)
    assert VALUE not in str(refusal.value)


def test_flags_come_before_the_config_map():
    stored = {"redis.db": " 2", "redis.compression": "None", "controller.app.state.cache.expiration": "5m"}
    assert Layout.of(RedisAddress(), Parameters({})) == Layout(0, True, "", 3600)
    assert Layout.of(RedisAddress(), Parameters(stored)) == Layout(2, False, "", 300)
    given = address("--redis=a", "--redisdb=0", "--redis-compress=gzip", "--app-state-cache-expiration=2h")
    assert Layout.of(given, Parameters(stored)) == Layout(0, True, "", 7200)
    for key in stored:
        with pytest.raises(EbbtideError, match=f"{key} in argocd-cmd-params-cm must be"):
            Layout.of(RedisAddress(), Parameters({key: "zip"}))


def login(annotations=None, **data):
    return manifest("v1", "Secret", "shop", "login", annotations=annotations, data=data)


def test_masks_differ_where_values_do():
    wanted, live, absent = masked([login(a="YQ==", b="Yg=="), login(a="YQ==", b="Yw==", c=""), None], ())
    assert (wanted["data"], absent) == ({"a": SHORT, "b": SHORT}, None)
    assert live["data"] == {"a": SHORT, "b": LONG, "c": SHORT}


@pytest.mark.parametrize(
    "notes",
    [
        {LAST_APPLIED: json.dumps(login(password=ENCODED))},
        {LAST_APPLIED: json.dumps({"stringData": {"old": VALUE}, "Data": VALUE})},
        {LAST_APPLIED: json.dumps(login({"token": VALUE}))},
        {LAST_APPLIED: f'{{"data": {{"password": "{ENCODED}"'},
        {LAST_APPLIED: json.dumps([VALUE])},
        {"kapp.k14s.io/original": json.dumps(login(password=ENCODED))},
        {"example.com/copy": f"it is {VALUE}"},
    ],
)
def test_no_annotation_gives_a_value_away(notes):
    secret = login(notes | {"team": "shop-floor", "token": "unrelated"}, password=ENCODED)
    before = json.dumps(secret)
    [shown] = masked([secret], ["token"])
    assert VALUE not in json.dumps(shown) and ENCODED not in json.dumps(shown)
    assert [shown["metadata"]["annotations"][key][:8] for key in ("team", "token")] == ["shop-flo", SHORT]
    assert json.dumps(secret) == before


def container(name, cpu=None, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu} if cpu else {}}, **fields}


SIDECAR = container("proxy", "100m", restartPolicy="Always")
RUNNING = {"name": "proxy", "ready": True, "started": True, "state": {"running": {}}}


@pytest.mark.parametrize(
    ("initial", "main", "reason", "ready"),
    [
        ([], [], "Pending", "0/3"),
        ([RUNNING, {"state": {"running": {}}}], [], "Init:1/2", "1/3"),
        ([RUNNING, {"state": {"terminated": {"exitCode": 3}}}], [], "Init:ExitCode:3", "1/3"),
        ([{"state": {"waiting": {"reason": "ErrImagePull"}}}], [], "Init:ErrImagePull", "0/3"),
        (
            [RUNNING],
            [RUNNING, {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}],
            "CrashLoopBackOff",
            "2/3",
        ),
        ([RUNNING], [{"state": {"terminated": {"reason": "Completed"}}}, RUNNING], "Running", "2/3"),
        ([], [{"state": {"terminated": {"exitCode": 137, "signal": 9}}}], "Signal:9", "0/3"),
    ],
)
def test_what_is_said_of_a_pod(initial, main, reason, ready):
    spec = {"initContainers": [SIDECAR, container("setup")], "containers": [container("a"), container("b")]}
    status = {"phase": "Pending", "initContainerStatuses": initial, "containerStatuses": main}
    said = dict(pod_info({"metadata": {}, "spec": spec, "status": status}))
    assert (said["Status Reason"], said["Containers"]) == (reason, ready)


@pytest.mark.parametrize(("setup", "cpu"), [("200m", 610), ("1", 1110)])
def test_a_pod_asks_for_the_most_that_it_needs_at_once(setup, cpu):
    spec = {"initContainers": [SIDECAR, container("setup", setup)], "containers": [container("a", "0.5")]}
    assert placement_of({"spec": spec | {"overhead": {"cpu": "10m"}}}).requests == (cpu, 0)


def test_a_virtual_service_points_at_its_services():
    routes = [{"route": [{"destination": {"host": host}} for host in ("web", "db.data.svc.cluster.local")]}]
    obj = manifest("networking.istio.io/v1", "VirtualService", "shop", "front", spec={"http": routes})
    targets = node_of(ref_of(obj), obj, None, ())["networkingInfo"]["targetRefs"]
    assert [(each["namespace"], each["name"]) for each in targets] == [("data", "db"), ("shop", "web")]


async def test_only_news_is_written_and_a_redis_that_hangs_is_waited_for_once():
    contents = Contents()
    for key in "abc":
        contents.put(key, {})
    contents.unwritten.clear()
    contents.put("a", {})
    contents.put("b", {"nodes": []})
    contents.delete("c")
    assert list(contents.unwritten) == ["b", "c"]
    contents.release("b", "c")
    assert (list(contents.unwritten), list(contents.values)) == (["c"], ["a"])
    await contents.written(0)
    await contents.written(3600)
    assert len(contents.waiters) == 1


@pytest.mark.parametrize(
    "slip",
    [
        {"apiVersion": "core/v1", "stringData": {"password": "correct-horse"}},
        {"metadata": {"name": "a", "stringData": {"password": "correct-horse"}}},
        {"metadata": {"name": "a", "labels": {"stringData": {"password": "correct-horse"}}}},
        {
            "metadata": {"name": "a", "annotations": {"original": '{"pin":"horse"}'}},
            "stringData": {"pin": "horse"},
        },
    ],
)
def test_a_secret_is_masked_whatever_slip_its_manifest_has(slip):
    target = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}} | slip
    (diff,) = resource_diffs([Managed(ref_of(target), None, target, modified=True)], ())
    assert '"name":"a"' in diff["targetState"] and "horse" not in str(diff)
