"""Every rule has an example. Those here upset the whole cluster, so they are played one at a time."""

from contextlib import contextmanager

from ebbtide.explain.lint.findings import Rule
from parity import test_lint_changing, test_lint_creating, test_lint_deleting
from parity.examples import FINE, HANGS, after, example, opted
from parity.examples import told as told
from support.objects import config_map, deployment, manifest, namespace_object, service
from support.servers import aggregated_api

HEALTH = "resource.customizations.health.argoproj.io_Application"
ITS_OWN_HEALTH = """
local health = obj.status and obj.status.health
return {status = health and health.status ~= "Missing" and health.status or "Progressing"}
"""


def test_no_rule_lacks_an_example():
    modules = (test_lint_creating, test_lint_changing, test_lint_deleting)
    findings = [getattr(test, "finding", None) for module in modules for test in vars(module).values()]
    assert {each.split()[1] for each in findings if each} == {rule.id for rule in Rule}


@contextmanager
def extension(app):
    """An APIService and its backend. The API is served from here, for as long as the Service lasts."""
    group = f"{app.name}.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": app.name, "name": "api", "port": 9443}}
    front = service(app.name, "api", 9443)
    app.folder.mkdir()
    with aggregated_api(app.folder, *app.kube.apply(front), group):
        yield manifest("apiregistration.k8s.io/v1", "APIService", "", f"v1.{group}", spec=spec), front


@example("error backend-not-ready", HANGS, alone=True)
def test_an_api_service_before_its_backend(app):
    with extension(app) as (api, front):
        backend = [front, after(opted(deployment("", "api"), "Delete=false"))]
        app.lint([api, *backend, after(config_map("", "last"), 2)], fix=True)
        return app.synced(stuck_on=api["metadata"]["name"])


@example("error backend-goes-first", HANGS, alone=True)
def test_an_api_service_that_stays(app):
    other = namespace_object(f"{app.name}-other")
    with extension(app) as (api, front):
        app.lint([app.either(opted(api, "Delete=false"), api), front, deployment("", "api")])
        app.install()
        assert app.deleted() == FINE
    app.arrange(other)
    app.kube.delete(other)
    return app.unless_stuck(
        lambda: not app.live(other) and FINE, lambda: "DiscoveryFailed" in str(app.live(other))
    )


@contextmanager
def awaiting_applications(app):
    where = ("ConfigMap", app.side.namespace, "argocd-cm")
    app.kube.patch(*where, {"data": {HEALTH: ITS_OWN_HEALTH}})
    try:
        yield manifest("v1", *where, data={HEALTH: ITS_OWN_HEALTH})
    finally:
        app.kube.patch(*where, {"data": {HEALTH: None}})


def child_before_its_config(app):
    files = {"web": [deployment("", "web", config_maps=["a"])], "config": [config_map("", "a")]}
    return {".": [app.child("web"), after(app.child("config"))], **files}


@example("error needed-too-early", HANGS, alone=True)
def test_an_awaited_child_before_the_child_with_its_config(app):
    with awaiting_applications(app) as settings:
        app.lint(child_before_its_config(app), fix=True, beside=[settings])
        return app.synced(stuck_on=f"{app.name}-web")


@example("warning needed-too-early", FINE, alone=True)
def test_that_is_only_a_warning_where_nothing_awaits_the_child(app):
    app.lint(child_before_its_config(app), fix=True)
    app.install("web", "config")
    return FINE
