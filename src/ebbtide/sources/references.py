"""Where a kustomization, or the configuration of one of Kustomize's built-in plugins, points."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ebbtide.model.objects import Obj, tables, text, texts
from ebbtide.sources.files import content, refusal
from ebbtide.sources.kustomize import FILES
from ebbtide.sources.stream import documents
from ebbtide.sources.urls import scheme_of

# In lower case, as Kustomize takes its fields in any.
BASES = ("resources", "bases", "components")
PLUGINS = ("generators", "transformers", "validators")

_FILES = (
    *("crds", "configurations", "openapi.path", "replacements.path"),
    *("patches.path", "patchesjson6902.path", "patchesstrategicmerge"),
    *("path", "paths", "targetfilepath"),  # A plugin's.
)
_GENERATORS = ("configmapgenerator", "secretgenerator")
_WITHOUT_SCHEME = re.compile(r"(?i)git::|github\.com[/:]")


def kustomization(folder: Path) -> tuple[Path, Obj] | None:
    for path in (folder / name for name in FILES):
        if path.is_file():
            found = documents(content(path), str(path))
            # Kustomize refuses this too, but not once an Application's options have been added to it.
            if not found or not found[0][0]:
                raise refusal("the kustomization is empty", path)
            if not isinstance(found[0][0], dict):
                raise refusal("expected a mapping of a kustomization's fields", path)
            return path, found[0][0]
    return None


def is_remote(entry: str) -> bool:
    return bool(_WITHOUT_SCHEME.match(entry)) or (not is_inline(entry) and bool(scheme_of(entry)))


def is_inline(entry: str) -> bool:
    return "\n" in entry or ": " in entry or entry.startswith("{")


def files(body: Any) -> Iterator[str]:
    """The paths and addresses of all that is read, bases and plugins aside."""
    body = _lowered(body)
    yield from (entry for field in _FILES for entry in texts(body, field) if not is_inline(entry))
    for generator in [body, *(each for field in _GENERATORS for each in tables(body, field))]:
        yield from texts(generator, "envs") + texts(generator, "env")
        yield from (entry.split("=", 1)[-1] for entry in texts(generator, "files"))
    for chart in _charts(body):
        home = text(chart, "charthome") or text(body, "helmglobals.charthome") or "charts"
        yield from (home, f"{home}/{text(chart, 'name') or text(chart, 'chartname')}")
        yield from (
            path
            for field in ("valuesfile", "additionalvaluesfiles", "values")
            for path in texts(chart, field)
        )
        yield from (
            texts(chart, "confighome") + texts(chart, "helmhome") + texts(body, "helmglobals.confighome")
        )


def chart_repositories(body: Any) -> list[str]:
    return [
        url
        for chart in _charts(_lowered(body))
        for url in texts(chart, "repo") + texts(chart, "chartrepourl")
        if url
    ]


def has_charts(body: Any) -> bool:
    return bool(_charts(_lowered(body)))


def _charts(body: Any) -> list[Obj]:
    own = [body] if text(body, "kind") == "HelmChartInflationGenerator" else []
    return own + tables(body, "helmcharts") + tables(body, "helmchartinflationgenerator")


def _lowered(value: Any) -> Any:
    """Where two keys differ only in case, both values are kept, in a list."""
    if isinstance(value, list):
        return [_lowered(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered: Obj = {}
    for key, item in value.items():
        key, item = key.casefold(), _lowered(item)
        lowered[key] = [*_listed(lowered[key]), *_listed(item)] if key in lowered else item
    return lowered


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def bases(body: Obj) -> list[str]:
    """The entries that Kustomize builds on, or loads as plugins."""
    return [entry for field in body if field.casefold() in (*BASES, *PLUGINS) for entry in texts(body, field)]
