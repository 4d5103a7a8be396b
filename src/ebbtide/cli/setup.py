"""The commands that fit Ebbtide into a machine."""

import click

_PROGRAMS = ("helm", "helm3", "kustomize", "kubectl", "argocd", "argocd-k8s-auth")
_CHECKS = "health-checks"


@click.command()
@click.argument(
    "names",
    nargs=-1,
    required=True,
    type=click.Choice([*_PROGRAMS, _CHECKS], case_sensitive=False),
)
@click.option(
    "--from", "source", metavar="SOURCE", help="A git address or folder that has the health checks."
)
def fetch(names: tuple[str, ...], source: str | None) -> None:
    """Fetch programs, or Argo CD's health checks, from conda-forge into Ebbtide's cache.

    Ebbtide looks there for programs that are not on PATH, and uses the checks whenever they are there.

    \b
    ebbtide fetch helm helm3 kustomize health-checks
    ebbtide fetch health-checks --from ~/src/argo-cd
    """
    from ebbtide.cli.terminal import paint
    from ebbtide.sandbox import binaries

    if source is not None and (_CHECKS not in names or not source.strip()):
        raise click.UsageError(f"--from takes a git address or folder, and goes with {_CHECKS}")
    for link in binaries.provide(*(name for name in names if name != _CHECKS)):
        click.echo(paint(str(link)))
    if _CHECKS in names:
        _fetch_checks(source)


def _fetch_checks(source: str | None) -> None:
    from ebbtide.cli.terminal import paint
    from ebbtide.lua import fetching, library
    from ebbtide.model.refs import BUILT_IN_GROUPS

    scripts = fetching.from_release() if source is None else fetching.from_source(source)
    click.echo(paint(str(library.store(scripts))))
    unused = [key for key in scripts if key.rpartition("/")[0] in BUILT_IN_GROUPS]
    note = f" Ebbtide keeps its own for Kubernetes' kinds: {', '.join(unused)}." if unused else ""
    click.echo(paint(f"Health checks stored: {len(scripts)}.{note}"), err=True)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and flags in a shell.

    \b
    source <(ebbtide completion bash)
    ebbtide completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "ebbtide", "_EBBTIDE_COMPLETE").source())
