"""Judgements that depend on Argo CD's settings. The controller has a judge that knows them."""

from collections.abc import Mapping, Sequence, Set

from ebbtide.health import Health, assess
from ebbtide.kube import Client
from ebbtide.model.app import App
from ebbtide.model.applications import deploys_here, listed_objects
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of, text, texts
from ebbtide.model.options import Options
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.terms import Terms


class Judge:
    def overrides(self, kind: Kind) -> bool:
        """Whether `health` may differ from the built-in check for this kind."""
        return False

    async def health(self, obj: Obj) -> Health | None:
        return assess(obj)

    async def ignored(self, ref: Ref, body: Obj) -> list[list[str | int]]:
        """Paths in a manifest whose live value stands, beyond those that declared rules give."""
        return []

    async def deployed_by(self, client: Client, application: Obj) -> tuple[Client, App]:
        """Where the objects of an Application on that cluster are, and the app that they make up."""
        if not deploys_here(application):
            raise EbbtideError("it deploys to another cluster")
        _, home, name = ref_of(application)
        options = Options.parse(texts(application, "spec.syncPolicy.syncOptions"))
        terms = Terms(instance=name, home=home, found=tuple(listed_objects(application)))
        return client, App(name, text(application, "spec.destination.namespace"), (), options, terms=terms)

    async def wanted_by(
        self, client: Client, there: Client, staying: Sequence[Obj]
    ) -> Mapping[str, Set[Ref]]:
        """By instance name, what Applications will have on the cluster `there`.

        `staying` are those of the app that is being planned, as they are about to be.
        """
        return {
            ref_of(obj).name: set(listed_objects(obj, wanted=True)) for obj in staying if deploys_here(obj)
        }
