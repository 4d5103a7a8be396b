"""`migrate check`: what would come of moving. It writes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from ebbtide.argo.application import HANDOVER, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.migration import arguments, differences, marks, own_controller
from ebbtide.migration.comparing import compare_each, generate_set
from ebbtide.migration.installation import Installation
from ebbtide.migration.judging import APPLICATION, SET, judge_application, judge_set
from ebbtide.migration.verdicts import Report, Verdict
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import ref_of, tables, text, texts
from ebbtide.model.refs import some
from ebbtide.model.tracking import application_key
from ebbtide.tasks import gather

_WITHOUT_REDIS = "Without --redis, Argo CD's UI and CLI show no current tree or diff"


async def check(installation: Installation, applications: Sequence[Application]) -> Report:
    """Sets are judged only when everything is to move."""
    control, now = installation.control, datetime.now(UTC)
    applying: dict[str, list[str]] = defaultdict(list)
    unsupported: dict[str, list[str]] = defaultdict(list)

    def of_application(application: Application, comparison: Comparison) -> Verdict:
        _note(applying, differences.of_application(application, comparison), application.key)
        warnings = (said for kind, said in comparison.conditions if kind == "UnsupportedFieldWarning")
        _note(unsupported, warnings, application.key)
        return judge_application(
            application,
            control.set_of(application),
            comparison,
            now,
            has_repo_server=installation.has_repo_server,
        )

    async def of_set(appset: ApplicationSet) -> Verdict:
        generation, changes = await generate_set(installation.resolver, appset)
        _note(applying, differences.of_set(appset), str(appset))
        _note(unsupported, generation.warnings, str(appset))
        owned = control.owned_by(appset)
        return judge_set(appset, owned, generation, changes, has_repo_server=installation.has_repo_server)

    known = {
        each.key: verdict for each in applications if (verdict := _without_comparing(installation, each))
    }
    verdicts = [
        *known.values(),
        *await compare_each(
            installation.resolver, (a for a in applications if a.key not in known), of_application
        ),
        *await gather(map(of_set, list(control.sets.values()) if installation.is_whole else ())),
    ]
    if not installation.redis:
        applying[_WITHOUT_REDIS] = [each.key for each in applications]
    ignored = [
        *control.complaints,
        *(said for workload in installation.argocd for said in arguments.ignored(workload)),
        *(f"{some(sorted(names), 3)}: {said}" for said, names in sorted(unsupported.items())),
    ]
    return Report(
        sorted(verdicts, key=lambda each: (each.kind == SET, each.name)),
        [
            *_obstacles(installation),
            *await _redis_problems(installation),
            *await _unlike_installed(installation),
        ],
        ignored,
        {difference: sorted(names) for difference, names in sorted(applying.items()) if names},
    )


def _note(found: dict[str, list[str]], remarks: Iterable[str], subject: str) -> None:
    for remark in remarks:
        found[remark].append(subject)


def _without_comparing(installation: Installation, application: Application) -> Verdict | None:
    control = installation.control
    if marks.is_paused(application) or control.pause_of(application):
        return Verdict(APPLICATION, application.key, note="it is paused, and stays so")
    appset = None if installation.is_whole else control.set_of(application)
    if not (appset and marks.unpreserved(appset) and texts(appset.obj, "spec.preservedFields.annotations")):
        return None
    # A list is applied as a whole, so the set's own Application would take out what is added to it.
    if parent := control.settings.tracking.owner(ref_of(appset.obj), appset.obj):
        return Verdict(
            APPLICATION,
            application.key,
            reason=f"{appset} would remove the annotations that hand it over, "
            f"and {application_key(parent)} would undo a change to that set",
            remedy=f"in the set's source, add {' and '.join(HANDOVER)} to spec.preservedFields.annotations",
        )
    return None


async def _redis_problems(installation: Installation) -> list[str]:
    if installation.redis:
        from ebbtide.controller.argocd_cache.connection import check_redis

        try:
            await check_redis(installation.redis, installation.control)
        except EbbtideError as error:
            return [str(error)]
    return []


async def _unlike_installed(installation: Installation) -> list[str]:
    deployment = await own_controller.deployment(installation.control)
    server = installation.redis and installation.redis.server
    return [
        f"this check was given {flag}, and {ref_of(deployment)} lacks it; "
        f"run `ebbtide install {flag} HOST:PORT` first"
        for flag, given in (("--repo-server", installation.has_repo_server), ("--redis", server))
        if deployment and given and not own_controller.has_flag(deployment, flag)
    ]


def _obstacles(installation: Installation) -> Iterator[str]:
    yield from installation.control.settings.problems
    for workload in installation.argocd if installation.is_whole else ():
        yield from arguments.obstacles(workload, installation.control.parameters)
        for owner in tables(workload, "metadata.ownerReferences"):
            if owner.get("controller"):
                yield (
                    f"{text(owner, 'kind')} {text(owner, 'name')} would start {ref_of(workload)} again; "
                    "turn that controller off there"
                )
