"""The plugin and pullRequest generators, on a loopback server that answers as the hosts' docs say."""

import hmac
import json
import math
import ssl

import pytest

from ebbtide.argo.pushes import event_of
from ebbtide.argo.sets.generation import concerns
from ebbtide.argo.sets.generators import apis
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.generators.hosts import address
from ebbtide.sandbox.credentials import write_certificate
from support.apis import api, reply
from support.repositories import config_map
from support.sets import appset, one_loop, secret, sets_fixture  # noqa: F401

TOKEN = "hunter2-token"
GIVEN = [secret("tokens", {"key": f"{TOKEN}\n"}), secret("argocd-secret", {"plugin.token": TOKEN})]
NUMBER = "{{ .number }}"
NOW = 1_700_000_000  # 22:13:20 UTC


def pulls(host, url, options=None, **fields):
    naming = {"project": "team/web"} if host == "gitlab" else {"owner": "Team", "repo": "web"}
    own = {"api": url, "tokenRef": {"secretName": "tokens", "key": "key"}, **naming, **fields}
    return [{"pullRequest": {host: own, **(options or {})}}]


def on_github(number, branch="fix", labels=(), title="A fix"):
    tips = {"head": {"ref": branch, "sha": "0123456789abcdef"}, "base": {"ref": "Release/1.0"}}
    return {
        "number": number,
        "title": title,
        "user": {"login": "dev"},
        "labels": [{"name": n} for n in labels],
        **tips,
    }


def on_gitlab(number):
    branches = {"source_branch": "fix", "target_branch": "main", "sha": "abc", "labels": ["a"]}
    return {"id": 9000 + number, "iid": number, "title": "A fix", "author": {"username": "dev"}, **branches}


def github_pages(numbers):
    def answer(request):
        page, size = int(request.query.get("page", 1)), int(request.query["per_page"])
        more = {"Link": f'<{request.url.update_query(page=page + 1)}>; rel="next"'}
        items = list(map(on_github, numbers[(page - 1) * size : page * size]))
        return reply(items, **(more if page * size < len(numbers) else {}))

    return answer


def plugin(url, **config):
    settings = config_map("plugin", **{"baseUrl": f"{url}/", "token": "$plugin.token"} | config)
    fields = {"configMapRef": {"name": "plugin"}, "input": {"parameters": {"q": [1]}}}
    return [{"plugin": fields}], [*GIVEN, settings]


@one_loop
async def test_a_plugin_is_asked_as_argo_cd_asks_it(sets):
    async with api(lambda _: reply({"output": {"parameters": [{"a": {"b": [True, 2]}}]}})) as server:
        generators, given = plugin(server.url)
        options = {"given": given, "around": {"answers": Answers()}}
        expected = [{"a": {"b": [True, 2]}, "generator": {"input": {"parameters": {"q": [1]}}}}]
        assert await sets.parameters(generators, **options) == expected
        (request,) = server.requests
        assert (request.method, request.path) == ("POST", "/api/v1/getparams.execute")
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        question = {"applicationSetName": "fleet", "input": {"parameters": {"q": [1]}}}
        assert json.loads(server.bodies[0]) == question
        server.answer = lambda _: reply({"output": {"parameters": []}})
        name = "{{a.b.0}} {{a.b.1}}"
        assert await sets.names(generators, name, go=False, max_age=math.inf, **options) == ["true 2"]
        assert await sets.names(generators, **options) == []
        assert await sets.names(generators, given=plugin(server.url, token="$tokens:key")[1]) == []


@one_loop
async def test_a_plugin_that_gives_no_list_is_an_error(sets, monkeypatch):
    monkeypatch.setattr(apis, "LARGEST_REPLY", 2**20)
    deep = b'{"output": {"parameters": [{"a": ' + b"[" * 300 + b"]" * 300 + b"}]}}"
    async with api(None) as server:
        generators, given = plugin(server.url)
        for response, expected in [
            (reply({}), "missing required field `output`"),
            (reply({"output": {}}), "missing required field `parameters`"),
            (reply({"output": {"parameters": None}}), "got `null`"),
            (reply({"output": {"parameters": [TOKEN]}}), "got `str`"),
            (reply(b""), "it is not JSON"),
            (reply(deep), "nested more than 200 levels"),
            (reply({"output": {"parameters": [{"a": 10**400}]}}), "too large"),
            (reply(b" " * 2**21), "larger than 1 MiB"),
            (reply(TOKEN, 403), "status 403; check the credentials"),
            (reply({"output": {"parameters": []}}, 500), "status 500"),
        ]:
            server.answer = lambda _, response=response: response
            message = await sets.error(generators, given=given)
            assert message.startswith("spec.generators[0].plugin: ") and expected in message
            assert TOKEN not in message
        server.requests.clear()
        for config, expected in [
            ({"token": TOKEN}, "must be $KEY of argocd-secret"),
            ({"token": "$absent"}, "the Secret argocd-secret has no absent"),
            ({"token": "$absent:key"}, "there is no Secret absent"),
            ({"baseUrl": ""}, "has no baseUrl"),
            ({"baseUrl": server.url.replace("//", f"//me:{TOKEN}@")}, "cannot hold a login"),
            ({"requestTimeout": "1m"}, "must be a number of seconds"),
        ]:
            message = await sets.error(generators, given=plugin(server.url, **config)[1])
            assert expected in message and TOKEN not in message
        assert not server.requests


@one_loop
async def test_the_parameters_labels_and_filters_of_a_pull_request(sets):
    listed = [
        on_github(1, "Feature/Añadir_Q&A", ["preview", "ui"]),
        on_github(2, "feature/unlabelled"),
        on_github(3, "chore", ["preview"]),
        on_github(4, "chore", ["preview"], title="{{ fail `x` }} Deploy") | {"user": None},
    ]
    filters = [{"branchMatch": "(?i)^feature/", "targetBranchMatch": r"\d$"}, {"titleMatch": "Deploy"}]
    async with api(lambda _: reply(listed)) as server:
        generators = pulls("github", server.url, {"filters": filters}, labels=["preview"])
        first, second = await sets.parameters(generators, given=GIVEN)
        assert await sets.names(generators, "{{number}}{{labels}}", go=False, given=GIVEN) == [
            "1{{labels}}",
            "4{{labels}}",
        ]
        server.answer = lambda _: reply([])
        faulty = pulls("github", server.url, {"filters": [{"titleMatch": "("}]})
        assert "pullRequest.filters[0].titleMatch: " in await sets.error(faulty, given=GIVEN)
    assert first == {
        "number": "1",
        "title": "A fix",
        "author": "dev",
        "labels": ["preview", "ui"],
        "branch": "Feature/Añadir_Q&A",
        "branch_slug": "feature-anadir-qanda",
        "target_branch": "Release/1.0",
        "target_branch_slug": "release-1-0",
        "head_sha": "0123456789abcdef",
        "head_short_sha": "01234567",
        "head_short_sha_7": "0123456",
    }
    assert second["title"] == "{{ fail `x` }} Deploy"
    assert server.requests[0].path_qs == "/api/v3/repos/Team/web/pulls?state=open&per_page=100"


@one_loop
async def test_a_request_that_closes_between_two_pages_hides_no_other(sets):
    numbers = list(range(150))
    pages = github_pages(numbers)

    def closing(request):
        if "page" in request.query and 0 in numbers:
            numbers.remove(0)
        return pages(request)

    async with api(closing) as server:
        found = await sets.names(pulls("github", server.url), NUMBER, given=GIVEN)
    assert found == list(map(str, range(1, 150)))


@one_loop
async def test_gitlab_is_paged_at_the_address_that_was_given(sets, tmp_path):
    def answer(request, total=3):
        if request.query.get("page") == "2":
            return reply([on_gitlab(3)], X_Next_Page="", X_Total=total)
        link = '<https://public.invalid/?page=2>; rel="next"'
        return reply([on_gitlab(1), on_gitlab(2)], X_Next_Page=2, X_Total=total, Link=link)

    certificate, key = write_certificate(tmp_path / "server", "127.0.0.1")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    given = [*GIVEN, config_map("trust", ca=certificate.read_text())]
    async with api(answer, tls) as server:
        fields = {"labels": ["a", "b c"], "pullRequestState": "opened"}
        generators = pulls("gitlab", server.url, caRef={"configMapName": "trust", "key": "ca"}, **fields)
        found = await sets.names(generators, "{{.number}} {{.author}} {{.head_short_sha}}", given=given)
        assert found == ["1 dev abc", "2 dev abc", "3 dev abc"]
        last = server.requests[-1]
        assert last.raw_path.startswith("/api/v4/projects/team%2Fweb/merge_requests?")
        assert dict(last.query) == {"state": "opened", "labels": "a,b c", "per_page": "100", "page": "2"}
        assert last.headers["Authorization"] == f"Bearer {TOKEN}"
        (warning,) = (await sets.generate(pulls("gitlab", server.url, insecure=True), given=given)).warnings
        assert "closed merge requests count too" in warning
        server.answer = lambda request: answer(request, total=4)
        assert "cut short" in await sets.error(generators, given=given)


@one_loop
async def test_no_failure_passes_for_an_empty_list_and_the_token_stays_at_home(sets):
    def second_page(response):
        return lambda request: response if "page" in request.query else github_pages(range(101))(request)

    def endless(request):
        return reply([], Link=f'<{request.url}>; rel="next"')

    async with api(lambda _: reply([])) as elsewhere, api(None) as server:
        lenient = pulls("github", server.url, {"continueOnRepoNotFoundError": True})
        for server.answer, expected in [
            (second_page(reply({}, 404)), "was not found"),
            (second_page(reply({}, 502)), "status 502"),
            (lambda _: reply({"message": "Bad credentials"}, 401), "check the credentials"),
            (lambda _: reply({"message": "ok"}), "Expected `array`"),
            (lambda _: reply(b"<html>"), "it is not JSON"),
            (lambda _: reply(b"", 304), "status 304"),
            (lambda _: reply([], Link=f'<{elsewhere.url}/next>; rel="next"'), "another host"),
            (lambda _: reply([], 307, Location=elsewhere.url), "another host"),
            (lambda _: reply([], 302, Location="/again"), "redirects without end"),
            (endless, "more than 100 pages"),
        ]:
            message = await sets.error(lenient, given=GIVEN)
            assert expected in message and TOKEN not in message
        assert not elsewhere.requests
        server.answer = lambda _: reply({}, 404)
        assert "was not found" in await sets.error(pulls("github", server.url), given=GIVEN)
        generated = await sets.generate(lenient, given=GIVEN)
        assert not generated.applications and "continueOnRepoNotFoundError" in generated.warnings[0]


@one_loop
async def test_a_renamed_repository_is_followed_and_an_unchanged_list_is_not_sent_again(sets):
    def answer(request):
        if request.path != "/repositories/7/pulls":
            return reply({}, 301, Location="/repositories/7/pulls")
        statuses.append(304 if request.headers.get("If-None-Match") == '"v1"' else 200)
        return reply([on_github(5)], statuses[-1], ETag='"v1"')

    statuses, around = [], {"answers": Answers()}
    async with api(answer) as server:
        for max_age in (0, 0, math.inf):
            found = await sets.names(
                pulls("github", server.url), NUMBER, given=GIVEN, around=around, max_age=max_age
            )
            assert found == ["5"]
        other = [secret("tokens", {"key": "another"})]
        await sets.names(pulls("github", server.url), given=other, around=around, max_age=math.inf)
    assert statuses == [200, 304, 200]


@one_loop
@pytest.mark.parametrize(
    ("host", "status", "headers", "pauses"),
    [
        ("github", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": NOW + 900}, [900]),
        ("github", 200, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": NOW + 900}, [900]),
        (
            "github",
            403,
            {"Retry-After": 30, "X-RateLimit-Remaining": 9, "X-RateLimit-Reset": NOW + 900},
            [30],
        ),
        ("github", 403, {}, [60, 120, 240]),
        ("gitlab", 429, {"Retry-After": 7}, [7, 7]),
        ("gitlab", 429, {"RateLimit-Remaining": 0, "RateLimit-Reset": NOW + 40}, [40]),
        ("gitlab", 429, {"Retry-After": 10**12}, [3600]),
    ],
)
async def test_nothing_is_asked_until_a_rate_limit_ends(sets, host, status, headers, pauses):
    now = NOW
    options = {"given": GIVEN, "around": {"answers": Answers(lambda: now)}}
    body = [] if status == 200 else {"message": "You have exceeded a secondary rate limit."}
    async with api(lambda _: reply(body, status, **headers)) as server:
        generators = pulls(host, server.url)
        for count, pause in enumerate(pauses, 1):
            await (sets.names if status == 200 else sets.error)(generators, **options)
            now += pause - 1
            assert "the rate limit is used up until " in await sets.error(generators, **options)
            assert len(server.requests) == count
            now += 1
        server.answer = lambda _: reply([])
        assert await sets.names(generators, **options) == []


@one_loop
async def test_gitlabs_headers_as_its_manual_gives_them(sets):
    now = NOW
    options = {"given": GIVEN, "around": {"answers": Answers(lambda: now)}}
    always = {
        "RateLimit-Limit": 60,
        "RateLimit-Name": "throttle_authenticated_api",
        "RateLimit-Reset": NOW + 40,
    }
    throttled = {"RateLimit-ResetTime": "Tue, 14 Nov 2023 22:14:00 GMT", "Retry-After": 40}
    async with api(lambda _: reply([], **always, RateLimit_Observed=1, RateLimit_Remaining=59)) as server:
        generators = pulls("gitlab", server.url)
        assert [await sets.names(generators, **options) for _ in range(2)] == [[], []]
        server.answer = lambda _: reply(b"Retry later", 429, **always, **throttled, RateLimit_Remaining=0)
        for _ in range(2):
            assert "used up until 22:14:00 UTC" in await sets.error(generators, **options)
        assert len(server.requests) == 3


@one_loop
@pytest.mark.parametrize(
    ("host", "variable", "names_api"),
    [
        ("github", "GITHUB_TOKEN", "GITHUB_API_URL"),
        ("gitlab", "GITLAB_TOKEN", "CI_API_V4_URL"),
        ("gitea", "GITEA_TOKEN", "GITEA_INSTANCE_URL"),
    ],
)
async def test_where_a_token_of_the_environment_goes(sets, monkeypatch, host, variable, names_api):
    async def sent(given=GIVEN, is_controller=True, **fields):
        await sets.names(
            pulls(host, server.url, **fields), given=given, around={"is_controller": is_controller}
        )
        return server.requests.pop().headers.get("Authorization")

    for name in ("GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"):
        monkeypatch.setenv(name, f"of-{name}\n")
    monkeypatch.delenv(names_api, raising=False)
    async with api(lambda _: reply([])) as server:
        assert await sent() == f"Bearer {TOKEN}"
        assert (
            await sent(tokenRef=None)
            == await sent([secret("tokens", {"key": ""})])
            == f"Bearer of-{variable}"
        )
        assert await sent(tokenRef=None, is_controller=False) is None
        monkeypatch.setenv(names_api, f"{server.url}/api")
        assert await sent(tokenRef=None, is_controller=False) == f"Bearer of-{variable}"

        options = {"around": {"is_controller": True}}
        assert "there is no Secret" in await sets.error(pulls(host, server.url), **options)
        allowed = {"applicationsetcontroller.allowed.scm.providers": "https://git.example.com"}
        given = [config_map("argocd-cmd-params-cm", **allowed)]
        assert "letter for letter" in await sets.error(
            pulls(host, server.url, tokenRef=None), given=given, **options
        )
        assert not server.requests


@pytest.mark.parametrize(
    ("provider", "given", "expected"),
    [
        ("github", "", "https://api.github.com"),
        ("github", "https://api.github.com/", "https://api.github.com"),
        ("github", "https://git.example.com/", "https://git.example.com/api/v3"),
        ("github", "https://git.example.com/api/v3/", "https://git.example.com/api/v3"),
        ("gitlab", "", "https://gitlab.com/api/v4"),
        ("gitlab", "https://git.example.com/lab/api/v4", "https://git.example.com/lab/api/v4"),
        ("gitea", "https://git.example.com/ ", "https://git.example.com/api/v1"),
    ],
)
def test_where_an_api_is(provider, given, expected):
    assert address(provider, given) == expected


def test_a_pull_request_event_concerns_the_sets_of_its_repository():
    secrets = {"webhook.github.secret": "hub", "webhook.gitlab.secret": "lab"}
    body = json.dumps({"repository": {"full_name": "team/Web"}}).encode()
    signature = "sha256=" + hmac.digest(b"hub", body, "sha256").hex()
    headers = {"X-GitHub-Event": "pull_request", "X-Hub-Signature-256": signature}
    github = event_of(headers, body, secrets)
    body = json.dumps({"project": {"id": 7, "path_with_namespace": "team/web"}}).encode()
    gitlab = event_of({"X-Gitlab-Event": "Merge Request Hook", "X-Gitlab-Token": "lab"}, body, secrets)
    for generators, expected in [
        (pulls("github", ""), (True, False)),
        (pulls("github", "", repo="other"), (False, False)),
        (pulls("github", "", repo="{{ .repo }}"), (True, False)),
        (pulls("gitlab", ""), (False, True)),
        (pulls("gitlab", "", project="7"), (False, True)),
        ([{"git": {"repoURL": "https://github.com/team/web"}}, {"list": 1}], (False, False)),
    ]:
        assert (concerns(appset(generators), github), concerns(appset(generators), gitlab)) == expected
