"""Rendering through the real repo server: sources, plugins, revisions and errors."""

import asyncio
import json
from base64 import b64decode

import pytest

from ebbtide.argo.sets.generators.paths import Directories, Files
from ebbtide.model.errors import InputError
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.repo_server.settings import KustomizeVersion, ServerSettings
from support.plugins import running_plugin
from support.repo_server import RepoServer, Signer
from support.repositories import (
    LOGIN,
    PASSWORD,
    ChartRepository,
    config_map,
    context,
    names,
    refusal,
    render,
)

# Prints the variables that it is given, as a ConfigMap.
REPORTER = (
    r"""printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: told}\ndata:\n  env: |\n'; """
    r"""env | grep -E '^(ARGOCD_(APP|ENV)_|KUBE_)' | sed 's/^/    /'"""
)
CHART = {"Chart.yaml": [{"apiVersion": "v2", "name": "shop", "version": "1.0.0"}]}


@pytest.fixture(scope="module")
def signer():
    with Signer() as made:
        yield made


@pytest.fixture(scope="module")
def server(signer, git_server):
    with RepoServer(signers=[signer]) as running:
        running.trust(git_server.tls_certificates)
        yield running


@pytest.fixture
def repositories(server, tmp_path):
    return Repositories(tmp_path, repo_server=server.address)


def at(repo, path=".", revision="main", **fields):
    return {"repoURL": repo.url, "path": path, "targetRevision": revision, **fields}


def template(name, **data):
    lines = "".join(f'  {key}: "{value}"\n' for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{lines}"


def data(rendered):
    return rendered.manifests[0].body["data"]


async def test_a_folder_renders_as_it_does_without_a_repo_server(repositories, repo, tmp_path):
    repo.commit({"app/a.yaml": [config_map("a", text="caf\xe9 <&>"), config_map("b")], "none/README": ""})
    theirs, ours = [await render(each, at(repo, "app")) for each in (repositories, Repositories(tmp_path))]
    assert [each.body for each in theirs.manifests] == [each.body for each in ours.manifests]
    assert (theirs.source_types, theirs.empty_sources) == (["Directory"], [])
    both = await render(repositories, at(repo, "app"), at(repo, "none"))
    assert both.empty_sources == [f"source 2 ({repo.url}//none)"]
    assert "app path does not exist" in await refusal(repositories, at(repo, "gone"))


async def test_a_named_plugin_is_told_what_argo_cd_tells_it(repositories, server, repo):
    commit = repo.commit({"app/README": ""})
    parameters = [
        {"name": "text", "string": ""},
        {"name": "none", "array": []},
        {"name": "list", "array": ["a", "b"]},
        {"name": "map", "map": {"k": "v"}},
    ]
    plugin = {
        "name": "reporter",
        "env": [{"name": "WHO", "value": "$ARGOCD_APP_NAME"}],
        "parameters": parameters,
    }
    with running_plugin(server.parts, "reporter", REPORTER):
        rendered = await render(repositories, at(repo, "app", plugin=plugin))
    told = dict(line.split("=", 1) for line in data(rendered)["env"].splitlines())
    assert json.loads(told.pop("ARGOCD_APP_PARAMETERS")) == parameters
    expected = {
        "ARGOCD_ENV_WHO": "shop",
        "ARGOCD_APP_NAMESPACE": "store",
        "ARGOCD_APP_PROJECT_NAME": "default",
        "ARGOCD_APP_REVISION": commit,
        "ARGOCD_APP_SOURCE_TARGET_REVISION": "main",
        "ARGOCD_APP_SOURCE_REPO_URL": repo.url,
        "KUBE_VERSION": "1.34.1",
        "KUBE_API_VERSIONS": "v1",
    }
    assert {key: told[key] for key in expected} == expected
    assert (rendered.source_types, rendered.warnings) == (["Plugin"], [])
    assert repositories.may_have_charts("shop")


async def test_a_plugin_is_discovered_unless_the_source_states_a_type(repositories, server, repo):
    repo.commit({"a.tpl": template("made", said="GREETING"), "b.yaml": [config_map("plain")]})
    with running_plugin(server.parts, "greeter", discover="./*.tpl"):
        for idle in ({}, {"plugin": {}}, {"helm": {}, "directory": {"recurse": False}}):
            assert data(await render(repositories, at(repo, **idle))) == {"said": "hello"}
        assert names(await render(repositories, at(repo, directory={"recurse": True}))) == ["plain"]
    assert "could not find" in await refusal(repositories, at(repo, plugin={"name": "greeter"}))


async def test_a_plugin_that_comes_back_is_used_at_once(repositories, server, repo):
    repo.commit({"a.tpl": template("made", said="GREETING")})
    source = at(repo, plugin={"name": "late"})
    assert len({await refusal(repositories, source) for _ in range(4)}) == 1
    with running_plugin(server.parts, "late"):
        assert names(await render(repositories, source)) == ["made"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nmetadata: {name: a}\nstringData: {key: s3cr3t-value}",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: *s3cr3t-value",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {{s3cr3t-value}}",
        "s3cr3t-value",
    ],
)
async def test_a_broken_manifest_is_not_quoted(repositories, server, repo, text):
    repo.commit({**CHART, "templates/a.yaml": text.replace("{{", '{{"{{"}}'), "a.tpl": text})
    with running_plugin(server.parts, "greeter"):
        for options in ({}, {"plugin": {"name": "greeter"}}):
            assert "s3cr3t" not in await refusal(repositories, at(repo, **options))


async def test_a_failure_shows_no_secret_and_reads_the_same_each_time(repositories, server, repo):
    fails = '{{ fail (print "bad " .Values.token " " .Values.db.password " " .Values.other) }}'
    repo.commit({**CHART, "templates/a.yaml": fails})
    helm = {
        "valuesObject": {"db": {"password": "s3cr3t-in-values"}},
        "parameters": [
            {"name": "token", "value": "s3cr3t-token"},
            {"name": "other", "value": "s3cr3t-other"},
        ],
    }
    said = {await refusal(repositories, at(repo, helm=helm), hard=True) for _ in range(2)}
    assert len(said) == 1
    assert "bad (hidden) (hidden) (hidden)" in str(said) and "--set" not in str(said)

    plugin = {"name": "loud", "env": [{"name": "API_TOKEN", "value": "s3cr3t-variable"}]}
    script = 'echo "refused $ARGOCD_ENV_API_TOKEN" >&2; head -c 100000 /dev/zero | tr "\\0" x >&2; exit 1'
    with running_plugin(server.parts, "loud", script):
        said = await refusal(repositories, at(repo, plugin=plugin))
    assert "the plugin failed: " in said and "refused (hidden)" in said and "CMP processing" not in said
    assert len(said) < 2200


async def test_a_second_render_is_new_and_leaves_the_repo_servers_own(repositories, server, repo, tmp_path):
    secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {p: {{ randAlpha 18 | b64enc }} }}"
    repo.commit({**CHART, "templates/a.yaml": secret})
    first = await render(repositories, at(repo))
    (second,) = await first.manifests[0].render.again()
    assert len(b64decode(second.body["data"]["p"])) == 18 and second.body["data"] != data(first)
    assert data(await render(Repositories(tmp_path, repo_server=server.address), at(repo))) == data(first)
    assert data(await render(repositories, at(repo), hard=True)) != data(first)


async def test_one_listing_serves_every_branch_until_it_is_forgotten(repositories, git_server, repo):
    commits = {name: repo.commit({"a.yaml": name}, branch=name) for name in ("main", "one", "two")}
    listings = []
    backend = git_server._backend

    async def resolve(*branches):
        asked = ([at(repo, revision=each, repoURL=counted)] for each in branches)
        given = context(LOGIN | {"insecure": "true"}, several_sources=True)
        found = (repositories.resolve(each, given, max_age=600) for each in asked)
        return await asyncio.gather(*found, return_exceptions=True)

    with ChartRepository() as front:
        counted = (
            front._https(lambda *request: listings.append(1) or backend(*request)) + f"/{repo.path.name}"
        )
        assert await resolve(*commits) == [[commit] for commit in commits.values()]
        moved = repo.commit({"a.yaml": "moved"}, branch="one")
        assert (await resolve("one"), len(listings)) == ([[commits["one"]]], 1)
        repositories.forget(counted)
        missing, found = await resolve("missing", "one")
    assert isinstance(missing, InputError) and "unable to resolve 'missing'" in str(missing)
    assert found == [moved]


async def test_tags_ranges_and_abbreviations_give_the_commit(repositories, repo):
    commit = repo.commit({".argocd-source.yaml": "helm: {releaseName: other}"})
    repo.tag("v1.2.0")
    repo.commit({"later": ""})
    for revision in ("v1.2.0", "1.*", commit[:8], commit.upper()):
        assert await repositories.resolve([at(repo, revision=revision)], context(), max_age=0) == [commit]
    assert "tagPrefix is not supported" in await refusal(repositories, at(repo, tagPrefix="app/"))
    assert "local addresses" in await refusal(repositories, at(repo, repoURL=f"file://{repo.path}"))


async def test_submodules_are_rendered(repositories, git_server, repo, tmp_path):
    shared = git_server.repository(f"{repo.path.stem}-shared")
    pinned = shared.commit({"base/a.yaml": [config_map("shared")]})
    modules = f'[submodule "vendor"]\npath = vendor\nurl = {shared.url}\n'
    repo.commit({".gitmodules": modules}, submodules=["vendor"], pinned=pinned)
    assert names(await render(repositories, at(repo, "vendor/base"))) == ["shared"]
    assert "without --repo-server" in await refusal(Repositories(tmp_path), at(repo, "vendor/base"))
    reader = Directories((("vendor/*", False),))
    _, (found, _) = await repositories.read(repo.url, "main", context(), reader, max_age=0)
    assert [each.folder for each in found] == ["vendor/base"]


@pytest.mark.parametrize(
    "reader",
    [
        Directories((("apps/*", False), ("apps/b", True))),
        Files((("apps/*.json", False), ("apps/b/*", True))),
        Files((("apps/*/c.json", False),), doublestar=True),
    ],
    ids=["directories", "files", "doublestar"],
)
async def test_generators_find_what_they_find_without_a_repo_server(repositories, repo, tmp_path, reader):
    folders = ("a", "a-2", "a/deep", "b", "caf\xe9")
    repo.commit({f"apps/{name}/c.json": json.dumps({"name": name}) for name in folders} | {"apps/.x/y": ""})
    theirs, ours = [
        await each.read(repo.url, "main", context(), reader, max_age=0)
        for each in (repositories, Repositories(tmp_path))
    ]
    assert theirs == ours and len(theirs[1][0]) > 2


async def test_a_render_is_not_served_once_its_login_has_gone(repositories, repo):
    commit = repo.commit({"a.yaml": [config_map("private")]})
    source = at(repo, repoURL=repo.https_url)
    assert names(await render(repositories, source, secret=LOGIN)) == ["private"]
    assert "authentication required" in await refusal(repositories, source)
    wrong = LOGIN | {"password": f"{PASSWORD}-2"}
    assert "authentication required" in await refusal(repositories, source, secret=wrong)
    assert "enableLfs in the repository's Secret" in await refusal(
        repositories, source, secret={"enableLfs": "y"}
    )
    first = await repositories.render([source], [commit], context(LOGIN))
    assert await repositories.render([source], [commit], context(LOGIN)) is first


@pytest.mark.thorough
async def test_a_private_dependency_and_values_from_another_source(repositories, repo):
    with ChartRepository(private=True) as charts:
        charts.publish("db", "1.1.0", {"templates/a.yaml": template("db", size="{{ .Values.size }}")})
        dependency = {"name": "db", "version": "1.x", "repository": charts.url}
        chart = [CHART["Chart.yaml"][0] | {"dependencies": [dependency]}]
        repo.commit({"chart/Chart.yaml": chart, "values.yaml": "size: 7"})
        secret = LOGIN | {"url": charts.url, "type": "helm", "name": "ours", "insecure": "true"}
        assert "not permitted in project" in await refusal(repositories, at(repo, "chart"))
        known = ServerSettings(chart_repositories=(secret,))
        assert names(await render(repositories, at(repo, "chart"), server=known)) == ["db"]
        sources = (
            {"repoURL": charts.url, "chart": "db", "targetRevision": "1.*"}
            | {"helm": {"valueFiles": ["$values/values.yaml"]}},
            {"repoURL": repo.url, "targetRevision": "main", "ref": "values"},
        )
        rendered = await render(
            repositories, *sources, credentials=lambda url: secret if url == charts.url else {}
        )
    assert (data(rendered), rendered.source_types) == ({"size": "7"}, ["Helm", ""])


async def test_kustomize_versions_and_renderers_that_are_turned_off(repositories, server, repo):
    files = {"app/kustomization.yaml": "resources: [../a.yaml]", "a.yaml": [config_map("outside")]}
    repo.commit(files)
    source = at(repo, "app", kustomize={"version": "v5"})
    assert "v5 is not registered" in await refusal(repositories, source)
    version = KustomizeVersion("v5", str(server.folder / "bin/kustomize"), "")
    loose = {"server": ServerSettings(kustomize_versions=(version,))}
    loose["kustomize_build_options"] = "--load-restrictor LoadRestrictionsNone"
    assert names(await render(repositories, source, **loose)) == ["outside"]
    off = await render(repositories, at(repo, "app"), server=ServerSettings(disabled_types=("Kustomize",)))
    assert (off.source_types, off.manifests) == (["Directory"], [])


async def test_only_a_good_signature_by_one_of_the_projects_keys_counts(repositories, signer, repo):
    files, keys = {"a.yaml": [config_map("signed")]}, (signer.key_id,)
    commit = signer.commit(repo, files)
    await render(repositories, at(repo))  # The repo server now has a render with no check in its cache.
    for written in (signer.key_id, signer.fingerprint, signer.key_id.lower()):
        assert names(await render(repositories, at(repo), signature_keys=("0" * 16, written))) == ["signed"]
    for others in (("0" * 16,), ("",), (signer.key_id[-8:],)):
        said = await refusal(repositories, at(repo), signature_keys=others)
        assert f"revision {commit} is signed with the key {signer.key_id}, which is not among them" in said
    signer.commit(repo, files, forged=True)
    assert "has a bad or expired signature" in await refusal(repositories, at(repo), signature_keys=keys)
    with Signer() as stranger:
        stranger.commit(repo, files)
        said = await refusal(repositories, at(repo), signature_keys=(stranger.key_id,))
    assert "add it to argocd-gpg-keys-cm" in said
    repo.commit({"b.yaml": ""})
    assert "is not signed" in await refusal(repositories, at(repo), signature_keys=keys)
    with pytest.raises(InputError, match="is not signed"):
        await repositories.read(repo.url, "main", context(signature_keys=keys), Directories(()), max_age=0)


async def test_a_tags_signature_counts_and_every_source_needs_one(repositories, git_server, signer, repo):
    repo.commit({**CHART, "templates/a.yaml": template("a", size="{{ .Values.size }}")})
    signer.tag(repo, "v1")
    keys = {"signature_keys": (signer.key_id,)}
    assert "is not signed" in await refusal(repositories, at(repo), **keys)
    values = git_server.repository(f"{repo.path.stem}-values")
    values.commit({"values.yaml": "size: 6"})
    sources = (
        at(repo, revision="v1", helm={"valueFiles": ["$values/values.yaml"]}),
        {"repoURL": values.url, "targetRevision": "main", "ref": "values"},
    )
    assert (await refusal(repositories, *sources, **keys)).startswith(f"{values.url}: project default has")
    signer.commit(values, {"values.yaml": "size: 7"})
    assert data(await render(repositories, *sources, **keys)) == {"size": "7"}
    chart = {"repoURL": "https://127.0.0.1:1", "chart": "db", "targetRevision": "1.0.0"}
    with pytest.raises(InputError, match="is not in git"):
        await repositories.render([chart], ["1.0.0"], context(**keys))
