"""Stopping a controller's workload, and starting it again as it was."""

from collections.abc import Sequence
from functools import partial

from ebbtide.argo.workloads import RESOURCES, is_running
from ebbtide.kube import Client
from ebbtide.migration.progress import Progress
from ebbtide.migration.writing import amend
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import Obj, kind_of, labels_of, number, ref_of, table, text
from ebbtide.model.resources import PODS
from ebbtide.plan.changing.handover import STOPPED_REPLICAS
from ebbtide.tasks import gather


def was_stopped(workload: Obj) -> bool:
    """By a move, and not by a person."""
    return STOPPED_REPLICAS in labels_of(workload)


async def refuse_unless_permitted(client: Client, workloads: Sequence[Obj]) -> None:
    """Asked before any app is marked, so that a lack of rights leaves none with no controller."""
    for workload in workloads:
        ref, same = ref_of(workload), {"spec": {"replicas": number(workload, "spec.replicas", 1)}}
        try:
            await client.patch(RESOURCES[ref.kind], ref.namespace, ref.name, same, dry_run=True)
        except ApiError as error:
            raise EbbtideError(f"cannot scale {ref}, so this run has changed nothing: {error}") from None


async def stop(
    client: Client, progress: Progress, workloads: Sequence[Obj], *, also: Sequence[Obj] = ()
) -> None:
    """Returns when their Pods have gone. A dying controller may start itself again, or one of `also`."""

    def stopped(live: Obj) -> Obj:
        replicas = str(labels_of(live).get(STOPPED_REPLICAS, "")) or str(number(live, "spec.replicas", 1))
        if replicas == "0":  # A person has stopped it, and the way back decides whether it is needed.
            return {"spec": {"replicas": 0}}
        return {"metadata": {"labels": {STOPPED_REPLICAS: replicas}}, "spec": {"replicas": 0}}

    async def scale_down(workload: Obj) -> Obj | None:
        return await amend(client, RESOURCES[kind_of(workload)], workload, stopped)

    async def running() -> list[str]:
        now = filter(None, await gather(map(scale_down, [*workloads, *also])))
        return [f"the Pods of {ref_of(each)} to go" for each in now if await _has_pods(client, each)]

    for workload in workloads:
        if number(workload, "spec.replicas", 1):
            await progress.do(f"stop {ref_of(workload)}", partial(scale_down, workload))
    await progress.wait(running, "see what holds them with `ebbtide why`, and run this again")


async def start(client: Client, progress: Progress, workload: Obj, manager: str) -> None:
    """With the replicas that it had, or with one if a person stopped it."""

    def started(live: Obj) -> Obj:
        noted = str(labels_of(live).get(STOPPED_REPLICAS, ""))
        replicas = number(live, "spec.replicas", 1) or (int(noted) if noted.isdecimal() else 1)
        mark = {"metadata": {"labels": {STOPPED_REPLICAS: None}}} if noted else {}
        return {**mark, "spec": {"replicas": replicas}}

    scale_up = partial(amend, client, RESOURCES[kind_of(workload)], workload, started, manager=manager)
    await progress.do(f"start {ref_of(workload)}", scale_up)


async def _has_pods(client: Client, workload: Obj) -> bool:
    """A Deployment's status does not count a Pod that is terminating, though it may still be at work."""
    if is_running(workload):
        return True
    labels = ",".join(f"{key}={value}" for key, value in table(workload, "spec.selector.matchLabels").items())
    pods = await client.list(PODS, ref_of(workload).namespace, labels=labels) if labels else []
    return any(text(pod, "status.phase") not in ("Succeeded", "Failed") for pod in pods)
