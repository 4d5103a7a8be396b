"""The manual lists the intended differences from Argo CD, all of them and no others."""

from pathlib import Path

from parity import differences
from parity.differences import DIFFERENCES, MANUAL, sections_in, with_current_tables


def test_the_manuals_tables_are_those_of_the_data_file():
    page = MANUAL.read_text()
    assert set(sections_in(page)) == {entry["section"] for entry in DIFFERENCES.values()}
    assert page == with_current_tables(page), "run: python tests/parity/differences.py"


def test_no_other_page_keeps_a_list():
    assert [page for page in MANUAL.parent.glob("*.md") if sections_in(page.read_text())] == [MANUAL]


def test_each_difference_is_either_played_or_cites_argo_cds_source():
    tests = "".join(file.read_text() for file in Path(differences.__file__).parent.glob("test_*.py"))
    assert [name for name, entry in DIFFERENCES.items() if (f'"{name}"' in tests) == ("read" in entry)] == []
