"""Each real install, judged against its model-labelled truth as `make score` does."""

import pytest
import score

from support import installs

pytestmark = pytest.mark.skipif(
    not installs.PRESENT, reason="the real installs are not at ../shared/installs"
)


@pytest.mark.parametrize("name", installs.NAMES or [None])
def test_no_row_has_a_fault(name):
    assert {row: faults for row, (faults, _) in score.score(installs.load(name)).items() if faults} == {}
