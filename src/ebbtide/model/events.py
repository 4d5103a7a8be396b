"""What a running operation reports. The engine never prints."""

from dataclasses import dataclass
from enum import StrEnum

from ebbtide.model.plan import Plan, Step

NO_STATUS = "no status"  # The outcome of waiting for an object that never reported on its health.


class WaitCode(StrEnum):
    """What a step waits for. Users' programs read these values, so they never change."""

    OPERATION = "operation"  # Another operation on the same app.
    STATUS = "status"  # The first report of the object's controller.
    HEALTH = "health"
    KIND = "kind"
    OWNER = "owner"
    DELETION = "deletion"
    SETTLING = "settling"  # A controller's time to clean up after objects that have gone.
    RETRY = "retry"  # The API server has refused the write for now.


@dataclass(frozen=True, slots=True)
class Planned:
    """This is now the plan being run. Steps that earlier plans finished stay finished."""

    plan: Plan


@dataclass(frozen=True, slots=True)
class Started:
    step: Step


@dataclass(frozen=True, slots=True)
class Waiting:
    """A step is held up, or with no step, the whole operation is. Sent again when the reason changes."""

    step: Step | None
    reason: str
    code: WaitCode = WaitCode.OPERATION


@dataclass(frozen=True, slots=True)
class Finished:
    step: Step
    outcome: str


@dataclass(frozen=True, slots=True)
class Failed:
    step: Step
    reason: str


@dataclass(frozen=True, slots=True)
class Skipped:
    step: Step
    reason: str


@dataclass(frozen=True, slots=True)
class Warned:
    message: str


Event = Planned | Started | Waiting | Finished | Failed | Skipped | Warned
