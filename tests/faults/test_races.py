"""Others act on an app while Ebbtide does."""

import random
import signal
import time
from contextlib import ExitStack
from itertools import pairwise
from urllib.parse import urlsplit

from ebbtide.argo import install
from support.appsets import SET, listing, set_manifest
from support.command import TIMEOUT
from support.driver import uid, wave
from support.kube import EBBTIDE
from support.objects import config_map, deployment, only

from .proxies import HangUp, Storm, Witness


class Impostor(Witness):
    """Has a stranger make an object anew, just before Ebbtide deletes it or just after."""

    def __init__(self, kube, obj, moment):
        super().__init__(kube.sandbox)
        self._kube, self._obj, self._moment = kube, obj, moment
        self.namesake = None

    def before_write(self, handler):
        if self._moment == "before":
            self._recreate(handler)

    def after_write(self, handler):
        if self._recreate(handler) and self._moment == "after, and the reply is lost":
            raise HangUp

    def _recreate(self, handler):
        ours = urlsplit(handler.path).path.endswith(f"/configmaps/{self._obj['metadata']['name']}")
        if handler.command != "DELETE" or not ours or self.namesake:
            return False
        self._kube.delete(self._obj)
        self.namesake = self._kube.create(self._obj)
        return True


def test_an_object_made_anew_in_mid_delete_stays(kube, ebbtide, namespace, tmp_path, choices):
    moments = ["before", "after", "after, and the reply is lost"]
    for seed in choices.pick("seeds", range(3), range(30)):
        with choices.trying("seeds", seed):
            rng = random.Random(seed)
            manifests = [wave(rng.randrange(3), config_map(namespace, f"c{n}")) for n in range(4)]
            chosen = rng.choice(manifests)
            ebbtide.sync("app", manifests, "-n", namespace)
            proxy = Impostor(kube, chosen, moments[seed % 3])
            with proxy.serving(tmp_path) as kubeconfig:
                flags = ("-n", namespace, "--kubeconfig", kubeconfig)
                if rng.random() < 0.5:
                    ebbtide.delete("app", *flags)
                else:
                    ebbtide.sync("app", [config_map(namespace, "new")], "--prune", "--yes", *flags)
            assert kube.remaining(manifests) == [f"ConfigMap/{chosen['metadata']['name']}"]
            assert uid(kube.get(chosen)) == uid(proxy.namesake)
            kube.delete(chosen)


def test_operations_that_start_together_take_turns(kube, ebbtide, namespace, tmp_path, choices):
    """Each version has objects of its own and a shared one, so any mixture shows."""

    def version(name):
        own = [wave(n, config_map(namespace, f"{name}-{n}", version=name)) for n in range(3)]
        return [*own, config_map(namespace, "shared", version=name)]

    def command(name):
        what = ["sync", "app", "-f", ebbtide.source(version(name)), "--prune"] if name else ["delete", "app"]
        return [*what, "--yes", "-n", namespace, "--timeout", TIMEOUT]

    for seed in choices.pick("seeds", [2], range(40)):
        with choices.trying("seeds", seed), ExitStack() as stack:
            ebbtide(*command("old"))
            names, storm = ["a", "b" if seed % 2 else ""], Storm.series(kube.sandbox, seed)
            proxies, processes = [storm(), storm()], []
            for number, (name, proxy) in enumerate(zip(names, proxies, strict=True)):
                (folder := tmp_path / str(number)).mkdir(exist_ok=True)
                kubeconfig = stack.enter_context(proxy.serving(folder))
                proxy.may_write.clear()
                processes.append(ebbtide.start(*command(name), "--kubeconfig", kubeconfig))
            # Both have planned, and ask for the Lease at the same moment.
            kube.wait_until(lambda: all(proxy.wants_to_write for proxy in proxies))  # noqa: B023
            for proxy in proxies:
                proxy.may_write.set()
            for process in processes:
                output, _ = process.communicate()
                assert process.returncode == 0, output

            writes = sorted(
                (at, name)
                for name, proxy in zip(names, proxies, strict=True)
                for at, _, path in proxy.writes
                if "/leases" not in path
            )
            assert sum(one != other for (_, one), (_, other) in pairwise(writes)) == 1
            last, found = writes[-1][1], kube.list("ConfigMap", namespace)
            versions = [each["data"]["version"] for each in found if "version" in each["data"]]
            assert versions == ([last] * 4 if last else [])
            assert all(proxy.fired for proxy in proxies)


def test_an_interruption_that_overtakes_the_taking_of_the_lease_leaves_none(
    kube, ebbtide, namespace, tmp_path
):
    proxy, source = Witness(kube.sandbox), ebbtide.source([config_map(namespace, "a")])
    proxy.may_write.clear()
    with proxy.serving(tmp_path) as kubeconfig:
        process = ebbtide.start("sync", "app", "-f", source, "-n", namespace, "--kubeconfig", kubeconfig)
        kube.wait_until(lambda: proxy.wants_to_write)
        process.send_signal(signal.SIGINT)
        # A command that rightly waits for its write gives no sign of that, so this is a pause: time enough
        # to look for the Lease, find none, and leave. tests/unit/test_lease.py does not depend on speed.
        time.sleep(1)
        proxy.may_write.set()
        process.communicate()
        kube.wait_until(lambda: proxy.writes)
    assert [method for _, method, path in proxy.writes if "/leases" in path] == ["POST", "DELETE"]
    assert kube.list("Lease", namespace) == []


def test_a_set_is_updated_though_it_changes_meanwhile(kube, ebbtide, namespace, tmp_path):
    where, changes = (SET, namespace, "shop"), []

    class Rival(Witness):
        def before_write(self, handler):
            if len(changes) < 2:
                changes.append(kube.patch(*where, {"metadata": {"labels": {f"rival-{len(changes)}": ""}}}))

    def create(tier, *flags):
        source = ebbtide.source([set_manifest("shop", generators=listing(tier))])
        return ebbtide("appset", "create", source, "-n", namespace, *flags)

    kube.apply(only(install.manifests(namespace, "unused"), "CustomResourceDefinition"))
    create("old")
    mark = kube.mark()
    with Rival(kube.sandbox).serving(tmp_path) as kubeconfig:
        assert "updated" in create("new", "--upsert", "--kubeconfig", kubeconfig).out
    assert [r.code for r in kube.requests(mark, agent=EBBTIDE) if r.verb == "update"] == [409, 409, 200]
    stored = kube.get(*where)
    assert stored["spec"]["generators"] == listing("new")
    assert set(stored["metadata"]["labels"]) == {"rival-0", "rival-1"}


def test_a_500_that_means_a_bad_manifest_is_not_retried(kube, ebbtide, namespace):
    bad = deployment(namespace, "bad")
    bad["spec"]["replicas"] = "two"
    mark = kube.mark()
    assert "replicas" in ebbtide.sync("app", [bad], "-n", namespace, code=1).err
    sent = [r for r in kube.requests(mark, agent=EBBTIDE) if (r.verb, r.name) == ("patch", "bad")]
    assert [request.code for request in sent] == [500]
