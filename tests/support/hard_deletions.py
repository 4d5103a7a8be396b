"""Deletions that hang or leak when done all at once, and an Argo CD that installs and deletes them.

None has a sync wave or a hook. The tests of `ebbtide protect` and its benchmark share them.
"""

from typing import NamedTuple

from support.examples import EXAMPLES
from support.kube import documents
from support.objects import namespace_object, only, without
from support.operators import instance, operator

CRD = "CustomResourceDefinition"
TIERS = {
    "load-balancer": "load-balancer.yaml",
    "cloud": "cloud-*.yaml",
    "storage": "storage.yaml",
    "shop": "shop.yaml",
}
# A first sync fails until the kinds and webhooks that it needs are served.
_INSISTING = {"automated": {}, "retry": {"limit": 100, "backoff": {"duration": "1s", "factor": 1}}}


class Deletion(NamedTuple):
    name: str  # Unique. It is also a Namespace, which is made beforehand unless an app brings it.
    apps: dict  # The manifests of each, by its name.
    provisions: int  # How many things it has in the cloud.
    marks: tuple  # Each of those has one of these words in its name.

    @property
    def manifests(self):
        return [obj for manifests in self.apps.values() for obj in manifests]

    def cloud(self, kube):
        return [each for each in kube.sandbox.cloud() if any(mark in each for mark in self.marks)]

    def left(self, kube):
        """All that remains of it in the cluster and the cloud, other than CRDs, which Argo CD keeps."""
        volumes = kube.list("PersistentVolume") if only(self.manifests, "PersistentVolumeClaim") else []
        made = [*volumes, *kube.list("Pod", self.name)]
        return [*kube.remaining([*without(self.manifests, CRD), *made]), *self.cloud(kube)]

    def wait_stranded(self, kube):
        """Until its controllers have gone for good. Gives its objects that still wait for one of them."""
        homes = {self.name, *(obj["metadata"]["namespace"] for obj in only(self.manifests, "Deployment"))}
        # Argo CD deletes in the foreground, which waits while the garbage collector learns of new kinds.
        kube.wait_until(
            lambda: not any(kube.list("Pod", each) for each in homes), "its Pods to go", timeout=180
        )
        return [
            f"{obj['kind']}/{obj['metadata']['name']}"
            for obj in filter(None, map(kube.get, self.manifests))
            if any("example.com" in each for each in obj["metadata"].get("finalizers", ()))
        ]

    def prepare(self, kube):
        if self.name not in [obj["metadata"]["name"] for obj in only(self.manifests, "Namespace")]:
            kube.apply([namespace_object(self.name)])

    def wait_provisioned(self, kube):
        kube.wait_until(lambda: len(self.cloud(kube)) == self.provisions, f"{self.name} in the cloud")


def _widgets(name, **options):
    manifests = [*operator(name, **options), instance(name, "small"), instance(name, "large")]
    return Deletion(name, {name: manifests}, 2, (name,))


def operator_and_objects(name, cleanup_seconds=0.5):
    return _widgets(name, namespace=name, cleanup_seconds=cleanup_seconds)


def with_their_namespace(name, cleanup_seconds=0.5):
    return _widgets(name, cleanup_seconds=cleanup_seconds)


def with_its_webhook(name, cleanup_seconds=0.5):
    return _widgets(name, namespace=name, webhook=True, cleanup_seconds=cleanup_seconds)


def four_applications(name, cleanup_seconds=0.5):
    """The platform example in the tiers of the decommission example. Its objects' names are fixed."""

    def tier(pattern):
        texts = [path.read_text() for path in sorted((EXAMPLES / "platform").glob(pattern))]
        return documents([each.replace("seconds=0.5", f"seconds={cleanup_seconds}") for each in texts])

    apps = {f"{name}-{key}": tier(pattern) for key, pattern in TIERS.items()}
    return Deletion(name, apps, 5, ("Database/", "StoragePool/", "Disk/", "LoadBalancer/"))


DELETIONS = (operator_and_objects, with_their_namespace, with_its_webhook, four_applications)


def install(argocd, git, *deletions):
    """Have Argo CD install them, and leave it with no reason to look at them again for minutes."""
    kube = argocd.kube
    for deletion in deletions:
        deletion.prepare(kube)
        repository = git.repository(deletion.name)
        repository.commit({f"{name}/app.yaml": manifests for name, manifests in deletion.apps.items()})
        for name in deletion.apps:
            argocd.deploy(repository, deletion.name, name, path=name, policy=_INSISTING)
    for deletion in deletions:
        for name in deletion.apps:
            assert argocd.wait_operation(name)["phase"] == "Succeeded"
        deletion.wait_provisioned(kube)
    # Argo CD deletes in the foreground, which stalls on a kind that the garbage collector does not know yet.
    kube.sandbox.refresh_garbage_collector()


def ask_to_delete(argocd, *deletions):
    for name in (name for deletion in deletions for name in deletion.apps):
        argocd.delete(name, wait=False)
