"""Order between whole apps that leave together."""

from dataclasses import replace

from ebbtide.model.app import Delete
from ebbtide.model.policy import AppPolicy, Precedence
from ebbtide.plan.order.apps import tiers
from support.objects import config_map
from support.operators import instance, operator
from support.planning import app, finalized, planned

WIDGET, CONTROLLER = "delete Widget/ns/one", "delete Deployment/op/op"
APPS = {
    "op": [*operator("op"), config_map("ns", "read-by-api")],
    "user": [finalized(instance("op", "one", namespace="ns")), config_map("ns", "users")],
    "other": [config_map("ns", "others")],
}


def leaving(**policy):
    apps = [
        replace(app(objects, name), policy=AppPolicy(name, "ns", **policy.get(name, {})))
        for name, objects in APPS.items()
    ]
    return planned(*map(Delete, apps), installed=apps)


def test_a_whole_app_waits_for_all_of_one_that_needs_it():
    unrelated = ("delete ConfigMap/ns/read-by-api", "delete ConfigMap/ns/users")
    assert not leaving().waits(*unrelated)
    order = leaving(**dict.fromkeys(APPS, {"whole": True}))  # noqa: RUF024
    assert order.waits(*unrelated) and order.before("delete ConfigMap/ns/others") == set()
    found = tiers(list(APPS), {}, [order.plan])
    assert [(each.number, each.app) for each in found] == [(1, "other"), (1, "user"), (2, "op")]
    assert "Widget/ns/one" in found[2].after[0][1]


def test_a_need_takes_only_what_it_must_out_of_its_step():
    order = leaving(user={"idle": True, "after": (Precedence(("op",), "steps"),)})
    assert order.waits(CONTROLLER, WIDGET) and "delete ConfigMap/ns/users" not in order.names
    assert any("Widget/ns/one" in note and "ahead of" in note for note in order.plan.notes)


def test_a_need_from_elsewhere_waits_for_the_steps():
    order = leaving(op={"whole": True}, user={"idle": True, "after": (Precedence(("other",), "steps"),)})
    assert order.waits(WIDGET, "delete ConfigMap/ns/others") and order.waits(CONTROLLER, WIDGET)
    assert order.plan.notes == ()
