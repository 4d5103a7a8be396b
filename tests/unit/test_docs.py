"""The manual says what the program does."""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import ebbtide
from ebbtide.cli import main
from ebbtide.model.options import VALUES

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/reference" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("block", blocks("ordering.md", "console"), ids=lambda block: block.split("\n")[0])
def test_worked_plans_are_excerpts_of_real_ones(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, *shown = block.splitlines()
    printed = CliRunner().invoke(main, shlex.split(command)[2:]).output.splitlines()
    assert [line for line in printed if line in shown] == shown


def test_the_sample_rules_load(tmp_path):
    (tmp_path / "rules.yaml").write_text(blocks("options.md", "yaml")[0])
    assert len(ebbtide.load("app", rules=[tmp_path / "rules.yaml"]).rules) == 2


@pytest.mark.parametrize(
    ("page", "names"), [("options.md", VALUES), ("python-api.md", set(ebbtide.__all__) - {"__version__"})]
)
def test_every_option_and_public_name_is_documented(page, names):
    text = (ROOT / "docs/reference" / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def commands_in(page):
    """Those of its `sh` blocks. The commands of a guide's `console` blocks are run on a cluster."""
    text = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    lines = (line.strip().removeprefix(".venv/bin/") for line in text.splitlines())
    return [re.split(r" +[#>|&]( |$)", line)[0] for line in lines if line.startswith("ebbtide ")]


@pytest.mark.parametrize("line", sorted({line for page in PAGES for line in commands_in(page)}))
def test_every_command_is_valid_usage(line):
    command, context, words = main, click.Context(main), shlex.split(line)[1:]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(context, words)
    _, left, _ = command.make_parser(click.Context(command)).parse_args(words)
    assert left == []
