"""What Ebbtide is holding back, and Argo CD would do as soon as it had the installation again. Pure."""

from collections.abc import Iterator

from ebbtide.argo.application import MANAGED, RESOURCE, Application
from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import recorded_losses
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.migration.judging import context_of
from ebbtide.model.applications import listed_ref
from ebbtide.model.objects import Obj, annotation, table, tables, terminating, text, texts
from ebbtide.model.refs import Ref, some


def of_application(application: Application, comparison: Comparison) -> Iterator[str]:
    if application.deleting and application.cascades:
        yield f"Application {application.key} is being deleted, and Argo CD would go on in its own order"
    elif (
        application.automated
        and application.automated.prune
        and (extra := _prunable(application, comparison))
    ):
        yield f"for Application {application.key}, Argo CD would prune {some(extra)}"


def _prunable(application: Application, comparison: Comparison) -> list[Ref]:
    if (context := context_of(comparison)) is None or comparison.resources is None:
        listed = tables(application.obj, "status.resources")
        return [listed_ref(each) for each in listed if each.get("requiresPruning") and not each.get("hook")]
    goal, automated = context.goals[0], application.automated
    if (
        automated
        and not automated.allow_empty
        and all(each.extra or each.hook for each in comparison.resources)
    ):
        return []  # Argo CD does not prune an app's last object unasked.
    return [
        each.ref
        for each in comparison.resources
        if each.extra
        and (each.users or not each.synced)
        and goal.options_of(each.live or {}).get("Prune") not in ("false", "confirm")
    ]


def of_set(appset: ApplicationSet, owned: list[str]) -> Iterator[str]:
    losses = recorded_losses(appset)
    lost = owned if appset.deleting else [name for name in owned if name in losses.going | losses.unconfirmed]
    if lost and not (appset.deleting and appset.keeps_its_applications):
        yield f"for {appset}, Argo CD would delete {some(lost)}, all at once"


def of_secret(secret: Obj) -> Iterator[str]:
    name = text(secret, "metadata.name")
    if terminating(secret) and CREDENTIALS_FINALIZER in texts(secret, "metadata.finalizers"):
        yield f"the cluster Secret {name} is being deleted, and would go before its Applications"
    elif is_retiring(secret):
        yield f"the cluster of Secret {name} is retired, and Argo CD would deploy to it again"


def marked_in_source(comparison: Comparison) -> Iterator[Ref]:
    """The child Applications whose manifests hand them to Ebbtide."""
    for ref, wanted in context.goals[0].objects.items() if (context := context_of(comparison)) else ():
        if ref.kind == RESOURCE.kind and annotation(wanted.body, MANAGED):
            yield ref


def marks_in_template(appset: ApplicationSet) -> bool:
    return MANAGED in table(appset.obj, "spec.template.metadata.annotations")
