"""Owners as requests to the planner, which then knows them as it knows any app."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from ebbtide.inventories import journals
from ebbtide.inventories.finding import options_of
from ebbtide.inventories.owner import Marks, Owner
from ebbtide.inventories.tools import any_keeps
from ebbtide.model.app import Delete
from ebbtide.model.grouping import grouped
from ebbtide.model.inventory import ForeignInventory
from ebbtide.model.objects import Obj, ref_of, uid_of
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.model.tracking import Tracking

_PLAIN = Tracking()


@dataclass(frozen=True, slots=True)
class _Claim:
    instance: str
    bears: Marks
    stamp: str  # Argo CD's or Ebbtide's, when it was found. A new one means a new owner.


@dataclass(frozen=True, slots=True)
class Claims(Tracking):
    """Tracking by each tool's own marks, which is asked again at the moment of each deletion."""

    claims: Mapping[Ref, _Claim] = field(default_factory=dict)
    instances: Set[str] = frozenset()
    otherwise: Tracking = _PLAIN

    def owner(self, ref: Ref, obj: Obj) -> str:
        stamp, claim = _PLAIN.owner(ref, obj), self.claims.get(ref)
        if claim and stamp == claim.stamp and claim.bears(ref, obj):
            return claim.instance
        if stamp in self.instances and stamp.count("_") > 1:  # A hook that this teardown ran.
            return stamp
        return self.otherwise.owner(ref, obj)


def requests_for(owners: Sequence[Owner], rules: tuple[Rule, ...]) -> list[Delete]:
    """For the owners of one cluster. Children come first, so that their journals go before their parents'."""
    claims: dict[Ref, _Claim] = {}
    for owner in owners:
        for obj in owner.records:
            claims[ref_of(obj)] = _Claim(owner.instance, _is(uid_of(obj)), _PLAIN.owner(ref_of(obj), obj))
    # Where two list an object, one that would keep it has the say.
    for sparing in (True, False):
        for owner in owners:
            for ref, obj in owner.members.items():
                if not sparing or ref in owner.kept or (owner.keeps or any_keeps)(obj):
                    claims.setdefault(ref, _Claim(owner.instance, owner.bears, _PLAIN.owner(ref, obj)))
    argo = next((owner.app.policy.tracking for owner in owners if owner.app), _PLAIN)
    shared = Claims(claims=claims, instances={owner.instance for owner in owners}, otherwise=argo)
    children = grouped((owner.parent, journals.address(owner)) for owner in owners)
    return [
        _request(owner, shared, children[owner], rules) for owner in sorted(owners, key=_depth, reverse=True)
    ]


def _is(uid: str) -> Marks:
    return lambda _, obj: uid_of(obj) == uid


def _depth(owner: Owner) -> int:
    return 1 + _depth(owner.parent) if owner.parent else 0


def _request(owner: Owner, shared: Claims, child_journals: list[Ref], rules: tuple[Rule, ...]) -> Delete:
    app = journals.bare_app(owner)
    records = tuple(map(ref_of, owner.records))
    others = {ref for ref in owner.withheld if ref in shared.claims and ref not in owner.members}
    inventory = ForeignInventory(
        records=records,
        finalizers=owner.finalizers,
        keeps=owner.keeps or any_keeps,
        kept=owner.kept,
        withheld={ref: why for ref, why in owner.withheld.items() if ref not in others},
        parent=owner.parent.instance if owner.parent and owner.parent.place is owner.place else "",
        wave=owner.wave,
        depends_on=owner.depends_on,
        precedences=owner.precedences,
        journal=app.record_name,
        revision=uid_of(owner.records[-1]) if owner.records and not owner.app else "",
        journal_stays=owner.report_back is not None,
    )
    own = app.policy.tracking  # Hooks are stamped as their app's tool would stamp them.
    tracking = replace(
        shared, method=own.method, label_key=own.label_key, installation_id=own.installation_id
    )
    found = (*owner.members, *records, *child_journals)
    policy = replace(app.policy, tracking=tracking, found=found, inventory=inventory)
    hooks = owner.hooks if owner.members or owner.begun or not owner.hooks_need_members else ()
    return Delete(replace(app, manifests=tuple(hooks), options=options_of(owner), rules=rules, policy=policy))
