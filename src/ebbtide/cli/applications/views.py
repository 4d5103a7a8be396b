"""Applications as text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from ebbtide.argo.status import listed
from ebbtide.cli.applications import reading
from ebbtide.cli.tables import tabulate
from ebbtide.cli.terminal import paint
from ebbtide.model.applications import listed_ref, result_subject
from ebbtide.model.objects import Obj, dig, number, table, tables, terminating, text, texts
from ebbtide.sources.urls import shown


def name(app: Obj) -> str:
    return f"{text(app, 'metadata.namespace')}/{text(app, 'metadata.name')}"


def data(value: Any, output: str) -> str:
    return json.dumps(value, indent=2) if output == "json" else yaml.safe_dump(value).rstrip("\n")


def applications(apps: Sequence[Obj]) -> str:
    header = ("NAME", "CLUSTER", "NAMESPACE", "PROJECT", "STATUS", "HEALTH", "SYNCPOLICY", "CONDITIONS")
    rows = []
    for app in apps:
        source = next(iter(reading.view(app).sources), {})
        rows.append(
            (
                name(app),
                _cluster(app),
                text(app, "spec.destination.namespace"),
                text(app, "spec.project"),
                text(app, "status.sync.status") or "Unknown",
                text(app, "status.health.status") or "Unknown",
                _policy(app),
                ",".join(dict.fromkeys(texts(app, "status.conditions.type"))) or "<none>",
                _repository(source),
                text(source, "path") or text(source, "chart"),
                text(source, "targetRevision"),
            )
        )
    return tabulate((*header, "REPO", "PATH", "TARGET"), rows)


def application(app: Obj, *, operation: bool = False, parameters: bool = False) -> str:
    state = table(app, "status.operationState")
    conditions = [
        (text(each, "type"), text(each, "lastTransitionTime"), line(text(each, "message")))
        for each in tables(app, "status.conditions")
    ]
    settings = [
        (text(each, "name"), text(each, "value"))
        for source in reading.view(app).sources
        for each in tables(source, "helm.parameters")
    ]
    objects = _objects(app)
    sections = (
        fields(_summary(app)),
        conditions and tabulate(("CONDITION", "SINCE", "MESSAGE"), conditions),
        operation and state and fields(_operation(state)),
        parameters and settings and tabulate(("NAME", "VALUE"), settings),
        objects
        and tabulate(("GROUP", "KIND", "NAMESPACE", "NAME", "STATUS", "HEALTH", "HOOK", "MESSAGE"), objects),
    )
    return "\n\n".join(section for section in sections if isinstance(section, str))


def history(app: Obj, output: str) -> str:
    entries = tables(app, "status.history")
    if output == "id":
        return "\n".join(str(number(each, "id")) for each in entries)
    rows = [
        (
            str(number(each, "id")),
            text(each, "deployedAt"),
            _revisions(each),
            ", ".join(map(_repository, listed(each, "source"))),
        )
        for each in entries
    ]
    return tabulate(("ID", "DATE", "REVISION", "SOURCE"), rows)


def progress(app: Obj) -> str:
    parts = [text(app, "status.sync.status") or "Unknown", text(app, "status.health.status") or "Unknown"]
    if terminating(app):
        parts.append("deleting")
    elif reading.running(app):
        parts += [text(app, "status.operationState.phase"), text(app, "status.operationState.message")]
    elif reading.busy(app):
        parts.append("operation requested")
    return paint(
        line(f"{name(app)}: {', '.join(filter(None, parts + texts(app, 'status.conditions.message')))}")
    )


def _summary(app: Obj) -> Iterator[tuple[str, str]]:
    yield "Name", name(app)
    yield "Project", text(app, "spec.project")
    yield "Server", _cluster(app)
    yield "Namespace", text(app, "spec.destination.namespace")
    for source in reading.view(app).sources:
        yield "Repo", _repository(source)
        for label, key in (
            ("Target", "targetRevision"),
            ("Path", "path"),
            ("Chart", "chart"),
            ("Ref", "ref"),
        ):
            yield f"  {label}", text(source, key)
    yield "Sync Policy", _policy(app)
    revisions = _revisions(table(app, "status.sync"))
    yield "Sync Status", (text(app, "status.sync.status") or "Unknown") + (revisions and f" ({revisions})")
    health = text(app, "status.health.status") or "Unknown"
    yield "Health Status", ": ".join(filter(None, (health, text(app, "status.health.message"))))
    yield "Deleting Since", text(app, "metadata.deletionTimestamp")


def _operation(state: Obj) -> Iterator[tuple[str, str]]:
    yield "Operation", "Sync (dry run)" if dig(state, "operation.sync.dryRun") else "Sync"
    yield "Sync Revision", _revisions(table(state, "syncResult"))
    for label, key in (
        ("Phase", "phase"),
        ("Start", "startedAt"),
        ("Finished", "finishedAt"),
        ("Message", "message"),
    ):
        yield label, text(state, key)


def _objects(app: Obj) -> list[tuple[str, ...]]:
    """What the app has now, and what its last operation also touched: hooks, and objects that it pruned."""
    current = {listed_ref(each): each for each in tables(app, "status.resources")}
    cluster_scoped = {ref.kind for ref in current if not ref.namespace}
    synced = {listed_ref(each): each for each in tables(app, "status.operationState.syncResult.resources")}
    results = {result_subject(r, namespaced=r.kind not in cluster_scoped): each for r, each in synced.items()}
    rows: list[tuple[str, ...]] = []
    for ref in current | results:
        now, result = current.get(ref), results.get(ref)
        hook = text(result, "hookType")
        status = text(result, "hookPhase") if hook else text(now, "status") or text(result, "status")
        message = line(text(now, "health.message") or text(result, "message"))
        rows.append((*ref.kind, ref.namespace, ref.name, status, text(now, "health.status"), hook, message))
    return rows


def fields(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{label + ':':<16}{paint(line(value))}" for label, value in pairs if value)


def _policy(app: Obj) -> str:
    automated = reading.view(app).automated
    return "Manual" if automated is None else "Auto-Prune" if automated.prune else "Auto"


def _cluster(app: Obj) -> str:
    return text(app, "spec.destination.server") or text(app, "spec.destination.name")


def _repository(source: Obj) -> str:
    return shown(text(source, "repoURL"))


def _revisions(holder: Obj) -> str:
    revisions = texts(holder, "revisions") or texts(holder, "revision")
    return ", ".join(each[:7] if re.fullmatch("[0-9a-f]{40,}", each) else each for each in revisions)


def line(message: str) -> str:
    return " ".join(message.split())
