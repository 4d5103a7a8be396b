"""Where Ebbtide keeps what it can fetch again."""

import os
from pathlib import Path


def _chosen(variable: str) -> Path | None:
    name = os.environ.get(variable, "").strip()
    # Path.expanduser raises for an unknown ~user, where a shell takes the name as written.
    return Path(os.path.expanduser(name)).absolute() if name else None  # noqa: PTH111


def directory() -> Path:
    if chosen := _chosen("EBBTIDE_CACHE"):
        return chosen
    import platformdirs

    return platformdirs.user_cache_path("ebbtide")


def programs() -> Path:
    """The folder that `ebbtide fetch` fills."""
    return directory() / "bin"


def health_checks() -> Path:
    """The file that `ebbtide fetch health-checks` writes. The image keeps it apart from the rest."""
    return (_chosen("EBBTIDE_HEALTH_CACHE") or directory()) / "health-checks.json"


def add_programs_to_path() -> None:
    """Last, so that the user's own come first. Kustomize looks there for Helm too."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if (fetched := programs()).is_dir() and str(fetched) not in folders:
        os.environ["PATH"] = os.pathsep.join((*folders, str(fetched)))


def absent(program: str) -> str:
    """Completes "it needs ..."."""
    offer = f"; `ebbtide fetch {program}` fetches it" if program in ("helm", "kustomize") else ""
    return f"{program}, which is not on PATH{offer}"
