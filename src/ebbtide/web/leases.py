"""Whether a Lease is being renewed, judged by watching it, since its holder's clock may not be ours."""

import time
from datetime import UTC, datetime

from ebbtide.argo.values import moment
from ebbtide.model.objects import Obj, number, text
from ebbtide.model.refs import Ref

_TWO_RENEWALS = 5.0  # Seconds. However old a Lease looks, its holder gets this long to show otherwise.


class Renewals:
    def __init__(self) -> None:
        self._seen: dict[Ref, tuple[str, float]] = {}  # The last renewal, and when that lapses.

    def has_lapsed(self, ref: Ref, lease: Obj | None) -> bool:
        renewal = text(lease, "spec.holderIdentity") and text(lease, "spec.renewTime")
        if ref not in self._seen or self._seen[ref][0] != renewal:
            lasts, renewed = number(lease, "spec.leaseDurationSeconds"), moment(renewal)
            left = min(lasts - (datetime.now(UTC) - renewed).total_seconds(), lasts) if renewed else 0
            self._seen[ref] = renewal, time.monotonic() + max(left, _TWO_RENEWALS)
        return time.monotonic() > self._seen[ref][1]
