"""Judgements that depend on Argo CD's settings. The controller has a judge that knows them."""

from ebbtide.engine.child_finder import ChildFinder
from ebbtide.health import Health
from ebbtide.lua.library import fetched_check
from ebbtide.lua.verdicts import health_of
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Kind, Ref


class Judge:
    children = ChildFinder()

    def overrides(self, kind: Kind) -> bool:
        """Whether `health` may differ from the built-in check for this kind."""
        return bool(fetched_check(kind))

    async def health(self, obj: Obj) -> Health | None:
        return health_of(obj)

    async def ignored(self, ref: Ref, body: Obj) -> list[list[str | int]]:
        """Paths in a manifest whose live value stands, beyond those that declared rules give."""
        return []
