"""Matching against the lists of an AppProject, in which `!` begins a pattern that denies."""

import re
from collections.abc import Iterable
from contextlib import suppress

from ebbtide.argo.clusters import Cluster
from ebbtide.model import globs
from ebbtide.model.objects import Obj, text
from ebbtide.model.refs import Ref
from ebbtide.sources.urls import host_and_path, is_misleading, normalise_url


def source_permitted(patterns: Iterable[str], url: str) -> bool:
    """As in Argo CD, a pattern that denies admits all that it does not deny."""
    patterns = [pattern.strip() for pattern in patterns]
    denials = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    if is_misleading(url):
        return "*" in patterns and not denials
    if denials:
        return not any(_denies_source(pattern, url) for pattern in denials)
    return any(
        pattern == "*" or globs.matches_path(_normalised(pattern), _normalised(url)) for pattern in patterns
    )


def _normalised(url: str) -> str:
    return normalise_url(url, keep_login=True)


def _denies_source(pattern: str, url: str) -> bool:
    """A user name, a port or an escape in the address does not get round a denial."""
    glob, address = _normalised(pattern), _normalised(url)
    if globs.matches_path(glob, address):
        return True
    scheme, separator, _ = address.partition("://")
    if separator:
        return globs.matches_path(glob, scheme + separator + host_and_path(url))
    over_ssh = "@" in address and "@" in glob and "://" not in glob
    return globs.matches_path(host_and_path(pattern) if over_ssh else glob, host_and_path(url))


def destination_permitted(entries: Iterable[Obj], cluster: Cluster, namespace: str) -> bool:
    permitted = False
    for entry in entries:
        name, server, space = (text(entry, key).strip() for key in ("name", "server", "namespace"))
        by_name = bool(cluster.name) and _admits(name, cluster.name)
        by_server = _admits(server.rstrip("/"), cluster.server)
        by_namespace = _admits(space, namespace)
        if (by_name or by_server) and by_namespace:
            permitted = True
        elif (
            (name.startswith("!") and not by_name)
            or (server.startswith("!") and not by_server and by_namespace)
            # Argo CD overlooks this denial when the entry gives the cluster by name.
            or (space.startswith("!") and not by_namespace and (by_server or by_name))
        ):
            return False
    return permitted


def _admits(pattern: str, value: str) -> bool:
    return globs.matches(pattern.removeprefix("!"), value) != pattern.startswith("!")


def lists_object(entries: Iterable[Obj], ref: Ref) -> bool:
    def pattern(entry: Obj, key: str) -> str:
        """In these lists alone, Argo CD negates a class of characters with `^`."""
        return text(entry, key).strip().replace("[^", "[!")

    return any(
        globs.matches(pattern(entry, "kind").lower(), ref.kind.name.lower())
        and globs.matches(pattern(entry, "group").lower(), ref.kind.group)
        and globs.matches(pattern(entry, "name") or "*", ref.name)
        for entry in entries
    )


def lists_namespace(patterns: Iterable[str], namespace: str) -> bool:
    """A pattern is a glob, or a regular expression between slashes."""
    for pattern in map(str.strip, patterns):
        if len(pattern) > 1 and pattern[0] == pattern[-1] == "/":
            with suppress(re.error, OverflowError, RecursionError):
                if re.search(pattern[1:-1], namespace):
                    return True
        elif globs.matches(pattern, namespace):
            return True
    return False
