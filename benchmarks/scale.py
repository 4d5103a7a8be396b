"""The controller with many Applications: beside the real Argo CD, beside the floor, and as they multiply.

Each tool has a fresh sandbox to itself, and has synced and deleted one app before anything is measured.
"""

import asyncio
import os
import re
import statistics
from collections import defaultdict
from contextlib import contextmanager
from unittest.mock import patch

from reaction import measure_reactions
from scale_floor import Floor, tally
from scale_rig import Cost, under_argocd, under_ebbtide
from scale_workloads import Fleet, LoneApp

from support.kube import EBBTIDE

UP, DOWN = "Until Synced and Healthy", "Until gone"
CHURNING = 25  # Apps that come and go in each round.


class ControllerBench:
    """Each public method is a section."""

    def __init__(self, stack, options, judge):
        self._options, self._judge = options, judge

    def reaction(self):
        """How soon the controller acts on a change"""
        first_write, _ = measure_reactions(self._options.rounds)["signed webhook"]
        self._judge("A webhook's commit, until the first write", first_write * 1000, "ms", most=250)

    def requests(self):
        """Every request while one set's apps come and go, for each app"""
        size = self._options.apps or 100
        with self._ebbtide("requests", audit=True) as rig:
            fleet = Fleet(rig, size)
            (_, up), (_, down) = audited(rig, fleet.up), audited(rig, fleet.down)
        show_requests(up, down, size)
        self._judge("A four-object app's first sync", len(up) / size, "requests", most=15)

    def argocd(self):
        """One set's apps, beside the real Argo CD"""
        size, costs = self._options.apps or 300, {}
        for name, opening in (("Ebbtide", self._ebbtide("argocd")), ("Argo CD", self._argocd())):
            with opening as rig:
                fleet = Fleet(rig, size)
                costs[name] = {}
                for step, act in ((UP, fleet.up), (DOWN, fleet.down)):
                    costs[name][step] = show(f"{name}, {size:,} apps, {step.lower()}", act(), rig)
        for step, least in ((UP, 15), (DOWN, 6)):
            ratio = costs["Argo CD"][step].seconds / costs["Ebbtide"][step].seconds
            self._judge(f"{step}, against Argo CD", ratio, "times as fast", least=least)

    def floor(self):
        """One set's apps, beside the same writes from a bare client"""
        size = self._options.apps or 1000
        with self._ebbtide("floor", audit=True) as rig:
            fleet = Fleet(rig, size)
            steps = {UP: audited(rig, fleet.up)}
            floor = Floor(rig, fleet.names)
            steps[DOWN] = audited(rig, fleet.down)
            for step, (cost, _) in steps.items():
                show(f"{size:,} apps, {step.lower()}", cost, rig)
            show_requests(steps[UP][1], steps[DOWN][1], size)
            rig.tool.stop()
            for step, (cost, requests) in steps.items():
                rig.wait_quiet()
                writes = tally(request for request in requests if request.changes)
                least = asyncio.run(floor.repeat(writes))
                what = f"{step}, against a floor of {least:.1f} s for {writes.total():,} writes"
                self._judge(what, cost.seconds / least, "times", most=1.5)

    def redis(self):
        """One set's apps with --redis and without, in turns"""
        size, costs = self._options.apps or 1000, defaultdict(list)
        for number in range(self._options.rounds):
            for redis in (False, True) if number % 2 else (True, False):
                with self._ebbtide("redis" if redis else "plain", redis=redis) as rig:
                    what = f"{size:,} apps, {'with' if redis else 'without'} --redis"
                    fleet = Fleet(rig, size)
                    cost = fleet.up()
                    if redis:
                        late = rig.until_redis_shows(fleet.names)
                        cost = Cost(cost.seconds, cost.processor + late.processor)
                        what += f" (every tree Healthy {late.seconds:.1f} s after all was quiet)"
                    costs[redis].append(show(what, cost, rig))
        plain, written = (
            Cost(*map(statistics.median, zip(*costs[each], strict=True))) for each in (False, True)
        )
        print(f"  The controller's processor: {written.processor:.1f} s against {plain.processor:.1f} s")
        self._judge(f"{UP}, with against without", written.seconds / plain.seconds, "times", most=1.15)

    def churn(self):
        """A commit to one of a set's apps, and memory while other apps come and go"""
        with self._ebbtide("churn", audit=True) as rig:
            fleet = Fleet(rig, self._options.apps or 100)
            fleet.up()
            before = fetches(rig)
            cost, requests = audited(rig, fleet.change_one)
            show("Until every app shows the commit", cost, rig)
            self._judge("Fetches", fetches(rig) - before, "in all", most=1)
            written = [r for r in requests if r.changes and r.namespace in fleet.namespaces]
            self._judge("Writes to the apps' objects", len(written), "in all", most=1)
            memory = []
            for number in range(self._options.rounds):
                passing = Fleet(rig, CHURNING, f"churn-{number}")
                passing.up()
                passing.down()
                memory.append(round(rig.memory()))
            print(f"  MiB after each round of making and deleting {CHURNING} more apps: {memory}")

    def crowd(self):
        """10,000 apps against a tenth as many, and one app among them against one alone"""
        options, size = self._options, self._options.apps or 10_000
        # The control plane shares the cores, and spends less of them if it collects garbage less often.
        with patch.dict(os.environ, GOGC="400"):
            with self._ebbtide("tenth") as rig:
                tenth = show(
                    f"{size // 10:,} apps", Fleet(rig, size // 10, "fleet", options.namespaces).up(), rig
                )
            with self._ebbtide("crowd") as rig:
                fleet = Fleet(rig, size, "fleet", options.namespaces)
                alone = self._lone_app(rig, fleet, "alone")
                whole = show(f"{size:,} apps", fleet.up(), rig)
                what = f"Processor time, {size:,} apps against {size // 10:,}"
                self._judge(what, whole.processor / tenth.processor, "times", most=12)
                self._idle(rig)
                for step, seconds in self._lone_app(rig, fleet, f"among {size:,}").items():
                    self._judge(f"{step}, among them against alone", seconds / alone[step], "times", most=2)
                self._judge("Peak memory", rig.memory("VmHWM"), "MiB", most=600)
                if options.down:
                    show(DOWN, fleet.down(), rig)

    def _idle(self, rig):
        if self._options.idle:
            cost = rig.idle(self._options.idle)
            what = f"Processor over {cost.seconds:.0f} idle seconds"
            self._judge(what, 100 * cost.processor / cost.seconds, "% of a core", most=5)

    def _lone_app(self, rig, fleet, where):
        """The median seconds of each step. The app shares a namespace with the fleet."""
        seconds = {"Pruning one object": [], "Dropping one app": []}
        for _ in range(self._options.rounds):
            app = LoneApp(rig, fleet.namespaces[0])
            for times, act in zip(seconds.values(), (app.prune, app.drop), strict=True):
                times.append(act().seconds)
        for step, times in seconds.items():
            print(f"  {step}, {where}: {', '.join(f'{1000 * each:.0f}' for each in times)} ms")
        return {step: statistics.median(times) for step, times in seconds.items()}

    def _ebbtide(self, name, audit=False, redis=False):
        if folder := self._options.profile:
            folder.mkdir(parents=True, exist_ok=True)
        return warmed(under_ebbtide(self._options.limit, folder and folder / f"{name}.prof", audit, redis))

    def _argocd(self):
        return warmed(under_argocd(self._options.limit))


@contextmanager
def warmed(opening):
    with opening as rig:
        LoneApp(rig, "default").drop()
        yield rig


def audited(rig, act):
    """Its cost, and the controller's requests, less those for the controller's own Leases."""
    mark, cost = rig.kube.mark(), act()
    return cost, [r for r in rig.kube.requests(mark, agent=EBBTIDE) if not r.name.startswith("ebbtide-")]


def fetches(rig):
    counts = re.findall(r'argocd_git_request_total\{.*"fetch".*\} (\d+)', rig.tool.http("/metrics")[1])
    assert counts, "the metrics show no fetch"
    return sum(map(int, counts))


def show(what, cost, rig):
    peak = rig.memory("VmHWM")
    print(f"  {what}: {cost.seconds:.1f} s; processor {cost.processor:.1f} s; peak memory {peak:.0f} MiB")
    return cost


def show_requests(up, down, size):
    print(f"  {'Requests for each app':<44}{'Up':>7}{'Down':>7}")
    common = dict(tally([*up, *down]).most_common(25))
    rows = defaultdict(lambda: [0, 0])
    for column, requests in enumerate((up, down)):
        for (verb, what), number in tally(requests).items():
            rows[f"{verb} {what if what and (verb, what) in common else '(others)'}"][column] += number
    for name, counts in [*sorted(rows.items()), ("all", (len(up), len(down)))]:
        print(f"    {name:<42}" + "".join(f"{each / size:7.2f}" for each in counts))
