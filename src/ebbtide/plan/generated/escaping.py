"""The ways in which a chart escapes a generated value to put it inside a URL or a file."""

import json
import re
from collections.abc import Callable
from urllib.parse import quote_plus

Escape = Callable[[str], str]

_URL_USER = re.compile(r"://[^\s/:@]*:$")
_HTML_SAFE = {ord(sign): f"\\u{ord(sign):04x}" for sign in "<>&"}


def _urlquery(value: str) -> str:
    return quote_plus(value, errors="surrogateescape")


def _quote(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _to_json(value: str) -> str:
    return _quote(value).translate(_HTML_SAFE)


def _single_quoted(value: str) -> str:
    return value.replace("'", "''")


ESCAPES: tuple[Escape, ...] = (str, _urlquery, _quote, _to_json, _single_quoted)


def likeliest(escapes: list[Escape], before: str) -> Escape:
    """Of escapes that two renders do not tell apart, the one that suits the text before the value."""
    suited = _urlquery if _URL_USER.search(before) else _quote if before.endswith('"') else str
    return suited if suited in escapes else escapes[0]
