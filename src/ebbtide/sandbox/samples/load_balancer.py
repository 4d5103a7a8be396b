"""Gives each Ingress of one class a cloud load balancer."""

import argparse

from ebbtide.model.objects import Obj, dig, text
from ebbtide.model.resources import INGRESSES
from ebbtide.sandbox.samples.runtime import Sample

FINALIZER = "ingress.example.com/load-balancer"


class LoadBalancerController(Sample):
    name = "sample-load-balancer"

    def begin(self) -> None:
        # One finalizer for each class, so that two of these controllers leave each other's Ingresses alone.
        self.finalize(
            INGRESSES, f"{FINALIZER}-{self.options.ingress_class}", self.provide, self.clean_up, self.ours
        )

    def ours(self, ingress: Obj) -> bool:
        return bool(text(ingress, "spec.ingressClassName") == self.options.ingress_class)

    async def provide(self, ingress: Obj) -> None:
        self.cloud.create(_load_balancer(ingress))
        if not dig(ingress, "status.loadBalancer.ingress"):
            hostname = "{name}.{namespace}.lb.example.com".format_map(ingress["metadata"])
            await self.cluster.set_status(
                INGRESSES, ingress, {"loadBalancer": {"ingress": [{"hostname": hostname}]}}
            )

    async def clean_up(self, ingress: Obj) -> None:
        self.cloud.delete(_load_balancer(ingress))


def _load_balancer(ingress: Obj) -> str:
    return "LoadBalancer/{namespace}/{name}".format_map(ingress["metadata"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingress-class", required=True)
    LoadBalancerController.main(parser)
