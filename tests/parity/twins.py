"""Two like clusters, one under Argo CD and one under Ebbtide, and judging what they make of one input."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import yaml

DIFFERENCES = {
    name: entry
    for file in sorted(Path(__file__).parent.glob("differences*.yaml"))
    for name, entry in yaml.safe_load(file.read_text()).items()
}


class Results(NamedTuple):
    argo: Any
    ebbtide: Any

    def map(self, view):
        return Results(view(self.argo), view(self.ebbtide))

    def agreed(self):
        """The one result. Fails if there are two."""
        assert self.ebbtide == self.argo
        return self.argo

    def differ(self, name, *, argo, ebbtide):
        """Fails unless each tool did just what the intended difference of this name says."""
        assert name in DIFFERENCES, f"{name} is not in differences.yaml"
        assert argo != ebbtide
        assert self == Results(argo, ebbtide)


class Twins(NamedTuple):
    """Each is an `Installation` in the namespace `argocd`, so that one manifest suits both."""

    argo: Any
    ebbtide: Any

    def both(self, play):
        """What `play(installation)` gives on each, played side by side."""
        with ThreadPoolExecutor() as pool:
            return Results(*pool.map(play, self))
