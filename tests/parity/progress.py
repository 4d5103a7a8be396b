"""Telling that the real Argo CD is stuck by the passes that it has made, and not by the clock."""

from contextlib import suppress
from itertools import count

from ebbtide.argo.application import SKIP_RECONCILE
from ebbtide.sandbox.argocd import APPLICATION_CONTROLLER, SET_CONTROLLER
from support.appsets import SET
from support.installation import REFRESH
from support.kube import KubeError
from support.signs import storage_catches_up, workloads_catch_up
from support.waiting import unique

# One object's passes never overlap. So of three that are logged, the second began and ended in between.
_PASSES = 3
# Every pass over an Application's operation or deletion logs one of these.
_PASS = (
    "in-progress operation",
    "Initialized new operation",
    "Deleting resources",
    "objects remaining for deletion",
    "hooks to complete",
    "hooks to be deleted",
    "Unable to delete application",
)
_SET_PASS = ("end reconcile", "unable to generate applications")
_NUDGE = "example.com/nudge"


def is_paused(obj):
    return obj["metadata"].get("annotations", {}).get(SKIP_RECONCILE) == "true"


def make_passes(argocd, name):
    """Have Argo CD compare an Application, and go over its operation or its deletion, several times."""
    for _ in range(_PASSES):
        _make_pass(argocd, name)


def _make_pass(argocd, name):
    is_logged, looks = _from_now(argocd, APPLICATION_CONTROLLER, f'"application":"{name}"', _PASS), count()

    def is_made():
        # Argo CD may overwrite a request in its cache with an older copy, so it is asked again now and then.
        if next(looks) % 12 == 0:
            with suppress(KubeError):  # It has gone.
                argocd.annotate(name, {REFRESH: "normal", _NUDGE: unique()})
        if (obj := argocd.get(name)) is None or is_paused(obj):
            return True
        metadata = obj["metadata"]
        leaving = "deletionTimestamp" in metadata and "argocd" in str(metadata.get("finalizers"))
        at_work = leaving or "operation" in obj
        return REFRESH not in metadata.get("annotations", {}) and (not at_work or is_logged())

    argocd.wait_until(name, is_made)


def make_set_passes(argocd, name):
    """The same for a set, which answers no refresh while it cannot generate."""
    for _ in range(_PASSES):
        is_logged = _from_now(argocd, SET_CONTROLLER, f'"Name":"{name}"', _SET_PASS)
        argocd.kube.patch(SET, argocd.namespace, name, {"metadata": {"annotations": {_NUDGE: unique()}}})
        argocd.wait_until(name, is_logged)


def _from_now(argocd, part, subject, phrases):
    """A predicate: whether a part of Argo CD has since logged one of the phrases about the subject."""
    log = argocd.kube.sandbox.directory / "logs" / f"{part}.log"
    start = log.stat().st_size

    def is_logged():
        with log.open("rb") as file:
            file.seek(start)
            lines = file.read().decode(errors="replace").splitlines()
        return any(words in line for line in lines if subject in line for words in phrases)

    return is_logged


def come_to_rest(argocd, applications):
    """Until Kubernetes has had its turn, and Argo CD its passes, and neither has moved an Application on."""

    def progress():
        return {
            obj["metadata"]["name"]: (
                obj["metadata"].get("finalizers"),
                obj.get("status", {}).get("operationState"),
                obj.get("status", {}).get("resources"),
            )
            for obj in applications()
        }

    def nothing_moves():
        before = progress()
        workloads_catch_up(argocd.kube)
        storage_catches_up(argocd.kube)
        for name in before:
            make_passes(argocd, name)
        return progress() == before

    argocd.kube.wait_until(nothing_moves, "Argo CD to come to rest", timeout=120)
