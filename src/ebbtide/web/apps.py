"""Command-line apps, by way of the public API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from ebbtide.api.cluster import Cluster
from ebbtide.api.rules import shipped_rules
from ebbtide.engine import records
from ebbtide.engine.approval import confirming_data
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.explain.why import Connection
from ebbtide.health import State, worst
from ebbtide.kube import Client
from ebbtide.model.app import App, Delete, Request, Sync
from ebbtide.model.censor import Censor
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.events import Waiting, Warned
from ebbtide.model.objects import Obj
from ebbtide.model.plan import Plan
from ebbtide.model.refs import Ref
from ebbtide.model.resources import SECRETS
from ebbtide.model.status import AppStatus
from ebbtide.plan.comparison import compared
from ebbtide.web.attempts import LOOK_AGAIN, Attempts
from ebbtide.web.details import details_of
from ebbtide.web.hints import Hints
from ebbtide.web.living import live_picture, read_live
from ebbtide.web.picture import Node, Subject, View, remarks
from ebbtide.web.proposals import Proposal
from ebbtide.web.source import Source


class AppPage:
    def __init__(
        self, client: Client, subject: Subject, censor: Censor, source: Source | None, attempts: Attempts
    ) -> None:
        self._client, self._cluster, self._subject, self._censor = client, Cluster(client), subject, censor
        self._source = source if source and source.subject == subject else None
        self._app, self._attempts = App(subject.name, subject.namespace), attempts

    async def views(self) -> AsyncGenerator[View]:
        known: dict[Ref, Obj] = {}
        async with Hints() as hints:
            hints.watch(self._client, SECRETS, self._app.namespace)
            if self._source:
                hints.poll(self._source.change_detector())
            while True:
                view = await self._look(hints, known)
                yield view
                await hints.wait(LOOK_AGAIN if view.sync in ("Syncing", "Deleting") else None)

    async def details(self, ref: Ref, connection: Connection) -> Obj:
        return await details_of(self._client, ref, connection, self._censor)

    async def propose(self, action: str, prune: bool) -> Proposal:
        request: Request
        if action == "delete":
            given = self._source.request.app if self._source else self._app
            request = Delete(replace(given, manifests=()))
        elif self._source is None:
            raise EbbtideError(self._no_source)
        else:
            request = replace(await self._source.current(afresh=True), prune=prune)
        plan = await self._cluster.plan(request)
        if plan.withheld_data:
            plan = await self._cluster.plan(confirming_data(request, plan))
        proposal = Proposal(self._subject, action, [plan], self._censor)
        proposal.work, proposal.stoppable = lambda: self._run(plan, proposal), True
        proposal.has_work = action == "delete" or plan.has_changes or _changes_record(plan)
        if action == "sync" and proposal.has_work and not (plan.has_changes or plan.refused):
            proposal.remarks += remarks(
                "note", ["No object changes. Only the app's record is brought up to date."]
            )
        return proposal

    async def _run(self, plan: Plan, proposal: Proposal) -> None:
        """With nobody to approve more, the engine stops rather than do what the plan did not show."""
        self._attempts.errors.pop(self._subject, None)
        try:
            async with aclosing(self._cluster.run(plan, confirm_deletion=bool(plan.to_confirm))) as events:
                async for event in events:
                    proposal.progress.hear(event)
                    whole = (
                        isinstance(event, Waiting) and event.step is None and f"waiting for {event.reason}"
                    )
                    proposal.news = remarks("progress", [whole or ""])
                    proposal.remarks += remarks(
                        "warning", [event.message] if isinstance(event, Warned) else []
                    )
                    proposal.version += 1
        except EbbtideError as error:
            self._attempts.errors[self._subject] = self._censor.hide(str(error))
            raise
        if self._source:
            self._source.has_been_installed = True

    @property
    def _no_source(self) -> str:
        name, namespace = self._app.name, self._app.namespace
        command = f"ebbtide ui {name} -n {namespace} -f SOURCE"
        return f"The cluster does not keep this app's source. To compare and sync it here, run: {command}"

    async def _look(self, hints: Hints, known: dict[Ref, Obj]) -> View:
        stored = await records.read(self._client, self._app)
        if stored or not self._source:
            status = await self._cluster.status(self._app.name, self._app.namespace)
        else:
            status = AppStatus(self._app.name, self._app.namespace, "Missing")
        if stored and self._source:
            self._source.has_been_installed = True
        nodes = {each.ref: Node.of(each.ref, each.health.lower(), each.message) for each in status.objects}
        running, failures = await self._attempts.of(status)
        sync, problems = await self._compare(nodes, known) if self._source else ("", [])
        health = status.health
        if health == State.MISSING and any(each.ref not in nodes for each in status.objects):
            health = worst(State(each.health) for each in status.objects if each.ref in nodes).value
        reader = await read_live(self._client, nodes, hints, self._censor)
        rules = (*shipped_rules(), *(stored.record.rules if stored else ()))
        return View(
            subject=self._subject,
            picture=await live_picture(reader, nodes, rules, known, hints),
            health=health,
            sync=running or sync,
            failures=[*problems, *failures],
            facts={"Record in": self._app.namespace} if stored else {},
            remarks=[
                *remarks("note", [] if stored else ["This app is not installed on the cluster."]),
                *remarks("note", [] if self._source else [self._no_source]),
            ],
            cannot=({} if self._source else {"sync": self._no_source})
            | ({} if stored else {"delete": "It is not installed, so there is nothing to delete."}),
        )

    async def _compare(self, nodes: dict[Ref, Node], known: dict[Ref, Obj]) -> tuple[str, list[str]]:
        """Adds what only the source has, marks what differs from it, and drops what has left both."""
        assert self._source
        try:
            app = (await self._source.current()).app
            plan = await self._cluster.plan(Sync(replace(app, policy=replace(app.policy, comparing=True))))
        except ClusterError:
            raise
        except EbbtideError as error:
            return "Unknown", [f"Source: {error}"]
        self._censor.learn_from(plan.context.censor)
        decision, diffs = plan.context.decision, {step.ref: step.diff for step in plan.steps if step.diff}
        known |= {ref: change.body for ref, change in decision.state.changes.items()}
        for each in compared(decision, plan.context.goals[0]):
            node = nodes.setdefault(each.ref, Node.of(each.ref, "unknown" if each.live else "missing"))
            node.sync, node.diff = "Synced" if each.synced else "OutOfSync", diffs.get(each.ref, ())
            if each.extra:
                node.message = node.message or "it is no longer in the source"
        for ref in [ref for ref, node in nodes.items() if not node.sync]:
            if ref not in decision.state.snapshot.objects and nodes[ref].state != "unknown":
                del nodes[ref]
        differs = any(node.sync == "OutOfSync" for node in nodes.values())
        refusals = [*plan.refusals, *(f"{step.ref}: {step.refusal}" for step in plan.steps if step.refusal)]
        return "OutOfSync" if differs else "Synced", [f"Sync would fail: {each}" for each in refusals]


def _changes_record(plan: ExecutablePlan) -> bool:
    """A sync that writes no object may still have an operation to finish, or a delete hook to store."""
    instance = plan.context.goals[0].app.instance
    stored, after = plan.context.stored.get(instance), plan.context.decision.records[instance].after
    parts = ("operation", "options", "rules", "delete_hooks")
    return not (stored and after) or (
        {*stored.record.objects, *stored.record.leftovers} != {*after.objects, *after.leftovers}
        or any(getattr(stored.record, each) != getattr(after, each) for each in parts)
    )
