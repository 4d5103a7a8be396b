"""The flags that `ebbtide app` commands share, and Argo CD's way with flags and exit codes."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import click

from ebbtide.argo.values import duration as seconds_in
from ebbtide.argo.values import switch
from ebbtide.cli.flags import F, allow_local, combined, kubeconfig, timeout
from ebbtide.cli.terminal import complain
from ebbtide.model.errors import EbbtideError, InputError, OperationError
from ebbtide.model.options import Options

UNSUCCESSFUL = 1
ERROR = 20


def report(error: EbbtideError, about: str = "") -> int:
    """Say what went wrong, and give the exit code."""
    if isinstance(error, OperationError):
        complain(*(about + reason for reason in error.reasons))
        return UNSUCCESSFUL
    complain(*(f"{about}{each}" for each in (error.problems if isinstance(error, InputError) else [error])))
    return ERROR


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        error.show()
        raise SystemExit(UNSUCCESSFUL) from None
    except EbbtideError as error:
        raise SystemExit(report(error)) from None


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A switch may carry its value, as in `--cascade=false`."""
        switches = {
            name: {True: [name], False: each.secondary_opts}
            for each in self.params
            if isinstance(each, click.Option) and each.is_flag
            for name in each.opts
        }
        spelt: list[str] = []
        for arg in args:
            name, equals, value = arg.partition("=")
            if not (equals and name in switches):
                spelt.append(arg)
            elif (truth := switch(value)) is not None:
                spelt += switches[name][truth]
            else:
                raise click.UsageError(f"{name} is true or false, not {value!r}", ctx)
        return super().parse_args(ctx, spelt)


class Group(click.Group):
    command_class = _Command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_codes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_codes():
            return super().invoke(ctx)


@dataclass(frozen=True)
class Scope:
    """Which Applications a command is about, and for how long."""

    namespace: str = "argocd"
    app_namespace: str = ""
    context: str | None = None
    kubeconfig: str | None = None
    timeout: float = 0
    names: Sequence[str] = ()
    selector: str = ""
    projects: Sequence[str] = ()

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Scope":
        """Removes the scope's flags from `given`."""
        if "name" in given:
            given["names"] = (given.pop("name"),)
        return cls(**{each.name: given.pop(each.name) for each in fields(cls) if each.name in given})

    @property
    def home(self) -> str:
        return self.app_namespace or self.namespace

    def require_choice(self) -> None:
        if bool(self.names) == bool(self.selector or self.projects):
            raise click.UsageError("give either the names of Applications or a selector")


class Pattern(NamedTuple):
    """A `--resource`. Any part may be `*`."""

    group: str
    kind: str
    namespace: str
    name: str
    excludes: bool


def _stripped(_: click.Context, __: click.Parameter, value: Any) -> Any:
    return value.strip() if isinstance(value, str) else tuple(each.strip() for each in value)


def _namespace(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if not value.strip():  # To the API, no namespace means all of them.
        raise click.BadParameter("it is empty", ctx, param)
    return value.strip()


def _patterns(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> tuple[Pattern, ...]:
    patterns = []
    for value in values:
        found = re.fullmatch(r"(!?)([^:]*):([^:]+):(?:([^/]+)/)?([^/]+)", value.strip())
        if not found:
            raise click.BadParameter(f"{value!r} is not [!]GROUP:KIND:[NAMESPACE/]NAME", ctx, param)
        patterns.append(Pattern(found[2], found[3], found[4] or "*", found[5], bool(found[1])))
    return tuple(patterns)


def duration(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = value and value.strip().lower()
    if value and not value.isdecimal() and seconds_in(value) is None:
        raise click.BadParameter(f"{value!r} is not a duration such as 5s or 1m30s", ctx, param)
    return value


def sync_options(items: Sequence[str]) -> list[str]:
    options = Options.parse(items)
    if options.complaints:
        raise click.UsageError("; ".join(options.complaints))
    return options.spelt()


def one_of(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


def output(*formats: str) -> Callable[[F], F]:
    return click.option(
        "-o", "--output", type=one_of(*formats), default=formats[0], help="The output format."
    )


scope = combined(
    click.option(
        "-n",
        "--namespace",
        default="argocd",
        show_default=True,
        callback=_namespace,
        help="The controller's namespace.",
    ),
    click.option(
        "-N", "--app-namespace", default="", callback=_stripped, help="The Application's, if that differs."
    ),
    click.option("--context", "--kube-context", help="The kubeconfig context."),
    kubeconfig,
    timeout("Stop waiting after this long.", 0),
)
selector = click.option("-l", "--selector", default="", callback=_stripped, help="A label selector.")


def projects(*short: str) -> Callable[[F], F]:
    return click.option(
        *short,
        "--project",
        "projects",
        multiple=True,
        callback=_stripped,
        help="Only this project's. Repeats.",
    )


resources = click.option(
    "--resource",
    "resources",
    multiple=True,
    callback=_patterns,
    metavar="[!]GROUP:KIND:NAME",
    help="Only these objects, or with !, all but these. Repeats.",
)
revisions = combined(
    click.option("--revision", default="", callback=_stripped, help="Use this in place of targetRevision."),
    click.option(
        "--revisions",
        multiple=True,
        callback=_stripped,
        help="The same, for one of several sources. Repeats.",
    ),
    click.option(
        "--source-positions",
        type=click.IntRange(min=1),
        multiple=True,
        help="The source, from 1, that each of --revisions is for.",
    ),
    allow_local,
)


def take_revisions(given: dict[str, Any]) -> dict[int, str]:
    """By source position. Position 0 stands for the only source."""
    revision, several, positions = (given.pop(key) for key in ("revision", "revisions", "source_positions"))
    if len(several) != len(set(positions)) or len(several) != len(positions) or (revision and several):
        raise click.UsageError("give --revision, or a different --source-positions for each of --revisions")
    return {0: revision} if revision else dict(zip(positions, several, strict=True))
