"""A workload waits for the webhooks that select its Pods, unless their backends need it."""

import base64

import pytest

from ebbtide.model.app import Sync
from support.objects import config_map, deployment, job, manifest, namespace_object, pod, rule, service
from support.operators import instance, operator
from support.planning import annotated, app, creation, planned
from support.unseen import node_agent, pod_webhook, with_rights

READY = "await ready Deployment/ns/injector"
REGISTERED = "create MutatingWebhookConfiguration/injector"
WEB = "create Deployment/ns/web"


def injector(name="injector", backend=None, **options):
    return [pod_webhook("ns", name, **options), service("ns", name), backend or deployment("ns", name)]


def cron_job(namespace, name):
    spec = {"schedule": "* * * * *", "jobTemplate": {"spec": job(namespace, name)["spec"]}}
    return manifest("batch/v1", "CronJob", namespace, name, spec=spec)


@pytest.mark.parametrize(
    ("workload", "step"),
    [
        (deployment("ns", "web"), WEB),
        (deployment("ns", "web", kind="StatefulSet"), "create StatefulSet/ns/web"),
        (deployment("ns", "web", kind="DaemonSet"), "create DaemonSet/ns/web"),
        (pod("ns", "web"), "create Pod/ns/web"),
        (job("ns", "web"), "create Job/ns/web"),
        (cron_job("ns", "web"), "create CronJob/ns/web"),
        (annotated(job("ns", "web"), hook="Sync"), "run Job/ns/web"),
    ],
)
def test_whatever_makes_pods_waits_for_an_injector(workload, step):
    order = creation([*injector(), workload])
    assert order.waits(step, READY)
    assert order.waits(step, REGISTERED)
    assert not order.plan.notes


@pytest.mark.parametrize(
    ("kind", "policy", "waits"),
    [("Mutating", "Fail", True), ("Validating", "Fail", True), ("Validating", "Ignore", False)],
)
def test_only_a_webhook_that_can_change_or_refuse_a_pod_counts(kind, policy, waits):
    assert creation([*injector(kind=kind, policy=policy), deployment("ns", "web")]).waits(WEB, READY) is waits


def test_the_labels_of_the_template_and_the_namespace_select():
    meshed = namespace_object("meshed")
    meshed["metadata"]["labels"] = {"mesh": "on"}
    decoy = deployment("meshed", "decoy")
    decoy["metadata"]["labels"] = {"app": "web"}
    selectors = {
        "namespaceSelector": {"matchLabels": {"mesh": "on"}},
        "objectSelector": {"matchLabels": {"app": "web"}},
    }
    order = creation(
        [*injector(**selectors), meshed, decoy, deployment("meshed", "web"), deployment("ns", "web")]
    )
    assert order.waits("create Deployment/meshed/web", READY)
    assert not order.waits("create Deployment/meshed/decoy", READY)
    assert not order.waits(WEB, READY)


def test_it_waits_for_the_webhook_of_another_app_in_the_plan():
    order = planned(Sync(app([deployment("ns", "web")], "shop")), Sync(app(injector(), "mesh")))
    assert order.waits(WEB, READY)


def test_waves_and_phases_come_first():
    parts = [annotated(part, sync_wave=1) for part in injector()]
    order = creation([*parts, deployment("ns", "web"), annotated(job("ns", "early"), hook="PreSync")])
    assert not order.waits(WEB, REGISTERED)
    assert not order.plan.notes
    assert not order.waits("run Job/ns/early", REGISTERED)


def told(**container):
    backend = deployment("ns", "injector", config_maps=["settings"], secrets=["login"])
    backend["spec"]["template"]["spec"]["containers"][0] |= container
    return backend


@pytest.mark.parametrize(
    ("container", "setting", "login"),
    [
        ({"args": ["--store=db"]}, "", ""),
        ({"args": ["--store", "db-0.db.ns.svc:5432"]}, "", ""),
        ({"command": ["sh", "-c", "until nc -z db 5432; do sleep 1; done"]}, "", ""),
        ({"env": [{"name": "STORE", "value": "db.ns"}]}, "", ""),
        ({}, "store:\n  host: db\n  theme: web\n", ""),
        ({}, "", "postgres://user:word@db/mesh"),
    ],
)
def test_the_database_of_the_backend_does_not_wait(container, setting, login):
    data = {"url": base64.b64encode(f"{login} ".encode()).decode()}
    order = creation(
        [
            *injector(backend=told(**container)),
            config_map("ns", "settings", text=f"{setting} "),
            manifest("v1", "Secret", "ns", "login", data=data),
            *(build("ns", name) for name in ("db", "web") for build in (service, deployment)),
            job("ns", "migrate", args=["--url=postgres://db"]),
            job("ns", "smoke", args=["db:5432", "web:80"]),
        ]
    )
    assert not order.waits("create Deployment/ns/db", READY)
    assert not order.waits("create Job/ns/migrate", READY)
    assert order.waits(WEB, READY)
    assert order.waits("create Job/ns/smoke", READY)


def test_the_operator_of_its_database_does_not_wait():
    backend = deployment("ns", "injector", args=["--store=db-rw:5432"])
    order = creation([*injector(backend=backend), *operator("sql"), instance("sql", "db", namespace="ns")])
    assert not order.waits("create Deployment/sql/sql", READY)


def test_certificate_jobs_go_first_and_others_wait_for_the_one_that_sets_the_bundle():
    patching = rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "get update")
    order = creation(
        [
            *injector(backend=deployment("ns", "injector", secrets=["tls"])),
            *with_rights(job("ns", "issue"), rule("", "secrets", "create")),
            *with_rights(job("ns", "trust"), patching),
            deployment("ns", "web"),
        ]
    )
    assert not order.waits("create Job/ns/issue", READY)
    assert not order.waits("create Job/ns/trust", READY)
    assert order.waits(WEB, "await ready Job/ns/trust")


def test_a_fail_closed_webhook_is_registered_once_the_pods_that_it_needs_exist():
    backend = deployment("ns", "injector", args=["--store=db:5432"])
    order = creation([*injector(backend=backend, policy="Fail"), service("ns", "db"), deployment("ns", "db")])
    assert order.waits(REGISTERED, "await pods Deployment/ns/db")
    assert order.waits(REGISTERED, "await pods Deployment/ns/injector")
    assert not order.waits(REGISTERED, READY), "a backend may need its configuration in order to be ready"


def test_two_injectors_do_not_wait_for_each_other_by_way_of_a_database():
    backend = deployment("ns", "injector", args=["--store=db:5432"])
    order = creation(
        [*injector(backend=backend), *injector("other"), service("ns", "db"), deployment("ns", "db")]
    )
    first = order.waits("create Deployment/ns/db", "await ready Deployment/ns/other")
    assert first != order.waits("create Deployment/ns/other", READY)
    assert not order.plan.notes


def test_a_network_agent_comes_before_an_injector_that_selects_it():
    order = creation([*injector(), node_agent("ns", "net")])
    assert order.waits("create Deployment/ns/injector", "await ready DaemonSet/ns/net")
    assert not order.plan.notes


def test_edges_stay_linear():
    outside = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}
    manifests = [obj for number in range(40) for obj in injector(f"injector-{number}", **outside)]
    order = creation(manifests + [deployment("shop", f"web-{number}") for number in range(40)])
    assert order.waits("create Deployment/shop/web-39", "await ready Deployment/ns/injector-17")
    assert sum(len(step.after) for step in order.plan.steps) < 600
