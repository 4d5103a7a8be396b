"""The intended differences, and the manual's tables of them. Run this file to write those tables again."""

import re
from pathlib import Path

import yaml

MANUAL = Path(__file__).parents[2] / "docs/reference/argo-cd.md"
DIFFERENCES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())

_HEAD = "| Argo CD | Ebbtide | Reason |\n|---|---|---|\n"
_TABLE = re.compile(rf"(^## ([^\n]+)\n(?:(?!## )[^\n]*\n)*?{re.escape(_HEAD)})(?:\|[^\n]*\n)*", re.MULTILINE)


def sections_in(page):
    return [section for _, section in _TABLE.findall(page)]


def with_current_tables(page):
    return _TABLE.sub(lambda found: found[1] + "".join(_rows(found[2])), page)


def _rows(section):
    for entry in DIFFERENCES.values():
        if entry["section"] == section:
            mark = " †" if "read" in entry else ""
            yield f"| {entry['argo']}{mark} | {entry['ebbtide']} | {entry['reason']} |\n"


if __name__ == "__main__":
    MANUAL.write_text(with_current_tables(MANUAL.read_text()))
