"""The pullRequest generator, for GitHub and GitLab."""

import os
from collections.abc import Iterator
from dataclasses import replace

from ebbtide.argo.pushes import Event, PullChange
from ebbtide.argo.sets.generators import apis, hosts
from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.generators.hosts import Pull
from ebbtide.argo.sets.generators.paging import Missing, Pages
from ebbtide.argo.sets.templates.names import slug
from ebbtide.argo.sets.templates.parameters import typed_list
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, table, tables, text, texts
from ebbtide.sources.remote.web import same_origin

_NAMING = {"github": ("owner", "repo"), "gitlab": ("project",)}
# The variables of a host's token and of its API, which its CI sets, and then its public API.
_ENVIRONMENT = {
    "github": ("GITHUB_TOKEN", "GITHUB_API_URL", hosts.GITHUB),
    "gitlab": ("GITLAB_TOKEN", "CI_API_V4_URL", hosts.GITLAB),
}
_OTHER_HOSTS = ("gitea", "bitbucket", "bitbucketServer", "azuredevops")
_STATES = ("opened", "closed", "merged", "locked", "all")
_FILTERS = {"branchMatch": "branch", "targetBranchMatch": "target_branch", "titleMatch": "title"}
_COMMON = {"api": str, "labels": [str], "tokenRef": {"secretName": str, "key": str}}
_SHAPE = {
    "github": {**_COMMON, "owner": str, "repo": str, "appSecretName": str},
    "gitlab": {
        **_COMMON,
        "project": str,
        "pullRequestState": str,
        "insecure": bool,
        "caRef": {"configMapName": str, "key": str},
    },
    **dict.fromkeys(_OTHER_HOSTS, dict),
    "filters": [dict.fromkeys(_FILTERS, str)],
    "continueOnRepoNotFoundError": bool,
    "values": dict,
}


def _check(fields: Obj) -> Iterator[str]:
    named = [host for host in (*_NAMING, *_OTHER_HOSTS) if fields.get(host) is not None]
    if not named:
        yield "github or gitlab is required"
    for host in named:
        if host in _OTHER_HOSTS:
            yield f"{host} is not supported; pull requests come from github or gitlab"
            continue
        required = list(_NAMING[host])
        for reference, name in (("tokenRef", "secretName"), ("caRef", "configMapName")):
            required += [f"{reference}.{name}", f"{reference}.key"] if table(fields[host], reference) else []
        yield from (f"{host}.{key} is required" for key in required if not text(fields[host], key).strip())
    if text(fields, "github.appSecretName"):
        yield "github.appSecretName is not supported: use a tokenRef, not GitHub App credentials"
    state = text(fields, "gitlab.pullRequestState").strip().lower()
    if state and state not in _STATES and "{{" not in state:
        yield f"gitlab.pullRequestState must be one of {', '.join(_STATES)}"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    on_github = fields.get("github") is not None
    if on_github and fields.get("gitlab"):
        job.warnings.append(f"{where}.gitlab has no effect beside github")
    elif not on_github and not dig(fields, "gitlab.pullRequestState"):
        job.warnings.append(f"{where}.gitlab has no pullRequestState, so closed merge requests count too")
    try:
        pulls = await _listed(fields, "github" if on_github else "gitlab", where, job)
    except Missing as error:
        if not fields.get("continueOnRepoNotFoundError"):
            raise
        job.warnings.append(f"{where} gives nothing, by continueOnRepoNotFoundError: {error}")
        job.empty_runs.append((where, fields))  # A token that has lost its access gets a 404 too.
        return []
    wanted = set(texts(fields, "github.labels"))  # GitLab is asked to choose by label itself.
    found = [
        _parameters(pull) | ({"labels": typed_list(pull.labels, nil_if_empty=on_github)} if job.go else {})
        for pull in pulls
        if wanted.issubset(pull.labels)
    ]
    return await _filtered(found, tables(fields, "filters"), f"{where}.filters", job)


async def _listed(fields: Obj, provider: str, where: str, job: Job) -> list[Pull]:
    host, on_github = fields[provider], provider == "github"
    parameters = job.surroundings.parameters
    if reason := parameters.forbids_scm(text(host, "api").strip(), must_be_listed=job.is_tenant):
        raise EbbtideError(reason)
    api, path = (hosts.github_address if on_github else hosts.gitlab_address)(host)
    token = authorities = ""
    if reference := table(host, "tokenRef"):
        ref, key = kinds.SECRET.ref(job.namespace, reference["secretName"].strip()), reference["key"].strip()
        token = await apis.token_in(job, ref, key, parameters.forbids_token, may_be_empty=True)
    token = token or _token_of_environment(provider, host, api, where, job)
    if reference := table(host, "caRef"):
        name, key = reference["configMapName"].strip(), reference["key"].strip()
        found = await job.surroundings.read(kinds.CONFIG_MAP.ref(job.namespace, name))
        if not (authorities := table(found, "data").get(key, "")):
            raise EbbtideError(f"the ConfigMap {name} is missing, or has no {key}")
    access = apis.access_to(job, api, token, authorities=authorities, insecure=bool(host.get("insecure")))
    answers = job.surroundings.answers
    pages = Pages(
        answers, access, api + path, list[hosts.GitHubPull] if on_github else list[hosts.GitLabPull]
    )
    return [each.pull() for each in await answers.known.get((access, path), api, job.max_age, pages.whole)]


def _token_of_environment(provider: str, host: Obj, api: str, where: str, job: Job) -> str:
    """The controller sends its own to any API that is allowed, as Argo CD does. A command has its user's,
    which Argo CD never sees, so a file cannot have it sent elsewhere.
    """
    variable, api_variable, public = _ENVIRONMENT[provider]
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


def _parameters(pull: Pull) -> Obj:
    return {
        "number": str(pull.number),
        "title": pull.title,
        "author": pull.author,
        "branch": pull.branch,
        "branch_slug": slug(pull.branch),
        "target_branch": pull.target_branch,
        "target_branch_slug": slug(pull.target_branch),
        "head_sha": pull.head_sha,
        "head_short_sha": pull.head_sha[:8],
        "head_short_sha_7": pull.head_sha[:7],
    }


async def _filtered(found: list[Obj], filters: list[Obj], where: str, job: Job) -> list[Obj]:
    """The pull requests that meet all of any one filter. A Go template tries the patterns, which are Go's."""
    if not filters:
        return found
    tests = [
        {
            key: f"{{{{ mustRegexMatch (index .filters {index}).{key} .{name} }}}}"
            for key, name in _FILTERS.items()
            if each.get(key)
        }
        for index, each in enumerate(filters)
    ]
    blank = dict.fromkeys(_FILTERS.values(), "")  # So that a faulty pattern shows before any request is open.
    given = [each | {"filters": filters} for each in (blank, *found)]
    _, *verdicts = await replace(job.renderer, go=True).each(tests, where, given)
    return [
        each
        for each, verdict in zip(found, verdicts, strict=True)
        if any("false" not in answers.values() for answers in verdict)
    ]


def _concerns(fields: Obj, event: Event) -> bool:
    if not isinstance(event, PullChange) or not table(fields, event.host):
        return False
    name = "/".join(text(fields[event.host], key).strip().lower() for key in _NAMING[event.host])
    return name in event.names or "{{" in name


GENERATOR = Generator(_SHAPE, _produce, _check, poll_seconds=1800, concerns=_concerns)
