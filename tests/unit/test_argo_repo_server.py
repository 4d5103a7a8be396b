"""What a repo server is told from the settings and the project, and what it makes supported."""

import pytest

from ebbtide.argo.parameters import Parameters
from ebbtide.argo.projects import Project
from ebbtide.argo.repo_server import for_applications, for_generators
from ebbtide.argo.settings import Settings
from ebbtide.argo.status import plugin_problem
from support.sets import secret

SERVED = Settings.parse({}, has_repo_server=True)


def repository(name, kind="repository", /, **fields):
    return secret(name, fields, {"argocd.argoproj.io/secret-type": kind})


def project(settings=SERVED, secrets=(), **spec):
    return Project.find("team", {"team": {"spec": spec}}, settings, secrets)


def test_charts_get_only_the_logins_that_the_project_may_use():
    secrets = [
        repository("a", type="helm", name="own", url="https://ours/a", project="team", password="own"),
        repository("b", type="helm", name="shared", url="https://ours/a"),
        repository("c", type="helm", name="theirs", url="https://ours/c", project="other"),
        repository("d", type="helm", name="outside", url="https://elsewhere/d"),
        repository("e", type="git", name="code", url="https://ours/e"),
        repository("f", "repo-creds", type="helm", url="https://ours/", password="far"),
        repository("g", "repo-creds", type="helm", url="https://ours/a", password="near"),
        repository("h", "repo-creds", type="helm", url="https://elsewhere/", password="outside"),
    ]
    told = for_applications(project(sourceRepos=["https://ours/*"]), SERVED, Parameters({}), secrets)
    assert [(each["name"], each["password"]) for each in told.chart_repositories] == [
        ("shared", "near"),
        ("own", "own"),
    ]
    assert [each["password"] for each in told.chart_templates] == ["near", "far"]
    assert "near" not in repr(told)


@pytest.mark.parametrize(
    ("key", "value"),
    [("helm.enable", "false"), ("kustomize.path.v5.4", "/k"), ("kustomize.version.v4", "/k")],
)
def test_settings_that_need_a_repo_server(key, value):
    alone, served = Settings.parse({key: value}), Settings.parse({key: value}, has_repo_server=True)
    assert "without --repo-server" in (alone.problems + alone.warnings)[0]
    assert served.problems == served.warnings == [] and (served.disabled_types or served.kustomize_versions)


def test_kustomize_versions_and_keys_that_have_no_effect():
    data = {
        "kustomize.path.v5.4": " /k\n",
        "kustomize.buildOptions.v5.4": "--x",
        "kustomize.buildOptions.v9": "-",
    }
    settings = Settings.parse(data | {"helm.version": "4"}, has_repo_server=True)
    assert settings.kustomize_versions == (("v5.4", "/k", "--x"),)
    assert [each.split()[1] for each in settings.warnings] == ["kustomize.buildOptions.v9", "helm.version"]


def test_each_controller_has_its_own_parameters():
    data = {
        "controller.repo.server.timeout.seconds": " 180 ",
        "applicationsetcontroller.repo.server.strict.tls": "yes please",
        "applicationsetcontroller.enable.git.submodule": "False",
        "reposerver.max.combined.directory.manifests.size": "20M",
    }
    apps, sets = for_applications(project(), SERVED, Parameters(data), []), for_generators(Parameters(data))
    assert (apps.seconds, apps.strict_tls_setting) == (180, "")
    assert (sets.seconds, bool(sets.strict_tls_setting), sets.submodules) == (60, True, False)
    assert Parameters(data).warnings and not Parameters(data, has_repo_server=True).warnings


def test_signature_keys_need_a_repo_server_and_an_entry_with_no_key_still_binds():
    keys = [{"keyID": " 0123456789ABCDEF "}, {}]
    assert "without --repo-server" in project(Settings.parse({}), signatureKeys=keys).distrust[0]
    assert project(signatureKeys=keys).distrust == []
    assert project(signatureKeys=keys).signature_keys == ("0123456789ABCDEF", "")
    assert project(sourceIntegrity={"git": {}}).distrust and project(signatureKeys="key").distrust


def test_a_named_plugin_is_refused_with_the_remedy():
    assert "without --repo-server" in plugin_problem({}, [{"path": ".", "plugin": {"name": "vault"}}])
