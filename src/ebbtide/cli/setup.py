"""The commands that fit Ebbtide into a machine."""

import click


@click.command()
@click.argument(
    "programs",
    nargs=-1,
    required=True,
    type=click.Choice(["helm", "helm3", "kustomize", "kubectl", "argocd"], case_sensitive=False),
)
def fetch(programs: tuple[str, ...]) -> None:
    """Fetch programs from conda-forge into Ebbtide's cache, where it finds those that are not on PATH.

    \b
    ebbtide fetch helm kustomize
    """
    from ebbtide.cli.terminal import paint
    from ebbtide.sandbox import binaries

    for link in binaries.provide(*programs):
        click.echo(paint(str(link)))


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
