"""The few objects, out of a whole cluster, that decide whether one deletion is held.

The search goes from the object to whatever may need it, by the cache's index alone. For most objects it finds
nothing that could hold them. From those that could, the planner's own walk finds all that they need.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

from ebbtide.model import kinds
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import Obj, labels_of, texts, with_metadata
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Rule, Target
from ebbtide.needs import keys
from ebbtide.needs.index import ObjectIndex, fits, kind_fits
from ebbtide.needs.neighbourhood import Neighbourhood, Unread
from ebbtide.plan.holding.holds import REPLACEABLE, Hold, Question, hold_on, stands_for
from ebbtide.protect import waves
from ebbtide.protect.entries import Note, by_intercepted, by_name_anywhere, by_protected_config, note_of
from ebbtide.protect.store import Store, body_of

_ALIKE = 2  # Of finalized objects that are alike, how many are read to learn who their controller is.
_BATCHES = (4, 40, 200)  # Of objects that name the one in question, how many are read in each further try.
_MOST_WITHIN = 20  # Of a CRD's objects that others of them name, how many are asked about.
_RECENT = 8
_RUN_BY_OTHERS = frozenset({kinds.CONTROLLER_REVISION, kinds.POD, kinds.REPLICA_SET})


@dataclass
class Answer:
    hold: Hold | None = None
    # What the answer rests on. Both are empty where nothing could have held the object.
    refs: Set[Ref] = frozenset()
    keys: set[Hashable] = field(default_factory=set)


class RecentIndexes:
    """A controller's account, roles and config have one neighbourhood, and a tool deletes them in a burst.

    An index remembers the needs that were inferred from it, so equal objects share one.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, ObjectIndex] = {}

    def share(self, contents: Hashable, index: ObjectIndex) -> ObjectIndex:
        known = self._kept.pop(contents, None)
        self._kept[contents] = known if known and known.discovery is index.discovery else index
        if len(self._kept) > _RECENT:
            del self._kept[next(iter(self._kept))]
        return self._kept[contents]


class Search:
    """`going` has the objects whose deletion has just been let through, which the cache may not show yet."""

    def __init__(
        self,
        store: Store,
        shipped: Sequence[Rule],
        declared: Sequence[Rule],
        going: Collection[Ref],
        recent: RecentIndexes,
    ) -> None:
        self._recent = recent
        self._store, self._rules, self._declared, self._going = store, (*declared, *shipped), declared, going
        self._refs = store.refs
        self._keys: set[Hashable] = set()

    def answer(self, question: Question) -> Answer:
        members = self._along_with(question.ref)
        found = self._from_outside(question, members)
        if found.hold or question.ref.kind != kinds.CRD:
            return found
        # Kubernetes deletes all of a CRD's objects at once, and asks no webhook about them.
        inside = {each for each in members if self._note(each).likeness}
        named = (
            each
            for each in members
            if not inside.isdisjoint(set(self._users(each)).difference(self._along_with(each)))
        )
        for member in islice(named, _MOST_WITHIN):
            within = self._from_outside(question._replace(ref=member), self._along_with(member))
            if within.hold and within.hold.holder in inside:
                return within
        return found

    def _from_outside(self, question: Question, members: Sequence[Ref]) -> Answer:
        ref = question.ref
        users = reachable(members, self._users)
        sampled = [*self._finalized_by(users, ref), *self._served_by(users)]
        naming = [
            each
            for each in users[len(members) :]
            if self._note(each).likeness or each.kind in kinds.REGISTRATIONS
        ]
        naming = sorted(
            {*naming, *self._declaring(users)}.difference(members),
            key=lambda each: (self._is_leaving(each) == self._is_leaving(ref), each),
            reverse=True,
        )
        naming += self._pods_using(ref)
        if not (sampled or naming):
            return Answer()
        read: set[Ref] = set()

        def goes_later(holder: Ref) -> bool:
            read.update(waves.memberships(self._store, ref))
            return waves.goes_later(self._store, holder, ref)

        for size in _BATCHES:
            batch, naming = naming[:size], naming[size:]
            # Whatever is both in the cascade and among the holders' needs is read as one of those needs.
            index = self._index([ref, *sampled, *batch])
            read.update(index.objects)
            if (hold := hold_on(index, question, self._declared, goes_later)) or not naming:
                break
        return Answer(hold, read, self._keys)

    def _along_with(self, ref: Ref) -> list[Ref]:
        """The object, or the one that it stands for, and all that its deletion takes along."""
        if ref.kind in REPLACEABLE or ref.kind == kinds.REPLICA_SET:
            ref = stands_for(self._index([ref]), ref)
        starts = [ref]
        if ref.kind == kinds.NAMESPACE:
            starts += self._find(keys.by_namespace(ref.name))
        elif ref.kind == kinds.CRD:
            plural, _, group = ref.name.partition(".")
            defined = (
                r.kind
                for r in self._store.discovery.preferred()
                if (r.plural, r.kind.group) == (plural, group)
            )
            starts += [each for kind in defined for each in self._refs.get(kind, ())]
        return reachable(
            starts, lambda each: self._find(keys.by_owner(e.uid)) if (e := self._store.get(each)) else ()
        )

    def _users(self, ref: Ref) -> Iterator[Ref]:
        """What may need the object. A workload stands for its Pods."""
        if ref.kind in REPLACEABLE and self._note(ref).owned:
            return
        places = (keys.by_mention(ref.namespace, ref.name), keys.by_mention(keys.ANY, ref.name))
        for key in (
            *places,
            *(() if ref.namespace else [by_name_anywhere(ref.name)]),
            *self._note(ref).users,
        ):
            for user in self._find(key):
                if _may_name(user.kind, ref.kind) and not (
                    user.kind in _RUN_BY_OTHERS and self._note(user).owned
                ):
                    yield user

    def _finalized_by(self, users: Iterable[Ref], ref: Ref) -> Iterator[Ref]:
        """A few of each sort of finalized object that one of these may write, mount or intercept."""
        scopes: set[tuple[str, str]] = set()
        for user in users:
            for binding in (each for key in self._note(user).subjects for each in self._find(key)):
                role = self._note(binding).role
                scopes.update((binding.namespace, each) for each in (self._note(role).writes if role else ()))
            if user.kind in (kinds.DAEMON_SET, kinds.CSI_DRIVER):
                scopes.add(("", "persistentvolumes"))
            elif user.kind in kinds.WEBHOOKS:
                scopes.update(("", each) for each in self._note(user).writes)
        inside = ref.name if ref.kind == kinds.NAMESPACE else None
        for resource in self._store.discovery.preferred() if scopes else ():
            places = {namespace for namespace, each in scopes if each in (resource.plural, keys.ANY)}
            found = self._find(keys.by_finalized(resource.kind)) if places else ()
            yield from self._sample(
                (each for each in found if "" in places or each.namespace in places), inside
            )

    def _served_by(self, users: Iterable[Ref]) -> Iterator[Ref]:
        """A few objects of each CRD that has one of the Services convert them."""
        converted = {each.name for each in users if each.kind == kinds.CRD}
        for resource in self._store.discovery.preferred() if converted else ():
            if f"{resource.plural}.{resource.kind.group}" in converted:
                yield from self._sample(self._refs.get(resource.kind, ()), None, by_namespace=True)

    def _declaring(self, users: Sequence[Ref]) -> Iterator[Ref]:
        """The objects that a rule may say need one of these. A shipped rule holds only for finalized ones."""
        for rule in self._rules:
            if (target := rule.needs) is None or rule.order_only:
                continue
            names = {
                each.name
                for each in users
                if kind_fits(target, each.kind) and fnmatchcase(each.name, target.name)
            }
            for kind in (kind for kind in self._refs if kind_fits(rule.objects, kind)) if names else ():
                for ref in (
                    self._refs[kind] if rule in self._declared else self._find(keys.by_finalized(kind))
                ):
                    if fits(rule.objects, ref, obj := body_of(self._store, ref)) and _may_mean(
                        target, obj, names
                    ):
                        yield ref

    def _pods_using(self, ref: Ref) -> list[Ref]:
        """The Pods that name the config, if anything there asks that it stay while they run."""
        if ref.kind not in kinds.CONFIG or not self._find(by_protected_config(ref.namespace)):
            return []
        return sorted(each for each in self._find(keys.by_mention(*ref[1:])) if each.kind == kinds.POD)

    def _sample(
        self, refs: Iterable[Ref], inside: str | None, *, by_namespace: bool = False
    ) -> Iterator[Ref]:
        """The last by name are taken, since deletions mostly go the other way, and so an answer lasts."""
        taken: Counter[Hashable] = Counter()
        for ref in sorted(refs, reverse=True):
            note = self._note(ref)
            place = ref.namespace if by_namespace else (note.claim or ref).namespace == inside
            taken[sort := (note.likeness, place, self._is_leaving(ref))] += 1
            if taken[sort] <= _ALIKE:
                yield ref

    def _index(self, seeds: Sequence[Ref]) -> ObjectIndex:
        store, objects = self._store, dict[Ref, Obj]()
        walk = Neighbourhood(
            objects, Unread(dict(self._refs), self._find), store.discovery, self._rules, exact=False
        )
        walk.add_context(seeds)
        while missing := walk.walk():
            for ref in missing:
                if (entry := store.get(ref)) and (obj := entry.decode()):
                    objects[ref] = with_metadata(obj, deletionTimestamp="now") if ref in self._going else obj
                    if note_of(entry).likeness:  # A finalizer is removed by way of these.
                        walk.add_context(self._intercepting(ref.kind))
        contents = frozenset((ref, (e := store.get(ref)) and e.body, ref in self._going) for ref in objects)
        index = ObjectIndex(dict(sorted(objects.items())), store.discovery, self._rules)
        return self._recent.share(contents, index)

    def _intercepting(self, kind: Kind) -> list[Ref]:
        resource = self._store.discovery.find(kind)
        spellings = (resource.plural, keys.ANY) if resource else ()
        return [ref for each in spellings for ref in self._find(by_intercepted(each))]

    def _is_leaving(self, ref: Ref) -> bool:
        claim = self._note(ref).claim or ref
        if self._store.get(claim) is None:
            return True
        above = {ref, claim, kinds.NAMESPACE.ref("", claim.namespace)}
        return any(self._note(each).terminating or each in self._going for each in above)

    def _note(self, ref: Ref) -> Note:
        return note_of(self._store.get(ref))

    def _find(self, key: Hashable) -> list[Ref]:
        self._keys.add(key)
        return [ref for ref in self._store.find(key) if ref.kind in self._refs]


def _may_mean(target: Target, subject: Obj, names: Set[str]) -> bool:
    if not (target.name_from or target.name_from_label):
        return True
    return not names.isdisjoint(
        texts(subject, target.name_from) or [str(labels_of(subject).get(target.name_from_label))]
    )


def _may_name(user: Kind, named: Kind) -> bool:
    """Charts give one name to all their objects, but a webhook or an address means only a Service."""
    if user in kinds.REGISTRATIONS or user in (kinds.CRD, kinds.CONFIG_MAP):
        return named == kinds.SERVICE
    return user not in REPLACEABLE - {kinds.POD}
