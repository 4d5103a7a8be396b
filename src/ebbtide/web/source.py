"""The source of the command-line app that `ebbtide ui` was given, kept current as its files change."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ebbtide.model.app import Sync
from ebbtide.model.errors import ClusterError, EbbtideError, InputError
from ebbtide.model.objects import texts
from ebbtide.sources import helm, kustomize, references
from ebbtide.sources.files import content
from ebbtide.sources.stream import documents
from ebbtide.web.picture import Subject

_FETCH_EVERY = 180.0  # Seconds, for a source at an address. Argo CD polls its repositories as often.

Stamps = dict[str, tuple[int, int, int]]  # By path: the inode, the size and the time of the last change.


class Files:
    """Tells whether anything that a source is read from has changed, without reading it."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._given = names
        self._roots: list[str] = []
        self._stamps: Stamps = {}

    @property
    def may_be_remote(self) -> bool:
        return not all(map(os.path.lexists, self._roots))

    def note(self) -> None:
        """Call it just before the source is read, so that an edit made meanwhile counts as a change."""
        roots = dict.fromkeys(self._given)
        stamps, pending = Stamps(), list(roots)
        while pending:
            found = {path: stamp for path, stamp in _stamps([pending.pop()]) if path not in stamps}
            stamps |= found
            named = {each for path in found for each in _named_by(Path(path))} - roots.keys() - stamps.keys()
            roots |= dict.fromkeys(named)
            pending += named
        self._roots, self._stamps = list(roots), dict(_stamps(roots))

    def have_changed(self) -> bool:
        return dict(_stamps(self._roots)) != self._stamps


class Source:
    """The cluster does not keep an app's source. With no `reload`, it could be read only once."""

    def __init__(
        self, request: Sync, reload: Callable[[], Awaitable[Sync]] | None = None, files: Files | None = None
    ) -> None:
        self.request, self._reload, self._files = request, reload, files or Files()
        self.subject = Subject("app", request.app.namespace, request.app.name)
        self.has_been_installed = False
        self._error: EbbtideError | None = None
        self._read_at = time.monotonic()
        self._reading = asyncio.Lock()

    def change_detector(self) -> Callable[[], bool]:
        """For one page, which must also learn of a change that another page has read first."""
        seen = self._read_at

        def has_changed() -> bool:
            nonlocal seen
            before, seen = seen, self._read_at
            return before != seen or self._files.have_changed()

        return has_changed

    async def current(self, *, afresh: bool = False) -> Sync:
        """Raises what is wrong with the files as they are now."""
        async with self._reading:
            due = self._files.may_be_remote and time.monotonic() - self._read_at > _FETCH_EVERY
            unsure = afresh or due or isinstance(self._error, ClusterError)
            if self._reload and (unsure or await asyncio.to_thread(self._files.have_changed)):
                self._error = ClusterError("the reading of the source was cut short")
                await asyncio.to_thread(self._files.note)
                try:
                    self.request, self._error = await self._reload(), None
                except EbbtideError as error:
                    self._error = error
                self._read_at = time.monotonic()
            if self._error:
                raise self._error.with_traceback(None)
            return self.request


def _stamps(roots: Iterable[str]) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Of every file at or under the roots. As in a source, links are followed and hidden folders are not."""
    pending, seen = [os.path.realpath(root) for root in roots], set[tuple[int, int]]()
    while pending:
        with suppress(OSError):
            status = (path := Path(pending.pop())).stat()
            if not path.is_dir():
                yield str(path), (status.st_ino, status.st_size, status.st_ctime_ns)
            elif (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                with os.scandir(path) as entries:
                    pending += sorted(e.path for e in entries if not (e.name[0] == "." and e.is_dir()))


def _named_by(file: Path) -> list[str]:
    """The bases and files of a kustomization, or a chart's local dependencies. They may lie anywhere."""
    entries: list[str] = []
    with suppress(InputError, OSError):  # Reading the source says what is wrong with it.
        if file.name == helm.FILE:
            charts = (body for body, *_ in documents(content(file), str(file)))
            addresses = (each for body in charts for each in texts(body, "dependencies.repository"))
            entries = [each.removeprefix("file://") for each in addresses if each.startswith("file://")]
        elif file.name in kustomize.FILES and (found := references.kustomization(file.parent)):
            entries = [*references.bases(found[1]), *references.files(found[1])]
    return [os.path.realpath(file.parent / each) for each in entries if each.isprintable()]
