"""What notification triggers, dashboards and Image Updater read."""

from contextlib import suppress

from parity.app import annotated, marked
from parity.scenarios import agreed, differs
from parity.statuses import comparable_status
from support.installation import AUTOMATED, CASCADE
from support.kube import KubeError
from support.objects import RBAC, config_map, deployment, job, manifest, only, pod, service
from support.operators import instance, operator
from support.signs import controller_catches_up

LINK = "link.argocd.argoproj.io/"
NO_RETRY = {**AUTOMATED, "retry": {"limit": 0}}


def summary(app, field, expected):
    app.wait(lambda: app.status.get("summary", {}).get(field, []) == expected)
    return app.refresh().get("summary", {}).get(field, [])


def nudge(kube, obj):
    with suppress(KubeError):
        kube.patch(obj, {"metadata": {"annotations": {"nudge": kube.unique()}}})


def owned_by(owner, obj):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


def site(name, *rules, namespace="", **spec):
    backend = {"service": {"name": name, "port": {"number": 80}}}
    listed = [
        {
            **({"host": host} if host else {}),
            "http": {"paths": [{"path": path, "pathType": "ImplementationSpecific", "backend": backend}]},
        }
        for host, path in rules
    ]
    return manifest("networking.k8s.io/v1", "Ingress", namespace, name, spec={"rules": listed, **spec})


@agreed([["web:1"], ["web:1", "web:2"], []])
def test_images_are_those_of_live_pods(app):
    idle = deployment("", "idle", image="idle:1")
    idle["spec"]["replicas"] = 0
    app.sync([deployment("", "web", image="web:1"), idle])
    running = summary(app, "images", ["web:1"])
    app.settled()
    app.sync([deployment("", "web", image="web:2", never_ready=True), idle])
    rolling = summary(app, "images", ["web:1", "web:2"])
    app.sync([idle], prune=True)
    return [running, rolling, summary(app, "images", [])]


@agreed([["database:1", "init:1", "proxy:1"], ["https://made.example.com/"], ["proxy:1"]])
def test_what_an_operator_makes_counts_at_any_depth(app):
    app.sync([config_map("", "cluster")])
    root, database = app.get("ConfigMap", "cluster"), pod(app.name, "database", image="database:1")
    database["spec"]["initContainers"] = [{"name": "init", "image": "init:1"}]
    app.kube.wait_until(lambda: app.get("ServiceAccount", "default"))
    app.kube.create(owned_by(root, database))
    app.kube.create(pod(app.name, "unrelated", image="unrelated:1"))
    between = app.kube.create(owned_by(root, service(app.name, "between")))
    app.kube.create(owned_by(between, deployment(app.name, "proxy", image="proxy:1")))
    made = site("made", ("made.example.com", "/"), namespace=app.name, tls=[{"secretName": "tls"}])
    app.kube.create(owned_by(between, made))
    app.wait(lambda: len(app.refresh().get("summary", {}).get("images", ())) == 3)
    seen = [app.status["summary"]["images"], summary(app, "externalURLs", ["https://made.example.com/"])]
    app.kube.delete("Pod", app.name, "database", wait=True)
    return [*seen, summary(app, "images", ["proxy:1"])]


URLS = [
    "Runbook|https://runbook.example.com",
    "http://192.0.2.7/any",
    "http://plain.example.com/api/",
    "https://app.example.com",
    "https://other.example.com/",
    "https://secure.example.com/",
]


@agreed(URLS)
def test_external_urls(app):
    links = {f"{LINK}a": URLS[0], f"{LINK}b": "javascript:alert(1)", f"{LINK}c": "Title|data:text/html,x"}
    certificate = [{"hosts": ["secure.example.com"], "secretName": "tls"}]
    app.sync(
        [
            annotated(config_map("", "a"), links),
            site(
                "plain", ("plain.example.com", "/api/*"), ("", "/any"), tls=[{"hosts": ["plain.example.com"]}]
            ),
            site("secure", ("secure.example.com", "/"), ("other.example.com", "/"), tls=certificate),
            marked(site("quiet", ("quiet.example.com", "/")), ignore_default_links="true"),
        ]
    )
    app.side.annotate(app.name, {f"{LINK}home": "https://app.example.com"})
    address = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}
    app.kube.patch("Ingress", app.name, "plain", address, subresource="status")
    app.refresh()
    return summary(app, "externalURLs", URLS)


@agreed()
def test_an_unknown_kind_fails_the_sync(app):
    app.commit([config_map("", "a")], policy=NO_RETRY)
    app.settled()
    unknown = [manifest("example.com/v1", "Gadget", "", name) for name in "gh"]
    app.commit([config_map("", "a", key="new"), *unknown, manifest("apps/v1beta1", "Deployment", "", "old")])
    app.wait(lambda: app.conditions() == ["SyncError"])
    status = comparable_status(app)
    assert (status["sync"]["status"], status["operationState"]["phase"]) == ("OutOfSync", "Failed")
    assert app.get("ConfigMap", "a")["data"] == {"key": "value"}
    del status["operationState"]["operation"], status["history"]  # See `operations-name-their-destination`.
    return status


@differs("a-kind-that-arrives", argo="Failed", ebbtide="Succeeded")
def test_a_kind_that_arrives_after_the_sync_failed(app):
    app.commit([instance(app.name, "small")], policy=NO_RETRY)
    app.wait(lambda: app.conditions() == ["SyncError"])
    app.kube.apply(only(operator(app.name), "CustomResourceDefinition"))
    if app.is_argo:
        app.refresh()
        app.refresh()
    else:
        app.settled()
    return app.outcome()


@agreed()
def test_the_results_of_a_sync(app):
    def results():
        listed = app.state["syncResult"]["resources"]
        # Argo CD has a message of its own for RBAC.
        return {each["name"]: each | ({"message": ""} if each["group"] == RBAC else {}) for each in listed}

    lasting = [deployment("", "web"), manifest(f"{RBAC}/v1", "ClusterRole", "", app.name, rules=[])]
    leaving = [config_map("", "old"), marked(config_map("", "kept"), sync_options="Prune=false")]
    app.sync([config_map("", "a"), *lasting, *leaving])
    seen = [results()]
    app.sync([config_map("", "a", key="new"), *lasting])
    seen.append(results())
    app.sync(prune=True)
    return [*seen, results()]


@agreed()
def test_the_status_after_a_hook_failed(app):
    hooks = [marked(job("", "migrate", fail=True), hook="PreSync"), marked(job("", "tell"), hook="SyncFail")]
    app.sync([config_map("", "a")])
    assert app.sync([config_map("", "a"), config_map("", "b"), *hooks]) == "Failed"
    app.wait(lambda: app.status.get("summary", {}).get("images"))
    return comparable_status(app)


@agreed()
def test_the_status_after_an_object_was_refused(app):
    later = marked(config_map("", "later"), sync_wave=1)
    app.sync([config_map("", "a"), later])
    assert app.sync([config_map("", "a"), service("", "bad", port=99999), later]) == "Failed"
    return comparable_status(app)


@agreed()
def test_the_status_before_any_sync(app):
    app.commit(
        [config_map("", "a"), marked(deployment("", "web"), sync_wave=2), marked(job("", "j"), hook="Sync")]
    )
    return comparable_status(app)


@agreed([True, False])
def test_a_deleted_project_stays_while_an_application_is_in_it(app):
    project = app.kube.get("AppProject", app.side.namespace, "default")
    project["metadata"] = {"name": app.name, "namespace": app.side.namespace, "finalizers": [CASCADE]}
    app.kube.create(project, namespace=app.side.namespace)
    app.commit([config_map("", "a")], project=app.name)
    app.kube.delete(project)
    controller_catches_up(app.side, app.repository)
    stayed = app.kube.exists(project)
    app.delete()
    if app.is_argo:  # It may count from a stale list, and would look again only at its next resync.
        app.kube.wait_until(lambda: not app.kube.exists(project) or nudge(app.kube, project))
    app.kube.wait_gone(project)
    return [stayed, app.kube.exists(project)]


@differs("health-is-inline", argo=None, ebbtide={"status": "Healthy"})
def test_an_objects_health(app):
    app.sync([deployment("", "web")])
    return app.settled()["resources"][0].get("health")


@differs("messages", argo=False, ebbtide=True)
def test_a_failure_names_its_object(app):
    app.sync([marked(job("", "migrate", fail=True), hook="PreSync")])
    return "migrate" in app.state["message"]


@differs("operations-name-their-destination", argo=[], ebbtide=["Destination"])
def test_an_automated_operation(app):
    app.commit([config_map("", "a")], policy=AUTOMATED)
    return [each["name"] for each in app.settled()["operationState"]["operation"].get("info", ())]
