"""The commands that need no cluster of the user's."""

import shlex
import signal
import time
from contextlib import suppress

import click


@click.command()
@click.option(
    "--directory", metavar="FOLDER", help="Keep its kubeconfig and logs here. [default: a temporary folder]"
)
@click.option("--audit", is_flag=True, help="Write the API server's audit log.")
@click.option("--argocd", is_flag=True, help="Run the real Argo CD beside it.")
def sandbox(directory: str | None, audit: bool, argocd: bool) -> None:
    """Run a real control plane on loopback to play in, until Ctrl-C.

    \b
    ebbtide sandbox --directory ~/sandbox
    ebbtide sandbox --argocd
    """
    from ebbtide.sandbox import Sandbox

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo("Starting the sandbox. The first start fetches its programs.", err=True)
    with suppress(KeyboardInterrupt), Sandbox(directory, audit=audit, argocd=argocd) as running:
        click.echo(f"It is ready at {running.server}, until Ctrl-C. In another terminal, run:", err=True)
        click.echo(f"export KUBECONFIG={shlex.quote(str(running.kubeconfig))}")
        if argocd:
            from ebbtide.cli.playground.with_argocd import directions

            click.echo(directions(running), err=True)
        while True:
            time.sleep(1)
            running.check()


@click.command()
@click.argument("example", default="platform")
@click.option("--ui", is_flag=True, help="Play it in a browser, step by step.")
@click.option(
    "--argocd", is_flag=True, help="Have the real Argo CD get stuck, and then finish under protect."
)
def demo(example: str, ui: bool, argocd: bool) -> None:
    """Watch a platform get stuck when deleted all at once, and come down cleanly with Ebbtide.

    The other examples are bound-volume, config-rollout, decommission and operator.

    \b
    ebbtide demo
    ebbtide demo --ui
    ebbtide demo --argocd
    ebbtide demo decommission
    """
    from ebbtide.cli.playground import demonstration, examples

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    name = example.strip().lower().removeprefix("examples/").rstrip("/")
    if name not in examples.names():
        raise click.BadParameter(f"there are {', '.join(examples.names())}", param_hint="EXAMPLE")
    if argocd:
        if ui or name != "platform":
            raise click.UsageError("--argocd plays only the platform example, and only in the terminal")
        from ebbtide.cli.playground import with_argocd

        with_argocd.play()
    elif ui:
        from ebbtide.cli.playground import tour

        tour.play(name)
    elif name == "platform":
        demonstration.play()
    else:
        examples.play(name)
