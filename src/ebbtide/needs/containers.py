"""An object needs its Namespace and whatever serves its kind, and a token its account."""

from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import annotation, dig, text
from ebbtide.needs.index import ObjectIndex


def needs(index: ObjectIndex) -> Iterator[Need]:
    for ref, obj in index.of(kinds.SECRET):
        if name := annotation(obj, "kubernetes.io/service-account.name"):  # Kubernetes deletes it otherwise.
            yield Need(
                ref,
                kinds.SERVICE_ACCOUNT.ref(ref.namespace, name),
                "token",
                Strength.CONTAINER,
                "is a token of",
            )
    served_by = {
        text(obj, "spec.group"): ref for ref, obj in index.of(kinds.API_SERVICE) if dig(obj, "spec.service")
    }
    for kind, refs in index.by_kind.items():
        crd, api = index.crd_of(kind), served_by.get(kind.group)
        for ref in refs:
            if ref.namespace:
                yield Need(
                    ref, kinds.NAMESPACE.ref("", ref.namespace), "namespace", Strength.CONTAINER, "is in"
                )
            if crd:
                yield Need(ref, crd, "crd", Strength.CONTAINER, "is defined by", Up.READY)
            if api:
                yield Need(ref, api, "api-service", Strength.CONTAINER, "is served by", Up.READY, holds=True)
