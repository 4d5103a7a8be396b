"""The flags of the commands that delete."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from ebbtide.cli.applications import flags
from ebbtide.cli.flags import F, combined
from ebbtide.cli.terminal import can_ask

_OVERRIDES = {
    "purge": ("Purge", "Also delete StatefulSets' claims, and strangers in a Namespace that goes."),
    "allow-stranding": ("AllowStranding", "Remove a controller even though objects that stay need it."),
    "delete-crds": ("DeleteCRDs", "Delete the apps' CRDs too."),
}


@dataclass(frozen=True)
class Removal:
    """How a command that deletes is to go about it."""

    dry_run: bool
    yes: bool
    wait: bool
    output: str
    options: list[str]

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Removal":
        options = [
            f"{o}=true" for flag, (o, _) in _OVERRIDES.items() if given.pop(flag.replace("-", "_"), False)
        ]
        removal = cls(given.pop("dry_run"), given.pop("yes"), given.pop("wait"), given.pop("output"), options)
        if not (removal.dry_run or removal.yes or can_ask()):
            raise click.UsageError("there is no terminal to ask before deleting; pass --yes")
        return removal


def removal_flags(*, overrides: bool = True) -> Callable[[F], F]:
    return combined(
        click.option("--dry-run", is_flag=True, help="Show the order across apps, and change nothing."),
        click.option("-y", "--yes", is_flag=True, help="Do not ask."),
        click.option("--wait", is_flag=True, help="Wait until all has gone."),
        *(
            click.option(f"--{f}", is_flag=True, help=said)
            for f, (_, said) in _OVERRIDES.items()
            if overrides
        ),
        flags.output("wide", "json"),
        flags.scope,
    )
