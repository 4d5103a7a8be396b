"""The pullRequest generator, for GitHub, GitLab and Gitea."""

from collections.abc import Iterator

from ebbtide.argo.pushes import Event, PullChange
from ebbtide.argo.sets.generators import hosts
from ebbtide.argo.sets.generators.base import Generator, Job
from ebbtide.argo.sets.generators.paging import Missing
from ebbtide.argo.sets.generators.patterns import Pattern
from ebbtide.argo.sets.generators.pulls import Pull, pulls_of
from ebbtide.argo.sets.templates.names import slug
from ebbtide.argo.sets.templates.parameters import typed_list
from ebbtide.model.objects import Obj, table, tables, text, texts

_NAMING = {"github": ("owner", "repo"), "gitlab": ("project",), "gitea": ("owner", "repo")}
_UNSUPPORTED = ("bitbucket", "bitbucketServer", "azuredevops")
_STATES = ("opened", "closed", "merged", "locked", "all")
_FILTERS = {"branchMatch": "branch", "targetBranchMatch": "target_branch", "titleMatch": "title"}
_SHAPE = {
    "github": {**hosts.GITHUB_FIELDS, "owner": str, "repo": str, "labels": [str]},
    "gitlab": {**hosts.GITLAB_FIELDS, "project": str, "pullRequestState": str, "labels": [str]},
    "gitea": {**hosts.GITEA_FIELDS, "owner": str, "repo": str, "labels": [str]},
    **dict.fromkeys(_UNSUPPORTED, dict),
    "filters": [dict.fromkeys(_FILTERS, str)],
    "continueOnRepoNotFoundError": bool,
    "values": dict,
}


def _check(fields: Obj) -> Iterator[str]:
    yield from hosts.problems(fields, _NAMING, _UNSUPPORTED)
    state = text(fields, "gitlab.pullRequestState").strip().lower()
    if state and state not in _STATES and "{{" not in state:
        yield f"gitlab.pullRequestState must be one of {', '.join(_STATES)}"


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    provider = hosts.provider_of(fields, where, job)
    host, on_gitlab = fields[provider], provider == "gitlab"
    if on_gitlab and not host.get("pullRequestState"):
        job.warnings.append(f"{where}.gitlab has no pullRequestState, so closed merge requests count too")
    api = await hosts.connect(provider, host, where, job)
    try:
        pulls = await pulls_of(provider, host, api, job.max_age)
    except Missing as error:
        if not fields.get("continueOnRepoNotFoundError"):
            raise
        job.warnings.append(f"{where} gives nothing, by continueOnRepoNotFoundError: {error}")
        job.empty_runs.append((where, fields))  # A token that has lost its access gets a 404 too.
        return []
    wanted = set(() if on_gitlab else texts(host, "labels"))  # GitLab is asked to choose by label itself.
    found = [
        _parameters(pull)
        | ({"labels": typed_list(pull.labels, nil_if_empty=not on_gitlab)} if job.go else {})
        for pull in pulls
        if wanted.issubset(pull.labels)
    ]
    return await _filtered(found, tables(fields, "filters"), f"{where}.filters", job)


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
    """The pull requests that meet all of any one filter."""
    tests = [
        [
            (name, Pattern(each[key], f"{where}[{index}].{key}", job))
            for key, name in _FILTERS.items()
            if each.get(key)
        ]
        for index, each in enumerate(filters)
    ]
    for test in tests:
        for name, pattern in test:
            await pattern.learn(each[name] for each in found)
    return [
        each
        for each in found
        if not tests or any(all(pattern.matches(each[name]) for name, pattern in test) for test in tests)
    ]


def _concerns(fields: Obj, event: Event) -> bool:
    if not isinstance(event, PullChange) or not table(fields, event.host):
        return False
    name = "/".join(text(fields[event.host], key).strip().lower() for key in _NAMING[event.host])
    return name in event.names or "{{" in name


GENERATOR = Generator(_SHAPE, _produce, _check, poll_seconds=1800, concerns=_concerns)
