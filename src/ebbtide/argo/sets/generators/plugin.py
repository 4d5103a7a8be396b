"""The plugin generator, which asks a service that a ConfigMap describes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ebbtide.argo.sets.generators import apis
from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.templates.parameters import check_bounds, flat, json_map
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, text
from ebbtide.sources.remote.sharing import in_thread

_LONGEST_TIMEOUT = 600


class _Output(msgspec.Struct):
    parameters: list[dict[str, Any]]


class _Answer(msgspec.Struct):
    output: _Output


def _check(fields: Obj) -> Iterator[str]:
    if not text(fields, "configMapRef.name").strip():
        yield "configMapRef.name is required"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    name = text(fields, "configMapRef.name").strip()
    config = {key: value.strip() for key, value in job.surroundings.config(name).items()}
    if not config.get("baseUrl"):
        raise EbbtideError(f"the ConfigMap {name} is missing, or has no baseUrl")
    seconds = _timeout(config.get("requestTimeout") or "0", name)
    access = apis.access_to(job, config["baseUrl"], await _token(job, config.get("token", ""), name))
    given = {"parameters": dig(fields, "input.parameters") or {}}
    question = {"applicationSetName": text(job.appset, "metadata.name"), "input": given}
    body = msgspec.json.encode(question, order="sorted")

    async def request() -> list[Obj]:
        url, headers = f"{access.url}/api/v1/getparams.execute", {"Content-Type": "application/json"}
        reply = await apis.ask(access, url, headers, body, seconds)
        found = (await in_thread(apis.decoded, access, reply, _Answer)).output.parameters
        await in_thread(check_bounds, found)
        return found

    found = await job.surroundings.answers.known.get((access, body), access.url, job.max_age, request)
    if job.go:
        echoed = {"input": {"parameters": json_map(dig(fields, "input.parameters"))}}
        return [each | {"generator": echoed} for each in found]
    return await in_thread(lambda: list(map(flat, found)))


async def _token(job: Job, reference: str, name: str) -> str:
    if not reference.startswith("$"):
        raise EbbtideError(f"token in the ConfigMap {name} must be $KEY of argocd-secret, or $SECRET:KEY")
    secret, _, key = reference[1:].rpartition(":")
    # The ConfigMap is an administrator's, and so are the Secret and the address that it names.
    ref = kinds.SECRET.ref(job.surroundings.namespace, secret or "argocd-secret")
    return await apis.token_in(job, ref, key)


def _timeout(written: str, name: str) -> int:
    if not (written.isdecimal() and len(written) < 10 and int(written) <= _LONGEST_TIMEOUT):
        raise EbbtideError(
            f"requestTimeout in the ConfigMap {name} must be a number of seconds, up to {_LONGEST_TIMEOUT}"
        )
    return int(written) or apis.SECONDS


GENERATOR = Generator(
    {"configMapRef": {"name": str}, "input": {"parameters": dict}, "values": dict},
    _produce,
    _check,
    poll_seconds=1800,
)
