"""Surroundings made of the objects in some files, with no cluster."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide.argo.application import PROJECT_RESOURCE
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.sets.surroundings import Surroundings
from ebbtide.argo.settings import Settings
from ebbtide.argo.values import SECRET_TYPE
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, kind_of, labels_of, table, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.sources.remote import Repositories
from ebbtide.sources.urls import normalise_url


@asynccontextmanager
async def surroundings_from(
    objects: Iterable[Obj], *, namespace: str = "argocd", checkouts: Mapping[str, Path] | None = None
) -> AsyncIterator[Surroundings]:
    """Secrets, ConfigMaps and projects count whatever namespace they name, and the last of a name wins.

    `checkouts` gives local folders for repositories, by URL. Other repositories are fetched, and plugins and
    providers' APIs are asked.
    """
    objects = list(objects)

    def named(kind: Kind) -> dict[str, Obj]:
        return {text(each, "metadata.name"): each for each in objects if kind_of(each) == kind}

    secrets, config_maps = named(kinds.SECRET), named(kinds.CONFIG_MAP)

    def config(name: str) -> dict[str, str]:
        data = table(config_maps.get(name), "data")
        return {key: str(value) for key, value in data.items() if value is not None}

    async def read(ref: Ref) -> Obj | None:
        return named(ref.kind).get(ref.name)

    with TemporaryDirectory(prefix="ebbtide-") as cache:
        async with Scripts(None, lambda _: None) as scripts:
            yield Surroundings(
                namespace=namespace,
                secrets=[each for each in secrets.values() if SECRET_TYPE in labels_of(each)],
                settings=Settings.parse(config("argocd-cm")),
                projects=named(PROJECT_RESOURCE.kind),
                config=config,
                read=read,
                repositories=Repositories(Path(cache), allow_local=True),
                scripts=scripts,
                checkouts={normalise_url(url): folder for url, folder in (checkouts or {}).items()},
            )
