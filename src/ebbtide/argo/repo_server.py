"""What Argo CD's controllers take from the settings and the project, to tell their repo server."""

from collections.abc import Sequence
from dataclasses import replace

from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.projects import Project
from ebbtide.argo.repositories import chart_repositories, chart_templates
from ebbtide.argo.settings import Settings
from ebbtide.model.objects import Obj, texts
from ebbtide.sources.remote.repo_server.settings import DEFAULT_SECONDS, ServerSettings


def for_applications(
    project: Project, settings: Settings, parameters: Parameters, secrets: Sequence[Obj]
) -> ServerSettings:
    def permits(url: str) -> bool:
        """To Argo CD, `https://host/*` permits a template for `https://host/`."""
        return project.permits_source(url) or (url.endswith("/") and project.permits_source(f"{url}*"))

    repositories, templates = (
        tuple(each for each in found(project.name, secrets) if permits(each["url"]))
        for found in (chart_repositories, chart_templates)
    )
    return replace(
        _for_calls(parameters, "controller"),
        tracking=settings.tracking,
        disabled_types=settings.disabled_types,
        kustomize_versions=settings.kustomize_versions,
        source_repos=tuple(texts(project.spec, "sourceRepos")),
        chart_repositories=repositories,
        chart_templates=templates,
    )


def for_generators(parameters: Parameters) -> ServerSettings:
    submodules = not parameters.off("applicationsetcontroller.enable.git.submodule")
    return replace(_for_calls(parameters, "applicationsetcontroller"), submodules=submodules)


def _for_calls(parameters: Parameters, program: str) -> ServerSettings:
    strict = f"{program}.repo.server.strict.tls"
    is_strict = parameters.on(strict) or parameters.unreadable(strict)
    return ServerSettings(
        seconds=parameters.whole(f"{program}.repo.server.timeout.seconds", DEFAULT_SECONDS),
        strict_tls_setting=f"{strict} in {PARAMETERS}" if is_strict else "",
    )
