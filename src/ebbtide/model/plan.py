"""A plan: the steps of an operation, their order, and what it leaves alone."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref


class Action(StrEnum):
    APPLY = "apply"
    AWAIT_READY = "await ready"
    AWAIT_KIND = "await kind"
    AWAIT_PODS = "await pods"  # Ends when a workload's Pods exist, ready or not.
    DELETE = "delete"  # Ends when the object itself has gone.
    AWAIT_GONE = "await gone"
    SETTLE = "settle"  # Leaves a controller running for some seconds.
    STOP = "stop"
    START = "start"
    RELEASE = "release"
    DISOWN = "disown"  # The object stays, and is no longer the app's.
    BARRIER = "barrier"
    CHECKPOINT = "checkpoint"

    @property
    def writes(self) -> bool:
        return self in (Action.APPLY, Action.DELETE, Action.STOP, Action.START, Action.RELEASE, Action.DISOWN)


class Wait(NamedTuple):
    """A step that must finish first, and why."""

    step: str
    rule: str
    reason: str


class Difference(NamedTuple):
    """One field that an apply changes. Values are JSON text, None where absent, and masked if secret."""

    path: str
    old: str | None
    new: str | None


class Leftover(NamedTuple):
    """A live field that the manifest does not set, and that the server will not have beside its change."""

    path: tuple[str | int, ...]
    value: Any


@dataclass(slots=True)
class Work:
    """What the engine needs to carry a step out. It may hold Secrets, so it is never shown."""

    body: Obj | None = None  # To apply or patch with.
    live: Obj | None = None  # The object as the plan saw it.
    manager: str = ""
    adopt: frozenset[str] = frozenset()  # Field managers to take over first.
    put: Obj | None = None  # A whole-object update to try first.
    client_side: bool = False  # No server-side apply is tried.
    last_applied: str = ""  # The value that a server-side apply gives kubectl's annotation, if any.
    string_keys: tuple[str, ...] = ()  # Those of a Secret's keys that its manifest gave as `stringData`.
    leftovers: tuple[Leftover, ...] = ()  # To remove as well.
    replicas: int | None = None  # To create the object with, though its manifest has none.
    strict: bool = True
    hook: bool = False
    afresh: bool = False  # Delete the hook's previous run first.
    restores: bool = False  # Brings back something that this operation took away.
    gates: bool = False  # A later step waits for this one.
    reports: bool = False  # Some workload can be expected to give the object a status.
    lingers: bool = False  # A controller will be at work on it, and may give it children meanwhile.
    propagation: str = "Background"
    owners: tuple[tuple[Ref, str], ...] = ()  # The object's owners, with their UIDs.
    releases: tuple[str, ...] = ()  # Finalizers whose work is done by the time that it is deleted.
    phase: str = ""  # A hook's phase, or the one that a checkpoint ends.
    run_key: str = ""  # Under which the record notes this run of a hook, or of a Job with a TTL.
    digest: str = ""  # Of such a Job's manifest.
    finished: bool = False  # A hook that had already succeeded when the plan was made.
    strands: str = ""  # What is leaving, and the object could not be finalized without.
    hint: str = ""  # What to tell the user if the step fails or stalls.


@dataclass(frozen=True, slots=True)
class Step:
    id: str
    action: Action
    app: str
    ref: Ref | None = None
    why: str = ""
    verb: str = ""  # What to call an apply: create, update or run.
    after: tuple[Wait, ...] = ()
    stage: int = 0  # The length of the longest chain of steps before it. For display only.
    uid: str = ""
    diff: tuple[Difference, ...] = ()
    incidental: bool = False  # Kubernetes would do this anyway, once an earlier step is done.
    recheck: bool = False  # A gate: the plan is made again from live state just before it.
    refusal: str = ""  # The step cannot work, and fails with this.
    seconds: int = 0  # How long it settles, or waits for a controller to begin deleting the object.
    work: Work = field(default_factory=Work, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.verb or self.action} {self.ref}" if self.ref else self.why


class Note(NamedTuple):
    """Something said about one object."""

    ref: Ref
    reason: str


class RefusalCode(StrEnum):
    """Users' programs read these values (docs/reference/python-api.md), so they never change."""

    SHARED = "shared"  # Another app has the object, and TakeOver=true would take it.
    SHARING_FORBIDDEN = "sharing-forbidden"  # Likewise, under FailOnSharedResource=true.
    NOT_PERMITTED = "not-permitted"
    UNREADABLE = "unreadable"
    MISSING = "missing"
    EMPTY_SOURCE = "empty-source"
    IN_USE = "in-use"
    STRANDING = "stranding"
    DATA_LOSS = "data-loss"
    CANNOT_RECREATE = "cannot-recreate"
    CANNOT_DELETE = "cannot-delete"


class Refusal(NamedTuple):
    """One reason why a plan does not run. `app` is spelt as in `Step.app`."""

    code: RefusalCode
    message: str
    ref: Ref | None = None
    app: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    apps: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    unchanged: int = 0
    kept: tuple[Note, ...] = ()
    withheld: tuple[Note, ...] = ()  # The kept objects that were asked to go, and so call for a warning.
    swept: tuple[Note, ...] = ()  # What goes with its Namespace or CRD, with no step of its own.
    to_confirm: tuple[Note, ...] = ()  # Marked Prune=confirm or Delete=confirm.
    data_loss: tuple[Note, ...] = ()  # The claims whose data the plan destroys.
    withheld_data: tuple[Note, ...] = ()  # The objects whose data a confirmed prune would destroy.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    refused: tuple[Refusal, ...] = ()  # A plan that has any does not run.

    @property
    def refusals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.message for each in self.refused))

    @property
    def has_changes(self) -> bool:
        return any(step.action.writes or step.action is Action.AWAIT_GONE for step in self.steps)

    @property
    def deletions(self) -> tuple[Ref, ...]:
        """What the plan deletes by its own choice. The rest descends from these, or is a spent hook."""
        chosen = (
            step
            for step in self.steps
            if step.action is Action.DELETE and not (step.incidental or step.work.hook)
        )
        return tuple(dict.fromkeys(step.ref for step in chosen if step.ref))

    @property
    def closing_warnings(self) -> tuple[str, ...]:
        return tuple(f"{ref} stays: {reason}" for ref, reason in self.withheld)

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON values, with nothing secret in it."""
        return {
            "apps": list(self.apps),
            "dataLoss": _notes_to_dicts(self.data_loss),
            "steps": [_step_to_dict(step) for step in self.steps],
            "unchanged": self.unchanged,
            "kept": _notes_to_dicts(self.kept),
            "withheld": _notes_to_dicts(self.withheld),
            "withheldData": _notes_to_dicts(self.withheld_data),
            "swept": _notes_to_dicts(self.swept),
            "toConfirm": _notes_to_dicts(self.to_confirm),
            "notes": list(self.notes),
            "warnings": [*self.warnings, *self.closing_warnings],
            "refusals": list(self.refusals),
            "refused": [
                {"code": code.value, "message": message, "object": ref and ref.to_dict(), "app": app}
                for code, message, ref, app in self.refused
            ],
        }


def _step_to_dict(step: Step) -> dict[str, Any]:
    return {
        "id": step.id,
        "action": step.action.value,
        "verb": step.verb or step.action.value,
        "app": step.app,
        "object": step.ref.to_dict() if step.ref else None,
        "why": step.why,
        "stage": step.stage,
        "after": [wait._asdict() for wait in step.after],
        "diff": [difference._asdict() for difference in step.diff],
        "uid": step.uid,
        "incidental": step.incidental,
        "recheck": step.recheck,
        "refusal": step.refusal,
        "seconds": step.seconds,
    }


def _notes_to_dicts(notes: tuple[Note, ...]) -> list[dict[str, Any]]:
    return [{"object": note.ref.to_dict(), "reason": note.reason} for note in notes]
