"""The `lint` command."""

from pathlib import Path
from typing import Any

import click

from ebbtide.cli import flags
from ebbtide.cli.flags import Flags

_FORMATS = ("text", "json", "sarif")


def _tool(_: click.Context, __: click.Parameter, given: str) -> str:
    if (tool := given.strip().lower().replace("-", "")) not in ("argocd", "helm"):
        raise click.BadParameter(f"{given!r} is not one of argocd, helm")
    return tool


@click.command()
@flags.filenames("What to check, as for sync. Repeats.")
@flags.chart_values
@click.option(
    "--as", "tool", default="argocd", metavar="TOOL", callback=_tool, help="Whose order: argocd or helm."
)
@flags.checkouts
@click.option("--fix", is_flag=True, help="Write the fewest sync waves that mend errors and warnings.")
@click.option("--strict", is_flag=True, help="Take warnings for errors.")
@click.option("-n", "--namespace", help="For objects that name none. [default: default]")
@click.option("--name", default="release", help="A chart's release name. [default: release]")
@flags.options_and_rules
@flags.output(_FORMATS, or_option=True)
def lint(tool: str, checkouts: dict[str, Path], fix: bool, strict: bool, **given: Any) -> None:
    """Find where Argo CD's or Helm's order would deadlock or lose data. Needs no cluster.

    \b
    ebbtide lint -f manifests/ --fix
    ebbtide lint -f chart/ --as helm
    ebbtide lint -f apps/ --repo https://example.com/fleet.git=. -o sarif
    """
    chosen = Flags.parse(given, _FORMATS)
    if not chosen.sources:
        raise click.UsageError("give the source with -f")
    if fix and tool == "helm":
        raise click.UsageError("--fix writes sync waves, which Helm ignores; leave out --as helm")
    from ebbtide.cli.lint.run import run

    if not run(chosen, checkouts, helm=tool == "helm", fix=fix, strict=strict):
        raise SystemExit(1)
