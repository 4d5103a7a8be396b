"""What `ebbtide protect` costs on a large cluster: its answers, its memory, and others' deletions.

    python benchmarks/protect.py [OBJECTS] [ROUNDS]

Kubernetes' controllers and the node are stopped, and what they would make is written directly. So the cluster
stands still, and is the same with the webhook as without.
"""

import http.client
import json
import os
import random
import signal
import ssl
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import msgspec
from protect_floor import saying_yes
from protect_workloads import OBJECTS_IN_A_SERVICE, add_platform, add_service, add_webhooks
from speed_rig import run
from targets import Targets
from usage import mebibytes, wait_quiet

from ebbtide.sandbox import Sandbox, binaries
from support.kube import Kube
from support.objects import config_map
from support.protecting import REGISTRATION, Protect

OBJECTS, DELETED = 50_000, 1_000
ANSWERS, HELD, RETRIES = 10_000, 50, 20
# A Namespace of 500 objects, a CRD of 250, and a workload that may write every kind.
DEAREST = (
    ("Namespace", "team-0"),
    ("CustomResourceDefinition", "thing0xs.operator-0.example.com"),
    ("Deployment", "deployer"),
)


class FreshProtect(Protect):
    """Not forked from a warm process, so that its memory is all its own."""

    def launch(self):
        with self.log_file.open("w") as log:
            self._process = subprocess.Popen([sys.executable, "-m", "ebbtide", *self._command], stderr=log)


class ProtectBench:
    """Each public method is a section."""

    def __init__(self, stack, options, judge):
        self._rounds, self._judge = options.rounds, judge
        self._count = getattr(options, "objects", OBJECTS)

    def protect(self):
        """The webhook, on a large cluster"""
        with Sandbox() as sandbox, closing(Kube(sandbox)) as kube:
            self._measure(kube, *fill(kube, self._count))

    def _measure(self, kube, platform, services):
        webhook, began = FreshProtect(kube, kube.sandbox.directory), time.monotonic()
        try:
            webhook.start()
            count = len(platform) + len(services)
            print(f"  It is ready for {count:,} objects after {time.monotonic() - began:.1f} s")
            self._deletions(kube, webhook)
            self._answers(webhook, platform, services)
            self._judge("Memory at its peak", mebibytes(webhook.pid, "VmHWM"), "MiB", most=300)
        finally:
            webhook.stop()

    def _answers(self, webhook, platform, services):
        """Each time is that of a request and its answer, over one TLS connection."""
        rng = random.Random(0)
        of_operators = [obj for obj in platform if is_held(obj)]
        held = rng.sample(of_operators, HELD * 4 // 5)
        held += rng.sample([obj for obj in services if is_held(obj)], HELD // 5)
        unrelated = [obj for obj in services if not is_held(obj)]
        unrelated = rng.sample(unrelated, min(ANSWERS - HELD * RETRIES, len(unrelated)))
        questions = [*unrelated, *held * RETRIES]
        rng.shuffle(questions)
        times, asked = {"unrelated": [], "held, first": [], "held, again": []}, set()
        wait_quiet(webhook.pid, *webhook.kube.sandbox.pids.values())
        with asking(webhook.url) as ask:
            for obj in questions:
                allowed, seconds = ask(obj)
                assert allowed != is_held(obj), (allowed, obj["kind"], obj["metadata"]["name"])
                uid = obj["metadata"]["uid"]
                times["unrelated" if allowed else "held, again" if uid in asked else "held, first"].append(
                    seconds * 1000
                )
                asked.add(uid)
            for kind, name in DEAREST:
                (obj,) = [
                    each for each in platform if (each["kind"], each["metadata"]["name"]) == (kind, name)
                ]
                print(f"  Outside the mix, {kind}/{name} takes {ask(obj)[1] * 1000:.0f} ms")
        for name, found in times.items():
            print(
                f"  {name:<12}{len(found):6,} answers: median {statistics.median(found):.2f} ms,"
                f" 99th percentile {percentile(found):.2f} ms, longest {max(found):.2f} ms"
            )
        every = [each for found in times.values() for each in found]
        self._judge("The 99th percentile of all answers", percentile(every), "ms", most=10)

    def _deletions(self, kube, webhook):
        folder = kube.sandbox.directory
        doomed = [config_map(f"team-{number % 10}", f"unrelated-{number}") for number in range(DELETED)]
        file = folder / "unrelated.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": doomed}))
        kubectl = [binaries.fetch("kubectl")["kubectl"], "--kubeconfig", kube.sandbox.kubeconfig]
        kubectl += ["--cache-dir", folder / "cache"]
        # When kubectl waits, it checks five objects a second, which would hide any webhook's cost.
        command = [*kubectl, "delete", "-f", file, "--wait=false"]

        def delete():
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(kube.create, doomed))
            wait_quiet(webhook.pid, *kube.sandbox.pids.values())
            return run(*command).seconds

        def one_round():
            with absent(kube, webhook) as registration, saying_yes() as (client_config, answered):
                without = delete()
                registration["webhooks"][0]["clientConfig"] = client_config
                kube.create(registration)
                floor = delete()
                assert len(answered) == DELETED
            before = webhook.metric("ebbtide_protect_answer_seconds_count")
            under = delete()
            assert webhook.metric("ebbtide_protect_answer_seconds_count") - before == DELETED
            assert webhook.metric("ebbtide_protect_current") == 1
            print(
                f"  kubectl delete: {without:.2f} s alone, {floor:.2f} s at the floor, {under:.2f} s under it"
            )
            return floor / without, under / without

        run(*kubectl, "get", "configmaps")  # It fills kubectl's cache.
        rounds = [one_round() for _ in range(self._rounds)]
        floor, ratio = map(statistics.median, zip(*rounds, strict=True))
        print(f"  At the floor, a webhook that only says yes, it takes {floor:.2f} times as long")
        self._judge(f"Deleting {DELETED:,} unrelated objects", ratio, "times as long", most=1.2)


def fill(kube, count):
    def create(obj, manager):
        return kube.create(obj, manager=manager)

    for part in ("node", "kube-controller-manager"):
        kube.sandbox._processes.stop(part)
    platform = add_platform(create)
    with ThreadPoolExecutor(6) as pool:
        made = pool.map(lambda number: add_service(create, number), range(count // OBJECTS_IN_A_SERVICE))
        services = [obj for objects in made for obj in objects]
    return [*platform, *add_webhooks(create)], services


def is_held(obj):
    """What the operators run with, and the Secrets that finalized objects refer to."""
    metadata = obj["metadata"]
    of_operator = metadata.get("namespace", metadata["name"]).startswith("operator-")
    return (of_operator and obj["kind"] not in ("Role", "RoleBinding")) or metadata["name"].endswith(
        "-credentials"
    )


def percentile(times):
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


@contextmanager
def asking(url):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def ask(obj):
        kind = {"group": obj["apiVersion"].rpartition("/")[0], "kind": obj["kind"]}
        request = {"uid": "1", "operation": "DELETE", "kind": kind, "name": obj["metadata"]["name"]}
        body = msgspec.json.encode(
            {"request": request | {"userInfo": {"username": "admin"}, "oldObject": obj}}
        )
        began = time.perf_counter()
        connection.request("POST", "/validate", body)
        answer = connection.getresponse().read()
        seconds = time.perf_counter() - began
        return json.loads(answer)["response"]["allowed"], seconds

    with closing(http.client.HTTPSConnection(urlsplit(url).netloc, context=context)) as connection:
        connection.connect()
        yield ask


@contextmanager
def absent(kube, webhook):
    """It is frozen too, as even its watches would take some of the processor. Gives its registration."""
    registration = kube.get(*REGISTRATION)
    del registration["metadata"]["resourceVersion"]
    kube.delete(*REGISTRATION)
    os.kill(webhook.pid, signal.SIGSTOP)
    try:
        yield deepcopy(registration)
    finally:
        os.kill(webhook.pid, signal.SIGCONT)
    kube.delete(*REGISTRATION)
    kube.create(registration)
    webhook.wait_asked()


def main(objects=OBJECTS, rounds=3):
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        ProtectBench(stack, Namespace(objects=objects, rounds=rounds), Targets().judge).protect()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
