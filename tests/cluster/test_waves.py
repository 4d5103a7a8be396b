"""Sync waves gate on health going up, on absence going down, and never on a clock."""

import pytest

from support.driver import Driver, annotated, options, wave
from support.objects import config_map, deployment, job, manifest, only, pod
from support.operators import instance, operator


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


def test_waves_go_up_in_numeric_order_and_come_down_reversed(app, namespace):
    def steps(prefix):
        return [
            wave(10, config_map(namespace, f"{prefix}-a")),
            wave(" 2 ", config_map(namespace, f"{prefix}-b")),
            annotated(config_map(namespace, f"{prefix}-c"), {"helm.sh/hook-weight": "1"}),
            config_map(namespace, f"{prefix}-d"),
            annotated(wave(-3, config_map(namespace, f"{prefix}-e")), {"helm.sh/hook-weight": "99"}),
        ]

    def entries(sign, prefix, letters):
        return [f"{sign}configmaps/{prefix}-{letter}" for letter in letters]

    assert app.sync(steps("kept") + steps("old")).in_order(*entries("+", "kept", "edcba"))
    assert app.sync(steps("kept"), "--prune").story == entries("-", "old", "abcde")
    assert app.delete().story == entries("-", "kept", "abcde")
    assert not app.names("ConfigMap")


def test_a_wave_waits_for_health_even_with_no_wait(app, kube, namespace):
    later = wave(1, deployment(namespace, "later", never_ready=True))
    sync = app.start_sync([deployment(namespace, "first", never_ready=True), later], "--no-wait")
    sync.reaches(lambda: app.names("Pod"))
    sync.rests_on("first")
    assert not kube.exists(later)
    app.let_run("first")
    sync.finish()
    assert kube.exists(later)


def test_health_left_over_from_the_last_revision_opens_no_wave(app, kube, namespace):
    app.sync([deployment(namespace, "web"), wave(1, config_map(namespace, "later", release="1"))])
    later = wave(1, config_map(namespace, "later", release="2"))
    sync = app.start_sync([deployment(namespace, "web", never_ready=True), later])
    sync.reaches(lambda: len(app.names("Pod")) == 2)
    sync.rests_on("web", "old replica")
    assert kube.get(later)["data"] == {"release": "1"}
    sync.kill()

    # Nor does a rerun take the unchanged Deployment for a healthy one.
    kube.delete("Lease", namespace, "ebbtide.app.app")
    sync = app.start_sync([deployment(namespace, "web", never_ready=True), later])
    sync.rests_on("web")
    assert kube.get(later)["data"] == {"release": "1"}
    app.let_run("web")
    sync.finish()
    assert kube.get(later)["data"] == {"release": "2"}


def test_a_failed_wave_finishes_its_own_applies_and_stops_later_ones(app, namespace):
    invalid = config_map(namespace, "invalid", **{"no spaces": "allowed"})
    later = wave(1, config_map(namespace, "later"))
    run = app.sync([job(namespace, "broken", fail=True), config_map(namespace, "beside"), later], code=1)
    assert "broken" in run.text
    assert app.names("ConfigMap") == {"beside"}

    assert "invalid" in app.sync([invalid, later], code=1).text
    assert app.names("ConfigMap") == {"beside"}


def test_many_waves_cost_no_fixed_delay(app, namespace):
    """At Argo CD's two seconds a wave, this would outlast the time-out three times over."""
    manifests = [wave(number, config_map(namespace, f"step-{number}")) for number in range(100)]
    names = [f"configmaps/step-{number}" for number in range(100)]
    assert app.sync(manifests).applied == names
    assert app.delete().deleted == names[::-1]


@pytest.mark.parametrize("how", ["prune", "delete"])
def test_a_wave_goes_only_when_the_one_above_has_gone_with_its_pods(app, kube, namespace, how):
    base, stays = config_map(namespace, "base"), config_map(namespace, "stays")
    app.sync([stays, base, wave(1, deployment(namespace, "web"))])
    (running,) = kube.list("Pod", namespace)
    app.hold(running)
    removal = app.start_delete() if how == "delete" else app.start_sync([stays], "--prune")
    removal.reaches(lambda: kube.terminating(running))
    removal.rests_on(running["metadata"]["name"])
    assert kube.exists(base)
    app.release(running)
    removal.finish()
    assert not kube.exists(base)


def test_a_wave_waits_for_a_first_status_only_where_something_can_write_it(app, kube, namespace):
    slow, idle = kube.unique("slow"), kube.unique("idle")
    manifests = [
        *operator(slow, namespace=namespace, ready_seconds=1),
        *only(operator(idle, kind="Gadget"), "CustomResourceDefinition"),
        wave(1, instance(slow, "slow", namespace=namespace)),
        wave(2, instance(idle, "idle", kind="Gadget", namespace=namespace)),
        wave(3, config_map(namespace, "last")),
    ]
    run = app.sync(manifests)
    assert "showed no status" not in run.text
    assert run.settled_before("widgets/slow", "+gadgets/idle"), run
    app.delete("--delete-crds")
    assert kube.remaining(manifests) == []


def test_a_wave_that_is_no_number_is_refused_before_any_write(app, namespace):
    run = app.sync([config_map(namespace, "fine"), wave("first", config_map(namespace, "odd"))], code=1)
    assert "sync-wave" in run.text
    assert "odd" in run.text
    assert run.writes == []


def test_prune_last_waits_for_every_wave_to_be_healthy(app, kube, namespace):
    def account(name):
        return manifest("v1", "ServiceAccount", namespace, name)

    app.sync([account("early"), options("PruneLast=true", account("last"))])
    sync = app.start_sync([wave(5, pod(namespace, "new", never_ready=True))], "--prune")
    sync.reaches(lambda: app.names("Pod") and "early" not in app.names("ServiceAccount"))
    sync.rests_on("new")
    assert app.names("ServiceAccount") == {"last"}
    app.let_run("new")
    sync.finish()
    assert not app.names("ServiceAccount")
