"""Lua and jq, in real workers."""

import asyncio
import copy

import pytest

from ebbtide.argo.scripting import pool
from ebbtide.argo.scripting.runner import Runner
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.settings import Settings
from ebbtide.health import Health, State
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import kind_of

FOREVER = "while true do pcall(function() while true do end end) end"
HEALTHY = "return {status = 'Healthy'}"


def queue(name="orders", api_version="example.com/v1", kind="Queue", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": "1"}, **fields}


def checking(script, kind="example.com_Queue"):
    return Settings.parse({f"resource.customizations.health.{kind}": script})


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def scripts(warnings):
    async with Scripts(None, warnings.append) as scripts:
        yield scripts


@pytest.fixture
def workers(monkeypatch):
    """Every worker that is started, with less time than usual to run away in."""
    monkeypatch.setattr(pool, "CPU_SECONDS", 0.2)
    started, start = [], asyncio.create_subprocess_exec

    async def noting(*args, **kwargs):
        started.append(await start(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", noting)
    return started


async def test_scripts_run_as_under_argo_cd(scripts):
    obj = queue(spec={"size": 6, "list": ["a", "b"], "none": None, "name": "é", "huge": 2**70})
    for expression, message in {
        "obj.spec.size / 2 .. ' of ' .. table.getn(obj.spec.list)": "3 of 2",
        "table.concat({unpack(obj.spec.list)}) .. tostring(obj.spec.none)": "abnil",
        "require('os').date('%Y', os.time({year = '2026', month = 1, day = 2}))": "2026",
        "obj.spec.name .. obj.spec.name:sub(1, 1)": "é\ufffd",
        "tostring(io or debug or load or dofile or python or os.getenv or os.execute or string.dump)": "nil",
    }.items():
        script = f"goto on\n::on::\nreturn {{status = 'Degraded', message = {expression}}}"
        assert await scripts.health(checking(script), obj) == Health(State.DEGRADED, message)
    assert await scripts.health(checking("return {}"), obj) is None


async def test_a_faulty_script_gives_unknown_and_leaves_nothing_behind(scripts):
    for script, said in {
        "string.upper = nil\nreturn obj.status.phase": "health.lua:2:",
        "return {": "health.lua:1:",
        "return {status = 'Fine'}": "must give a status",
        "return 'Healthy'": "returned a string",
        "setmetatable({}, {__gc = print})": "__gc",
    }.items():
        health = await scripts.health(checking(script), queue())
        assert (health.state, said in health.message) == (State.UNKNOWN, True)
    after = await scripts.health(checking("return {status = 'Healthy', message = ('a'):upper()}"), queue())
    assert after == Health(State.HEALTHY, "A")
    secret = queue(api_version="v1", kind="Secret", data={"key": "hunter2"})
    assert "hunter2" not in (await scripts.health(checking("error(obj.data.key)", "Secret"), secret)).message


async def test_the_order_of_lookup(tmp_path):
    def saying(message):
        return f"return {{status = 'Healthy', message = '{message}'}}"

    for folder in ("example.com/Queue", "_.com/_", "_ample.com/_", "Service"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "health.lua").write_text("\ufeff" + saying(folder) + "\r\n")
    wildcard = {"resource.customizations": f'"*/Queue":\n  health.lua: |\n    {saying("wildcard")}'}
    exact = wildcard | {"resource.customizations.health.example.com_Queue": saying("exact")}
    async with Scripts(tmp_path, print) as scripts:
        for data, obj, expected in (
            (exact, queue(), "exact"),
            (wildcard, queue(), "wildcard"),
            ({}, queue(), "example.com/Queue"),
            ({}, queue(kind="Topic"), "_ample.com/_"),
            ({}, queue(api_version="v1", kind="Service"), "Service"),
            (exact, queue(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "being deleted"),
        ):
            assert scripts.has_check(Settings.parse(data), kind_of(obj))
            assert (await scripts.health(Settings.parse(data), obj)).message == expected
    with pytest.raises(EbbtideError, match="not a folder"):
        Scripts(tmp_path / "absent", print)


async def test_workers_start_only_for_scripts_and_are_reused_and_stopped(workers):
    settings, job = checking(HEALTHY), queue(api_version="batch/v1", kind="Job")
    async with Scripts(None, print) as scripts:
        assert not scripts.has_check(settings, kind_of(job))
        assert (await scripts.health(settings, job)).state == State.PROGRESSING
        await scripts.fingerprint(settings, job)
        assert workers == []
        await asyncio.gather(*(scripts.health(settings, queue(str(each))) for each in range(20)))
        workers[0].kill()
        await workers[0].wait()
        assert await scripts.health(settings, queue()) == Health(State.HEALTHY)
    assert [worker.returncode for worker in workers] == [-9, -9]


async def test_spare_workers_are_retired_and_one_stays(workers, monkeypatch):
    monkeypatch.setattr(pool, "_SPARE_FOR", 0.05)
    monkeypatch.setattr(pool, "_WORTH_WAITING", 0)
    slow = [checking(f"for i = {first}, 2e6 do end {HEALTHY}") for first in range(4)]
    async with Scripts(None, print) as scripts, asyncio.timeout(60):
        await asyncio.gather(*(scripts.health(settings, queue()) for settings in slow))
        assert len(workers) > 1
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # Retiring comes to an end.
        assert [worker.returncode for worker in workers].count(None) == 1


async def test_runaways_are_stopped_and_reported(scripts, warnings):
    for script, said in ((FOREVER, "ran for more than 1 s"), ("return ('x'):rep(2^30)", "ran out of memory")):
        assert await scripts.health(checking(script), queue()) == Health(
            State.UNKNOWN, f"the health check {said}"
        )
    assert await scripts.paths(['.[reduce range(40) as $_ ("x"; . + .)]', ".kind"], queue()) == [["kind"]]
    assert len(warnings) == 3


async def test_runaways_hold_up_no_other_script(scripts, monkeypatch):
    monkeypatch.setattr(pool, "CPU_SECONDS", 600)
    await scripts.health(checking(HEALTHY), queue())
    stuck = [asyncio.create_task(scripts.health(checking(f"{FOREVER} -- {n}"), queue())) for n in range(8)]
    await asyncio.sleep(0)
    assert await scripts.health(checking(HEALTHY), queue()) == Health(State.HEALTHY)
    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()
    await asyncio.wait(stuck)
    assert await scripts.paths([".kind"], queue()) == [["kind"]]


async def test_a_runaway_rests_for_its_object_and_then_for_all(workers):
    now = 0
    runner = Runner(lambda: now)
    script = f"if obj.metadata.name ~= 'good' then {FOREVER} end {HEALTHY}"

    async def attempt(*names):
        jobs = (runner.run("lua", script, queue(name)) for name in names)
        return [isinstance(each, dict) for each in await asyncio.gather(*jobs, return_exceptions=True)]

    try:
        assert await attempt("a", "a", "good", "a") == [False, False, True, False]
        assert len(workers) == 2
        assert not any(await attempt(*"bcdefgh", "good"))
        assert len(workers) == 4
        now = 31
        assert await attempt("good") == [True]
    finally:
        await runner.close()


async def test_jq_paths(scripts, warnings):
    obj = queue(spec={"items": [{"name": "a"}, {"name": "b"}, {"name": "c"}]})
    for expression, paths in {
        '.spec.items[] | select(.name == "b") | .name  # why': [["spec", "items", 1, "name"]],
        ".spec.items[-1], .spec.items[7], .spec.items[-7]": [["spec", "items", 2]],
        ".spec.items[1:]": [["spec", "items", 1], ["spec", "items", 2]],
        ".spec.items[1:][0].name": [["spec", "items", 1, "name"]],
        ".spec.absent.key": [["spec", "absent", "key"]],
        ".spec.absent[].key": [],
        ".[env, $ENV | keys[]]": [],
    }.items():
        assert await scripts.paths([expression], obj) == paths
    assert warnings == []


async def test_a_bad_expression_warns_once_and_shows_no_value(scripts, warnings):
    bad = [".data | to_entries | map(.) | .[].value", ".data.key.deeper", ".data[", "error(.data.key)"]
    for value in ("hunter2", "hunter3"):
        assert await scripts.paths([*bad, ".data"], queue(data={"key": value})) == [["data"]]
    assert len(warnings) == len(bad)
    assert "is not a path" in warnings[0]
    assert "hunter" not in str(warnings)


@pytest.mark.parametrize(
    ("settings", "path", "value", "noticed"),
    [
        ({}, "metadata.resourceVersion", "2", False),
        ({}, "status.seen", 2, True),
        ({"ignoreResourceUpdates": "jsonPointers: [/status]"}, "status.seen", 2, False),
        (
            {"ignoreResourceUpdates": "jsonPointers: [/status]"},
            "status.conditions",
            [{"type": "Ready", "status": "False"}],
            True,
        ),
        ({"ignoreResourceUpdates": "jsonPointers: [/metadata]"}, "metadata.labels", {"a": "b"}, False),
        ({"ignoreResourceUpdates": "jsonPointers: [/metadata]"}, "metadata.uid", "2", True),
        ({"ignoreResourceUpdates": "jsonPointers: [/metadata]"}, "metadata.finalizers", ["a/b"], True),
        ({"ignoreResourceUpdates": "jsonPointers: [/metadata]"}, "metadata.deletionTimestamp", "now", True),
        (
            {"ignoreResourceUpdates": "jsonPointers: [/metadata/labels/a~1b]"},
            "metadata.labels",
            {"a/b": "c"},
            False,
        ),
        ({"ignoreDifferences": "jqPathExpressions: ['.spec.list[1]']"}, "spec.list", [1, 5], False),
        ({"ignoreDifferences": "jsonPointers: [/spec/list/1]"}, "spec.list", [5, 2], True),
    ],
)
async def test_fingerprints(scripts, settings, path, value, noticed):
    parsed = Settings.parse({f"resource.customizations.{key}.all": text for key, text in settings.items()})
    before = queue(
        spec={"list": [1, 2]}, status={"seen": 1, "conditions": [{"type": "Ready", "status": "True"}]}
    )
    after = dict(reversed(copy.deepcopy(before).items()))
    section, key = path.split(".")
    after[section][key] = value
    assert (await scripts.fingerprint(parsed, before) != await scripts.fingerprint(parsed, after)) == noticed
    assert after[section][key] == value


@pytest.mark.parametrize(
    "data",
    [
        {"resource.ignoreResourceUpdatesEnabled": "false"},
        {"resource.compareoptions": "ignoreDifferencesOnResourceUpdates: false"},
        {"resource.customizations.health.example.com_Queue": "return {status = obj.spec}"},
    ],
)
async def test_what_makes_an_ignored_difference_count_as_an_update(scripts, data):
    ignoring = {"resource.customizations.ignoreDifferences.all": "jsonPointers: [/spec]"}
    for given, distinct in ((ignoring, 1), (ignoring | data, 2)):
        digests = {
            await scripts.fingerprint(Settings.parse(given), queue(spec=each))
            for each in ("Healthy", "Degraded")
        }
        assert len(digests) == distinct
