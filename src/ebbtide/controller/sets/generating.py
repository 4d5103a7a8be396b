"""Running one set's generators, apart from its other work, so that one that hangs holds nothing up."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import RETIRE, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generation import Generated, Surroundings, generate
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.silence import Silences
from ebbtide.argo.sets.updating import completed, is_valid_name
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.screening import Screening
from ebbtide.engine.records import SECRETS
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, table, terminating, text

_FIRST_RETRY, _LONGEST_RETRY = 2.0, 180.0  # Seconds.

log = logging.getLogger("ebbtide")


@dataclass(frozen=True)
class Generation:
    """What one version of a set generates. With an `error`, nothing is known."""

    wanted: Mapping[str, Obj] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)  # By name, why it is neither written nor lost.
    unfit: Mapping[str, Obj] = field(default_factory=dict)  # The manifests of those that cannot be written.
    # By the Secret of each cluster that is being deleted or retired, the apps that come of it.
    tied: Mapping[str, frozenset[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    silences: Silences = field(default_factory=Silences)
    error: str = ""

    def without(self, unwanted: Callable[[Obj], bool]) -> "Generation":
        return replace(self, wanted={name: obj for name, obj in self.wanted.items() if not unwanted(obj)})

    @property
    def is_sound(self) -> bool:
        """Whether an app's absence means anything. A name that came out wrong may be meant for any."""
        return not self.error and all(map(is_valid_name, self.skipped))


class Generating:
    def __init__(self, resolver: Resolver, answers: Answers, done: Callable[[], None]) -> None:
        self._resolver, self._answers, self._done = resolver, answers, done
        self._inputs: object = None
        self._task: asyncio.Task[None] | None = None
        self._asked = asyncio.Event()
        self._max_age = math.inf
        self.generation: Generation | None = None
        self.is_current = False  # The harvest is newer than the last request.

    def follow(self, appset: ApplicationSet) -> None:
        inputs = (appset.uid, appset.obj.get("spec"), appset.strategy.rolling)
        if inputs != self._inputs:
            self.stop()
            self._inputs = inputs
            self.again(0)
            self._task = asyncio.create_task(self._run(appset))

    def again(self, max_age: float) -> None:
        self._max_age, self.is_current = min(max_age, self._max_age), False
        self._asked.set()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._inputs = self.generation = None

    async def _run(self, appset: ApplicationSet) -> None:
        retry, poll_at = _FIRST_RETRY, math.inf
        while True:
            try:
                async with asyncio.timeout(None if poll_at == math.inf else poll_at - time.monotonic()):
                    await self._asked.wait()
            except TimeoutError:
                self._max_age = 0
            self._asked.clear()
            max_age, self._max_age = self._max_age, math.inf
            pause = None
            try:
                self.generation, pause = await generation(self._resolver, self._answers, appset, max_age)
                retry = _FIRST_RETRY
            except Exception as error:
                self.generation, pause = Generation(error=_explained(appset, error)), retry
                retry, max_age = min(retry * 2, _LONGEST_RETRY), 0
            if max_age == 0:  # A run on remembered answers does not put the next poll off.
                poll_at = time.monotonic() + (pause or math.inf)
            self.is_current = not self._asked.is_set()
            self._done()


def surroundings(resolver: Resolver, answers: Answers) -> Surroundings:
    control = resolver.control

    async def secret(name: str) -> Obj | None:
        return await control.client.get(SECRETS, control.namespace, name)

    return Surroundings(
        control.namespace,
        control.secrets,
        control.settings,
        control.projects,
        control.config,
        secret,
        resolver.repositories,
        resolver.scripts,
        answers=answers,
    )


async def generation(
    resolver: Resolver, answers: Answers, appset: ApplicationSet, max_age: float
) -> tuple[Generation, float | None]:
    """With the seconds after which to poll, if ever."""
    control, around = resolver.control, replace(surroundings(resolver, answers), is_controller=True)
    generated = await generate(appset.obj, around, max_age=max_age)
    wanted: dict[str, Obj] = {}
    skipped: dict[str, str] = {}
    unfit: dict[str, Obj] = {}
    screening = Screening(control, appset)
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


def _explained(appset: ApplicationSet, error: Exception) -> str:
    if isinstance(error, EbbtideError):
        return str(error).replace("\n", "; ")
    log.error("a generator failed", exc_info=error, extra={"appset": appset.name})
    return f"internal error: {type(error).__name__}; see the controller's log"
