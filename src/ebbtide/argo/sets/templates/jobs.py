"""Rendering, inside a worker."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from ebbtide.argo.sets.templates import legacy
from ebbtide.argo.sets.templates.application import application
from ebbtide.argo.sets.templates.parameters import first_document
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, table, texts
from ebbtide.sources.limits import MIB

LARGEST_RESULT = 2 * MIB  # More than etcd stores for one object.

_TIME_SLICE = 0.2  # Seconds, after which the worker goes to whoever else is waiting.
_SLICE_BYTES = MIB
_MISHAPS = {
    MemoryError: "ran out of memory",
    RecursionError: "is nested too deeply, or prints a value that holds itself",
    UnicodeError: "gives bytes that are not UTF-8 text",
    Exception: "holds something that the template engine cannot run",
}

Render = Callable[[Obj], Any]


class Order(msgspec.Struct):
    template: Any
    where: str
    go: bool
    missing_key: str
    patch: str = ""
    finalizer: str = ""  # For an Application whose template gives none.
    namespace: str | None = None  # Given when the result is to be an Application.


class _Compiled:
    """An order, with each of its templates parsed once."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.warnings: list[str] = []
        self._template = self._value(order.template, order.where)
        self._patch = self._value(order.patch, "spec.templatePatch")

    def render(self, parameters: Obj, warnings: list[str]) -> Any:
        order = self._order
        if order.go:
            from ebbtide.argo.sets.templates import go_values

            parameters = go_values.typed(parameters, zeroing=order.missing_key == "zero")
        # With no parameters at all, Argo CD takes a template as it is written, and adds no finalizer.
        rendered = self._template(parameters) if self._template and parameters else order.template
        if order.namespace is None:
            return rendered
        if not parameters:
            warnings.append("a generator gives an empty set of parameters, for which nothing is rendered")
        elif order.finalizer and not texts(rendered, "metadata.finalizers"):
            rendered = rendered | {
                "metadata": table(rendered, "metadata") | {"finalizers": [order.finalizer]}
            }
        patch = self._patch(parameters) if self._patch else order.patch
        value = (
            first_document(patch.encode(), "spec.templatePatch, once rendered", warnings) if patch else None
        )
        return application(rendered, value, order.namespace, warnings)

    def _value(self, value: Any, where: str) -> Render | None:
        """None for a value with no template in it, which every result then shares."""
        if isinstance(value, str):
            return self._text(value, where) if "{{" in value else None
        if isinstance(value, list):
            items = [(v, self._value(v, f"{where}[{n}]")) for n, v in enumerate(value)]
            if any(render for _, render in items):
                return lambda given: [render(given) if render else item for item, render in items]
        if isinstance(value, dict):
            fields = []
            for key, item in value.items():
                renders = (self._value(each, f"{where}.{key}") for each in (key, item))
                fields.append((key, item, *renders))
            if any(of_key or of_item for _, _, of_key, of_item in fields):
                return lambda given: {
                    of_key(given) if of_key else key: of_item(given) if of_item else item
                    for key, item, of_key, of_item in fields
                }
        return None

    def _text(self, source: str, where: str) -> Render:
        if not self._order.go:
            return legacy.compiled(source, where)
        from ebbtide.argo.sets.templates import go

        return go.compiled(source, where, self._order.missing_key, self.warnings)


def prepare(source: str) -> None:
    """gotpl takes too long to import for that to count against a template, or for a legacy one to wait."""
    if msgspec.json.decode(source, type=Order).go:
        from ebbtide.argo.sets.templates import go  # noqa: F401


def run(source: str, job: Obj, restart_clock: Callable[[], object]) -> Obj:
    """Results for as many of the sets of parameters as fit in one slice, and at least one or an error."""
    results: list[msgspec.Raw] = []
    where = msgspec.json.decode(source, type=Order).where
    start, size = time.process_time(), 0
    try:
        compiled = _compiled(source)
        warnings = list(compiled.warnings)
        for parameters in job["sets"]:
            restart_clock()
            encoded = msgspec.json.encode(compiled.render(parameters, warnings))
            if len(encoded) > LARGEST_RESULT:
                raise EbbtideError(f"{where} gives more than {LARGEST_RESULT // MIB} MiB")
            results.append(msgspec.Raw(encoded))
            if (size := size + len(encoded)) > _SLICE_BYTES or time.process_time() - start > _TIME_SLICE:
                break
    except EbbtideError as error:
        return {"results": results, "error": str(error)[:1000]}
    except tuple(_MISHAPS) as error:
        _compiled.cache_clear()  # The cache may be what fills the memory.
        reason = next(reason for kind, reason in _MISHAPS.items() if isinstance(error, kind))
        return {"results": results, "error": f"{where} {reason}"}
    seconds = time.process_time() - start
    return {"results": results, "warnings": list(dict.fromkeys(warnings)), "seconds": seconds, "size": size}


@lru_cache(maxsize=8)
def _compiled(source: str) -> _Compiled:
    return _Compiled(msgspec.json.decode(source, type=Order))
