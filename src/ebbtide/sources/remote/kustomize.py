"""Kustomize folders, through the real `kustomize edit` and `kustomize build`."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj
from ebbtide.sources import references
from ebbtide.sources.helm import plain_version
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.staging import Stage
from ebbtide.sources.stream import parse

# These would let a repository run programs.
_PLUGIN_OPTION = re.compile(r"--enable[-_](alpha[-_]plugins|exec|star)(=.*)?")


async def render(job: Job) -> list[Manifest]:
    version = job.source.kustomize.version.strip()
    if not re.fullmatch(r"[\w.-]*", version):
        raise job.refusal(f"{version!r} is not a version of Kustomize")
    program = f"kustomize-{version}" if version else "kustomize"
    stage = Stage(job)
    folder = await stage.prepare(_additions(job))
    options = _build_options(job)
    try:
        for edit in _edits(job):
            await job.run("kustomize edit", [program, "edit", *edit], folder=folder, reads=[])
        argv = [program, "build", *options, "--", str(folder)]
        output = await job.run("kustomize build", argv, reads=_helm_programs(options))
    except InputError as error:
        raise InputError(
            Problem(stage.retell(each.message), each.origin) for each in error.problems
        ) from None
    origin = Origin(str(job.folder))
    found = parse(output, origin.file, job.supply.allowance)
    return await in_thread(job.checked, (replace(item, origin=origin) for item in found))


def _additions(job: Job) -> Obj:
    options = job.source.kustomize

    def wanted(component: str) -> bool:
        certain = not options.ignore_missing_components or references.is_remote(component)
        return certain or os.path.lexists(job.tree.locate(component, job.folder))

    components = [component.strip() for component in options.components if wanted(component.strip())]
    additions = {"patches": list(options.patches), "components": components}
    return {field: added for field, added in additions.items() if added}


def _edits(job: Job) -> Iterator[list[str]]:
    options = job.source.kustomize
    label_switches = {
        "--force": options.force_common_labels,
        "--without-selector": options.label_without_selector,
        "--include-templates": options.label_include_templates,
    }
    expand = job.expand if options.common_annotations_envsubst else str
    edits = {
        ("set", "nameprefix"): [options.name_prefix.strip()],
        ("set", "namesuffix"): [options.name_suffix.strip()],
        ("set", "image"): [job.expand(image).strip() for image in options.images],
        ("set", "replicas"): [f"{each.name.strip()}={str(each.count).strip()}" for each in options.replicas],
        ("add", "label", *(switch for switch, on in label_switches.items() if on)): [
            f"{key}:{job.expand(value)}" for key, value in options.common_labels.items()
        ],
        ("add", "annotation", *["--force"] * options.force_common_annotations): [
            f"{key}:{expand(value)}" for key, value in options.common_annotations.items()
        ],
        ("set", "namespace"): [options.namespace.strip()],
    }
    return ([*command, "--", *values] for command, values in edits.items() if any(values))


def _build_options(job: Job) -> list[str]:
    context, own = job.supply.context, job.source.kustomize
    options = []
    for option in context.kustomize_build_options.split():
        if _PLUGIN_OPTION.fullmatch(option):
            job.warnings.append(f"kustomize.buildOptions: {option} is left out, as plugins are not supported")
        else:
            options.append(option)
    if _helm_programs(options):
        if version := own.kube_version.strip() or context.kube_version:
            options.append(f"--helm-kube-version={plain_version(version)}")
        options += [f"--helm-api-versions={api}" for api in own.api_versions or context.api_versions]
    return options


def _helm_programs(options: list[str]) -> list[Path]:
    """The helm that Kustomize will run, if it will."""
    if not {"--enable-helm", "--enable-helm=true"} & set(options):
        return []
    named = re.search(r"--helm-command[= ](\S+)", " ".join(options))
    path = shutil.which(named[1] if named else "helm")
    return [Path(path)] if path else []
