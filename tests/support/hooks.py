"""Holding a sync in a hook, and counting the hook's runs."""

from support.kube import EBBTIDE

NEVER_READY = "sandbox.ebbtide.dev/never-ready"


def runs(kube, mark):
    """The names of the Jobs that have been created, in order."""
    return [w.name for w in kube.writes(mark, agent=EBBTIDE) if (w.resource, w.code) == ("jobs", 201)]


def let_finish(kube, namespace, name):
    """Wait for a Pod of a Job made with `never_ready`, and let it succeed."""

    def held():
        pods = kube.list("Pod", namespace, labels=f"app={name}")
        return [pod for pod in pods if NEVER_READY in pod["metadata"].get("annotations", {})]

    (pod,) = kube.wait_until(held, f"a Pod of {name}")
    kube.patch(pod, {"metadata": {"annotations": {NEVER_READY: None}}})
