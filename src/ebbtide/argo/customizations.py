"""`resource.customizations` in both its spellings: one YAML map, and a key for each kind and purpose."""

from dataclasses import dataclass
from typing import Any

from ebbtide.argo.configmap import ConfigMap
from ebbtide.argo.ignoring import IGNORE_SHAPE, Ignored, bad_pointers
from ebbtide.argo.shapes import misfits, unknown
from ebbtide.model import globs
from ebbtide.model.options import nearest

_KEY = "resource.customizations"
# actions serve Argo CD's UI and knownTypeFields its client-side diff. Every script has the open libraries.
_PURPOSES = (
    "health",
    "ignoreDifferences",
    "ignoreResourceUpdates",
    "useOpenLibs",
    "knownTypeFields",
    "actions",
)
_ENTRY = {
    "health.lua": str,
    "health.lua.useOpenLibs": bool,
    **dict.fromkeys(("ignoreDifferences", "ignoreResourceUpdates", "knownTypeFields", "actions"), object),
}


@dataclass(frozen=True, slots=True)
class Customizations:
    health: dict[str, str]  # Lua by `group/Kind`, or `Kind` in the core group. Either may be a glob.
    differences: tuple[Ignored, ...]
    updates: tuple[Ignored, ...]


def read_customizations(config: ConfigMap) -> Customizations:
    # By purpose and kind: the name of the setting, and its value. A key of its own beats the map.
    given: dict[str, dict[str, tuple[str, Any]]] = {purpose: {} for purpose in _PURPOSES}
    for kind, entry in (config.yaml(_KEY, dict, guards=True) or {}).items():
        name = f"{_KEY}[{kind}]"
        faults = misfits(entry, _ENTRY, name)
        if kind.count("/") > 1 or not globs.valid(kind):
            faults.wrong.append(f"{name} must be named group/Kind, or Kind in the core group")
        config.complain(*faults.wrong, guards=True)
        config.complain(*faults.unknown)
        for field, value in entry.items() if entry and not faults.wrong else ():
            if (purpose := field.removesuffix(".lua")) in given and field in _ENTRY:
                given[purpose][kind.strip().removeprefix("/")] = (f"{name}.{field}", value)
    for key in config.unread():
        if key.startswith(f"{_KEY}."):
            purpose, _, kind = key.removeprefix(f"{_KEY}.").partition(".")
            guards = purpose in ("health", "ignoreDifferences")
            value = config.verbatim(key, guards=guards)
            if purpose not in given:
                config.complain(unknown(key, nearest(purpose, _PURPOSES)))
            elif not kind or kind.count("_") > 1:
                config.complain(f"{key} must end in .group_Kind, .Kind or .all", guards=guards)
            else:
                given[purpose]["*/*" if kind == "all" else kind.replace("_", "/").lstrip("/")] = (key, value)
    return Customizations(
        {kind: script for kind, (_, script) in given["health"].items() if script and script.strip()},
        _ignored(config, given["ignoreDifferences"], guards=True),
        _ignored(config, given["ignoreResourceUpdates"], guards=False),
    )


def _ignored(config: ConfigMap, given: dict[str, tuple[str, Any]], *, guards: bool) -> tuple[Ignored, ...]:
    found = []
    for key, (name, value) in given.items():
        entry = config.nested(value, name, dict, guards=guards)
        faults = misfits(entry, IGNORE_SHAPE, name)
        config.complain(*faults.wrong, guards=guards)
        config.complain(*faults.unknown, *bad_pointers(entry, name))
        if entry:
            group, _, kind = key.rpartition("/")
            found.append(Ignored.of({**entry, "name": "", "namespace": "", "group": group, "kind": kind}))
    return tuple(found)
