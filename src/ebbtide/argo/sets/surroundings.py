"""What generators may read."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.scripts import Scripts
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.argo.settings import Settings
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref
from ebbtide.sources.remote import Context, Repositories


@dataclass(frozen=True, repr=False)
class Surroundings:
    namespace: str  # The controller's.
    secrets: Sequence[Obj]  # Argo CD's cluster and repository Secrets.
    settings: Settings
    projects: Mapping[str, Obj]  # By name.
    config: Callable[[str], Mapping[str, str]]  # A ConfigMap's data by name; empty if it is absent.
    read: Callable[[Ref], Awaitable[Obj | None]]  # Any Secret or ConfigMap.
    repositories: Repositories
    scripts: Scripts
    # Local folders that stand in for repositories, by normalised URL.
    checkouts: Mapping[str, Path] = field(default_factory=dict)
    # `max_age` and rate limits are remembered only by a caller that passes the same one each time.
    answers: Answers = field(default_factory=Answers)
    # The controller's sets are its administrators'. A command may be given anyone's file.
    is_controller: bool = False
    # The git generators note each repository, revision and commit that they read, and how they reached it.
    commits: dict[tuple[str, str, str], Context] = field(default_factory=dict)

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.config(PARAMETERS))
