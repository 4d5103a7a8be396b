"""Rendering in the worker processes, a batch at a time, so that no template holds up or exhausts this one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec

from ebbtide.argo.scripting.pool import ScriptError
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.sets.templates.application import MISSING_KEY
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, texts
from ebbtide.sources.limits import MIB

MOST_SECONDS = 60  # Of CPU time, for all the templates of one pass.
MOST_OUTPUT = 64 * MIB
LARGEST_PARAMETERS = 4 * MIB  # One set of parameters, as JSON.

_BATCH = 250
_BATCH_BYTES = MIB


class SetError(EbbtideError):
    """A generator or a template failed. The message begins with its place in the set."""


@dataclass(slots=True, repr=False)
class Renderer:
    """Renders the templates of one pass over one set."""

    scripts: Scripts
    go: bool
    missing_key: str
    warnings: list[str]
    seconds: float = 0
    output: int = 0

    @classmethod
    def of(cls, spec: Obj, scripts: Scripts, warnings: list[str]) -> "Renderer":
        go, options = bool(spec.get("goTemplate")), texts(spec, "goTemplateOptions")
        if options and not go:
            warnings.append("spec.goTemplateOptions has no effect without goTemplate: true")
        return cls(scripts, go, MISSING_KEY[options[-1].strip().lower()] if options else "default", warnings)

    async def each(self, template: Any, where: str, sets: list[Obj]) -> list[Any]:
        """The template with every string and key rendered, once for each set of parameters."""
        if b"{{" not in msgspec.json.encode(template):
            return [template] * len(sets)
        return await self._run({"template": template, "where": where}, sets, "")

    async def applications(
        self, template: Obj, patch: str, namespace: str, finalizer: str, sets: list[Obj], generator: str
    ) -> list[Obj]:
        order = {"template": template, "where": "spec.template", "patch": patch, "namespace": namespace}
        return await self._run(order | {"finalizer": finalizer}, sets, f" of {generator}")

    async def _run(self, order: Obj, sets: list[Obj], origin: str) -> list[Any]:
        source = msgspec.json.encode(order | {"go": self.go, "missing_key": self.missing_key}).decode()
        where = order["where"] + (" or its patch" if order.get("patch") else "")
        results: list[Any] = []
        while len(results) < len(sets):
            batch = _batch(sets[len(results) : len(results) + _BATCH], where)
            # A template that runs away rests for this input alone, so mending the input ends the rest.
            name = hashlib.sha256(b"".join(batch)).hexdigest()
            job = {"metadata": {"name": name}, "sets": list(map(msgspec.Raw, batch))}
            try:
                reply = await self.scripts.render(source, job)
            except ScriptError as error:
                raise SetError(f"{where} {error}") from None
            results += reply["results"]
            if "error" in reply:
                raise SetError(f"{reply['error']} (with result {len(results) + 1}{origin})")
            self.warnings += reply["warnings"]
            self._spend(reply["seconds"], reply["size"], where)
        return results

    def _spend(self, seconds: float, output: int, where: str) -> None:
        self.seconds += seconds
        self.output += output
        if self.seconds > MOST_SECONDS:
            raise SetError(f"{where}: the set's templates ran for more than {MOST_SECONDS} s in all")
        if self.output > MOST_OUTPUT:
            raise SetError(f"{where}: the set's templates gave more than {MOST_OUTPUT // MIB} MiB in all")


def _batch(sets: list[Obj], where: str) -> list[bytes]:
    batch, size = [], 0
    for each in sets:
        batch.append(encoded := msgspec.json.encode(each))
        if len(encoded) > LARGEST_PARAMETERS:
            raise SetError(f"{where}: one set of parameters is larger than {LARGEST_PARAMETERS // MIB} MiB")
        if (size := size + len(encoded)) > _BATCH_BYTES:
            break
    return batch
