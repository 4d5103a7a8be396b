"""What deleting a set and retiring a cluster share: show the order, ask, and follow it through."""

import asyncio
import json
from collections.abc import Sequence

import click

from ebbtide import kube
from ebbtide.argo.application import RESOURCE, SYNC_OPTIONS, Application
from ebbtide.argo.values import listed
from ebbtide.cli.plan_text import count
from ebbtide.cli.sets.flags import Removal
from ebbtide.cli.terminal import ask, paint, warn
from ebbtide.controller.deletions.forecast import Forecast, forecast
from ebbtide.controller.resolving import Resolver
from ebbtide.model.errors import ClusterError, OperationError
from ebbtide.model.objects import Obj, annotation, ref_of, uid_of
from ebbtide.model.refs import Ref, some
from ebbtide.tasks import gather

_MOST_REASONS = 5


async def may_proceed(
    resolver: Resolver, leaving: Sequence[Application], removal: Removal, question: str
) -> bool:
    """False after a dry run. A refusal raises, while nothing has been marked."""
    resolver.control.client.on_warning = (
        None  # A survey reads deprecated kinds too, which is not the user's doing.
    )
    found = await forecast(resolver, leaving, removal.options)
    if removal.output == "json":
        click.echo(json.dumps(_as_json(found), indent=2))
    elif leaving:
        click.echo(_as_text(found))
    warn(*(f"the order leaves out {each}" for each in found.unknown))
    if found.refusals:
        raise OperationError([*found.refusals, "nothing was changed"])
    return await is_confirmed(removal, question)


async def is_confirmed(removal: Removal, question: str) -> bool:
    if not (removal.dry_run or removal.yes or await ask(question)):
        raise OperationError(["not confirmed, so nothing was changed"])
    return not removal.dry_run


def with_options(obj: Obj, removal: Removal) -> dict[str, str]:
    """The annotation that carries the command's overrides to the controller."""
    present = listed(annotation(obj, SYNC_OPTIONS))
    added = [option for option in removal.options if option not in present]
    return {SYNC_OPTIONS: ",".join(present + added)} if added else {}


async def until_gone(client: kube.Client, leaving: Sequence[Application]) -> None:
    """One informer serves each namespace, however many leave it."""

    async def follow(namespace: str) -> None:
        left = {ref_of(each.obj): each for each in leaving if each.namespace == namespace}
        changed, said = asyncio.Queue[Ref | ClusterError](), dict[Ref, str]()
        informer = client.cache.watch(changed, kube.Selection(RESOURCE, namespace))
        await informer.settled.wait()
        informer.handlers.append(lambda old, _: changed.put_nowait(old.ref) if old else None)
        informer.error_handlers.append(changed.put_nowait)
        for each in [informer.error] if informer.error else left:
            changed.put_nowait(each)
        while left:
            if isinstance(ref := await changed.get(), ClusterError):
                raise ref
            if app := left.get(ref):
                obj = ((entry := informer.entries.get(ref)) and entry.decode()) or {}
                if uid_of(obj) != app.uid:
                    del left[ref]
                news = Application(obj, namespace).deletion_message if ref in left else "deleted"
                if news and news != said.get(ref):
                    click.echo(paint(f"{app.key}: {news}"), err=True)
                said[ref] = news

    await gather(map(follow, {each.namespace for each in leaving}))


def _as_text(found: Forecast) -> str:
    lines = [
        paint(
            f"Teardown of {count(len(found.tiers), 'Application')}. Those with one number go together.",
            bold=True,
        ),
        "",
    ]
    for number, app, objects, after in found.tiers:
        size = "not known from here" if objects is None else count(objects, "object")
        lines.append(f"{number:>3}  {paint(app, 'red')}  {paint(f'({size})', dim=True)}")
        reasons = [f"after {some(others, 3)}: {why}" for others, why in after]
        more = [f"and {len(reasons) - _MOST_REASONS} more"] * (len(reasons) > _MOST_REASONS)
        lines += [f"       {paint(reason, dim=True)}" for reason in reasons[:_MOST_REASONS] + more]
    for title, messages in (
        ("Kept", [f"{ref}  ({why})" for plan in found.plans for ref, why in plan.kept]),
        ("Needs confirmation", [f"{ref}  ({why})" for plan in found.plans for ref, why in plan.to_confirm]),
        ("Warnings", [warning for plan in found.plans for warning in plan.warnings]),
    ):
        lines += (
            ["", paint(f"{title}:", bold=True), *(f"  {paint(each)}" for each in messages)]
            if messages
            else []
        )
    return "\n".join(lines) + "\n"


def _as_json(found: Forecast) -> Obj:
    order = [
        {
            "step": number,
            "application": app,
            "objects": objects,
            "after": [{"applications": list(others), "reason": why} for others, why in after],
        }
        for number, app, objects, after in found.tiers
    ]
    plans = [plan.to_dict() for plan in found.plans]
    return {"order": order, "plans": plans, "refusals": found.refusals, "unknown": found.unknown}
