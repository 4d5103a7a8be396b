"""What Ebbtide is holding back, and Argo CD would do as soon as it had the installation again. Pure."""

from collections.abc import Iterator, Mapping, Sequence

from ebbtide.argo.application import MANAGED, RESOURCE, Application
from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.removal import recorded_losses
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.sets.states import Generation
from ebbtide.migration.judging import context_of, lost
from ebbtide.model import kinds
from ebbtide.model.applications import listed_ref
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, annotation, kind_of, table, tables, terminating, text, texts
from ebbtide.model.refs import Ref, some
from ebbtide.plan.generated.values import as_stored


def of_application(application: Application, comparison: Comparison) -> Iterator[str]:
    automated, lead = application.automated, f"for Application {application.key}, Argo CD would"
    if application.deleting and application.cascades:
        yield f"Application {application.key} is being deleted, and Argo CD would go on in its own order"
        return
    if automated and automated.prune and (extra := _prunable(application, comparison)):
        yield f"{lead} prune {some(extra)}"
    if (context := context_of(comparison)) is None:
        return
    if application.obj.get("operation") and context.goals[0].hooks and _has_begun(application):
        yield f"{lead} resume an unfinished sync, and may run its hooks a second time"
    if automated and (expired := context.decision.state.snapshot.expired):
        yield f"{lead} run {some(sorted(expired))} again, which its TTL has removed"
    ignores_secrets = any(
        each.get("kind") == "Secret" for each in tables(application.obj, "spec.ignoreDifferences")
    )
    if automated and not ignores_secrets and (kept := _with_kept_values(context.goals[0].app.manifests)):
        yield f"{lead} put newly generated values in the Secret {some(kept)}"


def _has_begun(application: Application) -> bool:
    return text(application.obj, "status.operationState.phase") in ("Running", "Terminating")


def _with_kept_values(manifests: Sequence[Manifest]) -> list[str]:
    """The names of the Secrets in which live values have taken the place of rendered ones."""

    def values(manifest: Manifest) -> Obj:
        return table(as_stored(manifest.body), "data")

    secrets = [each for each in manifests if each.render and kind_of(each.body) == kinds.SECRET]
    renders = {each.render for each in secrets if each.render}
    rendered = [values(m) for render in renders for m in render.manifests if kind_of(m.body) == kinds.SECRET]
    return [text(each.body, "metadata.name") for each in secrets if values(each) not in rendered]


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


def of_set(appset: ApplicationSet, owned: Mapping[str, Application], generation: Generation) -> Iterator[str]:
    """What the status records counts too, since the generators may not be reachable from here."""
    recorded = set() if generation.is_sound else owned.keys() & frozenset().union(*recorded_losses(appset))
    if going := sorted({*lost(appset, owned, generation), *recorded}):
        yield f"for {appset}, Argo CD would delete {some(going)}, all at once"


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
