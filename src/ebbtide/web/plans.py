"""A plan as a picture, at any point of its progress. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ebbtide.model.events import Event, Failed, Finished, Planned, Skipped, Started, Waiting
from ebbtide.model.plan import Action, Plan, Step
from ebbtide.web.picture import Node, Picture, Remark, remarks

_DOWN = (Action.DELETE, Action.AWAIT_GONE, Action.STOP)
_HELD_UP = ("failed", "stuck", "held", "waiting")
_LOUDEST_FIRST = (*_HELD_UP, "running", "skipped")


class Mark(NamedTuple):
    """How far one step has come."""

    state: str
    message: str = ""


DONE, RUNNING = Mark("done"), Mark("running")


class Progress:
    """Every step that an operation's plans have had, and how each stands."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = {step.id: step for step in steps}
        self.marks: dict[str, Mark] = {}

    def hear(self, event: Event) -> None:
        match event:
            case Planned(plan):
                due = {step.id: step for step in plan.steps}
                # What a later plan leaves out has happened by itself.
                self.marks |= dict.fromkeys(self.steps.keys() - due.keys() - self.marks.keys(), DONE)
                self.steps |= {name: step for name, step in due.items() if name not in self.steps}
            case Started(step):
                self.marks[step.id] = RUNNING
            case Waiting(Step() as step, reason):
                self.marks[step.id] = Mark("waiting", reason)
            case Finished(step, _):
                self.marks[step.id] = DONE
            case Failed(step, reason):
                self.marks[step.id] = Mark("failed", reason)
            case Skipped(step, reason):
                self.marks[step.id] = Mark("skipped", reason)


def picture_of(steps: Iterable[Step], marks: Mapping[str, Mark]) -> Picture:
    """One node for an object on its way up, and one on its way down. Descendants are parts of their root."""
    by_id = {step.id: step for step in steps}
    own = {name: _node_id(step) for name, step in by_id.items()}
    by_uid = {step.uid: step for step in by_id.values() if step.action is Action.DELETE}
    root = {name: own[_root(step, by_uid).id] for name, step in by_id.items()}
    families: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for name, step in by_id.items():
        families[root[name]][own[name]].append(step)

    picture = Picture()
    for name, members in families.items():
        node = picture.add(_node(name, members.pop(name), marks))
        node.parts = [_node(part, its_steps, marks) for part, its_steps in members.items()]
        if held := next((part for part in node.parts if part.state in _HELD_UP), None):
            node.state, node.message = held.state, f"{held.kind}/{held.name}: {held.message}"
    for step in sorted(by_id.values(), key=lambda step: not step.action.writes):
        for wait in step.after:
            first, then = root.get(wait.step, ""), root[step.id]
            # A claim is made before its Pod and bound after it. Drawn both ways, that would be a circle.
            if step.action.writes or (then, first) not in picture.reasons:
                picture.order(first, then, wait.reason)
    return picture


def remarks_on(plan: Plan) -> list[Remark]:
    kept = (note for note in plan.kept if note not in plan.withheld)
    return [
        *remarks("refused", plan.refusals),
        *remarks("data", (f"{ref} ({where})" for ref, where in plan.data_loss)),
        *remarks("confirm", (f"{ref} ({why})" for ref, why in plan.to_confirm)),
        *remarks("warning", (*plan.warnings, *plan.closing_warnings)),
        *remarks("swept", (f"{ref} ({why})" for ref, why in plan.swept)),
        *remarks("kept", (f"{ref} ({why})" for ref, why in kept)),
        *remarks("note", plan.notes),
    ]


def _node_id(step: Step) -> str:
    if step.ref is None or step.action is Action.SETTLE:
        return step.id
    return f"{'down' if step.action in _DOWN else 'up'} {step.ref.key}"


def _root(step: Step, by_uid: Mapping[str, Step]) -> Step:
    line = [step]
    for each in line:  # Owner references can form a loop.
        line += [by_uid[uid] for _, uid in each.work.owners[:1] if uid in by_uid and by_uid[uid] not in line]
    return step if line[-1].work.owners and line[-1].work.owners[0][1] in by_uid else line[-1]


def _node(name: str, steps: Sequence[Step], marks: Mapping[str, Mark]) -> Node:
    main = next((step for step in steps if step.action.writes), steps[0])
    verb = main.verb or main.action.value
    found = [marks[step.id] for step in steps if step.id in marks]
    loud = [mark for state in _LOUDEST_FIRST for mark in found if mark.state == state]
    if loud:
        state, message = loud[0]
    elif len(found) == len(steps):
        state, message = "gone" if main.action in (Action.DELETE, Action.AWAIT_GONE) else "done", ""
    elif refusal := next(filter(None, (step.refusal for step in steps)), ""):
        state, message = "failed", f"will fail: {refusal}"
    else:
        state, message = "running" if found else verb, main.why
    if main.ref is None:
        return Node(name, main.why, "done" if state == "done" else "barrier")
    node = Node.of(main.ref, state, message)
    node.id, node.verb, node.diff = name, verb, tuple(each for step in steps for each in step.diff)
    return node
