"""What an Application's spec and status say."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ebbtide.argo.application import Application
from ebbtide.argo.status import filled, listed
from ebbtide.argo.values import moment
from ebbtide.cli.applications.flags import Pattern
from ebbtide.model.objects import Obj, table, tables, text

NEVER = datetime.min.replace(tzinfo=UTC)


def view(app: Obj) -> Application:
    return Application(app, text(app, "metadata.namespace"))


def running(app: Obj) -> bool:
    return text(app, "status.operationState.phase") in ("Running", "Terminating")


def busy(app: Obj) -> bool:
    return app.get("operation") is not None or running(app)


def time(app: Obj, path: str) -> datetime:
    return moment(text(app, path)) or NEVER


def compared_to_spec(app: Obj) -> bool:
    """Whether the status is about the sources and destination that the spec has now."""
    spec, compared = table(app, "spec"), table(app, "status.sync.comparedTo")
    now, then = (filled([listed(each, "source"), each.get("destination")], ()) for each in (spec, compared))
    return bool(now == then)


def selected(app: Obj, patterns: Sequence[Pattern]) -> list[Obj]:
    """The entries of `status.resources` that patterns choose. Exclusions alone choose all the rest."""

    def fits(entry: Obj, excludes: bool) -> list[bool]:
        parts = [text(entry, key).lower() for key in ("group", "kind", "namespace", "name")]
        return [
            all(wanted.lower() in ("*", part) for wanted, part in zip(pattern[:4], parts, strict=True))
            for pattern in patterns
            if pattern.excludes == excludes
        ]

    return [
        entry
        for entry in tables(app, "status.resources")
        if any(fits(entry, False) or [True]) and not any(fits(entry, True))
    ]
