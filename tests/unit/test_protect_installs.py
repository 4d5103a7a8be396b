"""Real installs, deleted in any order by a tool that retries. Their truth is model-labelled."""

import random

import pytest

from ebbtide.model.objects import owner_uids, ref_of, terminating, uid_of
from ebbtide.needs.index import crd_of
from support import installs
from support.protecting import Judged

pytestmark = pytest.mark.skipif(
    not installs.PRESENT, reason="the real installs are not at ../shared/installs"
)


class Stranded(AssertionError):
    pass


class Teardown:
    """In each turn one thing happens, at random: the tool, Kubernetes or a controller acts on one object."""

    def __init__(self, install, rng, *, protected=True):
        snapshot = install.snapshot
        self.cluster, self._rng, self._protected = (
            Judged(snapshot.objects.values(), snapshot.discovery),
            rng,
            protected,
        )
        self._truth = {each["object"]: each for each in install.finalizers}
        self._asked = {
            str(ref)
            for ref in snapshot.objects
            if snapshot.owner(ref) or ref.kind.name == "CustomResourceDefinition"
        }
        self._asked.discard("Namespace/kube-system")

    def run(self):
        objects = self.cluster.objects
        while left := self._asked & objects.keys():
            names = self._rng.sample(sorted(objects), len(objects))
            assert sum(self._act(name) for name in names if name in objects), f"nothing moves: {sorted(left)}"

    def _act(self, name):
        objects = self.cluster.objects
        obj, ref = objects[name], ref_of(objects[name])
        if terminating(obj):
            return self._finish(name)
        if terminating(objects.get(str(crd_of(self.cluster.discovery, ref.kind)), {})):
            self.cluster.mark(name)  # A CRD's objects go without admission being asked.
            return True
        owners = set(owner_uids(obj))
        orphaned = owners and owners.isdisjoint(map(uid_of, objects.values()))
        swept = terminating(objects.get(f"Namespace/{ref.namespace}", {}))
        cleaner = next(
            (t for n, t in self._truth.items() if name in t.get("deletes", ()) and self._is_going(n)), None
        )
        if not (name in self._asked or orphaned or swept or cleaner):
            return False
        if self._protected and self.cluster.hold(
            name, self._account_of(cleaner["removed_by"]) if cleaner else ""
        ):
            return False
        self.cluster.mark(name)
        return self._finish(name) or True

    def _finish(self, name):
        objects, truth = self.cluster.objects, self._truth.get(name)
        ref = ref_of(objects[name])
        inside = (ref_of(obj) for obj in objects.values()) if not ref.namespace else ()
        if any(
            f"Namespace/{each.namespace}" == name or crd_of(self.cluster.discovery, each.kind) == ref
            for each in inside
        ):
            return False
        if truth and "with" in truth:
            if truth["with"] in objects and not terminating(objects[truth["with"]]):
                return False
        elif truth and any(each in objects for each in (*truth.get("after", ()), *truth.get("deletes", ()))):
            return False
        # Another object's clean-up has already released a finalizer that goes with it.
        needing = [
            n for n, t in self._truth.items() if t["removed_by"] == name and t.get("with", n) in objects
        ]
        if needing:
            raise Stranded(f"{needing} outlive {name}")
        self.cluster.remove(name)
        return True

    def _is_going(self, name):
        return terminating(self.cluster.objects.get(name, {}))

    def _account_of(self, workload):
        obj = self.cluster.objects[workload]
        account = obj["spec"]["template"]["spec"].get("serviceAccountName")
        return f"system:serviceaccount:{obj['metadata']['namespace']}:{account}"


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 10))])
@pytest.mark.parametrize("name", installs.NAMES or [None])
def test_every_order_finishes_and_no_finalized_object_outlives_its_controller(name, seed):
    Teardown(installs.load(name), random.Random(seed)).run()


def test_without_protection_some_order_strands_an_object():
    with pytest.raises(Stranded):
        for seed in range(5):
            Teardown(installs.load("flux"), random.Random(seed), protected=False).run()
