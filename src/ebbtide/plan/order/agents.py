"""A node's network and storage agents come before other Pods, and go after them."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import NeedGroup, Strength, Up
from ebbtide.model.objects import number, text
from ebbtide.model.refs import Ref
from ebbtide.needs.agents import Agent, agents, on_host_network
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights
from ebbtide.needs.startup import Startup
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.order.families import Families, Family
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.groups import order_group
from ebbtide.plan.order.items import Item, Items
from ebbtide.plan.order.settling import goes_later
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.removing.targets import Cause
from ebbtide.plan.state import PlanningState


def start_agents_first(state: PlanningState, items: Items, graph: Graph) -> None:
    if not any(item.ref.kind == kinds.DAEMON_SET and (item.apply or item.ready) for item in items):
        return
    index = state.after
    for group, exempt in _groups(index):
        starting = list(filter(None, map(items.get, group.targets)))
        helpers = index.memoised(Startup).of(_likely_helpers(index, group))
        alike: dict[tuple[tuple[str, Ref], ...], dict[str, Ref]] = defaultdict(dict)
        for item in items:
            if item.apply and _is_served(index, item.ref) and item.ref not in exempt:
                steps = (
                    (step, agent.ref)
                    for agent in starting
                    if not agent.comes_after(item) and (step := _awaited(agent, item.ref in helpers))
                )
                alike[tuple(steps)][item.apply] = item.ref
        for targets, subjects in alike.items():
            order_group(graph, group, subjects, dict(targets), down=False)


def stop_agents_last(state: PlanningState, removal: Removal, families: Families, graph: Graph) -> None:
    if not any(ref.kind == kinds.DAEMON_SET for ref in removal.deletions):
        return
    for group, exempt in _groups(state.now):
        stopping = {family: ref for ref in group.targets for family in families.of(ref)}
        needed = {family for ref in exempt for family in families.of(ref)}
        served: dict[Family, Ref] = {}
        for ref in removal.deletions:
            if _is_served(state.now, ref):
                for family in families.of(ref):
                    served.setdefault(family, state.now.top_workload(ref))
        alike: dict[tuple[Family, ...], dict[str, Ref]] = defaultdict(dict)
        for family, ref in served.items():
            if family not in needed and family.root.cause is not Cause.RECREATE:
                alike[tuple(each for each in stopping if not goes_later(family, each))][family.end] = ref
        for targets, subjects in alike.items():
            starts = {start: stopping[family] for family in targets for start in family.starts}
            order_group(graph, group, subjects, starts, down=True)


def _groups(index: ObjectIndex) -> Iterator[tuple[NeedGroup, set[Ref]]]:
    """The agents of each sort, and all that those need, which therefore cannot wait for them."""
    started: list[Ref] = []
    for sort, found in index.memoised(agents).items():
        if found:
            started += found
            homes = {ref.namespace for ref in found}
            companions = [
                ref
                for ref in index.workloads
                if sort is Agent.NETWORK and ref.namespace in homes and on_host_network(index.templates[ref])
            ]
            group = NeedGroup((), found, "agent", Strength.AGENT, f"gets its {sort} from", Up.READY)
            yield group, index.memoised(Startup).of([*started, *companions])


def _is_served(index: ObjectIndex, ref: Ref) -> bool:
    """A Pod on the host's network needs no network agent, and is often what an agent itself relies on."""
    return ref.kind in kinds.WORKLOADS and not on_host_network(index.templates[ref])


def _likely_helpers(index: ObjectIndex, group: NeedGroup) -> list[Ref]:
    """What an agent may need with no reference to show it: controllers beside it, and cluster services."""
    homes, rights = {ref.namespace for ref in group.targets}, index.memoised(Rights)
    return [
        ref
        for ref in index.workloads
        if (ref.namespace in homes and ref in rights.grants)
        or text(index.templates[ref], "spec.priorityClassName").startswith("system-")
    ]


def _awaited(agent: Item, by_helper: bool) -> str | None:
    """An agent that is serving some nodes holds nothing up for its rollout, or for one broken node."""
    serving = agent.change.verb is not Verb.RECREATE and number(agent.change.live, "status.numberReady")
    return agent.apply if by_helper or serving else agent.ready or agent.apply
