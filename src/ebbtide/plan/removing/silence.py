"""A source that gives nothing may have failed, and is no order to delete what it used to give."""

from ebbtide.model.plan import RefusalCode
from ebbtide.model.refs import some
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.state import PlanningState


def guard_silence(state: PlanningState, goal: Goal, pruned: int) -> None:
    """Refuse a sync that prunes so many objects, if its source or one of several gave none."""
    app = goal.app
    if goal.deleting or goal.allow_empty or app.policy.comparing:
        return
    # An Application may have a source that is always empty, and must then still be able to apply the rest.
    prunes = pruned or (not app.policy.instance and (goal.prune or goal.options.on("ConfigGC")))
    if app.empty_sources and prunes:
        said = silence(app.empty_sources, is_application=bool(app.policy.instance))
        state.refuse(RefusalCode.EMPTY_SOURCE, goal, None, said)
    elif any(wanted.tracked for wanted in goal.objects.values()):
        return
    elif pruned:
        said = f"the source of {app} is empty, so all of its {pruned} objects would be pruned"
        state.refuse(RefusalCode.EMPTY_SOURCE, goal, None, f"{said}; if that is meant, pass --allow-empty")
    else:
        state.warnings.append(f"the source of {app} has no objects")


def silence(sources: tuple[str, ...], *, is_application: bool) -> str:
    remedy = "set allowEmpty, or sync by hand" if is_application else "pass --allow-empty"
    return (
        f"{some(sources)} {'is' if len(sources) == 1 else 'are'} empty, and pruning would take "
        f"whatever came from there; if that is meant, {remedy}"
    )
