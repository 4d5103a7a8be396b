"""An ApplicationSet as Argo CD treats it, generated from files alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generation import generate
from ebbtide.argo.sets.generators.tree import walk
from ebbtide.argo.sets.offline import surroundings_from
from ebbtide.argo.sets.strategy import Order, Strategy, step_of
from ebbtide.explain.lint.bundles import Bundle, Member, Tool
from ebbtide.model.errors import InputError, OutOfSight, Problem
from ebbtide.model.objects import Obj, labels_of, table
from ebbtide.sources.checkouts import no_checkout
from ebbtide.sources.offline import NO_NETWORK
from ebbtide.sources.remote import Repositories

_LOCAL = ("list", "clusters", "git", "matrix", "merge")


class _NoRepositories(Repositories):
    """A generator asks for a repository only where no folder stands in for it."""

    async def read(self, url: str, *_: Any, **__: Any) -> NoReturn:
        raise no_checkout(url)


async def applications(
    appset: Obj, namespace: str, settings: Sequence[Obj], folders: Mapping[str, Path]
) -> list[Obj]:
    """`settings` has the Secrets and ConfigMaps of the sources."""
    used = [name for name, _ in walk(table(appset, "spec"))]
    if remote := [name for name in used if name not in _LOCAL]:
        raise OutOfSight(f"its {remote[0]} generator asks a server, {NO_NETWORK}")
    view = ApplicationSet(appset)
    if problems := view.strategy.rollout_problems:
        raise InputError(map(Problem, problems))
    async with surroundings_from(settings, namespace=namespace, checkouts=folders) as around:
        generated = await generate(appset, replace(around, repositories=_NoRepositories(Path())))
    if not generated.applications:
        advice = "; give the clusters' Secrets with -f" if "clusters" in used else ""
        raise OutOfSight(f"it generates no Application from these files{advice}")
    # The Applications keep their automation as generated, since a rollout prunes where that would.
    return generated.applications


def bundle_of(appset: Member) -> Bundle:
    """Argo CD has only Reverse, and only with rolling steps. It knows nothing of Ebbtide's annotations."""
    strategy = Strategy.of({"spec": table(appset.body, "spec")})
    return Bundle(
        Tool.SET,
        appset.ref.namespace,
        appset.bundle.cluster,
        owner=appset,
        # In the foreground, the garbage collector may take them before the set has let go.
        cascades=appset.bundle.foreground or not ApplicationSet(appset.body).keeps_its_applications,
        rolling=strategy.rolling,
        reverse=strategy.rolling and strategy.order is Order.REVERSE,
    )


def number(bundle: Bundle) -> None:
    """Give each Application of the set the number of its step."""
    assert bundle.owner is not None
    steps = Strategy.of(bundle.owner.body).steps if bundle.rolling else ()
    for member in bundle.members:
        member.step = step_of(steps, labels_of(member.body)) or None
