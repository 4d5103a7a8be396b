"""Kustomize folders, through the real `kustomize edit` and `kustomize build`."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from glob import has_magic
from pathlib import Path

from ebbtide.model.errors import InputError, Origin
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj
from ebbtide.sources import references
from ebbtide.sources.helm import plain_version
from ebbtide.sources.remote.globbing import matching_paths
from ebbtide.sources.remote.helm_program import helm_program
from ebbtide.sources.remote.job import Job
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.staging import Stage
from ebbtide.sources.stream import parse
from ebbtide.sources.urls import shown

# The options that would let a repository run programs.
_PLUGIN_OPTION = re.compile(r"--enable[-_](alpha[-_]plugins|exec|star)(=.*)?")


async def render(job: Job) -> list[Manifest]:
    version = job.source.kustomize.version.strip()
    if not re.fullmatch(r"[\w.-]*", version):
        raise job.refusal(f"{version!r} is not a version of Kustomize")
    program = f"kustomize-{version}" if version else "kustomize"
    stage = Stage(job)
    folder = await stage.prepare(await in_thread(_additions, job))
    options = _build_options(job)
    helm = [await _helm(job, options)] if stage.has_charts and _enables_helm(options) else []
    options += [f"--helm-command={path}" for path in helm]
    try:
        for edit in _edits(job):
            await job.run("kustomize edit", [program, "edit", *edit], folder=folder, reads=[])
        argv = [program, "build", *options, "--", str(folder)]
        output = await job.run("kustomize build", argv, reads=helm)
    except InputError as error:
        raise error.reworded(stage.retell) from None
    origin = Origin(str(job.folder))
    found = parse(output, origin.file, job.fetcher.allowance)
    return await in_thread(job.checked, (replace(item, origin=origin) for item in found))


def _additions(job: Job) -> Obj:
    options = job.source.kustomize
    components = [found for each in options.components for found in _components(job, each.strip())]
    additions = {"patches": list(options.patches), "components": list(dict.fromkeys(components))}
    return {field: added for field, added in additions.items() if added}


def _components(job: Job, written: str) -> list[str]:
    """What `kustomize edit add component` would list."""
    is_remote, is_pattern = references.is_remote(written), has_magic(written)
    if job.source.kustomize.ignore_missing_components:
        if not is_remote and os.path.lexists(job.tree.locate(written, job.folder)):
            return [written]
        if is_remote or is_pattern:  # Argo CD looks for a folder of that very name.
            job.warnings.append(f"ignoreMissingComponents leaves out {shown(written)!r}, which is no folder")
        return []
    if is_remote or not is_pattern:
        return [written]
    matched = matching_paths(job.tree, re.sub(r"\*+", "*", written), job.folder)
    return [os.path.relpath(path, job.folder) for path in matched] or [written]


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
    context, own = job.fetcher.context, job.source.kustomize
    options = []
    for option in context.kustomize_build_options.split():
        if _PLUGIN_OPTION.fullmatch(option):
            job.warnings.append(f"kustomize.buildOptions: {option} is left out, as plugins are not supported")
        else:
            options.append(option)
    if _enables_helm(options):
        if version := own.kube_version.strip() or context.kube_version:
            options.append(f"--helm-kube-version={plain_version(version)}")
        options += [f"--helm-api-versions={api}" for api in own.api_versions or context.api_versions]
    return options


def _enables_helm(options: list[str]) -> bool:
    return bool({"--enable-helm", "--enable-helm=true"} & set(options))


async def _helm(job: Job, options: list[str]) -> Path:
    """The Helm that Kustomize is to run: the Application's, unless the options name another program."""
    named = re.findall(r"--helm-command[= ](\S+)", " ".join(options))
    if not named or named[-1] == "helm":
        return await helm_program(job)
    if not (path := shutil.which(named[-1])):
        raise job.refusal(f"kustomize.buildOptions names {named[-1]}, which is not on PATH")
    return Path(path).absolute()
