"""The cache on disk: folders that are filled once, held while in use, and removed when room is short."""

import fcntl
import os
import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from ebbtide.sources.remote.sharing import Flights, in_thread
from ebbtide.sources.trees import entries, real

T = TypeVar("T")

_PREFIX = "sources-"


class Workspace:
    """This process's own part of the cache folder, made on first use. What dead processes left is removed."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._folder: Path | None = None
        self._lock = threading.Lock()

    async def new_folder(self) -> Path:
        """A folder whose name cannot be guessed, so that no repository can name another's files."""
        return Path(tempfile.mkdtemp(dir=self._folder or await in_thread(self._claim)))

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        folder = await self.new_folder()
        try:
            yield folder
        finally:
            await remove(folder)

    def _claim(self) -> Path:
        self._cache.mkdir(parents=True, exist_ok=True)
        with self._lock, FileLock(self._cache / f"{_PREFIX}lock"):
            if self._folder is None:
                for other in self._cache.glob(f"{_PREFIX}*/"):
                    with suppress(OSError):
                        _release(other, _locked(other))
                folder = real(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._cache)))
                weakref.finalize(self, _release, folder, _locked(folder))
                self._folder = folder
            return self._folder


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _release(folder: Path, descriptor: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(descriptor)


async def remove(folder: Path) -> None:
    await in_thread(shutil.rmtree, folder, ignore_errors=True)


def _size(folder: Path) -> int:
    return sum(entry.stat(follow_symlinks=False).st_blocks * 512 for entry in entries(folder))


@dataclass(slots=True)
class _Slot:
    folder: Path | None = None
    value: Any = None
    size: int = 0
    holders: int = 0


class DiskCache:
    """Keeps the most recently used folders, within a count and a size. One that is held always stays."""

    def __init__(self, workspace: Workspace, *, folders: int, size: int) -> None:
        self._workspace = workspace
        self._folders, self._size = folders, size
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._filling: Flights[None] = Flights()

    @asynccontextmanager
    async def hold(self, key: Hashable, fill: Callable[[Path], Awaitable[T]]) -> AsyncIterator[T]:
        """Gives what `fill` returned when it filled the key's folder."""
        slot = self._slots.setdefault(key, _Slot())
        self._slots.move_to_end(key)
        slot.holders += 1
        try:
            if slot.folder is None:
                await self._filling.share(id(slot), lambda: self._fill(slot, fill))
            yield slot.value
        finally:
            slot.holders -= 1
            if not slot.holders and slot.folder is None and self._slots.get(key) is slot:
                del self._slots[key]

    def retire(self, key: Hashable) -> None:
        """The next to ask for the key fills a new folder. The old one is first to go."""
        if key in self._slots and self._slots[key].folder is not None:
            self._slots[unreachable := object()] = self._slots.pop(key)
            self._slots.move_to_end(unreachable, last=False)

    async def remeasure(self, key: Hashable) -> None:
        """Measure a held folder again, after it has grown."""
        slot = self._slots[key]
        assert slot.folder
        slot.size = await in_thread(_size, slot.folder)
        await self._make_room()

    async def _fill(self, slot: _Slot, fill: Callable[[Path], Awaitable[Any]]) -> None:
        await self._make_room()
        folder = await self._workspace.new_folder()
        try:
            slot.value = await fill(folder)
            slot.size = await in_thread(_size, folder)
        except BaseException:
            await remove(folder)
            raise
        slot.folder = folder

    async def _make_room(self) -> None:
        while len(self._slots) > self._folders or sum(s.size for s in self._slots.values()) > self._size:
            idle = next((key for key, slot in self._slots.items() if not slot.holders), None)
            if idle is None:
                return
            if folder := self._slots.pop(idle).folder:
                await remove(folder)
