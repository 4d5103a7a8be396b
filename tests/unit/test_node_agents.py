"""A node's network and storage agents come before other Pods, and go after them."""

import pytest

from ebbtide.model.app import Delete, Sync
from ebbtide.model.objects import with_metadata
from support.objects import config_map, deployment, job, namespace_object, rule, service
from support.operators import instance, operator
from support.planning import annotated, app, creation, deletion, finalized, live, planned, pruning
from support.unseen import node_agent, with_rights

READY, GO = "await ready DaemonSet/ns/agent", "delete DaemonSet/ns/agent"
WEB = deployment("ns", "web")


@pytest.mark.parametrize(
    ("path", "mount", "is_agent"),
    [
        ("/etc/cni/net.d", {}, True),
        ("/opt/cni/bin/", {}, True),
        ("/var/lib/rancher/k3s/agent/etc/cni/net.d", {}, True),
        ("/var/lib/kubelet/plugins_registry", {}, True),
        ("/var/lib/k0s/kubelet/plugins/disk.example.com/", {}, True),
        ("/var/lib/kubelet", {"mountPropagation": "Bidirectional"}, True),
        ("/var/lib/kubelet", {}, False),
        ("/var/lib/kubelet/device-plugins", {}, False),
        ("/etc/cni/net.d", {"readOnly": True}, False),
        ("/var/log/net/cni", {}, False),
        ("/var/log", {}, False),
        ("/", {"mountPropagation": "Bidirectional"}, False),
    ],
)
def test_an_agent_is_known_by_its_host_mounts(path, mount, is_agent):
    manifests = [node_agent("ns", "agent", path, mount=mount), WEB]
    assert creation(manifests).waits("create Deployment/ns/web", READY) is is_agent
    assert deletion(manifests).waits(GO, "delete Deployment/ns/web") is is_agent


def test_it_goes_last_in_a_prune_and_across_apps():
    staying, agent = config_map("ns", "staying"), node_agent("ns", "agent")
    assert pruning([staying, agent, WEB], [staying]).waits(GO, "delete Deployment/ns/web")
    apps = [app([agent], "network"), app([WEB], "shop")]
    assert planned(*map(Delete, apps), installed=apps).waits(GO, "delete Deployment/ns/web")
    assert planned(*map(Sync, apps)).waits("create Deployment/ns/web", READY)


def test_it_outlives_the_pods_of_a_custom_resource():
    database = instance("sql", "db")
    made = live(deployment("sql", "db", kind="StatefulSet"), owner=database)
    order = deletion([node_agent("ns", "agent"), *operator("sql"), database], others=[made])
    assert order.waits(GO, "delete StatefulSet/sql/db")


def test_what_the_agent_needs_does_not_wait_for_it():
    companion = deployment("ns", "companion")
    companion["spec"]["template"]["spec"]["hostNetwork"] = True
    manifests = [
        namespace_object("ns"),
        *with_rights(node_agent("ns", "agent", args=["--store=store:2379"]), rule("", "nodes", "watch")),
        *with_rights(deployment("ns", "manager"), rule("", "nodes", "patch")),
        *(companion, service("ns", "store"), deployment("ns", "store"), WEB),
    ]
    up, down = creation(manifests), deletion(manifests)
    for name in ("companion", "store", "manager"):
        assert not up.waits(f"create Deployment/ns/{name}", READY)
    assert up.waits("create Deployment/ns/web", READY)
    assert down.waits(GO, "delete Deployment/ns/manager")
    assert down.waits("delete ClusterRole/ns-agent", "delete Deployment/ns/web")
    assert not (up.plan.notes or down.plan.notes or down.plan.warnings)


def test_the_operator_that_made_the_agent_outlives_it():
    network = finalized(instance("net", "default"))
    made = live(node_agent("net", "agent"), owner=network)
    order = deletion([*operator("net"), network, WEB], others=[made])
    assert order.waits("delete Widget/net/default", "delete Deployment/ns/web")
    assert order.waits("delete Deployment/net/net", "delete DaemonSet/net/agent")
    assert not any("cycle" in note for note in order.plan.notes)


def test_a_storage_agent_comes_between_the_network_and_other_pods():
    disk = node_agent("ns", "disk", "/var/lib/kubelet/plugins_registry", host_network=False)
    manifests = [disk, node_agent("ns", "agent", host_network=False), WEB]
    up, down = creation(manifests), deletion(manifests)
    assert up.waits("create DaemonSet/ns/disk", READY)
    assert up.waits("create Deployment/ns/web", "await ready DaemonSet/ns/disk")
    assert down.waits(GO, "delete DaemonSet/ns/disk")
    assert not (up.plan.notes or down.plan.notes)


def test_waves_come_first():
    manifests = [annotated(node_agent("ns", "agent"), sync_wave=1), WEB]
    up, down = creation(manifests), deletion(manifests)
    assert up.waits("create DaemonSet/ns/agent", "create Deployment/ns/web")
    assert down.waits("delete Deployment/ns/web", GO)
    assert not (up.plan.notes or down.plan.notes)


def test_it_outlives_a_hook_that_runs_last():
    order = deletion([node_agent("ns", "agent"), annotated(job("ns", "farewell"), hook="PostDelete")])
    assert order.waits(GO, "await ready Job/ns/farewell")


def test_one_broken_node_holds_nothing_up():
    agent = node_agent("ns", "agent")
    status = {"observedGeneration": 1, "desiredNumberScheduled": 9, "numberReady": 8, "numberAvailable": 8}
    there = with_metadata(live(agent), generation=1) | {"status": status}
    assert not planned(Sync(app([agent, WEB])), others=[there]).waits("create Deployment/ns/web", READY)


def test_edges_stay_linear():
    manifests = [node_agent("ns", f"agent-{number}") for number in range(40)]
    manifests += [deployment("ns", f"web-{number}") for number in range(40)]
    up, down = creation(manifests), deletion(manifests)
    assert up.waits("create Deployment/ns/web-39", "await ready DaemonSet/ns/agent-17")
    assert down.waits("delete DaemonSet/ns/agent-17", "delete Deployment/ns/web-39")
    assert all(sum(len(step.after) for step in each.plan.steps) < 300 for each in (up, down))
