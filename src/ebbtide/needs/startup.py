"""All that a workload may need in order to become ready.

Whatever is made to wait for that workload must not be among these, or neither would ever start. So this
errs towards finding too much.
"""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from ebbtide.model import kinds
from ebbtide.model.grouping import grouped, reachable
from ebbtide.model.need import Up
from ebbtide.model.objects import Obj, dig, table, texts
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs import infer, pods
from ebbtide.needs.addresses import hosts_in
from ebbtide.needs.admission import Admission
from ebbtide.needs.agents import Agent, agents, on_host_network
from ebbtide.needs.backends import behind
from ebbtide.needs.controllers import Controllers, Standing
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights

_BARE_NAME = re.compile(r"(?:-[\w.-]+=)?([a-z0-9][a-z0-9.-]{0,252})\s*")


class Startup:
    """Get it by `index.memoised(Startup)`."""

    def __init__(self, index: ObjectIndex) -> None:
        self._index = index
        self._needs = grouped(
            (need.subject, need.target) for need in infer(index) if need.up is not Up.NOTHING
        )
        self._writers: dict[tuple[Kind, str], list[Ref]] = {}

    def of(self, workloads: Iterable[Ref]) -> set[Ref]:
        """The workloads themselves, and all that they need, however indirectly."""
        return set(reachable(workloads, self._needed_by))

    def writers(self, kind: Kind, namespace: str = "") -> list[Ref]:
        """The workloads that may create or change objects of the kind."""
        if (kind, namespace) not in self._writers:
            rights, resource = self._index.memoised(Rights), self._index.discovery.find(kind)
            self._writers[kind, namespace] = [
                workload
                for workload in rights.grants
                if resource
                and any(
                    rights.may(workload, verb, kind.group, resource.plural, namespace)
                    for verb in ("create", "update", "patch")
                )
            ]
        return self._writers[kind, namespace]

    def _needed_by(self, ref: Ref) -> Iterator[Ref]:
        index = self._index
        if (obj := index.objects.get(ref)) is None:
            return
        yield from self._needs.get(ref, ())
        yield from index.owners(ref)
        for _, service in (
            index.memoised(Admission).intercepting(ref, "CREATE") if not ref.kind.built_in else ()
        ):
            yield from behind(index, service)
        if not ref.kind.built_in:
            candidates = index.memoised(Controllers).of(ref.kind, ref.namespace)
            yield from (each.workload for each in candidates if each.standing is not Standing.FOREIGN)
        if ref.kind == kinds.CLAIM or dig(obj, "spec.volumeClaimTemplates"):
            yield from self.writers(kinds.VOLUME)
            yield from index.memoised(agents)[Agent.STORAGE]
        if ref.kind in kinds.WORKLOADS:
            yield from self._needed_by_pods(ref)

    def _needed_by_pods(self, ref: Ref) -> Iterator[Ref]:
        index = self._index
        if not on_host_network(index.templates[ref]):
            yield from index.memoised(agents)[Agent.NETWORK]
        for config in self._config.get(ref, ()):
            if config not in index.makers and not any(_values(index.objects.get(config, {}))):
                yield from self.writers(config.kind, config.namespace)
        servers = self._called_by(ref)
        for server in servers:
            yield server
            yield from behind(index, server)
            # A Job that calls no other server may be the migration of the workload's database.
            yield from (job for job, called in self._jobs_calling.get(server, ()) if called <= servers)

    @cached_property
    def _config(self) -> dict[Ref, list[Ref]]:
        """The ConfigMaps and Secrets that each workload names, whether or not they exist."""
        return grouped(
            (need.subject, need.target) for need in pods.needs(self._index) if need.rule == "config"
        )

    @cached_property
    def _jobs_calling(self) -> dict[Ref, list[tuple[Ref, set[Ref]]]]:
        calls = [(job, self._called_by(job)) for job, _ in self._index.of(kinds.JOB)]
        return grouped((server, call) for call in calls for server in call[1])

    def _called_by(self, workload: Ref) -> set[Ref]:
        """The Services whose addresses the workload is given, or the custom resources that will make them."""
        index, written = self._index, []
        for container in pods.containers_of(index.templates[workload]):
            words = [*texts(container, "command"), *texts(container, "args")]
            written += [*words, " ".join(words), *texts(container, "env.value")]
        for config in self._config.get(workload, ()):
            written += _values(index.objects.get(config, {}))
        hosts = {*hosts_in(written), *(bare[1] for value in written if (bare := _BARE_NAME.fullmatch(value)))}
        found = {server for host in hosts for server in self._servers(host, workload.namespace)}
        return {server for server in found if workload not in behind(index, server)}

    def _servers(self, host: str, here: str) -> Iterator[Ref]:
        labels = host.split(".")
        # A StatefulSet's Pod is addressed with its own name before its Service's.
        for name, namespace in zip(labels[:2], [*labels[1:], here], strict=False):
            if (service := kinds.SERVICE.ref(namespace, name)) in self._index.objects:
                yield service
                return
        words, namespace = labels[0].split("-"), (*labels, here)[1]
        for count in range(1, len(words) + 1):
            namesakes = self._index.by_name.get((namespace, "-".join(words[:count])), ())
            yield from (ref for ref in namesakes if not ref.kind.built_in)


def _values(config: Obj) -> Iterator[str]:
    encoded = config.get("kind") == kinds.SECRET.name
    yield from map(str, table(config, "stringData").values())
    for value in map(str, table(config, "data").values()):
        with suppress(ValueError):
            yield b64decode(value).decode(errors="replace") if encoded else value
