"""The command line: views of plans and events. It decides nothing, and imports a command only to run it."""

from importlib import import_module
from typing import Any

import click

from ebbtide import usage
from ebbtide.cli import startup
from ebbtide.model.version import VERSION

_LONG_LIVED = ("controller", "demo", "protect", "sandbox", "ui")


class _Ebbtide(click.Group):
    """A group with only a stand-in for each command, which is enough to complete or suggest one."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        startup.skip_last_collection()
        return super().main(*arguments, **options)

    def get_help(self, ctx: click.Context) -> str:
        return usage.page(ctx.command_path)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name in usage.COMMANDS:
            if name not in _LONG_LIVED:
                startup.collect_rarely()
            module, _, attribute = usage.COMMANDS[name][0].rpartition(".")
            command = getattr(import_module(f"{__name__}.{module}"), attribute)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        from ebbtide import cache, extras
        from ebbtide.cli.terminal import complain
        from ebbtide.model.errors import EbbtideError, InputError, OperationError

        cache.add_programs_to_path()
        try:
            with extras.explained():
                return super().invoke(ctx)
        except InputError as error:
            complain(*map(str, error.problems))
        except OperationError as error:
            complain(*error.reasons)
        except EbbtideError as error:
            complain(str(error))
        except MemoryError as error:
            error.__traceback__ = None  # The frames hold what filled the memory.
            complain("out of memory; allow the command more, or split the app")
        raise SystemExit(1)


@click.group(
    cls=_Ebbtide,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in usage.COMMANDS.items()],
    context_settings={"help_option_names": list(usage.HELP_FLAGS), "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="ebbtide")
def main() -> None:
    """The help text is `usage.page`."""
