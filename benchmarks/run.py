"""Runs the benchmarks, and prints each figure beside its target.

python benchmarks/run.py [OPTION ...] [SECTION ...]
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from protect import ProtectBench
from protect_tools import ProtectedToolsBench
from scale import ControllerBench
from speed import CommandBench
from targets import Targets

from ebbtide.cli.startup import collect_rarely

SECTIONS = {
    bench: [name for name in vars(bench) if not name.startswith("_")]
    for bench in (CommandBench, ControllerBench, ProtectBench, ProtectedToolsBench)
}


def options():
    known = [name for names in SECTIONS.values() for name in names]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(known)}; default: all")
    add("--rounds", type=int, default=3, help="for a median; default: 3, and Helm takes a third as many")
    add(
        "--apps",
        type=int,
        help="default: 300 for argocd, 1000 floor and redis, 100 requests and churn, 10000 crowd",
    )
    add("--limit", type=float, default=1800, help="seconds for apps to come or go; default: 1800")
    add("--idle", type=float, default=180, help="seconds that the crowd is left idle; default: 180")
    add("--namespaces", type=int, default=10, help="over which the crowd is spread; default: 10")
    add("--down", action="store_true", help="delete the crowd too")
    add("--profile", type=Path, metavar="FOLDER", help="run each controller under cProfile, which slows it")
    chosen = parser.parse_args()
    if chosen.rounds < 1 or not set(chosen.sections) <= set(known):
        parser.error(f"give at least one round, and sections out of {', '.join(known)}")
    chosen.sections = chosen.sections or known
    return chosen


def main():
    chosen, targets = options(), Targets()
    sys.stdout.reconfigure(line_buffering=True)
    collect_rarely()  # As the command does.
    for kind, names in SECTIONS.items():
        with ExitStack() as stack:
            bench = kind(stack, chosen, targets.judge)
            for name in (name for name in names if name in chosen.sections):
                section = getattr(bench, name)
                print(f"\n{name}: {section.__doc__}")
                try:
                    section()
                except TimeoutError as error:
                    targets.miss(f"{name} was cut short: {error}")
    print(f"\nTargets missed: {targets.missed}" if targets.missed else "\nEvery target holds.")


if __name__ == "__main__":
    main()
