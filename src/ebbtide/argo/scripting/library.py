"""Finding the Lua health check of a kind among the user's own."""

from collections.abc import Mapping
from pathlib import Path

from ebbtide.lua.folders import read_folder
from ebbtide.model import globs
from ebbtide.model.refs import Kind


def read_directory(directory: Path) -> dict[str, str]:
    """Scripts by `group/Kind`. In a folder's name `_` is a wildcard."""
    return {key.replace("_", "*"): script for key, script in read_folder(directory).items()}


def script_for(scripts: Mapping[str, str], kind: Kind) -> str:
    """The kind's own script, or that of the longest pattern to match it, or the empty string."""
    key = f"{kind.group}/{kind.name}".removeprefix("/")
    if key not in scripts:
        matching = (pattern for pattern in scripts if globs.matches(pattern.lower(), key.lower()))
        key = max(matching, key=lambda pattern: (len(pattern.replace("*", "")), pattern), default="")
    return scripts.get(key, "")
