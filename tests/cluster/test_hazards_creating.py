"""Ways in which a sync hangs or fails elsewhere. A twin shows what the naive order does."""

import pytest

from support.driver import Driver, hook, wave
from support.kube import EBBTIDE, KubeError
from support.objects import (
    claim,
    config_map,
    deployment,
    grant,
    ingress,
    job,
    manifest,
    only,
    pod,
    rule,
    secret,
    storage_class,
    volume,
    without,
)
from support.operators import csi_driver, instance, load_balancer, operator
from support.signs import storage_catches_up, wait_event
from support.waiting import TIME_OUTS


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


@pytest.fixture
def name(kube):
    return kube.unique("hazard")


@pytest.fixture
def dead_webhook(kube, namespace, name):
    """Someone else's operator, all but its Deployment, which the fixture gives."""
    manifests = operator(name, namespace=namespace, webhook=True)
    kube.apply(without(manifests, "Deployment"))
    yield only(manifests, "Deployment")
    kube.discard([*manifests, instance(name, "a", namespace=namespace)])


def refusals(kube, mark):
    return [r for r in kube.requests(mark, agent=EBBTIDE) if r.resource == "widgets" and r.code == 500]


def test_a_webhook_that_is_not_serving_is_retried_until_the_time_out(
    app, kube, namespace, name, dead_webhook
):
    widget = instance(name, "a", namespace=namespace)

    def naive_apply_fails():
        try:
            kube.apply(widget, dry_run=True)
        except KubeError as error:
            return "failed calling webhook" in error.message
        return False

    kube.wait_until(naive_apply_fails)
    for seconds in TIME_OUTS:
        mark = kube.mark()
        run = app.sync([widget], "--timeout", seconds, code=1)
        if len(refusals(kube, mark)) > 2:
            break
    assert f"admit.{name}" in run.text
    assert 2 < len(refusals(kube, mark)) < 10 + 3 * seconds

    mark = kube.mark()
    sync = app.start_sync([widget])
    sync.reaches(lambda: refusals(kube, mark))
    kube.apply(dead_webhook)
    sync.finish()
    assert kube.exists(widget)


@pytest.mark.parametrize("variety", ["webhook", "create_crd"])
def test_an_early_resource_gets_its_kind_from_an_operator_in_a_later_wave(
    app, kube, namespace, name, variety
):
    widget = wave(-1, instance(name, "a", namespace=namespace))
    with pytest.raises(KubeError, match="no kind"):
        kube.apply(widget)
    manifests = [widget, *operator(name, namespace=namespace, **{variety: True})]
    try:
        app.sync(manifests)
        kube.wait_condition(widget)
        app.delete()
        assert kube.sandbox.cloud(f"Widget/{namespace}") == []
    finally:
        kube.discard(manifests + only(operator(name), "CustomResourceDefinition"))


def test_an_early_claim_or_ingress_gets_its_controller_from_a_later_wave(app, kube, namespace, name):
    controllers = load_balancer(name, namespace=namespace) + csi_driver(
        f"{name}-csi", namespace=namespace, wait=False
    )
    early = [wave(-1, ingress(namespace, "web", name)), wave(-1, claim(namespace, "data", f"{name}-csi"))]
    try:
        app.sync(early + controllers)
        assert phases(kube, namespace) == {"Bound"}
        assert kube.get(early[0])["status"]["loadBalancer"]
        app.delete()
    finally:
        kube.discard(early + controllers)


def test_a_kind_that_nothing_could_provide_fails_at_once(app, namespace, name):
    typo = deployment(namespace, "typo") | {"kind": "Deploymnet"}
    run = app.sync([deployment(namespace, "web"), instance(name, "a", namespace=namespace), typo], code=1)
    assert "Widget" in run.text
    assert "Deploymnet" in run.text
    assert run.writes == []


def claims_first(namespace, name):
    """One claim waits for its volume and one for its consumer, each in a later wave."""
    early = [
        storage_class(name),
        volume(f"{name}-lazy", name),
        claim(namespace, "lazy", name),
        claim(namespace, "named", "", volumeName=f"{name}-named"),
        claim(namespace, "matched", f"{name}-static"),
    ]
    late = [
        wave(1, volume(f"{name}-named", "")),
        wave(1, volume(f"{name}-matched", f"{name}-static")),
        wave(2, pod(namespace, "user", claims=["lazy", "named"])),
    ]
    return early, late


def phases(kube, namespace):
    return {obj["status"]["phase"] for obj in kube.list("PersistentVolumeClaim", namespace)}


def test_a_pending_claim_does_not_block_the_wave_of_its_volume_or_consumer(app, kube, namespace, name):
    early, late = claims_first(namespace, name)
    app.sync(early + late)
    assert phases(kube, namespace) == {"Bound"}
    app.delete()
    assert kube.remaining(early + late) == []


def test_twin_those_claims_stay_pending_until_the_later_waves(kube, namespace, name):
    early, _ = claims_first(namespace, name)
    kube.apply(early)
    storage_catches_up(kube)
    assert phases(kube, namespace) == {"Pending"}
    kube.discard(early)


def needy(namespace):
    """A hook and an early wave, and what they need from later on."""
    early = [
        hook("PreSync", job(namespace, "migrate", account="migrator", secrets=["database"])),
        wave(-1, pod(namespace, "early", config_maps=["settings"])),
    ]
    needed = [
        manifest("v1", "ServiceAccount", namespace, "migrator"),
        *grant("migrator", namespace, "migrator", [rule("", "configmaps", "get")], namespace=namespace),
        secret(namespace, "database"),
        wave(3, config_map(namespace, "settings")),
    ]
    return early, needed


def test_what_a_hook_or_an_early_wave_needs_is_brought_forward_with_a_note(app, namespace):
    early, needed = needy(namespace)
    manifests = [*early, *needed, config_map(namespace, "unneeded")]
    notes = str(app.plan(manifests)["notes"])
    assert "database" in notes
    assert "settings" in notes
    run = app.sync(manifests)
    for resource in ("serviceaccounts", "roles", "rolebindings"):
        assert run.in_order(f"+{resource}/migrator", "+jobs/migrate"), run
    assert run.settled_before("jobs/migrate", "+pods/early"), run
    assert run.settled_before("pods/early", "+configmaps/unneeded"), run


def test_twin_they_never_start_without_it(kube, namespace):
    migrate, early = kube.apply(needy(namespace)[0])
    wait_event(kube, migrate, "FailedCreate")
    kube.wait_until(lambda: '"settings" not found' in str(kube.get(early)["status"]))
    assert not kube.get(migrate)["status"].get("active")
    assert kube.get(early)["status"]["phase"] == "Pending"


def test_a_fix_or_a_deletion_supersedes_a_stuck_sync(ebbtide, kube, namespace, name, dead_webhook):
    """Three apps at once, since a sync counts as stuck only after ten seconds."""
    unready, hooked, retrying = (Driver(ebbtide, kube, namespace, title) for title in ("a", "b", "c"))
    unstartable = hook("PostSync", pod(namespace, "post", restart="Never", secrets=["missing"]))
    alert, half = hook("SyncFail", config_map(namespace, "alert")), wave(-1, config_map(namespace, "half"))
    mark = kube.mark()
    stuck = [
        unready.start_sync(
            [deployment(namespace, "web", never_ready=True), wave(1, config_map(namespace, "stale"))]
        ),
        hooked.start_sync([config_map(namespace, "main"), unstartable, alert]),
        retrying.start_sync([half, instance(name, "a", namespace=namespace)]),
    ]
    stuck[0].reaches(lambda: kube.list("Pod", namespace, labels="app=web"))
    stuck[1].reaches(lambda: kube.exists(unstartable))
    stuck[2].reaches(lambda: refusals(kube, mark))
    successors = [
        unready.start_sync([deployment(namespace, "web"), wave(1, config_map(namespace, "fixed"))]),
        hooked.start_delete(),
        retrying.start_sync([config_map(namespace, "whole")], "--prune"),
    ]
    for successor, first in zip(successors, stuck, strict=True):
        run = successor.finish()
        assert "superseded" in first.finish(1).text
    assert "configmaps/alert" not in run.applied
    assert unready.names("ConfigMap") == {"fixed", "whole"}
    assert not kube.exists(unstartable)
    assert not hooked.recorded


def test_a_running_hook_and_a_deletion_are_waited_for(ebbtide, kube, namespace):
    hooked, leaving = (Driver(ebbtide, kube, namespace, title) for title in ("a", "b"))
    migrate = hook("PreSync", pod(namespace, "migrate", restart="Never", never_ready=True))
    old, fixed = config_map(namespace, "old"), config_map(namespace, "main", release="2")
    leaving.sync([old])
    leaving.hold(old)
    first = [hooked.start_sync([migrate, config_map(namespace, "main", release="1")]), leaving.start_delete()]
    first[0].reaches(lambda: kube.exists(migrate))
    first[1].reaches(lambda: kube.terminating(old))

    mark = kube.mark()
    second = [hooked.start_sync([fixed]), leaving.start_sync([config_map(namespace, "new")])]
    kube.wait_until(lambda: len({r.name for r in kube.requests(mark, agent=EBBTIDE) if r.code == 409}) == 2)

    def outlasted_its_patience(app):
        """Its renewals are two seconds apart, and a sync counts as stuck after ten."""
        writes = kube.writes(mark, agent=EBBTIDE)
        return [(r.verb, r.name) for r in writes].count(("update", f"ebbtide.app.{app.name}")) >= 7

    for run, app in zip(first, (hooked, leaving), strict=True):
        run.reaches(lambda app=app: outlasted_its_patience(app))
    assert all(run.alive for run in first + second)
    assert hooked.names("ConfigMap") == {"old"}

    hooked.let_run("migrate")
    leaving.release(old)
    for run in first + second:
        run.finish()
    assert hooked.names("ConfigMap") == {"main", "new"}
    assert kube.get(fixed)["data"] == {"release": "2"}
    assert leaving.recorded
