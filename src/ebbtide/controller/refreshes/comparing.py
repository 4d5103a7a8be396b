"""Comparing one Application: what its sources render, and how its destination stands against that."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.clusters import awaits_decision, decision_needed
from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.views import AppViews
from ebbtide.controller.destinations import RECENT
from ebbtide.controller.queue import Work, WorkQueue
from ebbtide.controller.recorder import explained
from ebbtide.controller.refreshes import drift
from ebbtide.controller.refreshes.policy import skipped_prunes
from ebbtide.controller.refreshes.states import NEW_KINDS, AppState, AppStates
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp, Resolver
from ebbtide.controller.syncs import data_loss
from ebbtide.controller.syncs.children import ParentJudge
from ebbtide.controller.syncs.drafting import selection
from ebbtide.engine.planning import Context, ExecutablePlan, make_plan
from ebbtide.health import Health, State
from ebbtide.model.app import Sync
from ebbtide.model.applications import listed_ref
from ebbtide.model.errors import EbbtideError, InputError
from ebbtide.model.objects import kind_of, ref_of, table, tables, text
from ebbtide.model.options import Options
from ebbtide.model.plan import RefusalCode
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref, some
from ebbtide.model.tracking import describe_instance
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.jobs import expired_health
from ebbtide.plan.changing.pauses import STOPPED
from ebbtide.plan.comparison import Compared, compared
from ebbtide.plan.goals.hooks import runs_on_deletion
from ebbtide.sources.remote import Rendered

_ROLES = "its project's roles bind only Argo CD's API server; Kubernetes RBAC decides who may use Ebbtide"
_CACHE_LAG = 0.05  # Seconds that the cache is given to catch up with a live read.


@dataclass
class Comparer:
    resolver: Resolver
    states: AppStates
    queue: WorkQueue
    views: AppViews | None = None

    async def compare(self, application: Application, *, cached: bool = True) -> Comparison:
        """A failure gives a comparison with no resources, and a condition that says why."""
        comparison = await self._attempt(application, cached)
        if self.views:
            self.views.compared(application, comparison)
        return comparison

    async def _attempt(self, application: Application, cached: bool) -> Comparison:
        state = self.states.of(application)
        comparison = Comparison(application.sources, fresh_since=max(state.fresh_since, state.first_seen))
        try:
            resolved = await self.resolver.resolve(application)
            if state.resolved and state.resolved.destination.client is not resolved.destination.client:
                state.resolved.destination.client.cache.release(application.key)
            state.resolved, hard_since = resolved.for_keeping(), state.hard_since
            comparison = replace(comparison, revisions=await state.revisions(resolved, self.queue.clock))
            rendered = await resolved.render(*comparison.target, hard=hard_since > state.hardened_at)
            state.hardened_at = max(state.hardened_at, hard_since)
            return await self._compare(resolved, state, rendered, comparison, cached)
        except InvalidSpec as error:
            return replace(comparison, conditions=[(error.condition, str(error))])
        except Exception as error:
            if (
                isinstance(error, InputError) and state.resolved
            ):  # A chart may ask for a kind that is yet to come.
                await caching.watch_for(
                    self.resolver.control, state.resolved.destination, application.key, ()
                )
                self.states.followers.put(application.key, [NEW_KINDS])
            said = str(error) if isinstance(error, EbbtideError) else explained(error, app=application.key)
            return replace(comparison, conditions=[("ComparisonError", said)])

    async def _compare(
        self, resolved: ResolvedApp, state: AppState, rendered: Rendered, comparison: Comparison, cached: bool
    ) -> Comparison:
        application, destination, judge = resolved.application, resolved.destination, ParentJudge(resolved)
        options = application.automated_options if application.policy else application.sync_options
        if Options.parse(options).off("ConfigGC"):  # Config in use is expected to stay then too.
            options = [*options, "ConfigGC=true"]
        recent, began = await destination.recent_discovery(), time.monotonic()
        kinds = {kind_of(manifest.body) for manifest in rendered.manifests}
        watched = await caching.watch_for(self.resolver.control, destination, application.key, kinds)
        found, is_new = await state.found(resolved), not application.obj.get("status")
        app = resolved.app(
            rendered.manifests, options, found=found, watched=watched or is_new, comparing=True
        )
        request = Sync(app, prune=bool(application.policy and application.policy.prune), wait=False)
        plan = await make_plan(
            destination.client, [request], shipped_rules(), judge, recent=recent, cached=cached
        )
        context, goal = plan.context, plan.context.goals[0]
        resources = [
            *compared(context.decision, goal),
            *_named_hooks(context),
            *_managed_namespace(application, context),
        ]
        healths = {
            each.ref: health for each in resources if each.live and (health := await judge.health(each.live))
        }
        healths = await context.censor.healths(healths | _unseen_healths(application, context))
        pruning = plan if request.prune else await _as_last_pruned(resolved, request, resources) or plan
        unserved = {each.ref.kind for each in (*goal.objects.values(), *goal.hooks) if not each.resource}
        await self._follow(resolved, context, resources, lacks_kinds=bool(unserved))
        if unserved and destination.kinds_changed_at > began - RECENT:
            self.queue.add(Work.REFRESH, application.key, after=RECENT / 4)
        return replace(
            comparison,
            source_types=rendered.source_types,
            resources=resources,
            healths=healths,
            plan=plan,
            empty_sources=tuple(rendered.empty_sources),
            contested=_contested(plan, resources),
            conditions=[
                *_warnings(resolved, rendered, plan, resources, with_api_server=bool(self.views)),
                *_withheld(pruning),
            ],
            withheld=[ref for ref, _ in pruning.withheld],
            withheld_data=[ref for ref, _ in pruning.withheld_data],
            summary=drift.summarise(state, resolved, [each.live for each in resources if each.live]),
            unserved=unserved,
            owes=goal.record.owes,
            delete_hooks=frozenset(
                phase.title for hook in goal.hooks for phase in runs_on_deletion(hook.body)
            ),
        )

    async def _follow(
        self, resolved: ResolvedApp, context: Context, resources: list[Compared], *, lacks_kinds: bool
    ) -> None:
        """Have the Application refreshed when anything that this comparison rested on changes."""
        key, destination, snapshot = (
            resolved.application.key,
            resolved.destination,
            context.decision.state.snapshot,
        )
        followed = {ref: snapshot.objects.get(ref) for each in resources for ref in (each.ref, *each.users)}
        new_kinds = lacks_kinds or None in followed.values()
        # Whether config is in use, and how a child Application fares, may turn on fields that are ignored.
        closely = {user for each in resources for user in each.users}
        closely |= {ref for ref in followed if ref.kind in (RESOURCE.kind, SET_RESOURCE.kind)}
        followed |= dict.fromkeys(snapshot.expired)
        kinds = {ref.kind for ref in (*followed, *(hook.ref for hook in context.goals[0].hooks))}
        await caching.watch_for(self.resolver.control, destination, key, kinds, only=True)
        if drift.follow(self.states, resolved, followed, closely, new_kinds=new_kinds):
            self.queue.add(Work.DRIFT, key, after=_CACHE_LAG)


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
    shared = {each.ref for each in resources if each.rival}
    return some(
        each.message for each in plan.refused if each.code is RefusalCode.SHARED and each.ref in shared
    )


def _warnings(
    resolved: ResolvedApp,
    rendered: Rendered,
    plan: ExecutablePlan,
    resources: list[Compared],
    *,
    with_api_server: bool,
) -> Iterator[tuple[str, str]]:
    goal = plan.context.goals[0]
    if shared := [
        f"{each.ref} is part of {describe_instance(each.rival)}"
        for each in resources
        if each.rival and not each.synced
    ]:
        yield "SharedResourceWarning", some(shared)
    if goal.repeats:
        yield "RepeatedResourceWarning", some(goal.repeats)
    if excluded := [ref_of(manifest.body) for manifest in rendered.manifests if resolved.excludes(manifest)]:
        yield "ExcludedResourceWarning", f"argocd-cm excludes {some(excluded)}"
    unsupported = (
        *resolved.application.warnings,
        *resolved.project.warnings,
        *([_ROLES] if resolved.project.spec.get("roles") and not with_api_server else ()),
        *resolved.destination.cluster.warnings,
        *rendered.warnings,
        *goal.warnings,
    )
    if unsupported:
        yield "UnsupportedFieldWarning", "; ".join(unsupported[:10])
    if doubts := plan.context.decision.state.doubts:
        yield "SelectorWarning", "; ".join(doubts[:10])
    if awaits_decision(secret := resolved.resolver.control.secret_of(resolved.application)):
        yield "ClusterDeletionWarning", decision_needed(secret)


def _withheld(plan: ExecutablePlan) -> Iterator[tuple[str, str]]:
    if plan.withheld_data:
        yield data_loss.CONDITION, data_loss.question(plan)
    if plan.withheld:
        yield "WithheldResourceWarning", "; ".join(plan.closing_warnings[:10])
