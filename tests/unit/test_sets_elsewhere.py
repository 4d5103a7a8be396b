"""What the generators of a set outside the controller's namespace may read."""

from dataclasses import replace

import pytest

from ebbtide.argo.parameters import PARAMETERS, SCM_ALLOWED
from ebbtide.argo.sets.generation import generate
from ebbtide.argo.sets.offline import surroundings_from
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import ref_of
from support.apis import api, reply
from support.installation import project
from support.objects import config_map
from support.repositories import LOGIN
from support.sets import appset, secret


async def generated(generator, *given, project_name="default", after_one_at_home=""):
    """By a set in the namespace `team`. `after_one_at_home` is the project of one that fills the caches."""
    objects = {ref_of(each): each for each in given}

    async def read(ref):
        return objects.get(ref)

    def of(name, namespace):
        template = {"metadata": {"name": "app"}, "spec": {"project": name}}
        return appset([generator], template=template) | {
            "metadata": {"name": "fleet", "namespace": namespace}
        }

    async with surroundings_from(given) as around:
        around = replace(around, read=read, is_controller=True)
        if after_one_at_home:
            assert (await generate(of(after_one_at_home, "argocd"), around)).applications
        return await generate(of(project_name, "team"), around, max_age=600)


def token(namespace):
    return secret("token", {"key": f"of-{namespace}"}, namespace=namespace)


async def test_pull_requests_take_a_listed_api_and_no_token_but_the_sets_own(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "of-the-controller")
    async with api(lambda _: reply([])) as served:
        host = {"owner": "team", "repo": "shop", "api": served.url}
        plain = {"pullRequest": {"github": host}}
        named = {"pullRequest": {"github": host | {"tokenRef": {"secretName": "token", "key": "key"}}}}
        allowed = config_map("argocd", PARAMETERS, **{SCM_ALLOWED: served.url})
        with pytest.raises(EbbtideError, match=SCM_ALLOWED):
            await generated(plain)
        with pytest.raises(EbbtideError, match="no Secret team/token"):
            await generated(named, allowed, token("argocd"))
        await generated(named, allowed, token("argocd"), token("team"))
        assert "GITHUB_TOKEN" in str((await generated(plain, allowed)).warnings)
    assert [each.headers.get("Authorization") for each in served.requests] == ["Bearer of-team", None]


async def test_a_plugin_gets_the_token_that_its_administrator_named():
    async with api(lambda _: reply({"output": {"parameters": []}})) as served:
        plugin = config_map("argocd", "plugin", baseUrl=served.url, token="$token:key")
        await generated(
            {"plugin": {"configMapRef": {"name": "plugin"}}}, plugin, token("argocd"), token("team")
        )
    assert [each.headers["Authorization"] for each in served.requests] == ["Bearer of-argocd"]


@pytest.mark.parametrize(
    ("named", "scope", "refusal"),
    [
        ("ours", "", ""),
        ("ours", "ours", ""),
        ("{{ .path.basename }}", "", ""),
        ("narrow", "", "sourceRepos"),
        ("theirs", "", "sourceNamespaces"),
        ("theirs", "theirs", "sourceNamespaces"),
        ("missing", "", "sourceNamespaces"),
        ("ours", "theirs", "credentials|Username|uthentication"),
    ],
)
async def test_a_repositorys_login_is_lent_as_the_project_says(git, repository, named, scope, refusal):
    repository.commit({"ours/app.yaml": "{}"})
    url = repository.https_url
    given = [
        secret(
            "login", {"url": url, "project": scope, **LOGIN}, {"argocd.argoproj.io/secret-type": "repository"}
        ),
        config_map("argocd", "argocd-tls-certs-cm", **git.tls_certificates),
        project("argocd", "ours", sourceNamespaces=["team"]),
        project("argocd", "narrow", sourceNamespaces=["team"], sourceRepos=[]),
        project("argocd", "theirs"),
    ]
    generator = {"git": {"repoURL": url, "revision": "main", "directories": [{"path": "*"}]}}
    generating = generated(generator, *given, project_name=named, after_one_at_home=scope or "theirs")
    if refusal:
        with pytest.raises(EbbtideError, match=refusal):
            await generating
    else:
        assert len((await generating).applications) == 1
