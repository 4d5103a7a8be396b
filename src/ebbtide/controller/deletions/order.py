"""The order between Applications that are leaving. Pure.

Sets, apps of apps and retiring clusters only say who leaves. `deletion_order` says who waits for whom: by
steps, `depends-on`, renames, and last the app that holds the controller. The planner takes the result as
declared order, to which it adds a parent's waves and the needs that it infers.
"""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace

from ebbtide.argo.application import DEPENDS_ON, Application
from ebbtide.argo.clusters import is_retiring
from ebbtide.argo.sets.removal import DeletionStep, deletion_steps
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.options import deletion_options
from ebbtide.controller.deletions.pending import PendingDeletions, SetRemoval
from ebbtide.controller.deletions.self_removal import holds_the_controller
from ebbtide.controller.deletions.successors import Successors
from ebbtide.model.options import Options
from ebbtide.model.policy import Precedence
from ebbtide.model.refs import some

_RETIRING = "a retiring cluster"


@dataclass(frozen=True)
class Position:
    """Where one leaving Application stands. Those that it waits for dwindle, which alone is no change."""

    uid: str
    step: DeletionStep | None = field(default=None, compare=False)  # If its set has let it go.
    after: tuple[Precedence, ...] = field(default=(), compare=False)
    waiting: str = ""  # Why it may not begin yet. Its objects still go early where a need demands it.
    refusal: str = ""  # Why it may not go at all.
    successor: str = ""  # Why another may yet want its objects, so that none of them may go.
    group: str = (
        ""  # The same for apps that are refused together: those of one set, or of a retiring cluster.
    )
    whole: bool = False  # It begins only when the apps that need it have gone.
    last: bool = False  # It holds the controller itself.
    placed: bool = False  # It has a step.
    taken: bool = True  # By this replica. Another does not know which Applications are uncompared.
    begun: bool = False
    marks: tuple[str, ...] = field(
        default=(), compare=False
    )  # Who must be marked for deletion now, for its sake.


def deletion_order(
    control: ControlPlane,
    pending: PendingDeletions,
    marked: Mapping[str, Application],
    uncompared: Set[str] = frozenset(),
    earlier: Mapping[str, Position] | None = None,
    takes: Callable[[Application], bool] = lambda _: True,
) -> dict[str, Position]:
    """By key, the position of each Application that is `marked` for deletion or is pending.

    An app that had begun by the `earlier` order does not stop for a successor. With none, nor does any app.
    """
    leaving = dict(marked)
    for key in pending.children().union(*(each.leaving for each in pending.by_set.values())) - leaving.keys():
        if (application := control.applications.get(key)) and pending.is_pending(application):
            leaving[key] = application
    steps: dict[str, DeletionStep] = {}
    for removal in pending.by_set.values():
        steps |= _steps_of(
            control, removal, {k: leaving[k] for k in removal.leaving if _is_in(pending, leaving, k)}, leaving
        )
    successors, positions = Successors(control, pending, uncompared), {}
    for key, application in leaving.items():
        position = _position(control, pending, application, leaving, steps)
        position = replace(position, placed=key in steps, taken=takes(application))
        before = earlier.get(key) if earlier else None
        had_begun = earlier is None or (before and before.begun and before.uid == application.uid)
        if application.cascades and not (had_begun or position.refusal):
            position = replace(position, successor=successors.awaited_by(application))
        free = application.deleting and not (position.waiting or position.refusal or position.successor)
        positions[key] = replace(position, begun=True) if free and position.taken else position
    return positions


def _is_in(pending: PendingDeletions, leaving: Mapping[str, Application], key: str) -> bool:
    return key in leaving and pending.is_let_go(leaving[key])


def _steps_of(
    control: ControlPlane,
    removal: SetRemoval,
    owned: Mapping[str, Application],
    leaving: Set[str] | Mapping[str, Application],
) -> dict[str, DeletionStep]:
    own = next((each for each in owned.values() if holds_the_controller(control, each)), None)
    others = {key: each.obj for key, each in owned.items() if each is not own}
    gone = {key: obj for key, obj in {**removal.gone, **removal.leaving}.items() if key not in owned}
    steps = deletion_steps(removal.appset.strategy, others, gone)
    if own:
        steps[own.key] = _last_step(control, removal, own, set(leaving) - {own.key})
    return steps | {key: DeletionStep(held=why) for key, why in removal.held.items() if key in steps}


def _last_step(control: ControlPlane, removal: SetRemoval, own: Application, going: Set[str]) -> DeletionStep:
    """Nothing would finalize an Application that outlived the controller."""
    strategy, staying = removal.appset.strategy, sorted(control.applications.keys() - going - {own.key})
    held = "; ".join(strategy.deletion_problems)
    if staying and not _may_strand(control, own):
        held = (
            f"it holds the controller, which Application {some(staying)} still needs; "
            "delete that first, or set AllowStranding=true"
        )
    return DeletionStep(len(strategy.deletion_steps) + 1, tuple(sorted(going)), held, last=True)


def _position(
    control: ControlPlane,
    pending: PendingDeletions,
    application: Application,
    leaving: Mapping[str, Application],
    steps: Mapping[str, DeletionStep],
) -> Position:
    key, step, dependencies = (
        application.key,
        steps.get(application.key),
        control.applications.dependencies(application),
    )
    marks: tuple[str, ...] = (key,) if step and step.has_come and not application.deleting else ()
    if step and step.after and not step.last:
        # A dependency that has begun waits for this app, which so cannot also wait for its own step.
        awaiting = (each for each in dependencies if each in leaving and leaving[each].deleting)
        if any(steps.get(each, DeletionStep()).has_come for each in awaiting):
            step = replace(step, after=())
    waiting = step.reason(application.set_name) if step else ""
    # Neither a cycle nor its own parent can be waited for.
    exempt = {*dependencies, *pending.parents_of(key)}
    dependants = [
        other
        for other in (control.applications.dependants(key) if application.cascades else ())
        if other.key not in exempt and not steps.get(other.key, DeletionStep()).last
    ]
    if staying := [other.key for other in dependants if other.key not in leaving]:
        if not _may_strand(control, application):
            refusal = (
                f"Application {some(staying)} depends on it; delete that first, or set AllowStranding=true"
            )
            return Position(application.uid, step, _precedences(step, ()), refusal=refusal, marks=marks)
        dependants = [other for other in dependants if other.key in leaving]
    if application.deleting and not waiting:  # Their parent or set would come to them only after this one.
        marks += tuple(other.key for other in dependants if not other.deleting)
    keys = tuple(other.key for other in dependants)
    if keys and not waiting:
        waiting = f"waiting for Application {', '.join(keys)}, which depends on it, to go"
    group = _RETIRING if step and is_retiring(control.secret_of(application)) else application.set_key
    whole, last = (step.whole, step.last) if step else (False, False)
    return Position(
        application.uid,
        step,
        _precedences(step, keys),
        waiting,
        group=group,
        whole=whole,
        last=last,
        marks=marks,
    )


def _precedences(step: DeletionStep | None, dependants: tuple[str, ...]) -> tuple[Precedence, ...]:
    if step is None:
        return ()
    why = "it holds the controller" if step.last else f"it is in deletion step {step.step}"
    both = (Precedence(step.after, why), Precedence(dependants, f"it is named in {DEPENDS_ON}"))
    return tuple(each for each in both if each.apps)


def _may_strand(control: ControlPlane, application: Application) -> bool:
    return Options.parse(deletion_options(control, application)).on("AllowStranding")
