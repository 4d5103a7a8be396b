"""Signs that an actor has dealt with all that came before, after which a test may assert that it did nothing.

A pause shows no such thing, since on a slow machine the actor has yet to look. Most of these pass a sentinel
through the actor: a new object that the same informer and queue must handle after the test's own change.
"""

from support.kube import address
from support.objects import claim, config_map, deployment, pod, volume
from support.waiting import unique, wait_until

HOME = "default"  # Sentinels live here, out of the way of a test's own namespace.


def node_catches_up(kube):
    """The node starts a Pod and removes it."""
    kube.delete(kube.wait_condition(kube.create(pod(HOME, unique("sentinel")))), wait=True)


def workloads_catch_up(kube):
    """The workload controllers and the node bring a Deployment up, and the garbage collector removes it."""
    name = unique("sentinel")
    kube.delete(kube.wait_condition(kube.create(deployment(HOME, name)), condition="Available"))
    wait_until(lambda: not kube.list("Pod", HOME, labels=f"app={name}"), "the sentinel's Pod to go")


def storage_catches_up(kube):
    """The volume controller binds a claim, and the protection controllers let go of it and its volume."""
    name = unique("sentinel")
    disk, data = kube.create(volume(name, "")), kube.create(claim(HOME, name, "", volumeName=name))
    wait_until(lambda: kube.get(data)["status"]["phase"] == "Bound", "the sentinel claim to bind")
    kube.delete(data, wait=True)
    kube.delete(disk, wait=True)


def controller_catches_up(installation, repository, **options):
    """Ebbtide's controller, or Argo CD's, syncs an Application and deletes it. `options` are `deploy`'s."""
    name = unique("sentinel")
    repository.commit({"app.yaml": [config_map(HOME, name)]}, branch=name)
    source = {"repoURL": repository.url, "path": ".", "targetRevision": name}
    installation.wait_settled(installation.deploy(repository, HOME, name, source=source, **options))
    installation.delete(name)


def sample_reconciles(kube, *where):
    """A sample operator makes a whole pass over an object.

    Each pass begins with a read, and one object's passes never overlap. So a second read ends the first pass.
    """
    obj = kube.get(*where)
    _, namespace, name = address(obj)
    wanted = ("get", f"{obj['kind'].lower()}s", namespace, name)

    def is_read(mark):
        return wanted in [
            (r.verb, r.resource, r.namespace, r.name) for r in kube.requests(mark, agent="sample-")
        ]

    for _ in range(2):
        mark = kube.mark()
        kube.patch(obj, {"metadata": {"annotations": {"example.com/nudge": unique()}}})
        wait_until(lambda mark=mark: is_read(mark), f"an operator to read {name}")


def wait_refused(kube, since, resource, *verbs):
    """Until the API server has refused an operator that has lost its rights."""
    wait_until(
        lambda: any(
            (r.code, r.resource) == (403, resource) and r.verb in verbs for r in kube.requests(since)
        ),
        f"a request for {resource} to be refused",
    )


def wait_event(kube, obj, reason):
    """Until one of Kubernetes' controllers has said why it does not go on with an object."""
    _, namespace, name = address(obj)
    path, fields = f"/api/v1/namespaces/{namespace}/events", f"involvedObject.name={name},reason={reason}"
    wait_until(lambda: kube.request("GET", path, fieldSelector=fields)["items"], f"{reason} on {name}")
