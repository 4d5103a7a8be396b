"""Many objects that need many others get the verdicts that they would get pair by pair, at less cost."""

import random

import pytest

from ebbtide.explain.lint import fanout, review, waves
from ebbtide.explain.lint.bundles import Bundle, Member, Tool
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.explain.lint.order import Demand, Way, judge
from ebbtide.model import kinds
from ebbtide.model.errors import Origin
from support.linting import report, save, wave
from support.objects import config_map, deployment, grant, namespace_object, only, rule
from support.operators import instance, operator
from support.planning import annotated, finalized

RULE = Rule.CONTROLLER_GOES_FIRST
WRITES = [rule("op.example.com", "*", "*")]


def random_members(rng):
    """Objects in apps within apps, in any wave, and some of them kept or hooks."""
    bundles, members = [Bundle(Tool.ARGO_CD, "ns")], []
    for number in range(60):
        marks = rng.choices(({}, {"sync_options": "Delete=false"}, {"hook": "PostSync"}), (20, 1, 1))[0]
        body = annotated(config_map("ns", f"c{number}"), sync_wave=rng.randrange(30), **marks)
        member = Member(kinds.CONFIG_MAP.ref("ns", f"c{number}"), body, Origin("a"), rng.choice(bundles))
        if rng.random() < 0.1:
            bundles.append(Bundle(Tool.ARGO_CD, "ns", owner=member, cascades=rng.random() < 0.8))
        else:
            members.append(member)
    return members


@pytest.mark.parametrize("way", Way)
@pytest.mark.parametrize("seed", range(40))
def test_the_same_subjects_are_out_of_order(seed, way):
    rng = random.Random(seed)
    members = random_members(rng)
    targets = rng.sample(members, 10)

    def demand(subject, target):
        return Demand(RULE, Severity.ERROR, way, subject, target, strict=way is Way.DOWN)

    def unmet(demands):
        return {each.subject for each in demands if not judge(each).met}

    every = [demand(subject, target) for subject in members for target in targets]
    fewer = list(fanout.fan_out(RULE, way, members, targets, demand))
    assert len(fewer) < len(every) - len(targets)
    assert unmet(fewer) == unmet(every)


def tenants(number):
    """Each has a copy of one operator, and may write every tenant's Widgets."""
    yield only(operator("op"), "CustomResourceDefinition")
    for name in (f"t{each}" for each in range(number)):
        yield [namespace_object(name), deployment(name, "op", account="op"), *grant(name, name, "op", WRITES)]
        yield [finalized(instance("op", f"w{each}", namespace=name)) for each in range(3)]


def shared_account(number):
    for each in range(number):
        rights = grant(f"s{each}", "ns", "app", [rule("", "configmaps", "get")], namespace="ns")
        yield [
            config_map("ns", f"s{each}"),
            *wave(each % 3, rights),
            deployment("ns", f"s{each}", account="app"),
        ]


@pytest.mark.parametrize("shape", [tenants, shared_account])
def test_the_demands_grow_with_the_objects_and_a_fix_meets_every_pair(shape, tmp_path, monkeypatch):
    judged = []
    monkeypatch.setattr(review, "judge", lambda demand: judged.append(demand) or judge(demand))

    def cost(number):
        judged.clear()
        assert report(save(tmp_path / "app.yaml", *shape(number)))["findings"]
        return len(judged)

    assert cost(120) < 4.5 * cost(30)
    assert report(tmp_path / "app.yaml", "--fix")["findings"] == []
    monkeypatch.setattr(fanout, "is_large", lambda *_: False)
    assert report(tmp_path / "app.yaml")["findings"] == []


def test_a_knot_too_large_to_search_still_gives_edges_that_can_hold(monkeypatch):
    monkeypatch.setattr(waves, "MAX_HALVING_STEPS", 0)
    edges = [(n, 0, 1) for n in range(1, 400)] + [(0, n, 1) for n in range(1, 400)]
    assert waves.compatible(edges) == edges[:399]
