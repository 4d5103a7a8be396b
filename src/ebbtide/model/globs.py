"""Glob patterns: `*`, `**`, `?`, `[a-z]`, `[!a-z]`, `{this,that}` and `\\` to escape.

Argo CD uses several libraries. `matches` and `matches_path` follow gobwas/glob, which reads its settings and
projects. The other matchers follow those that find files, and leave braces to `without_braces`.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from ebbtide.model.errors import InputError, Problem

_LONGEST = 2048
_MOST_ALTERNATIVES = 256
_MOST_FOR_FILES = 1000
_TOKEN = re.compile(r"\\.|\[!?[^\]]+\]|\*+|.", re.DOTALL)

_Tokens = list[str]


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


def matches_choice(choice: str, name: str) -> bool:
    """Like `matches`, for one result of `without_braces`. A `[` that is never closed stands for itself."""
    return fnmatchcase(name, "".join(map(_fnmatch_token, _TOKEN.findall(choice))))


def matches_in_shell(pattern: str, name: str) -> bool:
    """As in git and doublestar, `^` negates a class too."""
    return fnmatchcase(name, _shell_as_fnmatch(pattern))


def matches_in_go(pattern: str, name: str) -> bool:
    """To Go's path.Match, only `^` negates a class, and `!` is one of its characters."""
    tokens = (re.sub(r"^\[!(.*)\]", r"[\1!]", token) for token in _TOKEN.findall(pattern))
    return matches_in_shell("".join(tokens), name)


def matches_segments(pattern: str, path: str) -> bool:
    """As in doublestar, a segment that is `**` stands for any number of segments, or none."""
    names, reached = path.split("/"), {0}
    for part in pattern.split("/"):
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and matches_in_shell(part, names[at])}
    return len(names) in reached


def is_unfinished(pattern: str) -> bool:
    """Whether a `[` is never closed, or the pattern ends in a backslash."""
    return bool({"[", "\\"} & set(_TOKEN.findall(pattern)))


def without_braces(pattern: str) -> list[str]:
    """A pattern for files, once for each choice in its braces."""
    if found := _expanded(pattern, _MOST_FOR_FILES):
        return list(map("".join, found))
    fault = f"has a {{ that is never closed, or more than {_MOST_FOR_FILES:,} alternatives"
    raise InputError([Problem(f"the pattern {pattern!r} {fault}")])


def as_fnmatch(pattern: str) -> list[str]:
    """The patterns in the dialect of Ebbtide's rules that together match the same names."""
    return ["".join(map(_fnmatch_token, tokens)) for tokens in _alternatives(pattern)]


@lru_cache(maxsize=1024)
def _shell_as_fnmatch(pattern: str) -> str:
    return "".join(re.sub(r"^\[\^", "[!", _fnmatch_token(token)) for token in _TOKEN.findall(pattern))


def _fnmatch_token(token: str) -> str:
    if token[0] != "\\" or len(token) == 1:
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
def _alternatives(pattern: str) -> list[_Tokens]:
    usable = len(pattern) <= _LONGEST and not is_unfinished(pattern)
    return _expanded(pattern, _MOST_ALTERNATIVES) if usable else []


def _expanded(pattern: str, most: int) -> list[_Tokens]:
    """The pattern with its braces multiplied out; nothing if one is never closed or they give too many."""
    current: list[_Tokens] = [[]]
    braces: list[tuple[list[_Tokens], list[_Tokens]]] = []  # What precedes each, and its choices so far.
    for token in _TOKEN.findall(pattern):
        if token == "{":
            braces.append((current, []))
            current = [[]]
        elif token == "," and braces:
            braces[-1][1].extend(current)
            current = [[]]
        elif token == "}" and braces:
            before, choices = braces.pop()
            choices += current
            if len(before) * len(choices) > most:
                return []
            current = [start + choice for start in before for choice in choices]
        else:
            for tokens in current:
                tokens.append(token)
    return [] if braces else current
