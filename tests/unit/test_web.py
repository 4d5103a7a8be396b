"""The web page's guard, and its layout."""

import random
from itertools import combinations

import aiohttp
import pytest

from ebbtide.model.refs import Kind
from ebbtide.sources.urls import shown
from ebbtide.web.console import Console
from ebbtide.web.layout import MOST_BOXES, WIDTH, drawing, essential
from ebbtide.web.picture import Node, Picture
from ebbtide.web.server import serving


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


def test_credentials_in_a_repository_address_are_not_shown():
    assert shown("https://me:hidden@git.example.com/a.git?token=hidden") == "https://git.example.com/a.git"
