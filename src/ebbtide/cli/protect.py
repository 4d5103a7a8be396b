"""The commands of the webhook that holds other tools' deletions back."""

from typing import Literal

import click

from ebbtide.cli import flags, startup


@click.group(invoke_without_command=True)
@click.option(
    "--mode",
    type=flags.Word(["warn", "enforce"]),
    default="warn",
    show_default=True,
    help="Only warn of a deletion that comes too early, or refuse it.",
)
@click.option(
    "--listen", default="127.0.0.1:8443", show_default=True, metavar="[HOST:]PORT", help="Where to serve."
)
@click.option(
    "--url", metavar="https://HOST:PORT", help="Where the API server reaches it, if outside the cluster."
)
@click.option("--rules", multiple=True, metavar="FILE", help="Declared rules. Repeats.")
@click.option(
    "-n", "--namespace", help="Where its certificate authority is kept. [default: the kubeconfig's]"
)
@flags.context
@flags.kubeconfig
@flags.logging
@click.pass_context
def protect(
    invoked: click.Context,
    mode: str,
    listen: str,
    url: str | None,
    rules: tuple[str, ...],
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    log_format: Literal["json", "text"],
    log_level: str,
) -> None:
    """Hold any tool's deletions back until they are safe. It runs until stopped.

    \b
    ebbtide protect --mode enforce --listen 0.0.0.0:8443 --url https://192.0.2.7:8443
    ebbtide protect status
    """
    if invoked.invoked_subcommand:
        # The cluster's flags count before the subcommand's name as well as after it.
        given = {"context": context, "kubeconfig": kubeconfig}
        invoked.default_map = {
            invoked.invoked_subcommand: {key: value for key, value in given.items() if value}
        }
        return

    from ebbtide import kube
    from ebbtide.api.rules import read_rules
    from ebbtide.cli.actions import until_stopped
    from ebbtide.controller import logs
    from ebbtide.protect.admission import Mode
    from ebbtide.protect.registration import parse_url
    from ebbtide.protect.server import Configuration, run_webhook

    address, declared = None if url is None else parse_url(url), read_rules(rules)

    async def serve() -> None:
        async with kube.connect(kubeconfig, context) as client:
            home = (namespace or "").strip() or client.namespace or "default"
            await run_webhook(client, Configuration(Mode(mode), listen, address, home, declared))

    logs.configure(log_format, log_level)
    startup.collect_less_often()
    until_stopped(serve)


@protect.command()
@click.option("-o", "--output", type=flags.Word(["text", "json"]), default="text", help="The output format.")
@flags.context
@flags.kubeconfig
def status(output: str, context: str | None, kubeconfig: str | None) -> None:
    """Show what is held now and by what, and what warn mode would have held in the last hour.

    \b
    ebbtide protect status -o json
    """
    import json

    from ebbtide import kube
    from ebbtide.cli.actions import interruptibly
    from ebbtide.cli.terminal import paint
    from ebbtide.protect import events, registration

    async def read() -> tuple[str | None, bool | None, list[events.Report]]:
        async with kube.connect(kubeconfig, context) as client:
            mode = await registration.registered_mode(client)
            answering = mode is not None and await registration.is_answering(client)
            return mode, answering, await events.read(client)

    mode, answering, reports = interruptibly(read)
    holding = mode == "enforce" and answering is not False
    held = [each for each in reports if each.state is events.State.HELD and holding]
    warned = [each for each in reports if each.state is events.State.WARNED]
    if output == "json":
        lists = {
            "held": [each.to_dict() for each in held],
            "wouldHaveHeld": [each.to_dict() for each in warned],
        }
        state = {"registered": mode is not None, "mode": mode, "answering": answering}
        click.echo(json.dumps(state | lists, indent=2))
        return
    remark = {
        True: "",
        False: ", but no replica answers",
        None: ", and you lack the right to see if it answers",
    }
    click.echo(
        paint(f"Registered, in {mode} mode{remark[answering]}." if mode else "Not registered.", bold=True)
    )
    for heading, found in (("Held now", held), ("Would have been held", warned)):
        if found:
            click.echo(f"\n{paint(heading, bold=True)}")
        for each in found:
            click.echo(
                f"  {paint(each.message)}\n    {paint(f'asked for by {each.user}, {each.at}', dim=True)}"
            )
    if mode is not None and not held:
        click.echo("\nNothing is held." if warned else "Nothing is held.")


@protect.command()
@flags.context
@flags.kubeconfig
def remove(context: str | None, kubeconfig: str | None) -> None:
    """Take the registration away, so that no deletion is held. It returns when a replica next starts.

    \b
    ebbtide protect remove --context staging
    """
    from ebbtide import kube
    from ebbtide.cli.actions import interruptibly
    from ebbtide.protect import registration

    async def take_away() -> bool:
        async with kube.connect(kubeconfig, context) as client:
            return await registration.remove(client)

    click.echo("Removed the registration." if interruptibly(take_away) else "There is no registration.")
