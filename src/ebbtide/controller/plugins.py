"""A guard for apps whose plugin the repo server discovers.

While a plugin's sidecar is down, the repo server renders its sources as plain folders, and reports no
failure. That would prune or overwrite what the plugin made.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.argo.projects import Project
from ebbtide.argo.status import leaves_type_open, listed, without_plugin
from ebbtide.model.errors import EbbtideError, InputError
from ebbtide.model.objects import Obj, table, tables, text
from ebbtide.sources.remote import Rendered


@dataclass(frozen=True, slots=True)
class DiscoveredPlugins:
    """The sources and revisions are the last known to have rendered. They may be empty."""

    source_types: Obj
    sources: list[Obj]
    revisions: list[str]

    @classmethod
    def of(cls, application: Application) -> "DiscoveredPlugins | None":
        """None where the status tells of no plugin."""
        if "Plugin" not in listed(application.source_types, "sourceType"):
            return None
        sync = table(application.obj, "status.sync")
        if text(sync, "status") in ("Synced", "OutOfSync"):
            last = sync | table(sync, "comparedTo")
        else:
            last = (tables(application.obj, "status.history") or [{}])[-1]
        return cls(application.source_types, listed(last, "source"), listed(last, "revision"))

    def are_missing_from(self, sources: Sequence[Obj], rendered: Rendered) -> bool:
        expected = listed(self.source_types, "sourceType").count("Plugin")
        return leaves_type_open(sources) and rendered.source_types.count("Plugin") < expected

    async def render_again(
        self,
        render: Callable[..., Awaitable[Rendered]],
        sources: list[Obj],
        revisions: list[str],
        project: Project,
    ) -> Rendered:
        """If the plugin still takes what it last took, it is running, and the app has really left it.

        Both renders are hard, since the repo server keeps a wrong one for a day.
        """
        is_running = False
        if self.sources and all(project.permits_source(text(each, "repoURL")) for each in self.sources):
            with suppress(InputError):
                earlier = await render(self.sources, self.revisions, hard=True)
                is_running = not self.are_missing_from(self.sources, earlier)
        rendered = await render(sources, revisions, hard=True)
        if not is_running and self.are_missing_from(sources, rendered):
            raise EbbtideError(
                "the repo server no longer finds the config management plugin that rendered it; see that its "
                f"sidecar is running or, {without_plugin(self.source_types)}"
            )
        return rendered
