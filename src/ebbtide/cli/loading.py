"""From the command line's sources to an app."""

from collections.abc import Sequence
from dataclasses import dataclass

import ebbtide
from ebbtide.cli.flags import Flags


@dataclass(frozen=True, slots=True)
class ChartTarget:
    """The cluster for which charts are rendered."""

    cluster: "ebbtide.Cluster | None" = None
    version: str = ""
    api_versions: Sequence[str] = ()

    @classmethod
    async def of(cls, cluster: "ebbtide.Cluster") -> "ChartTarget":
        return cls(cluster, *await cluster.capabilities())


def load_app(flags: Flags, namespace: str, target: ChartTarget) -> ebbtide.App:
    return ebbtide.load(
        flags.name,
        *flags.sources,
        namespace=namespace,
        options=flags.options,
        rules=flags.rules,
        helm_values=flags.values,
        helm_set=flags.settings,
        kube_version=target.version,
        api_versions=target.api_versions,
        cluster=target.cluster,
    )
