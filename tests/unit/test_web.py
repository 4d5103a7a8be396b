"""The web page's guard, its layout, and how it reads a status, a Lease and files."""

import random
from datetime import UTC, datetime, timedelta
from itertools import combinations
from types import SimpleNamespace

import aiohttp
import pytest

from ebbtide.controller.refreshes.policy import SUPERSEDED
from ebbtide.model.refs import Kind
from ebbtide.sources.urls import shown
from ebbtide.web import leases
from ebbtide.web.console import Console
from ebbtide.web.layout import MOST_BOXES, WIDTH, drawing, essential
from ebbtide.web.picture import Node, Picture
from ebbtide.web.server import serving
from ebbtide.web.source import Files
from ebbtide.web.summaries import failures_of


@pytest.mark.parametrize(
    ("read_only", "changed", "status", "words"),
    [
        (False, {}, 409, "no longer kept"),
        (True, {}, 403, "--read-only"),
        (False, {"Authorization": None}, 401, "open the address"),
        (False, {"Authorization": "Bearer é"}, 401, "open the address"),
        (False, {"Origin": None}, 403, "only the page"),
        (False, {"Origin": "http://127.0.0.1:1"}, 403, "only the page"),
        (False, {"Host": "example.com", "Origin": "http://example.com"}, 403, "loopback name"),
    ],
)
async def test_who_may_run_a_plan(read_only, changed, status, words):
    async with serving(Console(None, read_only=read_only)) as address, aiohttp.ClientSession() as session:
        origin, token = address.split("/#token=")
        headers = {"Origin": origin, "Authorization": f"Bearer {token}"} | changed
        async with session.post(
            f"{origin}/api/run/x", headers={k: v for k, v in headers.items() if v}
        ) as answer:
            assert (answer.status, words in await answer.text()) == (status, True)
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_implied_arrows_are_left_out_but_no_order_is_lost():
    def reach(edges):
        found = set(edges)
        while more := {(a, d) for a, b in found for c, d in edges if b == c} - found:
            found |= more
        return found

    assert essential(3, [(0, 1), (1, 2), (0, 2)]) == [(0, 1), (1, 2)]
    for seed in range(50):
        dice = random.Random(seed)
        edges = {tuple(dice.sample(range(9), 2)) for _ in range(12)}
        assert reach(essential(9, edges)) == reach(edges)


@pytest.mark.parametrize("size", [0, 1, 30, 1000])
def test_every_object_is_in_one_box_and_no_boxes_overlap(size):
    picture = Picture()
    refs = [Kind("", f"Kind{n % 5}").ref(f"team-{n // 25}", f"object-{n}" * (n % 7 + 1)) for n in range(size)]
    for n, ref in enumerate(refs):
        picture.add(Node.of(ref, "healthy"))
        if n % 5 > 1:
            picture.order(refs[n - 1].key, ref.key, "because")
    boxes = drawing(picture)["boxes"]
    assert sorted(member for box in boxes for member in box["members"]) == list(range(size))
    assert len(boxes) == size if size <= MOST_BOXES else len(boxes) <= MOST_BOXES
    for upper, lower in combinations(sorted(boxes, key=lambda box: box["at"][1]), 2):
        (x, y), (u, v) = upper["at"], lower["at"]
        assert abs(x - u) >= WIDTH or v - y >= upper["height"]


def operated(phase, sync, revision="a", **fields):
    state = {"phase": phase, "message": "no", "syncResult": {"revision": "a"}, **fields}
    return {"operationState": state, "sync": {"status": sync, "revision": revision}}


@pytest.mark.parametrize(
    ("status", "failures"),
    [
        ({"conditions": [{"type": "ComparisonError", "message": "no"}]}, ["Source: no"]),
        ({"conditions": [{"type": "OrphanedResourceWarning", "message": "no"}]}, []),
        ({"conditions": [{"type": "ErrorOccurred", "status": "True", "message": "no"}]}, ["Error: no"]),
        ({"conditions": [{"type": "ErrorOccurred", "status": "False", "message": "all is well"}]}, []),
        (operated("Running", "OutOfSync"), []),
        (operated("Running", "OutOfSync", retryCount=1, finishedAt="2030-01-01T00:00:00Z"), ["Sync: no"]),
        (
            operated("Running", "OutOfSync", retryCount=2),
            ["Sync: it has failed, and retry 2 is under way: no"],
        ),
        (operated("Error", "OutOfSync"), ["Sync: no"]),
        (operated("Failed", "Synced"), ["Sync: no"]),  # As when a PostSync hook fails.
        (operated("Failed", "Synced", revision="reverted"), []),
        (operated("Failed", "OutOfSync", operation={"info": [SUPERSEDED]}), []),
        (operated("Succeeded", "Synced", retryCount=1), []),
    ],
)
def test_what_counts_as_failing(status, failures):
    assert failures_of({"status": status}) == failures


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
def test_a_lease_lapses_only_once_it_is_not_renewed_whatever_its_holder_s_clock_says(skew, monkeypatch):
    now, renewals, ref = 0, leases.Renewals(), Kind("", "Lease").ref("a", "b")
    monkeypatch.setattr(leases, "time", SimpleNamespace(monotonic=lambda: now))
    for now in range(0, 60, 2):
        renewed = datetime.now(UTC) + timedelta(seconds=skew, microseconds=now)
        spec = {"holderIdentity": "a", "leaseDurationSeconds": 12, "renewTime": renewed.isoformat()}
        assert not renewals.has_lapsed(ref, {"spec": spec})
    now += 4
    assert not renewals.has_lapsed(ref, {"spec": spec})
    now += 9
    assert renewals.has_lapsed(ref, {"spec": spec})


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("app/new.yaml", True),
        ("app/linked/new.yaml", True),
        ("base/new.yaml", True),
        ("settings.env", True),
        ("library/new.yaml", True),
        ("app/.git/index", False),
        ("unrelated.yaml", False),
    ],
)
def test_which_files_a_source_is_read_from(tmp_path, name, counts):
    def write(name, content=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)

    write("app/kustomization.yaml", "resources: [../base]")
    write("base/kustomization.yaml", "{resources: [../app], configMapGenerator: [{envs: [../settings.env]}]}")
    write("app/chart/Chart.yaml", "dependencies: [{repository: 'file://../../library'}]")
    write("elsewhere/old.yaml")
    (tmp_path / "app/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "app/loop").symlink_to(tmp_path / "app")
    files = Files([str(tmp_path / "app")])
    files.note()
    assert not files.have_changed()
    write(name)
    assert files.have_changed() == counts


def test_credentials_in_a_repository_address_are_not_shown():
    assert shown("https://me:hidden@git.example.com/a.git?token=hidden") == "https://git.example.com/a.git"
