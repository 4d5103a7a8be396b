"""Checks laid out as in Argo CD's `resource_customizations`: GROUP/KIND/health.lua."""

from pathlib import Path

from ebbtide.model.errors import EbbtideError

FILE = "health.lua"


def read_folder(folder: Path) -> dict[str, str]:
    """Scripts by the path of their own folder. Core kinds have no group folder."""
    if not folder.is_dir():
        raise EbbtideError(f"{folder} is not a folder of health scripts")
    scripts = {}
    for path in sorted([*folder.glob(f"*/{FILE}"), *folder.glob(f"*/*/{FILE}")]):
        key = path.parent.relative_to(folder).as_posix()
        if not key.startswith("."):  # A mounted ConfigMap keeps its copies in `..data`.
            try:
                scripts[key] = path.read_text("utf-8-sig", "replace")
            except OSError as error:
                raise EbbtideError(f"cannot read {path}: {error.strerror}") from None
    return scripts
