"""What deleting a set and retiring a cluster share: show the order, ask, and follow it through."""

import json
from collections.abc import Sequence
from contextlib import aclosing

import click

from ebbtide import kube
from ebbtide.argo.application import RESOURCE, SYNC_OPTIONS, Application
from ebbtide.argo.values import listed
from ebbtide.cli.plan_text import count
from ebbtide.cli.sets.flags import Removal
from ebbtide.cli.terminal import ask, paint, warn
from ebbtide.controller.deletions.forecast import Forecast, forecast
from ebbtide.controller.resolving import Resolver
from ebbtide.model.errors import OperationError
from ebbtide.model.objects import Obj, annotation, uid_of
from ebbtide.model.refs import some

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


async def until_gone(client: kube.Client, namespace: str, leaving: Sequence[Application]) -> None:
    said = {each.uid: (each.name, "") for each in leaving}
    async with aclosing(client.watch(RESOURCE, namespace)) as events:
        while said:
            event = await anext(events)
            present = (
                event.objects
                if isinstance(event, kube.Listed)
                else [event.obj] * isinstance(event, kube.Changed)
            )
            concerned = list(said) if isinstance(event, kube.Listed) else [uid_of(event.obj)]
            by_uid = {uid_of(obj): obj for obj in present}
            for uid in filter(said.__contains__, concerned):
                name, last = said[uid]
                news = Application(by_uid[uid], namespace).deletion_message if uid in by_uid else "deleted"
                if news and news != last:
                    click.echo(paint(f"{name}: {news}"), err=True)
                said[uid] = name, news
                if uid not in by_uid:
                    del said[uid]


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
