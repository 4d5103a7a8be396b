"""What plugins and providers' APIs last said, and when they may be asked again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ebbtide.sources.remote.sharing import Listings

_MOST_ACCOUNTS = 1000


@dataclass(slots=True, repr=False)
class Account:
    """One token at one host."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # GitHub asks for one request at a time.
    paused_until: float = 0
    refusals: int = 0  # Requests refused in a row.
    # An ETag and what it stands for, by URL, with the least recently used first.
    tagged: dict[str, tuple[str, Any]] = field(default_factory=dict)


class Answers:
    """Everything is keyed by its credentials too, so what one token fetched is never served to another."""

    def __init__(
        self,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.clock = clock
        self.sleep = sleep
        self.known: Listings[Any] = Listings()
        self.account: Callable[[Hashable], Account] = lru_cache(_MOST_ACCOUNTS)(lambda _: Account())
