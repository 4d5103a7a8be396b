"""What is read about one object only when someone looks at it: its events, and what it is waiting for."""

from ebbtide.engine.censoring import read_secrets
from ebbtide.explain.why import Connection, ask
from ebbtide.health import State
from ebbtide.kube import Client
from ebbtide.lua.verdicts import health_of
from ebbtide.model.censor import Censor
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, number, terminating, text
from ebbtide.model.refs import Ref
from ebbtide.model.resources import EVENTS
from ebbtide.tasks import gather

_MOST_EVENTS = 30


async def details_of(client: Client, ref: Ref, connection: Connection, censor: Censor) -> Obj:
    found: Obj = {}

    async def events() -> None:
        name = "".join(f"\\{each}" if each in "\\,=" else each for each in ref.name)
        fields = f"involvedObject.kind={ref.kind.name},involvedObject.name={name}"
        try:  # The Events of a cluster-scoped object are kept in `default`.
            listed = await client.list(EVENTS, ref.namespace or "default", fields=fields)
        except ApiError as error:
            found["unread"] = {"message": str(error)}
        else:
            found["events"] = sorted(map(_event, listed), key=lambda e: e["at"], reverse=True)[:_MOST_EVENTS]

    async def why() -> None:
        resource = (await client.discover()).find(ref.kind)
        live = resource and await client.get(resource, ref.namespace, ref.name)
        health = health_of(live) if live else None
        if live and (terminating(live) or (health and health.state is not State.HEALTHY)):
            kind = ".".join(filter(None, (ref.kind.name, ref.kind.group)))
            answer = await ask(client, kind, ref.name, ref.namespace)
            censor.learn_names(
                each for top in answer.findings for finding in top.walk() for each in finding.objects
            )
            found["why"] = answer.to_dict(connection)

    async def secrets() -> None:
        censor.learn(await read_secrets(client, [ref.namespace]))

    censor.learn_names([ref])
    await gather([events(), why(), secrets()])
    return found


def _event(event: Obj) -> Obj:
    times = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return {
        "at": next(filter(None, (text(event, path) for path in times)), ""),
        "count": number(event, "series.count") or number(event, "count", 1),
        **{key: text(event, key) for key in ("type", "reason", "message")},
    }
