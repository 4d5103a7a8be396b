"""scmProvider and Gitea's pull requests beside Argo CD's, on the real Gitea and on stand-ins."""

import asyncio

import pytest
import pytest_asyncio

from ebbtide.argo.pushes import PullChange, Push, event_of
from ebbtide.argo.sets.offline import surroundings_from
from parity.test_generators import REFUSED, Bench, counted, shown
from support.apis import api, reply
from support.forge import TOKEN, Forge, Repo, app_secret, organization
from support.gitea import DEFAULT_PAGE, LARGEST_PAGE, running_gitea
from support.sets import one_loop, secret
from support.waiting import wait_until

NAMES = "organization repository url branch branchNormalized sha short_sha short_sha_7 labels values.v"
EVERYTHING = " ".join(f"{{{{ .{name} }}}}" for name in (*NAMES.split(), "repository_id")) + "{{ len . }}"
FILTERS = [
    [{"repositoryMatch": "(?i)^a"}, {"labelMatch": "^pro"}],
    [{"repositoryMatch": "e", "labelMatch": ""}],
    [{"pathsExist": ["deploy/"]}],
    [{"pathsExist": ["deploy/app.yaml"], "pathsDoNotExist": ["skip"]}, {"branchMatch": "^fix/"}],
    [{"pathsExist": ["a b/c#d"], "labelMatch": "go"}],
    [{"repositoryMatch": "web"}, {"branchMatch": "^(main|next)$"}, {}],
    [{"repositoryMatch": "docs", "branchMatch": "."}, {"repositoryMatch": "web", "pathsExist": ["README"]}],
]


def token(name):
    return {"tokenRef": {"secretName": "scm", "key": name}}


HOSTS = {
    "github": {"api": "API", "organization": "team", **token("forge")},
    "gitlab": {"api": "API", "group": "team", **token("forge")},
    "gitea": {"api": "GITEA", "owner": "team", **token("root")},
}
each_host = pytest.mark.parametrize(
    "host", ["github", "gitlab", pytest.param("gitea", marks=pytest.mark.thorough)]
)


def scan(host, options=None, show=EVERYTHING, **fields):
    generator = {host: HOSTS[host] | fields, "values": {"v": "{{ .repository }}"}, **(options or {})}
    return {"generators": [{"scmProvider": generator}], "show": show}


@pytest.fixture(scope="module")
def gitea(request, tmp_path_factory):
    """With the stand-ins' repositories. None unless the thorough tests run."""
    if not request.config.getoption("--thorough"):
        yield None
        return
    with running_gitea(tmp_path_factory.mktemp("gitea")) as server:
        server.ask("POST", "/orgs", username="team")
        for repo in organization()[:3]:
            default, *_ = repo.branches
            server.repository("team", repo.name, repo.topics, default_branch=default)
            for branch, files in reversed(repo.branches.items()):
                for index, path in enumerate(files):
                    new = {"new_branch": branch} if branch != default and not index else {"branch": branch}
                    server.commit(f"team/{repo.name}", path.replace(" ", "%20").replace("#", "%23"), **new)
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench(argocd, gitea):
    tokens = {"forge": TOKEN, "wrong": "0" * 40}
    tokens |= {"root": gitea.token, "guest": gitea.user("guest")} if gitea else {}
    apps = [app_secret("scm-app"), app_secret("scm-app-9", githubAppInstallationID="9")]
    apps.append(app_secret("scm-app-elsewhere", url="https://example.com/team"))
    given = [secret("scm", tokens, {"argocd.argoproj.io/secret-type": "scm-creds"}), *apps]
    given = [each | {"metadata": each["metadata"] | {"namespace": "argocd"}} for each in given]
    many = Forge([Repo("wide", {f"b{n}": [] for n in range(130)}), *(Repo(f"r{n}") for n in range(120))])
    async with api(Forge(organization())) as small, api(many) as large, surroundings_from(given) as around:
        places = {"API": small.url, "V3": f"{small.url}/api/v3", "LARGE": large.url}
        ready = Bench(argocd, around, places | ({"GITEA": gitea.url} if gitea else {}))
        argocd.kube.apply(given)
        try:
            yield ready
        finally:
            argocd.kube.discard(given)


async def agreed(bench, case):
    found = (await bench.both(case)).agreed()
    assert found != REFUSED
    return shown(found)


@one_loop
@each_host
async def test_the_parameters(bench, host):
    assert len(await agreed(bench, scan(host))) >= 3
    assert len(await agreed(bench, scan(host, {"cloneProtocol": "https"}, allBranches=True))) >= 5
    legacy = scan(host, {"values": {"v": "{{sha}}"}}, " ".join(f"{{{{{name}}}}}" for name in NAMES.split()))
    assert "{{" not in (await agreed(bench, legacy | {"legacy": True}))[0]


@one_loop
@each_host
async def test_the_filters(bench, host):
    for filters in FILTERS:
        assert await agreed(bench, scan(host, {"filters": filters}, allBranches=True))
        await agreed(bench, scan(host, {"filters": filters}))


@one_loop
@each_host
async def test_both_refuse(bench, host):
    for case in [
        scan(host, **token("wrong")),
        scan(host, **{key: "gone" for key, value in HOSTS[host].items() if value == "team"}),
        scan(host, {"cloneProtocol": "git"}),
        scan(host, {"filters": [{"labelMatch": "("}]}),
    ]:
        assert (await bench.both(case)).agreed() == REFUSED


@one_loop
@pytest.mark.parametrize("host", ["github", "gitlab"])
async def test_several_pages(bench, host):
    filters = {"filters": [{"repositoryMatch": "^(wide|r119)$"}]}
    assert len(await agreed(bench, scan(host, filters, api="LARGE", allBranches=True))) == 131


@one_loop
async def test_gitlabs_groups(bench):
    for count, fields in [
        (5, {"includeSubgroups": True}),
        (3, {"includeSharedProjects": False}),
        (2, {"includeSubgroups": True, "topic": "prod"}),
    ]:
        assert len(await agreed(bench, scan("gitlab", **fields))) == count


@one_loop
async def test_the_merge_requests_of_each_project(bench):
    requests = {"gitlab": {"api": "API", "project": "{{ .repository_id }}", **token("forge")}}
    matrix = {"generators": [*scan("gitlab")["generators"], {"pullRequest": requests}]}
    case = {"generators": [{"matrix": matrix}], "show": "{{ .repository }} {{ .branch_slug }}"}
    assert "Api.v2 api-v2" in await agreed(bench, case)


@one_loop
async def test_a_repositorys_id_is_text(bench):
    results = await bench.both(scan("gitlab", show="{{ kindOf .repository_id }}"))
    results.map(lambda each: shown(each)[0]).differ("repository-id", argo="int64", ebbtide="string")


@one_loop
@pytest.mark.parametrize("name", ["scm-app", "scm-app-9"])
async def test_a_github_app(bench, name):
    case = scan("github", api="V3", tokenRef=None, appSecretName=name)
    assert await agreed(bench, case) == await agreed(bench, scan("github"))


@one_loop
async def test_a_github_app_of_another_host(bench):
    results = await bench.both(scan("github", api="V3", tokenRef=None, appSecretName="scm-app-elsewhere"))
    results.map(counted).differ("github-app-elsewhere", argo=3, ebbtide=REFUSED)


def pulls(repo, options=None, **fields):
    host = HOSTS["gitea"] | {"owner": "shop", "repo": repo, **fields}
    return {"generators": [{"pullRequest": {"gitea": host, **(options or {})}}]}


def open_pull(gitea, repo, branch, labels=()):
    gitea.commit(repo, branch.replace("/", "-"), new_branch=branch)
    fields = {"head": branch, "base": "main", "title": f"Try {branch}", "labels": labels}
    return gitea.ask("POST", f"/repos/{repo}/pulls", **fields)["number"]


@one_loop
@pytest.mark.thorough
async def test_giteas_pull_requests(bench, gitea):
    gitea.ask("POST", "/orgs", username="shop")
    labels = list(gitea.repository("shop", "web", ["preview", "b"]).values())
    for n, branch in enumerate(["fix/Login_page", "two", "three", "closed"]):
        number = open_pull(gitea, "shop/web", branch, labels[:n])
    gitea.ask("PATCH", f"/repos/shop/web/pulls/{number}", state="closed")
    for count, case in [
        (3, pulls("web")),
        (1, pulls("web", labels=["preview", "b"])),
        (
            2,
            pulls(
                "web", {"filters": [{"branchMatch": "^fix"}, {"titleMatch": "two", "targetBranchMatch": "m"}]}
            ),
        ),
        (0, pulls("gone", {"continueOnRepoNotFoundError": True})),
    ]:
        assert len(await agreed(bench, case)) == count
    for case in (pulls("gone"), pulls("web", **token("guest")), pulls("web", **token("wrong"))):
        assert (await bench.both(case)).agreed() == REFUSED

    gitea.repository("shop", "busy")
    for n in range(LARGEST_PAGE + 1):
        open_pull(gitea, "shop/busy", f"b{n}")
    results = (await bench.both(pulls("busy"))).map(counted)
    results.differ("giteas-pages", argo=DEFAULT_PAGE, ebbtide=LARGEST_PAGE + 1)
    busy = scan("gitea", {"filters": [{"repositoryMatch": "busy"}]}, owner="shop", allBranches=True)
    (await bench.both(busy)).map(counted).differ("giteas-pages", argo=DEFAULT_PAGE, ebbtide=LARGEST_PAGE + 2)


@one_loop
@pytest.mark.thorough
async def test_giteas_pages_count_repositories_that_the_token_cannot_see(bench, gitea):
    gitea.ask("POST", "/orgs", username="large")
    for n in range(LARGEST_PAGE):
        gitea.repository("large", f"hidden{n}", auto_init=False)
    gitea.repository("large", "open", [f"l{n}" for n in range(LARGEST_PAGE + 1)], private=False)
    results = await bench.both(scan("gitea", show="{{ .labels }}", owner="large", **token("guest")))
    results.map(shown).differ("giteas-pages", argo=[], ebbtide=["l0,l1,l2,l3,l4,l5,l6,l7,l8"])


@one_loop
@pytest.mark.thorough
async def test_an_empty_repository_on_gitea(bench, gitea):
    gitea.ask("POST", "/orgs", username="young")
    gitea.repository("young", "usual")
    gitea.repository("young", "empty", auto_init=False)
    results = (await bench.both(scan("gitea", owner="young"))).map(counted)
    results.differ("giteas-empty-repository", argo=REFUSED, ebbtide=1)


@one_loop
@pytest.mark.thorough
async def test_giteas_webhooks(gitea):
    gitea.ask("POST", "/orgs", username="hooks")
    gitea.repository("hooks", "web")
    async with api(lambda _: reply({})) as listener:
        config = {"url": listener.url, "content_type": "json", "secret": "shared"}
        events = ["push", "pull_request"]
        gitea.ask("POST", "/repos/hooks/web/hooks", type="gitea", active=True, events=events, config=config)
        open_pull(gitea, "hooks/web", "fix")

        def heard(key):
            sent = zip(listener.requests, listener.bodies, strict=False)
            return [event_of(request.headers, body, {key: "shared"}) for request, body in sent]

        def both_came():
            return {Push, PullChange} <= set(map(type, heard("webhook.gogs.secret")))

        await asyncio.to_thread(wait_until, both_came, "a push and a pull request")
    assert PullChange("gitea", frozenset({"hooks/web"})) in heard("webhook.github.secret")
