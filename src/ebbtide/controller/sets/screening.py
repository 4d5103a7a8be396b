"""Which generated Applications a set must leave as they are, and why."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ebbtide.argo.application import Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.surroundings import Surroundings
from ebbtide.argo.sets.updating import is_valid_name
from ebbtide.argo.status import leaves_type_open, plugin_problem
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.errors import EbbtideError, InputError
from ebbtide.model.objects import Obj, table, text
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.urls import normalise_url


class Screening:
    """For one run of a set's generators. Each method gives a reason, or the empty string."""

    def __init__(self, control: ControlPlane, appset: ApplicationSet) -> None:
        self._control = control
        self._from_git = "git" in dict(tree.walk(table(appset.obj, "spec")))
        self._unsigned: dict[str, str] = {}  # By project.
        self.owned = list(control.owned_by(appset).values())

    async def verify(self, generated: Sequence[Obj], around: Surroundings) -> None:
        """Judge the commits that the generators read by the signatureKeys of each Application's project."""
        control = self._control
        applications = (*(Application(each, control.namespace) for each in generated), *self.owned)
        for name, application in {each.project: each for each in applications}.items():
            project = control.project_of(application) if name in control.projects else None
            if not (project and project.signature_keys) or project.distrust:
                continue
            try:
                for (url, revision, commit), context in around.commits.items():
                    if (keys := project.signature_keys) != context.signature_keys:
                        asking = replace(context, project=name, signature_keys=keys)
                        await around.repositories.verify(Source(url, revision), commit, asking)
            except InputError as error:
                self._unsigned[name] = str(error)

    def against_writing(self, generated: Application) -> str:
        control, name = self._control, generated.name
        if not is_valid_name(name):
            return f"{name[:300]!r} cannot name an Application, so none is removed either"
        if generated.project not in control.projects:
            return f"Application {name}: there is no project {generated.project}"
        try:
            control.cluster_of(generated)
        except EbbtideError as error:
            return f"Application {name}: {error}"
        live = control.applications.get(generated.key)
        return self.distrust(generated) or (self.distrust(live) if live else self._needs_plugin(generated))

    def distrust(self, application: Application) -> str:
        """Why no commit may create, change or remove it.

        A template may take the project from the commit, so the generator cannot always tell. A project that
        is missing may be one that asks for signatures.
        """
        try:
            reasons = self._control.project_of(application).distrust if self._from_git else []
        except EbbtideError as error:
            reasons = [str(error)]
        if application.project in self._unsigned:
            reasons = [self._unsigned[application.project]]
        return f"Application {application.name}: {'; '.join(reasons)}" if reasons else ""

    def _needs_plugin(self, new: Application) -> str:
        """A new app has no status to tell of a discovered plugin, but a sibling of the same source has."""
        for source in new.sources if self._rendered_by_plugins else ():
            sibling = self._rendered_by_plugins.get(_folder(source))
            if sibling and leaves_type_open([source]):
                return (
                    f"Application {new.name}: a plugin renders its source for {sibling.name}, "
                    "and Ebbtide runs none without --repo-server"
                )
        return ""

    @cached_property
    def _rendered_by_plugins(self) -> dict[tuple[str, str], Application]:
        if self._control.settings.has_repo_server:
            return {}
        found = (
            app
            for app in self.owned
            if leaves_type_open(app.sources) and plugin_problem(app.source_types, app.sources)
        )
        return {_folder(source): app for app in found for source in app.sources}


def _folder(source: Obj) -> tuple[str, str]:
    return normalise_url(text(source, "repoURL")), text(source, "chart") or text(source, "path").strip("/")
