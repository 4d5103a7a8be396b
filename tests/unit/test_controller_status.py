"""An Application's status, from a comparison."""

from copy import deepcopy

import pytest

from ebbtide.argo.application import Application
from ebbtide.argo.status import is_current
from ebbtide.controller.refreshes.status import Comparison, add_history, record_comparison, set_conditions
from ebbtide.health import Health, State
from ebbtide.model import kinds
from ebbtide.plan.comparison import Compared

SOURCE = {"repoURL": "https://example.com/shop.git", "path": "."}
LIVE = {"metadata": {"name": "a"}}
IGNORED = {"metadata": {"annotations": {"argocd.argoproj.io/ignore-healthcheck": "true"}}}


def app(**spec):
    return {"spec": {"source": SOURCE, "destination": {"name": "in-cluster"}, **spec}}


def compared(name, live=LIVE, **fields):
    return Compared(kinds.DEPLOYMENT.ref("shop", name), "apps/v1", live, **{"synced": True, **fields})


def record(obj, resources, now="first", **states):
    application = Application(deepcopy(obj), "argocd")
    healths = {kinds.DEPLOYMENT.ref("shop", name): Health(State(state)) for name, state in states.items()}
    record_comparison(obj, application, Comparison(application.sources, ["one"], [], resources, healths), now)
    return deepcopy(obj["status"])


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (compared("b"), "Degraded"),
        (compared("b", hook=True), "Progressing"),
        (compared("b", IGNORED), "Progressing"),
    ],
)
def test_health_is_the_worst_of_what_counts(second, expected):
    status = record(app(), [compared("a"), second], a="Progressing", b="Degraded")
    assert status["health"]["status"] == expected


def test_it_is_missing_only_when_all_of_it_is():
    absent = compared("a", None, synced=False)
    assert record(app(), [absent])["health"]["status"] == "Missing"
    status = record(app(), [absent, compared("b")], b="Healthy")
    assert (status["sync"]["status"], status["health"]["status"]) == ("OutOfSync", "Healthy")


def test_the_same_comparison_changes_nothing_and_a_failed_one_keeps_the_objects():
    obj, resources = app(), [compared("b"), compared("a")]
    first = record(obj, resources)
    assert record(obj, resources[::-1], "later") == first
    failed = record(obj, None, "later")
    assert (failed["sync"]["status"], failed["resources"]) == ("Unknown", first["resources"])


def test_a_condition_that_stands_keeps_its_time():
    obj = app()
    set_conditions(obj, [("SyncError", "a")], "first")
    set_conditions(obj, [("SyncError", "a"), ("SyncError", "b" * 5000)], "later")
    found = [(len(each["message"]), each["lastTransitionTime"]) for each in obj["status"]["conditions"]]
    assert found == [(1, "first"), (4000, "later")]
    set_conditions(obj, [], "last")
    assert obj["status"] == {}


@pytest.mark.parametrize(("limit", "ids"), [(0, []), (2, [2, 3]), (10, [0, 1, 2, 3])])
def test_history_keeps_its_latest_entries(limit, ids):
    obj = app(revisionHistoryLimit=limit) | {"status": {}}
    for _ in range(4):
        add_history(obj, Application(obj, "argocd"), {"startedAt": "a", "finishedAt": "b"})
    assert [entry["id"] for entry in obj["status"].get("history", [])] == ids


@pytest.mark.parametrize(
    ("added", "current"),
    [({"directory": {"recurse": False}}, True), ({"helm": {"valuesObject": {"a": 0}}}, False)],
)
def test_an_empty_field_is_no_change_of_source_but_a_helm_value_is(added, current):
    obj = app()
    record(obj, [])
    obj["spec"]["source"] = SOURCE | added
    assert is_current(Application(obj, "argocd")) == current
