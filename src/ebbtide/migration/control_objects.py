"""Taking all that is Ebbtide's off Applications, sets, projects and cluster Secrets."""

from collections.abc import Callable, Collection
from functools import partial

from ebbtide.argo.application import MANAGED, PROJECT_RESOURCE, REFRESH, RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.clusters import CREDENTIALS_FINALIZER, RETIRE
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION, ORDERED_DELETION, ApplicationSet
from ebbtide.argo.sets.silence import FINGERPRINTS
from ebbtide.argo.workloads import APPLICATIONS, RESOURCES, SETS
from ebbtide.migration import marks, own_controller
from ebbtide.migration.disowning import disowning, own_managers
from ebbtide.migration.installation import Installation
from ebbtide.migration.progress import Progress
from ebbtide.migration.writing import amend
from ebbtide.model.discovery import Resource
from ebbtide.model.objects import Obj, kind_of, merge_patched, ref_of, table, texts, uid_of
from ebbtide.model.resources import LEASES, SECRETS
from ebbtide.plan.changing import fields
from ebbtide.tasks import gather


async def hand_back(installation: Installation, progress: Progress) -> list[str]:
    """Gives the keys of the Applications that Argo CD has been asked to refresh."""
    control, applications = installation.control, installation.applications
    if installation.is_whole:
        await gather(_clean(installation, progress, SECRETS, each, _of_secret) for each in control.secrets)
        await gather(
            _clean(installation, progress, PROJECT_RESOURCE, p, _unmanaged)
            for p in list(control.projects.values())
        )
        for lease in await own_controller.leases(control):
            delete = partial(control.client.delete, LEASES, *ref_of(lease)[1:], uid=uid_of(lease))
            await progress.do(f"delete {ref_of(lease)}", delete)
    handed = await gather(_hand_back(installation, progress, each) for each in applications)
    sets = control.sets.values() if installation.is_whole else filter(None, map(control.set_of, applications))
    await gather(
        _release_set(installation, progress, each) for each in {each.key: each for each in sets}.values()
    )
    return [each.key for each, was_ours in zip(applications, handed, strict=True) if was_ours]


async def disown_workload(installation: Installation, progress: Progress, workload: Obj) -> None:
    if not progress.dry_run:
        await amend(installation.client, RESOURCES[kind_of(workload)], workload, _unmanaged)


async def _hand_back(installation: Installation, progress: Progress, application: Application) -> bool:
    def patch_for(live: Obj) -> Obj:
        now, patch = Application(live, application.control_namespace), _unmanaged(live)
        if marks.is_paused(now) or not (patch["metadata"] or MANAGED in table(live, "metadata.annotations")):
            return patch
        annotations = {**marks.UNMARKED, REFRESH: now.refresh or "normal"}
        # Argo CD replaces only the conditions of the types that it knows.
        return {
            "metadata": {**patch["metadata"], "annotations": annotations},
            **({"status": {"conditions": None}} if live.get("status") else {}),
        }

    deed = f"hand back Application {application.key}"
    changed = await _clean(installation, progress, RESOURCE, application.obj, patch_for, APPLICATIONS, deed)
    return changed and not marks.is_paused(application)


async def _release_set(installation: Installation, progress: Progress, appset: ApplicationSet) -> None:
    control = installation.control
    others = (app for app in control.owned_by(appset).values() if app.key not in installation.named)
    if not installation.is_whole and any(app.managed or marks.is_between(app) for app in others):
        return

    def patch_for(live: Obj) -> Obj:
        undoing = marks.not_preserving(control.view(live))
        metadata = _without(live, (FINGERPRINTS, CONFIRM_DELETION, marks.ADDED_KEYS), ORDERED_DELETION)
        return {**undoing, "metadata": metadata}

    def without_conditions(live: Obj) -> Obj:
        is_ours = ORDERED_DELETION in texts(live, "metadata.finalizers") and live.get("status")
        return {"status": {"conditions": None}} if is_ours else {}

    if not progress.dry_run:
        await amend(
            control.client, SET_RESOURCE, appset.obj, without_conditions, manager=SETS, subresource="status"
        )
    await _clean(installation, progress, SET_RESOURCE, appset.obj, patch_for, SETS, f"hand back {appset}")


def _of_secret(live: Obj) -> Obj:
    return {"metadata": _without(live, (RETIRE,), CREDENTIALS_FINALIZER)}


def _without(live: Obj, annotations: Collection[str], finalizer: str) -> Obj:
    """The part of a patch that takes those off, and Ebbtide's field managers too."""
    metadata: Obj = _unmanaged(live)["metadata"]
    if present := [key for key in annotations if key in table(live, "metadata.annotations")]:
        metadata["annotations"] = dict.fromkeys(present)
    if finalizer in (finalizers := texts(live, "metadata.finalizers")):
        metadata["finalizers"] = [name for name in finalizers if name != finalizer]
    return metadata


def _unmanaged(live: Obj) -> Obj:
    """What an app applied is left, since that app may be staying with Ebbtide."""
    return disowning(live, own_managers(live) - {fields.MANAGER}, None)


async def _clean(
    installation: Installation,
    progress: Progress,
    resource: Resource,
    obj: Obj,
    patch_for: Callable[[Obj], Obj],
    manager: str = fields.ARGO_CD,
    deed: str = "",
) -> bool:
    """Whether there was anything to do. The cache has no managed fields, so the object is read."""
    live = await installation.client.get(resource, *ref_of(obj)[1:])
    if live is None or merge_patched(live, patch_for(live)) == live:
        return False
    write = partial(amend, installation.client, resource, live, patch_for, manager=manager)
    await progress.do(deed or f"release {ref_of(obj)}", write)
    return True
