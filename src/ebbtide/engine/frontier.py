"""Which steps of a plan are due."""

from collections import defaultdict
from collections.abc import Iterable

from ebbtide.model.grouping import reachable
from ebbtide.model.plan import Action, Step


class Frontier:
    """One plan's graph, and how much each of its steps still waits for."""

    def __init__(self, steps: Iterable[Step], done: set[str]) -> None:
        self.steps = {step.id: step for step in steps}
        self._followers: dict[str, list[str]] = defaultdict(list)
        self._unmet = dict.fromkeys(self.steps, 0)
        for step in self.steps.values():
            for wait in step.after:
                self._followers[wait.step].append(step.id)
                self._unmet[step.id] += wait.step not in done

    def due(self) -> list[Step]:
        return [self.steps[name] for name, unmet in self._unmet.items() if not unmet]

    def freed_by(self, name: str) -> list[Step]:
        for follower in self._followers.get(name, ()):
            self._unmet[follower] -= 1
        return [self.steps[each] for each in self._followers.get(name, ()) if not self._unmet[each]]

    def after(self, name: str) -> list[Step]:
        """All that depends on a step, however indirectly."""
        found = reachable([name], lambda each: self._followers.get(each, ()))
        return [self.steps[each] for each in found[1:]]

    def due_given(self, done: set[str]) -> set[str]:
        """The steps that wait for nothing beyond these."""
        passed, found = set(done), set[str]()
        for step in self.steps.values():
            if all(wait.step in passed for wait in step.after):
                (passed if step.action is Action.BARRIER else found).add(step.id)
        return found
