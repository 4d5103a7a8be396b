import pytest

from support.reconciling import Parts


@pytest.fixture
async def parts(caplog):
    """The queue outlives a bug in a reconciler, and only logs it. A test must not pass over one."""
    made = Parts()
    yield made
    await made.queue.stop()
    assert not [record.exc_info for record in caplog.get_records("call") if record.exc_info]
