"""An object as a source gave it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ebbtide.model import kinds
from ebbtide.model.errors import Origin
from ebbtide.model.objects import Obj, kind_of


@dataclass(frozen=True, slots=True)
class Manifest:
    body: Obj = field(repr=False)  # The object may be a Secret.
    origin: Origin
    # The render that gave it, if that has a Secret and another of the same input might differ from it.
    render: "Render | None" = field(default=None, repr=False, compare=False)


@dataclass(eq=False, slots=True)
class Render:
    """What one input was rendered to, and the way to render that input again."""

    manifests: Sequence[Manifest] = field(repr=False)
    repeat: Callable[[], Awaitable[Sequence[Manifest]]]
    _repeats: dict[str, Sequence[Manifest]] = field(default_factory=dict, repr=False)

    async def again(self, rotation: str = "") -> Sequence[Manifest]:
        """A second render, which is made once. Each `rotation` gets another, for values never yet used."""
        if rotation not in self._repeats:
            found = list(await self.repeat())
            for index, (first, second) in enumerate(zip(self.manifests, found, strict=False)):
                if first == second:  # Most are, and need not be held twice.
                    found[index] = first
            self._repeats = {key: each for key, each in self._repeats.items() if key in ("", rotation)}
            self._repeats.setdefault(rotation, found)
        return self._repeats[rotation]


def has_secret(manifests: Iterable[Manifest]) -> bool:
    return any(kind_of(each.body) == kinds.SECRET for each in manifests)


def repeatable(
    manifests: Sequence[Manifest], repeat: Callable[[], Awaitable[Sequence[Manifest]]]
) -> list[Manifest]:
    """The manifests, each with its `render`. Only a Secret ever calls for a second one."""
    if not has_secret(manifests):
        return list(manifests)
    render = Render(manifests, repeat)
    return [replace(each, render=render) for each in manifests]
