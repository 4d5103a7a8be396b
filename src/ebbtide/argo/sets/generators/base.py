"""What a generator is, and what it is given."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from ebbtide.argo.pushes import Event
from ebbtide.argo.sets.surroundings import Surroundings
from ebbtide.argo.sets.templates.parameters import flat, string_map
from ebbtide.argo.sets.templates.renderer import Renderer, SetError
from ebbtide.model.objects import Obj, text

MOST_PARAMETER_SETS = 10_000


@dataclass(frozen=True, slots=True, repr=False)
class Job:
    """One pass over one set."""

    appset: Obj
    surroundings: Surroundings
    oldest: float  # On the monotonic clock: answers from before then are too stale.
    renderer: Renderer
    warnings: list[str]
    runner: Callable[[Obj, str, "Job"], Awaitable[list[Obj]]]
    in_second_child: bool = False  # Whether this is a matrix's second generator.
    in_merge: bool = False
    # The place and fields of each run that gave nothing, where that may be an accident.
    empty_runs: list[tuple[str, Obj]] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return text(self.appset, "metadata.namespace") or self.surroundings.namespace

    @property
    def is_tenant(self) -> bool:
        """Whether the set is outside the controller's namespace, and so not an administrator's."""
        return self.namespace != self.surroundings.namespace

    @property
    def go(self) -> bool:
        """Whether parameters are nested, for Go templates, or flat."""
        return self.renderer.go

    @property
    def max_age(self) -> float:
        """How old a cached answer may be. The age grows during a pass, which so asks each question once."""
        return time.monotonic() - self.oldest

    async def run(self, entry: Obj, where: str) -> list[Obj]:
        """The parameters from one entry of a list of generators."""
        return await self.runner(entry, where, self)

    async def with_values(self, fields: Obj, where: str, found: list[Obj]) -> list[Obj]:
        """Each set of parameters with the generator's `values`, which are templates over it."""
        if not (values := fields.get("values")):
            return found
        rendered = await self.renderer.each(values, f"{where}.values", found)
        if self.in_second_child and ("<no value>" if self.go else "{{") in str(rendered):
            self.warnings.append(f"{where}.values lacks a parameter; it cannot see those of the first child")
        return [
            each | ({"values": string_map(own)} if self.go else flat({"values": own}))
            for each, own in zip(found, rendered, strict=True)
        ]


@dataclass(frozen=True, slots=True)
class Generator:
    """`template`, `selector`, `values` and `requeueAfterSeconds` are dealt with for it.

    `produce` is given the generator's fields and their place in the set. It raises EbbtideError unless its
    answer is whole, and changes nothing that it is given. What `check` says follows that place and a dot.
    `concerns` says whether a webhook's event may have changed the answer.
    """

    shape: Obj
    produce: Callable[[Obj, str, Job], Awaitable[list[Obj]]]
    check: Callable[[Obj], Iterable[str]] = lambda _: ()
    poll_seconds: float | None = None
    concerns: Callable[[Obj, Event], bool] = lambda _fields, _event: False


def within_limit(count: int, where: str) -> None:
    if count > MOST_PARAMETER_SETS:
        raise SetError(f"{where}: gives more than {MOST_PARAMETER_SETS:,} sets of parameters")
