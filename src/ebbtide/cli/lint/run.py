"""What `lint` does."""

import json
from collections.abc import Mapping
from pathlib import Path

import click

from ebbtide.api.rules import read_rules, shipped_rules
from ebbtide.cli.flags import Flags
from ebbtide.cli.lint import patch as lint_patch
from ebbtide.cli.lint import sarif, views
from ebbtide.explain.lint import fixing
from ebbtide.explain.lint.bundles import Tool
from ebbtide.explain.lint.cluster import Declared
from ebbtide.explain.lint.findings import Severity
from ebbtide.explain.lint.loading import Input, load
from ebbtide.explain.lint.review import review
from ebbtide.model.app import App
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.options import Options
from ebbtide.sources import ChartSettings


def run(flags: Flags, repositories: Mapping[str, Path], *, helm: bool, fix: bool, strict: bool) -> bool:
    """Whether no error remains."""
    app = App(flags.name.strip(), (flags.namespace or "default").strip())
    options = Options.parse(flags.options)
    if options.complaints:
        raise click.UsageError(options.faults[0])
    chart = ChartSettings(app.name, app.namespace, flags.values, flags.settings)
    rules = Declared(shipped_rules(), read_rules(flags.rules))
    tool = Tool.HELM if helm else Tool.ARGO_CD
    root, discovery = load(Input(flags.sources, chart, tool, options.spelt(), repositories))
    if not root.members:
        raise InputError([Problem("the sources hold no objects, so there is nothing to check")])
    result, made = review(root, discovery, rules, strict=strict), None
    if fix and (made := fixing.choose(result.gaps)).edits:
        made, root = fixing.write(made, root)
        result = review(root, discovery, rules, strict=strict)
    patch = lint_patch.render(made.patches) if made else ""
    if flags.output == "text":
        # Output may be redirected to the patch's file, also on a day when no patch is needed.
        may_patch = fix and not all(map(fixing.is_editable, root.walk()))
        click.echo(views.text(result, made, tool), err=may_patch)
        click.echo(patch, nl=False)
    elif flags.output == "json":
        click.echo(json.dumps(views.as_json(result, made, patch), indent=2))
    else:
        click.echo(json.dumps(sarif.log(result), indent=2))
        click.echo(patch, nl=False, err=True)
    return not result.count(Severity.ERROR)
