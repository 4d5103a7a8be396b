"""The controller's log: one record a line, on stderr."""

import json
import logging
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from ebbtide.model.censor import Censor
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40}
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_FREE_TEXT = ("message", "exception")


def configure(format: Literal["json", "text"], level: str | int = "info") -> None:
    """Set up the logger `ebbtide`. Calling it again replaces the earlier choice."""
    formatter = {"json": _Json, "text": _Text}.get(format.strip().lower())
    threshold = level if isinstance(level, int) else _LEVELS.get(level.strip().lower())
    if formatter is None:
        raise InputError([Problem(f"the log format is json or text, not {format!r}")])
    if threshold is None:
        raise InputError([Problem(f"the log level is debug, info, warning or error, not {level!r}")])
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    # What the libraries report would otherwise break into the stream as bare text.
    for name, least in (("ebbtide", threshold), ("aiohttp", logging.WARNING), ("asyncio", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(max(least, threshold))


def hide_values_of(secrets: Callable[[], Iterable[Obj]]) -> None:
    """Keep the controller's own credentials out of the log. An app's Secrets are censored earlier."""
    for handler in logging.getLogger("ebbtide").handlers:
        if isinstance(handler.formatter, _Json):
            handler.formatter.secrets = secrets


class _Json(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self.secrets: Callable[[], Iterable[Obj]] = list
        self._censor = Censor()
        self._learnt: list[Obj] = []

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record), default=str)

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        fields |= {key: value for key, value in vars(record).items() if key not in {*_BUILT_IN, *fields}}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if (secrets := list(self.secrets())) != self._learnt:
            self._learnt = secrets
            self._censor.learn(secrets)
        return fields | {key: self._censor.hide(fields[key]) for key in _FREE_TEXT if key in fields}


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        start = f"{fields.pop('time')} {fields.pop('level'):<7} {fields.pop('message')}"
        line = " ".join([start, *(f"{key}={_quoted(str(value))}" for key, value in fields.items())])
        # Messages quote repositories and servers, which must not forge a line or drive the terminal.
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _quoted(value: str) -> str:
    return value if re.fullmatch(r'[^\s"=]+', value) else json.dumps(value, ensure_ascii=False)
