"""GitHub, GitLab and Gitea: the fields that name one, and reaching its API with the right token."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from ebbtide.argo.sets.generators import apis, github_app
from ebbtide.argo.sets.generators.base import Job
from ebbtide.argo.sets.generators.paging import Api
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, table, text
from ebbtide.sources.remote.web import same_origin
from ebbtide.sources.urls import host_of, shown


class _Provider(NamedTuple):
    public_api: str
    path: str
    token_variable: str
    api_variable: str  # The provider's own CI or command line sets it.


# Of several that one generator names, Argo CD takes the first in this order.
_PROVIDERS = {
    "github": _Provider("https://api.github.com", "/api/v3", "GITHUB_TOKEN", "GITHUB_API_URL"),
    "gitlab": _Provider("https://gitlab.com", "/api/v4", "GITLAB_TOKEN", "CI_API_V4_URL"),
    "gitea": _Provider("", "/api/v1", "GITEA_TOKEN", "GITEA_INSTANCE_URL"),
}
_COMMON = {"api": str, "tokenRef": {"secretName": str, "key": str}}
GITHUB_FIELDS = {**_COMMON, "appSecretName": str}
GITLAB_FIELDS = {**_COMMON, "insecure": bool, "caRef": {"configMapName": str, "key": str}}
GITEA_FIELDS = {**_COMMON, "insecure": bool}


def problems(fields: Obj, naming: Mapping[str, Sequence[str]], unsupported: Sequence[str]) -> Iterator[str]:
    """`naming` has the fields that the generator requires of each provider."""
    named = [name for name in (*_PROVIDERS, *unsupported) if fields.get(name) is not None]
    if not named:
        yield "github, gitlab or gitea is required"
    for name in named:
        if name in unsupported:
            yield f"{name} is not supported; the providers are github, gitlab and gitea"
            continue
        required = [*naming[name], *([] if _PROVIDERS[name].public_api else ["api"])]
        for reference, key in (("tokenRef", "secretName"), ("caRef", "configMapName")):
            required += [f"{reference}.{key}", f"{reference}.key"] if table(fields[name], reference) else []
        yield from (f"{name}.{key} is required" for key in required if not text(fields[name], key).strip())


def provider_of(fields: Obj, where: str, job: Job) -> str:
    first, *others = (name for name in _PROVIDERS if fields.get(name) is not None)
    job.warnings.extend(f"{where}.{name} has no effect beside {first}" for name in others)
    return first


def segment(name: str) -> str:
    """A name as one segment of an address."""
    return quote(name.strip(), safe="")


def address(provider: str, written: str) -> str:
    """A server may be named with or without the path of its API."""
    api, path = written.strip().rstrip("/") or _PROVIDERS[provider].public_api, _PROVIDERS[provider].path
    if provider == "github" and ".api." in f".{host_of(api)}":
        return api
    return api.removesuffix(path) + path


async def connect(provider: str, host: Obj, where: str, job: Job) -> Api:
    """`host` is the generator's fields for that provider. Argo CD's switches are checked first."""
    written = text(host, "api").strip()
    if reason := job.surroundings.parameters.forbids_scm(written, must_be_listed=job.is_tenant):
        raise EbbtideError(reason)
    if text(host, "appSecretName").strip():
        return await _as_github_app(host, job)
    api = address(provider, written)
    token = await _token_of_secret(host, job) or _token_of_environment(provider, host, api, where, job)
    trust = await _authorities(host, job)
    access = apis.access_to(job, api, token, authorities=trust, insecure=bool(host.get("insecure")))
    return Api(job.surroundings.answers, access)


async def _as_github_app(host: Obj, job: Job) -> Api:
    app, written = await github_app.read(host["appSecretName"].strip(), job), text(host, "api").strip()
    api = address("github", written or app.base_url)
    if not app.belongs_to(api):
        raise EbbtideError(
            f"the GitHub App in the Secret {app.secret} belongs to another host than {shown(api)}; "
            "its githubAppEnterpriseBaseUrl, or else its url, says to which"
        )
    owner = f"orgs/{segment(host['organization'])}" if "organization" in host else ""
    owner = owner or f"repos/{segment(host['owner'])}/{segment(host['repo'])}"
    token = await github_app.installation_token(app, api, owner, job)
    return Api(job.surroundings.answers, apis.access_to(job, api, token))


async def _token_of_secret(host: Obj, job: Job) -> str:
    if not (reference := table(host, "tokenRef")):
        return ""
    ref, key = kinds.SECRET.ref(job.namespace, reference["secretName"].strip()), reference["key"].strip()
    return await apis.token_in(job, ref, key, job.surroundings.parameters.forbids_token, may_be_empty=True)


def _token_of_environment(provider: str, host: Obj, api: str, where: str, job: Job) -> str:
    """The controller sends its own to any API that is allowed, as Argo CD does. A command has its user's,
    which Argo CD never sees, so a file cannot have it sent elsewhere.
    """
    public, _, variable, api_variable = _PROVIDERS[provider]
    if not (token := os.environ.get(variable, "").strip()):
        return ""
    if job.surroundings.is_controller and job.is_tenant:
        job.warnings.append(f"{where}: the controller's {variable} serves only the sets of its own namespace")
        return ""
    if not job.surroundings.is_controller:
        if not same_origin(api, os.environ.get(api_variable, "").strip() or public):
            job.warnings.append(
                f"{where}: {variable} is not sent to this API, unless {api_variable} names it"
            )
            return ""
        if host.get("insecure") or host.get("caRef"):
            job.warnings.append(f"{where}: {variable} is not sent where the set says whom to trust")
            return ""
    return apis.checked_token(token, variable)


async def _authorities(host: Obj, job: Job) -> str:
    if not (reference := table(host, "caRef")):
        return ""
    name, key = reference["configMapName"].strip(), reference["key"].strip()
    found = await job.surroundings.read(kinds.CONFIG_MAP.ref(job.namespace, name))
    if not (authorities := table(found, "data").get(key, "")):
        raise EbbtideError(f"the ConfigMap {name} is missing, or has no {key}")
    return str(authorities)
