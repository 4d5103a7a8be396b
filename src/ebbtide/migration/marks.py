"""The annotations that say whose an Application is, and what keeps them on a generated one. Pure."""

from ebbtide.argo.application import HANDOVER, MANAGED, SKIP_RECONCILE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.values import listed
from ebbtide.model.objects import Obj, annotation, texts

# A value of MANAGED. Neither controller takes the app, and yet it is told from one that a person has paused.
BETWEEN = "moving"
# On a set, the keys that were added to `spec.preservedFields.annotations`, and so may be taken out again.
ADDED_KEYS = "ebbtide.dev/added-preserved-annotations"

WITH_EBBTIDE: Obj = {SKIP_RECONCILE: "true", MANAGED: "true"}
WITH_NEITHER: Obj = {SKIP_RECONCILE: "true", MANAGED: BETWEEN}
UNMARKED: Obj = dict.fromkeys(HANDOVER)


def is_handed_over(application: Application) -> bool:
    return application.skips_reconcile and application.managed


def is_between(application: Application) -> bool:
    return annotation(application.obj, MANAGED) == BETWEEN


def is_paused(application: Application) -> bool:
    """A person has told every controller to leave it alone."""
    return application.skips_reconcile and not (application.managed or is_between(application))


def unpreserved(appset: ApplicationSet) -> list[str]:
    """The marks that Argo CD's controller would take off the set's Applications."""
    return [key for key in HANDOVER if key not in appset.preserved("annotations")]


def preserving(appset: ApplicationSet) -> Obj:
    """The merge patch that has the set preserve the marks, or an empty one."""
    if not (lacking := unpreserved(appset)):
        return {}
    added = dict.fromkeys([*listed(annotation(appset.obj, ADDED_KEYS)), *lacking])
    return {
        "metadata": {"annotations": {ADDED_KEYS: ",".join(added)}},
        "spec": {"preservedFields": {"annotations": [*_own(appset), *lacking]}},
    }


def not_preserving(appset: ApplicationSet) -> Obj:
    """The merge patch that undoes `preserving`, or an empty one."""
    if not (added := listed(annotation(appset.obj, ADDED_KEYS))):
        return {}
    kept = [key for key in _own(appset) if key not in added]
    is_used = kept or texts(appset.obj, "spec.preservedFields.labels")
    return {
        "metadata": {"annotations": {ADDED_KEYS: None}},
        "spec": {"preservedFields": {"annotations": kept or None} if is_used else None},
    }


def _own(appset: ApplicationSet) -> list[str]:
    return texts(appset.obj, "spec.preservedFields.annotations")
