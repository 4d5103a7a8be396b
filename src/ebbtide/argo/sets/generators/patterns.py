"""The regular expressions of filters. They are Go's, so a Go template tries them, in a worker."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ebbtide.argo.sets.generators.base import Job


@dataclass(frozen=True, slots=True, repr=False)
class Pattern:
    source: str
    where: str
    job: Job
    _verdicts: dict[str, bool] = field(default_factory=dict)

    async def learn(self, texts: Iterable[str]) -> None:
        """Try it on these texts, and on an empty one, so that a faulty pattern shows even with no others."""
        new = [each for each in dict.fromkeys(("", *texts)) if each not in self._verdicts]
        given = [{"pattern": self.source, "text": each} for each in new]
        renderer = replace(self.job.renderer, go=True)
        found = await renderer.each("{{ mustRegexMatch .pattern .text }}", self.where, given)
        self._verdicts.update((each, verdict == "true") for each, verdict in zip(new, found, strict=True))

    def matches(self, text: str) -> bool:
        """For a text that it has learnt."""
        return self._verdicts[text]
