"""A deletion that `ebbtide protect` has refused, as its Event tells."""

from collections.abc import Iterator

from ebbtide.explain.why.answer import Cause, Certainty, Finding
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import give_up, kubectl, mend
from ebbtide.model import kinds
from ebbtide.model.objects import annotation, terminating, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.resources import EVENTS
from ebbtide.plan.holding.holds import PROTECT, setting_of
from ebbtide.protect.events import NAME, Report, State, latest_reports
from ebbtide.protect.registration import MODE

_REGISTRATION = kinds.VALIDATING_WEBHOOKS.ref("", NAME)


def holding(case: Case, ref: Ref) -> Iterator[Finding]:
    if not (report := report_on(case, ref)):
        return
    holder = report.holder
    regardless = give_up(
        "Let what is held go regardless, and delete it again",
        kubectl("annotate", ref, f"{PROTECT}=false", "--overwrite"),
        risk=f"{holder} loses what it needs, and its own deletion may then hang or leak",
    )
    yield Finding(
        (ref,),
        Cause.HELD,
        "ebbtide protect holds its deletion",
        _awaited(case, holder),
        Certainty.CERTAIN if _REGISTRATION in case.objects else Certainty.LIKELY,
        evidence=(report.message,),
        remedies=(regardless,),
    )


def report_on(case: Case, ref: Ref) -> Report | None:
    """The refusal of the object's deletion, if that stands. An Event outlasts what it tells of."""
    obj = case.objects[ref]
    if terminating(obj) or setting_of(obj) == "false" or not _may_be_enforced(case):
        return None
    # Nothing can be created in a Namespace that is being deleted, so there the Events go to `default`.
    places = (ref.namespace, "default") if _in_leaving_namespace(case, ref) else (ref.namespace or "default",)
    report = _reports(case, places).get(uid_of(obj))
    return report if report and report.state is State.HELD and not case.lacks(report.holder) else None


def _awaited(case: Case, holder: Ref) -> tuple[Finding, ...]:
    if not (obj := case.get(holder)):
        says = "it needs the above, and could not be read"
        return (Finding((holder,), Cause.UNKNOWN, says, certainty=Certainty.UNSURE),)
    if terminating(obj) or _in_leaving_namespace(case, holder) or report_on(case, holder):
        return case.follow([holder])
    remedy = give_up(
        f"If {holder} is meant to go too, delete it first",
        kubectl("delete", holder),
        risk="whatever it stands for is deleted with it",
    )
    if holder.kind == kinds.POD:
        remedy = mend(f"Replace {holder} with a Pod that does not use what is held")
    return (
        Finding(
            (holder,), Cause.IN_USE, "it needs what is held, and is not being deleted", remedies=(remedy,)
        ),
    )


@once
def _may_be_enforced(case: Case) -> bool:
    """Whoever may not read the registration may still read the Events of their own namespace."""
    if case.read(_REGISTRATION.kind, whole=True):
        return annotation(case.objects.get(_REGISTRATION, {}), MODE) == "enforce"
    return any(reading.kind == _REGISTRATION.kind for reading in case.unread)


@once
def _reports(case: Case, namespaces: tuple[str, ...]) -> dict[str, Report]:
    for namespace in namespaces:
        case.read(EVENTS.kind, namespace=namespace, whole=True)
    return latest_reports(case.objects[ref] for each in namespaces for ref in case.of(EVENTS.kind, each))


def _in_leaving_namespace(case: Case, ref: Ref) -> bool:
    return bool(ref.namespace) and terminating(case.get(kinds.NAMESPACE.ref("", ref.namespace)))
