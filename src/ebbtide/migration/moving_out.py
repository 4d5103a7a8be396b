"""`migrate out`: handing Applications back to Argo CD. It needs no controller of Ebbtide's."""

from dataclasses import dataclass, field
from functools import partial

from ebbtide.argo.application import HANDOVER, Application
from ebbtide.argo.workloads import APPLICATIONS, SETS, is_running
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.migration import control_objects, hazards, marks, own_controller, scaling
from ebbtide.migration.comparing import compare_each, generate_set
from ebbtide.migration.installation import Installation
from ebbtide.migration.judging import context_of
from ebbtide.migration.progress import Progress, TimedOut
from ebbtide.migration.release import running_sync
from ebbtide.migration.sweeping import sweep
from ebbtide.migration.writing import annotate
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.model.objects import annotation, text
from ebbtide.model.refs import Ref, some
from ebbtide.plan.changing.fields import ARGO_CD
from ebbtide.plan.changing.last_applied import describe
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.tasks import gather

_END_THE_SYNC = "`ebbtide app terminate-op` ends a sync that is stuck"
_ANSWER_WITHIN = 30.0  # Seconds for which Argo CD's first comparisons are awaited.


@dataclass
class _Survey:
    hazards: list[str] = field(default_factory=list)
    marked_in_source: list[Ref] = field(default_factory=list)
    unrendered: list[str] = field(default_factory=list)
    owing: list[Application] = field(default_factory=list)
    # By Application, what each object that is as its manifest says would have as its last-applied annotation.
    last_applied: dict[str, dict[Ref, str]] = field(default_factory=dict)

    def add(self, application: Application, comparison: Comparison) -> None:
        self.hazards += hazards.of_application(application, comparison)
        self.marked_in_source += hazards.marked_in_source(comparison)
        self.unrendered += [application.key] * (comparison.resources is None)
        self.owing += [application] * comparison.owes
        wanted = context.goals[0].objects if (context := context_of(comparison)) else {}
        self.last_applied[application.key] = {
            each.ref: describe(wanted[each.ref].body, wanted[each.ref].string_keys)
            for each in comparison.resources or ()
            if each.synced and each.ref in wanted and not annotation(each.live or {}, LAST_APPLIED)
        }


async def move_out(installation: Installation, progress: Progress, *, accept_changes: bool) -> None:
    is_alive = await _refuse_rival(installation)

    async def syncs() -> list[str]:
        taken = (each for each in installation.applications if not marks.is_between(each))
        ours = (a for a in taken if marks.is_handed_over(a) or installation.is_stopped(APPLICATIONS))
        return list(filter(None, map(running_sync, ours))) if is_alive else []

    await progress.wait(syncs, f"this run has changed nothing; {_END_THE_SYNC}")
    survey = _Survey()
    await compare_each(installation.resolver, _of_ebbtide(installation), survey.add)
    await _refuse_for(installation, survey, accept_changes)
    if installation.is_whole and not progress.dry_run:
        await scaling.refuse_unless_permitted(
            installation.client, [w for w in installation.argocd if not is_running(w)]
        )
    if survey.unrendered:
        progress.warn(
            f"{some(sorted(survey.unrendered))} could not be compared, so what Argo CD will change is "
            "not known, and it cannot drop a key from a Secret that Ebbtide made; "
            "`ebbtide migrate check` says why"
        )
    await _make_ebbtide_let_go(installation, progress, is_alive)
    for application in survey.owing:
        await progress.do(
            f"put back what the last sync of {application.key} stopped",
            partial(_restore, installation, application),
        )
    unreached = await sweep(installation, progress, survey.last_applied)
    handed = await control_objects.hand_back(installation, progress)
    if installation.is_whole:
        await _start_argo_cd(installation, progress)
    await _report_comparisons(installation, progress, handed)
    if unreached:
        raise OperationError([f"{each}; run this again when that is mended" for each in unreached])


def _of_ebbtide(installation: Installation) -> list[Application]:
    """With Argo CD's controller running, an app that bears no mark has been its all along."""
    beside = any(map(is_running, installation.workloads_of(APPLICATIONS)))
    marked = [each for each in installation.applications if each.managed or marks.is_between(each)]
    return (
        marked
        if beside or not installation.is_whole
        else [a for a in installation.applications if not marks.is_paused(a)]
    )


async def _refuse_rival(installation: Installation) -> bool:
    """Whether Ebbtide's controller is alive. It is refused where it would keep what is to be handed back."""
    control = installation.control
    if not installation.is_whole and installation.is_stopped(APPLICATIONS):
        raise EbbtideError("Argo CD's controller is stopped, so nothing would run the app; leave out --app")
    leases = await own_controller.live_leases(control)
    can_be_stopped = installation.is_whole and await own_controller.is_deployed(control)
    if (
        leases
        and not can_be_stopped
        and (installation.is_whole or not own_controller.runs_beside_argocd(leases))
    ):
        holder = text(leases[0], "spec.holderIdentity")
        otherwise = "" if installation.is_whole else ", or restart it with --beside-argocd"
        raise EbbtideError(
            f"Ebbtide's controller is running, as {holder}; stop it{otherwise}, and run this again"
        )
    return bool(leases)


async def _refuse_for(installation: Installation, survey: _Survey, accept_changes: bool) -> None:
    control, found = installation.control, list(survey.hazards)
    sets = {each.key: each for each in map(control.set_of, installation.applications) if each}
    reasons = [
        f"{where} hands Applications to Ebbtide; take {' and '.join(HANDOVER)} out of it"
        for where in (
            *(f"the manifest of {ref}" for ref in survey.marked_in_source),
            *(f"the template of {each}" for each in sets.values() if hazards.marks_in_template(each)),
        )
    ]
    if installation.is_whole:
        for appset in list(control.sets.values()):
            generation, _ = await generate_set(installation.resolver, appset)
            found += hazards.of_set(appset, control.owned_by(appset), generation)
        found += (hazard for secret in control.secrets for hazard in hazards.of_secret(secret))
    reasons += [] if accept_changes else [f"{hazard}; --yes accepts that" for hazard in found]
    if reasons:
        raise OperationError([*reasons, "this run has changed nothing"])


async def _make_ebbtide_let_go(installation: Installation, progress: Progress, is_alive: bool) -> None:
    """Ebbtide starts no sync once an app's annotations have changed, and writes no object outside a sync."""
    control = installation.control

    async def mark(application: Application) -> str:
        if sync := is_alive and running_sync(application):
            return sync
        marked = await annotate(installation.client, application, marks.WITH_NEITHER)
        return "" if marked else f"{application.key} to stop changing"

    async def mark_all() -> list[str]:
        return list(
            filter(None, await gather(map(mark, filter(marks.is_handed_over, installation.applications))))
        )

    async def replicas() -> list[str]:
        leases = await own_controller.live_leases(control)
        return [f"the controller {text(each, 'spec.holderIdentity')} to stop" for each in leases]

    if not installation.is_whole:
        await progress.wait(mark_all, _END_THE_SYNC)
    elif deployment := await own_controller.deployment(control):
        await scaling.stop(installation.client, progress, [deployment])
        if is_alive:
            await progress.wait(replicas, "stop it, and run this again")


async def _restore(installation: Installation, application: Application) -> None:
    if failure := await restore_stopped(await installation.resolver.resolve(application)):
        raise EbbtideError(f"Application {application.key} cannot be handed back yet: {failure}")


async def _start_argo_cd(installation: Installation, progress: Progress) -> None:
    """A set controller that a person had stopped is started only if there are sets."""
    for controller in (APPLICATIONS, SETS):
        is_needed = controller == APPLICATIONS or bool(installation.control.sets)
        for workload in installation.workloads_of(controller):
            if scaling.was_stopped(workload) or (is_needed and not is_running(workload)):
                await control_objects.disown_workload(installation, progress, workload)
                await scaling.start(installation.client, progress, workload, ARGO_CD)
    if not installation.workloads_of(APPLICATIONS):
        progress.advise(
            f"no controller of Argo CD's was found in {installation.control.namespace}: see that both run"
        )


async def _report_comparisons(installation: Installation, progress: Progress, keys: list[str]) -> None:
    """Argo CD has been asked to refresh each app, and removes the request when it has."""
    present = installation.control.applications

    async def uncompared() -> list[str]:
        asked = [key for key in keys if key in present and present[key].refresh]
        return [f"Argo CD to compare {some(asked, 5)}"] if asked else []

    if progress.dry_run or (installation.is_whole and not installation.workloads_of(APPLICATIONS)):
        return
    try:
        await progress.wait(
            uncompared, "they are handed back, so see that its controller runs", within=_ANSWER_WITHIN
        )
    except TimedOut as late:
        progress.warn(str(late))
    compared = [present[key] for key in keys if key in present and not present[key].refresh]
    if unsynced := [each.key for each in compared if text(each.obj, "status.sync.status") != "Synced"]:
        progress.warn(f"Argo CD does not find {some(unsynced)} Synced; `argocd app diff` shows why")
