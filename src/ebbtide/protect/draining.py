"""Stopping without losing a request, since a deletion whose request is lost goes through.

The API server keeps its connections to a replica that a Service has stopped routing to, and does not send a
request again if the connection closes under it. So a replica that is to stop has the API server close them.
"""

import asyncio
import time

from aiohttp import web

_QUIET, _LONGEST = 0.25, 5.0  # Seconds.


class Drain:
    def __init__(self) -> None:
        self.has_begun = False
        self._answered_at = 0.0

    def answering(self, response: web.Response) -> web.Response:
        self._answered_at = time.monotonic()
        if self.has_begun:
            response.force_close()
        return response

    async def run(self) -> None:
        """Until requests have stopped coming. The connections that are left then are not in use."""
        self.has_begun, began = True, time.monotonic()
        while (left := min(self._answered_at + _QUIET, began + _LONGEST) - time.monotonic()) > 0:
            await asyncio.sleep(left)
