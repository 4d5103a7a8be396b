"""What users' Lua and jq say about an object, and the workers that render their templates."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import msgspec

from ebbtide.argo.application import SET_RESOURCE
from ebbtide.argo.ignoring import FieldPath, without
from ebbtide.argo.scripting.pool import ScriptError
from ebbtide.argo.scripting.runner import Runner
from ebbtide.argo.settings import Settings
from ebbtide.health import Health, State
from ebbtide.lua.folders import read_folder
from ebbtide.lua.library import fetched_check
from ebbtide.lua.verdicts import unscripted, verdict
from ebbtide.model import globs, kinds
from ebbtide.model.objects import Obj, dig, kind_of, pointer_path, ref_of, terminating
from ebbtide.model.refs import Kind

_ALWAYS_IGNORED = [("metadata", name) for name in ("resourceVersion", "generation", "managedFields")]
_NEVER_IGNORED = ("metadata.uid", "metadata.deletionTimestamp", "metadata.finalizers", "spec.finalizers")


class Scripts:
    """Raises EbbtideError if `health_directory` cannot be read. It is read once, here."""

    def __init__(self, health_directory: Path | None, warn: Callable[[str], None]) -> None:
        self._from_directory = cache(
            partial(_script_for, _read_directory(health_directory) if health_directory else {})
        )
        self._warn_once = lru_cache(maxsize=4096)(warn)
        self._runner = Runner()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.close()

    def has_check(self, settings: Settings, kind: Kind) -> bool:
        """Whether a Lua script judges the kind. Built-in checks do not count."""
        # The controller writes an ApplicationSet's health itself, and only the user's script overrules that.
        return bool(self._script(settings, kind) or (kind != SET_RESOURCE.kind and fetched_check(kind)))

    async def health(self, settings: Settings, obj: Obj) -> Health | None:
        kind = kind_of(obj)
        script = self._script(settings, kind) or fetched_check(kind)
        if not script or terminating(obj):
            return unscripted(obj)
        try:
            reply = await self._runner.run("lua", script, obj)
        except ScriptError as error:
            self._warn_once(f"the health check of {kind} {error}")
            return Health(State.UNKNOWN, f"the health check {error}")
        # An error may quote the object.
        return verdict({"error": ""} if "error" in reply and kind == kinds.SECRET else reply)

    async def paths(self, expressions: Iterable[str], obj: Obj) -> list[list[str | int]]:
        """What the expressions select. A path may end in keys that the object lacks."""
        found: dict[tuple[str | int, ...], None] = {}
        for expression in expressions:
            try:
                reply = await self._runner.run("jq", expression, obj)
            except ScriptError as error:
                reply = {"error": str(error)}
            if "error" in reply:
                self._warn_once(
                    f"the jq expression {expression[:200]!r} ignores nothing: it {reply['error']}"
                )
            found.update(dict.fromkeys(map(tuple, reply.get("paths", ()))))
        return list(map(list, found))

    async def render(self, source: str, job: Obj) -> Any:
        """The reply of `sets.templates.jobs`. Raises ScriptError."""
        return await self._runner.run("template", source, job)

    async def fingerprint(self, settings: Settings, obj: Obj) -> bytes:
        """A digest that stays the same through the updates that the settings ignore."""
        ref = ref_of(obj)
        entries = [entry for entry in settings.ignored_updates if entry.covers(ref)]
        ignored: list[FieldPath] = [
            *_ALWAYS_IGNORED,
            *(pointer_path(pointer) for entry in entries for pointer in entry.pointers),
            *await self.paths(dict.fromkeys(jq for entry in entries for jq in entry.expressions), obj),
        ]
        health = await self.health(settings, obj)
        kept = [without(obj, ignored), health and health.state, *(dig(obj, path) for path in _NEVER_IGNORED)]
        try:
            encoded = msgspec.json.encode(kept, order="sorted")
        except (TypeError, ValueError, msgspec.EncodeError):
            encoded = ascii(kept).encode()
        return hashlib.blake2b(encoded, digest_size=16).digest()

    def _script(self, settings: Settings, kind: Kind) -> str:
        return _script_for(settings.customizations.health, kind) or self._from_directory(kind)


def _read_directory(directory: Path) -> dict[str, str]:
    """Scripts by `group/Kind`. In a folder's name `_` is a wildcard."""
    return {key.replace("_", "*"): script for key, script in read_folder(directory).items()}


def _script_for(scripts: Mapping[str, str], kind: Kind) -> str:
    """The kind's own script, or that of the longest pattern to match it, or the empty string."""
    key = f"{kind.group}/{kind.name}".removeprefix("/")
    if key not in scripts:
        matching = (pattern for pattern in scripts if globs.matches(pattern.lower(), key.lower()))
        key = max(matching, key=lambda pattern: (len(pattern.replace("*", "")), pattern), default="")
    return scripts.get(key, "")
