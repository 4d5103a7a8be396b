"""The list generator."""

from collections.abc import Iterator

from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.templates.parameters import first_document, flat
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, table, text
from ebbtide.sources.remote.sharing import in_thread


def _check(fields: Obj) -> Iterator[str]:
    if fields.get("elements") is None and fields.get("elementsYaml") is None:
        yield "elements is required; write elements: [] for none"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    elements = list(fields.get("elements") or ())
    for index, element in enumerate(() if job.go else elements):
        values = {f"values.{key}": value for key, value in table(element, "values").items()}
        for key, value in (element | values).items():
            if not isinstance(value, str) and not (key == "values" and isinstance(value, dict)):
                raise EbbtideError(
                    f"elements[{index}].{key} must be text in quotes, without goTemplate: true"
                )
    elements = elements if job.go else list(map(flat, elements))
    if written := text(fields, "elementsYaml"):
        more = await in_thread(first_document, written.encode(), "elementsYaml", job.warnings)
        if more is not None and not (isinstance(more, list) and all(isinstance(each, dict) for each in more)):
            raise EbbtideError("elementsYaml must be a list of maps")
        elements += more or ()
        if not (job.go or all(isinstance(value, str) for each in elements for value in each.values())):
            job.warnings.append(f"{where}.elementsYaml: without goTemplate: true, only text fills a tag")
    return elements


GENERATOR = Generator({"elements": [dict], "elementsYaml": str}, _produce, _check)
