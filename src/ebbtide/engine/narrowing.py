"""Reading, of each populous kind that the cache indexes, only the objects that a plan depends on.

The cache only says where to look. What it points to is read live, and the kind is counted live, so an object
that the cache has not heard of makes the kind be listed after all.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence, Set

from ebbtide.engine.indexing import by_app, by_app_and_owned
from ebbtide.engine.reader import POPULOUS, Reader, is_cheaper_by_name
from ebbtide.kube import Cache, Selection
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.needs.neighbourhood import ALWAYS_LISTED, Neighbourhood, Unbounded, Unread
from ebbtide.plan.goals.discovery import with_crds
from ebbtide.plan.goals.goal import Goal
from ebbtide.tasks import gather

# These can be large or many, and their bodies matter little.
_METADATA_SUFFICES = kinds.CONFIG | {kinds.CRD, kinds.ENDPOINTS, kinds.NAMESPACE, kinds.NODE}


def stamped(cache: Cache, goals: Sequence[Goal]) -> list[Ref]:
    """What the cache knows to bear the apps' stamps."""
    return [
        ref for g in goals for key in (by_app, by_app_and_owned) for ref in cache.find(key(g.app.instance))
    ]


class Narrowing:
    def __init__(self, reader: Reader, goals: Sequence[Goal], going: Collection[Ref] = ()) -> None:
        self._reader, self._goals, self._going = reader, goals, going
        self._emptied = {ref.name for ref in going if ref.kind == kinds.NAMESPACE}
        self._spared: dict[Resource, set[str]] = defaultdict(set)  # The lists that were left out.
        # The index knows neither users' rules, nor what a recreation left behind.
        self._unbounded = any(
            goal.record.owes
            or (goal.record.leaving and goal.options.on("Purge"))
            or any(
                rule.needs or rule.makes or rule.goes_with
                for rule in (*goal.app.rules, *goal.record.rules, *goal.app.policy.rules)
            )
            for goal in goals
        )

    async def read(
        self,
        everywhere: Mapping[Resource, bool],
        namespaces: Set[str] = frozenset(),
        after_lists: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Read each kind in those namespaces, or everywhere."""
        reader = self._reader
        await gather(
            reader.read_kind(r, namespaces, everywhere=wide, metadata_only=_is_light(r), spare=self._spare)
            for r, wide in everywhere.items()
        )
        await gather(
            reader.read_kind(r, self._emptied, metadata_only=_is_light(r))
            for r in self._spared
            if r.namespaced
        )
        if after_lists:
            await after_lists()
        while self._spared and (dense := await self._walk()):
            await gather(map(self._list_after_all, dense))

    async def _spare(self, resource: Resource, namespace: str) -> bool:
        if self._unbounded or resource.kind in ALWAYS_LISTED or namespace in self._emptied:
            return False
        population = self._reader.population(resource, namespace)
        if is_cheaper_by_name(len(self._going), population) and await self._reader.confirm(
            resource, namespace
        ):
            self._spared[resource].add(namespace)
            return True
        return False

    async def _list_after_all(self, resource: Resource) -> None:
        places = self._spared.pop(resource)
        await self._reader.read_kind(
            resource, places, everywhere="" in places, metadata_only=_is_light(resource)
        )

    async def _walk(self) -> list[Resource]:
        """Read the neighbourhood. Gives any kinds that must be listed first."""
        reader, resources = self._reader, {resource.kind: resource for resource in self._spared}
        taken: Counter[Kind] = Counter()

        async def read(ref: Ref) -> None:
            await reader.add(resources[ref.kind], ref, metadata_only=ref.kind in _METADATA_SUFFICES)

        try:
            unread = self._unread()
            stamps = stamped(reader.client.cache, self._goals)
            neighbourhood = neighbourhood_of(
                self._goals, self._going, stamps, Snapshot(reader.discovery, reader.objects), unread
            )
            while missing := neighbourhood.walk():
                taken.update(ref.kind for ref in missing)
                if dense := [k for k, n in taken.items() if not is_cheaper_by_name(n, len(unread.refs[k]))]:
                    return [resources[kind] for kind in dense]
                await gather(map(read, missing))
            self._unread()  # An informer may have stopped meanwhile, and taken its keys along.
        except (Unbounded, ApiError):
            self._unbounded = True
            return list(self._spared)
        return []

    def _unread(self) -> Unread:
        cache, refs = self._reader.client.cache, dict[Kind, Collection[Ref]]()
        for resource, places in self._spared.items():
            if not all(cache.serves(resource, place) for place in places):
                raise Unbounded
            informers = {cache.informer_of(resource.kind, place) for place in places}
            first, *more = (informer.entries for informer in informers if informer)
            refs[resource.kind] = ChainMap(first, *more) if more else first
        return Unread(refs, cache.find)


def neighbourhood_of(
    goals: Sequence[Goal], going: Collection[Ref], stamps: Collection[Ref], read: Snapshot, unread: Unread
) -> Neighbourhood:
    """`stamps` are the objects that bear the apps' stamps."""
    wanted = [each for goal in goals for each in (*goal.objects.values(), *goal.hooks)]
    recorded = {ref for goal in goals for ref in goal.recorded}
    discovery = with_crds(read.discovery, (each.body for each in wanted))
    rules = list({id(rule): rule for goal in goals for rule in goal.rules}.values())
    neighbourhood = Neighbourhood(read.objects, unread, discovery, rules)
    for ref, manifest in (*((each.ref, each.body) for each in wanted), *((ref, None) for ref in recorded)):
        neighbourhood.add_own(ref, manifest)
    if going:
        instances, known = {goal.app.instance for goal in goals}, recorded.union(each.ref for each in wanted)
        tracking = goals[0].app.policy.tracking
        listed = (ref for ref, obj in read.objects.items() if tracking.owner(ref, obj) in instances)
        unrecorded = {*stamps, *listed} - known
        neighbourhood.add_going([*going, *unrecorded], (uid for goal in goals for uid in goal.record.leaving))
    return neighbourhood


def watch_populous(reader: Reader, resources: Collection[Resource], namespace: str) -> None:
    """Have a controller's cache index the populous kinds that no app uses, for the sake of later removals."""
    cache = reader.client.cache
    if (secrets := cache.informer_of(kinds.SECRET, namespace)) is None:  # A command's cache is empty.
        return
    sizes, scope = Counter(ref.kind for ref in reader.objects), secrets.selection.namespace
    keeping = set()
    for resource in resources:
        selection = Selection(resource, scope if resource.namespaced else "", indexed=True)
        informer = cache.informer_of(resource.kind, selection.namespace)
        watchable = "watch" in resource.verbs and resource.kind not in {*ALWAYS_LISTED, kinds.NODE}
        if informer is None and watchable and sizes[resource.kind] > POPULOUS:
            informer = cache.watch((watch_populous, scope), selection)
        if informer and not informer.error:
            keeping.add(selection)
    cache.release((watch_populous, scope), keeping)


def _is_light(resource: Resource) -> bool:
    return resource.kind in _METADATA_SUFFICES
