"""The rules, and what a check reports."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from ebbtide.explain.lint.bundles import Member
from ebbtide.model.objects import annotation

IGNORE = "ebbtide.dev/lint-ignore"
ALL = "all"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Rule(Enum):
    """Users write the ids in annotations, so a name here never changes."""

    NEEDED_TOO_EARLY = "create", "An object waits for something that is created only after it."
    UNBOUND_CLAIM = "create", "A claim is awaited before the Pod that would make it bind."
    UNKNOWN_KIND = "create", "A custom resource is checked before its CRD can exist."
    BACKEND_NOT_READY = "create", "The API server calls a webhook or an API that is not serving yet."
    NEVER_SYNCED = "create", "No step of a rolling sync selects an Application."
    FORCED_REPLACE = "replace", "Deleting an object in order to replace it hangs, or destroys data."
    PRUNE_ORDER = "prune", "Pruning loses the order that deletion has."
    PRUNED_WHILE_NEEDED = "prune", "Pruning takes something that is in use, or that was meant to stay."
    CONTROLLER_GOES_FIRST = "delete", "An object goes with or after its controller, or what that runs with."
    REFERENCE_GOES_FIRST = "delete", "An object goes with or after something that its clean-up reads."
    BACKEND_GOES_FIRST = "delete", "A webhook or an API outlives the workload that serves it."
    STORAGE_IN_USE = "delete", "A claim or a volume is deleted while something holds it."
    VOLUME_LEAKS = "delete", "A claim goes with or after the provisioner that would delete its volume."
    KEPT_OBJECT_LOST = "delete", "An object that is marked to stay is destroyed along with another."
    HOOK_TOO_LATE = "delete", "A hook that runs after the deletion needs something that has gone."
    DECLARED_ORDER = "delete", "The order contradicts an annotation or a declared rule."
    IGNORED_ANNOTATION = "read", "An annotation or option has no effect as it is written."
    MISSPELT_NAME = "read", "A namespace or a ServiceAccount is misspelt, which hides what an object needs."
    NOT_RENDERED = "read", "An Application or ApplicationSet could not be rendered, so it is not checked."

    def __init__(self, operation: str, summary: str) -> None:
        self.operation = operation
        self.summary = summary

    @property
    def id(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True, slots=True)
class Finding:
    rule: Rule
    severity: Severity
    subject: Member
    other: Member | None
    reason: str
    remedy: str
    fixable: bool = False  # Sync waves can mend the finding.
    silenced: bool = False


def ignored_by(member: Member) -> list[str]:
    return annotation(member.body, IGNORE).lower().replace("_", "-").replace(",", " ").split()


def is_silenced(rule: Rule, *concerned: Member | None) -> bool:
    """By one of the objects, or by an Application or ApplicationSet that deploys it."""
    return any(
        word in (rule.id, ALL)
        for member in filter(None, concerned)
        for each in member.lineage
        for word in ignored_by(each)
    )
