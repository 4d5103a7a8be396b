"""Read what an answer depends on, and no more. It only gets and lists."""

import asyncio
from collections import Counter
from collections.abc import Set
from datetime import UTC, datetime

from ebbtide.api.rules import shipped_rules
from ebbtide.engine.censoring import censored
from ebbtide.engine.reader import read, select
from ebbtide.explain.why.answer import Answer
from ebbtide.explain.why.snapshot import Reading, Snapshot
from ebbtide.explain.why.tree import explain
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError, ClusterError, EbbtideError
from ebbtide.model.objects import ref_of
from ebbtide.model.options import nearest
from ebbtide.model.refs import Ref, some
from ebbtide.tasks import gather

_AT_ONCE = 12  # Each takes a connection, whose handshake costs more than most lists.
_MANY = 8  # Past this many requests for one kind, one wider list is cheaper.


async def ask(client: Client, kind: str = "", name: str = "", namespace: str = "") -> Answer:
    """About one object, whose kind is written as for kubectl, or without one about all that is stuck."""
    discovery = await client.discover()
    snapshot = Snapshot(discovery, datetime.now(UTC), namespace or client.namespace, shipped_rules())
    subject = await _locate(client, snapshot, kind, name) if kind else None
    if subject and subject.kind == kinds.NAMESPACE:
        snapshot.home = subject.name
    slots = asyncio.Semaphore(_AT_ONCE)

    async def read_in_turn(reading: Reading) -> None:
        async with slots:
            await _read(client, snapshot, reading)

    while True:
        answer, wanted = explain(snapshot, subject)
        if not wanted:
            return await _censored(client, answer)
        await gather(map(read_in_turn, sorted(widened(wanted, snapshot))))


async def _censored(client: Client, answer: Answer) -> Answer:
    """Secrets' data is read only for this: evidence and health quote conditions and Events."""
    findings = [finding for top in answer.findings for finding in top.walk()]
    if not (any(finding.evidence for finding in findings) or (answer.health and answer.health.message)):
        return answer
    refs = {ref for finding in findings for ref in finding.objects} | {need.target for need in answer.needs}
    return await censored(client, answer, [*refs, *filter(None, [answer.subject])])


def widened(wanted: Set[Reading], snapshot: Snapshot) -> set[Reading]:
    """The readings, with many narrow ones of a kind replaced by a wider one, unless that has been refused."""
    for scope in ({"name": ""}, {"name": "", "namespace": ""}):
        wider = {reading: reading._replace(**scope) for reading in wanted}  # type: ignore[arg-type]
        counts = Counter(wider.values())
        wanted = {
            wide if (counts[wide] > _MANY or wide in wanted) and wide not in snapshot.failed else narrow
            for narrow, wide in wider.items()
        }
    return {reading for reading in wanted if reading.whole or reading._replace(whole=True) not in wanted}


async def _read(client: Client, snapshot: Snapshot, reading: Reading) -> None:
    kind, namespace, name, whole = reading
    resource = snapshot.discovery.find(kind)
    assert resource is not None
    light = not whole or kind in kinds.CONFIG
    fields = "type=Warning" if kind in kinds.EVENTS else ""
    try:
        if name:
            found = await read(client, resource, kind.ref(namespace, name), metadata_only=light)
            snapshot.add(reading, [found] if found else [])
        else:
            snapshot.add(
                reading, await select(client, resource, namespace, metadata_only=light, fields=fields)
            )
    except ApiError as error:
        if error.code == 401:
            raise
        snapshot.failed[reading] = error


async def _locate(client: Client, snapshot: Snapshot, kind: str, name: str) -> Ref:
    """Ebbtide prints kinds without their group, so of several the one that has such an object is meant."""
    resources = snapshot.discovery.named(kind)
    if not resources:
        raise _no_such_kind(snapshot.discovery, kind)
    readings = [
        Reading(r.kind, snapshot.home if r.namespaced else "", spelling, r.kind not in kinds.CONFIG)
        for spelling in dict.fromkeys((name, name.lower()))
        for r in resources
    ]
    await gather(_read(client, snapshot, reading) for reading in readings)
    refs = [Ref(*reading[:3]) for reading in readings]
    if found := [ref for ref in refs if ref in snapshot.objects]:
        rivals = [ref for ref in found if ref.name == found[0].name]
        if len(rivals) > 1 and not found[0].kind.built_in:
            choices = some(f"{ref.kind}/{ref.name}" for ref in rivals)
            raise EbbtideError(f"{kind}/{name} could be any of {choices}; give the kind with its group")
        return found[0]
    for reading, error in snapshot.failed.items():
        if error.code >= 500 and not reading.kind.built_in:  # A failing API may be the very cause.
            return Ref(*reading[:3])
    for reading, error in snapshot.failed.items():
        raise ClusterError(f"cannot read {Ref(*reading[:3])}: {error}")
    raise EbbtideError(f"{refs[0]} does not exist{await _namesakes(client, resources[0], name)}")


async def _namesakes(client: Client, resource: Resource, name: str) -> str:
    try:
        found = await select(client, resource, metadata_only=True, fields=f"metadata.name={name}")
    except ApiError:
        return ""
    return f"; did you mean {some(map(ref_of, found), 3)}?" if found else ""


def _no_such_kind(discovery: Discovery, written: str) -> EbbtideError:
    names = [name for r in discovery.preferred() for name in (r.kind.name.lower(), r.plural)]
    message = f"the cluster has no kind {written!r}"
    if "." not in written and (likely := nearest(written.lower(), names)):
        message += f"; did you mean {likely}?"
    elif others := discovery.named(written.partition(".")[0]):
        message += f"; did you mean {some(f'{r.plural}.{r.kind.group}'.rstrip('.') for r in others)}?"
    if discovery.broken:
        message += (
            f"\n{some(sorted(discovery.broken))} does not answer, and may have it; see `ebbtide why -A`"
        )
    return EbbtideError(message)
