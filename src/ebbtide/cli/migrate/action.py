"""What the commands of a move do."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass

import click

from ebbtide import kube
from ebbtide.argo.values import listed
from ebbtide.cli.actions import interruptibly
from ebbtide.cli.migrate import text
from ebbtide.controller.argocd_cache.address import RedisAddress
from ebbtide.migration import checking, moving_in, moving_out
from ebbtide.migration.installation import Installation, open_installation
from ebbtide.migration.progress import Event, Progress
from ebbtide.migration.verdicts import Report
from ebbtide.model.errors import EbbtideError, OperationError
from ebbtide.sources.remote.repo_server.address import RepoServerAddress


@dataclass(frozen=True)
class Request:
    namespace: str
    apps: Sequence[str]
    dry_run: bool
    output: str
    context: str | None
    kubeconfig: str | None
    allow_local: bool
    timeout: float
    repo_server: RepoServerAddress | None
    redis: RedisAddress | None = None
    yes: bool = False


def check(request: Request) -> None:
    async def work() -> Report:
        async with _opened(request) as installation:
            return await checking.check(installation, installation.applications)

    report = interruptibly(work)
    click.echo(json.dumps(report.to_dict(), indent=2) if request.output == "json" else text.report(report))
    if not report.can_move:
        raise SystemExit(1)


def move_in(request: Request) -> None:
    _move(request, lambda found, progress: moving_in.move_in(found, progress, accept_changes=request.yes))


def move_out(request: Request) -> None:
    _move(request, lambda found, progress: moving_out.move_out(found, progress, accept_changes=request.yes))


def _move(request: Request, move: Callable[[Installation, Progress], Awaitable[None]]) -> None:
    """JSON is one document, which is printed at the end, and also after a failure."""
    events: list[Event] = []
    errors: list[str] = []

    def emit(event: Event) -> None:
        events.append(event)
        if request.output == "text":
            text.show(event)

    async def work() -> None:
        async with _opened(request) as installation:
            with installation.naming_the_unattended():
                await move(installation, Progress(emit, request.dry_run, request.timeout or None))

    try:
        interruptibly(work)
    except EbbtideError as error:
        errors += error.reasons if isinstance(error, OperationError) else [str(error)]
        raise
    finally:
        if request.output == "json":
            result = {"dryRun": request.dry_run, "events": list(map(asdict, events)), "errors": errors}
            click.echo(json.dumps(result, indent=2))
    if request.output == "text" and not any(each.type in ("done", "planned") for each in events):
        click.echo("Nothing to do.")


@asynccontextmanager
async def _opened(request: Request) -> AsyncIterator[Installation]:
    if not request.namespace.strip():
        raise click.UsageError("-n needs the name of a namespace")
    async with (
        kube.connect(request.kubeconfig, request.context) as client,
        open_installation(
            client,
            request.namespace.strip(),
            [name for given in request.apps for name in listed(given) or [given]],
            allow_local=request.allow_local,
            repo_server=request.repo_server,
            redis=request.redis,
        ) as installation,
    ):
        yield installation
