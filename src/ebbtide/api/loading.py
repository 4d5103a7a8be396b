"""From sources to an app."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ebbtide.api.rules import read_rules
from ebbtide.model.app import App
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.options import Options
from ebbtide.model.rules import Rule
from ebbtide.sources import ChartSettings, read_each

if TYPE_CHECKING:
    from ebbtide.api.cluster import Cluster

Source = str | os.PathLike[str]


def load(
    name: str,
    *sources: Source,
    namespace: str = "default",
    options: Sequence[str] = (),
    rules: Sequence[Source] = (),
    helm_values: Sequence[Source] = (),
    helm_set: Sequence[str] = (),
    kube_version: str = "",
    api_versions: Sequence[str] = (),
    cluster: "Cluster | None" = None,
) -> App:
    """Read an app from files, folders, `-`, and Kustomize or Helm folders. To delete one, give no sources.

    Helm's `lookup` sees `cluster`. Without one, a chart that calls it is rendered again for each plan.
    Raises InputError with every problem found.
    """
    for listed in (options, rules, helm_values, helm_set, api_versions):
        if isinstance(listed, str):
            raise TypeError(f"expected a list of strings, not the string {listed!r}")
    App(name, namespace)  # Checks the app's name before that becomes a Helm release's.
    chart = ChartSettings(
        name,
        namespace,
        tuple(helm_values),
        tuple(helm_set),
        kube_version,
        tuple(api_versions),
        cluster.kubeconfig if cluster else b"",
    )
    declared: tuple[Rule, ...] = ()
    problems: list[Problem] = []
    try:
        reading = read_each(sources, chart)
    except InputError as error:
        problems += error.problems
    try:
        declared = read_rules(rules)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(problems)
    return App(
        name,
        namespace,
        tuple(reading.manifests),
        Options.parse(options),
        declared,
        empty_sources=reading.empty_sources,
        seeing=reading.seeing if reading.is_blind else None,
    )
