"""Whose a finalizer is.

Rights only say who could clear it, and many workloads have more than they use. So they are weighed together
with what the object and the workload show of each other.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.need import NeedGroup, Strength, Up
from ebbtide.model.objects import tables, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.controllers import awaits_controller
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.marks import Clue, Marks, is_telling, marks_of, weigh
from ebbtide.needs.rbac import WRITE, Rights, spellings

_RUN_ONCE = frozenset({kinds.JOB, kinds.CRON_JOB})
_MOST_NAMED = 6  # Where more are as likely as each other, the plan does not give the evidence for each.


class Finalizing(NamedTuple):
    """A workload that may write the object, and so could clear its finalizer."""

    workload: Ref
    rank: int
    backed: bool  # There is good evidence for it, beyond its right to write.
    named: bool  # Its rights name the API group.
    watches: bool
    evidence: tuple[Clue, ...]  # The weightiest first.

    @property
    def because(self) -> str:
        return ", and ".join(clue.says for clue in self.evidence[:2]) or "it has the rights"

    @property
    def standing(self) -> int:
        """Its rank, but for being the leader."""
        return self.rank - 2 * sum(clue.weight for clue in self.evidence if clue.by_lease)


class Attribution(NamedTuple):
    """The likeliest controllers of one finalizer, which are all equally so."""

    finalizer: str
    marks: Marks
    likely: Sequence[Finalizing]
    sure: bool


class _Ranking(NamedTuple):
    """Those who may write a kind, everywhere or in one namespace."""

    able: dict[Ref, Finalizing]
    backed: list[Finalizing]  # The best of those with good evidence.
    by_app: dict[str, list[Finalizing]]
    best: list[Finalizing]


class Attributions:
    """Get it by `index.memoised(Attributions)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index, self._rights = index, index.memoised(Rights)
        self._rankings: dict[tuple[Marks, str], _Ranking] = {}
        self._found: dict[Ref, list[Attribution]] = {}

    def of(self, ref: Ref) -> list[Attribution]:
        """One for each finalizer. A volume that is to be reclaimed has one, even with no finalizer."""
        if ref not in self._found:
            obj = self._index.objects[ref]
            names = (added_finalizers(obj) or [""]) if awaits_controller(ref, obj) else []
            self._found[ref] = [
                self._attribute(ref, name, marks_of(self._index, ref, obj, name)) for name in names
            ]
        return self._found[ref]

    def able(self, ref: Ref, marks: Marks) -> list[dict[Ref, Finalizing]]:
        """All who could clear the finalizer, in a few tables that objects share."""
        return [each.able for each in self._rankings_for(ref, marks)]

    def ranked(self, marks: Marks, namespace: str) -> list[Finalizing]:
        """All who could clear such a finalizer, best first."""
        able = self._ranking(marks, "").able | self._ranking(marks, namespace).able
        return sorted(able.values(), key=lambda each: (-each.rank, each.workload))

    def _attribute(self, ref: Ref, finalizer: str, marks: Marks) -> Attribution:
        rankings = self._rankings_for(ref, marks)
        if backed := _best_of(each.backed for each in rankings):
            return Attribution(finalizer, marks, backed, sure=True)
        app = self._index.app_of(ref)
        if beside := _best_of(each.by_app.get(app, []) for each in rankings if app):
            # Nobody ships a custom resource beside a workload that has just its rights by chance.
            fitting = not ref.kind.built_in and beside[0].named and beside[0].watches
            return Attribution(
                finalizer, marks, beside, len(beside) == 1 and fitting and not _is_signed(marks)
            )
        return Attribution(finalizer, marks, _best_of(each.best for each in rankings), sure=False)

    def _rankings_for(self, ref: Ref, marks: Marks) -> list[_Ranking]:
        found = [self._ranking(marks, place) for place in dict.fromkeys(("", ref.namespace))]
        resource = self._index.discovery.find(ref.kind)
        if resource and (entrusted := self._rights.writers_by_name(ref, resource.plural)):
            clue = Clue(2, f"one of its rules names {ref}")
            found.append(
                self._rank(self._judge(marks, ref.namespace, each, clue) for each in sorted(entrusted))
            )
        return found

    def _ranking(self, marks: Marks, namespace: str) -> _Ranking:
        if (marks, namespace) not in self._rankings:
            resource = self._index.discovery.find(marks.kind)
            writers = {
                workload
                for spelling in (spellings(marks.kind.group, resource.plural) if resource else ())
                for verb in WRITE
                for workload in self._rights.holders(verb, *spelling).get(namespace, ())
                if not is_run_by(self._index, workload, marks.kind)
            }
            self._rankings[marks, namespace] = self._rank(
                self._judge(marks, namespace, w) for w in sorted(writers)
            )
        return self._rankings[marks, namespace]

    def _rank(self, found: Iterable[Finalizing]) -> _Ranking:
        able = {each.workload: each for each in found if each.workload.kind not in _RUN_ONCE}
        by_app = grouped((self._index.app_of(ref), each) for ref, each in able.items())
        return _Ranking(
            able,
            _best([each for each in able.values() if each.backed]),
            {app: _best(each) for app, each in by_app.items()},
            _best([*able.values()]),
        )

    def _judge(self, marks: Marks, namespace: str, workload: Ref, *more: Clue) -> Finalizing:
        resource, group = self._index.discovery.find(marks.kind), marks.kind.group
        assert resource is not None

        def names(resource: str) -> bool:
            return any(self._rights.has_rule(workload, verb, group, resource, namespace) for verb in WRITE)

        suspect = weigh(self._index, marks, workload)
        clues = [*suspect.evidence, *more]
        # Many may give a Service or an Ingress its address, or own one, without having a finalizer on it.
        for part in ("finalizers", "status") if not marks.kind.built_in else ():
            if names(f"{resource.plural}/{part}"):
                clues.append(Clue(1, f"it may write {resource.plural}/{part}"))
        for domain in marks.domains:
            if domain != group and self._rights.writes_group(workload, domain):
                clues.append(Clue(1, f"it may write kinds of {domain}"))
        exact = names(resource.plural)
        named = exact or names("*") or bool(more)
        watches = self._rights.may(workload, "watch", group, resource.plural, namespace)
        if exact and watches and suspect.controls and not (clues or marks.kind.built_in):
            clues.append(Clue(1, f"it is named as controllers are, and has a rule for {resource.plural}"))
        weight = sum(clue.weight for clue in clues)
        rank = 2 * weight + 2 * watches + named + exact + suspect.controls - 3 * suspect.assists
        # It takes more where a field manager has another name, or where this may be any cluster-admin.
        backed = weight >= (2 if _is_signed(marks) or not (named or suspect.controls) else 1)
        evidence = tuple(sorted(clues, key=lambda clue: -clue.weight))
        return Finalizing(workload, rank, backed, named, watches, evidence)


def is_run_by(index: ObjectIndex, workload: Ref, kind: Kind) -> bool:
    """Whether an object of the kind owns the workload. A database is not its own operator."""
    return any(
        owner.get("kind") == kind.name and text(owner, "apiVersion").startswith(f"{kind.group}/")
        for owner in tables(index.objects[workload], "metadata.ownerReferences")
    )


def _is_signed(marks: Marks) -> bool:
    return is_telling(marks.writer)


def _best(found: list[Finalizing]) -> list[Finalizing]:
    top = max((each.rank for each in found), default=0)
    return [each for each in found if each.rank == top]


def _best_of(tiers: Iterable[list[Finalizing]]) -> list[Finalizing]:
    """The best of lists that each have one rank. A list that wins alone is given itself, to be shared."""
    found = [tier for tier in tiers if tier]
    top = [tier for tier in found if tier[0].rank == max(each[0].rank for each in found)]
    return top[0] if len(top) == 1 else [*{each.workload: each for tier in top for each in tier}.values()]


def finalized_objects(index: ObjectIndex) -> list[Ref]:
    return [ref for ref, obj in index.of(*index.by_kind) if awaits_controller(ref, obj)]


def needs(index: ObjectIndex) -> Iterator[NeedGroup]:
    """A finalized object needs its likeliest controllers, and where those are a guess, all who could be."""
    attributions = index.memoised(Attributions)
    # Objects that are alike share their lists and tables of workloads, which are told apart by identity.
    likely: dict[tuple[int, str, bool], tuple[Sequence[Finalizing], list[Ref]]] = {}
    possible: dict[int, tuple[dict[Ref, Finalizing], list[Ref]]] = {}
    for ref in index.memoised(finalized_objects):
        for finalizer, marks, controllers, sure in attributions.of(ref):
            named = finalizer if len(controllers) <= _MOST_NAMED else ""
            likely.setdefault((id(controllers), named, sure), (controllers, []))[1].append(ref)
            for able in () if sure else attributions.able(ref, marks):
                possible.setdefault(id(able), (able, []))[1].append(ref)
    for (_, finalizer, sure), (controllers, refs) in likely.items():
        verb = "is finalized by" if sure else "may be finalized by"
        for tier in [[each] for each in controllers] if len(controllers) <= _MOST_NAMED else [controllers]:
            because = ": ".join(filter(None, (finalizer, tier[0].because)))
            workloads = [each.workload for each in tier]
            yield NeedGroup(refs, workloads, "finalizer", Strength.FINALIZER, verb, Up.NOTHING, because)
    for able, refs in possible.values():
        yield NeedGroup(refs, [*able], "finalizer", Strength.CONTROLLER, "may be finalized by", Up.NOTHING)
