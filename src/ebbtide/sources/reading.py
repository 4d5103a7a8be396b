"""What the sources of one app held, and what it takes to render their charts again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ebbtide.model.errors import InputError, without_problems
from ebbtide.model.manifest import Manifest, repeatable
from ebbtide.sources import helm
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.manifests import manifests
from ebbtide.sources.trees import Told, Tree


@dataclass(slots=True)
class Batch:
    """The objects of one file, chart or kustomization. `sources` names those that lead to it."""

    sources: set[str]
    trees: Sequence[Tree]
    manifests: list[Manifest] = field(default_factory=list)
    chart: helm.Chart | None = None

    @property
    def is_blind(self) -> bool:
        """Whether the batch is a chart that calls `lookup`, rendered with no cluster for that to see."""
        return self.chart is not None and not self.chart.settings.kubeconfig and self.chart.looks_up

    def retold(self, item: Told) -> Told:
        """With addresses in place of the temporary folders that they were fetched to."""
        for tree in self.trees:
            item = tree.retold(item)
        return item

    def seeing(self, kubeconfig: bytes) -> "Batch":
        assert self.chart is not None
        chart = replace(self.chart, settings=replace(self.chart.settings, kubeconfig=kubeconfig))
        return replace(self, chart=chart, manifests=self._render(chart))

    async def repeat(self) -> list[Manifest]:
        import asyncio  # A command that needs no cluster does not pay for importing it.

        assert self.chart is not None
        return await asyncio.to_thread(self._render, self.chart)

    def _render(self, chart: helm.Chart) -> list[Manifest]:
        try:
            results = list(manifests(helm.rendered(helm.render_again(chart), chart.folder, Allowance())))
        except InputError as error:
            results = list(error.problems)
        return without_problems(map(self.retold, results))


@dataclass(frozen=True, slots=True)
class Reading:
    sources: Sequence[str]
    batches: Sequence[Batch]

    @property
    def manifests(self) -> list[Manifest]:
        return [
            manifest
            for batch in self.batches
            for manifest in (repeatable(batch.manifests, batch.repeat) if batch.chart else batch.manifests)
        ]

    @property
    def empty_sources(self) -> tuple[str, ...]:
        fruitful = {name for batch in self.batches if batch.manifests for name in batch.sources}
        return tuple(name for name in dict.fromkeys(self.sources) if name not in fruitful)

    @property
    def is_blind(self) -> bool:
        return any(batch.is_blind for batch in self.batches)

    def seeing(self, kubeconfig: bytes) -> tuple[tuple[Manifest, ...], tuple[str, ...]]:
        """`manifests` and `empty_sources` as they are when `lookup` sees that cluster."""
        seen = replace(self, batches=[b.seeing(kubeconfig) if b.is_blind else b for b in self.batches])
        return tuple(seen.manifests), seen.empty_sources
