"""Where a child Application's objects are, as far as its own spec and status tell."""

from collections.abc import Mapping, Sequence, Set

from ebbtide.kube import Client
from ebbtide.model.app import App
from ebbtide.model.applications import deploys_here, listed_objects
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, ref_of, text, texts
from ebbtide.model.options import Options
from ebbtide.model.policy import AppPolicy
from ebbtide.model.refs import Ref


class ChildFinder:
    """The controller has one that knows other clusters, and can render sources."""

    async def deployed_by(self, client: Client, application: Obj) -> tuple[Client, App]:
        """The cluster that has the objects of an Application, and the app that they make up."""
        if not deploys_here(application):
            raise EbbtideError("it deploys to another cluster")
        _, home, name = ref_of(application)
        options = Options.parse(texts(application, "spec.syncPolicy.syncOptions"))
        policy = AppPolicy(instance=name, home=home, found=tuple(listed_objects(application)))
        return client, App(name, text(application, "spec.destination.namespace"), (), options, policy=policy)

    async def wanted_by(
        self, client: Client, there: Client, staying: Sequence[Obj]
    ) -> Mapping[str, Set[Ref]]:
        """By instance name, what the Applications that stay on `client` will have on the cluster `there`."""
        here = filter(deploys_here, staying)
        return {ref_of(obj).name: set(listed_objects(obj, wanted=True)) for obj in here}
