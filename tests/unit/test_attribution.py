"""Whose a finalizer is: a removal is refused on good evidence, and warned of on less."""

import pytest

from ebbtide.model.app import Delete, Sync
from support import objects as make
from support.operators import instance, operator
from support.planning import app, finalized, live, planned, written

GROUP = "acme.example.com"
CRD = make.only(operator("acme"), "CustomResourceDefinition")
RECONCILES = make.rule(GROUP, "widgets", "get list watch patch")
ANYTHING = make.rule("*", "*", "*")


def workload(name, *rules, namespace="ops", **options):
    return [
        make.deployment(namespace, name, account=name, **options),
        *make.grant(name, namespace, name, list(rules)),
    ]


def widget(manager="manager", finalizer="example.com/clean-up"):
    return written(live(instance("acme", "w", namespace="ns")), manager, finalizer=finalizer)


def deleting(leaving, *staying, others):
    apps = [app(manifests, f"app{index}") for index, manifests in enumerate((leaving, *staying))]
    return planned(Delete(apps[0]), installed=apps, others=others).plan


def pruning(going, rest, *others, new=()):
    return planned(Sync(app([*rest, *new]), prune=True), installed=[app([*going, *rest])], others=others).plan


@pytest.mark.parametrize("rule", [ANYTHING, RECONCILES])
@pytest.mark.parametrize("manager", ["manager", "far-away"])
def test_rights_alone_do_not_make_an_unrelated_app_the_last_controller(rule, manager):
    plan = deleting(workload("backup", rule), CRD, others=[widget(manager)])
    assert not plan.refusals
    assert "removing Deployment/ops/backup may strand Widget/ns/w" in plan.warnings[0]


@pytest.mark.parametrize(
    ("controller", "marked", "evidence"),
    [
        (workload("smith", ANYTHING), widget("smith"), "bears the name of smith"),
        (workload("smith", ANYTHING), widget("smith-widgets-loop"), "its name is part of smith-widgets-loop"),
        (workload("x", ANYTHING, image="example.com/smith:2"), widget("smith"), "bears the name of smith"),
        (
            workload("smith", ANYTHING),
            written(widget(), "smith", "status"),
            "the field manager of the status",
        ),
        (workload("acme-operator", ANYTHING), widget(), "share acme with"),
        (workload("x", RECONCILES, image="example.com/acme/x"), widget(), "share acme with"),
        (workload("x", ANYTHING, args=[f"--group={GROUP}"]), widget(), "its arguments name"),
        (workload("widget-controller", ANYTHING), widget(), "named after Widget"),
        (workload("smith", RECONCILES), widget(finalizer="example.com/smith"), "the finalizer has smith"),
        (
            workload("x", RECONCILES, make.rule(GROUP, "widgets/finalizers", "update")),
            widget(),
            "/finalizers",
        ),
        (workload("x", RECONCILES, make.rule(GROUP, "widgets/status", "patch")), widget(), "widgets/status"),
        (
            workload("x", RECONCILES | {"resourceNames": ["w"]}),
            widget(),
            "one of its rules names Widget/ns/w",
        ),
        ([*workload("x", RECONCILES), *CRD], widget(), "installed with the CRD"),
        (workload("controller-manager", RECONCILES), widget(), "has a rule for widgets"),
    ],
)
def test_each_kind_of_evidence_makes_a_refusal_that_gives_it(controller, marked, evidence):
    (refusal,) = deleting(controller, *([] if CRD[0] in controller else [CRD]), others=[marked]).refusals
    assert "it is the last controller that could finalize them" in refusal
    assert evidence in refusal


@pytest.mark.parametrize(("name", "manager"), [(f"1a2b.{GROUP}", "manager"), ("lock", "smith")])
def test_a_leader_lease_tells_which_workload_a_program_is(name, manager):
    lease = make.manifest(
        "coordination.k8s.io/v1", "Lease", "ops", name, spec={"holderIdentity": "x-5d8f-abcde_1"}
    )
    others = [widget(manager), live(lease, manager=manager)]
    assert f"Lease/ops/{name}" in deleting(workload("x", ANYTHING), CRD, others=others).refusals[0]
    assert not deleting(workload("y", ANYTHING), CRD, workload("x", ANYTHING), others=others).warnings


def test_a_cluster_admin_from_the_same_company_is_not_the_controller():
    assert not deleting(
        workload("runner", ANYTHING, image="example.com/acme/runner"), CRD, others=[widget()]
    ).refusals


def test_of_workloads_with_one_image_the_command_tells_which_is_the_controller():
    both = [
        workload(f"{name}-operator", RECONCILES, image="example.com/smith") for name in ("smith", "catalog")
    ]
    for manifests, name in zip(both, ("smith", "catalog"), strict=True):
        manifests[0]["spec"]["template"]["spec"]["containers"][0]["command"] = [f"/bin/{name}"]
    assert pruning(both[0], [*both[1], *CRD], widget("smith")).refusals
    assert not pruning(both[1], [*both[0], *CRD], widget("smith")).refusals


def test_a_deployment_tool_does_not_own_the_finalizers_that_it_applies():
    applied = written(
        live(instance("acme", "w", namespace="ns")), "kustomize-controller", "spec", finalizer="a.io/b"
    )
    assert not deleting(workload("kustomize-controller", ANYTHING), CRD, others=[applied]).refusals
    assert deleting(
        workload("kustomize-controller", ANYTHING), CRD, others=[widget("kustomize-controller")]
    ).refusals


def test_workloads_that_share_a_role_do_not_stand_in_for_each_other():
    oven, fridge = workload("oven", RECONCILES), workload("fridge", RECONCILES)
    assert "Deployment/ops/oven would strand" in pruning(oven, [*fridge, *CRD], widget("oven")).refusals[0]
    innocent = pruning(fridge, [*oven, *CRD], widget("oven"))
    assert not innocent.refusals + innocent.warnings


def test_the_loss_of_its_rights_is_refused_too():
    controller, role, binding = workload("oven", RECONCILES)
    (refusal,) = pruning(
        [binding], [controller, role, *workload("fridge", RECONCILES), *CRD], widget("oven")
    ).refusals
    assert "ClusterRoleBinding/oven would strand Widget/ns/w" in refusal


def test_a_copy_of_the_same_program_stands_in():
    copies = [workload(name, RECONCILES, image="example.com/smith") for name in ("blue", "green")]
    plan = pruning(copies[0], [*copies[1], *CRD], widget("smith"))
    assert not plan.refusals + plan.warnings


def test_a_renamed_controller_strands_nothing_and_another_program_is_only_a_doubt():
    old = workload("oven", RECONCILES, image="example.com/oven:1")
    renamed = pruning(old, CRD, widget("oven"), new=workload("new", RECONCILES, image="example.com/oven:2"))
    assert not renamed.refusals + renamed.warnings
    other = pruning(old, CRD, widget("oven"), new=workload("new", RECONCILES, image="example.com/fridge"))
    assert not other.refusals
    assert "may strand Widget/ns/w" in other.warnings[0]


def test_a_webhook_that_shares_the_controllers_account_can_go():
    controller = workload("acme-controller", RECONCILES)
    webhook = make.deployment("ops", "acme-webhook", account="acme-controller", image="example.com/hook")
    assert not pruning([webhook], [*controller, *CRD], widget()).refusals
    assert pruning(controller[:1], [webhook, *controller[1:], *CRD], widget()).refusals


def test_a_controller_need_not_watch_what_it_finalizes():
    key = finalized(make.secret("ops", "key"), "example.com/runner-clean-up")
    runner = app([*workload("runner", make.rule("", "secrets", "get patch")), key], "runner")
    exporter = app(workload("exporter", make.rule("", "secrets", "list watch patch")), "exporter")
    order = planned(Delete(runner), installed=[runner, exporter], offline=False)
    assert order.waits("delete Deployment/ops/runner", "delete Secret/ops/key")
    assert not order.plan.warnings
    innocent = planned(Delete(exporter), installed=[runner, exporter]).plan
    assert not innocent.refusals + innocent.warnings


def test_with_no_evidence_every_writer_outlives_the_object_and_the_plan_says_so():
    rules = {"a": RECONCILES, "b": make.rule(GROUP, "widgets", "patch"), "c": ANYTHING}
    apps = [app(workload(name, rule), name) for name, rule in rules.items()]
    apps += [app([finalized(instance("acme", "w", namespace="ns"))], "user"), app(CRD, "crds")]
    order = planned(*map(Delete, apps[:-1]), installed=apps, offline=False)
    assert all(order.waits(f"delete Deployment/ops/{name}", "delete Widget/ns/w") for name in rules)
    assert "its controller is a guess: Deployment/ops/a" in order.plan.warnings[0]


def test_the_plan_gives_the_evidence():
    installed = app([*workload("smith", RECONCILES), *CRD, instance("acme", "w", namespace="ns")])
    order = planned(Delete(installed), installed=[installed], edit={"Widget/ns/w": widget("smith")})
    step = order.plan.steps[order.names.index("delete Deployment/ops/smith")]
    assert (
        "is finalized by Deployment/ops/smith (example.com/clean-up: it bears the name of smith"
        in step.after[0].reason
    )
