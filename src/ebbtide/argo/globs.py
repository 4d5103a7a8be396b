"""Argo CD's globs: `*`, `**`, `?`, `[a-z]`, `[!a-z]`, `{this,that}` and `\\` to escape."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

_LONGEST = 2048
_MOST_ALTERNATIVES = 256
_TOKEN = re.compile(r"\\.|\[!?[^\]]+\]|\*+|.", re.DOTALL)

_Tokens = tuple[str, ...]


def valid(pattern: str) -> bool:
    return bool(_alternatives(pattern))


def escape(literal: str) -> str:
    return re.sub(r"[\\*?\[\]{}!]", r"\\\g<0>", literal)


@lru_cache(maxsize=16384)
def matches(pattern: str, name: str) -> bool:
    """A malformed pattern matches nothing, so a guard must also ask whether it is `valid`."""
    return any(fnmatchcase(name, each) for each in as_fnmatch(pattern))


@lru_cache(maxsize=4096)
def matches_path(pattern: str, path: str) -> bool:
    """Like `matches`, but only `**` crosses a slash."""
    return any(_walk(tokens, path) for tokens in _alternatives(pattern))


def without_braces(pattern: str) -> list[str]:
    """The patterns that together match the same names; none if it is malformed."""
    return list(map("".join, _alternatives(pattern)))


def as_fnmatch(pattern: str) -> list[str]:
    """The patterns in the dialect of Ebbtide's rules that together match the same names."""
    return ["".join(map(_fnmatch_token, tokens)) for tokens in _alternatives(pattern)]


def _fnmatch_token(token: str) -> str:
    if token[0] != "\\":
        return token
    return f"[{token[1]}]" if token[1] in "*?[" else token[1]


def _walk(tokens: _Tokens, path: str) -> bool:
    """Follows every way to match at once, since a regular expression would backtrack at each star."""
    reached = {0}
    for token in tokens:
        if token[0] == "*":
            starts, reached = reached, set(reached)
            for at in range(min(starts), len(path)):
                if at in reached and (token != "*" or path[at] != "/"):
                    reached.add(at + 1)
        else:
            one = "[!/]" if token == "?" else _fnmatch_token(token)
            reached = {at + 1 for at in reached if fnmatchcase(path[at : at + 1], one)}
        if not reached:
            return False
    return len(path) in reached


@lru_cache(maxsize=4096)
def _alternatives(pattern: str) -> tuple[_Tokens, ...]:
    """The pattern with its braces multiplied out; nothing if it is malformed or too large."""
    if len(pattern) > _LONGEST:
        return ()
    current: list[_Tokens] = [()]
    braces: list[tuple[list[_Tokens], list[_Tokens]]] = []  # What precedes each, and its choices so far.
    for token in _TOKEN.findall(pattern):
        if token in ("[", "\\"):
            return ()
        if token == "{":
            braces.append((current, []))
            current = [()]
        elif token == "," and braces:
            braces[-1][1].extend(current)
            current = [()]
        elif token == "}" and braces:
            before, choices = braces.pop()
            choices += current
            if len(before) * len(choices) > _MOST_ALTERNATIVES:
                return ()
            current = [start + choice for start in before for choice in choices]
        else:
            current = [(*tokens, token) for tokens in current]
    return () if braces else tuple(current)
