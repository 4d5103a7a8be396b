"""`migrate in`: handing Applications over to Ebbtide."""

from collections.abc import Callable
from functools import partial

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.workloads import APPLICATIONS, SETS
from ebbtide.migration import marks, own_controller, scaling
from ebbtide.migration.checking import check
from ebbtide.migration.installation import Installation
from ebbtide.migration.progress import Progress
from ebbtide.migration.release import Release, running_sync
from ebbtide.migration.verdicts import Report
from ebbtide.migration.writing import MANAGER, amend, annotate
from ebbtide.model.errors import OperationError
from ebbtide.model.objects import Obj, text
from ebbtide.model.refs import some
from ebbtide.tasks import gather

_END_THE_SYNC = "`argocd app terminate-op` ends a sync that is stuck"


async def move_in(installation: Installation, progress: Progress, *, accept_changes: bool) -> None:
    is_running = not installation.is_stopped(APPLICATIONS)

    async def syncs() -> list[str]:
        return list(filter(None, map(running_sync, _to_move(installation)))) if is_running else []

    await progress.wait(syncs, f"nothing was changed; {_END_THE_SYNC}")
    _refuse_for(await check(installation, _to_move(installation)), accept_changes)
    if installation.is_whole and installation.workloads_of(APPLICATIONS):
        await _replace_controllers(installation, progress)
    else:
        await _take_applications(installation, progress)
    await _start_or_advise(installation, progress)


def _to_move(installation: Installation) -> list[Application]:
    return [a for a in installation.applications if not (marks.is_handed_over(a) or marks.is_paused(a))]


def _refuse_for(report: Report, accept_changes: bool) -> None:
    reasons = [*report.obstacles]
    for verdict in report.verdicts:
        if verdict.reason:
            reasons.append(f"{verdict} cannot move: {verdict.reason}. To move it: {verdict.remedy}")
        elif verdict.at_once and not accept_changes:
            reasons.append(
                f"for {verdict}, Ebbtide would at once {some(verdict.changes, 5)}; --yes accepts that"
            )
    if reasons:
        raise OperationError([*reasons, "nothing was changed"])


async def _replace_controllers(installation: Installation, progress: Progress) -> None:
    """That their Pods have gone is the proof that Argo CD has let go. A sync begun meanwhile resumes."""
    client, sets = installation.client, installation.workloads_of(SETS)
    if not installation.is_stopped(APPLICATIONS):
        # An Argo CD that manages itself would heal its controllers, so its apps are taken from it first.
        await _mark(installation, progress, lambda each: not each.set_name)
        await scaling.stop(client, progress, sets)
        await _mark(installation, progress, lambda each: bool(each.set_name))
        await scaling.stop(client, progress, installation.workloads_of(APPLICATIONS), also=sets)
    else:
        await scaling.stop(client, progress, installation.argocd)
    await _hand_over_at_once(installation, progress)


async def _take_applications(installation: Installation, progress: Progress) -> None:
    """Argo CD's controllers go on running, for the Applications that stay with them, and for the sets."""
    sets = {
        appset.key: appset for app in _to_move(installation) if (appset := installation.control.set_of(app))
    }
    await gather(
        _preserve_marks(installation, progress, each) for each in sets.values() if marks.unpreserved(each)
    )
    if progress.dry_run or installation.is_stopped(APPLICATIONS):
        await _hand_over_at_once(installation, progress)
    else:
        await Release(installation, progress).run()


async def _preserve_marks(installation: Installation, progress: Progress, appset: ApplicationSet) -> None:
    def preserving(live: Obj) -> Obj:
        return marks.preserving(installation.control.view(live))

    deed = f"have {appset} preserve the annotations of a handover"
    await progress.do(deed, partial(amend, installation.client, SET_RESOURCE, appset.obj, preserving))


async def _mark(installation: Installation, progress: Progress, fits: Callable[[Application], bool]) -> None:
    """Give each to neither controller, once it has no sync. A sync would stall under that mark."""
    left = {each.key for each in _to_move(installation) if fits(each) and not marks.is_between(each)}

    async def mark(application: Application) -> str:
        if not (sync := running_sync(application)) and await annotate(
            installation.client, application, marks.WITH_NEITHER
        ):
            left.remove(application.key)
            return ""
        return sync or f"{application.key} to stop changing"

    async def mark_all() -> list[str]:
        chosen = [each for each in _to_move(installation) if each.key in left]
        return list(filter(None, await gather(map(mark, chosen))))

    await progress.wait(
        mark_all, f"run this again to go on, or `ebbtide migrate out` to go back; {_END_THE_SYNC}"
    )


async def _hand_over_at_once(installation: Installation, progress: Progress) -> None:
    async def hand_over(application: Application) -> None:
        mark = partial(annotate, installation.client, application, marks.WITH_EBBTIDE, as_seen=False)
        await progress.do(f"hand over Application {application.key}", mark)

    await gather(map(hand_over, _to_move(installation)))


async def _start_or_advise(installation: Installation, progress: Progress) -> None:
    deployment = await own_controller.deployment(installation.control)
    if deployment and scaling.was_stopped(deployment):
        await scaling.start(installation.client, progress, deployment, MANAGER)
    held = [
        each
        for each in await own_controller.leases(installation.control)
        if text(each, "spec.holderIdentity")
    ]
    beside = own_controller.runs_beside_argocd(held)
    if not installation.is_whole:
        if not held:
            progress.advise("no controller of Ebbtide's is running: start one with --beside-argocd")
    elif not installation.workloads_of(APPLICATIONS):
        progress.advise(
            f"no controller of Argo CD's was found in {installation.control.namespace} to stop, and they "
            "keep the sets and any new Application: stop both, then run Ebbtide's without --beside-argocd"
        )
    elif beside:
        progress.advise("restart Ebbtide's controller without --beside-argocd, so that it runs the sets too")
    elif not (held or deployment):
        progress.advise("start Ebbtide's controller, with `ebbtide install` or `ebbtide controller`")
