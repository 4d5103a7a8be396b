"""The sync options with which an Application is deleted."""

from ebbtide.argo.application import SYNC_OPTIONS, Application
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.values import listed
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.objects import annotation


def deletion_options(control: ControlPlane, application: Application) -> list[str]:
    """A generated app cannot be edited for long, so its set and its retiring cluster may add options."""
    appset, secret = control.set_of(application), control.secret_of(application)
    of_cluster = listed(annotation(secret, SYNC_OPTIONS)) if appset and is_retiring(secret) else []
    return [*(appset.sync_options if appset else ()), *of_cluster, *application.sync_options]
