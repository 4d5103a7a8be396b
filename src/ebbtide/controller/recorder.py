"""Telling people what has happened: a log record, and a Kubernetes Event."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Sequence

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.clock import Clock
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.store import MANAGER
from ebbtide.kube import Client
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.resources import EVENTS

_LONGEST_EVENT = 1000

log = logging.getLogger("ebbtide")


def explained(error: BaseException, **subject: str) -> str:
    """What a status says of an error. A bug is logged, since its text may quote anything."""
    if isinstance(error, EbbtideError):
        return str(error).replace("\n", "; ")
    log.error("internal error", exc_info=error, extra=subject)
    return f"internal error: {type(error).__name__}; see the controller's log"


class Recorder:
    """With no `client`, it makes no Event."""

    def __init__(self, client: Client | None, metrics: Metrics, clock: Clock) -> None:
        self._client, self.metrics, self._clock = client, metrics, clock
        self._sending: set[asyncio.Task[None]] = set()

    def event(
        self, subject: Application | ApplicationSet, reason: str, message: str, *, warning: bool = False
    ) -> asyncio.Task[None]:
        """The Event is sent in the background, so cancelling a reconcile does not lose it."""
        about = "app" if isinstance(subject, Application) else "appset"
        log.log(
            logging.WARNING if warning else logging.INFO,
            message,
            extra={about: subject.key, "reason": reason},
        )
        task = asyncio.create_task(self._send(subject, reason, message, warning))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)
        return task

    async def withheld(self, application: Application, warnings: Sequence[str]) -> None:
        self.metrics.withheld(application.obj, len(warnings))
        if warnings:
            await asyncio.shield(
                self.event(application, "ResourcesWithheld", "; ".join(warnings), warning=True)
            )

    async def _send(
        self, subject: Application | ApplicationSet, reason: str, message: str, warning: bool
    ) -> None:
        resource, now = (
            RESOURCE if isinstance(subject, Application) else SET_RESOURCE,
            self._clock.timestamp(),
        )
        about = {"apiVersion": resource.api_version, "kind": resource.kind.name, "uid": subject.uid}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": f"{subject.name[:230]}.{secrets.token_hex(8)}",
                "namespace": subject.namespace,
            },
            "involvedObject": {**about, "namespace": subject.namespace, "name": subject.name},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_EVENT],
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        if self._client:
            with contextlib.suppress(ClusterError):  # An Event is not worth failing for.
                await self._client.create(EVENTS, event, manager=MANAGER)
