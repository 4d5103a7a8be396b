"""What a real API server cannot be made to do on cue, played by a scripted server on loopback."""

import asyncio
import json
import socket
import ssl
import tempfile
import time
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import pytest
from aiohttp import web

from ebbtide.kube import Changed, Client, Credentials, ExecPlugin, Listed, Timing, Unreachable
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, ClusterError, InputError
from ebbtide.model.kinds import CONFIG_MAP
from ebbtide.sandbox.credentials import write_certificate

MAPS = Resource(CONFIG_MAP, "v1", "configmaps", namespaced=True)
BODY = {"metadata": {"namespace": "shop", "name": "a"}}
QUICK = Timing(first_pause=0.002, longest_pause=0.01)


def ok(body=BODY, **options):
    return web.json_response(body, **options)


def failure(code, message="no", **headers):
    return ok({"kind": "Status", "code": code, "message": message}, status=code, headers=headers)


def page(*names, **metadata):
    items = [{"metadata": {"name": name}} for name in names]
    return ok({"kind": "ConfigMapList", "metadata": metadata, "items": items or None})


def lines(*events):
    return web.Response(text="".join(json.dumps({"type": t, "object": obj}) + "\n" for t, obj in events))


async def hang_up(request):
    request.transport.abort()
    return ok()


async def silence(_):
    await asyncio.Event().wait()


class Script:
    """Gives its replies in turn. A reply that is a function is called, and the last one may be reused."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.seen = []

    async def __call__(self, request):
        self.seen.append(request)
        reusable = len(self.replies) == 1 and callable(self.replies[0])
        reply = self.replies[0] if reusable else self.replies.pop(0)
        reply = reply(request) if callable(reply) else reply
        return await reply if asyncio.iscoroutine(reply) else reply


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def serve(*replies, tls=None, prefix="", timing=QUICK, **credentials):
            script = Script(replies)
            runner = web.ServerRunner(web.Server(script, handler_cancellation=True), shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            server = f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}{prefix}"
            client = Client(Credentials(server, **credentials), timing=timing)
            return await stack.enter_async_context(client), script.seen

        yield serve


async def test_throttling_is_obeyed_for_any_verb_ten_times(serve):
    now = {"Retry-After": "0"}
    client, seen = await serve(failure(429, **now), failure(503, **now), failure(429), ok())
    assert (await client.create(MAPS, BODY))["kind"] == "ConfigMap"
    assert len(seen) == 4

    client, seen = await serve(lambda _: failure(429, **now))
    with pytest.raises(ApiError) as raised:
        await client.create(MAPS, BODY)
    assert (raised.value.code, len(seen)) == (429, 11)


async def test_the_pause_is_as_long_as_the_server_asks(serve):
    client, _ = await serve(failure(429, **{"Retry-After": "1"}), ok())
    began = time.monotonic()
    assert await client.get(MAPS, "shop", "a")
    assert time.monotonic() - began > 0.99


@pytest.mark.parametrize(
    ("code", "message", "retried"),
    [
        (502, "bad gateway", True),
        (503, "unavailable", True),
        (504, "timeout", True),
        (500, "etcdserver: request timed out", True),
        (500, "Internal error occurred: etcdserver: leader changed", True),
        (500, "etcdserver: request is too large", False),
        (500, 'failed to create typed patch object: "etcdserver: leader changed"', False),
        (500, 'Internal error occurred: failed calling webhook "a": connection refused', False),
        (503, 'admission webhook "a" denied the request', False),
        (409, "conflict", False),
    ],
)
async def test_only_passing_failures_are_retried(serve, code, message, retried):
    client, seen = await serve(failure(code, message), ok())
    (result,) = await asyncio.gather(client.apply(MAPS, BODY, manager="m"), return_exceptions=True)
    assert (len(seen), isinstance(result, ApiError)) == ((2, False) if retried else (1, True))


async def test_retries_come_to_an_end(serve):
    client, seen = await serve(
        lambda _: web.Response(status=503, text="<html>down</html>"), timing=replace(QUICK, hiccup=0.05)
    )
    with pytest.raises(ApiError, match=r"answered 503 ServiceUnavailable$"):
        await client.get(MAPS, "shop", "a")
    assert len(seen) > 1


@pytest.mark.parametrize("trouble", [hang_up, lambda _: failure(504)])
@pytest.mark.parametrize(
    ("call", "repeated"),
    [
        (lambda client: client.apply(MAPS, BODY, manager="m"), True),
        (lambda client: client.patch(MAPS, "shop", "a", {}), True),
        (lambda client: client.delete(MAPS, "shop", "a", uid="1"), True),
        (lambda client: client.delete(MAPS, "shop", "a", successor_too=True), True),
        (lambda client: client.request("POST", "/apis/authorization.k8s.io/v1/reviews", body={}), True),
        (lambda client: client.create(MAPS, BODY), True),
        (lambda client: client.create(MAPS, {"metadata": {"namespace": "shop", "generateName": "a"}}), False),
        (lambda client: client.patch(MAPS, "shop", "a", []), False),
        (lambda client: client.delete(MAPS, "shop", "a"), False),
    ],
)
async def test_a_write_that_may_have_happened_is_repeated_only_if_harmless(serve, trouble, call, repeated):
    client, seen = await serve(ok(), trouble, trouble, ok())
    await client.get(MAPS, "shop", "a")
    (result,) = await asyncio.gather(call(client), return_exceptions=True)
    assert (len(seen), isinstance(result, ClusterError)) == ((4, False) if repeated else (2, True))


async def test_a_cluster_that_never_answered_fails_the_whole_queue_at_once(serve):
    client, seen = await serve(silence, timing=replace(QUICK, first_answer=0.3))
    results = await asyncio.gather(*(client.version() for _ in range(500)), return_exceptions=True)
    assert all(isinstance(result, Unreachable) and client.server in str(result) for result in results)
    assert len(seen) <= 32


async def test_a_closed_port_is_explained():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with Client(Credentials(f"127.0.0.1:{unused.getsockname()[1]}", source="my.yaml")) as client:
            with pytest.raises(Unreachable, match=r"cannot reach https://.*connection refused.*my\.yaml"):
                await client.discover()


async def test_32_requests_fly_at_once_beside_any_number_of_watches(serve):
    flying, peak, full = 0, 0, asyncio.Event()

    async def answer(request):
        nonlocal flying, peak
        if "watch" in request.query:
            await silence(request)
        if "limit" in request.query:
            return page(resourceVersion="1")
        flying += 1
        peak = max(peak, flying)
        if flying == 32:
            full.set()
        await full.wait()
        await asyncio.sleep(0.7)
        flying -= 1
        return ok()

    async def follow():
        async for _ in client.watch(MAPS):
            pass

    # The last requests queue for longer than their time-out.
    client, seen = await serve(answer, timing=replace(QUICK, answer=4.5))
    watches = [asyncio.create_task(follow()) for _ in range(40)]
    while len(seen) < 80:
        await asyncio.sleep(0.01)
    await asyncio.gather(*(client.create(MAPS, BODY) for _ in range(32 * 8)))
    for watch in watches:
        watch.cancel()
    assert peak == 32


async def test_names_stay_text_under_a_path_prefix(serve):
    client, seen = await serve(ok(), prefix="/k8s/clusters/c-1/")
    await client.get(MAPS, "shop", "a:b?c#d %2F")
    assert seen[0].raw_path == "/k8s/clusters/c-1/api/v1/namespaces/shop/configmaps/a%3Ab%3Fc%23d%20%252F"
    for namespace, name in [
        ("shop", ""),
        ("shop", "."),
        ("shop", ".."),
        ("shop", "a/b"),
        ("", "a"),
        ("..", "a"),
    ]:
        with pytest.raises(InputError):
            await client.delete(MAPS, namespace, name)
    assert len(seen) == 1


async def test_a_redirect_is_not_followed(serve):
    elsewhere, seen_elsewhere = await serve(ok())
    client, _ = await serve(web.Response(status=307, headers={"Location": elsewhere.server}), token="t")
    with pytest.raises(ClusterError, match="redirects elsewhere"):
        await client.version()
    assert not seen_elsewhere


@pytest.mark.parametrize("reply", [lambda _: web.Response(text="<html>"), lambda _: ok({"hello": 1})])
async def test_another_kind_of_server_does_not_pass_for_an_empty_cluster(serve, reply):
    client, _ = await serve(reply)
    for call in (client.discover, client.version, lambda: client.list(MAPS)):
        with pytest.raises(ClusterError, match="did not answer as a Kubernetes API server"):
            await call()


async def test_an_object_too_deep_to_decode_is_explained(serve):
    page = b'{"items": [{"data": ' + b"[" * 5000
    client, _ = await serve(lambda _: web.Response(body=page, content_type="application/json"))
    with pytest.raises(ClusterError, match="configmaps is nested too deeply"):
        await client.list(MAPS, "shop")


async def test_a_list_starts_again_when_its_token_expires(serve):
    client, seen = await serve(page("old", **{"continue": "t"}), failure(410), page("a", "b"), page())
    assert [obj["metadata"]["name"] for obj in await client.list(MAPS)] == ["a", "b"]
    assert [dict(r.query) for r in seen] == [{"limit": "500"}, {"limit": "500", "continue": "t"}, {}]
    assert await client.list(MAPS) == []


async def test_a_watch_resumes_from_a_bookmark_through_a_restart(serve):
    client, seen = await serve(
        page(resourceVersion="1"),
        lines(("BOOKMARK", {"metadata": {"resourceVersion": "5"}})),
        web.Response(text='{"type": "ADDED", "obj'),
        failure(503),
        failure(403),
        lines(("ADDED", {"metadata": {"resourceVersion": "6"}})),
        lines(("ERROR", {"code": 504, "message": "Too large resource version: 6, current: 2"})),
        page("a", resourceVersion="2"),
    )
    async with aclosing(client.watch(MAPS)) as watch:
        assert [type(await anext(watch)) for _ in range(3)] == [Listed, Changed, Listed]
    assert [r.query.get("resourceVersion") for r in seen] == [None, "1", "5", "5", "5", "5", "6", None]


@pytest.mark.parametrize("verb", ["get", "create"])
async def test_closing_ends_a_request_with_a_cluster_error_however_far_it_has_got(serve, verb):
    async def half_an_answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await silence(request)

    for turns in range(30):
        client, _ = await serve(half_an_answer, timing=replace(QUICK, answer=600, first_answer=600))
        request = asyncio.create_task(
            client.get(MAPS, "shop", "a") if verb == "get" else client.create(MAPS, BODY)
        )
        for _ in range(turns):
            await asyncio.sleep(0)
        await client.close()
        with pytest.raises(ClusterError):
            await asyncio.wait_for(request, 60)


async def test_a_watch_that_keeps_failing_says_so_once(serve):
    client, seen = await serve(
        page(resourceVersion="1"), lambda _: failure(503, "down"), timing=replace(QUICK, outage=0.05)
    )
    warnings = []
    client.on_warning = warnings.append
    watch = client.watch(MAPS)
    await anext(watch)
    waiting = asyncio.create_task(anext(watch))
    while not warnings or len(seen) < 30:
        await asyncio.sleep(0.02)
    waiting.cancel()
    assert warnings == ["still trying to watch configmaps: down"]


async def test_basic_authentication_and_kubeconfig_notes(serve):
    client, seen = await serve(lambda _: ok(), username="ann", password="pw", notes=["odd field"])
    warnings = []
    client.on_warning = warnings.append
    await client.get(MAPS, "shop", "a")
    await client.get(MAPS, "shop", "a")
    assert (seen[0].headers["Authorization"], warnings) == ("Basic YW5uOnB3", ["odd field"])


async def test_a_token_file_is_read_again_and_its_last_token_outlives_it(serve, tmp_path):
    file = tmp_path / "token"
    client, seen = await serve(lambda _: ok(), token_file=str(file), timing=replace(QUICK, token_file=0))
    with pytest.raises(ClusterError, match="cannot read the token file"):
        await client.get(MAPS, "shop", "a")
    for content in ("one\n", "two\r\n", ""):
        file.write_text(content)
        await client.get(MAPS, "shop", "a")
    assert [r.headers["Authorization"] for r in seen] == ["Bearer one", "Bearer two", "Bearer two"]


def printing(status, version="v1", before=""):
    reply = {
        "apiVersion": f"client.authentication.k8s.io/{version}",
        "kind": "ExecCredential",
        "status": status,
    }
    return ExecPlugin("sh", ["-c", f'{before}\nprintf %s "$REPLY"'], {"REPLY": json.dumps(reply)})


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ({"plugin": ExecPlugin("./not-installed", install_hint="brew it")}, "was not found; brew it"),
        ({"plugin": ExecPlugin("true", interactive_mode="Always")}, "needs a terminal"),
        ({"plugin": ExecPlugin("echo", ["hunter2"])}, "did not print an ExecCredential"),
        ({"plugin": ExecPlugin("sh", ["-c", "sleep 2; true"])}, "did not finish"),
        ({"plugin": printing({"token": "hunter2"}, "v1beta1")}, "answered in .*v1beta1"),
        ({"plugin": printing({"clientKeyData": "hunter2"})}, "must give a token"),
        ({"plugin": printing({"token": "hunter2", "expirationTimestamp": "soon"})}, "RFC 3339"),
        ({"token": "hunter2\nX-Other: 1"}, "has a line break"),
        ({"certificate": b"hunter2", "key": b"hunter2" * 100_000}, "must be PEM"),
        ({"ca": b"hunter2"}, "is not a PEM certificate"),
    ],
)
async def test_bad_credentials_are_explained_and_not_shown(serve, credentials, message):
    client, seen = await serve(
        timing=replace(QUICK, plugin=0.2 if message == "did not finish" else 60), **credentials
    )
    with pytest.raises(ClusterError, match=message) as raised:
        await client.version()
    assert "hunter2" not in str(raised.value)
    assert not seen


async def test_a_failing_plugin_runs_once_for_a_whole_queue(serve, tmp_path):
    client, _ = await serve(plugin=printing({}, before=f"echo run >> {tmp_path}/runs; exit 3"))
    results = await asyncio.gather(*(client.version() for _ in range(100)), return_exceptions=True)
    assert all("exit code 3" in str(result) for result in results)
    assert (tmp_path / "runs").read_text() == "run\n"


async def test_a_failing_plugin_is_quoted_without_its_secrets(serve, capsys):
    said = "\\033[31mSSO session expired\\n for $CLIENT_SECRET $1 $3"
    script = f'echo hunter2; printf "{said}" >&2; sleep 1 >&- & exit 1'
    arguments = ["-c", script, "login", "--client-secret=hunter3", "--password", "hunter4"]
    client, _ = await serve(plugin=ExecPlugin("sh", arguments, {"CLIENT_SECRET": "hunter5"}))
    with pytest.raises(Unreachable) as raised:
        await client.version()
    assert str(raised.value).endswith("exit code 1: SSO session expired for *** --client-secret=*** ***")
    assert "SSO session expired" in capsys.readouterr().err


def failing_on(runs, tmp_path):
    """A plugin whose token has always expired, so that it runs for each request."""
    log = tmp_path / "runs"
    before = f"echo >> {log}; case $(($(wc -l < {log}))) in {runs}) echo down >&2; exit 1; esac"
    return printing({"token": "t", "expirationTimestamp": "2001-01-01T00:00:00Z"}, before=before)


async def test_a_plugin_that_fails_for_a_while_is_tried_again(serve, tmp_path):
    client, seen = await serve(ok(), ok(), plugin=failing_on("1|3|4", tmp_path))
    with pytest.raises(Unreachable, match="down"):
        await client.get(MAPS, "shop", "a")
    await asyncio.sleep(QUICK.longest_pause)
    assert await client.get(MAPS, "shop", "a") == await client.get(MAPS, "shop", "a")
    assert len(seen) == 2


async def test_a_watch_outlasts_a_failing_plugin(serve, tmp_path):
    client, _ = await serve(page(), lines(("ADDED", BODY)), plugin=failing_on("2|3", tmp_path))
    async with aclosing(client.watch(MAPS)) as events:
        assert [type(await anext(events)) for _ in range(2)] == [Listed, Changed]


async def test_only_the_verbs_of_discovery_are_tried(serve):
    client, seen = await serve(page("a"))
    with pytest.raises(ApiError, match="cannot list ConfigMap"):
        await client.list(replace(MAPS, verbs=frozenset({"create", "get"})))
    async with aclosing(client.watch(replace(MAPS, verbs=frozenset({"get", "list"})))) as events:
        assert isinstance(await anext(events), Listed)
        with pytest.raises(ApiError, match="cannot watch ConfigMap"):
            await anext(events)
    assert len(seen) == 1


@pytest.mark.parametrize("order", [1, -1])
async def test_of_two_resources_of_one_kind_the_one_that_can_be_listed_counts(serve, order):
    verbs = {"processedtemplates": ["create"], "templates": ["create", "delete", "get", "list"]}
    resources = [
        {"resource": name, "responseKind": {"kind": "Template"}, "verbs": verbs[name]} for name in verbs
    ]
    group = {
        "metadata": {"name": "example.com"},
        "versions": [{"version": "v1", "resources": resources[::order]}],
    }
    client, _ = await serve(lambda _: ok({"kind": "APIGroupDiscoveryList", "items": [group]}))
    assert [each.plural for each in (await client.discover()).preferred()] == ["templates"]


@pytest.mark.parametrize(("expiry", "runs"), [("2001-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1)])
async def test_a_plugin_runs_again_when_its_token_expires(serve, tmp_path, expiry, runs):
    plugin = printing({"token": "t", "expirationTimestamp": expiry}, before=f"echo run >> {tmp_path}/runs")
    client, _ = await serve(ok(), ok(), plugin=plugin)
    await client.get(MAPS, "shop", "a")
    await client.get(MAPS, "shop", "a")
    assert (tmp_path / "runs").read_text() == "run\n" * runs


@pytest.fixture
def server_tls(tmp_path):
    certificate, key = write_certificate(tmp_path / "server", "api.example")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate.read_bytes()


async def test_the_server_must_prove_its_name(serve, server_tls):
    tls, ca = server_tls
    for trusting in ({"ca": ca, "tls_server_name": "api.example"}, {"insecure": True}):
        client, _ = await serve(ok(), tls=tls, **trusting)
        assert await client.get(MAPS, "shop", "a")
    for doubting in ({"ca": ca}, {"tls_server_name": "api.example"}):
        client, _ = await serve(ok(), tls=tls, **doubting)
        with pytest.raises(ClusterError, match="is not trusted"):
            await client.version()


@pytest.mark.parametrize("from_plugin", [False, True])
async def test_a_client_certificate_is_presented(serve, server_tls, tmp_path, monkeypatch, from_plugin):
    tls, _ = server_tls
    certificate, key = write_certificate(tmp_path / "client", "ann.example")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(certificate)
    given = {"certificate": certificate.read_bytes(), "key": key.read_bytes()}
    if from_plugin:
        status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
        given = {"plugin": printing(status)}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))  # No temporary file can be made.
    client, _ = await serve(
        lambda request: ok(request.get_extra_info("peercert")), tls=tls, insecure=True, **given
    )
    assert (await client.request("GET", "/"))["subjectAltName"] == [["DNS", "ann.example"]]


async def test_tls_that_cannot_work_is_told_from_an_outage(serve, server_tls):
    plain, _ = await serve(ok())
    async with Client(Credentials(plain.server.replace("http", "https"), insecure=True)) as client:
        with pytest.raises(ClusterError, match=r"TLS with .* failed"):
            await client.version()
