"""An app's Lease, where the order of requests matters more than their answers."""

import asyncio
from unittest.mock import AsyncMock, Mock

from ebbtide.engine.lease import Lease
from support.virtual_time import VIRTUAL, until

pytestmark = VIRTUAL


async def test_a_release_waits_for_the_write_that_an_interruption_overtook():
    stored = {}

    async def create(_, body, **__):
        await asyncio.sleep(3)
        stored.update(body)
        return body

    client = Mock(create=create, get=AsyncMock(side_effect=lambda *_: stored or None), delete=AsyncMock())
    lease = Lease(client, Mock(home="shop", record_name="ebbtide.app.shop", label="shop"))
    acquiring = asyncio.create_task(lease.acquire(print, AsyncMock()))
    await until(1)
    acquiring.cancel()
    await asyncio.wait([acquiring])
    await lease.release()
    client.delete.assert_awaited_once()
