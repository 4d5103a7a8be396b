"""A plan that has been shown, and what becomes of it once someone says yes."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence

from ebbtide.engine.approval import PlanChanged
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.model.censor import Censor
from ebbtide.model.errors import EbbtideError
from ebbtide.model.plan import Plan
from ebbtide.web.picture import Picture, Remark, Subject, View, remarks
from ebbtide.web.plans import Progress, picture_of, remarks_on

log = logging.getLogger("ebbtide")


class Proposal:
    """A plan shown in the page. It runs at most once, and goes on whether or not a page is watching."""

    def __init__(
        self, subject: Subject, action: str, plans: Sequence[ExecutablePlan], censor: Censor
    ) -> None:
        self.id, self.subject, self.action, self.censor = secrets.token_hex(8), subject, action, censor
        self._show(plans)
        self.phase = "proposed"  # Then "outdated", or "running" and "succeeded", "failed" or "stopped".
        self.prune = False
        self.has_work = True  # False for a sync that would change nothing.
        self.news: list[Remark] = []  # What the operation is waiting for, or why it failed.
        self.stoppable = False
        self.task: asyncio.Task[None] | None = None
        self.draw: Callable[[], Picture] = lambda: picture_of(
            self.progress.steps.values(), self.progress.marks
        )
        self.work: Callable[[], Awaitable[None]]
        self.version = 0
        for plan in plans:
            censor.learn_from(plan.context.censor)

    def _show(self, plans: Sequence[Plan]) -> None:
        self.progress = Progress(step for plan in plans for step in plan.steps)
        self.deletions = {ref for plan in plans for ref in plan.deletions}
        self.remarks = [remark for plan in plans for remark in remarks_on(plan)]
        unchanged = sum(plan.unchanged for plan in plans)
        self.facts = {"Unchanged": str(unchanged)} if unchanged else {}

    @property
    def refused(self) -> bool:
        return any(remark.level == "refused" for remark in self.remarks)

    def view(self) -> View:
        said = list(dict.fromkeys((*self.news, *self.remarks)))
        return View(subject=self.subject, picture=self.draw(), facts=self.facts, remarks=said)

    def start(self) -> asyncio.Task[None]:
        if self.refused or not self.has_work:
            raise EbbtideError("this plan was refused" if self.refused else "this plan has nothing to do")
        if self.phase != "proposed":
            raise EbbtideError("this plan is out of date, or has already been run; plan again")
        self._enter("running")
        self.task = asyncio.create_task(self._perform())
        return self.task

    def outdate(self) -> None:
        if self.phase == "proposed":
            self._enter("outdated")

    async def _perform(self) -> None:
        try:
            await self.work()
        except asyncio.CancelledError:
            self._enter("stopped", f"stopped; another {self.action} carries on from here")
            raise
        except PlanChanged as change:
            self._show([change.plan])
            self._enter("failed", str(change), "this is the new plan, which has not been run")
        except EbbtideError as error:
            self._enter("failed", *str(error).splitlines())
        except Exception as error:
            log.exception("the %s of %s failed", self.action, self.subject)
            self._enter("failed", f"internal error: {type(error).__name__}; see the terminal")
        else:
            self._enter("succeeded")

    def _enter(self, phase: str, *errors: str) -> None:
        self.phase, self.news = phase, remarks("error", errors)
        self.version += 1
