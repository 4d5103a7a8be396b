"""What stops a generator, and when its silence puts a set's losses in doubt."""

import pytest

from ebbtide.argo import parameters as keys
from ebbtide.argo.parameters import NEW_GLOBBING
from ebbtide.argo.sets.applicationset import GUARD_PERCENT, ApplicationSet
from ebbtide.argo.sets.removal import losses
from ebbtide.argo.sets.silence import FINGERPRINTS
from ebbtide.sources.urls import normalise_url
from support.apis import api, reply
from support.appsets import set_manifest
from support.objects import config_map, manifest
from support.sets import cluster, one_loop, secret, sets_fixture  # noqa: F401

URL = "https://git.invalid/fleet.git"
PULL = {"number": 1, "title": "A", "labels": [], "head": {"ref": "a", "sha": "1"}, "base": {"ref": "main"}}
LIST = {"list": {"elements": [{"team": "a"}, {"team": "b"}]}}


def git(path, kind="directories"):
    return {"git": {"repoURL": URL, kind: [{"path": path}]}}


def pulls(url, **fields):
    return {"pullRequest": {"github": {"api": url, "owner": "o", "repo": "r"} | fields}}


def matrix(*children):
    return {"matrix": {"generators": list(children)}}


def flags(data):
    return config_map("argocd", keys.PARAMETERS, **data)


def recorded(generated, earlier=None, judged=True):
    value = generated.silences.recorded(earlier or {}, judged=judged)
    return {"metadata": {"annotations": {FINGERPRINTS: value}}}


@pytest.fixture
def tree(tmp_path_factory):
    def holding(*files):
        root = tmp_path_factory.mktemp("tree")
        for name in files:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("{}")
        return {"checkouts": {normalise_url(URL): root}}

    return holding


@one_loop
@pytest.mark.parametrize(
    ("generators", "left", "silenced"),
    [
        ([git("a/*")], [], True),
        ([git("a/*")], ["a/1/f"], False),
        ([git("a/*"), git("b/*"), LIST], ["a/1/f"], True),
        ([git("a/*"), git("never/*")], ["a/1/f"], False),
        ([matrix(LIST, git("{{ .team }}/*"))], ["a/1/f", "a/2/f"], True),
        ([matrix(LIST, git("{{ .team }}/*"))], ["a/1/f", "b/1/f"], False),
        ([{"merge": {"mergeKeys": ["path"], "generators": [git("a/*"), git("b/*")]}}], ["b/1/f"], True),
        ([git("a/*") | {"selector": {"matchLabels": {"path.basename": "2"}}}], ["a/1/f"], True),
        ([matrix(LIST, git("a/*")) | {"selector": {"matchLabels": {"path.basename": "2"}}}], ["a/1/f"], True),
    ],
)
async def test_any_generator_that_goes_from_some_to_none_is_noticed(sets, tree, generators, left, silenced):
    before = recorded(await sets.generate(generators, around=tree("a/1/f", "a/2/f", "b/1/f")))
    after = await sets.generate(generators[::-1], "renamed", around=tree(*left))
    assert after.silences.are_new_to(before) == silenced
    assert after.silences.are_new_to(recorded(after, before, judged=False)) == silenced
    assert not after.silences.are_new_to(recorded(after, before))


@one_loop
async def test_an_edit_is_not_silence_and_a_set_with_no_record_counts_as_unedited(sets, tree):
    around = tree("a/1/f")
    before = recorded(await sets.generate([git("a/*")], around=around))
    edited = (await sets.generate([git("b/*")], around=around)).silences
    assert not edited.are_new_to(before) and edited.are_new_to({})
    assert edited.places == ["spec.generators[0].git"]
    emptied = await sets.generate([matrix({"list": {"elements": []}}, git("a/*"))], around=around)
    assert not emptied.silences.are_new_to({})


@one_loop
async def test_the_last_cluster_to_lose_its_label_is_noticed(sets):
    generators = [{"clusters": {"selector": {"matchLabels": {"tier": "prod"}}}}]
    before = recorded(await sets.generate(generators, given=[cluster("a", {"tier": "prod"})]))
    assert (await sets.generate(generators, given=[cluster("a")])).silences.are_new_to(before)


@one_loop
async def test_the_last_pull_request_may_close_but_a_repository_may_not_vanish(sets, tree):
    async def places(*generators):
        return (await sets.generate(list(generators), around=tree("a/1/f"))).silences.places

    async with api(lambda _: reply([])) as server:
        none = pulls(server.url)
        merge = {"merge": {"mergeKeys": ["number"], "generators": [none, {"list": {"elements": [{}]}}]}}
        assert await places(none, matrix(none, LIST), matrix(git("a/*"), none), matrix(LIST, merge)) == []
        assert await places(matrix(git("gone/*"), none)) == ["spec.generators[0].matrix.generators[0].git"]
    async with api(lambda _: reply([PULL])) as server:
        assert await places(matrix(pulls(server.url), git("{{ .branch }}/none/*"))) == []
    async with api(lambda _: reply({}, 404)) as server:
        lenient = {"pullRequest": pulls(server.url)["pullRequest"] | {"continueOnRepoNotFoundError": True}}
        assert await places(lenient) == ["spec.generators[0].pullRequest"]


def test_silence_holds_losses_of_any_size_unless_the_guard_is_off():
    obj, owned = set_manifest("set"), {"a": {}, "retired": {}}
    assert losses(ApplicationSet(obj), owned, set(), {"retired"}, silenced=True) == ({"retired"}, {"a"})
    obj["metadata"]["annotations"] = {GUARD_PERCENT: "100"}
    assert losses(ApplicationSet(obj), owned, set(), set(), silenced=True) == (set(owned), set())


@one_loop
@pytest.mark.parametrize(
    ("data", "label", "words"),
    [
        ({keys.SCM_ENABLED: " False "}, "scm-creds", "turned off"),
        ({keys.SCM_ENABLED: "no"}, "scm-creds", '"true" or "false"'),
        ({keys.SCM_ALLOWED: "https://other.example.com/"}, "scm-creds", keys.SCM_ALLOWED),
        ({keys.SCM_ALLOWED: "URL/api"}, "scm-creds", keys.SCM_ALLOWED),
        ({keys.STRICT_TOKENS: "true"}, "repository", "lacks the label"),
        ({keys.STRICT_TOKENS: "on"}, "", '"true" or "false"'),
        (
            {keys.SCM_ENABLED: "true", keys.SCM_ALLOWED: "x, URL ", keys.STRICT_TOKENS: "true"},
            "scm-creds",
            "",
        ),
        ({keys.SCM_ENABLED: "", keys.SCM_ALLOWED: "", keys.STRICT_TOKENS: "false"}, "", ""),
    ],
)
async def test_the_scm_switches_hold_before_any_request(sets, data, label, words):
    asked = []
    async with api(lambda request: asked.append(request) or reply([PULL])) as server:
        given = [
            secret("tokens", {"key": "sample"}, {"argocd.argoproj.io/secret-type": label} if label else {}),
            flags({key: value.replace("URL", server.url) for key, value in data.items()}),
        ]
        # The address is checked once a matrix has filled it in.
        templated = pulls("{{ .api }}", tokenRef={"secretName": "tokens", "key": "key"})
        generators = [matrix({"list": {"elements": [{"api": server.url}]}}, templated)]
        if words:
            assert words in await sets.error(generators, given=given) and not asked
        else:
            assert await sets.names(generators, "{{ .number }}", given=given) == ["1"]


def test_the_allow_list_does_not_bind_a_providers_public_address():
    assert keys.Parameters({keys.SCM_ALLOWED: "https://git.example.com/"}).forbids_scm("") == ""


@one_loop
@pytest.mark.parametrize("field", ["signatureKeys", "signaturekeys"])
async def test_a_project_that_asks_for_signatures_stops_a_git_generator(sets, field):
    project = manifest(
        "argoproj.io/v1alpha1", "AppProject", "argocd", "default", spec={field: [{"keyID": "A"}]}
    )
    generator = {"git": {"repoURL": "https://127.0.0.1:1/r", "directories": [{"path": "*"}]}}
    assert field in await sets.error([matrix(LIST, generator)], given=[project])
    assert await sets.names([LIST], "{{ .team }}", given=[project]) == ["a", "b"]


@one_loop
@pytest.mark.parametrize(
    ("key", "generator", "expected"),
    [
        (keys.NEW_GLOBBING, git("a/*/c.yaml", "files"), ["a/.h", "a/1"]),
        (keys.NEW_GLOBBING, git("a/**/c.yaml", "files"), ["a/.h", "a/1", "a/1/2", "a"]),
        (keys.NEW_GLOBBING, git("{a,b}/c.yaml", "files"), ["a", "b"]),
        (keys.HIDDEN_DIRECTORIES, git("a/*"), ["a/.h", "a/1"]),
    ],
)
async def test_flags_that_change_what_a_git_generator_finds(sets, tree, key, generator, expected):
    around = tree("a/c.yaml", "a/.h/c.yaml", "a/1/c.yaml", "a/1/2/c.yaml", "b/c.yaml")
    found = await sets.names([generator], "{{ .path.path }}", given=[flags({key: "true"})], around=around)
    assert sorted(found) == sorted(expected)
    assert key in await sets.error([generator], given=[flags({key: "yes"})], around=around)


@one_loop
async def test_the_newer_globbing_follows_links_but_not_in_a_circle_or_out(sets, tree, tmp_path_factory):
    around, given = tree("a/1/c.yaml"), [flags({NEW_GLOBBING: "true"})]
    (root,) = around["checkouts"].values()
    generators = [{"git": {"repoURL": git("*")["git"]["repoURL"], "files": [{"path": "b/**/c.yaml"}]}}]
    (root / "b").symlink_to("a")
    assert await sets.names(generators, "{{ .path.path }}", given=given, around=around) == ["b/1"]
    for target, words in (("..", "a folder that holds it"), (tmp_path_factory.mktemp("out"), "leads out")):
        (link := root / "a/1/link").symlink_to(target)
        assert words in await sets.error(generators, given=given, around=around)
        link.unlink()
