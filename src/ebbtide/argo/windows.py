"""Sync windows: the times at which a project's apps may sync."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from croniter import croniter

from ebbtide.argo.shapes import misfits
from ebbtide.argo.values import duration
from ebbtide.model import globs
from ebbtide.model.objects import Obj, text, texts

_SELECTORS = ("applications", "namespaces", "clusters")
_SHAPE = {
    **dict.fromkeys(("kind", "schedule", "duration", "timeZone", "description"), str),
    **dict.fromkeys(("manualSync", "andOperator", "syncOverrun"), bool),
    **{name: [str] for name in _SELECTORS},
}
# croniter has extensions that Argo CD refuses, one of which picks a time at random.
_VALUE = "(?:[0-9]{1,2}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat)"
_CRON_TERM = re.compile(rf"(?:\*|({_VALUE})(?:-({_VALUE}))?)(?:/[0-9]{{1,3}})?")


@dataclass(frozen=True, slots=True)
class Window:
    """A window with a `fault` is closed to the apps that it selects, or to all if that is unclear too."""

    label: str
    fault: str = ""
    selectors: tuple[tuple[str, ...], ...] | None = None
    all_must_match: bool = False
    denies: bool = True
    schedule: str = ""
    length: timedelta = timedelta()
    zone: tzinfo = UTC
    manual_sync: bool = False
    overrun: bool = False

    @classmethod
    def parse(cls, entry: Obj) -> "Window":
        kind, schedule, length, zone = (
            text(entry, key).strip() for key in ("kind", "schedule", "duration", "timeZone")
        )
        label = f"the {kind or 'sync'} window {schedule!r} for {length}" + (f" ({zone})" if zone else "")
        selectors = tuple(tuple(map(str.strip, texts(entry, name))) for name in _SELECTORS)
        faults = misfits(entry, _SHAPE, "window").all
        faults += [
            f"{each!r} is not a valid glob" for group in selectors for each in group if not globs.valid(each)
        ]
        if faults:
            return cls(label, faults[0])
        every = entry.get("andOperator") is True
        try:
            if kind.lower() not in ("allow", "deny"):
                raise ValueError("its kind must be allow or deny")
            if not (seconds := duration(length)):
                raise ValueError("its duration must be a time such as 30m or 8h")
            return cls(
                label,
                selectors=selectors,
                all_must_match=every,
                denies=kind.lower() == "deny",
                schedule=_schedule(schedule),
                length=timedelta(seconds=seconds),
                zone=_zone(zone),
                manual_sync=entry.get("manualSync") is True,
                overrun=entry.get("syncOverrun") is True,
            )
        except ValueError as error:
            return cls(label, str(error), selectors, every)

    def selects(self, application: str, namespace: str, cluster: Sequence[str]) -> bool:
        if self.selectors is None:
            return True
        matched = [
            any(globs.matches(pattern, name) for pattern in patterns for name in names)
            for patterns, names in zip(self.selectors, ([application], [namespace], cluster), strict=True)
            if patterns
        ]
        return any(matched) and (all(matched) or not self.all_must_match)

    def active(self, when: datetime) -> bool:
        """As in Argo CD, by the clock on the wall: a change to or from summer time moves the end too."""
        wall = (
            when.replace(tzinfo=when.tzinfo or UTC).astimezone(self.zone).replace(tzinfo=None, microsecond=0)
        )
        return croniter(self.schedule, wall - self.length).get_next(datetime) <= wall


def closed(windows: Sequence[Window], now: datetime, *, manual: bool, started: datetime | None) -> str:
    """Why the windows that select an app keep it from syncing, or the empty string."""
    for window in windows:
        if window.fault:
            return f"{window.label} is malformed: {window.fault}"
    blocking = _blocking(windows, now, manual)
    if not blocking:
        return ""
    denied = blocking[0].denies
    if started and not _blocking(windows, started, manual):
        # A deny window lets in what began before it; an allow window lets out what began within it.
        deciding = blocking if denied else [each for each in blocking if each.active(started)]
        if deciding and all(each.overrun for each in deciding):
            return ""
    labels = " and ".join(each.label for each in blocking)
    return f"syncs are blocked by {labels}" if denied else f"syncs are allowed only in {labels}"


def _blocking(windows: Sequence[Window], when: datetime, manual: bool) -> list[Window]:
    blocking = [each for each in windows if each.denies and each.active(when)]
    if not blocking:
        allows = [each for each in windows if not each.denies]
        blocking = [] if any(each.active(when) for each in allows) else allows
    return [] if manual and all(each.manual_sync for each in blocking) else blocking


def _schedule(written: str) -> str:
    try:
        fields = [",".join(map(_term, each.split(","))) for each in written.lower().replace("?", "*").split()]
        if len(fields) != 5:
            raise ValueError
        croniter(" ".join(fields), datetime(2000, 1, 1)).get_next(datetime)
    except ValueError:
        raise ValueError("its schedule must be five cron fields that name a time which comes") from None
    return " ".join(fields)


def _term(term: str) -> str:
    if not (parts := _CRON_TERM.fullmatch(term)):
        raise ValueError
    first, last = parts.groups()
    return first if first and first == last else term  # To croniter, `5-5` is the whole cycle.


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise ValueError("its timeZone is not known") from None
