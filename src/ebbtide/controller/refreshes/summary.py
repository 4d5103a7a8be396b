"""What one live object adds to an Application's `status.summary`. Pure."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ebbtide.argo.values import switch
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, kind_of, table, tables, text, texts

_LINK = "link.argocd.argoproj.io/"
_NO_DEFAULT_LINKS = "argocd.argoproj.io/ignore-default-links"


class Summary(NamedTuple):
    images: frozenset[str] = frozenset()
    urls: frozenset[str] = frozenset()

    @classmethod
    def stored_in(cls, application: Obj) -> "Summary":
        stored = table(application, "status.summary")
        return cls(frozenset(texts(stored, "images")), frozenset(texts(stored, "externalURLs")))

    def to_dict(self) -> Obj:
        fields = {"externalURLs": self.urls, "images": self.images}
        return {name: sorted(values) for name, values in fields.items() if values}


NOTHING = Summary()


def combined(summaries: Iterable[Summary]) -> Summary:
    images, urls = set[str](), set[str]()
    for each in summaries:
        images |= each.images
        urls |= each.urls
    return Summary(frozenset(images), frozenset(urls)) if images or urls else NOTHING


def summary_of(obj: Obj) -> Summary:
    """Only a Pod has images: clients read them as what is running, and not as what was asked for."""
    kind, urls, images = kind_of(obj), list(_links(obj)), list[str]()
    if kind == kinds.POD:
        images = texts(obj, "spec.initContainers.image") + texts(obj, "spec.containers.image")
    elif kind == kinds.INGRESS and not switch(annotation(obj, _NO_DEFAULT_LINKS)):
        urls += _addresses(obj)
    return Summary(frozenset(images), frozenset(urls)) if images or urls else NOTHING


def _links(obj: Obj) -> Iterator[str]:
    """Each is `URL` or `TITLE|URL`. Dashboards make anchors of them, so other schemes are left out."""
    for key, value in table(obj, "metadata.annotations").items():
        if key.startswith(_LINK) and str(value).split("|", 1)[-1].lower().startswith(("http:", "https:")):
            yield value


def _addresses(ingress: Obj) -> Iterator[str]:
    balancers = tables(ingress, "status.loadBalancer.ingress")
    fallback = next(filter(None, (text(each, "hostname") or text(each, "ip") for each in balancers)), "")
    # As in Argo CD, one certificate makes every host of the Ingress count as secure.
    scheme = "https" if texts(ingress, "spec.tls.secretName") else "http"
    for rule in tables(ingress, "spec.rules"):
        if host := text(rule, "host") or fallback:
            for path in tables(rule, "http.paths"):
                yield f"{scheme}://{host}{text(path, 'path').removesuffix('*')}"
