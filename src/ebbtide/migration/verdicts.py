"""What a check finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ebbtide.model.objects import Obj


class Outcome(StrEnum):
    SILENT = "silent"
    CHANGES = "changes"
    BLOCKED = "blocked"


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: str
    name: str
    changes: Sequence[str] = ()  # Each a verb and an object.
    at_once: bool = False  # The changes would be made with nobody asking for a sync.
    reason: str = ""  # Why it cannot move.
    remedy: str = ""
    note: str = ""

    @property
    def outcome(self) -> Outcome:
        return Outcome.BLOCKED if self.reason else Outcome.CHANGES if self.changes else Outcome.SILENT

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def to_dict(self) -> Obj:
        return {
            "kind": self.kind,
            "name": self.name,
            "verdict": self.outcome.value,
            "changes": list(self.changes),
            "atOnce": self.at_once,
            "reason": self.reason,
            "remedy": self.remedy,
            "note": self.note,
        }


@dataclass(frozen=True, slots=True)
class Report:
    verdicts: Sequence[Verdict]
    obstacles: Sequence[str]  # Of the installation as a whole, each with its remedy.
    ignored: Sequence[str]
    differences: Mapping[str, Sequence[str]]  # With the Applications or sets that each applies to.

    @property
    def can_move(self) -> bool:
        return not self.obstacles and all(each.outcome is not Outcome.BLOCKED for each in self.verdicts)

    def to_dict(self) -> Obj:
        return {
            "canMove": self.can_move,
            "verdicts": [each.to_dict() for each in self.verdicts],
            "obstacles": list(self.obstacles),
            "ignoredSettings": list(self.ignored),
            "differences": [
                {"message": message, "appliesTo": list(names)} for message, names in self.differences.items()
            ],
        }
