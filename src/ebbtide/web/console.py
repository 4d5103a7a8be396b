"""All that the pages of one `ebbtide ui` share."""

import asyncio
import secrets
from collections import defaultdict
from dataclasses import dataclass, field

from ebbtide.explain.why import Connection
from ebbtide.kube import Client
from ebbtide.model.censor import Censor
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.tasks import cancel_all
from ebbtide.web.applications import ApplicationPage
from ebbtide.web.apps import AppPage
from ebbtide.web.attempts import Attempts
from ebbtide.web.controllers import Controllers
from ebbtide.web.picture import Subject
from ebbtide.web.proposals import Proposal
from ebbtide.web.sets import SetPage
from ebbtide.web.source import Source

_MOST_IDLE = 16  # Plans that are kept though they are not running. Each holds a snapshot.


@dataclass
class Console:
    client: Client
    connection: Connection = field(default_factory=Connection)
    namespace: str = ""
    source: Source | None = None
    read_only: bool = False
    allow_local: bool = False
    repo_server: RepoServerAddress | None = None
    proposals: dict[str, Proposal] = field(default_factory=dict)
    censors: dict[Subject, Censor] = field(default_factory=lambda: defaultdict(Censor))
    guide: Obj | None = None  # What the demo is saying.
    onward: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.move_to(self.client)

    def move_to(self, client: Client) -> None:
        """Forget what was known of the last cluster."""
        self.client, self.controllers, self.attempts = client, Controllers(client), Attempts(client)
        self.proposals.clear()

    def page(self, subject: Subject) -> AppPage | ApplicationPage | SetPage:
        censor = self.censors[subject]
        if subject.type == "app":
            return AppPage(self.client, subject, censor, self.source, self.attempts)
        if subject.type == "set":
            return SetPage(self.client, subject, censor, self.allow_local, self.repo_server)
        return ApplicationPage(self.client, subject, censor, self.allow_local, self.repo_server)

    async def propose(self, subject: Subject, action: str, prune: bool | None = None) -> Proposal:
        """Unless this plan says otherwise, only the app that was given with `--prune` is pruned."""
        if prune is None:
            prune = bool(self.source and self.source.subject == subject and self.source.request.prune)
        proposal = await self.page(subject).propose(action, prune)
        proposal.prune = prune
        idle = [name for name, each in self.proposals.items() if each.phase != "running"]
        for name in idle[:-_MOST_IDLE]:
            del self.proposals[name]
        self.proposals[proposal.id] = proposal
        return proposal

    def proposal(self, name: str) -> Proposal:
        if name not in self.proposals:
            raise EbbtideError("this plan is no longer kept; make it again")
        return self.proposals[name]

    def start(self, proposal: Proposal) -> asyncio.Task[None]:
        task = proposal.start()
        for other in self.proposals.values():
            if other.subject == proposal.subject:
                other.outdate()
        return task

    def running(self, subject: Subject) -> Proposal | None:
        return next(
            (p for p in self.proposals.values() if p.subject == subject and p.phase == "running"), None
        )

    async def tell(self, words: str, place: str, button: str = "", action: str = "") -> None:
        """Show a caption, and take the page to a place, or to a new plan of that action for it.

        With a button, return once that has been pressed.
        """
        self.guide = {
            "id": secrets.token_hex(8),
            "words": words,
            "place": place,
            "button": button,
            "action": action,
        }
        self.onward.clear()
        if button:
            await self.onward.wait()

    async def stop(self) -> None:
        tasks = [each.task for each in self.proposals.values() if each.task]
        await cancel_all(tasks)
