"""Plain folders and Jsonnet in a repository, by Argo CD's rules."""

import json

import pytest
import yaml

from ebbtide.sources import limits
from support.repositories import (
    Link,
    config_map,
    names,
    refusal,
    render,
)

TREE = {
    "app/b.yaml": [config_map("b")],
    "app/a.json": json.dumps(config_map("a")),
    "app/c.txt": [config_map("c")],
    "app/deep/d.yml": [{"apiVersion": "v1", "kind": "List", "items": [config_map("d")]}],
    "app/deep/tests/e.yaml": [config_map("e")],
    "app/values.yaml": "replicas: 2",
    "app/template.yaml": "{{ broken",
    "app/skipped.yaml": "# +argocd:skip-file-rendering\n" + yaml.safe_dump(config_map("skipped")),
    "app/dangling.yaml": Link("gone.yaml"),
    "app/linked.yaml": Link("../shared/f.yaml"),
    "app/folder": Link("../shared"),
    "shared/f.yaml": [config_map("f")],
}
CONFIG_MAP = "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'j'}, data: %s}"


def app(repo, **directory):
    return {"repoURL": repo.url, "path": "app", "directory": directory}


async def test_which_files_are_read(repo, repositories):
    repo.commit(TREE)
    for options, expected in [
        ({}, "abf"),
        ({"recurse": True}, "abdef"),
        ({"recurse": True, "include": "deep/*"}, "de"),
        ({"recurse": True, "include": "{*.yaml,*.yml}", "exclude": "*/tests/*"}, "bdf"),
        ({"disableExtensionFilter": True, "include": None}, "abcf"),
    ]:
        rendered = await render(repositories, app(repo, **options))
        assert ("".join(names(rendered)), rendered.source_types, rendered.warnings) == (
            expected,
            ["Directory"],
            [],
        )


async def test_files_as_windows_saves_them(repo, repositories):
    text = "---\r\n" + yaml.safe_dump(config_map("a")).replace("\n", "\r\n") + "---\r\n"
    program = (CONFIG_MAP % "{}").encode("utf-8-sig")
    repo.commit(
        {
            "app/a.yaml": text.encode("utf-8-sig"),
            "app/b.yaml": text.encode("utf-16"),
            "app/c.jsonnet": program,
        }
    )
    assert names(await render(repositories, app(repo))) == ["a", "a", "j"]


async def test_what_is_passed_over_in_doubt_is_a_warning(repo, repositories):
    repo.commit({"app/a.YAML": [config_map("a")], "app/b.yaml": "apiVersion: v1\nKind: Secret"})
    assert (await render(repositories, app(repo, recursive=True))).warnings == [
        "the source: directory.recursive is not supported, and has no effect",
        f"{repo.url}//app/a.YAML is skipped: its name must end in a lower-case extension",
        f"{repo.url}//app/b.yaml is skipped: it does not begin with a Kubernetes object",
    ]


async def test_a_file_that_is_missed_by_a_space_holds_pruning_back(repo, repositories):
    repo.commit(TREE)
    rendered = await render(repositories, app(repo, include="{a.json, b.yaml, absent.yaml}"))
    assert (names(rendered), rendered.empty_sources) == (
        ["a"],
        ["what ' b.yaml' in directory.include matches"],
    )


async def test_a_space_in_a_pattern_counts_and_is_a_warning(repo, repositories):
    repo.commit(TREE)
    rendered = await render(repositories, app(repo, exclude="{a.json, b.yaml}"))
    assert (names(rendered), rendered.warnings) == (
        ["b", "f"],
        ["directory.exclude '{a.json, b.yaml}' has white space that counts as part of a name"],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "holds no object"), ("{} {}", "holds 2 objects"), ("kind: hunter2-secret", "must end in .yaml")],
)
async def test_a_json_file_holds_one_object(repo, repositories, text, message):
    repo.commit({"app/a.json": text})
    said = await refusal(repositories, app(repo))
    assert said.startswith(f"{repo.url}//app/a.json:") and message in said


async def test_a_manifest_that_has_lost_its_kind_is_not_passed_over(repo, repositories):
    repo.commit({"app/a.yaml": [config_map("a")], "app/b.yaml": "apiVersion: v1\nmetadata: {name: b}"})
    assert "b.yaml:1" in await refusal(repositories, app(repo))


async def test_a_broken_manifest_is_an_error_with_its_line(repo, repositories):
    repo.commit(
        {"app/a.yaml": [config_map("a")], "app/b.yaml": "apiVersion: v1\nkind: Secret\nmetadata:\n\tname: b"}
    )
    assert (await refusal(repositories, app(repo))).startswith(f"{repo.url}//app/b.yaml:4: invalid YAML")


@pytest.mark.parametrize("target", ["../../index", "{}/outside.yaml", "up/../index"])
async def test_a_link_cannot_leave_the_repository(repo, repositories, tmp_path, target):
    repo.commit({"app/up": Link(".."), "app/a.yaml": Link(target.format(tmp_path))})
    assert "app/a.yaml: this symbolic link leads out" in await refusal(repositories, app(repo))


async def test_a_submodule_is_an_error_only_where_it_would_be_read(repo, repositories):
    repo.commit({"app/a.yaml": [config_map("a")]}, submodules=["app/vendor"])
    assert names(await render(repositories, app(repo))) == ["a"]
    assert names(await render(repositories, app(repo, recurse=True, exclude="vendor/*"))) == ["a"]
    for source in (app(repo, recurse=True), app(repo) | {"path": "app/vendor"}):
        assert "submodules are not supported" in await refusal(repositories, source)


async def test_override_files_beat_the_spec_but_cannot_move_the_source(repo, repositories):
    overrides = {
        "app/.argocd-source.yaml": "path: x\ndirectory: {recurse: true, include: '*.json', exclude: ''}",
        "app/.argocd-source-shop.yaml": "directory: {include: '*.yml'}",
    }
    repo.commit(TREE | overrides)
    assert names(await render(repositories, app(repo, exclude="*"))) == ["d"]
    assert names(await render(repositories, app(repo, exclude="*"), instance="other")) == ["a"]


async def test_several_sources_keep_their_order_and_their_duplicates(repo, repositories):
    repo.commit(TREE)
    sources = [app(repo) | {"path": "shared"}, {"repoURL": repo.url, "ref": "values"}, app(repo)]
    rendered = await render(repositories, *sources)
    assert (names(rendered), rendered.source_types) == (list("fabf"), ["Directory", "", "Directory"])
    assert "source 2: the ref 'values' is taken" in await refusal(repositories, sources[1], sources[1])


async def test_jsonnet_with_variables_and_libraries(repo, repositories):
    data = "{a: std.extVar('a'), b: '%d' % std.extVar('b'), c: c, d: import 'd.libsonnet'}"
    commit = repo.commit(
        {
            "app/main.jsonnet": f"function(c) [{CONFIG_MAP % data}]",
            "vendor/d.libsonnet": "importstr 'text'",
            "vendor/text": "\u00e9",
        }
    )
    variables = [
        {"name": "a", "value": "$ARGOCD_APP_NAME ${ARGOCD_APP_REVISION_SHORT}$UNKNOWN $$5"},
        {"name": "b", "value": "1 + 2", "code": True},
    ]
    options = {
        "extVars": variables,
        "tlas": [{"name": "c", "value": "$ARGOCD_APP_NAMESPACE"}],
        "libs": ["vendor"],
    }
    [manifest] = (await render(repositories, app(repo, jsonnet=options))).manifests
    assert manifest.body["data"] == {"a": f"shop {commit[:7]} $5", "b": "3", "c": "store", "d": "\u00e9"}


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("importstr '../../index'", "leads out of the repository"),
        ("importstr 'OUTSIDE'", "leads out of the repository"),
        ("{password: 'hunter2-secret' 1}", "app/main.jsonnet:1:"),
        ("{password: 'hunter2-secret' + error 'no'}", "app/main.jsonnet:1:"),
        ("7", "expected a Kubernetes object, found a number"),
    ],
)
async def test_jsonnet_failures(repo, repositories, tmp_path, program, message):
    (tmp_path / "outside").write_text("private")
    repo.commit({"app/main.jsonnet": program.replace("OUTSIDE", str(tmp_path / "outside"))})
    assert message in await refusal(repositories, app(repo))


@pytest.mark.parametrize(
    ("name", "why"),
    [("absent", "it is not in the repository"), ("x" * 300, "File name too long")],
    ids=["absent", "too long"],
)
async def test_a_failed_import_says_why_and_no_more(repo, repositories, name, why):
    repo.commit({"app/main.jsonnet": f"import '{name}'"})
    message = await refusal(repositories, app(repo))
    assert message.endswith(f"app/main.jsonnet cannot import '{name}': {why}")


async def test_endless_jsonnet_is_stopped(repo, repositories, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.3)
    repo.commit({"app/main.jsonnet": "local f(n) = if n == 0 then 1 else f(n - 1) + f(n - 1); f(99)"})
    assert "Jsonnet did not finish" in await refusal(repositories, app(repo))
