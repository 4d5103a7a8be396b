"""Pruning roles and bindings from under a workload that stays."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped
from ebbtide.model.need import Strength
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.needs.pods import account_of
from ebbtide.needs.rbac import Rights
from ebbtide.plan.order.delays import Awaited, Delay, each_after_all
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState


def new_rights(state: PlanningState, removal: Removal, items: Items, graph: Graph) -> Iterator[Delay]:
    """A workload that stays keeps its old rights until it has its new ones, and its new account."""
    if not any(ref.kind in kinds.RBAC for ref in removal.deletions):
        return
    moves = grouped(
        ((account_of(ref, state.now.templates[ref]), account_of(ref, state.after.templates[ref])), item)
        for ref in state.now.workloads
        if (item := items.get(ref))
    )

    @cache
    def lost(account: Ref) -> list[Ref]:
        going = (ref for ref in state.now.memoised(Rights).sources_of(account) if ref in removal.deletions)
        return [ref for ref in going if removal.behind[ref].cause is not Cause.RECREATE]

    @cache
    def gained(account: Ref) -> list[Item]:
        sources = state.after.memoised(Rights).sources_of(account)
        staying = (items.get(ref) for ref in sources if ref not in removal.deletions)
        return [item for item in staying if item and item.apply]

    waits: dict[Ref, list[Awaited]] = defaultdict(list)  # By old account.
    apps = {old: workloads[0].app for (old, _), workloads in moves.items()}
    for (old, new), workloads in moves.items():
        user = workloads[0].ref
        for item in gained(new) if lost(old) else ():
            waits[old].append(
                (item.apply, f"{user} first gets its rights from {item.ref}", Strength.RUNS_WITH)
            )
        for item in workloads if lost(old) else ():
            if item.apply:
                waits[old].append(
                    (item.apply, f"until it is updated, {item.ref} runs as {old}", Strength.CONFIG)
                )
    for account, steps in waits.items():
        why = f"what runs as {account} has its new rights"
        barrier = Step(f"new rights {account.key}", Action.BARRIER, apps[account], why=why)
        yield from each_after_all(graph, lost(account), steps, barrier)
