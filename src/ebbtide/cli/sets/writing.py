"""The commands that start from files: `generate` and `create`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from ebbtide.argo.application import SET_RESOURCE, Application
from ebbtide.argo.clusters import clusters_in
from ebbtide.argo.namespaces import home_of
from ebbtide.argo.sets import generation
from ebbtide.argo.sets.applicationset import SET_REFRESH, ApplicationSet
from ebbtide.argo.sets.generation import Surroundings
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.sets.offline import surroundings_from
from ebbtide.argo.sets.silence import FINGERPRINTS
from ebbtide.argo.sets.updating import completed, is_valid_name
from ebbtide.cli.applications import views
from ebbtide.cli.applications.flags import Scope
from ebbtide.cli.applications.following import Followed, listed, on_cluster, run, with_each, within
from ebbtide.cli.terminal import paint, warn
from ebbtide.controller.sets.generating import surroundings
from ebbtide.controller.standalone import repository_cache, resolver_on
from ebbtide.kube import Client
from ebbtide.model.errors import ApiError, EbbtideError, InputError, OperationError, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import Obj, kind_of, ref_of, table, tables, terminating, text, texts
from ebbtide.model.refs import Ref
from ebbtide.sources import ChartSettings, read
from ebbtide.sources.remote import Repositories
from ebbtide.sources.remote.repo_server.address import RepoServerAddress

_MANAGER = "ebbtide-app"
_SELF_CONTAINED = {"list", "matrix", "merge"}


def generate(
    scope: Scope,
    files: Sequence[str],
    output: str,
    offline: bool,
    checkouts: Mapping[str, Path],
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> None:
    sets, others = _read(files, scope)
    used = {name for each in sets for name, _ in tree.walk(table(each.body, "spec"))}

    async def from_files() -> list[Obj]:
        async with surroundings_from(others, namespace=scope.home, checkouts=checkouts) as around:
            if not repo_server:
                return await _generated(sets, around, offline=True)
            served = replace(
                around,
                settings=replace(around.settings, has_repo_server=True),
                repositories=Repositories(
                    repository_cache(), allow_local=allow_local, repo_server=repo_server
                ),
            )
            return await _generated(sets, served, offline=True)

    if offline or checkouts or clusters_in(others) or used <= _SELF_CONTAINED:
        _show(run(within(scope.timeout, from_files())), output)
    else:
        _show(
            on_cluster(scope, lambda client: _generated_on(client, scope, sets, allow_local, repo_server)),
            output,
        )


def create(
    scope: Scope,
    files: Sequence[str],
    output: str,
    upsert: bool,
    dry_run: bool,
    wait: bool,
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> None:
    sets, others = _read(files, scope)
    warn(*(f"{ref_of(obj)} is not an ApplicationSet, and is not created" for obj in others))

    async def store(client: Client) -> list[Obj]:
        live: dict[Ref, Obj] = {}
        for namespace in {ref_of(each.body).namespace for each in sets}:
            live |= {ref_of(obj): obj for obj in await listed(client, scope, namespace, SET_RESOURCE)}
        outcomes = [_outcome(each.body, live.get(ref_of(each.body)), upsert) for each in sets]
        stored = []
        for each, outcome in zip(sets, outcomes, strict=True):
            body, present = each.body, live.get(ref_of(each.body))
            if dry_run:
                await client.apply(SET_RESOURCE, body, manager=_MANAGER, dry_run=True)
            elif present is None:
                stored.append(await _created(client, body))
            else:
                stored.append(await _updated(client, body, present))
            said = f"ApplicationSet {views.name(body)} {outcome}" + " (dry run)" * dry_run
            click.echo(paint(said), err=output != "wide")
        return stored

    async def work(client: Client) -> int:
        stored = await within(scope.timeout, store(client))
        if dry_run:
            _show(await _generated_on(client, scope, sets, allow_local, repo_server), output)
        elif output != "wide":
            click.echo(views.data(stored[0] if len(stored) == 1 else stored, output))
        waiting = [Followed(client, *ref_of(obj)[1:], SET_RESOURCE) for obj in stored if wait]
        return await with_each(waiting, scope.timeout, _until_made)

    raise SystemExit(on_cluster(scope, work))


def _read(files: Sequence[str], scope: Scope) -> tuple[list[Manifest], list[Obj]]:
    """The sets, checked and fit to be created, and the other objects."""
    manifests = read(files, ChartSettings("appset", scope.home))
    sets = [_fresh(each, scope) for each in manifests if kind_of(each.body) == SET_RESOURCE.kind]
    if not sets:
        near = [
            each for each in manifests if text(each.body, "kind").lower() == SET_RESOURCE.kind.name.lower()
        ]
        spelling = (
            f"write kind: {SET_RESOURCE.kind.name} and apiVersion: {SET_RESOURCE.api_version}, in that case"
        )
        none = Problem(f"there is no ApplicationSet in {', '.join(files)}")
        raise InputError([Problem(spelling, each.origin) for each in near] or [none])
    problems = []
    for each in sets:
        appset, (faults, _) = ApplicationSet(each.body), generation.check(each.body)
        faults += [*appset.problems, *appset.strategy.rollout_problems, *appset.strategy.deletion_problems]
        problems += [Problem(f"{appset}: {fault}", each.origin) for fault in faults]
        warn(*(f"{each.origin}: {warning}" for warning in appset.strategy.warnings))
    if problems:
        raise InputError(problems)
    return sets, [each.body for each in manifests if kind_of(each.body) != SET_RESOURCE.kind]


def _fresh(manifest: Manifest, scope: Scope) -> Manifest:
    """Without what the server added to one that was exported."""
    given = table(manifest.body, "metadata")
    metadata = {key: given[key] for key in ("name", "labels", "annotations", "finalizers") if given.get(key)}
    metadata["namespace"] = scope.app_namespace or given.get("namespace") or scope.home
    if FINGERPRINTS in table(metadata, "annotations"):
        metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if k != FINGERPRINTS}
    body = {key: value for key, value in manifest.body.items() if key != "status"}
    return Manifest({**body, "metadata": metadata}, manifest.origin)


def _over(body: Obj, live: Obj) -> Obj:
    """The spec is replaced. Labels, annotations and finalizers are only added to."""
    metadata = dict(live["metadata"])
    for key in ("labels", "annotations"):
        metadata[key] = {**metadata.get(key, {}), **body["metadata"].get(key, {})}
    finalizers = [*texts(live, "metadata.finalizers"), *texts(body, "metadata.finalizers")]
    metadata["finalizers"] = list(dict.fromkeys(finalizers))
    return {**body, "metadata": {key: value for key, value in metadata.items() if value}}


async def _created(client: Client, body: Obj) -> Obj:
    try:
        return await client.create(SET_RESOURCE, body, manager=_MANAGER)
    except ApiError as error:
        # A first try may have made it, and its reply been lost.
        if error.code != 409 or (present := await client.get(SET_RESOURCE, *ref_of(body)[1:])) is None:
            raise
        _outcome(body, present, upsert=False)
        return present


async def _updated(client: Client, body: Obj, live: Obj) -> Obj:
    while True:
        try:
            return await client.replace(SET_RESOURCE, _over(body, live), manager=_MANAGER)
        except ApiError as error:
            # The controller writes the status of a set at any time.
            newer = await client.get(SET_RESOURCE, *ref_of(body)[1:]) if error.code == 409 else None
            if newer is None or newer == live:
                raise
            live = newer


def _outcome(body: Obj, live: Obj | None, upsert: bool) -> str:
    if live is None:
        return "created"
    merged = _over(body, live)
    if (merged["spec"], merged["metadata"]) == (live["spec"], live["metadata"]):
        return "unchanged"
    if not upsert:
        raise EbbtideError(
            f"ApplicationSet {views.name(live)} exists and differs; pass --upsert to update it"
        )
    return "updated, but it is being deleted" if terminating(live) else "updated"


async def _until_made(appset: Followed) -> None:
    """The controller takes the refresh annotation off once the status speaks of this version."""
    appset.awaited = "the controller to generate its Applications"
    await appset.change(lambda _: {"metadata": {"annotations": {SET_REFRESH: "true"}}})
    while ApplicationSet(appset.obj).wants_refresh:
        await appset.advance()
    for each in tables(appset.obj, "status.conditions"):
        if (each.get("type"), each.get("status")) == ("ErrorOccurred", "True"):
            raise OperationError([text(each, "message")])


async def _generated_on(
    client: Client,
    scope: Scope,
    sets: Sequence[Manifest],
    allow_local: bool,
    repo_server: RepoServerAddress | None,
) -> list[Obj]:
    async def generated() -> list[Obj]:
        found = []
        for each in sets:
            home = await home_of(client, ref_of(each.body).namespace, usual=scope.namespace)
            async with resolver_on(client, home, allow_local, repo_server) as resolver:
                found += await _generated([each], surroundings(resolver, Answers()))
        return found

    return await within(scope.timeout, generated())


async def _generated(sets: Sequence[Manifest], around: Surroundings, *, offline: bool = False) -> list[Obj]:
    found: list[Obj] = []
    names: set[str] = set()
    problems = []
    for each in sets:
        appset = ApplicationSet(each.body)
        if offline:  # Files do not tell which namespace is the controller's.
            around = replace(around, namespace=appset.namespace)
        try:
            generated = await generation.generate(each.body, around)
        except EbbtideError as error:
            problems += [Problem(f"{appset}: {line}", each.origin) for line in str(error).splitlines()]
            continue
        warn(*(f"{each.origin}: {warning}" for warning in generated.warnings))
        for manifest in generated.applications:
            application = Application(manifest, around.namespace)
            if not is_valid_name(name := application.name):
                problems.append(Problem(f"{appset}: {name[:300]!r} cannot name an Application", each.origin))
            elif views.name(manifest) in names:
                warn(f"{each.origin}: more than one Application is named {name}; only the first is created")
            else:
                warn(*(f"{each.origin}: Application {name}: {problem}" for problem in application.problems))
            names.add(views.name(manifest))
            found.append(completed(appset, manifest))
    if problems:
        raise InputError(problems)
    return found


def _show(applications: list[Obj], output: str) -> None:
    if output == "wide":
        click.echo(views.applications(applications))
    elif output != "name":
        click.echo(views.data(applications, output))
    elif applications:
        click.echo("\n".join(map(views.name, applications)))
