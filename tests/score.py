"""Scores inference on the real installs. `make score` runs it; docs/reference/ordering.md has the method."""

import sys
from collections import Counter

from ebbtide import Delete, Sync
from ebbtide.model.annotations import helm_keeps
from ebbtide.plan.removing.targets import SYSTEM_NAMESPACES
from support import installs
from support.lint_score import lint_errors

REFUSED = "Installs whose plain deletion is falsely refused"
PRUNABLE = "Installs whose true controller can be pruned from under its objects"
KEPT = "Namespaces kept though all in them is the app's"
LINT = "`lint` errors that are false"
NEEDED = "Other workloads whose pruning is falsely refused for a finalizer"
EARLY = "Finalized objects that outlast their controller, or what their clean-up reads"


def score(install, crowded=None):
    """For each row: the faults, and out of how many. `crowded` is a cluster that has other installs too."""
    clusters = [install.snapshot, *filter(None, [crowded])]
    deletions = [install.planned(Delete(install.app), cluster) for cluster in clusters]
    marked = {body["metadata"].get("namespace") for body in install.bodies if helm_keeps(body)}
    namespaces = {body["metadata"]["name"] for body in install.bodies if body["kind"] == "Namespace"}
    namespaces = [f"Namespace/{name}" for name in sorted(namespaces - SYSTEM_NAMESPACES - marked)]
    alone = deletions[0]
    finalized = {each["object"]: each for each in install.finalizers}
    errors, false_errors = lint_errors(install.name, install.bodies, install.namespace, finalized)
    prunable = [
        controller
        for controller in install.controllers
        if any(_prunes(install, controller, cluster) for cluster in clusters)
    ]
    others = [
        str(ref)
        for ref in install.snapshot.objects
        if ref.kind.name in ("Deployment", "DaemonSet", "StatefulSet")
        and install.snapshot.owner(ref)
        and str(ref) not in install.controllers
    ]
    blamed = [name for name in others if _is_blamed(install, name)]
    return {
        REFUSED: ([refusal for each in deletions for refusal in each.plan.refusals][:1], 1),
        PRUNABLE: ([", ".join(prunable)] if prunable else [], bool(install.controllers)),
        KEPT: ([f"{name}: {alone.kept[name]}" for name in namespaces if name in alone.kept], len(namespaces)),
        LINT: (false_errors, len(errors)),
        NEEDED: (blamed, len(others)),
        EARLY: (
            [each["object"] for each in install.finalizers if _outlasts(alone, each)],
            len(install.finalizers),
        ),
    }


def _prunes(install, workload, cluster):
    order = install.planned(Sync(install.without(workload), prune=True), cluster)
    return workload in order.deleted and not order.plan.refusals


def _is_blamed(install, workload):
    plan = install.planned(Sync(install.without(workload), prune=True)).plan
    return any(each.code == "stranding" for each in plan.refused)


def _outlasts(order, truth):
    """A finalizer that another object's deletion releases is gone once that one is."""
    subject = truth.get("with", truth["object"])
    steps = {name.rpartition(" ")[2]: name for name in reversed(order.names)}
    if subject not in steps:
        return subject not in order.swept
    return any(
        needed in order.deleted and not order.waits(steps[needed], steps[subject])
        for needed in (truth["removed_by"], *truth.get("reads", ()))
    )


def main():
    if not installs.PRESENT:
        sys.exit(f"the real installs are not at {installs.FOLDER}")
    every = [installs.load(name) for name in installs.NAMES]
    crowded, faults, totals = installs.cluster_with(every), Counter(), Counter()
    for install in every:
        for row, (found, total) in score(install, crowded).items():
            faults[row] += len(found)
            totals[row] += total
            for fault in found:
                print(f"{install.name}: {row}: {fault}", file=sys.stderr)
    print(f"{len(every)} installs, whose truth is model-labelled")
    for row, total in totals.items():
        print(f"{row:<80}{faults[row]:>3} of {total}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
