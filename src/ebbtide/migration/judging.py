"""The verdict on an Application or a set, from its comparison. Pure."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from ebbtide.argo.application import SKIP_RECONCILE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.refreshes.policy import automate
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.sets.states import Generation
from ebbtide.controller.sets.writing import Changes
from ebbtide.engine.planning import Context, ExecutablePlan
from ebbtide.migration.verdicts import Verdict
from ebbtide.model.objects import text
from ebbtide.model.refs import some
from ebbtide.plan.changing.changes import Verb

APPLICATION, SET = "Application", "ApplicationSet"

_OR_LEAVE = "or leave it with Argo CD, and move the others with --app"


def context_of(comparison: Comparison) -> Context | None:
    """What its plan was made from. A comparison that failed has none."""
    return comparison.plan.context if isinstance(comparison.plan, ExecutablePlan) else None


def judge_application(
    application: Application,
    appset: ApplicationSet | None,
    comparison: Comparison,
    now: datetime,
    *,
    has_repo_server: bool,
) -> Verdict:
    key, plan = application.key, comparison.plan
    if comparison.resources is None or plan is None:
        reason = "; ".join(message for _, message in comparison.conditions)
        return Verdict(APPLICATION, key, reason=reason, remedy=_remedy(application, has_repo_server))
    if application.deleting:
        going = [each.ref for each in comparison.resources if each.live and application.cascades]
        return Verdict(
            APPLICATION, key, [f"delete {ref}" for ref in going], bool(going), note="it is being deleted"
        )
    changes = list(_changes(comparison))
    if changes and plan.refusals:
        reason = f"its sync would be refused: {'; '.join(plan.refusals)}"
        return Verdict(
            APPLICATION, key, changes, reason=reason, remedy=f"do as the refusal says, {_OR_LEAVE}"
        )
    if application.obj.get("operation"):
        return Verdict(
            APPLICATION, key, changes, bool(changes), note="a sync is under way, and `in` waits for it"
        )
    rolled_out = appset and appset.strategy.rolling and application.policy  # Its set asks for its syncs.
    at_once = bool(changes) and bool(rolled_out or automate(application, comparison, now).operation)
    return Verdict(APPLICATION, key, changes, at_once)


def _changes(comparison: Comparison) -> Iterator[str]:
    planned = context.decision.state.changes if (context := context_of(comparison)) else {}
    for each in comparison.resources or ():
        if each.synced:
            continue
        change = planned.get(each.ref)
        if each.extra or change is None:
            yield f"prune {each.ref}"
        elif change.verb is Verb.UPDATE and change.diff:
            yield f"update {each.ref}: {some((difference.path for difference in change.diff), 5)}"
        else:
            yield f"{'update' if change.verb is Verb.KEEP else change.verb.name.lower()} {each.ref}"


def _remedy(application: Application, has_repo_server: bool) -> str:
    if text(application.obj, "status.sync.status") not in ("Synced", "OutOfSync"):
        return f"Argo CD cannot compare it either: mend it, or pause it with {SKIP_RECONCILE}=true"
    return _mend(has_repo_server)


def _mend(has_repo_server: bool) -> str:
    rendering = "" if has_repo_server else "if only Argo CD can read its source, add --repo-server; else "
    return f"{rendering}change what the reason names, {_OR_LEAVE}"


def judge_set(
    appset: ApplicationSet,
    owned: Mapping[str, Application],
    generation: Generation,
    changes: Changes,
    *,
    has_repo_server: bool,
) -> Verdict:
    if reason := generation.error or some(generation.skipped.values(), 3):
        return Verdict(SET, appset.key, reason=reason, remedy=_mend(has_repo_server))
    if appset.dry_run:
        return Verdict(SET, appset.key)
    deeds = {"create": changes.new, "update": changes.outdated, "delete": lost(appset, owned, generation)}
    if appset.deleting:
        deeds = {"delete": deeds["delete"]}
    listed = [f"{verb} Application {name}" for verb, names in deeds.items() for name in names]
    return Verdict(SET, appset.key, listed, bool(listed), note="it is being deleted" * appset.deleting)


def lost(appset: ApplicationSet, owned: Mapping[str, Application], generation: Generation) -> list[str]:
    """The Applications that a controller with no guards would delete."""
    if appset.deleting:
        return [] if appset.keeps_its_applications else sorted(owned)
    if not (appset.may_delete and generation.is_sound):
        return []
    return sorted(owned.keys() - generation.wanted.keys() - generation.skipped.keys())
