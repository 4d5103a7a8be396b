"""Objects that another tool applied are taken over in place, fields and all."""

import json
import subprocess
from base64 import b64encode

import pytest
import yaml

from ebbtide.model.objects import kind_of
from ebbtide.plan.changing.drift import exact
from ebbtide.plan.secrecy import differences
from support.argo import API_VERSION, argo_kinds
from support.driver import ARGO, Driver, annotated, options, uid
from support.objects import config_map, deployment, manifest, secret, service

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
PASSWORD = "correct-horse"


@pytest.fixture
def app(ebbtide, kube, namespace):
    return Driver(ebbtide, kube, namespace)


def shop(namespace, *, trimmed=False):
    """With `trimmed`, each object has lost a field."""
    extra = {} if trimmed else {"extra": "x"}
    web, front = deployment(namespace, "web"), service(namespace, "web")
    env = [{"name": name, "value": value} for name, value in {"mode": "live", **extra}.items()]
    web["spec"]["template"]["spec"]["containers"][0]["env"] = env
    front["metadata"]["labels"] = {"tier": "front", **extra}
    return [
        web,
        front,
        config_map(namespace, "web", key="v", **extra),
        secret(namespace, "web", key=PASSWORD, **extra),
    ]


def still_extra(kube, namespace):
    web, front, config, credentials = map(kube.get, shop(namespace))
    places = {
        "Deployment": [entry["name"] for entry in web["spec"]["template"]["spec"]["containers"][0]["env"]],
        "Service": front["metadata"]["labels"],
        "ConfigMap": config["data"],
        "Secret": credentials["data"],
    }
    return [kind for kind, names in places.items() if "extra" in names]


def stamped(application, obj):
    group, metadata = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
    place = f"{group}/{obj['kind']}:{metadata['namespace']}/{metadata['name']}"
    return annotated(obj, {f"{ARGO}tracking-id": f"{application}:{place}"})


@pytest.fixture
def install(tools, tmp_path, namespace):
    """Applies manifests as the named tool does."""

    def run(program, *arguments, manifests=()):
        command = [tools[program], *arguments, "--namespace", namespace]
        if program == "kubectl":
            command += ["--cache-dir", tmp_path / "cache", "--validate=false", "-f", "-"]
        done = subprocess.run(command, input=yaml.safe_dump_all(manifests), text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

    def apply(tool, manifests):
        if tool.startswith("helm"):
            (tmp_path / "chart/templates").mkdir(parents=True)
            (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
            (tmp_path / "chart/templates/all.yaml").write_text(yaml.safe_dump_all(manifests))
            run("helm", "install", "shop", tmp_path / "chart", *tool.split()[1:])
        elif tool.startswith("argocd"):
            # Argo CD applies with kubectl's own code, under its own manager's name.
            flags = ["--field-manager=argocd-controller", *tool.split()[1:]]
            run("kubectl", "apply", *flags, manifests=[stamped("gone", obj) for obj in manifests])
        elif tool.endswith("-controller"):  # Flux's two.
            run("kubectl", "apply", "--server-side", f"--field-manager={tool}", manifests=manifests)
        else:
            run(*tool.split(), manifests=manifests)

    return apply


TOOLS = [
    "kubectl apply",
    "kubectl apply --server-side",
    "kubectl create",
    "helm",
    "helm --server-side=false",
    "argocd",
    "argocd --server-side",
]


@pytest.mark.parametrize("tool", TOOLS)
def test_adoption_is_in_place_and_a_field_dropped_later_goes(app, install, kube, namespace, tool):
    install(tool, shop(namespace))
    before = [uid(kube.get(obj)) for obj in shop(namespace)]
    run = app.sync(shop(namespace))
    assert PASSWORD not in run.text
    live = [kube.get(obj) for obj in shop(namespace)]
    assert list(map(uid, live)) == before
    assert len(app.names("ReplicaSet")) == 1
    noted = "".join(obj["metadata"]["annotations"].get(LAST_APPLIED, "") for obj in live)
    assert PASSWORD not in noted and b64encode(PASSWORD.encode()).decode() not in noted
    assert app.sync(shop(namespace)).story == []

    app.sync(shop(namespace, trimmed=True), "--no-wait")
    assert still_extra(kube, namespace) == []
    assert app.sync(shop(namespace, trimmed=True), "--no-wait").story == []


@pytest.mark.parametrize(
    "tool",
    ["kubectl apply", "kubectl apply --server-side", "helm", "kustomize-controller", "helm-controller"],
)
def test_a_field_dropped_while_adopting_goes_but_a_controllers_stays(app, install, kube, namespace, tool):
    install(tool, shop(namespace))
    kube.patch("ConfigMap", namespace, "web", {"data": {"injected": "x"}}, manager="some-controller")
    source = shop(namespace, trimmed=True)
    assert PASSWORD not in json.dumps(app.plan(source))
    app.sync(source, "--no-wait")
    assert still_extra(kube, namespace) == []
    assert "injected" in kube.get("ConfigMap", namespace, "web")["data"]
    app.delete()
    assert kube.remaining(source) == []


def test_a_plain_server_side_apply_leaves_dropped_fields_behind(install, kube, namespace):
    install("kubectl apply", shop(namespace))
    kube.apply(shop(namespace) + shop(namespace, trimmed=True))
    assert still_extra(kube, namespace) == ["Deployment", "Service", "ConfigMap", "Secret"]


def test_client_side_apply_migration_can_be_turned_off(app, install, kube, namespace):
    install("kubectl apply", [config_map(namespace, "web", key="v", extra="x")])
    source, flags = [config_map(namespace, "web", key="v")], ["-o", "ClientSideApplyMigration=false"]
    app.sync(source, *flags)
    assert kube.get(*source)["data"] == {"key": "v", "extra": "x"}
    assert app.sync(source, *flags).story == []


def test_another_live_apps_object_needs_take_over(app, ebbtide, kube, namespace):
    rival = Driver(ebbtide, kube, namespace, "rival")
    rival.sync([config_map(namespace, name, key="v", extra="x") for name in ("a", "b", "own")])
    a, b = config_map(namespace, "a", key="v"), config_map(namespace, "b", key="v")
    before = uid(kube.get(a))

    refused = app.sync([a, config_map(namespace, "new")], code=1)
    assert refused.writes == []
    assert "rival" in refused.text
    assert "TakeOver=true" in refused.text

    app.sync([options("TakeOver=true", a)])
    app.sync([a, b], "--take-over")
    assert (uid(kube.get(a)), kube.get(a)["data"]) == (before, {"key": "v"})
    assert rival.delete().story == ["-configmaps/own"]
    assert app.sync([a, b]).story == []


def test_an_argo_cd_applications_object_needs_take_over_while_it_exists(app, kube, namespace):
    owners = {"live": "shop", "qualified": f"{namespace}_shop", "abandoned": "gone"}
    theirs = [stamped(owner, config_map(namespace, name)) for name, owner in owners.items()]
    source = [config_map(namespace, name) for name in owners]
    with argo_kinds(kube):
        kube.apply(manifest(API_VERSION, "Application", namespace, "shop", spec={}))
        kube.apply(theirs, manager="argocd-controller")
        assert app.sync(source, code=1).writes == []
        refusals = str(app.plan(source, code=1)["refusals"])
        assert [name for name in owners if f"{namespace}/{name}" in refusals] == ["live", "qualified"]
        app.sync(source, "-o", "TakeOver=true")
        app.delete()
    assert not app.names("ConfigMap")


@pytest.mark.parametrize("tool", ["kubectl create", "helm --server-side=false"])
def test_the_plan_shows_just_what_adoption_removes(app, install, kube, namespace, tool):
    """Such a tool holds the defaults too, and has left no manifest to tell them by."""
    old = shop(namespace)[:2]
    old[0]["spec"] |= {"minReadySeconds": 1, "revisionHistoryLimit": 3}
    old[1]["spec"]["sessionAffinity"] = "ClientIP"
    install(tool, old)
    kube.patch(old[0], {"spec": {"progressDeadlineSeconds": 99}}, manager="some-controller")
    before, source = list(map(kube.get, old)), shop(namespace, trimmed=True)[:2]
    steps = [step for step in app.plan(source)["steps"] if step["diff"]]
    app.sync(source, "--no-wait")
    for live in before:
        (step,) = [step for step in steps if step["object"]["kind"] == live["kind"]]
        made = differences(kind_of(live), exact(("spec",), live["spec"], kube.get(live)["spec"]))
        assert made and [each for each in step["diff"] if each["path"].startswith("spec")] == [
            each._asdict() for each in made
        ]


def test_an_application_that_has_gone_is_not_said_to_be_argo_cds(app, kube, namespace):
    kube.apply(stamped("renamed", config_map(namespace, "web")))
    (warning,) = app.plan([config_map(namespace, "web")])["warnings"]
    assert "from Application renamed, which has been deleted or renamed" in warning
