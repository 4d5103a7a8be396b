"""The order that Argo CD, its ApplicationSets and Helm use, and whether it meets a demand."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ebbtide.explain.lint.bundles import Bundle, Member, Tool
from ebbtide.explain.lint.findings import Rule, Severity
from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_HOOK
from ebbtide.model.objects import annotation
from ebbtide.plan.goals.hooks import DELETE_PHASES, SUCCEEDED, Phase

NO_WAVES = "No waves can help"

# Argo CD 3.4 drops an Application from its cache once it has asked for the deletion, and takes it for gone.
_HEAD_START = "goes on some ten seconds after it has deleted an Application, whether or not that has gone"


class Way(Enum):
    UP = auto()  # The target is applied no later than the subject.
    DOWN = auto()  # The subject is deleted no later than the target.


@dataclass(frozen=True, slots=True)
class Demand:
    """What a need asks of the order. With no severity it is never reported, but a fix keeps it met."""

    rule: Rule
    severity: Severity | None
    way: Way
    subject: Member
    target: Member
    why: str = ""
    outcome: str = ""
    strict: bool = False  # Together will not do: the one must have finished before the other begins.
    cause: Member | None = None  # Demands with one subject and one cause make one finding.
    wanted: bool = False  # Though it is never reported, a fix meets it where that costs nothing else.


class Gap(NamedTuple):
    """The wave of `high` must exceed that of `low` by at least `size`."""

    high: Member
    low: Member
    size: int


class Verdict(NamedTuple):
    met: bool
    gap: Gap | None = None  # Set where waves decide the order.
    order: str = ""  # What the tool does instead.
    remedy: str = ""
    close: bool = False  # The subject has a head start, which is enough if its clean-up is quick.


MET = Verdict(True)


def judge(demand: Demand) -> Verdict:
    pair = meeting(demand.subject, demand.target)
    if pair is None:
        return MET
    return _up(demand, *pair) if demand.way is Way.UP else _down(demand, *pair)


def meeting(one: Member, other: Member) -> tuple[Member, Member] | None:
    """The two themselves, or the Applications and sets that stand for them in the one bundle with both."""
    return next(((a, b) for a, b in zip(one.lineage, other.lineage, strict=False) if a is not b), None)


def phase_of(member: Member, beside: Member | None = None) -> Phase:
    """The phase that first applies the member. A hook of several is taken in that of `beside`, if it can."""
    if member.hook is None:
        return Phase.SYNC
    if beside and phase_of(beside) in member.hook.phases:
        return phase_of(beside)
    first = min(member.hook.phases)
    installs = "pre-install" in annotation(member.body, HELM_HOOK).lower()
    if member.bundle.tool is Tool.HELM and first is Phase.PRE_SYNC and not installs:
        return Phase.POST_SYNC  # Helm's pre-upgrade hooks find the first release in place.
    return first


def is_transient(member: Member) -> bool:
    """Whether the member is a hook that does not exist while its app's objects are deleted."""
    hook = member.hook
    return hook is not None and (SUCCEEDED in hook.policies or hook.phases <= DELETE_PHASES)


def stays(member: Member, within: Bundle) -> str:
    """Why deleting the bundle leaves this object, however deep in it. Empty if it goes."""
    for each in reversed(member.lineage):
        if each.keep:
            return f"{each} is marked {each.keep}"
        if each.ref.kind == kinds.CRD and not each.is_templated_crd:
            return "CRDs are never deleted"
        if each.hook and each.bundle.tool is Tool.HELM:
            return "Helm leaves hooks behind"
        if each.bundle is within:
            break
        if not each.bundle.cascades:
            why = "keeps its Applications" if each.bundle.tool is Tool.SET else "has no resources finalizer"
            return f"{each.bundle.owner} {why}"
    return ""


def _up(demand: Demand, subject: Member, target: Member) -> Verdict:
    bundle = subject.bundle
    if bundle.tool is Tool.SET:
        if subject.step is None or target.step is None or subject.step - target.step >= demand.strict:
            return MET
        order = f"{bundle.owner} syncs {subject} in step {subject.step}, and {target} in {target.step}"
        return Verdict(False, None, order, f"{NO_WAVES}: put {target} in an earlier step")
    phase, target_phase = phase_of(subject), phase_of(target, subject)
    if target_phase < phase or (target.ref.kind == kinds.CRD and _comes_from_crds_folder(target)):
        return MET
    if target_phase > phase:
        order = f"{bundle.tool} applies {subject} {_during(subject, phase)}, before {target} exists"
        return Verdict(False, None, order, f"{NO_WAVES}: make both hooks of one phase, or neither")
    if bundle.tool is Tool.HELM:
        return _helm_up(demand, subject, target)
    if phase in DELETE_PHASES:  # Delete hooks are all created at once.
        return MET
    gap = Gap(subject, target, demand.strict)
    return _by_waves(gap, f"Argo CD applies {_in_waves(demand, subject, target)}")


def _comes_from_crds_folder(crd: Member) -> bool:
    return crd.bundle.tool is Tool.HELM and not crd.is_templated_crd


def _during(member: Member, phase: Phase) -> str:
    return f"as a {phase.title} hook" if member.hook else "with the ordinary objects"


def _helm_up(demand: Demand, subject: Member, target: Member) -> Verdict:
    """Hooks run one by one, by weight and then name. All else is sent without waiting in between."""
    if subject.hook and target.hook:
        if (target.wave, target.ref.name) <= (subject.wave, subject.ref.name):
            return MET
        order = f"Helm runs hooks by weight and then by name, so {subject} comes first"
        return Verdict(False, None, order, f"Give {target} a lower helm.sh/hook-weight")
    if not demand.strict:
        return MET
    remedy = f"Make {subject} a post-install hook and pass --wait, or move it to a release of its own"
    return Verdict(False, None, "Helm sends both without waiting in between", remedy)


def _down(demand: Demand, subject: Member, target: Member) -> Verdict:
    bundle = subject.bundle
    if is_transient(demand.subject) or is_transient(demand.target) or stays(demand.target, bundle):
        return MET
    if why := stays(demand.subject, bundle):
        remedy = f"{NO_WAVES}: keep both, or let both go"
        return Verdict(
            False, None, f"{demand.target} is deleted while {demand.subject} stays, as {why}", remedy
        )
    if bundle.tool is Tool.SET:
        return _set_down(demand, subject, target)
    if bundle.tool is Tool.HELM:
        order = "Helm deletes both without waiting in between"
        remedy = "Use two releases, a pre-delete hook, or ebbtide teardown --helm"
        return Verdict(False, None, order, remedy) if demand.strict else MET
    if demand.strict and (unawaited := _unawaited_set(demand.subject, bundle)):
        assert unawaited.child is not None
        close = unawaited.child.reverse
        how = f"and {_HEAD_START}" if close else "so nothing waits for its Applications"
        remedy = f"{NO_WAVES}: take /background off the resources finalizer of {unawaited.bundle.owner}"
        verdict = Verdict(False, None, f"{unawaited} is deleted in the background, {how}", remedy, close)
        if not close or subject.wave > target.wave:
            return verdict
    return _by_waves(
        Gap(subject, target, demand.strict), f"Argo CD deletes {_in_waves(demand, subject, target)}"
    )


def _unawaited_set(member: Member, within: Bundle) -> Member | None:
    """Only foreground deletion waits for what a set made."""
    for each in reversed(member.lineage[:-1]):
        made, parent = each.child, each.bundle
        if made and made.tool is Tool.SET and parent.owner and not parent.foreground:
            return each
        if parent is within:
            break
    return None


def _set_down(demand: Demand, subject: Member, target: Member) -> Verdict:
    bundle = subject.bundle
    assert bundle.owner is not None
    if not bundle.cascades:
        return MET
    remedy = (
        f"{NO_WAVES}: make them in two sets, and give that of {subject} the higher wave in a parent "
        "Application; or use ebbtide teardown"
    )
    if not bundle.reverse or bundle.owner.bundle.foreground:
        order = f"{bundle.owner} deletes {subject} and {target} at once"
        if bundle.reverse:
            parent = bundle.owner.bundle.owner
            order += f", as {parent} deletes it in the foreground, which bypasses deletionOrder"
        return Verdict(False, None, order, remedy) if demand.strict else MET
    # Applications of no step go last. Those of one step go one by one, in an order not to be relied on.
    first, then = (-1 if each.step is None else each.step for each in (subject, target))
    if not demand.strict and (first > then or first == then == -1):
        return MET
    if first > then:
        return Verdict(
            False, None, f"{bundle.owner} deletes {subject} first, but {_HEAD_START}", remedy, True
        )
    if not demand.strict:
        remedy = f"{NO_WAVES}: put {subject} in a later step than {target}"
    how = "in the same step as" if first == then else "after"
    return Verdict(False, None, f"{bundle.owner} deletes {subject} {how} {target}", remedy)


def _by_waves(gap: Gap, order: str) -> Verdict:
    if gap.high.wave - gap.low.wave >= gap.size:
        return Verdict(True, gap)
    wave = "a higher sync wave than" if gap.size else "a sync wave no lower than that of"
    return Verdict(False, gap, order, f"Give {gap.high} {wave} {gap.low}")


def _in_waves(demand: Demand, subject: Member, target: Member) -> str:
    if subject.wave != target.wave:
        return f"{subject} in wave {subject.wave}, and {target} in wave {target.wave}"
    both = "both" if (subject, target) == (demand.subject, demand.target) else f"{subject} and {target}"
    return f"{both} at once, in wave {subject.wave}"
