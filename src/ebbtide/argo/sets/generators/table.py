"""Every generator, by the name of its field, in the order in which those of one entry run."""

from ebbtide.argo.sets.generators import (
    clusters,
    elements,
    git,
    matrix,
    merge,
    plugin,
    pull_request,
    scm_provider,
)
from ebbtide.argo.sets.generators.base import Generator

GENERATORS: dict[str, Generator] = {
    "list": elements.GENERATOR,
    "clusters": clusters.GENERATOR,
    "git": git.GENERATOR,
    "scmProvider": scm_provider.GENERATOR,
    "pullRequest": pull_request.GENERATOR,
    "matrix": matrix.GENERATOR,
    "merge": merge.GENERATOR,
    "plugin": plugin.GENERATOR,
}
UNSUPPORTED = ("clusterDecisionResource",)
