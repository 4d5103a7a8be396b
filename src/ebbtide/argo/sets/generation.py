"""From an ApplicationSet to the manifests of its Applications."""

import time
from dataclasses import dataclass, replace

from ebbtide.argo.application import RESOURCES_FINALIZER
from ebbtide.argo.pushes import Event
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.generators.base import Job, within_limit
from ebbtide.argo.sets.generators.table import GENERATORS
from ebbtide.argo.sets.silence import Silences, fingerprint
from ebbtide.argo.sets.surroundings import Surroundings
from ebbtide.argo.sets.templates.application import check_templates, template_for
from ebbtide.argo.sets.templates.renderer import Renderer
from ebbtide.argo.spec import check_spec
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj, table, text
from ebbtide.sources.remote.sharing import in_thread

__all__ = ["Generated", "Surroundings", "check", "concerns", "generate"]

_MOST_WARNINGS = 50


@dataclass(frozen=True)
class Generated:
    applications: list[Obj]  # Empty and duplicate names are left in, for the caller to judge.
    poll_seconds: float | None  # None for a set that is never polled.
    warnings: list[str]
    silences: Silences


def check(appset: Obj) -> tuple[list[str], list[str]]:
    """The problems and the warnings that show without running a generator or a template."""
    spec = table(appset, "spec")
    problems, warnings = tree.check(spec)
    return problems + check_templates(spec), warnings


def concerns(appset: Obj, event: Event) -> bool:
    """Whether the set should be generated again, with a `max_age` of 0, after a webhook."""
    return any(GENERATORS[name].concerns(fields, event) for name, fields in tree.walk(table(appset, "spec")))


async def generate(appset: Obj, surroundings: Surroundings, *, max_age: float = 0) -> Generated:
    """Every Application, or an EbbtideError. Remote answers may be up to `max_age` seconds old."""
    problems, warnings = check(appset)
    if problems:
        raise InputError(map(Problem, problems))
    spec = appset["spec"]
    renderer = Renderer.of(spec, surroundings.scripts, warnings)
    job = Job(appset, surroundings, time.monotonic() - max_age, renderer, warnings, tree.parameters)
    finalizer = "" if ApplicationSet(appset).preserves_resources else RESOURCES_FINALIZER
    applications: list[Obj] = []
    silences: dict[str, dict[str, str]] = {}
    for entry, where in tree.top_level(spec):
        job = replace(job, empty_runs=[])
        found = await job.run(entry, where)
        silences[fingerprint(entry)] = _silences(entry, where, job.empty_runs)
        within_limit(len(applications) + len(found), "spec.generators")
        template = template_for(spec, *tree.own_template(entry, where), warnings)
        applications += await renderer.applications(
            template, text(spec, "templatePatch"), job.namespace, finalizer, found, where
        )
    warnings += await in_thread(_spec_warnings, applications)
    warnings = list(dict.fromkeys(warnings))[:_MOST_WARNINGS]
    return Generated(applications, tree.poll_seconds(spec), warnings, Silences(silences))


def _silences(entry: Obj, where: str, empty_runs: list[tuple[str, Obj]]) -> dict[str, str]:
    """A run keeps its fingerprint when its entry moves within spec.generators."""
    own, expected = fingerprint(entry), tuple(tree.led_by_pull_requests(entry, where))
    return {
        fingerprint(own, place.removeprefix(where), fields): place
        for place, fields in empty_runs
        if not place.startswith(expected)
    }


def _spec_warnings(applications: list[Obj]) -> list[str]:
    found: dict[str, None] = {}
    for application in applications:
        if len(found) < _MOST_WARNINGS:
            found |= dict.fromkeys(check_spec(application["spec"])[1])
    return [f"spec.template.{warning}" for warning in found]
