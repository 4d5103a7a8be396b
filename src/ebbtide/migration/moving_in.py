"""`migrate in`: handing Applications over to Ebbtide."""

from collections.abc import Callable
from functools import partial

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.workloads import APPLICATIONS, SETS
from ebbtide.migration import marks, scaling, taking_over
from ebbtide.migration.checking import check
from ebbtide.migration.installation import Installation
from ebbtide.migration.progress import Progress
from ebbtide.migration.release import Release, running_sync
from ebbtide.migration.verdicts import Report
from ebbtide.migration.writing import amend, annotate
from ebbtide.model.errors import OperationError
from ebbtide.model.objects import Obj
from ebbtide.model.refs import some
from ebbtide.tasks import gather

_END_THE_SYNC = "`argocd app terminate-op` ends a sync that is stuck"


async def move_in(installation: Installation, progress: Progress, *, accept_changes: bool) -> None:
    replaces = installation.is_whole and bool(installation.workloads_of(APPLICATIONS))
    is_stopped = installation.is_stopped(APPLICATIONS)

    async def syncs() -> list[str]:
        return [] if is_stopped else list(filter(None, map(running_sync, installation.yet_to_move)))

    await progress.wait(syncs, f"this run has changed nothing; {_END_THE_SYNC}")
    # Once an earlier run has stopped Argo CD, all that is left is to finish.
    if not (
        replaces and is_stopped and any(map(scaling.was_stopped, installation.workloads_of(APPLICATIONS)))
    ):
        _refuse_for(await check(installation, installation.yet_to_move), accept_changes)
    if replaces:
        await _stop_argo_cd(installation, progress)
        await taking_over.take_over(installation, progress)
    else:
        await _take_applications(installation, progress)
        await taking_over.start_beside(installation, progress)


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
        raise OperationError([*reasons, "this run has changed nothing"])


async def _stop_argo_cd(installation: Installation, progress: Progress) -> None:
    """That their Pods have gone is the proof that Argo CD has let go. A sync begun meanwhile resumes."""
    client, sets = installation.client, installation.workloads_of(SETS)
    if not progress.dry_run:
        await scaling.refuse_unless_permitted(client, installation.argocd)
    if not installation.is_stopped(APPLICATIONS):
        # An Argo CD that manages itself would heal its controllers, so its apps are taken from it first.
        await _mark(installation, progress, lambda each: not each.set_name)
        await scaling.stop(client, progress, sets)
        await _mark(installation, progress, lambda each: bool(each.set_name))
        await scaling.stop(client, progress, installation.workloads_of(APPLICATIONS), also=sets)
    else:
        await scaling.stop(client, progress, installation.argocd)


async def _take_applications(installation: Installation, progress: Progress) -> None:
    """Argo CD's controllers go on running, for the Applications that stay with them, and for the sets."""
    sets = {
        appset.key: appset for app in installation.yet_to_move if (appset := installation.control.set_of(app))
    }
    await gather(
        _preserve_marks(installation, progress, each) for each in sets.values() if marks.unpreserved(each)
    )
    if progress.dry_run or installation.is_stopped(APPLICATIONS):
        await taking_over.mark_as_ebbtides(installation, progress)
    else:
        await Release(installation, progress).run()


async def _preserve_marks(installation: Installation, progress: Progress, appset: ApplicationSet) -> None:
    def preserving(live: Obj) -> Obj:
        return marks.preserving(installation.control.view(live))

    deed = f"have {appset} preserve the annotations of a handover"
    await progress.do(deed, partial(amend, installation.client, SET_RESOURCE, appset.obj, preserving))


async def _mark(installation: Installation, progress: Progress, fits: Callable[[Application], bool]) -> None:
    """Give each to neither controller, once it has no sync. A sync would stall under that mark."""
    left = {each.key for each in installation.yet_to_move if fits(each) and not marks.is_between(each)}

    async def mark(application: Application) -> str:
        if not (sync := running_sync(application)) and await annotate(
            installation.client, application, marks.WITH_NEITHER
        ):
            left.remove(application.key)
            return ""
        return sync or f"{application.key} to stop changing"

    async def mark_all() -> list[str]:
        chosen = [each for each in installation.yet_to_move if each.key in left]
        return list(filter(None, await gather(map(mark, chosen))))

    await progress.wait(mark_all, _END_THE_SYNC)
