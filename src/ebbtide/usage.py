"""The commands, and the page that lists them. It imports nothing, since click alone would triple its time."""

# Under each heading: a command's name, where in `ebbtide.cli` it is, and what it does.
_SECTIONS = {
    "Apps": (
        ("plan", "apps.plan", "Show what would happen, in what order, and why."),
        ("sync", "apps.sync", "Make the cluster match a source, and wait until it is healthy."),
        ("delete", "apps.delete", "Take an app away, and wait until all of it has gone."),
        ("status", "apps.status", "Show the health of an app and of each of its objects."),
        ("list", "apps.list_apps", "List the apps on the cluster, or with -n, in one namespace."),
        ("ui", "ui.command.ui", "See apps, their graphs and their plans in a browser."),
    ),
    "For any cluster or tool": (
        ("protect", "protect.protect", "Hold any tool's deletions back until they are safe."),
        ("why", "why.command.why", "Say what an object is waiting for, and what to do about it."),
        ("lint", "lint.command.lint", "Find where Argo CD's or Helm's order would do harm."),
        ("teardown", "teardown.command.teardown", "Remove, in order, what another tool installed."),
    ),
    "In place of Argo CD": (
        ("migrate", "migrate.command.migrate", "Move from Argo CD's controllers, and back."),
        ("install", "install.install", "Install the controller."),
        (
            "controller",
            "controller.controller",
            "Keep clusters as Argo CD's Applications say they should be.",
        ),
        ("app", "applications.app", "Work with Argo CD Applications."),
        ("appset", "sets.appset", "Work with ApplicationSets."),
        ("cluster", "sets.cluster", "Work with destination clusters."),
    ),
    "Getting started": (
        ("demo", "playground.commands.demo", "Watch a platform get stuck, and then come down cleanly."),
        ("sandbox", "playground.commands.sandbox", "Run a real control plane on loopback, until Ctrl-C."),
        ("fetch", "setup.fetch", "Fetch helm, kustomize, kubectl or health checks."),
        ("completion", "setup.completion", "Print the script that completes commands in a shell."),
    ),
}
COMMANDS = {name: (place, summary) for section in _SECTIONS.values() for name, place, summary in section}
HELP_FLAGS = ("-h", "--help")

_HEAD = """\
Usage: {program} [OPTIONS] COMMAND [ARGS]...

  Deploy to Kubernetes, and take things away again in an order that finishes.

Options:
  --version   Show the version and exit.
  -h, --help  Show this message and exit."""


def page(program: str) -> str:
    lines = [_HEAD.format(program=program)]
    for heading, section in _SECTIONS.items():
        lines += ["", f"{heading}:", *(f"  {name:<12}{summary}" for name, _, summary in section)]
    return "\n".join(lines)
