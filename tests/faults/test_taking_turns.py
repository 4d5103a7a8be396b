"""The controller and a command never run on one app at once, though the controller takes no Lease for it."""

import signal
import time
from contextlib import ExitStack
from itertools import groupby

import pytest

from ebbtide.controller.replicas.shares import LEADER
from ebbtide.engine.lease import LOOK_EVERY
from support.appsets import Set
from support.command import TIMEOUT
from support.controller import Controller
from support.hooks import let_finish, runs
from support.kube import EBBTIDE
from support.objects import config_map, grant, job, manifest, rule
from support.planning import annotated

from .proxies import Witness

CONTROLLER, COMMAND = "controller", "command"
RECORD = "ebbtide.application."  # How the names of an app's record and Lease begin.


class Rivals(ExitStack):
    """One Application with a hook, which both sync. The command is a user of its own in the audit log."""

    def __init__(self, kube, ebbtide, repository, namespace, folder):
        super().__init__()
        self.kube, self._ebbtide, self._repository, self._namespace = kube, ebbtide, repository, namespace
        self.name = kube.unique("app")
        self.controller = Controller(kube, folder, settings={"timeout.reconciliation": "1h"})
        self.proxies, self._kubeconfigs = {}, {}
        for who in (CONTROLLER, COMMAND):
            (folder / who).mkdir()
            self.proxies[who] = Witness(kube.sandbox)
            self._kubeconfigs[who] = self.enter_context(self.proxies[who].serving(folder / who))
        self.proxies[COMMAND].token = self._token()
        self.controller.kubeconfig = self._kubeconfigs[CONTROLLER]

    def begin(self, held):
        hook = annotated(job(self._namespace, "hook", never_ready=held), hook="PreSync")
        self._repository.commit({"app.yaml": [hook, config_map(self._namespace, "main")]})
        application = self.controller.application(self.name, self._repository, self._namespace, policy=None)
        self._file = self._ebbtide.source([application])
        self.kube.apply(application)
        self.enter_context(self.controller)
        self.controller.wait_settled(self.name, sync="OutOfSync", health="Missing")
        self.mark = self.kube.mark()

    def start(self, who):
        if who == CONTROLLER:
            self.controller.request_sync(self.name)
        else:
            flags = ["-n", self.controller.namespace, "--kubeconfig", self._kubeconfigs[COMMAND]]
            self._process = self._ebbtide.start("app", "sync", "-f", self._file, "--timeout", TIMEOUT, *flags)

    def succeeds(self, who):
        if who == CONTROLLER:
            assert self.controller.wait_operation(self.name)["phase"] == "Succeeded"
        else:
            output, _ = self._process.communicate()
            assert self._process.returncode == 0, output

    def wait_in_hook(self):
        self.kube.wait_until(lambda: self.kube.list("Pod", self._namespace), "the hook to run")

    def wait_asking(self, who, times=3):
        """Until it has read the other's Lease so many times. To look again, it must have chosen to wait."""
        mark, lease = self.kube.mark(), RECORD if who == CONTROLLER else LEADER
        self.start(who)

        def looks():
            reads = [each for each in self.kube.requests(mark, agent=EBBTIDE) if each.verb == "get"]
            return sum(_who(r) == who and r.resource == "leases" and r.name.startswith(lease) for r in reads)

        self.kube.wait_until(lambda: looks() >= times, f"the {who} to wait for its turn")

    def turns(self):
        """Who has written to the app's objects or its record, once for each unbroken series of writes."""
        writes = [
            each
            for each in self.kube.writes(self.mark, agent=EBBTIDE)
            if each.namespace == self._namespace
            or (each.resource == "secrets" and each.name.startswith(RECORD))
        ]
        return [who for who, _ in groupby(map(_who, writes))]

    def _token(self):
        rights = grant(self.name, self._namespace, COMMAND, [rule("*", "*", "*")])
        self.kube.apply([manifest("v1", "ServiceAccount", self._namespace, COMMAND), *rights])
        self.callback(self.kube.discard, rights)
        path = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/{COMMAND}/token"
        return self.kube.request("POST", path, {"spec": {}})["status"]["token"]


def _who(request):
    return COMMAND if request.user.endswith(f":{COMMAND}") else CONTROLLER


@pytest.fixture
def rivals(kube, ebbtide, repository, namespace, tmp_path):
    with Rivals(kube, ebbtide, repository, namespace, tmp_path) as rivals:
        yield rivals


@pytest.mark.parametrize(("first", "second"), [(CONTROLLER, COMMAND), (COMMAND, CONTROLLER)])
def test_one_waits_while_the_other_is_in_a_hook(rivals, kube, namespace, choices, first, second):
    rivals.begin(held=True)
    rivals.start(first)
    rivals.wait_in_hook()
    # The soak waits for longer than any Lease lasts, so that one that is not renewed shows.
    rivals.wait_asking(second, times=16 / LOOK_EVERY if choices.soak else 3)
    assert rivals.turns() == [first]
    for who in (first, second):
        let_finish(kube, namespace, "hook")
        rivals.succeeds(who)
    assert rivals.turns() == [first, second] and runs(kube, rivals.mark) == ["hook", "hook"]


def test_both_begin_together(rivals, kube, choices):
    """Each is held at its first write, and they are let go from 1 to 512 ms apart, in either order."""
    rivals.begin(held=False)
    for seed in choices.pick("seeds", [0, 1, 18], range(20)):
        with choices.trying("seeds", seed):
            rivals.mark, proxies = kube.mark(), list(rivals.proxies.values())
            for who, proxy in rivals.proxies.items():
                proxy.may_write.clear()
                proxy.wants_to_write = False
                rivals.start(who)
            kube.wait_until(lambda: all(proxy.wants_to_write for proxy in proxies))  # noqa: B023
            proxies[seed % 2].may_write.set()
            time.sleep(2 ** (seed // 2 % 10) / 1000)
            proxies[1 - seed % 2].may_write.set()
            for who in rivals.proxies:
                rivals.succeeds(who)
            assert sorted(rivals.turns()) == [COMMAND, CONTROLLER]
            assert runs(kube, rivals.mark) == ["hook", "hook"]


@pytest.mark.thorough
def test_a_command_goes_ahead_once_the_controller_is_killed(rivals, kube, namespace):
    """The Application still says that an operation is Running, and every Lease is left to lapse."""
    rivals.begin(held=True)
    rivals.start(CONTROLLER)
    rivals.wait_in_hook()
    rivals.wait_asking(COMMAND)
    rivals.controller.stop(signal.SIGKILL)
    let_finish(kube, namespace, "hook")
    kube.wait_until(lambda: COMMAND in rivals.turns(), "the command to go ahead", timeout=13)
    let_finish(kube, namespace, "hook")  # The command's sync is a new one, with its own run of the hook.
    rivals.succeeds(COMMAND)
    assert kube.exists("ConfigMap", namespace, "main")
    assert rivals.turns() == [CONTROLLER, COMMAND] and runs(kube, rivals.mark) == ["hook", "hook"]


def test_the_controller_writes_no_lease_for_an_app(controller, repository, kube, namespace):
    mark, tiers = kube.mark(), {tier: [config_map(namespace, tier)] for tier in "abc"}
    appset = Set.of(controller, repository, namespace, tiers).settled(3)
    appset.delete()
    appset.wait_gone()
    assert kube.remaining(list(tiers.values())) == []
    leases = [each for each in kube.requests(mark, agent=EBBTIDE) if each.resource == "leases"]
    # A replica's own Leases are named `ebbtide-...`. An attempt counts, even if it is refused.
    attempts = [each for each in leases if each.verb not in ("get", "list", "watch")]
    assert [each for each in attempts if not each.name.startswith("ebbtide-")] == []
