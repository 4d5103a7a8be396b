"""Letting a deleted project go. Its finalizer keeps it for as long as an Application is in it."""

from dataclasses import dataclass

from ebbtide.argo.application import PROJECT_RESOURCE, RESOURCE, RESOURCES_FINALIZER, Application
from ebbtide.argo.permits import lists_namespace
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.controller.scope import Scope
from ebbtide.engine.deleting import release_finalizers
from ebbtide.model.objects import terminating, texts

_RECHECK = 5.0  # Seconds. An Application in a namespace that is not served enqueues nothing.


@dataclass
class ProjectReconciler(Reconciler):
    control: ControlPlane
    scope: Scope

    async def reconcile(self, name: str) -> Result:
        control, project = self.control, self.control.projects.get(name, {})
        held = terminating(project) and RESOURCES_FINALIZER in texts(project, "metadata.finalizers")
        if not (held and self.scope.leads and self.scope.replaces_argocd):
            return DONE
        home, others = control.namespace, texts(project, "spec.sourceNamespaces")

        def is_in_it(application: Application) -> bool:
            permitted = application.namespace == home or lists_namespace(others, application.namespace)
            return permitted and application.project == name

        if any(map(is_in_it, control.applications.values())):
            return DONE
        live = await control.client.list(RESOURCE, "" if others else home)
        if any(is_in_it(Application(obj, home)) for obj in live):
            return Result(_RECHECK)
        await release_finalizers(control.client, PROJECT_RESOURCE, project, [RESOURCES_FINALIZER])
        return DONE
