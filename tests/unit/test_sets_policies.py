"""What a set's strategy and policies decide."""

import random

import pytest
import yaml

from ebbtide.argo.application import RESOURCES_FINALIZER, Application
from ebbtide.argo.sets import rollout
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import deletion_steps, losses
from ebbtide.argo.sets.status import Findings, status_of
from ebbtide.argo.sets.strategy import Order
from ebbtide.argo.sets.updating import completed, managed, updated
from support.appsets import rolling, set_manifest, steps

NOW, LATER = "2030-01-01T00:00:00Z", "2030-01-01T00:01:00Z"


def appset(annotations=None, status=None, parameters=None, **spec):
    obj = set_manifest("set", **spec) | {"status": status or {}}
    obj["metadata"]["annotations"] = annotations or {}
    return ApplicationSet(obj, parameters or {})


def tier(name, marked=None):
    return {"metadata": {"name": name, "labels": {"tier": name[0]}, "deletionTimestamp": marked}}


@pytest.mark.parametrize(
    ("strategy", "words", "up", "down"),
    [
        ({"deletionOrder": "Reverse"}, "no steps", False, True),
        ({"deletionOrder": "Custom", **rolling("a")}, "no deletionSteps", False, True),
        ({"deletionOrder": "Backwards"}, "must be one of", False, True),
        ({"deletionSteps": steps("a")}, "is not Custom", False, True),
        ({"deletionOrder": "Custom", "deletionSteps": steps("a", maxUpdate=-1)}, "maxUpdate", False, True),
        ({"deletionOrder": "Custom", "deletionSteps": [{"matchLabels": {}}]}, "not known", False, True),
        ({"type": "Rolling"}, "did you mean RollingSync", True, False),
        (rolling("a", maxUpdate=True), "maxUpdate", True, False),
        ({"deletionOrder": "Reverse", **rolling("a", maxUpdate="lots")}, "maxUpdate", True, True),
        ({"deleteOrder": "Reverse"}, "did you mean deletionOrder", True, True),
        ("RollingSync", "must be a map", True, True),
    ],
)
def test_an_invalid_strategy_stops_what_it_concerns(strategy, words, up, down):
    found = appset(strategy=strategy).strategy
    assert (bool(found.rollout_problems), bool(found.deletion_problems)) == (up, down)
    assert words in " ".join(found.rollout_problems + found.deletion_problems)
    assert found.rolling or not up, "automation must not take over from a rollout that cannot be read"
    assert deletion_steps(found, {"a": tier("a")}, {})["a"].has_come != down


def test_a_strategy_may_be_typed_loosely_or_come_in_annotations():
    loose = [
        {"matchExpressions": [{"key": " tier", "operator": "in ", "values": ["a "]}], "maxUpdate": " 50 %"}
    ]
    wanted = appset(
        strategy={"deletionOrder": "Custom", "deletionSteps": steps("a", maxUpdate="50%")}
    ).strategy
    written = "\ufeff" + yaml.safe_dump(loose).replace("\n", "\r\n")
    assert wanted.order is Order.CUSTOM and wanted.deletion_steps[0].capacity(5) == 2
    assert appset(strategy={"deletionOrder": " custom", "deletionSteps": {"steps": loose}}).strategy == wanted
    assert (
        appset({"ebbtide.dev/deletion-order": "CUSTOM", "ebbtide.dev/deletion-steps": written}).strategy
        == wanted
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_teardown_keeps_its_steps_and_limits_and_ends(seed):
    rng = random.Random(seed)
    most, reverse = rng.choice([None, 0, 1, 2, "10%", "50%"]), rng.random() < 0.5
    custom = {"deletionOrder": "Custom", "deletionSteps": steps("c", "b", "a", maxUpdate=most)}
    strategy = appset(
        strategy={"deletionOrder": "Reverse", **rolling("a", "b", "c", maxUpdate=most)} if reverse else custom
    ).strategy
    at_once = rng.choice([None, NOW])
    leaving = {
        name: tier(name, at_once)
        for name in (rng.choice("abcx") + str(n) for n in range(rng.randrange(1, 25)))
    }
    sizes, gone, before = {key: sum(name[0] == key for name in leaving) for key in "abcx"}, {}, set()
    while leaving:
        going = {name for name, turn in deletion_steps(strategy, leaving, gone).items() if turn.has_come}
        (key,) = {name[0] for name in going}
        assert key == max(name[0] for name in leaving) and before <= going
        limit = {1: 1, 2: 2, "10%": max(sizes[key] // 10, 1), "50%": max(sizes[key] // 2, 1)}.get(most, 99)
        assert len(going) == min(99 if key == "x" else limit, sum(name[0] == key for name in leaving))
        for name in going:
            leaving[name]["metadata"]["deletionTimestamp"] = (
                leaving[name]["metadata"]["deletionTimestamp"] or f"{NOW}{len(gone):02}"
            )
        done = rng.choice(sorted(going))
        gone[done], before = leaving.pop(done), going - {done}


def owned(count):
    return {f"a{number}": tier(f"a{number}") for number in range(count)}


@pytest.mark.parametrize(
    ("size", "lost", "annotations", "held"),
    [
        (12, 10, {}, False),
        (12, 11, {}, True),
        (22, 11, {}, False),
        (21, 11, {}, True),
        (4, 3, {"ebbtide.dev/deletion-guard-count": " 2"}, True),
        (100, 11, {"ebbtide.dev/deletion-guard-percent": "10%"}, True),
        (50, 50, {"ebbtide.dev/deletion-guard-percent": "100"}, False),
    ],
)
def test_the_thresholds_of_a_mass_removal(size, lost, annotations, held):
    apps = owned(size)
    found = losses(appset(annotations), apps, set(list(apps)[lost:]), set())
    assert (len(found.unconfirmed), len(found.going)) == ((lost, 0) if held else (0, lost))


def test_a_mass_removal_cannot_slip_under_the_bar():
    apps = owned(12)
    assert losses(appset(), apps, set(), set(apps)).unconfirmed == set(), "a retirement needs no confirmation"
    status = status_of(appset(), Findings(apps, losses(appset(), apps, set(), set())), NOW)
    nearly_all = set(apps) - {"a0"}
    approving = appset({"ebbtide.dev/confirm-deletion": ", ".join(nearly_all).upper()}, status)
    assert losses(approving, apps, set(), set()) == (nearly_all, {"a0"})
    assert losses(appset(status=status), apps, nearly_all, set()) == (set(), {"a0"})

    # Killed after the renamed apps were created, and before the status said anything of the old ones.
    renamed = {f"b{name}": obj for name, obj in apps.items()}
    calm = status_of(appset(), Findings(apps, losses(appset(), apps, set(apps), set())), NOW)
    assert losses(appset(status=calm), apps | renamed, set(renamed), set()).unconfirmed == set(apps)


@pytest.mark.parametrize(
    ("own", "imposed", "override", "policy"),
    [
        ("", "", "", "sync"),
        (" Create-Only", "", "", "create-only"),
        ("sync", "create-update", "", "create-update"),
        ("sync", "create-update", "true", "sync"),
        ("", "create-update", "true", "create-update"),
    ],
)
def test_argo_cds_own_policy_setting_counts(own, imposed, override, policy):
    prefix = "applicationsetcontroller."
    parameters = {f"{prefix}policy": imposed, f"{prefix}enable.policy.override": override}
    assert appset(syncPolicy={"applicationsSync": own}, parameters=parameters).policy == policy


@pytest.mark.parametrize(
    "given",
    [
        {"syncPolicy": {"preserveResourceOnDeletion": True}},
        {"syncPolicy": {"preserveResourcesOnDeletion": "true"}},
        {"syncPolicy": {"applicationsSync": "create"}},
        {"ignoreApplicationDifferences": [{"jsonPointers": ["spec/source"]}]},
        {"annotations": {"ebbtide.dev/deletion-guard-count": "many"}},
        {"annotations": {"ebbtide.dev/deletion-ordr": "Reverse"}},
    ],
)
def test_a_guard_that_cannot_be_read_is_a_problem(given):
    assert len(appset(**given).problems) == 1 and appset().problems == []


def test_an_update_keeps_what_is_not_the_sets():
    metadata = {"labels": {"a": "1"}, "finalizers": [RESOURCES_FINALIZER]}
    wanted = completed(appset(), {"metadata": metadata, "spec": {"project": "new"}})
    notified = {"notified.notifications.argoproj.io": "x"}
    finalizers = [
        "example.com/other",
        f"{RESOURCES_FINALIZER}/background",
        "pre-delete-finalizer.argocd.argoproj.io",
    ]
    live = {
        "metadata": {
            "labels": {"b": "2"},
            "annotations": notified | {"c": "3", "d": "4"},
            "finalizers": finalizers,
        },
        "spec": {},
    }
    assert updated(appset(preservedFields={"annotations": ["c"]}), wanted, live) == {
        "metadata": {
            "labels": {"a": "1"},
            "annotations": notified | {"c": "3"},
            "finalizers": [finalizers[0], finalizers[2], RESOURCES_FINALIZER],
        },
        "spec": {"project": "new"},
    }


def test_empty_fields_are_no_reason_for_an_update():
    written = {
        "project": "",
        "source": {"repoURL": "a", "path": "", "helm": {"values": ""}},
        "syncPolicy": {},
    }
    wanted = completed(appset(), {"metadata": {}, "spec": written})
    assert wanted["spec"] == {"project": "default", "source": {"repoURL": "a"}}
    assert updated(appset(), wanted, {"spec": written})["spec"] == written


def test_an_ignored_field_keeps_its_live_value_or_its_absence():
    def app(**spec):
        return {"metadata": {}, "spec": spec}

    paths = [["spec", "syncPolicy", "automated"], ["spec", "sources", 0, "targetRevision"]]
    live = app(syncPolicy={"automated": {}, "retry": {}}, sources=[{"targetRevision": "pinned", "path": "a"}])
    wanted = app(project="p", sources=[{"targetRevision": "main", "path": "a"}])
    expected = app(project="p", syncPolicy={"automated": {}}, sources=live["spec"]["sources"])
    assert updated(appset(), wanted, live, paths, paths) == managed(expected)
    assert updated(appset(), app(syncPolicy={"automated": {}}), app(), paths, paths) == managed(app())


def application(name, sync="OutOfSync", health="Healthy", revision="r1", **more):
    spec = {
        "source": {"path": name},
        "destination": {},
        "syncPolicy": {"automated": {"enabled": False, "prune": True}},
    }
    status = {
        "sync": {"status": sync, "revision": revision, "comparedTo": spec},
        "health": {"status": health},
    }
    owner = [appset().owner_reference]
    return Application(
        {
            "metadata": tier(name)["metadata"] | {"ownerReferences": owner},
            "spec": spec,
            "status": status | more,
        },
        "argocd",
    )


def advance(strategy, before, apps, outdated=(), now=NOW):
    view, live = (
        appset(strategy=strategy, status={"applicationStatus": [e.to_dict() for e in before]}),
        {a.name: a for a in apps},
    )
    entries = rollout.standing(
        view.obj, view.strategy, {name: tier(name) for name in live}, live, set(outdated), now
    )
    due = rollout.due(view.strategy, entries, live)
    return [rollout.pending(entry, now) if entry in due else entry for entry in entries]


def stages(entries):
    return " ".join(entry.stage for entry in entries)


@pytest.mark.parametrize(("most", "started"), [(None, 5), (2, 2), (0, 0), ("0%", 0), ("10%", 1), ("50%", 2)])
def test_max_update_caps_a_step(most, started):
    apps = [application(f"a{number}") for number in range(5)]
    first = advance(rolling("a", maxUpdate=most), [], apps)
    assert (
        stages(first).count("Pending") == started
        and advance(rolling("a", maxUpdate=most), first, apps) == first
    )


def test_the_stages_of_a_rollout():
    strategy, b = rolling("a", "b"), application("b")
    entries = advance(strategy, [], [application("a"), b])
    assert stages(entries) == "Pending Waiting"
    operation = rollout.operation(entries[0], application("a"))
    assert operation["sync"] == {"revision": "r1", "source": {"path": "a"}, "prune": True}

    older = {
        "operation": rollout.operation(rollout.pending(entries[1], LATER), application("a")),
        "phase": "Succeeded",
    }
    assert (
        stages(advance(strategy, entries, [application("a", operationState=older), b])) == "Pending Waiting"
    )
    failed = {"operation": operation, "phase": "Failed", "message": "no"}
    entries = advance(strategy, entries, [application("a", operationState=failed), b])
    assert stages(entries) == "Progressing Waiting" and entries[0].message == "its sync failed: no"

    healthy = application("a", "Synced")
    assert stages(advance(strategy, entries, [healthy, b], outdated=["a"])) == "Waiting Waiting"
    entries = advance(strategy, entries, [healthy, b])
    assert stages(entries) == "Healthy Pending"
    assert (
        stages(advance(strategy, entries, [application("a", "Synced", "Degraded"), b])) == "Healthy Pending"
    )
    moved = [application("a", revision="r2"), application("b", revision="r2")]
    assert stages(advance(strategy, entries, moved)) == "Pending Waiting"

    freed = application(
        "a", resources=[{"kind": "ConfigMap", "status": "OutOfSync", "requiresPruning": True}]
    )
    drifted = application("a", resources=[{"kind": "ConfigMap", "status": "OutOfSync"}])
    assert [advance(strategy, entries, [each, b], now=LATER)[0].stage for each in (freed, drifted)] == [
        "Pending",
        "Healthy",
    ]
