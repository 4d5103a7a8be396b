"""The scmProvider generator: the repositories of an organization on GitHub, GitLab or Gitea."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from ebbtide.argo.sets.generators import hosts, scm_filters
from ebbtide.argo.sets.generators.base import Generator, Job, within_limit
from ebbtide.argo.sets.generators.repositories import PROVIDERS, Branch, Provider, Repository
from ebbtide.argo.sets.generators.scm_filters import Filter
from ebbtide.argo.sets.templates.names import normalize
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, text

# A scan may need more requests than a host allows in a minute, and would then never end if it began again.
_PATIENCE = 65
_NAMING = {"github": ("organization",), "gitlab": ("group",), "gitea": ("owner",)}
_UNSUPPORTED = ("bitbucket", "bitbucketServer", "azureDevOps", "awsCodeCommit")
_SHAPE = {
    "github": {**hosts.GITHUB_FIELDS, "organization": str, "allBranches": bool},
    "gitlab": {
        **hosts.GITLAB_FIELDS,
        **dict.fromkeys(("group", "topic"), str),
        **dict.fromkeys(("allBranches", "includeSubgroups", "includeSharedProjects"), bool),
    },
    "gitea": {**hosts.GITEA_FIELDS, "owner": str, "allBranches": bool},
    **dict.fromkeys(_UNSUPPORTED, dict),
    "filters": [scm_filters.SHAPE],
    "cloneProtocol": str,
    "values": dict,
}


@dataclass(frozen=True, slots=True)
class _Scan:
    found: list[tuple[Repository, Branch]]
    branchless: list[Repository]  # Those that the filters admit, and that gave no branch at all.


def _check(fields: Obj) -> Iterator[str]:
    yield from hosts.problems(fields, _NAMING, _UNSUPPORTED)
    yield from scm_filters.problems(fields)
    if "{{" not in text(fields, "cloneProtocol"):
        yield from _protocol_problems(fields)


def _protocol(fields: Obj) -> str:
    return text(fields, "cloneProtocol").strip().lower() or "ssh"


def _protocol_problems(fields: Obj) -> list[str]:
    return [] if _protocol(fields) in ("ssh", "https") else ["cloneProtocol must be ssh or https"]


async def _produce(fields: Obj, where: str, job: Job) -> list[Obj]:
    # A matrix may have filled these in since the check.
    if problems := [*_protocol_problems(fields), *scm_filters.problems(fields)]:
        raise EbbtideError(problems[0])
    name = hosts.provider_of(fields, where, job)
    filters = await scm_filters.filters_of(fields, where, job)
    api = replace(await hosts.connect(name, fields[name], where, job), patience=_PATIENCE)
    provider = PROVIDERS[name](api, fields[name])
    question = msgspec.json.encode([where, name, fields[name], fields.get("filters")], order="sorted")
    scan = await api.remembered(question, job.max_age, lambda: _scan(provider, filters, where, job))
    # A repository that the token can no longer read, or whose storage is down, looks like an empty one.
    job.empty_runs.extend(
        (f"{where} for {each.organization}/{each.name}", fields) for each in scan.branchless
    )
    return [_parameters(repository, branch, _protocol(fields)) for repository, branch in scan.found]


async def _scan(provider: Provider, filters: list[Filter], where: str, job: Job) -> _Scan:
    """As in Argo CD, a result meets one of the filters for repositories, and one of those for branches."""
    repositories, scan = await provider.repositories(job.max_age), _Scan([], [])
    for_branches = [each for each in filters if each.is_for_branches]
    groups = [group for group in (for_branches, [f for f in filters if not f.is_for_branches]) if group]
    for pattern in filter(None, (each.name for each in filters)):
        await pattern.learn(each.name for each in repositories)
    for listed in repositories:
        if not all(any(each.admits_name(listed) for each in group) for group in groups):
            continue
        repository = await provider.labelled(listed)
        admitting = [[each for each in group if await each.admits(repository)] for group in groups]
        if not all(admitting):
            continue
        if not (branches := await provider.branches(repository)):
            scan.branchless.append(repository)
        if for_branches:
            branches = await _filtered(provider, repository, branches, admitting[0])
        scan.found.extend((repository, branch) for branch in branches)
        within_limit(len(scan.found), where)
    return scan


async def _filtered(
    provider: Provider, repository: Repository, branches: list[Branch], filters: list[Filter]
) -> list[Branch]:
    exists: dict[tuple[str, str], bool] = {}  # By commit and path.

    async def meets(branch: Branch, each: Filter) -> bool:
        if each.branch and not each.branch.matches(branch.name):
            return False
        for path, wanted in each.paths:
            if (branch.sha, path) not in exists:
                exists[branch.sha, path] = not path or await provider.has_path(repository, branch.sha, path)
                if not exists[branch.sha, path]:
                    # A 404 is also the answer for a repository that cannot be read. Then this fails.
                    await provider.branch(repository, branch.name)
            if exists[branch.sha, path] != wanted:
                return False
        return True

    for pattern in filter(None, (each.branch for each in filters)):
        await pattern.learn(branch.name for branch in branches)
    kept = []
    for branch in branches:
        for each in filters:
            if await meets(branch, each):
                kept.append(branch)
                break
    return kept


def _parameters(repository: Repository, branch: Branch, protocol: str) -> Obj:
    return {
        "organization": repository.organization,
        "repository": repository.name,
        "repository_id": str(repository.id),  # As a number it would be a float, and print as 1e+06.
        "url": repository.ssh_url if protocol == "ssh" else repository.https_url,
        "branch": branch.name,
        "branchNormalized": normalize(branch.name),
        "sha": branch.sha,
        "short_sha": branch.sha[:8],
        "short_sha_7": branch.sha[:7],
        "labels": ",".join(repository.labels),
    }


GENERATOR = Generator(_SHAPE, _produce, _check, poll_seconds=1800)
