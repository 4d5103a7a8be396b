"""From what the user names to every owner that goes, and everything that must be paused."""

from collections.abc import Awaitable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ebbtide.inventories import journals, plain
from ebbtide.inventories.owner import Owner, instance_of
from ebbtide.inventories.pausing import Pause
from ebbtide.inventories.place import Place
from ebbtide.inventories.tools import SWITCHES, TOOLS, any_keeps, appliers_of
from ebbtide.model.annotations import helm_keeps
from ebbtide.model.errors import EbbtideError, InputError, OperationError
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, ref_of, uid_of
from ebbtide.model.options import Options
from ebbtide.model.plan import Refusal, RefusalCode
from ebbtide.model.refs import Ref, some
from ebbtide.model.rules import Rule
from ebbtide.model.tracking import Tracking, describe_instance
from ebbtide.plan.goals.hooks import wave_of


@dataclass(frozen=True)
class Selection:
    owners: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By tool, each [NAMESPACE/]NAME.
    manifests: Sequence[Manifest] | None = field(default=None, repr=False)  # None without a source.
    namespaces: Sequence[str] = ()
    namespace: str = ""  # The namespace of whatever names none.
    options: Options = field(default_factory=Options)
    rules: tuple[Rule, ...] = ()
    ignore_not_found: bool = False

    def named(self, default: str) -> Iterator[tuple[str, str, str]]:
        """The tool, namespace and name of each owner. `default` is the context's namespace."""
        for flag, tool in TOOLS.items():
            for given in self.owners.get(flag, ()):
                namespace, _, name = given.rpartition("/")
                yield flag, namespace or self.namespace or tool.home or default, name

    def identities(self, default: str) -> dict[str, str]:
        """By instance name, the namespace of all that is asked for. It is the same in every run."""
        found = {instance_of(*each): each[1] for each in self.named(default)}
        if self.manifests is not None:
            namespace = self.namespace or default
            found[plain.source_instance(namespace, self.manifests)] = namespace
        return found | {instance_of("namespace", name, name): name for name in self.namespaces}


@dataclass
class Found:
    owners: list[Owner] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)  # Each after whatever would undo it.
    warnings: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # A sentence for each owner of which there is no trace.
    whole: bool = True  # Every owner that was asked for is still there.


async def find(place: Place, asked: Selection, begun: Sequence[Ref] = ()) -> Found:
    """`begun` are an earlier run's journals. Raises OperationError with all that could not be read."""
    search = _Search()
    for named in asked.named(place.client.namespace):
        await search.attempt(search.add_named(place, *named))
    # The most particular request comes first, since the first to list an object has it.
    if asked.manifests is not None:
        await search.attempt(
            search.add_source(place, asked.namespace or place.client.namespace, asked.manifests)
        )
    for name in asked.namespaces:
        await search.attempt(search.add_namespace(place, name))
    for owner in search.found.owners:
        await search.attempt(search.descend(owner))
    for journal in begun:
        await search.attempt(search.add_remains(place, journal))
    for owner in search.found.owners:
        await search.attempt(search.secure(owner))
    if search.problems:
        raise OperationError([*search.problems, "nothing was changed"])
    return search.found


def options_of(owner: Owner) -> Options:
    own = Options.parse(owner.options).over(owner.app.options if owner.app else Options())
    return owner.place.visit.options.over(own)


class _Search:
    def __init__(self) -> None:
        self.found, self.problems = Found(), list[str]()
        self._by_instance: dict[tuple[Place, str], Owner] = {}
        self._by_record: dict[str, Owner] = {}  # By UID.
        self._pauses: dict[str, Pause] = {}  # By UID.

    async def attempt(self, reading: Awaitable[None]) -> None:
        try:
            await reading
        except InputError:
            raise
        except OperationError as error:
            self.problems += error.reasons
        except EbbtideError as error:
            self.problems.append(str(error))

    async def add_named(self, place: Place, flag: str, namespace: str, name: str) -> None:
        owner = await TOOLS[flag].named(place, namespace, name)
        leases = len(place.visit.stale_leases)
        owners = [owner] if owner else await journals.remains_of(place, flag, namespace, name)
        for each in owners:
            self._add(each, None, outright=True)
        if owner is None:
            traces = bool(owners) or len(place.visit.stale_leases) > leases
            self._lacks(f"there is no {TOOLS[flag].noun} {name} in namespace {namespace}", traces=traces)

    async def add_source(self, place: Place, namespace: str, manifests: Sequence[Manifest]) -> None:
        self._add(owner := await plain.source(place, namespace, manifests), None)
        if not manifests:
            self._lacks("the source has no objects")
        elif not owner.members:
            said = f"none of the source's objects exists (the default namespace is {namespace})"
            self._lacks(said, traces=await place.get(journals.address(owner)) is not None)

    async def add_namespace(self, place: Place, name: str) -> None:
        if owner := await plain.whole_namespace(place, name):
            self._add(owner, None)
        else:
            self._lacks(f"there is no Namespace {name}")

    async def add_remains(self, place: Place, journal: Ref) -> None:
        if owner := await journals.remains(place, journal):
            self._add(owner, None)

    def _lacks(self, said: str, *, traces: bool = False) -> None:
        """With `traces` of an interrupted teardown, the owner is known to have existed."""
        self.found.whole = False
        self.found.missing += [] if traces else [said]

    def _add(self, owner: Owner, parent: Owner | None, *, outright: bool = False) -> None:
        known = self._by_instance.get((owner.place, owner.instance))
        if known is None:
            known = self._by_instance[owner.place, owner.instance] = owner
            self.found.owners.append(owner)
        elif outright:  # A set would have left its objects, but it is now asked for by name.
            owner.parent, owner.wave = parent or known.parent, known.wave
            self.found.owners[self.found.owners.index(known)] = owner
            known = self._by_instance[owner.place, owner.instance] = owner
        if parent and known.parent is None and known not in _line(parent):
            known.parent, known.wave = parent, owner.wave
        if known is owner:
            self._by_record |= dict.fromkeys(map(uid_of, owner.records), owner)
            for child in owner.children:
                self._add(child, owner, outright=outright)

    async def descend(self, owner: Owner) -> None:
        """Once paused, an owner among its objects would not see to its own, so those go here too."""
        for ref, obj in {**owner.sweeps, **owner.members}.items():
            tool = next((tool for tool in TOOLS.values() if tool.is_record(ref, obj)), None)
            if tool is None:
                continue
            child = self._by_record.get(uid_of(obj))
            if child is None and not (
                _stays(owner, ref, obj) or self._sharers(owner, ref) or await self._rivals(owner, ref, obj)
            ):
                child = await tool.within(owner, ref, obj)
            if child:
                child.wave = child.wave if child.parent else wave_of(obj)
                self._add(child, owner)
        for child in await journals.resume(owner):
            self._add(child, owner)

    async def secure(self, owner: Owner) -> None:
        """Leave to others what is theirs, and pause whatever would undo the rest."""
        place = owner.place
        for ref, obj in owner.members.items():
            if uid_of(obj) in self._by_record or ref in owner.kept:
                continue
            others = self._sharers(owner, ref)
            if rivals := others or await self._rivals(owner, ref, obj):
                remedy = "" if others else "; TakeOver=true (--take-over) would delete it even so"
                owner.withheld[ref] = f"{some(rivals)} has it too{remedy}"
        taken = {**owner.sweeps, **owner.members} if options_of(owner).on("TakeOver") else {}
        going = [obj for ref, obj in taken.items() if not _stays(owner, ref, obj)]
        for ref, obj in ((ref_of(each), each) for each in (*going, *owner.records)):
            for applier in await appliers_of(place, ref, obj):
                await self._pause(place, applier, f"it would restore {ref}", ref)
        if head := owner.head:
            for each in owner.driven_by:
                await self._pause(place, each, f"it would restore {owner.title}", head)
            if head.kind in SWITCHES:
                await self._pause(place, owner.records[-1], "it would restore its objects", head)
        staying = [title for name, title in owner.needed_by.items() if not self._goes(name)]
        if staying and not options_of(owner).on("AllowStranding"):
            remedy = "take that down too, or set AllowStranding=true (--allow-stranding)"
            said = f"{some(staying)} depends on {owner.title}; {remedy}"
            self.found.refusals.append(Refusal(RefusalCode.STRANDING, said))

    def _has(self, owner: Owner, instance: str) -> bool:
        return (owner.place, instance) in self._by_instance

    def _sharers(self, owner: Owner, ref: Ref) -> list[str]:
        """The owners that stay, and that declare the object too."""
        return [title for name, title in owner.shared.get(ref, {}).items() if not self._has(owner, name)]

    def _goes(self, instance: str) -> bool:
        return any(owner.instance == instance for owner in self.found.owners)

    async def _rivals(self, owner: Owner, ref: Ref, obj: Obj) -> list[str]:
        """The owners that stay, and that have as good a claim to the object as this owner has."""
        if options_of(owner).on("TakeOver"):
            return []
        # An Application that is not to be found here may well be on another cluster.
        stamp = Tracking().owner(ref, obj)
        if stamp and not self._has(owner, stamp.partition("@")[0]):
            return [describe_instance(stamp)]
        own = {uid_of(each) for each in owner.driven_by}
        return [
            str(ref_of(each))
            for each in await appliers_of(owner.place, ref, obj, but="argocd" if stamp else "")
            if uid_of(each) not in own and uid_of(each) not in self._by_record
        ]

    async def _pause(self, place: Place, obj: Obj, why: str, cause: Ref, below: Pause | None = None) -> None:
        """`cause` is the object whose deletion calls for it, if only in order to keep `below` paused."""
        ref, known = ref_of(obj), uid_of(obj) in self._pauses
        pause = self._pauses.setdefault(uid_of(obj), Pause(place, obj, why))
        pause.restores |= below is None
        pause.holds.update(filter(None, [below]))
        if cause not in pause.causes:
            pause.causes.add(cause)
            for above in await appliers_of(place, ref, obj):
                await self._pause(place, above, f"it would restore {ref}", cause, pause)
        if not known:
            self.found.pauses.append(pause)


def _line(owner: Owner | None) -> Iterator[Owner]:
    while owner:
        yield owner
        owner = owner.parent


def _stays(owner: Owner, ref: Ref, obj: Obj) -> bool:
    options = Options.of(obj).over(options_of(owner))
    marked = helm_keeps(obj) or (owner.keeps or any_keeps)(obj)
    barred = owner.app and (owner.app.policy.forbids(ref) or not owner.app.policy.cascade)
    return bool(ref in owner.kept or options.off("Delete") or barred or (marked and not options.on("Delete")))
