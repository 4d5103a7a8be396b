"""The API server's audit log: who asked for what, in which order."""

import re
from dataclasses import dataclass

from msgspec import json

WRITES = {"create", "update", "patch", "delete", "deletecollection"}
# These are sent as `create`, but store nothing.
QUESTIONS = {"authorization.k8s.io", "authentication.k8s.io"}


@dataclass(frozen=True)
class Request:
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int
    dry_run: bool
    agent: str
    user: str
    uri: str
    received: str
    answered: str
    options: dict  # The body of a deletion.

    @property
    def target(self):
        """Such as `deployments/shop/web` or `namespaces/shop`."""
        return "/".join(part for part in (self.resource, self.namespace, self.name) if part)

    @property
    def changes(self):
        """Whether it is a write that the server accepted and that is no dry run."""
        return self.verb in WRITES and self.code < 300 and not self.dry_run and self.group not in QUESTIONS

    def __repr__(self):
        return f"<{self.verb} {self.target or self.uri} {self.code} by {self.agent.partition(' ')[0]}>"


def read_requests(log, offset):
    """Requests logged from a byte offset on, in the order in which the server received them."""
    with log.open("rb") as file:
        file.seek(max(offset - 1, 0))
        lines = file.read().split(b"\n")  # At once, since the server may be in the middle of a line.
    events = [json.decode(line) for line in lines[1 if offset else 0 : -1]]
    # A watch is logged as it starts and again as it ends.
    once = [e for e in events if e["stage"] == "ResponseStarted" or e["verb"] != "watch" or _code(e) >= 300]
    return sorted(map(_request, {e["auditID"]: e for e in once}.values()), key=lambda r: r.received)


def _code(event):
    return event.get("responseStatus", {}).get("code", 0)


def _request(event):
    target = event.get("objectRef", {})
    options = event.get("requestObject", {})
    resource = target.get("resource", "")
    return Request(
        verb=event["verb"],
        group=target.get("apiGroup", ""),
        resource=resource,
        subresource=target.get("subresource", ""),
        namespace="" if resource == "namespaces" else target.get("namespace", ""),
        name=target.get("name", ""),
        code=_code(event),
        dry_run=bool(re.search(r"[?&]dryRun=[^&]", event["requestURI"])) or bool(options.get("dryRun")),
        agent=event.get("userAgent", ""),
        user=event["user"].get("username", ""),
        uri=event["requestURI"],
        received=event["requestReceivedTimestamp"],
        answered=event["stageTimestamp"],
        options=options,
    )
