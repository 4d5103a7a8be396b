"""The controller's listener, metrics and log."""

import io
import json
import logging
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ebbtide.controller import logs
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.serving import LARGEST_PUSH, serving
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError, InputError

SERVER = "https://kubernetes.default.svc"
SHOP = {"namespace": "argocd", "name": "shop", "project": "retail"}


def application(name="shop", **more):
    spec = {
        "project": "retail",
        "source": {"repoURL": "https://bot:hunter2@git.example.com/Team/Shop.git"},
        "destination": {"server": SERVER, "namespace": "shop"},
        "syncPolicy": {"automated": {}},
    }
    return {"metadata": {"namespace": "argocd", "name": name}, "spec": spec, **more}


def samples(metrics, name):
    families = text_string_to_metric_families(metrics.render().decode())
    return [(each.labels, each.value) for family in families for each in family.samples if each.name == name]


async def accept(headers, body):
    return 200


def listener(address="0", ready=lambda: True, on_push=accept):
    return serving(address, Metrics(lambda: [application()]), ready, on_push)


async def test_probes_and_metrics_are_served_on_loopback():
    ready = []
    async with listener(ready=lambda: bool(ready)) as url, aiohttp.ClientSession(url) as session:
        assert url.startswith("http://127.0.0.1:")
        assert (await session.get("/healthz")).status == 200
        assert (await session.get("/readyz")).status == 503
        ready.append(True)
        assert (await session.get("/readyz")).status == 200
        assert "argocd_app_info{" in await (await session.get("/metrics")).text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))


async def test_a_push_arrives_as_sent_unless_it_is_too_large():
    pushes = []

    async def on_push(headers, body):
        pushes.append((headers.get("x-github-event"), body))
        return 401

    async with listener(on_push=on_push) as url, aiohttp.ClientSession(url) as session:
        assert (
            await session.post("/api/webhook", data=b"\xff{}", headers={"X-GitHub-Event": "push"})
        ).status == 401
        assert (await session.post("/api/webhook", data=io.BytesIO(bytes(LARGEST_PUSH + 1)))).status == 413
        assert (await session.get("/api/webhook")).status == 405
    assert pushes == [("push", b"\xff{}")]


async def test_a_taken_port_is_named():
    async with listener(" :0 ") as url:
        address = url.removeprefix("http://")
        with pytest.raises(EbbtideError, match=f"cannot listen on {address}: Address already in use"):
            async with listener(address):
                pass


@pytest.mark.parametrize("address", ["", "localhost", "65536", "-1", "a..b:1", "http://localhost:1", "::1:0"])
async def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="give PORT"):
        async with listener(address):
            pass


def test_applications_are_read_at_each_scrape():
    current = [application()]
    metrics = Metrics(lambda: current)
    info = SHOP | {
        "autosync_enabled": "true",
        "repo": "https://git.example.com/team/shop",
        "dest_server": SERVER,
        "dest_namespace": "shop",
        "sync_status": "Unknown",
        "health_status": "Unknown",
        "operation": "",
    }
    assert samples(metrics, "argocd_app_info") == [(info, 1)]
    status = {"sync": {"status": "Synced"}, "conditions": [{"type": "SyncError"}] * 2}
    current[0] = application(operation={"sync": {}}, status=status)
    current[0]["spec"]["syncPolicy"]["automated"]["enabled"] = False
    info |= {"autosync_enabled": "false", "sync_status": "Synced", "operation": "sync"}
    assert samples(metrics, "argocd_app_info") == [(info, 1)]
    assert samples(metrics, "argocd_app_condition") == [(SHOP | {"condition": "SyncError"}, 2)]
    current[0] |= {"spec": "nonsense", "status": []}
    assert len(samples(metrics, "argocd_app_info")) == 1


def test_forgetting_an_application_drops_its_series_alone():
    metrics = Metrics(list)
    for name in ("shop", "shop", "blog"):
        metrics.synced(application(name), "Succeeded", False, 1.5)
        metrics.withheld(application(name), 3)
    metrics.forget(application("blog"))
    labels = SHOP | {"dest_server": SERVER}
    assert samples(metrics, "argocd_app_sync_total") == [
        (labels | {"phase": "Succeeded", "dry_run": "false"}, 2)
    ]
    assert samples(metrics, "argocd_app_sync_duration_seconds_total") == [(labels, 3)]
    assert samples(metrics, "ebbtide_app_withheld_objects") == [(SHOP, 3)]


def test_a_cluster_has_one_series_whatever_befalls_it():
    metrics = Metrics(list)
    metrics.cluster(SERVER, True, "v1.33.0")
    metrics.cluster(SERVER, True, "v1.34.0")
    metrics.cluster(SERVER, False)
    metrics.cluster_event(SERVER, kinds.DEPLOYMENT)
    metrics.reconciled(application(), 0.5)
    assert samples(metrics, "argocd_cluster_connection_status") == [
        ({"server": SERVER, "k8s_version": "v1.34.0"}, 0)
    ]
    assert samples(metrics, "argocd_cluster_events_total") == [
        ({"server": SERVER, "group": "apps", "kind": "Deployment"}, 1)
    ]
    assert samples(metrics, "argocd_app_reconcile_sum") == [
        ({"namespace": "argocd", "dest_server": SERVER}, 0.5)
    ]


@pytest.mark.parametrize(
    "start", ["https://hunter2@", "https://a:hunter2@", "https://a:hun/t@er2@", "https://"]
)
def test_no_credential_reaches_a_label(start):
    metrics = Metrics(list)
    metrics.git_request(f"{start}example.com/a.git?token=hunter2", "fetch", 1)
    labels = {"repo": "https://example.com/a.git", "request_type": "fetch"}
    assert samples(metrics, "argocd_git_request_total") == [(labels, 1)]
    assert b"hunter2" not in metrics.render()


@pytest.fixture
def log():
    yield logging.getLogger("ebbtide.controller")
    for logger in map(logging.getLogger, ("ebbtide", "aiohttp", "asyncio")):
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


def test_the_json_log_has_one_object_a_line(log, capsys):
    logs.configure("text", "debug")
    logs.configure("json", " Info ")
    log.debug("hidden")
    log.warning("two\nlines of %s", "text", extra={"app": "argocd/shop"})
    log.error("failed", exc_info=ValueError("why"))
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert first.pop("time").endswith("Z")
    assert first == {"level": "warning", "message": "two\nlines of text", "app": "argocd/shop"}
    assert "ValueError: why" in second["exception"]


def test_the_text_log_cannot_be_forged(log, capsys):
    logs.configure("text", "info")
    log.info("a\nb\x1b[2J", extra={"app": "shop", "why": "x y"})
    assert capsys.readouterr().err.endswith('Z info    a\\nb\\x1b[2J app=shop why="x y"\n')
    with pytest.raises(InputError, match="'loud'"):
        logs.configure("text", "loud")
