"""The scmProvider generator when things go wrong. tests/parity has its results beside Argo CD's."""

import math

import pytest

from ebbtide.argo import parameters as keys
from ebbtide.argo.sets.generation import check
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.silence import FINGERPRINTS
from support.apis import api, reply
from support.forge import TOKEN, Forge, Repo, app_secret, organization
from support.repositories import config_map
from support.sets import appset, one_loop, secret, sets_fixture  # noqa: F401

GIVEN = [secret("tokens", {"key": TOKEN})]
NAME = "{{ .repository }}"
DEPLOYED = {"filters": [{"pathsExist": ["deploy"]}]}
each_host = pytest.mark.parametrize("host", ["github", "gitlab"])


def scan(host, url, options=None, **fields):
    naming = {"github": "organization", "gitlab": "group", "gitea": "owner"}[host]
    own = {"api": url, naming: "team", "tokenRef": {"secretName": "tokens", "key": "key"}, **fields}
    return [{"scmProvider": {host: own, **(options or {})}}]


@one_loop
@each_host
@pytest.mark.parametrize("status", [401, 403, 502])
async def test_a_failure_of_any_one_request_fails_the_pass(sets, host, status):
    forge = Forge(organization()[:2])
    async with api(forge) as server:
        generators = scan(host, server.url, DEPLOYED, allBranches=True)
        assert await sets.names(generators, NAME, given=GIVEN) == ["web", "Api.v2", "Api.v2"]
        for failing in range(1, len(server.requests) + 1):
            server.requests.clear()
            server.answer = lambda request, n=failing: (
                reply({"message": TOKEN}, status) if len(server.requests) == n else forge(request)
            )
            message = await sets.error(generators, given=GIVEN)
            assert f"status {status}" in message and TOKEN not in message


@one_loop
@each_host
async def test_a_repository_that_cannot_be_read_does_not_lack_a_path(sets, host):
    def answer(request):
        return forge(request) if len(server.requests) <= 2 else reply({}, 404)

    forge = Forge(organization()[:1])
    async with api(answer) as server:
        assert "was not found" in await sets.error(scan(host, server.url, DEPLOYED), given=GIVEN)


@one_loop
@each_host
async def test_a_repository_that_gives_no_branch_any_more_has_fallen_silent(sets, host):
    async def silences():
        return (await sets.generate(generators, given=GIVEN)).silences

    forge = Forge(organization()[:4])
    async with api(forge) as server:
        generators = scan(host, server.url)
        known = appset(generators)
        known["metadata"]["annotations"] = {FINGERPRINTS: (await silences()).recorded(known, judged=True)}
        del forge.repos[2]
        assert not (await silences()).are_new_to(known)
        forge.repos[0].branches = {}
        assert (await silences()).are_new_to(known)
        assert (await silences()).places[-1].lower() == "spec.generators[0].scmprovider for team/web"
        forge.repos.clear()
        assert (await silences()).are_new_to(known)


@one_loop
async def test_an_old_gitlabs_empty_list_is_no_folder(sets):
    async with api(Forge(organization(), old_gitlab=True)) as server:
        assert await sets.names(scan("gitlab", server.url, DEPLOYED), NAME, given=GIVEN) == ["web", "Api.v2"]


@one_loop
async def test_a_scan_asks_no_more_than_it_must(sets):
    def answer(request):
        statuses.append((response := forge(request)).status)
        return response

    forge, statuses = Forge(organization()), []
    options = {"given": GIVEN, "around": {"answers": Answers()}}
    async with api(answer) as server:
        generators = scan(
            "github", server.url, {"filters": [{"repositoryMatch": "w", "pathsExist": ["./deploy/"]}]}
        )
        for max_age in (0, math.inf, 0):
            assert await sets.names(generators, NAME, max_age=max_age, **options) == ["web"]
    assert statuses == [200] * 3 + [304] * 3


@one_loop
async def test_a_scan_waits_out_a_short_rate_limit_and_fails_at_a_long_one(sets):
    async def sleep(seconds):
        pauses.append(seconds)

    def answer(request):
        return forge(request) if len(server.requests) % 3 else reply(b"Retry later", 429, Retry_After=wait)

    forge, pauses, wait = Forge([Repo(f"r{n}") for n in range(5)]), [], 60
    options = {"given": GIVEN, "around": {"answers": Answers(lambda: sum(pauses), sleep)}}
    async with api(answer) as server:
        assert len(await sets.names(scan("gitlab", server.url), **options)) == 5
        assert pauses == [60, 60]
        server.answer = lambda _: reply(b"Retry later", 429, Retry_After=wait)
        assert "the rate limit is used up" in await sets.error(scan("gitlab", server.url), **options)
        wait = 900
        assert "the rate limit is used up" in await sets.error(scan("gitlab", server.url), **options)
        assert max(pauses) == 60


@one_loop
async def test_a_list_that_is_partial_or_leads_elsewhere_is_an_error(sets):
    async with api(lambda _: reply([])) as elsewhere, api(None) as server:
        for host, server.answer, words in [
            ("github", lambda _: reply([], X_GitHub_SSO="partial-results; organizations=1"), "partial"),
            ("github", lambda _: reply([], Link=f'<{elsewhere.url}>; rel="next"'), "another host"),
            ("gitlab", lambda _: reply([], X_Total=3), "cut short"),
            ("gitea", lambda _: reply([], 307, Location=elsewhere.url), "another host"),
            ("gitea", lambda _: reply(None), "Expected `array`"),
        ]:
            assert words in await sets.error(scan(host, server.url), given=GIVEN)
    assert not elsewhere.requests


@one_loop
@pytest.mark.parametrize("host", ["github", "gitlab", "gitea"])
async def test_the_switches_hold_before_any_request(sets, host):
    async with api(lambda _: reply([])) as server:
        for key, value in {
            keys.SCM_ENABLED: "false",
            keys.SCM_ALLOWED: "x",
            keys.STRICT_TOKENS: "true",
        }.items():
            given = [*GIVEN, config_map(keys.PARAMETERS, **{key: value})]
            assert key in await sets.error(scan(host, server.url), given=given)
        as_tenant = {"given": GIVEN, "around": {"namespace": "another"}}
        assert keys.SCM_ALLOWED in await sets.error(scan(host, server.url), **as_tenant)
    assert not server.requests


@one_loop
async def test_a_github_app_stays_with_its_host_and_its_namespace(sets):
    async with api(Forge(organization())) as server, api(None) as elsewhere:
        given, around = [app_secret("app", githubAppEnterpriseBaseUrl=server.url)], {"answers": Answers()}
        own = scan("github", "", tokenRef=None, appSecretName="app")
        pulls = [{"pullRequest": {"github": {"owner": "team", "repo": "web", "appSecretName": "app"}}}]
        for _ in range(2):
            assert len(await sets.names(own, given=given, around=around)) == 3
        assert [each.method for each in server.requests].count("POST") == 1
        assert await sets.names(pulls, given=given) == []

        server.requests.clear()
        assert "another host" in await sets.error(
            scan("github", elsewhere.url, appSecretName="app"), given=given
        )
        public = [app_secret("app", url="https://example.com/team")]
        assert "another host" in await sets.error(
            scan("github", elsewhere.url, appSecretName="app"), given=public
        )
        assert "use a tokenRef" in await sets.error(own, given=given, around={"namespace": "another"})
        for fields, words in [
            ({"githubAppPrivateKey": TOKEN}, "not an RSA key"),
            ({"githubAppID": ""}, "needs a number"),
            ({"githubAppInstallationID": "../x"}, "must be a number"),
        ]:
            message = await sets.error(
                own, given=[app_secret("app", githubAppEnterpriseBaseUrl=server.url, **fields)]
            )
            assert words in message and TOKEN not in message
    assert not server.requests and not elsewhere.requests


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("{}", "github, gitlab or gitea is required"),
        ("{gitea: {owner: a}}", "gitea.api is required"),
        ("{gitlab: {group: ' '}}", "gitlab.group is required"),
        ("{github: {organization: a, allbranches: true}}", "allBranches"),
        ("{github: {organization: a}, cloneProtocol: git}", "must be ssh or https"),
        ("{github: {organization: a}, filters: [pathsExist: [../b]]}", "filters[0].pathsExist"),
        *(
            (f"{{{name}: {{}}}}", f"{name} is not supported")
            for name in ("bitbucket", "azureDevOps", "awsCodeCommit")
        ),
    ],
)
def test_faulty_fields(fields, words):
    (problem,), _ = check(appset(f"[scmProvider: {fields}]"))
    assert words in problem
