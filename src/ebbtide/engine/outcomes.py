"""How a Job ended that went unobserved. Its Events outlive it, by default by an hour."""

from collections.abc import Iterable

from ebbtide.kube import Client
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, number, text
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref
from ebbtide.model.resources import EVENTS
from ebbtide.tasks import gather

_FAILURES = frozenset(
    {
        "BackoffLimitExceeded",
        "DeadlineExceeded",
        "FailedIndexes",
        "MaxFailedIndexesExceeded",
        "PodFailurePolicy",
    }
)
_BURST = 25  # The Job controller drops the Events about one object that come after this many.


async def read_outcomes(client: Client, jobs: Iterable[tuple[Ref, str]]) -> dict[str, Outcome]:
    """How each Job ended, by UID."""

    async def read(ref: Ref, uid: str) -> tuple[str, Outcome]:
        try:
            return uid, _told_by(await client.list(EVENTS, ref.namespace, fields=f"involvedObject.uid={uid}"))
        except ApiError:
            return uid, Outcome.UNKNOWN

    return dict(await gather(read(ref, uid) for ref, uid in jobs))


def _told_by(events: list[Obj]) -> Outcome:
    reasons = {text(event, "reason") for event in events}
    if "Completed" in reasons:
        return Outcome.SUCCEEDED
    if reasons & _FAILURES:
        return Outcome.FAILED
    # The last Event is also the last to expire, so earlier ones without it mean that the Job never ended.
    return Outcome.DELETED if 0 < sum(number(e, "count", 1) for e in events) < _BURST else Outcome.UNKNOWN
