"""Bringing back what a sync stopped or deleted, when no sync is going to."""

import asyncio
from dataclasses import replace

from ebbtide.api.rules import shipped_rules
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.engine.recovery import restore
from ebbtide.model.errors import EbbtideError

_WITHIN = 20.0  # Seconds, of which the Lease of a controller that was killed takes 8 to lapse.


async def restore_stopped(resolved: ResolvedApp) -> str:
    """Why something is still down, or the empty string."""
    app = resolved.app()
    app = replace(
        app, policy=replace(app.policy, leased=True)
    )  # No operation is Running to keep commands off.
    try:
        async with asyncio.timeout(_WITHIN):
            await restore(resolved.destination.client, app, shipped_rules(), resolved.judge)
    except TimeoutError:
        return "what an unfinished sync stopped or deleted has yet to be put back"
    except EbbtideError as error:
        return str(error)
    return ""
