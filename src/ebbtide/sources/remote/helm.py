"""Charts, through the real `helm template`, with an Application's options."""

import re
from pathlib import Path

from ebbtide.model.errors import InputError
from ebbtide.model.manifest import Manifest
from ebbtide.sources.helm import FILE, MISSING_DEPENDENCIES, plain_version, rendered
from ebbtide.sources.remote.dependencies import with_dependencies
from ebbtide.sources.remote.helm_program import helm_program
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.values import Values


async def render(job: Job) -> list[Manifest]:
    if not (job.folder / FILE).is_file():
        raise job.refusal(f"there is no {FILE} here")
    job.tree.require_whole(job.folder)
    helm = str(await helm_program(job))
    values = Values(job)
    options = [*_options(job), *await values.options(), *_parameters(job)]
    release = job.source.helm.release_name.strip() or job.fetcher.context.app_name

    async def template(chart: Path, reads: list[Path]) -> bytes:
        # Each value is joined to its option or follows `--`, so that none can become an option itself.
        argv = [helm, "template", *options, "--", release, str(chart)]
        try:
            return await job.run("helm template", argv, reads=reads)
        except InputError as error:
            raise error.reworded(
                lambda said: values.retell(said).replace(str(chart), str(job.folder))
            ) from None

    try:
        output = await template(job.folder, [])
    except InputError as error:
        if MISSING_DEPENDENCIES not in str(error):
            raise
        output = await template(*await with_dependencies(job, helm))
    return await in_thread(job.checked, rendered(output, job.folder, job.fetcher.allowance))


def _options(job: Job) -> list[str]:
    helm, context = job.source.helm, job.fetcher.context
    switches = {
        "--include-crds": not helm.skip_crds,
        "--skip-tests": helm.skip_tests,
        "--skip-schema-validation": helm.skip_schema_validation,
    }
    settings = [
        ("--namespace", helm.namespace.strip() or context.namespace),
        ("--kube-version", plain_version(helm.kube_version.strip() or context.kube_version)),
        *(("--api-versions", version.strip()) for version in helm.api_versions or context.api_versions),
    ]
    return [name for name, on in switches.items() if on] + [
        f"{name}={value}" for name, value in settings if value
    ]


def _parameters(job: Job) -> list[str]:
    """Helm takes each --set-string after every --set, so of two with one name the forced string wins."""
    last = {(each.name, each.force_string): each for each in job.source.helm.parameters}
    options = []
    for (name, _), parameter in last.items():
        job.note_spaces("the Helm parameter", name)
        value = job.expand(parameter.value)
        if not (value.startswith("{") and value.endswith("}")):  # Braces are Helm's list.
            value = re.sub(r"(?<!\\),", r"\\,", value)
        options.append(f"{'--set-string' if parameter.force_string else '--set'}={name}={value}")
    return options
