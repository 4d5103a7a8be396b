"""Answers from the cache, each kept until something that it rests on changes."""

import time
from collections.abc import Callable, Hashable, Sequence

from ebbtide.kube import Entry
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.refs import Ref
from ebbtide.model.rules import Rule
from ebbtide.plan.holding.holds import Hold, Question
from ebbtide.protect.search import RecentIndexes, Search
from ebbtide.protect.store import Store

# In seconds. An answer cannot know all that could come to matter, such as an object that was not sampled.
_YES_LASTS, _NO_LASTS = 1.0, 30.0
_GOING_FOR = 5.0  # Seconds for which a deletion that was let through is taken to be under way.


class Judge:
    """`on_doubt` is told of each object whose kept answer was a hold, and may now be another."""

    def __init__(
        self, store: Store, shipped: Sequence[Rule], declared: Sequence[Rule], on_doubt: Callable[[Ref], None]
    ) -> None:
        self._store, self._shipped, self._declared, self._on_doubt = store, shipped, declared, on_doubt
        self._kept: dict[Question, tuple[Hold | None, float]] = {}  # With the time until which each holds.
        self._resting: MultiIndex[Question] = MultiIndex()  # By object and by index key.
        self._recent = RecentIndexes()
        self._going: dict[Ref, float] = {}

    def hold_on(self, question: Question) -> Hold | None:
        now = time.monotonic()
        if (kept := self._kept.get(question)) and now < kept[1]:
            return kept[0]
        if self._store.get(question.ref) is None:
            return None
        self._going = {ref: until for ref, until in self._going.items() if now < until}
        answer = Search(self._store, self._shipped, self._declared, self._going, self._recent).answer(
            question
        )
        if answer.refs:
            self._kept[question] = answer.hold, now + (_NO_LASTS if answer.hold else _YES_LASTS)
            self._resting.put(question, (*answer.refs, *answer.keys))
        return answer.hold

    def let_through(self, question: Question) -> None:
        """Of two copies of a controller that are deleted at once, the second must not count on the first."""
        if question in self._kept:
            self._going[question.ref] = time.monotonic() + _GOING_FOR
            self._forget(question.ref)

    def changed(self, old: Entry | None, new: Entry | None) -> None:
        entry = new or old
        if entry and self._kept and not (old and new and old.body == new.body):
            for key in (entry.ref, *(set(new.keys).difference(old.keys if old else ()) if new else ())):
                self._forget(key)

    def sweep(self) -> None:
        now = time.monotonic()
        for question in [each for each, (_, until) in self._kept.items() if until <= now]:
            self._drop(question)

    def _forget(self, key: Hashable) -> None:
        for question in list(self._resting[key]):
            self._drop(question)

    def _drop(self, question: Question) -> None:
        hold, _ = self._kept.pop(question)
        self._resting.put(question)
        if hold:
            self._on_doubt(question.ref)
