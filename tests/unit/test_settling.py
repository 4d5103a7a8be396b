"""A controller that cleans up with no finalizer outlives the objects that it acts on, by a settling time."""

import msgspec
import pytest

from ebbtide.api.rules import parse_rules
from ebbtide.cli.plan_text import render
from ebbtide.model.app import Delete
from ebbtide.model.errors import InputError
from ebbtide.model.plan import Action
from ebbtide.model.record import Record
from ebbtide.web.plans import picture_of
from support.objects import config_map, deployment, ingress, service
from support.planning import annotated, app, deletion, finalized, planned, pruning
from support.unseen import HOSTNAME, published, registrar

SETTLE, GO = "settle Deployment/ns/registrar", "delete Deployment/ns/registrar"
SHOP = published("ns", "shop")


def seconds(order):
    return [step.seconds for step in order.plan.steps if step.action is Action.SETTLE]


def rules(text):
    return parse_rules(f"rules: [{text}]".encode(), "rules.yaml")


def test_the_controller_and_its_rights_outlive_the_objects_by_one_poll():
    route = annotated(ingress("ns", "front", "public"), extra={HOSTNAME: "front.example.com"})
    order = deletion([*registrar("ns"), SHOP, route, service("ns", "plain")])
    assert order.before(SETTLE) == {"delete Service/ns/shop", "delete Ingress/ns/front"}
    assert order.waits(GO, SETTLE)
    assert order.waits("delete ClusterRole/ns-registrar", SETTLE)
    assert seconds(order) == [65]


def test_it_holds_in_a_prune_and_across_apps():
    staying = config_map("ns", "staying")
    assert pruning([staying, *registrar("ns"), SHOP], [staying]).waits(GO, SETTLE)
    apps = [app(registrar("ns"), "dns"), app([SHOP], "shop")]
    assert planned(*map(Delete, apps), installed=apps).waits(SETTLE, "delete Service/ns/shop")


def test_a_companys_name_does_not_make_its_workload_a_controller():
    assert (
        seconds(deletion([*registrar("ns", "registrar-web", image="example.com/registrar-web"), SHOP])) == []
    )


def test_an_image_names_the_controller_too():
    assert seconds(deletion([*registrar("ns", "dns", image="example.com/acme-registrar:2"), SHOP])) == [65]


def test_only_its_own_finalizer_spares_the_wait():
    balanced = finalized(SHOP, "service.kubernetes.io/load-balancer-cleanup")
    assert seconds(deletion([*registrar("ns"), balanced]))
    assert not seconds(deletion([*registrar("ns"), finalized(SHOP, "registrar.example.com/records")]))


def proxy():
    front = service("ns", "registrar")
    front["spec"]["type"] = "LoadBalancer"
    return [*registrar("ns"), front, SHOP]


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([*registrar("ns"), service("ns", "shop")], id="no annotation"),
        pytest.param([*registrar("ns", "other"), SHOP], id="another name"),
        pytest.param([deployment("ns", "registrar"), SHOP], id="no rights"),
        pytest.param([*registrar("ns"), published("ns", "shop", "registrar.io/scrape")], id="a scraper"),
        pytest.param([*registrar("ns", "argocd-server"), service("ns", "shop")], id="a tracking annotation"),
        pytest.param(
            [*registrar("ns", "service"), published("ns", "shop", "service.beta.kubernetes.io/zone")],
            id="a common word",
        ),
        pytest.param(proxy(), id="a proxy"),
    ],
)
def test_an_ordinary_deletion_does_not_wait(manifests):
    assert not seconds(deletion(manifests))


def test_a_controller_that_stays_needs_no_time():
    assert not seconds(pruning([*registrar("ns"), SHOP], registrar("ns")))


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--interval=5s"], 10),
        (["--poll-interval", "1m30s"], 95),
        (["-interval=20"], 25),
        (["--interval=$(EVERY)", "--metrics-interval=1s"], 65),
        (["--interval=2h"], 600),
    ],
)
def test_the_time_follows_the_interval_of_its_polls(args, expected):
    order = deletion([*registrar("ns", args=args), SHOP])
    assert seconds(order) == [expected]
    assert any("settleSeconds" in warning for warning in order.plan.warnings) is (expected == 600)


def test_a_variable_states_the_interval_too():
    *rights, controller = registrar("ns")
    controller["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "REGISTRAR_INTERVAL", "value": "9s"}
    ]
    assert seconds(deletion([*rights, controller, SHOP])) == [14]


@pytest.mark.parametrize(("stated", "expected"), [(120, [120]), (0, [])])
def test_a_rule_states_the_time(stated, expected):
    stating = rules(f"{{objects: {{kind: Deployment, name: registrar}}, settleSeconds: {stated}}}")
    assert seconds(deletion([*registrar("ns", args=["--interval=5s"]), SHOP], rules=stating)) == expected
    record = Record(rules=tuple(stating), settling=("uid",))
    assert msgspec.json.decode(msgspec.json.encode(record), type=Record) == record


def test_a_rule_says_what_a_controller_acts_on():
    acting = rules("{objects: {kind: Deployment}, actsOn: {kind: ConfigMap}, because: it mirrors it}")
    order = deletion([deployment("ns", "registrar"), config_map("ns", "zone")], rules=acting)
    assert order.waits(SETTLE, "delete ConfigMap/ns/zone")
    assert "it mirrors it" in render(order.plan)


@pytest.mark.parametrize(
    "rule",
    ["{objects: {kind: Service}, settleSeconds: 5}", "{objects: {kind: Deployment}, settleSeconds: -1}"],
)
def test_a_rule_that_could_not_work_is_an_error(rule):
    with pytest.raises(InputError, match="settleSeconds"):
        rules(rule)


@pytest.mark.parametrize(("policy", "expected"), [("sync", [65]), ("upsert-only", [])])
def test_the_shipped_rules_know_a_dns_controller(policy, expected):
    args = ["--source=ingress", f"--policy={policy}"]
    controller = registrar("ns", "dns", image="example.com/external-dns/external-dns:v1", args=args)
    assert seconds(deletion([*controller, ingress("ns", "front", "public")])) == expected


def test_waves_come_first_with_a_warning():
    order = deletion([*registrar("ns"), annotated(SHOP, sync_wave=-1)])
    assert order.waits("delete Service/ns/shop", GO)
    assert not seconds(order)
    assert "cannot clean up" in order.plan.warnings[0]


def test_every_view_of_the_plan_shows_the_time():
    plan, said = deletion([*registrar("ns"), SHOP]).plan, "65 s to clean up after Service/ns/shop"
    assert said in render(plan)
    assert [step["seconds"] for step in plan.to_dict()["steps"] if step["action"] == "settle"] == [65]
    assert ("settle", said) in [
        (node.state, node.message) for node in picture_of(plan.steps, {}).nodes.values()
    ]
