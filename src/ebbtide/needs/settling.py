"""Controllers that act on objects without putting a finalizer on them, as a DNS controller does.

Nothing shows when such a controller has cleaned up after an object, so it is given time.
"""

import math
import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_HOOK, WAVE
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, every, table, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.backends import behind
from ebbtide.needs.declared import DELETE_AFTER
from ebbtide.needs.index import ObjectIndex, fits
from ebbtide.needs.pods import containers_of, program_names
from ebbtide.needs.rbac import Rights

# In seconds: the time between polls where a controller does not say, and the time for the poll itself.
USUAL_INTERVAL = 60
MARGIN = 5
LONGEST_INFERRED = 600

_RESOURCES = {kinds.SERVICE: "services", kinds.INGRESS: "ingresses"}
_CONTROLLERS = kinds.SCALABLE | {kinds.DAEMON_SET, kinds.POD}
# Annotations in these domains tell whatever deploys an object how to do so.
_DEPLOYING = tuple(key.partition("/")[0] for key in (WAVE, HELM_HOOK, DELETE_AFTER))
# Parts of a domain that name no product.
_COMMON = frozenset(
    {"alpha", "app", "beta", "config", "ingress", "k8s", "kubectl", "kubernetes", "service", "x-k8s"}
)
_ROLE = re.compile(r"(-(controller|manager|operator))+$")
_INTERVAL = re.compile(r"(?:(?:poll|polling|sync|update)[-_])?interval", re.IGNORECASE)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h|$)")
_UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


def acted_on(index: ObjectIndex, among: Collection[Ref]) -> dict[Ref, dict[Ref, str]]:
    """Each controller among these objects, with those of them that it acts on, and the evidence for each."""
    workloads = [ref for ref in index.workloads if ref in among and ref.kind in _CONTROLLERS]
    found: dict[Ref, dict[Ref, str]] = {}
    for workload, ref, because in (*_annotated(index, among, workloads), *_declared(index, among, workloads)):
        finalizers = {label for name in added_finalizers(index.objects[ref]) for label in _labels(name)}
        if ref != workload and (not finalizers or finalizers.isdisjoint(_names(index, workload))):
            found.setdefault(workload, {})[ref] = because
    return found


def settling_time(index: ObjectIndex, workload: Ref) -> int:
    """In seconds: what the last rule for the workload states, or else a little more than one of its polls."""
    for rule in reversed(index.rules):
        if rule.settle_seconds is not None and fits(rule.objects, workload, index.objects[workload]):
            return rule.settle_seconds
    return min(interval_of(index, workload) + MARGIN, LONGEST_INFERRED)


def interval_of(index: ObjectIndex, workload: Ref) -> int:
    """The seconds between its polls, by a flag such as `--interval=30s` or a variable of the same name."""
    stated = []
    for container in containers_of(index.templates[workload]):
        words = re.split(r"[\s=]+", " ".join((*texts(container, "command"), *texts(container, "args"))))
        stated += [
            value
            for flag, value in pairwise(words)
            if flag.startswith("-") and _INTERVAL.fullmatch(flag.lstrip("-"))
        ]
        prefixes = program_names(workload, index.templates[workload])
        for variable in tables(container, "env"):
            name = text(variable, "name").lower().replace("_", "-")
            if any(_INTERVAL.fullmatch(name.removeprefix(f"{prefix}-")) for prefix in prefixes):
                stated.append(text(variable, "value"))
    return max(filter(None, map(_seconds, stated)), default=USUAL_INTERVAL)


def _seconds(duration: str) -> int:
    """Zero for anything but a number of seconds or a duration such as `1m30s`."""
    if _DURATION.sub("", duration):
        return 0
    return math.ceil(sum(float(amount) * _UNITS[unit] for amount, unit in _DURATION.findall(duration)))


def _annotated(
    index: ObjectIndex, among: Collection[Ref], workloads: list[Ref]
) -> Iterator[tuple[Ref, Ref, str]]:
    """The workload may watch the object, which bears an annotation whose domain names that workload."""
    marked = [(ref, key) for ref, obj in index.of(*_RESOURCES) if ref in among for key in _instructions(obj)]
    if not marked or not workloads:
        return
    rights, proxies = index.memoised(Rights), _exposed(index, among)
    watchers = [ref for ref in workloads if ref in rights.grants and ref not in proxies]
    named = grouped((name, ref) for ref in watchers for name in _products(index, ref))
    for ref, key in marked:
        for workload in (each for label in _labels(key) for each in named.get(label, ())):
            resource = ref.kind.group, _RESOURCES[ref.kind], ref.namespace
            sees = any(rights.may(workload, verb, *resource) for verb in ("watch", "list"))
            if sees and workload not in behind(index, ref):
                yield workload, ref, f"by its annotation {key}"


def _declared(
    index: ObjectIndex, among: Collection[Ref], workloads: list[Ref]
) -> Iterator[tuple[Ref, Ref, str]]:
    for rule in index.rules:
        if rule.acts_on and (actors := [w for w in workloads if fits(rule.objects, w, index.objects[w])]):
            for ref in index.matching(rule.acts_on):
                yield from ((each, ref, rule.because or "by a rule") for each in actors if ref in among)


def _instructions(obj: Obj) -> list[str]:
    """The annotations that may ask a controller to make something for the object."""
    keys = [key for key in sorted(map(str, table(obj, "metadata.annotations"))) if "/" in key]
    # Whatever scrapes or probes a Service only reads it.
    reading = {key.partition("/")[0] for key in keys if key.endswith(("/scrape", "/probe"))}
    return [
        key
        for key in keys
        if (domain := key.partition("/")[0]) not in reading and not domain.endswith(_DEPLOYING)
    ]


def _exposed(index: ObjectIndex, among: Collection[Ref]) -> set[Ref]:
    """Workloads that take traffic from outside. What a proxy makes of an annotation ends with the proxy."""
    return {
        workload
        for ref, obj in index.of(kinds.SERVICE)
        if ref in among and text(obj, "spec.type") in ("LoadBalancer", "NodePort")
        for workload in behind(index, ref)
    } | {
        ref
        for ref in index.workloads
        if any(port in (80, 443) for port in every(index.templates[ref], "spec.containers.ports.hostPort"))
    }


def _labels(key: str) -> list[str]:
    """The parts of an annotation's or finalizer's domain that may name a product."""
    return [label for label in key.partition("/")[0].split(".")[:-1] if label not in _COMMON]


def _products(index: ObjectIndex, workload: Ref) -> set[str]:
    """The ends of its names. They often begin with a company's, which is in other annotations too."""
    names = (_ROLE.sub("", name).split("-") for name in program_names(workload, index.templates[workload]))
    return {"-".join(words[start:]) for words in names for start in range(len(words))}


def _names(index: ObjectIndex, workload: Ref) -> set[str]:
    """Each run of words in the names of the workload, its account, containers and images."""
    found = set()
    for name in program_names(workload, index.templates[workload]):
        words = re.split("[-_.]", name)[:12]
        found |= {"-".join(words[i:j]) for j in range(len(words) + 1) for i in range(j)}
    return found
