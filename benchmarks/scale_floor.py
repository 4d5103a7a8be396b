"""The floor for a fleet: the controller's writes and none of its reads, from a bare client, 32 at a time."""

import asyncio
import time
from collections import Counter
from itertools import count

from scale_workloads import objects

from ebbtide.kube import connect
from support.objects import namespace_object


def tally(requests):
    """By verb and resource. Records are Secrets, and are counted apart from the apps' own."""
    return Counter(
        (r.verb, "records" if r.resource == "secrets" and r.name.startswith("ebbtide.") else r.resource)
        for r in requests
    )


class Floor:
    """Each app's writes in a row, with bodies that the controller wrote."""

    def __init__(self, rig, names):
        """Call it while the apps are there."""
        kube, home, name = rig.kube, rig.tool.namespace, names[-1]
        self._kubeconfig, self._names, self._serial = kube.sandbox.kubeconfig, names, count()
        event = kube.request("GET", f"/api/v1/namespaces/{home}/events", limit=1)["items"][0]
        self._samples = {f"{obj['kind'].lower()}s": obj for obj in objects("floor", name)} | {
            "applications": rig.tool.get(name),
            "leases": kube.get("Lease", home, "ebbtide-controller"),
            "records": kube.list("Secret", home, labels=f"ebbtide.dev/app={name}")[0],
            "events": event | {"apiVersion": "v1", "kind": "Event"},
        }
        kube.apply([namespace_object("floor")])

    async def repeat(self, writes):
        async with connect(self._kubeconfig, user_agent="floor") as client:
            resources = {
                r.plural: r for r in (await client.discover()).preferred() if r.kind.group != "events.k8s.io"
            }
            # An object's own deletion comes last, and its creation first.
            kinds = sorted(
                (each for each in writes if each[1] in self._samples),
                key=lambda each: (each[0] == "delete", each[0] != "create"),
            )
            queue = iter(enumerate(self._names))

            async def work():
                for index, name in queue:
                    for verb, what in kinds:
                        total, apps = writes[verb, what], len(self._names)
                        for _ in range(total * (index + 1) // apps - total * index // apps):
                            await self._write(
                                client, resources[what.replace("records", "secrets")], verb, what, name
                            )

            began = time.monotonic()
            await asyncio.gather(*(work() for _ in range(32)))
            return time.monotonic() - began

    async def _write(self, client, resource, verb, what, name):
        serial = str(next(self._serial))
        name = {"events": f"event-{serial}", "records": f"record-{name}"}.get(what, name)
        metadata = {"name": name, "namespace": "floor", "annotations": {"serial": serial}}
        body = self._samples[what] | {"metadata": metadata}
        if what == "events":
            body["involvedObject"] = body["involvedObject"] | {"namespace": "floor"}
        if verb == "delete":
            await client.delete(resource, "floor", name)
        elif verb == "create":
            await client.create(resource, body)
        elif verb == "update":
            await client.patch(resource, "floor", name, body)
        else:
            await client.apply(resource, body, manager="floor")
