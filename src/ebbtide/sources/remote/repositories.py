"""What is asked of repositories: which revisions, which objects, and which files."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ebbtide.model.errors import EbbtideError, InputError, Problem
from ebbtide.model.manifest import Manifest, repeatable
from ebbtide.model.objects import Obj
from ebbtide.sources.remote import rendering
from ebbtide.sources.remote.builtin import BuiltinRenderer
from ebbtide.sources.remote.context import Context, Rendered
from ebbtide.sources.remote.renderer import Freshness, Reader, Renderer, Validity
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.sources.remote.sharing import Flights
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.remote.store import OnRequest, Store
from ebbtide.tasks import cancel_all

T = TypeVar("T")

_MAX_APPS = 50_000
_MAX_READINGS = 2000
_RENDERS_PER_APP = 2  # The one that it is compared with, and the one that it is being synced to.
# What can see the cluster's version and kinds, and may make up values such as passwords.
_CHART_RENDERERS = frozenset({"Helm", "Kustomize", "Plugin"})


@dataclass(frozen=True, slots=True)
class _Result:
    inputs: bytes
    holds_for: Validity
    rendered: Rendered


class Repositories:
    """For use on one event loop. Every failure is an EbbtideError, and no result is ever partial."""

    def __init__(
        self,
        cache: Path,
        *,
        allow_local: bool = False,
        on_request: OnRequest | None = None,
        repo_server: RepoServerAddress | None = None,
    ) -> None:
        self.has_repo_server = repo_server is not None
        self._renderer = (
            _through(repo_server, allow_local)
            if repo_server
            else BuiltinRenderer(Store(cache, on_request), allow_local)
        )
        self._results: OrderedDict[str, list[_Result]] = OrderedDict()
        self._readings: OrderedDict[Hashable, tuple[str, Any]] = OrderedDict()
        self._rendering: Flights[_Result] = Flights()

    async def aclose(self) -> None:
        self._results.clear()

    async def resolve(self, sources: Sequence[Obj], context: Context, *, max_age: float) -> list[str]:
        """A commit, a chart version or a digest for each source, as of at most `max_age` seconds ago."""
        read = rendering.read_sources(sources, plugins=self.has_repo_server)
        tasks = [asyncio.create_task(self._renderer.resolve(each, context, max_age)) for each in read]
        try:
            with _local_failures():
                return [await task for task in tasks]
        finally:
            await cancel_all(tasks)

    async def read(
        self, url: str, revision: str, context: Context, reader: Reader[T], *, max_age: float
    ) -> tuple[str, T]:
        """A git revision's commit, and what `reader` makes of it. Equal readers run once for a commit."""
        key = (self._renderer.login(url, context), revision, reader)
        with _local_failures():
            commit = await self._renderer.resolve(Source(url, revision), context, max_age)
            if context.signature_keys:
                await self.verify(Source(url, revision), commit, context)
            known = self._readings.get(key)
            if not known or known[0] != commit:
                known = (commit, await self._renderer.read(url, commit, context, reader))
        self._readings[key] = known
        self._readings.move_to_end(key)
        if len(self._readings) > _MAX_READINGS:
            self._readings.popitem(last=False)
        return known

    async def verify(self, source: Source, commit: str, context: Context) -> None:
        """Raises unless the commit is signed with one of the context's `signature_keys`."""
        await self._renderer.verify(source, commit, context)

    def forget(self, url: str) -> None:
        """The next `resolve` asks this repository again."""
        self._renderer.forget(url)

    def may_have_charts(self, instance: str) -> bool:
        """Going by that app's last render, if one is kept."""
        results = self._results.get(instance)
        return not results or not _CHART_RENDERERS.isdisjoint(results[0].rendered.source_types)

    def release(self, instance: str) -> None:
        """Forget an app's renders, which will not be asked for again."""
        self._results.pop(instance, None)

    async def render(
        self, sources: Sequence[Obj], revisions: Sequence[str], context: Context, *, hard: bool = False
    ) -> Rendered:
        """The objects of all the sources, in order. `hard` renders anew, and downloads charts again."""
        if len(revisions) != len(sources):
            raise InputError([Problem(f"{len(revisions)} revisions were given for {len(sources)} sources")])
        inputs = _digest(sources, revisions, context)

        async def render(freshness: Freshness) -> tuple[Rendered, Validity]:
            with _local_failures():
                return await self._renderer.render(sources, revisions, context, freshness)

        async def repeat() -> list[Manifest]:
            return (await render(Freshness.REPEAT))[0].manifests

        for known in () if hard else self._results.get(context.instance, ()):
            if known.inputs == inputs and known.holds_for(context):
                return self._keep(context.instance, known, repeat)

        async def work() -> _Result:
            rendered, validity = await render(Freshness.HARD if hard else Freshness.CACHED)
            if not _CHART_RENDERERS.isdisjoint(rendered.source_types):
                rendered = replace(rendered, manifests=repeatable(rendered.manifests, repeat))
            # Most commits to a repository of many apps change nothing of this one.
            earlier = (each.rendered for each in self._results.get(context.instance, ()) if not hard)
            same = next((each for each in earlier if _are_same(each, rendered)), rendered)
            return _Result(inputs, validity, same)

        result = await (work() if hard else self._rendering.share(inputs, work))
        if not result.holds_for(context):  # The shared render began with other credentials.
            result = await work()
        return self._keep(context.instance, result, repeat)

    def _keep(self, app: str, result: _Result, repeat: Callable[[], Awaitable[list[Manifest]]]) -> Rendered:
        # The render may date from a revision that is gone, or from credentials that have been replaced.
        if result.rendered.manifests and (render := result.rendered.manifests[0].render):
            render.repeat = repeat
        others = [other for other in self._results.pop(app, []) if other.inputs != result.inputs]
        self._results[app] = [result, *others][:_RENDERS_PER_APP]
        if len(self._results) > _MAX_APPS:
            self._results.popitem(last=False)
        return result.rendered


def _through(server: RepoServerAddress, allow_local: bool) -> Renderer:
    from ebbtide.sources.remote.repo_server.renderer import RepoServer  # Its libraries are an extra.

    return RepoServer(server, allow_local)


def _are_same(one: Rendered, other: Rendered) -> bool:
    """To Python, 1 equals True."""
    pairs = zip(one.manifests, other.manifests, strict=True)
    return one == other and all(repr(ours.body) == repr(theirs.body) for ours, theirs in pairs)


def _digest(sources: Sequence[Obj], revisions: Sequence[str], context: Context) -> bytes:
    app = (context.app_name, context.instance, context.namespace, context.project)
    cluster = (context.kube_version, sorted(context.api_versions))
    settings = (context.kustomize_build_options, context.value_file_schemes, context.helm_version)
    inputs = (list(sources), list(revisions), app, cluster, settings)
    return hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).digest()


@contextmanager
def _local_failures() -> Iterator[None]:
    """Reports this machine's failures, such as a full disk."""
    try:
        yield
    except OSError as error:
        raise EbbtideError(f"cannot work in the repository cache: {error.strerror or error}") from None
