"""Where `kubectl apply` succeeds, Ebbtide does, with the same result."""

import json
import subprocess
from base64 import b64encode

import pytest
import yaml

from support.changing import edited, marked
from support.kube import KubeError
from support.objects import config_map, deployment, manifest, namespace_object, secret, service

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
POD, CONTAINER = "spec.template.spec", "spec.template.spec.containers.0"
CLIENT_SIDE = ("-o", "ServerSideApply=false")
TWICE = [{"name": "web", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]
FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}
ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def variables(*pairs):
    return {f"{CONTAINER}.env": [{"name": name, "value": value} for name, value in pairs]}


# For each Deployment: its edits in the first, second and third version of the source.
STORIES = {
    "ports": [{f"{CONTAINER}.ports": TWICE, "spec.minReadySeconds": 1}, {f"{CONTAINER}.ports": TWICE}, None],
    "references": [variables(("A", "1"), ("B", "$(A)"), ("A", "2"))] * 2 + [None],
    "overridden": [variables(("A", "1"), ("A", "2"))] * 2 + [None],
    "strategy": [
        {},
        {"spec.strategy.type": "Recreate", "spec.minReadySeconds": 1},
        {"spec.strategy.type": "Recreate"},
    ],
    "volume": [
        {f"{POD}.volumes": [{"name": "v"}]},
        {f"{POD}.volumes": [{"name": "v", "configMap": {"name": "c"}}]},
        {},
    ],
    "variable": [
        variables(("A", "1"), ("B", "1")),
        {f"{CONTAINER}.env": [{"name": "A", "valueFrom": FIELD}]},
        {},
    ],
    "probe": [
        {f"{CONTAINER}.livenessProbe.httpGet.port": 80},
        {f"{CONTAINER}.livenessProbe.tcpSocket.port": 80},
        {},
    ],
}
# What someone else does to the container after the first version.
MEDDLING = {
    "variable": {"env": [{"name": "A", "value": "by hand"}, {"name": "INJECTED", "value": "x"}]},
    "probe": {"livenessProbe": {"httpGet": {"path": "/healthz"}}},
    "ports": {"env": [{"name": "INJECTED", "value": "x"}]},
}


def version(namespace, number):
    """None stands for the edits before, with a new image."""
    return [
        edited(
            deployment(namespace, name),
            {"spec.replicas": 0}
            | (edits[1] | {f"{CONTAINER}.image": "next"} if edits[number] is None else edits[number]),
        )
        for name, edits in STORIES.items()
    ]


@pytest.fixture
def kubectl(tools, tmp_path):
    def apply(manifests):
        command = [tools["kubectl"], "apply", "--cache-dir", tmp_path, "--validate=false", "-f", "-"]
        done = subprocess.run(command, input=yaml.safe_dump_all(manifests), text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

    return apply


@pytest.mark.parametrize("flags", [(), pytest.param(CLIENT_SIDE, marks=pytest.mark.thorough)], ids=str)
def test_each_change_ends_as_it_does_with_kubectl(app, kubectl, kube, namespace, flags):
    theirs = f"{namespace}-kubectl"
    app.beside([namespace_object(theirs)])
    for number in range(3):
        kubectl(version(theirs, number))
        app.sync(version(namespace, number), *flags)
        ours, expected = (
            {each["metadata"]["name"]: each["spec"] for each in kube.list("Deployment", where)}
            for where in (namespace, theirs)
        )
        assert ours == expected
        for name, change in MEDDLING.items() if number == 0 else ():
            patch = edited({}, {f"{POD}.containers": [{"name": "main", **change}]})
            for where in (namespace, theirs):
                kube.patch("Deployment", where, name, patch, type="strategic", manager="someone")


def test_twin_a_server_side_apply_refuses_each_of_those_changes(kube, namespace):
    def refused(number):
        for obj in version(namespace, number):
            try:
                kube.apply(obj)
            except KubeError:
                yield obj["metadata"]["name"]

    assert list(refused(0)) == ["ports", "references", "overridden"]
    for name in ("variable", "probe"):
        patch = edited({}, {f"{POD}.containers": [{"name": "main", **MEDDLING[name]}]})
        kube.patch("Deployment", namespace, name, patch, type="strategic", manager="someone")
    assert set(refused(1)) >= {"strategy", "variable", "probe"}


def test_only_the_entry_of_anothers_map_that_is_in_the_way_goes(app, kube, namespace):
    def web(cpu):
        return edited(
            deployment(namespace, "web"), {f"{CONTAINER}.resources.requests.cpu": cpu, "spec.replicas": 0}
        )

    app.sync([web("1")])
    limited = {"name": "main", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}
    kube.patch(web("1"), edited({}, {f"{POD}.containers": [limited]}), type="strategic", manager="someone")
    assert "loses spec.template.spec.containers.0.resources.limits.cpu," in app.sync([web("2")]).text
    (container,) = kube.get(web("2"))["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": "2"}, "limits": {"memory": "1Gi"}}


def test_a_repeat_can_come_change_and_go(app, kube, namespace):
    def web(*names):
        ports = [{"name": name, "containerPort": 80} for name in names]
        return edited(deployment(namespace, "web"), {f"{CONTAINER}.ports": ports, "spec.replicas": 0})

    for names in (["a"], ["a", "b"], ["c", "b"], ["b"], ["d"]):
        app.sync([web(*names)])
        live = kube.get(web())
        assert [port["name"] for port in live["spec"]["template"]["spec"]["containers"][0]["ports"]] == names
    assert '"name":"d"' in live["metadata"]["annotations"][LAST_APPLIED]
    assert [e["operation"] for e in live["metadata"]["managedFields"] if e["manager"] == "ebbtide"] == [
        "Apply"
    ]


def definition(group, versions, **spec):
    """`versions` has the schema of each version's spec. The last is stored."""
    served = [
        {
            "name": name,
            "served": True,
            "storage": name == list(versions)[-1],
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": schema}}},
        }
        for name, schema in versions.items()
    ]
    names = {"kind": "Server", "plural": "servers"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": served, **spec}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", f"servers.{group}", spec=spec)


def strings(*names, **more):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names} | more}


@pytest.mark.parametrize("old_version", ["served", "retired"])
def test_an_object_moves_to_a_newer_version(app, kube, namespace, old_version):
    def server(version, **spec):
        return manifest(f"{group}/{version}", "Server", namespace, "one", spec=spec)

    group, old = f"{namespace}.example.com", strings("port", "extra", "theirs", "later")
    new = strings("port", "extra", "theirs", "later", access={"type": "string", "default": "deny"})
    app.beside([definition(group, {"v1beta1": old, "v1": new})])
    app.install([server("v1beta1", port="a", extra="x", later="x")])
    kube.apply(server("v1beta1", theirs="x"), manager="someone")
    if old_version == "retired":
        app.beside([definition(group, {"v1": new})])
        gone = lambda: "v1beta1" not in json.dumps(kube.request("GET", f"/apis/{group}"))  # noqa: E731
        kube.wait_until(gone)

    app.sync([server("v1", port="a", extra="x", later="x")])
    app.sync([server("v1", port="b", later="x")])
    assert kube.get(server("v1"))["spec"] == {"port": "b", "later": "x", "theirs": "x", "access": "deny"}
    app.sync([server("v1", port="c")])
    app.sync([server("v1", port="d")])
    assert kube.get(server("v1"))["spec"] == {"port": "d", "theirs": "x", "access": "deny"}


@pytest.mark.parametrize("conversion", [{}, {"conversion": {"strategy": "None"}}], ids=["dropped", "none"])
def test_a_crd_drops_a_conversion_webhook_whose_bundle_was_injected(app, kube, namespace, conversion):
    config = {"service": {"namespace": namespace, "name": "convert"}}
    webhook = {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}}
    old, new = (
        definition(f"{namespace}.example.com", {"v1": ANY}, **c)
        for c in ({"conversion": webhook}, conversion)
    )
    app.install([old])
    authority = kube.wait_until(lambda: kube.get("ConfigMap", namespace, "kube-root-ca.crt"))["data"][
        "ca.crt"
    ]
    bundle = {"spec.conversion.webhook.clientConfig.caBundle": b64encode(authority.encode()).decode()}
    kube.patch(old, edited({}, bundle), manager="injector")

    app.sync([new])

    assert kube.get(new)["spec"]["conversion"] == {"strategy": "None"}


def test_a_field_of_anothers_goes_only_where_it_is_invalid_and_the_plan_shows_it(app, kube, namespace):
    def server(name, **spec):
        return manifest(f"{group}/v1", "Server", namespace, name, spec=spec)

    group = f"{namespace}.example.com"
    rules = ["!has(self.disk) || !has(self.bucket)", "!has(self.bound) || self.zone == oldSelf.zone"]
    schema = strings("disk", "bucket", "bound", "zone", "note") | {
        "x-kubernetes-validations": [{"rule": r} for r in rules]
    }
    app.beside([definition(group, {"v1": schema})])
    app.install([server("store", disk="a"), server("pinned", zone="a")])
    kube.patch(server("store"), {"spec": {"disk": "b", "note": "theirs"}}, manager="operator")
    kube.patch(server("pinned"), {"spec": {"bound": "yes"}}, manager="operator")
    source = [server("store", bucket="a"), server("pinned", zone="b")]

    (step,) = (
        s for s in app.plan(source)["steps"] if s["action"] == "apply" and s["object"]["name"] == "store"
    )
    assert {each["path"]: each["new"] for each in step["diff"]} == {"spec.disk": None, "spec.bucket": '"a"'}
    assert app.fail(source).says("pinned", "Recreate=true")
    assert [kube.get(obj)["spec"] for obj in source] == [
        {"bucket": "a", "note": "theirs"},
        {"zone": "a", "bound": "yes"},
    ]


def test_server_side_apply_false_is_honoured(app, kube, namespace):
    def source(**more):
        front = edited(service(namespace, "web"), {"metadata.labels": {"tier": "front", **more}})
        large = config_map(namespace, "large", key="x" * 300_000, **more)
        replaced = marked(config_map(namespace, "replaced", key="v", **more), "Replace=true")
        return [secret(namespace, "web", key="correct-horse", **more), large, replaced, front]

    def keys(obj):
        return set(kube.get(obj).get("data") or kube.get(obj)["metadata"]["labels"])

    app.install(source(first="x")[:1])
    mark = kube.mark()
    texts = [app.sync(source(first="x", second="battery-staple"), *CLIENT_SIDE).text]
    kube.patch(source()[0], {"data": {"theirs": "eA=="}}, manager="someone")
    texts += [app.plan_text(source(), *CLIENT_SIDE).text, app.sync(source(), *CLIENT_SIDE).text]
    texts += [app.fail([source()[0] | {"colour": "red"}], *CLIENT_SIDE).text]

    assert list(map(keys, source())) == [{"key", "theirs"}, {"key"}, {"key"}, {"tier"}]
    assert [
        r for r in kube.requests(mark) if "force=true" in r.uri and r.name in ("web", "large", "replaced")
    ] == []
    assert "colour" in texts[-1]
    noted = kube.get(source()[0])["metadata"]["annotations"][LAST_APPLIED]
    assert json.loads(noted)["stringData"] == {"key": ""}
    for hidden in ("correct-horse", b64encode(b"correct-horse").decode(), "eA=="):
        assert hidden not in "".join(texts)
