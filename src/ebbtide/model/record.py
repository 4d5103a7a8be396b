"""The record: an app's note of where its objects are and what is half done.

This is stored format 1 (docs/internals/record.md). A new field needs a default; any other change needs a new
format number and a migration.
"""

from enum import StrEnum

from msgspec import Struct, field

from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule

FORMAT = "1"
APP_LABEL = "ebbtide.dev/app"


class Outcome(StrEnum):
    UNKNOWN = ""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"  # The run was deleted before it had ended.


class JobRun(Struct, frozen=True, omit_defaults=True):
    """One run of a hook or a Job, which may be gone by the time that anyone asks how it went."""

    uid: str
    digest: str = ""  # Of a Job's manifest.
    outcome: Outcome = Outcome.UNKNOWN


class Record(Struct, frozen=True, omit_defaults=True, rename="camel"):
    # What the source had at the last sync, and whatever else of the app's may still exist.
    objects: tuple[Ref, ...] = ()
    leftovers: tuple[Ref, ...] = ()

    # What a deletion needs, having no source at hand.
    options: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    delete_hooks: tuple[Obj, ...] = ()

    # Digests of the ways in which the server stored each object differently from how it was sent.
    rewrites: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A digest of the Helm hooks that last ran to the end.
    helm_hooks: str = ""
    # The last run of each Job that has a TTL.
    job_runs: dict[str, JobRun] = field(default_factory=dict)
    # The keys that each object's manifest set in its selectors.
    selectors: dict[str, tuple[str, ...]] = field(default_factory=dict)

    # The journal: empty unless an operation is under way, failed or was cut short.
    operation: str = ""
    revision: str = ""  # A digest of what that sync was asked to do.
    leaving: dict[str, int] = field(default_factory=dict)  # By UID, the wave in which it was to go.
    settling: tuple[str, ...] = ()  # The UIDs of controllers that are owed a settling time.
    attempt: str = ""  # Names the try of a sync that `hook_suffix` belongs to.
    hook_suffix: str = ""
    hook_runs: dict[str, JobRun] = field(default_factory=dict)  # By suffix, phase and hook.
    started_hooks: tuple[str, ...] = ()  # Each a phase and a UID. Only 0.1.0 wrote these.
    finished_hooks: tuple[str, ...] = ()
    stopped: tuple[tuple[Ref, int], ...] = ()
    replaced: tuple[Obj, ...] = ()

    @property
    def owes(self) -> bool:
        """Whether a sync may have stopped or deleted something that it has yet to bring back."""
        return bool(self.stopped or self.replaced)

    def __repr__(self) -> str:  # Hooks and replaced objects may be Secrets.
        return f"Record({len(self.objects)} objects, operation={self.operation!r})"
