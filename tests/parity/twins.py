"""Two like clusters, one under Argo CD and one under Ebbtide, and judging what they make of one input."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from parity.differences import DIFFERENCES


class Results(NamedTuple):
    argo: Any
    ebbtide: Any

    def map(self, view):
        return Results(view(self.argo), view(self.ebbtide))

    def agreed(self):
        """The one result. Fails if there are two."""
        assert self.ebbtide == self.argo, "\n".join(_disagreements(*self))
        return self.argo

    def differ(self, name, *, argo, ebbtide):
        """Fails unless each tool did just what the intended difference of this name says."""
        assert name in DIFFERENCES, f"{name} is not in differences.yaml"
        assert argo != ebbtide
        assert self == Results(argo, ebbtide), self


def _disagreements(argo, ebbtide, path=""):
    if isinstance(argo, dict) and isinstance(ebbtide, dict):
        for key in argo | ebbtide:
            yield from _disagreements(argo.get(key), ebbtide.get(key), f"{path}/{key}")
    elif isinstance(argo, list) and isinstance(ebbtide, list) and len(argo) == len(ebbtide):
        yield from _disagreements(dict(enumerate(argo)), dict(enumerate(ebbtide)), path)
    elif argo != ebbtide:
        yield f"{path}: Argo CD has {argo!r}, and Ebbtide {ebbtide!r}"


class Twins(NamedTuple):
    """Each is an `Installation` in the namespace `argocd`, so that one manifest suits both."""

    argo: Any
    ebbtide: Any

    def both(self, play):
        """What `play(installation)` gives on each, played side by side."""
        with ThreadPoolExecutor() as pool:
            return Results(*pool.map(play, self))
