"""Which namespaces an installation serves, for a command, which cannot see the controller's flags."""

from collections.abc import Iterable

from ebbtide.argo.application import PROJECT_RESOURCE
from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.permits import lists_namespace
from ebbtide.kube import Client
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, ref_of, table, texts
from ebbtide.model.refs import Kind
from ebbtide.model.resources import CONFIG_MAPS

USUAL_HOME = "argocd"


def admitted_by(projects: Iterable[Obj]) -> list[str]:
    return [each for project in projects for each in texts(project, "spec.sourceNamespaces")]


async def served_from(client: Client, home: str, kind: Kind) -> list[str]:
    """Patterns for the other namespaces, as far as the user may read the settings."""
    with tolerating(403):
        parameters = Parameters(table(await client.get(CONFIG_MAPS, home, PARAMETERS), "data"))
        if stated := parameters.namespaces(kind):
            return stated
    return admitted_by(await _projects(client, home))


async def home_of(client: Client, namespace: str, reported: str = "", usual: str = USUAL_HOME) -> str:
    """The namespace of the controller that serves this one.

    `reported` is from an Application's status. Its author can write that, so projects have to bear it out.
    """
    for each in filter(None, dict.fromkeys((reported, namespace))):
        if await _projects(client, each):
            return each
    projects = await _projects(client, "") or await _projects(client, usual)
    homes = {ref_of(each).namespace for each in projects if lists_namespace(admitted_by([each]), namespace)}
    if homes:
        return usual if usual in homes else min(homes)
    return reported or (usual if any(ref_of(each).namespace == usual for each in projects) else namespace)


async def _projects(client: Client, namespace: str) -> list[Obj]:
    with tolerating(403, 404):
        return await client.list(PROJECT_RESOURCE, namespace)
    return []
