"""Running one set's generators, apart from its other work, so that one that hangs holds nothing up."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import RETIRE, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generation import Generated, Surroundings, generate
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.updating import completed
from ebbtide.controller.clock import Clock
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.controller.recorder import explained
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.screening import Screening
from ebbtide.controller.sets.states import Generation, SetStates
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, table, terminating, text
from ebbtide.model.refs import Ref
from ebbtide.model.resources import CONFIG_MAPS, SECRETS

_EARLY = 0.01  # Seconds by which a timer may fire before its time.


@dataclass
class GenerationReconciler(Reconciler):
    resolver: Resolver
    sets: SetStates
    clock: Clock
    _answers: Answers = field(default_factory=Answers)

    async def reconcile(self, name: str) -> Result:
        state = self.sets.get(name)
        if state is None or (appset := state.generating) is None:
            return DONE
        max_age = 0 if self.clock.monotonic() >= state.poll_at - _EARLY else state.max_age
        state.max_age, state.asked, state.running = math.inf, False, True
        try:
            generation, pause = await _generation(self.resolver, self._answers, appset, max_age)
        except asyncio.CancelledError:
            state.max_age = min(state.max_age, max_age)
            raise
        except Exception as error:
            state.max_age = 0
            self.sets.generated(name, Generation(error=explained(error, appset=name)))
            return Result(retry=True)
        finally:
            state.running = False
        if max_age == 0:  # A run on remembered answers does not put the next poll off.
            state.poll_at = self.clock.monotonic() + (pause or math.inf)
        self.sets.generated(name, generation)
        return Result(state.poll_at - self.clock.monotonic()) if state.poll_at < math.inf else DONE


def surroundings(resolver: Resolver, answers: Answers) -> Surroundings:
    control = resolver.control

    async def read(ref: Ref) -> Obj | None:
        return await control.client.get(SECRETS if ref.kind == SECRETS.kind else CONFIG_MAPS, *ref[1:])

    return Surroundings(
        control.namespace,
        control.secrets,
        control.settings,
        control.projects,
        control.config,
        read,
        resolver.repositories,
        resolver.scripts,
        answers=answers,
    )


async def _generation(
    resolver: Resolver, answers: Answers, appset: ApplicationSet, max_age: float
) -> tuple[Generation, float | None]:
    """With the seconds after which to poll, if ever."""
    control, around = resolver.control, replace(surroundings(resolver, answers), is_controller=True)
    generated = await generate(appset.obj, around, max_age=max_age)
    wanted: dict[str, Obj] = {}
    skipped: dict[str, str] = {}
    unfit: dict[str, Obj] = {}
    screening = Screening(control, appset)
    await screening.verify(generated.applications, around)
    for manifest in generated.applications:
        application = Application(manifest, control.namespace)
        name = application.name
        if is_retiring(control.secret_of(application)):
            continue
        if name in wanted or name in skipped:
            skipped.setdefault(name, f"more than one Application is named {name}; the first stands")
        elif fault := screening.against_writing(application):
            skipped[name], unfit[name] = fault, manifest
        else:
            wanted[name] = completed(appset, manifest)
    for application in screening.owned:
        if application.name not in wanted and (fault := screening.distrust(application)):
            skipped.setdefault(application.name, fault)
    going = [text(each, "metadata.name") for each in around.secrets if terminating(each) or is_retiring(each)]
    try:
        tied = await tied_to(going, appset, around)
    except EbbtideError:  # The retired cluster may be the very one that the template fails on.
        tied = dict.fromkeys(going, frozenset())
    found = Generation(wanted, skipped, unfit, tied, tuple(generated.warnings), generated.silences)
    return found, generated.poll_seconds


async def tied_to(
    secrets: Sequence[str], appset: ApplicationSet, around: Surroundings
) -> dict[str, frozenset[str]]:
    """Found by generating with and without each cluster, since its apps may deploy anywhere."""

    async def names(retired: str) -> frozenset[str]:
        marked = [_marked(each, text(each, "metadata.name") == retired) for each in around.secrets]
        found: Generated = await generate(appset.obj, replace(around, secrets=marked), max_age=math.inf)
        return frozenset(text(each, "metadata.name") for each in found.applications)

    if not secrets or "clusters" not in dict(tree.walk(table(appset.obj, "spec"))):
        return dict.fromkeys(secrets, frozenset())
    everything = await names("")
    return {secret: everything - await names(secret) for secret in secrets}


def _marked(secret: Obj, retired: bool) -> Obj:
    annotations = {**table(secret, "metadata.annotations"), RETIRE: str(retired)}
    return {**secret, "metadata": {**secret["metadata"], "annotations": annotations}}
