"""The flags that commands share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

# Each flag is another way to write one sync option.
_OVERRIDES = {
    "--purge": ("Purge", "Also delete strangers in a Namespace or of a CRD that goes."),
    "--delete-crds": ("DeleteCRDs", "Delete the app's CRDs too."),
    "--allow-stranding": ("AllowStranding", "Delete even what objects that stay still need."),
    "--allow-data-loss": ("AllowDataLoss", "Prune or recreate even where that destroys data."),
    "--take-over": ("TakeOver", "Take objects that another app has."),
    "--prune-unreferenced-config": ("ConfigGC", "Prune ConfigMaps and Secrets that nothing uses."),
}
_ON_DELETION = ("--purge", "--delete-crds", "--allow-stranding")


@dataclass
class Flags:
    """What was given on the command line, whichever command it was."""

    name: str = ""
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None
    timeout: float | None = None
    sources: Sequence[str] = ()
    values: Sequence[str] = ()
    settings: Sequence[str] = ()
    rules: Sequence[str] = ()
    output: str = "text"
    options: Sequence[str] = ()
    prune: bool = False
    no_wait: bool = False
    allow_empty: bool = False
    yes: bool = False
    confirm_deletion: bool = False

    @classmethod
    def parse(cls, given: dict[str, Any], formats: Sequence[str]) -> "Flags":
        """`-o` is both flags: with `=` in it, a sync option, and otherwise an output format."""
        either, output = given.pop("either", ()), given.pop("output", None)
        options = [*given.pop("options", ()), *(item for item in either if "=" in item)]
        options += [f"{option}=true" for option, _ in _OVERRIDES.values() if given.pop(option, False)]
        chosen = [item.strip().lower() for item in (*either, output) if item is not None and "=" not in item]
        for item in chosen:
            if item not in formats:
                hint = "; a sync option is written Name=value" if "rules" in given else ""
                raise click.UsageError(
                    f"{item!r} is not one of the output formats {', '.join(formats)}{hint}"
                )
        if options and "rules" not in given:
            raise click.UsageError("this command takes no sync options")
        given["timeout"] = given.get("timeout") or None
        return cls(**given, options=options, output=chosen[-1] if chosen else "text")


class Word(click.Choice[str]):
    """One of some words, in any letter case and with any spaces around it."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).strip().lower()


def combined(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def filenames(text: str) -> Callable[[F], F]:
    return click.option("-f", "--filename", "sources", multiple=True, metavar="SOURCE", help=text)


def timeout(text: str, default: float | None = None) -> Callable[[F], F]:
    seconds, text = click.FloatRange(min=0), f"{text} [default: never]"
    return click.option("--timeout", type=seconds, default=default, metavar="SECONDS", help=text)


context = click.option("--context", help="The kubeconfig context.")
kubeconfig = click.option("--kubeconfig", metavar="FILE", help="[default: $KUBECONFIG, or ~/.kube/config]")
cluster = combined(
    click.option("-n", "--namespace", help="The app's namespace. [default: the context's]"),
    context,
    kubeconfig,
    timeout("Stop after this long."),
)
chart_values = combined(
    click.option("--values", multiple=True, metavar="FILE", help="Values for a Helm chart. Repeats."),
    click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A chart's value. Repeats."),
)
source = combined(
    filenames("A file, a folder, -, a Kustomize or Helm folder, or a git or OCI address. Repeats."),
    chart_values,
    click.option("--prune", is_flag=True, help="Delete the app's objects that the source no longer has."),
    click.option("--allow-empty", is_flag=True, help="Prune even if a source is empty."),
    click.option("--no-wait", is_flag=True, help="Do not wait for health, unless a later step needs it."),
)
checkouts = click.option(
    "--repo",
    "checkouts",
    multiple=True,
    metavar="URL=FOLDER",
    callback=lambda _, __, given: dict(map(_checkout, given)),
    help="A local checkout that stands in for a repository. Repeats.",
)
allow_local = click.option(
    "--allow-local-repositories", "allow_local", is_flag=True, help="Permit file:// repositories."
)
options_and_rules = combined(
    click.option(
        "--sync-option", "options", multiple=True, metavar="NAME=VALUE", help="A sync option. Repeats."
    ),
    click.option("--rules", multiple=True, metavar="FILE", help="Declared rules. Repeats."),
)
consent = combined(
    click.option("-y", "--yes", is_flag=True, help="Do not ask before deleting."),
    click.option(
        "--confirm-deletion", is_flag=True, help="Confirm objects marked Prune=confirm or Delete=confirm."
    ),
)


def _checkout(written: str) -> tuple[str, Path]:
    """Either side may hold `=`, so it is split where the rest names a folder."""
    splits = ((written[:at].strip(), written[at + 1 :].strip()) for at, c in enumerate(written) if c == "=")
    if not (readings := [pair for pair in splits if all(pair)]):
        raise click.BadParameter("write it as URL=FOLDER")
    for url, folder in readings:
        # Path's own methods raise for an unknown ~user, and for a name that is too long.
        if os.path.isdir(path := os.path.expanduser(folder)):  # noqa: PTH111, PTH112
            return url, Path(path)
    raise click.BadParameter(f"{readings[-1][1]!r} is not a folder")


def output(formats: Sequence[str], *, or_option: bool = False) -> Callable[[F], F]:
    short = (
        "An output format, or a sync option such as ConfigGC=true." if or_option else "Short for --output."
    )
    return combined(
        click.option(
            "-o", "either", multiple=True, metavar="FORMAT|OPTION" if or_option else "FORMAT", help=short
        ),
        click.option("--output", metavar="FORMAT", help=f"One of {', '.join(formats)}."),
    )


def sync_options(*, deletion_only: bool = False, also: Sequence[str] = ()) -> Callable[[F], F]:
    return combined(
        options_and_rules,
        *(
            click.option(flag, option, is_flag=True, help=text)
            for flag, (option, text) in _OVERRIDES.items()
            if flag in (*_ON_DELETION, *also) or not deletion_only
        ),
    )


logging = combined(
    click.option("--log-format", type=Word(["json", "text"]), default="json", show_default=True),
    click.option(
        "--log-level", type=Word(["debug", "info", "warning", "error"]), default="info", show_default=True
    ),
)
served_namespaces = combined(
    *(
        click.option(
            f"--{kind.lower()}-namespaces",
            metavar="GLOBS",
            help=f"Other namespaces whose {kind}s it runs. [default: as argocd-cmd-params-cm says]",
        )
        for kind in ("Application", "ApplicationSet")
    )
)
