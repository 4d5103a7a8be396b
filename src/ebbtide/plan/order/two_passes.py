"""Recreation: down in reverse order of needs and waves, then up in forward order."""

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import dig, text
from ebbtide.model.plan import Action, Step, Work
from ebbtide.model.refs import Ref, some
from ebbtide.plan.changing.changes import Verb
from ebbtide.plan.changing.pauses import Pause
from ebbtide.plan.changing.volumes import Release
from ebbtide.plan.order.families import Families
from ebbtide.plan.order.graph import Graph
from ebbtide.plan.order.items import Item, Items, await_gone
from ebbtide.plan.order.schedule import Position, Schedule
from ebbtide.plan.state import PlanningState, by_subject


class TwoPasses:
    def __init__(
        self, state: PlanningState, items: Items, families: Families, graph: Graph, schedule: Schedule
    ) -> None:
        self._state, self._items, self._families = state, items, families
        self._graph, self._schedule = graph, schedule

    def order(self, pauses: dict[Ref, Pause], releases: list[Release]) -> None:
        recreated = [item for item in self._items if item.change.verb is Verb.RECREATE]
        needs = by_subject(self._state.needs_after) if recreated or pauses else {}
        first_wave: dict[str, Position] = {}
        for item in sorted(recreated, key=lambda item: item.at):
            at = first_wave.setdefault(item.app, item.at)
            stops = [
                self._stop(ref, pause, item.ref) for ref, pause in pauses.items() if item.ref in pause.claims
            ]
            self._take_down(item, [*self._families.starts(item.ref), *stops], at, needs.get(item.ref, []))
        for ref, pause in pauses.items():
            for claim in self._state.vacated.intersection(pause.claims):
                self._stop(ref, pause, claim)
            if not self._families.of(ref):
                self._start(ref, pause, needs.get(ref, []))
        for release in releases:
            self._release(release)

    def _take_down(self, item: Item, opening: list[str], at: Position, needs: list[Need]) -> None:
        """The first pass begins as late as it can: after earlier waves and what the new object needs."""
        for end in self._families.ends(item.ref):
            self._graph.order(end, item.apply, "the old one must go first")
        self._schedule.place(item.app, "apply", at, opening, [])
        for need in needs:
            target = self._items.get(need.target) if need.up is not Up.NOTHING else None
            if target and target.change.verb is not Verb.RECREATE and target.at <= at:
                for step in opening:
                    self._graph.order(
                        target.apply, step, f"the new {item.ref} needs {target.ref}", Strength.FOREIGN
                    )

    def _stop(self, workload: Ref, pause: Pause, claim: Ref) -> str:
        state, graph, app = self._state, self._graph, str(pause.goal.app)
        why = f"it mounts {some(pause.claims)}"
        stop = graph.add(
            Step(f"stop {workload.key}", Action.STOP, app, workload, why, uid=state.uid(workload))
        )
        pods = [ref for ref, _ in state.now.of(kinds.POD) if state.now.top_workload(ref) == workload]
        gone = [graph.add(await_gone(state, app, pod, f"run by {workload}")) for pod in pods]
        for step in gone:
            graph.order(stop, step, f"it is run by {workload}")
        for step in (stop, *gone):
            for start in self._families.starts(claim):
                graph.order(step, start, f"{workload} mounts {claim}", Strength.STORAGE)
        return stop

    def _start(self, workload: Ref, pause: Pause, needs: list[Need]) -> None:
        """An apply brings back the replicas that a manifest sets, and a step of its own any others."""
        graph, item, app = self._graph, self._items.get(workload), str(pause.goal.app)
        steps = [item.apply] if item and item.apply else []
        if item is None or dig(item.change.body, "spec.replicas") is None:
            why, work = (
                f"back to {pause.replicas} replicas",
                Work(body={"spec": {"replicas": pause.replicas}}),
            )
            start = Step(
                f"start {workload.key}",
                Action.START,
                app,
                workload,
                why,
                uid=self._state.uid(workload),
                work=work,
            )
            graph.order(steps[0] if steps else None, graph.add(start), "it starts with its new template")
            steps.append(start.id)
        graph.steps[steps[-1]].work.restores = True
        for end in (end for claim in pause.claims for end in self._families.ends(claim)):
            graph.order(end, steps[0], "its old claim must go first", Strength.STORAGE)
        mounted = {*pause.claims, *(need.target for need in needs if need.rule == "claim")}
        for claim in filter(None, map(self._items.get, sorted(mounted))):
            for step in steps:
                graph.order(claim.apply, step, f"{workload} mounts {claim.ref}", Strength.STORAGE)
        if item:
            ready = self._items.await_ready(item)
            graph.order(steps[-1], ready, "it must be running first")
            self._schedule.place(app, "apply", item.ready_at, [], [ready])

    def _release(self, release: Release) -> None:
        volume, claim, live = (
            release.volume,
            self._items.objects[release.claim],
            self._state.now.objects[release.volume],
        )
        work = Work(body={"namespace": claim.ref.namespace, "name": claim.ref.name}, live=live, restores=True)
        why = f"so that the new {claim.ref} can bind to it"
        step = self._graph.add(
            Step(f"release {volume.key}", Action.RELEASE, claim.app, volume, why, work=work)
        )
        if old_claim := self._state.now.by_uid.get(text(live, "spec.claimRef.uid")):
            ends = self._families.ends(old_claim)
            for end in ends or [
                self._graph.add(await_gone(self._state, claim.app, old_claim, "it is being deleted"))
            ]:
                self._graph.order(end, step, f"{old_claim} is bound to it", Strength.STORAGE)
        self._graph.order(step, claim.apply, f"{claim.ref} is to have {volume}", Strength.STORAGE)
