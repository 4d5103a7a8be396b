"""Charts from git, chart repositories and registries, through the real helm."""

import json
import re
import subprocess

import pytest

from ebbtide.sources import versions
from support.repositories import (
    LOGIN,
    ChartRepository,
    Link,
    Registry,
    archive,
    config_map,
    context,
    has_landlock,
    names,
    refusal,
    render,
)

pytestmark = pytest.mark.usefixtures("tools")

REPORT = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Chart.Name }}-{{ .Chart.Version }}"}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.KubeVersion.Version }}
  api: "{{ .Capabilities.APIVersions.Has "example.com/v1" }}"
"""
TEMPLATES = {"templates/report.yaml": REPORT}


def chart(folder, *dependencies, **files):
    description = {"apiVersion": "v2", "name": folder, "version": "0.1.0", "dependencies": list(dependencies)}
    return {
        f"{folder}/{name}": text for name, text in ({"Chart.yaml": [description]} | TEMPLATES | files).items()
    }


def app(repo, **helm):
    return {"repoURL": repo.url, "path": "app", "helm": helm}


def values(rendered):
    return json.loads(rendered.manifests[0].body["data"]["values"])


@pytest.fixture
def charts():
    with ChartRepository(private=True) as server:
        for version in ("1.0.0", "v1.2.0", "1.3.0-rc.1", "2.0.0"):
            server.publish("web", version, TEMPLATES | {"small.yaml": "size: small"})
        server.login = {"secret": LOGIN, "tls_certificates": server.tls_certificates}
        yield server


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        for version in ("1.0.0", "1.1.0+build", "2.0.0"):
            server.publish("charts/db", version, TEMPLATES)
        yield server


async def test_defaults_and_their_overrides(repo, repositories):
    test = config_map("test") | {"metadata": {"name": "test", "annotations": {"helm.sh/hook": "test"}}}
    repo.commit(chart("app", **{"crds/a.yaml": [config_map("crd")], "templates/test.yaml": [test]}))
    rendered = await render(repositories, app(repo), api_versions=["example.com/v1"])
    assert (names(rendered), rendered.source_types) == (["crd", "app-0.1.0", "test"], ["Helm"])
    assert rendered.manifests[1].body["data"] == {
        "values": "{}",
        "release": "shop store v1.34.1",
        "api": "true",
    }
    assert str(rendered.manifests[1].origin) == f"{repo.url}//app/templates/report.yaml"
    options = {"releaseName": "r", "namespace": "n", "kubeVersion": "1.30.0", "apiVersions": ["other/v1"]}
    source = app(repo, skipCrds=True, skipTests=True, **options)
    [manifest] = (await render(repositories, source, api_versions=["example.com/v1"])).manifests
    assert manifest.body["data"] == {"values": "{}", "release": "r n v1.30.0", "api": "false"}


async def test_precedence_of_values(repo, repositories):
    layers = {"values.yaml": "{a: 0, b: 0, c: 0, d: 0, e: 0}", "x,store.yaml": "{b: 1, c: 1, d: 1, e: 1}"}
    repo.commit(chart("app", **layers) | {"shared.yaml": "{c: 2, d: 2, e: 2}", "note": "text"})
    parameters = {"e": "4", "list": "{x,y}", "commas": "x,y\\,z", "name": "$ARGOCD_APP_NAME"}
    source = app(
        repo,
        valueFiles=["x,$ARGOCD_APP_NAMESPACE.yaml", "missing.yaml", "/shared.yaml"],
        ignoreMissingValueFiles=True,
        values="replaced: true",
        valuesObject={"d": 3, "e": 3, "a": None, "kept": "$ARGOCD_APP_NAME \U0001f30a"},
        parameters=[
            {"name": "e", "value": "first"},
            {"name": "s", "value": "5", "forceString": True},
            *({"name": name, "value": value} for name, value in parameters.items()),
        ],
        fileParameters=[{"name": "file", "path": "../note"}],
    )
    assert values(await render(repositories, source)) == {
        "b": 1, "c": 2, "d": 3, "e": 4, "s": "5", "list": ["x", "y"], "commas": "x,y,z", "name": "shop",
        "kept": "$ARGOCD_APP_NAME \U0001f30a", "file": "text",
    }  # fmt: skip


async def test_a_pattern_expands_in_place_and_leaves_out_listed_files(repo, repositories):
    files = {
        "env/a.yaml": "{x: a, w: a}",
        "env/deep/b.yaml": "{x: b, w: b}",
        "env/z.yaml": "{x: z, w: z, z: z}",
    }
    repo.commit(chart("app", **files))
    source = app(repo, valueFiles=["env/z.yaml", "env/**/*.yaml"])
    assert values(await render(repositories, source)) == {"x": "b", "w": "b", "z": "z"}
    assert values(await render(repositories, app(repo, valueFiles=["*/{a,b}.yaml"]))) == {"x": "a", "w": "a"}


async def test_failures(repo, repositories, tmp_path):
    repo.commit(chart("app", **{"bad.yaml": "a: *hunter2-secret"}))
    for helm, message in [
        ({"valueFiles": ["gone.yaml"]}, "the value file 'gone.yaml' does not exist"),
        ({"valueFiles": ["../../index"], "ignoreMissingValueFiles": True}, "leads out of the repository"),
        ({"valueFiles": ["../../*"]}, "leads out of the repository"),
        ({"valueFiles": [f"file://{tmp_path}/a"]}, "valuesFileSchemes does not allow"),
        ({"valueFiles": ["$other/a.yaml"]}, "no source has the ref 'other'"),
        ({"valueFiles": ["bad.yaml"]}, f"failed to parse {repo.url}//app/bad.yaml"),
        ({"fileParameters": [{"name": f"a={tmp_path}/a,b", "path": "bad.yaml"}]}, "cannot have = or ,"),
        ({"releaseName": "--help"}, "invalid release name"),
        ({"version": "v2"}, "Helm v2 is not supported"),
    ]:
        assert message in await refusal(repositories, app(repo, **helm))


@pytest.mark.skipif(not has_landlock(), reason="needs a kernel with Landlock")
async def test_a_schema_cannot_read_a_file_outside_the_repository(repo, repositories, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    repo.commit(
        chart("app", **{"values.schema.json": json.dumps({"$ref": f"file://{tmp_path}/schema.json"})})
    )
    assert "permission denied" in await refusal(repositories, app(repo))
    assert names(await render(repositories, app(repo, skipSchemaValidation=True))) == ["app-0.1.0"]


async def test_a_chart_repository_with_values_from_a_ref_and_an_address(repo, repositories, charts):
    repo.commit({"prod.yaml": "tier: prod"})
    charts.files["public/extra.yaml"] = "extra: 1"
    files = ["small.yaml", "$values/prod.yaml", f"{charts.url}/public/extra.yaml"]
    source = {"repoURL": charts.url, "chart": "web", "targetRevision": "1.x", "helm": {"valueFiles": files}}
    rendered = await render(repositories, source, {"repoURL": repo.url, "ref": "values"}, **charts.login)
    assert (names(rendered), values(rendered)) == (
        ["web-v1.2.0"],
        {"size": "small", "tier": "prod", "extra": 1},
    )
    assert charts.requests[-1] == ("public/extra.yaml", None)


async def test_a_ref_cannot_be_another_commit_of_the_same_repository(repo, repositories):
    old = repo.commit(chart("app") | {"a.yaml": ""})
    repo.commit({"a.yaml": "a: 1"})
    sources = [app(repo, valueFiles=["$v/a.yaml"]), {"repoURL": repo.url, "ref": "v", "targetRevision": old}]
    assert "another revision of this source's own" in await refusal(repositories, *sources)


async def test_chart_repository_failures(repositories, charts):
    source = {"repoURL": charts.url, "chart": "web", "targetRevision": "1.0.0"}
    assert "status 401" in await refusal(repositories, source, tls_certificates=charts.tls_certificates)
    assert "certificate verify failed" in await refusal(repositories, source, secret=LOGIN)
    charts.files["packages/web-1.0.0.tgz"] = b"changed"
    for fields, message in [
        ({}, "is not a chart's archive"),
        ({"targetRevision": "9.9.9"}, "there is no version 9.9.9"),
        ({"targetRevision": "9.x"}, "no version of the chart 'web' is in the range"),
        ({"chart": "gone", "targetRevision": "*"}, "there is no chart 'gone'"),
    ]:
        assert message in await refusal(repositories, source | fields, **charts.login)


async def test_a_hard_render_sees_a_version_that_was_published_again(repositories, charts):
    source = {"repoURL": f"{charts.url}/", "chart": "web", "targetRevision": "1.2.0"}
    assert values(await render(repositories, source, **charts.login)) == {}
    charts.publish("web", "v1.2.0", TEMPLATES | {"values.yaml": "new: true"})
    assert values(await render(repositories, source, hard=True, **charts.login)) == {"new": True}


async def test_an_archive_that_has_moved_since_the_index_was_read(repositories, charts):
    source = {"repoURL": charts.url, "chart": "web", "targetRevision": "1.0.0"}
    await render(repositories, source, **charts.login)
    charts.files["moved.tgz"] = charts.files.pop("packages/web-2.0.0.tgz")
    charts.entries["web"][0]["urls"] = ["moved.tgz"]
    rendered = await render(repositories, source | {"targetRevision": "2.0.0"}, **charts.login)
    assert names(rendered) == ["web-2.0.0"]


async def test_credentials_go_to_another_host_only_when_passed(repositories, charts):
    with ChartRepository(private=True) as other:
        other.files["web.tgz"] = charts.files["packages/web-2.0.0.tgz"]
        charts.entries["web"][0]["urls"] = [f"{other.url}/web.tgz"]
        source, secret = {"repoURL": charts.url, "chart": "web"}, LOGIN | {"insecure": "true"}
        assert "status 401" in await refusal(repositories, source, secret=secret)
        passing = source | {"helm": {"passCredentials": True}}
        assert names(await render(repositories, passing, secret=secret)) == ["web-2.0.0"]


async def test_dependencies_follow_the_lock_and_the_project(repo, repositories, charts):
    web = {"name": "web", "version": "1.x", "repository": charts.url}
    common = {"name": "common", "version": "0.1.0", "repository": "file://../common"}
    lock = {"Chart.lock": [{"dependencies": [web | {"version": "1.0.0"}, common]}]}
    repo.commit(chart("app", web, common, **lock) | chart("common"))
    rendered = await render(repositories, app(repo), **charts.login)
    assert sorted(names(rendered)) == ["app-0.1.0", "common-0.1.0", "web-1.0.0"]
    # Outside the project it gets no Secret, and nothing that was fetched with one.
    confined = {"permits": lambda url: url == repo.url, **charts.login}
    assert charts.url in await refusal(repositories, app(repo), **confined)
    repo.commit(chart("app", web | {"version": "2.x"}))
    assert "the lock file has no web 2.x" in await refusal(repositories, app(repo), **charts.login)


@pytest.mark.parametrize(
    ("address", "message"),
    [("file://{}", "local address"), ("file://../..", "leads out"), ("@stable", "give its address")],
)
async def test_dependencies_that_cannot_be_had(repo, repositories, tmp_path, address, message):
    repo.commit(chart("app", {"name": "x", "version": "1.0.0", "repository": address.format(tmp_path)}))
    assert message in await refusal(repositories, app(repo))


async def test_charts_in_a_registry(repo, repositories, registry):
    source = {"repoURL": f"{registry.host}/charts", "chart": "db", "targetRevision": "^1"}
    secret = {"secret": registry.credentials}
    assert names(await render(repositories, source, **secret)) == ["db-1.1.0+build"]
    assert "there is no db at 3.0.0" in await refusal(
        repositories, source | {"targetRevision": "3.0.0"}, **secret
    )
    below = source | {"repoURL": f"oci://{registry.host}/charts"}
    assert names(await render(repositories, below, **secret)) == ["db-1.1.0+build"]
    whole = {"repoURL": f"oci://{registry.host}/charts/db", "path": ".", "targetRevision": "2.x"}
    assert names(await render(repositories, whole, **secret)) == ["db-2.0.0"]
    repo.commit(
        chart("app", {"name": "db", "version": "1.0.0", "repository": f"oci://{registry.host}/charts"})
    )
    assert names(await render(repositories, app(repo), **secret)) == ["db-1.0.0", "app-0.1.0"]


async def test_an_artifact_is_known_by_its_digest(repositories, registry):
    digest = registry.push("plain", "latest", {"./app/a.yaml": [config_map("a")]})
    source = {"repoURL": f"oci://{registry.host}/plain", "path": "app"}
    assert await repositories.resolve([source], context(registry.credentials), max_age=0) == [digest]
    registry.push("plain", "latest", {"app/a.yaml": [config_map("b")]})
    assert names(await repositories.render([source], [digest], context(registry.credentials))) == ["a"]


@pytest.mark.parametrize("files", [{"../a": ""}, {"a": Link("../..")}, {"a": Link("../.."), "a/b": ""}])
async def test_an_archive_cannot_reach_outside(repositories, registry, files):
    registry.push("unsafe", "latest", files)
    source = {"repoURL": f"oci://{registry.host}/unsafe", "path": "."}
    assert re.search("leads out|damaged", await refusal(repositories, source, secret=registry.credentials))


async def test_a_registry_that_asks_for_a_token(repositories, registry):
    with registry.behind_tokens() as (host, trust):
        source = {"repoURL": f"{host}/charts", "chart": "db", "targetRevision": "*"}
        assert names(await render(repositories, source, secret=LOGIN, tls_certificates=trust)) == ["db-2.0.0"]
        assert "status 401" in await refusal(repositories, source, tls_certificates=trust)


def test_ranges_mean_what_they_mean_to_helm(tmp_path):
    operators = ["", "=", "!=", ">", "<", ">=", "<=", "~", "~>", "^", ">= "]
    bounds = [
        "*",
        "0",
        "0.0",
        "0.0.0",
        "0.0.3",
        "0.2",
        "0.2.3",
        "1",
        "1.x",
        "v1.2",
        "1.2.X",
        "1.2.3",
        "1.2.3-rc.2",
    ]
    ranges = [operator + bound for operator in operators for bound in bounds]
    ranges += ["1.2 - 1.3", ">1.0.0, <2", ">=1.2.3-0 <1.3", "0.x || >=2.0.0-0", "1.x-0", "*-0"]
    candidates = [
        "0.0.0",
        "0.0.3",
        "0.0.4",
        "0.1.0",
        "0.2.3",
        "0.3.0",
        "1.0.0",
        "v1.2",
        "1.2.3",
        "1.2.4+b",
        "1.3.5",
    ]
    candidates += ["2.0.0", "1.2.3-rc.1", "1.2.3-rc.10", "1.2.3-rc.x", "1.2.4-0", "2.0.0-a"]
    template = (
        "a: {{ range $r := .Values.r }}{{ range $.Values.c }}{{ semverCompare $r . }} {{ end }}{{ end }}"
    )
    files = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "c/templates/a.yaml": template}
    (tmp_path / "c.tgz").write_bytes(
        archive(files | {"c/values.yaml": json.dumps({"r": ranges, "c": candidates})})
    )
    said = (
        subprocess.check_output(["helm", "template", tmp_path / "c.tgz"], text=True).split("a: ")[1].split()
    )
    pairs = [(wanted, candidate) for wanted in ranges for candidate in candidates]
    ours = ["true" if versions.highest(wanted, [candidate]) else "false" for wanted, candidate in pairs]
    assert [pair for pair, one, other in zip(pairs, ours, said, strict=True) if one != other] == []
