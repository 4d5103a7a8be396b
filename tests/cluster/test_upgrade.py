"""Today's controller finishes what the released one was killed in the middle of."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.applications import App
from support.appsets import Set, steps
from support.changing import bound_pair, is_bound, ready_pods
from support.controller import Controller, held, release
from support.driver import uid
from support.hooks import let_finish, runs
from support.kube import EBBTIDE
from support.objects import config_map, deployment, job
from support.planning import annotated

RELEASE = "5f24e87"


@pytest.fixture
def released(tmp_path):
    """An environment in which Python imports the release."""
    export = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "src"]
    archive = subprocess.run(export, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"git history lacks commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    where = [sys.executable, "-c", "import ebbtide; print(ebbtide.__file__)"]
    assert subprocess.check_output(where, env=environment, text=True).startswith(str(tmp_path))
    return environment


class UpgradedController(Controller):
    environment = None  # Set while it is the release.

    def _launch(self, arguments):
        if not self.environment:
            return super()._launch(arguments)
        with self.log_file.open("a") as log:
            command = [sys.executable, "-m", "ebbtide", *arguments]
            return subprocess.Popen(command, env=self.environment, stderr=log)


# Each story runs as far as its `yield` under the release, and on from there under today's controller.


def a_sync(controller, repository, kube, namespace):
    before, after = config_map(namespace, "before"), annotated(config_map(namespace, "after"), sync_wave=2)
    hooks = [
        annotated(job(namespace, "migrate"), hook="PreSync"),
        annotated(job(namespace, "warm", never_ready=True), hook="Sync", sync_wave=1),
        annotated(job(namespace, "check"), hook="PostSync"),
    ]
    mark = kube.mark()
    app = App(controller, repository, namespace, [before, after, *hooks])
    app.says(f"Job/{namespace}/warm")
    first = uid(kube.get(before))
    assert not kube.exists(after)
    yield
    let_finish(kube, namespace, "warm")
    assert app.ended()["phase"] == "Succeeded"
    assert len(app.settled()["history"]) == 1
    assert [name for name in runs(kube, mark) if name != "drain"] == ["migrate", "warm", "check"]
    assert uid(kube.get(before)) == first and kube.exists(after)
    controller.delete(app.name)
    assert kube.remaining([before, after]) == [] and controller.records(app.name) == []


def a_replace(controller, repository, kube, namespace):
    """It is cut off with the workload stopped, the claim gone and the volume going."""
    reader = deployment(namespace, "reader", claims=["data"])
    old, new = (bound_pair(namespace, disk=disk) for disk in ("old", "new"))
    app = App(controller, repository, namespace, [*old, reader])
    app.settled()
    # Only the record can tell the next controller of this number.
    workload = uid(kube.patch(reader, {"spec": {"replicas": 2}}))
    kube.patch(
        old[0], [{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/hold"}], type="json"
    )
    mark = kube.mark()
    app.commit([*new, reader])
    app.until(lambda: kube.terminating(old[0]))
    assert not kube.exists(old[1]) and kube.get(reader)["spec"]["replicas"] == 0
    yield
    release(kube, old[0])
    assert app.ended()["phase"] == "Succeeded"
    app.settled()
    assert kube.get(new[0])["spec"]["csi"]["volumeHandle"] == "new" and is_bound(kube, *new)
    assert uid(kube.get(reader)) == workload and len(ready_pods(kube, namespace, "reader")) == 2
    made = Counter(w.resource for w in kube.writes(mark, agent=EBBTIDE) if w.code == 201)
    assert (made["persistentvolumes"], made["persistentvolumeclaims"]) == (1, 1)
    controller.delete(app.name)
    assert kube.remaining([*new, reader]) == []


def a_sets_deletion(controller, repository, kube, namespace):
    gates = {tier: held(namespace, tier) for tier in "abc"}
    tiers = {tier: [gate] for tier, gate in gates.items()}
    tiers["a"].append(annotated(job(namespace, "drain"), hook="PreDelete"))
    order = {"deletionOrder": "Custom", "deletionSteps": steps(*gates)}
    appset, mark = Set.of(controller, repository, namespace, tiers, strategy=order).settled(3), kube.mark()
    appset.delete()
    appset.until(lambda: kube.terminating(gates["a"]))
    yield
    for tier, gate in gates.items():
        appset.says("DeletionInProgress", f"ConfigMap/{namespace}/{tier}: ")
        later = [each for key, each in gates.items() if key > tier]
        assert kube.terminating(gate) and all(
            kube.exists(each) and not kube.terminating(each) for each in later
        )
        release(kube, gate)
    appset.wait_gone()
    assert not appset.apps() and kube.remaining(list(gates.values())) == []
    assert runs(kube, mark).count("drain") == 1
    assert [controller.records(appset.app(tier)) for tier in gates] == [[], [], []]


def test_what_the_release_began_is_finished(released, git, kube, namespace, tmp_path, subtests):
    """The stories share one upgrade, since the Leases that the release held on apps take seconds to lapse."""
    controller = UpgradedController(kube, tmp_path)
    controller.environment = released
    with controller:
        stories = {
            story.__name__: story(controller, git.repository(kube.unique("upgrade")), kube, namespace)
            for story in (a_sync, a_replace, a_sets_deletion)
        }
        for story in stories.values():
            next(story)
        controller.stop(signal.SIGKILL)
        controller.forget_leader()
        controller.environment = None
        controller.start()
        for name, story in stories.items():
            with subtests.test(name):
                next(story, None)
