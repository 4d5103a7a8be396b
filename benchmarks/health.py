"""How Ebbtide judges the objects that Argo CD tests its health checks on.

    python benchmarks/health.py PATH_OF_AN_ARGO_CD_CHECKOUT

It exits with 1 if a target is missed. The user's own fetched checks are neither read nor changed.
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from ebbtide.lua import fetching, library
from ebbtide.lua.verdicts import health_of

UNHEALTHY, FINE = ("Progressing", "Degraded"), ("Healthy", None)
MOST_MISSED, MOST_MISJUDGED = 130, 25


def cases(checkout):
    """Each object, with the state that Argo CD gives it."""
    for listing in sorted(checkout.glob("resource_customizations/*/*/health_test.yaml")):
        for listed in yaml.safe_load(listing.read_text())["tests"]:
            case = {key.lower(): value for key, value in listed.items()}  # Go reads keys in any case.
            obj = next(filter(None, yaml.load_all((listing.parent / case["inputpath"]).read_text(), AsJSON)))
            # Argo CD asks no script about an object that is being deleted.
            deleting = obj.get("metadata", {}).get("deletionTimestamp")
            yield obj, "Progressing" if deleting else case["healthstatus"]["status"]


class AsJSON(yaml.SafeLoader):
    """Times stay text, as an API server gives them."""


AsJSON.add_constructor("tag:yaml.org,2002:timestamp", AsJSON.construct_yaml_str)


def judged(objects):
    return [(obj, expected, (health := health_of(obj)) and health.state.value) for obj, expected in objects]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout
    objects = list(cases(checkout))
    if not objects:
        parser.error(f"{checkout} has no resource_customizations with tests")
    with TemporaryDirectory() as folder:
        os.environ["EBBTIDE_HEALTH_CACHE"] = folder
        built_in = judged(objects)
        library.store(fetching.from_source(str(checkout)))
        scripted = judged(objects)

    totals = Counter(expected for _, expected in objects)
    missed = [obj for obj, expected, got in built_in if expected in UNHEALTHY and got in FINE]
    misjudged = Counter(got for _, expected, got in built_in if expected == "Healthy" and got not in FINE)
    failed = sum(
        expected in ("Progressing", "Suspended") and got == "Degraded" for _, expected, got in built_in
    )
    agreed = [sum(expected == got for _, expected, got in each) for each in (built_in, scripted)]
    print(f"With the checks, the same state: {agreed[1]} of {len(objects)}")
    print(f"Without them, the same state: {agreed[0]} of {len(objects)}")
    print(f"  unhealthy, read as fine: {len(missed)} of {sum(totals[state] for state in UNHEALTHY)}", end="")
    print(f" (at most {MOST_MISSED}); {sum(not obj.get('status') for obj in missed)} of them have no status")
    print(
        f"  healthy, misjudged: {misjudged.total()} of {totals['Healthy']} (at most {MOST_MISJUDGED})", end=""
    )
    print("".join(f"; {count} as {state}" for state, count in misjudged.most_common()))
    print(f"  Progressing or Suspended, read as Degraded: {failed}")
    return len(missed) > MOST_MISSED or misjudged.total() > MOST_MISJUDGED or agreed[1] < len(objects)


if __name__ == "__main__":
    sys.exit(main())
