"""From sources to bundles, by way of every Application and ApplicationSet in them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ebbtide.argo.application import RESOURCE, SET_RESOURCE
from ebbtide.explain.lint.bundles import Bundle, Tool
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import kind_of
from ebbtide.plan.offline import assume_discovery
from ebbtide.sources import ChartSettings, read


@dataclass(frozen=True, slots=True)
class Input:
    """`repositories` has the folder that stands in for each URL."""

    sources: Sequence[str | os.PathLike[str]]
    chart: ChartSettings
    tool: Tool
    options: Sequence[str]
    repositories: Mapping[str, Path]


def load(given: Input) -> tuple[Bundle, Discovery]:
    """The sources are taken for one app or release, which is the parent of the Applications in them."""
    manifests = read(given.sources, given.chart, offline=True)
    _require_exact_kinds(manifests)
    root = Bundle(given.tool, given.chart.namespace, options=given.options)
    if any(kind_of(each.body) in (RESOURCE.kind, SET_RESOURCE.kind) for each in manifests):
        from ebbtide.explain.lint.families import with_children  # Most sources need none of its imports.

        return root, with_children(root, manifests, given.repositories)
    discovery = assume_discovery([each.body for each in manifests])[0]
    root.fill(manifests, discovery)
    return root, discovery


def _require_exact_kinds(manifests: Sequence[Manifest]) -> None:
    """In another letter case, an Application would pass for a custom resource with nothing to check."""
    meant = {(kind.group, kind.name.lower()): kind for kind in (RESOURCE.kind, SET_RESOURCE.kind)}
    if problems := [
        Problem(f"write {right.name}, not {kind.name}", each.origin)
        for each in manifests
        for kind in [kind_of(each.body)]
        if (right := meant.get((kind.group, kind.name.lower()), kind)) != kind
    ]:
        raise InputError(problems)
