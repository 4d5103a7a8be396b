"""Whatever befalls an example, it ends as it does when left in peace."""

from collections import Counter, deque
from contextlib import contextmanager
from functools import partial

import pytest

from .proxies import Killer, Restarter, Storm
from .stage import Stage
from .stories import FOLDERS, Story

VICTIMS = ("command", "controller")
# A long story's kills are dealt out to several tests, which workers can share.
SHARES = {("decommission", "controller"): 8, ("platform", "controller"): 2}
STORIES = [(name, victim) for victim in VICTIMS[::-1] for name in FOLDERS]
EXAMPLES = [(name, victim) for name, victim in STORIES if name != "hooks"]
MOST_WRITES = 500
BETWEEN_KILLS = 20
STORM_SEEDS = range(3)


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory) as stage:
        yield stage


@pytest.fixture
def begun(name, victim, ebbtide, repository, tmp_path, tools, monkeypatch):
    @contextmanager
    def begun(kube):
        monkeypatch.setenv("KUBECONFIG", str(kube.sandbox.kubeconfig))
        with Story(name, victim, kube, ebbtide, repository, tmp_path) as story:
            story.begin()
            yield story

    return begun


@pytest.fixture
def each(begun, stage, choices, subtests):
    """Calls `retell(story, number)` with each seed or point, whatever fails, until it says to stop."""

    def each(option, numbers, retell):
        left = deque(choices.pick(option, (), numbers))
        while left:
            failed = None
            try:
                with stage.in_use() as kube, begun(kube) as story:
                    while left:
                        failed = number = left.popleft()
                        with choices.trying(option, number):
                            enough = retell(story, number)
                        failed = None
                        if enough:
                            left.clear()
            except Exception:
                if failed is None:
                    raise
                with subtests.test(**{option: failed}):
                    raise

    return each


def fired(proxies):
    return sum((proxy.fired for proxy in proxies), Counter())


def storm(story, seed):
    assert set(fired(story.tell(Storm.series(story.sandbox, seed)))) == Storm.KINDS


@pytest.mark.parametrize(
    ("name", "victim", "point", "seed"),
    [
        ("operator", "command", 6, None),
        ("bound-volume", "command", 4, 1),
        ("bound-volume", "controller", 7, 2),
        ("hooks", "controller", 8, None),
        ("operator", "controller", 9, None),
    ],
)
def test_a_kill_and_a_storm(begun, kube, point, seed):
    with begun(kube) as story:
        assert fired(story.tell(partial(Killer, story.sandbox, point)))
        if seed:
            storm(story, seed)


# The longest test comes first, so that it does not run on alone at the end.
@pytest.mark.soak
@pytest.mark.parametrize(("name", "victim"), [("decommission", "controller")])
def test_a_crash_loop(each):
    """Each run after the first kill is killed too, once it has made so many writes."""

    def kill(story, point):
        first, later = (partial(Killer, story.sandbox, writes) for writes in (point, BETWEEN_KILLS))
        assert fired(story.tell(first, later))["kill"] > len(story.lengths)

    each("points", range(1, BETWEEN_KILLS + 1), kill)


@pytest.mark.soak
@pytest.mark.parametrize(
    ("name", "victim", "share"),
    [(*story, share + 1) for story in STORIES for share in range(SHARES.get(story, 1))],
)
def test_kills(each, name, victim, share):
    def counts(path):
        """The long stories skip Events: a kill after one leaves what a kill before it would."""
        return (name, victim) not in SHARES or "/events" not in path

    def kill(story, point):
        killed = fired(story.tell(partial(Killer, story.sandbox, point, counts)))
        longest = max(sum(map(counts, paths)) for paths in story.written)
        assert killed or point > longest / 2, "the kills stopped early"
        return not killed and point >= longest  # A controller's writes vary in number.

    each("points", range(share, MOST_WRITES, SHARES.get((name, victim), 1)), kill)


@pytest.mark.soak
@pytest.mark.parametrize(("name", "victim"), EXAMPLES)
def test_storms(each):
    each("seeds", STORM_SEEDS, storm)


@pytest.mark.soak
@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("name", ["bound-volume"])
def test_a_kill_whose_leases_are_left_to_lapse(each):
    """In mid-course, and at point 0: when all that the last act has left to remove is its Lease."""

    def kill(story, point):
        story.wait_out_leases = True
        assert fired(story.tell(partial(Killer, story.sandbox, point or story.lengths[-1] - 1)))

    each("points", [0, 6], kill)


@pytest.mark.soak
@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("name", ["bound-volume", "operator"])
def test_restarts_of_the_api_server(each):
    def restart(story, point):
        assert fired(story.tell(partial(Restarter, story.sandbox, point)))

    each("points", [1, 2, 4, 6], restart)
