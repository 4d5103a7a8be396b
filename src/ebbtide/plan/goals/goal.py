"""A goal: one request, checked and put in terms of the cluster's kinds."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import json

from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import Origin
from ebbtide.model.objects import Obj
from ebbtide.model.options import Options
from ebbtide.model.record import Record
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.plan.goals.hooks import Hook, Phase


@dataclass(frozen=True, slots=True)
class Desired:
    """An object that the app should have, or a hook that it should run."""

    ref: Ref
    body: Obj = field(repr=False)
    origin: Origin
    resource: Resource | None  # None until something provides the kind.
    options: Options  # The object's own options, over the app's.
    wave: int = 0
    hook: Hook | None = None
    generate_name: str = ""
    tracked: bool = True  # False for the Namespace that CreateNamespace=true makes.
    string_keys: tuple[str, ...] = ()  # The keys of a Secret that its manifest gave as `stringData`.

    @property
    def is_forced(self) -> bool:
        return self.options.on("Replace") and self.options.on("Force")

    def made(self, ref: Ref) -> bool:
        """Whether that could be a run of this hook. A long generateName is cut to fit its suffix."""
        if not self.generate_name:
            return ref == self.ref
        return ref[:2] == self.ref[:2] and ref.name.startswith(self.generate_name[:50])


@dataclass(frozen=True)
class Goal:
    app: App
    record: Record
    options: Options
    rules: tuple[Rule, ...]
    objects: Mapping[Ref, Desired] = field(default_factory=dict)
    hooks: tuple[Desired, ...] = ()
    phases: frozenset[Phase] = frozenset()  # The phases whose hooks run.
    skipped: frozenset[Ref] = frozenset()  # In the source, but never applied.
    spent: str = ""  # Hooks with this delete policy are removed at the end.
    deleting: bool = False
    prune: bool = False
    wait: bool = True
    allow_empty: bool = False
    recovering: bool = False  # Tidying up after a failed sync, which takes nothing else away.
    suffix: str = ""  # Tells this operation's hooks from earlier ones, and ends generated names.
    warnings: tuple[str, ...] = ()
    repeats: tuple[str, ...] = ()  # A warning for each object that the sources give more than once.

    @property
    def home(self) -> Ref:
        """The Namespace that holds the record."""
        return kinds.NAMESPACE.ref("", self.app.home)

    @property
    def recorded(self) -> tuple[Ref, ...]:
        return self.record.objects + self.record.leftovers + self.app.policy.found

    def is_recorded_in(self, ref: Ref) -> bool:
        """Whether that object is another tool's record of the app."""
        return self.app.policy.inventory is not None and ref in self.app.policy.inventory.records

    def keeps(self, obj: Obj) -> str:
        """Why the tool that installed the app would leave the object, if it would."""
        return self.app.policy.inventory.keeps(obj) if self.app.policy.inventory else ""

    @cached_property
    def revision(self) -> str:
        return revision_of(self.app, prune=self.prune)

    @property
    def resumed(self) -> bool:
        """Whether the record's journal is of this very operation."""
        return self.record.hook_suffix == self.suffix

    @property
    def awaits_rollouts(self) -> bool:
        """An Application's sync ends with its last apply, but still sees its pruning through."""
        return self.wait or bool(self.app.policy.instance and not self.app.policy.comparing)

    def running_hooks(self) -> Iterator[tuple[Desired, Phase]]:
        for wanted in self.hooks:
            assert wanted.hook is not None
            yield from ((wanted, phase) for phase in sorted(wanted.hook.phases & self.phases))

    def options_of(self, obj: Obj) -> Options:
        return Options.of(obj).over(self.options)


def revision_of(app: App, *, prune: bool) -> str:
    """A digest of a request to sync. It covers Secrets' data, so it may be stored only in a Secret."""
    asked = [[manifest.body for manifest in app.manifests], app.options.spelt(), prune]
    return hashlib.sha256(json.encode(asked)).hexdigest()[:16]
