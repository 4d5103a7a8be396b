"""Each check is one function from a cluster to demands on the order, and to findings that need no order."""

from collections.abc import Callable, Iterable

from ebbtide.explain.lint.checks import (
    backends,
    controllers,
    declared,
    health,
    keeping,
    provisioning,
    pruning,
    reading,
    references,
    replacing,
    starting,
    storage,
)
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import Finding
from ebbtide.explain.lint.order import Demand

CHECKS: tuple[Callable[[Cluster], Iterable[Demand | Finding]], ...] = (
    starting.check,
    health.check,
    storage.check,
    provisioning.check,
    controllers.check,
    declared.check,
    references.check,
    backends.check,
    keeping.check,
    replacing.check,
    pruning.check,
    reading.check,
)
