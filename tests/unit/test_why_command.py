"""How a question is written, and how its answer is shown."""

import shlex

import pytest
from click.testing import CliRunner

from ebbtide.cli import main
from ebbtide.cli.why import text as why_text
from ebbtide.cli.why.command import _target
from ebbtide.explain.why import Connection
from ebbtide.explain.why.snapshot import Reading, Snapshot
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.refs import Kind
from support.objects import RBAC, config_map, manifest, namespace_object, secret
from support.why import NOW, deleted, why

CATALOG = Discovery(
    [
        Resource(kinds.SERVICE, "v1", "services", True, short_names=("svc",)),
        Resource(kinds.DEPLOYMENT, "v1", "deployments", True, short_names=("deploy",)),
        Resource(kinds.STORAGE_CLASS, "v1", "storageclasses", False),
        Resource(Kind("serving.knative.dev", "Service"), "v1", "services", True, short_names=("deployment",)),
        Resource(Kind("acme.io", "Mouse"), "v2", "mice", True, singular="rodent"),
        Resource(Kind("acme.io", "Mouse"), "v1", "mice", True),
    ]
)


@pytest.mark.parametrize(
    ("spellings", "meant"),
    [
        ("deploy DEPLOY Deployment deployments deploy.apps deployments.v1.apps", ["Deployment"]),
        ("svc services. service.v1.", ["Service"]),
        ("service", ["Service", "Service.serving.knative.dev"]),
        ("Service.serving.knative.dev services.serving", ["Service.serving.knative.dev"]),
        ("storageclass.storage", ["StorageClass"]),
        ("mice rodent mouse.v1.acme.io", ["Mouse.acme.io"]),
        ("deploy.batch deploy.v9.apps nothing . .apps", []),
    ],
)
def test_kinds_are_named_as_for_kubectl(spellings, meant):
    for written in spellings.split():
        assert [str(resource.kind) for resource in CATALOG.named(written)] == meant, written


@pytest.mark.parametrize(
    ("words", "target"),
    [
        (["pvc/data"], ("pvc", "", "data")),
        ([" pvc ", " data "], ("pvc", "", "data")),
        (["Widget/shop/a:"], ("Widget", "shop", "a")),
        (["widget", "shop/a"], ("widget", "shop", "a")),
        (["clusterrole/system:node"], ("clusterrole", "", "system:node")),
    ],
)
def test_objects_are_named(words, target):
    assert _target(tuple(words)) == target


@pytest.mark.parametrize(
    "words",
    [
        "",
        "pvc",
        "pvc/",
        "/a",
        "a/b/c/d",
        "pod a b",
        "pod/a pod/b",
        "pod/a b",
        "-A pod/a",
        "pod/x/a -n y",
        "-A -o xml",
    ],
)
def test_wrong_usage(words):
    assert CliRunner().invoke(main, ["why", *words.split()]).exit_code == 2


def test_the_text(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    held = deleted(config_map("shop", "a"), "acme.io/hold", seconds=600)
    shop = deleted(namespace_object("shop"), seconds=9000) | {"spec": {"finalizers": ["kubernetes"]}}
    told = why(shop, [held, config_map("shop", "b")])
    assert why_text.render(told.answer, Connection()).splitlines()[:11] == [
        "Namespace/shop: waiting for what is in it (deleted 2 h ago)",
        "├─ ConfigMap/shop/a: waiting for the finalizer acme.io/hold (deleted 10 min ago)",
        "│  └─ no controller for acme.io is to be found",
        "│       · no workload that looks like its controller may watch and update ConfigMap",
        "│       · a controller that runs outside the cluster would look the same",
        "└─ ConfigMap/shop/b: not yet deleted",
        "",
        "Root causes",
        "  unsure   no controller for acme.io is to be found",
        "  likely   ConfigMap/shop/b: not yet deleted",
        "",
    ]


def test_what_the_cluster_says_stays_text(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    name = "-a b'; echo $HOME"
    role = deleted(manifest(f"{RBAC}/v1", "Role", "shop", name), "acme.io/hold")
    text = why_text.render(why(role, []).answer, Connection("my cluster", "/my config"))
    words = shlex.split(text.splitlines()[-1])
    assert words[2] == f"role/{name}"
    assert words[-6:] == ["-n", "shop", "--context", "my cluster", "--kubeconfig", "/my config"]

    said = {
        "type": "NamespaceDeletionContentFailure",
        "status": "True",
        "message": "\x1b[2J\x9b\r\n    kubectl x",
    }
    fields = {"spec": {"finalizers": ["kubernetes"]}, "status": {"conditions": [said]}}
    text = why_text.render(why(deleted(namespace_object("shop")) | fields, []).answer, Connection())
    assert r"· \x1b[2J\x9b kubectl x" in text and text.replace("\n", "").isprintable()


def test_a_snapshot_keeps_nothing_of_a_secrets_data():
    obj = secret("shop", "key", key="hunter2")
    obj["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    snapshot = Snapshot(CATALOG, NOW, "shop")
    snapshot.add(Reading(kinds.SECRET), [obj])
    assert len(snapshot.objects) == 1 and "hunter2" not in str(snapshot.objects)
