"""Ebbtide beside kubectl, Helm and the floor on one sandbox, and against its other targets for speed.

Each time is that of a whole command, from its start to its exit, unless its line says otherwise.
"""

import gc
import os
import statistics
import sys
import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from speed_rig import CHANGED, DELETE, FIRST, FLOOR, SAME, STEPS, median, open_rig, run
from speed_workloads import chain, services, write_chart

import ebbtide
from support.command import COMMAND

INSTALLS = Path(__file__).parents[2] / "shared" / "installs"
OBJECTS, MANY, FEW, WAVES = 1_000, 10_000, 20, 20
TIMES_AS_FAST = {FIRST: 1.5, SAME: 3, CHANGED: 3, DELETE: 1}


class CommandBench:
    """Each public method is a section."""

    def __init__(self, stack, options, judge):
        self._stack, self._rounds, self._judge = stack, options.rounds, judge
        self._scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ebbtide-bench-")))
        self._warm = set()  # The tools that have filled their caches.
        stack.enter_context(patch.dict(os.environ))
        # An installed package has its bytecode. It, and the caches of kubectl and Helm, are kept here.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in (
            "PYTHONPYCACHEPREFIX",
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
        ):
            os.environ[name] = str(self._scratch / name.lower())

    def start(self):
        """Starting up"""
        commands = {"ebbtide --help": [*COMMAND, "--help"], "python -c pass": [sys.executable, "-c", "pass"]}
        rounds = [[run(*command) for command in commands.values()] for _ in range(1 + 5 * self._rounds)]
        ours, bare = (median(costs) for costs in zip(*rounds[1:], strict=True))
        print(f"  Python alone starts in {bare.seconds * 1000:.0f} ms")
        self._judge("ebbtide --help", ours.seconds * 1000, "ms", most=100)

    def planning(self):
        """Planning with no cluster, in this process"""
        file = write_chart(self._scratch / "planned", services(MANY))
        parsing, planning = self._plan([file], MANY)
        print(f"  Parsing {MANY:,} objects takes {parsing:.2f} s")
        self._judge(f"Planning {MANY:,} objects", planning, "s", most=2)
        if files := sorted(INSTALLS.glob("*.yaml")):
            took = sum(self._plan(files, len(files)))
            self._judge(f"Parsing and planning {len(files)} installs as one graph", took, "s", most=3)
        else:
            print("  Skipped: the real installs are not at ../shared/installs")

    def kubectl(self):
        """1,000 objects, not waiting for health"""
        costs = self._beside_kubectl
        for step, least in TIMES_AS_FAST.items():
            ratio = costs["kubectl"][step].seconds / costs["Ebbtide"][step].seconds
            self._judge(f"{step}, against kubectl", ratio, "times as fast", least=least)
        self._judge("Peak memory", max(cost.mebibytes for cost in costs["Ebbtide"].values()), "MiB", most=150)

    def helm(self):
        """1,000 objects, waiting for health"""
        costs = self._compare(["Ebbtide, waiting", "Helm"], services(OBJECTS), max(self._rounds // 3, 1))
        for step in STEPS:
            ratio = costs["Helm"][step].seconds / costs["Ebbtide, waiting"][step].seconds
            self._judge(f"{step}, against Helm", ratio, "times as fast", least=1 if step == DELETE else 2)

    def waves(self):
        """A chain of 20 waves, and the same objects in one wave"""
        apps = {"20 waves": chain(WAVES, ordered=True), "one wave": chain(WAVES, ordered=False)}
        entries = {name: ("Ebbtide, waiting", self._rig.app(manifests)) for name, manifests in apps.items()}
        costs = self._in_turn(entries, self._rounds, (FIRST, DELETE))
        for step in (FIRST, DELETE):
            added = costs["20 waves"][step].seconds - costs["one wave"][step].seconds
            self._judge(f"{step}, added by each wave", added / WAVES * 1000, "ms", most=50)

    def scale(self):
        """10,000 objects against 1,000, and an app of 20 before and while those are in another namespace"""
        few, small, crowded = self._beside_kubectl["Ebbtide"], self._rig.app(services(FEW)), {}

        def small_app(name):
            return self._in_turn({name: ("Ebbtide", small)}, self._rounds)[name]

        alone = small_app("20, alone")
        many = self._rig.life(
            "Ebbtide",
            self._rig.app(services(MANY)),
            before_deleting=lambda: crowded.update(small_app("20, in a crowd")),
        )
        show({f"{MANY:,} objects": many}, 1)
        for step in STEPS:
            ratio = many[step].seconds / few[step].seconds
            self._judge(f"{step}, {MANY:,} against {OBJECTS:,}", ratio, "times", most=12)
        for step in STEPS:
            ratio = crowded[step].seconds / alone[step].seconds
            self._judge(f"{step}, in a crowd against alone", ratio, "times", most=1.25)

    @cached_property
    def _rig(self):
        return self._stack.enter_context(open_rig(self._scratch))

    @cached_property
    def _beside_kubectl(self):
        return self._compare(["Ebbtide", "kubectl", FLOOR], services(OBJECTS), self._rounds)

    def _compare(self, tools, manifests, rounds):
        app = self._rig.app(manifests)
        return self._in_turn({tool: (tool, app) for tool in tools}, rounds)

    def _in_turn(self, entries, rounds, steps=STEPS):
        """By name and step, the median cost of each tool with its app. Prints them too."""
        for tool in {tool for tool, _ in entries.values()} - self._warm:
            self._rig.life(tool, self._rig.app(services(5)), (FIRST, DELETE))
            self._warm.add(tool)
        lives = defaultdict(list)
        for _ in range(rounds):
            for name, (tool, app) in entries.items():
                lives[name].append(self._rig.life(tool, app, steps))
        costs = {name: {step: median(life[step] for life in lives[name]) for step in steps} for name in lives}
        show(costs, rounds)
        return costs

    def _plan(self, files, fewest_steps):
        """Seconds to parse each file as an app, and seconds to plan them all."""
        parsing, planning = [], []
        for _ in range(self._rounds):
            gc.collect()
            began = time.monotonic()
            apps = [ebbtide.load(file.stem, file, namespace=file.stem) for file in files]
            parsed = time.monotonic()
            steps = len(ebbtide.plan_offline(*map(ebbtide.Sync, apps)).steps)
            planning.append(time.monotonic() - parsed)
            parsing.append(parsed - began)
            assert steps >= fewest_steps
            del apps
        return statistics.median(parsing), statistics.median(planning)


def show(costs, rounds):
    heading = f"Median of {rounds}" if rounds > 1 else "One run"
    print(f"  {heading:<38}   Time   Own CPU  Server CPU   Memory  Requests  Writes")
    for step in STEPS:
        for name, cost in ((name, each[step]) for name, each in costs.items() if step in each):
            memory = f"{cost.mebibytes:.0f} MiB" if cost.mebibytes else ""
            print(
                f"  {step:<20}{name:<17}{cost.seconds:6.2f} s{cost.processor:8.2f} s{cost.server:10.2f} s"
                f"{memory:>9}{cost.requests:10,.0f}{cost.writes:8,.0f}"
            )
