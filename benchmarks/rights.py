"""Processor time where many objects need the same many others, at 1,000 objects and at ten times as many.

    python benchmarks/rights.py

Each time is that of a whole command, and the least of three.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from targets import Targets

from support.command import COMMAND
from support.crowds import one_account, tenants
from support.planning import finalized

SHAPES = {
    "an operator for each tenant": lambda objects: tenants(objects // 5),
    "the same, with finalizers": lambda objects: tenants(objects // 5, finalized),
    "one account with many bindings": lambda objects: one_account(objects // 3),
}
COMMANDS = {
    "lint": ["lint"],
    "plan": ["plan", "app", "--offline"],
    "plan --delete": ["plan", "app", "--offline", "--delete"],
}


def processor_seconds(arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr  # Lint exits 1 on findings.
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    targets = Targets()
    with TemporaryDirectory() as folder:
        sources = {count: Path(folder, f"{count}.yaml") for count in (1000, 10_000)}
        for shape, build in SHAPES.items():
            print(shape)
            for count, source in sources.items():
                source.write_text("".join(f"---\n{json.dumps(each)}\n" for each in build(count)))
            for name, command in COMMANDS.items():
                few, many = (
                    min(processor_seconds([*command, "-f", each]) for _ in range(3))
                    for each in sources.values()
                )
                targets.judge(f"{name}, 1,000 objects", few, "s", most=2)
                targets.judge(f"{name}, 10,000 objects", many / few, "times that", most=12)


if __name__ == "__main__":
    main()
