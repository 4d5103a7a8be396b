"""The data that would go with the Applications that a set no longer generates."""

from collections.abc import Mapping
from functools import partial

from ebbtide.api.rules import shipped_rules
from ebbtide.argo.application import Application
from ebbtide.argo.clusters import is_abandoned, is_retiring
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.removal import recorded_losses
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets.states import Generation
from ebbtide.controller.syncs.children import ResolvingChildFinder
from ebbtide.engine.children import Forecast
from ebbtide.engine.observe import plan_deletion
from ebbtide.model.objects import table
from ebbtide.model.refs import Ref


async def data_at_stake(
    resolver: Resolver,
    appset: ApplicationSet,
    owned: Mapping[str, Application],
    generation: Generation | None,
) -> dict[str, list[Ref]]:
    """By Application, the claims whose data nobody has yet agreed to lose."""
    if generation is None or not generation.is_sound or not appset.may_delete:
        return {}
    control, names = resolver.control, owned.keys() - generation.wanted.keys() - generation.skipped.keys()
    if not names or _needs_no_asking(appset):
        return {}
    undecided = sorted(names - recorded_losses(appset).going - appset.approved)
    lost = [
        application.obj
        for application in map(owned.__getitem__, undecided)
        if application.cascades
        and not application.deleting
        and not (is_retiring(secret := control.secret_of(application)) or is_abandoned(secret))
    ]
    finder, staying = ResolvingChildFinder(resolver, control.client), list(generation.wanted.values())
    children = await Forecast(finder, partial(plan_deletion, shipped_rules()), staying).of(
        control.client, lost
    )
    claims = {
        ref.name: [each.claim for each in child.data if not each.allowed] for ref, child in children.items()
    }
    return {name: found for name, found in claims.items() if found}


def _needs_no_asking(appset: ApplicationSet) -> bool:
    """Whoever closes a pull request says that its preview may go."""
    return appset.leaves_objects_behind or "pullRequest" in dict(tree.walk(table(appset.obj, "spec")))
