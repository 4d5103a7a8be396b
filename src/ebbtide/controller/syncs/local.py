"""Manifests that come with the operation, from `argocd app sync --local`."""

from typing import Any

from ebbtide.argo.projects import Project
from ebbtide.controller.resolving import InvalidSpec
from ebbtide.model.censor import HIDDEN
from ebbtide.model.errors import without_problems
from ebbtide.model.objects import table, texts
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.manifests import manifests
from ebbtide.sources.remote import Rendered
from ebbtide.sources.stream import parse


def local_manifests(request: Any) -> list[str]:
    return texts(request, "sync.manifests")


def without_manifests(request: Any, *, marked: bool = False) -> Any:
    """They may hold Secrets. With `marked`, a trace stays to say that the source was not what was synced."""
    if not local_manifests(request):
        return request
    return {**request, "sync": {**table(request, "sync"), "manifests": [HIDDEN] * marked}}


def read_local(request: Any, project: Project) -> Rendered:
    """Raises InvalidSpec where they would get round what the project asks of a source."""
    patterns = [each.strip() for each in texts(project.spec, "sourceRepos")]
    if "*" not in patterns or any(each.startswith("!") for each in patterns):
        raise InvalidSpec(f"local manifests are refused, since project {project.name} limits sourceRepos")
    if project.spec.get("signatureKeys") or project.spec.get("sourceIntegrity"):
        raise InvalidSpec(f"local manifests are refused, since project {project.name} asks for signatures")
    allowance = Allowance()
    documents = (
        document
        for position, written in enumerate(local_manifests(request))
        for document in parse(written.encode(errors="replace"), f"sync.manifests[{position}]", allowance)
    )
    return Rendered(without_problems(manifests(documents)), [], [])
