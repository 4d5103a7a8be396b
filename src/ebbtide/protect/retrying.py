"""Having the tool that deployed an object try again. Left alone, it would wait minutes for its next turn."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, labels_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.tracking import Tracking
from ebbtide.protect.events import NAME
from ebbtide.protect.search import Store

_FLUX = (Kind("kustomize.toolkit.fluxcd.io", "Kustomization"), Kind("helm.toolkit.fluxcd.io", "HelmRelease"))


def deployers(store: Store, ref: Ref, obj: Obj) -> Iterator[Ref]:
    """The Applications, Kustomizations and HelmReleases that the object says it is of."""
    labels = labels_of(obj)
    instance = (Tracking().owner(ref, obj) or Tracking("label").owner(ref, obj)).partition("@")[0]
    namespace, _, name = instance.rpartition("_")
    for application in store.refs.get(kinds.APPLICATION, ()) if name else ():
        if application.name == name and namespace in ("", application.namespace):
            yield application
    for kind in _FLUX:
        named = kind.ref(str(labels.get(f"{kind.group}/namespace")), str(labels.get(f"{kind.group}/name")))
        if store.get(named):
            yield named


async def ask_to_retry(client: Client, store: Store, deployer: Ref) -> None:
    if deployer.kind == kinds.APPLICATION:
        request = {"argocd.argoproj.io/refresh": "normal"}
    else:
        request = {"reconcile.fluxcd.io/requestedAt": datetime.now(UTC).isoformat()}
    if resource := store.discovery.find(deployer.kind):
        with tolerating(404):
            await client.patch(resource, *deployer[1:], {"metadata": {"annotations": request}}, manager=NAME)
