"""Bringing back what a sync stopped or deleted, when no sync is going to."""

import asyncio

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.site import Site
from ebbtide.engine.recovery import restore
from ebbtide.model.errors import EbbtideError

_WITHIN = 20.0  # Seconds, of which the Lease of a controller that was killed takes 8 to lapse.


async def restore_stopped(site: Site) -> str:
    """Why something is still down, or the empty string."""
    try:
        async with asyncio.timeout(_WITHIN):
            await restore(site.destination.client, site.app((), (), {}), shipped_rules(), site.judge)
    except TimeoutError:
        return "what an unfinished sync stopped or deleted has yet to be put back"
    except EbbtideError as error:
        return str(error)
    return ""
