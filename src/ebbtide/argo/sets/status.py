"""A set's `status`, in the shape that other tools read. Pure."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.argo.application import RESOURCE, SKIP_RECONCILE, Application
from ebbtide.argo.sets.applicationset import CONFIRM_DELETION, ApplicationSet
from ebbtide.argo.sets.removal import (
    HOLDS_DATA,
    MOST_LISTED,
    UNCONFIRMED,
    DeletionStep,
    Losses,
    recorded_losses,
)
from ebbtide.argo.sets.rollout import Entry, Stage, current_step
from ebbtide.argo.status import filled
from ebbtide.model.objects import Obj, table, tables, text, texts
from ebbtide.model.refs import Ref, some

_LONGEST_MESSAGE = 4000
_MOST = 3
_QUESTION = "DeletionAwaitsConfirmation"
_ALARMS = ("ErrorOccurred", "InvalidRolloutConfig", _QUESTION, "ClusterDeletionPending")
_OF_GENERATION = ("ErrorOccurred", "ParametersGenerated", "ResourcesUpToDate")
_UP_TO_DATE = ("ApplicationSetUpToDate", "All applications have been generated successfully")


@dataclass
class Findings:
    """What one pass has learnt."""

    owned: Mapping[str, Obj]
    losses: Losses
    generated: bool = False  # False while the generators are running, or no longer matter.
    error: str = ""
    invalid: Sequence[str] = ()
    failures: list[str] = field(default_factory=list)
    warnings: Sequence[str] = ()
    entries: list[Entry] | None = None  # None to leave them as they are.
    rollout_held: str = ""
    steps: Mapping[str, DeletionStep] = field(default_factory=dict)
    awaiting_others: Set[str] = frozenset()  # Those of the leaving that only wait for another Application.
    remarks: Sequence[str] = ()
    questions: Sequence[str] = ()
    silent: Sequence[str] = ()  # The places of the generators that give nothing.
    holding_data: frozenset[str] = frozenset()  # Those of the unconfirmed that only their data holds back.
    claims: Sequence[Ref] = ()  # Those whose data the unconfirmed would take along.


class _Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str


def status_of(appset: ApplicationSet, found: Findings, now: str) -> Obj:
    """A field that is to go is None."""
    old = table(appset.obj, "status")
    entries = old.get("applicationStatus") if found.entries is None else [e.to_dict() for e in found.entries]
    conditions = [*_rollout(appset, found), *_deletion(appset, found)]
    if warnings := [*appset.strategy.warnings, *found.warnings]:
        conditions.append(
            _Condition("UnsupportedFieldWarning", True, "UnsupportedField", "; ".join(warnings))
        )
    standing: Sequence[str] = (
        () if found.entries is not None or not appset.strategy.rolling else ["RolloutProgressing"]
    )
    if found.generated or appset.problems:
        conditions += _generation(appset, found)
    else:
        standing = [*standing, *_OF_GENERATION]
        # Only the generators can say why the apps are lost, so an earlier question keeps its wording.
        held, asked = found.losses.unconfirmed, _QUESTION in texts(old, "conditions.type")
        if asked and held and held == recorded_losses(appset).unconfirmed:
            conditions = [each for each in conditions if each.type != _QUESTION]
            standing.append(_QUESTION)
    return {
        **_with_conditions(old, conditions, standing, now),
        "applicationStatus": (entries or None) if appset.strategy.rolling else None,
        "resources": [_resource(name, found.owned[name], found) for name in _listed(found)] or None,
        "resourcesCount": len(found.owned),
    }


def _listed(found: Findings) -> list[str]:
    """Lost Applications come first, since the status is what remembers them."""
    lost = found.losses.going | found.losses.unconfirmed
    return sorted(sorted(found.owned, key=lambda name: (name not in lost, name))[:MOST_LISTED])


def failed(appset: ApplicationSet, message: str, now: str) -> Obj:
    old = table(appset.obj, "status")
    standing = [text(each, "type") for each in tables(old, "conditions")]
    return old | _with_conditions(old, list(_error("ErrorOccurred", message)), standing, now)


def same(old: Obj, new: Obj) -> bool:
    """Older CRDs of Argo CD's drop `health` and `resourcesCount`, which follow from the rest anyway."""
    return all(old.get(key) == new.get(key) for key in ("conditions", "applicationStatus", "resources"))


def alarms(status: Obj) -> set[tuple[str, str]]:
    """The reason and message of each condition that calls for a person."""
    raised = (each for each in tables(status, "conditions") if each.get("status") == "True")
    return {(text(each, "reason"), text(each, "message")) for each in raised if each.get("type") in _ALARMS}


def _with_conditions(old: Obj, new: Sequence[_Condition], standing: Sequence[str], now: str) -> Obj:
    before = {text(each, "type"): each for each in tables(old, "conditions")}
    after = {kind: each for kind, each in before.items() if kind in standing}
    for kind, holds, reason, message in new:
        earlier = before.get(kind, {})
        since = earlier.get("lastTransitionTime") if earlier.get("status") == str(holds) else None
        after[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "lastTransitionTime": since or now,
        }
    return {"conditions": [after[kind] for kind in sorted(after)] or None, "health": _health(after)}


def _health(conditions: Mapping[str, Obj]) -> Obj:
    for state, kinds in (
        ("Degraded", _ALARMS),
        ("Progressing", ("DeletionInProgress", "RolloutProgressing")),
        ("Healthy", ("ResourcesUpToDate",)),
    ):
        for kind in kinds:
            if text(conditions.get(kind), "status") == "True":
                return {"status": state, "message": text(conditions[kind], "message")}
    return {"status": "Progressing", "message": "its generators have yet to answer"}


def _generation(appset: ApplicationSet, found: Findings) -> Iterator[_Condition]:
    strategy = appset.strategy
    if stop := "; ".join(appset.problems) or found.error:
        reason = "ApplicationValidationError" if appset.problems else "ApplicationGenerationFromParamsError"
        yield from _error(reason, f"nothing is changed: {stop}")
        yield _Condition("ParametersGenerated", False, "ErrorOccurred", stop)
        return
    yield _Condition(
        "ParametersGenerated",
        True,
        "ParametersGenerated",
        "Successfully generated parameters for all Applications",
    )
    if found.failures:
        yield from _error("UpdateApplicationError", _joined(found.failures))
    elif found.invalid:
        yield from _error("ApplicationValidationError", _joined(found.invalid))
    elif faults := [*strategy.rollout_problems, *strategy.deletion_problems]:
        yield from _error("InvalidRolloutConfig", _joined(faults))
    else:
        yield _Condition("ErrorOccurred", False, *_UP_TO_DATE)
        yield _Condition("ResourcesUpToDate", True, *_UP_TO_DATE)


def _error(reason: str, message: str) -> Iterator[_Condition]:
    yield _Condition("ErrorOccurred", True, reason, message)
    yield _Condition("ResourcesUpToDate", False, "ErrorOccurred", message)


def _rollout(appset: ApplicationSet, found: Findings) -> Iterator[_Condition]:
    strategy, entries = appset.strategy, found.entries or []
    faults = [*strategy.rollout_problems, *strategy.deletion_problems]
    if strays := [entry.name for entry in entries if entry.step < 0 and not faults]:
        said = f"Application {some(strays)} is in no step, so it is never synced"
        yield _Condition("UnmatchedApplicationWarning", True, "NoStep", said)
    if faults:
        yield _Condition("InvalidRolloutConfig", True, "InvalidRolloutConfig", _joined(faults))
    if step := current_step(entries):
        behind = [
            f"{e.name}: {e.message}" for e in entries if e.step == step and e.stage is not Stage.HEALTHY
        ]
        said = f"ApplicationSet is performing rollout of step {step}; {found.rollout_held or _joined(behind)}"
        yield _Condition("RolloutProgressing", True, "ApplicationSetModified", said)
    elif found.entries is not None:
        yield _Condition(
            "RolloutProgressing",
            False,
            "ApplicationSetRolloutComplete",
            "ApplicationSet Rollout has completed",
        )


def _deletion(appset: ApplicationSet, found: Findings) -> Iterator[_Condition]:
    if said := [*filter(None, [_teardown(appset, found)]), *found.remarks]:
        yield _Condition("DeletionInProgress", True, "ApplicationsLeaving", _joined(said))
    if held := found.losses.unconfirmed:
        cause = f"Nothing comes of {some(found.silent)}. " if found.silent else ""
        if found.claims:
            cause += f"Deleting them would destroy the data of {some(found.claims, 20)}. "
        question = (
            f"{len(held)} of its {len(found.owned)} Applications are no longer generated: "
            f"{some(sorted(held))}. {cause}"
            f"If that is meant, run `ebbtide appset confirm-deletion {appset.key}`, "
            f"or list them in the annotation {CONFIRM_DELETION}"
        )
        yield _Condition(
            _QUESTION, True, "DataLoss" if held == found.holding_data else "MassDeletion", question
        )
    if found.questions:
        yield _Condition("ClusterDeletionPending", True, "ClusterSecretDeleted", _joined(found.questions))


def _teardown(appset: ApplicationSet, found: Findings) -> str:
    """The current step, and what holds it up."""
    if not found.steps:
        return ""
    going = {name: each for name, each in found.steps.items() if each.has_come} or found.steps
    step, steps = min(each.step for each in going.values()), len(appset.strategy.deletion_steps)
    where = (
        f"step {step} of {steps}" if 0 < step <= steps else "apps in no step" if steps and not step else ""
    )
    reasons = {
        name: going[name].reason(appset.name) or _blocker(found.owned.get(name, {})) for name in sorted(going)
    }
    # An app that only waits for another is not the cause, and one that has said nothing is getting on.
    causes = [(name, why) for name, why in reasons.items() if why and name not in found.awaiting_others]
    causes = causes or [(name, why) for name, why in reasons.items() if why]
    blockers = _joined([f"Application {name}: {why}" for name, why in causes]) or f"deleting {some(reasons)}"
    return "; ".join(filter(None, (where, f"{len(found.steps)} to go", blockers)))


def _blocker(obj: Obj) -> str:
    application = Application(obj, "")
    if application.skips_reconcile and not application.managed and application.holds_up_deletion:
        return f"nothing finalizes it while it has the annotation {SKIP_RECONCILE}; remove that"
    if application.deleting and not application.holds_up_deletion and application.finalizers:
        return f"it waits for another controller's finalizer {some(application.finalizers)}"
    return application.deletion_message


def _resource(name: str, application: Obj, found: Findings) -> Obj:
    losses = found.losses
    entry = {
        "group": RESOURCE.kind.group,
        "version": RESOURCE.version,
        "kind": RESOURCE.kind.name,
        "namespace": text(application, "metadata.namespace"),
        "name": name,
        "status": text(application, "status.sync.status"),
        "health": {
            "status": text(application, "status.health.status"),
            "message": HOLDS_DATA
            if name in found.holding_data
            else UNCONFIRMED * (name in losses.unconfirmed),
        },
        "requiresPruning": name in losses.going,
        "requiresDeletionConfirmation": name in losses.unconfirmed,
    }
    return dict(filled(entry))


def _joined(messages: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(messages))
    return "; ".join(distinct[:_MOST]) + (
        f"; and {len(distinct) - _MOST} more" if len(distinct) > _MOST else ""
    )
