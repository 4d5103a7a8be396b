"""A need: one edge of the graph."""

from collections.abc import Iterator, Sequence
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from ebbtide.model.refs import Ref

PAIRS_PER_OBJECT = 6


class Strength(IntEnum):
    """Strongest first. A cycle is broken at its weakest edge."""

    STRUCTURE = auto()  # Between the steps of one object, and other order that is never in doubt.
    CONTAINER = auto()
    DECLARED = auto()
    STORAGE = auto()
    FINALIZER = auto()
    RUNS_WITH = auto()
    BACKEND = auto()
    CONFIG = auto()
    RECORD = auto()  # Another tool's record of an app outlives the app.
    WAVE = auto()  # Everything above is hard, and everything below is soft.
    STEP = auto()  # Between whole apps.
    REFERENCE = auto()
    SETTLING = auto()
    SERVES = auto()
    CONTROLLER = auto()
    COMPANION = auto()
    ADMISSION = auto()
    AGENT = auto()
    POD_ADMISSION = auto()
    FOREIGN = auto()

    @property
    def hard(self) -> bool:
        return self < Strength.WAVE


class Up(Enum):
    """What a need asks of its target before its subject is applied."""

    NOTHING = auto()
    EXISTS = auto()
    READY = auto()


class Need(NamedTuple):
    """`subject` needs `target`, so on the way down the target outlives the subject."""

    subject: Ref
    target: Ref
    rule: str
    strength: Strength
    verb: str  # Completes "<subject> ... <target>".
    up: Up = Up.EXISTS
    holds: bool = False  # A subject that stays keeps the target from going at all.
    because: str = ""

    @property
    def evidence(self) -> str:
        return f"{self.subject} {self.verb} {self.target}" + (f" ({self.because})" if self.because else "")


class NeedGroup(NamedTuple):
    """Each of the subjects needs each of the targets. Pair by pair, many of both would be too many needs."""

    subjects: Sequence[Ref]
    targets: Sequence[Ref]
    rule: str
    strength: Strength
    verb: str
    up: Up = Up.EXISTS
    because: str = ""

    def need(self, subject: Ref, target: Ref) -> Need:
        return Need(subject, target, self.rule, self.strength, self.verb, self.up, because=self.because)

    def pairs(self) -> Iterator[Need]:
        return (self.need(subject, target) for subject in self.subjects for target in self.targets)


def is_large(subjects: int, targets: int) -> bool:
    """Whether so many pairs are far more than the objects that they are between."""
    return subjects * targets > PAIRS_PER_OBJECT * (subjects + targets)
