"""Looking at one Application: what its sources render, and how its destination stands against that."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.clusters import awaits_decision, decision_needed
from ebbtide.controller.commons import Commons
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp
from ebbtide.controller.syncs import data_loss
from ebbtide.controller.syncs.children import ParentJudge
from ebbtide.controller.syncs.drafting import selection
from ebbtide.controller.syncs.policy import skipped_prunes
from ebbtide.controller.syncs.status import Comparison
from ebbtide.engine.planning import Context, ExecutablePlan, make_plan
from ebbtide.health import Health, State
from ebbtide.model.app import Sync
from ebbtide.model.applications import listed_objects, listed_ref
from ebbtide.model.errors import EbbtideError, InputError
from ebbtide.model.objects import Obj, ref_of, table, tables, text
from ebbtide.model.options import Options
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref, some
from ebbtide.model.tracking import describe_instance
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.jobs import expired_health
from ebbtide.plan.changing.pauses import STOPPED
from ebbtide.plan.comparison import Compared, compared
from ebbtide.plan.goals.hooks import runs_on_deletion
from ebbtide.plan.goals.resolve import REPEATED
from ebbtide.sources.remote import Rendered

# An Application with no status has not been synced by Argo CD, so a scan this many seconds old will do.
_RECENT_SCAN = 60.0

log = logging.getLogger("ebbtide")


class Comparer:
    """Remembers what need not be fetched again for each look."""

    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._first_seen = time.monotonic()
        self._is_new = True
        self._resolved: tuple[list[Obj], list[str]] | None = None
        self._found: tuple[object, tuple[Ref, ...]] | None = None
        self.turn = asyncio.Lock()  # Held from a look to its storing, so that none overwrites a newer one.
        self.resolved: ResolvedApp | None = None
        self.plan: ExecutablePlan | None = None  # Kept only to be reported, by a controller that observes.

    async def revisions(self, resolved: ResolvedApp, max_age: float | None) -> list[str]:
        """With no `max_age`, those last resolved will do."""
        sources = resolved.application.sources
        if max_age is not None or self._resolved is None or self._resolved[0] != sources:
            # An answer from since the app appeared will do, so that a set's new apps share one.
            first = time.monotonic() - self._first_seen if self._is_new else 0
            self._resolved, self._is_new = (
                None,
                False,
            )  # A repository that fails is not passed off as unchanged.
            self._resolved = sources, await resolved.resolve(sources, first if max_age is None else max_age)
        return self._resolved[1]

    def remember(self, sources: list[Obj], revisions: list[str]) -> None:
        self._resolved = sources, revisions

    async def found(self, resolved: ResolvedApp) -> tuple[Ref, ...]:
        """What bore the app's stamp when this controller first met it, and what has been given it since."""
        key = (resolved.destination.unit, resolved.settings.tracking, resolved.settings.exclusions)
        if self._found is None or self._found[0] != key:
            since = self._first_seen - (0 if resolved.application.obj.get("status") else _RECENT_SCAN)
            self._found = (
                key,
                await resolved.destination.scan(resolved.application.instance, resolved.settings, since),
            )
        return self._found[1] + self._commons.strays(resolved)

    async def look(
        self, application: Application, max_age: float | None = None, *, hard: bool = False
    ) -> Comparison:
        self._commons.others.expect(application.name, (application.sources, []), fetching=max_age == 0)
        comparison = await self._look(application, max_age, hard)
        is_silent = comparison.resources is None and application.name not in self._commons.others.wants
        # What it wanted before the controller started is still not for another app to delete.
        if is_silent and self.resolved and (wanted := listed_objects(application.obj, wanted=True)):
            self._commons.others.want(self.resolved, frozenset(wanted))
        self._commons.others.looked(application.name, comparison.target)
        return comparison

    async def _look(self, application: Application, max_age: float | None, hard: bool) -> Comparison:
        comparison, began = Comparison(application.sources), time.monotonic()
        try:
            resolved = await self._commons.resolved(application)
            self.resolved = resolved.for_keeping()
            comparison = replace(comparison, revisions=await self.revisions(resolved, max_age))
            rendered = await resolved.render(comparison.sources, comparison.revisions, hard=hard)
            return await self._compare(resolved, rendered, comparison)
        except InvalidSpec as error:
            return replace(comparison, conditions=[("InvalidSpecError", str(error))])
        except EbbtideError as error:
            if (
                isinstance(error, InputError) and self.resolved
            ):  # A chart may ask for a kind that is yet to come.
                await self._commons.follow(self.resolved, {}, began, new_kinds=True)
            return replace(comparison, conditions=[("ComparisonError", str(error))])
        except Exception as error:
            log.exception("a comparison failed", extra={"app": application.name})
            said = f"internal error: {type(error).__name__}; see the controller's log"
            return replace(comparison, conditions=[("ComparisonError", said)])

    async def _compare(self, resolved: ResolvedApp, rendered: Rendered, comparison: Comparison) -> Comparison:
        application, commons, judge = resolved.application, self._commons, ParentJudge(resolved)
        options = application.automated_options if application.policy else application.sync_options
        if Options.parse(options).off("ConfigGC"):  # Config in use is expected to stay then too.
            options = [*options, "ConfigGC=true"]
        app = resolved.app(
            rendered.manifests,
            options,
            commons.neighbours(resolved),
            found=await self.found(resolved),
            watched=commons.is_watched(application.name) or not application.obj.get("status"),
            comparing=True,
        )
        request, began = (
            Sync(app, prune=bool(application.policy and application.policy.prune), wait=False),
            time.monotonic(),
        )
        recent = await resolved.destination.recent_discovery()
        plan = await make_plan(resolved.destination.client, [request], shipped_rules(), judge, recent=recent)
        self.plan = plan if commons.store.read_only else None
        context: Context = plan.context
        goal, live = context.goals[0], context.decision.state.snapshot.objects
        resources = [
            *compared(context.decision, goal),
            *_named_hooks(context),
            *_managed_namespace(application, context),
        ]

        healths = {
            each.ref: health for each in resources if each.live and (health := await judge.health(each.live))
        }
        healths = await context.censor.healths(healths | _unseen_healths(application, context))
        commons.others.want(
            resolved, frozenset(ref for ref, wanted in goal.objects.items() if wanted.tracked)
        )
        followed = {ref: live.get(ref) for each in resources for ref in (each.ref, *each.users)}
        unknown_kinds = {each.ref.kind for each in (*goal.objects.values(), *goal.hooks) if not each.resource}
        # Whether config is in use, and how a child Application fares, may turn on fields that are ignored.
        closely = {user for each in resources for user in each.users}
        closely |= {ref for ref in followed if ref.kind in (RESOURCE.kind, SET_RESOURCE.kind)}
        new_kinds = bool(unknown_kinds) or None in followed.values()
        followed |= dict.fromkeys(context.decision.state.snapshot.expired)
        await commons.follow(resolved, followed, began, new_kinds=new_kinds, closely=closely)
        pruning = plan if request.prune else await _as_last_pruned(resolved, request, resources) or plan
        return replace(
            comparison,
            source_types=rendered.source_types,
            resources=resources,
            healths=healths,
            manifests=rendered.manifests,
            empty_sources=tuple(rendered.empty_sources),
            contested=_contested(plan, resources),
            conditions=[*_warnings(resolved, rendered, plan, resources), *_withheld(pruning)],
            withheld=[ref for ref, _ in pruning.withheld],
            withheld_data=[ref for ref, _ in pruning.withheld_data],
            summary=await commons.summarise(resolved, [each.live for each in resources if each.live]),
            unserved=unknown_kinds,
            owes=goal.record.owes,
            delete_hooks=frozenset(
                phase.title for hook in goal.hooks for phase in runs_on_deletion(hook.body)
            ),
        )


async def _as_last_pruned(
    resolved: ResolvedApp, request: Sync, resources: list[Compared]
) -> ExecutablePlan | None:
    """Where only a person prunes, what a guard kept from their last sync is still theirs to decide on."""
    application, app = resolved.application, request.app
    if skipped_prunes(application).isdisjoint(each.ref for each in resources if each.extra):
        return None
    only = selection(table(application.obj, "status.operationState.operation.sync"), app.namespace)
    pruning = replace(request, app=replace(app, policy=replace(app.policy, only=only)), prune=True)
    return await make_plan(resolved.destination.client, [pruning], shipped_rules(), ParentJudge(resolved))


def _unseen_healths(application: Application, context: Context) -> dict[Ref, Health]:
    """What the objects themselves do not show."""
    found = dict.fromkeys(dict(context.goals[0].record.stopped), STOPPED)
    expired = context.decision.state.snapshot.expired
    failed = (
        e for e in tables(application.obj, "status.resources") if text(e, "health.status") == State.DEGRADED
    )
    known_to_have_failed = set(map(listed_ref, failed)) if expired else set()
    for ref, outcome in expired.items():
        unseen = outcome is Outcome.UNKNOWN and ref in known_to_have_failed
        found[ref] = expired_health(failed=outcome is Outcome.FAILED or unseen)
    return found


def _named_hooks(context: Context) -> Iterator[Compared]:
    """The last run of each hook that has a fixed name."""
    goal, snapshot = context.goals[0], context.decision.state.snapshot
    for hook in goal.hooks:
        if snapshot.owner(hook.ref) == goal.app.instance:
            live = snapshot.objects[hook.ref]
            yield Compared(hook.ref, live["apiVersion"], live, synced=True, wave=hook.wave, hook=True)


def _managed_namespace(application: Application, context: Context) -> Iterator[Compared]:
    """The Namespace of CreateNamespace is not the app's, and counts only while its metadata is wrong."""
    for ref, change in context.decision.state.changes.items() if application.namespace_metadata else ():
        if not change.wanted.tracked and change.live and change.verb is not Verb.KEEP:
            yield Compared(ref, "v1", change.live, synced=False)


def _contested(plan: ExecutablePlan, resources: list[Compared]) -> str:
    """With FailOnSharedResource, a sync is meant to fail, and not to wait."""
    goal = plan.context.goals[0]
    shared = tuple(
        f"{each.ref} belongs to "
        for each in resources
        if each.rival and not goal.objects[each.ref].options.on("FailOnSharedResource")
    )
    return some(refusal for refusal in plan.refusals if refusal.startswith(shared))


def _warnings(
    resolved: ResolvedApp, rendered: Rendered, plan: ExecutablePlan, resources: list[Compared]
) -> Iterator[tuple[str, str]]:
    goal = plan.context.goals[0]
    if shared := [
        f"{each.ref} is part of {describe_instance(each.rival)}"
        for each in resources
        if each.rival and not each.synced
    ]:
        yield "SharedResourceWarning", some(shared)
    if repeated := [warning for warning in goal.warnings if REPEATED in warning]:
        yield "RepeatedResourceWarning", some(repeated)
    if excluded := [ref_of(manifest.body) for manifest in rendered.manifests if resolved.excludes(manifest)]:
        yield "ExcludedResourceWarning", f"argocd-cm excludes {some(excluded)}"
    unsupported = (
        *resolved.application.warnings,
        *resolved.project.warnings,
        *resolved.destination.cluster.warnings,
        *rendered.warnings,
        *goal.warnings,
    )
    if others := [warning for warning in unsupported if REPEATED not in warning]:
        yield "UnsupportedFieldWarning", "; ".join(others[:10])
    if doubts := plan.context.decision.state.doubts:
        yield "SelectorWarning", "; ".join(doubts[:10])
    if awaits_decision(secret := resolved.resolver.control.secret_of(resolved.application)):
        yield "ClusterDeletionWarning", decision_needed(secret)


def _withheld(plan: ExecutablePlan) -> Iterator[tuple[str, str]]:
    if plan.withheld_data:
        yield data_loss.CONDITION, data_loss.question(plan)
    if plan.withheld:
        yield "WithheldResourceWarning", "; ".join(plan.closing_warnings[:10])
