"""The git generator, on a real git server and on a local checkout."""

import math

import pytest

from ebbtide.argo.pushes import Push
from ebbtide.argo.sets.generation import concerns
from ebbtide.argo.sets.generators import paths
from ebbtide.sources.remote import Repositories
from ebbtide.sources.urls import normalise_url
from support.repositories import LOGIN, PASSWORD, GitServer, config_map
from support.sets import appset, one_loop, secret, sets_fixture  # noqa: F401

URL = "https://git.invalid/Team/fleet.git"
FILES = {
    "apps/Web_1/config.yaml": "\ufeffsize: 1000000\r\nzones: [{name: a}]\r\n",
    "apps/db/config.yaml": '[{"size": 1}, {"size": 2.5}]',
    "apps/db/deep/config.yaml": "",
    "apps/.hidden/config.yaml": "size: 0",
    "apps/[x]/notes.txt": "text",
    "top.yaml": "size: 7\n---\nsize: 8",
}


def git(kind, *patterns, url=URL, **fields):
    entries = [{"path": each.removeprefix("!"), "exclude": each.startswith("!")} for each in patterns]
    return [{"git": {"repoURL": url, kind: entries, **fields}}]


@pytest.fixture(scope="module")
def server():
    with GitServer() as running:
        yield running


@pytest.fixture
def checkout(tmp_path):
    for name, content in (FILES | {".git/config.yaml": "]"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    return {"checkouts": {normalise_url(URL): tmp_path}}


@one_loop
@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*"], ["apps"]),
        (["!apps/db", "apps/*"], ["apps/Web_1", "apps/[x]"]),
        (["apps/**", "!apps/[^a-z]*"], ["apps/db"]),
        (["*/*/*", r"apps/\[x\]"], ["apps/[x]", "apps/db/deep"]),
        (["absent/*"], []),
    ],
)
async def test_directories_match_segment_by_segment(sets, checkout, patterns, expected):
    assert await sets.names(git("directories", *patterns), "{{ .path.path }}", around=checkout) == expected


@one_loop
async def test_files_are_those_that_git_would_list(sets, server, tmp_path):
    repository = server.repository("listing")
    repository.commit(dict.fromkeys(FILES, ""))
    repository.git("read-tree", "main")
    around = {"repositories": Repositories(tmp_path)}
    for pattern in (
        "apps/*/config.yaml",
        "apps/**/deep/*",
        "*.yaml",
        "./apps/db/",
        ".",
        "apps/[x]",
        "a?ps/[^W]*",
    ):
        listed = repository.git(f"--work-tree={tmp_path}", "-C", tmp_path, "ls-files", "--", pattern).split()
        name = "{{ printf `%s/%s` .path.path .path.filename | clean }}"
        assert (
            await sets.names(git("files", pattern, url=repository.url), name, around=around) == listed != []
        )


@one_loop
async def test_the_parameters_of_files_in_both_forms(sets, checkout):
    generators = git("files", "apps/W*", "apps/db/*.yaml", "!*/deep/*", pathParamPrefix="p")
    first, *others = await sets.parameters(generators, around=checkout)
    assert [each["size"] for each in others] == [1, 2.5]
    path = {"path": "apps/Web_1", "segments": ["apps", "Web_1"], "basename": "Web_1"}
    path |= {"basenameNormalized": "web-1", "filename": "config.yaml", "filenameNormalized": "config.yaml"}
    assert first == {"size": 1000000, "zones": [{"name": "a"}], "p": {"path": path}}
    name = "{{path}} {{path[1]}} {{path.basenameNormalized}} {{zones.0.name}} {{size}} {{values.v}}"
    generators = git("files", "apps/W*", values={"v": "{{path.filename}}"})
    expected = ["apps/Web_1 Web_1 web-1 a 1e+06 config.yaml"]
    assert await sets.names(generators, name, go=False, around=checkout) == expected


@one_loop
async def test_what_has_no_effect_is_reported(sets, checkout):
    generators = git("files", "top.yaml") + git("directories", "apps/*/")
    generated = await sets.generate(generators, "{{ .size }} {{ .path.path }}", around=checkout)
    assert [each["metadata"]["name"] for each in generated.applications] == ["7 ."]
    first, second = generated.warnings
    assert first.endswith("top.yaml:3: only the first document of a file gives parameters")
    assert second.startswith("spec.generators[1].git.directories[0].path can match nothing")


@one_loop
async def test_a_faulty_file_or_pattern_is_an_error(sets, checkout, tmp_path):
    (tmp_path / "bad.yaml").write_text("a: 1\nb: [")
    (tmp_path / "big.yaml").write_text("#" * (paths.LARGEST_FILE + 1))
    (tmp_path / "out.yaml").symlink_to(tmp_path.parent / "elsewhere.yaml")
    for pattern, expected in {
        "bad.yaml": "//bad.yaml:",
        "big.yaml": "//big.yaml: larger than 4 MiB",
        "out.yaml": "leads out of the repository",
        "*.txt": "notes.txt: expected a map, or a list of maps",
        "../*": "inside it",
        "apps/[a": "files[0].path has a [ that is never closed",
    }.items():
        message = await sets.error(git("files", pattern), around=checkout)
        assert message.startswith("spec.generators[0].git: ") and expected in message


@one_loop
async def test_a_repository_is_asked_once_a_pass_and_as_max_age_allows(sets, server, tmp_path):
    repository, asked = server.repository("ages"), []
    repository.commit({"a/one/f": "", "b/two/f": ""})
    around = {"repositories": Repositories(tmp_path, on_request=lambda _, kind, __: asked.append(kind))}
    tops = {"list": {"elements": [{"top": "a"}, {"top": "b"}]}}
    generators = [{"matrix": {"generators": [tops, *git("directories", "{{ .top }}/*", url=repository.url)]}}]

    async def names(max_age):
        return await sets.names(generators, "{{ .path.basename }}", around=around, max_age=max_age)

    assert (await names(0), asked) == (["one", "two"], ["ls-remote", "fetch"])
    repository.commit({"a": None}, submodules=["vendor"])
    assert (await names(math.inf), len(asked)) == (["one", "two"], 2)
    assert await names(0) == ["two"]
    assert "gone" in await sets.error(
        git("directories", "*", url=repository.url, revision="gone"), around=around
    )
    inside = git("directories", "*/*", url=repository.url)
    assert "submodules are not supported" in await sets.error(inside, around=around)


@one_loop
async def test_credentials_are_those_of_the_templates_project(sets, server):
    repository = server.repository("private")
    repository.commit({"a/f": ""})
    generators = git("directories", "*", url=repository.https_url)

    def given(project):
        fields = {"url": repository.https_url, "project": project, **LOGIN}
        trust = config_map("argocd-tls-certs-cm", **server.tls_certificates)
        return [trust, secret("login", fields, {"argocd.argoproj.io/secret-type": "repository"})]

    assert await sets.names(generators, "{{ .path.path }}", given=given("default")) == ["a"]
    message = await sets.error(generators, given=given("other"))
    assert "needs credentials" in message and PASSWORD not in message


@pytest.mark.parametrize(
    ("url", "revision", "concerned"),
    [
        (URL, "HEAD", True),
        ("git@git.invalid:team/fleet", "main", True),
        (URL, "other", False),
        (URL, "{{ .branch }}", True),
        ("https://git.invalid/team/other", "main", False),
        ("{{ .url }}", "main", True),
    ],
)
def test_which_pushes_concern_a_set(url, revision, concerned):
    nested = [{"matrix": {"generators": [{"list": {}}, *git("files", "*", url=url, revision=revision)]}}]
    push = Push(frozenset({"git.invalid/team/fleet"}), "refs/heads/main", "main")
    assert concerns(appset(nested), push) == concerned
