"""The end of `migrate in`: giving Ebbtide's controller the Applications that Argo CD has let go of."""

from functools import partial

from ebbtide.argo.application import MANAGED, RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.workloads import APPLICATIONS, RESOURCES
from ebbtide.migration import marks, own_controller, scaling
from ebbtide.migration.installation import Installation
from ebbtide.migration.own_controller import BESIDE_FLAG
from ebbtide.migration.progress import Progress
from ebbtide.migration.writing import MANAGER, amend, annotate
from ebbtide.model.objects import Obj, kind_of, number, ref_of, table, text
from ebbtide.plan.changing import fields
from ebbtide.tasks import gather


async def take_over(installation: Installation, progress: Progress) -> None:
    """With Argo CD stopped the marks come off, so that `skip-reconcile` pauses an app again."""
    client, control = installation.client, installation.control
    deployment = await own_controller.deployment(control)
    leases = await _held_leases(installation)
    if deployment and own_controller.has_flag(deployment, BESIDE_FLAG):
        stays_beside = bool(
            control.settings.tracking.owner(ref_of(deployment), deployment)
        )  # An app would undo it.
        if not stays_beside:
            switch = partial(
                amend, client, RESOURCES[kind_of(deployment)], deployment, own_controller.in_place_of_argocd
            )
            await progress.do(f"take {BESIDE_FLAG} off {ref_of(deployment)}", switch)
    else:
        is_by_hand = own_controller.runs_beside_argocd(leases) and not await own_controller.is_deployed(
            control
        )
        stays_beside = is_by_hand and bool(await own_controller.live_leases(control))
    if stays_beside:
        await mark_as_ebbtides(installation, progress)
        progress.advise(
            f"restart Ebbtide's controller without {BESIDE_FLAG}, to run the sets too, and run this again"
        )
    else:
        await gather(_unmark(installation, progress, each) for each in installation.applications)
        await gather(_stop_preserving(installation, progress, each) for each in list(control.sets.values()))
    await _start(installation, progress, deployment, is_held=bool(leases), flags="")


async def start_beside(installation: Installation, progress: Progress) -> None:
    control = installation.control
    deployment, leases = await own_controller.deployment(control), await _held_leases(installation)
    if installation.is_whole:
        progress.advise(
            f"no controller of Argo CD's was found in {control.namespace} to stop, and they keep the sets "
            f"and any new Application: stop both, then run Ebbtide's without {BESIDE_FLAG}"
        )
    elif deployment and not (leases or own_controller.has_flag(deployment, BESIDE_FLAG)):
        progress.advise(f"run `ebbtide install {BESIDE_FLAG}`: until then, no controller runs these apps")
    await _start(installation, progress, deployment, is_held=bool(leases), flags=f" {BESIDE_FLAG}")


async def mark_as_ebbtides(installation: Installation, progress: Progress) -> None:
    async def hand_over(application: Application) -> None:
        mark = partial(annotate, installation.client, application, marks.WITH_EBBTIDE, as_seen=False)
        await progress.do(f"hand over Application {application.key}", mark)

    await gather(map(hand_over, installation.yet_to_move))


async def _unmark(installation: Installation, progress: Progress, application: Application) -> None:
    def unmarked(live: Obj) -> Obj:
        """Marks that a person or a manifest has set are theirs to take off."""
        is_ours = f"f:{MANAGED}" in table(fields.owned_by(live, {MANAGER}), "f:metadata.f:annotations")
        return {"metadata": {"annotations": marks.UNMARKED}} if is_ours else {}

    # A dry run has not marked the apps that a real one would have by now.
    is_due = (
        progress.dry_run and not installation.is_stopped(APPLICATIONS) and not marks.is_paused(application)
    )
    if is_due or marks.is_between(application) or marks.is_handed_over(application):
        unmark = partial(amend, installation.client, RESOURCE, application.obj, unmarked)
        await progress.do(f"hand over Application {application.key}", unmark)


async def _stop_preserving(installation: Installation, progress: Progress, appset: ApplicationSet) -> None:
    def undoing(live: Obj) -> Obj:
        return marks.not_preserving(installation.control.view(live))

    if marks.not_preserving(appset):
        await progress.do(
            f"hand over {appset}", partial(amend, installation.client, SET_RESOURCE, appset.obj, undoing)
        )


async def _held_leases(installation: Installation) -> list[Obj]:
    return [
        each
        for each in await own_controller.leases(installation.control)
        if text(each, "spec.holderIdentity")
    ]


async def _start(
    installation: Installation, progress: Progress, deployment: Obj | None, *, is_held: bool, flags: str
) -> None:
    if deployment and scaling.was_stopped(deployment):
        await scaling.start(installation.client, progress, deployment, MANAGER)
    elif not (is_held or (deployment and number(deployment, "spec.replicas", 1))):
        progress.advise(
            f"no controller runs these apps yet: run `ebbtide install{flags}` or `ebbtide controller{flags}`"
        )
