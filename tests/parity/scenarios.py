"""Tests that are one function of an app, played under both tools.

@agreed(["a"])
def test_something(app):
    app.sync([config_map("", "a")])
    return app.names("ConfigMap")
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from parity.app import App
from support.waiting import unique

_AT_ONCE = 5
_ANYTHING = object()


def agreed(expected=_ANYTHING):
    def judge(results):
        result = results.agreed()
        assert expected in (_ANYTHING, result), result

    return partial(_as_test, judge)


def differs(name, *, argo, ebbtide):
    return partial(_as_test, lambda results: results.differ(name, argo=argo, ebbtide=ebbtide))


def _as_test(judge, scenario):
    def test(played, request):
        judge(played[request.node.nodeid].result())

    def parametrised(played, request, case):
        test(played, request)

    chosen = parametrised if scenario.__code__.co_argcount > 1 else test
    chosen.scenario = scenario
    return chosen


@contextmanager
def playing(twins, git, items):
    """A future for each of the tests that is a scenario. One that takes a parameter calls it `case`."""

    def play(item):
        name, arguments = unique("a"), item.callspec.params if hasattr(item, "callspec") else {}

        def on(side):
            app = App(side, git.repository(unique(name)), name, is_argo=side is twins.argo)
            try:
                return item.function.scenario(app, **arguments)
            except Exception as error:
                error.add_note(f"Under {'Argo CD' if app.is_argo else 'Ebbtide'}: {side.get(name)}")
                raise

        return twins.both(on)

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield {item.nodeid: pool.submit(play, item) for item in items if hasattr(item.function, "scenario")}
    finally:
        pool.shutdown(cancel_futures=True)
