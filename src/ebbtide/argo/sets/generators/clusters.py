"""The clusters generator."""

import re

from ebbtide.argo.clusters import LOCAL_NAME, LOCAL_SERVER, is_retiring
from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.templates.names import normalize
from ebbtide.argo.sets.templates.parameters import flat, string_map, typed_list
from ebbtide.argo.values import SECRET_TYPE, secret_fields
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, labels_of, table, terminating, text, texts
from ebbtide.model.selectors import SELECTOR_SHAPE, selector_problems, selects
from ebbtide.plan.goals.normalise import LAST_APPLIED
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.urls import split_login

# kubectl keeps a copy of the whole Secret there, credentials and all.

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    selector = table(fields, "selector")
    for value in (*table(selector, "matchLabels").values(), *texts(selector, "matchExpressions.values")):
        if not _LABEL_VALUE.fullmatch(value):  # Most often, a matrix has filled in a missing parameter.
            raise EbbtideError(f"selector asks for {value[:80]!r}, which no label can hold")
    found = await in_thread(_chosen, list(job.surroundings.secrets), selector, job.go)
    if not fields.get("flatList"):
        return found
    if not job.go:
        job.warnings.append(f"{where}.flatList gives nothing that a tag can use, without goTemplate: true")
    return [{"clusters": typed_list(await job.with_values(fields, where, found), nil_if_empty=True)}]


def _chosen(secrets: list[Obj], selector: Obj, go: bool) -> list[Obj]:
    """By the names of their Secrets, and the controller's own cluster last if it has none."""
    secrets = [each for each in secrets if labels_of(each).get(SECRET_TYPE) == "cluster"]
    chosen: dict[tuple[str, str], Obj] = {}
    for secret in sorted(secrets, key=lambda each: text(each, "metadata.name")):
        if selects(selector, labels_of(secret)) and not is_retiring(secret):
            data = secret_fields(secret)
            if not data.get("server", "").strip():  # Leaving the cluster out would delete its Applications.
                raise EbbtideError(f"the cluster Secret {text(secret, 'metadata.name')} has no server")
            cluster = data.get("name", ""), data["server"]
            if cluster not in chosen or not terminating(secret):
                chosen[cluster] = secret
    found = [_parameters(secret_fields(each)) | _metadata(each) for each in chosen.values()]
    if not any(selector.values()) and all(
        secret_fields(each).get("server") != LOCAL_SERVER for each in secrets
    ):
        found.append(_parameters({"name": LOCAL_NAME, "server": LOCAL_SERVER}))
    return found if go else list(map(flat, found))


def _parameters(data: dict[str, str]) -> Obj:
    return {
        "name": data.get("name", ""),
        "nameNormalized": normalize(data.get("name", "")),
        "server": split_login(data["server"])[0],
        "project": data.get("project", ""),
    }


def _metadata(secret: Obj) -> Obj:
    metadata = {"labels": string_map(labels_of(secret))}
    if annotations := table(secret, "metadata.annotations"):
        metadata["annotations"] = string_map({k: v for k, v in annotations.items() if k != LAST_APPLIED})
    return {"metadata": metadata}


GENERATOR = Generator(
    {"selector": SELECTOR_SHAPE, "values": dict, "flatList": bool}, _produce, selector_problems
)
