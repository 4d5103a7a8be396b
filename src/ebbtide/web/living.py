"""An app's objects as they are on its cluster, and who needs whom."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from ebbtide.argo.application import RESOURCE, SET_RESOURCE
from ebbtide.argo.values import moment
from ebbtide.engine.censoring import read_secrets
from ebbtide.engine.reader import Reader, read_refs
from ebbtide.explain.why import ask
from ebbtide.explain.why.answer import is_trouble
from ebbtide.health import assess
from ebbtide.health.state import HEALTHY
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.censor import Censor
from ebbtide.model.objects import Obj, dig, terminating, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.needs import infer
from ebbtide.needs.index import ObjectIndex
from ebbtide.tasks import gather
from ebbtide.web.hints import Hints
from ebbtide.web.holds import held_for, read_holds
from ebbtide.web.picture import Node, Picture, Subject

_OFFSPRING = (kinds.REPLICA_SET, kinds.JOB, kinds.POD)
_PAGES = {RESOURCE.kind: "application", SET_RESOURCE.kind: "set"}
_SLOW = timedelta(seconds=3)  # A deletion that takes longer is asked about.


async def read_live(client: Client, refs: Collection[Ref], hints: Hints, censor: Censor) -> Reader:
    """These objects and their workloads' offspring, all watched from now on."""
    reader = Reader(client, await client.discover())
    running = {ref.namespace for ref in refs if ref.kind in kinds.WORKLOADS or not ref.kind.built_in} - {""}
    wanted = [*refs, *(kind.ref(namespace, "") for kind in _OFFSPRING for namespace in running)]
    offspring = (
        reader.read_kind(each, running) for each in filter(None, map(reader.discovery.find, _OFFSPRING))
    )

    async def secrets() -> None:
        censor.learn(await read_secrets(client, (ref.namespace for ref in refs)))

    await gather([read_refs(reader, dict.fromkeys(refs, "")), secrets(), *offspring])
    censor.learn_names(reader.objects)
    hints.watch_all(client, reader.discovery, wanted)
    return reader


async def stuck_among(reader: Reader, refs: Iterable[Ref]) -> dict[Ref, str]:
    """The deletions that waiting will not finish, each with its root cause."""
    since = (moment(text(reader.objects.get(ref), "metadata.deletionTimestamp")) for ref in refs)
    if not any(datetime.now(UTC) - each > _SLOW for each in since if each):
        return {}
    answer = await ask(reader.client)
    return {
        ref: next(root.says for root in finding.roots() if is_trouble(root))
        for top in answer.findings
        for finding in top.walk()
        if is_trouble(finding)
        for ref in finding.objects
        if terminating(reader.objects.get(ref, {}))
    }


async def live_picture(
    reader: Reader, nodes: Mapping[Ref, Node], rules: Sequence[Rule], known: dict[Ref, Obj], hints: Hints
) -> Picture:
    """`known` keeps the bodies of what is missing, so that an object keeps its place when it goes."""
    live, picture = reader.objects, Picture()
    known |= {ref: live[ref] for ref in nodes if ref in live}
    stuck = await stuck_among(reader, nodes)
    shown = dict(nodes)
    index = ObjectIndex(live, reader.discovery)
    for ref in (ref for kind in _OFFSPRING for ref in index.by_kind.get(kind, ()) if ref not in nodes):
        top = index.top_workload(ref)
        owner = next((each for each in (top, *index.owners(top)) if each in nodes), None)
        if owner and (ref.kind != kinds.REPLICA_SET or dig(live[ref], "status.replicas")):
            health = assess(live[ref]) or HEALTHY
            shown[ref] = Node.of(ref, health.state.lower(), health.message)
            nodes[owner].parts.append(shown[ref])
    holds = (await read_holds(reader.client, hints, shown)).held
    for ref, node in shown.items():
        if ref in stuck:
            node.state, node.message = "stuck", stuck[ref]
        elif ref in holds:
            node.state, node.message = "held", held_for(holds[ref])
        elif terminating(live.get(ref, {})):
            left = ", ".join(texts(live[ref], "metadata.finalizers"))
            node.state, node.message = "terminating", left and f"waiting for the finalizer {left}"
    for ref, node in nodes.items():
        node.link = str(Subject(_PAGES[ref.kind], ref.namespace, ref.name)) if ref.kind in _PAGES else ""
        picture.add(node)
    for need in infer(
        ObjectIndex({ref: known[ref] for ref in nodes if ref in known}, reader.discovery, rules)
    ):
        picture.order(need.target.key, need.subject.key, need.evidence)
    return picture
