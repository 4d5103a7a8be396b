"""What a controller works with outlives the objects that it finalizes."""

import pytest

from ebbtide.model.app import Delete
from support import objects as make
from support.operators import instance, operator
from support.planning import annotated, app, deletion, finalized, live, planned

WIDGET = "delete Widget/ns/a"


def widget():
    return finalized(instance("op", "a", namespace="ns"))


def calling(*, args=(), env=(), config=None):
    """An operator with more settings."""
    manifests = operator("op", config_maps=["settings"] if config else [])
    container = manifests[-1]["spec"]["template"]["spec"]["containers"][0]
    container["args"] += args
    container["env"] = [{"name": name, "value": value} for name, value in env]
    return [*manifests, *([make.config_map("op", "settings", **config)] if config else [])]


def server(namespace, name, **options):
    return [make.deployment(namespace, name, **options), make.service(namespace, name)]


def together(*sources):
    apps = [app(manifests, f"app{index}") for index, manifests in enumerate(sources)]
    return planned(*map(Delete, apps), installed=apps)


@pytest.mark.parametrize(
    "companion",
    [
        make.deployment("op", "cache"),
        make.deployment("op", "database", kind="StatefulSet"),
        make.deployment("kube-system", "agent", kind="DaemonSet"),
        make.secret("op", "read-through-the-api"),
        make.manifest("op.example.com/v1", "Settings", "op", "default"),
    ],
    ids=lambda obj: obj["metadata"]["name"],
)
def test_what_is_installed_with_a_controller_outlives_its_objects(companion):
    name = "/".join((companion["kind"], *reversed(companion["metadata"].values())))
    assert deletion([*operator("op"), companion, widget()]).waits(f"delete {name}", WIDGET)
    assert together([*operator("op"), companion], [widget()]).waits(f"delete {name}", WIDGET)


def test_an_ordinary_app_and_the_controllers_users_wait_for_nothing():
    order = deletion([*operator("op"), widget(), make.deployment("ns", "shop")])
    assert order.before("delete Deployment/ns/shop") == set()
    assert (
        together(operator("op"), [widget(), make.deployment("op", "shop")]).before(
            "delete Deployment/op/shop"
        )
        == set()
    )
    unfinalized = deletion([*operator("op"), instance("op", "a"), make.deployment("op", "cache")])
    assert unfinalized.before("delete Deployment/op/cache") == set()


def test_what_needs_a_finalized_object_still_goes_before_it():
    user = make.manifest("op.example.com/v1", "Route", "op", "r", spec={"widgetRef": {"name": "a"}})
    order = deletion([*operator("op"), finalized(instance("op", "a")), user])
    assert order.waits("delete Widget/op/a", "delete Route/op/r")
    assert not order.plan.notes + order.plan.warnings


def test_waves_overrule_a_companion_that_nothing_shows_but_not_one_that_is_called():
    cache = [annotated(obj, sync_wave=5) for obj in server("op", "cache")]
    assert deletion([*operator("op"), *cache, widget()]).waits(WIDGET, "delete Deployment/op/cache")
    order = deletion([*calling(args=["--cache=cache:6379"]), *cache, widget()])
    assert order.waits("delete Deployment/op/cache", WIDGET)


@pytest.mark.parametrize(
    "settings",
    [
        {"args": ["--store=db.far:5432"]},
        {"args": ["--store", "db.far.svc"]},
        {"args": ["--server", "db.far"]},
        {"env": [("DSN", "postgres://user:p%40ss@db.far.svc.cluster.local/x")]},
        {"env": [("DB_HOST", "db-0.db.far.svc.cluster.local.")]},
        {"config": {"config.yaml": 'store:\n  host: "db.far"\n'}},
        {"config": {"db.url": "HTTP://DB.far/"}},
    ],
    ids=str,
)
def test_addresses_are_followed_into_other_apps_and_onwards(settings):
    database = [
        *server("far", "db", args=["--backup=disks:9000"]),
        *server("far", "disks"),
        *server("far", "idle"),
    ]
    order = together(calling(**settings), database, [widget()])
    assert all(order.waits(f"delete {name}", WIDGET) for name in ("Service/far/db", "Deployment/far/disks"))
    assert order.before("delete Deployment/far/idle") == set()


@pytest.mark.parametrize(
    "argument", ["--name=db", "--url=https://db.example.com", "--store=db.far.example.com:1"]
)
def test_a_name_that_merely_matches_is_no_address(argument):
    order = together(calling(args=[argument]), [*server("op", "db"), *server("far", "db")], [widget()])
    assert order.before("delete Deployment/op/db") == order.before("delete Deployment/far/db") == set()


def test_removing_what_a_staying_controller_calls_gets_a_warning():
    controller, database = app(calling(args=["--store=db.far:5432"]), "op"), app(server("far", "db"), "db")
    plan = planned(Delete(database), installed=[controller, database], others=[live(widget())]).plan
    assert not plan.refusals
    assert "removing Service/far/db may strand Widget/ns/a" in plan.warnings[0]


def test_a_finalized_resource_goes_before_one_that_it_selects():
    server = instance("op", "s", kind="Server", namespace="ns")
    server["metadata"]["labels"] = {"tier": "main"}
    dashboard = finalized(
        instance("op", "a", namespace="ns", instanceSelector={"matchLabels": {"tier": "main"}})
    )
    assert deletion([server, dashboard]).waits("delete Server/ns/s", WIDGET)
