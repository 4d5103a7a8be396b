"""Where Ebbtide prunes and deletes otherwise than Argo CD on purpose, and where it does the same."""

import pytest

from parity.app import annotated, marked
from parity.scenarios import agreed, differs
from support.objects import config_map, deployment, disposable, namespace_object, only
from support.operators import instance, operator

pytestmark = pytest.mark.thorough

STAYING = config_map("", "staying")


def is_there(app, *where):
    return app.kube.exists(*where) and not app.kube.terminating(*where)


@agreed(["kept", "stranger"])
def test_a_deletion_takes_only_the_apps_objects(app):
    app.sync(
        [
            config_map("", "a"),
            deployment("", "web"),
            marked(config_map("", "kept"), sync_options="Delete=false"),
        ]
    )
    app.kube.create(config_map(app.name, "stranger"))
    app.settled()
    app.delete()
    return app.names("ConfigMap") + app.names("Deployment")


@agreed(["a"])
def test_a_deletion_with_no_finalizer_takes_nothing(app):
    app.sync([config_map("", "a")])
    app.patch({"metadata": {"finalizers": None}})
    app.delete()
    return app.names("ConfigMap")


@differs("config-in-use", argo=["new"], ebbtide=["new", "old"])
def test_config_that_old_pods_still_use(app):
    app.sync([config_map("", "old"), deployment("", "web", config_maps=["old"])])
    app.settled()
    rolling = [config_map("", "new"), deployment("", "web", config_maps=["new"], never_ready=True)]
    app.sync(rolling, prune=True, stuck=not app.is_argo)
    app.wait(lambda: app.get("Deployment", "web")["status"].get("replicas") == 2 or app.is_argo)
    return app.names("ConfigMap")


@differs("strangers-keep-a-namespace", argo=False, ebbtide=True)
def test_a_pruned_namespace_that_holds_a_stranger(app):
    name = f"{app.name}-more"
    app.sync([STAYING, namespace_object(name)])
    app.kube.create(config_map(name, "stranger"), manager="kubectl-create")
    app.sync([STAYING], prune=True)
    return is_there(app, "Namespace", name)


@differs("no-stranding", argo=("Succeeded", []), ebbtide=("Failed", ["operator"]))
def test_pruning_an_operator_that_another_object_needs(app):
    running = operator(app.name, namespace=app.name)
    app.sync(running)
    app.kube.create(instance(app.name, "strangers"))
    app.wait(lambda: app.kube.get(instance(app.name, "strangers"))["metadata"].get("finalizers"))
    phase = app.sync(only(running, "CustomResourceDefinition"), prune=True)
    return phase, ["operator" for _ in app.names("Deployment")]


@differs("background-deletion", argo="Foreground", ebbtide="Background")
def test_the_propagation_of_a_prune(app):
    app.sync([STAYING, config_map("", "old")])
    app.sync([STAYING], prune=True)
    return app.requests("delete")[0].options["propagationPolicy"]


@differs("helm-keep", argo=["staying"], ebbtide=["kept", "staying"])
def test_pruning_what_helm_would_keep(app):
    app.sync([STAYING, annotated(config_map("", "kept"), {"helm.sh/resource-policy": "keep"})])
    app.sync([STAYING], prune=True)
    return app.names("ConfigMap")


@differs("confirmation-concerns-a-due-prune", argo="Running", ebbtide="Succeeded")
def test_an_object_to_confirm_with_pruning_off(app):
    app.sync([STAYING, marked(config_map("", "precious"), sync_options="Prune=confirm")])
    return app.sync([STAYING], stuck=app.is_argo)


@agreed("Running")
def test_an_object_to_confirm_holds_a_prune(app):
    app.sync([STAYING, marked(config_map("", "precious"), sync_options="Prune=confirm")])
    return app.sync([STAYING], prune=True, stuck=True)


@agreed(True)
def test_a_crd_outlasts_its_application(app):
    (definition,) = only(operator(app.name), "CustomResourceDefinition")
    app.sync([STAYING, definition])
    app.delete()
    return is_there(app, definition)


@differs("crds-go-on-request", argo=True, ebbtide=False)
def test_a_crd_with_delete_crds(app):
    (definition,) = only(operator(app.name), "CustomResourceDefinition")
    app.sync([STAYING, marked(definition, sync_options="DeleteCRDs=true")])
    app.delete()
    return is_there(app, definition)


@differs("data-needs-consent", argo=[], ebbtide=["data"])
def test_pruning_a_claim(app):
    wanted, bound = disposable(app.name, "data")
    app.kube.create(bound)
    app.sync([STAYING, wanted])
    app.settled()
    app.sync([STAYING], prune=True)
    return app.names("PersistentVolumeClaim")
