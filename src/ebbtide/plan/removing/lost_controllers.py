"""The controllers that objects which stay would lose. The outcome is compared with the present."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import number, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.attribution import Attribution, Attributions, Finalizing
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import account_of, program_in
from ebbtide.needs.rbac import Rights
from ebbtide.plan.state import PlanningState


class Lost(NamedTuple):
    ref: Ref  # What goes: a controller, or what gives it its rights.
    role: str  # Completes "it ...".
    stranded: Ref
    sure: bool


def lost_controllers(
    state: PlanningState, going: Mapping[Ref, object], staying: Sequence[Ref]
) -> Iterator[Lost]:
    if not staying or not any(ref.kind in kinds.WORKLOADS or ref.kind in kinds.RBAC for ref in going):
        return
    outcome = state.index_without(going)
    judged: dict[tuple[int, ...], list[Lost]] = {}
    for ref in staying:
        for found in state.now.memoised(Attributions).of(ref):
            # The object keeps its marks, which an update of it would not show.
            able = outcome.memoised(Attributions).able(ref, found.marks)
            # Objects that are alike share these lists, so each is judged once.
            if (key := (id(found.likely), found.sure, *(id(each) for each in able if each))) not in judged:
                remaining = {workload: each for table in able for workload, each in table.items()}
                judged[key] = list(_Outcome(state.now, outcome, remaining).losses(ref, found, going))
            yield from (each._replace(stranded=ref) for each in judged[key])


class _Outcome:
    """`remaining` are those who could still clear one finalizer."""

    def __init__(self, now: ObjectIndex, outcome: ObjectIndex, remaining: dict[Ref, Finalizing]) -> None:
        self._now, self._outcome, self._remaining = now, outcome, remaining

    def losses(self, ref: Ref, found: Attribution, going: Mapping[Ref, object]) -> Iterator[Lost]:
        for controller in found.likely:
            workload = controller.workload
            left = self._remaining.get(workload)
            if (left and (left.watches or not controller.watches)) or self._has_stand_in(controller):
                continue
            # A new workload with other images may be its successor, or may just share its role.
            sure = found.sure and not any(each.named or not controller.named for each in self._newcomers)
            if workload in going:
                role = (
                    "is the last controller that could finalize them" if sure else "may be their controller"
                )
                yield Lost(workload, f"{role} ({controller.because})", ref, sure)
            elif lost := next((each for each in self._rights_of(workload) if each in going), None):
                yield Lost(lost, f"is what lets {workload} finalize them ({controller.because})", ref, sure)

    def _has_stand_in(self, lost: Finalizing) -> bool:
        """Whether the same program goes on running, under a new name or as a copy that is as likely."""
        images, arguments = _program(self._now, lost.workload)
        return images in self._new_images or self._copies.get((images, arguments), lost.rank - 1) >= lost.rank

    def _rights_of(self, workload: Ref) -> list[Ref]:
        return self._now.memoised(Rights).sources_of(account_of(workload, self._now.templates[workload]))

    @cached_property
    def _running(self) -> list[Finalizing]:
        objects = self._outcome.objects
        return [each for ref, each in self._remaining.items() if number(objects[ref], "spec.replicas", 1)]

    @cached_property
    def _newcomers(self) -> list[Finalizing]:
        return [each for each in self._running if each.workload not in self._now.objects]

    @cached_property
    def _new_images(self) -> set[tuple[str, ...]]:
        return {_program(self._outcome, each.workload)[0] for each in self._newcomers}

    @cached_property
    def _copies(self) -> dict[tuple[tuple[str, ...], ...], int]:
        """The best rank that each program has."""
        by_rank = sorted(self._running, key=lambda each: each.rank)
        return {_program(self._outcome, each.workload): each.rank for each in by_rank}


def _program(index: ObjectIndex, workload: Ref) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What a workload runs: its images in whatever version, and their commands and arguments."""
    template = index.templates[workload]
    arguments = (*texts(template, "spec.containers.command"), *texts(template, "spec.containers.args"))
    return tuple(map(program_in, texts(template, "spec.containers.image"))), arguments
