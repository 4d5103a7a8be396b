"""What fetches and renders sources: Ebbtide itself, or Argo CD's repo server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from typing import Protocol, TypeVar
from weakref import WeakValueDictionary

from ebbtide.model.objects import Obj
from ebbtide.sources.remote.context import Context, Rendered
from ebbtide.sources.remote.spec import Source
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import normalise_url

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# Whether a render may be given to a caller with that context, whose credentials or rights may be others.
Validity = Callable[[Context], bool]


class Freshness(Enum):
    CACHED = auto()  # An earlier render of the same input will do.
    REPEAT = auto()  # Render again, to see what differs between two renders.
    HARD = auto()  # Render again, and download charts again.


class RemoteTree(Protocol):
    """A commit that is checked out elsewhere. `name` is the repository as messages call it."""

    @property
    def name(self) -> str: ...

    async def directories(self) -> list[str]: ...

    async def files(self, pattern: str, *, doublestar: bool) -> dict[str, bytes]: ...


class Reader(Hashable, Protocol[T_co]):
    """Makes something of a commit's files, wherever they are."""

    def __call__(self, tree: Tree) -> T_co: ...

    async def ask(self, tree: RemoteTree) -> T_co: ...


class Renderer(Protocol):
    """Every failure is an EbbtideError or an OSError, and no result is ever partial."""

    async def resolve(self, source: Source, context: Context, max_age: float) -> str: ...

    async def render(
        self, sources: Sequence[Obj], revisions: Sequence[str], context: Context, freshness: Freshness
    ) -> tuple[Rendered, Validity]: ...

    async def read(self, url: str, commit: str, context: Context, reader: Reader[T]) -> T: ...

    async def verify(self, source: Source, commit: str, context: Context) -> None:
        """Raises unless the commit is signed with one of the context's `signature_keys`."""

    def login(self, url: str, context: Context) -> Hashable:
        """What is read with one login is never served to another."""

    def forget(self, url: str) -> None: ...


class Slots:
    """Places for renders. One repository's slow renders cannot take them all."""

    def __init__(self, total: int, per_repository: int) -> None:
        self._all, self._per_repository = asyncio.Semaphore(total), per_repository
        self._of: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def __call__(self, url: str) -> AsyncIterator[None]:
        own = self._of.setdefault(normalise_url(url), asyncio.Semaphore(self._per_repository))
        async with own, self._all:
            yield
