"""Asking for, and acting on, the confirmation of a prune that would destroy data. Pure."""

from collections.abc import Iterable

from ebbtide.argo.application import AUTOMATED_RETRY, DELETION_APPROVED, Application
from ebbtide.argo.status import one_or_many
from ebbtide.argo.values import moment
from ebbtide.controller.refreshes.status import LONGEST_MESSAGE, Comparison
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.model.objects import Obj, annotation, table, tables, text
from ebbtide.model.refs import Ref, some
from ebbtide.plan.removing.data import way_to_confirm

CONDITION = "DataLossWarning"
CONFIRMED = "Confirmed data loss"  # The name of an entry in an operation's `info`.
_USER = "ebbtide-controller"


def question(plan: ExecutablePlan) -> str:
    """The condition's message. Its time changes with it, so a confirmation covers only what it named."""
    claims = some((f"{claim} ({where})" for claim, where in plan.withheld_data), 20)
    said = f"pruning is withheld, since it would destroy the data of {claims}"
    return f"{said}; {way_to_confirm(plan.context.goals[0])}"[:LONGEST_MESSAGE]


def confirming(claims: Iterable[Ref]) -> Obj:
    """The `info` entry by which an operation may destroy the data of these claims."""
    return {"name": CONFIRMED, "value": " ".join(sorted({claim.key for claim in claims}))}


def confirmed_in(operation: Obj) -> frozenset[str]:
    entries = (each for each in tables(operation, "info") if each.get("name") == CONFIRMED)
    return frozenset(key for each in entries for key in text(each, "value").split())


def release(application: Application, comparison: Comparison) -> Obj | None:
    """The operation that prunes what was withheld, if that has been confirmed since it was asked."""
    asked = dict(comparison.conditions).get(CONDITION)
    if not asked or not any(
        (each.get("type"), each.get("message")) == (CONDITION, asked)
        and application.deletion_approved_since(text(each, "lastTransitionTime"))
        for each in tables(application.obj, "status.conditions")
    ):
        return None
    info, last = [confirming(comparison.withheld_data)], table(application.obj, "status.operationState")
    # One confirmation earns one operation, so one that fails is not started again and again.
    finished, approved = (
        moment(text(last, "finishedAt")),
        moment(annotation(application.obj, DELETION_APPROVED)),
    )
    if tables(last, "operation.info") == info and finished and approved and approved <= finished:
        return None
    sync = {
        **one_or_many(application, "revision", comparison.revisions),
        "prune": True,
        "syncOptions": application.automated_options if application.policy else application.sync_options,
        "resources": [{k: v for k, v in ref.to_dict().items() if v} for ref in comparison.withheld],
    }
    sync = {key: value for key, value in sync.items() if value}
    return {"initiatedBy": {"username": _USER}, "info": info, "retry": AUTOMATED_RETRY, "sync": sync}
