"""Git repositories: revisions, transports, credentials, and what is shared between callers."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from ebbtide.model.errors import EbbtideError
from ebbtide.sources import limits
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.disk_cache import DiskCache, Workspace
from ebbtide.sources.urls import normalise_url
from support.repositories import (
    LOGIN,
    PASSWORD,
    USERNAME,
    config_map,
    context,
    hung_repository,
    names,
    refusal,
    render,
)


def at(url, revision="", **fields):
    return {"repoURL": url, "path": ".", "targetRevision": revision, **fields}


def holding(name):
    return {"app.yaml": [config_map(name)]}


async def test_each_kind_of_revision(repo, repositories):
    commits = {}
    for tag in ("v1.0.0", "v1.2.0", "v1.10.0", "v2.0.0-rc.1", "web/v3.1.0"):
        commits[tag] = repo.commit(holding("tagged") | {"tag": tag})
        repo.tag(tag)
    head = repo.commit(holding("head"))
    side = repo.commit(holding("side"), branch="3.x")
    expected = {
        "": head, "HEAD": head, " main ": head, "refs/heads/main": head, "3.x": side,
        "v1.2.0": commits["v1.2.0"], "1.*": commits["v1.10.0"], "~1.2": commits["v1.2.0"],
        ">=2.0.0-0": commits["v2.0.0-rc.1"], side.upper(): side, commits["v1.0.0"][:8]: commits["v1.0.0"],
    }  # fmt: skip
    sources = [at(repo.url, revision) for revision in expected] + [at(repo.url, "3.x", tagPrefix="web/")]
    assert await repositories.resolve(sources, context(), max_age=0) == [
        *expected.values(),
        commits["web/v3.1.0"],
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"targetRevision": "gone"}, "there is no branch, tag or commit 'gone'"),
        ({"targetRevision": "--upload-pack=false"}, "there is no branch, tag or commit '--upload-pack"),
        ({"targetRevision": "9.x"}, "no tag is in the range '9.x'"),
        ({"targetRevision": "a" * 40}, "there is no branch, tag or commit 'aaaa"),
        ({"path": "gone"}, "the path 'gone' does not exist"),
        ({"path": "app.yaml"}, "is not a folder"),
        ({"path": "../.."}, "leads out of the repository"),
        ({"path": "/"}, "is absolute"),
        ({"path": ""}, "give a path or a chart"),
        ({"path": 1}, "Expected `str`, got `int` - at `path`"),
        ({"plugin": {}}, "plugins are not supported"),
        ({"helm": {"values": "a: b"}, "directory": {"recurse": True}}, "both Helm and Directory"),
    ],
)
async def test_a_source_that_cannot_be_read_is_an_error(repo, repositories, fields, message):
    repo.commit(holding("a"))
    assert message in await refusal(repositories, at(repo.url) | fields)


async def test_listings_are_reused_until_too_old_or_forgotten(repo, repositories):
    async def head(max_age):
        return (await repositories.resolve([at(repo.url)], context(), max_age=max_age))[0]

    first = repo.commit(holding("a"))
    assert await head(600) == first
    second = repo.commit(holding("b"))
    assert (await head(600), await head(0)) == (first, second)
    third = repo.commit(holding("c"))
    repositories.forget(repo.url.upper().removesuffix(".GIT") + "/")
    assert await head(600) == third


async def test_many_apps_share_one_listing_and_one_fetch(repo, repositories, requests):
    repo.commit(holding("a"))
    results = await asyncio.gather(
        *(render(repositories, at(repo.url), instance=f"app-{n}") for n in range(20))
    )
    assert [names(result) for result in results] == [["a"]] * 20
    assert requests == ["ls-remote", "fetch"]
    assert await render(repositories, at(repo.url), instance="app-0") is results[0]
    assert await render(repositories, at(repo.url), instance="app-0", hard=True) is not results[0]


async def test_a_render_that_a_commit_left_as_it_was_is_held_once(repo, repositories):
    async def rendered(value, other):
        repo.commit({"app.yaml": [config_map("a") | {"immutable": value}], "other": other})
        return await render(repositories, at(repo.url))

    first = await rendered(1, "one")
    assert await rendered(1, "two") is first
    assert (await rendered(True, "two")).manifests[0].body["immutable"] is True


async def test_late_callers_share_the_next_listing_and_not_the_one_under_way(repo, repositories, requests):
    repo.commit(holding("a"))
    tasks = []
    for _ in range(5):
        tasks.append(asyncio.create_task(repositories.resolve([at(repo.url)], context(), max_age=0)))
        for _ in range(5):
            await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    assert requests == ["ls-remote"] * 2


async def test_one_callers_cancellation_leaves_the_others_their_answer(repo, repositories):
    head = repo.commit(holding("a"))
    first, second = (
        asyncio.create_task(repositories.render([at(repo.url)], [head], context())) for _ in "12"
    )
    await asyncio.sleep(0.01)
    assert first.cancel(), "it had ended already"
    assert names(await second) == ["a"]


async def test_a_hung_repository_holds_up_no_other_and_is_let_go(repo, repositories):
    repo.commit(holding("a"))
    with hung_repository() as url:
        stuck = asyncio.create_task(render(repositories, at(url)))
        assert names(await render(repositories, at(repo.url))) == ["a"]
        while url not in subprocess.check_output(["ps", "axww"], text=True):
            assert not stuck.done()
            await asyncio.sleep(0.05)
        stuck.cancel()
        await asyncio.wait([stuck])
        assert url not in subprocess.check_output(["ps", "axww"], text=True)


async def test_a_hung_repository_times_out(repositories, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LISTING_SECONDS", 0.3)
    with hung_repository() as url:
        assert "git ls-remote did not finish in 0.3 seconds" in await refusal(repositories, at(url))


async def test_a_failure_is_not_remembered(repo, repositories):
    head = repo.commit(holding("a"))
    away = repo.path.rename(repo.path.with_suffix(".away"))
    assert "git fetch failed" in await refusal(repositories, at(repo.url, head))
    away.rename(repo.path)
    assert names(await render(repositories, at(repo.url, head))) == ["a"]


async def test_an_old_commit_is_fetched_after_a_new_one(repo, repositories):
    old, new = repo.commit(holding("old")), repo.commit(holding("new"))
    assert names(await render(repositories, at(repo.url, new), at(repo.url, old[:7]))) == ["new", "old"]
    assert names(await render(repositories, at(repo.url, repo.commit(holding("newer"))))) == ["newer"]


@pytest.mark.parametrize(
    "secret",
    [LOGIN, LOGIN | {"password": f"{PASSWORD}\n", "forceHttpBasicAuth": "True"}, {"bearerToken": PASSWORD}],
)
async def test_https_with_credentials(git_server, repo, repositories, secret):
    repo.commit(holding("a"))
    trust = {"tls_certificates": git_server.tls_certificates}
    assert names(await render(repositories, at(repo.https_url), secret=secret, **trust)) == ["a"]


async def test_an_unknown_authority_is_refused_unless_insecure(repo, repositories):
    repo.commit(holding("a"))
    assert "argocd-tls-certs-cm" in await refusal(repositories, at(repo.https_url), secret=LOGIN)
    assert names(await render(repositories, at(repo.https_url), secret=LOGIN | {"insecure": "true"})) == ["a"]


async def test_what_one_login_fetched_is_not_served_to_another(git_server, repo, repositories):
    source, trust = (
        at(repo.https_url, repo.commit(holding("a"))),
        {"tls_certificates": git_server.tls_certificates},
    )
    assert names(await render(repositories, source, secret=LOGIN, **trust)) == ["a"]
    assert "needs credentials" in await refusal(repositories, source, **trust)
    wrong = LOGIN | {"password": "wrong"}
    assert "Authentication failed" in await refusal(repositories, source, secret=wrong, **trust)


async def test_a_login_in_the_address_reaches_no_command_line(
    git_server, repo, repositories, tmp_path, monkeypatch
):
    repo.commit(holding("a"))
    (spy := tmp_path / "bin" / "git").parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/log\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(spy.parent), prepend=os.pathsep)
    source = at(repo.https_url.replace("://", f"://{USERNAME}:{PASSWORD}@"))
    rendered = await render(repositories, source, tls_certificates=git_server.tls_certificates)
    assert str(rendered.manifests[0].origin) == f"{repo.https_url}//app.yaml:1"
    assert "fetch" in (log := (tmp_path / "log").read_text())
    assert PASSWORD not in log


async def test_ssh_checks_host_keys_unless_insecure(git_server, repo, repositories):
    repo.commit(holding("a"))
    source = at(repo.ssh_url)
    secret = {"sshPrivateKey": git_server.ssh_key.replace("\n", "\r\n").strip()}
    known = {"known_hosts": git_server.known_hosts}
    assert names(await render(repositories, source, secret=secret, **known)) == ["a"]
    assert "argocd-ssh-known-hosts-cm" in await refusal(repositories, source, secret=secret)
    assert "Permission denied" in await refusal(repositories, source, **known)
    assert await repositories.resolve([source], context(secret | {"insecure": "true"}), max_age=0)


@pytest.mark.parametrize("field", ["githubAppPrivateKey", "gcpServiceAccountKey", "enableLfs"])
async def test_unsupported_secret_fields_fail_closed(repo, repositories, field):
    assert f"remove {field}" in await refusal(repositories, at(repo.url), secret={field: "true"})


async def test_local_addresses_are_off_unless_allowed(repo, repositories, tmp_path):
    repo.commit(holding("a"))
    for url in (str(repo.path), f"file://{repo.path}"):
        assert "local addresses are turned off" in await refusal(repositories, at(url))
        assert names(await render(Repositories(tmp_path, allow_local=True), at(url))) == ["a"]


@pytest.mark.parametrize(
    "url", ["ext::true", "--version", "ssh://-V/a", "ftp://127.0.0.1/a", "a b", "{}/../a.git"]
)
async def test_other_addresses_never_reach_git(repo, repositories, requests, url):
    assert "address" in await refusal(repositories, at(url.format(repo.url)))
    assert requests == []


async def test_a_commit_past_the_limit_is_refused(repo, repositories, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TREE_FILES", 1)
    repo.commit({"a": "", "b": ""})
    assert "the commit holds more than" in await refusal(repositories, at(repo.url))


async def test_an_unusable_cache_is_an_ordinary_error(repo, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EbbtideError, match="cannot work in the repository cache"):
        await render(Repositories(tmp_path / "file"), at(repo.url))


async def test_the_shelf_removes_the_oldest_folders_that_nobody_holds(tmp_path):
    async def fill(folder):
        return folder

    disk_cache, folders = DiskCache(Workspace(tmp_path), folders=3, size=2**30), []
    async with disk_cache.hold("held", fill) as held:
        for key in range(4):
            async with disk_cache.hold(key, fill) as folder:
                folders.append(folder)
        assert [folder.exists() for folder in (held, *folders)] == [True, False, False, True, True]


async def test_a_dead_process_leaves_nothing_in_the_cache_and_a_live_one_keeps_its_own(tmp_path):
    (left := tmp_path / "sources-left").mkdir()
    first, second = Workspace(tmp_path), Workspace(tmp_path)
    own = await first.new_folder()
    await second.new_folder()
    assert (left.exists(), own.exists()) == (False, True)


def test_spellings_of_one_repository_compare_equal():
    spellings = [
        "git@Example.com:team/Shop.git",
        "ssh://git@example.com/team/shop/",
        " git@example.com:/team/shop",
    ]
    assert set(map(normalise_url, spellings)) == {"git@example.com/team/shop"}
    assert normalise_url("https://me:token@example.com/shop.git/") == "https://example.com/shop"


def test_reading_local_sources_does_not_import_any_of_this():
    code = "import sys, ebbtide.sources; sys.exit('ebbtide.sources.remote' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
