"""Jsonnet files, evaluated in a child process."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

from ebbtide import extras
from ebbtide.model.errors import Origin, Problem
from ebbtide.sources import jsontext
from ebbtide.sources.allowance import Allowance
from ebbtide.sources.document import Document
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.spec import Variable

_CHILD = Path(__file__).with_name("jsonnet_child.py")


async def evaluate(job: Job, files: list[Path]) -> dict[Path, list[Document | Problem]]:
    library = find_spec("_gojsonnet")
    if not library or not library.origin:
        raise job.refusal(extras.advice("_gojsonnet"))
    options = job.source.directory.jsonnet

    def given(variables: tuple[Variable, ...], *, code: bool) -> dict[str, str]:
        last = {each.name: each for each in variables}
        return {name: job.expand(each.value) for name, each in last.items() if each.code == code}

    request = {
        "library": str(Path(library.origin).parent),
        "root": str(job.tree.root),
        "search": [str(job.folder), *(str(job.tree.locate(path)) for path in options.libs)],
        "files": [str(path) for path in files],
        "variables": {
            "ext_vars": given(options.ext_vars, code=False),
            "ext_codes": given(options.ext_vars, code=True),
            "tla_vars": given(options.tlas, code=False),
            "tla_codes": given(options.tlas, code=True),
        },
    }
    output = await job.run(
        "Jsonnet", [sys.executable, "-I", "-S", str(_CHILD)], stdin=json.dumps(request).encode()
    )
    results = zip(files, output.split(b"\0")[:-1], strict=True)
    return await in_thread(
        lambda: {path: _documents(data, Origin(str(path)), job.fetcher.allowance) for path, data in results}
    )


def _documents(data: bytes, origin: Origin, allowance: Allowance) -> list[Document | Problem]:
    allowance.spend(origin, size=len(data))
    try:
        value, _ = jsontext.Reader(data, allowance).value_at(0, origin)
    except (ValueError, jsontext.NotJson) as error:
        return [Problem(str(error), origin)]
    items = value if isinstance(value, list) else [value]
    allowance.spend(origin, documents=len(items))
    # An `if` with no `else` gives null.
    return [Document(item, origin, b"", 0) for item in items if item is not None]
