"""Who waits for whom among the Applications that leave."""

import random
from string import ascii_lowercase

import pytest

from ebbtide.argo.application import SYNC_OPTIONS
from ebbtide.controller.deletions.order import deletion_order
from ebbtide.model import kinds
from support.reconciling import HOME, MARKED, WEB, app, appset, listing

STRANDS = {SYNC_OPTIONS: "AllowStranding=true"}
CONTROLLER = {"status.resources": listing(kinds.DEPLOYMENT.ref(HOME, "ebbtide-controller"))}


def order(parts, uncompared=(), earlier=()):
    applications = parts.control.applications
    marked = {key: applications[key] for key in applications.deleting()}
    return deletion_order(parts.control, parts.pending, marked, set(uncompared), dict(earlier))


def follow(parts, batch=sorted):
    """Mark whom the order says, remove a `batch` of those that have begun, and so on. Gives the batches."""
    batches = []
    while True:
        positions = order(parts)
        if marks := {key for position in positions.values() for key in position.marks}:
            for key in marks:
                parts.edit(key, MARKED)
        elif begun := sorted(key for key, position in positions.items() if position.begun):
            batches.append(batch(begun))
            for key in batches[-1]:
                parts.remove(key)
        else:
            return [" ".join(each) for each in batches]


def put(parts, *objects):
    for obj in objects:
        parts.put(obj)


def fleet(parts, tiers, members, most=None):
    """A set that lets all its apps go. `members` has, by name, the arguments of each."""
    owner = parts.put(appset("fleet", *tiers, most=most))
    put(parts, *(app(name, of=owner, **fields) for name, fields in members.items()))
    parts.let_go(owner)
    return owner


def test_steps_go_in_turn_after_the_apps_in_no_step(parts):
    fleet(parts, ["web", "db"], {"a": {"tier": "db"}, "b": {"tier": "web"}, "c": {"tier": "web"}, "d": {}})
    assert order(parts)["a"].waiting == "waiting for its turn, in deletion step 2 of ApplicationSet fleet"
    assert follow(parts) == ["d", "b c", "a"]


@pytest.mark.parametrize("most", [2, "40%"])
def test_max_update_counts_those_that_have_gone_too(parts, most):
    fleet(parts, ["web"], {name: {"tier": "web"} for name in "abcde"}, most)
    assert follow(parts) == ["a b", "c d", "e"]


def test_an_app_that_is_held_is_not_marked(parts):
    parts.let_go(fleet(parts, [], {"a": {}, "b": {}}), held={"a": "not yet"})
    assert (follow(parts), order(parts)["a"].waiting) == (["b"], "not yet")


def test_depends_on_is_reversed(parts):
    put(parts, app("db", MARKED), app("api", MARKED, needs="db"), app("ui", MARKED, needs="api"))
    assert follow(parts) == ["ui", "api", "db"]


def test_depends_on_wins_over_steps(parts):
    members = {"db": {"tier": "first"}, "api": {"tier": "last", "needs": "db"}, "other": {"tier": "last"}}
    fleet(parts, ["first", "last"], members)
    assert follow(parts) == ["api", "db", "other"]


def test_a_cycle_goes_together_after_what_depends_on_it(parts):
    put(parts, app("a", MARKED, needs="b"), app("b", MARKED, needs="a"), app("c", MARKED, needs="a b"))
    assert follow(parts) == ["c", "a b"]


def test_a_dependant_that_stays_is_a_refusal(parts):
    put(parts, app("db", MARKED), app("api", needs="db"))
    assert follow(parts) == []
    assert order(parts)["db"].refusal.startswith("Application api depends on it")


@pytest.mark.parametrize("change", [{"metadata.annotations": STRANDS}, {"metadata.finalizers": []}])
def test_unless_stranding_is_allowed_or_the_objects_stay(parts, change):
    put(parts, app("db", {**MARKED, **change}), app("api", needs="db"))
    assert follow(parts) == ["db"]


def test_stranding_one_dependant_still_lets_another_go_first(parts):
    put(parts, app("db", MARKED, annotations=STRANDS), app("api", MARKED, needs="db"), app("ui", needs="db"))
    assert follow(parts) == ["api", "db"]


def test_namesakes_in_two_namespaces_have_nothing_to_do_with_each_other(parts):
    put(parts, app("db", MARKED), app("team/db", MARKED), app("team/api", needs="db"))
    assert follow(parts) == ["db"]
    assert order(parts)["team/db"].refusal.startswith("Application team/api depends on it")


def test_a_renamed_app_waits_until_its_successor_has_been_compared(parts):
    put(parts, app("old", MARKED), app("new"))
    waiting = order(parts, uncompared=["new"])
    assert (waiting["old"].begun, "has yet to be compared" in waiting["old"].successor) == (False, True)
    assert (begun := order(parts, earlier=waiting))["old"].begun
    assert order(parts, uncompared=["new"], earlier=begun)["old"].begun


def test_it_waits_for_a_broken_app_that_wanted_its_objects(parts):
    wants = {"status.resources": listing(WEB)}
    put(parts, app("old", {**MARKED, **wants}), app("new", {**wants, "status.sync.status": "Unknown"}))
    assert order(parts)["old"].successor == "Application new cannot be compared"


def test_a_position_does_not_change_with_each_app_that_is_compared(parts):
    put(parts, app("old", MARKED), *map(app, names := ascii_lowercase))
    assert order(parts, uncompared=names) == order(parts, uncompared=names[1:])


def test_the_app_that_holds_the_controller_goes_last(parts):
    parts.put(app("outsider", MARKED))
    fleet(parts, ["first", "last"], {"own": {"changes": CONTROLLER, "tier": "first"}, "a": {"tier": "last"}})
    assert follow(parts) == ["a outsider", "own"]


def test_and_not_while_another_stays(parts):
    parts.put(app("outsider"))
    fleet(parts, [], {"own": {"changes": CONTROLLER}, "a": {}})
    assert follow(parts) == ["a"]
    assert "which Application outsider still needs" in order(parts)["own"].waiting


@pytest.mark.parametrize("seed", range(25))
def test_following_the_order_finishes_and_no_dependency_goes_first(parts, seed):
    chance, names = random.Random(seed), list("abcdefghi")
    sets = [parts.put(appset(name, *"xyz", most=chance.choice([None, 1, "50%"]))) for name in ("one", "two")]
    chance.shuffle(names)
    for index, name in enumerate(names):
        needs = [other for other in (names[:index] if seed % 3 else names) if chance.random() < 0.2]
        owner = chance.choice([*sets, None])
        changes = MARKED if owner is None or chance.random() < 0.2 else {}
        parts.put(app(name, changes, needs=" ".join(needs), of=owner, tier=chance.choice("wxyz")))
    for each in sets:
        parts.let_go(each)
    applications = parts.control.applications

    def one_of(begun):
        going = applications[chance.choice(begun)]
        assert {each.key for each in applications.dependants(going.key)} <= applications.dependencies(going)
        return [going.key]

    assert sorted(follow(parts, one_of)) == sorted(names)


def test_a_deletion_does_not_begin_while_another_replica_has_the_app(parts):
    put(parts, app("old", MARKED), app("new"))
    marked = {"old": parts.control.applications["old"]}
    standing_by = deletion_order(parts.control, parts.pending, marked, set(), {}, lambda _: False)
    position = order(parts, uncompared=["new"], earlier=standing_by)["old"]
    assert (position.begun, position.successor) == (False, "Application new has yet to be compared")
