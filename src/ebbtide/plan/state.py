"""What every part of the planner works from, and where each leaves its findings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Need
from ebbtide.model.objects import Obj, table, uid_of
from ebbtide.model.options import Options
from ebbtide.model.plan import Note, Refusal, RefusalCode
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.needs import infer
from ebbtide.needs.index import ObjectIndex
from ebbtide.plan.changing.changes import Change, Verb
from ebbtide.plan.goals.discovery import with_crds
from ebbtide.plan.goals.goal import Goal


class PlanningState:
    """The cluster twice over: `now`, and `after` the applies but before any removal."""

    def __init__(self, goals: Sequence[Goal], snapshot: Snapshot, changes: dict[Ref, Change]) -> None:
        self.goals = goals
        self.instances = {goal.app.instance for goal in goals}
        self.snapshot = snapshot
        self.changes = changes
        self.discovery = with_crds(snapshot.discovery, (change.body for change in changes.values()))
        self.rules = list({id(rule): rule for goal in goals for rule in goal.rules}.values())
        self.kept: dict[Ref, str] = {}
        self.withheld: set[Ref] = set()
        self.withheld_data: list[Note] = []
        # Pruned claims that must go first, for a new one to have their volume.
        self.vacated: set[Ref] = set()
        self.notes: list[str] = []
        self.warnings: list[str] = [each for goal in goals for each in (*goal.warnings, *goal.repeats)]
        self.doubts: list[str] = []  # Warnings that hold even where there is nothing to sync.
        self.refusals: list[Refusal] = []
        self.opted_out: set[Ref] = set()  # Kept by a Prune=false or Delete=false that is spelt correctly.
        self.in_use: dict[Ref, list[Ref]] = {}  # Config that collection keeps, and its users.
        self.unconcerned: set[Ref] = set()  # Extra objects that the app is not the one to remove.
        # Extra objects that a controller has taken over, each with its app and the resource that it is for.
        self.released: dict[Ref, tuple[Goal, Ref]] = {}

    def refuse(self, code: RefusalCode, goal: Goal, ref: Ref | None, message: str) -> None:
        self.refusals.append(Refusal(code, message, ref, str(goal.app)))

    @property
    def blamed(self) -> dict[str, list[str]]:
        """The messages of each app's refusals, by instance name."""
        instances = {str(goal.app): goal.app.instance for goal in self.goals}
        return dict(grouped((instances[refusal.app], refusal.message) for refusal in self.refusals))

    @cached_property
    def now(self) -> ObjectIndex:
        return self._index(self.snapshot.objects)

    @cached_property
    def after(self) -> ObjectIndex:
        coming = {hook.ref: hook.body for goal in self.goals for hook, _ in goal.running_hooks()}
        coming |= {
            ref: _as_applied(change) for ref, change in self.changes.items() if change.verb is not Verb.KEEP
        }
        return self._index({**self.snapshot.objects, **coming}) if coming else self.now

    @cached_property
    def needs_now(self) -> list[Need]:
        return self.now.memoised(infer)

    @cached_property
    def needs_after(self) -> list[Need]:
        return self.after.memoised(infer)

    @cached_property
    def journalled(self) -> dict[str, Goal]:
        """The UIDs of what an unfinished operation set out to remove."""
        return {uid: goal for goal in self.goals if not goal.recovering for uid in goal.record.leaving}

    @cached_property
    def departed(self) -> dict[str, Goal]:
        return {uid: goal for uid, goal in self.journalled.items() if uid not in self.now.by_uid}

    @cached_property
    def written_kinds(self) -> set[Kind]:
        return {ref.kind for ref, change in self.changes.items() if change.verb is not Verb.KEEP}

    @cached_property
    def hook_refs(self) -> set[Ref]:
        return {hook.ref for goal in self.goals for hook in goal.hooks}

    @cached_property
    def changes_by_app(self) -> dict[str, list[Change]]:
        found: dict[str, list[Change]] = {instance: [] for instance in self.instances}
        for change in self.changes.values():
            found[change.goal.app.instance].append(change)
        return found

    @cached_property
    def other_declarers(self) -> dict[Ref, list[str]]:
        """For each Namespace and CRD, the apps outside this plan whose records list it."""
        found: dict[Ref, list[str]] = {}
        for instance, record in (self.snapshot.records or {}).items():
            for ref in record.objects if instance not in self.instances else ():
                if ref.kind in kinds.CONTAINERS:
                    found.setdefault(ref, []).append(instance)
        return found

    def uid(self, ref: Ref) -> str:
        return uid_of(self.snapshot.objects[ref])

    def options(self, goal: Goal, ref: Ref) -> Options:
        """The sync options of a live object, over its app's."""
        return goal.options_of(self.snapshot.objects[ref])

    def index_without(self, gone: Iterable[Ref]) -> ObjectIndex:
        gone = set(gone)
        return self._index({ref: obj for ref, obj in self.after.objects.items() if ref not in gone})

    def _index(self, objects: Mapping[Ref, Obj]) -> ObjectIndex:
        return ObjectIndex(objects, self.discovery, self.rules, self._crd_apps, self.snapshot.tracking)

    @cached_property
    def _crd_apps(self) -> dict[Ref, str]:
        lists = [(instance, record.objects) for instance, record in (self.snapshot.records or {}).items()]
        lists += [(goal.app.instance, (*goal.recorded, *goal.objects)) for goal in self.goals]
        return {ref: instance for instance, refs in lists for ref in refs if ref.kind == kinds.CRD}


def _as_applied(change: Change) -> Obj:
    if change.live is None or change.verb is not Verb.UPDATE:
        return change.body
    # An update leaves what controllers added: finalizers, owners, and the binding of claim and volume.
    merged = {**change.body, "metadata": {**change.live["metadata"], **change.body["metadata"]}}
    merged["metadata"]["annotations"] = table(change.body, "metadata.annotations")
    if change.ref.kind in (kinds.CLAIM, kinds.VOLUME):
        merged["spec"] = {**table(change.live, "spec"), **table(change.body, "spec")}
    return merged


def by_subject(needs: Iterable[Need]) -> dict[Ref, list[Need]]:
    return grouped((need.subject, need) for need in needs)
