"""Two replicas share the clusters, and each makes up for the other."""

import copy
import signal
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from ebbtide.controller.replicas.shares import LEADER
from support.appsets import Set, cluster_secret, listing, send_webhook, set_manifest, steps
from support.controller import Controller, held, release
from support.installation import APPLICATION
from support.kube import EBBTIDE, Kube
from support.objects import config_map, only
from support.operators import instance, operator
from support.servers import Proxy

REMOTE = {"name": "remote", "namespace": "default"}


@pytest.fixture
def remote(module_sandbox):
    with closing(Kube(module_sandbox)) as client:
        yield client


@pytest.fixture
def replicas(kube, remote, tmp_path):
    """The leader, and one that has been given the remote cluster. Neither polls."""
    leader = Controller(kube, tmp_path, settings={"timeout.reconciliation": "0"})
    other = copy.copy(leader)
    other.log_file = tmp_path / "other.log"
    kube.apply(cluster_secret(leader.namespace, "remote", remote.sandbox))
    with leader:
        leader.wait_logged("has 1 of 1")
        kube.wait_until(lambda: kube.exists("Lease", leader.namespace, "ebbtide-controller"))
        with other:
            other.wait_logged("has 1 of 1")
            leader.wait_logged("has 0 of 1")
            yield leader, other


def apps_of(replica):
    return {record["app"] for record in replica.logs() if record.get("reason") == "OperationCompleted"}


def is_quiet(*clusters):
    marks = {cluster: cluster.mark() for cluster in clusters}

    def written():
        writes = (write for cluster, mark in marks.items() for write in cluster.writes(mark, agent=EBBTIDE))
        return any(write.resource != "leases" for write in writes)

    time.sleep(1)
    return not written()


def test_order_and_webhooks_reach_across_replicas(replicas, kube, remote, repository):
    leader, other = replicas
    name, gate = kube.unique("set"), held("default", kube.unique("gate"))
    repository.commit({"near/app.yaml": [gate], "far/app.yaml": [config_map("default", name)]})
    manifest = set_manifest(
        name, repository.url, strategy={"deletionOrder": "Custom", "deletionSteps": steps("near", "far")}
    )
    manifest["spec"]["generators"] = listing("near", "far")
    for element, cluster in zip(
        manifest["spec"]["generators"][0]["list"]["elements"], ("in-cluster", "remote"), strict=True
    ):
        element["cluster"] = cluster
    manifest["spec"]["template"]["spec"]["destination"] = {"name": "{{cluster}}", "namespace": "default"}
    appset = Set(leader, manifest).settled(2)

    repository.commit({"far/app.yaml": [config_map("default", name, key="pushed")]})
    send_webhook(leader, "push", {"ref": "refs/heads/main", "repository": {"clone_url": repository.url}})
    kube.wait_until(lambda: remote.get("ConfigMap", "default", name)["data"]["key"] == "pushed")
    assert (apps_of(leader), apps_of(other)) == ({appset.app("near")}, {appset.app("far")})

    appset.delete()
    leader.delete(appset.app("far"), wait=False)
    leader.wait_condition(appset.app("far"), "waiting for its turn")
    assert remote.exists("ConfigMap", "default", name)
    release(kube, gate)
    appset.wait_gone()
    assert not remote.exists("ConfigMap", "default", name)

    # A parent's waves put the operator's app first, and only the other replica can see that as a mistake.
    op = kube.unique("op")
    repository.commit(
        {
            "op/app.yaml": operator(op, namespace="default"),
            "widget/app.yaml": [instance(op, "one", namespace="default")],
        }
    )
    children = [
        leader.application(
            f"{op}-{path}",
            repository,
            "default",
            path=path,
            destination=REMOTE,
            annotations={"argocd.argoproj.io/sync-wave": wave},
        )
        for path, wave in (("op", "0"), ("widget", "1"))
    ]
    (parent,) = leader.deploy_all(repository, leader.namespace, {"parent": children})
    kube.wait_until(lambda: remote.sandbox.cloud())
    children[0]["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] = "2"
    revision = repository.commit({"parent/app.yaml": children})
    leader.annotate(parent, {"argocd.argoproj.io/refresh": "normal"})
    leader.wait_settled(parent, revision)
    leader.delete(parent)
    assert remote.sandbox.cloud() == []
    assert remote.remaining(only(operator(op, namespace="default"), "Deployment")) == []

    def holders():
        claims = kube.list("Lease", leader.namespace, labels="ebbtide.dev/lease=cluster")
        return [claim["spec"]["holderIdentity"] for claim in claims]

    (holder,) = holders()
    assert other.stop() == 0
    assert holder not in holders(), "a replica that stops gives its clusters up"


def test_a_frozen_replica_is_replaced_and_writes_nothing_when_it_wakes(replicas, kube, remote, repository):
    leader, other = replicas
    obj = config_map("default", kube.unique("healed"))
    (name,) = leader.deploy_all(repository, "default", {"a": [obj]}, destination=REMOTE)
    # A write that has passed its check cannot be called back, so the last of them must have landed.
    events = f"/api/v1/namespaces/{leader.namespace}/events"
    kube.wait_until(lambda: kube.request("GET", events, fieldSelector="reason=OperationCompleted")["items"])
    kube.wait_until(lambda: is_quiet(kube, remote))
    other._process.send_signal(signal.SIGSTOP)
    try:
        remote.patch(obj, {"data": {"key": "by hand"}})
        kube.wait_until(lambda: remote.get(obj)["data"]["key"] == "value")
        leader.wait_settled(name)
        kube.wait_until(lambda: apps_of(leader))  # A sync is logged only after its status is stored.
        assert name in apps_of(leader)
        assert leader.stop() == 0
        remote.patch(obj, {"data": {"key": "by hand"}})
        marks, woken = (kube.mark(), remote.mark()), datetime.now(UTC)
    finally:
        other._process.send_signal(signal.SIGCONT)

    assert other._process.wait(60) == 1 and other.stop() == 1
    assert "could not renew its Lease" in other.log_file.read_text()
    writes = [*kube.writes(marks[0], agent=EBBTIDE), *remote.writes(marks[1], agent=EBBTIDE)]
    late = [write for write in writes if datetime.fromisoformat(write.received) > woken]
    assert [
        write for write in late if not (write.resource == "leases" and write.name.startswith("ebbtide-"))
    ] == []


class Partition(Proxy):
    """Once it is `cut`, no Lease of a replica's can be written. All else goes through."""

    cut = False

    def respond(self, handler, body):
        if self.cut and handler.command != "GET" and "/leases/ebbtide-" in handler.path:
            raise ConnectionError
        return super().respond(handler, body)


@pytest.mark.parametrize("fate", ["killed", "cut off"])
def test_a_lost_leader_stops_writing_in_time_and_is_replaced_in_15_seconds(
    kube, namespace, repository, tmp_path, fate
):
    leader = Controller(kube, tmp_path, settings={"timeout.reconciliation": "0"})
    heir, proxy = copy.copy(leader), Partition(kube.sandbox)
    heir.log_file = tmp_path / "heir.log"
    repository.commit({"a/app.yaml": [config_map(namespace, "a")]})
    lease = ("Lease", leader.namespace, LEADER)

    def change(name):
        """Work that only a leader does, with no back-off: a set's app follows its template."""
        manifest = set_manifest("shop", repository.url, namespace, generators=listing("a"))
        manifest["spec"]["template"]["metadata"]["labels"] = {"change": name}
        kube.apply(manifest, namespace=leader.namespace)

    def followed(name):
        return kube.list(APPLICATION, leader.namespace, labels=f"change={name}")

    with proxy.serving(tmp_path) as leader.kubeconfig, leader:
        change("first")
        kube.wait_until(lambda: followed("first"))
        with heir:
            heir.wait_logged("standing by")
            mark, old = kube.mark(), kube.get(*lease)["spec"]
            kube.wait_until(lambda: kube.get(*lease)["spec"] != old)  # The heir's wait is then the longest.
            if fate == "killed":
                leader.stop(signal.SIGKILL)
            proxy.cut, began, changes = True, time.monotonic(), count()
            while (new := kube.get(*lease)["spec"])["holderIdentity"] == old["holderIdentity"]:
                assert time.monotonic() - began < 60
                old = new
                change(f"n{next(changes)}")
                time.sleep(0.25)
            change("last")
            kube.wait_until(lambda: followed("last"))
            if fate == "cut off":
                assert leader._process.wait(60) == 1 and leader.stop() == 1

    def since_renewal(moment):
        return (datetime.fromisoformat(moment) - datetime.fromisoformat(old["renewTime"])).total_seconds()

    taken, expiry = since_renewal(new["acquireTime"]), old["leaseDurationSeconds"]
    assert expiry <= taken < 15
    ours = [each for each in kube.writes(mark, agent=EBBTIDE) if each.resource != "leases"]
    moments = [since_renewal(each.received) for each in ours if each.namespace == leader.namespace]
    assert not [at for at in moments if expiry - 1 < at < taken], "it wrote until its Lease ran out"
    assert any(3 < at < taken for at in moments) == (fate == "cut off"), "only a living leader had work"
