"""Of the Kustomize and Helm folders in one tree, which are rendered and which only serve the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import text, texts
from ebbtide.sources import helm, kustomize
from ebbtide.sources.files import content
from ebbtide.sources.folders import Form, Part
from ebbtide.sources.stream import documents
from ebbtide.sources.trees import real


@dataclass(frozen=True, slots=True)
class _Recipe:
    """What a folder's kustomization or Chart.yaml says of it."""

    uses: tuple[Path, ...] = ()
    is_base: bool = False  # A kustomization that is whole by itself.
    is_helper: bool = False  # A component or a library chart, which is nothing by itself.


def outermost(found: list[Part | Problem], source: Path) -> list[Part | Problem]:
    """Leaves out bases, components and subcharts, and refuses to choose between overlays of one base."""
    folders = {
        part: real(part.path.parent)
        for part in found
        if isinstance(part, Part)
        and part.form in (Form.KUSTOMIZATION, Form.CHART)
        and part.path.parent != source
    }
    recipe = cache(_recipe)

    def reach(folder: Path) -> set[Path]:
        return set(reachable(recipe(folder).uses, lambda used: recipe(used).uses))

    reaches = {folder: reach(folder) for folder in folders.values() if not recipe(folder).is_helper}
    # Folders in a cycle stay, so that the program reports the cycle and nothing goes missing in silence.
    inner = {used for folder, reached in reaches.items() if folder not in reached for used in reached}
    tops = {part: folder for part, folder in folders.items() if folder in reaches and folder not in inner}
    users: dict[Path, list[Part]] = {}
    for part, folder in tops.items():
        for used in sorted(reaches[folder] - {folder}):
            if recipe(used).is_base:
                users.setdefault(used, []).append(part)
    if rivals := list(_rivals(users, source)):
        return [*rivals, *(part for part in found if part not in folders)]
    return [part for part in found if part not in folders or part in tops]


def _rivals(users: dict[Path, list[Part]], source: Path) -> Iterator[Problem]:
    """Overlays of one base are most often environments, and nobody means to deploy them all at once."""
    for parts in users.values():
        if len(parts) > 1:
            names = ", ".join(str(part.path.parent) for part in parts)
            message = f"holds several overlays of one base ({names}); give each that you want as a source"
            yield Problem(message, Origin(str(source)))


def _recipe(folder: Path) -> _Recipe:
    for name in (*kustomize.FILES, helm.FILE):
        try:
            found = documents(content(folder / name), name)
        except InputError:  # Absent, or broken: the program says so when it renders the folder.
            continue
        body = found[0][0] if found else None
        if name == helm.FILE:
            addresses = texts(body, "dependencies.repository")
            paths = [
                address.removeprefix("file://") for address in addresses if address.startswith("file://")
            ]
            return _Recipe(_resolved(folder, paths), is_helper=text(body, "type") == "library")
        paths = [path for field in ("resources", "bases", "components") for path in texts(body, field)]
        component = text(body, "kind") == "Component"
        return _Recipe(_resolved(folder, paths), is_base=not component, is_helper=component)
    return _Recipe()


def _resolved(folder: Path, paths: list[str]) -> tuple[Path, ...]:
    return tuple(real(folder / path) for path in paths if path.isprintable())
