"""Fetching Argo CD's health checks, and judging by them."""

import subprocess
import sys
import time

import pytest

from ebbtide import cache
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.settings import Settings
from ebbtide.health import Health, State
from ebbtide.lua import fetching, library
from ebbtide.lua.verdicts import health_of
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import kind_of
from ebbtide.sandbox import binaries
from support.repositories import Link


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("EBBTIDE_HEALTH_CACHE", str(tmp_path / "cache"))


def saying(message, status="Healthy"):
    return f"return {{status = '{status}', message = '{message}'}}"


def thing(api_version="example.com/v1", kind="Queue", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}} | fields


def write(folder, scripts):
    for key, script in scripts.items():
        (folder / key).mkdir(parents=True)
        (folder / key / "health.lua").write_text(script)
    return folder


def assert_is_the_release(scripts):
    assert len(scripts) == 227
    library.store(scripts)
    refused = {"conditions": [{"type": "Ready", "status": "False", "message": "no"}]}
    assert health_of(thing("cert-manager.io/v1", "Issuer", status=refused)) == Health(State.DEGRADED, "no")
    unsynced = {"conditions": [{"type": "Synced", "status": "False", "message": "no"}]}
    assert health_of(thing("s3.aws.upbound.io/v1", "Bucket", status=unsynced)).state is State.DEGRADED


@pytest.mark.skipif(sys.platform != "linux", reason="the program for this platform is not an ELF file")
def test_the_checks_are_read_out_of_the_program():
    assert_is_the_release(fetching.from_program(binaries.fetch("argocd")["argocd"]))


@pytest.mark.thorough
def test_the_release_is_downloaded_and_its_checksum_is_checked(monkeypatch):
    assert_is_the_release(fetching.from_release())
    monkeypatch.setattr(fetching, "_SHA256", "0" * 64)
    with pytest.raises(EbbtideError, match="has the checksum"):
        fetching.from_release()


def test_the_checks_are_of_the_version_that_ebbtide_is_compared_with():
    assert binaries.PACKAGES["argocd"].series == fetching.VERSION


def test_a_fetch_from_a_folder_replaces_all_and_a_failed_one_nothing(ebbtide, tmp_path):
    first = {"example.com/Queue": "\ufeff" + saying("first") + "\r\n", "batch/Job": saying("unused")}
    write(tmp_path / "checkout/resource_customizations", first)
    done = ebbtide("fetch", "Health-Checks", "--from", f" {tmp_path / 'checkout'} ")
    assert done.out.strip() == str(cache.health_checks())
    assert "batch/Job" in done.err
    assert health_of(thing()).message == "first"
    assert health_of(thing("batch/v1", "Job")).state is State.PROGRESSING

    (tmp_path / "empty").mkdir()
    for name, words in {"empty": "has no health checks", "absent": "is not a folder"}.items():
        assert words in ebbtide("fetch", "health-checks", "--from", tmp_path / name, code=1).err
    ebbtide("fetch", "kubectl", "--from", tmp_path / "checkout", code=2)
    assert health_of(thing()).message == "first"

    ebbtide("fetch", "health-checks", "--from", write(tmp_path / "own", {"example.com/Topic": saying("")}))
    assert health_of(thing()) is None


def test_a_fetch_from_git_minds_only_the_links_among_the_checks(repository, tmp_path):
    script = "resource_customizations/example.com/Queue/health.lua"
    repository.commit({script: "old", "testdata/link": Link("../../outside")})
    repository.tag("v1")
    repository.commit({script: "new"})
    assert fetching.from_source(repository.url) == {"example.com/Queue": "new"}
    address = f"{repository.url}//resource_customizations?ref=v1"
    assert fetching.from_source(address) == {"example.com/Queue": "old"}
    with pytest.raises(EbbtideError, match="is not a folder"):
        fetching.from_source(f"{repository.url}//absent")

    private = write(tmp_path / "private", {"example.com/Queue": "private"})
    for link, target in {script: "example.com/Queue/health.lua", "resource_customizations": ""}.items():
        repository.commit({link: None})
        repository.commit({link: Link(str(private / target))})
        with pytest.raises(EbbtideError, match="leads out of the repository"):
            fetching.from_source(repository.url)


def test_wildcards_are_tried_in_sorted_order_and_mind_the_case():
    library.store({key: saying(key) for key in ("_.b.io/_", "_.io/_", "a.b.io/Own", "a.b.io/_", "_.com/q_")})
    for group, kind, expected in (("a.b.io", "Own", "a.b.io/Own"), ("a.b.io", "Queue", "_.b.io/_")):
        assert health_of(thing(f"{group}/v1", kind)).message == expected
    assert health_of(thing("b.io/v1")).message == "_.io/_"
    assert health_of(thing()) is None
    assert health_of(thing("rbac.authorization.k8s.io/v1", "Role")) is None


async def test_the_controller_asks_the_users_own_scripts_first(tmp_path):
    library.store({f"example.com/{kind}": saying("fetched") for kind in ("Queue", "Topic", "User")})
    settings = Settings.parse({"resource.customizations": f'"*/Queue":\n  health.lua: "{saying("cm")}"'})
    async with Scripts(write(tmp_path / "own", {"_/Topic": saying("folder")}), print) as scripts:
        for kind, expected in {"Queue": "cm", "Topic": "folder", "User": "fetched"}.items():
            assert scripts.has_check(settings, kind_of(thing(kind=kind)))
            assert (await scripts.health(settings, thing(kind=kind))).message == expected


def test_a_kind_that_the_checks_leave_out_is_judged_but_not_guessed_at():
    blank, failed = thing(status={"conditions": []}), thing(status={"phase": "Failed"})
    assert health_of(blank).guess
    library.store({"example.com/Topic": saying("")})
    assert health_of(blank) is None
    assert health_of(failed).state is State.DEGRADED


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("while true do pcall(function() while true do end end) end", "ran for too long"),
        ("local a = 'a' while true do a = a .. a end", "ran out of memory"),
        ("io.open('a')", "failed"),
        ("error('a\\n\\27b', 0)", "failed: a b"),
    ],
)
def test_a_script_cannot_stop_or_leave_the_process_that_runs_it(script, words):
    library.store({"example.com/Queue": script})
    health = health_of(thing())
    assert health.state is State.UNKNOWN
    assert words in health.message


def test_scripts_tell_the_time_in_utc(monkeypatch):
    noon = "os.time({year = 2025, month = 7, day = 1})"
    library.store({"_/_": f"return {{status = 'Healthy', message = {noon} .. os.date(' %H', 0)}}"})
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        health = health_of(thing())
    time.tzset()
    assert health.message == "1751371200 00"


def test_a_damaged_file_is_reported_and_the_built_in_judge_takes_over(caplog):
    library.store({}).write_text("[")
    assert health_of(thing(status={"phase": "Failed"})).state is State.DEGRADED
    assert "ebbtide fetch health-checks" in caplog.text


def test_built_in_kinds_read_no_checks_and_load_no_lua():
    library.store({}).write_text("damaged, so reading it would give a warning")
    program = (
        "import sys, ebbtide.engine.judge as j, ebbtide.engine.status;"
        "j.health_of({'apiVersion': 'batch/v1', 'kind': 'CronJob'}); print('lupa' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("False", "")
