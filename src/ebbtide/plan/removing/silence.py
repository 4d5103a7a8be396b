"""A source that gives nothing may have failed, and is no order to delete what it used to give."""

from ebbtide.model.refs import some
from ebbtide.plan.goals.goal import Goal


def refusal_of_silence(goal: Goal, doomed: int) -> str:
    """Why a sync that would prune so many objects may not go on, if one of its sources gave none."""
    app = goal.app
    if not app.empty_sources or goal.deleting or goal.allow_empty or app.terms.comparing:
        return ""
    # An Application may have a source that is always empty, and must then still be able to apply the rest.
    prunes = not app.terms.instance and (goal.prune or goal.options.on("ConfigGC"))
    return silence(app.empty_sources, is_application=bool(app.terms.instance)) if doomed or prunes else ""


def silence(sources: tuple[str, ...], *, is_application: bool) -> str:
    remedy = "set allowEmpty, or sync by hand" if is_application else "pass --allow-empty"
    return (
        f"{some(sources)} {'is' if len(sources) == 1 else 'are'} empty, and pruning would take "
        f"whatever came from there; if that is meant, {remedy}"
    )
