"""Destinations, from cluster Secrets."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ebbtide.argo.application import SKIP_RECONCILE, Application
from ebbtide.argo.cluster_config import credentials_from, gives_identity
from ebbtide.argo.settings import Settings
from ebbtide.argo.values import listed, secrets_of_type, switch
from ebbtide.kube import Credentials
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, annotation, terminating, text, texts
from ebbtide.model.refs import some
from ebbtide.sources.urls import shown

LOCAL_NAME = "in-cluster"
LOCAL_SERVER = "https://kubernetes.default.svc"

RETIRE = "ebbtide.dev/retire"
ABANDON = "abandon"  # A value of RETIRE.
CREDENTIALS_FINALIZER = "ebbtide.dev/cluster-credentials"


@dataclass(frozen=True, slots=True)
class Cluster:
    """Two clusters are equal only while their credentials are too, so a cluster can key a connection."""

    name: str
    server: str
    project: str = ""
    namespaces: tuple[str, ...] = ()  # Empty for all.
    cluster_resources: bool = False  # Matters only with `namespaces`.
    secret: str = field(default="", compare=False)  # The name of the Secret.
    config: str = field(default="", repr=False)

    @property
    def local(self) -> bool:
        """Whether the cluster is reached by the controller's own connection."""
        return self.server == LOCAL_SERVER

    @property
    def warnings(self) -> list[str]:
        if self.local and gives_identity(self.config):
            return [f"the credentials in the Secret {self.secret} are unused: {self} is the controller's own"]
        return []

    def credentials(self) -> Credentials:
        if self.local:
            raise EbbtideError(f"{self} has no credentials of its own: it is the controller's connection")
        return credentials_from(self.server, self.config, f"the cluster Secret {self.secret}")

    def __str__(self) -> str:
        return f"cluster {self.name or self.server}"


def clusters_in(secrets: Iterable[Obj]) -> list[Cluster]:
    return [
        Cluster(
            name=fields.get("name", "").strip(),
            server=_address(fields["server"]),
            project=fields.get("project", "").strip(),
            namespaces=tuple(listed(fields.get("namespaces", ""))),
            cluster_resources=bool(switch(fields.get("clusterResources", ""))),
            secret=name,
            config=fields.get("config", ""),
        )
        for name, fields in secrets_of_type("cluster", secrets)
        if fields.get("server", "").strip()
    ]


def is_retiring(secret: Obj) -> bool:
    """Whether the cluster is to leave every generator, with its objects or without."""
    return bool(switch(annotation(secret, RETIRE))) or is_abandoned(secret)


def is_abandoned(secret: Obj) -> bool:
    return annotation(secret, RETIRE).strip().lower() == ABANDON


def pause_of(secret: Obj) -> str:
    """Why nothing may be written to the cluster, or the empty string. A value that cannot be read pauses."""
    written = annotation(secret, SKIP_RECONCILE).strip()
    if not written or switch(written) is False:
        return ""
    doubt = "" if switch(written) else f', whose value {written[:60]!r} is neither "true" nor "false"'
    return (
        f"its cluster is paused: the Secret {text(secret, 'metadata.name')} has the annotation "
        f"{SKIP_RECONCILE}{doubt}; remove that to resume"
    )


def awaits_decision(secret: Obj) -> bool:
    """Whether the Secret was deleted with no word on what is to become of the cluster's objects."""
    held = CREDENTIALS_FINALIZER in texts(secret, "metadata.finalizers")
    return held and terminating(secret) and not is_retiring(secret)


def decision_needed(secret: Obj) -> str:
    name = text(secret, "metadata.name")
    return (
        f"the cluster Secret {name} has been deleted, and nothing is removed until you choose: "
        f"`ebbtide cluster retire {name}` deletes its generated apps and their objects, in order, "
        f"and `ebbtide cluster abandon {name}` leaves the objects where they are"
    )


def find_cluster(application: Application, secrets: Iterable[Obj], settings: Settings) -> Cluster:
    name, server = application.destination.name, _address(application.destination.server)
    if bool(name) == bool(server):
        raise EbbtideError("the destination needs a server or a name, and not both")
    secrets = list(secrets)
    known = clusters_in(secrets)
    # A Secret for the controller's own cluster may rename it and confine it.
    local = [each for each in known if each.local]
    if not local:
        known += (local := [Cluster(LOCAL_NAME, LOCAL_SERVER)])
    found = [each for each in known if (each.name == name if name else each.server == server)]
    if name == LOCAL_NAME and not any(each.local for each in found):
        found += local
    wanted = f"the name {name}" if name else f"the server {server}"
    if not found:
        raise EbbtideError(
            f"no cluster has {wanted}; add a cluster Secret for it, or correct the destination"
        )
    if server and (own := [each for each in found if each.project == application.project]):
        found = own
    if len(set(found)) > 1:
        among = some(f"the Secret {each.secret}" if each.secret else "the controller's own" for each in found)
        raise EbbtideError(f"more than one cluster has {wanted}: {among}")
    if found[0].local and not settings.in_cluster_enabled:
        raise EbbtideError(f"{LOCAL_NAME} is turned off by cluster.inClusterEnabled in argocd-cm")
    # Of Secrets that say the same, one that pauses the cluster counts.
    paused = {text(each, "metadata.name") for each in secrets if pause_of(each)}
    return next((each for each in found if each.secret in paused), found[0])


def _address(server: str) -> str:
    return shown(server).rstrip("/")
