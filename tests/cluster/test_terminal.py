"""The question before a deletion, and live progress, under a pseudo-terminal."""

from support.kube import EBBTIDE
from support.objects import config_map
from support.trial import HOLD, named

CTRL_C, CTRL_D = "\x03", "\x04"
ERASE, WRAP_OFF, WRAP_ON = "\x1b[J", "\x1b[?7l", "\x1b[?7h"


def test_nothing_is_deleted_until_the_answer_is_yes(kube, trial, at_terminal):
    staying, leaving = config_map(trial.name, "staying"), config_map(trial.name, "leaving")
    at_terminal("sync", trial.source([staying, leaving]), "--prune").finish()
    prune = ("sync", trial.source([staying]), "--prune")

    def answer(command, keys, code):
        terminal = at_terminal(*command)
        terminal.expect("[y/N]")
        assert named(leaving) in terminal.screen
        terminal.type(keys)
        terminal.finish(code)

    mark = kube.mark()
    for command, keys in ((prune, "n\n"), (["delete"], "\n"), (["delete"], CTRL_C), (["delete"], CTRL_D)):
        answer(command, keys, code=1)
    assert kube.writes(mark, agent=EBBTIDE) == []
    answer(["delete"], "y\n", code=0)
    trial.assert_gone([staying, leaving])


def test_live_progress_says_what_it_waits_for_and_ctrl_c_leaves_the_terminal_clean(kube, trial, at_terminal):
    gate = trial.gate()
    trial.sync([gate])
    terminal = at_terminal("delete", "--yes")
    terminal.expect("  waiting ")
    terminal.expect(ERASE)
    terminal.type(CTRL_C)
    terminal.finish(code=1)
    live, _, last = terminal.screen.partition("  waiting ")[2].rpartition(ERASE)
    assert named(gate) in live and HOLD in live
    assert "interrupted" in last and "  waiting " not in last
    assert terminal.screen.rindex(WRAP_ON) > terminal.screen.rindex(WRAP_OFF)
    assert not kube.exists(*trial.lease)
